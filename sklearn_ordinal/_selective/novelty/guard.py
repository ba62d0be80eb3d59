"""The guard that turns away rows unlike the training rows.

Some training rows fit a detector, and the others set its bar: a new ordinary row scores
below the k-th best of n with probability 1 - k / (n + 1) (Bates et al., 2023). No held-out
row takes part, so to the certificate the guard is one more fixed part of the model.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._utils.messages import warn
from ..._utils.records import stored_as
from ..._utils.types import Array, Matrix
from ...exceptions import CertificationWarning
from ..thresholds.cuts import find_cuts
from ..thresholds.sample import largest_group, rows_to_keep
from ..wrapping.nested import own_encoding
from ..wrapping.split import split_rows, take
from .familiarity import fit_familiarity


@stored_as("guard")
class Guard(NamedTuple):
    """A fitted detector, and the least score of a familiar row."""

    detector: Any
    bar: float

    def turns_away(self, X: Matrix) -> Array:
        return ~(np.asarray(self.detector.score_samples(X)) >= self.bar)


def check_novelty(novelty: Any) -> None:
    """Raise unless the parameter is None, "auto" or a detector."""
    auto = isinstance(novelty, str) and novelty == "auto"
    if not (auto or novelty is None or hasattr(novelty, "score_samples")):
        raise ValueError(
            "novelty must be None, 'auto', or a detector with score_samples, such as "
            f"IsolationForest() or LocalOutlierFactor(novelty=True); got {novelty!r}."
        )


def fit_guard(
    detector: Any,
    model: Any,
    X: Matrix,
    groups: Array | None,
    rate: float,
    rng: np.random.RandomState,
) -> Guard:
    """Fit the detector, or the built-in one if it is None, and set its bar."""
    count = np.shape(X)[0] if groups is None else len(np.unique(groups))
    # A quarter of the rows set the bar, or up to half where so few cannot resolve the rate.
    share = float(np.clip(2 / rate / count, 0.25, 0.5))
    fitting, others = split_rows(share, X, None, groups, rng)
    if detector is None:
        detector = fit_familiarity(take(X, fitting), own_encoding(model), rng)
    else:
        detector.fit(take(X, fitting))
    scores = np.asarray(detector.score_samples(take(X, others)), dtype=float)
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        raise ValueError("The novelty detector gives no ordinary row a finite score. Use another.")
    largest = largest_group(None if groups is None else groups[others])
    needed = rows_to_keep(1 - rate, len(scores), largest)
    if needed > len(finite):
        warn(
            f"novelty_rate={rate} needs {math.ceil(largest * (1 - rate) / rate - 1e-9):,} rows to "
            f"set the guard's bar, and {len(finite):,} were left for it. The bar stands below "
            f"them all, and may turn away {1 - len(finite) / (len(scores) + largest):.1%} of "
            "ordinary rows. Pass more rows, or raise novelty_rate.",
            CertificationWarning,
        )
    cuts = find_cuts(finite, probabilities=False)
    return Guard(detector, float(cuts.below[cuts.keeping(min(needed, len(finite)))]))
