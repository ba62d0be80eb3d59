"""How estimators are stored, and how a failed fit is undone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

# Raise this, and migrate in __setstate__, when stored state changes its meaning.
FORMAT = 1


class Stored(BaseEstimator):
    """An estimator whose pickle carries a format number.

    Its state must be made of builtins, numpy arrays and public classes alone.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        found = state.pop("_format")
        if found > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {found}, and the "
                f"installed sklearn_ordinal reads formats up to {FORMAT}. Upgrade "
                "sklearn_ordinal to load it."
            )
        super().__setstate__(state)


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
