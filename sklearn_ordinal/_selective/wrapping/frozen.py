"""Private copies of frozen estimators, so that refitting an original voids no promise."""

import copy
from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator


class FrozenCopies:
    """Each frozen estimator among a wrapper's parameters, with the copy that it uses."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Any, Any]] = []

    def clone(self, estimator: Any) -> Any:
        """Return an unfitted clone, in which all that is frozen is a copy."""

        def private(original: Any) -> Any:
            self.pairs.append((original, copy.deepcopy(original)))
            return self.pairs[-1][1]

        return _replace_frozen(clone(estimator), private)

    def to_store(self, parameter: Any) -> Any:
        """Put the copies in place of their originals, so that a pickle holds each once."""
        used = {id(original): private for original, private in self.pairs}
        return _replace_frozen(parameter, lambda original: used.get(id(original), original))

    def from_store(self, parameter: Any) -> Any:
        """Give a loaded parameter originals of its own again."""

        def public(private: Any) -> Any:
            self.pairs.append((copy.deepcopy(private), private))
            return self.pairs[-1][0]

        return _replace_frozen(parameter, public)


def _replace_frozen(value: Any, replace: Callable[[Any], Any]) -> Any:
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
