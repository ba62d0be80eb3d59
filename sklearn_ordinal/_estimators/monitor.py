"""Watching a model's promises, and its rows, while it is in use."""

import threading
from collections.abc import Sequence
from itertools import count, product
from typing import Self

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from .._data.cells import as_builtins
from .._data.features import count_rows
from .._data.pairing import check_pairing
from .._io.storage import Stored, atomic
from .._selective.control.promises import are_wrong, cells_of, error_rule, promise_name, read_truth
from .._selective.decisions.outputs import Outputs
from .._selective.decisions.predict import predict_outputs, reject_unseen
from .._selective.monitoring.betting import N_RECENT, History, Tally, start_streams
from .._selective.monitoring.drift import N_REFERENCE, Drift, start_drift
from .._selective.wrapping.nested import final_estimator, folds_of, unwrap
from .._utils.checks import check_number
from .._utils.messages import listing, warn
from .._utils.table import Table
from .._utils.types import Array, Estimator, Label, TableLike, Unseen, VectorLike
from ..exceptions import LabelWarning
from .tuned_reject import TunedRejectClassifier

# One for all monitors, since a lock cannot be stored. Predictions are made outside it.
_LOCK = threading.RLock()
# The level of a binomial test that the labelled rows are a random sample, by their share of
# rejected ones. It is a convention, and low because the test is repeated at every update.
_UNLIKELY = 1e-4
_MAX_LOG = 700  # exp overflows a little above this


class RiskMonitor(Stored):
    """Tells when a model breaks its promises, and, without labels, when its rows have drifted.

    It bets against each promise on the labelled rows. While they hold, the chance of ever
    raising the alarm is at most ``delta``, however long the stream and however often it is
    looked at. Rows must come in the order of their arrival, each independent of the others,
    and which rows get a label must not depend on whether they were answered rightly. For
    ``max_miss`` it must not depend on whether they were rejected either. The state is
    bounded, it pickles, and several threads may update it.

    Parameters
    ----------
    model : estimator
        A fitted :class:`TunedRejectClassifier`, or any nesting that holds one. Each of its
        promises is watched, by segment and by label too. Any other fitted classifier needs
        ``max_risk``.
    max_risk : float in (0, 1), default=None
        The error rate to hold it to, with the model's ``tolerance``. None takes its
        ``risk_bound_``.
    delta : float in (0, 1), default=0.05
        The probability of a false alarm, over the whole stream. The drift alarm has its own.

    Attributes
    ----------
    alarm_ : bool
        Whether the evidence has ever reached ``1 / delta``.
    drift_alarm_ : bool
        Whether the share of rejected rows, or of unfamiliar ones, has moved from that in
        calibration, or for a model without one, from that in the first thousand rows. It
        says that the rows have changed, and not that a promise is broken.
    alarm_at_ : int or None
        The number of labelled answers at which the evidence first reached it.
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
    _drift: Drift | None = None
    # Of the rows with a label, those that were answered.
    _labelled = Tally()
    _misses: Sequence[Tally] = ()

    def __init__(
        self, model: Estimator, *, max_risk: float | None = None, delta: float = 0.05
    ) -> None:
        self.model = model
        self.max_risk = max_risk
        self.delta = delta

    @property
    def alarm_(self) -> bool:
        return self.alarm_at_ is not None

    @property
    def drift_alarm_(self) -> bool:
        return self._drift is not None and self._drift.change is not None

    @property
    def n_labelled_(self) -> int:
        self._start()
        return self._errors.n_rows

    @property
    def evidence_(self) -> float:
        self._start()
        return float(np.exp(min(self._streams.log_evidence().max(), _MAX_LOG)))

    def _start(self) -> Estimator:
        """Set up the state, or check that it is still for this promise; return who decides."""
        check_is_fitted(self.model)
        check_number("delta", self.delta, 0, 1, closed="neither")
        if self.max_risk is not None:
            check_number("max_risk", self.max_risk, 0, 1, closed="neither")
        decider = final_estimator(self.model, "_calibration")
        risk, by_cell, misses = _promises(decider, self.max_risk)
        if not (np.r_[risk, by_cell, misses.ravel()] < 1).any():
            raise ValueError(
                f"This {type(decider).__name__} promises no error rate. Pass max_risk, or a "
                "TunedRejectClassifier that answers some rows."
            )
        tuned = isinstance(decider, TunedRejectClassifier)
        thresholds = np.ravel(decider.threshold_ if tuned else 0.0)
        if misses.size:
            thresholds = np.append(thresholds, decider._calibration.misses.thresholds)
        # If any of these numbers changes, the model has been refitted or the promise is another.
        promise = np.r_[risk, self.delta, getattr(decider, "coverage_", 0), thresholds]
        with _LOCK:
            if "_promise" not in vars(self):
                self._streams = start_streams(np.array([risk]), by_cell, misses)
                self._errors = self._answered = self._unfamiliar = Tally()
                self._misses = [Tally()] * misses.shape[1]
                if tuned and (n_rows := decider._calibration.n_rows):
                    shares = decider.coverage_, decider.unfamiliar_share_, n_rows
                    self._drift = start_drift(*shares, len(thresholds), self.delta)
                self._promise, self._history = promise, History()
        if not np.array_equal(promise, self._promise, equal_nan=True):
            raise ValueError(
                "The model's calibration, max_risk or delta has changed, so the evidence so "
                "far is about another promise. Start a new RiskMonitor."
            )
        return decider

    def update(self, X: TableLike, y: VectorLike | None = None, *, seen: bool = False) -> Self:
        """Take in the next rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as the model takes them.
        y : array-like of shape (n_samples,), default=None
            Their labels, with None or NaN where a row has none. Those of rejected rows
            count only for ``max_miss``.
        seen : bool, default=False
            These rows were passed before without labels, or are a selection such as the
            answered ones, so they do not count toward coverage or drift. Pass each label only once.

        Returns
        -------
        self
            The monitor.
        """
        decider = self._start()
        check_pairing(X, y)
        if not count_rows(X):
            return self
        tuned = isinstance(decider, TunedRejectClassifier)
        unseen: Unseen = {}
        model, X = unwrap(self.model, X, "_calibration", unseen) if tuned else (self.model, X)
        outputs, (y,) = reject_unseen(predict_outputs(model, X), unseen).gathered(y)
        shares = outputs.rejected, outputs.unfamiliar
        if not seen and tuned and (n_folds := len(folds_of(decider))):
            # Calibration measured the folds' models one by one, and their mean rejects others.
            folds = (reject_unseen(decider._outputs(X, fold=i), unseen) for i in range(n_folds))
            each = [own.gathered()[0] for own in folds]
            shares = tuple(np.mean([(own.rejected, own.unfamiliar) for own in each], axis=0))
        with _LOCK, atomic(self):
            if not seen:
                self._watch_drift(*shares)
                self._answered = self._answered.add(~outputs.rejected)
                self._unfamiliar = self._unfamiliar.add(outputs.unfamiliar)
            if y is not None:
                truth, known = read_truth(y, len(outputs.codes), outputs.classes)
                if known.any():
                    self._bet(decider, outputs, known, np.array(truth, object))
        return self

    def _watch_drift(self, rejected: Array, unfamiliar: Array) -> None:
        if self._drift is None:
            first = max(N_REFERENCE - self._answered.n_rows, 0)
            if first >= len(rejected):
                return
            answered = self._answered.add(~rejected[:first])
            shares = answered.rates()[0], self._unfamiliar.add(unfamiliar[:first]).rates()[0]
            self._drift = start_drift(*shares, answered.n_rows, 1, self.delta)
            rejected, unfamiliar = rejected[first:], unfamiliar[first:]
        self._drift = self._drift.add(rejected, unfamiliar)

    def _bet(self, decider: Estimator, outputs: Outputs, known: Array, y: Array) -> None:
        """Settle the bets on the ``known`` rows, whose labels are y.

        A row counts in up to three streams, which are in the order of `_promises`: that of all
        answers, that of its cell, and that of its class's misses in its segment.
        """
        answered, errors, before = ~outputs.rejected[known], np.zeros(len(y)), self._errors.n_rows
        answers = as_builtins(outputs.labels[known][answered])
        errors[answered] = are_wrong(y[answered], answers, *error_rule(decider))
        _warn_of_new_labels(y[answered], self.model.classes_)
        self._labelled = self._labelled.add(answered)
        _, by_cell, misses = _promises(decider, self.max_risk)
        streams = np.full((len(y), 3), -1)
        streams[answered, 0] = 0
        if len(by_cell):
            cells = decider._calibration.threshold.cells(outputs)[known]
            streams[answered, 1] = 1 + cells[answered]
        if misses.size and self._chances_of_labels(decider)[0] < _UNLIKELY:
            warn(
                "Too few of the labelled rows are rejected ones, so they would overstate the "
                "miss rate, and max_miss is not being watched. Label a random share of all rows.",
                LabelWarning,
            )
        elif misses.size:
            segments = np.broadcast_to(outputs.segments, known.shape)[known]
            own = [(y == label) & (segments >= 0) for label in _protected(decider)]
            rows, which = np.nonzero(np.transpose(own))
            streams[rows, 2] = 1 + len(by_cell) + segments[rows] * len(own) + which
            self._misses = [t.add(errors[o]) for t, o in zip(self._misses, own, strict=True)]
        self._streams, path = self._streams.add(streams, np.tile(errors[:, None], 3))
        path = path[answered]  # only a wrong answer raises it
        self._errors = self._errors.add(errors[answered])
        self._history = self._history.add(path, before)
        crossed = np.flatnonzero(path >= -np.log(self.delta))
        if len(crossed) and not self.alarm_:
            self.alarm_at_ = before + int(crossed[0]) + 1

    def _chances_of_labels(self, decider: Estimator) -> tuple[float, float]:
        """Return the chances that a random sample has at most, and at least, its rejected rows."""
        coverage = self._answered.rates()[0] if self._answered.n_rows else decider.coverage_
        n_rows, n_answered, _ = self._labelled
        at_most = special.bdtr([n_rows - n_answered, n_answered], n_rows, [1 - coverage, coverage])
        return at_most[0], at_most[1]

    def history(self) -> tuple[Array, Array]:
        """Return the course of the evidence, at about a thousand points at most.

        Returns
        -------
        n_labelled, evidence : ndarray of shape (n_points,)
            Numbers of labelled answers, and the evidence after each.
        """
        latest = {self.n_labelled_: self.evidence_}
        step, values = self._history
        points = dict(zip(count(step, step), np.exp(np.minimum(values, _MAX_LOG)))) | latest
        return np.array(list(points)), np.array(list(points.values()))

    def report(self) -> Table:
        """Compare what has been seen with what the calibration expected.

        Returns
        -------
        Table
            The rows ``risk``, ``coverage`` and ``unfamiliar``, then one for each label in
            ``max_miss``. The columns are ``rows``, the number behind each rate; ``observed``,
            over all of them; ``recent``, over the last thousand; and ``expected``, which for
            the risk and the misses is the promise. The notes give the verdicts.
        """
        decider = self._start()
        with _LOCK:
            misses = getattr(decider, "miss_bound_", {})
            tallies = [self._errors, self._answered, self._unfamiliar, *self._misses]
            observed, recent = np.transpose([tally.rates() for tally in tallies])
            shares = [getattr(decider, name, np.nan) for name in ("coverage_", "unfamiliar_share_")]
            columns = {
                "rows": [tally.n_rows for tally in tallies],
                "observed": observed,
                "recent": recent,
                "expected": [self._promise[0], *shares, *misses.values()],
            }
            index = ["risk", "coverage", "unfamiliar", *(f"miss of {label!r}" for label in misses)]
            return Table("Risk monitor", index, columns, self._verdicts(decider))

    def _verdicts(self, decider: Estimator) -> list[str]:
        notes = ["The risk is UNKNOWN: no answered row has had a label."]
        if self.alarm_:
            notes = [f"ALARM after {self.alarm_at_:,} labelled answers: recalibrate on new rows."]
        elif self.n_labelled_:
            notes = [f"No alarm from {self.n_labelled_:,} labelled answers."]
        if self._drift is not None and self._drift.change:
            notes.insert(0, f"DRIFT: {self._drift.change} than expected. Audit new rows.")
        if self.n_labelled_:
            evidence, limit = self.evidence_, 1 / self.delta
            notes += [f"The evidence is {evidence:.3g}; the alarm is at {limit:.3g}."]
        if (of_parts := self._streams.log_evidence()[1:]).max(initial=-np.inf) > 0:
            notes += [f"It is strongest for the {_stream_names(decider)[of_parts.argmax()]}."]
        if self._misses and min(self._chances_of_labels(decider)) < _UNLIKELY:
            notes += ["The labelled rows are no random sample, so the miss rates are UNKNOWN."]
        return [
            *notes,
            "Labels of rejected rows tell nothing about the risk. Audit a random share of all.",
            f"Recent rates are over the last {N_RECENT:,} rows.",
        ]


def _promises(decider: Estimator, max_risk: float | None) -> tuple[float, Array, Array]:
    """Return the rates of all answers, of each cell's, and of misses by segment and class.

    NaN stands where nothing is promised. A single cell is no other than all answers.
    """
    if not isinstance(decider, TunedRejectClassifier):
        return max_risk or np.nan, np.zeros(0), np.zeros((0, 0))
    bound = max_risk or decider.risk_bound_
    if isinstance(bound, dict):
        risk, by_class = np.nan, [bound.get(label, np.nan) for label in decider.classes_.tolist()]
    else:
        risk, by_class = bound, [bound]
    by_cell = np.where(np.isfinite(decider.threshold_), by_class, np.nan).ravel()
    misses = np.zeros((0, 0))
    if decider._calibration.misses is not None:
        rates = list(decider.miss_bound_.values())
        misses = np.broadcast_to(rates, decider._calibration.misses.thresholds.shape)
    return risk, by_cell if by_cell.size > 1 else by_cell[:0], misses


def _warn_of_new_labels(y: Array, classes: Array) -> None:
    if new := sorted(set(y.tolist()).difference(as_builtins(classes))):
        warn(
            f"The labels {listing(new)} are not among the model's, {listing(classes)}, so they "
            "count as errors. If they mean that there is no label, pass None or NaN instead.",
            LabelWarning,
        )


def _protected(tuned: Estimator) -> list[Label]:
    misses = tuned._calibration.misses
    return as_builtins(tuned.classes_[misses.classes]) if misses else []


def _stream_names(tuned: Estimator) -> list[str]:
    """Name the streams after the first."""
    cells = cells_of(tuned)
    risks = [promise_name("risk", label, segment) for segment, label in cells if cells[1:]]
    pairs = product(dict(cells), _protected(tuned))
    return risks + [promise_name("misses", label, segment) for segment, label in pairs]
