"""A step on two threads, and a step that waits for no device."""

import threading

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback
from threadpoolctl import threadpool_limits
from torch.utils._python_dispatch import TorchDispatchMode

from sklearn_ordinal._neural import training
from sklearn_ordinal._neural.ensemble import Ensemble

from ..helpers import simulate

X, y = simulate(301, 4)
# Rare categories, which get vectors.
X[:, 3] = np.arange(301) // 2
OPTIONS = {"categorical_features": [3], "hidden_layer_sizes": (16, 8), "batch_size": 50}


def test_halves_take_the_step_of_the_whole_batch(make_net, monkeypatch):
    def fit():
        model = make_net(**OPTIONS, dropout=0, payoff=2, hard_mining=9, max_epochs=2)
        # One batch, so that the generator's later draws do not matter.
        model.set_params(optimizer=torch.optim.SGD, lr=1, batch_size=301, decoy_weight=0)
        return model.fit(X, y, sample_weight=1 + y).predict_proba(X)

    whole = fit()
    monkeypatch.setattr(training, "HALVED_STEP", 0)
    assert_allclose(fit(), whole, atol=1e-6)


def test_a_seed_gives_one_net_on_one_thread_or_two(make_net, monkeypatch):
    monkeypatch.setattr(training, "HALVED_STEP", 0)
    threads, outputs = set(), Ensemble.outputs
    both = threading.Barrier(2, timeout=60)

    def spy(self, *arguments):
        if torch_threads == 2 and len(threads) < 2:
            both.wait()  # or the caller might take both halves before the other thread woke
        threads.add(threading.get_ident())
        return outputs(self, *arguments)

    monkeypatch.setattr(Ensemble, "outputs", spy)
    found, before = [], torch.get_num_threads()
    for torch_threads in (1, 2):
        threads.clear()
        with threadpool_limits(2):
            torch.set_num_threads(torch_threads)
            model = make_net(**OPTIONS, early_stopping=True, max_epochs="auto", n_iter_no_change=2)
            found.append(model.fit(X, y).predict_proba(X))
            assert len(threads) == torch.get_num_threads() == torch_threads
    torch.set_num_threads(before)
    assert_array_equal(*found)


class HostReads(TorchDispatchMode):
    """Counts the operations for whose result a GPU's host would wait."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += any(word in str(function) for word in ("local_scalar", "eigh", "nonzero"))
        return function(*args, **(kwargs or {}))


def test_more_steps_read_no_more_from_the_device(make_net):
    counts = []
    for batch_size in (301, 10):
        with HostReads() as reads:
            make_net(**OPTIONS | {"batch_size": batch_size, "max_epochs": 1}).fit(X, y)
        counts.append(reads.count)
    assert counts[0] == counts[1] > 0


def test_a_callback_finds_each_loss_as_soon_as_its_batch_has_run(make_net):
    class Reader(Callback):
        def on_batch_end(self, net, loss=None, **kwargs):
            assert net.history[-1, "batches", -1, "train_loss"] == loss.item()

    read, unread = (make_net(callbacks=each).fit(X, y).history_ for each in ([Reader()], None))
    assert [row["train_loss"] for row in read] == [row["train_loss"] for row in unread]
