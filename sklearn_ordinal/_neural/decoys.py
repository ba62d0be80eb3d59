"""Decoys: synthetic rows without labels, from which a net learns to recognise unfamiliar ones."""

import numpy as np
from scipy import sparse

from .._models.network import Network
from .._utils.types import Array, Matrix, is_sparse

# The shares and the threshold are conventions, which the benchmark "unfamiliar" measures together.

# The number of decoys in a batch, per real row. More would be learnt sooner, in slower steps.
SHARE = 0.125
# The share of the decoys that are noise. The others take each column from another real row.
NOISE_SHARE = 0.25
# The decoy score at which a row is as likely unfamiliar as not, unless calibration raises it. The
# score is a log-odds, so the row is then about 7 times as likely among decoys as among real rows.
THRESHOLD = 2.0
# A value that lies 1,000 times the usual range beyond it is a missing-value code such as 999999.
SENTINEL = 1000
# Decoys are made once, so these bound their number and their cells.
MAX_ROWS, MAX_CELLS = 2**13, 2**21


def make_decoys(network: Network, X: Matrix, n_needed: int, rng: np.random.Generator) -> Matrix:
    """Return rows like those of the encoded X, but with no dependence between columns."""
    layout = network.layout
    sources = np.zeros(0, dtype=np.intp) if layout is None else layout.term_sources
    width = int(np.prod(X.shape[1:])) - len(sources)
    # Many sparse columns, besides the terms of free text, cannot be made dense for adding noise.
    thin = layout is not None and (layout.sparse < width).any()
    row_size = (X != 0).sum() / X.shape[0] if thin or len(sources) else width
    n_rows = int(min(n_needed, MAX_ROWS, max(MAX_CELLS / max(row_size, 1), 256)))
    sample = X[rng.integers(X.shape[0], size=n_rows)].astype(np.result_type(X.dtype, np.float32))
    # Each column is rotated by another number of rows. A text's terms stay together.
    shifts = rng.integers(n_rows, size=width)
    if thin:
        return _rotate(sample, np.append(shifts, shifts[sources]))
    cells = sample[:, :width].toarray() if is_sparse(sample) else sample.reshape(n_rows, -1)
    decoys = np.take_along_axis(cells, (np.arange(n_rows)[:, None] + shifts) % n_rows, 0)
    categorical = np.arange(0) if layout is None else np.delete(layout.dense, layout.numbers)
    noisy = int(NOISE_SHARE * n_rows)
    decoys[:noisy] = _noise(decoys, noisy, categorical, rng)
    if not is_sparse(sample):
        return decoys.reshape(n_rows, *X.shape[1:])
    terms = _rotate(sample[:, width:], -shifts[sources])
    return sparse.hstack([sparse.csr_array(decoys), terms], format="csr")


def _rotate(rows: Matrix, shifts: Array) -> sparse.csr_array:
    """Move each column down by its own number of rows, cyclically."""
    cells = sparse.coo_array(rows)
    places = (cells.row + shifts[cells.col]) % cells.shape[0], cells.col
    return sparse.csr_array((cells.data, places), shape=cells.shape)


def _noise(cells: Array, n_rows: int, categorical: Array, rng: np.random.Generator) -> Array:
    """Draw each number uniformly from its range, which is up to twice as wide in half the rows."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    # A sentinel such as 9999 is no part of the range.
    inner = np.quantile(np.where(np.isnan(cells), low, cells), [0.01, 0.99], axis=0)
    absurd = np.where(inner[1] > inner[0], SENTINEL * (inner[1] - inner[0]), np.inf)
    low = np.where(inner[0] - low > absurd, inner[0], low)
    high = np.where(high - inner[1] > absurd, inner[1], high)
    shares = rng.random((n_rows, cells.shape[1]))
    stretch = np.maximum(rng.uniform(0, 2, (n_rows, 1)), 1)
    noise = low / 2 + high / 2 + (2 * shares - 1) * stretch * (high / 2 - low / 2)
    # Drawn uniformly, a rare category would come to mark a row as a decoy.
    noise[:, categorical] = cells[:n_rows, categorical]
    return noise
