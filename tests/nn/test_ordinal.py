import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn.functional import nll_loss

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal._loss.cumulative import all_intervals
from sklearn_ordinal._loss.links import LINKS
from sklearn_ordinal.nn import OrdinalHead, ordinal_confidence, ordinal_median

from ..helpers import simulate

CASES = [(link, "flexible") for link in LINKS] + [
    ("logit", cutpoints) for cutpoints in ("equidistant", "symmetric", [-2, -1, 1, 3])
]


@pytest.mark.parametrize(("link", "cutpoints"), CASES)
def test_training_reaches_the_linear_models_maximum_likelihood(link, cutpoints):
    X, y = simulate(n_levels=5)
    model = LinearOrdinalLogitClassifier(link=link, cutpoints=cutpoints, alpha=0).fit(X, y)
    head = OrdinalHead(3, 5, link=link, cutpoints=cutpoints, dtype=torch.float64)
    optimizer = torch.optim.LBFGS(
        head.parameters(), max_iter=100, tolerance_change=1e-14, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        loss = nll_loss(head(torch.tensor(X)), torch.tensor(y))
        loss.backward()
        return loss

    optimizer.step(closure)
    assert_allclose(head(torch.tensor(X)).detach().exp(), model.predict_proba(X), atol=1e-5)
    assert_allclose(head.linear.weight.detach().ravel(), model.coef_.ravel(), atol=1e-4)


@pytest.mark.parametrize("link", LINKS)
def test_gradients_by_features_and_parameters(link):
    head = OrdinalHead(2, 4, link=link, learn_scale=True, gambles=True, dtype=torch.float64)
    names, values = zip(*head.named_parameters(), strict=True)

    def outputs(features, *parameters):
        return torch.func.functional_call(head, dict(zip(names, parameters, strict=True)), features)

    inputs = [(torch.randn_like(v) / 2).requires_grad_() for v in (values[1], *values)]
    assert torch.autograd.gradcheck(outputs, inputs)


@pytest.mark.parametrize("frequencies", [[1, 3], [5, 1, 30, 4], torch.tensor([0.2, 0.5, 0.3])])
@pytest.mark.parametrize("link", LINKS)
def test_it_starts_from_the_class_frequencies(link, frequencies):
    head = OrdinalHead(
        4, len(frequencies), link=link, learn_scale=True, class_frequencies=frequencies
    )
    shares = np.array(list(frequencies)) / float(sum(frequencies))
    assert_allclose(head(torch.zeros(4)).detach().exp(), shares, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("link", LINKS)
def test_far_rows_keep_a_finite_loss_and_a_gradient_toward_their_class(link, dtype):
    head = OrdinalHead(1, 4, link=link, dtype=dtype)
    torch.nn.init.ones_(head.linear.weight)
    sizes = torch.tensor([30, 1e3, 1e6, 1e12, 1e20], dtype=dtype).repeat(4)
    features = torch.cat([-sizes[:10], sizes[10:]])[:, None].requires_grad_()
    log_proba = head(features)
    nll_loss(log_proba, torch.tensor([3, 2, 1, 0]).repeat_interleave(5)).backward()
    assert_allclose(log_proba.detach().exp().sum(-1), 1, rtol=1e-5)
    assert all(t.isfinite().all() for t in (log_proba, features.grad, head.log_gaps.grad))
    assert (features.grad.sign() == features.sign()).all()


@pytest.mark.parametrize("link", LINKS)
def test_any_parameters_give_ordered_cutpoints_and_finite_gradients(link):
    head = OrdinalHead(3, 6, link=link, learn_scale=True)
    for size in np.geomspace(1, 1e3, 30):
        for parameter in head.parameters():
            torch.nn.init.normal_(parameter, std=size)
        log_proba = head(torch.randn(60, 3))
        gradients = torch.autograd.grad(nll_loss(log_proba, torch.arange(60) % 6), [head.log_gaps])
        assert (head.cutpoints().diff() >= 0).all()
        assert all(t.isfinite().all() for t in (log_proba, *gradients))


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("link", LINKS)
def test_a_narrow_class_keeps_its_precision_in_float32(link, gap):
    head, latent = OrdinalHead(1, 4, link=link), np.linspace(-3, 3, 13)
    state = {"linear.weight": [[1.0]], "linear.bias": [0.0], "log_gaps": [np.log(gap), 0.0]}
    head.load_state_dict({k: torch.tensor(v) for k, v in state.items()}, strict=False)
    cutpoints = np.array([0, gap, 1 + gap]) - (1 + 2 * gap) / 3
    with np.errstate(all="ignore"):
        expected = LINKS[link].log_interval(*all_intervals(cutpoints, latent, np.ones(13)))
    found = head(torch.tensor(latent).float()[:, None]).detach()
    assert_allclose(found, expected, atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("gambles", [False, True])
@pytest.mark.parametrize("tolerance", [0, 1, 9])
def test_labels_and_confidence_by_brute_force(gambles, tolerance):
    head = OrdinalHead(2, 5, gambles=gambles)
    outputs = head(8 * torch.randn(200, 2)).detach()
    proba, labels = outputs[:, :5].exp(), ordinal_median(outputs)
    distance = (torch.arange(5)[:, None] - torch.arange(5)).abs()
    assert_array_equal(labels, (proba @ distance.float()).argmin(-1))
    assert_allclose(
        ordinal_confidence(outputs, labels, tolerance=tolerance),
        (proba * (distance[labels] <= tolerance)).sum(-1),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_classes": 1}, "n_classes must be an integer"),
        ({"link": "logistic"}, "link must be one of"),
        ({"cutpoints": torch.tensor([1.0, 0.0])}, "finite and increasing"),
        ({"class_frequencies": [1, 2]}, "must be 3 counts"),
        ({"class_frequencies": [1, -1, 2]}, "must be 3 counts"),
        ({"class_frequencies": [1, np.nan, 2]}, "must be 3 counts"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        OrdinalHead(**{"in_features": 2, "n_classes": 3} | options)
