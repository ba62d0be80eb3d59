"""The encoding of a user's table as numbers. `profile` fits it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.blocks import dense
from .._utils.messages import listing, warn
from .._utils.records import stored_as
from .._utils.types import Array, Matrix, is_sparse
from ..exceptions import FeatureWarning
from .cells import Column, all_zoned
from .columns import find_columns
from .features import Features
from .hashed import HashedValues, Hashes, hash_values
from .matching import KnownValues, convert
from .words import Words

# A design is sparse if it has more indicators than this, and four times as many as X has columns.
# Below that, dense products are faster. The limit affects only time and memory.
MAX_DENSE_INDICATORS = 100


@stored_as("encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """How the columns of X become numbers.

    Attributes
    ----------
    names : the columns' names as text, if X was a frame.
    row_shape : ``X.shape[1:]``.
    special : by position, the kind of each column that is no plain number: "boolean",
        "time", "duration", "category", "group" (a category with no design columns) or "text".
    categories : by position, the values of each category or group column, as builtins.
        None, which stands last, is the missing value.
    zoned : the positions of the time columns that had a time zone.
    strict : whether missing numbers raise an error, and unseen categories a warning.
    empty : the positions of the columns of numbers in which fit saw no value.
    words : by position, the terms of each column of free text.
    exact : whether a category matches only its exact spelling in fit.
    fills : if the design imputes missing numbers, the value that it uses in each column.
    marked : the columns of numbers whose missing values also have an indicator in the design.
    hashes : by position, for the columns whose ``categories`` are hashes, how to match them.
    stand_ins : by position, the code that the design gives an unseen category. In the other
        columns, that is the reference category.
    """

    names: list[str] | None
    row_shape: tuple[int, ...]
    special: dict[int, str] = field(default_factory=dict)
    categories: dict[int, Array] = field(default_factory=dict)
    zoned: tuple[int, ...] = ()
    strict: bool = True
    empty: tuple[int, ...] = ()
    words: dict[int, Words] = field(default_factory=dict)
    exact: bool = False
    fills: Array | None = None
    marked: tuple[int, ...] = ()
    hashes: dict[int, Hashes] = field(default_factory=dict)
    stand_ins: dict[int, int] = field(default_factory=dict)

    @cached_property
    def kinds(self) -> Array:
        """Return each column's kind: "number", or as in ``special``."""
        return np.array([self.special.get(j, "number") for j in range(self.row_shape[0])], "U8")

    @cached_property
    def term_sources(self) -> Array:
        """Return the position in X of each term's column."""
        sizes = [len(words.hashes) for words in self.words.values()]
        return np.repeat(np.array(list(self.words), dtype=np.intp), np.array(sizes, dtype=np.intp))

    def name(self, j: int) -> str | int:
        """Return what messages call a column."""
        return j if self.names is None else self.names[j]

    def hashed(self, columns: Iterable[int]) -> "Encoding":
        """Return an encoding that gives the same codes, and has no text of these columns."""
        categories, hashes = dict(self.categories), dict(self.hashes)
        for j in columns:
            if self.known[j].kind == "text":
                categories[j], hashes[j] = hash_values(categories[j])
        return replace(self, categories=categories, hashes=hashes) if hashes else self

    def transform(self, X: Any, *, quiet: bool = False) -> Matrix:
        """Return floats of shape (n_rows, *row_shape), one column for each of X.

        A missing value is NaN, a time is in days since 1970 and a duration in days. A category
        is its position in ``categories``, or -1 if it is not there. Sparse X stays sparse.

        Free text is its length. The weights of its terms follow X's columns, all in CSR.
        ``quiet`` is for a caller that deals with unseen categories itself.
        """
        table = X if isinstance(X, Features) else Features(X, allow_nd=len(self.row_shape) > 1)
        self.check_layout(table)
        texts = {j: words.transform(table.column(j)) for j, words in self.words.items()}
        matrix = self.cells(table, {j: lengths for j, (lengths, _) in texts.items()})
        with np.errstate(all="ignore"):
            if not np.isfinite(matrix.sum()):  # one pass, with no mask as large as X
                self._check_finite(matrix)
        if self.strict and not quiet:
            for j, values in self.categories.items():
                if self.special[j] == "category" and len(values) and matrix[:, [j]].min() < 0:
                    self._warn_of_unseen(j, self.known[j].find(table.column(j))[1])
        if not texts:
            return matrix
        terms = [weights for _, weights in texts.values()]
        return sparse.hstack([sparse.csr_array(matrix), *terms], format="csr")

    def select(self, X: Any, columns: list[int] | None) -> Any:
        """Return the columns of a wider table that this encodes: by name, or else by position."""
        table = Features(X)
        if self.names is not None and table.names not in (None, self.names):
            columns = find_columns("X", self.names, table.shape[1], table.names)
        elif table.shape[1] == self.row_shape[0]:
            return table
        return table if columns is None else table.select(columns)

    def mark_missing(self, table: Any, matrix: Matrix, columns: list[int]) -> Matrix:
        """Return encoded rows with NaN for the missing categories of these columns, not -1."""
        marks = {j: missing for j in columns if (missing := table.column(j).index < 0).any()}
        if marks:
            matrix = dense(matrix[:, : len(self.kinds)]).copy()
        for j, missing in marks.items():
            matrix[missing, j] = np.nan
        return matrix

    def cells(self, table: Features, lengths: Mapping[int, Array] = {}) -> Matrix:
        """Return a number for each cell, given the lengths of any free text. NaN and inf pass."""

        def read(j: int) -> Array:
            return lengths[j] if j in lengths else self._column(j, table.column(j))

        # Booleans that were booleans in fit too convert as numbers do.
        booleans = {j for j in table.booleans if self.special.get(j) == "boolean"}
        recoded = list(self.special.keys() - booleans)
        if table.numbers.all() and not recoded:
            return table.matrix()
        if is_sparse(table.source):
            # Set to 0, since subtracting the old column would leave its NaN in place.
            coded = sparse.csr_array(table.matrix(), copy=True)
            coded.data[np.isin(coded.indices, recoded)] = 0
            for j in recoded:
                place = sparse.csr_array(([1.0], ([0], [j])), shape=(1, table.shape[1]))
                coded = coded + sparse.csr_array(read(j)[:, None]) @ place
            return coded
        matrix, plain = np.empty(table.shape, order="F"), table.numbers.copy()
        plain[recoded] = False
        matrix[:, plain] = table.matrix(np.flatnonzero(plain))
        for j in np.flatnonzero(~plain).tolist():
            matrix[:, j] = read(j)
        return matrix

    def check_layout(self, table: Features) -> None:
        """Raise unless the columns are those of the fit. scikit-learn misses integer names."""
        if table.names is not None and self.names is not None and table.names != self.names:
            raise ValueError(
                f"X has the columns {listing(table.names)}, but the model was fitted on "
                f"{listing(self.names)}. Pass the same columns in the same order."
            )
        if table.shape[1:] != self.row_shape:
            raise ValueError(
                f"The rows of X have shape {table.shape[1:]}, but the model was fitted on rows "
                f"of shape {self.row_shape}."
            )

    def _column(self, j: int, column: Column) -> Array:
        if j in self.categories:
            return self.known[j].find(column)[0].astype(float)
        name, fitted = self.name(j), "empty" if j in self.empty else self.special.get(j, "number")
        column = convert(name, column, fitted)
        if column.kind == "time":
            all_zoned(name, [column.zoned, j in self.zoned])
        return column.numbers()

    @cached_property
    def known(self) -> dict[int, KnownValues]:
        """Return what matches the values of each column of categories."""
        return {
            j: HashedValues(self.name(j), values, self.exact, self.hashes[j])
            if j in self.hashes
            else KnownValues(self.name(j), values, self.exact)
            for j, values in self.categories.items()
        }

    def _warn_of_unseen(self, j: int, values: list[Hashable]) -> None:
        if values:
            which = "commonest" if j in self.stand_ins else "reference"
            taken = self.categories[j][self.stand_ins.get(j, 0)] if j in self.categories else False
            warn(
                f"The column {self.name(j)!r} has values that fit did not see: {listing(values)}. "
                f"predict takes them for its {which} category, {taken!r}; predict_with_reject "
                "rejects those rows, unless new values are usual there. Correct them, or fit on "
                "rows that have them.",
                FeatureWarning,
            )

    def _check_finite(self, matrix: Matrix) -> None:
        if infinite := self._count(matrix, np.isinf):
            raise ValueError(
                f"X contains infinity: {self._describe(infinite)}. Replace it with NaN or a "
                "finite number, or drop those rows."
            )
        missing = self._count(matrix, np.isnan) if self.strict and self.fills is None else {}
        if numeric := {j: n for j, n in missing.items() if self.special.get(j) != "boolean"}:
            raise ValueError(
                f"X has missing values (NaN): {self._describe(numeric)}. This model does not "
                "fill them in, since that would change its statistics. Wrap it, with its Formula "
                "if it has one, in MultipleImputationClassifier, or drop those rows. A single "
                "imputation, as by SimpleImputer, makes tests and intervals invalid. The nets and "
                "LinearAbstainingClassifier take missing values as they are."
            )
        for j in missing:
            self._warn_of_unseen(j, [None])

    @staticmethod
    def _count(matrix: Matrix, test: np.ufunc) -> dict[int, int]:
        """Count the cells that pass the test, in each column that has some."""
        if is_sparse(matrix):
            counts = np.bincount(matrix.indices[test(matrix.data)])
        else:
            counts = test(matrix).sum(axis=(0, *range(2, matrix.ndim)))
        return {int(j): int(counts[j]) for j in np.flatnonzero(counts)}

    def _describe(self, counts: dict[int, int]) -> str:
        parts = [f"{n:,} in the column {self.name(j)!r}" for j, n in counts.items()]
        return ", ".join(parts[:10]) + (f" and {len(parts) - 10:,} more" if parts[10:] else "")

    # The linear models' design matrix, in treatment coding: a column for each number, and an
    # indicator for each category but the first.

    @cached_property
    def design_sources(self) -> Array:
        """Return the position in X of each design column."""
        widths = np.ones(self.row_shape[0], dtype=np.intp)
        widths[list(self.marked)] = 2
        for j, values in self.categories.items():
            widths[j] = max(len(values) - 1, 0) if self.special[j] == "category" else 0
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def design_width(self) -> int:
        """Count the design columns."""
        return len(self.design_sources)

    def design_columns(self, columns: Sequence[int] | Array) -> Array:
        """Return the design columns that come from these positions in X."""
        chosen = np.zeros(self.row_shape[0], dtype=bool)
        chosen[np.asarray(columns, dtype=np.intp)] = True
        return chosen[self.design_sources].nonzero()[0]

    def design_names(self, names: Sequence[str] | Array | None = None) -> list[str]:
        """Name each design column, as in ``age`` or ``town[Oslo]``, given the names in X."""
        if names is None:
            names = self.names or [f"x{j}" for j in range(self.row_shape[0])]
        found = []
        for j, name in enumerate(names):
            if j not in self.categories:
                found += [str(name)] + [f"{name}[(missing)]"] * (j in self.marked)
            elif self.special[j] == "category":
                values = self.categories[j][1:]
                found += [f"{name}[{'(missing)' if v is None else v}]" for v in values]
        return found

    def with_fills(self, parts: Sequence[tuple[Array, Array]]) -> "Encoding":
        """Return an encoding that imputes the median of the partitions' `find_fills`."""
        medians, gaps = map(np.array, zip(*parts, strict=True))
        fills = np.ma.median(np.ma.masked_invalid(medians), axis=0).filled(0)
        return replace(self, fills=fills, marked=tuple(np.flatnonzero(gaps.any(axis=0)).tolist()))

    def design(self, matrix: Matrix) -> Matrix:
        """Map the result of `transform` to (n_rows, design_width), dense or CSR."""
        filled = self._filled(matrix)
        if not (self.categories or self.marked):
            return filled
        n_rows, n_features = matrix.shape
        starts = np.searchsorted(self.design_sources, np.arange(n_features))
        numbers = np.flatnonzero(~np.isin(self.kinds, ("category", "group")))
        rows, columns = self._indicators(matrix, starts)
        shape = n_rows, self.design_width
        few = shape[1] - len(numbers) <= max(MAX_DENSE_INDICATORS, 4 * n_features)
        if few and not is_sparse(matrix):
            design = np.zeros(shape)
            design[:, starts[numbers]], design[rows, columns] = filled[:, numbers], 1
            return design
        part = sparse.coo_array(filled[:, numbers])
        places = np.append(part.row, rows), np.append(starts[numbers][part.col], columns)
        return sparse.csr_array((np.append(part.data, np.ones(len(rows))), places), shape=shape)

    def _filled(self, matrix: Matrix) -> Matrix:
        """Impute missing numbers by ``fills``. Without those, a missing boolean is False."""
        takes_nan = self.fills is not None or "boolean" in self.special.values()
        if not (takes_nan and np.isnan(matrix.sum())):
            return matrix
        fills = np.zeros(matrix.shape[1], matrix.dtype) if self.fills is None else self.fills
        if not is_sparse(matrix):
            return np.where(np.isnan(matrix), fills, matrix)
        matrix = matrix.copy()
        matrix.data = np.where(np.isnan(matrix.data), fills[matrix.indices], matrix.data)
        return matrix

    def _indicators(self, matrix: Matrix, starts: Array) -> tuple[Array, Array]:
        """Return the rows and columns of the design's ones, given where each column of X starts."""
        factors = np.flatnonzero(self.kinds == "category")
        codes = dense(matrix[:, factors])
        if self.stand_ins:
            codes = np.where(codes < 0, [self.stand_ins.get(j, 0) for j in factors.tolist()], codes)
        rows, which = np.nonzero(codes > 0)
        columns = starts[factors][which] + codes[rows, which].astype(np.intp) - 1
        if marked := list(self.marked):
            missing, which = np.nonzero(np.isnan(dense(matrix[:, marked])))
            rows, columns = np.append(rows, missing), np.append(columns, starts[marked][which] + 1)
        return rows, columns


def find_fills(matrix: Matrix) -> tuple[Array, Array]:
    """Return each column's value to impute, and whether the column has missing values.

    That is the median of at most 1,000 evenly spaced rows, or 0 if X is sparse.
    """
    gaps = np.isnan(np.ravel(matrix.sum(axis=0)))
    if is_sparse(matrix):
        return np.zeros(len(gaps)), gaps
    probe = np.sort(matrix[:: 1 + len(matrix) // 1000], axis=0)  # with NaN last
    return probe[(probe == probe).sum(axis=0) // 2, np.arange(len(gaps))], gaps
