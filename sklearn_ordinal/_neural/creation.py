"""An untrained net for a table, and fitting its inputs to further rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from .._data.encoding import Encoding
from .._models.layout import Layout
from .._models.monotone import Monotone
from .._models.network import (
    CumulativeOutputs,
    MLPBody,
    Network,
    SoftmaxOutputs,
    UserBody,
)
from .._models.scaling import Scaler, fit_scaler
from .._utils.blocks import row_blocks
from .._utils.checks import check_size
from .._utils.types import Array, Matrix
from .bodies import MLP, Layer, MonotoneTerm, Periodic
from .custom import instantiate, user_body
from .dates import fit_timeline
from .devices import CPU, seeded_globally
from .ensemble import build, store
from .heads import CumulativeHead
from .holdout import Rows
from .layout import entry_factors, fit_layout

# embedding_size="auto" gives each column 8 cosines, but all columns together at most 192, which
# bounds the time that wide tables take.
EMBEDDING_SIZE, MAX_EMBEDDED = 8, 192
# If that leaves under two cosines for each column, only the 48 most associated with y get any.
N_CHOSEN = 48
# With more inputs than this the gates start lower, or the first steps would overfit.
WIDE = 128
# The length of the vectors of rare categories and of sparse columns.
VECTOR_WIDTH = 16


class Recipe(NamedTuple):
    """What a new net is made of; the names are the estimators' parameters."""

    hidden_layer_sizes: tuple[int, ...]
    embedding_size: int | str
    n_members: int
    scale_inputs: bool


def create(
    recipe: Recipe,
    module: Callable[..., object] | None,
    module_params: Mapping[str, object] | None,
    head: SoftmaxOutputs | CumulativeOutputs,
    cutpoints: Array | None,
    encoding: Encoding,
    data: Rows,
    seed: int,
    *,
    signs: Array,
    decoys: bool,
    online: bool,
) -> Network:
    """Return an untrained net. With ``online``, these rows are only the first batch.

    ``signs`` are those of the columns' monotone effects, or 0.
    """
    X, y, weights = data
    layout = None
    if X.ndim == 2:
        layout = fit_layout(encoding, X, signs, built_in=module is None, online=online)
    scaler = _fit_scaler(layout, X, weights)
    monotone = _monotone(layout, signs) if signs.any() else None
    network = Network(
        n_members=recipe.n_members,
        layout=layout,
        scaler=scaler if recipe.scale_inputs else None,
        decoys=decoys,
        monotone=monotone,
        body=UserBody([], 0),
        head=head,
        weights={},
        seed=seed,
        recipe=recipe._asdict(),
    )
    if module is None:
        network = replace(network, body=_mlp_body(recipe, network, scaler, data))
    else:
        with seeded_globally(seed, CPU):
            members = [instantiate(module, module_params or {}) for _ in range(recipe.n_members)]
            body = user_body(members, network.inputs(X[:1])[0], scaled=recipe.scale_inputs)
        network = replace(network, body=body)
    net = build(network, torch.float64, CPU, share=True)
    rng = np.random.default_rng([seed, 0])
    for part in net.modules():
        if isinstance(part, Layer | MonotoneTerm):
            part.draw(rng)
        elif isinstance(part, Periodic):
            part.draw(rng, len(y))
    with torch.no_grad():
        if isinstance(net.body, MLP) and layout is not None:
            # A missing value has no effect until training has seen one.
            first = len(layout.numbers)
            [*net.body.layers, net.output][0].weight[:, first : first + len(layout.missing)] = 0
            assert net.body.log_gates is not None
            net.body.log_gates.fill_(
                -np.log(max(layout.n_inputs / WIDE, 1)) / (2 * net.body.gate_speed)
            )
        if isinstance(head, SoftmaxOutputs) and not online:
            # From the class shares, which a net that stops at once then keeps.
            totals = np.bincount(y, weights, head.n_classes)
            net.output.bias[..., : head.n_classes] += torch.tensor(net.head.outputs_for(totals, 1))
        if isinstance(net.head, CumulativeHead) and cutpoints is not None:
            net.output.bias[..., 0] -= net.head.start_near(cutpoints)
    return store(network, net)


def _fit_scaler(layout: Layout | None, X: Matrix, weights: Array | None) -> Scaler:
    if layout is not None and len(layout.numbers) < X.shape[1]:
        X = X[:, layout.dense[layout.numbers]]
    return fit_scaler(X, weights)


def _monotone(layout: Layout | None, signs: Array) -> Monotone:
    """Carry signs from the columns of X to the dense inputs, where the numbers stand first."""
    assert layout is not None
    of_numbers = signs[layout.dense[layout.numbers]]
    return Monotone(np.pad(of_numbers, (0, layout.n_inputs - len(of_numbers))))


def _mlp_body(recipe: Recipe, network: Network, scaler: Scaler, data: Rows) -> MLPBody:
    layout, monotone = network.layout, network.monotone
    assert layout is not None
    graded, size = np.flatnonzero(scaler.graded), recipe.embedding_size
    if monotone is not None:
        graded = np.setdiff1d(graded, monotone.columns)
    if isinstance(size, str):
        if 2 * len(graded) > MAX_EMBEDDED:
            graded = _most_telling(network, graded, data)
        size = min(EMBEDDING_SIZE, MAX_EMBEDDED // max(len(graded), 1))
    vectors = layout.n_vectors, VECTOR_WIDTH * bool(layout.n_vectors)
    body = MLPBody(layout.n_inputs, recipe.hidden_layer_sizes, graded, int(size), vectors, True)
    sizes = np.array(body.sizes, dtype=float)
    check_size(
        4 * recipe.n_members * (sizes[1:] @ sizes[:-1] + np.prod(vectors)),
        "Training this net",
        "Lower hidden_layer_sizes or n_members.",
    )
    return body


def _most_telling(network: Network, columns: Array, data: Rows) -> Array:
    """Return the `N_CHOSEN` inputs whose quantiles have the largest chi-squared with y."""
    X, y, _ = data
    rows = np.random.default_rng(0).permutation(len(y))[:5000]
    y, n_bins = np.unique(y[rows], return_inverse=True)[1], int(np.clip(len(rows) // 50, 2, 32))
    blocks = row_blocks(len(rows), 16 * X.shape[1])
    inputs = np.vstack([network.inputs(X[rows[block]])[:, columns] for block in blocks])
    scores, n_classes = [], y.max() + 1
    for column in inputs.T:
        bins = np.searchsorted(np.sort(column), column) * n_bins // len(y)
        counts = np.bincount(bins * n_classes + y, minlength=n_bins * n_classes)
        counts = counts.reshape(n_bins, n_classes)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(y)
        scores.append(((counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum())
    return np.sort(columns[np.argsort(scores, kind="stable")[-N_CHOSEN:]])


def extend(network: Network, data: Rows) -> Network:
    """Return the net with a longer timeline, and a scaling for columns that were constant."""
    (X, _, weights), layout, scaler = data, network.layout, network.scaler
    if scaler is not None and not scaler.factor.all():
        scaler = scaler.completed(_fit_scaler(layout, X, weights))
    if layout is not None and not layout.factors.all():
        found = entry_factors(X, layout.sparse)
        layout = layout._replace(factors=np.where(layout.factors > 0, layout.factors, found))
    if layout is not None and (timeline := layout.timeline) is not None:
        layout = layout._replace(timeline=fit_timeline(timeline.columns, layout.dates(X), timeline))
    return replace(network, layout=layout, scaler=scaler, support=None)
