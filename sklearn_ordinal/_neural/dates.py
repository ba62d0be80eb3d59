"""Fitting a `Timeline`: the dates' ranges, hiding them in training, and how long a level lasts."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .._models.net import NetModel
from .._models.timeline import Timeline
from .._utils.blocks import row_blocks
from .._utils.types import Array
from .devices import send
from .holdout import Rows

# To teach the net an "unknown time", training hides dates: in a quarter of the rows, each date
# with probability 0.8. So most rows keep all their dates, and some lack only a few.
PICKED, HIDDEN = 0.25, 0.8
# Candidates for how long the last period's level persists, as multiples of the dates' range.
MEMORIES = np.array([0.01, 0.03, 0.1, 0.25, 0.5, 1, 3])
# With under a year of dates a season looks like a trend, so the memory is then at most a tenth
# of the range.
YEAR, SHORT_MEMORY = 365, 0.1
# The backtest pretends that training ended at each of these quantiles of the date, and predicts
# the later rows: at most 400 of them, to stay cheap beside the fit.
CUTS, N_LATER = (0.4, 0.55, 0.7, 0.85), 400
# The net was trained on those later rows, which favours "unknown time" and so short memories.
# To offset that, the longest memory wins whose loss is within 1% of the least.
TOLERANCE = 1.01


def fit_timeline(columns: Array, days: Array, before: Timeline | None = None) -> Timeline:
    """Return the range of these ``days``, shaped (rows, dates), and of those ``before`` them."""
    first, last = np.array([_range(column) for column in days.T]).T
    if before is not None:
        first, last = np.fmin(first, before.first), np.fmax(last, before.last)
    memory = np.fmax(SHORT_MEMORY * (last - first), 1e-6)
    return Timeline(columns, first, last, memory)


def _range(days: Array) -> Array:
    """Return the first and last day, less one row in a thousand, which may be a mistyped year."""
    known = np.sort(days[~np.isnan(days)])
    n_trimmed = len(known) // 1000
    return known[[n_trimmed, -1 - n_trimmed]] if len(known) else np.full(2, np.nan)


def hide_dates(timeline: Timeline, inputs: Tensor, rng: np.random.Generator) -> None:
    """Hide the dates' positions in some rows of a batch, in place, as `Layout.inputs` would."""
    columns = timeline.columns
    draws = rng.random((len(inputs), 1 + len(columns)))
    rows, dates = np.nonzero((draws[:, :1] < PICKED) & (draws[:, 1:] < HIDDEN))
    for places, value in ((columns[dates], 0), (dates - len(columns), 1)):
        inputs[send(rows, inputs.device), send(places, inputs.device)] = value


def choose_memory(model: NetModel, data: Rows) -> NetModel:
    """Return the model with the memories that do best in a backtest on the training rows."""
    layout = model.network.layout
    assert layout is not None
    assert layout.timeline is not None
    timeline, days = layout.timeline, layout.dates(data[0])
    memory, spans = timeline.memory.copy(), timeline.last - timeline.first
    for i in np.flatnonzero(spans > 0).tolist():
        memories = spans[i] * (MEMORIES if spans[i] >= YEAR else MEMORIES[MEMORIES <= SHORT_MEMORY])
        losses = np.sum([_backtest(model, data, days, i, cut, memories) for cut in CUTS], axis=0)
        if losses.any():
            memory[i] = memories[losses <= TOLERANCE * losses.min()].max()
    return _with_timeline(model, memory=memory)


def _backtest(
    model: NetModel, data: Rows, days: Array, i: int, cut: float, memories: Array
) -> Array:
    """Return each memory's summed log loss on rows whose date ``i`` lies beyond the cut."""
    (X, y, weights), end = data, np.nanquantile(days[:, i], cut)
    last = np.fmax.reduce(days[days[:, i] <= end])
    earlier = _with_timeline(model, last=last)
    later = np.flatnonzero(days[:, i] > end)
    later, losses = later[:: 1 + len(later) // N_LATER], np.zeros(len(memories))
    for part in row_blocks(len(later), model.row_size) if len(later) else ():
        rows = later[part]
        block, counts = X[rows], np.ones(len(rows)) if weights is None else weights[rows]
        at_end, unknown = (earlier.network.outputs(block, hide_below) for hide_below in (0, 1))
        for k, memory in enumerate(memories):
            w = np.exp((last[i] - days[rows, i, None]) / memory)
            log_proba = model.from_outputs(unknown + w * (at_end - unknown), block).log_proba()
            losses[k] -= counts @ log_proba[np.arange(len(rows)), y[rows]]
    return losses


def _with_timeline(model: NetModel, **fields: Array) -> NetModel:
    layout = model.network.layout
    assert layout is not None
    assert layout.timeline is not None
    layout = layout._replace(timeline=layout.timeline._replace(**fields))
    return replace(model, network=replace(model.network, layout=layout))
