"""Watching a promised error rate while the model is in use."""

from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._data.cells import is_missing
from .._data.dask import gather
from .._data.labels import distinct, read_labels
from .._io.storage import Stored, atomic
from .._selective.decisions.outputs import predict_outputs
from .._selective.monitoring.streams import N_RECENT, History, Tally, start_streams
from .._selective.wrapping.nested import final_estimator, is_ours, unwrap
from .._utils.checks import check_number
from .._utils.messages import listing, warn
from .._utils.table import Table
from .._utils.types import Array, Matrix
from ..exceptions import LabelWarning
from ..metrics._losses import row_losses
from .tuned_reject import TunedRejectClassifier


class RiskMonitor(Stored):
    """Tells when the error rate on a model's answers has risen above the promised one.

    It bets against the promise on each labelled answer. While the promise holds, the
    chance of ever raising the alarm is at most ``delta``, however long the stream and
    however often it is looked at. Rows must come in the order of their arrival, each
    answer independent of the others, and which rows get a label must not depend on
    whether they were answered rightly. Its state is bounded, and it pickles.

    Parameters
    ----------
    model : estimator
        A fitted :class:`TunedRejectClassifier`, or any nesting that holds one. With ``by``
        or ``per_class``, each of its promises is watched too. Any other fitted classifier
        needs ``max_risk``.
    max_risk : float in (0, 1), default=None
        The error rate to hold it to, with the model's ``tolerance``. None takes its
        ``risk_bound_``.
    delta : float in (0, 1), default=0.05
        The probability of a false alarm, over the whole stream.

    Attributes
    ----------
    alarm_ : bool
        Whether the evidence has ever reached ``1 / delta``.
    alarm_at_ : int or None
        The number of labelled answers at which it first did.
    evidence_ : float
        The evidence against the promise now: what a stake of 1 has become.
    n_labelled_ : int
        The number of labelled answers so far.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_ordinal import RiskMonitor, TunedRejectClassifier
    >>> X, y = make_classification(20_000, class_sep=1.5, random_state=0)
    >>> model = TunedRejectClassifier(LogisticRegression(), max_risk=0.05, random_state=0)
    >>> monitor = RiskMonitor(model.fit(X[:10_000], y[:10_000]))
    >>> monitor.update(X[10_000:], y[10_000:]).alarm_
    False
    >>> monitor.update(X[:50], 1 - y[:50]).alarm_
    True
    """

    alarm_at_: int | None = None

    def __init__(self, model: Any, *, max_risk: float | None = None, delta: float = 0.05) -> None:
        self.model = model
        self.max_risk = max_risk
        self.delta = delta

    @property
    def alarm_(self) -> bool:
        return self.alarm_at_ is not None

    @property
    def n_labelled_(self) -> int:
        self._start()
        return self._errors.n_rows

    @property
    def evidence_(self) -> float:
        self._start()
        return float(np.exp(min(self._streams.log_evidence().max(), 700)))

    def _start(self) -> Any:
        """Set up the state, or check that it is still for this promise; return who decides."""
        check_is_fitted(self.model)
        check_number("delta", self.delta, 0, 1, closed="neither")
        decider = final_estimator(self.model, "risk_bound_")
        risk = getattr(decider, "risk_bound_", None) if self.max_risk is None else self.max_risk
        if self.max_risk is None and not (risk and risk < 1):
            raise ValueError(
                f"This {type(decider).__name__} promises no error rate. Pass max_risk, or a "
                "TunedRejectClassifier that answers some rows."
            )
        check_number("max_risk", risk, 0, 1, closed="neither")
        tuned = isinstance(decider, TunedRejectClassifier)
        thresholds = np.ravel(decider.threshold_ if tuned else 0.0)
        promise = np.array([risk, self.delta, getattr(decider, "coverage_", 0), *thresholds])
        if "_promise" not in vars(self):
            self._promise, self._history = promise, History()
            self._streams = start_streams(float(promise[0]), np.isfinite(thresholds))
            self._errors = self._answered = self._unfamiliar = Tally()
        elif not np.array_equal(promise, self._promise):
            raise ValueError(
                "The model's calibration, max_risk or delta has changed, so the evidence so "
                "far is about another promise. Start a new RiskMonitor."
            )
        return decider

    def update(self, X: Matrix, y: Any = None, *, seen: bool = False) -> Self:
        """Take in the next rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as the model takes them.
        y : array-like of shape (n_samples,), default=None
            Their labels, with None or NaN where a row has none. Those of rejected rows
            are not used.
        seen : bool, default=False
            These rows were passed before without labels, or are a selection such as the
            answered ones, so they do not count toward coverage. Pass each label only once.

        Returns
        -------
        self
            The monitor.
        """
        with atomic(self):
            decider, names = self._start(), ("labels", "rejected", "unfamiliar")
            if (X.shape[0] if hasattr(X, "shape") else len(X)) == 0:
                return self
            if isinstance(decider, TunedRejectClassifier):
                outputs = decider._predict(unwrap(self.model, X, "risk_bound_")[1], *names, "cell")
            else:
                outputs = *predict_outputs(self.model, X, *names), np.array(0)
            y, labels, rejected, unfamiliar, cells = gather(y, *outputs)
            if not seen:
                self._answered = self._answered.add(~rejected)
                self._unfamiliar = self._unfamiliar.add(unfamiliar)
            if y is not None:
                y, known = _partial_labels(y, len(labels))
                if (used := known & ~rejected).any():
                    tolerance = getattr(decider, "tolerance", 0) if is_ours(decider) else 0
                    order = decider.order_ if tolerance else None
                    errors = row_losses(y[used], labels[used], None, "zero_one", tolerance, order)
                    _warn_of_new_labels(y[used], self.model.classes_)
                    self._bet(errors[0], np.broadcast_to(cells, used.shape)[used])
        return self

    def _bet(self, errors: Array, cells: Array) -> None:
        before = self._errors.n_rows
        self._streams, path = self._streams.add(errors, cells)
        self._errors, self._history = self._errors.add(errors), self._history.add(path, before)
        crossed = np.flatnonzero(path >= -np.log(self.delta))
        if len(crossed) and not self.alarm_:
            self.alarm_at_ = before + int(crossed[0]) + 1

    def history(self) -> tuple[Array, Array]:
        """Return the course of the evidence, at about a thousand points at most.

        Returns
        -------
        n_labelled, evidence : ndarray of shape (n_points,)
            Numbers of labelled answers, and the evidence after so many.
        """
        latest = self.n_labelled_, self.evidence_
        step, values = self._history
        points = dict(enumerate(np.exp(np.minimum(values, 700)), start=1))
        points = {step * i: value for i, value in points.items()} | dict([latest])
        return np.array(list(points)), np.array(list(points.values()))

    def report(self) -> Table:
        """Compare what has been seen with what the calibration expected.

        Returns
        -------
        Table
            The rows ``risk``, ``coverage`` and ``unfamiliar``. The columns are ``rows``,
            the number behind each rate; ``observed``, over all of them; ``recent``, over
            the last thousand; and ``expected``, which for the risk is the promise. The
            notes give the verdict. Only labels can raise the alarm.
        """
        decider = self._start()
        tallies = self._errors, self._answered, self._unfamiliar
        observed, recent = np.transpose([tally.rates() for tally in tallies])
        expected = [getattr(decider, name, np.nan) for name in ("coverage_", "unfamiliar_share_")]
        columns = {
            "rows": [tally.n_rows for tally in tallies],
            "observed": observed,
            "recent": recent,
            "expected": [self._streams.risk, *expected],
        }
        verdict = "No alarm."
        if self.alarm_:
            verdict = f"ALARM after {self.alarm_at_:,} labelled answers: recalibrate on new rows."
        notes = [
            verdict,
            f"The evidence is {self.evidence_:.3g}; the alarm is at {1 / self.delta:.3g}.",
            f"Recent rates are over the last {N_RECENT:,} rows.",
        ]
        of_cells = self._streams.log_evidence()[1:]
        if of_cells.max(initial=-np.inf) > 0:
            notes.insert(2, f"It is strongest for {_cell_names(decider)[of_cells.argmax()]}.")
        return Table("Risk monitor", ["risk", "coverage", "unfamiliar"], columns, notes)


def _partial_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """Return y as an array, and which of its entries are labels."""
    values = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    values = column_or_1d(values) if values.ndim != 1 else values
    if len(values) != n_rows:
        raise ValueError(
            f"y has {len(values):,} entries for {n_rows:,} rows. Pass one for each row, with "
            "None or NaN where there is no label."
        )
    missing = values != values if values.dtype.kind in "biufU" else list(map(is_missing, values))
    return values, ~(np.array(missing) | np.ravel(np.ma.getmask(y)))


def _warn_of_new_labels(y: Array, classes: Array) -> None:
    known = set(classes.tolist())
    if new := [label for label in distinct(read_labels(y)[0]).tolist() if label not in known]:
        warn(
            f"The labels {listing(new)} are not among the model's, {listing(classes)}, so they "
            "count as errors. If they mean that there is no label, pass None or NaN instead.",
            LabelWarning,
        )


def _cell_names(tuned: Any) -> list[str]:
    axes = [[f"the segment {value!r}" for value in tuned.segments_]] if tuned._segments else []
    if np.ndim(tuned.threshold_) > len(axes):
        axes.append([f"the predicted class {label!r}" for label in tuned.classes_.tolist()])
    return [" and ".join(parts) for parts in product(*axes)]
