"""Keeping a model's promises on rows that change, by moving its thresholds."""

import copy
import hashlib
import pickle
import threading
import time
import uuid
from collections.abc import Hashable
from datetime import timedelta
from itertools import compress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.features import count_rows
from .._data.labels import read_pair
from .._data.pairing import check_pairing
from .._io.plain import from_plain, to_plain
from .._io.storage import Stored
from .._selective.control.entries import ASKED, AUDITED_ANSWER, CANCELLED, is_audited, is_rejected
from .._selective.control.ids import as_array, new_ids, read_ids, read_labelled_ids
from .._selective.control.log import MemoryStore, Rows, Store, no_rows, take_rows
from .._selective.control.policy import Policy, step
from .._selective.control.promises import Promises, calibration_of, read_truth
from .._selective.control.report import find_stops, in_use, summarise, why_stopped
from .._selective.control.service import Service, arrange, enter_labels
from .._selective.control.sql import Address, SQLStore
from .._selective.decisions.explain import explain_decisions
from .._selective.decisions.outputs import Decisions, Ground, Outputs, Rejection
from .._selective.decisions.predict import predict_outputs
from .._selective.rules.risk import Rates
from .._utils.checks import check_number, check_seed
from .._utils.table import Table
from .._utils.types import Array, Estimator, Seed, TableLike, VectorLike
from ..plots._course import plot_course

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Guards the setting up of a controller. One for all, since a lock cannot be stored.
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
    ids : ndarray of shape (n_samples,)
        What :meth:`RiskController.update` knows the rows by: yours, or else new integers.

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
    """Moves a model's thresholds so that its promises hold in the long run, as rows change.

    It learns from the labels of rejected rows and of random audits, however late they come. The
    promises are about the rows that it serves, and assume nothing about how those change: the
    errors beyond a promised rate grow at most as the square root of the rows. Where the model
    collapses or audits stay out, it stops answering, and resumes by itself. Threads may share it,
    and with a ``store`` so may processes and machines. See :ref:`controller`.

    Parameters
    ----------
    model : estimator
        Any fitted classifier with probabilities, in any nesting. The promises of a
        :class:`TunedRejectClassifier` are all kept: ``max_risk`` and ``max_miss``, with its
        ``by``, ``per_class`` and ``tolerance``.
    max_risk : float in (0, 1) or dict, default=None
        An error rate, or ``{label: rate}``, in place of the model's. A model that has neither
        ``max_risk`` nor ``max_miss`` is held to its ``risk_bound_``, or else needs this.
    audit_rate : float in (0, 1], default=0.1
        The share of all rows that is drawn for an audit. ``set_params`` may change it, and
        ``max_risk``, in service.
    store : str, default=None
        The SQLAlchemy URL of a SQLite or PostgreSQL database, which all controllers with that URL
        share. It needs the extra ``sql``. None keeps the latest decisions in memory.
    random_state : int, RandomState instance or None, default=None
        Seeds the audits of a new log.

    Attributes
    ----------
    max_risk_ : float, dict or None
        The error rate that it keeps; None if only misses are promised.
    threshold_ : float
        The least confidence that it asks of an answer once labels have come; infinite while all
        answers are stopped. :meth:`summary` has each promise's.
    stopped_ : str or None
        Why it has stopped answering, if it has, and for which of several promises.
    pending_ : ndarray
        The ids of the audited answers whose labels it waits for.
    model_id_ : str
        The name of its model in :meth:`history`, which is a hash of that model.
    classes_ : ndarray of shape (n_classes,)
        The model's labels.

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
    ...     batch = controller.decide(X[rows], ids=rows)
    ...     asked = controller.queue()
    ...     controller = controller.update(asked, y[asked])
    >>> controller.stopped_ is None
    True
    """

    # What `_serve` and `_open` have set up.
    _service: Service | None = None
    _log: Store | None = None
    # The rate and the name of the model in service, which outlast a pickle.
    _max_risk: Rates | None = None
    _model_id: str | None = None

    def __init__(
        self,
        model: Estimator,
        *,
        max_risk: Rates | None = None,
        audit_rate: float = 0.1,
        store: str | None = None,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.max_risk = max_risk
        self.audit_rate = audit_rate
        self.store = store
        self.random_state = random_state

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "store" and hasattr(value, "render_as_string"):
            value = value.render_as_string(hide_password=False)
        hides = name == "store" and type(value) is str
        super().__setattr__(name, Address(value) if hides else value)
        if name == "model":
            self._model_id = None

    def __getstate__(self) -> dict[str, Any]:
        state = {name: each for name, each in super().__getstate__().items() if name != "_service"}
        state["store"] = self.store and str(self.store)
        if isinstance(log := state.pop("_log", None), MemoryStore):
            with log.session(write=False):
                rows = take_rows(log.latest(None), kept := log.kept())
                state["_memory"] = to_plain(log.policy), rows, log.has_dropped or not kept.all()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.store = self.store
        if memory := self.__dict__.pop("_memory", None):
            self._log = MemoryStore(*from_plain(memory))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo) | {"store": self.store})
        return twin

    def _serve(self) -> Service:
        """Return the model with its promises, which are read again if either has changed."""
        check_number("audit_rate", self.audit_rate, 0, 1, closed="right")
        with _LOCK:
            model, old = self.model, self._service
            terms = repr((self.max_risk, list(getattr(model, "classes_", ()))))
            same = old and old.model is model and old.promises.calibration is calibration_of(model)
            if old and same and old.terms == terms:
                return old
            check_is_fitted(model)
            promises = Promises.of(model, self.max_risk, self._max_risk)
            if old or self._model_id is None:  # after a pickle, the model keeps its name
                self._model_id = _name_of(model)
            self._service = Service(model, promises, self._model_id, terms)
            self._max_risk = promises.max_risk
            return self._service

    def _open(self) -> Store:
        """Return the store. A log that was kept in memory moves into a new database."""
        with _LOCK:
            log = self._log
            if log is None or log.address not in (None, self.store):
                seed = int(check_seed(self.random_state).randint(2**63, dtype=np.int64))
                log = MemoryStore(Policy(seed, {}, {}, {}), no_rows())
            if self.store is not None and log.address is None:
                log = SQLStore(self.store, log)
            self._log = log
            return log

    def _policy(self) -> Policy:
        with self._open().session(write=False) as log:
            return step(log.policy)

    @property
    def classes_(self) -> Array:
        return np.asarray(self.model.classes_)

    @property
    def model_id_(self) -> str:
        return self._serve().name

    @property
    def max_risk_(self) -> Rates | None:
        return self._serve().promises.max_risk

    @property
    def threshold_(self) -> float:
        policy = self._policy()
        return float(np.fmin.reduce(find_stops(policy)[1][in_use(policy)], initial=np.inf))

    @property
    def stopped_(self) -> str | None:
        return why_stopped(self._policy())

    @property
    def pending_(self) -> Array:
        with self._open().session(write=False) as log:
            return as_array(log.waiting(AUDITED_ANSWER, None))

    def decide(self, X: TableLike, *, ids: VectorLike | None = None) -> Batch:
        """Decide the next rows, draw some of them for an audit, and log the decisions.

        If the log cannot be written, it raises, and no row is answered.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as the model takes them. There may be none.
        ids : array-like of int or str of shape (n_samples,), default=None
            Your own id for each case. An id that the log has gets its first decision again, and
            counts once, so a request is safe to repeat. None makes new ids.

        Returns
        -------
        Batch
            The named tuple ``(labels, rejected, audited, ids)``.
        """
        service, log, n_rows = self._serve(), self._open(), count_rows(X)
        keys = new_ids(n_rows) if ids is None else _ids_of_rows(X, ids)
        rows = no_rows()
        if n_rows:
            rows = service.serve(log, service.ask(X)[1], keys, self.audit_rate, fresh=ids is None)
        labels, lanes = _as_labels(rows["label"], service), rows["lane"]
        return Batch(labels, is_rejected(lanes), is_audited(lanes), as_array(keys))

    def update(self, ids: VectorLike, y: VectorLike) -> Self:
        """Take in the true labels of rejected or audited rows, in any order and at any time.

        A label that comes again replaces the earlier one. One that the model lacks counts as an
        error. The label of an answer that was not audited, such as a complaint, is logged but not
        learnt from, since it is no random sample.

        Parameters
        ----------
        ids : array-like of shape (n_samples,)
            From :meth:`decide`. An unknown id is refused; once old rows have been dropped from
            the log, it is ignored with a warning.
        y : array-like of shape (n_samples,)
            The rows' labels. None or NaN leaves a row as it is.

        Returns
        -------
        self
            The controller. After an error, it is as it was.
        """
        if (keys := read_labelled_ids(ids, y)) or len(y):  # type: ignore[arg-type]
            truths, has_label = read_truth(y, len(keys), self.classes_)
            enter_labels(self._open(), dict(zip(compress(keys, has_label), truths, strict=True)))
        return self

    def cancel(self, ids: VectorLike) -> Self:
        """Stop waiting for labels that will never come, for reasons unrelated to the answer.

        A cancelled audit counts as its forecast, where an overdue one counts as an error. So do
        not cancel a case because it is hard or disputed: that hides errors.

        Parameters
        ----------
        ids : array-like of shape (n_samples,)
            From :meth:`decide`. Rows that have a label keep it, and a later label still counts.

        Returns
        -------
        self
            The controller.
        """
        enter_labels(self._open(), dict.fromkeys(read_ids(ids)))
        return self

    def queue(self, n: int | None = None) -> Array:
        """Return the ids that most need a label: the audits, and then the other rejected rows.

        It shows no answers, since a reviewer who sees one tends to agree with it. An id stays in
        the queue until it is labelled or cancelled.

        Parameters
        ----------
        n : int, default=None
            The most ids to return; None returns all.

        Returns
        -------
        ndarray of shape (n_ids,)
            The oldest of each kind first.
        """
        if n is not None:
            check_number("n", n, 0, integer=True)
        ids: list[Hashable] = []
        with self._open().session(write=False) as log:
            for lane in ASKED:
                ids += log.waiting(lane, None if n is None else n - len(ids))
        return as_array(ids)

    def history(self, ids: VectorLike | None = None, *, last: int | None = None) -> Table:
        """Return the log of decisions.

        Parameters
        ----------
        ids : array-like of shape (n_samples,), default=None
            The decisions to return. None returns all that are kept, oldest first.
        last : int, default=None
            Without ``ids``, return only this number of the latest decisions.

        Returns
        -------
        Table
            The columns are ``id``; ``time``, in UTC; ``label``; ``confidence``; the ``threshold``
            that applied to it, or NaN while the model's certificate did; ``rejected``; ``reason``,
            as in :func:`explain_decisions`; ``audited``; ``model``, as in ``model_id_``;
            ``truth``, or None; and ``cancelled``. ``to_frame()`` converts it.
        """
        if last is not None:
            check_number("last", last, 0, integer=True)
        keys = None if ids is None else read_ids(ids)
        with self._open().session(write=False) as log:
            rows = log.latest(last) if keys is None else arrange(log.find([*set(keys)]), keys)
            rows = {name: column.copy() for name, column in rows.items()}
        rejected, audited = is_rejected(rows["lane"]), is_audited(rows["lane"])
        columns = {"id": as_array(rows["id"].tolist()), "time": rows["time"].view("M8[us]")}
        columns |= {"label": as_array(rows["label"].tolist()), "confidence": rows["confidence"]}
        columns |= {"threshold": rows["threshold"], "rejected": rejected, "reason": rows["reason"]}
        columns |= {"audited": audited, "model": rows["model"], "truth": rows["truth"]}
        columns["cancelled"] = rows["wrong"] == CANCELLED
        return Table("Decisions", rows["position"].tolist(), columns)

    def prune(self, older_than: timedelta) -> int:
        """Drop old decisions from the log. The accounts, and so :meth:`summary`, stay as they are.

        Rows that wait for a label are kept. A dropped id can no longer be corrected, and would be
        decided anew.

        Parameters
        ----------
        older_than : datetime.timedelta
            The age of the decisions to drop.

        Returns
        -------
        int
            The number of rows dropped.
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise ValueError(
                f"older_than must be an age, such as timedelta(days=90); got {older_than!r}."
            )
        before, total = int((time.time() - older_than.total_seconds()) * 1e6), 0
        while True:  # a part at a time, so that decisions go on meanwhile
            with self._open().session(write=True) as log:
                if not (count := log.drop(before)):
                    return total
            total += count

    def set_model(self, model: Estimator) -> Self:
        """Serve a retrained model from now on, with its promises, and keep the accounts.

        Labels of the earlier model's rows still count, against the answers that it gave. The
        controller's own ``max_risk`` stays in force, and a model that promises no rate is held to
        the last one. With a ``store``, other workers keep their models.

        Parameters
        ----------
        model : estimator
            A fitted classifier. It may have other classes.

        Returns
        -------
        self
            The controller.
        """
        check_is_fitted(model)
        with _LOCK:
            old, calibration = self._serve().promises, calibration_of(model)
            read_pair(self.classes_[:1], np.asarray(model.classes_)[:1], None)
            goals = calibration and calibration.goals
            states_one = goals and (goals.max_risk is not None or goals.max_miss is not None)
            if old.misses and not states_one:
                raise ValueError(
                    "The new model promises nothing, so max_miss could not be kept. Pass a "
                    "TunedRejectClassifier that has max_risk or max_miss."
                )
            new = Promises.of(model, self.max_risk, self._max_risk)
            if not old.errs_like(new) and (self.max_risk or not states_one):
                raise ValueError(
                    "The new model has another tolerance or order, so max_risk would change its "
                    "meaning. Give it the earlier model's, or let it state a max_risk of its own."
                )
            self.model = model
        return self

    def summary(self, confidence_level: float = 0.95) -> Table:
        """Tell what has been served so far, what is awaited, and how each promise stands.

        Parameters
        ----------
        confidence_level : float in (0, 1), default=0.95
            The chance that an interval holds at all times, however often it is looked at.

        Returns
        -------
        Table
            The rows ``rows``, ``answered``, ``errors``, ``risk``, ``audits``, ``waiting`` and
            ``overdue`` are about all decisions, and one for each promise follows. ``value`` is
            estimated from the audits, and lies between ``lower`` and ``upper``. A promise also
            has the rate that is ``promised``, its ``rows``, its ``threshold``, and a ``note`` if
            it gives no answers.
        """
        check_number("confidence_level", confidence_level, 0, 1, closed="neither")
        return summarise(self._policy(), confidence_level)

    def plot(self, axes: Any = None, *, last: int | None = None) -> "Figure":
        """Draw the error rate of the audited answers so far, and the share of rows answered.

        Audits that are still in flight are left out, and overdue ones count as errors.

        Parameters
        ----------
        axes : two matplotlib Axes, default=None
            Where to draw; None makes a figure.
        last : int, default=None
            The number of the latest decisions to draw; None draws the whole log.

        Returns
        -------
        matplotlib Figure
            The figure that holds them.
        """
        with self._open().session(write=False) as log:
            rows, line = log.latest(last), step(log.policy).lanes["line"][AUDITED_ANSWER]
        known = (rows["lane"] == AUDITED_ANSWER) & (rows["wrong"] != CANCELLED)
        known &= rows["position"] < line
        curve = ~is_rejected(rows["lane"]), known, known & (rows["wrong"] != 0)
        return plot_course(axes, {"audits": curve}, self.max_risk_)

    def _would_decide(self, X: TableLike) -> tuple[Outputs, Rows]:
        """Return the decisions that `decide` would give now, and log nothing."""
        outputs, claims = (service := self._serve()).ask(X)
        with self._open().session(write=False) as log:
            policy = log.policy
        return outputs, service.decide(policy, claims, self.audit_rate)[2]

    def _preview(self, X: TableLike, threshold: float | None) -> Outputs:
        """Stand in for a model in `predict_outputs`."""
        if threshold is not None:
            return predict_outputs(self.model, X, proba=True, threshold=threshold)
        outputs, rows = self._would_decide(X)
        rejections = (Rejection(Ground.CONFIDENCE, is_rejected(rows["lane"])),)
        return outputs._replace(confidence=rows["confidence"], rejections=rejections)

    def _explain(self, X: TableLike, ids: VectorLike | None) -> Table:
        """Return `explain_decisions` with the controller's decisions in place of the model's."""
        table = explain_decisions(self.model, X)
        if ids is None:
            rows = self._would_decide(X)[1]
            served = rows | {"label": table["label"], "rejected": is_rejected(rows["lane"])}
        else:
            served = self.history(np.array(_ids_of_rows(X, ids), dtype=object)).columns
        own, changed = served["threshold"], served["label"] != table["label"]
        served["threshold"] = np.where(np.isnan(own), table["threshold"], own)
        served["runner_up"] = np.where(changed, table["label"], table["runner_up"])
        return Table(table.title, table.index, {name: served[name] for name in table.columns})


def _as_labels(logged: Array, service: Service) -> Array:
    """Return logged answers in the model's dtype, unless an earlier model gave other ones."""
    codes = {label: code for code, label in enumerate(service.promises.labels)}
    found = np.array([codes.get(label, -1) for label in logged.tolist()], dtype=np.intp)
    return as_array(logged.tolist()) if -1 in found else np.asarray(service.model.classes_)[found]


def _ids_of_rows(X: TableLike, ids: VectorLike) -> list[Hashable]:
    check_pairing(X, ids=ids)
    keys, n_rows = read_ids(ids), count_rows(X)
    if len(keys) != n_rows:
        raise ValueError(f"Got {len(keys):,} ids for {n_rows:,} rows. Pass one for each row.")
    return keys


def _name_of(model: Estimator) -> str:
    """Return a name that is the same in each worker that loads this model."""
    digest = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # or the bytes would tell which equal objects are one and the same
    try:
        pickler.dump(model)
    except Exception:  # a model that cannot be pickled is this worker's alone
        return uuid.uuid4().hex[:12]
    return digest.hexdigest()[:12]
