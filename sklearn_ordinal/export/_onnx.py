"""The public functions, and the check of an export against its model."""

import json
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.features import as_frame, refuse_dask, take
from .._selective.decisions.outputs import Decisions, Outputs
from .._selective.decisions.predict import check_marker, predict_outputs
from .._selective.wrapping.nested import final_estimator
from .._utils.messages import listing
from .._utils.types import Array, Estimator, TableLike
from . import _operations, _special  # noqa: F401 (they register the symbolic functions)
from ._graph import MISSING_TEXTS, Graph, held_as, runner
from ._inputs import OUTPUTS, declare_inputs, input_arrays, narrow_columns
from ._probes import dissect
from ._rounding import require_exact
from ._symbol import Symbol

if TYPE_CHECKING:
    from onnx import ModelProto

# The largest difference in probability that passes: about 100 times the precision of float32, in
# which some steps compute.
TOLERANCE = 1e-5
# A convention: more rows would find rarer differences, and slow the export.
MAX_CHECKED_ROWS = 1000


def to_onnx(model: Estimator, X: TableLike) -> "ModelProto":
    """Convert a fitted model, with its encoding, decision rule and thresholds, to ONNX.

    The result is run in onnxruntime on up to 1,000 rows of X, and compared with the model.
    So is each step that skl2onnx converts, also on rows made to differ from X. A row for which
    the model would raise an error, or such a step give other results, is rejected, with NaN
    for its probabilities and confidence. Needs the extra ``onnx``; see :doc:`/deploying`.

    Parameters
    ----------
    model : estimator
        One of the four estimators or a :class:`~sklearn_ordinal.TunedRejectClassifier`, in
        any nesting of ``Pipeline``, ``*SearchCV`` and ``FrozenEstimator``. skl2onnx
        converts the transformers, and a classifier from another package.
    X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
        Some rows, as the model takes them. An array of numbers gives the one input ``X``.
        A frame gives an input of shape (n_rows, 1) for each column, under its name.

    Returns
    -------
    onnx.ModelProto
        With the outputs ``label``, as from ``predict``; ``probabilities``, which follow
        ``classes_``; ``confidence``; and ``rejected``. Its metadata lists the ``classes``,
        and as ``rejects`` the kinds of row that are rejected on behalf of a converted step.

    Raises
    ------
    ValueError
        If a part of the model cannot be exported, which is then named, or if the
        probabilities or confidences differ from the model's by more than 1e-5, or any
        decision does.

    Examples
    --------
    >>> import onnxruntime
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier, export
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [4.0], [5.0]], [1, 2, 1, 3, 2, 3]
    >>> model = LinearOrdinalLogitClassifier(threshold=0.7).fit(X, y)
    >>> session = onnxruntime.InferenceSession(export.to_onnx(model, X).SerializeToString())
    >>> label, rejected = session.run(["label", "rejected"], {"X": [[-1.0], [2.5]]})
    >>> label.tolist(), rejected.tolist()
    ([1, 2], [False, True])
    """
    # Late, since the transformers of scikit-learn that it knows are slow to import.
    from ._decisions import check_layers, decide, input_encoding

    check_is_fitted(model)
    check_layers(model)
    refuse_dask("to_onnx", X=X)
    X = _sample(as_frame(X))
    marker = getattr(final_estimator(model, "reject_label"), "reject_label", None)
    # First, so that wrong rows get the model's own message.
    wanted = _predict(model, X, marker)
    graph = Graph(_missing_texts(model))
    table = declare_inputs(graph, X, input_encoding(model))
    with np.errstate(all="ignore"):
        decision = decide(model, table)
    if looked_up := sorted(graph.categories.keys() & graph.errors.keys()):
        require_exact(Symbol(graph, looked_up, float), "A column of categories or segments")
    labels = _label_table(model.classes_, marker)
    exported = graph.model(_outputs(decision, labels, marker is not None))
    graph.onnx.helper.set_model_props(exported, _metadata(graph, np.asarray(model.classes_), X))
    found = runner(exported)(input_arrays(exported, X))
    _compare(type(model).__name__, found, wanted, graph.rejects)
    return exported


def onnx_inputs(exported: "ModelProto", X: TableLike) -> dict[str, Array]:
    """Convert rows to the inputs of an exported model, for instance to test a service.

    A column whose type has changed since the fit is matched, or refused, as in Python.

    Parameters
    ----------
    exported : onnx.ModelProto
        The result of :func:`to_onnx`.
    X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
        Rows with the columns that :func:`to_onnx` got.

    Returns
    -------
    dict of ndarray
        What ``onnxruntime.InferenceSession.run`` takes.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier, export
    >>> X = pd.DataFrame({"town": ["Oslo", None, "Rome"] * 2})
    >>> model = LinearOrdinalLogitClassifier().fit(X, [1, 1, 1, 2, 2, 2])
    >>> export.onnx_inputs(export.to_onnx(model, X), X[:2])["town"].tolist()
    [['Oslo'], ['']]
    """
    return input_arrays(exported, as_frame(X))


def _missing_texts(model: Estimator) -> list[str]:
    """Return the spellings of a missing text that no part of the model knows as text."""
    parts = dissect(model)[1]
    arrays = [part for part in parts if isinstance(part, np.ndarray) and part.dtype.kind in "OU"]
    known = {value for array in arrays for value in array.flat if isinstance(value, str)}
    if any(hasattr(part, "build_analyzer") for part in parts):
        known.add("")  # an empty document
    return [text for text in MISSING_TEXTS if text not in known] or ["<missing>"]


def _sample(X: Any) -> TableLike:
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if n_rows <= MAX_CHECKED_ROWS:
        return X
    return take(X, np.arange(MAX_CHECKED_ROWS) * n_rows // MAX_CHECKED_ROWS)


def _predict(model: Estimator, X: TableLike, marker: object) -> list[Array]:
    """Return what the graph's outputs should be."""
    outputs = predict_outputs(model, X)
    labels = outputs.labels if marker is None else outputs.decisions.filled(marker)
    if not np.array_equal(np.ravel(model.predict(X)).astype(str), labels.astype(str)):
        raise ValueError(
            f"This {type(model).__name__} cannot be exported, since it has a predict method of "
            "its own. Serve it from Python."
        )
    return [labels, model.predict_proba(X), outputs.confidence, outputs.rejected]


def _label_table(classes: Array, marker: object) -> Array:
    """Return the labels, and after them any ``reject_label``, in a dtype that ONNX has."""
    if marker is None:
        return _as_held(classes)
    check_marker(marker, classes)
    last = np.arange(len(classes) + 1) == len(classes)
    return _as_held(Decisions(np.append(classes, classes[:1]), last).filled(marker))


def _as_held(labels: Array) -> Array:
    """Return labels as booleans, as numbers of 64 bits, or else as text."""
    values = labels.tolist()
    dtype = held_as(np.array(values).dtype)
    if dtype.kind != "O" and len({isinstance(value, bool) for value in values}) == 1:
        return np.array(values, dtype=dtype)
    return np.array([str(value) for value in values], dtype=object)


def _outputs(decision: Outputs, labels: Array, marks: bool) -> dict[str, Any]:
    """Return the graph's outputs. With ``marks``, rejected rows get the last of ``labels``."""
    proba: Any = decision.proba
    valid = reduce(and_, proba.graph.conditions, np.isfinite(decision.confidence))
    rejected = decision.rejected | ~valid
    place = np.where(rejected, -1, decision.codes) if marks else decision.codes
    nan_unless_valid = np.where(valid, 0.0, np.nan)
    proba = proba + nan_unless_valid[:, None]
    label = np.asarray(labels, like=place)[place]
    parts = label, proba, decision.confidence + nan_unless_valid, rejected
    return dict(zip(OUTPUTS, parts, strict=True))


def _metadata(graph: Graph, classes: Array, X: TableLike) -> dict[str, str]:
    """Return, as JSON, what a service or `onnx_inputs` needs to know beside the graph."""
    columns = [(name, graph.categories.get(cell)) for cell, name in graph.columns.items()]
    notes = {
        "classes": _as_held(classes).tolist(),
        "missing_text": graph.missing_texts[0],
        "rejects": graph.rejects,
        "zoned": graph.zoned,
        "precision_decides": graph.precision_decides,
        "narrow": narrow_columns(X),
        "categories": {name: list(dict.fromkeys(own)) for name, own in columns if own is not None},
    }
    return {key: json.dumps(value) for key, value in notes.items()}


def _compare(name: str, found: list[Array], wanted: list[Array], rejects: list[str]) -> None:
    """Raise unless the export agrees with the model."""
    if rejects and (n_lost := np.isnan(found[2]).sum()):
        raise ValueError(
            f"This {name} cannot be exported: the ONNX model would reject {n_lost:,} rows of X "
            f"that Python takes, for one of these reasons: {listing(rejects)}. If it may reject "
            "such rows, leave them out of X."
        )
    error = np.max([np.abs(found[i] - wanted[i]).max() for i in (1, 2)])
    if not error <= TOLERANCE:
        raise ValueError(
            f"This {name} cannot be exported: on X, the ONNX model's probabilities or "
            f"confidences differ from its own by {error:.2g}. A transformer may lose digits in "
            "float32, or a subclass may predict in its own way. Scale the columns first, or "
            "serve the model from Python."
        )
    labels = wanted[0].astype(found[0].dtype)
    differing = (found[0].astype(str) != labels.astype(str)) | (found[3] != wanted[3])
    if differing.any():
        raise ValueError(
            f"This {name} cannot be exported: it decides {differing.sum():,} of {len(differing):,} "
            f"rows of X otherwise in ONNX, though their probabilities agree within {TOLERANCE:g}. "
            "Rounding may settle a tie between two labels, or between a confidence and the "
            "threshold, or a subclass may decide in its own way. Move the threshold a little, or "
            "serve the model from Python."
        )
