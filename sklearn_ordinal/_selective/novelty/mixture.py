"""A Gaussian mixture over a table's normal scores and indicators."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning

from ..._utils.blocks import block_threads
from ..._utils.records import stored_as
from ..._utils.types import Array

# Scoring a row takes the number of components times the square of the number of coordinates.
MAX_COMPONENTS, MAX_INDICATORS = 16, 128
# Added to each variance (the normal scores have variance 1), so that a component in which a column
# is constant does not become a spike.
RIDGE = 0.1
# Smaller components are dropped, since their means would reveal single training rows.
MIN_COMPONENT_ROWS = 5
# A column's normal scores are interpolated between 65 quantiles. The clip keeps the ends finite,
# at 2.75 standard deviations; `Ranges` penalises what lies beyond.
_QUANTILES = np.linspace(0, 1, 65)
_NORMAL_SCORES = ndtri(_QUANTILES.clip(0.003, 0.997))


@stored_as("normal_scores")
class NormalScores(NamedTuple):
    """From (n_rows, n_columns) with codes and NaN to the mixture's coordinates.

    Attributes
    ----------
    knots : by position, for each column of numbers, some values and their normal scores.
    columns, values : each indicator's column, and the code, or NaN, that it marks.
    """

    knots: dict[int, tuple[Array, Array]]
    columns: Array
    values: Array

    def transform(self, block: Array) -> Array:
        scores = [np.nan_to_num(np.interp(block[:, j], *knots)) for j, knots in self.knots.items()]
        cells = block[:, self.columns]
        marked = (cells == self.values) | (np.isnan(cells) & np.isnan(self.values))
        # The zeros leave a coordinate where no column varies.
        return np.column_stack([*scores, marked, np.zeros(len(block))])


@stored_as("mixture")
class Mixture(NamedTuple):
    """Components' log-constants (k,), means (k, d) and roots of precisions (k, d, d)."""

    coordinates: NormalScores
    constants: Array
    means: Array
    roots: Array

    def score(self, block: Array) -> Array:
        """Return each row's log-density, up to a constant."""
        return np.logaddexp.reduce(self._components(block)[1], axis=0)

    def _components(self, block: Array) -> tuple[Array, Array]:
        whitened = (self.coordinates.transform(block) - self.means[:, None]) @ self.roots
        return whitened, self.constants[:, None] - (whitened**2).sum(axis=2) / 2

    def regrets(self, block: Array) -> Array:
        """Return about how much the score would rise if one cell took its likeliest value.

        For a Gaussian that is the squared gradient over twice the precision. Each row's most likely
        component is used.
        """
        whitened, scores = self._components(block)
        slopes = whitened @ self.roots.transpose(0, 2, 1)
        gains = slopes**2 / (2 * (self.roots**2).sum(axis=2))[:, None]
        nearest = gains[scores.argmax(axis=0), np.arange(len(block)), :-1]
        sources = [*self.coordinates.knots, *self.coordinates.columns]
        return nearest @ np.eye(block.shape[1])[sources]


def fit_mixture(block: Array, categorical: Array, rng: np.random.RandomState) -> Mixture:
    """Fit as many components as the rows support."""
    from sklearn.mixture import GaussianMixture  # which takes long to import

    coordinates = _fit_coordinates(block, categorical)
    points = coordinates.transform(block)
    if len(points) < 2 * MIN_COMPONENT_ROWS:
        raise ValueError(
            f"novelty='auto' has only {len(points)} rows to learn from. Pass more rows, or "
            "leave novelty out."
        )
    # A component needs 3 rows for each coordinate, and at least 50, to estimate its covariance.
    count = int(np.clip(len(points) // max(3 * points.shape[1], 50), 1, MAX_COMPONENTS))
    # Its products are small: BLAS's threads gain nothing, and stall if a core is busy.
    with block_threads(), warnings.catch_warnings():
        # A rough fit serves, since the threshold is set on other rows.
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = GaussianMixture(count, reg_covar=RIDGE, max_iter=15, random_state=rng).fit(points)
    kept = found.weights_ * len(points) >= MIN_COMPONENT_ROWS
    roots = found.precisions_cholesky_[kept]
    constants = np.log(found.weights_[kept]) + np.log(np.einsum("kii->ki", roots)).sum(axis=1)
    return Mixture(coordinates, constants, found.means_[kept], roots)


def _fit_coordinates(block: Array, categorical: Array) -> NormalScores:
    """Give numbers their normal scores, and categories and gaps in 1% of the rows an indicator."""
    knots, indicators = {}, []
    for j, column in enumerate(block.T):
        missing = np.isnan(column)
        values, counts = np.unique(
            column if categorical[j] else column[missing], return_counts=True
        )
        indicators += [
            (n, j, v) for v, n in zip(values, counts, strict=True) if n >= len(missing) / 100
        ]
        if not categorical[j] and not missing.all():
            values, tie = np.unique(np.quantile(column[~missing], _QUANTILES), return_inverse=True)
            scores = np.bincount(tie, _NORMAL_SCORES) / np.bincount(tie)
            found = np.interp(column[~missing], values, scores)
            knots[j] = values, (scores - found.mean()) / max(found.std(), 1e-9)
    chosen = np.reshape(sorted(indicators, reverse=True)[:MAX_INDICATORS], (-1, 3))
    return NormalScores(knots, chosen[:, 1].astype(np.intp), chosen[:, 2])
