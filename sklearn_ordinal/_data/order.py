"""What the rows say about the order of the labels.

If the labels are ordered, the class means of the features lie roughly along a line. Optimal scoring
finds that line (Hastie, Buja and Tibshirani, 1995). It gives the order of the classes, but cannot
say which end is the high one.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from .._utils.blocks import dense
from .._utils.messages import listing, warn
from .._utils.types import Array, Matrix, Order
from ..exceptions import LabelOrderWarning
from .labels import GIVE_ORDER, check_order, ordered_levels, own_order, positions

# A sample of this size shows the order in a fraction of a second. With more levels than this,
# neighbouring classes are too alike to be told apart.
MAX_ROWS, MAX_COLUMNS, MAX_LEVELS = 10_000, 100, 50
# Two classes count as different if their mean scores are 2 standard errors apart, which is about
# the 5% level of a two-sided test.
APART = 2.0
# A reversal is a pair of classes whose mean scores contradict an order. It must exceed two bounds:
# a z-score, and a share of the range of the class means, which keeps a large table from flagging
# classes that are nearly tied. A clear reversal decides between two candidate orders. A gross one
# refuses the only candidate, so its bounds are higher: the cuts of ggplot2's diamonds, in their
# true order, reach a share of 0.24.
CLEAR_REVERSAL, GROSS_REVERSAL = (3.0, 0.1), (6.0, 1 / 3)


class Labelled(NamedTuple):
    """Rows as numbers, with their labels and weights. ``categorical`` columns hold codes."""

    X: Matrix
    y: Array
    weights: Array | None = None
    categorical: tuple[int, ...] = ()


class ClassScores(NamedTuple):
    """The mean of a score in each class, and the variance of that mean."""

    means: Array
    variances: Array

    @classmethod
    def of(cls, counts: Array, sums: Array, squares: float) -> "ClassScores":
        """Pool the within-class variance, from class counts and sums and the sum of squares."""
        counts = np.maximum(counts, 1e-9)
        within = (squares - sums @ (sums / counts)) / max(counts.sum() - len(counts), 1)
        return cls(sums / counts, (abs(within) + 1e-12 * squares + 1e-300) / counts)

    def reversal(self, order: Array | slice = np.s_[:]) -> tuple[float, float]:
        """Return the worst reversal of two classes in this order, read in its better direction.

        It is given as a z-score, and as a share of the range of the class means.
        """
        means, variances = self.means[order], self.variances[order]
        steps = means[1:] - means[:-1]
        if steps.min() >= 0 or steps.max() <= 0:
            return 0.0, 0.0
        falls = np.triu(means[:, None] - means)
        z = falls / np.sqrt(variances[:, None] + variances)
        worst = min(z.argmax(), z.argmin(), key=lambda at: abs(z.flat[at]))
        return abs(z.flat[worst]), abs(falls.flat[worst]) / np.ptp(means)


def find_levels(
    seen: Array, declared: Array | None, order: Order | None, rows: Labelled | None
) -> tuple[Array, bool]:
    """Return the levels in order, and whether it is known which end is the high one."""
    if order is None and declared is None and own_order(seen) is None:
        return seen if len(seen) < 3 else _learn_order(seen, rows), False
    levels = ordered_levels(seen, declared, order)
    if order is None or set(seen.tolist()) <= set(check_order(order).tolist()):
        return levels, True
    # y holds codes. They are always read as scikit-learn's, which are positions among the sorted
    # labels. A user's own ranks look the same, so the direction is known only if both agree.
    as_codes = np.searchsorted(seen, levels[np.isin(levels, seen)])
    steps = np.diff(as_codes)
    if (steps < 0).any() and (steps > 0).any() and _may_be_ranks(rows, seen, as_codes):
        raise ValueError(
            f"y holds {listing(seen)}, and not the labels of order. Such codes are read as "
            "positions among the sorted labels, which scikit-learn's meta-estimators pass on, but "
            "these look like your own ranks. Pass the labels themselves, or leave order out."
        )
    return levels, bool((steps > 0).all())


def _may_be_ranks(rows: Labelled | None, seen: Array, as_codes: Array) -> bool:
    """Tell whether the classes clearly follow the integers' order, and not ``as_codes``."""
    if rows is None:  # on Dask, which scikit-learn's meta-estimators never pass on
        return True
    scores = class_scores(rows, seen)
    return bool((np.subtract(scores.reversal(as_codes), scores.reversal()) > CLEAR_REVERSAL).all())


def _learn_order(seen: Array, rows: Labelled | None) -> Array:
    if rows is None or len(seen) > MAX_LEVELS:
        return ordered_levels(seen, None, None)  # which raises
    means, variances = class_scores(rows, seen)
    order = np.argsort(means)
    order = order[::-1] if order[0] > order[-1] else order  # so that chance picks no direction
    z = np.abs(np.diff(means[order])) / np.sqrt(variances[order][1:] + variances[order][:-1])
    if not z.min() > APART:
        raise ValueError(
            f"The labels {listing(seen)} have no order of their own, and the rows do not tell "
            f"which of {listing(seen[order][z.argmin() :][:2])} comes first. {GIVE_ORDER}"
        )
    warn(
        f"The labels have no order of their own. The rows put them in the order "
        f"{listing(seen[order], MAX_LEVELS)} or its reverse, and that was used. {GIVE_ORDER}",
        LabelOrderWarning,
    )
    return seen[order]


def class_scores(rows: Labelled, seen: Array, *, curved: bool = True) -> ClassScores:
    """Return the class means of the leave-one-out scores on the best separating direction.

    All scores are 0 if no direction is clearly the best. With ``curved``, effects need not be
    monotone.
    """
    X, columns, codes = _sample(rows, seen)
    counts = np.bincount(codes, minlength=len(seen))
    targets = (np.eye(len(seen))[codes] - counts / len(codes)) / np.sqrt(np.maximum(counts, 1))
    # The best direction must beat the second by a margin, or its order would be arbitrary.
    best, scores = 1e-9, np.zeros(len(codes))
    for degree in (1, 4) if curved else (1,):
        predicted = _leave_one_out(
            _features(X, np.isin(columns, rows.categorical), degree), targets
        )
        gains, axes = np.linalg.eigh(targets.T @ predicted + predicted.T @ targets)
        if gains[-1] > max(best, gains[-2] * (1.02 if curved else 2)):
            best, scores = gains[-1], predicted @ axes[:, -1]
    return ClassScores.of(counts, np.bincount(codes, scores, len(seen)), float(scores @ scores))


def _leave_one_out(Z: Array, targets: Array) -> Array:
    """Return each row's prediction by a ridge regression on the other rows."""
    root = linalg.cholesky(Z.T @ Z + np.eye(Z.shape[1]) * Z.shape[1] / 4, lower=True)
    whitened = linalg.solve_triangular(root, Z.T, lower=True).T
    leverage = np.einsum("ij,ij->i", whitened, whitened)[:, None]
    return (whitened @ (whitened.T @ targets) - leverage * targets) / (1 - leverage)


def _sample(rows: Labelled, seen: Array) -> tuple[Array, Array, Array]:
    """Return some rows and columns, the columns' positions, and the codes of the rows' labels."""
    X, y, weights, _ = rows
    rng = np.random.default_rng(0)
    chosen = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    chosen = rng.permutation(chosen)[: MAX_ROWS if X.ndim == 2 else MAX_ROWS // 10]
    X = X[chosen] if X.ndim == 2 else X[chosen].reshape(len(chosen), -1)
    columns = np.argsort(-np.ravel((X != 0).sum(axis=0)), kind="stable")[:MAX_COLUMNS]
    X, codes = dense(X[:, columns].astype(float)), positions(y[chosen], seen)
    if weights is not None and not (weights % 1).any() and 2 * len(np.unique(X, axis=0)) <= len(X):
        # A table of counts lists each row of X with each label, and only the weights differ.
        size = int(min(weights[chosen].sum(), MAX_ROWS))
        drawn = np.searchsorted(
            np.cumsum(weights[chosen]), (np.arange(size) + 0.5) * weights[chosen].sum() / size
        )
        X, codes = X[drawn], codes[drawn]
    return X, columns, codes


def _features(X: Array, categorical: Array, degree: int) -> Array:
    """Return centred indicators of the commonest categories, and powers of the numbers' ranks."""
    parts = []
    for column, is_categorical in zip(X.T, categorical, strict=True):
        if is_categorical:
            values, counts = np.unique(column, return_counts=True)
            part = column[:, None] == values[np.argsort(-counts)[:10]]
        else:
            ranks = stats.rankdata(np.nan_to_num(column, nan=-np.inf)) / len(X)
            part = np.polynomial.legendre.legvander(2 * ranks - 1, degree)[:, 1:]
        parts.append(part - part.mean(axis=0))
    return np.hstack(parts)


def refuse_misfit(levels: Array, scores: ClassScores) -> None:
    """Raise if integer labels are far from the order of their classes' scores."""
    if not np.greater(scores.reversal(), GROSS_REVERSAL).all():
        return
    cause = (
        "They may be codes in the alphabet's order, as cross_val_predict, voting and stacking "
        "pass on: give the labels as order=[...]."
    )
    for end, others in ((0, np.s_[1:]), (-1, np.s_[:-1])) if len(levels) > 2 else ():
        if scores.reversal(others)[0] < CLEAR_REVERSAL[0]:
            cause = f"If {levels[end]} is a code for 'no answer', drop those rows. {cause}"
    raise ValueError(
        f"The labels {listing(levels)} fit the order of their values very badly: the rows put them "
        f"in the order {listing(levels[np.argsort(scores.means)])}. {cause} If the order is right, "
        "pass it as order."
    )
