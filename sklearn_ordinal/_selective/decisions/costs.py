"""Tables of costs, and the decision of least expected cost (Elkan, 2001)."""

from typing import Any

import numpy as np

from ..._data.labels import distinct, positions, read_pair
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator, VectorLike

# The words by which the name of a frame's axis says what it holds.
_TRUE_WORDS = ("true", "truth", "actual", "observed")
_PREDICTED_WORDS = ("pred", "decision", "answer")


def read_costs(costs: Any, levels: Array) -> Array:
    """Return the table as floats: ``[i, j]`` is the cost of predicting level j for a true i.

    ``levels`` are the labels as the user knows them: from lowest to highest, or sorted
    where they have no order. A bare array follows them. A pandas frame is read by its
    labels, may have more of them, and is transposed if its axes' names say so.
    """
    labelled = hasattr(costs, "loc")
    try:
        table = np.array(costs, dtype=float)
    except (TypeError, ValueError):
        table = np.array(np.nan)
    if table.ndim != 2 or not (np.isfinite(table).all() and table.min(initial=0) >= 0):
        raise ValueError(
            "costs must be None or a table of finite, non-negative numbers, with a row for "
            f"each true label and a column for each predicted one; got {costs!r}."
        )
    if not table.any():
        raise ValueError("All costs are 0, so no prediction is better than another.")
    if labelled:
        table = table[np.ix_(_find(levels, costs.index), _find(levels, costs.columns))]
        table = table.T if _is_transposed(costs) else table
    elif hasattr(costs, "schema"):
        raise ValueError(
            f"The rows of a {type(costs).__name__} have no labels, so costs could be misread. "
            "Pass a pandas frame whose index holds the true labels."
        )
    elif table.shape != (len(levels), len(levels)):
        raise ValueError(
            f"costs has shape {table.shape}, but there are {len(levels)} labels, "
            f"{listing(levels)}. Give it a row and a column for each, in that order, or "
            "pass a pandas frame with labelled axes, which may also have other labels."
        )
    else:
        _refuse_if_sorted(table, levels)
    return table


def _find(levels: Array, axis: Any) -> list[int]:
    """Return where each level stands along one axis of a frame."""
    # As text too, since a frame read from a file has text for the labels of its columns.
    index = {key: i for i, label in enumerate(axis) for key in (label, str(label))}
    found = [index.get(level, index.get(str(level), -1)) for level in levels.tolist()]
    if min(found) < 0 or not axis.is_unique:
        raise ValueError(
            f"costs has the labels {listing(axis)} along an axis, but each axis must have "
            f"each of {listing(levels)} once. Correct its index and columns."
        )
    return found


def _is_transposed(frame: Any) -> bool:
    """Tell whether the axes' names put the predictions in the rows."""

    def says(axis: Any, words: tuple[str, ...]) -> bool:
        return any(word in str(axis.name).lower() for word in words)

    usual = says(frame.index, _TRUE_WORDS) or says(frame.columns, _PREDICTED_WORDS)
    transposed = says(frame.index, _PREDICTED_WORDS) or says(frame.columns, _TRUE_WORDS)
    if usual and transposed:
        raise ValueError(
            f"The axes of costs are named {frame.index.name!r} and {frame.columns.name!r}, "
            "which does not say where the true labels are. Name them with "
            "costs.rename_axis(index='true', columns='predicted')."
        )
    return transposed


def _refuse_if_sorted(table: Array, levels: Array) -> None:
    """Raise for a bare array that may follow ``classes_``, where that is not the order."""

    def grows(costs: Array) -> bool:
        # In the right order, costs never fall with the distance from the truth.
        steps = np.diff(costs, axis=1)
        return not ((np.triu(steps) < 0).any() or (np.tril(steps, -1) > 0).any())

    places = np.argsort(np.argsort(levels))
    if not np.array_equal(table[np.ix_(places, places)], table) and not grows(table):
        raise ValueError(
            f"costs would be read in the order {listing(levels)}, in which some far errors cost "
            f"less than near ones. If it follows classes_, {listing(np.sort(levels))}, that is "
            "wrong. Pass a pandas frame with labelled axes to leave no doubt."
        )


def least_cost(proba: Array, table: Array) -> tuple[Array, Array]:
    """Return each row's cheapest column of the table, and the confidence in it.

    ``proba`` is (n_rows, n_true) and ``table`` is (n_true, n_predicted). The confidence is
    1 less the expected cost as a share of the largest cost.
    """
    expected = proba @ table
    return expected.argmin(axis=1), 1 - expected.min(axis=1) / (table.max() or 1)


def row_costs(owner: Estimator, y_true: VectorLike, y_pred: Array) -> Array:
    """Return what each prediction costs by the ``costs`` of one of our estimators or wrappers."""
    truth, guess, _ = read_pair(y_true, y_pred, None)
    levels = getattr(owner, "order_", owner.classes_)
    seen = distinct(np.concatenate([truth, guess]))
    if set(seen.tolist()) <= set(levels.tolist()):
        table = owner._cost_table()
    else:  # a frame may know a label that the estimator's rows lacked
        levels = distinct(np.concatenate([levels, seen]))
        table = read_costs(owner.costs, levels)
    return table[positions(truth, levels), positions(guess, levels)]
