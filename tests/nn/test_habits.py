"""What users expect of any torch module."""

import pytest
import torch
from torch.testing import assert_close

from sklearn_ordinal import nn

from ..helpers import LINKS, run_python


def make(**options):
    return nn.OrdinalHead(3, 4, learn_scale=True, gambles=True, **options)


LOSS = nn.GamblersLoss(2.5, hard_mining=1, weight=torch.tensor([1.0, 2, 3, 4]), reduction="none")


def everything(head, features, y):
    outputs = head(features)
    labels = nn.ordinal_median(outputs)
    return (
        LOSS(outputs, y),
        outputs,
        nn.ordinal_confidence(outputs, labels, tolerance=1),
        nn.gambler_proba(outputs, 2.5),
        nn.gambler_confidence(outputs, "auto"),
    )


@pytest.mark.parametrize("shape", [(), (0,), (2, 1, 5)])
def test_any_leading_axes(shape):
    head, features, y = make(), torch.randn(*shape, 3), torch.randint(4, shape, dtype=torch.uint8)
    flat = everything(head, features.reshape(-1, 3), y.flatten())
    for found, expected in zip(everything(head, features, y), flat, strict=True):
        assert_close(found, expected.reshape(shape + expected.shape[1:]))


@pytest.mark.parametrize("link", LINKS)
def test_autocast_rounds_only_the_linear_layer(link):
    head, features, y = make(link=link), torch.randn(20, 3), torch.arange(20) % 4
    with torch.autocast("cpu", torch.bfloat16):
        found = everything(head, features.bfloat16(), y)
    assert_close(found, everything(head, features, y), atol=0.05, rtol=0.05)
    assert_close(found[1][:, :-1].exp().sum(-1), torch.ones(20))
    found[0].sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in head.parameters())


def test_nothing_reads_a_value_or_leaves_the_device():
    features, y = torch.empty(5, 3, device="meta"), torch.empty(5, dtype=int, device="meta")
    assert all(result.is_meta for result in everything(make(device="meta"), features, y))


@pytest.mark.parametrize("cutpoints", ["symmetric", [0, 1, 5]])
def test_a_head_built_without_memory_is_restored_by_a_checkpoint_or_a_reset(cutpoints):
    head, features = make(cutpoints=cutpoints), torch.randn(5, 3)
    with torch.device("meta"):
        loaded, reset = make(cutpoints=cutpoints), make(cutpoints=cutpoints)
    loaded.load_state_dict(head.state_dict(), assign=True)
    assert_close(loaded(features), head(features))
    reset.to_empty(device="cpu").reset_parameters()
    assert_close(reset(0 * features), head(0 * features))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_it_compiles_as_one_graph(backend):
    head, features, y = make(link="probit"), torch.randn(20, 3), torch.arange(20) % 4
    results = []
    for function in (everything, torch.compile(everything, backend=backend, fullgraph=True)):
        found = function(head, features, y)
        results.append((found, torch.autograd.grad(found[0].sum(), list(head.parameters()))))
    assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_a_saved_module_opens_in_a_new_process(tmp_path):
    torch.save(torch.nn.ModuleList([make(), LOSS]), tmp_path / "whole.pt")
    code = "import sys, torch; print(torch.load(sys.argv[1], weights_only=False)[0].n_classes)"
    assert run_python(code, tmp_path / "whole.pt") == "4\n"
