"""The meta-estimator that tunes or certifies the threshold of rejection."""

from itertools import product
from typing import Any

import numpy as np

from .._data.dask import gather
from .._data.labels import positions, read_labels
from .._selective.decisions.costs import read_costs, row_costs
from .._selective.decisions.outputs import class_positions, falls_short
from .._selective.decisions.pooling import fit_probability_rule
from .._selective.decisions.reject import Decisions, check_marker
from .._selective.rules.guard import Committee, Guard, check_novelty, fit_guard
from .._selective.rules.misses import (
    MissRule,
    miss_thresholds,
    missed_by,
    share_for_risk,
    warn_of_missed_classes,
)
from .._selective.rules.sample import effective_rows, independent_rows
from .._selective.rules.targets import HeldOut
from .._selective.rules.tuning import Goal, Rates, check_rates, read_rates, tune
from .._selective.wrapping.nested import final_estimator, is_ours
from .._selective.wrapping.split import CV, take
from .._utils.checks import check_number
from .._utils.types import Array, Columns, Costs, Estimator, Label, Order, Seed, TableLike
from ..metrics._losses import row_losses
from .held_out import HeldOutClassifier, Sample

DEFAULT_COVERAGE = 0.9


class TunedRejectClassifier(HeldOutClassifier):
    """Rejects rows so as to keep a promised error rate, miss rate or coverage, or to cost least.

    ``max_risk`` and ``max_miss`` hold together in the population, with probability
    ``1 - delta`` over the draw of the held-out rows. This is exact at any sample size,
    provided that those rows are independent, drawn as new rows will be, and were not used
    to fit or choose the estimator. With an integer ``cv`` it is approximate.

    Parameters
    ----------
    estimator : classifier or "precomputed"
        One of this package, any with ``predict_proba``, or a Pipeline or search that
        ends in one. A ``FrozenEstimator`` is not fitted, and all rows then calibrate,
        unless ``novelty`` needs some. With "precomputed", X holds probabilities: an array
        in the sorted labels' order, or a frame whose columns are the labels.
    coverage : float in (0, 1], default=None
        The share of new rows to answer; more if confidences are tied. It is 0.9 if
        ``max_risk``, ``max_miss`` and ``review_cost`` are None too.
    max_risk : float in (0, 1) or dict, default=None
        The error rate to promise among the answered rows, at the most coverage that can be
        certified. ``{label: rate}`` promises it among the answers of each label, which is 1
        less their precision; other labels are always answered.
    max_miss : float in (0, 1) or dict, default=None
        For every class, or as ``{label: rate}`` for some: the largest share of its true rows
        that is answered wrongly. A class needs about ``3 / rate`` held-out rows. It may stand
        alone, or with any of the other goals.
    review_cost : float, default=None
        The cost of a rejected row; the threshold then has the least total cost on the
        held-out rows. An answer costs what ``costs`` or the estimator's say, or 1 if wrong.
    costs : array-like or DataFrame of shape (n_classes, n_classes), default=None
        The cost of each prediction (columns) for each true label (rows), as on the
        estimators. The label is then that of least expected cost, and with ``review_cost``
        rows are ranked by that cost.
    delta : float in (0, 1), default=0.05
        The probability that any promise fails.
    tolerance : int, default=0
        A prediction is an error if it is off by more than this many ranks. Rows are then
        ranked by their probability within so many, unless the estimator has another kind of
        confidence.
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
    cv : float, int or splitter, default=0.25
        The share of rows to hold out, or a splitter whose last split is used. An integer
        cross-fits: every row trains and calibrates, which answers far more from few rows.
    n_jobs : int, default=None
        The number of folds to fit at once.
    order : array-like, default=None
        The labels from lowest to highest, for ``tolerance``. An estimator of this package
        that has no ``order`` is fitted with this one.
    random_state : int, RandomState instance or None, default=None
        Seeds the split.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator, unless ``cv`` is an integer.
    estimators_ : list of classifiers
        If it is, one for each fold. Their probabilities are averaged.
    threshold_ : float or ndarray
        Rows less confident are rejected. Infinite where nothing could be certified. It has
        an axis for ``segments_`` with ``by``, then one for ``classes_`` with ``per_class``
        or a dict of risks.
    miss_threshold_ : dict
        For each label in ``max_miss``: no answer that would miss it is given where its
        probability is this or more. With ``by``, each is an array over ``segments_``.
    coverage_, risk_ : float
        The share of held-out rows answered, and the error rate among those.
    risk_bound_ : float or dict
        A bound on the true risk: ``max_risk`` if certified, or else one that allows for
        how the threshold was chosen. NaN, like ``risk_``, if no row is answered. It is a dict
        if ``max_risk`` is.
    miss_bound_ : dict
        For each label in ``max_miss``, the bound on its true miss rate.
    unfamiliar_share_ : float
        The share of held-out rows that the guard turned away.
    segments_ : list
        With ``by``, its distinct values: tuples for several columns, None where missing.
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
    _misses: MissRule | None = None
    # What the held-out rows are worth, as independent ones, for a monitor's test of drift.
    _n_calibration: float | None = None
    _LEARNT = (*HeldOutClassifier._LEARNT, "_guard", "_misses")

    def __init__(
        self,
        estimator: Estimator | str,
        *,
        coverage: float | None = None,
        max_risk: Rates | None = None,
        max_miss: Rates | None = None,
        review_cost: float | None = None,
        costs: Costs | None = None,
        delta: float = 0.05,
        tolerance: int = 0,
        per_class: bool = False,
        by: Columns | None = None,
        novelty: Estimator | str | None = None,
        novelty_rate: float = 0.01,
        reject_label: Label | None = None,
        cv: CV = 0.25,
        n_jobs: int | None = None,
        order: Order | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.max_risk = max_risk
        self.max_miss = max_miss
        self.review_cost = review_cost
        self.costs = costs
        self.delta = delta
        self.tolerance = tolerance
        self.per_class = per_class
        self.by = by
        self.novelty = novelty
        self.novelty_rate = novelty_rate
        self.reject_label = reject_label
        self.cv = cv
        self.n_jobs = n_jobs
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
        check_rates("max_risk", self.max_risk)
        check_rates("max_miss", self.max_miss)
        if self.review_cost is not None:
            check_number("review_cost", self.review_cost, 0)
        check_number("delta", self.delta, 0, 1, closed="neither")
        check_number("tolerance", self.tolerance, 0, integer=True)
        check_novelty(self.novelty)
        check_number("novelty_rate", self.novelty_rate, 0, 1, closed="neither")

    def _has_guard(self) -> bool:
        return self.novelty is not None

    def _cost_table(self) -> Array | None:
        return None if self.costs is None else read_costs(self.costs, self._levels)

    def _calibrate(self, rows: Sample, rng: np.random.RandomState) -> None:
        if self.reject_label is not None:
            check_marker(self.reject_label, self.classes_)
        self._find_order(rows.y, needed=self.tolerance > 0)
        estimators = [member.estimator for member in self._members()]
        others = self.max_risk, self.max_miss, self.review_cost
        coverage = DEFAULT_COVERAGE if all(goal is None for goal in others) else None
        coverage = self.coverage or coverage
        self._probability_rule = fit_probability_rule(
            estimators,
            self.classes_,
            self._levels,
            tolerance=self.tolerance,
            costs=self.costs,
            by_cost=self.review_cost is not None,
            median=coverage is not None,
        )
        if self._has_guard():
            self._guard = self._fit_guard(rows, estimators, rng)

        y, segments, groups = rows.held()
        names = ["labels", "confidence", "unfamiliar", *["proba"] * (self.max_miss is not None)]
        labels, confidence, unfamiliar, *proba = self._out_of_fold(rows, *names)
        errors = row_losses(y, labels, None, "zero_one", self.tolerance, self._levels)[0]
        costs = self._row_costs(estimators[0], y, labels)
        held = HeldOut(
            np.where(unfamiliar, np.nan, confidence),
            errors,
            errors if costs is None else costs,
            groups,
        )
        if self.max_miss is not None:
            self._misses = self._fit_misses(held, y, proba[0], segments, rng)
            answers = class_positions(labels, self.classes_)
            held.confidence[self._misses.at_stake(answers, proba[0], segments).any(axis=1)] = np.nan

        answered = self._tune(held, labels, segments, coverage, rng)
        self.coverage_, self.unfamiliar_share_ = float(answered.mean()), float(unfamiliar.mean())
        self.risk_ = float(errors[answered].mean()) if answered.any() else np.nan
        self._n_calibration = effective_rows(groups, len(y))
        if np.isscalar(self.max_risk) and self.max_miss is None and hasattr(self, "predict_proba"):
            warn_of_missed_classes(y, errors * answered)

    def _fit_guard(
        self, rows: Sample, estimators: list[Estimator], rng: np.random.RandomState
    ) -> Guard:
        guards = []
        for estimator, (train, _) in zip(estimators, rows.folds, strict=True):
            detector = None if isinstance(self.novelty, str) else self._copies.clone(self.novelty)
            groups = None if rows.groups is None else rows.groups[train]
            own = take(rows.X, train), groups, rows.train_only[train]
            guards.append(fit_guard(detector, estimator, *own, self.novelty_rate, rng))
        return Guard(Committee(guards), 0.0) if self._cross_fits else guards[0]

    def _row_costs(self, estimator: Estimator, y: Array, labels: Array) -> Array | None:
        owner = final_estimator(estimator) if self.costs is None else self
        has_costs = is_ours(owner) and getattr(owner, "costs", None) is not None
        return row_costs(owner, y, labels) if has_costs and self.review_cost is not None else None

    @property
    def _advice(self) -> str:
        usable = self._trains and not self._cross_fits
        return ", calibrate on all with cv=5 (an approximate promise)" if usable else ""

    def _fit_misses(
        self, held: HeldOut, y: Array, proba: Array, segments: Array, rng: np.random.RandomState
    ) -> MissRule:
        assert self.max_miss is not None
        classes, seen = read_labels(self.classes_)[0], self._segments
        rates = read_rates("max_miss", self.max_miss, classes)
        # A frozen model may lack a label, which "every class" then cannot include.
        others = [] if np.isscalar(self.max_miss) else [np.setdiff1d(y, classes)]
        codes = positions(y, np.concatenate([classes, *others]), "the estimator's classes_")
        protected = np.flatnonzero(~np.isnan(rates))
        missed = (held.errors > 0) & ~np.isnan(held.confidence)
        cells = []
        for (i, segment), j in product(enumerate(seen.values if seen else [None]), protected):
            own = np.flatnonzero((segments == i) & (codes == j))
            own = own[independent_rows(held.take(own).groups, len(own), rng)]
            name = repr(classes.tolist()[j]) + (f" in the segment {segment!r}" if seen else "")
            cells.append((name, rates[j], np.where(missed[own], proba[own, j], 2)))
        delta = self.delta if self.max_risk is None else self.delta / 2
        unit = "rows" if held.groups is None else "rows of different groups"
        thresholds = np.reshape(
            miss_thresholds(cells, delta, unit, self._advice), (-1, len(protected))
        )
        labels = classes[protected].tolist()
        self.miss_bound_ = dict(zip(labels, rates[protected].tolist(), strict=True))
        by_label = thresholds.T if seen else thresholds[0].tolist()
        self.miss_threshold_ = dict(zip(labels, by_label, strict=True))
        ranks = positions(classes, self._levels)
        return MissRule(protected, missed_by(ranks, protected, self.tolerance), thresholds)

    def _tune(
        self,
        held: HeldOut,
        labels: Array,
        segments: Array,
        coverage: float | None,
        rng: np.random.RandomState,
    ) -> Array:
        """Set the thresholds and their bound, and return which held-out rows they answer."""
        by_label = hasattr(self.max_risk, "items")
        per_class, values = self.per_class or by_label, getattr(self, "segments_", None)
        classes = self.classes_.tolist() if per_class else None
        shape = len(values or [None]), len(classes or [None])
        risks, shares = None, np.ones(shape)
        if self.max_risk is not None:
            risks = read_rates("max_risk", self.max_risk, self.classes_)[: shape[1]]
            risks = np.broadcast_to(risks, shape).ravel()
        if self._misses is not None:
            # Answers that cannot miss a class are untouched by its threshold.
            misses = self._misses.missed_by if per_class else self._misses.missed_by.any(axis=0)
            shares *= share_for_risk(misses.sum(axis=-1), self._misses.thresholds.size, self.delta)
        goal = Goal(coverage, risks, self.review_cost, self.delta, shares.ravel(), self._advice)
        cells = self._cells(segments, labels, per_class)
        thresholds, bounds = tune(held, cells, values, classes, goal, rng)
        self.threshold_ = thresholds if thresholds.ndim else float(thresholds)
        self.risk_bound_: float | dict[Label, float] = float(np.fmax.reduce(bounds, axis=None))
        if classes and risks is not None and by_label:
            worst = np.fmax.reduce(bounds.reshape(shape)).tolist()
            self.risk_bound_ = {c: worst[j] for j, c in enumerate(classes) if risks[j] > 0}
        return held.confidence >= thresholds.ravel()[cells]

    def _cells(self, segments: Any, labels: Array | None, per_class: bool) -> Any:
        """Return each row's place in the flattened ``threshold_``; below 0 for a new segment."""
        if not per_class:
            return segments
        assert labels is not None
        return segments * len(self.classes_) + class_positions(labels, self.classes_)

    def _predict(
        self, X: TableLike, *names: str, threshold: float | None = None, fold: int | None = None
    ) -> tuple[Array, ...]:
        """Return `predict_outputs` under the guard and the thresholds.

        With "rejected" come its grounds: "segment", "cell", "threshold" and "at_stake".
        """
        if set(names) <= {"labels", "proba"}:
            return super()._predict(X, *names, fold=fold)
        deciding = "rejected" in names
        per_class = deciding and np.ndim(vars(self).get("threshold_", 0)) > (
            self._segments is not None
        )
        misses = self._misses if deciding else None
        needed = {"confidence", "unfamiliar", *({"labels", "proba"} & set(names))}
        needed |= {"labels", "proba"} if misses else {"labels"} if per_class else set()
        outputs = super()._predict(X, *needed, fold=fold)
        found: dict[str, Any] = dict(
            zip(needed, gather(*outputs) if per_class or misses else outputs, strict=True)
        )
        if self._guard is not None:
            self._refuse_dask(X, "novelty")
            found["unfamiliar"] = found["unfamiliar"] | self._guard.of_fold(fold).turns_away(X)
            found["confidence"] = np.where(found["unfamiliar"], 0.0, found["confidence"])
        if not deciding:
            return tuple(found[name] for name in names)
        if threshold is None or misses:
            found["segment"] = self._find_segments(X, "their rows are rejected")
        if threshold is None:
            cells = found["cell"] = self._cells(found["segment"], found.get("labels"), per_class)
            found["threshold"] = np.where(cells < 0, np.inf, np.ravel(self.threshold_)[cells])
            rejected = ~(found["confidence"] >= found["threshold"])
        else:
            rejected = falls_short(found["confidence"], threshold)
        found["at_stake"] = None
        if misses:
            answers = class_positions(found["labels"], self.classes_)
            found["at_stake"] = misses.at_stake(answers, found["proba"], found["segment"])
            rejected = rejected | found["at_stake"].any(axis=1)
        found["rejected"] = rejected | found["unfamiliar"]
        return tuple(found[name] for name in names)

    def predict_confidence(self, X: TableLike) -> Array:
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

    def predict_unfamiliar(self, X: TableLike) -> Array:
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

    def predict_with_reject(self, X: TableLike, threshold: float | None = None) -> Decisions:
        """Predict labels, and mark the rows that are unfamiliar or fail a threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        threshold : float in [0, 1], default=None
            Another in place of ``threshold_``, for which no risk is promised. The guard and
            ``max_miss`` stay in force.

        Returns
        -------
        Decisions
            The named tuple ``(labels, rejected)``.
        """
        return Decisions(*self._predict(X, "labels", "rejected", threshold=threshold))
