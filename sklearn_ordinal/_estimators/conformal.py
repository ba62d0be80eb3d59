"""Split-conformal intervals over ordered labels."""

import math
from dataclasses import replace

import numpy as np

from .._data.labels import positions
from .._selective.decisions.order import refuse_codes
from .._selective.decisions.readout import fit_probability_rule
from .._selective.rules.conformal import conformity, fit_level_thresholds, hull
from .._selective.wrapping.source import Source
from .._selective.wrapping.split import CV, Sample
from .._utils.checks import check_number
from .._utils.messages import listing, warn
from .._utils.types import Array, Columns, Estimator, Order, Seed, TableLike
from ..exceptions import CertificationWarning
from .wrapper import WrappingClassifier


class ConformalOrdinalClassifier(WrappingClassifier):
    """Predicts ranges of ordered labels that cover the truth at a guaranteed rate.

    A range runs from the lowest to the highest label whose probability reaches a threshold, and
    always contains the predicted label. The threshold is calibrated on held-out rows (split
    conformal prediction). Coverage holds on average over rows that are exchangeable with those,
    however wrong the model is. It holds within each true label only with ``per_class``, within each
    segment only with ``by``, and never for a single row. A row unlike the training rows gets the
    whole range.

    Parameters
    ----------
    estimator : classifier or "precomputed"
        Any with ``predict_proba``, or a Pipeline or search that ends in one. A
        ``FrozenEstimator`` is not fitted, and all rows then calibrate. With "precomputed",
        X holds probabilities: an array in the sorted labels' order, or a frame whose columns
        are the labels.
    per_class : bool, default=False
        Keep the rate for each true label. A label with too few held-out rows is in every
        range.
    by : str, int or list of those, default=None
        Columns of X, by name or position; the rate then holds within each of their values.
        A segment that is too small, or new, gets the full range.
    cv : float, int or splitter, default=0.25
        The share of rows to hold out. An integer, or a splitter such as ``KFold`` that holds each
        row out once, cross-fits: every row trains and calibrates, and the rate is approximate.
        Of any other splitter, the last split is used.
    n_jobs : int, default=None
        The number of folds to fit at once.
    order : array-like, default=None
        The labels from lowest to highest. An estimator of this package that has no
        ``order`` is fitted with this one.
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
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    order_ : ndarray of shape (n_classes,)
        The labels from lowest to highest.
    segments_ : list
        With ``by``, its distinct values: tuples for several columns, None where missing.
    conformity_scores_ : ndarray of shape (n_held_out,)
        Sorted. For each row, the highest threshold on probability whose range holds the truth.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import ConformalOrdinalClassifier, LinearOrdinalLogitClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = 1 + np.digitize(4 * X[:, 0] + rng.logistic(size=2000), [-4, -1.5, 1.5, 4])
    >>> model = ConformalOrdinalClassifier(LinearOrdinalLogitClassifier(), random_state=0)
    >>> model.fit(X, y).predict_interval([[0.35], [3]], level=0.9)
    array([[3, 4],
           [5, 5]])
    """

    def __init__(
        self,
        estimator: Estimator | str,
        *,
        per_class: bool = False,
        by: Columns | None = None,
        cv: CV = 0.25,
        n_jobs: int | None = None,
        order: Order | None = None,
        unchecked_features: Columns | None = None,
        weight_type: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.per_class = per_class
        self.by = by
        self.cv = cv
        self.n_jobs = n_jobs
        self.order = order
        self.unchecked_features = unchecked_features
        self.weight_type = weight_type
        self.random_state = random_state

    def _calibrate(self, source: Source, rows: Sample, rng: np.random.RandomState) -> Source:
        pooling = fit_probability_rule(source.estimators, source.classes, self.order_)
        source = replace(source, pooling=pooling)
        outputs, ranks = source.held_out(rows, True), positions(rows.labels[rows.held], self.order_)
        scores = conformity(outputs, self.order_)[np.arange(len(ranks)), ranks]
        n_labels = len(self.order_) if self.per_class else 1
        shape = len(getattr(self, "segments_", [None])), n_labels
        cells = outputs.segments * n_labels + ranks % n_labels
        designs = rows.designs()
        self._thresholds = fit_level_thresholds(scores, cells, shape, designs)
        self.conformity_scores_ = np.sort(scores[designs[0].weights > 0])
        return source

    def predict_interval(self, X: TableLike, level: float = 0.9) -> Array:
        """Return a range of labels for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        level : float in (0, 1), default=0.9
            The least share of new rows whose range holds the truth.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest label, both included.
        """
        check_number("level", level, 0, 1, closed="neither")
        outputs = self._outputs(X, proba=True).gathered()[0]
        refuse_codes(self, "A range of codes")
        scores = conformity(outputs, self.order_, self._thresholds.refined)
        segments = outputs.segments
        thresholds = self._thresholds.at(level)
        lacking = np.isinf(thresholds) & np.isin(np.arange(len(thresholds)), segments)[:, None]
        if lacking.any():
            self._warn_too_few(lacking, level)
        # The last row is that of a new segment.
        thresholds = np.vstack([thresholds, np.full(thresholds.shape[1], -np.inf)])
        return self.order_[hull(scores >= thresholds[segments])]

    def _warn_too_few(self, lacking: Array, level: float) -> None:
        """Name the cells, of shape (n_segments, n_labels), that cannot reach the level."""
        segments, ranks = np.nonzero(lacking)
        axes = [[self.segments_[i] for i in segments]] if self._source.segments else []
        axes += [self.order_[ranks].tolist()] if lacking.shape[1] > 1 else []
        names = axes[0] if len(axes) == 1 else list(zip(*axes, strict=True))
        effect = "hold those labels" if lacking.shape[1] > 1 else "span all labels"
        warn(
            f"level={level} needs at least {math.ceil(level / (1 - level) - 1e-9)} held-out rows, "
            "or groups as heavy as the heaviest. There were fewer"
            f"{f' for {listing(names)}' if names else ''}, so the ranges {effect}. Hold out more "
            "rows or lower the level.",
            CertificationWarning,
        )
