"""An untrained net for a table, and fitting its inputs to further rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from .._data.encoding import Encoding
from .._data.target import Target
from .._models.layout import Layout
from .._models.monotone import Monotone
from .._models.net import NetParameters
from .._models.network import CumulativeOutputs, MLPBody, Network, SoftmaxOutputs, UserBody
from .._models.scaling import Scaler, fit_scaler
from .._utils.blocks import row_blocks
from .._utils.checks import check_size
from .._utils.fingerprints import fingerprint
from .._utils.types import Array, Matrix
from .bodies import MLP, Layer, MonotoneTerm, Periodic
from .custom import user_body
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
# With more inputs than this, the gates start at sqrt(WIDE / n_inputs), which holds the inputs'
# total variance constant. Otherwise the first steps would overfit.
WIDE = 128
# The length of the embeddings of rare categories and of sparse columns. It is a convention: longer
# ones can say more, and take more time and more rows.
VECTOR_WIDTH = 16
# hidden_layer_sizes="auto". For two classes, the wider layers gain about 1% in 1.5 times as long.
LAYERS, TWO_CLASS_LAYERS = (128, 64), (64, 32)
# The parameters that shape a net, besides the fields of its recipe and of its head.
SHAPING = [
    "module",
    "module_params",
    "cutpoint_init",
    "categorical_features",
    "text_features",
    "monotonic_cst",
]


class Task(NamedTuple):
    """What a net is to learn.

    Attributes
    ----------
    head, cutpoints : what the outputs mean, and the cutpoints to start from.
    payoff : None unless the net gambles.
    signs : of each column's monotone effect, or 0.
    valid : the user's validation rows, or None.
    groups : the codes of the rows that early stopping keeps together, or None.
    online : whether these rows are one batch of ``partial_fit``.
    """

    encoding: Encoding
    target: Target
    head: SoftmaxOutputs | CumulativeOutputs
    cutpoints: Array | None
    payoff: float | None
    signs: Array
    data: Rows
    valid: Rows | None
    groups: Array | None
    online: bool


def read_recipe(params: NetParameters, task: Task) -> dict[str, Any]:
    """Return the parameters that shape a net and are stored as they are, by name."""
    sizes = params.hidden_layer_sizes
    if isinstance(sizes, str):
        sizes = TWO_CLASS_LAYERS if len(task.target.totals) == 2 else LAYERS
    others = {key: getattr(params, key) for key in ("embedding_size", "n_members", "scale_inputs")}
    return {"hidden_layer_sizes": tuple(np.atleast_1d(sizes).tolist()), **others}


def create(params: NetParameters, task: Task, seed: int, *, decoys: bool) -> Network:
    """Return an untrained net."""
    (X, _, weights), built_in = task.data, params.module is None
    layout, monotone = None, None
    if X.ndim == 2:
        layout = fit_layout(task.encoding, X, task.signs, built_in=built_in, online=task.online)
        if task.signs.any():
            # The numbers stand first among the net's inputs.
            signs = task.signs[layout.number_columns]
            monotone = Monotone(np.pad(signs, (0, layout.n_inputs - len(signs))))
    scaler = _fit_scaler(layout, X, weights)
    network = Network(
        n_members=params.n_members,
        layout=layout,
        scaler=scaler if params.scale_inputs else None,
        decoys=decoys,
        monotone=monotone,
        body=UserBody([], 0),  # a placeholder, since the body is chosen from this record's inputs
        head=task.head,
        weights={},
        seed=seed,
        recipe=read_recipe(params, task),
    )
    if built_in:
        network = replace(network, body=_mlp_body(network, scaler, task.data))
    else:
        with seeded_globally(seed, CPU):
            network = replace(network, body=user_body(params, network.inputs(X[:1])[0]))
    shaping = sorted(vars(params).keys() & {*SHAPING, "order"})
    fingerprints = {name: fingerprint(vars(params)[name]) for name in shaping}
    return _with_weights(replace(network, fingerprints=fingerprints), task)


def _with_weights(network: Network, task: Task) -> Network:
    """Return the net with its initial weights."""
    (_, y, weights), layout = task.data, network.layout
    net = build(network, torch.float64, CPU, share=True)
    rng = np.random.default_rng([network.seed, 0])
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
            excess = max(layout.n_inputs / WIDE, 1)
            net.body.log_gates.fill_(-np.log(excess) / (2 * net.body.gate_speed))
        if isinstance(net.head, CumulativeHead) and task.cutpoints is not None:
            net.output.bias[..., 0] -= net.head.start_near(task.cutpoints)
        elif not task.online:
            # Start at the classes' shares, so that a net that stops at once predicts those.
            totals = np.bincount(y, weights, net.head.n_classes)
            net.output.bias[..., : len(totals)] += torch.tensor(net.head.outputs_for(totals, 1))
    return store(network, net)


def _fit_scaler(layout: Layout | None, X: Matrix, weights: Array | None) -> Scaler:
    if layout is not None and len(layout.numbers) < X.shape[1]:
        X = X[:, layout.number_columns]
    return fit_scaler(X, weights)


def _mlp_body(network: Network, scaler: Scaler, data: Rows) -> MLPBody:
    layout, monotone, recipe = network.layout, network.monotone, network.recipe
    assert layout is not None
    graded, size = np.flatnonzero(scaler.graded), recipe["embedding_size"]
    if monotone is not None:
        graded = np.setdiff1d(graded, monotone.columns)
    if isinstance(size, str):
        if 2 * len(graded) > MAX_EMBEDDED:
            graded = _most_telling(network, graded, data)
        size = min(EMBEDDING_SIZE, MAX_EMBEDDED // max(len(graded), 1))
    vectors = layout.n_vectors, VECTOR_WIDTH * bool(layout.n_vectors)
    body = MLPBody(layout.n_inputs, recipe["hidden_layer_sizes"], graded, int(size), vectors, True)
    sizes = np.array(body.sizes, dtype=float)
    check_size(
        4 * network.n_members * (sizes[1:] @ sizes[:-1] + np.prod(vectors)),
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
