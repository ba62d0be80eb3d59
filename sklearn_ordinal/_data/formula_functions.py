"""What a formula may call: formulaic's functions made safe for new rows, and more of R's."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from .._utils.extras import require
from .._utils.messages import listing, warn
from .._utils.types import Array, Unseen
from ..exceptions import FeatureWarning

if TYPE_CHECKING:
    from pandas import Categorical

MISSING_LEVEL = "(missing)"

# What one call has learnt in fit. formulaic passes it in, empty the first time.
State = dict[str, Any]


def functions(show_names: Callable[[str], str], unseen: Unseen) -> dict[str, Callable[..., object]]:
    """Return the functions by name. ``show_names`` turns placeholders into columns' names.

    ``C`` treats an unseen level as the reference level, and reports its rows in ``unseen``.
    """
    transforms = require("formulaic.transforms", "formula")
    pandas = require("pandas", "formula")

    def name(values: ArrayLike) -> str:
        return show_names(str(getattr(values, "name", None) or "An expression"))

    def bs(values: ArrayLike, *arguments: Any, _state: State, **options: Any) -> object:
        # As in R, the end polynomials continue beyond the training range.
        options.setdefault("extrapolation", "extend")
        if "knots" not in _state:
            transforms.basis_spline(values, *arguments, _state=_state, **options)
            degree = options.get("degree", arguments[2] if arguments[2:] else 3)
            _state["knots"] = _usable_knots(name(values), _state["knots"], degree)
        return transforms.basis_spline(values, *arguments, _state=_state, **options)

    def ns(values: ArrayLike, df: int = 1, knots: Array | None = None, *, _state: State) -> object:
        x = np.asarray(values, dtype=float)
        if "knots" not in _state:
            inner = np.quantile(x, np.arange(1, df) / df) if knots is None else np.sort(knots)
            _state["knots"] = [float(knot) for knot in (x.min(), *inner, x.max())]
        return dict(enumerate(_natural_spline(x, np.array(_state["knots"])).T[1:], 1))

    def poly(values: ArrayLike, degree: int = 1, raw: bool = False, *, _state: State) -> object:
        if not (_state or raw) and degree >= (count := len(np.unique(values))):
            raise ValueError(f"{name(values)} has {count} values, too few for the degree {degree}.")
        return transforms.poly(values, degree, raw, _state=_state)

    def C(
        values: ArrayLike,
        contrasts: object = None,
        *,
        levels: Sequence[Hashable] | None = None,
        _state: State,
        **options: object,
    ) -> object:
        column = pandas.Series(values)
        if column.isna().any():
            raise ValueError(f"{column.isna().sum():,} values are missing. Fill them in.")
        if "levels" not in _state:
            found = pandas.Categorical(column).categories.tolist() if levels is None else levels
            _state["levels"] = [int(v) if isinstance(v, float) and v % 1 == 0 else v for v in found]
            if levels is None and MISSING_LEVEL in found and _follows_order(contrasts):
                raise ValueError(
                    f"{name(values)} has missing values, which its contrasts would take for the "
                    "highest level. Drop those rows, fill them in, or use contr.treatment."
                )
        codes = pandas.Index(_state["levels"]).get_indexer(column)
        if (codes < 0).any():
            unseen[name(values)] = codes < 0
        return transforms.C(pandas.Series(as_factor(codes, _state["levels"])), contrasts, **options)

    stateful = {each.__name__: transforms.stateful_transform(each) for each in (bs, ns, poly, C)}
    # formulaic's exp10 raises x to the tenth power.
    return stateful | {"sqrt": np.sqrt, "log1p": np.log1p, "exp10": lambda x: 10.0**x}


def as_factor(codes: Array, levels: Sequence[Hashable], ordered: bool = False) -> "Categorical":
    """Return a pandas Categorical in which a code of -1 has become the first level."""
    from_codes = require("pandas", "formula").Categorical.from_codes
    return from_codes(np.maximum(codes, 0), levels, ordered=ordered)


def _follows_order(contrasts: object) -> bool:
    """Tell whether contrasts, or their class, compare each level with its neighbours."""
    registry = require("formulaic.transforms", "formula").ContrastsRegistry
    kind = contrasts if isinstance(contrasts, type) else type(contrasts)
    return issubclass(kind, (registry.poly, registry.helmert, registry.diff))


def _usable_knots(name: str, knots: list[float], degree: int) -> list[float]:
    """Drop the inner knots at which a B-spline would jump: on an end, or too often in one place."""
    low, high, inner = knots[0], knots[-1], knots[degree + 1 : -degree - 1]
    places, counts = np.unique([knot for knot in inner if low < knot < high], return_counts=True)
    kept = np.repeat(places, np.minimum(counts, max(degree, 1))).tolist()
    if len(kept) < len(inner):
        warn(
            f"{name} has ties or no values at the knots {listing(inner)}, so its spline keeps "
            f"only {listing(kept)} and has fewer columns. Lower df, or give other knots.",
            FeatureWarning,
        )
    return [low] * (degree + 1) + kept + [high] * (degree + 1)


def _natural_spline(x: Array, knots: Array) -> Array:
    """Return for each knot the natural cubic spline that is 1 there and 0 at the others."""
    if (np.diff(knots) <= 0).any():
        raise ValueError(
            f"The knots and ends {listing(knots)} do not increase. Lower df, or give knots "
            "within the range."
        )
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    within = x.clip(knots[0], knots[-1])
    return spline(within) + (x - within)[:, None] * spline(within, 1)
