"""The novelty guard, which rejects rows unlike the training rows.

Some training rows fit a detector, and the others set its threshold: a new ordinary row scores
below the k-th best of n with probability 1 - k / (n + 1) (Bates et al., 2023). No held-out
row takes part, so to the certificate the guard is one more fixed part of the model.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data.columns import find_columns
from ..._data.features import Features, as_given, take
from ..._utils.messages import warn
from ..._utils.records import stored_as
from ..._utils.types import Array, Estimator, TableLike
from ...exceptions import CertificationWarning
from ..decisions.outputs import Ground, Outputs, name_columns
from ..novelty.familiarity import Familiarity, fit_familiarity
from ..wrapping.split import Fold, Sample, random_folds
from .cuts import find_cuts
from .design import kept_shares


@stored_as("guard")
class Guard(NamedTuple):
    """A fitted detector, and the least score of a familiar row.

    ``shown`` are the columns that another package's detector gets, or None for all of X.
    """

    detector: Estimator
    threshold: float
    shown: list[str | int] | None = None

    @property
    def ground(self) -> Ground:
        return Ground.UNFAMILIAR

    def scores(self, X: TableLike) -> Array:
        """Return the detector's scores. Another package's detector gets the user's own X."""
        ours = isinstance(self.detector, Familiarity | Committee)
        return self.detector.score_samples(X if ours else _show(X, self.shown))

    def rejects(self, outputs: Outputs, X: TableLike) -> Array:
        guard = self._of_fold(outputs.fold)
        return ~(guard.scores(X) >= guard.threshold)

    def reasons(self, outputs: Outputs, X: TableLike, rows: Array) -> list[str] | str:
        detector = self._of_fold(0).detector
        if not isinstance(detector, Familiarity):
            return "unfamiliar"
        return name_columns(detector.oddest_columns(Features(X).take(rows)))

    def _of_fold(self, fold: int | None) -> "Guard":
        """Return the guard that was fitted without one fold, or this one for all."""
        several = fold is not None and isinstance(self.detector, Committee)
        return self.detector.guards[fold] if several else self


@stored_as("guards")
class Committee(NamedTuple):
    """The guards of several folds as one detector, whose threshold is 0."""

    guards: list[Guard]

    def score_samples(self, X: TableLike) -> Array:
        margins = [guard.scores(X) - guard.threshold for guard in self.guards]
        return np.stack(margins).mean(axis=0)


def _show(X: TableLike, columns: list[str | int] | None) -> TableLike:
    """Return the user's own X, or some of its columns in a container of the same kind."""
    if columns is None:
        return as_given(X)
    table = Features(X)
    return table.select(find_columns("X", columns, table.shape[1], table.names)).given


def check_novelty(novelty: object) -> None:
    """Raise unless the parameter is "auto" or a detector."""
    auto = isinstance(novelty, str) and novelty == "auto"
    if not (auto or hasattr(novelty, "score_samples")):
        raise ValueError(
            "novelty must be None, 'auto', or a detector with score_samples, such as "
            f"IsolationForest() or LocalOutlierFactor(novelty=True); got {novelty!r}."
        )


def fit_guard(
    detector: Estimator,
    model: Estimator,
    rows: Sample,
    train: Array,
    rate: float,
    rng: np.random.RandomState,
    unchecked: Sequence[int] = (),
) -> Guard:
    """Fit the detector, or the built-in one if it is None, and set its threshold, on ``train``.

    No detector sees the columns at the positions ``unchecked``.
    """
    X, train_only = rows.X, rows.train_only[train]
    groups = None if rows.groups is None else rows.groups[train]
    free = ~train_only & (rows.weights[0][train] > 0)
    count = free.sum() if groups is None else len(np.unique(groups[free]))
    # A quarter of the rows set the threshold, or up to half if a quarter is under 2 / rate rows,
    # which is twice the fewest that can keep the rate.
    share = float(np.clip(2 / rate / count, 0.25, 0.5))
    [fold] = random_folds(share, groups, train_only, rng)
    rows = rows.with_folds([Fold(train[fold.train], train[fold.held])])
    [(fitting, others)], shown = rows.folds, None
    if detector is None:
        detector = fit_familiarity(take(X, fitting), model, unchecked, rng)
    else:
        if unchecked:
            table = Features(X)
            shown = [table.name(j) for j in range(table.shape[1]) if j not in unchecked]
        detector.fit(_show(take(X, fitting), shown))
    scores = np.asarray(Guard(detector, 0.0, shown).scores(take(X, others)), dtype=float)
    if not (finite := np.isfinite(scores)).any():
        raise ValueError("The novelty detector gives no ordinary row a finite score. Use another.")
    cuts, designs = find_cuts(scores[finite], probabilities=False), rows.designs()
    kept = kept_shares(cuts, designs, finite)
    if not (enough := cuts.clear & (kept >= 1 - rate)).any():
        design = min(designs, key=lambda each: each.weights.sum() / each.room)
        largest, left = design.room - design.weights.sum(), design.weights[finite].sum()
        warn(
            f"novelty_rate={rate} needs {math.ceil(largest * (1 - rate) / rate - 1e-9):,} rows to "
            f"set the guard's threshold, and {left:,.0f} were left for it. It stands below "
            f"them all, and may turn away {1 - kept[-1]:.1%} of ordinary rows. Pass more rows, or "
            "raise novelty_rate.",
            CertificationWarning,
        )
    return Guard(detector, float(cuts.below[enough.argmax() if enough.any() else -1]), shown)
