"""Noticing what has changed in a wrapper since it was calibrated."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .nested import Wrapper

# Parameters of fitted estimators that take effect at once, and bear on no promise.
_FREE = {"device", "n_jobs", "reject_label", "threshold", "verbose"}
# Where a fit leaves its result.
_RESULTS = ("estimator_", "best_estimator_", "_model")


class Snapshot:
    """The values of a wrapper's parameters, and of those inside it, at calibration.

    It holds references, so a check costs one comparison of identity for each.
    """

    def __init__(self, wrapper: Any, changed: Iterable[str] = ()) -> None:
        # None stands for the wrapper, which holds this watch and must not be in a cycle.
        self.entries = [
            (path, None if owner is wrapper else owner, name, vars(owner)[name])
            for path, owner, name in _attributes(wrapper, "", fitted=True)
        ]
        self.earlier = list(changed)

    def changed(self, wrapper: Any) -> list[str]:
        """Return the names of what has changed."""
        return self.earlier + [
            path
            for path, owner, name, value in self.entries
            if not _is_same(vars(wrapper if owner is None else owner).get(name), value)
            and path not in self.earlier
        ]


def _attributes(owner: Any, prefix: str, fitted: bool) -> Iterator[tuple[str, Any, str]]:
    """Yield the path, the owner and the name of each attribute to watch."""
    if not hasattr(owner, "get_params") or isinstance(owner, type):
        return
    if isinstance(owner, FrozenEstimator) and not fitted:
        return  # the user's original, of which the wrapper has a copy
    # A wrapper's or a search's parameters are recipes for clones.
    recipes = isinstance(owner, Wrapper) or "best_estimator_" in vars(owner)
    for name, value in owner.get_params().items():
        if "__" not in name and not (fitted and name in _FREE):
            if name in vars(owner):
                yield prefix + name, owner, name
            yield from _attributes(value, f"{prefix}{name}__", fitted and not recipes)
    for name in vars(owner).keys() & _RESULTS if fitted else ():
        yield f"the fit of {prefix[:-1]}" if name == "_model" else prefix + name, owner, name
        yield from _attributes(vars(owner)[name], f"{prefix}{name}.", fitted)
    for i, fold in enumerate(vars(owner).get("estimators_", ()) if recipes and fitted else ()):
        yield from _attributes(fold, f"{prefix}estimators_[{i}].", fitted)


def _is_same(new: Any, old: Any) -> bool:
    plain = str | int | float | list | tuple | dict | np.ndarray | np.generic
    return new is old or (
        isinstance(new, plain)
        and np.array_equal(np.array(new, dtype=object), np.array(old, dtype=object))
    )
