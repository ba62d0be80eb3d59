"""The meta-estimator that tunes or certifies the threshold of rejection."""

from typing import Any

import numpy as np

from .._data.dask import gather
from .._data.labels import positions, read_labels
from .._selective.decisions.costs import row_costs
from .._selective.decisions.order import fitted_order, model_order
from .._selective.decisions.outputs import falls_short
from .._selective.decisions.reject import Decisions, check_marker
from .._selective.novelty.guard import Guard, check_novelty, fit_guard
from .._selective.thresholds.targets import HeldOut
from .._selective.thresholds.tuning import Goal, tune
from .._utils.checks import check_number
from .._utils.types import Array, Matrix
from ..metrics._losses import row_losses
from .held_out import HeldOutClassifier, Sample

DEFAULT_COVERAGE = 0.9


class TunedRejectClassifier(HeldOutClassifier):
    """Sets the threshold of rejection for a coverage, a promised error rate, or least cost.

    With ``max_risk``, the error rate among the answered rows of the population is at
    most that, with probability ``1 - delta`` over the draw of the held-out rows. This
    holds at any sample size, provided that those rows are independent, drawn as new
    rows will be, and were not used to fit or choose the estimator.

    Parameters
    ----------
    estimator : classifier
        One of this package, any with ``predict_proba``, or a Pipeline or search that
        ends in one. A ``FrozenEstimator`` is not fitted, and all rows then calibrate,
        unless ``novelty`` needs some.
    coverage : float in (0, 1], default=None
        The share of new rows to answer; more if confidences are tied. It is 0.9 if
        ``max_risk`` and ``review_cost`` are None too.
    max_risk : float in (0, 1), default=None
        The error rate to promise, at the most coverage that can be certified.
    review_cost : float, default=None
        The cost of a rejected row; the threshold then has the least total cost on the
        held-out rows. An answer costs what the estimator's ``costs`` say, or 1 if wrong.
    delta : float in (0, 1), default=0.05
        The probability that ``risk_bound_`` fails.
    tolerance : int, default=0
        A prediction is an error if it is off by more than this many ranks.
    per_class : bool, default=False
        Set one threshold for each predicted class, so that the promise holds for all of
        them at once.
    by : str, int or list of those, default=None
        Columns of X, by name or position. Each of their values gets a threshold, so that
        the promise holds for all at once. A segment that is too small, or new, is
        rejected with a warning.
    novelty : "auto", detector or None, default=None
        Also reject rows unlike the training rows. "auto" fits a Gaussian mixture to the
        raw table; a detector has ``score_samples``, higher for ordinary rows. The promise
        and ``coverage`` count this guard and the threshold together.
    novelty_rate : float in (0, 1), default=0.01
        The share of ordinary rows that the guard may turn away, on average.
    reject_label : scalar, default=None
        If set, ``predict`` returns it for rejected rows. It can be set after fitting.
    cv : float or splitter, default=0.25
        The share of rows to hold out, or a splitter whose last split is used.
    order : array-like, default=None
        The labels from lowest to highest, for ``tolerance``. An estimator of this package
        that has no ``order`` is fitted with this one.
    random_state : int, RandomState instance or None, default=None
        Seeds the split.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    threshold_ : float or ndarray
        Rows less confident are rejected. Infinite where nothing could be certified. It has
        an axis for ``segments_`` with ``by``, then one for ``classes_`` with ``per_class``.
    coverage_, risk_ : float
        The share of held-out rows answered, and the error rate among those.
    risk_bound_ : float
        A bound on the true risk: ``max_risk`` if certified, or else one that allows for
        how the threshold was chosen. NaN, like ``risk_``, if no row is answered.
    unfamiliar_share_ : float
        The share of held-out rows that the guard turned away.
    segments_ : list
        With ``by``, its distinct values: tuples for several columns, None for a gap.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    order_ : ndarray of shape (n_classes,)
        Their order, if it is known.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_ordinal import TunedRejectClassifier
    >>> X, y = make_classification(20_000, class_sep=1.5, random_state=0)
    >>> model = TunedRejectClassifier(LogisticRegression(), max_risk=0.05, random_state=0)
    >>> labels, rejected = model.fit(X[::2], y[::2]).predict_with_reject(X[1::2])
    >>> bool((labels != y[1::2])[~rejected].mean() < 0.05)
    True
    """

    _guard: Guard | None = None

    def __init__(
        self,
        estimator: Any,
        *,
        coverage: float | None = None,
        max_risk: float | None = None,
        review_cost: float | None = None,
        delta: float = 0.05,
        tolerance: int = 0,
        per_class: bool = False,
        by: Any = None,
        novelty: Any = None,
        novelty_rate: float = 0.01,
        reject_label: Any = None,
        cv: Any = 0.25,
        order: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.max_risk = max_risk
        self.review_cost = review_cost
        self.delta = delta
        self.tolerance = tolerance
        self.per_class = per_class
        self.by = by
        self.novelty = novelty
        self.novelty_rate = novelty_rate
        self.reject_label = reject_label
        self.cv = cv
        self.order = order
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        goals = {name: getattr(self, name) for name in ("coverage", "max_risk", "review_cost")}
        given = [name for name, value in goals.items() if value is not None]
        if len(given) > 1:
            first, second = given[:2]
            raise ValueError(
                f"Set {first} or {second}, not both; got {goals[first]!r} and {goals[second]!r}."
            )
        if self.coverage is not None:
            check_number("coverage", self.coverage, 0, 1, closed="right")
        if self.max_risk is not None:
            check_number("max_risk", self.max_risk, 0, 1, closed="neither")
        if self.review_cost is not None:
            check_number("review_cost", self.review_cost, 0)
        check_number("delta", self.delta, 0, 1, closed="neither")
        check_number("tolerance", self.tolerance, 0, integer=True)
        check_novelty(self.novelty)
        check_number("novelty_rate", self.novelty_rate, 0, 1, closed="neither")

    def _has_guard(self) -> bool:
        return self.novelty is not None

    def _calibrate(self, train: Sample | None, held: Sample, rng: np.random.RandomState) -> None:
        if self.reject_label is not None:
            check_marker(self.reject_label, self.classes_)
        if self.tolerance or self.order is not None or fitted_order(self) is not None:
            self.order_ = model_order(self, held.y, self.order)
        self._guard = None
        if self._has_guard() and train is not None:
            detector = None if isinstance(self.novelty, str) else self._copies.clone(self.novelty)
            self._guard = fit_guard(detector, self, train.X, train.groups, self.novelty_rate, rng)
        labels, confidence, unfamiliar = self._predict(held.X, "labels", "confidence", "unfamiliar")
        order = getattr(self, "order_", None)
        errors = row_losses(held.y, labels, None, "zero_one", self.tolerance, order)[0]
        costs = None if self.review_cost is None else row_costs(self, held.y, labels)
        costs = errors if costs is None else costs
        rows = HeldOut(np.where(unfamiliar, np.nan, confidence), errors, costs, held.groups)
        cells = self._cells(held.segments, labels, self.per_class)
        goal = Goal(self.coverage or DEFAULT_COVERAGE, self.max_risk, self.review_cost, self.delta)
        segments = getattr(self, "segments_", None)
        classes = self.classes_.tolist() if self.per_class else None
        thresholds, self.risk_bound_ = tune(rows, cells, segments, classes, goal, rng)
        self.threshold_ = thresholds if thresholds.ndim else float(thresholds)
        answered = rows.confidence >= thresholds.ravel()[cells]
        self.coverage_, self.unfamiliar_share_ = float(answered.mean()), float(unfamiliar.mean())
        self.risk_ = float(errors[answered].mean()) if answered.any() else np.nan

    def _cells(self, segments: Any, labels: Array | None, per_class: bool) -> Any:
        """Return each row's place in the flattened ``threshold_``; below 0 for a new segment."""
        if not per_class:
            return segments
        classes = read_labels(self.classes_)[0]
        return segments * len(classes) + positions(read_labels(labels)[0], classes)

    def _predict(self, X: Matrix, *names: str, threshold: float | None = None) -> tuple[Array, ...]:
        """Return `predict_outputs` under the guard and ``threshold_``, or also the "cell"."""
        if set(names) <= {"labels", "proba"}:
            return super()._predict(X, *names)
        deciding = threshold is None and bool({"rejected", "cell"} & set(names))
        per_class = np.ndim(vars(self).get("threshold_", 0)) > (self._segments is not None)
        needed = ["confidence", "unfamiliar", *({"labels", "proba"} & set(names))]
        needed += ["labels"] if deciding and per_class and "labels" not in names else []
        outputs = super()._predict(X, *needed)
        found = dict(zip(needed, gather(*outputs) if per_class else outputs, strict=True))
        if self._guard is not None:
            self._refuse_dask(X, "novelty")
            found["unfamiliar"] = found["unfamiliar"] | self._guard.turns_away(X)
            found["confidence"] = np.where(found["unfamiliar"], 0.0, found["confidence"])
        if deciding:
            segments = self._find_segments(X, "their rows are rejected")
            found["cell"] = cells = self._cells(segments, found.get("labels"), per_class)
            bars = np.where(np.less(cells, 0), np.inf, np.ravel(self.threshold_)[cells])
            found["rejected"] = ~(found["confidence"] >= bars) | found["unfamiliar"]
        elif threshold is not None:
            found["rejected"] = falls_short(found["confidence"], threshold) | found["unfamiliar"]
        return tuple(found[name] for name in names)

    def predict_confidence(self, X: Matrix) -> Array:
        """Return the estimator's confidence in each prediction.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values in [0, 1]; 0 for unfamiliar rows.
        """
        return self._predict(X, "confidence")[0]

    def predict_unfamiliar(self, X: Matrix) -> Array:
        """Tell which rows the guard turns away, whatever the confidence in them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of bool of shape (n_samples,)
            All False without ``novelty``.
        """
        return self._predict(X, "unfamiliar")[0]

    def predict_with_reject(self, X: Matrix, threshold: float | None = None) -> Decisions:
        """Predict labels, and mark the rows that are unfamiliar or below ``threshold_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        threshold : float in [0, 1], default=None
            Another threshold, for which nothing is promised. The guard stays in force.

        Returns
        -------
        Decisions
            The named tuple ``(labels, rejected)``.
        """
        return Decisions(*self._predict(X, "labels", "rejected", threshold=threshold))
