"""Latent scores against the cutpoints."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.dask import gather
from .._data.labels import check_order, positions, read_labels
from .._data.pairing import check_pairing
from .._loss.links import LINKS
from .._models.cumulative import Cumulative
from .._selective.wrapping.nested import unwrap
from .._utils.checks import check_option
from .._utils.extras import require
from .._utils.types import Array, Estimator, Order, TableLike, VectorLike
from ._drawing import literal, two_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# The most labels that the axis and the legend name; more would overlap at the default size.
MAX_LABELS = 12


class CutpointDisplay:
    """Latent scores by true label, above each label's probability along the same axis.

    Make one with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    latent, ranks : ndarray of shape (n_samples,)
        Each row's latent score, and the rank of its true label.
    cutpoints : ndarray of shape (n_classes - 1,)
        The model's cutpoints.
    order : ndarray of shape (n_classes,)
        The labels from lowest to highest.
    link : str, default="logit"
        The model's link.
    scale : float, default=1.0
        The noise's scale at which the probabilities are drawn.

    Attributes
    ----------
    points_, cutpoint_lines_, lines_ : list of matplotlib Artist
        Each label's rows, the cutpoints, and each label's probability.
    ax_ : ndarray of two matplotlib Axes
        The upper and the lower panel.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.plots import CutpointDisplay
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> model = LinearOrdinalLogitClassifier().fit(X, y)
    >>> len(CutpointDisplay.from_estimator(model, X, y).lines_)
    3
    """

    def __init__(
        self,
        *,
        latent: Array,
        ranks: Array,
        cutpoints: Array,
        order: Array,
        link: str = "logit",
        scale: float = 1.0,
    ) -> None:
        self.latent, self.ranks, self.cutpoints = latent, ranks, cutpoints
        self.order, self.link, self.scale = order, link, scale

    def _probabilities(self, grid: Array) -> Array:
        scale, ranks = np.full(len(grid), self.scale), np.arange(len(self.order))
        along = Cumulative(LINKS[self.link], self.cutpoints, ranks, grid, scale)
        with np.errstate(all="ignore"):
            return np.diff(along.cdf(), prepend=0, append=1)

    def plot(self, ax: "Sequence[Axes] | Array | None" = None, *, cmap: str = "viridis") -> Self:
        """Draw both panels.

        Parameters
        ----------
        ax : pair of matplotlib Axes, default=None
            Where to draw; None makes a figure.
        cmap : str, default="viridis"
            The colours of the labels.

        Returns
        -------
        self
            The display.
        """
        plt = require("matplotlib.pyplot", "plot")
        self.ax_ = top, bottom = two_panels(ax, nrows=2, sharex=True, figsize=(7, 5.5))
        finite = self.cutpoints[np.isfinite(self.cutpoints)]
        # Without the extreme 0.2% at each end, since one outlier would squeeze all the other rows.
        span = np.concatenate([np.quantile(self.latent, [0.002, 0.998], method="nearest"), finite])
        margin = 0.08 * np.ptp(span) or 1.0
        grid = np.linspace(span.min() - margin, span.max() + margin, 400)
        colors = plt.get_cmap(cmap)(np.linspace(0, 0.9, len(self.order)))
        heights = self.ranks + np.random.default_rng(0).uniform(-0.3, 0.3, len(self.ranks))
        alpha = float(np.clip(15 / np.sqrt(len(heights)), 0.05, 0.8))  # fainter where they crowd
        self.points_, self.lines_ = [], list["Line2D"]()
        for rank, proba in enumerate(self._probabilities(grid).T):
            rows, color = self.ranks == rank, colors[rank]
            dots = top.scatter(self.latent[rows], heights[rows], 9, color=color, alpha=alpha, lw=0)
            self.points_.append(dots)
            self.lines_ += bottom.plot(grid, proba, color=color, label=literal(self.order[rank]))
        self.cutpoint_lines_ = [
            panel.axvline(cutpoint, color="grey", linestyle="--", linewidth=0.8)
            for panel in self.ax_
            for cutpoint in finite
        ]
        ticks = np.arange(0, len(self.order), math.ceil(len(self.order) / MAX_LABELS))
        top.set_yticks(ticks, [literal(label) for label in self.order[ticks]])
        top.set(ylabel="True label", xlim=grid[[0, -1]])
        at_scale = "" if self.scale == 1 else f" at the median scale, {self.scale:.2g}"
        bottom.set(xlabel="Latent score (dashed: cutpoints)", xlim=grid[[0, -1]])
        bottom.set(ylabel=f"Probability{at_scale}", ylim=(0, 1))
        named = [self.lines_[rank] for rank in ticks[::-1]]
        bottom.legend(handles=named, loc="center left", bbox_to_anchor=(1.0, 0.5), fontsize="small")
        self.figure_ = top.figure
        return self

    @classmethod
    def from_predictions(
        cls,
        y_true: VectorLike,
        latent: ArrayLike,
        *,
        cutpoints: ArrayLike,
        order: Order,
        link: str = "logit",
        scale: ArrayLike = 1.0,
        **plot_kw: Any,
    ) -> Self:
        """Plot given latent scores.

        Parameters
        ----------
        y_true, latent : array-like of shape (n_samples,)
            True labels, and the results of ``predict_latent``.
        cutpoints, order : array-like
            The model's ``cutpoints_`` and ``order_``.
        link : str, default="logit"
            The model's link.
        scale : float or array-like of shape (n_samples,), default=1.0
            The results of ``predict_scale``; their median is used.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        CutpointDisplay
            The display.
        """
        check_option("link", link, LINKS)
        y_true, latent, scale = gather(y_true, latent, scale)
        order, cutpoints = check_order(order), np.asarray(cutpoints, dtype=float)
        ranks, latent = positions(read_labels(y_true)[0], order), np.asarray(latent)
        if latent.shape != ranks.shape or cutpoints.shape != (len(order) - 1,):
            raise ValueError(
                f"Expected {len(ranks)} latent scores and {len(order) - 1} cutpoints; got "
                f"the shapes {latent.shape} and {cutpoints.shape}."
            )
        scale = float(np.median(scale))
        return cls(
            latent=latent, ranks=ranks, cutpoints=cutpoints, order=order, link=link, scale=scale
        ).plot(**plot_kw)

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, X: TableLike, y: VectorLike, **plot_kw: Any
    ) -> Self:
        """Plot a fitted ordinal model.

        Parameters
        ----------
        estimator : estimator
            An ordinal estimator, or a Pipeline, search or wrapper that holds one.
        X, y : array-like
            The rows to show.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        CutpointDisplay
            The display.
        """
        check_pairing(X, y)
        final, X = unwrap(estimator, X)
        if not hasattr(final, "predict_latent"):
            raise TypeError(
                f"CutpointDisplay needs an ordinal estimator; got {type(final).__name__}."
            )
        if len(getattr(final, "nominal_features_", ())):
            raise ValueError(
                "With nominal_features each row has its own cutpoints, so one axis cannot "
                "show them. Use CoefficientDisplay."
            )
        return cls.from_predictions(
            y,
            final.predict_latent(X),
            cutpoints=final.cutpoints_,
            order=final.order_,
            link=final._model.link,
            scale=final.predict_scale(X),
            **plot_kw,
        )
