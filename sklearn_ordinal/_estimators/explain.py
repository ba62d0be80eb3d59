"""Why each row was rejected, for the person who reviews it."""

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import indexable

from .._data.dask import refuse_dask
from .._selective.decisions.outputs import DEFAULT_THRESHOLD, class_positions, predict_outputs
from .._selective.wrapping.nested import final_estimator, is_ours, unwrap
from .._selective.wrapping.split import take
from .._utils.table import Table
from .._utils.types import Array, Estimator, TableLike
from .tuned_reject import TunedRejectClassifier


def explain_decisions(model: Estimator, X: TableLike) -> Table:
    """Tabulate each row's decision, and the reason if it is rejected.

    Where several reasons apply, the first of these is given.

    ``unfamiliar: <column>``
        The guard turned the row away. Only ``novelty="auto"`` can name a column.
    ``new segment``, ``uncertified segment``, ``uncertified``
        No threshold could be set for the row's value of ``by``, or else for its label.
    ``could be <label>, which must not be missed``
        That class of ``max_miss`` is too likely.
    ``low confidence``
        The confidence is below the threshold.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.

    Returns
    -------
    Table
        A row for each of X, under its pandas index if it has one. ``label`` and ``rejected``
        are those of :func:`predict_with_reject`. The others are ``confidence``, the
        ``threshold`` that applied to it, the ``reason``, which is empty for an answered row,
        and ``runner_up``, the likeliest other label. ``to_frame()`` converts it.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import explain_decisions
    >>> model = DummyClassifier().fit([[0]] * 10, list("aaaabbbccd"))
    >>> print(explain_decisions(model, [[0]]))
    Decisions
       label  confidence  threshold  rejected  reason          runner_up
    0  a             0.4        0.5      True  low confidence  b
    """
    refuse_dask("explain_decisions", X=X)
    index = X.index if nw.dependencies.is_pandas_dataframe(X) else None
    decider = final_estimator(model, "risk_bound_")
    names = ["labels", "confidence", "rejected", *["proba"] * hasattr(decider, "predict_proba")]
    if isinstance(decider, TunedRejectClassifier):
        X = unwrap(model, X, "risk_bound_")[1]
        names += ["threshold", "unfamiliar", "segment", "at_stake"]
        found = dict(zip(names, decider._predict(X, *names), strict=True))
        classes, reasons = decider.classes_, _reasons(decider, X, found)
    else:
        found = dict(zip(names, predict_outputs(model, X, *names), strict=True))
        classes, reasons = model.classes_, np.where(found["rejected"], "low confidence", "")
        # Another package's own rule, or several folds' rules, may be more than a threshold.
        plain = not (is_ours(decider) or hasattr(decider, "predict_with_reject"))
        own = getattr(decider, "threshold", np.nan)
        found["threshold"] = np.array(DEFAULT_THRESHOLD if plain else own)
    labels, runner_up = found["labels"], np.full(len(reasons), None)
    if "proba" in found:
        others = np.array(found["proba"], dtype=float)
        others[np.arange(len(labels)), class_positions(labels, classes)] = -1
        runner_up = classes[others.argmax(axis=1)]
    columns = {
        "label": labels,
        "confidence": found["confidence"],
        "threshold": np.full(len(labels), found["threshold"]),
        "rejected": found["rejected"],
        "reason": reasons,
        "runner_up": runner_up,
    }
    return Table("Decisions", range(len(labels)) if index is None else index, columns)


def _reasons(tuned: TunedRejectClassifier, X: TableLike, found: dict[str, Array]) -> Array:
    """Write the weaker reasons first, and the stronger over them."""
    reasons = np.where(found["rejected"], "low confidence", "").astype(object)
    for j, label in enumerate(getattr(tuned, "miss_bound_", ())):
        reasons[found["at_stake"][:, j]] = f"could be {label}, which must not be missed"
    # For least cost, no threshold means that review is always cheaper.
    lacking = np.isinf(found["threshold"]) & (tuned.review_cost is None)
    reasons[lacking] = "uncertified" if tuned._segments is None else "uncertified segment"
    reasons[np.less(found["segment"], 0)] = "new segment"
    if len(odd := np.flatnonzero(found["unfamiliar"])):
        names = tuned._guard and tuned._guard.blame(take(indexable(X)[0], odd))
        reasons[odd] = [f"unfamiliar: {_column(name)}" for name in names] if names else "unfamiliar"
    return reasons


def _column(name: object) -> str:
    return name if isinstance(name, str) else f"column {name}"
