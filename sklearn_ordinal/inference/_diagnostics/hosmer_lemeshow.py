"""The ordinal Hosmer-Lemeshow test: observed against expected labels, by predicted rank.

Pearson's statistic is the sum over cells of (O - E)^2 / E. If the model is right, O - E has
the variance ``sum of p (1 - p)``, less the variance of E, which the fit has moved toward O.
The sum of those variances over E is the statistic's mean, and serves as its degrees of freedom.
"""

import numpy as np

from ..._data.rows import Block
from ..._linear.sandwich import reweighted
from ..._loss.cutpoints import Structure
from ..._models.effects import Effects, Specification
from ..._utils.blocks import dense, row_blocks
from ..._utils.checks import check_number
from ..._utils.table import Table
from ..._utils.types import Array, Estimator, TableLike, VectorLike
from .._fit.covariance import information_root
from .._fit.record import require_maximum_likelihood, without_groups
from .._fit.refit import NOTABLE_GAIN, TrainingRows
from .._fit.significance import Result, chi_squared, results_table

# More levels than this are pooled, since sparse cells cost power. A scale from 0 to 10 stays whole.
MAX_LEVELS = 11
# The least expected count of a cell. One row in a cell that expects E adds about 1 / E to the
# statistic, and could decide the test. With this limit, right models are rejected at the 5% level
# in 2.6% to 6.1% of samples (docs/diagnostics.rst).
MIN_EXPECTED = 2
ADVICE = "A small p says that the model does not fit: plots.ResidualDisplay shows where."


def hosmer_lemeshow_test(
    model: Estimator,
    X: TableLike,
    y: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    n_groups: int = 10,
) -> Table:
    """Test the model's goodness of fit (Fagerland and Hosmer, 2013).

    Rows are sorted by their predicted mean rank and cut into groups. Pearson's statistic
    compares each label's count in each group with the count that the model expects. The
    degrees of freedom are computed for the fit at hand; see :doc:`/diagnostics`.

    Parameters
    ----------
    model : estimator
        An unpenalised linear ordinal model, or a Pipeline, search or wrapper that ends in one.
    X, y : array-like
        The rows that it was fitted on.
    sample_weight : array-like of shape (n_samples,), default=None
        The counts that it was fitted with. Sampling weights and class weights are refused.
    n_groups : int, default=10
        The number of groups. Rows with equal predictions stay together, so there may be fewer.

    Returns
    -------
    Table
        One row, with the columns ``statistic``, ``df``, ``p`` and ``note``, which gives the
        reason if there is no test.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import hosmer_lemeshow_test
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1))
    >>> y = np.digitize(X[:, 0] + X[:, 0] ** 2 + rng.logistic(size=1000), [0, 1, 2])
    >>> hosmer_lemeshow_test(LinearOrdinalLogitClassifier().fit(X, y), X, y)["p"] < 0.001
    array([ True])
    """
    fitted = without_groups(model, "hosmer_lemeshow_test", "Use plots.ResidualDisplay.")
    check_number("n_groups", n_groups, 2, integer=True)
    require_maximum_likelihood(fitted)
    fitted.require_known_weights()
    if reweighted(fitted) or fitted.separated or fitted.crossing_gain > NOTABLE_GAIN:
        raise ValueError(
            "hosmer_lemeshow_test has no valid p with sampling weights, class weights, separated "
            "labels or crossing cutpoints, and this fit has one of those: see its summary. Use "
            "plots.ResidualDisplay, or test an added term with term_tests."
        )
    rows = TrainingRows(model, X, y, sample_weight).block
    # The same model, for pooled levels: it has only the cutpoints between them.
    cuts = _kept_cutpoints(fitted.target.totals)
    spec = fitted.spec()._replace(structure=Structure("flexible", len(cuts) + 1))
    effects, places = (
        each._replace(cutpoints=each.cutpoints[cuts], nominal=each.nominal[cuts])
        for each in (fitted.effects(), fitted.spec().positions())
    )
    root = information_root(fitted, places)
    codes, weights = np.searchsorted(cuts, rows.y), rows.row_weights
    with np.errstate(all="ignore"):
        cdf = spec.link.cdf(spec.boundaries(effects, rows.X))
        groups = [
            _pearson(spec, effects, root, Block(rows.X[at], codes[at], weights[at]), cdf[at])
            for at in _group_rows(-cdf.sum(axis=1), weights, n_groups)
        ]
    statistic, df, n_cells = np.sum(groups, axis=0)
    # Under half a degree of freedom, the fit has all but matched the cells by construction.
    result = chi_squared(statistic, df) if df > 0.5 else Result(note="too few cells to test")
    layout = f"{len(groups)} groups by {len(fitted.target.totals):,} levels, in {n_cells:g} cells."
    return results_table("Ordinal Hosmer-Lemeshow test", ["model"], [result], layout, ADVICE)


def _kept_cutpoints(totals: Array) -> Array:
    """Return all the cutpoints, or those nearest to MAX_LEVELS equal shares of the rows."""
    if len(totals) <= MAX_LEVELS:
        return np.arange(len(totals) - 1)
    shares = np.cumsum(totals)[:-1, None] / totals.sum()
    return np.unique(abs(shares - np.arange(1, MAX_LEVELS) / MAX_LEVELS).argmin(axis=0))


def _group_rows(scores: Array, weights: Array, n_groups: int) -> list[Array]:
    """Return the rows of each group of about equal weight. Ties are never split."""
    # Rounded, since the last bits of equal rows' scores depend on their place in X.
    place = np.unique(scores.round(10), return_inverse=True)[1]
    totals = np.bincount(place, weights)
    group = ((np.cumsum(totals) - totals / 2) * n_groups // totals.sum())[place]
    return [np.flatnonzero(group == each) for each in np.unique(group)]


def _pearson(
    spec: Specification, effects: Effects, root: Array, rows: Block, cdf: Array
) -> tuple[float, float, int]:
    """Return one group's part of the statistic, of its mean, and of the number of cells."""
    weights = rows.row_weights
    cdf = np.pad(cdf, [(0, 0), (1, 1)], constant_values=(0, 1))
    below, edges = weights @ cdf, [0]
    for k in range(1, len(below) - 1):
        if min(below[k] - below[edges[-1]], below[-1] - below[k]) >= MIN_EXPECTED:
            edges.append(k)
    edges.append(len(below) - 1)
    slopes = np.zeros((len(edges), spec.size))
    for part in row_blocks(len(cdf), 4 * spec.size):
        X = dense(rows.X[part])
        for i, k in enumerate(edges[1:-1], 1):
            z, by_z = spec.boundary(effects, X, np.full(len(X), k - 1))
            slopes[i] += (weights[part] * np.exp(spec.link.log_pdf(z))) @ by_z
    proba, slopes = np.diff(cdf[:, edges]), np.diff(slopes, axis=0)
    observed, expected = np.histogram(rows.y, edges, weights=weights)[0], weights @ proba
    variances = weights @ (proba * (1 - proba)) - ((slopes @ root) ** 2).sum(axis=1)
    statistic = ((observed - expected) ** 2 / expected).sum()
    return statistic, (variances / expected).sum(), len(expected)
