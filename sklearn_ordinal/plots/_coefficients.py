"""Coefficients with their confidence intervals."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._utils.types import Array, Estimator
from ..inference import Summary, summary
from ..inference._fit.covariance import DIVERGES
from ._drawing import one_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CoefficientDisplay:
    """A linear ordinal model's coefficients, nominal and scale effects, with intervals.

    Parameters
    ----------
    summary : sklearn_ordinal.inference.Summary
        The estimates. Those that are aliased or held at zero are left out. One that diverges
        has no point, and its name says so.

    Attributes
    ----------
    errorbar_ : matplotlib ErrorbarContainer
        The points and intervals.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.plots import CoefficientDisplay
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> display = CoefficientDisplay.from_estimator(LinearOrdinalLogitClassifier().fit(X, y))
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['x0']
    """

    def __init__(self, summary: Summary) -> None:
        self.summary = summary

    def plot(self, ax: "Axes | None" = None, **errorbar_kw: Any) -> Self:
        """Draw the coefficients.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.
        **errorbar_kw : dict
            For matplotlib's ``errorbar``.

        Returns
        -------
        self
            The display.
        """
        table = self.summary
        held = (table["estimate"] == 0) & np.isnan(table["std_error"])
        rows = np.flatnonzero(np.isin(table["kind"], ("coefficient", "nominal", "scale")) & ~held)
        # In inches: a line of text for each row, up to a height that still renders quickly.
        ax = one_panel(ax, figsize=(6.4, min(1.2 + 0.28 * len(rows), 30)))
        diverges = np.array([DIVERGES in note for note in table["note"][rows]], dtype=bool)
        estimates = np.where(diverges, np.nan, table["estimate"][rows])
        heights = np.arange(len(rows))
        margins, style = table["upper"][rows] - estimates, {"fmt": "o", "capsize": 3, **errorbar_kw}
        self.errorbar_ = ax.errorbar(estimates, heights, xerr=margins, **style)
        ax.axvline(0, color="grey", linewidth=0.8)
        names = [
            f"{table.index[row]} (diverges)" if lost else str(table.index[row])
            for row, lost in zip(rows, diverges, strict=True)
        ]
        ax.set_yticks(heights, names, parse_math=False)
        ax.set_xlabel(f"Estimate, with {100 * table.level:g}% confidence interval")
        ax.set_ylim(len(rows) - 0.4, -0.6)  # the first row on top
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        *,
        level: float = 0.95,
        covariance: Array | None = None,
        **plot_kw: Any,
    ) -> Self:
        """Plot a fitted model.

        Parameters
        ----------
        estimator : estimator
            A linear ordinal model, or a Pipeline, search or wrapper that ends in one.
        level, covariance : optional
            As for :func:`sklearn_ordinal.inference.summary`.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        CoefficientDisplay
            The display.
        """
        return cls(summary(estimator, level=level, covariance=covariance)).plot(**plot_kw)
