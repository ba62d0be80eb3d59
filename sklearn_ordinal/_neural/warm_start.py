"""The net that a warm start begins from: the last one, or what is of use in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from .._models.network import Network, Progress
from .._utils.blocks import row_blocks
from .._utils.fingerprints import unchanged
from .._utils.messages import listing, warn
from .._utils.types import Array, Matrix
from ..exceptions import FeatureWarning
from .creation import Task
from .ensemble import by_member, load
from .holdout import Rows

# The number of rows on which a trained net and its scaling are checked before training resumes.
# It keeps the check cheap beside an epoch, and is enough to show a gross misfit.
SAMPLE = 500
# A column is rescaled if, on the new rows, its old scaled values correlate under 0.93 with freshly
# scaled ones (they are clipped), or have under a fifth of their spread (they are squeezed).
# Both are conventions: stricter ones would catch milder drift, and disturb more trained weights.
MIN_CORRELATION, MIN_SPREAD = 0.93, 0.2


def warm_start(
    network: Network,
    begun: Progress,
    create: Callable[[], Network],
    task: Task,
    device: torch.device,
) -> tuple[Network, bool]:
    """Return the net to train, and whether its reservation is untrained.

    ``begun`` is the progress of a new net on this task. ``partial_fit``, which has no task, and
    a warm start on the same task continue the last fit. On another task it begins a new
    schedule, and warns of whatever it cannot keep.
    """
    before = network.progress
    if begun.task is None or unchanged(before.task, begun.task):
        return replace(network, progress=before._replace(task=begun.task)), False
    new, begun = create(), begun._replace(frozen=before.frozen)
    X, y, weights = task.data
    rows = np.random.default_rng(0).permutation(len(y))[:SAMPLE]
    rows = rows[row_blocks(len(rows), np.prod(X.shape[1:]) / 8)[0]]
    sample = X[rows], y[rows], None if weights is None else weights[rows]
    network, same_loss = _rescaled(network, new, sample[0]), begun.loss == before.loss
    if fault := _fault(network, new, sample, device, same_loss=same_loss):
        warn(
            f"warm_start=True, but the trained net {fault}, so training began from new weights. "
            "Check X and y, or set warm_start=False.",
            ConvergenceWarning,
        )
        return replace(new, progress=begun), True
    if untrained := task.payoff is not None and not same_loss:
        network = _with_new_reservation(network, new)
    return replace(network, progress=begun), untrained


def _rescaled(trained: Network, new: Network, X: Matrix) -> Network:
    """Return the net with the new scaling for columns that its own squeezes or clips.

    That happens when a column's units change, or a running number leaves its first range.
    """
    layout, scaler = trained.layout, trained.scaler
    if scaler is None or new.scaler is None or not 0 < len(scaler.centre) == len(new.scaler.centre):
        return trained
    if layout is not None:
        X = layout.dense_columns(X)[:, layout.numbers]
    old, now = (each(X).reshape(-1, len(scaler.centre)) for each in (scaler, new.scaler))
    old, now = old - old.mean(axis=0), now - now.mean(axis=0)
    old_size, new_size = np.linalg.norm(old, axis=0), np.linalg.norm(now, axis=0)
    clipped = (old * now).sum(axis=0) < MIN_CORRELATION * old_size * new_size
    stale = (new_size > 1e-6) & (clipped | (old_size < MIN_SPREAD * new_size))
    if not stale.any():
        return trained
    where = f"the columns at {listing(layout.number_columns[stale])}" if layout else "X"
    warn(
        f"The values of {where} have another range than in the last fit, so the warm start "
        "scales them anew. Check their units, or set warm_start=False.",
        FeatureWarning,
    )
    forgetful = scaler._replace(factor=np.where(stale, 0, scaler.factor))
    return replace(trained, scaler=forgetful.completed(new.scaler))


def _fault(
    trained: Network, new: Network, data: Rows, device: torch.device, *, same_loss: bool
) -> str:
    """Say why the trained net is a worse start on these rows than the new one, if it is."""
    X, y, weights = data
    known, guessed = (_log_shares(network, X, device) for network in (trained, new))
    # Units that a high learning rate has killed get no gradient, and never recover.
    if np.ptp(known, axis=0).max() < 1e-6 < np.ptp(guessed, axis=0).max():
        return "gives all rows the same answer"
    excess = (guessed - known)[np.arange(len(y)), y] * (1 if weights is None else weights)
    chance = 2 * excess.std() / np.sqrt(len(y))
    if excess.mean() > chance:
        return "predicts these rows clearly worse than an untrained one"
    # A low payoff can leave a net that has learnt only to abstain, and then learns slowly.
    if not same_loss and excess.mean() > -chance:
        return "had another loss, and predicts no better than an untrained one"
    return ""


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
    weights, at = dict(trained.weights), -1 - trained.decoys
    for name in ("output.weight", "output.bias"):
        weights[name] = weights[name].copy()
        weights[name][..., at] = new.weights[name][..., at]
    return replace(trained, weights=weights)
