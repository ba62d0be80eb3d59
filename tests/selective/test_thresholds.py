import itertools

import numpy as np
import pytest

from sklearn_ordinal._selective.rules.certificate import (
    Evidence,
    boundary,
    crossing_chance,
    gather_evidence,
)
from sklearn_ordinal._selective.rules.design import Design
from sklearn_ordinal._selective.rules.threshold import Cell


def certify(confidence, errors, max_risk, delta):
    ones = np.ones(len(errors))
    (evidence,) = gather_evidence(Cell("", ones > 0, confidence, errors, errors, [Design(ones)]))
    return evidence.certify(max_risk, delta)


def test_the_crossing_chance_equals_an_enumeration_of_all_walks():
    allowed, rows, risk = np.array([0, 1, 3]), np.array([4, 7, 12]), 0.4
    errors = np.array(list(itertools.product([0, 1], repeat=12))).cumsum(axis=1)
    crossed = (errors[:, rows - 1] <= allowed).any(axis=1)
    chances = risk ** errors[:, -1] * (1 - risk) ** (12 - errors[:, -1])
    assert crossing_chance(allowed, rows, risk) == pytest.approx(chances[crossed].sum())


@pytest.mark.parametrize(("n_rows", "risk"), [(1000, 0.05), (1_000_000, 0.2)])
def test_the_boundary_spends_its_delta(n_rows, risk):
    allowed, needed = boundary(n_rows, risk, 0.1)
    steps = np.diff(allowed + needed, prepend=0)
    errors = (
        np.random.default_rng(0).binomial(steps, risk, size=(20_000, len(steps))).cumsum(axis=1)
    )
    assert 0.088 < (errors <= allowed).any(axis=1).mean() < 0.105


@pytest.mark.parametrize("first_risky", [0, 300, 900, 1400])
def test_the_two_tests_together_spend_nearly_all_of_delta(first_risky):
    """The worst case: the promise is just broken from some row on, and not before."""
    rng, rows = np.random.default_rng(0), np.arange(1.0, 1501)
    thresholds, failures = 1 - rows / 1500, 0
    for _ in range(1000):
        errors = (rng.random(1500) < 0.1).cumsum() * (rows > first_risky)
        at = slice(4, None, 5)
        evidence = Evidence(thresholds[at], (rows - errors)[at], errors[at], np.ones(300, bool))
        failures += evidence.certify(0.1, 0.2) <= thresholds[first_risky]
    assert 0.12 < failures / 1000 <= 0.2


PLACES = (np.arange(4000) + 0.5) / 4000
# The true risk at each coverage, with 0.1 the most that is allowed.
RISK_CURVES = {
    "just too risky everywhere": np.full(4000, 0.1001),
    "flawless, then just too risky": np.clip(1 - 0.3 / PLACES, 0, 0.1001),
    "too risky again and again": np.minimum(0.1001, 0.085 + 0.0155 * np.cos(6 * np.log(PLACES))),
}


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("name", RISK_CURVES)
def test_the_promise_holds_for_adverse_risk_curves(name, decimals):
    risk, rng = RISK_CURVES[name], np.random.default_rng(0)
    chance, confidence = (
        np.diff(risk * np.arange(1, 4001), prepend=0),
        (1 - PLACES).round(decimals),
    )
    failures = 0
    for _ in range(1500):
        at = rng.integers(4000, size=1500)
        threshold = certify(confidence[at], rng.random(1500) < chance[at], 0.1, 0.2)
        answered = np.count_nonzero(confidence >= threshold)
        failures += answered > 0 and risk[answered - 1] > 0.1
    assert failures / 1500 <= 0.2
    assert failures > 0 or decimals == 1


def test_row_order_changes_no_certificate():
    rng = np.random.default_rng(0)
    confidence = rng.random(2000).round(2)
    errors, rows = rng.random(2000) < 0.2 * (1 - confidence), rng.permutation(2000)
    threshold = certify(confidence, errors, 0.05, 0.05)
    assert 0.5 < threshold < 1
    assert certify(confidence[rows], errors[rows], 0.05, 0.05) == threshold
