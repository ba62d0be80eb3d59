"""Surrogate residuals against the latent score or a feature, and against the link's quantiles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.utils.validation import check_consistent_length

from .._data.columns import find_columns
from .._data.features import Features, refuse_dask, take
from .._data.labels import read_labels
from .._data.pairing import check_pairing
from .._data.weights import row_weights
from .._loss.links import LINKS
from .._utils.checks import check_seed
from .._utils.types import Array, Estimator, Seed, TableLike, VectorLike
from ..inference._diagnostics.residuals import surrogate_residuals
from ..inference._fit.record import linear_ordinal
from ..inference._fit.refit import read_design
from ._drawing import literal, two_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUARTILES = np.array([0.25, 0.5, 0.75])
# More points than this only slow the drawing.
MAX_POINTS = 20_000


class ResidualDisplay:
    """Surrogate residuals along a score or feature, and their quantile-quantile plot.

    If the model is right, the residuals' quartiles stay on the dashed lines. A bend shows a
    missing term, and a funnel a changing scale. Quantiles off the diagonal show a wrong link.
    Make one with :meth:`from_estimator`, or from :func:`~.inference.surrogate_residuals`.

    Parameters
    ----------
    residuals, x : ndarray of shape (n_samples,)
        Each row's residual, and its place on the first panel's axis.
    link : str, default="logit"
        The model's link.
    name : str, default=""
        The label of that axis.
    categories : list, default=None
        If ``x`` holds the codes of categories, their values.

    Attributes
    ----------
    points_, quartile_lines_, quantile_line_ : matplotlib Artist, or a list of them
        The residuals, their three quartiles along the axis, and the second panel's curve.
    ax_ : ndarray of two matplotlib Axes
        The two panels.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.plots import ResidualDisplay
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> model = LinearOrdinalLogitClassifier().fit(X, y)
    >>> ResidualDisplay.from_estimator(model, X, y, feature=0).residuals.shape
    (6,)
    """

    def __init__(
        self,
        *,
        residuals: Array,
        x: Array,
        link: str = "logit",
        name: str = "",
        categories: Sequence[object] | None = None,
    ) -> None:
        self.residuals, self.x, self.link = np.asarray(residuals), np.asarray(x, float), link
        self.name, self.categories = name, categories

    def plot(self, ax: "Sequence[Axes] | Array | None" = None) -> Self:
        """Draw both panels.

        Parameters
        ----------
        ax : pair of matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        self
            The display.
        """
        self.ax_ = left, right = two_panels(ax, ncols=2, figsize=(9, 4))
        quantile, known = LINKS[self.link].quantile, np.isfinite(self.x)
        x, residuals, n = self.x[known], self.residuals[known], len(self.residuals)
        self.points_ = left.scatter(x, residuals, s=8, c="grey", alpha=min(12 / n**0.5, 1), lw=0)
        # The cube root is the usual balance of a bin's width against its noise. By convention, a
        # column of up to 20 values counts as discrete, and gets a bin for each.
        edges = np.quantile(x, np.linspace(0, 1, int(n ** (1 / 3)) + 1)[1:-1])
        bins = x if self.categories or len(set(x)) <= 20 else np.searchsorted(edges, x)
        each = [bins == value for value in np.unique(bins)]
        quartiles = [np.quantile(residuals[rows], QUARTILES) for rows in each]
        self.quartile_lines_ = left.plot([np.median(x[rows]) for rows in each], quartiles, "C0.-")
        for height in quantile(QUARTILES):
            left.axhline(height, color="black", linestyle="--", linewidth=0.8)
        if self.categories:
            left.set_xticks(range(len(self.categories)), list(map(literal, self.categories)))
        expected = quantile((np.arange(n) + 0.5) / n)
        (self.quantile_line_,) = right.plot(expected, np.sort(self.residuals), "C0.", markersize=3)
        right.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=0.8)
        scale = "asinh" if self.link == "cauchit" else "linear"  # its tails would hide the rest
        left.set(xlabel=literal(self.name), ylabel="Surrogate residual", yscale=scale)
        right.set(xlabel=f"Quantile of the {self.link} link", ylabel="Quantile of the residuals")
        self.figure_ = left.figure
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: TableLike,
        y: VectorLike,
        *,
        feature: str | int | None = None,
        sample_weight: VectorLike | None = None,
        random_state: Seed = None,
        ax: "Sequence[Axes] | Array | None" = None,
    ) -> Self:
        """Draw residuals for a fitted model, and plot them.

        Parameters
        ----------
        estimator : estimator
            A linear or mixed ordinal model, or a Pipeline, search or wrapper that ends in one.
        X, y : array-like
            The rows to show. Of more than 20,000, a random sample is taken.
        feature : str or int, default=None
            A column of X for the first panel. None takes the latent score, without random effects.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are repeated in proportion to these. A model that was fitted with weights
            needs them: pass 1 for rows that have none.
        random_state : int, RandomState instance or None, default=None
            Seeds the residuals.
        ax : pair of matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        ResidualDisplay
            The display.
        """
        fitted = linear_ordinal(estimator)
        refuse_dask("ResidualDisplay", X=X, y=y)
        check_pairing(X, y, sample_weight)
        table, labels = Features(X), read_labels(y)[0]
        check_consistent_length(table.source, labels)
        if sample_weight is None and fitted.n_rows not in (None, fitted.target.totals.sum()):
            raise ValueError(
                "This model was fitted with weights, without which its rows would seem not to "
                "fit. Pass sample_weight, or 1 for rows that have none; and no class_weight."
            )
        rng = check_seed(random_state)
        rows = _resample(row_weights(sample_weight, len(labels)), fitted.weight_type, rng)
        X, name, categories = take(table.given, rows), "Latent score", None
        residuals = surrogate_residuals(estimator, X, labels[rows], random_state=rng)
        if feature is None:
            x = fitted.given_design(read_design(estimator, X)).latent
        else:
            j = find_columns("feature", [feature], table.shape[1], table.names)[0]
            name, column = table.names[j] if table.names else f"x{j}", table.take(rows).column(j)
            categories, x = column.distinct() if column.kind == "text" else (None, column.numbers())
            x = x if categories is None else np.where(x < 0, np.nan, x)
        display = cls(residuals=residuals, x=x, link=fitted.link, name=name, categories=categories)
        return display.plot(ax)


def _resample(weights: Array, weight_type: str | None, rng: np.random.RandomState) -> Array:
    """Draw rows in proportion to their weights, by systematic sampling in a random order."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order])
    # Frequency weights are repeated exactly. Sampling weights have no unit, and keep the row count.
    n = max(ends[-1], len(weights)) if weight_type == "counts" else len(weights)
    n = int(min(n, MAX_POINTS))
    return np.sort(order[np.searchsorted(ends, (np.arange(n) + 0.5) * ends[-1] / n)])
