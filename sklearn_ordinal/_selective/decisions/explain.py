"""Why each row was rejected, for the person who reviews it."""

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.features import refuse_dask
from ..._utils.table import Table
from ..._utils.types import Array, Estimator, TableLike, VectorLike
from ..rules.table_limits import TableLimits
from ..rules.threshold import Threshold
from ..wrapping.nested import outermost
from .outputs import LOW_CONFIDENCE, Ground, Outputs
from .predict import predict_outputs


def explain_decisions(model: Estimator, X: TableLike, *, ids: VectorLike | None = None) -> Table:
    """Tabulate each row's decision, and the reason if it is rejected.

    Where several reasons apply, the first of these is given.

    ``unfamiliar: <column>``
        The row is unlike the training rows. Another package's detector names no column.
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
        ``FrozenEstimator`` and this package's wrappers; or a :class:`RiskController`.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.
    ids : array-like of shape (n_samples,), default=None
        With a controller, the ids under which it served these rows: the logged decisions are
        explained. Without them it tells what it would decide now, and logs nothing.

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
    if hasattr(model, "_explain"):  # a controller, which decides by its own thresholds
        return model._explain(X, ids)
    if ids is not None:
        raise ValueError(
            "ids name the decisions in a RiskController's log, and this model keeps none. Leave "
            "them out."
        )
    outputs = full_outputs(model, X)
    n_rows = len(outputs.codes)
    runner_up = np.full(n_rows, None)
    thresholds = [
        each.rule.of_rows(each.outputs)
        for each in outputs.rejections
        if isinstance(each.rule, Threshold) and each.outputs is not None
    ]
    if outputs.proba is not None:
        others = np.array(outputs.proba, dtype=float)
        others[np.arange(n_rows), outputs.codes] = -1
        runner_up = outputs.classes[others.argmax(axis=1)]
    columns = {
        "label": outputs.labels,
        "confidence": outputs.confidence,
        # Another package's own rule, or several folds' rules, may be more than a threshold.
        "threshold": np.full(n_rows, thresholds[0] if len(thresholds) == 1 else np.nan),
        "rejected": outputs.rejected,
        "reason": find_reasons(outputs),
        "runner_up": runner_up,
    }
    index = X.index if nw.dependencies.is_pandas_dataframe(X) else range(n_rows)
    return Table("Decisions", index, columns)


def full_outputs(model: Estimator, X: TableLike) -> Outputs:
    """Return `predict_outputs`, with probabilities if the model has any."""
    return predict_outputs(model, X, proba=hasattr(outermost(model), "predict_proba"))


def find_reasons(outputs: Outputs) -> Array:
    """Return the strongest reason for rejecting each row, or "" where it is answered."""
    reasons = np.full(len(outputs.codes), "", dtype=object)
    # A wrapper's limits name the user's own columns, and an inner model's may be transformed ones.
    rejections = sorted(outputs.rejections, key=lambda each: not isinstance(each.rule, TableLimits))
    for ground in Ground:
        for rejection in (each for each in rejections if each.ground is ground):
            # Low confidence is the weakest reason, and gives way to any other.
            unexplained = (reasons == "") | (reasons == LOW_CONFIDENCE)
            if len(rows := np.flatnonzero(rejection.rows & unexplained)):
                reasons[rows] = rejection.reasons(rows)
    return reasons
