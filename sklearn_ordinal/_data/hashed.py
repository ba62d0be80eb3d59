"""Categories that are known by their hashes alone, so that a stored model does not hold them.

A hash hides a value from a reader of the file. It is no secret: anyone can test a guess.
"""

from collections.abc import Hashable, Iterable
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from .._utils.records import stored_as
from .._utils.types import Array
from .matching import KnownValues, Lookup, lookup, meaning, spelling


@stored_as("hashes")
class Hashes(NamedTuple):
    """What `KnownValues` needs to match other spellings of a column's hashed values.

    Attributes
    ----------
    spellings, meanings : the `digest` of each value's `spelling` and of its `meaning`.
    ignores_case, missing_code : as in `KnownValues`.
    """

    spellings: list[str]
    meanings: list[str]
    ignores_case: bool
    missing_code: int


def digest(value: Hashable) -> str:
    """Return a name such as ``#9f86d081884c7d65``. Stored models depend on it never changing.

    With 64 bits, a new value matches one of a million known ones with a chance of 5e-14.
    """
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        value = int(value)  # 1, 1.0 and True are equal
    text = f"{isinstance(value, str):d}{value}".encode(errors="surrogatepass")
    return "#" + blake2b(text, digest_size=8).hexdigest()


def hash_values(values: Iterable[Hashable]) -> tuple[Array, Hashes]:
    """Return texts as their digests, in which the missing value stays None, and their `Hashes`."""
    known = KnownValues("", values)
    spellings = [digest(spelling(value, known.ignores_case)) for value in known.values]
    meanings = [digest(meaning(value)) for value in known.values]
    names = np.array([None if value is None else digest(value) for value in known.values], object)
    return names, Hashes(spellings, meanings, known.ignores_case, known.missing_code)


class HashedValues(KnownValues):
    """Matches what `KnownValues` would have matched before `hash_values`."""

    def __init__(self, name: Hashable, names: Array, exact: bool, hashes: Hashes) -> None:
        super().__init__(name, names, exact)
        self._hashes = hashes
        self.ignores_case, self.missing_code = hashes.ignores_case, hashes.missing_code

    @cached_property
    def _lookups(self) -> tuple[Lookup, Lookup]:
        return lookup(self._hashes.spellings), lookup(self._hashes.meanings)

    def _get(self, codes: Lookup, key: Hashable) -> int:
        return codes.get(digest(key), -1)

    def _is_later_time(self, value: Hashable) -> bool:
        return True  # hashes cannot tell that the known values were no times

    def reveal(self, texts: Iterable[str]) -> list[Hashable]:
        """Return the values, with each hash replaced by a text that matches it, if there is one."""
        # A value's own spelling comes last, and so wins.
        ordered = sorted(texts, key=lambda text: (digest(text) in self._codes, text))
        found = {self.code(text): text for text in ordered}
        return [value and found.get(code, value) for code, value in enumerate(self.values)]
