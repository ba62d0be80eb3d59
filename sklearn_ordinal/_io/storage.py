"""How estimators are stored, and how a failed fit is undone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

from . import format_1, format_2, format_3, format_4
from .plain import from_plain, to_plain

FORMAT = 5
# Each takes the state of its format to that of the next.
MIGRATIONS = {1: format_1.migrate, 2: format_2.migrate, 3: format_3.migrate, 4: format_4.migrate}


class Stored(BaseEstimator):
    """An estimator whose pickle holds its records as plain dicts, and a format number."""

    def __getstate__(self) -> dict[str, Any]:
        # Sorted, so that a model has the same bytes after it has been loaded.
        return {**to_plain(dict(sorted(super().__getstate__().items()))), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        found = state.pop("_format")
        if found > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {found}, and the "
                f"installed sklearn_ordinal reads formats up to {FORMAT}. Upgrade "
                "sklearn_ordinal to load it."
            )
        for number in range(found, FORMAT):
            state = MIGRATIONS[number](state)
        # A new parameter's default keeps the meaning of a model that was stored without it.
        defaults = {
            name: default
            for kind in reversed(type(self).__mro__)
            for name, default in (getattr(kind.__init__, "__kwdefaults__", None) or {}).items()  # type: ignore[misc]
        }
        super().__setstate__(defaults | from_plain(state))


@contextmanager
def atomic(estimator: Any) -> Iterator[None]:
    """Restore the estimator's attributes if the block fails or is interrupted.

    The block may rebind attributes, but must not change their values in place.
    """
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise
