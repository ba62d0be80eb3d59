"""Replaying a history of rows, under a fixed certificate and under the controller."""

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.validation import check_consistent_length

from .._data.cells import read_cells
from .._data.features import refuse_dask, take
from .._data.labels import distinct, read_labels, tidy_labels, warn_if_reordered
from .._data.matching import parse_column
from .._selective.decisions.reject import predict_with_reject
from .._selective.wrapping.nested import fit_parameter, learner
from .._utils.checks import check_number
from .._utils.extras import require
from .._utils.progress import progress
from .._utils.table import Table
from .._utils.types import Array, Estimator, Seed, TableLike, VectorLike
from .controller import RiskController
from .tuned_reject import TunedRejectClassifier, error_rule, wrong_answers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POLICIES = ["fixed certificate", "controller"]


class BacktestResult(Table):
    """What a fixed certificate and the controller would have done; :func:`backtest` makes it.

    It is a :class:`~sklearn_ordinal.inference.Table` with a row for each. The columns are
    ``automated``, the share of rows answered; ``risk``, the error rate among those; ``excess``,
    the errors above the promised count; ``reviews``, the rejected rows; and ``audits``, the
    answers that were checked.

    Parameters
    ----------
    answered, wrong, audited : ndarray of bool of shape (2, n_replayed)
        For each policy and each row in time order: whether it was answered, answered wrongly,
        and audited after an answer. They are kept as attributes.
    max_risk : float
        The promised error rate.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import BacktestResult
    >>> answered = np.array([[True, True], [True, False]])
    >>> BacktestResult(answered, answered & [False, True], answered & False, 0.1)["risk"]
    array([0.5, 0. ])
    """

    def __init__(self, answered: Array, wrong: Array, audited: Array, max_risk: float) -> None:
        self.answered, self.wrong, self.audited, self.max_risk = answered, wrong, audited, max_risk
        n_answers, n_errors = answered.sum(axis=1), wrong.sum(axis=1)
        columns = {
            "automated": answered.mean(axis=1),
            "risk": n_errors / np.where(n_answers, n_answers, np.nan),
            "excess": n_errors - max_risk * n_answers,
            "reviews": (~answered).sum(axis=1),
            "audits": audited.sum(axis=1),
        }
        title = f"Backtest on {answered.shape[1]:,} rows, with a promised risk of {max_risk:g}"
        super().__init__(title, POLICIES, columns)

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
        if axes is None:
            pyplot = require("matplotlib.pyplot", "plot")
            axes = pyplot.subplots(2, sharex=True, layout="constrained")[1]
        (top, bottom), n_rows = axes, self.answered.shape[1]
        ends = np.unique(np.linspace(1, n_rows, 51).astype(int)[1:])
        for name, answered, wrong in zip(POLICIES, self.answered, self.wrong, strict=True):
            n_answers, n_errors = answered.cumsum()[ends - 1], wrong.cumsum()[ends - 1]
            top.plot(ends, n_errors / np.where(n_answers, n_answers, np.nan), label=name)
            bottom.plot(ends, np.diff(n_answers, prepend=0) / np.diff(ends, prepend=0))
        top.axhline(self.max_risk, color="grey", linestyle="--", label="promise")
        top.set(ylabel="Error rate so far", ylim=(0, None))
        bottom.set(xlabel="Rows replayed", ylabel="Share answered", ylim=(0, 1.02))
        top.legend()
        return top.figure


def backtest(
    estimator: Estimator,
    X: TableLike,
    y: VectorLike,
    *,
    times: VectorLike | str | None = None,
    max_risk: float | None = None,
    train_size: float = 0.3,
    audit_rate: float = 0.1,
    delay: int = 0,
    batch_size: int = 100,
    retrain_every: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> BacktestResult:
    """Replay a history: what would have been automated, at what error, for how many reviews?

    A copy of the estimator is fitted and certified on the first rows. The others are served in
    batches, once by that certificate and once by a :class:`RiskController`, which gets only the
    labels that it would have had by then.

    Parameters
    ----------
    estimator : classifier
        A :class:`TunedRejectClassifier`, or any classifier for one to wrap.
    X : array-like of shape (n_samples, n_features)
        The rows, oldest first unless ``times`` is given.
    y : array-like of shape (n_samples,)
        Every row's true label.
    times : array-like of shape (n_samples,) or str, default=None
        Dates or numbers by which to sort the rows, or the name of such a column of X.
    max_risk : float in (0, 1), default=None
        The error rate to promise. None takes the estimator's.
    train_size : float in (0, 1), default=0.3
        The share of the rows on which the first model is fitted.
    audit_rate : float in (0, 1], default=0.1
        The share of rows that the controller audits.
    delay : int, default=0
        The label of a rejected or audited row comes after its batch, and so many rows later.
    batch_size : int, default=100
        The number of rows that are decided at once.
    retrain_every : int, default=None
        After so many rows, the controller gets a model that is fitted on all labels so far.
    random_state : int, RandomState instance or None, default=None
        Seeds the audits, and the split of a wrapper that this function adds.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    BacktestResult
        A table of both policies, which has a ``plot`` method.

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
    check_number("delay", delay, 0, integer=True)
    check_number("batch_size", batch_size, 1, integer=True)
    if retrain_every is not None:
        check_number("retrain_every", retrain_every, 1, integer=True)
    refuse_dask("backtest", X=X, y=y)
    check_consistent_length(X, y)
    warn_if_reordered(X, y)
    y = tidy_labels(y, getattr(learner(estimator), "order", None))
    order = np.arange(len(y)) if times is None else _time_order(X, times)  # type: ignore[arg-type]
    first, later = np.split(order, [int(train_size * len(order))])
    truth, recipe = read_labels(y)[0][later], _certifier(estimator, max_risk, random_state)
    model = clone(recipe).fit(take(X, first), take(y, first))
    controller = RiskController(
        model, max_risk=max_risk, audit_rate=audit_rate, random_state=random_state
    )
    risk, rule = controller.max_risk_, error_rule(model)
    controller._admit(distinct(truth))  # a class that appears later is an error, and no typo

    answered, wrong, audited = np.zeros((3, 2, len(later)), dtype=bool)
    labels, rejected = predict_with_reject(model, take(X, later))
    answered[0], wrong[0] = ~rejected, wrong_answers(truth, labels, *rule)
    starts, n_labelled, trained_at = range(0, len(later), batch_size), 0, 0
    with progress(verbose, "batch", len(starts)) as report:
        for start in starts:
            # The controller numbers its rows from 0, and ignores labels that it did not ask for.
            due = np.arange(n_labelled, n_labelled := max(start - delay, 0))
            controller.update(due, truth[due])
            if retrain_every and start - trained_at >= retrain_every:
                asked = np.flatnonzero((~answered[1] | audited[1])[:n_labelled])
                rows, trained_at = np.append(first, later[asked]), start
                # Rejected rows are no random sample, so they may train but not calibrate.
                train_only = np.pad(~audited[1, asked], (len(first), 0))
                routed = get_config()["enable_metadata_routing"]
                name = "train_only" if routed else fit_parameter(recipe, "train_only")
                options = {str(name): train_only}
                controller.set_model(clone(recipe).fit(take(X, rows), take(y, rows), **options))
            now = slice(start, start + batch_size)
            batch = controller.decide(take(X, later[now]))
            answered[1, now], audited[1, now] = ~batch.rejected, batch.audited
            wrong[1, now] = wrong_answers(truth[now], batch.labels, *rule)
            report()
    return BacktestResult(answered, wrong & answered, audited & answered, risk)


def _certifier(estimator: Estimator, max_risk: float | None, random_state: Seed) -> Estimator:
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


def _time_order(X: TableLike, times: VectorLike | str) -> Array:
    """Return the rows' positions, oldest first."""
    if isinstance(times, str):
        if not nw.dependencies.is_into_dataframe(X) or times not in nw.from_native(X).columns:
            raise ValueError(f"X has no column {times!r}. Pass a column's name, or the times.")
        times = nw.from_native(X, eager_only=True)[times].to_numpy()
    column = read_cells(np.ravel(np.asarray(times)), "times")
    check_consistent_length(X, column.index)
    column = parse_column("times", column) if column.kind == "text" else column
    if column.kind == "text" or (column.index < 0).any():
        raise ValueError(
            "times must hold a date or a number for every row. Convert text that is no ISO date "
            "with pandas.to_datetime, and drop the rows that have no time."
        )
    return np.argsort(column.cells[column.index], kind="stable")
