"""Pickles name classes by their public path, so that private files can move.

Rewriting ``__module__`` would do that too, but hides the source from `inspect`.
"""

import copyreg
import sys
from functools import partial
from typing import Any

_CLASSES: dict[str, Any] = {}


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
    """Make instances of a module's public classes pickle through `restore`."""
    module = sys.modules[name]
    for attribute in module.__all__:
        member = getattr(module, attribute)
        if isinstance(member, type) and "._" in member.__module__:
            _CLASSES[f"{name}.{attribute}"] = member
            copyreg.pickle(member, partial(_reduce, f"{name}.{attribute}"))


def _reduce(path: str, instance: Any) -> Any:
    _, (_, *args), *rest = instance.__reduce_ex__(2)
    return restore, (path, *args), *rest
