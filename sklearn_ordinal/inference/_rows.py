"""The rows that a function of inference is given, as the model saw them."""

from typing import Any

import numpy as np

from .._data.labels import positions, read_labels
from .._data.rows import ArrayRows, Block
from .._data.weights import check_weights
from .._linear.general import GeneralLikelihood
from .._models.linear import LinearOrdinalModel
from .._selective.reach import reach
from .._utils.types import Array, Matrix
from ._fitted import linear_ordinal


def read_design(model: Any, X: Any) -> Matrix:
    """Return the design matrix of X, with one column for each coefficient."""
    encoding = linear_ordinal(model).encoding
    return encoding.design(encoding.transform(reach(model, X)[1]))


def training_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Block, Array]:
    """Return the rows that the model was fitted on, and where they stand in X.

    Models store no data, so users pass it again; other rows would give wrong errors
    without any sign, so they must reproduce the log-likelihood.
    """
    fitted = linear_ordinal(model)
    X, labels, target = read_design(model, X), read_labels(y)[0], fitted.target
    found = np.nan
    if len(labels) == X.shape[0]:
        ranks = positions(labels, target.levels, "order_")
        weights = check_weights(sample_weight, X.shape[0])
        kept, codes, weights = target.encode(np.arange(X.shape[0]), ranks, weights)
        rows = Block(X if len(kept) == X.shape[0] else X[kept], codes, weights)
        if np.allclose(np.bincount(codes, weights, len(target.totals)), target.totals):
            table = likelihood(fitted, rows)
            found = -table.gradient(fitted.effects().flat())[0] * table.rows.total
    if not np.isclose(found, fitted.log_likelihood, rtol=1e-6):
        raise ValueError(
            "These are not the rows that the model was fitted on: they do not give its "
            "log-likelihood. Pass the X, y and sample_weight that fit received. A wrapper that "
            "holds rows out fits on the others alone: fit the model first, and wrap it in "
            "sklearn.frozen.FrozenEstimator."
        )
    return rows, kept


def likelihood(fitted: LinearOrdinalModel, rows: Block) -> GeneralLikelihood:
    """Return the rows' mean loss as a function of ``effects().flat()``."""
    form = fitted.form(free_cutpoints=True)
    table = ArrayRows(*rows, centre=np.zeros(form.n_features))
    return GeneralLikelihood(table, form, np.zeros(len(form.scale)), 0.0)
