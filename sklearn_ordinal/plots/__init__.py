"""Plots in the manner of scikit-learn's displays. Drawing needs the extra ``plot``."""

from .._io.public import publish as _publish
from ._coefficients import CoefficientDisplay
from ._cutpoints import CutpointDisplay
from ._monitor import MonitorDisplay
from ._reliability import ReliabilityDisplay
from ._residuals import ResidualDisplay
from ._risk_coverage import RiskCoverageDisplay

__all__ = [
    "CoefficientDisplay",
    "CutpointDisplay",
    "MonitorDisplay",
    "ReliabilityDisplay",
    "ResidualDisplay",
    "RiskCoverageDisplay",
]

_publish(__name__)
