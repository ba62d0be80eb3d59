"""The forecast of each event from the model's score, and the cut on scores that follows.

An account keeps its recent rows and labels as histograms over the scores. So its size is fixed,
and all accounts are fitted at once: each array here has the accounts first and the bins last.
"""

import numpy as np
from scipy.special import expit, logit

from ..._utils.types import Array

# A convention, and part of the stored format. Near even odds a bin spans 0.18 in log-odds.
N_BINS = 64
# Probabilities closer than this to 0 or 1 count as equal, since float64 hardly tells them from 1.
RESOLUTION = 1e-15
# Log-odds beyond about this size are compressed, so that a few of them cannot sway the forecast.
COMPRESSION = 8.0
# The bins are narrowest near even odds, where thresholds usually lie. They span all scores.
EDGES = 2 * np.sinh(np.linspace(-2.9, 2.9, N_BINS + 1))
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
# The forecast starts by trusting the model. The precision of that prior, for the intercept and
# the slope, is that of a few labels.
TRUSTING, PRIOR = (0.0, 1.0), (0.5, 2.0)


def score(probability: Array) -> Array:
    """Return the compressed log-odds of an event."""
    log_odds = logit(np.clip(probability, RESOLUTION, 1 - RESOLUTION, dtype=float))
    return COMPRESSION * np.arcsinh(log_odds / COMPRESSION)


def probability_at(scores: Array) -> Array:
    """Invert `score`."""
    return expit(COMPRESSION * np.sinh(scores / COMPRESSION))


def forecast(coef: Array, scores: Array) -> Array:
    """Return the chance of the event, or 0 without a score. ``coef`` ends in intercept, slope."""
    return np.fmax(expit(coef[..., 0] + coef[..., 1] * scores), 0)


def histogram(at: Array | int, n_accounts: int, scores: Array, weights: Array | None) -> Array:
    """Add up weights by account and bin. A score of NaN counts nowhere."""
    cells = at * (N_BINS + 1) + EDGES[1:].searchsorted(scores)
    sums = np.bincount(cells, weights, n_accounts * (N_BINS + 1))
    return sums.reshape(n_accounts, -1)[:, :-1]


def fit_forecast(start: Array, labelled: Array, events: Array, least_slope: Array) -> Array:
    """Return each account's logistic regression of events on scores, by Newton's method."""
    total = labelled.sum(axis=1, dtype=float)
    # Centred, so that a model that is badly off can be corrected by the intercept alone.
    centre = labelled @ CENTRES / np.maximum(total, 1e-9)
    x = CENTRES - centre[:, None]
    level, slope = start[:, 0] + start[:, 1] * centre, start[:, 1]
    for _ in range(20):
        chances = expit(level[:, None] + slope[:, None] * x)
        residual, curvature = labelled * chances - events, labelled * chances * (1 - chances)
        g0 = residual.sum(axis=1) + PRIOR[0] * (level - centre)
        g1 = np.vecdot(residual, x) + PRIOR[1] * (slope - 1)
        h00, h01 = curvature.sum(axis=1) + PRIOR[0], np.vecdot(curvature, x)
        h11 = np.vecdot(curvature * x, x) + PRIOR[1]
        step = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / (h00 * h11 - h01**2)
        size = np.abs(step).max(axis=0)
        level, slope = (level, slope) - step / np.maximum(size, 1)
        if size.max(initial=0) < 0.02:
            break
    slope = np.maximum(slope, least_slope)
    return np.column_stack([level - slope * centre, slope])


def highest_score(losses: Array, allowance: Array, exposed: Array, sample: Array) -> Array:
    """Return the score up to which the bins' losses add up to at most the allowance.

    Their sum crosses it once. The cut never passes the last bin that has had a row. Scores are
    taken to be even within a bin, unless a ``sample`` of them shows that ties would let more pass.
    """
    sums, every = losses.cumsum(axis=1), np.arange(len(losses))
    last = N_BINS - 1 - (exposed[:, ::-1] > 1e-3).argmax(axis=1)
    at = np.minimum((sums <= allowance[:, None]).sum(axis=1), last)
    part = 1 - np.maximum(sums[every, at] - allowance, 0) / np.maximum(losses[every, at], 1e-300)
    low, high = EDGES[at], EDGES[at + 1]
    inside = (sample > low[:, None]) & (sample <= high[:, None])
    count, ordered = inside.sum(axis=1), np.sort(np.where(inside, sample, np.inf))
    allowed = (part * count + np.sqrt(part * (1 - part) * count) + 1e-9).astype(int)
    too_many = np.where(allowed < count, ordered[every, allowed % sample.shape[1]], np.inf)
    return np.minimum(low + part * (high - low), too_many - 1e-5)
