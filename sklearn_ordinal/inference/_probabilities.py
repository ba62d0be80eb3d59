"""Uncertainty of predicted probabilities, and the features' effects on them."""

from typing import Any

import numpy as np

from .._data.rows import dense
from .._data.weights import row_weights
from .._models.effects import Effects, Model
from .._selective.reach import reach
from .._utils.blocks import row_blocks
from .._utils.table import Table
from .._utils.types import Array
from ._columns import feature_names
from ._covariance import uncertainty
from ._fitted import linear_ordinal
from ._rows import read_design
from ._significance import wald_columns


def _errors(derivatives: Array, covariance: Array) -> Array:
    return np.sqrt(np.maximum(((derivatives @ covariance) * derivatives).sum(axis=-1), 0))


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
    matrix = uncertainty(fitted, covariance).matrix
    if len(form.nominal):
        final, arrived = reach(model, X)
        final.predict_latent(arrived)  # warns if the curves cross
    X = read_design(model, X)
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
