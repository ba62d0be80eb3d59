"""The meta-estimator that tunes or certifies the threshold of rejection."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.labels import positions
from .._selective.reach import fitted_order
from .._selective.reject import Decisions, decide, predict_confidence
from .._selective.thresholds import Evidence, gather_evidence, risk_bound, threshold_for_coverage
from .._utils.checks import check_number, check_option
from .._utils.messages import warn
from .._utils.types import Array, Matrix
from ..exceptions import CertificationWarning
from ..metrics._losses import row_losses
from .held_out import HeldOutClassifier

DEFAULT_COVERAGE = 0.9


class TunedRejectClassifier(HeldOutClassifier):
    """Sets the threshold of rejection for a coverage, or to keep a promised error rate.

    With ``max_risk``, the error rate among the answered rows of the population is at
    most that, with probability ``1 - delta`` over the draw of the held-out rows. This
    holds at any sample size, provided that those rows are independent, drawn as new
    rows will be, and were not used to fit or choose the estimator.

    Parameters
    ----------
    estimator : classifier
        One of this package, any with ``predict_proba``, or a Pipeline or search that
        ends in one. A ``FrozenEstimator`` is not fitted, and all rows then calibrate.
    coverage : float in (0, 1], default=None
        The share of new rows to answer; more if confidences are tied. It is 0.9 if
        ``max_risk`` is None too.
    max_risk : float in (0, 1), default=None
        The error rate to promise, at the most coverage that can be certified.
    delta : float in (0, 1), default=0.05
        The probability that ``risk_bound_`` fails.
    tolerance : int, default=0
        A prediction is an error if it is off by more than this many ranks.
    per_class : bool, default=False
        Set one threshold for each predicted class, so that the promise holds for all of
        them at once.
    cv : float or splitter, default=0.25
        The share of rows to hold out, or a splitter whose last split is used.
    order : array-like, default=None
        The labels from lowest to highest, if ``tolerance`` needs them and the estimator
        does not know them.
    random_state : int, RandomState instance or None, default=None
        Seeds the split.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    threshold_ : float, or with ``per_class`` ndarray of shape (n_classes,)
        Rows less confident are rejected. Infinite where nothing could be certified.
    coverage_, risk_ : float
        The share of held-out rows answered, and the error rate among those.
    risk_bound_ : float
        A bound on the true risk: ``max_risk`` if certified, or for a coverage the
        Clopper-Pearson bound. NaN, like ``risk_``, if no row is answered.
    classes_ : ndarray of shape (n_classes,)
        The estimator's labels.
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

    def __init__(
        self,
        estimator: Any,
        *,
        coverage: float | None = None,
        max_risk: float | None = None,
        delta: float = 0.05,
        tolerance: int = 0,
        per_class: bool = False,
        cv: Any = 0.25,
        order: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.max_risk = max_risk
        self.delta = delta
        self.tolerance = tolerance
        self.per_class = per_class
        self.cv = cv
        self.order = order
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.coverage is not None and self.max_risk is not None:
            raise ValueError(
                f"Set coverage or max_risk, not both; got {self.coverage!r} and {self.max_risk!r}."
            )
        if self.coverage is not None:
            check_number("coverage", self.coverage, 0, 1, closed="right")
        if self.max_risk is not None:
            check_number("max_risk", self.max_risk, 0, 1, closed="neither")
        check_number("delta", self.delta, 0, 1, closed="neither")
        check_number("tolerance", self.tolerance, 0, integer=True)
        check_option("per_class", self.per_class, (False, True))

    def _calibrate(self, X: Matrix, y: Any) -> None:
        if self.tolerance or self.order is not None or fitted_order(self.estimator_) is not None:
            self.order_ = self._find_order(y)
        labels, confidence = self.predict(X), self.predict_confidence(X)
        errors = row_losses(
            y, labels, None, "zero_one", self.tolerance, getattr(self, "order_", None)
        )[0]
        names = self.classes_.tolist() if self.per_class else [None]
        group = (
            positions(labels, self.classes_) if self.per_class else np.zeros(len(labels), dtype=int)
        )
        thresholds, bounds = np.transpose(
            [
                self._tune(
                    confidence[group == i],
                    errors[group == i],
                    self.delta / len(names),
                    name,
                )
                for i, name in enumerate(names)
            ]
        )
        answered = confidence >= thresholds[group]
        self.threshold_ = thresholds if self.per_class else float(thresholds[0])
        self.coverage_ = float(answered.mean())
        self.risk_ = float(errors[answered].mean()) if answered.any() else np.nan
        self.risk_bound_ = float(np.fmax.reduce(bounds))

    def _tune(
        self, confidence: Array, errors: Array, delta: float, name: Any
    ) -> tuple[float, float]:
        """Return the threshold for one group of rows, and the bound on its risk."""
        if self.max_risk is None:
            threshold = threshold_for_coverage(confidence, self.coverage or DEFAULT_COVERAGE)
            kept = errors[confidence >= threshold]
            # The row that set the threshold is no random draw from those above it.
            return threshold, risk_bound(int(kept.sum()), len(kept) - (threshold > 0), delta)
        evidence = gather_evidence(confidence, errors)
        threshold = evidence.certify(self.max_risk, delta)
        if threshold < np.inf:
            return threshold, self.max_risk
        _warn_uncertified(evidence, len(errors), self.max_risk, delta, name)
        return threshold, np.nan

    def predict_confidence(self, X: Matrix) -> Array:
        """Return the estimator's confidence in each prediction.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values in [0, 1].
        """
        check_is_fitted(self)
        return predict_confidence(self.estimator_, X)

    def predict_with_reject(self, X: Matrix, threshold: float | None = None) -> Decisions:
        """Predict labels, and mark the rows whose confidence is below ``threshold_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        threshold : float in [0, 1], default=None
            Another threshold, for which nothing is promised.

        Returns
        -------
        Decisions
            The named tuple ``(labels, rejected)``.
        """
        labels, confidence = self.predict(X), self.predict_confidence(X)
        if threshold is not None:
            return decide(labels, confidence, threshold)
        needed: Any = self.threshold_
        if np.ndim(needed):
            needed = needed[positions(labels, self.classes_)]
        return Decisions(labels, ~(confidence >= needed))


def _warn_uncertified(
    evidence: Evidence, n_rows: int, max_risk: float, delta: float, name: Any
) -> None:
    least, growth = (
        evidence.least_risk(max_risk, delta),
        evidence.growth_needed(max_risk, delta),
    )
    which = "" if name is None else f" predicted as {name!r}"
    best = (
        "They certify no risk at all"
        if least is None
        else f"The best risk that they certify is about {least:.2g}"
    )
    if growth is None:
        flawless = np.log(delta) / np.log1p(-max_risk)
        remedy = (
            "More rows like these would not help; even a flawless model needs over "
            f"{flawless:,.0f} rows. Improve the model"
        )
    else:
        needed = float(f"{growth * n_rows:.2g}")
        remedy = f"It would need about {needed:,.0f} rows like these. Hold out more"
    warn(
        f"max_risk={max_risk} cannot be certified from {n_rows:,} held-out rows{which}, so "
        f"every row{which} will be rejected. {best}. {remedy}, or raise max_risk or delta.",
        CertificationWarning,
    )
