"""Transformers and classifiers of other packages, through skl2onnx.

Each is converted alone, and compared with itself on rows unlike the sample. The graph rejects
the kinds of row on which the two differ. If those are ordinary, the step is refused by name.
"""

import copy
import warnings
from collections.abc import Callable
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_extraction.text import CountVectorizer

from .._data.labels import positions, read_labels
from .._utils.extras import require
from .._utils.messages import listing, warn
from .._utils.types import Array, Matrix, is_sparse
from ._encoding import find_codes
from ._graph import OPSETS, Graph, runner
from ._inputs import SymbolicTable
from ._operations import side_by_side, where
from ._probes import (
    MISSING,
    SIGNS,
    Probes,
    dissect,
    fewest_restrictions,
    held_values,
    make_probes,
    restrictions,
    row_by_row,
)
from ._symbol import Symbol
from ._trees import put_splits, take_splits

if TYPE_CHECKING:
    from onnx import ModelProto

# For probabilities, and for a transformer's values, which may be computed in float32.
TOLERANCE, STEP_TOLERANCE = 1e-5, 1e-4
# Probabilities this close may be equal but for float32's rounding.
TIE = 2e-7


class Converted(NamedTuple):
    """skl2onnx's form of a step.

    Attributes
    ----------
    dtype, width : the type of the numbers that it takes, and how many it gives.
    classes : those of a classifier whose label is to be read as well.
    spare : a row that it takes, or None. Many converters fail on a batch without any.
    """

    model: "ModelProto"
    dtype: type[np.floating]
    width: int
    classes: Array | None
    spare: Probes | None = None

    def apply(self, table: SymbolicTable) -> Symbol:
        """Return the step's values, after the label's position if there are ``classes``."""
        graph, parts = table.numbers.graph, _parts(table)
        names = [part.tensor(part.shape[1:]) for part in parts]
        if self.spare is not None:
            spares = map(graph.constant, _parts(self.spare))
            names = [
                graph.node("Concat", *pair, axis=0) for pair in zip(spares, names, strict=True)
            ]
        names = [
            name if part.dtype == object else graph.cast(name, self.dtype)
            for name, part in zip(names, parts, strict=True)
        ]
        outputs = graph.include(copy.deepcopy(self.model), names)
        values = self._read(graph, outputs[-1], float, self.width)
        if self.classes is None:
            return values
        held = float if self.classes.dtype.kind in "biuf" else object
        label = self._read(graph, outputs[0], held, 1)
        return side_by_side([find_codes(label, self.classes.tolist(), "label"), values])

    def _read(self, graph: Graph, name: str, dtype: type, width: int) -> Symbol:
        name = graph.node("Reshape", graph.cast(name, dtype), graph.constant([-1, width]))
        if self.spare is not None:
            name = graph.node("Slice", name, graph.constant([1]), graph.constant([2**62]))
        return Symbol.of(graph, name, (width,), dtype, (1, width))


def transform(step: BaseEstimator, table: SymbolicTable) -> Symbol:
    """Return a transformer's columns."""
    return _checked(step, table, step.transform, None)[1]


def classify(step: BaseEstimator, table: SymbolicTable) -> tuple[Symbol, Symbol]:
    """Return the position of a classifier's label among its classes, and its probabilities."""
    classes = read_labels(step.classes_)[0]

    def predict(X: Matrix) -> Array:
        label = positions(read_labels(np.ravel(step.predict(X)))[0], classes)
        return np.column_stack([label, step.predict_proba(X)])

    converted, values = _checked(step, table, predict, step.classes_)
    if converted.classes is None:
        return _likeliest(values), values
    return values[:, 0].astype(int), values[:, 1:]


def _likeliest(proba: Symbol) -> Symbol:
    """Return the first of the likeliest classes, as numpy would without the rounding."""
    return (proba >= proba.max(axis=1, keepdims=True) - TIE).astype(int).argmax(axis=1)


def _tied(proba: Array | Symbol, margin: float) -> Array:
    return (proba >= proba.max(axis=1, keepdims=True) - margin).sum(axis=1) > 1


def _checked(
    step: BaseEstimator,
    table: SymbolicTable,
    method: Callable[[Matrix], Matrix],
    classes: Array | None,
) -> tuple[Converted, Symbol]:
    """Convert a step in the first precision that agrees with its method, and apply it."""
    require("skl2onnx", "onnx")
    graph, (renumbered, parts) = table.numbers.graph, dissect(step)
    held, splits = list(held_values(parts)), take_splits(parts)
    sample = Probes.of(table)
    probes = make_probes(sample, held + splits[:, 0].tolist())
    width = _dense(method(table.X)).shape[1]
    with warnings.catch_warnings(action="ignore"):
        wanted, refused = row_by_row(lambda rows: _dense(method(rows.like(table.X))), probes, width)
    passes = _usable_restrictions(graph, sample, probes, refused)
    tolerance, rejects_ties, fault, cause = STEP_TOLERANCE, False, "", None
    if classes is not None:
        tolerance, width = TOLERANCE, width - 1
        proba = wanted[:, 1:]
        other = (wanted[:, 0] != proba.argmax(axis=1)) & ~np.isnan(proba).any(axis=1)
        # A linear model settles by its scores what saturated probabilities leave tied.
        tied, n_rows = _tied(proba, TIE), len(sample.numbers)
        if not other.any() or (tied[other].all() and not tied[:n_rows].any()):
            wanted, classes, rejects_ties = proba, None, other.any()
    for dtype in (np.float64, np.float32):
        try:
            model = _convert(renumbered, table, dtype, is_classifier(step))
            put_splits(model, splits, dtype)
            converted, found, failed = _run(Converted(model, dtype, width, classes), probes, graph)
        except Exception as error:  # skl2onnx and onnxruntime have no narrower class
            fault, cause = fault or f"fails on it ({error!r:.200})", error
            continue
        wrong = (
            refused | failed | ~np.isclose(found, wanted, tolerance, tolerance, True).all(axis=1)
        )
        if (chosen := fewest_restrictions(passes, wrong)) is not None:
            answered = ~refused & np.isfinite(wanted).all(axis=1)
            if MISSING in chosen and (answered & ~passes[MISSING]).any():
                warn(
                    f"The ONNX model rejects all rows that reach {type(step).__name__} with a "
                    "missing value, since skl2onnx changes its results for some. To have them "
                    "answered, fill them in first with SimpleImputer."
                )
            graph.rejects += [f"{type(step).__name__}: {name}" for name in chosen]
            values = converted.apply(_restrict(table, chosen, sample, ~wrong))
            if rejects_ties:
                graph.rejects.append(f"{type(step).__name__}: two equally likely labels")
                graph.conditions.append(~_tied(values, 2 * TIE))
            return converted, values
        first = np.flatnonzero(reduce(and_, passes.values(), wrong))[:1]
        row = np.ravel(_dense(probes.take(first).like(None), object)).tolist()
        fault = f"changes its results, as for the row {listing(row)} of its own input"
    raise ValueError(
        f"{type(step).__name__} cannot be exported, since skl2onnx {fault}. Use another, or "
        "apply it before the ONNX model and export only the steps that follow."
    ) from cause


def _dense(values: Matrix, dtype: type = float) -> Array:
    return np.asarray(values.toarray() if is_sparse(values) else values, dtype=dtype)


def _usable_restrictions(
    graph: Graph, sample: Probes, probes: Probes, refused: Array
) -> dict[str, Array]:
    """Tell which probes pass each restriction that leaves the sample's rows their answers."""
    trial = Graph(graph.missing_texts)
    masks = restrictions(probes.declare(trial), sample.sizes)
    found = runner(trial.model(masks))(probes.feed())
    # Signs are too ordinary to be rejected, except by a step that raises for them.
    return {
        name: passed
        for name, passed in zip(masks, found, strict=True)
        if (passed | refused)[: None if name in SIGNS else len(sample.numbers)].all()
    }


def _parts(table: SymbolicTable | Probes) -> list[Any]:
    """Return skl2onnx's inputs: one for each column if only some are text, or else one."""
    if not table.texts:
        return [table.numbers]
    width = table.numbers.shape[1]
    columns = [table.texts.get(j, table.numbers[:, j]).reshape(-1, 1) for j in range(width)]
    return [np.column_stack(columns)] if len(table.texts) == width else columns


def _convert(step: object, table: SymbolicTable, dtype: type, classifier: bool) -> "ModelProto":
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    number = DoubleTensorType if dtype is np.float64 else FloatTensorType
    types = [
        (f"x{j}", (StringTensorType if part.dtype == object else number)([None, part.shape[1]]))
        for j, part in enumerate(_parts(table))
    ]
    options: dict[str, object] = {"zipmap": False} if classifier else {}
    if isinstance(step, CountVectorizer) and step.token_pattern == CountVectorizer().token_pattern:
        options["tokenexp"] = (
            r"[\pL\pN_]{2,}"  # skl2onnx's own keeps single letters, and only ASCII
        )
    return convert_sklearn(
        step, initial_types=types, options={id(step): options}, target_opset=OPSETS
    )


def _run(converted: Converted, probes: Probes, graph: Graph) -> tuple[Converted, Array, Array]:
    """Return a form of the step that takes an empty batch, and `row_by_row` of it."""
    trial = Graph(graph.missing_texts)
    values = converted.apply(probes.declare(trial))
    run = runner(trial.model({"values": values}))

    def evaluate(rows: Probes) -> Array:
        return run(rows.feed())[0]

    try:
        evaluate(probes.take(np.arange(0)))
    except Exception:
        if converted.spare is not None:
            raise
        return _run(converted._replace(spare=probes.take(np.arange(1))), probes, graph)
    return converted, *row_by_row(evaluate, probes, values.shape[1])


def _restrict(
    table: SymbolicTable, chosen: list[str], sample: Probes, right: Array
) -> SymbolicTable:
    """Reject these kinds of row, and give the step an ordinary one, which cannot fail the batch."""
    if not chosen:
        return table
    masks, stand_in = restrictions(table, sample.sizes), sample.take(right[: len(sample.numbers)])
    usable = reduce(and_, map(masks.__getitem__, chosen))
    table.numbers.graph.conditions.append(usable)
    texts = {
        j: where(usable[:, None], text, stand_in.texts[j][:1]) for j, text in table.texts.items()
    }
    return SymbolicTable(
        table.X, where(usable[:, None], table.numbers, stand_in.numbers[:1]), texts
    )


def convert(step: BaseEstimator, table: SymbolicTable, rows: object, wanted: object) -> list[Any]:
    """Return a classifier's label and its probabilities."""
    place, proba = classify(step, table)
    return [
        np.asarray(
            step.classes_.astype(float if step.classes_.dtype.kind in "biuf" else object),
            like=place,
        )[place],
        proba,
    ]
