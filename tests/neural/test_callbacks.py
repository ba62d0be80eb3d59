import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from skorch.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    LRScheduler,
    TensorBoard,
)

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier, TunedRejectClassifier
from sklearn_ordinal._models.network import Network
from sklearn_ordinal.metrics import get_scorer

from ..helpers import QUICK, simulate

X, y = simulate(400)


class Plateau(Callback):
    def on_epoch_end(self, net, **kwargs):
        net.history.record("valid_error", -1.0)


def test_a_negative_plateau_is_no_progress():
    def fit(*callbacks, **options):
        model = AbstainingClassifier(**QUICK, callbacks=[Plateau(), *callbacks])
        return model.set_params(max_epochs=9, warmup_epochs=0, **options).fit(X, y).history_

    assert len(fit(early_stopping=True, n_iter_no_change=2)) == 3
    assert len(fit(EarlyStopping("valid_error", patience=2))) == 3
    slowed = fit(LRScheduler("ReduceLROnPlateau", monitor="valid_error", patience=1))
    assert slowed[3]["event_lr"] == pytest.approx(0.001)


class Writer:
    """Like TensorBoard's, it holds a lock and so cannot be copied."""

    def __init__(self):
        self.lock, self.steps = threading.Lock(), []

    def add_scalar(self, tag, scalar_value, global_step):
        if tag == "Loss/train_loss":
            self.steps.append(global_step)

    def close(self):
        pass


def test_tensorboard_writes_to_the_users_writer(make_net):
    writer = Writer()
    model = make_net(callbacks=[TensorBoard(writer)])
    clone(model).fit(X, y).partial_fit(X, y)
    assert writer.steps == [1, 2, 3, 4]
    TunedRejectClassifier(make_pipeline(model), coverage=0.5).fit(X, y)
    assert writer.steps[4:] == [1, 2, 3]


def test_a_checkpoint_is_the_estimator_at_that_epoch(make_net, tmp_path):
    checkpoint = Checkpoint(None, f_pickle="{last_epoch[epoch]}.pickle", dirname=str(tmp_path))
    make_net(callbacks=[checkpoint, TensorBoard(Writer())]).fit(X, y)
    stored = (tmp_path / "2.pickle").read_bytes()
    assert b"sklearn_ordinal._" not in stored
    expected = make_net(max_epochs=2).fit(X, y).predict_proba(X)
    assert_allclose(pickle.loads(stored).predict_proba(X), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_checkpoint_that_loads_its_best_has_the_last_word(make_net, tmp_path):
    checkpoint = Checkpoint(
        lambda net: len(net.history) == 2, dirname=str(tmp_path), load_best=True
    )
    model = make_net(callbacks=[checkpoint], early_stopping=True, max_epochs=5).fit(X, y)
    expected = make_net(early_stopping=True, max_epochs=2).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", [OrdinalLogitClassifier, AbstainingClassifier])
def test_epoch_scoring_agrees_with_scoring_the_estimator(kind, monkeypatch):
    # Callbacks see the bets before any stake is held back from unfamiliar rows.
    monkeypatch.setattr(Network, "unfamiliar", lambda self, scores, X: np.full(len(X), -50.0))
    scorers = [
        *map(get_scorer, ["neg_mae", "qwk", "neg_rps", "neg_aurc"]),
        get_scorer("neg_reject_cost", cost=0.3),
    ]
    callbacks = [EpochScoring(s, on_train=True, use_caching=False) for s in scorers]
    # One member that stands still, so that the epoch's batches show the final net.
    options = {"n_members": 1, "dropout": 0, "max_epochs": 10}
    model = kind(**QUICK | options).fit(X, y)
    # Among many rows, two have confidences so close that float32 swaps them in the AURC.
    rows = X[:100], y[:100]
    model.set_params(callbacks=callbacks, lr=1e-12).partial_fit(*rows)
    for scorer in scorers:
        assert model.history_[-1][scorer.name] == pytest.approx(scorer(model, *rows), abs=1e-5)


def test_a_callbacks_parameter_in_a_search(make_net):
    scheduler = LRScheduler("StepLR", step_size=1, gamma=0.5)
    for callbacks, name in (([("decay", scheduler)], "decay"), ([scheduler], "LRScheduler")):
        model, key = make_net(callbacks=callbacks), f"callbacks__{name}__gamma"
        best = GridSearchCV(model, {key: [0.1]}, cv=2).fit(X, y).best_estimator_
        assert best.get_params()[key] == 0.1
        assert_allclose([row["event_lr"] for row in best.history_], 0.1 ** np.arange(2, 5))
    assert model.set_params(**{key: 0.2}).get_params()[key] == 0.2
    assert scheduler.gamma == 0.5
    assert "event_lr" not in model.set_params(callbacks__LRScheduler=None).fit(X, y).history_[0]
    with pytest.raises(ValueError, match="names no callback"):
        model.set_params(callbacks__other__gamma=1)
