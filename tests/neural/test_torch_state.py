import pickle
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier
from sklearn_ordinal._neural.devices import require_device

from ..helpers import QUICK, run_python, simulate

X, y = simulate(200)
STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("module", [None, nn.Linear(3, 4), partial(nn.LazyLinear, 4)])
@pytest.mark.parametrize(
    "mode",
    [
        partial(torch.device, "meta"),
        torch.inference_mode,
        torch.no_grad,
        partial(torch.autocast, "cpu"),
    ],
)
def test_the_callers_modes_change_nothing(mode, module):
    def run():
        model = OrdinalLogitClassifier(**QUICK, module=module).fit(X, y).partial_fit(X, y)
        assert model.module_.output.weight.is_cpu
        return model, model.predict_proba(X)

    with mode():
        model, found = run()
    assert_array_equal(found, run()[1])
    assert len(model.partial_fit(X, y).history_) == 5


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("module", [None, nn.Linear(3, 4)])
def test_a_device_number_falls_back_to_the_cpu(make_net, module):
    model = make_net(module=module).fit(X, y)
    expected = model.predict_proba(X)
    assert_allclose(model.set_params(device=0).predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{}, {"embedding_size": 0, "scale_inputs": False}, {"hidden_layer_sizes": ()}, {"payoff": 2}],
)
@pytest.mark.parametrize("kind", [OrdinalLogitClassifier, AbstainingClassifier])
def test_numpy_and_torch_give_the_same_outputs(kind, options):
    rows = X.copy()
    rows[:, 1] = rows[:, 1] > 0
    model = kind(**QUICK | {"hidden_layer_sizes": (8, 4)} | options).fit(rows, y)
    network = model._model.network
    expected = model.module_.by_member(torch.from_numpy(network.inputs(5 * rows)))
    # numpy takes its cosines in float32.
    atol = 1e-12 if model.embedding_size == 0 else 1e-5
    assert_allclose(network.outputs(5 * rows), expected.detach().numpy(), atol=atol)


@pytest.mark.slow
def test_stored_nets_predict_without_torch(tmp_path):
    for kind in (OrdinalLogitClassifier, AbstainingClassifier):
        model = kind(**QUICK).fit(X, y).partial_fit(X, y)
        stored = model, X, {"predict_proba": model.predict_proba(X)}
        (tmp_path / kind.__name__).write_bytes(pickle.dumps(stored))
    old = [path for path in STORED.glob("format_*/*net*") if "module" not in path.name]
    code = """
import pickle, sys
import numpy as np, pandas as pd
for path in sys.argv[1:]:
    model, X, results = pickle.load(open(path, "rb"))
    X = pd.DataFrame(X) if isinstance(X, dict) else X
    np.testing.assert_allclose(model.predict_proba(X), results["predict_proba"], rtol=1e-7)
    model.predict_with_reject(X), repr(model), pickle.dumps(model)
print("torch" in sys.modules)
"""
    assert len(old) >= 8
    assert run_python(code, *old, *tmp_path.iterdir()).strip() == "False"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_predicts_and_trains_after_a_fit_on_two_threads():
    code = """
import multiprocessing, numpy as np, torch
from sklearn_ordinal import AbstainingClassifier
torch.set_num_threads(2)
X = np.random.default_rng(0).normal(size=(3000, 20))
options = {"max_epochs": 1, "early_stopping": False, "batch_size": 1000}
models = [
    AbstainingClassifier(module=module, **options).fit(X, X[:, 0] > 0)
    for module in (None, torch.nn.Sequential(torch.nn.Linear(20, 256), torch.nn.Tanh()))
]
def work(i):
    proba = models[i].predict_proba(X)
    models[i].partial_fit(X, X[:, 0] > 0)
    return proba
with multiprocessing.get_context("fork").Pool(1) as pool:
    found = pool.map_async(work, [1, 0]).get(60)[::-1]
print(np.allclose(found, [m.predict_proba(X) for m in models], atol=1e-5), torch.get_num_threads())
"""
    assert run_python(code).split() == ["True", "2"]


@pytest.mark.parametrize(
    ("version", "usable"), [("2.4.1", False), ("2.9.1", False), ("2.10.0", True)]
)
def test_mps_needs_a_torch_that_has_its_operators(monkeypatch, version, usable):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    monkeypatch.setattr(torch.mps, "is_available", lambda: True, raising=False)
    if usable:
        assert require_device("mps").type == "mps"
    else:
        with pytest.raises(ValueError, match=r"needs torch 2\.10"):
            require_device("mps")
