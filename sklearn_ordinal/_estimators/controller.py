"""Keeping a promised error rate on rows that change, by moving the threshold."""

import copy
import threading
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from .._data.features import count_rows
from .._data.labels import positions, read_labels, read_pair, read_partial_labels
from .._io.storage import Stored
from .._selective.control.account import Account
from .._selective.control.forecast import log_odds_of
from .._selective.control.ledger import OVERDUE
from .._selective.control.steering import Steering
from .._selective.decisions.outputs import Decisions, Ground
from .._selective.decisions.predict import predict_outputs
from .._selective.wrapping.nested import final_estimator
from .._utils.checks import check_number, check_seed
from .._utils.messages import listing
from .._utils.table import Table
from .._utils.types import Array, Estimator, Seed, TableLike, VectorLike
from .tuned_reject import TunedRejectClassifier, error_rule, wrong_answers

# One for all controllers, since a lock cannot be stored. Predictions are made outside it.
_LOCK = threading.RLock()


class Batch(NamedTuple):
    """A controller's decisions on some rows.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The model's label for every row.
    rejected : ndarray of bool of shape (n_samples,)
        True where a person must decide.
    audited : ndarray of bool of shape (n_samples,)
        A random share of all rows, whose true labels are needed. Serve them like any other.
    ids : ndarray of int of shape (n_samples,)
        What :meth:`RiskController.update` knows the rows by.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import RiskController
    >>> model = DummyClassifier().fit([[0]] * 4, ["a", "a", "a", "b"])
    >>> RiskController(model, max_risk=0.1).decide([[0], [0]]).filled("review").tolist()
    ['review', 'review']
    """

    labels: Array
    rejected: Array
    audited: Array
    ids: Array

    def filled(self, value: Any) -> Array:
        """Return the labels with a marker in the rejected places.

        Parameters
        ----------
        value : object
            The marker, for instance ``None``, ``-1`` or ``"review"``.

        Returns
        -------
        ndarray of shape (n_samples,)
            In a dtype that holds labels and marker unchanged.
        """
        return Decisions(self.labels, self.rejected).filled(value)


class RiskController(Stored):
    """Moves a model's threshold so that the long-run error among its answers stays at a rate.

    It learns from the labels of rejected rows and of random audits, however late they come. The
    promise is about the rows that it serves, and assumes nothing about how they change: the
    errors beyond ``max_risk`` grow at most as the square root of the rows. It stops answering
    when the model collapses or audits stay out, and resumes by itself. Its state is bounded, it
    pickles, and several threads may use it. See :ref:`controller`.

    Parameters
    ----------
    model : estimator
        Any fitted classifier with probabilities, in any nesting. Its one threshold is replaced.
        Its other rules still reject: unfamiliar rows, ``max_miss``, and thresholds by segment
        or by class.
    max_risk : float in (0, 1), default=None
        The error rate to keep, with the model's ``tolerance``. None takes the ``max_risk`` of a
        :class:`TunedRejectClassifier`, or else its ``risk_bound_``.
    audit_rate : float in (0, 1], default=0.1
        The share of all rows that is drawn for an audit.
    random_state : int, RandomState instance or None, default=None
        Seeds the audits.

    Attributes
    ----------
    max_risk_ : float
        The rate that it keeps.
    threshold_ : float
        The confidence that it asks of an answer once labels have come; infinite while stopped.
    stopped_ : str or None
        Why it has stopped answering, if it has.
    pending_ : ndarray of int
        The ids of the audited answers whose labels it waits for.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_ordinal import RiskController
    >>> X, y = make_classification(20_000, random_state=0)
    >>> model = LogisticRegression().fit(X[:2000], y[:2000])
    >>> controller = RiskController(model, max_risk=0.05, random_state=0)
    >>> for rows in np.arange(2000, 20_000).reshape(-1, 500):
    ...     batch = controller.decide(X[rows])
    ...     asked = batch.rejected | batch.audited
    ...     controller = controller.update(batch.ids[asked], y[rows][asked])
    >>> controller.stopped_ is None
    True
    """

    def __init__(
        self,
        model: Estimator,
        *,
        max_risk: float | None = None,
        audit_rate: float = 0.1,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.max_risk = max_risk
        self.audit_rate = audit_rate
        self.random_state = random_state

    def __getstate__(self) -> dict[str, Any]:
        with _LOCK:  # a copy, since other threads go on while the pickle is written
            state = super().__getstate__()
            return state | {name: copy.deepcopy(state[name]) for name in state.keys() & {"_state"}}

    @property
    def _steering(self) -> Steering:
        """Return the state, which is set up on first use. The caller holds the lock."""
        if "_state" not in vars(self):
            check_is_fitted(self.model)
            check_number("audit_rate", self.audit_rate, 0, 1, closed="right")
            risk = _promised_risk(self.model) if self.max_risk is None else self.max_risk
            check_number("max_risk", risk, 0, 1, closed="neither")
            seed = int(check_seed(self.random_state).randint(2**63, dtype=np.int64))
            self._settings = self.max_risk, self.audit_rate
            self._error_rule = error_rule(self.model)
            # Every label that an answer or an audit may have. Codes are places in it.
            self._known = read_labels(self.model.classes_)[0]
            self._state = Steering(Account(float(risk), float(self.audit_rate)), seed)
            self._admit(self._error_rule[1])
        if self._settings != (self.max_risk, self.audit_rate):
            raise ValueError(
                "max_risk or audit_rate has changed, so the account so far is of another "
                "promise. Set it back, or start a new RiskController."
            )
        return self._state

    def _admit(self, labels: Array | None) -> None:
        """Add these distinct labels to the known ones."""
        if labels is not None:
            read_pair(labels[:1], self._known[:1], None)  # refuses text beside numbers
            labels = read_labels(labels)[0]
            new = ~np.isin(labels.astype(object), self._known.astype(object))
            self._known = np.concatenate([self._known, labels[new]])

    @property
    def max_risk_(self) -> float:
        with _LOCK:
            return self._steering.account.max_risk

    @property
    def threshold_(self) -> float:
        with _LOCK:
            state = self._steering
            return np.inf if state.stopped else float(expit(-log_odds_of(state.cut)))

    @property
    def stopped_(self) -> str | None:
        with _LOCK:
            return self._steering.stopped

    @property
    def pending_(self) -> Array:
        with _LOCK:
            audits = self._steering.audits
            return audits["id"][audits["error"] < 0]

    def decide(self, X: TableLike) -> Batch:
        """Decide the next rows, and draw some of them for an audit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as the model takes them. There may be none.

        Returns
        -------
        Batch
            The named tuple ``(labels, rejected, audited, ids)``.
        """
        with _LOCK:
            model, risk = self.model, self._steering.account.max_risk
        if not count_rows(X):
            empty = (np.zeros(0, dtype) for dtype in (bool, bool, np.int64))
            return Batch(np.asarray(model.classes_)[:0], *empty)
        outputs = predict_outputs(model, X).gathered()[0]
        barred, certified = outputs.rejected_on(Ground.UNFAMILIAR, Ground.PROMISE), None
        if isinstance(tuned := final_estimator(model, "risk_bound_"), TunedRejectClassifier):
            if isinstance(tuned._threshold.values, np.ndarray):
                barred = outputs.rejected
            if isinstance(tuned.risk_bound_, float) and not tuned.risk_bound_ > risk:
                certified = ~outputs.rejected
        with _LOCK:
            codes = self._codes_of(outputs.classes)[outputs.codes]
            ids, answered, audited = self._state.decide(
                codes, outputs.confidence, barred, certified
            )
        return Batch(outputs.labels, ~answered, audited, ids)

    def _codes_of(self, classes: Array) -> Array:
        """Return the place of each of a model's classes among the known labels."""
        if classes.tolist() == self._known[: len(classes)].tolist():
            return np.arange(len(classes))
        self._admit(classes)
        return positions(read_labels(classes)[0], self._known)

    def update(self, ids: VectorLike, y: VectorLike) -> Self:
        """Take in the true labels of rejected or audited rows, in any order and at any time.

        A label that comes again replaces the earlier one. The label of an answer that was not
        audited, such as a complaint, is ignored, since it is no random sample.

        Parameters
        ----------
        ids : array-like of int of shape (n_samples,)
            From :meth:`decide`.
        y : array-like of shape (n_samples,)
            The rows' labels. None or NaN leaves a row waiting.

        Returns
        -------
        self
            The controller. After an error, it is as it was.
        """
        with _LOCK:
            state = self._steering
            ids = _read_ids(ids, state.n_rows)
            if not len(ids) and not len(y):  # type: ignore[arg-type]
                return self
            labels, has_label = read_partial_labels(y, len(ids))
            remedy = "Correct them. For a new class, first give set_model a model that has it."
            # Reversed, so that the last label of an id is the one that is found.
            truth = self._known[positions(labels, self._known, "classes_", remedy)][::-1]
            ids, last = np.unique(ids[has_label][::-1], return_index=True)
            state.learn(
                ids,
                lambda rows, codes: wrong_answers(
                    truth[last[rows]], self._known[codes], *self._error_rule
                ),
            )
        return self

    def set_model(self, model: Estimator) -> Self:
        """Serve a retrained model from now on, and keep the account.

        Labels of the earlier model's rows still count, against the answers that it gave.

        Parameters
        ----------
        model : estimator
            A fitted classifier with the same ``tolerance``. It may have other classes.

        Returns
        -------
        self
            The controller.
        """
        check_is_fitted(model)
        with _LOCK:
            state, (tolerance, order) = self._steering, error_rule(model)
            if tolerance != self._error_rule[0] or not np.array_equal(order, self._error_rule[1]):  # type: ignore[arg-type]
                raise ValueError(
                    "The new model has another tolerance or order, so its errors are not those of "
                    "the account. Give it the earlier model's, or start a new RiskController."
                )
            self._admit(np.asarray(model.classes_))
            self.model = model
            state.first_id = state.n_rows
        return self

    def summary(self, confidence_level: float = 0.95) -> Table:
        """Tell what has been answered so far, with how many errors, and what is awaited.

        Parameters
        ----------
        confidence_level : float in (0, 1), default=0.95
            The chance that the interval holds at all times, however often it is looked at.

        Returns
        -------
        Table
            The rows ``rows``, ``answered``, ``errors``, ``risk``, ``audits``, ``waiting`` and
            ``overdue``, and the columns ``value``, ``lower`` and ``upper``. Errors are estimated
            from the audits that have come back. ``upper`` takes all others for errors.
        """
        check_number("confidence_level", confidence_level, 0, 1, closed="neither")
        with _LOCK:
            state = self._steering
            account, n_rows, stopped = copy.copy(state.account), state.n_rows, state.stopped
            n_lost = account.n_overdue - int((state.audits["error"] == OVERDUE).sum())
        n_back, bounds = (
            account.n_audits - account.n_waiting,
            account.errors_so_far(1 - confidence_level),
        )
        estimate = account.n_wrong / n_back * account.n_answers if n_back else np.nan
        errors = np.array([np.clip(estimate, *bounds), *bounds])
        rows: dict[str, Any] = {"rows": n_rows, "answered": account.n_answers, "errors": errors}
        rows |= {"risk": errors / (account.n_answers or np.nan), "audits": n_back}
        rows |= {"waiting": account.n_waiting, "overdue": account.n_overdue}
        values = np.array([np.append(row, [np.nan] * 2)[:3] for row in rows.values()])
        notes = [
            f"STOPPED: {stopped}. It resumes as good labels come." if stopped else "Answering.",
            f"The promised risk is {account.max_risk:g}. The interval has {confidence_level:.0%} "
            "confidence; its upper end counts each waiting audit as an error.",
        ]
        if n_lost:
            notes += [
                f"{n_lost:,} audits are too old to be taken in, and count as errors for good."
            ]
        columns = dict(zip(("value", "lower", "upper"), values.T, strict=True))
        return Table("Risk controller", list(rows), columns, notes)


def _promised_risk(model: Estimator) -> float:
    decider = final_estimator(model, "risk_bound_")
    for name in "max_risk", "risk_bound_":
        if np.isscalar(rate := getattr(decider, name, None)) and 0 < rate < 1:  # type: ignore[operator]
            return float(rate)  # type: ignore[arg-type]
    raise ValueError(
        f"This {type(decider).__name__} promises no single error rate. Pass max_risk, such as "
        "max_risk=0.05."
    )


def _read_ids(ids: VectorLike, n_rows: int) -> Array:
    """Return ids as integers, also those that a file or a join has made floats."""
    values = np.asarray(ids)
    values = np.array(values.tolist()) if values.dtype == object else values
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "iuf"):
        raise ValueError(
            f"ids must be a list of the whole numbers that decide gave; got shape {values.shape} "
            f"and dtype {values.dtype}. With a mask, pass batch.ids[mask]."
        )
    values = values if len(values) else np.zeros(0)
    if (unknown := ~((values >= 0) & (values < n_rows) & (values == np.floor(values)))).any():
        raise ValueError(
            f"The ids {listing(values[unknown])} are unknown: this controller has decided "
            f"{n_rows:,} rows. Pass each label to the controller that decided its row."
        )
    return values.astype(np.int64)
