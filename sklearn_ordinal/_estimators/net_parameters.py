"""The parameters that the two nets share: their checks, and what "auto" means."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from .._data.features import as_given
from .._models.network import Network
from .._utils.checks import check_number, check_option

if TYPE_CHECKING:
    from .neural import NeuralClassifier

DECOY_WEIGHT = 0.3


def check_net_parameters(net: "NeuralClassifier") -> None:
    """Raise for the first of the estimator's shared parameters that is wrong."""
    for name in ("n_members", "n_iter_no_change"):
        check_number(name, getattr(net, name), 1, integer=True)
    for name, low in (("max_epochs", 1), ("batch_size", 1), ("embedding_size", 0)):
        check_number(name, getattr(net, name), low, integer=True, word="auto")
    for name in ("weight_decay", "likelihood_weight", "hard_mining"):
        check_number(name, getattr(net, name), 0)
    for name in ("early_stopping", "scale_inputs", "warm_start"):
        check_option(name, getattr(net, name), (False, True))
    check_number("decoy_weight", net.decoy_weight, 0, word="auto")
    check_number("lr", net.lr, 0, closed="neither")
    check_number("dropout", net.dropout, 0, 1, closed="left", word="auto")
    check_number("validation_fraction", net.validation_fraction, 0, 1, closed="neither")
    check_number("warmup_epochs", net.warmup_epochs, 0, integer=True)
    sizes = np.atleast_1d(np.array(net.hidden_layer_sizes, dtype=object))
    for name, valid, allowed in (
        (
            "hidden_layer_sizes",
            all(isinstance(n, Integral) and int(n) > 0 for n in sizes),
            "a tuple of positive integers",
        ),
        (
            "optimizer",
            net.optimizer is None or callable(net.optimizer),
            "None or a class from torch.optim",
        ),
        (
            "callbacks",
            isinstance(net.callbacks, list | tuple | None),
            "None or a list of skorch callbacks",
        ),
        (
            "module_params",
            isinstance(net.module_params, Mapping | None),
            "None or a dict",
        ),
        (
            "module_params",
            net.module is not None or not net.module_params,
            "None while module is None",
        ),
    ):
        if not valid:
            raise ValueError(f"{name} must be {allowed}; got {getattr(net, name)!r}.")


def refuse_datasets(X: object) -> None:
    """Raise for the inputs that skorch takes and these nets do not."""
    X = as_given(X)
    of_torch = any(kind.__module__.startswith("torch.utils.data") for kind in type(X).__mro__)
    # scipy's dok format is a dict too.
    if of_torch or (isinstance(X, Mapping) and not sparse.issparse(X)):
        raise ValueError(
            f"X is a {type(X).__name__}, but the nets take one data frame or array, which may "
            "be a numpy.memmap. For a Dataset, a DataLoader or a dict of inputs, train in a loop "
            "of your own with sklearn_ordinal.nn.OrdinalHead or GamblersLoss."
        )


def resolve_decoy_weight(net: "NeuralClassifier", trained: Network | None, monotone: bool) -> float:
    """Return a gambling net's ``decoy_weight``. "auto" continues as training began."""
    if monotone:
        if net.decoy_weight not in ("auto", 0):
            raise ValueError(
                "decoy_weight flattens the probabilities of rows with far values, which "
                "monotonic_cst forbids. Leave it at 'auto', and reject unfamiliar rows with "
                "TunedRejectClassifier(novelty='auto')."
            )
        return 0.0
    if not isinstance(net.decoy_weight, str):
        return float(net.decoy_weight)
    return DECOY_WEIGHT * (net.module is None if trained is None else trained.support is not None)


class Sizes(NamedTuple):
    """What "auto" means for one table. ``growth`` is the batch's size over the usual one."""

    batch_size: int
    max_epochs: int
    dropout: float
    growth: float


def sized(net: "NeuralClassifier", n_rows: int, online: bool) -> Sizes:
    """Return the sizes for this table."""
    batch_size, epochs, growth = net.batch_size, 1 if online else net.max_epochs, 1.0
    # The built-in layers, under Shampoo, get as far in fewer and larger steps.
    brisk = isinstance(epochs, str) and net.module is None and net.optimizer is None
    brisk &= isinstance(batch_size, str)
    if isinstance(batch_size, str):
        usual = batch_size = int(np.clip(n_rows // 100, 128, 1024))
        if brisk:
            batch_size = int(np.clip(min(n_rows / 30, 3.5 * n_rows**0.5), usual, 1024))
        growth = batch_size / usual
    if isinstance(epochs, str):
        # Small tables need more passes to take enough steps, and huge ones need fewer.
        fewest = np.clip(4_000_000 // n_rows, 8, 18 if brisk else 24)
        epochs = int(np.clip(120_000 // n_rows, fewest, 100))
    dropout = min(0.07, 1000 / n_rows) if isinstance(net.dropout, str) else net.dropout
    return Sizes(batch_size, epochs, dropout, growth)
