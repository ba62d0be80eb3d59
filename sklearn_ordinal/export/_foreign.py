"""Transformers and classifiers of other packages, through skl2onnx.

Each is converted alone, and compared with itself on rows unlike the sample. The graph rejects
the kinds of row on which the two differ. If those are ordinary, the step is refused by name.
"""

import copy
import warnings
from collections.abc import Callable
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer

from .._data.rows import dense
from .._selective.decisions.predict import class_positions
from .._utils.extras import require
from .._utils.messages import listing, warn
from .._utils.types import Array, Estimator, Matrix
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
    spare : a row that is added to each batch, or None.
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
        if self.classes is None:
            return self._read(graph, outputs[-1], float, self.width)
        values = self._read(graph, outputs[-1], float, self.width - 1)
        held = float if self.classes.dtype.kind in "biuf" else object
        label = self._read(graph, outputs[0], held, 1)
        return side_by_side([find_codes(label, self.classes.tolist(), "label"), values])

    def _read(self, graph: Graph, name: str, dtype: type, width: int) -> Symbol:
        name = graph.node("Reshape", graph.cast(name, dtype), graph.constant([-1, width]))
        if self.spare is not None:
            name = graph.node("Slice", name, graph.constant([1]), graph.constant([2**62]))
        return Symbol.of(graph, name, (width,), dtype, (1, width))


class Reference(NamedTuple):
    """What a step does in Python with the probes, of which the first are the ``sample``."""

    sample: Probes
    probes: Probes
    values: Array
    refused: Array

    @classmethod
    def of(cls, step: Estimator, table: SymbolicTable, method: Callable[[Matrix], Matrix]) -> Self:
        sample, parts = Probes.of(table), dissect(step)[1]
        probes = make_probes(sample, [*held_values(parts), *take_splits(parts)[:, 0].tolist()])

        def evaluate(rows: Probes) -> Array:
            return np.asarray(dense(method(rows.like(table.X))), dtype=float)

        with warnings.catch_warnings(action="ignore"):
            return cls(sample, probes, *row_by_row(evaluate, probes, method(table.X).shape[1]))

    def passes(self) -> dict[str, Array]:
        """Tell which probes pass each restriction that leaves the sample's rows their answers."""
        graph = Graph(self.sample.missing_texts)
        masks = restrictions(self.probes.declare(graph), self.sample.sizes)
        found = runner(graph.model(masks))(self.probes.input_arrays())
        # Signs are too ordinary to be rejected, except by a step that raises for them.
        return {
            name: passed
            for name, passed in zip(masks, found, strict=True)
            if (passed | self.refused)[: None if name in SIGNS else len(self.sample.numbers)].all()
        }


def transform(step: Estimator, table: SymbolicTable) -> Symbol:
    """Return a transformer's columns."""
    return _checked(step, table, Reference.of(step, table, step.transform), STEP_TOLERANCE)


def classify(step: Estimator, table: SymbolicTable) -> tuple[Symbol, Symbol]:
    """Return the position of a classifier's label among its classes, and its probabilities."""

    def predict(X: Matrix) -> Array:
        label = class_positions(np.ravel(step.predict(X)), step.classes_)
        return np.column_stack([label, step.predict_proba(X)])

    python, graph = Reference.of(step, table, predict), table.numbers.graph
    label, proba = python.values[:, 0], python.values[:, 1:]
    unlikely = (label != proba.argmax(axis=1)) & ~np.isnan(proba).any(axis=1)
    tied = _likeliest(proba, TIE).sum(axis=1) > 1
    if (unlikely & ~tied).any() or (unlikely.any() and tied[: len(python.sample.numbers)].any()):
        values = _checked(step, table, python, TOLERANCE, step.classes_)
        return values[:, 0].astype(int), values[:, 1:]
    values = _checked(step, table, python._replace(values=proba), TOLERANCE)
    if unlikely.any():
        # A linear model settles by its scores what saturated probabilities leave tied.
        graph.rejects.append(f"{type(step).__name__}: two equally likely labels")
        graph.conditions.append(_likeliest(values, 2 * TIE).sum(axis=1) == 1)
    return _likeliest(values, TIE).astype(int).argmax(axis=1), values


def _likeliest(proba: Array | Symbol, margin: float) -> Any:
    return proba >= proba.max(axis=1, keepdims=True) - margin


def _checked(
    step: Estimator,
    table: SymbolicTable,
    python: Reference,
    tolerance: float,
    classes: Array | None = None,
) -> Symbol:
    """Apply a step in the first precision in which it agrees with Python."""
    require("skl2onnx", "onnx")
    name, width, passes = type(step).__name__, python.values.shape[1], python.passes()
    fault, cause = "", None
    for dtype in (np.float64, np.float32):
        try:
            converted = Converted(_convert(step, table, dtype), dtype, width, classes)
            converted, evaluate = _for_any_batch(converted, python.probes)
        except Exception as error:  # skl2onnx and onnxruntime have no narrower class
            fault, cause = fault or f"fails on it ({error!r:.200})", error
            continue
        found, failed = row_by_row(evaluate, python.probes, width)
        close = np.isclose(found, python.values, tolerance, tolerance, equal_nan=True)
        wrong = python.refused | failed | ~close.all(axis=1)
        if (chosen := fewest_restrictions(passes, wrong)) is not None:
            break
        first = np.flatnonzero(reduce(and_, passes.values(), wrong))[:1]
        row = listing(python.probes.take(first).like(None).ravel().tolist())
        fault = f"changes its results, as for the row {row} of its own input"
    else:
        raise ValueError(
            f"{name} cannot be exported, since skl2onnx {fault}. Use another, or apply it before "
            "the ONNX model and export only the steps that follow."
        ) from cause
    answered = ~python.refused & np.isfinite(python.values).all(axis=1)
    if MISSING in chosen and (answered & ~passes[MISSING]).any():
        warn(
            f"The ONNX model rejects all rows that reach {name} with a missing value, since "
            "skl2onnx changes its results for some. To have them answered, fill them in first "
            "with SimpleImputer."
        )
    table.numbers.graph.rejects += [f"{name}: {kind}" for kind in chosen]
    return converted.apply(_restrict(table, chosen, python.sample, ~wrong))


def _parts(table: SymbolicTable | Probes) -> list[Any]:
    """Return skl2onnx's inputs: one for each column if only some are text, or else one."""
    if not table.texts:
        return [table.numbers]
    width = table.numbers.shape[1]
    columns = [table.texts.get(j, table.numbers[:, j]).reshape(-1, 1) for j in range(width)]
    return [np.column_stack(columns)] if len(table.texts) == width else columns


def _convert(step: Estimator, table: SymbolicTable, dtype: type[np.floating]) -> "ModelProto":
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    number = DoubleTensorType if dtype is np.float64 else FloatTensorType
    types = [
        (f"x{j}", (StringTensorType if part.dtype == object else number)([None, part.shape[1]]))
        for j, part in enumerate(_parts(table))
    ]
    options: dict[str, object] = {"zipmap": False} if is_classifier(step) else {}
    if isinstance(step, CountVectorizer) and step.token_pattern == CountVectorizer().token_pattern:
        options["tokenexp"] = (
            r"[\pL\pN_]{2,}"  # skl2onnx's own keeps single letters, and only ASCII
        )
    renumbered, parts = dissect(step)
    splits = take_splits(parts)
    model = convert_sklearn(
        renumbered, "step", types, options={id(renumbered): options}, target_opset=OPSETS
    )
    put_splits(model, splits, dtype)
    return model


def _for_any_batch(
    converted: Converted, probes: Probes
) -> tuple[Converted, Callable[[Probes], Array]]:
    """Add a spare row if the step fails on an empty batch, or on one with no missing value."""

    def evaluate(rows: Probes) -> Array:
        if fatal and not (np.fmax.reduce(abs(rows.numbers), axis=1) < 1e15).all():
            raise ValueError("An empty or a huge row is not tried.")
        return run(rows.input_arrays())[0]

    # On a row with no finite distance to any other, this crashes onnxruntime 1.20's process.
    fatal = any("knn_imputer" in each.name for each in converted.model.functions)
    incomplete = np.flatnonzero(np.isnan(probes.numbers).any(axis=1))[:1]
    for spare in (None, probes.take(np.arange(1)), probes.take(incomplete)):
        converted, graph = converted._replace(spare=spare), Graph(probes.missing_texts)
        run = runner(graph.model({"values": converted.apply(probes.declare(graph))}))
        try:
            evaluate(probes.take(np.arange(0)))
            evaluate(probes.take(np.arange(1)))
        except Exception as error:
            failure = error
        else:
            return converted, evaluate
    raise failure


def _restrict(
    table: SymbolicTable, chosen: list[str], sample: Probes, right: Array
) -> SymbolicTable:
    """Reject these kinds of row, and give the step an ordinary one, which cannot fail the batch."""
    if not chosen:
        return table
    masks, stand_in = restrictions(table, sample.sizes), sample.take(right[: len(sample.numbers)])
    usable = reduce(and_, map(masks.__getitem__, chosen))
    table.numbers.graph.conditions.append(usable)

    def choose(cells: Symbol, ordinary: Array) -> Symbol:
        # In one shape, since onnxruntime 1.20 cannot broadcast an empty batch here.
        mask = np.broadcast_to(usable[:, None], cells.shape)
        return where(mask, cells, cells.lift(ordinary[:1].reshape(cells.shape), cells.dtype))

    texts = {j: choose(text, stand_in.texts[j]) for j, text in table.texts.items()}
    return SymbolicTable(table.X, choose(table.numbers, stand_in.numbers), texts)
