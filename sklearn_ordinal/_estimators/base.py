"""The base of the estimators: it reads X and y, keeps one record, and predicts from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from .._data.codes import may_be_codes, other_reading, refuse_unnamed_codes
from .._data.dask import blank_row, gather, map_partitions
from .._data.encoding import Encoding
from .._data.features import Features, is_dask, refuse_dask
from .._data.labels import accuracy, check_order, distinct, positions, read_labels, tidy_labels
from .._data.order import Labelled
from .._data.pairing import check_pairing
from .._data.profile import fit_encoding
from .._data.target import Target, class_factors, weigh_levels
from .._data.weights import check_weights
from .._io.storage import Stored
from .._models.base import Distribution, FittedModel
from .._selective.decisions.costs import read_costs
from .._selective.decisions.kappa import kappa_cuts, moment_sums
from .._selective.decisions.outputs import Decisions, Outputs, Rule, partition_outputs
from .._selective.decisions.readout import Readout, Settings
from .._selective.rules.limits import Limits
from .._selective.rules.threshold import Threshold
from .._selective.wrapping.nested import OwnClassifier
from .._utils.blocks import stack_blocks, threads_if_large
from .._utils.checks import check_number
from .._utils.messages import warn
from .._utils.types import Array, ClassWeight, Columns, Costs, Matrix, TableLike, VectorLike
from ..exceptions import LabelOrderWarning

Record = TypeVar("Record", bound=FittedModel)

_NEEDS_COSTS = "confidence='cost' needs costs. Set them, or choose another confidence."


class Labels(NamedTuple):
    """The labels of some rows.

    Attributes
    ----------
    levels, totals : the distinct labels in their order, and the weight of each.
    directed : whether it is known which end of the order is high.
    ranks, weights : each row's position among the levels, and its weight.
    """

    levels: Array
    directed: bool
    totals: Array
    ranks: Array
    weights: Array | None


class Recorded:
    """A public fitted attribute, which reads a field of the estimator's record.

    A ``signed`` attribute would change if the order of the labels were reversed.
    """

    def __init__(self, field: str, *, signed: bool = False) -> None:
        self.field, self.signed, self.__doc__ = field, signed, None

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if "_model" not in vars(estimator):
            check_is_fitted(estimator)
        if self.signed:
            estimator._model.target.check_signs(self.name)
        return attrgetter(self.field)(estimator._model)

    def __set__(self, estimator: Any, value: object) -> None:
        if self.field not in {each.name for each in fields(estimator._model)}:
            raise AttributeError(
                f"{self.name} follows from the fit, and cannot be set. Change the parameters "
                "of the estimator, and fit it again."
            )
        estimator._model = replace(estimator._model, **{self.field: value})


class Classifier(ClassifierMixin, OwnClassifier, Stored, Generic[Record]):
    """A classifier that can say how confident it is. What it learns is in ``_model``.

    A mixin for the kind of label supplies ``_find_levels`` and ``_settings``.
    """

    categorical_features: Columns | None
    class_weight: ClassWeight | None
    costs: Costs | None
    threshold: float | str
    verbose: int

    _model: Record
    # None in a model that was stored before format 4.
    _limits: Limits | None = None
    # Hashes of some training rows, by which a wrapper refuses to calibrate on them. None on Dask.
    _remembered: Array | None = None
    _find_levels: Callable[[Array, Array | None, int, Labelled | None], tuple[Array, bool]]
    _may_be_misordered: Callable[[VectorLike, Target], bool]
    _settings: Callable[..., Settings]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _check_parameters(self) -> None:
        settings = self._settings(getattr(self, "payoff", None))
        if settings.confidence == "cost" and self.costs is None:
            raise ValueError(_NEEDS_COSTS)
        check_number("threshold", self.threshold, 0, 1, word="auto")
        check_number("verbose", self.verbose, 0, integer=True)

    @property
    def categories_(self) -> dict[str | int, Array]:
        """The values of each categorical column, by its name or, in an array, its position."""
        check_is_fitted(self)
        encoding = self._model.encoding
        return {encoding.name(j): values for j, values in encoding.categories.items()}

    def _fit_encoding(
        self, X: TableLike, *, allow_nd: bool = False, **options: Any
    ) -> tuple[Encoding, Matrix]:
        """Return the encoding and the encoded rows, having set scikit-learn's attributes."""
        refuse_dask(f"{type(self).__name__}.fit", X=X)
        table = Features(X, allow_nd=allow_nd)
        self.n_features_in_ = table.shape[1]
        if table.names is not None or "feature_names_in_" in vars(self):
            validate_data(self, table.source, skip_check_array=True)
        return fit_encoding(table, self.categorical_features, **options)

    def _read_layout(self, X: TableLike) -> Features:
        """Return new rows, having checked their columns' names and number."""
        encoding = self._model.encoding
        table = Features(X, allow_nd=len(encoding.row_shape) > 1)
        if (table.names, table.shape[1:]) != (encoding.names, encoding.row_shape):
            # scikit-learn's messages, which its users know.
            validate_data(self, table.source, reset=False, skip_check_array=True)
            encoding.check_layout(table)
        return table

    def _encode(self, X: TableLike) -> Matrix:
        """Return new rows as the fitted model takes them."""
        refuse_dask(f"{type(self).__name__}.fit", X=X)
        return self._model.encoding.transform(self._read_layout(X))

    def _read_target(
        self,
        encoding: Encoding,
        X: Matrix,
        y: VectorLike,
        sample_weight: VectorLike | None,
        known: tuple[Array, bool] | None = None,
    ) -> Labels:
        """Read the labels and weights of encoded rows. ``known`` is as from ``_find_levels``."""
        refuse_dask("With X in memory, fit", y=y, sample_weight=sample_weight)
        y, declared = read_labels(tidy_labels(y, known[0] if known else self._given_order()))
        if X.shape[0] != len(y):
            check_consistent_length(X, y)  # raises scikit-learn's usual error
        weights = check_weights(sample_weight, len(y))
        rows = Labelled(X, y, weights, tuple(encoding.categories))
        levels, directed = known or self._find_levels(distinct(y), declared, len(y), rows)
        ranks = positions(y, levels, "classes")
        return Labels(levels, directed, np.bincount(ranks, weights, len(levels)), ranks, weights)

    def _given_order(self) -> Array | None:
        order = getattr(self, "order", None)
        return None if order is None else check_order(order)

    def _weigh(
        self, levels: Array, directed: bool, totals: Array, *, keep_empty: bool = False
    ) -> Target:
        """Apply ``class_weight``, and decide which levels are modelled.

        A meta-estimator may have replaced the labels by codes. ``levels`` are then those codes, and
        ``names`` the labels of ``order``, to which the parameters refer.
        """
        order = self._given_order()
        names = levels if order is None else order
        # Fixed cutpoints give every level its interval, whether it occurs or not.
        fixed = not isinstance(getattr(self, "cutpoints", ""), str)
        if len(names) != len(levels) and (fixed or isinstance(self.class_weight, Mapping)):
            refuse_unnamed_codes("Fixed cutpoints" if fixed else "class_weight", levels, names)
        as_given = order is not None and np.array_equal(names, levels)
        has_gaps = as_given and not totals.all()
        doubt = other_reading(np.sort(levels[totals > 0]), levels) if has_gaps else ""
        if doubt and fixed and levels.min() > 0:
            warn(doubt.strip(), LabelOrderWarning)
        self._cost_table(levels)  # so that a wrong table fails before the fit, not after it
        factors = class_factors(self.class_weight, levels, totals, names)
        target = weigh_levels(levels, totals, factors, keep_empty=keep_empty or fixed, doubt=doubt)
        # With two string labels, signs follow classes_, as in scikit-learn's binary classifiers.
        withheld = not directed and (len(levels) > 2 or order is not None)
        return target._replace(directed=directed, signs_withheld=withheld)

    def _cost_table(self, levels: Array | None = None) -> Array | None:
        """Return ``costs`` as a (true, predicted) array over the levels, by default the fitted."""
        if self.costs is None:
            return None
        levels = self._model.target.levels if levels is None else levels
        if (names := self._given_order()) is None or not may_be_codes(levels, names):
            return read_costs(self.costs, levels)
        if len(names) != len(levels):
            refuse_unnamed_codes("costs", levels, names)
        return read_costs(self.costs, names)

    def _keep(self, model: Record, rows: Any = None) -> None:
        """Adopt a fitted model. ``rows`` are its training rows, or None if they came in batches."""
        self._model, self.classes_ = model, np.sort(model.target.levels)
        if getattr(self, "decision", "") != "kappa":
            return
        if rows is None:
            raise ValueError(
                "decision='kappa' learns its cuts from all rows, so partial_fit cannot use it. "
                "Call fit, or choose decision='median'."
            )
        self._model = replace(model, kappa_cuts=kappa_cuts(model.target, self._rank_sums(rows)))

    def _rank_sums(self, rows: Any) -> Array:
        """Return `moment_sums` for encoded rows with their labels and weights."""
        matrix, _, weights = rows
        (means,) = self._read_out(matrix, Settings("probability"), [Readout.mean_rank])
        return moment_sums(means, weights)

    @property
    def threshold_(self) -> float:
        """The confidence below which ``predict_with_reject`` rejects a row."""
        return self._threshold(self._fitted_settings())

    def _threshold(self, settings: Settings) -> float:
        if not isinstance(self.threshold, str):
            return self.threshold
        if self.threshold != "auto":
            check_number("threshold", self.threshold, 0, 1, word="auto")  # raises
        if settings.confidence not in ("probability", "kelly"):
            return 0.5
        # Kelly's gambler places no bet unless some label is likelier than 1 / payoff.
        payoff = getattr(self._model, "payoff", None)
        if payoff is not None and not isinstance(getattr(self, "payoff", None), str | None):
            return 1 / payoff
        # The likelier of two labels is never below 0.5, which would reject nothing.
        return 2 / 3 if len(self._model.target.totals) == 2 else 0.5

    def _fitted_settings(self) -> Settings:
        """Return the settings as they are now, for the model as it was fitted."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        settings = self._settings(getattr(self._model, "payoff", None), self._cost_table())
        if settings.confidence == "cost" and settings.costs is None:
            raise ValueError(_NEEDS_COSTS)
        cuts = self._model.kappa_cuts
        return settings if cuts is None else settings._replace(kappa_cuts=cuts)

    def _evaluate(
        self, matrix: Matrix, read: Callable[[Distribution], list[Array]], row_size: int
    ) -> list[Array]:
        """Read the model's distributions in blocks, given the numbers that a row takes up."""
        with threads_if_large(matrix.shape[0] * row_size):
            return stack_blocks(lambda X: read(self._model.distribution(X)), matrix, row_size)

    def _read_out(
        self,
        matrix: Matrix,
        settings: Settings,
        readers: Sequence[Callable[[Readout], Array]],
        by_level: bool = True,
    ) -> list[Array]:
        """Apply the readers to one evaluation. With ``by_level`` they hold all levels at once."""
        target = self._model.target

        def read(distribution: Distribution) -> list[Array]:
            readout = Readout(target, distribution, settings)
            return [reader(readout) for reader in readers]

        row_size = self._model.row_size + 4 * len(target.levels) * by_level
        return self._evaluate(matrix, read, row_size)

    def _predict(
        self, X: TableLike, reader: Callable[[Readout], Array], by_level: bool = True
    ) -> Array:
        """Return one result for all rows; on Dask, a lazy one."""
        settings = self._fitted_settings()
        if not is_dask(X):
            return self._read_out(self._encode(X), settings, [reader], by_level)[0]
        # Dask needs the result's dtype and shape, which a row of zeros gives.
        zeros = self._read_layout(blank_row(X)).matrix()
        if n_terms := len(self._model.encoding.term_sources):
            zeros = sparse.csr_array((1, zeros.shape[1] + n_terms))
        (blank,) = self._read_out(zeros, settings, [reader])
        lazy = map_partitions(lambda part: [self._predict(part, reader, by_level)], X, [blank[:0]])
        return lazy[0]

    def _judge(
        self, outputs: Outputs, encoding: Encoding, table: Any, matrix: Matrix, threshold: float
    ) -> Outputs:
        """Apply the rules of rejection to the outputs for these rows, as read and as encoded."""
        rules: list[Rule] = [Threshold.given(threshold)]
        if self._limits is None:
            return outputs.judge(rules, matrix)
        marked = encoding.mark_missing(table, matrix, self._limits.required)
        return outputs.judge([self._limits, *rules], marked)

    def _outputs(
        self, X: TableLike, *, proba: bool = False, threshold: float | None = None
    ) -> Outputs:
        """Return labels, confidences and rejections from one evaluation."""
        settings, encoding = self._fitted_settings(), self._model.encoding
        if is_dask(X):
            self._read_layout(blank_row(X))
            of_partition = partial(self._outputs, proba=proba, threshold=threshold)
            return partition_outputs(of_partition, X, self.classes_, proba=proba)
        readers = [Readout.codes, Readout.confidence] + [Readout.proba] * proba
        matrix = encoding.transform(table := self._read_layout(X))
        codes, confidence, *found = self._read_out(matrix, settings, readers)
        outputs = Outputs(self.classes_, codes, confidence, found[0] if proba else None)
        threshold = self._threshold(settings) if threshold is None else threshold
        return self._judge(outputs, encoding, table, matrix, threshold)

    def predict(self, X: TableLike) -> Array:
        """Predict a label for every row; this method never abstains.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        # The median needs no array over all levels, which may be very many.
        median = getattr(self, "decision", "") == "median" and self.costs is None
        return self._predict(X, Readout.labels, by_level=not median)

    def predict_proba(self, X: TableLike) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``, which is sorted; rows sum to 1.
        """
        return self._predict(X, Readout.proba)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Predict log-probabilities, which stay finite where probabilities underflow.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._predict(X, Readout.log_proba)

    def predict_confidence(self, X: TableLike) -> Array:
        """Return the confidence in each prediction, of the kind set by ``confidence``.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values in [0, 1]; 0 for a row unlike the training rows.
        """
        return self._outputs(X).confidence

    def predict_with_reject(self, X: TableLike, threshold: float | None = None) -> Decisions:
        """Predict labels, and mark the rows that are unfamiliar or less confident than a threshold.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        threshold : float in [0, 1], default=None
            None takes ``threshold_``.

        Returns
        -------
        Decisions
            The named tuple ``(labels, rejected)``.
        """
        return self._outputs(X, threshold=threshold).decisions

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Return the accuracy of ``predict``, also for labels such as 3.5.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        float
            The share of rows predicted exactly.
        """
        check_pairing(X, y, sample_weight)
        return accuracy(*gather(y, self.predict(X), sample_weight))
