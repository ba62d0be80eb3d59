"""Certified thresholds on simulated scores whose true risk is known, against peers."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

from sklearn_ordinal import TunedRejectClassifier

from .common import show

DELTA = 0.05
# By the number of rows; large samples vary less.
DRAWS = {500: 300, 2000: 300, 20_000: 50}
# Without the slower peers, enough draws to measure a rate of failure.
DRAWS_ALONE = 1000
# A row's place u is uniform on (0, 1), 0 being the most confident. Each world gives the
# confidence and the chance of an error at u.
WORLDS = {
    "calibrated": (lambda u: 1 - 0.5 * u**3, lambda u: 0.5 * u**3),
    "overconfident": (lambda u: 1 - 0.5 * u**8, lambda u: 0.005 + 0.3 * u**4),
    "weak": (lambda u: 1 - 0.5 * u, lambda u: 0.25 * u),
    "wrong at the top": (
        lambda u: 1 - 0.5 * u,
        lambda u: 0.15 * (u < 0.02) + 0.3 * u**5,
    ),
    "just too risky": (lambda u: 1 - 0.5 * u, lambda u: 0.0505 + 0 * u),
}
CASES = [(500, 0.05), (2000, 0.05), (2000, 0.02), (20_000, 0.02)]


class Given(ClassifierMixin, BaseEstimator):
    """Predicts 1, with the confidence in its only column."""

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.ones(len(X), dtype=int)

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def _ours(X, right, risk):
    model = TunedRejectClassifier(FrozenEstimator(Given().fit()), max_risk=risk, delta=DELTA)
    return model.fit(X, right).threshold_


def _zugzwang(X, right, risk):
    from zugzwang import certify_threshold
    from zugzwang.core.guarantees.base import UncertifiableRiskError

    try:
        return certify_threshold(X[:, 0], 1 - right, risk, DELTA, method="sgr").threshold
    except UncertifiableRiskError:
        return np.inf


def _mapie(X, right, grid, risk, method):
    from mapie.risk_control import BinaryClassificationController

    # The precision of "this row is right" is one less the selective risk.
    controller = BinaryClassificationController(
        Given().predict_proba,
        "precision",
        1 - risk,
        1 - DELTA,
        list_predict_params=grid,
        fwer_method=method,
    )
    return np.min(controller.calibrate(X, right).valid_predict_params, initial=np.inf)


def _methods(confidence, n_rows):
    """Return each method by name. MAPIE's grids are even in the true coverage."""
    from mapie.risk_control.fwer_control import FWERFixedSequenceTesting

    def mapie(method, n_thresholds, expected_errors):
        def certify(X, right, risk):
            # The strictest threshold answers so many rows that it has a chance to pass.
            places = np.linspace(expected_errors / risk / n_rows, 1, n_thresholds)
            return _mapie(X, right, confidence(places), risk, method)

        return certify

    return {
        "ours": _ours,
        "zugzwang": _zugzwang,
        "MAPIE, Holm": mapie("bonferroni_holm", 20, 8),
        "early sequence": mapie("fixed_sequence", 100, 4),
        "late sequence": mapie("fixed_sequence", 100, 8),
        "5 sequences": mapie(FWERFixedSequenceTesting(n_starts=5), 100, 8),
    }


def _case(world, n_rows, risk, peers=True):
    confidence, chance = WORLDS[world]
    places = (np.arange(200_000) + 0.5) / 200_000
    ladder, true_risk = (
        -confidence(places),
        np.cumsum(chance(places)) / np.arange(1, len(places) + 1),
    )
    rng, answered = np.random.default_rng(0), []
    methods = _methods(confidence, n_rows) if peers else {"ours": _ours}
    for _ in range(DRAWS[n_rows] if peers else DRAWS_ALONE):
        u = rng.random(n_rows)
        X, right = confidence(u)[:, None], (rng.random(n_rows) >= chance(u)).astype(int)
        with warnings.catch_warnings(action="ignore"):
            thresholds = np.array([method(X, right, risk) for method in methods.values()])
        answered.append(np.searchsorted(ladder, -thresholds, side="right"))
    answered = np.array(answered)
    failed = (answered > 0) & (true_risk[answered - 1] > risk)
    return failed.mean(axis=0), answered.mean(axis=0) / len(places)


def run(_):
    cases = [
        (world, *case)
        for world in WORLDS
        for case in CASES
        if world != "just too risky" or case[1] == 0.05
    ]
    found = np.array(Parallel(n_jobs=-1)(delayed(_case)(*case) for case in cases)).round(3)
    header = ["world", "rows", "max_risk", *_methods(None, None)]
    for i, title in enumerate(["Share of false certificates", "Mean coverage"]):
        rows = [[*case, *values] for case, values in zip(cases, found[:, i], strict=True)]
        show(f"{title}: delta = {DELTA}", header, rows)
    alone = Parallel(n_jobs=-1)(delayed(_case)(*case, peers=False) for case in cases)
    rows = [[*case, failed[0]] for case, (failed, _) in zip(cases, alone, strict=True)]
    show(f"Share of false certificates in {DRAWS_ALONE} draws", header[:4], rows)
