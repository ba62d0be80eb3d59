"""The reference grid: the rows that a marginal mean is averaged over."""

from collections import defaultdict
from collections.abc import Mapping
from math import prod

import numpy as np

from ..._data.cells import read_cells
from ..._mixed.groups import determines
from ..._utils.messages import listing
from ..._utils.types import Array
from .._fit.columns import design_columns
from .._fit.notes import missing_level_notes
from .._fit.record import linear_ordinal
from .features import Feature, Inputs, describe, level_codes, level_name

# The grid grows with the product of the numbers of levels, and each mean builds its whole design.
# The limit is a convention, which keeps that to 8 MB a column. A grid no longer than X is exempt.
MAX_GRID_ROWS = 1_000_000


def read_at(inputs: Inputs, at: object) -> dict[int, Feature]:
    """Return, by position, the columns that ``at`` names, with its values as their levels."""
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must be a dict from columns to their values; got {at!r}.")
    given = {}
    for column, values in (at or {}).items():
        j, *_ = inputs.find("Each key of at", [column])
        # As objects, an array's times in nanoseconds would become integers.
        timed = isinstance(values, np.ndarray | np.generic) and values.dtype.kind in "mM"
        values = np.atleast_1d(np.asarray(values, dtype=None if timed else object))
        feature = describe(inputs, j)
        if feature.levels:
            cells = (read_cells(value, feature.name) for value in values.reshape(-1, 1))
            taken = [k for cell in cells if (k := level_codes("at", feature.levels, cell)[0]) >= 0]
            given[j], takes = feature.select(taken), listing(feature.levels)
        else:
            taken, kind = inputs.as_numbers(j, values), inputs.column(j).kind
            given[j] = feature._replace(levels=tuple(taken), numeric=True)
            takes = "dates" if kind == "time" else f"{kind}s"
        if not 0 < len(taken) == len(values):
            raise ValueError(
                f"at gives {listing(values)} for {feature.name!r}, which takes {takes}."
            )
    return given


def _levels_or_mean(inputs: Inputs, j: int, counts: Array) -> Feature:
    """Return a factor with the levels that occur in X, or a number held at its mean."""
    feature = describe(inputs, j, two_values_are_levels=True)
    if feature.levels:
        present = np.unique(feature.codes[(counts > 0) & (feature.codes >= 0)])
        return feature.select(present.tolist() or [0])
    numbers = inputs.column(j).numbers()
    known = ~np.isnan(numbers)
    mean = np.average(numbers[known], weights=counts[known])
    return feature._replace(levels=(mean,), numeric=True)


def _find_nests(
    inputs: Inputs, features: Mapping[int, Feature], used: Mapping[int, Array]
) -> dict[int, list[int]]:
    """Map each factor that takes part in nesting to those it is nested in, the outermost first.

    A is nested in B if each level of A occurs with one level of B, or if a formula has A only in
    interactions with B. That counts only if it left aliased coefficients: a few rows can look
    nested by chance, and without aliasing every combination of levels is estimable.
    """
    aliased, columns = linear_ordinal(inputs.model).aliased, design_columns(inputs.model)
    factors = [j for j in used if aliased.any() and not features[j].numeric]
    codes = {j: inputs.column(j).distinct()[1] + 1 for j in factors}

    def within(j: int, k: int) -> bool:
        if j == k or not aliased[np.append(used[j], used[k])].any():
            return False
        if determines(codes[j], codes[k]):
            return k < j or not determines(codes[k], codes[j])
        if determines(codes[k], codes[j]):
            return False
        own, outer = ({features[i].name, f"C({features[i].name})"} for i in (j, k))
        terms = [set(column.factors or ()) for column in columns]
        having = [term for term in terms if term & own]
        outer_alone = any(term & outer and not term & own for term in terms)
        return bool(having) and all(term & outer for term in having) and outer_alone

    outer = {j: [k for k in factors if within(j, k)] for j in factors}
    nested = [j for j in factors if outer[j] or any(j in each for each in outer.values())]
    order = sorted(nested, key=lambda j: len(outer[j]))
    return {j: [k for k in outer[j] if k in order[:place]] for place, j in enumerate(order)}


class Grid:
    """The rows of X, or just one, crossed with the levels of some columns.

    Attributes
    ----------
    features : by position, every column that matters or was asked for, with its levels.
    nests : as `_find_nests` gives them. Their levels occur only in the combinations of X.
    rows, shares : the grid, and each row's weight.
    """

    def __init__(
        self,
        inputs: Inputs,
        chosen: list[int],
        given: dict[int, Feature],
        used: dict[int, Array],
        weights: str,
        counts: Array,
    ) -> None:
        self.inputs, self.chosen, self.weights = inputs, chosen, weights
        self.features = {
            j: given.get(j) or _levels_or_mean(inputs, j, counts)
            for j in dict.fromkeys([*chosen, *given, *used])
        }
        self.nests = _find_nests(inputs, self.features, used)
        if weights != "equal" and self.nests.keys().isdisjoint([*chosen, *given]):
            self.nests = {}  # the rows keep their own combinations
        # The other columns either keep the values that the rows of X have, or are crossed.
        numbers = [j for j, feature in self.features.items() if feature.numeric]
        varied = {"equal": [*used], "proportional": numbers, "observed": []}[weights] + [*given]
        crossed = [j for j in self.features if j in varied and j not in (*chosen, *self.nests)]
        combinations, frequencies = self._nested_combinations(counts)
        rows = np.flatnonzero(counts)[: 1 if weights == "equal" else None]
        shape = [len(rows), len(frequencies), *(len(self.features[j].levels) for j in crossed)]
        if prod(shape) > max(MAX_GRID_ROWS, len(rows)):
            raise ValueError(
                f"The other columns' levels make {prod(shape):,} rows to average over. Use "
                "other weights, or fix some columns with at."
            )
        repeated, nest, *codes = np.unravel_index(np.arange(prod(shape)), shape)
        codes = [*combinations[nest].T, *codes]
        self._codes = dict(zip([*self.nests, *crossed], codes, strict=True))
        self.rows = inputs.take(rows[repeated])
        self.shares = counts[rows[repeated]] * frequencies[nest]
        for j, own in self._codes.items():
            self.rows = self.rows.with_levels(self.features[j], own)

    def _nested_combinations(self, counts: Array) -> tuple[Array, Array]:
        """Return the nested factors' codes that occur together, and the share of each combination.

        An outer level's share is divided among its inner levels, alike or by their frequency.
        """
        found: list[tuple[dict[int, int], float]] = [({}, 1.0)]
        for j, outer in self.nests.items():
            sizes: dict[tuple[int, ...], dict[int, float]] = defaultdict(lambda: defaultdict(float))
            columns = (self.features[k].codes.tolist() for k in (*outer, j))
            for *above, code, count in zip(*columns, counts.tolist(), strict=True):
                if count and code >= 0:
                    own = sizes[tuple(above)]
                    own[code] = 1 if self.weights == "equal" else own[code] + count
            found = [
                (codes | {j: code}, share * size / sum(own.values()))
                for codes, share in found
                if (own := sizes[tuple(codes[k] for k in outer)])
                for code, size in own.items()
            ]
        if not found:
            raise ValueError(
                "The nested columns have the levels that at gives in no row of X together. "
                "Leave the outer column out of at."
            )
        combinations, shares = zip(*found, strict=True)
        return np.array([list(codes.values()) for codes in combinations], int), np.array(shares)

    def cell(self, codes: tuple[int, ...]) -> tuple[Inputs, Array]:
        """Return the rows and shares of one mean, given its level of each chosen column."""
        rows, inside = self.rows, np.ones(len(self.shares), dtype=bool)
        for j, code in zip(self.chosen, codes, strict=True):
            rows = rows.with_levels(self.features[j], np.full(len(inside), code))
            inside &= self._codes.get(j, code) == code
        # A combination that the nesting rules out is still averaged, and comes out not estimable.
        shares = self.shares * inside if inside.any() else self.shares
        return rows, shares / shares.sum()

    def levels(self, j: int) -> list[object]:
        """Return a column's levels as users know them, a time as a date."""
        feature = self.features[j]
        if not (feature.numeric and self.inputs.is_frame):
            return list(feature.levels)
        return self.inputs.at_each_level(feature).table[:, j].to_list()

    def notes(self) -> list[str]:
        """Return the footnotes that say what was averaged over, and what was held."""
        names = {j: feature.name for j, feature in self.features.items()}
        others = [j for j in self._codes if j not in self.chosen]
        held = [j for j in others if len(self.features[j].levels) == 1]
        averaged = ", ".join(name for j, name in names.items() if j not in (*self.chosen, *held))
        places = ", ".join(f"{names[j]} = {level_name(self.levels(j)[0])}" for j in held)
        parts = [f"Averaged over {averaged}, with {self.weights} weights."] * bool(averaged)
        parts += [f"At {places}."] * bool(held)
        parts += [
            f"{names[j]} is nested in {' and '.join(names[k] for k in outer)}."
            for j, outer in self.nests.items()
            if outer
        ]
        missing = [feature.name for feature in self.features.values() if None in feature.levels]
        return [" ".join(parts) or "No other columns.", *missing_level_notes(missing)]
