"""The reference grid: the rows that a marginal mean is averaged over."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from ..._data.columns import find_columns
from ..._utils.messages import listing
from ..._utils.types import Array
from .features import Feature, Inputs, describe, level_name, with_pool

MAX_GRID_ROWS = 1_000_000


def read_at(inputs: Inputs, at: Any) -> dict[int, Feature]:
    """Return, by position, the columns that ``at`` names, with its values as their levels."""
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must be a dict from columns to their values; got {at!r}.")
    given = {}
    for column, values in (at or {}).items():
        j, *_ = find_columns("Each key of at", [column], len(inputs.names), inputs.names)
        # As objects, an array's times in nanoseconds would become integers.
        timed = isinstance(values, np.ndarray | np.generic) and values.dtype.kind in "mM"
        values = list(np.atleast_1d(np.asarray(values, dtype=None if timed else object)))
        feature = describe(inputs, j)
        if feature.levels:
            taken = [value for value in values if value in feature.levels]
        else:
            taken = inputs.as_numbers(j, values)
        if not 0 < len(taken) == len(values):
            raise ValueError(
                f"at gives {listing(values)} for {feature.name!r}, which takes "
                f"{listing(feature.levels) if feature.levels else inputs.holds(j)}."
            )
        given[j] = with_pool(inputs, feature._replace(levels=taken, numeric=not feature.levels))
    return given


def levels_or_mean(inputs: Inputs, j: int, counts: Array) -> Feature:
    """Return a column with its levels; a number's only one is its mean."""
    feature = describe(inputs, j, two_values_are_levels=True)
    if feature.levels is not None:
        return feature
    numbers = inputs.numbers(j)
    assert numbers is not None
    known = ~np.isnan(numbers)
    return feature._replace(
        levels=[np.average(numbers[known], weights=counts[known])], numeric=True
    )


def set_levels(rows: Inputs, feature: Feature, codes: Array) -> Inputs:
    """Return the rows with the column at the levels that the codes name."""
    if feature.numeric:
        return rows.with_numbers(feature.position, np.array(feature.levels, dtype=float)[codes])
    return rows.with_levels(feature, codes)


def shown_levels(inputs: Inputs, feature: Feature) -> list[str]:
    """Return the levels as text, a time as a date."""
    levels = feature.levels or []
    if feature.numeric:
        levels = set_levels(
            inputs.take(np.zeros(len(levels), int)), feature, np.arange(len(levels))
        ).cells(feature.position)
    return list(map(level_name, levels))


def _is_set(feature: Feature, given: dict[int, Feature], weights: str) -> bool:
    """Tell whether the grid gives a column its levels in turn, or leaves it as X has it."""
    by_rule = weights == "equal" or (weights == "proportional" and feature.numeric)
    return by_rule or feature.position in given


def reference_grid(
    inputs: Inputs, others: list[Feature], given: dict[int, Feature], weights: str, counts: Array
) -> tuple[Inputs, Array]:
    """Return the rows that each mean is averaged over, and their shares."""
    crossed = [feature for feature in others if _is_set(feature, given, weights)]
    rows = np.flatnonzero(counts)[: 1 if weights == "equal" else None]
    shape = [len(rows), *(len(feature.levels or ()) for feature in crossed)]
    if prod(shape) > max(MAX_GRID_ROWS, len(rows)):
        raise ValueError(
            f"The other columns' levels make {prod(shape):,} rows to average over. Use "
            "weights='proportional', or fix some columns with at."
        )
    repeated, *codes = np.unravel_index(np.arange(prod(shape)), shape)
    grid, shares = inputs.take(rows[repeated]), counts[rows[repeated]]
    for feature, own in zip(crossed, codes, strict=True):
        grid = set_levels(grid, feature, own)
    return grid, shares / shares.sum()


def describe_grid(
    inputs: Inputs, others: list[Feature], given: dict[int, Feature], weights: str
) -> str:
    """Return the footnote that says what was averaged over, and what was held."""
    held = [f for f in others if _is_set(f, given, weights) and len(f.levels or ()) == 1]
    averaged = [f.name for f in others if f.position not in {each.position for each in held}]
    places = ", ".join(f"{f.name} = {shown_levels(inputs, f)[0]}" for f in held)
    over = f"Averaged over {', '.join(averaged)}, with {weights} weights." if averaged else ""
    return " ".join(filter(None, [over, f"At {places}." if held else ""])) or "No other columns."
