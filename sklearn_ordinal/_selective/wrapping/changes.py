"""Keeping a wrapper as it was calibrated: it copies what is frozen, and notices other changes."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from ..._utils.types import Estimator
from .nested import Wrapper

# Parameters of fitted estimators that take effect at once, and bear on no promise.
_FREE = {"device", "n_jobs", "reject_label", "threshold", "verbose"}
# Where a fit leaves its result.
_RESULTS = ("estimator_", "best_estimator_", "_model")


class Snapshot:
    """The values of a wrapper's parameters, and of those inside it, at calibration.

    It holds references, so a check costs one comparison of identity for each.
    """

    def __init__(self, wrapper: Estimator, changed: Iterable[str] = ()) -> None:
        # None stands for the wrapper, which holds this watch and must not be in a cycle.
        self.entries = [
            (path, None if owner is wrapper else owner, name, vars(owner)[name])
            for path, owner, name in _attributes(wrapper, "", fitted=True)
        ]
        self.earlier = list(changed)

    def changed(self, wrapper: Estimator) -> list[str]:
        """Return the names of what has changed."""
        return self.earlier + [
            path
            for path, owner, name, value in self.entries
            if not _is_same(vars(wrapper if owner is None else owner).get(name), value)
            and path not in self.earlier
        ]


def _attributes(
    owner: Estimator, prefix: str, fitted: bool
) -> Iterator[tuple[str, Estimator, str]]:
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


def _is_same(new: object, old: object) -> bool:
    plain = str | int | float | list | tuple | dict | np.ndarray | np.generic
    return new is old or (
        isinstance(new, plain)
        and np.array_equal(np.array(new, dtype=object), np.array(old, dtype=object))
    )


class FrozenCopies:
    """Each frozen estimator among a wrapper's parameters, with the copy that it uses."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Estimator, Estimator]] = []

    def clone(self, estimator: Estimator) -> Estimator:
        """Return an unfitted clone, in which all that is frozen is a copy."""

        def private(original: Estimator) -> Estimator:
            self.pairs.append((original, copy.deepcopy(original)))
            return self.pairs[-1][1]

        return _replace_frozen(clone(estimator), private)

    def to_store(self, parameter: object) -> object:
        """Put the copies in place of their originals, so that a pickle holds each once."""
        used = {id(original): private for original, private in self.pairs}
        return _replace_frozen(parameter, lambda original: used.get(id(original), original))

    def from_store(self, parameter: object) -> object:
        """Give a loaded parameter originals of its own again."""

        def public(private: Estimator) -> Estimator:
            self.pairs.append((copy.deepcopy(private), private))
            return self.pairs[-1][0]

        return _replace_frozen(parameter, public)


def _replace_frozen(value: Any, replace: Callable[[Estimator], Estimator]) -> Any:
    """Return a parameter with its frozen estimators replaced; the one given is not changed."""
    if isinstance(value, FrozenEstimator):
        return FrozenEstimator(replace(value.estimator))
    if isinstance(value, BaseEstimator):
        parts = {name: vars(value).get(name) for name in value.get_params(deep=False)}
    elif type(value) in (list, tuple, dict):
        parts = value if isinstance(value, dict) else dict(enumerate(value))
    else:
        return value
    found = {key: _replace_frozen(part, replace) for key, part in parts.items()}
    changed = {key: part for key, part in found.items() if part is not parts[key]}
    if not changed:
        return value
    if isinstance(value, BaseEstimator):
        shallow = object.__new__(type(value))
        vars(shallow).update(vars(value) | changed)
        return shallow
    return found if isinstance(value, dict) else type(value)(found.values())
