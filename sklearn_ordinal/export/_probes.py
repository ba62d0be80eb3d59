"""Probes: synthetic rows that test a converted step, and the kinds of row a graph may reject."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.blocks import dense
from .._utils.types import Array, Matrix, TableLike
from ._encoding import matches
from ._graph import Graph
from ._inputs import SymbolicTable, is_flat, read_table, read_text
from ._symbol import Symbol

# The number of rows of each kind of probe; all kinds make about a thousand. A convention: more
# would find rarer differences, and slow the export.
N_ROWS = 60
# Multiples of a column's largest magnitude in the sample. A step must be right up to the first. The
# last four stop short of where squares, and then values, overflow in float32 and in float64.
DISTANCES = 1e1, 1e2, 1e3, 1e4, 1e6, 1e9, 1e12, 1e18, 1e30, 1e150, 1e300
MISSING = "a missing value"
NEW_TEXT = "never seen"
SIGNS = "a value that is not positive", "a negative value"


class Probes(NamedTuple):
    """Rows for one step, laid out as in `SymbolicTable`. ``missing_texts`` is the graph's."""

    numbers: Array
    texts: dict[int, Array]
    missing_texts: Sequence[str]

    @classmethod
    def of(cls, table: SymbolicTable) -> "Probes":
        """Return the sample's rows."""
        read, missing = read_table(table.X), table.numbers.graph.missing_texts
        if read.numbers.all() and not table.texts:
            return cls(dense(read.matrix()), {}, missing)
        numbers = np.zeros(read.shape)
        for j in set(range(read.shape[1])) - set(table.texts):
            numbers[:, j] = read.column(j).numbers()
        return cls(numbers, {j: read_text(read, j, missing[0]) for j in table.texts}, missing)

    def take(self, rows: Array) -> "Probes":
        texts = {j: text[rows] for j, text in self.texts.items()}
        return Probes(self.numbers[rows], texts, self.missing_texts)

    def like(self, X: TableLike) -> Matrix:
        """Return the rows for a step that takes X, as an array or a sparse matrix."""
        if not self.texts:
            return sparse.csr_matrix(self.numbers) if sparse.issparse(X) else self.numbers
        cells = self.numbers.astype(object)
        for j, text in self.texts.items():
            cells[:, j] = np.where(text == self.missing_texts[0], np.nan, text)
        return cells[:, 0] if is_flat(X) else cells

    def declare(self, graph: Graph) -> SymbolicTable:
        """Give a graph the inputs that `input_arrays` fills."""
        numbers = Symbol.input(graph, "numbers", float, self.numbers.shape[1])
        return SymbolicTable(
            None, numbers, {j: Symbol.input(graph, str(j), object, 1) for j in self.texts}
        )

    def input_arrays(self) -> dict[str, Array]:
        texts = {str(j): text[:, None] for j, text in self.texts.items()}
        return {"numbers": self.numbers.astype(float), **texts}

    @property
    def sizes(self) -> Array:
        """Return each column's largest finite magnitude, and at least 1."""
        magnitudes = abs(self.numbers).astype(float)
        return magnitudes.max(axis=0, where=np.isfinite(magnitudes), initial=1)


def dissect(estimator: object) -> tuple[object, list[object]]:
    """Return a deep copy, and all the arrays, containers and objects that it is made of."""
    copies: dict[int, object] = {}
    return copy.deepcopy(estimator, copies), [v for k, v in copies.items() if k != id(copies)]


def held_values(parts: list[object]) -> Iterator[object]:
    """Yield the numbers and texts that a fitted step holds: its thresholds and categories."""
    for part in parts:
        if isinstance(part, dict):
            yield from (*part, *part.values())
        elif isinstance(part, np.ndarray) and part.dtype.kind in "ifUO":
            # Every text, but only about a thousand numbers of an array, which may be the data.
            stride = 1 if part.dtype.kind in "UO" else 1 + part.size // 1000
            yield from part.flat[::stride].tolist()


def make_probes(sample: Probes, held: Sequence[object]) -> Probes:
    """Return the sample, and after it copies of its rows with some cells replaced."""
    rng, (n_rows, width) = np.random.default_rng(0), sample.numbers.shape
    parts = [sample]

    def replace(values: Array, share: float) -> None:
        """Set one cell of each row, and this share of the others."""
        rows = sample.take(rng.integers(n_rows, size=len(values)))
        chosen = rng.random(rows.numbers.shape) < share
        chosen[np.arange(len(values)), np.resize(rng.permutation(width), len(values))] = True
        if values.dtype == object:
            for j, text in rows.texts.items():
                np.copyto(text, values[:, 0], where=chosen[:, j])
        else:
            chosen[:, list(sample.texts)] = False
            np.copyto(rows.numbers, values, where=chosen)
        parts.append(rows)

    numbers = np.unique([v for v in held if isinstance(v, float | int) and abs(v) < 1e30])
    edges = rng.permutation(numbers)[: 2 * N_ROWS, None].astype(sample.numbers.dtype)
    # Each value that the step holds may be a threshold, so its two neighbours are tried too.
    step = np.spacing(edges) * (edges != 0)
    edges = np.vstack([edges, edges + step, edges - step])
    if len(sample.texts) < width:
        replace(edges, 1)
        replace(edges, 0)
        replace(np.arange(-2.0, 10, 0.5)[:, None], 1)
        for share in (0, 0.5):
            replace(np.zeros((N_ROWS, 1)), share)
            replace(rng.uniform(-1, 1, (N_ROWS, width)) * sample.sizes, share)
            replace(np.full((N_ROWS, 1), np.nan), share)
        replace(np.array([[np.nan]]), 1)
        for distance in (*DISTANCES, np.inf):
            factors = np.append([1, -1], rng.uniform(-1, 1, N_ROWS // 4))[:, None]
            replace(distance * factors * sample.sizes, 0.2)
    if sample.texts:
        known = sorted({v for v in held if isinstance(v, str)})
        texts = [*known[: 50 * N_ROWS], "Zürich 東京", NEW_TEXT, " ", sample.missing_texts[0]]
        replace(np.array(texts, object)[:, None], 1)
        replace(np.array(texts[-3:] * width, object)[:, None], 0)
        replace(np.array(known[: 10 * N_ROWS] * width, object)[:, None], 0)
    return Probes(
        np.vstack([part.numbers for part in parts]),
        {j: np.concatenate([part.texts[j] for part in parts]) for j in sample.texts},
        sample.missing_texts,
    )


def restrictions(table: SymbolicTable, sizes: Array) -> dict[str, Symbol]:
    """Return, for each kind of row that may be rejected, whether the row is not of it.

    Those that reject the most ordinary rows come first, so that they are the first to be dropped.
    """
    x, missing = table.numbers, np.isnan(table.numbers)
    for j, text in table.texts.items():
        missing[:, [j]] = matches(text, "|".join(x.graph.missing_texts))
    numeric = x[:, [j for j in range(x.shape[1]) if j not in table.texts]]
    found: dict[str, Any] = {
        SIGNS[0]: ~(numeric <= 0).any(axis=1),
        SIGNS[1]: ~(numeric < 0).any(axis=1),
        MISSING: ~missing.any(axis=1),
    }
    for distance in DISTANCES:
        far = (abs(x) > np.minimum(distance * sizes, np.finfo(float).max)).any(axis=1)
        found[f"a value over {distance:g} times the size of those in X"] = ~far
    if not table.texts:
        found["only zeros"] = (x != 0).any(axis=1)
    found["only missing values"] = ~missing.all(axis=1)
    return found


def fewest_restrictions(passes: dict[str, Array], wrong: Array) -> list[str] | None:
    """Choose restrictions that reject all the wrong rows, or return None if none do.

    Backward elimination: from all of them, drop in turn each that the others make needless.
    """

    def suffice(names: list[str]) -> bool:
        return not reduce(and_, map(passes.__getitem__, names), wrong).any()

    chosen = list(passes)
    if not suffice(chosen):
        return None
    for name in passes:
        if suffice(fewer := [other for other in chosen if other != name]):
            chosen = fewer
    return chosen


def row_by_row(
    function: Callable[[Probes], Array], probes: Probes, width: int
) -> tuple[Array, Array]:
    """Return a function's values for each row, and whether it raises for the row, by bisection."""
    n_rows = len(probes.numbers)
    try:
        return function(probes).reshape(n_rows, width), np.zeros(n_rows, dtype=bool)
    except Exception:  # onnxruntime has no narrower class
        if n_rows == 1:
            return np.zeros((1, width)), np.ones(1, dtype=bool)
    halves = np.array_split(np.arange(n_rows), 2)
    values, raised = zip(
        *(row_by_row(function, probes.take(h), width) for h in halves), strict=True
    )
    return np.vstack(values), np.concatenate(raised)
