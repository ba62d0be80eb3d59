"""Predicted probabilities against observed frequencies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_array, check_consistent_length

from .._data.dask import gather
from .._data.pairing import check_pairing
from .._data.weights import row_weights
from .._selective.decisions.order import model_order, spread_proba
from .._selective.decisions.predict import predict_outputs
from .._selective.wrapping.nested import final_estimator, is_ours
from .._utils.checks import check_number, check_option
from .._utils.types import Array, Estimator, Order, TableLike, VectorLike
from ..metrics._losses import row_losses
from ..metrics._ordinal import cumulative_events
from ._drawing import literal, one_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# matplotlib's default cycle has ten colours, so more curves could not be told apart.
MAX_CURVES = 10


class ReliabilityDisplay:
    """How often an event happens, against the probability that a model gave it.

    The event is that a prediction is right, or, for each cutpoint, that the label is at
    most that level. Rows are binned by probability, in bins of about equal weight. Make
    one with :meth:`from_estimator`, :meth:`from_predictions` or :meth:`from_proba`.

    Parameters
    ----------
    predicted, observed, sizes : list of ndarray of shape (n_bins,)
        For each curve, its bins' mean probability, frequency, and effective number of rows.
    names : list of str
        The curves' labels.
    kind : {"confidence", "cumulative"}, default="confidence"
        What the probabilities are.

    Attributes
    ----------
    errorbars_ : list of matplotlib ErrorbarContainer
        The curves, with Wilson's 95% interval for each frequency.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn_ordinal.plots import ReliabilityDisplay
    >>> y, labels, confidence = [0, 1, 1, 1], [1, 1, 1, 1], [0.6, 0.6, 0.9, 0.9]
    >>> ReliabilityDisplay.from_predictions(y, labels, confidence).observed
    [array([0.5, 1. ])]
    """

    def __init__(
        self,
        *,
        predicted: Sequence[Array],
        observed: Sequence[Array],
        sizes: Sequence[Array],
        names: Sequence[str],
        kind: str = "confidence",
    ) -> None:
        self.predicted, self.observed, self.sizes = list(predicted), list(observed), list(sizes)
        self.names, self.kind = list(names), kind

    def plot(self, ax: "Axes | None" = None, **line_kw: Any) -> Self:
        """Draw the curves; of more than ten, an evenly spaced ten.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.
        **line_kw : dict
            For matplotlib's ``errorbar``.

        Returns
        -------
        self
            The display.
        """
        ax = one_panel(ax)
        if "calibrated" not in ax.get_legend_handles_labels()[1]:
            ax.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
        self.errorbars_ = []
        for i in np.unique(np.linspace(0, len(self.names) - 1, MAX_CURVES).round().astype(int)):
            errors = np.abs(_wilson(self.observed[i], self.sizes[i]) - self.observed[i])
            style = {"label": literal(self.names[i]), "marker": ".", "elinewidth": 0.7, **line_kw}
            curve = ax.errorbar(self.predicted[i], self.observed[i], errors, **style)
            self.errorbars_.append(curve)
        of_labels = self.kind == "confidence"
        ax.set(
            xlabel="Confidence" if of_labels else "Predicted cumulative probability",
            ylabel="Share of predictions that are right" if of_labels else "Observed frequency",
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
        ax.legend(loc="upper left")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def _from_events(
        cls, proba: Array, events: Array, weights: Array, n_bins: int, **labels: Any
    ) -> Self:
        """Bin each column of two arrays of shape (n_rows, n_curves)."""
        check_number("n_bins", n_bins, 1, integer=True)
        curves = [_bin(*pair, weights, n_bins) for pair in zip(proba.T, events.T, strict=True)]
        predicted, observed, sizes = zip(*curves, strict=True)
        return cls(predicted=predicted, observed=observed, sizes=sizes, **labels)

    @classmethod
    def from_predictions(
        cls,
        y_true: VectorLike,
        y_pred: VectorLike,
        confidence: VectorLike,
        *,
        tolerance: int = 0,
        order: Order | None = None,
        n_bins: int = 10,
        sample_weight: VectorLike | None = None,
        name: str = "confidence",
        **plot_kw: Any,
    ) -> Self:
        """Plot how often predictions are right, against the confidence in them.

        Parameters
        ----------
        y_true, y_pred, confidence : array-like of shape (n_samples,)
            True labels, predicted labels, and the confidence in each, in [0, 1].
        tolerance, order : optional
            As for :func:`~sklearn_ordinal.metrics.risk_coverage_curve`.
        n_bins : int, default=10
            The number of bins; fewer where confidences are tied.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        name : str, default="confidence"
            The curve's label.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        ReliabilityDisplay
            The display.
        """
        y_true, y_pred, confidence, weights = gather(y_true, y_pred, confidence, sample_weight)
        errors, weights = row_losses(y_true, y_pred, weights, "zero_one", tolerance, order)
        proba = check_array(confidence, ensure_2d=False, input_name="confidence").reshape(-1, 1)
        check_consistent_length(errors, proba)
        if proba.min() < 0 or proba.max() > 1:
            raise ValueError("confidence must lie in [0, 1], as predict_confidence gives it.")
        right = 1 - errors[:, None]
        return cls._from_events(proba, right, weights, n_bins, names=[name]).plot(**plot_kw)

    @classmethod
    def from_proba(
        cls,
        y_true: VectorLike,
        y_proba: ArrayLike,
        *,
        order: Order | None = None,
        n_bins: int = 10,
        sample_weight: VectorLike | None = None,
        **plot_kw: Any,
    ) -> Self:
        """Plot one curve for each cumulative probability, ``P(y <= level)``.

        Parameters
        ----------
        y_true, y_proba, order : array-like
            As for :func:`~sklearn_ordinal.metrics.ranked_probability_score`.
        n_bins : int, default=10
            The number of bins; fewer where probabilities are tied.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        ReliabilityDisplay
            The display.
        """
        y_true, y_proba, sample_weight = gather(y_true, y_proba, sample_weight)
        cdf, events, levels = cumulative_events(y_true, y_proba, order)
        names = [f"up to {level}" for level in levels[:-1]]
        weights = row_weights(sample_weight, len(cdf))
        display = cls._from_events(cdf, events, weights, n_bins, names=names, kind="cumulative")
        return display.plot(**plot_kw)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: TableLike,
        y: VectorLike,
        *,
        kind: str = "confidence",
        tolerance: int | None = None,
        order: Order | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Plot the reliability of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier, Pipeline, search or wrapper.
        X, y : array-like
            Rows that it has not been fitted on.
        kind : {"confidence", "cumulative"}, default="confidence"
            Which probabilities to check. Of the estimators' kinds of confidence, only
            "probability" and "kelly" are probabilities, and belong on the diagonal.
        tolerance : int, default=None
            The ranks of error that count as right; None takes those of the confidence.
        order : array-like, default=None
            The labels from lowest to highest; the model's by default.
        name : str, default=None
            The label of the confidence's curve; None takes the estimator's class.
        **options : dict
            ``n_bins``, ``sample_weight``, and those of :meth:`plot`.

        Returns
        -------
        ReliabilityDisplay
            The display.
        """
        check_option("kind", kind, ("confidence", "cumulative"))
        check_pairing(X, y, options.get("sample_weight"))
        outputs = predict_outputs(estimator, X, proba=kind == "cumulative", threshold=0)
        outputs, (y, options["sample_weight"]) = outputs.gathered(y, options.get("sample_weight"))
        if outputs.proba is not None and kind == "cumulative":
            order = model_order(estimator, y, order)
            proba = spread_proba(outputs.proba, estimator.classes_, np.sort(order))
            return cls.from_proba(y, proba, order=order, **options)
        final = final_estimator(estimator)
        if tolerance is None:
            tolerance = getattr(final, "tolerance", 0) if is_ours(final) else 0
        order = model_order(estimator, y, order) if tolerance else None
        options["name"] = type(final).__name__ if name is None else name
        return cls.from_predictions(
            y, outputs.labels, outputs.confidence, tolerance=tolerance, order=order, **options
        )


def _bin(proba: Array, events: Array, weights: Array, n_bins: int) -> tuple[Array, Array, Array]:
    """Return each bin's mean probability, frequency, and effective size (Kish's)."""
    shares = np.arange(1, n_bins) / n_bins
    limits = np.quantile(proba, shares, weights=weights, method="inverted_cdf")
    bins = np.searchsorted(limits, proba)
    total, *sums = (np.bincount(bins, weights * part) for part in (1, proba, events, weights))
    predicted, observed, squares = (part[total > 0] / total[total > 0] for part in sums)
    return predicted, observed, total[total > 0] / squares


def _wilson(rate: Array, size: Array) -> Array:
    """Return the lower and the upper ends of Wilson's 95% intervals."""
    pad = ndtri(0.975) ** 2 / size
    half = np.sqrt(pad * rate * (1 - rate) + pad**2 / 4)
    return (rate + pad / 2 + [-half, half]) / (1 + pad)
