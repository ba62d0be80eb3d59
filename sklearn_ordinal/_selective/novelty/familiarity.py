"""The built-in novelty detector, for raw tables.

A row's score adds three things, each of which catches what the others miss:

- its log-density under a Gaussian mixture, which notices unusual values;
- the evidence that its columns belong together, which notices an unusual combination;
- a penalty for a value beyond all that were seen, which ranks and bins would hide.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data.encoding import Encoding
from ..._data.features import Features
from ..._data.matching import holds_dates
from ..._data.profile import Pooling, fit_encoding, is_private, is_prose
from ..._data.rows import column_ranges
from ..._utils.blocks import dense, row_blocks
from ..._utils.records import stored_as
from ..._utils.types import Array, Estimator, Matrix, TableLike, is_sparse
from ..wrapping.nested import own_encoding
from ..wrapping.schema import used_columns
from .dependence import Tree, fit_tree
from .mixture import Mixture, fit_mixture

# The constants of this folder were chosen on the tables of the ``guard`` benchmark, whose results
# are in docs/benchmarks/promises.rst.

# To bound their time, the mixture and the tree see at most this many rows and columns.
MAX_ROWS, MAX_COLUMNS = 10_000, 128
# Only values that occur once are pooled, so that a new category stands out among very many.
POOLING = Pooling(min_rows=2, max_categories=100_000)
# The share of rows with a value that occurs once estimates the chance of a new one (Good, 1953).
# A new value's penalty falls to 0 at this share, which is half of the default novelty_rate.
MAX_RARE_SHARE = 0.005
# The mixture's and the tree's scores are scaled so that their 5% quantile lies one unit below their
# median. In those units: the penalty for a number that lies one training range beyond that range,
# and the penalty for a new category or a first missing value, which alone rejects a row.
OVERSHOOT_PENALTY, UNSEEN_PENALTY = 2.0, 5.0
# The weight of the tree's score against the mixture's. Rows that combine usual values in an unusual
# way are the hardest to detect, and the tree is what detects them.
TREE_WEIGHT = 2.0


@stored_as("column_ranges")
class Ranges(NamedTuple):
    """Each column's training range, the penalty per unit beyond it, and whether it had NaN."""

    low: Array
    high: Array
    penalty: Array
    missing: Array
    unseen_penalty: float = UNSEEN_PENALTY

    def penalties(self, matrix: Matrix) -> Array:
        """Return each row's largest; in a wide table every row overshoots in many columns."""
        if not is_sparse(matrix):
            return self.of_cells(matrix, slice(None)).max(axis=1)
        cells, largest = sparse.coo_array(matrix), np.zeros(matrix.shape[0])
        np.maximum.at(largest, cells.row, self.of_cells(cells.data, cells.col))
        return largest

    def of_cells(self, values: Array, columns: Array | slice) -> Array:
        beyond = np.maximum(self.low[columns] - values, values - self.high[columns]).clip(0, 1e100)
        unseen = self.unseen_penalty * ~self.missing[columns]
        return np.where(np.isnan(values), unseen, self.penalty[columns] * beyond)


@stored_as("familiarity")
class Familiarity(NamedTuple):
    """A fitted detector.

    Attributes
    ----------
    encoding, ranges : of the columns that are read.
    columns : the positions, among those, of the ones that the mixture and the tree model.
    spreads : the divisors of the mixture's and the tree's score.
    positions : those in X of the columns that are read, or None for all.
    """

    encoding: Encoding
    ranges: Ranges
    columns: Array
    mixture: Mixture
    tree: Tree
    spreads: Array
    positions: list[int] | None = None

    def _encode(self, X: TableLike) -> Matrix:
        table = X if self.positions is None else self.encoding.select(X, self.positions)
        return self.encoding.transform(table)

    def score_samples(self, X: TableLike) -> Array:
        matrix, scores = self._encode(X), []
        width = 4 * MAX_COLUMNS + (0 if is_sparse(matrix) else matrix.shape[1])
        for rows in row_blocks(matrix.shape[0], width):
            block = _dense(matrix[rows][:, self.columns])
            both = np.column_stack([self.mixture.score(block), self.tree.score(block)])
            scores.append((both / self.spreads).sum(axis=1) - self.ranges.penalties(matrix[rows]))
        return np.concatenate(scores)

    def oddest_columns(self, X: TableLike) -> list[Hashable]:
        """Name the column that lowers each row's score most."""
        matrix, worst = self._encode(X), []
        for rows in row_blocks(matrix.shape[0], 32 * MAX_COLUMNS + matrix.shape[1]):
            cells = _dense(matrix[rows])
            regrets = self.ranges.of_cells(cells, slice(None))
            block = cells[:, self.columns]
            both = np.stack([self.mixture.regrets(block), self.tree.regrets(block)], axis=-1)
            regrets[:, self.columns] += (both / self.spreads).sum(axis=-1)
            worst += regrets.argmax(axis=1).tolist()
        names = self.encoding.names or self.positions
        return [names[j] if names else j for j in worst]


def fit_familiarity(
    X: TableLike, model: Estimator, unchecked: Sequence[int], rng: np.random.RandomState
) -> Familiarity:
    """Learn what rows look like in the columns that the model reads, less the ``unchecked``.

    Dates, IDs, free text and a mixed model's groups are left out: new ones are to be expected.
    """
    try:
        table, like = Features(X), own_encoding(model)
        kinds = {j: _kind(table, j, like) for j in used_columns(table, model, unchecked)}
        if not (read := [j for j, kind in kinds.items() if kind != "ignored"]):
            raise ValueError("No column is left for the novelty guard. Leave novelty out.")
        positions = read if len(read) < table.shape[1] else None
        listed = [at for at, j in enumerate(read) if kinds[j] == "category"]
        encoding, matrix = fit_encoding(table.select(read), listed, pooling=POOLING)
    except ValueError as error:
        error.add_note(
            "novelty='auto' reads X as a table. For other input, pass a detector, such as a "
            "Pipeline that encodes X and ends in IsolationForest()."
        )
        raise
    categorical, watched = encoding.kinds == "category", encoding.kinds != "time"
    ranges = _fit_ranges(matrix, categorical, watched)
    matrix = matrix[np.sort(rng.permutation(matrix.shape[0])[:MAX_ROWS])]
    # Of too many columns, take those with the fewest zeros.
    varying = rng.permutation(
        np.flatnonzero(watched & ((ranges.high > ranges.low) | ranges.missing))
    )
    filled = np.ravel((matrix != 0).sum(axis=0))[varying]
    columns = np.sort(varying[np.argsort(-filled, kind="stable")[:MAX_COLUMNS]])
    block = _dense(matrix[:, columns])
    mixture = fit_mixture(block, categorical[columns], rng)
    tree = fit_tree(block, categorical[columns])
    middle, low = np.quantile([mixture.score(block), tree.score(block)], [0.5, 0.05], axis=1)
    spreads = np.maximum(middle - low, 1) / [1, TREE_WEIGHT]
    return Familiarity(
        encoding.hashed(encoding.categories), ranges, columns, mixture, tree, spreads, positions
    )


def _kind(table: Features, j: int, like: Encoding | None) -> str:
    """Return "category", "ignored", or another kind for a column that is read by its dtype."""
    kind = "" if like is None else like.kinds[j]
    if kind in ("text", "group"):
        return "ignored"
    if table.numbers[j] or kind not in ("", "category"):
        return kind
    column = table.column(j)
    if column.kind == "text":
        unread = like is None and (holds_dates(column) or is_prose(column.cells))
        if unread or is_private(column.cells, np.bincount(column.index + 1)[1:]):
            return "ignored"
    # Any other text is taken for categories, as the model's own steps may take it.
    return "category" if column.kind == "text" or column.categorical else kind


def _fit_ranges(matrix: Matrix, categorical: Array, watched: Array) -> Ranges:
    """Return the columns' ranges. Only the ``watched`` ones penalise a value beyond them."""
    low, high = map(np.nan_to_num, column_ranges(matrix))
    width = np.where(high > low, high - low, np.maximum(np.abs(low), 1))
    # An unseen category has the code -1, as the rare ones have, and so overshoots by 1.
    rare = np.ravel((matrix < 0).sum(axis=0)) / matrix.shape[0]
    unseen = UNSEEN_PENALTY * np.maximum(1 - rare / MAX_RARE_SHARE, 0)
    penalty = np.where(categorical, unseen, OVERSHOOT_PENALTY / width) * watched
    low = np.where(categorical, np.minimum(high, 0), low)
    return Ranges(low, high, penalty, np.isnan(np.ravel(matrix.sum(axis=0))))


def _dense(block: Matrix) -> Array:
    return dense(block).astype(float, copy=False)
