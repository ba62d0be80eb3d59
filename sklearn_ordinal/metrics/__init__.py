"""Metrics for ordered labels and for predictions that may be rejected, and scorers."""

from .._io.public import publish as _publish
from ._decisions import coverage_score, mean_cost, miss_rate, reject_report, selective_risk
from ._ordinal import (
    accuracy_within,
    concordance_index,
    mean_absolute_rank_error,
    quadratic_kappa,
    ranked_probability_score,
)
from ._scorers import Scorer, get_scorer
from ._selective import augrc, aurc, coverage_at_risk, risk_at_coverage, risk_coverage_curve

__all__ = [
    "Scorer",
    "accuracy_within",
    "augrc",
    "aurc",
    "concordance_index",
    "coverage_at_risk",
    "coverage_score",
    "get_scorer",
    "mean_absolute_rank_error",
    "mean_cost",
    "miss_rate",
    "quadratic_kappa",
    "ranked_probability_score",
    "reject_report",
    "risk_at_coverage",
    "risk_coverage_curve",
    "selective_risk",
]

_publish(__name__)
