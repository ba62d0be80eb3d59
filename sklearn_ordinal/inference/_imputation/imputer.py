"""What a fitted model keeps in order to fill gaps: in new rows, and in its training rows."""

from typing import NamedTuple, Self

import numpy as np

from ..._utils.blocks import dense
from ..._utils.records import stored_as
from ..._utils.types import Array
from .columns import ImputedColumns
from .conditionals import Conditional, Learner

# The Gibbs sweeps over a new row's missing cells. One cell needs one; several must forget their
# start. Two normal columns of correlation r keep about r^2 of it a sweep: at 0.8, 7% after six.
N_PASSES = 6


@stored_as("imputer")
class Imputer(NamedTuple):
    """The models of c columns, and the m imputations of the training rows.

    Attributes
    ----------
    conditionals : one for each column.
    typical : (c,), the value from which a new row's gap starts.
    complete : (c,), whether the column had no gaps in the training rows.
    uniforms : (N_PASSES, c, m). All rows share them, so that none depends on its batch.
    keys, starts : a sorted hash of each incomplete training row, and where its cells start.
    drawn : (m, n_gaps), the imputed cells of the training rows, row by row.
    """

    columns: ImputedColumns
    conditionals: list[Conditional]
    typical: Array
    complete: Array
    uniforms: Array
    keys: Array
    starts: Array
    drawn: Array

    @classmethod
    def fit(
        cls,
        columns: ImputedColumns,
        observed: Array,
        completed: list[Array],
        weights: Array,
        rng: np.random.Generator,
    ) -> Self:
        gaps, cells, m = np.isnan(observed), completed[-1], len(completed)
        design, rows = dense(columns.encoding.design(cells)), np.flatnonzero(gaps.any(axis=1))
        conditionals = [
            Learner(columns.encoding, observed, k, columns.encoding.design_columns([k]))
            .fit(design, column, weights)
            .thinned()
            for k, column in enumerate(cells.T)
        ]
        # Latin hypercube sampling, which gives a mean over m draws less noise than random numbers.
        even = np.tile((np.arange(m) + 0.5) / m, (N_PASSES, cells.shape[1], 1))
        keys, sizes = _hash(observed[rows]), gaps[rows].sum(axis=1)
        order = np.argsort(keys, kind="stable")
        return cls(
            columns,
            conditionals,
            np.sort(cells, axis=0)[len(cells) // 2],
            gaps.sum(axis=0) == 0,
            rng.permuted(even, axis=2),
            keys[order],
            (sizes.cumsum() - sizes)[order],
            np.array([each[gaps] for each in completed]),
        )

    def draw(self, observed: Array) -> Array:
        """Return (m, n_rows, c) completions of rows, from their own cells alone."""
        m, gaps = len(self.drawn), np.tile(np.isnan(observed), (len(self.drawn), 1))
        cells = np.where(gaps, self.typical, np.tile(observed, (m, 1)))
        several = gaps & (gaps.sum(axis=1, keepdims=True) > 1)
        for number, uniforms in enumerate(self.uniforms, 1):
            redrawn = gaps if number == len(self.uniforms) else several
            for k, model in enumerate(self.conditionals):
                if len(rows := np.flatnonzero(redrawn[:, k])):
                    predictors = dense(self.columns.encoding.design(cells[rows]))
                    cells[rows, k] = model.draw(predictors, uniforms[k, rows // len(observed)])
        return cells.reshape(m, *observed.shape)

    def recall(self, observed: Array) -> Array:
        """As `draw`, but training rows get their stored imputations, which were drawn given y."""
        found, keys = np.tile(observed, (len(self.drawn), 1, 1)), _hash(observed)
        low, high = (np.searchsorted(self.keys, keys, side) for side in ("left", "right"))
        new = np.isnan(observed).any(axis=1) & (low == high)
        found[:, new] = self.draw(observed[new])
        # Duplicate rows share a hash: the i-th copy gets the imputations of the i-th in training.
        rows = np.flatnonzero(low < high)[np.argsort(keys[low < high], kind="stable")]
        turn = np.arange(len(rows)) - np.searchsorted(keys[rows], keys[rows])
        starts, gaps = self.starts[low[rows] + turn % (high - low)[rows]], np.isnan(observed[rows])
        at, columns = np.nonzero(gaps)
        places = (starts[:, None] + gaps.cumsum(axis=1) - 1)[gaps]
        found[:, rows[at], columns] = self.drawn[:, places]
        return found


def _hash(cells: Array) -> Array:
    """Return 64 bits for each row, by the mixing step of splitmix64."""
    found = np.zeros(len(cells), np.uint64)
    for column in np.where(np.isnan(cells), np.inf, cells + 0.0).T:
        found = (found ^ column.view(np.uint64)) * np.uint64(0xBF58476D1CE4E5B9)
        found ^= found >> np.uint64(31)
    return found
