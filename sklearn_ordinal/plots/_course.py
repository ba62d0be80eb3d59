"""Error rate and coverage along a stream of decisions, for a controller and for a backtest."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.types import Array
from ._drawing import two_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_course(axes: Any, curves: Mapping[str, tuple[Array, ...]], max_risk: object) -> "Figure":
    """Draw the error rate so far, and the share of recent rows that was answered.

    A curve has three masks over the rows: answered, known to be right or wrong, and wrong.
    """
    top, bottom = two_panels(axes, nrows=2, sharex=True)
    for name, masks in curves.items():
        # Fifty stretches of rows: more would be noisier, and fewer would hide short changes.
        ends = np.unique(np.linspace(0, len(masks[0]), 51).astype(int))
        n_answers, n_known, n_errors = (np.append(0, each.cumsum())[ends] for each in masks)
        top.plot(ends[1:], (n_errors / np.where(n_known, n_known, np.nan))[1:], label=name)
        bottom.plot(ends[1:], np.diff(n_answers) / np.diff(ends))
    if np.isscalar(max_risk):
        top.axhline(max_risk, color="grey", linestyle="--", label="promise")
    top.set(ylabel="Error rate so far", ylim=(0, None))
    bottom.set(xlabel="Rows", ylabel="Share answered", ylim=(0, 1.02))
    top.legend()
    return top.figure
