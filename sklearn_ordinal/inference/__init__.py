"""Standard errors, tests and effects for the linear ordinal models.

Each function takes a fitted :class:`~sklearn_ordinal.LinearOrdinalLogitClassifier`, or
any nesting of ``Pipeline``, ``*SearchCV``, ``FrozenEstimator`` and this package's wrappers
that ends in one. Those that would be wrong for a
:class:`~sklearn_ordinal.MixedOrdinalClassifier` refuse it.
"""

from .._io.public import publish as _publish
from .._utils.table import Table
from ._assumptions import nominal_test, scale_test
from ._bands import probability_bands
from ._brant import brant_test
from ._contrast import contrast
from ._covariance import RobustCovariance
from ._effects import marginal_effects
from ._likelihood_ratio import likelihood_ratio_test
from ._means import MarginalMeans, marginal_means
from ._profile import profile_intervals
from ._robust import robust_covariance
from ._summary import Summary, summary
from ._term_tests import term_tests

__all__ = [
    "MarginalMeans",
    "RobustCovariance",
    "Summary",
    "Table",
    "brant_test",
    "contrast",
    "likelihood_ratio_test",
    "marginal_effects",
    "marginal_means",
    "nominal_test",
    "probability_bands",
    "profile_intervals",
    "robust_covariance",
    "scale_test",
    "summary",
    "term_tests",
]

_publish(__name__)
