"""Interrupted fits, shared inputs, threads and pickles."""

import pickle
import pickletools
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import sklearn_ordinal
from sklearn_ordinal._estimators import linear
from sklearn_ordinal._io import storage
from sklearn_ordinal._neural import fit_net

from ..helpers import MAKERS, run_python, simulate

X, y = simulate()


@pytest.fixture
def ctrl_c(monkeypatch):
    """Send a real SIGINT when a fit reports its second step."""

    @contextmanager
    def progress(*args):
        steps = iter([False, True])
        yield lambda loss: next(steps) and signal.raise_signal(signal.SIGINT)

    def arm():
        for module in (linear, fit_net):
            monkeypatch.setattr(module, "progress", progress)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield arm
    signal.signal(signal.SIGINT, previous)


@pytest.mark.filterwarnings("ignore:warm_start=True, but")
@pytest.mark.parametrize("warm_start", [False, True])
def test_ctrl_c_reaches_the_caller_and_changes_nothing(make, ctrl_c, warm_start):
    model, fresh = make(warm_start=warm_start).fit(X, y), make()
    before = pickle.dumps(model)
    ctrl_c()
    for each in (model, fresh):
        with pytest.raises(KeyboardInterrupt):
            each.fit(-X, y)
    assert pickle.dumps(model) == before
    with pytest.raises(NotFittedError):
        fresh.predict(X)


def test_a_failed_fit_changes_nothing(make):
    model = make().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], 0 * y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_fit_changes_none_of_its_inputs(make, container):
    inputs = container(X + 1e4), y + 1, np.linspace(0, 2, 300)
    before = joblib.hash(
        (inputs[0].data if container is sparse.csr_array else inputs[0], *inputs[1:])
    )
    make(class_weight="balanced").fit(*inputs)
    assert (
        joblib.hash(
            (
                inputs[0].data if container is sparse.csr_array else inputs[0],
                *inputs[1:],
            )
        )
        == before
    )


def test_threads_predict_at_once(make):
    model, parts = make().fit(X, y), [X * factor for factor in range(1, 25)]
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(
            list(pool.map(model.predict_proba, parts)),
            list(map(model.predict_proba, parts)),
        )


@pytest.mark.slow
def test_round_trips_in_a_new_process(tmp_path):
    models = [make().fit(X, y) for make in MAKERS.values()]
    stored = X, models, [model.predict_proba(X) for model in models]
    (tmp_path / "pickle").write_bytes(pickle.dumps(stored))
    joblib.dump(stored, tmp_path / "joblib")
    code = """
import pickle, sys, joblib
for X, models, expected in pickle.load(open(sys.argv[1], "rb")), joblib.load(sys.argv[2], "r"):
    print(*((m.predict_proba(X) == p).all() for m, p in zip(models, expected)))
"""
    assert run_python(code, tmp_path / "pickle", tmp_path / "joblib").split() == ["True"] * 8


def named_in(model):
    return {
        argument
        for op, argument, _ in pickletools.genops(pickle.dumps(model, 3))
        if op.name == "GLOBAL"
    }


def test_a_pickle_names_only_public_classes(make):
    models = [
        make().fit(X, y),
        sklearn_ordinal.TunedRejectClassifier(make()).fit(X, y),
        sklearn_ordinal.ConformalOrdinalClassifier(make()).fit(X, y),
    ]
    if hasattr(make(), "partial_fit"):
        models.append(make().partial_fit(X, y))
    public = {f"sklearn_ordinal {name}" for name in sklearn_ordinal.__all__}
    assert {
        name for name in named_in(models) - public if not name.startswith(("numpy", "builtins"))
    } == set()


def test_a_pickle_holds_no_training_data(make):
    small, large = (len(pickle.dumps(make().fit(*simulate(n)))) for n in (300, 6000))
    assert abs(large - small) < 100


def test_a_newer_format_is_refused(make, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        stored = pickle.dumps(make().fit(X, y))
    with pytest.raises(ValueError, match=r"stored in format.*Upgrade"):
        pickle.loads(stored)
