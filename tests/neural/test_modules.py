"""What a user's module is given: large images, token numbers, and what it cannot be."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier
from sklearn_ordinal._neural import batches

from ..helpers import QUICK

rng = np.random.default_rng(0)
TOKENS = rng.integers(20, size=(300, 4))
LABELS = TOKENS[:, 0] % 3


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, bool])
def test_images_read_batch_by_batch_give_the_net_of_their_floats(make_net, dtype, monkeypatch):
    images = rng.integers(2 if dtype is bool else 256, size=(300, 1, 4, 4)).astype(dtype)
    model = make_net(module=nn.Flatten(), payoff=2, decoy_weight=0.3)
    expected = model.fit(images.astype(float), LABELS).predict_proba(images.astype(float))
    monkeypatch.setattr(batches, "MAX_CONVERTED", 0)
    assert_allclose(model.fit(images, LABELS).predict_proba(images), expected, atol=1e-5)


def test_a_memmap_is_never_copied(tmp_path, monkeypatch):
    images = np.memmap(tmp_path / "images", np.uint8, "w+", shape=(6000, 3, 32, 32))
    images[:] = rng.integers(256, size=images.shape, dtype=np.uint8)
    module = nn.Sequential(nn.Flatten(), nn.Linear(3072, 2))
    model = AbstainingClassifier(module=module, n_members=1, max_epochs=1, early_stopping=False)
    model.fit(images[:9], np.arange(9) % 2)  # loads what a fit imports
    # tracemalloc sees numpy's arrays, but not torch's.
    sizes, empty = [], torch.empty
    monkeypatch.setattr(
        torch, "empty", lambda *a, **k: sizes.append((t := empty(*a, **k)).nbytes) or t
    )
    tracemalloc.start()
    model.fit(images, np.arange(6000) % 2).predict(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + max(sizes) < 1.5 * images.nbytes


def embedding(width=16):
    return nn.Sequential(nn.Embedding(20, 4), nn.Flatten(), nn.Linear(width, 8))


@pytest.mark.parametrize("shape", [(-1, 4), (-1, 2, 2)])
def test_an_embedding_gets_integers(shape):
    X = TOKENS.reshape(shape)
    options = {"module": embedding(), "scale_inputs": False, "max_epochs": 25, "lr": 0.05}
    model = OrdinalLogitClassifier(**QUICK | options).fit(X, LABELS)
    assert model.score(X, LABELS) > 0.95
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"takes integers, but would get \d+\.5"):
        model.predict(X + 0.5)
    assert len(model.partial_fit(X, LABELS).history_) == 26


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module": embedding()}, r"nn.Embedding.*scale_inputs=False\.$"),
        ({"module": embedding(9), "scale_inputs": False}, "int64.*cannot be multiplied.*Lazy"),
        ({"module": nn.Conv2d(1, 2, 3)}, r"conv2d.*fit such a batch\.$"),
    ],
)
def test_a_modules_error_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        AbstainingClassifier(**options).fit(TOKENS, LABELS)


def test_datasets_and_dicts_are_pointed_to_the_torch_layers(make_net):
    dataset = TensorDataset(torch.tensor(TOKENS), torch.tensor(LABELS))
    model = make_net(module=nn.Flatten()).fit(torch.tensor(TOKENS), LABELS)
    for X in (dataset, DataLoader(dataset), {"tokens": TOKENS}):
        for call in (model.fit, model.partial_fit, model.score):
            with pytest.raises(ValueError, match=rf"{type(X).__name__}.*sklearn_ordinal\.nn"):
                call(X, LABELS)
