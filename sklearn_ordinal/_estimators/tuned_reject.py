"""The meta-estimator that tunes or certifies the threshold of rejection."""

from dataclasses import replace

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._selective.decisions.costs import read_costs, row_costs
from .._selective.decisions.order import class_ranks
from .._selective.decisions.outputs import Decisions, Ground, Outputs, Rule
from .._selective.decisions.predict import check_marker
from .._selective.decisions.readout import fit_probability_rule
from .._selective.rules.calibrate import Calibration, Goals, calibrate
from .._selective.rules.design import Scored
from .._selective.rules.guard import Committee, Guard, check_novelty, fit_guard
from .._selective.rules.risk import Rates, check_rates, warn_of_missed_classes
from .._selective.wrapping.nested import all_layers, is_ours
from .._selective.wrapping.source import Source
from .._selective.wrapping.split import CV, Sample
from .._utils.checks import check_number
from .._utils.types import Array, Columns, Costs, Estimator, Label, Order, Seed, TableLike
from ..metrics._losses import row_losses
from .wrapper import WrappingClassifier

# A convention. Coverage is the default goal because it needs no knowledge of what errors cost.
DEFAULT_COVERAGE = 0.9


class TunedRejectClassifier(WrappingClassifier):
    """Rejects rows so as to keep a promised error rate, miss rate or coverage, or to cost least.

    ``max_risk`` and ``max_miss`` hold together in the population, with probability
    ``1 - delta`` over the draw of the held-out rows. This is exact at any sample size,
    provided that those rows are independent, drawn as new rows will be, and were not used
    to fit or choose the estimator. With groups, unequal weights or cross-fitting it is
    approximate.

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
        certified. ``{label: rate}`` promises it among the answers of each label, which is one minus
        that label's precision; other labels are always answered.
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
        ranked by the probability that the truth is within ``tolerance`` ranks of the prediction,
        unless the estimator has another kind of confidence.
    per_class : bool, default=False
        Set one threshold for each predicted class, so that the promise holds for all of
        them at once.
    by : str, int or list of those, default=None
        Columns of X, by name or position. Each of their values gets a threshold, so that
        the promise holds for all at once. A segment that is too small, or new, is
        rejected.
    novelty : "auto", detector or None, default=None
        A row with an extreme number or a new category is always rejected. A novelty detector also
        rejects unusual combinations of usual values. "auto" fits a Gaussian mixture to the raw
        table; a detector has ``score_samples``, higher for ordinary rows. The promise and
        ``coverage`` count all rules together.
    novelty_rate : float in (0, 1), default=0.01
        The share of ordinary rows that ``novelty`` may reject, on average.
    reject_label : scalar, default=None
        If set, ``predict`` returns it for rejected rows. It can be set after fitting.
    cv : float, int or splitter, default=0.25
        The share of rows to hold out. An integer, or a splitter such as ``KFold`` that holds each
        row out once, cross-fits: every row trains and calibrates, which answers far more from
        few rows. Of any other splitter, the last split is used.
    n_jobs : int, default=None
        The number of folds to fit at once.
    order : array-like, default=None
        The labels from lowest to highest, for ``tolerance``. An estimator of this package
        that has no ``order`` is fitted with this one.
    unchecked_features : str, int or list of those, default=None
        Columns of X in which no value is unfamiliar, such as a month that goes on. The promise
        then rests on the model being as good at their new values.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        Whether ``sample_weight`` holds frequency weights (counts) or sampling weights.
        "auto" takes the estimator's own, or else "sampling", and refuses what may be a table
        of counts.
    random_state : int, RandomState instance or None, default=None
        Seeds the split.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator, unless ``cv`` cross-fits.
    estimators_ : list of classifiers
        If it does, one for each fold. Their probabilities are averaged.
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
        The share of held-out rows that were unfamiliar.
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

    _calibration: Calibration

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
        unchecked_features: Columns | None = None,
        weight_type: str = "auto",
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
        self.unchecked_features = unchecked_features
        self.weight_type = weight_type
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
        if self.novelty is not None:
            check_novelty(self.novelty)
        check_number("novelty_rate", self.novelty_rate, 0, 1, closed="neither")

    def _needs_order(self) -> bool:
        return self.tolerance > 0

    def _needs_training_rows(self) -> bool:
        return self.novelty is not None

    def _cost_table(self) -> Array | None:
        return None if self.costs is None else read_costs(self.costs, self._levels)

    def _goals(self) -> Goals:
        """Return the parameters as a record. Dicts are copied, since they can change in place."""
        goals = {name: getattr(self, name) for name in Goals._fields}
        goals |= {name: dict(v.items()) for name, v in goals.items() if hasattr(v, "items")}
        if all(goals[name] is None for name in ("coverage", "max_risk", "max_miss", "review_cost")):
            goals["coverage"] = DEFAULT_COVERAGE
        return Goals(**goals)

    def _calibrate(self, source: Source, rows: Sample, rng: np.random.RandomState) -> Source:
        if self.reject_label is not None:
            check_marker(self.reject_label, source.classes)
        goals, levels = self._goals(), self._levels
        pooling = fit_probability_rule(
            source.estimators,
            source.classes,
            levels,
            tolerance=goals.tolerance,
            costs=self.costs,
            by_cost=goals.review_cost is not None,
            median=goals.coverage is not None,
        )
        guards = () if self.novelty is None else (self._fit_guard(source, rows, rng),)
        source = replace(source, pooling=pooling, checks=source.checks + guards)
        held = self._score(source, rows)
        self._calibration = found = calibrate(held, goals, class_ranks(source.classes, levels))
        # An overall risk can be met by giving up a class. max_miss, the cure, needs probabilities.
        overall_only = np.isscalar(goals.max_risk) and goals.max_miss is None
        if overall_only and hasattr(source.estimators[0], "predict_proba"):
            warn_of_missed_classes(held, found.threshold)
        self.coverage_, self.unfamiliar_share_ = found.coverage, found.unfamiliar_share
        self.risk_, self.risk_bound_ = found.risk, found.risk_bound
        if found.misses is not None:
            self.miss_bound_ = found.miss_bound
            values = found.misses.thresholds
            by_label = values[0].tolist() if source.segments is None else values.T
            self.miss_threshold_ = dict(zip(found.miss_bound, by_label, strict=True))
        return source

    def _fit_guard(self, source: Source, rows: Sample, rng: np.random.RandomState) -> Guard:
        guards, unchecked = [], self._unchecked(rows.X)
        for estimator, (train, _) in zip(source.estimators, rows.folds, strict=True):
            detector = None if isinstance(self.novelty, str) else self._copies.clone(self.novelty)
            guards.append(
                fit_guard(detector, estimator, rows, train, self.novelty_rate, rng, unchecked)
            )
        return Guard(Committee(guards), 0.0) if len(guards) > 1 else guards[0]

    def _score(self, source: Source, rows: Sample) -> Scored:
        """Return the held-out rows with their outputs, errors and costs."""
        proba = self.max_miss is not None
        outputs, y = source.held_out(rows, proba).only(Ground.UNFAMILIAR), rows.labels[rows.held]
        errors = row_losses(y, outputs.labels, None, "zero_one", self.tolerance, self._levels)[0]
        owner = None if self.review_cost is None else _owner_of_costs(self)
        costs = errors if owner is None else row_costs(owner, y, outputs.labels)
        one_split = len(rows.folds) == 1 and len(rows.folds[0].train) > 0
        advice = ", calibrate on all with cv=5 (an approximate promise)" if one_split else ""
        segments = source.segments and source.segments.values
        return Scored(outputs, y, errors > 0, costs, rows.designs(), segments, advice)

    @property
    def _rules(self) -> tuple[Rule, ...]:
        """Return all of the wrapper's own rules of rejection, the strongest reason first."""
        return self._source.checks + self._calibration.rules()

    @property
    def threshold_(self) -> Array | float:
        check_is_fitted(self)
        return self._calibration.threshold.values

    def _decide(
        self, X: TableLike, proba: bool, threshold: float | None, fold: int | None
    ) -> Outputs:
        # The wrapper's threshold replaces the estimator's.
        outputs = self._source.outputs(X, proba or self._calibration.misses is not None, None, fold)
        return outputs.only(Ground.UNFAMILIAR).judge(self._calibration.rules(threshold), X)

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
        return self._outputs(X, threshold=0).confidence

    def predict_unfamiliar(self, X: TableLike) -> Array:
        """Tell which rows are unlike the training rows, whatever the confidence in them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of bool of shape (n_samples,)
            True where a value is extreme or new, or where ``novelty`` rejects the row.
        """
        return self._outputs(X, threshold=0).unfamiliar

    def predict_with_reject(self, X: TableLike, threshold: float | None = None) -> Decisions:
        """Predict labels, and mark the rows that are unfamiliar or fail a threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        threshold : float in [0, 1], default=None
            Replaces ``threshold_``, and no risk is then promised. Unfamiliar rows are
            still rejected, and ``max_miss`` stays in force.

        Returns
        -------
        Decisions
            The named tuple ``(labels, rejected)``.
        """
        return self._outputs(X, threshold=threshold).decisions


def _owner_of_costs(model: Estimator) -> Estimator | None:
    """Return the outermost of our classifiers in a model that has ``costs``, if any has."""
    ours = filter(is_ours, all_layers(model))
    return next((each for each in ours if getattr(each, "costs", None) is not None), None)
