"""The rows that a function of inference is given, as the model saw them."""

from typing import Any

import numpy as np

from ..._data.labels import positions, read_labels
from ..._data.rows import ArrayRows, Block
from ..._data.weights import check_weights
from ..._linear.general import GeneralLikelihood
from ..._mixed.fit_marginal import marginal_log_likelihood
from ..._mixed.groups import grouped_rows
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel, fitted_groupings
from ..._selective.wrapping.nested import unwrap
from ..._utils.types import Array, Matrix
from .record import linear_ordinal


def read_design(model: Any, X: Any) -> Matrix:
    """Return the design matrix of X, with one column for each coefficient."""
    encoding = linear_ordinal(model).encoding
    return encoding.design(encoding.transform(unwrap(model, X)[1]))


def training_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Block, Array]:
    """Return the rows that the model was fitted on, and where they stand in X.

    Models store no data, so users pass it again; other rows would give wrong errors
    without any sign, so they must reproduce the log-likelihood.
    """
    fitted = linear_ordinal(model)
    encoded, kept = _encoded_rows(model, X, y, sample_weight)
    rows = encoded._replace(X=fitted.encoding.design(encoded.X))
    table = likelihood(fitted, rows)
    found = -table.gradient(fitted.effects().flat())[0] * table.rows.total
    _require_same_rows(np.isclose(found, fitted.log_likelihood, rtol=1e-6))
    return rows, kept


def grouped_training_rows(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Block, list[Array]]:
    """Return a mixed model's `training_rows`, and their groups in each of `fitted_groupings`."""
    fitted = linear_ordinal(model)
    assert isinstance(fitted, MixedModel)
    encoded, _ = _encoded_rows(model, X, y, sample_weight)
    columns = [grouping.columns for grouping in fitted_groupings(fitted)]
    rows, groups = grouped_rows(fitted.encoding, encoded, columns)
    codes = [each.codes for each in groups]
    with np.errstate(all="ignore"):
        found = marginal_log_likelihood(fitted, rows, codes)
    _require_same_rows(np.isclose(found, fitted.log_likelihood, rtol=1e-6))
    return rows, codes


def _encoded_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Block, Array]:
    """Return the rows that have weight, as ``encoding.transform`` gives them, and their places."""
    fitted = linear_ordinal(model)
    X, labels, target = (
        fitted.encoding.transform(unwrap(model, X)[1]),
        read_labels(y)[0],
        fitted.target,
    )
    _require_same_rows(len(labels) == X.shape[0])
    ranks = positions(labels, target.levels, "order_")
    weights = check_weights(sample_weight, X.shape[0])
    kept, codes, weights = target.encode(np.arange(X.shape[0]), ranks, weights)
    _require_same_rows(np.allclose(np.bincount(codes, weights, len(target.totals)), target.totals))
    return Block(X if len(kept) == X.shape[0] else X[kept], codes, weights), kept


def _require_same_rows(same: Any) -> None:
    if not same:
        raise ValueError(
            "These are not the rows that the model was fitted on: they do not give its "
            "log-likelihood. Pass the X, y and sample_weight that fit received. A wrapper that "
            "holds rows out fits on the others alone: fit the model first, and wrap it in "
            "sklearn.frozen.FrozenEstimator."
        )


def likelihood(fitted: LinearOrdinalModel, rows: Block) -> GeneralLikelihood:
    """Return the rows' mean loss as a function of ``effects().flat()``."""
    spec = fitted.spec(free_cutpoints=True)
    table = ArrayRows(*rows, centre=np.zeros(spec.n_features))
    return GeneralLikelihood(table, spec, np.zeros(len(spec.scale)), 0.0)
