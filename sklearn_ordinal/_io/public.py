"""Stored files name classes by their public path, so that private files can move."""

import copyreg
import sys
from functools import partial
from typing import Any

_CLASSES: dict[str, Any] = {}


class PublicModule(str):
    """A class's ``__module__``: it reads as the public name, and finds the defining module.

    skops writes ``__module__`` into its files, while `inspect` and `doctest` look it up in
    ``sys.modules`` to find the source. A plain string would serve only one of them.
    """

    defining: str

    def __hash__(self) -> int:
        return hash(self.defining)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.defining)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def restore(path: str, *args: Any) -> Any:
    """Create the empty object that a pickle then fills. Only pickles need to call this.

    Parameters
    ----------
    path : str
        The public path of one of this package's classes.
    *args : tuple
        The items, if the class is a named tuple.

    Returns
    -------
    object
        An instance whose constructor has not run.

    Examples
    --------
    >>> from sklearn_ordinal import restore
    >>> restore("sklearn_ordinal.Decisions", ["yes"], [False])
    Decisions(labels=['yes'], rejected=[False])
    """
    if path not in _CLASSES:
        raise ValueError(
            f"This pickle holds a {path}, which the installed sklearn_ordinal lacks. "
            "Upgrade sklearn_ordinal to load it."
        )
    return _CLASSES[path].__new__(_CLASSES[path], *args)


restore.__module__ = "sklearn_ordinal"


def publish(name: str) -> None:
    """Make instances of a module's public classes pickle through `restore`, and skops name it."""
    module = sys.modules[name]
    for attribute in module.__all__:
        member = getattr(module, attribute)
        if isinstance(member, type) and "._" in member.__module__:
            _CLASSES[f"{name}.{attribute}"] = member
            copyreg.pickle(member, partial(_reduce, f"{name}.{attribute}"))
            public, line = PublicModule(name), vars(member).get("__firstlineno__")
            public.defining = member.__module__
            member.__module__ = public
            if line is not None:  # since Python 3.13 the assignment deletes it
                member.__firstlineno__ = line  # type: ignore[attr-defined]


def _reduce(path: str, instance: Any) -> Any:
    _, (_, *args), *rest = instance.__reduce_ex__(2)
    return restore, (path, *args), *rest
