"""The net that training starts from: a new one, the last one, or what is of use in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from .._models.network import Network, Progress
from .._utils.blocks import row_blocks
from .._utils.fingerprints import fingerprint, unchanged
from .._utils.types import Array, Matrix
from .holdout import Rows
from .prediction import by_member, load
from .training import Schedule

# Rows that are enough to judge a net by.
SAMPLE = 500


def starting_point(
    trained: Network | None,
    create: Callable[[], Network],
    data: Rows,
    valid: Rows | None,
    loss: tuple[float | None, float | None],
    schedule: Schedule,
    device: torch.device,
) -> tuple[Network, bool]:
    """Return the net to train, and whether its reservation is untrained.

    ``loss`` is the payoff and the likelihood's weight. A warm start on the same task
    continues the last fit. On another task it begins a new schedule, and keeps only the
    weights that are of use there.
    """
    settings = schedule.optimizer, schedule.lr, schedule.weight_decay, schedule.validation_fraction
    task = None if schedule.online else fingerprint([data, loss, settings, *(valid or ())])
    begun = Progress(task=task, loss=fingerprint(loss))
    if trained is None:
        return replace(create(), progress=begun), True
    network, before = trained, trained.progress
    if schedule.online or unchanged(before.task, task):
        return replace(network, progress=before._replace(task=task)), False
    new, begun = create(), begun._replace(frozen=before.frozen)
    # Another loss may have left a net that is no worse than a new one, but learns more slowly.
    margin = 1.05 if begun.loss == before.loss else 0.95
    if not _is_good_start(network, new, data, device, margin):
        return replace(new, progress=begun), True
    if untrained := loss[0] is not None and begun.loss != before.loss:
        network = _with_new_reservation(network, new)
    return replace(network, progress=begun), untrained


def _is_good_start(
    trained: Network, new: Network, data: Rows, device: torch.device, margin: float
) -> bool:
    """Tell whether the trained net promises more on these rows than a new one.

    It does not if its scaling flattens a column, if it gives all rows the same answer,
    or if its loss is over ``margin`` times an untrained net's.
    """
    X, y, weights = data
    rows = np.random.default_rng(0).permutation(len(y))[:SAMPLE]
    rows = rows[row_blocks(len(rows), np.prod(X.shape[1:]) / 8)[0]]
    X, y, weights = X[rows], y[rows], None if weights is None else weights[rows]
    if _flattens(*(_numbers(network, X) for network in (trained, new))):
        return False
    known, guessed = (_log_shares(network, X, device) for network in (trained, new))
    if np.ptp(np.exp(known), axis=0).max() < 1e-3:
        return False
    loss, baseline = (
        -np.average(log_p[np.arange(len(y)), y], weights=weights) for log_p in (known, guessed)
    )
    return bool(loss < margin * baseline)


def _numbers(network: Network, X: Matrix) -> Array:
    """Return the scaled numbers, which stand first among the inputs."""
    return network.inputs(X)[:, : None if network.layout is None else len(network.layout.numbers)]


def _flattens(old: Array, new: Array) -> bool:
    """Tell whether the old scaling squeezes or clips a column that the new one resolves."""
    if old.shape != new.shape or not old.size:
        return old.shape != new.shape
    old, new = (x.reshape(-1, x.shape[1] if x.ndim == 2 else 1) for x in (old, new))
    old, new = old - old.mean(axis=0), new - new.mean(axis=0)
    old_size, new_size = np.linalg.norm(old, axis=0), np.linalg.norm(new, axis=0)
    bent = (old * new).sum(axis=0) < 0.93 * old_size * new_size
    return bool(((new_size > 1e-6) & (bent | (old_size < new_size / 5))).any())


@torch.no_grad()
def _log_shares(network: Network, X: Matrix, device: torch.device) -> Array:
    """Return the members' mean log-probabilities, of shape (n_rows, n_classes)."""
    net = load(network, device, share=True)
    blocks = (X[start : start + 128] for start in range(0, X.shape[0], 128))
    outputs = torch.cat([by_member(net, network, block) for block in blocks], dim=1)
    log_shares, _ = net.head.tempered(outputs[..., : net.head.n_outputs], net.temperature)
    return log_shares.mean(0).cpu().numpy()


def _with_new_reservation(trained: Network, new: Network) -> Network:
    """Return the net with an untrained reservation, since a full one gets no gradient."""
    weights, at = dict(trained.weights), -1 if trained.support is None else -2
    for name in ("output.weight", "output.bias"):
        weights[name] = weights[name].copy()
        weights[name][..., at] = new.weights[name][..., at]
    return replace(trained, weights=weights)
