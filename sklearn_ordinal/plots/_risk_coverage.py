"""The risk-coverage curve."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._data.dask import gather
from .._data.pairing import check_pairing
from .._selective.decisions.order import model_order
from .._selective.decisions.predict import predict_outputs
from .._selective.wrapping.nested import final_estimator
from .._utils.types import Array, Estimator, Order, TableLike, VectorLike
from ..metrics._losses import read_mask, row_losses
from ..metrics._selective import accumulate, area
from ._drawing import literal, once, one_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class RiskCoverageDisplay:
    """The loss on the answered rows, against the share of rows answered.

    Make one with :meth:`from_estimator` or :meth:`from_predictions`. Pass the same
    ``ax`` again to compare models.

    Parameters
    ----------
    coverage, risk : ndarray
        The curve.
    best : tuple of two ndarray, default=None
        The curve that the same predictions would have if errors were rejected first.
    chosen : tuple of two float, default=None
        Coverage and risk at the threshold in use.
    name : str, default=None
        The curve's label.

    Attributes
    ----------
    aurc : float
        The area under the curve.
    line_, best_line_, chosen_point_ : matplotlib Artist or None
        What was drawn.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_ordinal.plots import RiskCoverageDisplay
    >>> display = RiskCoverageDisplay.from_predictions([0, 1], [0, 0], [0.9, 0.6])
    >>> display.risk
    array([0. , 0.5])
    """

    def __init__(
        self,
        *,
        coverage: Array,
        risk: Array,
        best: tuple[Array, Array] | None = None,
        chosen: tuple[float, float] | None = None,
        name: str | None = None,
    ) -> None:
        self.coverage, self.risk = np.asarray(coverage), np.asarray(risk)
        self.best, self.chosen, self.name = best, chosen, name
        self.aurc = area(self.coverage, self.coverage * self.risk)

    def plot(self, ax: "Axes | None" = None, *, plot_best: bool = True, **line_kw: Any) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.
        plot_best : bool, default=True
            Also draw the best possible curve.
        **line_kw : dict
            For matplotlib's ``plot``.

        Returns
        -------
        self
            The display.
        """
        ax = one_panel(ax)
        label = f"AURC {self.aurc:.3g}"
        label = label if self.name is None else f"{literal(self.name)} ({label})"
        self.line_ = ax.plot(self.coverage, self.risk, **{"label": label, **line_kw})[0]
        color = self.line_.get_color()
        self.best_line_ = self.chosen_point_ = None
        if plot_best and self.best is not None:
            label = once(ax, "best possible")
            (self.best_line_,) = ax.plot(*self.best, ":", color=color, label=label)
        if self.chosen is not None:
            label = once(ax, "threshold in use")
            (self.chosen_point_,) = ax.plot(
                *self.chosen, "o", color=color, mec="black", zorder=3, label=label
            )
        ax.set(xlabel="Coverage (share of rows answered)", xlim=(0, 1.01))
        ax.set(ylabel="Risk (mean loss on those rows)")
        ax.legend(loc="upper left")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_predictions(
        cls,
        y_true: VectorLike,
        y_pred: VectorLike,
        confidence: VectorLike,
        *,
        rejected: VectorLike | None = None,
        loss: str = "zero_one",
        tolerance: int = 0,
        order: Order | None = None,
        sample_weight: VectorLike | None = None,
        name: str | None = None,
        **plot_kw: Any,
    ) -> Self:
        """Plot the curve of given predictions.

        Parameters
        ----------
        y_true, y_pred, confidence : array-like of shape (n_samples,)
            True labels, predicted labels, and the confidence in each.
        rejected : array-like of bool of shape (n_samples,), default=None
            The rows rejected at the threshold in use, which is then marked.
        loss, tolerance, order, sample_weight : optional
            As for :func:`~sklearn_ordinal.metrics.risk_coverage_curve`.
        name : str, default=None
            The curve's label.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        RiskCoverageDisplay
            The display.
        """
        y_true, y_pred, confidence, rejected, sample_weight = gather(
            y_true, y_pred, confidence, rejected, sample_weight
        )
        losses, weights = row_losses(y_true, y_pred, sample_weight, loss, tolerance, order)
        covered, lost, _ = accumulate(losses, weights, confidence)
        best, chosen = _best_curve(losses, weights), None
        if rejected is not None and (kept := weights * ~read_mask(rejected, len(losses))).any():
            chosen = kept.sum() / weights.sum(), kept @ losses / kept.sum()
        display = cls(coverage=covered, risk=lost / covered, best=best, chosen=chosen, name=name)
        return display.plot(**plot_kw)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: TableLike,
        y: VectorLike,
        *,
        loss: str = "zero_one",
        tolerance: int = 0,
        order: Order | None = None,
        sample_weight: VectorLike | None = None,
        name: str | None = None,
        **plot_kw: Any,
    ) -> Self:
        """Plot the curve of a fitted model, marking its threshold if it has one.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier, Pipeline or search.
        X, y : array-like
            Rows that it has not been fitted on.
        loss, tolerance, order, sample_weight : optional
            As for :func:`~sklearn_ordinal.metrics.risk_coverage_curve`; the order is
            the model's by default.
        name : str, default=None
            The curve's label; None takes the estimator's class.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        RiskCoverageDisplay
            The display.
        """
        check_pairing(X, y, sample_weight)
        final = final_estimator(estimator, "predict_with_reject")
        outputs, (y, sample_weight) = predict_outputs(estimator, X).gathered(y, sample_weight)
        decides = hasattr(final, "predict_with_reject") or hasattr(final, "decide")
        return cls.from_predictions(
            y,
            outputs.labels,
            outputs.confidence,
            rejected=outputs.rejected if decides else None,
            loss=loss,
            tolerance=tolerance,
            order=model_order(estimator, y, order) if tolerance or loss == "absolute" else None,
            sample_weight=sample_weight,
            name=type(final).__name__ if name is None else name,
            **plot_kw,
        )


def _best_curve(losses: Array, weights: Array) -> tuple[Array, Array]:
    """Return coverage and risk when the rows are answered from the smallest loss up."""
    covered, lost, _ = accumulate(losses, weights, -losses)
    # Between its few corners the risk is a hyperbola, which 200 points draw smoothly.
    grid = np.union1d(np.linspace(0, 1, 201)[1:], covered)
    return grid, np.interp(grid, np.append(0, covered), np.append(0, lost)) / grid
