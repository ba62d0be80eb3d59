"""What the two nets share: their parameters, ``fit`` and ``partial_fit``.

torch is imported inside the methods, so that users of linear models never load it.
"""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._labels import distinct, positions, read_labels
from .._progress import progress
from .._storage import atomic
from .._target import Target
from .._validation import (
    Array,
    Matrix,
    check_features,
    check_number,
    check_option,
    check_seed,
)
from .base import Classifier, Reading, refuse_many_classes

_MODULE = "module__"


class NeuralClassifier(Classifier):
    """A classifier that skorch trains."""

    batch_size: Any
    callbacks: Any
    device: Any
    dropout: float
    early_stopping: bool
    embedding_size: Any
    hard_mining: float
    hidden_layer_sizes: Any
    history_: list[dict[str, Any]]
    likelihood_weight: float
    lr: float
    max_epochs: Any
    module: Any
    module_params: Any
    n_iter_no_change: int
    n_members: int
    optimizer: Any
    payoff_: Any
    random_state: Any
    scale_inputs: bool
    validation_fraction: float
    warmup_epochs: int
    weight_decay: float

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

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.module is not None:
            from .._neural.custom import on_cpu

            state["module"] = on_cpu(self.module)
        return state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with those of ``module_params`` as ``module__name``.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the module's.

        Returns
        -------
        dict
            Names and values.
        """
        params = super().get_params(deep)
        if deep and isinstance(self.module_params, Mapping):
            params.update({_MODULE + name: value for name, value in self.module_params.items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; ``module__name`` sets an entry of ``module_params``.

        Parameters
        ----------
        **params : dict
            Names and values.

        Returns
        -------
        self
            The estimator.
        """
        nested = {
            name.removeprefix(_MODULE): params.pop(name)
            for name in list(params)
            if name.startswith(_MODULE)
        }
        super().set_params(**params)
        if nested:
            self.module_params = {**(self.module_params or {}), **nested}
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("n_members", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, integer=True)
        for name, low in (("max_epochs", 1), ("batch_size", 1), ("embedding_size", 0)):
            check_number(name, getattr(self, name), low, integer=True, word="auto")
        for name in ("weight_decay", "likelihood_weight", "hard_mining"):
            check_number(name, getattr(self, name), 0)
        for name in ("early_stopping", "scale_inputs"):
            check_option(name, getattr(self, name), (False, True))
        check_number("lr", self.lr, 0, closed="neither")
        check_number("dropout", self.dropout, 0, 1, closed="left")
        check_number("validation_fraction", self.validation_fraction, 0, 1, closed="neither")
        check_number("warmup_epochs", self.warmup_epochs, 0, integer=True)
        sizes = np.atleast_1d(np.array(self.hidden_layer_sizes, dtype=object))
        for name, valid, allowed in (
            (
                "hidden_layer_sizes",
                all(isinstance(n, Integral) and int(n) > 0 for n in sizes),
                "a tuple of positive integers",
            ),
            (
                "optimizer",
                self.optimizer is None or callable(self.optimizer),
                "None or a class from torch.optim",
            ),
            (
                "callbacks",
                isinstance(self.callbacks, list | tuple | None),
                "None or a list of skorch callbacks",
            ),
            (
                "module_params",
                isinstance(self.module_params, Mapping | None),
                "None or a dict",
            ),
            (
                "module_params",
                self.module is not None or not self.module_params,
                "None while module is None",
            ),
        ):
            if not valid:
                raise ValueError(f"{name} must be {allowed}; got {getattr(self, name)!r}.")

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

        batch_size, epochs = self._budget(len(y), online)
        schedule = training.Schedule(
            self.optimizer,
            self.lr,
            self.weight_decay,
            self.dropout,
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

    def _budget(self, n_rows: int, online: bool) -> tuple[int, int]:
        """Return the batch size and the number of epochs."""
        batch_size, epochs = self.batch_size, 1 if online else self.max_epochs
        if isinstance(batch_size, str):
            batch_size = int(np.clip(n_rows // 100, 128, 1024))
        if isinstance(epochs, str):
            # Small tables need more passes to take enough steps.
            epochs = int(np.clip(180_000 // n_rows, 36, 100))
        return batch_size, epochs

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
        warnings.warn(
            f"The held-out error was still falling after {epochs} epochs, where training "
            "stopped and the last weights were kept. Raise max_epochs or lr.",
            ConvergenceWarning,
            stacklevel=4,
        )
