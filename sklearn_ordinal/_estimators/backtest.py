"""Replaying a history of rows, under a fixed certificate and under the controller."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_consistent_length

from .._data.cells import Column, as_builtins, read_cells
from .._data.features import Features, read_if_table, refuse_dask, take
from .._data.labels import read_labels, tidy_labels
from .._data.matching import parse, parse_column
from .._data.pairing import check_pairing
from .._data.profile import look_like_dates
from .._data.weights import check_weights
from .._selective.control.entries import UNASKED, find_lanes
from .._selective.control.promises import Promises, are_wrong, promise_name
from .._selective.decisions.outputs import Outputs
from .._selective.decisions.predict import predict_outputs
from .._selective.rules.risk import Rates
from .._selective.wrapping.nested import fit_parameter, learner
from .._utils.checks import check_number, check_seed
from .._utils.progress import progress
from .._utils.table import Table
from .._utils.types import Array, Estimator, Seed, TableLike, VectorLike
from ..plots._course import plot_course
from .controller import Batch, RiskController
from .tuned_reject import TunedRejectClassifier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POLICIES = ["fixed certificate", "controller"]
# A backtest holds a few hundred bytes for each row that it replays.
MAX_REPLAYED = 20_000_000


class BacktestResult(Table):
    """What a fixed certificate and the controller would have done; :func:`backtest` makes it.

    It is a :class:`~sklearn_ordinal.inference.Table` with a row for each, and these columns.

    ``automated``, ``untouched``
        The share of rows that were answered, and the share that no person saw, even to audit.
    ``risk``, ``excess``
        The error rate among the answers, and the errors above the count that one rate promises.
    ``reviews``, ``audits``
        The number of rejected rows, and of answers that were checked.
    ``mean day``, ``bad day``
        With dates, the labels asked for on an average day, and on the worst day in twenty.
        Only days that have rows count, so dates that are weeks give the work of a week.

    Parameters
    ----------
    answered, wrong, audited : ndarray of bool of shape (2, n_replayed)
        For each policy and each row in time order: whether it was answered, answered wrongly,
        and audited after an answer. They are kept as attributes.
    max_risk : float, dict or None
        The promised error rate.
    days : ndarray of shape (n_replayed,), default=None
        Each row's time, in days.
    promises : Table, default=None
        For each promise, the rate that is ``promised``, the one that each policy reached, and the
        controller's ``excess`` of errors. It is kept as an attribute, and printed below.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import BacktestResult
    >>> answered = np.array([[True, True], [True, False]])
    >>> BacktestResult(answered, answered & [False, True], answered & False, 0.1)["risk"]
    array([0.5, 0. ])
    """

    promises: Table | None = None

    def __init__(
        self,
        answered: Array,
        wrong: Array,
        audited: Array,
        max_risk: Rates | None,
        *,
        days: Array | None = None,
        promises: Table | None = None,
    ) -> None:
        self.answered, self.wrong, self.audited, self.max_risk = answered, wrong, audited, max_risk
        self.promises, touched = promises, ~answered | audited
        n_answers, n_errors = answered.sum(axis=1), wrong.sum(axis=1)
        columns = {
            "automated": answered.mean(axis=1),
            "untouched": 1 - touched.mean(axis=1),
            "risk": n_errors / np.where(n_answers, n_answers, np.nan),
            "excess": n_errors - (max_risk if np.isscalar(max_risk) else np.nan) * n_answers,
            "reviews": (~answered).sum(axis=1),
            "audits": audited.sum(axis=1),
        }
        if days is not None:
            day = np.unique(np.floor(days), return_inverse=True)[1]
            work = [np.bincount(day, each) for each in touched]
            columns["mean day"] = np.mean(work, axis=1)
            columns["bad day"] = np.quantile(work, 0.95, axis=1)
        super().__init__(f"Backtest on {answered.shape[1]:,} rows", POLICIES, columns)

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n\n{self.promises}" if self.promises else "")

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self.promises._repr_html_() if self.promises else "")

    def plot(self, axes: Any = None) -> "Figure":
        """Draw the error rate so far, and the share of recent rows that was answered.

        Parameters
        ----------
        axes : two matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        matplotlib Figure
            The figure that holds them.
        """
        curves = zip(self.answered, self.answered, self.wrong, strict=True)
        return plot_course(axes, dict(zip(POLICIES, curves, strict=True)), self.max_risk)


def backtest(
    estimator: Estimator,
    X: TableLike,
    y: VectorLike,
    *,
    times: VectorLike | str | None = None,
    max_risk: Rates | None = None,
    train_size: float = 0.3,
    audit_rate: float = 0.1,
    delay: int | timedelta | VectorLike = 0,
    capacity: float | None = None,
    reviewer_error: float = 0.0,
    batch_size: int = 100,
    retrain_every: int | None = None,
    groups: VectorLike | None = None,
    sample_weight: VectorLike | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> BacktestResult:
    """Replay a history: what would have been automated, at what error, for how much work?

    A copy of the estimator is fitted and certified on the first rows. The others are served in
    batches, once by that certificate and once by a :class:`RiskController`, which gets only the
    labels that it would have had by then.

    Parameters
    ----------
    estimator : classifier
        A :class:`TunedRejectClassifier` with any promises, or any classifier for one to wrap.
    X : array-like of shape (n_samples, n_features)
        The rows, oldest first unless ``times`` is given. Without it, a frame whose dates are out
        of order is refused.
    y : array-like of shape (n_samples,)
        Every row's true label.
    times : array-like of shape (n_samples,) or str, default=None
        Dates or numbers by which to sort the rows, or the name of such a column of X. Dates also
        give the workload by day, in UTC if they have a time zone.
    max_risk : float in (0, 1) or dict, default=None
        The error rate to promise. None takes the estimator's.
    train_size : float in (0, 1), default=0.3
        The share of the rows on which the first model is fitted.
    audit_rate : float in (0, 1], default=0.1
        The share of rows that the controller audits.
    delay : int, timedelta or array-like of shape (n_samples,), default=0
        How long the label of a rejected or audited row takes, in rows or as a duration: one for
        all rows, or one for each. A missing one never comes. No label comes before its batch ends.
    capacity : float, default=None
        The most labels that the reviewers make in a calendar day. They take audits first, as
        :meth:`RiskController.queue` does, and the other rows wait. None sets no limit.
    reviewer_error : float in [0, 1), default=0.0
        The share of labels that come back as another class. The result counts true errors.
    batch_size : int, default=100
        The number of rows that are decided at once.
    retrain_every : int, default=None
        The number of rows after which the controller gets a model that is fitted on all labels
        that have come.
    groups : array-like of shape (n_samples,), default=None
        For the wrapper's ``fit``.
    sample_weight : array-like of shape (n_samples,), default=None
        The number of rows in the population that each row stands for. The wrapper's ``fit`` gets
        it, and the replay repeats each row that often.
    random_state : int, RandomState instance or None, default=None
        Seeds the audits, the reviewers' errors, and the split of a wrapper that this function adds.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    BacktestResult
        A table of both policies, which has a ``plot`` method and a table of ``promises``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_ordinal import backtest
    >>> X, y = make_classification(20_000, class_sep=1.5, random_state=0)
    >>> y[14_000::2] = 0  # the rows change
    >>> result = backtest(LogisticRegression(), X, y, max_risk=0.05, random_state=0, verbose=0)
    >>> (result["risk"] < 0.07).tolist()
    [False, True]
    """
    check_number("train_size", train_size, 0, 1, closed="neither")
    check_number("reviewer_error", reviewer_error, 0, 1, closed="left")
    check_number("batch_size", batch_size, 1, integer=True)
    if retrain_every is not None:
        check_number("retrain_every", retrain_every, 1, integer=True)
    refuse_dask("backtest", X=X, y=y, groups=groups, sample_weight=sample_weight)
    check_consistent_length(X, y, groups)
    check_pairing(X, y, sample_weight, times=times, delay=delay, groups=groups)
    order, days = _time_order(X, y, times)
    y = tidy_labels(y, getattr(learner(estimator), "order", None))
    truth = read_labels(y)[0]
    first, later = np.split(order, [int(train_size * len(order))])
    if (weights := check_weights(sample_weight, len(truth))) is not None:
        later, unit = _repeat_by_weight(later, weights[later])
        weights = np.where(np.isin(np.arange(len(truth)), first), weights, unit)
    days = None if days is None else days[later]
    reviewers = _Reviewers(_first_chances(delay, len(truth), later, days), capacity, days)
    recipe = _certifier(estimator, max_risk, random_state)
    prefix = _wrapper_prefix(recipe, has_groups=groups is not None)

    def fit(rows: Array, labelled: Array, **options: Any) -> Estimator:
        """Fit a copy on some rows, with the labels of the rows ``labelled``."""
        given = {"groups": groups, "sample_weight": weights}
        options |= {name: take(each, rows) for name, each in given.items() if each is not None}
        options = {prefix + name: each for name, each in options.items()}
        return clone(recipe).fit(take(X, rows), take(y, labelled), **options)

    model = fit(first, first)
    controller = RiskController(
        model, max_risk=max_risk, audit_rate=audit_rate, random_state=random_state
    )
    promises = controller._serve().promises
    controller._open().n_kept = len(later)  # type: ignore[attr-defined]
    said = _mislabel(truth, later, reviewer_error, check_seed(random_state))

    answered, audited, wrong = np.zeros((3, 2, len(later)), dtype=bool)
    labels, fixed = np.empty((2, len(later)), dtype=object), predict_outputs(model, take(X, later))
    labels[0], answered[0] = as_builtins(fixed.labels), ~fixed.rejected
    true = np.array(as_builtins(truth[later]), dtype=object)
    wrong[0] = are_wrong(true, labels[0], promises.tolerance, promises.order)
    starts, known, trained_at = range(0, len(later), batch_size), [], 0
    with progress(verbose, "batch", len(starts)) as report:
        for start in starts:
            done = reviewers.work(start)
            controller.update(done, truth[said[done]])
            known.append(done)
            if retrain_every and start - trained_at >= retrain_every:
                asked, trained_at = np.sort(np.concatenate(known)), start
                rows, labelled = np.append(first, later[asked]), np.append(first, said[asked])
                # Rejected rows are no random sample, so they may train but not calibrate.
                train_only = np.pad(~audited[1, asked], (len(first), 0))
                controller.set_model(fit(rows, labelled, train_only=train_only))
            now = np.arange(start, min(start + batch_size, len(later)))
            batch = controller.decide(take(X, later[now]), ids=now)
            labels[1, now], answered[1, now] = as_builtins(batch.labels), ~batch.rejected
            audited[1, now], own = batch.audited, controller._serve().promises
            wrong[1, now] = are_wrong(true[now], labels[1, now], own.tolerance, own.order)
            reviewers.ask(batch)
            report()
    wrong &= answered
    result = BacktestResult(answered, wrong, audited & answered, promises.max_risk, days=days)
    result.promises = _tabulate(result, promises, fixed, true, labels)
    if capacity is not None:
        result.notes = [f"At the end, {reviewers.waiting.shape[1]:,} rows waited for a reviewer."]
    return result


def _read_times(times: Any, name: Any) -> Column:
    column = times if isinstance(times, Column) else read_cells(np.ravel(np.asarray(times)), name)
    # One cell tells, so that a column of free text is not parsed.
    is_dated = column.kind == "text" and not isinstance(parse(column.cells[0]), str)
    return parse_column(name, column) if is_dated else column


def _refuse_unsorted(cells: Any, name: Any) -> None:
    """Raise if these are dates that do not rise, or that are spelt so that they may not."""
    column, fault = _read_times(cells, name), None
    if column.kind == "time" and (np.diff(column.numbers()[column.index >= 0]) < 0).any():
        fault = "are out of order"
    elif column.kind == "text" and look_like_dates(list(column.cells)):
        fault = "are not all ISO dates, so they may be out of order"
    if fault:
        raise ValueError(
            f"The dates in {name!r} {fault}, and a shuffled history hides all drift. Pass times, "
            "as a column's name or the dates. If the rows are already in the order of their "
            "arrival, pass times=range(len(X))."
        )


def _time_order(X: Any, y: Any, times: Any) -> tuple[Array, Array | None]:
    """Return the rows' positions, oldest first, and their times in days if those are dates."""
    table = read_if_table(X)
    names = table.names or [] if isinstance(table, Features) else []
    if times is None:
        for j, name in enumerate(names):
            if not table.numbers[j]:
                _refuse_unsorted(table.column(j), name)
        for index in (each.index for each in (X, y) if hasattr(each, "iloc")):
            for level in range(index.nlevels):
                _refuse_unsorted(index.get_level_values(level), "index")
        return np.arange(X.shape[0] if hasattr(X, "shape") else len(X)), None
    if isinstance(times, str) and times not in names:
        raise ValueError(f"X has no column {times!r}. Pass a column's name, or the times.")
    cells = table.column(names.index(times)) if isinstance(times, str) else times
    column = _read_times(cells, "times")
    check_consistent_length(X, column.index)
    if column.kind == "text" or (column.index < 0).any():
        raise ValueError(
            "times must hold a date or a number for every row. Convert text that is no ISO date "
            "with pandas.to_datetime, and drop the rows that have no time."
        )
    order = np.argsort(column.cells[column.index], kind="stable")
    return order, column.numbers() if column.kind == "time" else None


def _repeat_by_weight(rows: Array, weights: Array) -> tuple[Array, float]:
    """Repeat each row as often as it occurs in the population; also return one row's weight.

    Fractions add up from row to row. Weights with a mean below 1 are scaled up to that.
    """
    unit = min(weights.mean(), 1.0)
    if not 0 < weights.sum() <= MAX_REPLAYED * unit:
        raise ValueError(
            f"A backtest replays each row as often as its weight says, from 1 to {MAX_REPLAYED:,} "
            f"rows in all; the weights add up to {weights.sum():,.0f}. Scale them."
        )
    ends = np.floor(weights.cumsum() / unit + 0.5).astype(np.intp)
    return rows.repeat(np.diff(ends, prepend=0)), unit


def _first_chances(delay: Any, n_rows: int, rows: Array, days: Array | None) -> Array:
    """Return the first place in the replay at which each of its rows can have a label."""
    column = read_cells(np.ravel(np.asarray(delay)), "delay")
    numeric = delay is not None and column.kind in ("number", "duration", "empty")
    if not numeric or len(delays := column.numbers()) not in (1, n_rows) or (delays < 0).any():
        raise ValueError(
            "delay must be a number of rows or a duration such as timedelta(days=3), from 0: one "
            "for all rows, or one for each."
        )
    delays, following = np.broadcast_to(delays, n_rows)[rows], np.arange(len(rows)) + 1
    if column.kind != "duration":
        return following + delays
    days = _need_dates("A delay that is a duration", days)
    return np.maximum(following, days.searchsorted(days + delays - 1e-9))  # a day's rounding error


def _need_dates(what: str, days: Array | None) -> Array:
    if days is None:
        raise ValueError(f"{what} needs the rows' dates. Pass them as times.")
    return days


class _Reviewers:
    """The people who label rows, and the rows that wait for them.

    Attributes
    ----------
    ready : for each row, `_first_chances`.
    budget : for each place in the replay, the labels that could have been made up to then.
    waiting : of shape (2, n_waiting), those rows and their lanes, in the order of the queue.
    """

    def __init__(self, ready: Array, capacity: float | None, days: Array | None) -> None:
        self.ready, self.budget = ready, None
        self.waiting, self.place = np.zeros((2, 0), dtype=np.intp), 0
        if capacity is not None:
            check_number("capacity", capacity, 0, closed="right")
            days = _need_dates("capacity", days)
            self.budget = np.floor(capacity * (days - days[0]))

    def ask(self, batch: Batch) -> None:
        lanes = find_lanes(~batch.rejected, batch.audited)
        waiting = np.hstack([self.waiting, np.array([batch.ids, lanes])[:, lanes != UNASKED]])
        self.waiting = waiting[:, waiting[1].argsort(kind="stable")]

    def work(self, place: int) -> Array:
        """Return the rows that have been labelled since the last call. Idle time is lost."""
        rows = self.waiting[0]
        done = self.ready[rows] <= place
        if self.budget is not None:
            done &= done.cumsum() <= self.budget[place] - self.budget[self.place]
        self.waiting, self.place = self.waiting[:, ~done], place
        return rows[done]


def _certifier(estimator: Estimator, max_risk: Rates | None, random_state: Seed) -> Estimator:
    """Return an unfitted copy of the estimator that certifies the risk."""
    estimator = clone(estimator)
    if isinstance(tuned := learner(estimator), TunedRejectClassifier):
        if max_risk is not None:
            tuned.set_params(max_risk=max_risk, coverage=None, review_cost=None)
        return estimator
    if max_risk is None:
        raise ValueError(
            f"This {type(estimator).__name__} promises no error rate. Pass max_risk, such as "
            "max_risk=0.05."
        )
    return TunedRejectClassifier(estimator, max_risk=max_risk, random_state=random_state)


def _wrapper_prefix(recipe: Estimator, *, has_groups: bool) -> str:
    """Return the prefix by which a parameter of ``fit`` reaches the recipe's wrapper."""
    if get_config()["enable_metadata_routing"]:
        return ""
    last = recipe
    while isinstance(last, Pipeline):
        last = last[-1]
    if has_groups and last is not learner(recipe):
        raise ValueError(
            "A search keeps groups from the wrapper inside it. Put the search inside the "
            "TunedRejectClassifier, or enable metadata routing."
        )
    return str(fit_parameter(recipe, "train_only")).removesuffix("train_only")


def _mislabel(truth: Array, rows: Array, rate: float, rng: np.random.RandomState) -> Array:
    """Return, for each of these rows, a row with the label that a reviewer gives it."""
    if not rate:
        return rows
    _, examples, codes = np.unique(truth, return_index=True, return_inverse=True)
    others = (codes[rows] + rng.randint(1, len(examples), len(rows))) % len(examples)
    return np.where(rng.random(len(rows)) < rate, examples[others], rows)


def _tabulate(
    result: BacktestResult, promises: Promises, fixed: Outputs, truth: Array, labels: Array
) -> Table:
    """Return the rate that each policy reached, for each promise in each segment."""
    segments, places = promises.segments(fixed)
    # Each goal has a kind, a label, a rate, and for each policy the mask of its cases.
    goals = [("risk", None, promises.risks[0], result.answered)]
    if promises.by_label:
        pairs = zip(promises.labels, promises.risks, strict=True)
        goals = [("risk", c, rate, result.answered & (labels == c)) for c, rate in pairs]
    for j, rate in promises.misses.items():
        label = promises.labels[j]
        goals.append(("misses", label, rate, np.tile(truth == label, (2, 1))))
    names, found = [], []
    for kind, label, rate, cases in (goal for goal in goals if goal[2] < 1):
        n_cases = np.array([np.bincount(places, own) for own in cases])
        n_errors = np.array([np.bincount(places, own) for own in cases & result.wrong])
        rates = n_errors / np.where(n_cases, n_cases, np.nan)
        found.append([np.full(len(segments), rate), *rates, n_errors[1] - rate * n_cases[1]])
        names += [promise_name(kind, label, segment) for segment in segments]
    columns = dict(zip(["promised", *POLICIES, "excess"], np.hstack(found), strict=True))
    return Table("Promises", names, columns)
