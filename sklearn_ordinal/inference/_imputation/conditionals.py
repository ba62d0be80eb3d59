"""The distribution of one column of X given the others, without y.

Every draw is a value that the column has had. So it is a whole number, a date or a valid
argument of a logarithm wherever the observed cells are.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from sklearn import config_context

from ..._data.encoding import Encoding
from ..._data.rows import gram
from ..._utils.records import stored_as
from ..._utils.types import Array

# A number is drawn as its predicted mean plus the residual of a row with a similar mean, from one
# of up to 20 bins of at least 50 rows. These are conventions: more bins follow heteroscedasticity
# and curvature more closely, but leave each fewer residuals to draw from.
MAX_BINS, MIN_ROWS = 20, 50
# A multinomial model with more coefficients is fitted by L-BFGS, since a Newton step's cost grows
# with their square. The switch is a convention, chosen for speed alone.
MAX_NEWTON_COEFFICIENTS = 200
# The number of quantiles of values and of residuals that a stored model keeps. Their distribution
# function is then off by at most 1 / 200.
STORED_QUANTILES = 200
# A number that correlates more than this with its normal scores is not also fitted on their scale,
# which would change little. A convention, to save time: a uniform column has 0.977.
NEARLY_NORMAL = 0.97


@stored_as("conditional")
class Conditional(NamedTuple):
    """A linear model of a number, or a multinomial one of a category, on p predictors.

    Attributes
    ----------
    values : (n_values,), sorted; what can be drawn.
    coef, intercept : (p, d) and (d,), where d is 1 for a number and else n_values.
    edges : for a number, (n_bins - 1,): the edges between the bins of its predicted mean.
    residuals : for a number, (n_bins, n_quantiles), each row sorted; else None.
    """

    values: Array
    coef: Array
    intercept: Array
    edges: Array | None = None
    residuals: Array | None = None

    def draw(self, predictors: Array, uniforms: Array) -> Array:
        """Draw each row's value by inverse transform, from its uniform number in [0, 1)."""
        scores = predictors @ self.coef + self.intercept
        if self.residuals is None or self.edges is None:
            below = special.softmax(scores, axis=1).cumsum(axis=1)[:, :-1]
            return self.values[(below < np.reshape(uniforms, (-1, 1))).sum(axis=1)]
        means, quantiles = scores[:, 0], (uniforms * self.residuals.shape[1]).astype(int)
        drawn = means + self.residuals[np.searchsorted(self.edges, means), quantiles]
        return self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, drawn)]

    def thinned(self) -> Self:
        """Return a model whose size does not grow with the rows."""
        if self.residuals is None:
            return self
        return self._replace(values=_thin(self.values), residuals=_thin(self.residuals))


def _thin(ordered: Array) -> Array:
    """Keep at most STORED_QUANTILES of the values along the last axis."""
    if ordered.shape[-1] <= STORED_QUANTILES:
        return ordered
    levels = (np.arange(STORED_QUANTILES) + 0.5) / STORED_QUANTILES
    return np.quantile(ordered, levels, -1, method="lower").T


class Learner:
    """Refits the `Conditional` of column k in each sweep, with a warm start.

    ``values`` are the column's observed ones. ``own`` lists the predictors to leave out, as those
    that encode the column itself.
    """

    def __init__(self, encoding: Encoding, observed: Array, k: int, own: Array) -> None:
        from sklearn.linear_model import LogisticRegression  # slow to import

        self.values, counts = np.unique(observed[~np.isnan(observed[:, k]), k], return_counts=True)
        self.normal_scores = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())
        self.own, count = own, len(self.values)
        self.categorical = count == 2 or (k in encoding.categories and count > 2)
        small = count * encoding.design_width <= MAX_NEWTON_COEFFICIENTS
        solver = "newton-cholesky" if small else "lbfgs"
        self.classifier = LogisticRegression(solver=solver, tol=1e-3, warm_start=True)

    def drawer(
        self, predictors: Array, column: Array, weights: Array
    ) -> Callable[[Array, Array], Array]:
        """Return a `Conditional.draw`, on the scale of normal scores if it predicts better there.

        The linear model of a skewed number draws too many values at its minimum, which a logarithm
        then takes for outliers.
        """
        plain, scores = self.fit(predictors, column, weights), self.normal_scores
        if self.categorical:
            return plain.draw
        own = scores[np.searchsorted(self.values, column)]
        if not np.corrcoef(column, own)[0, 1] < NEARLY_NORMAL:
            return plain.draw
        ranked = self.fit(predictors, own, weights)._replace(values=scores)
        # Both are judged by the scores. In its own units, a few large values would decide.
        means = [predictors @ each.coef[:, 0] + each.intercept for each in (plain, ranked)]
        errors = own - [np.interp(means[0], self.values, scores), means[1]]
        if np.cov(errors, aweights=weights).diagonal().argmin() == 0:
            return plain.draw
        return lambda *given: self.values[np.searchsorted(scores, ranked.draw(*given))]

    def fit(self, predictors: Array, column: Array, weights: Array) -> Conditional:
        """Fit standardised predictors, with a ridge that only keeps degenerate ones finite."""
        weights = weights / weights.mean()
        mean = weights @ predictors / len(weights)
        per_unit = 1 / np.where(np.ptp(predictors, axis=0) > 0, predictors.std(axis=0), np.inf)
        per_unit[self.own] = 0
        X = (predictors - mean) * per_unit
        if self.categorical:
            # A rough fit will do, so the solver has no warning that a user could act on.
            with (
                config_context(assume_finite=True, skip_parameter_validation=True),
                warnings.catch_warnings(action="ignore"),
            ):
                found = self.classifier.fit(X, np.searchsorted(self.values, column), weights)
            first = len(self.values) - len(found.coef_)  # two classes have a single score
            coef = np.pad((found.coef_ * per_unit).T, [(0, 0), (first, 0)])
            intercept = np.pad(found.intercept_, (first, 0)) - mean @ coef
            return Conditional(self.values, coef, intercept)
        # scikit-learn's Ridge would spend several times as long on checking its input.
        products = gram(X, weights) + 1e-3 * np.eye(len(mean))
        coef = (np.linalg.solve(products, (weights * column) @ X) * per_unit)[:, None]
        intercept = np.average(column, weights=weights) - mean @ coef
        # Resample the rows systematically by weight, in the order of their means, into equal bins.
        means = predictors @ coef[:, 0] + intercept
        count = np.clip(len(column) // MIN_ROWS, 1, MAX_BINS)
        order, size = np.argsort(means, kind="stable"), len(column) // count * count
        marks = (np.arange(size) + 0.5) / size * weights.sum()
        rows = order[np.searchsorted(weights[order].cumsum(), marks)].reshape(count, -1)
        # Keep the bins' edges off the rows' own means, whose last bit varies with the batch.
        edges = means[rows[:-1, -1]] + 1e-6 * column.std()
        return Conditional(self.values, coef, intercept, edges, np.sort((column - means)[rows]))
