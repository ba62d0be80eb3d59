"""The transformer that builds a design from a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data import formula as language
from .._data.cells import as_builtins, declared_categories
from .._data.columns import find_columns
from .._data.encoding import Encoding
from .._data.features import Features, refuse_dask
from .._data.formula_functions import MISSING_LEVEL, as_factor
from .._data.matching import KnownValues, convert, lost_integers
from .._data.profile import fit_encoding
from .._io.storage import Stored, atomic
from .._utils.blocks import dense
from .._utils.extras import require
from .._utils.messages import listing
from .._utils.types import Array, Columns, Label, TableLike, Unseen

if TYPE_CHECKING:
    from pandas import DataFrame


class Formula(TransformerMixin, Stored):
    """Interactions, splines and transforms, written as in R.

    The first step of a Pipeline that ends in a linear model. The functions of
    :mod:`sklearn_ordinal.inference` then test its terms as wholes. It needs the extra
    ``formula``, and formulaic's grammar applies.

    **A formula is Python code**: take none from a source that you do not trust. The names
    and cells of X are never run.

    Parameters
    ----------
    formula : str, default="."
        The right side of a model formula, such as ``"a * b + bs(age, df=4)"``. A dot stands
        for all columns. Put a name that is no identifier in backticks; an array's columns are
        ``x0``, ``x1`` and so on. There is no intercept column, as the cutpoints hold it.
    passthrough : list of str, int or bool, default=None
        Columns to append unchanged, such as the groups of a mixed model. A dot leaves them out.
    categorical_features : list of str, int or bool, default="from_dtype"
        As for the estimators. ``C(x)`` in the formula also makes a category of a number.

    Attributes
    ----------
    terms_ : dict of str to list of str
        For each term, the names of its output columns.
    factors_ : dict of str to dict
        For each term, its factors, and whether each is a "number" or a "category".
    categories_ : dict of str to ndarray
        The values of each column of X that the formula reads as a category.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_ordinal import Formula
    >>> X = pd.DataFrame({"dose": [1, 2, 4, 8], "arm": ["a", "b", "a", "b"]})
    >>> Formula("arm * log2(dose)").fit_transform(X)
       arm[T.b]  log2(dose)  arm[T.b]:log2(dose)
    0       0.0         0.0                  0.0
    1       1.0         1.0                  1.0
    2       0.0         2.0                  0.0
    3       1.0         3.0                  3.0
    """

    # By position, all levels of each ordered column that is compared with < or >.
    _ranked: Mapping[int, list[Label]] = MappingProxyType({})
    # The columns in which a wrapper accepts new levels, as its ``unchecked_features``.
    _unchecked: Sequence[str] = ()
    # The positions of the codes that stay integers, since floats would merge them.
    _long_codes: Sequence[int] = ()

    def __init__(
        self,
        formula: str = ".",
        *,
        passthrough: Columns | None = None,
        categorical_features: Columns | None = "from_dtype",
    ) -> None:
        self.formula = formula
        self.passthrough = passthrough
        self.categorical_features = categorical_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn the categories, and the knots and centres of the transforms.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows. Columns that the formula does not use may hold anything.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        refuse_dask("Formula", X=X)
        with atomic(self):
            table = Features(X)
            validate_data(self, table.source, skip_check_array=True)
            self._names = table.names or [f"x{j}" for j in range(table.shape[1])]
            if len(set(self._names)) < len(self._names):
                raise ValueError(f"X has repeated column names: {listing(self._names)}.")
            self._kept = self._positions("passthrough", self.passthrough, table)
            others = [j for j in range(table.shape[1]) if j not in self._kept]
            self._text, self._used = language.parse(self.formula, self._names, others)
            self._encoding = self._fit_encoding(table)
            self._refuse_blind_tests(table)
            self._rank_comparisons(table)
            coded = sorted(language.coded_columns(self._text))
            self._long_codes = [j for j in coded if _has_long_integers(table.column(j).cells)]
            frame = self._read(table, self._used, {})
            design = language.evaluate(self._text, frame, self._names)
            language.refuse_unseen(design.unseen)
            language.check_rowwise(self._text, frame, self._names, design)
            self._state, self._outputs = design.state, design.names
            self._describe(design)
        return self

    @staticmethod
    def _positions(name: str, columns: Columns | None, table: Features) -> list[int]:
        return sorted(find_columns(name, columns, table.shape[1], table.names, words=(None, "all")))

    def _fit_encoding(self, table: Features) -> Encoding | None:
        chosen = self.categorical_features
        if not (isinstance(chosen, str) and chosen == "from_dtype"):
            chosen = np.isin(self._used, self._positions("categorical_features", chosen, table))
        if not self._used:
            return None
        # An expression may compare a column with one of its values, which a hash would not equal.
        written = language.written_columns(self.formula, self._names)
        named = [at for at, j in enumerate(self._used) if j in written]
        encoding = fit_encoding(table.select(self._used), chosen, named=named)[0]
        if lost := [encoding.name(j) for j in named if not len(encoding.categories.get(j, [0]))]:
            raise ValueError(
                f"The formula names {listing(lost)}, which look like IDs or free text. Take them "
                "out, or list them in categorical_features to give each value a column."
            )
        # Spellings were merged under the commonest, which the formula's own would not equal.
        spelt = {
            at: _spell_as(encoding.known[at], texts)
            for j, texts in language.constants(self._text).items()
            if (at := self._used.index(j)) in named and at in encoding.categories
        }
        return replace(encoding, categories=encoding.categories | spelt)

    def _refuse_blind_tests(self, table: Features) -> None:
        """Raise for expressions that would miss the rows that they ask for."""
        for j in language.tested_for_missing(self._text):
            if table.column(j).index.min() < 0:
                raise ValueError(
                    f"isna(), fillna() and the like cannot see the missing values of "
                    f"{self._names[j]!r} in a formula. In a category they are a level, so compare "
                    f"with {MISSING_LEVEL!r}; otherwise fill them in before the formula."
                )
        for j, written in language.constants(self._text, compared=True).items():
            cells = table.column(j).cells
            plain = cells.dtype == np.float32 and not table.column(j).categorical
            inexact = (v for v in written if isinstance(v, float) and float(np.float32(v)) != v)
            if plain and (missed := [v for v in inexact if np.float32(v) in abs(cells)]):
                raise ValueError(
                    f"The formula compares {self._names[j]!r} with {missed[0]}, which its float32 "
                    "values only come near. Convert it with .astype(str).astype(float), or compare "
                    "with a number between two of its values."
                )

    def _rank_comparisons(self, table: Features) -> None:
        """Make ``<`` and ``>`` on an ordered category follow its declared order."""
        ordered = _ordered_levels(table, self._used)
        self._text, self._ranked = language.rank_comparisons(self._text, list(ordered)), {}
        for j, levels in ordered.items():
            uses, compared = (self._text.count(language.placeholder(j, r)) for r in (False, True))
            if compared:
                self._ranked[j] = levels
            if compared == uses and self._encoding is not None:
                # The column is only compared, so a declared level needs no rows in fit.
                own = {self._used.index(j): np.array(levels, object)}
                self._encoding = replace(self._encoding, categories=self._encoding.categories | own)

    def _describe(self, design: language.ModelMatrix) -> None:
        if len(set(names := self.get_feature_names_out().tolist())) < len(names):
            raise ValueError(
                f"The output would have repeated names: {listing(names, 30)}. Leave the "
                "passthrough columns out of the formula, or rename columns."
            )
        self.terms_ = {":".join(t): [design.names[j] for j in own] for t, own in design.terms}
        self.factors_ = {":".join(factors): factors for factors, _ in design.terms}
        learnt = {} if self._encoding is None else self._encoding.categories
        by_column = {self._used[j]: values for j, values in learnt.items()}
        by_column = language.levels_of_numbers(design.state) | by_column
        self.categories_ = {self._names[j]: values for j, values in sorted(by_column.items())}

    def _read(self, table: Features, positions: list[int], unseen: Unseen) -> "DataFrame":
        """Return the columns that the formula uses, as pandas columns under placeholders."""
        columns = {}
        for place, order in self._ranked.items():
            ranks = _ranks(table, positions[self._used.index(place)], order)
            name = language.placeholder(place, ranked=True)
            columns[name] = as_factor(ranks, order, ordered=True)
        if self._encoding is not None:
            encoded = self._encoding.transform(table.select(positions), quiet=True)
            matrix = dense(encoded).astype(float)
            for j, place in enumerate(self._used):
                values = matrix[:, j]
                if (levels := self._encoding.categories.get(j)) is not None:
                    if len(levels) and values.min() < 0:
                        unseen[self._names[place]] = values < 0
                    named = [MISSING_LEVEL if level is None else level for level in levels]
                    values = as_factor(values.astype(int), named or ["(left out)"])
                elif place in self._long_codes:
                    values = _integers(table, positions[j])
                columns[language.placeholder(place)] = values
        return require("pandas", "formula").DataFrame(columns, index=range(table.shape[0]))

    def _locate(self, table: Features, positions: list[int]) -> list[int]:
        """Find columns of the fit in X: by name in a frame, which may lack the unused ones."""
        if table.names is None or not hasattr(self, "feature_names_in_"):
            validate_data(self, table.source, reset=False, skip_check_array=True)
            return positions
        wanted = [self._names[j] for j in positions]
        if missing := [name for name in wanted if name not in table.names]:
            raise ValueError(f"X lacks the columns {listing(missing)}, which the formula needs.")
        return [table.names.index(name) for name in wanted]

    def transform(self, X: TableLike) -> "DataFrame | Array":
        """Evaluate the formula.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows. A frame needs only the columns that are used, in any order. A category
            that fit did not see is refused.

        Returns
        -------
        pandas.DataFrame or ndarray of shape (n_samples, n_outputs)
            A frame, if X is one of any library.
        """
        unseen: Unseen = {}
        result = self._evaluate_formula(X, unseen)
        language.refuse_unseen(unseen)
        return result

    def _evaluate_formula(self, X: TableLike, unseen: Unseen) -> "DataFrame | Array":
        """Transform X. An unseen level counts as the reference, and is reported in ``unseen``."""
        check_is_fitted(self)
        refuse_dask("Formula", X=X)
        table, pandas = Features(X), require("pandas", "formula")
        found = self._locate(table, self._used + self._kept)
        used, kept = found[: len(self._used)], found[len(self._used) :]
        frame = self._read(table, used, unseen)
        design = language.evaluate(self._text, frame, self._names, self._state)
        unseen |= design.unseen
        for name in self._unchecked:
            unseen.pop(name, None)
        extra: Any = table.select(kept).source if kept else design.matrix[:, :0]
        if table.names is None:
            extra = dense(extra)
            extra = extra.astype(object) if _has_long_integers(extra) else extra
            return np.column_stack([design.matrix, extra])
        index = getattr(table.given, "index", None)
        result = pandas.DataFrame(design.matrix, columns=self._outputs, index=index, copy=False)
        for j, place in enumerate(self._kept):
            result[self._names[place]] = _cells(extra, j)
        return result

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored: the names follow from the formula.

        Returns
        -------
        ndarray of str
            The terms' columns, and then those passed through.
        """
        check_is_fitted(self)
        return np.array([*self._outputs, *(self._names[j] for j in self._kept)], dtype=object)


def _ordered_levels(table: Features, positions: Sequence[int]) -> dict[int, list[Label]]:
    """Return the levels of those columns whose dtype is an ordered category."""
    found = {}
    for j in positions:
        if table.names is not None and (levels := table.column(j).declared) is not None:
            series = nw.from_native(table.select([j]).source, eager_only=True)[:, 0]
            if declared_categories(series)[1]:
                found[j] = as_builtins(levels)
    return found


def _spell_as(known: KnownValues, written: list[Label]) -> Array:
    """Return a column's levels, with those of text spelt as the formula has them."""
    levels = np.array(known.values, dtype=object)
    for text in written:
        code = known.code(text) if isinstance(text, str) else -1
        if code >= 0 and isinstance(levels[code], str) and levels[code] not in written:
            levels[code] = text
    return levels


def _has_long_integers(cells: Array) -> bool:
    """Tell whether there are integers beyond 2**53, which floats cannot all hold."""
    return cells.dtype.kind in "iu" and bool(((cells > 2**53) | (cells < -(2**53))).any())


def _integers(table: Features, j: int) -> Array:
    column = convert(table.name(j), table.column(j), "number")
    if column.cells.dtype.kind not in "iu":
        raise lost_integers(table.name(j))
    return column.cells[column.index]


def _ranks(table: Features, j: int, levels: list[Label]) -> Array:
    ranks, unknown = KnownValues(table.name(j), levels).find(table.column(j))
    if unknown:
        raise ValueError(
            f"The formula compares the column {table.name(j)!r} by the order {listing(levels)}, in "
            f"which {listing(unknown)} have no place. Drop those rows, or give them a level."
        )
    return ranks


def _cells(frame: IntoDataFrame, j: int) -> Sequence[object]:
    if nw.dependencies.is_pandas_dataframe(frame):
        return frame.iloc[:, j].array
    column, pandas = nw.from_native(frame, eager_only=True)[:, j], require("pandas", "formula")
    if column.dtype in (nw.Categorical, nw.Enum):
        return pandas.Categorical(column.to_list(), *declared_categories(column))
    # Beside a null, pandas would make floats of a list of integers, and so merge long codes.
    has_gaps = column.dtype.is_integer() and column.null_count()
    return pandas.array(column.to_list()) if has_gaps else column.to_list()
