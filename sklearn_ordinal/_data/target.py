"""Labels and weights as a solver needs them: codes of the levels that have weight."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._utils.messages import listing, warn
from .._utils.records import stored_as
from .._utils.types import Array
from ..exceptions import LabelWarning
from .weights import check_total_weight

# The limit for models with an output or a dense block for each class. A convention: more labels are
# likelier to be an ID column than a target.
MAX_CLASSES = 2000


class DirectionError(ValueError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "coef_")`` works."""


@stored_as("target")
class Target(NamedTuple):
    """What is known of the labels once every row has been counted.

    Attributes
    ----------
    levels : the labels; from lowest to highest where they have an order.
    modelled : for each level, whether the model has it. Others get probability 0.
    totals : the weight of each modelled level, class weights included.
    factors : the class weight of each level, or None.
    directed : whether it is known which end of the order is high, as inference on signs needs. It
        is unknown for strings without ``order``, and for an encoder's codes.
    signs_withheld : whether ``coef_`` and other results that have a sign are refused too.
    """

    levels: Array
    modelled: Array
    totals: Array
    factors: Array | None
    directed: bool = True
    signs_withheld: bool = False

    @property
    def ranks(self) -> Array:
        """Return the position of each modelled level among all levels."""
        return self.modelled.nonzero()[0]

    def check_direction(self, what: str) -> None:
        """Raise unless it is known which end of the order is high, on which ``what`` depends."""
        if not self.directed:
            raise DirectionError(f"{what} {unknown_direction(self.levels)}")

    def check_signs(self, what: str) -> None:
        """As `check_direction`, for an attribute or a prediction."""
        if self.signs_withheld:
            self.check_direction(what)

    def same_levels(self, other: "Target") -> bool:
        """Tell whether both targets have the same levels, and model the same ones."""
        same = np.array_equal(self.levels, other.levels)
        return same and np.array_equal(self.modelled, other.modelled)

    def by_class(self, values: Array, fill: float) -> Array:
        """Move (n_rows, n_modelled) values into the columns of the sorted labels."""
        placed = np.full((len(values), len(self.levels)), fill, like=values)
        placed[:, self.levels.argsort().argsort()[self.modelled]] = values
        return placed

    def encode(
        self, X: Any, ranks: Array, weights: Array | None
    ) -> tuple[Any, Array, Array | None]:
        """Drop rows without weight, and number the modelled levels from 0."""
        if self.factors is not None:
            weights = self.factors[ranks] * (1.0 if weights is None else weights)
        if weights is not None and not weights.all():
            keep = np.flatnonzero(weights)
            X, ranks, weights = X[keep], ranks[keep], weights[keep]
        if not self.modelled.all():
            ranks = (np.cumsum(self.modelled) - 1)[ranks]
        return X, ranks, weights


def unknown_direction(levels: Array) -> str:
    """Return the end of a message about something that needs the order's direction."""
    remedy = (
        f"Fit with order={listing(levels)} or its reverse, whichever runs from lowest to highest."
    )
    if levels.dtype.kind in "iuf":
        remedy = "y holds codes: fit on the labels themselves, or on ranks with order left out."
    return f"depends on which end of the order is high, and the rows cannot tell that. {remedy}"


def weigh_levels(
    levels: Array, totals: Array, factors: Array | None, *, keep_empty: bool, doubt: str = ""
) -> Target:
    """Decide which levels to model, from the weight that each has in the rows.

    ``doubt`` is another reason why a level may be empty, for the warning.
    """
    if factors is not None:
        totals = totals * factors
    check_total_weight(totals.sum())
    modelled = np.ones(len(levels), dtype=bool) if keep_empty else totals > 0
    if np.count_nonzero(modelled) < 2:
        raise ValueError(
            f"y has only one class, {listing(levels[modelled])}, among the rows that "
            "sample_weight and class_weight leave. Fitting needs at least two classes."
        )
    if not modelled.all():
        warn(
            f"The levels {listing(levels[~modelled])} never occur, or have zero "
            "weight. They stay in classes_ with probability 0, and the rest is fitted "
            "as without them. To predict them, add rows that have them; otherwise "
            f"drop them from the declared levels.{doubt}",
            LabelWarning,
        )
    return Target(levels, modelled, totals[modelled].astype(float), factors)


def class_factors(class_weight: Any, levels: Array, totals: Array, names: Array) -> Array | None:
    """Return the weight of each level. ``names`` are the levels as ``order`` has them."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        share = totals.sum() / max(np.count_nonzero(present), 1)
        return np.divide(share, totals, out=np.ones(len(totals)), where=present)
    if not isinstance(class_weight, Mapping) or not all(
        0 <= weight < np.inf for weight in class_weight.values()
    ):
        raise ValueError(
            "class_weight must be None, 'balanced', or a dict from labels to "
            f"non-negative numbers; got {class_weight!r}."
        )
    # A meta-estimator may have replaced the labels by codes, but not the keys.
    if not class_weight.keys() <= set(names.tolist()):
        names = levels
    index = {name: i for i, name in enumerate(names.tolist())}
    unknown = [key for key in class_weight if key not in index]
    # A fold may lack a class; a typo also leaves some class without its weight.
    if unknown and not index.keys() <= class_weight.keys():
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are "
            f"{listing(names)}. Correct the keys, or give every class a weight."
        )
    return np.array([class_weight.get(name, 1.0) for name in index], dtype=float)


def refuse_many_classes(levels: Array) -> None:
    """Raise at once for a target that looks like an ID column."""
    if len(levels) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(levels):,} distinct labels, and this estimator takes at most "
            f"{MAX_CLASSES:,}. If y is an ID column, pass the real target; otherwise "
            "merge labels. LinearOrdinalLogitClassifier takes any number of levels."
        )
