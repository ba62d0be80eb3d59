"""What the two nets share: ``fit`` and ``partial_fit``.

torch is imported inside the methods, so that users of linear models never load it.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.features import check_features
from .._data.labels import distinct, positions, read_labels
from .._data.target import Target
from .._io.storage import atomic
from .._utils.checks import check_seed
from .._utils.messages import warn
from .._utils.progress import progress
from .._utils.types import Array, Matrix
from .base import Reading, refuse_many_classes
from .net_parameters import NetParameters


class NeuralClassifier(NetParameters):
    """A classifier that skorch trains."""

    history_: list[dict[str, Any]]
    payoff_: Any

    def _head(self, totals: Array) -> tuple[dict[str, Any], Array | None]:
        """Return the arguments of the net's head, and the cutpoints to start from."""
        raise NotImplementedError

    def _interpreter(self) -> Callable[[Array], Reading]:
        """Return the function that reads outputs shaped (members, rows, outputs)."""
        raise NotImplementedError

    def _store_net(self, state: dict[str, Any]) -> None:
        self._net = state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = self.module is not None
        return tags

    def _check_features(self, X: Matrix, *, reset: bool) -> Matrix:
        X = check_features(self, X, reset=reset, allow_nd=self.module is not None)
        if not reset and X.shape[1:] != self._net["row_shape"]:
            raise ValueError(
                f"The rows of X have shape {X.shape[1:]}, but the net was fitted on rows "
                f"of shape {self._net['row_shape']}."
            )
        return X

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Train the net. If this fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numeric features, in any units; with a ``module``, of any shape.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic(self):
            self._check_parameters()
            resume = self.warm_start and hasattr(self, "_net")
            X = self._check_features(X, reset=not resume)
            levels, ranks, weights, totals = self._read_target(X, y, sample_weight)
            target = self._weigh(levels, totals)
            if resume and not self._has_target(target):
                raise ValueError(
                    "warm_start=True needs the classes of the last fit. Set it to False, "
                    "or use partial_fit."
                )
            self._train(target, target.encode(X, ranks, weights), resume=resume, online=False)
        return self

    def partial_fit(
        self, X: Matrix, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train for one pass over these rows, holding none out.

        The first call sets the inputs' scaling, so it should get typical rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numeric features.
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
            resume = hasattr(self, "_net")
            X = self._check_features(X, reset=not resume)
            levels = self._levels if resume else None
            if classes is not None:
                named, declared = (
                    distinct(read_labels(classes, "classes")[0]),
                    read_labels(y)[1],
                )
                if levels is None:
                    # Declared, so they count as repeating however few rows there are.
                    levels = self._find_levels(named, declared, 2 * len(named))
                positions(named, levels, "the classes of the first call")
            levels, ranks, weights, totals = self._read_target(X, y, sample_weight, levels)
            target = self._weigh(levels, totals, keep_empty=True)
            if resume:
                positions(
                    levels[target.totals > 0],
                    levels[self._modelled],
                    "the fitted classes",
                )
                target = target._replace(
                    modelled=self._modelled, totals=target.totals[self._modelled]
                )
            # One batch says little about how rare a class is.
            target = target._replace(totals=target.totals + target.totals.mean())
            self._train(target, target.encode(X, ranks, weights), resume=resume, online=True)
        return self

    def _train(self, target: Target, data: Any, *, resume: bool, online: bool) -> None:
        from .._neural import training
        from .._neural.ensemble import find_device
        from .._neural.losses import Criterion

        refuse_many_classes(target.levels)
        if (device := find_device(self.device)) is None:
            raise ValueError(
                f"device={self.device!r} is not available on this machine. Use device='cpu'."
            )
        self._store_target(target)
        head, cutpoints = self._head(target.totals)
        X, y, weights = data
        if resume:
            state, history = self._net, self.history_
            self._check_same_net(head)
        else:
            seed = int(check_seed(self.random_state).randint(2**31 - 1))
            recipe = training.Recipe(
                **self._recipe(), module=self.module, module_params=self.module_params
            )
            state, history = (
                training.create(recipe, head, cutpoints, X, weights, seed),
                [],
            )
            self._made_with = self._recipe()

        batch_size, epochs, dropout = self._sized(len(y), online)
        schedule = training.Schedule(
            self.optimizer,
            self.lr,
            self.weight_decay,
            dropout,
            epochs,
            batch_size,
            self.validation_fraction if self.early_stopping and not online else 0.0,
            self.n_iter_no_change,
            self.callbacks,
            online,
        )
        warmup = (
            self.warmup_epochs if online else min(self.warmup_epochs, len(history) + epochs - 1)
        )
        criterion = Criterion(self.payoff_, self.likelihood_weight, self.hard_mining, warmup)
        with progress(0 if online else self.verbose, "epoch", epochs) as report:
            state, self.history_ = training.train(
                state, history, data, criterion, schedule, device, report
            )
        self._store_net(state)
        _warn_if_cut_short(self.history_[len(history) :], epochs)

    def _recipe(self) -> dict[str, Any]:
        return {
            "hidden_layer_sizes": tuple(np.atleast_1d(self.hidden_layer_sizes).tolist()),
            "embedding_size": self.embedding_size,
            "n_members": self.n_members,
            "scale_inputs": self.scale_inputs,
        }

    def _check_same_net(self, head: dict[str, Any]) -> None:
        before, now = (
            {**self._made_with, **self._net["head"]},
            {**self._recipe(), **head},
        )
        shown = {"gambles": "payoff", "ties": "cutpoints", "offset": "cutpoints"}
        changed = {
            shown.get(name, name) for name in now if not np.array_equal(before[name], now[name])
        }
        if changed:
            raise ValueError(
                f"{sorted(changed)} changed since the net was built, so its training cannot "
                "continue. Call fit with warm_start=False."
            )

    def _reader(self) -> tuple[Callable[[Matrix], Reading], int]:
        from .._neural.prediction import runner

        run, width = runner(self._net, self.device)
        interpret = self._interpreter()
        return lambda X: interpret(run(X)), width

    @property
    def module_(self) -> Any:
        """A copy of the trained torch module; ``module_.body.members`` are your own."""
        check_is_fitted(self)
        from .._neural.prediction import load

        return load(self._net, self.device)


def _warn_if_cut_short(history: list[dict[str, Any]], epochs: int) -> None:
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
