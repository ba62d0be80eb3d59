import numpy as np
import pytest

from sklearn_ordinal._selective.rules.cuts import find_cuts


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rounding", [1e-16, 1e-7, 2e-6])
def test_no_threshold_splits_a_tie_that_rounding_has_split(rounding, dtype):
    rng = np.random.default_rng(0)
    scores = rng.choice([0.3, 0.6, 0.9], 300) + rounding * rng.integers(-2, 3, 300)
    cuts = find_cuts(scores.astype(dtype))
    assert (cuts.below[cuts.clear] - [0.9, 0.6, 0.3]) == pytest.approx(-1e-4, rel=0.1)


@pytest.mark.parametrize("n_rows", [150, 100_000])
def test_close_scores_of_different_rows_are_no_tie(n_rows):
    """A gambler's confidences bunch like this just under 1 / payoff."""
    scores = 0.4 - 1e-5 * np.random.default_rng(0).random(n_rows)
    cuts = find_cuts(scores)
    kept = scores >= cuts.below[cuts.keeping(0.7 * n_rows)]
    assert 0.7 <= kept.mean() < 0.71
