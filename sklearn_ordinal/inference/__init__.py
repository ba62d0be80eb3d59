"""Standard errors, tests and effects for the linear ordinal model.

Each function takes a fitted :class:`~sklearn_ordinal.LinearOrdinalLogitClassifier`, or
any nesting of ``Pipeline``, ``*SearchCV`` and ``FrozenEstimator`` that ends in one.
"""

from .._io.public import publish as _publish
from .._utils.table import Table
from ._brant import brant_test
from ._likelihood_ratio import likelihood_ratio_test, nominal_test
from ._probabilities import marginal_effects, probability_bands
from ._robust import robust_covariance
from ._summary import Summary, summary

__all__ = [
    "Summary",
    "Table",
    "brant_test",
    "likelihood_ratio_test",
    "marginal_effects",
    "nominal_test",
    "probability_bands",
    "robust_covariance",
    "summary",
]

_publish(__name__)
