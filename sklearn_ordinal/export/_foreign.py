"""Transformers and classifiers of other packages, through skl2onnx.

Each is converted alone, and ONNX is compared with Python on probes: rows unlike the sample. The
graph rejects the kinds of row on which they differ. If those are ordinary, the step is refused.
"""

import copy
import warnings
from collections.abc import Callable
from functools import reduce
from operator import add, and_, mul
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import VotingClassifier

from .._selective.decisions.predict import DEFAULT_THRESHOLD, class_positions
from .._utils.blocks import dense
from .._utils.extras import require
from .._utils.messages import listing
from .._utils.types import Array, Estimator, Matrix
from ._edges import check_edges
from ._encoding import find_codes
from ._forests import averaged_trees, forest_proba
from ._graph import OPSETS, Graph, runner
from ._inputs import SymbolicTable, hand_over
from ._operations import side_by_side, where
from ._probes import (
    DISTANCES,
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
from ._rounding import Error, dtype_of, measure_error
from ._symbol import Symbol
from ._trees import put_splits, take_splits

if TYPE_CHECKING:
    from onnx import ModelProto

# The differences that pass, for probabilities and for a transformer's values. They are conventions:
# about 100 and 1,000 times float32's precision, in which some converters must compute.
TOLERANCE, STEP_TOLERANCE = 1e-5, 1e-4
# Probabilities this close may be equal but for rounding: float32's spacing below 1 is 6e-8.
TIE = 2e-7


class Converted(NamedTuple):
    """skl2onnx's form of a step.

    Attributes
    ----------
    dtype, width : the type of the numbers that it takes, and how many it gives.
    classes : those of a classifier whose label is to be read as well.
    spare : rows that are added to each batch. Some operators fail on an empty batch, in some
        versions of onnxruntime, and KNNImputer's also on one that has no missing value.
    """

    model: "ModelProto"
    dtype: type[np.floating]
    width: int
    classes: Array | None
    spare: Probes

    def runner(self) -> Callable[[Probes], Array]:
        """Return a function that evaluates the step alone, in onnxruntime."""
        graph, fragile = Graph(self.spare.missing_texts), _has_knn_imputer(self.model)
        run = runner(graph.model({"values": self.apply(self.spare.declare(graph))}))

        def evaluate(rows: Probes) -> Array:
            # A row with no finite distance to any other crashes onnxruntime 1.20's process.
            # Squares of up to 1e15 can be summed in float32, which ends at 3e38.
            if fragile and not (np.fmax.reduce(abs(rows.numbers), axis=1) < 1e15).all():
                raise ValueError("An empty or a huge row is not tried.")
            return run(rows.input_arrays())[0]

        run(self.spare.take(np.arange(0)).input_arrays())  # raises if the graph cannot run at all
        return evaluate

    def apply(self, table: SymbolicTable) -> Symbol:
        """Return the step's values, after the label's position if there are ``classes``."""
        graph, names = table.numbers.graph, []
        for part, spare in zip(_parts(table), _parts(self.spare), strict=True):
            name = graph.with_spare_rows(part.tensor(part.shape[1:]), spare.astype(part.dtype))
            names.append(name if part.dtype == object else graph.cast(name, self.dtype))
        outputs = graph.include(copy.deepcopy(self.model), names)
        if self.classes is None:
            return self._read(graph, outputs[-1], float, self.width)
        values = self._read(graph, outputs[-1], float, self.width - 1)
        held = float if self.classes.dtype.kind in "biuf" else object
        label = self._read(graph, outputs[0], held, 1)
        return side_by_side([find_codes(label, self.classes.tolist(), "label"), values])

    def _read(self, graph: Graph, name: str, dtype: type, width: int) -> Symbol:
        name = graph.node("Reshape", graph.cast(name, dtype), graph.constant([-1, width]))
        name = graph.without_spare_rows(name, len(self.spare.numbers))
        return Symbol.row(graph, name, width, dtype)


def _spare_row(model: "ModelProto", probes: Probes) -> Probes:
    """Return the first row; for KNNImputer, the first that has one missing value."""
    if _has_knn_imputer(model):
        return probes.take(np.flatnonzero(np.isnan(probes.numbers).sum(axis=1) == 1)[:1])
    return probes.take(np.arange(1))


def _has_knn_imputer(model: "ModelProto") -> bool:
    return any("knn_imputer" in each.name for each in model.functions)


class Reference(NamedTuple):
    """A step's results in Python.

    Attributes
    ----------
    sample, probes : the user's rows as the step receives them, and those followed by the probes.
    values, refused : for each of ``probes``, the step's values, and whether it raises instead.
    in_float32 : whether it computes in float32.
    """

    sample: Probes
    probes: Probes
    values: Array
    refused: Array
    in_float32: bool

    @classmethod
    def of(cls, step: Estimator, table: SymbolicTable, method: Callable[[Matrix], Matrix]) -> Self:
        sample, parts = Probes.of(table), dissect(step)[1]
        held = [*held_values(parts), *take_splits(parts)[:, 0].tolist()]
        probes = make_probes(sample, held)

        def evaluate(rows: Probes) -> Array:
            return np.asarray(dense(method(rows.like(table.X))), dtype=float)

        with warnings.catch_warnings(action="ignore"):
            result = method(table.X)
            values, refused = row_by_row(evaluate, probes, result.shape[1])
        return cls(sample, probes, values, refused, dtype_of(result) == np.float32)

    def passes(self) -> dict[str, Array]:
        """For each restriction that the graph may impose, tell which probes pass it."""
        graph = Graph(self.sample.missing_texts)
        masks = restrictions(self.probes.declare(graph), self.sample.sizes)
        found = runner(graph.model(masks))(self.probes.input_arrays())
        # None may reject a row of the sample that Python answers. Those on signs may not reject
        # any probe that it answers, since negative values and zeros are ordinary.
        return {
            name: passed
            for name, passed in zip(masks, found, strict=True)
            if (passed | self.refused)[: None if name in SIGNS else len(self.sample.numbers)].all()
        }


def transform(step: Estimator, table: SymbolicTable) -> tuple[Symbol, Error]:
    """Return a transformer's columns, and how far they were from Python's on the probes."""
    return _checked(step, table, Reference.of(step, table, step.transform), STEP_TOLERANCE)


def classify(step: Estimator, table: SymbolicTable) -> tuple[Symbol, Symbol]:
    """Return the position of a classifier's label among its classes, and its probabilities."""
    hand_over(step, table)
    if averaged_trees(step):
        proba = forest_proba(step, table)
    elif type(step) is VotingClassifier:  # one by one, so that its forests stay exact
        weights = step.weights if step.weights is not None else [1] * len(step.estimators)
        kept = [w for w, (_, each) in zip(weights, step.estimators, strict=True) if each != "drop"]
        votes = [classify(each, table)[1] for each in step.estimators_]
        proba = reduce(add, map(mul, kept, votes)) / sum(kept)
    else:
        return _convert_classifier(step, table)
    return proba.argmax(axis=1), proba


def _convert_classifier(step: Estimator, table: SymbolicTable) -> tuple[Symbol, Symbol]:
    """As `classify`, through skl2onnx."""

    def predict(X: Matrix) -> Array:
        label = class_positions(np.ravel(step.predict(X)), step.classes_)
        return np.column_stack([label, step.predict_proba(X)])

    python, graph = Reference.of(step, table, predict), table.numbers.graph
    label, proba = python.values[:, 0], python.values[:, 1:]
    unlikely = (label != proba.argmax(axis=1)) & ~np.isnan(proba).any(axis=1)
    tied = _is_tied(proba, TIE) & ~python.refused
    # Where the label is not always the likeliest one, it is read from the converted step.
    if (unlikely & ~tied).any() or (unlikely.any() and tied[: len(python.sample.numbers)].any()):
        values, _ = _checked(step, table, python, TOLERANCE, step.classes_)
        return values[:, 0].astype(int), values[:, 1:]
    tolerance = np.where(_on_a_cut_off(proba) & ~tied[:, None], 0, TOLERANCE)
    values, error = _checked(step, table, python._replace(values=proba), tolerance)
    if tied.any() and (error or unlikely.any()):
        # Python settles these by their last bits, or by scores that the graph does not give.
        graph.rejects.append(f"{type(step).__name__}: two equally likely labels")
        graph.conditions.append(~_is_tied(values, 2 * TIE))
    return values.argmax(axis=1), values


def _on_a_cut_off(proba: Array) -> Array:
    """Mark the probabilities that a user might take as a threshold, and so must be exact.

    Shares of votes land on round numbers: those of up to three decimals, other than 0 and 1.
    """
    rounded = proba.round(3)
    is_round = (abs(proba - rounded) < 1e-12) & (rounded > 0) & (rounded < 1)
    if len(np.unique(rounded[is_round])) <= proba.shape[1]:  # no votes, but round class shares
        return is_round & (abs(proba - DEFAULT_THRESHOLD) < 1e-12)
    return is_round


def _is_tied(proba: Array | Symbol, margin: float) -> Any:
    return (proba >= proba.max(axis=1, keepdims=True) - margin).sum(axis=1) > 1


def _checked(
    step: Estimator,
    table: SymbolicTable,
    python: Reference,
    tolerance: Array | float,
    classes: Array | None = None,
) -> tuple[Symbol, Error]:
    """Apply a converted step, in float64 or else in float32, and return its rounding error.

    It must agree with Python on every probe, save for kinds of row that the graph then rejects.
    """
    require("skl2onnx", "onnx")
    check_edges(step, table)
    name, width, passes = type(step).__name__, python.values.shape[1], python.passes()
    fault, cause = "", None
    for dtype in (np.float64, np.float32):
        try:
            model = _convert(step, table, dtype)
            converted = Converted(model, dtype, width, classes, _spare_row(model, python.probes))
            found, failed = row_by_row(converted.runner(), python.probes, width)
        except Exception as error:  # skl2onnx and onnxruntime have no narrower class
            fault, cause = fault or f"fails on it ({error!r:.200})", error
            continue
        found = found.astype(np.float32) if python.in_float32 else found
        close = np.isclose(found, python.values, tolerance, tolerance, equal_nan=True)
        wrong = python.refused | failed | ~close.all(axis=1)
        if (chosen := fewest_restrictions(passes, wrong)) is not None:
            # Missing values may be rejected only if Python gives no answer for them either.
            answered = ~python.refused & np.isfinite(python.values).all(axis=1)
            if MISSING not in chosen or not (answered & ~passes[MISSING]).any():
                break
            fault = "changes its results for missing values; SimpleImputer could fill them first"
            continue
        first = np.flatnonzero(reduce(and_, passes.values(), wrong))[:1]
        row = listing(python.probes.take(first).like(None).ravel().tolist())
        fault = f"changes its results, as for the row {row} of its own input"
    else:
        raise ValueError(
            f"{name} cannot be exported, since skl2onnx {fault}. Use another, or apply it before "
            "the ONNX model and export only the steps that follow."
        ) from cause
    table.numbers.graph.rejects += [f"{name}: {kind}" for kind in chosen]
    # Far rows are left out, since they lose digits in any precision.
    near = ~wrong & ~(abs(python.probes.numbers) > DISTANCES[0] * python.sample.sizes).any(axis=1)
    values = converted.apply(_restrict(table, chosen, python.sample, ~wrong))
    return values, measure_error(found[near], python.values[near])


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
    renumbered, parts = dissect(step)
    splits = take_splits(parts)
    model = convert_sklearn(
        renumbered, "step", types, options={id(renumbered): options}, target_opset=OPSETS
    )
    put_splits(model, splits, dtype)
    return model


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
