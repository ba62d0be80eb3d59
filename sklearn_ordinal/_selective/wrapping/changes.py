"""Protecting a calibration: frozen estimators are copied, and other changes are detected."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from ..._utils.types import Estimator
from .nested import Wrapper, folds_of, is_ours

# Parameters of fitted estimators that take effect at once, and bear on no promise.
_FREE = {"device", "n_jobs", "verbose"}
# Ours have two more. Another package's ``threshold`` is a cut-off, which changes the labels.
_FREE_IN_OURS = _FREE | {"reject_label", "threshold"}
# The attributes that hold a fitted inner estimator, whose parameters affect the predictions.
_INNER = {"estimator_", "best_estimator_"}
# The attributes that a refit, or a change by hand, replaces. Nearly every ``fit`` makes a new
# ``classes_``. A transformer has none, so all other fitted arrays and lists are compared as well.
_RESULTS = {"_model", "classes_", "coef_", "intercept_", "best_threshold_", "_Booster"}


class Snapshot:
    """The values of some attributes at calibration.

    It holds references, so a check costs one comparison of identity for each.
    """

    def __init__(
        self,
        wrapper: Estimator,
        watched: Iterable[tuple[str, Estimator, str]],
        earlier: Iterable[str] = (),
    ) -> None:
        # None stands for the wrapper, which holds this snapshot and must not be in a cycle.
        self.entries = [
            (path, None if owner is wrapper else owner, name, vars(owner)[name])
            for path, owner, name in watched
        ]
        self.earlier = list(earlier)

    def changed(self, wrapper: Estimator) -> list[str]:
        """Return the names of what has changed, also before the wrapper was stored."""
        found = [
            path
            for path, owner, name, old in self.entries
            if (new := vars(wrapper if owner is None else owner).get(name)) is not old
            and (name in _RESULTS or not _is_equal(new, old))
        ]
        return list(dict.fromkeys(self.earlier + found))


def take_snapshots(
    wrapper: Estimator, refitted: Iterable[str] = (), reset: Iterable[str] = ()
) -> tuple[Snapshot, Snapshot]:
    """Return snapshots of a wrapper's fitted estimators, and of its own parameters.

    A change to the first voids the calibration. One to the second has no effect until the next fit.
    """
    return (
        Snapshot(wrapper, _results(wrapper, ""), refitted),
        Snapshot(wrapper, _parameters(wrapper, "", fitted=False), reset),
    )


def _parameters(
    owner: Estimator, prefix: str, *, fitted: bool
) -> Iterator[tuple[str, Estimator, str]]:
    """Yield the path, the owner and the name of each parameter, and of each result if fitted."""
    if not hasattr(owner, "get_params") or isinstance(owner, type):
        return
    if isinstance(owner, FrozenEstimator) and not fitted:
        return  # the user's original, of which the wrapper has a copy
    # A wrapper or a search fits clones of its parameters, so those are never fitted themselves.
    recipes = isinstance(owner, Wrapper) or "best_estimator_" in vars(owner)
    free = _FREE_IN_OURS if is_ours(owner) else _FREE
    for name, value in owner.get_params().items():
        if "__" not in name and name not in free:
            if name in vars(owner):
                yield prefix + name, owner, name
            yield from _parameters(value, f"{prefix}{name}__", fitted=fitted and not recipes)
    if fitted:
        yield from _results(owner, prefix)
        for name, value in vars(owner).items():
            if name in _RESULTS or (name.endswith("_") and isinstance(value, np.ndarray | list)):
                yield f"the fit of {prefix[:-1]}", owner, name


def _results(owner: Estimator, prefix: str) -> Iterator[tuple[str, Estimator, str]]:
    """Yield the same for the fitted estimators that this one holds."""
    for name in vars(owner).keys() & _INNER:
        yield prefix + name, owner, name
        yield from _parameters(vars(owner)[name], f"{prefix}{name}.", fitted=True)
    for i, fold in enumerate(folds_of(owner)):
        yield from _parameters(fold, f"{prefix}estimators_[{i}].", fitted=True)


def _is_equal(new: object, old: object) -> bool:
    plain = str | int | float | list | tuple | dict | np.ndarray | np.generic
    with suppress(ValueError):  # lists of arrays that differ in shape
        if isinstance(new, plain):
            return np.array_equal(np.array(new, object), np.array(old, object))
    return False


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
