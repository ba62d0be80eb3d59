"""How a new net reads X, and which of its columns go unused."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import dense
from .._data.survey import Pooling
from .._utils.messages import listing, warn
from .._utils.types import Matrix, TableLike
from ..exceptions import FeatureWarning

if TYPE_CHECKING:
    from .neural import NeuralClassifier

# A user's module gets an input for each category and term, so it gets fewer.
BUILT_IN = Pooling(min_rows=2, max_categories=10_000, max_terms=20_000)
FOR_A_MODULE = Pooling(min_rows=2, max_categories=100, max_terms=1000)
# A column of categories is unused if this share of its values was pooled.
MOSTLY_POOLED = 0.95


def read_features(
    net: "NeuralClassifier", X: TableLike, *, online: bool
) -> tuple[Encoding, Matrix]:
    """Return the encoding and the encoded rows. With ``online``, X is only the first batch."""
    built_in, texts = net.module is None, net.text_features
    if not built_in and isinstance(texts, str) and texts == "auto":
        texts = None  # a module may expect so many inputs
    pooling = (BUILT_IN if built_in else FOR_A_MODULE)._replace(online=online)
    encoding, matrix = net._fit_encoding(
        X, allow_nd=not built_in, text_features=texts, pooling=pooling
    )
    if not matrix.shape[1]:
        raise ValueError("X has no columns. A net needs at least one.")
    if matrix.ndim > 2:
        # An image or a sequence has no column whose missing values the net could mark.
        encoding = replace(encoding, strict=True)
        return encoding, encoding.transform(matrix)
    _warn_of_unused(encoding, matrix, online=online)
    return encoding, matrix


def _warn_of_unused(encoding: Encoding, matrix: Matrix, *, online: bool) -> None:
    # Arrays of pixels or counts have constant columns as a matter of course.
    named = range(len(encoding.kinds)) if encoding.names else {*encoding.special, *encoding.empty}
    matrix = dense(matrix[:, : len(encoding.kinds)]) if encoding.words else matrix
    unused: dict[str, list[str | int]] = {}
    for j in sorted(named):
        if reason := _why_unused(encoding, matrix, j, online=online):
            unused.setdefault(reason, []).append(encoding.name(j))
    for reason, names in unused.items():
        warn(f"The net leaves the columns {listing(names, 50)} unused: {reason}.", FeatureWarning)


def _why_unused(encoding: Encoding, matrix: Matrix, j: int, *, online: bool) -> str:
    cells = dense(matrix[:, [j]])[:, 0]
    if j in encoding.categories:
        values = encoding.categories[j].tolist()
        cells = np.where(cells == values.index(None), np.nan, cells) if None in values else cells
    present = cells[~np.isnan(cells)]
    if j in encoding.categories and np.sum(present < 0) > MOSTLY_POOLED * len(present):
        return (
            "their values hardly ever repeat. Drop them if they are IDs, or list them in "
            "text_features if they are words"
        )
    # Later batches may vary a column, but cannot add to its categories.
    if online and (j not in encoding.categories or len(encoding.categories[j]) > 1):
        return ""
    if not len(present):
        return "they are empty. Drop them"
    if j in encoding.words:
        return (
            "" if len(encoding.words[j].hashes) else "no word is in two of their texts. Drop them"
        )
    constant = len(present) == len(cells) and present.min() == present.max()
    return "they are constant. Drop them" if constant else ""
