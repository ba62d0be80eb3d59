"""The forecast of each answer's error from its confidence, and the threshold that follows."""

import numpy as np
from scipy.special import expit, logit

from ..._utils.types import Array

# Confidences closer than this to 0 or 1 count as equal.
RESOLUTION = 1e-15
# Log-odds beyond about this size are compressed, so that a few of them cannot sway the forecast.
COMPRESSION = 8.0
# The forecast starts by trusting the confidence: an intercept of 0, and a slope of 1.
TRUSTING = np.array([0.0, 1.0])
# The precision of that prior, in rows' worth of information.
PRIOR = np.array([0.5, 2.0])
MIN_SLOPE = 0.05
# An answer whose forecast is below this share of the promised rate repays debt, so it is given
# however low the target is.
HARMLESS = 0.8


def score(confidence: Array) -> Array:
    """Return the log-odds of an error, as the model sees them."""
    log_odds = logit(np.clip(1 - confidence.astype(float), RESOLUTION, 1 - RESOLUTION))
    return (COMPRESSION * np.arcsinh(log_odds / COMPRESSION)).astype(np.float32)


def forecast(coef: Array, scores: Array) -> Array:
    """Return the chance that each answer is wrong."""
    return expit(coef[0] + coef[1] * scores)


def fit_forecast(scores: Array, errors: Array, weights: Array) -> Array:
    """Return the intercept and slope of a logistic regression of errors on scores."""
    # Centred, so that a model that is badly off can be corrected by the intercept alone.
    centre = weights @ scores / max(weights.sum(), 1e-9)
    design = np.array([np.ones(len(scores)), scores - centre])
    prior = np.array([centre, 1.0])
    coef = np.array([logit((weights @ errors + 0.5) / (weights.sum() + 1)), 0.0])
    for _ in range(20):
        chances = expit(coef @ design)
        gradient = design @ (weights * (chances - errors)) + PRIOR * (coef - prior)
        hessian = (design * (weights * chances * (1 - chances))) @ design.T + np.diag(PRIOR)
        step = np.linalg.solve(hessian, gradient)
        coef -= step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 0.02:
            break
    slope = max(coef[1], MIN_SLOPE)
    return np.array([coef[0] - slope * centre, slope])


def highest_score(coef: Array, scores: Array, target: float, max_risk: float) -> float:
    """Return the score up to which these rows' mean forecast is at most the target."""
    harmless = (logit(max(target, HARMLESS * max_risk)) - coef[0]) / coef[1]
    ordered = np.sort(scores)
    within = np.cumsum(forecast(coef, ordered) - target) <= 0
    if within.all() and len(ordered) >= 1 / target:
        return np.inf
    within[:-1] &= ordered[1:] > ordered[:-1]  # equal scores are answered together
    return float(ordered[within].max(initial=harmless))


def log_odds_of(value: float) -> float:
    """Invert the compression in `score`."""
    return COMPRESSION * np.sinh(value / COMPRESSION)
