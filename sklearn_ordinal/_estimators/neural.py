"""What the two nets share: ``fit`` and ``partial_fit``.

torch is imported inside the methods, so that only training needs to load it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.copies import read_groups, remember_rows
from .._data.encoding import Encoding
from .._data.features import Features, as_given, refuse_dask
from .._data.labels import check_order, distinct, positions, read_labels
from .._data.order import Labelled, class_scores, refuse_misfit
from .._data.pairing import check_pairing
from .._data.profile import Pooling
from .._data.target import Target, refuse_many_classes
from .._data.weights import check_total_weight
from .._io.storage import atomic
from .._models.base import Distribution
from .._models.kelly import resolve_payoff
from .._models.net import NetModel
from .._models.network import CumulativeOutputs, Epochs, MLPBody, SoftmaxOutputs
from .._selective.decisions.outputs import Decisions
from .._selective.decisions.readout import Readout
from .._selective.rules.limits import Spread, fit_limits, measure_spread
from .._utils.blocks import stack_blocks
from .._utils.checks import check_number, check_option
from .._utils.messages import listing
from .._utils.types import Array, Matrix, TableLike, VectorLike
from .torch_parameters import TorchParameters, copy_callbacks

if TYPE_CHECKING:
    from .._neural.ensemble import Ensemble
    from .._neural.holdout import Rows

# A user's module gets one dense input for each category and term, so fewer are kept for it.
# The limits are conventions that bound time and memory. A category needs two rows to generalise.
BUILT_IN = Pooling(min_rows=2, max_categories=10_000, max_terms=20_000)
FOR_A_MODULE = Pooling(min_rows=2, max_categories=100, max_terms=1000)


class NeuralClassifier(TorchParameters):
    """A classifier that skorch trains."""

    # It has only one meaning here, so metadata routing requests it by default.
    __metadata_request__fit: ClassVar = {"groups": True}

    history_: Epochs
    # The column statistics of all rows seen so far, so that more training can widen the limits.
    _spread: Spread | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = self.module is not None
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("n_members", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, integer=True)
        for name, low in (("max_epochs", 1), ("batch_size", 1), ("embedding_size", 0)):
            check_number(name, getattr(self, name), low, integer=True, word="auto")
        for name in ("weight_decay", "likelihood_weight", "hard_mining"):
            check_number(name, getattr(self, name), 0)
        for name in ("early_stopping", "scale_inputs", "warm_start"):
            check_option(name, getattr(self, name), (False, True))
        check_number("decoy_weight", self.decoy_weight, 0, word="auto")
        check_number("lr", self.lr, 0, closed="neither")
        check_number("dropout", self.dropout, 0, 1, closed="left", word="auto")
        check_number("validation_fraction", self.validation_fraction, 0, 1, closed="neither")
        check_number("warmup_epochs", self.warmup_epochs, 0, integer=True)
        sizes = np.atleast_1d(np.array(self.hidden_layer_sizes, dtype=object))
        widths = all(isinstance(n, Integral) and int(n) > 0 for n in sizes)
        widths |= sizes.tolist() == ["auto"] and isinstance(self.hidden_layer_sizes, str)
        self._require("hidden_layer_sizes", widths, "'auto' or a tuple of positive integers")
        optimizer = self.optimizer is None or callable(self.optimizer)
        self._require("optimizer", optimizer, "None or a class from torch.optim")
        callbacks = isinstance(self.callbacks, list | tuple | None)
        self._require("callbacks", callbacks, "None or a list of skorch callbacks")
        arguments = isinstance(self.module_params, Mapping | None)
        self._require("module_params", arguments, "None or a dict")
        used = self.module is not None or not self.module_params
        self._require("module_params", used, "None while module is None")

    def _require(self, name: str, valid: bool, allowed: str) -> None:
        if not valid:
            raise ValueError(f"{name} must be {allowed}; got {getattr(self, name)!r}.")

    def _head(self, totals: Array) -> tuple[SoftmaxOutputs | CumulativeOutputs, Array | None]:
        """Return what the net's outputs mean, and the cutpoints to start from."""
        raise NotImplementedError

    def _signs(self, encoding: Encoding) -> Array:
        """Return the sign of each column's monotone effect, or 0."""
        return np.zeros(encoding.row_shape[0], dtype=np.int8)

    def _read_layout(self, X: TableLike) -> Features:
        _refuse_datasets(X)
        return super()._read_layout(X)

    def _read_features(
        self, X: TableLike, *, resume: bool, online: bool
    ) -> tuple[Encoding, Matrix]:
        """Return the encoding and the encoded rows. With ``online``, X is only one batch."""
        _refuse_datasets(X)
        if resume:
            return self._model.encoding, self._encode(X)
        built_in, texts = self.module is None, self.text_features
        if not built_in and isinstance(texts, str) and texts == "auto":
            texts = None  # a module may expect a fixed number of inputs
        pooling = (BUILT_IN if built_in else FOR_A_MODULE)._replace(online=online)
        encoding, matrix = self._fit_encoding(
            X, allow_nd=not built_in, text_features=texts, pooling=pooling
        )
        if not matrix.shape[1]:
            raise ValueError("X has no columns. A net needs at least one.")
        if matrix.ndim > 2:
            # An image or a sequence has no column whose missing values the net could mark.
            encoding = replace(encoding, strict=True)
            return encoding, encoding.transform(matrix)
        return encoding, matrix

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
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
        groups : array-like of shape (n_samples,) or (n_samples, n_keys), default=None
            Names rows that resemble each other, such as one patient's visits. Early stopping
            holds out whole groups. Without it, duplicates are found from X.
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
            check_pairing(X, y, sample_weight, groups=groups)
            levels, directed, totals, ranks, weights = self._read_target(
                encoding, matrix, y, sample_weight
            )
            target = self._weigh(levels, directed, totals)
            if resume and not target.same_levels(self._model.target):
                raise ValueError(
                    "warm_start=True needs the classes of the last fit, in the same order. Set "
                    "it to False, or use partial_fit."
                )
            data = target.encode(matrix, ranks, weights)
            if self._may_be_misordered(y, target):
                rows = Labelled(*data, tuple(encoding.categories))
                scores = class_scores(rows, np.arange(len(target.totals)), curved=False)
                refuse_misfit(levels[target.modelled], scores)
            valid = self._read_validation(encoding, target, X_val, y_val, sample_weight_val)
            if groups is not None:  # less the rows without weight, as in the data
                groups = target.encode(read_groups(groups, len(ranks)), ranks, weights)[0]
            self._train(encoding, target, data, valid, groups, resume=resume, online=False)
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
            _refuse_datasets(X)
            matrix = encoding.transform(X)
            check_pairing(X, y, sample_weight)
            levels, _, totals, ranks, weights = self._read_target(
                encoding, matrix, y, sample_weight, (target.levels, True)
            )
            weighed = totals if target.factors is None else totals * target.factors
            positions(levels[weighed > 0], levels[target.modelled], "the classes of y")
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
            check_pairing(X, y, sample_weight)
            known = self._levels_of_batches(classes, matrix, y)
            levels, directed, totals, ranks, weights = self._read_target(
                encoding, matrix, y, sample_weight, known
            )
            target = self._weigh(levels, directed, totals, keep_empty=True)
            if resume:
                modelled = self._model.target.modelled
                positions(levels[target.totals > 0], levels[modelled], "the fitted classes")
                target = target._replace(modelled=modelled, totals=target.totals[modelled])
            # One batch says little about how rare a class is, so shrink halfway to equal shares.
            target = target._replace(totals=target.totals + target.totals.mean())
            data = target.encode(matrix, ranks, weights)
            self._train(encoding, target, data, None, None, resume=resume, online=True)
        return self

    def _levels_of_batches(
        self, classes: VectorLike | None, X: Matrix, y: VectorLike
    ) -> tuple[Array, bool] | None:
        """Return the levels of the first call, or of ``classes``, or None if y must show them."""
        (labels, declared), known = read_labels(y), None
        if hasattr(self, "_model"):
            known = self._model.target.levels, self._model.target.directed
        if known and not self._keeps_order(known[0], declared):
            raise ValueError(
                f"The labels' order changed since the net was built for {listing(known[0])}, so "
                "its training cannot continue. Set it back, or call fit with warm_start=False."
            )
        if classes is not None:
            named = distinct(read_labels(classes, "classes")[0])
            # Count two rows for each class, so that declared labels never look continuous.
            known = known or self._find_levels(named, declared, 2 * len(named), Labelled(X, labels))
            positions(named, known[0], "the classes of the first call")
        return known

    def _keeps_order(self, levels: Array, declared: Array | None) -> bool:
        """Tell whether ``order``, or the order that y's dtype declares, is the fitted one."""
        from .._neural.fit_net import has_changed

        changed = has_changed(self, self._model.network, "order")
        if (order := vars(self).get("order")) is not None:
            return not changed or check_order(order).tolist() == levels.tolist()
        if declared is None or "order" not in vars(self):
            return not changed or np.array_equal(levels, np.sort(levels))
        shared = levels[np.isin(levels, declared)]
        return shared.tolist() == declared[np.isin(declared, levels)].tolist()

    def _train(
        self,
        encoding: Encoding,
        target: Target,
        data: "Rows",
        valid: "Rows | None",
        groups: Array | None,
        *,
        resume: bool,
        online: bool,
    ) -> None:
        from .._neural.fit_net import Task, fit_net

        refuse_many_classes(target.levels)
        head, cutpoints = self._head(target.totals)
        gambles = isinstance(head, SoftmaxOutputs) or head.gambles
        payoff = resolve_payoff(self.payoff, len(target.totals)) if gambles else None
        signs, whole = self._signs(encoding), None if online else data
        task = Task(encoding, target, head, cutpoints, payoff, signs, data, valid, groups, online)

        def as_estimator(model: NetModel, epochs: Epochs) -> NeuralClassifier:
            snapshot = object.__new__(type(self))
            # A callback may hold a writer, which cannot be pickled.
            snapshot.__dict__.update(vars(self), callbacks=None, history_=epochs)
            snapshot._keep(model, whole)
            return snapshot

        spread = measure_spread(encoding, data[0])
        self._spread = spread.merge(self._spread) if resume and self._spread else spread
        self._limits = fit_limits(encoding, self._spread)
        self._remembered = remember_rows(data[0])
        before, history = (self._model.network, self.history_) if resume else (None, [])
        callbacks = list(copy_callbacks(self.callbacks or []))
        model, self.history_ = fit_net(self, task, callbacks, before, history, as_estimator)
        self._keep(model, whole)

    def _read_outputs(self, raw: Array) -> dict[str, object]:
        """Read raw outputs for scoring callbacks, whose labels number the modelled levels."""
        target, settings = self._model.target, self._fitted_settings()._replace(costs=None)
        readout = Readout(target, self._model.from_outputs(raw), settings)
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
            return super()._evaluate(matrix, read, row_size)
        from .._neural.ensemble import forward_pass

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
        from .._neural.ensemble import load

        return load(self._model.network, self.device)


def _refuse_datasets(X: object) -> None:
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
