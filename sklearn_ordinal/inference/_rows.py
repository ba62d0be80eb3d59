"""The rows that a function of inference is given, as the model saw them."""

from typing import Any

import numpy as np

from .._data.features import check_features
from .._data.labels import positions, read_labels
from .._data.rows import ArrayRows, Block
from .._data.target import Target
from .._data.weights import check_weights
from .._linear.general import GeneralLikelihood
from .._selective.reach import reach
from .._utils.types import Array
from ._fitted import fitted_effects, fitted_model, linear_ordinal


def read_features(model: Any, X: Any) -> Any:
    """Return X as the final estimator computes with it."""
    estimator, X = reach(model, X)
    return check_features(estimator, X, reset=False)


def training_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Block, Array]:
    """Return the rows that the model was fitted on, and where they stand in X.

    Models store no data, so users pass it again; other rows would give wrong errors
    without any sign, so they must reproduce the log-likelihood.
    """
    estimator = linear_ordinal(model)
    statistics = estimator._statistics
    X, labels = read_features(model, X), read_labels(y)[0]
    ranks = positions(labels, estimator.order_, "order_")
    weights = check_weights(sample_weight, X.shape[0])
    target = Target(
        estimator.order_,
        estimator._modelled,
        statistics["totals"],
        statistics["class_factors"],
    )
    kept, codes, weights = target.encode(np.arange(X.shape[0]), ranks, weights)
    rows = Block(X if len(kept) == X.shape[0] else X[kept], codes, weights)
    found = np.nan
    if len(labels) == X.shape[0] and np.allclose(
        np.bincount(codes, weights, len(target.totals)), target.totals
    ):
        found = _log_likelihood(estimator, rows)
    if not np.isclose(found, estimator.log_likelihood_, rtol=1e-6):
        raise ValueError(
            "These are not the rows that the model was fitted on: they do not give its "
            "log-likelihood. Pass the X, y and sample_weight that fit received."
        )
    return rows, kept


def _log_likelihood(estimator: Any, rows: Block) -> float:
    model = fitted_model(estimator, free_cutpoints=True)
    table = ArrayRows(*rows, centre=np.zeros(model.n_features))
    likelihood = GeneralLikelihood(table, model, np.zeros(len(model.scale)), 0.0)
    return -likelihood.gradient(fitted_effects(estimator).flat())[0] * table.total
