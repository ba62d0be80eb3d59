"""Ordinal regression, and classifiers that know when not to answer."""

from . import exceptions, export, inference, metrics, plots
from ._estimators.backtest import BacktestResult, backtest
from ._estimators.conformal import ConformalOrdinalClassifier
from ._estimators.controller import Batch, RiskController
from ._estimators.formula import Formula
from ._estimators.imputation import MultipleImputationClassifier
from ._estimators.linear_abstaining import LinearAbstainingClassifier
from ._estimators.linear_ordinal import LinearOrdinalLogitClassifier
from ._estimators.mixed import MixedOrdinalClassifier
from ._estimators.monitor import RiskMonitor
from ._estimators.neural_abstaining import AbstainingClassifier
from ._estimators.neural_ordinal import OrdinalLogitClassifier
from ._estimators.tuned_reject import TunedRejectClassifier
from ._io.public import publish as _publish
from ._io.public import restore
from ._kernel import linear_kernel
from ._selective.decisions.explain import explain_decisions
from ._selective.decisions.ordered import (
    predict_cumulative_proba,
    predict_interval,
    predict_latent,
    predict_mean,
)
from ._selective.decisions.outputs import Decisions
from ._selective.decisions.predict import (
    predict_confidence,
    predict_unfamiliar,
    predict_with_reject,
)
from .exceptions import LabelOrderWarning, SeparationWarning

__version__ = "0.5.0"

__all__ = [
    "AbstainingClassifier",
    "BacktestResult",
    "Batch",
    "ConformalOrdinalClassifier",
    "Decisions",
    "Formula",
    "LabelOrderWarning",
    "LinearAbstainingClassifier",
    "LinearOrdinalLogitClassifier",
    "MixedOrdinalClassifier",
    "MultipleImputationClassifier",
    "OrdinalLogitClassifier",
    "RiskController",
    "RiskMonitor",
    "SeparationWarning",
    "TunedRejectClassifier",
    "backtest",
    "exceptions",
    "explain_decisions",
    "export",
    "inference",
    "linear_kernel",
    "metrics",
    "plots",
    "predict_confidence",
    "predict_cumulative_proba",
    "predict_interval",
    "predict_latent",
    "predict_mean",
    "predict_unfamiliar",
    "predict_with_reject",
    "restore",
]

_publish(__name__)
