"""From the user's columns to numbered groups, and checks that their variances are identifiable."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import find_columns
from .._data.encoding import Encoding
from .._data.features import Features
from .._data.profile import Request
from .._data.rows import Block
from .._linear.columns import null_space
from .._models.mixed import MixedModel, group_keys
from .._utils.blocks import dense
from .._utils.checks import check_size
from .._utils.messages import listing, warn
from .._utils.types import Array, Columns, Matrix
from ..exceptions import FeatureWarning

# For each grouping's columns of X, the design columns that have a slope in its groups.
Slopes = Mapping[tuple[int, ...], tuple[int, ...]]


def read_groupings(given: Any, table: Features) -> list[tuple[int, ...]]:
    """Return the positions of each grouping's columns, from ``random_intercepts``."""

    def find(columns: object) -> list[int]:
        return find_columns("random_intercepts", columns, table.shape[1], table.names)

    several = np.iterable(given) and not isinstance(given, str)
    listed = list(given) if several else [given]
    try:
        if all(isinstance(item, bool | np.bool_) for item in listed):
            listed = [*find(given)]
        positions = [tuple(find(grouping)) for grouping in listed]
    except ValueError as error:
        error.add_note("A Formula hands on only the groupings that its passthrough lists.")
        raise
    if len(set(map(frozenset, positions))) < len(positions):
        raise ValueError(f"random_intercepts lists a grouping twice; got {given!r}. Drop one.")
    return positions


def group_columns(
    groupings: list[tuple[int, ...]], categorical_features: Columns | None, table: Features
) -> set[int]:
    """Return the columns that only name groups, and so get no coefficients.

    A column of a tuple keeps its fixed effect if ``categorical_features`` singles it out.
    """
    named = Request.read(table, categorical_features).listed
    return {j for each in groupings for j in each if j not in named or named.issuperset(each)}


def read_slopes(given: object, groupings: list[tuple[int, ...]], encoding: Encoding) -> Slopes:
    """Return the slopes of each of the groupings, from ``random_slopes``."""
    if not isinstance(given, Mapping | None):
        raise ValueError(
            "random_slopes must be None, or a dict from groupings to columns, such as "
            f"{{'id': ['week']}}; got {given!r}."
        )
    table = encoding.row_shape[0], encoding.names
    slopes: dict[tuple[int, ...], tuple[int, ...]] = dict.fromkeys(groupings, ())
    for key, columns in (given or {}).items():
        named = set(find_columns("Each key of random_slopes", key, *table))
        grouping = next((each for each in groupings if set(each) == named), None)
        if grouping is None:
            raise ValueError(
                f"random_slopes has the grouping {key!r}, which random_intercepts lacks. Slopes "
                "are fitted together with their grouping's intercept: list it there too."
            )
        found = find_columns("Each value of random_slopes", columns, *table, words=[None])
        if lacking := [encoding.name(j) for j in found if j not in encoding.design_sources]:
            raise ValueError(
                f"random_slopes lists {listing(lacking)}, which has no coefficient to vary: it "
                "names groups, or has a single category. Drop it from random_slopes."
            )
        own = [k for j in found for k in encoding.design_columns([j]).tolist()]
        slopes[grouping] = tuple(dict.fromkeys([*slopes[grouping], *own]))
    return slopes


class Numbered(NamedTuple):
    """The groups of one grouping.

    Attributes
    ----------
    keys : (n_groups,), the sorted `group_keys` that occur.
    codes : (n_rows,), each row's position among them. A row whose group is missing gets a
        code of its own, after those, and so is integrated over.
    slopes : the design columns that have a slope in each group.
    """

    keys: Array
    codes: Array
    slopes: tuple[int, ...] = ()


def grouped_rows(
    encoding: Encoding, encoded: Block, groupings: Slopes, weight_type: str
) -> tuple[Block, list[Numbered]]:
    """Return the rows with their design, and their groups in each grouping of columns."""
    matrix, y, weights = encoded
    keys = np.array([group_keys(encoding, matrix, columns) for columns in groupings])
    if weights is not None and weight_type != "sampling" and keys.min() < 0:
        # A row that counts thrice is three rows of unknown groups, not three of one group.
        copies = np.where(keys.min(axis=0) < 0, np.ceil(weights), 1)
        check_size(
            copies.sum() * (50 + encoding.design_width),  # 50 for the fit's work arrays, roughly
            "Repeating each row whose group is missing by its weight",
            "Drop those rows, or fill in their groups.",
        )
        rows = np.repeat(np.arange(len(y)), copies.astype(np.intp))
        matrix, y, weights, keys = matrix[rows], y[rows], (weights / copies)[rows], keys[:, rows]
    return Block(encoding.design(matrix), y, weights), list(map(_number, keys, groupings.values()))


def _number(keys: Array, slopes: tuple[int, ...]) -> Numbered:
    known = keys >= 0
    codes = np.empty(len(keys), dtype=np.intp)
    distinct, codes[known] = np.unique(keys[known], return_inverse=True)
    codes[~known] = len(distinct) + np.arange(np.count_nonzero(~known))
    return Numbered(distinct, codes, slopes)


def determines(codes: Array, values: Array) -> bool:
    """Tell whether the values are constant within each group."""
    one = np.zeros(codes.max() + 1, dtype=values.dtype)
    one[codes] = values
    return np.array_equal(one[codes], values)


def _varies(codes: Array, X: Matrix) -> Array:
    """Mark the columns that differ within some group."""
    _, first, places = np.unique(codes, return_index=True, return_inverse=True)
    return (X[first[places]] != X).sum(axis=0) > 0


def why_left_out(groups: Numbered, rows: Block, earlier: Sequence[Numbered]) -> str:
    """Give the reason and the remedy if the rows cannot show a grouping's variance, else ""."""
    keys, codes, _ = groups
    if codes.max() + 1 == len(codes):
        return (
            "no two rows share a group, so the groups' effects cannot be told from noise. Check "
            "that it is the right column"
        )
    if len(keys) == 1:
        return "it has a single group, whose effect the cutpoints hold. Drop it, or add groups"
    if determines(codes, rows.y) and not _varies(codes, rows.X).any():
        return (
            "each group holds copies of one row, which tell nothing of the groups' variance. "
            "Drop the copies"
        )
    if any(determines(codes, other.codes) and determines(other.codes, codes) for other in earlier):
        return "it forms the same groups as an earlier grouping. Drop one of the two"
    return ""


def check_slopes(groups: Numbered, rows: Block, names: list[str]) -> None:
    """Raise unless the slopes' columns, which have these design names, vary within groups."""
    X = dense(rows.X[:, list(groups.slopes)]).astype(float)
    within = X - X[np.unique(groups.codes, return_index=True)[1]][groups.codes]
    flat = null_space(within.T @ within, np.linalg.norm(X - X[0], axis=0))[0]
    if flat.any():
        raise ValueError(
            f"random_slopes lists {listing([names[j] for j in np.array(groups.slopes)[flat]])}, "
            "which is constant within each group, or follows there from the other slopes' "
            "columns. No group's own slope can be measured: drop it from random_slopes."
        )


def _warn_of_lost_effects(model: MixedModel, matrix: Matrix) -> None:
    """Warn if groups are nested in a column, such as a treatment, that gets no effect at all."""
    encoding, all_columns = model.encoding, [set(each.columns) for each in model.groupings]
    for grouping, columns in zip(model.groupings, all_columns, strict=True):
        own = sorted(columns.difference(*(other for other in all_columns if other < columns)))
        if len(own) < 2:
            continue
        design = encoding.design(matrix)[:, np.flatnonzero(~model.aliased)]
        # A copy of the column, or what a formula made of it, is constant within its levels.
        bare = [j for j in own if _varies(group_keys(encoding, matrix, (j,)), design).all()]
        lost = [encoding.name(j) for j in bare if len(encoding.categories[j]) < len(grouping.keys)]
        if lost and len(bare) > 1:
            warn(
                f"The groups of {grouping.name(encoding)!r} lie within the levels of "
                f"{listing(lost)}, which get no effect of their own. For a fixed effect, as in R's "
                "trt + (1 | trt:id), list that column, and not the rest of the tuple, in "
                "categorical_features. For a random one, add it to random_intercepts.",
                FeatureWarning,
            )


def warn_of_groupings(model: MixedModel, matrix: Matrix) -> None:
    """Say where the groups may not have been taken as the user meant."""
    encoding = model.encoding
    for grouping in model.groupings:
        name = grouping.name(encoding)
        if grouping.left_out:
            warn(f"The grouping {name!r} was left out: {grouping.left_out}.", FeatureWarning)
            continue
        if grouping.n_missing:
            warn(
                f"The grouping {name!r} is missing in {grouping.n_missing:,.10g} rows, and each "
                "was taken for a group of its own. If they share a group, give it a name; to do "
                "as R does, drop them.",
                FeatureWarning,
            )
    _warn_of_lost_effects(model, matrix)
