"""Free text as TF-IDF weights of its words and pairs of words.

Words are kept as hashes, so a stored model holds none, and `partial_fit` has room for new ones.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from .._utils.records import stored_as
from .._utils.types import Array
from .cells import Column
from .matching import MISSING_SPELLINGS

# Scripts without spaces: Thai and Lao, Tibetan and Burmese, Khmer, kana, and Han.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# Accents and the vowel signs of Hebrew, Arabic and the Indic scripts, which \w lacks.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
# A run of letters and digits, or any one character but the commonest punctuation.
TOKEN = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])+|[^\s.,;:'\"\u2019]"


@stored_as("words")
class Words(NamedTuple):
    """The terms that are read from one column.

    Attributes
    ----------
    token : the pattern of a word. A term is a word, or two that follow each other.
    n_hashes : the number of values that a term's hash can take.
    hashes : the sorted hashes of the terms that are kept.
    idf : their inverse document frequencies.
    """

    token: str
    n_hashes: int
    hashes: Array
    idf: Array

    def transform(self, column: Column) -> tuple[Array, sparse.csr_array]:
        """Return each row's number of terms, or NaN if it is missing, and its terms' weights.

        A weight is ``(1 + log(count)) * idf``. A row's weights have a Euclidean norm of 1, or of 0
        if it has no known term.
        """
        texts, index = column.distinct()
        missing = np.array([*(text in MISSING_SPELLINGS for text in texts), True])
        index = np.where(missing[index], -1, index)
        # Each distinct text is read once. The empty one at the end serves the index -1.
        counts = _count([*texts, ""], self.token, self.n_hashes)
        rows = np.repeat(np.arange(len(texts) + 1), np.diff(counts.indptr))
        lengths = np.append(np.bincount(rows, counts.data, len(texts)), np.nan)
        at = np.searchsorted(self.hashes, counts.indices)
        kept = np.append(self.hashes, -1)[at] == counts.indices
        rows, at = rows[kept], at[kept]
        weights = (1 + np.log(counts.data[kept])) * self.idf[at]
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        shape = len(texts) + 1, len(self.hashes)
        return lengths[index], sparse.csr_array((weights, (rows, at)), shape=shape)[index]


def fit_words(counts: Counter[Hashable], max_terms: int, *, online: bool) -> Words:
    """Keep the commonest terms, given the number of rows of each text.

    A term needs two rows. With ``online``, all terms are hashed into ``max_terms`` columns instead,
    so that later batches can bring new ones.
    """
    n_hashes = max_terms if online else 2**30
    terms = _count(counts, TOKEN, n_hashes)
    hashes = np.arange(n_hashes) if online else np.unique(terms.indices)
    copies = np.repeat(list(counts.values()), np.diff(terms.indptr))
    n_rows = np.bincount(np.searchsorted(hashes, terms.indices), copies, len(hashes))
    kept = np.sort(np.argsort(-n_rows, kind="stable")[:max_terms])
    kept = kept if online else kept[n_rows[kept] > 1]
    idf = 1 + np.log((1 + counts.total()) / (1 + n_rows[kept]))
    return Words(TOKEN, n_hashes, hashes[kept], idf)


def _count(texts: Iterable[Hashable], token: str, n_hashes: int) -> sparse.csr_array:
    def terms(text: Hashable) -> list[str]:
        # A lone surrogate, as in a tweet that was cut short, cannot be hashed.
        whole = str(text).encode(errors="replace").decode()
        words = re.findall(token, unicodedata.normalize("NFKC", whole).casefold())
        return [*words, *map(" ".join, pairwise(words))]

    hasher = FeatureHasher(n_hashes, input_type="string", alternate_sign=False)
    return sparse.csr_array(hasher.transform(map(terms, texts)))
