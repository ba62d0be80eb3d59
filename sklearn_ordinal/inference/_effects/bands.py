"""Confidence intervals for predicted probabilities."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..._linear.general import row_terms
from ..._models.cumulative import spread_cutpoints
from ..._utils.blocks import dense, stack_blocks
from ..._utils.checks import check_option
from ..._utils.messages import warn
from ..._utils.types import Array, Estimator, Matrix, TableLike
from .._fit.covariance import uncertainty
from .._fit.pooling import read_fit
from .._fit.record import without_groups
from .._fit.refit import read_design
from .._fit.significance import critical_value


def probability_bands(
    model: Estimator,
    X: TableLike,
    *,
    level: float = 0.95,
    cumulative: bool = False,
    covariance: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Return pointwise confidence intervals for predicted probabilities.

    The delta method is applied to each probability's log-odds, or for cumulative
    probabilities on the link's scale, so the bands stay within [0, 1].

    Parameters
    ----------
    model : estimator
        A fitted linear ordinal model, or a Pipeline, search or wrapper that ends in one.
    X : array-like of shape (n_samples, n_features)
        The rows.
    level : float in (0, 1), default=0.95
        The confidence level.
    cumulative : bool, default=False
        Bound ``predict_cumulative_proba`` instead of ``predict_proba``.
    covariance : array-like, default=None
        Replaces the model's ``covariance_``; see :func:`robust_covariance`.

    Returns
    -------
    lower, upper : ndarray
        Shaped and ordered as the probabilities are. Where the model says nothing, the
        bands run from 0 to 1: on a row whose cumulative curves cross, and for a probability
        that rests on a diverging estimate.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import probability_bands
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> model = LinearOrdinalLogitClassifier().fit(X, y)
    >>> lower, upper = probability_bands(model, X)
    >>> bool((lower < model.predict_proba(X)).all())
    True
    """
    fitted = without_groups(
        model, "probability_bands", "marginal_means(scale='probability') gives intervals."
    )
    check_option("cumulative", cumulative, (False, True))
    spec, effects = fitted.spec(free_cutpoints=True), fitted.effects()
    found = uncertainty(fitted, read_fit(model, X, covariance).covariance)
    n_levels = len(effects.cutpoints) + 1
    if found.invalid:
        warn(f"There are no valid bands, so they run from 0 to 1. The model: {found.invalid}.")

    def margins(gradients: Array) -> Array:
        critical = critical_value(level, found.degrees(gradients))
        return np.outer([-1, 1], critical * found.errors(gradients))

    def at_levels(X: Array) -> Array:
        """Return the bands of each level's probability, of shape (n_levels, 2, n_rows)."""
        rows = [row_terms(spec, effects, X, np.full(len(X), k)) for k in range(n_levels)]
        log_p = np.array([each.terms.log_p for each in rows])
        by_log_p = -np.array([each.scores() for each in rows])
        bands = []
        for k in range(n_levels):
            # 1 - p is summed from the other levels, as it may be too small to subtract.
            others = np.arange(n_levels) != k
            log_rest = special.logsumexp(log_p[others], axis=0)
            shares = np.exp(log_p[others] - log_rest)[:, :, None]
            by_rest = np.where(shares > 0, shares * by_log_p[others], 0).sum(axis=0)
            margin = margins(by_log_p[k] - by_rest)
            log_odds = log_p[k] - log_rest
            bands.append(special.expit(np.where(np.isinf(log_odds), log_odds, log_odds + margin)))
        return np.array(bands)

    def block(rows: Matrix) -> Array:
        X = dense(rows).astype(float)
        ends = [spec.boundary(effects, X, np.full(len(X), k)) for k in range(n_levels - 1)]
        unknown = np.array([found.troubles(by_z) != "" for _, by_z in ends])
        if cumulative:
            bands = np.array([spec.link.cdf(z + margins(by_z)) for z, by_z in ends])
        else:
            edges = np.pad(unknown, [(1, 1), (0, 0)])
            bands, unknown = at_levels(X), edges[1:] | edges[:-1]
        unknown |= (np.diff(spec.row_cutpoints(effects, X)) <= 0).any(axis=1)
        return np.where(unknown[:, None] | np.isnan(bands), [[0.0], [1.0]], bands).T

    (bands,) = stack_blocks(lambda X: [block(X)], read_design(model, X), 4 * spec.size * n_levels)
    if cumulative:
        bands = spread_cutpoints(bands, fitted.target.modelled, 0, 1)
        return bands[:, 0], bands[:, 1]
    place = fitted.target.by_class
    return place(bands[:, 0], 0.0), place(bands[:, 1], 0.0)
