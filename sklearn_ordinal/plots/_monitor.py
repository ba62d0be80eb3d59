"""A monitor's evidence over time."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._utils.types import Array, Estimator
from ._drawing import literal, once, one_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MonitorDisplay:
    """The evidence against a promised error rate, as labelled answers come in.

    Make one with :meth:`from_monitor`.

    Parameters
    ----------
    n_labelled, evidence : ndarray
        The curve, as from :meth:`~sklearn_ordinal.RiskMonitor.history`.
    delta : float
        The alarm is raised at ``1 / delta``.
    alarm_at : int, default=None
        Where it was raised.
    name : str, default="evidence"
        The curve's label.

    Attributes
    ----------
    line_, level_line_, alarm_point_ : matplotlib Artist or None
        What was drawn.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import RiskMonitor
    >>> from sklearn_ordinal.plots import MonitorDisplay
    >>> monitor = RiskMonitor(DummyClassifier().fit([[0]] * 3, [1, 1, 0]), max_risk=0.1)
    >>> MonitorDisplay.from_monitor(monitor.update([[0]] * 20, [1] * 10 + [0] * 10)).alarm_at
    16
    """

    def __init__(
        self,
        *,
        n_labelled: Array,
        evidence: Array,
        delta: float,
        alarm_at: int | None = None,
        name: str = "evidence",
    ) -> None:
        self.n_labelled, self.evidence = np.asarray(n_labelled), np.asarray(evidence)
        self.delta, self.alarm_at, self.name = delta, alarm_at, name

    def plot(self, ax: "Axes | None" = None, **line_kw: Any) -> Self:
        """Draw the evidence on a log scale, which ends well above the alarm's level.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.
        **line_kw : dict
            For matplotlib's ``plot``.

        Returns
        -------
        self
            The display.
        """
        ax = one_panel(ax)
        level, taken = 1 / self.delta, ax.get_legend_handles_labels()[1]
        # Limits first: after an alarm the evidence outgrows any axis.
        low = min(self.evidence.min() / 2, 0.1, ax.get_ylim()[0] if taken else 1)
        ax.set(yscale="log", ylim=(low, 1000 * level))
        line_kw.setdefault("label", literal(self.name))
        self.line_ = ax.plot(self.n_labelled, self.evidence, **line_kw)[0]
        label = once(ax, f"alarm level, {level:.3g}")
        self.level_line_ = ax.axhline(level, color="grey", linestyle="--", label=label)
        self.alarm_point_ = None
        if self.alarm_at is not None:
            color, label = self.line_.get_color(), f"alarm after {self.alarm_at:,}"
            (self.alarm_point_,) = ax.plot(
                self.alarm_at, level, "o", color=color, mec="black", zorder=3, label=label
            )
        ax.set(xlabel="Labelled answers", ylabel="Evidence against the promise")
        ax.legend(loc="best")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_monitor(cls, monitor: Estimator, *, name: str = "evidence", **plot_kw: Any) -> Self:
        """Plot what a monitor has seen so far.

        Parameters
        ----------
        monitor : RiskMonitor
            The monitor.
        name : str, default="evidence"
            The curve's label.
        **plot_kw : dict
            For :meth:`plot`, such as ``ax``.

        Returns
        -------
        MonitorDisplay
            The display.
        """
        n_labelled, evidence = monitor.history()
        delta, alarm_at = monitor.delta, monitor.alarm_at_
        return cls(
            n_labelled=n_labelled, evidence=evidence, delta=delta, alarm_at=alarm_at, name=name
        ).plot(**plot_kw)
