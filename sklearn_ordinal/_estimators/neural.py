"""What the two nets share: ``fit`` and ``partial_fit``.

torch is imported inside the methods, so that only training needs to load it.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.encoding import Encoding
from .._data.features import refuse_dask
from .._data.labels import distinct, positions, read_labels
from .._data.target import Target, refuse_many_classes
from .._data.weights import check_total_weight
from .._io.storage import atomic
from .._models.base import Distribution
from .._models.kelly import resolve_payoff
from .._models.net import NetModel
from .._models.network import CumulativeOutputs, Epochs, MLPBody, Network, SoftmaxOutputs
from .._selective.decisions.outputs import Decisions
from .._selective.decisions.readout import Readout
from .._utils import forks  # noqa: F401 (it must see forks from before the first fit)
from .._utils.blocks import BLOCK_SIZE, block_threads, stack_blocks
from .._utils.checks import check_seed
from .._utils.messages import warn
from .._utils.progress import progress
from .._utils.types import Array, Columns, Matrix, Seed, TableLike, VectorLike
from .net_callbacks import copy_callbacks
from .net_features import read_features
from .net_nested import NestedParameters
from .net_parameters import check_net_parameters, refuse_datasets, resolve_decoy_weight, sized
from .net_resume import check_same_net, check_same_order, fingerprints

if TYPE_CHECKING:
    from .._neural.ensemble import Ensemble
    from .._neural.holdout import Rows
    from .._neural.training import Schedule


class NeuralClassifier(NestedParameters[NetModel]):
    """A classifier that skorch trains."""

    history_: Epochs
    batch_size: int | str
    decoy_weight: float | str
    device: object
    dropout: float | str
    early_stopping: bool
    embedding_size: int | str
    hard_mining: float
    hidden_layer_sizes: int | Sequence[int]
    likelihood_weight: float
    lr: float
    max_epochs: int | str
    n_iter_no_change: int
    n_members: int
    optimizer: Callable[..., object] | None
    payoff: float | str | None
    random_state: Seed
    scale_inputs: bool
    text_features: Columns | None
    validation_fraction: float
    warm_start: bool
    warmup_epochs: int
    weight_decay: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = self.module is not None
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_net_parameters(self)

    def _head(self, totals: Array) -> tuple[SoftmaxOutputs | CumulativeOutputs, Array | None]:
        """Return what the net's outputs mean, and the cutpoints to start from."""
        raise NotImplementedError

    def _signs(self, encoding: Encoding) -> Array:
        """Return the sign of each column's monotone effect, or 0."""
        return np.zeros(encoding.row_shape[0], dtype=np.int8)

    def _record(
        self, network: Network, encoding: Encoding, target: Target, payoff: float | None
    ) -> NetModel:
        """Return the fitted model of a trained network."""
        raise NotImplementedError

    def _encode(self, X: TableLike) -> Matrix:
        refuse_datasets(X)
        return super()._encode(X)

    def _read_features(
        self, X: TableLike, *, resume: bool, online: bool
    ) -> tuple[Encoding, Matrix]:
        refuse_datasets(X)
        if resume:
            return self._model.encoding, self._encode(X)
        return read_features(self, X, online=online)

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: VectorLike | None = None,
        sample_weight_val: VectorLike | None = None,
    ) -> Self:
        """Train the net. If this fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers in any units, text, categories and dates, with or without missing
            values. With a ``module``, also an array of any shape.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative weights.
        X_val : {data frame, array-like, sparse matrix} of shape (n_val, n_features), default=None
            Rows for early stopping and calibration, such as the latest in time. Every member
            then trains on all of X. In a Pipeline, name it in ``transform_input``.
        y_val : array-like of shape (n_val,), default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their relative weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic(self):
            self._check_parameters()
            resume = self.warm_start and hasattr(self, "_model")
            encoding, matrix = self._read_features(X, resume=resume, online=False)
            levels, ranks, weights, totals = self._read_target(matrix, y, sample_weight)
            target = self._weigh(levels, totals)
            if resume and not target.same_levels(self._model.target):
                raise ValueError(
                    "warm_start=True needs the classes of the last fit, in the same order. Set "
                    "it to False, or use partial_fit."
                )
            data = target.encode(matrix, ranks, weights)
            valid = self._read_validation(encoding, target, X_val, y_val, sample_weight_val)
            self._train(encoding, target, data, valid, resume=resume, online=False)
        return self

    def _read_validation(
        self,
        encoding: Encoding,
        target: Target,
        X: TableLike | None,
        y: VectorLike | None,
        sample_weight: VectorLike | None,
    ) -> "Rows | None":
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("Validation rows need both X_val and y_val. Pass both, or neither.")
        if not self.early_stopping:
            raise ValueError(
                "X_val is for early stopping, which is off. Set early_stopping=True, or leave "
                "X_val out."
            )
        try:
            refuse_dask("fit", X_val=X)
            refuse_datasets(X)
            matrix = encoding.transform(X)
            _, ranks, weights, totals = self._read_target(matrix, y, sample_weight, target.levels)
            weighed = totals if target.factors is None else totals * target.factors
            positions(
                target.levels[weighed > 0], target.levels[target.modelled], "the classes of y"
            )
            check_total_weight(weighed.sum())
        except ValueError as error:
            raise ValueError(
                f"X_val and y_val must be rows like those of X and y. {error}"
            ) from None
        return target.encode(matrix, ranks, weights)

    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Train for one pass over these rows, holding none out.

        The first call sets the scaling and the categories, so it should get typical rows.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, as for ``fit``.
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like, default=None
            Every label that will occur. The first call needs it unless ``y``, its dtype
            or ``order`` has them all.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative weights within this call.

        Returns
        -------
        self
            The estimator.
        """
        with atomic(self):
            self._check_parameters()
            if isinstance(self.class_weight, str):
                raise ValueError(
                    "class_weight='balanced' needs all rows, so partial_fit cannot use it. "
                    "Pass a dict, for instance from sklearn.utils.compute_class_weight."
                )
            resume = hasattr(self, "_model")
            encoding, matrix = self._read_features(X, resume=resume, online=True)
            levels = self._model.target.levels if resume else None
            if resume:
                check_same_order(self, read_labels(y)[1])
            if classes is not None:
                named, declared = (
                    distinct(read_labels(classes, "classes")[0]),
                    read_labels(y)[1],
                )
                if levels is None:
                    # Declared, so they count as repeating however few rows there are.
                    levels = self._find_levels(named, declared, 2 * len(named))
                positions(named, levels, "the classes of the first call")
            levels, ranks, weights, totals = self._read_target(matrix, y, sample_weight, levels)
            target = self._weigh(levels, totals, keep_empty=True)
            if resume:
                positions(
                    levels[target.totals > 0],
                    levels[self._model.target.modelled],
                    "the fitted classes",
                )
                target = target._replace(
                    modelled=self._model.target.modelled,
                    totals=target.totals[self._model.target.modelled],
                )
            # One batch says little about how rare a class is.
            target = target._replace(totals=target.totals + target.totals.mean())
            data = target.encode(matrix, ranks, weights)
            self._train(encoding, target, data, None, resume=resume, online=True)
        return self

    def _train(
        self,
        encoding: Encoding,
        target: Target,
        data: "Rows",
        valid: "Rows | None",
        *,
        resume: bool,
        online: bool,
    ) -> None:
        from .._neural import creation, training
        from .._neural.dates import choose_memory
        from .._neural.devices import default_modes, find_device
        from .._neural.holdout import merge_copies
        from .._neural.losses import Criterion
        from .._neural.warm_start import starting_point

        refuse_many_classes(target.levels)
        if (device := find_device(self.device)) is None:
            raise ValueError(
                f"device={self.device!r} is not available on this machine. Use device='cpu'."
            )
        head, cutpoints = self._head(target.totals)
        gambles = isinstance(head, SoftmaxOutputs) or head.gambles
        payoff = (
            resolve_payoff(cast(float | str, self.payoff), len(target.totals)) if gambles else None
        )
        recipe = creation.Recipe(
            tuple(np.atleast_1d(self.hidden_layer_sizes).tolist()),
            self.embedding_size,
            self.n_members,
            self.scale_inputs,
        )
        before = self._model.network if resume else None
        signs = self._signs(encoding)
        decoy_weight = resolve_decoy_weight(self, before, bool(signs.any())) if gambles else 0.0
        if before is not None:
            check_same_net(self, recipe._asdict() | head._asdict(), decoys=decoy_weight > 0)
            before = creation.extend(before, encoding, data)
        if self.early_stopping and not online and valid is None:
            data = merge_copies(*data)
        history = self.history_ if resume else []
        if resume and not isinstance(self.random_state, Integral):
            seed = self._model.network.seed
        else:
            seed = int(check_seed(self.random_state).randint(2**31 - 1))
        schedule = self._schedule(len(data[1]), seed, online=online)

        def create() -> Network:
            parts = recipe, self.module, self.module_params, head, cutpoints, encoding, data, seed
            new = creation.create(*parts, signs=signs, decoys=decoy_weight > 0, online=online)
            return replace(new, fingerprints=fingerprints(self))

        def as_estimator(network: Network, epochs: Epochs) -> NeuralClassifier:
            snapshot = object.__new__(type(self))
            # A callback may hold a writer, which cannot be pickled.
            snapshot.__dict__.update(vars(self), callbacks=None, history_=epochs)
            snapshot._keep(self._record(network, encoding, target, payoff))
            return snapshot

        epochs = schedule.max_epochs
        with (
            default_modes(device, gradients=True),
            progress(0 if online else self.verbose, "epoch", epochs) as report,
        ):
            loss = payoff, payoff and float(self.likelihood_weight)
            network, untrained = starting_point(before, create, data, valid, loss, schedule, device)
            done = len(history) if untrained else 0
            warmup = done + self.warmup_epochs
            if not online:
                warmup = min(warmup, len(history) + epochs - 1)
            criterion = Criterion(
                payoff, self.likelihood_weight, self.hard_mining, warmup, decoy_weight
            )
            network, self.history_ = training.train(
                network, history, data, valid, criterion, schedule, device, report, as_estimator
            )
            model = self._record(network, encoding, target, payoff)
            self._keep(model if online else choose_memory(model, data))
        if not schedule.adaptive:
            _warn_if_cut_short(self.history_[len(history) :], epochs)

    def _schedule(self, n_rows: int, seed: int, *, online: bool) -> "Schedule":
        from .._neural.training import Schedule

        return Schedule(
            optimizer=self.optimizer,
            lr=self.lr,
            weight_decay=self.weight_decay,
            validation_fraction=self.validation_fraction * (self.early_stopping and not online),
            n_iter_no_change=self.n_iter_no_change,
            callbacks=list(copy_callbacks(self.callbacks or [])),
            online=online,
            seed=seed,
            adaptive=isinstance(self.max_epochs, str) and not online,
            **sized(self, n_rows, online)._asdict(),
        )

    def _read_outputs(self, raw: Array) -> dict[str, object]:
        """Read raw outputs for scoring callbacks, whose labels number the modelled levels."""
        target = self._model.target
        readout = Readout(
            target, self._model.from_outputs(raw), self._fitted_settings()._replace(costs=None)
        )
        ranks = positions(readout.labels(), target.levels[target.modelled])
        confidence = readout.confidence()
        return {
            "ranks": ranks,
            "proba": np.exp(readout.distribution.log_proba()),
            "confidence": confidence,
            "decisions": Decisions(ranks, ~(confidence >= self.threshold_)),
        }

    def _evaluate(
        self, matrix: Matrix, read: Callable[[Distribution], list[Array]], row_size: int
    ) -> list[Array]:
        model = self._model
        if isinstance(model.network.body, MLPBody) and str(self.device) == "cpu":
            # numpy takes its cosines on one thread, so the blocks share out the cores.
            large = matrix.shape[0] * model.row_size > 4 * BLOCK_SIZE
            with block_threads() if large else nullcontext():
                return super()._evaluate(matrix, read, row_size)
        from .._neural.prediction import forward_pass

        run = forward_pass(model.network, self.device)
        return stack_blocks(lambda block: read(model.distribution(block, run)), matrix, row_size)

    @property
    def text_features_(self) -> list[str | int]:
        """The columns that are read as words, by name or, in an array, position."""
        check_is_fitted(self)
        return [self._model.encoding.name(j) for j in self._model.encoding.words]

    @property
    def module_(self) -> "Ensemble":
        """A copy of the trained torch module; ``module_.body.members`` are your own."""
        check_is_fitted(self)
        from .._neural.prediction import load

        return load(self._model.network, self.device)


def _warn_if_cut_short(history: Epochs, epochs: int) -> None:
    """Warn if the last epochs each still removed 0.4% of the first one's error."""
    errors = [row["valid_error"] for row in history if "valid_error" in row]
    if len(errors) < epochs:
        return
    window = min(5, epochs - 1)
    if not window or min(errors[:-window]) - errors[-1] > 0.004 * window * abs(errors[0]):
        warn(
            f"The held-out error was still falling after {epochs} epochs, where training "
            "stopped and the last weights were kept. Raise max_epochs or lr.",
            ConvergenceWarning,
        )
