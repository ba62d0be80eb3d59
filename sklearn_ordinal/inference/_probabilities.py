"""Uncertainty of predicted probabilities, and the features' effects on them."""

from typing import Any

import numpy as np
from scipy import special

from .._data.rows import dense
from .._data.weights import row_weights
from .._linear.general import row_terms
from .._models.cumulative import spread_cutpoints
from .._models.effects import Effects, Model
from .._selective.reach import reach
from .._utils.blocks import row_blocks, stack_blocks
from .._utils.checks import check_option
from .._utils.table import Table
from .._utils.types import Array
from ._covariance import chosen_covariance
from ._fitted import feature_names, linear_ordinal
from ._rows import read_features
from ._summary import critical_value, wald_columns


def _errors(derivatives: Array, covariance: Array) -> Array:
    return np.sqrt(np.maximum(((derivatives @ covariance) * derivatives).sum(axis=-1), 0))


def probability_bands(
    model: Any,
    X: Any,
    *,
    level: float = 0.95,
    cumulative: bool = False,
    covariance: Any = None,
) -> tuple[Array, Array]:
    """Return pointwise confidence intervals for predicted probabilities.

    The delta method is applied to each probability's log-odds, or for cumulative
    probabilities on the link's scale, so the bands stay within [0, 1].

    Parameters
    ----------
    model : estimator
        A fitted linear ordinal model, or a Pipeline or search that ends in one.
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
        Shaped and ordered as the probabilities are. On a row whose cumulative curves
        cross, the model says nothing, and the bands run from 0 to 1.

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
    fitted = linear_ordinal(model)
    check_option("cumulative", cumulative, (False, True))
    form, effects = (
        fitted.form(free_cutpoints=True),
        fitted.effects(),
    )
    matrix = chosen_covariance(fitted, covariance)
    sides = critical_value(level) * np.array([[-1.0], [1.0]])
    n_levels = len(effects.cutpoints) + 1

    def at_cutpoint(X: Array, k: int) -> Array:
        z, derivatives = form.boundary(effects, X, np.full(len(X), k))
        return form.link.cdf(z + sides * _errors(derivatives, matrix))

    def at_levels(X: Array) -> list[Array]:
        found = [row_terms(form, effects, X, np.full(len(X), k)) for k in range(n_levels)]
        log_p = np.array([each.terms.log_p for each in found])
        by_log_p = -np.array([each.scores() for each in found])
        bands = []
        for k in range(n_levels):
            # 1 - p is summed from the other levels, as it may be too small to subtract.
            others = np.arange(n_levels) != k
            log_rest = special.logsumexp(log_p[others], axis=0)
            shares = np.exp(log_p[others] - log_rest)[:, :, None]
            by_rest = np.where(shares > 0, shares * by_log_p[others], 0).sum(axis=0)
            margin = sides * _errors(by_log_p[k] - by_rest, matrix)
            log_odds = log_p[k] - log_rest
            bands.append(special.expit(np.where(np.isinf(log_odds), log_odds, log_odds + margin)))
        return bands

    def block(X: Any) -> Array:
        X = dense(X).astype(float)
        parts = [at_cutpoint(X, k) for k in range(n_levels - 1)] if cumulative else at_levels(X)
        bands = np.transpose(parts, (2, 1, 0))
        crossed: Any = (np.diff(form.row_cutpoints(effects, X)) <= 0).any(axis=1)
        return np.where(crossed[:, None, None] | np.isnan(bands), [[0.0], [1.0]], bands)

    (bands,) = stack_blocks(lambda X: [block(X)], read_features(model, X), 4 * form.size * n_levels)
    if cumulative:
        bands = spread_cutpoints(bands, fitted.target.modelled, 0, 1)
        return bands[:, 0], bands[:, 1]
    place = fitted.target.by_class
    return place(bands[:, 0], 0.0), place(bands[:, 1], 0.0)


def marginal_effects(
    model: Any,
    X: Any,
    *,
    sample_weight: Any = None,
    level: float = 0.95,
    covariance: Any = None,
) -> Table:
    """Return each feature's average effect on each label's probability.

    The effect is the derivative of the probability, averaged over the rows; an
    indicator is treated as any other number. Errors are by the delta method.

    Parameters
    ----------
    model : estimator
        A fitted linear ordinal model, or a Pipeline or search that ends in one. Effects
        are per unit of the columns that reach the model.
    X : array-like of shape (n_samples, n_features)
        The rows to average over.
    sample_weight : array-like of shape (n_samples,), default=None
        Their weights.
    level : float in (0, 1), default=0.95
        The confidence level.
    covariance : array-like, default=None
        Replaces the model's ``covariance_``; see :func:`robust_covariance`.

    Returns
    -------
    Table
        For each feature, one row for each label from lowest to highest, with the
        columns ``label``, ``estimate``, ``std_error``, ``z``, ``p``, ``lower``,
        ``upper`` and ``note``.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import marginal_effects
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> model = LinearOrdinalLogitClassifier().fit(X, y)
    >>> marginal_effects(model, X)["estimate"].round(2)[[0, 2]]
    array([-0.15,  0.15])
    """
    fitted = linear_ordinal(model)
    form, effects = (
        fitted.form(free_cutpoints=True),
        fitted.effects(),
    )
    matrix = chosen_covariance(fitted, covariance)
    if len(form.nominal):
        final, arrived = reach(model, X)
        final.predict_latent(arrived)  # warns if the curves cross
    X = read_features(model, X)
    weights = row_weights(sample_weight, X.shape[0])

    # Of P(y <= k), with zeros for the two ends: its slopes, and their derivatives.
    slopes = np.zeros((len(effects.cutpoints) + 2, form.n_features))
    derivatives = np.zeros((*slopes.shape, form.size))
    for part in row_blocks(X.shape[0], 4 * form.size):
        block = dense(X[part]).astype(float)
        for k in range(len(effects.cutpoints)):
            with np.errstate(all="ignore"):
                sums = _slope_sums(form, effects, block, weights[part] / weights.sum(), k)
            slopes[k + 1] += sums[0]
            derivatives[k + 1] += sums[1]
    estimates = np.diff(slopes, axis=0).T
    errors = _errors(np.diff(derivatives, axis=0), matrix).T
    estimates[fitted.aliased] = errors[fitted.aliased] = np.nan

    labels = fitted.target.levels[fitted.target.modelled]
    columns = {
        "label": np.tile(labels, form.n_features),
        **wald_columns(estimates.ravel(), errors.ravel(), level),
        "note": np.repeat(np.where(fitted.aliased, "aliased", ""), len(labels)),
    }
    index = np.repeat(feature_names(model), len(labels)).tolist()
    return Table(
        "Average change in each label's probability, per unit of a feature",
        index,
        columns,
    )


def _slope_sums(
    model: Model, effects: Effects, X: Array, weights: Array, k: int
) -> tuple[Array, Array]:
    """Sum ``dF(z_k)/dx_j = -f(z) (b_j / scale + z s_j)`` and its derivatives over rows."""
    z, by_z = model.boundary(effects, X, np.full(len(X), k))
    density = weights * np.exp(model.link.log_pdf(z))
    per_scale, bend = density / model.row_scale(effects, X), model.link.slope(z)
    places = model.split(np.arange(model.size))
    location, scale = effects.coef.copy(), np.zeros(model.n_features)
    location[model.nominal], scale[model.scale] = effects.nominal[k], effects.scale
    owner = places.coef.copy()
    owner[model.nominal] = places.nominal[k]

    first, second = per_scale.sum(), density @ z
    by_first = (per_scale * bend) @ by_z
    by_first[places.scale] -= per_scale @ X[:, model.scale]
    by_second = (density * (1 + z * bend)) @ by_z
    derivatives = np.outer(location, by_first) + np.outer(scale, by_second)
    derivatives[np.arange(model.n_features), owner] += first
    derivatives[model.scale, places.scale] += second
    return -(location * first + scale * second), -derivatives
