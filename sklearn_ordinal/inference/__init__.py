"""Standard errors, tests and effects for the linear ordinal models.

Each function takes a fitted :class:`~sklearn_ordinal.LinearOrdinalLogitClassifier`, or
any nesting of ``Pipeline``, ``*SearchCV``, ``FrozenEstimator`` and this package's wrappers
that ends in one. Those that would be wrong for a
:class:`~sklearn_ordinal.MixedOrdinalClassifier` refuse it. Those that can pool also take a
:class:`~sklearn_ordinal.MultipleImputationClassifier`, or a list of fits; see :doc:`/missing`.
"""

from .._io.public import publish as _publish
from .._utils.table import Table
from ._diagnostics.hosmer_lemeshow import hosmer_lemeshow_test
from ._diagnostics.residuals import surrogate_residuals
from ._effects.bands import probability_bands
from ._effects.contrast import contrast
from ._effects.effects import marginal_effects
from ._effects.means import MarginalMeans, marginal_means
from ._estimates.profile import profile_intervals
from ._estimates.robust import robust_covariance
from ._estimates.summary import Summary, summary
from ._fit.covariance import RobustCovariance
from ._hypotheses.assumptions import brant_test, nominal_test, scale_test
from ._hypotheses.likelihood_ratio import likelihood_ratio_test
from ._hypotheses.terms import term_tests

__all__ = [
    "MarginalMeans",
    "RobustCovariance",
    "Summary",
    "Table",
    "brant_test",
    "contrast",
    "hosmer_lemeshow_test",
    "likelihood_ratio_test",
    "marginal_effects",
    "marginal_means",
    "nominal_test",
    "probability_bands",
    "profile_intervals",
    "robust_covariance",
    "scale_test",
    "summary",
    "surrogate_residuals",
    "term_tests",
]

_publish(__name__)
