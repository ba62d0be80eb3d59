"""Brant's Wald test of proportional odds, from one binary fit at each cutpoint."""

from typing import Any

import numpy as np
from scipy import linalg, stats

from .._data.rows import ArrayRows, Block, dense, find_centre, gram
from .._linear.fit_cumulative import fit_cumulative
from .._loss.cutpoints import Structure
from .._models.effects import Model
from .._models.linear import LinearOrdinalModel
from .._optimize.objective import Controls
from .._utils.blocks import row_blocks
from .._utils.checks import check_size
from .._utils.table import Table
from .._utils.types import Array
from ._chi_squared import (
    OVERALL,
    ChiSquared,
    chi_squared_table,
    overall_test,
    require_maximum_likelihood,
    why_untestable,
)
from ._fitted import feature_names, linear_ordinal
from ._rows import training_rows


def brant_test(model: Any, X: Any, y: Any, *, sample_weight: Any = None) -> Table:
    """Test proportional odds by Brant's method (Biometrics, 1990).

    A binary model with the same link is fitted at each cutpoint, and a Wald test asks
    whether each feature's coefficients are equal in all of them.

    Parameters
    ----------
    model : estimator
        An unpenalised linear ordinal model, or a Pipeline or search that ends in one.
    X, y : array-like
        The rows that it was fitted on.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.

    Returns
    -------
    Table
        A row for each feature and a last one for all, with the columns ``statistic``,
        ``df``, ``p`` and ``note``, which gives the reason where there is no test.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import brant_test
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = np.digitize(X[:, 0] + rng.logistic(size=500), [-1, 0, 1])
    >>> brant_test(LinearOrdinalLogitClassifier().fit(X, y), X, y)["df"]
    array([2., 2., 4.])
    """
    fitted = linear_ordinal(model)
    require_maximum_likelihood(fitted)
    rows, _ = training_rows(model, X, y, sample_weight)
    names, reasons = feature_names(model), why_untestable(fitted)
    if len(fitted.scale_features):
        reasons = ["the model has scale effects: use nominal_test"] * len(reasons)
    used = np.flatnonzero(~fitted.aliased)
    if not all(reasons):
        rows = rows._replace(X=rows.X[:, used])
        estimates, covariance, troubles = _binary_fits(fitted, rows)
        for j, trouble in zip(used, troubles, strict=True):
            reasons[j] = reasons[j] or trouble

    def test(columns: Array) -> ChiSquared:
        return _wald(estimates, covariance, 1 + np.searchsorted(used, columns))

    tests = [
        ChiSquared(note=reason) if reason else test(np.array([j]))
        for j, reason in enumerate(reasons)
    ]
    tests.append(overall_test(tests, test))
    return chi_squared_table(
        "Brant's tests of proportional odds",
        [*names, OVERALL],
        tests,
        "A small p says that the effect differs between cutpoints: see nominal_features.",
    )


def _binary_fits(fitted: LinearOrdinalModel, rows: Block) -> tuple[Array, Array, Array]:
    """Return the binary estimates, their joint covariance, and each column's trouble."""
    form, none = fitted.form(), np.arange(0)
    binary = Model(form.link, Structure("flexible", 2), rows.X.shape[1], none, none)
    n_cutpoints, centre = form.structure.n_cutpoints, find_centre(rows.X)
    check_size(4.0 * (n_cutpoints * binary.size) ** 2, "Brant's test", "Merge levels.")
    estimates, troubles = [], np.full(binary.n_features, "", dtype=object)
    for k in range(n_cutpoints):
        above = (rows.y > k).astype(int)
        totals = np.bincount(above, rows.weights)
        with np.errstate(all="ignore"):
            fit = fit_cumulative(
                ArrayRows(rows.X, above, rows.weights, centre),
                binary,
                totals,
                alpha=0,
                l1_ratio=0,
                wide=False,
                controls=Controls(1e-6, 200),
            )
        label = fitted.target.levels[fitted.target.modelled][k]
        if fit.separated is not None:
            # Only those columns' estimates are infinite, unless nearly all rows are fitted.
            whole = not len(fit.separated) or fit.solution.loss < 0.1 * stats.entropy(totals)
            troubles[slice(None) if whole else fit.separated] = (
                f"the labels above {label} are separated"
            )
        if fit.solution.status != "converged":
            troubles[:] = f"the binary fit above {label} did not converge"
        estimates.append(fit.solution.x)
    table = np.array(estimates)
    return table, _joint_covariance(binary, table, rows, centre), troubles


def _joint_covariance(binary: Model, estimates: Array, rows: Block, centre: Array) -> Array:
    """Use that cov(1[y <= j], 1[y <= k]) = P(y <= j) P(y > k), for j the lower curve.

    Brant takes j as the lower cutpoint, which gives no covariance where fits cross.
    """
    count, size = estimates.shape
    meat = np.zeros((count, size, count, size))
    weights, link = rows.weigh(np.ones(len(rows.y))), binary.link
    for part in row_blocks(len(weights), size + 4 * count):
        X = centre - dense(rows.X[part])
        design = np.column_stack([np.ones(len(X)), X])
        z = estimates @ design.T
        edge = np.full_like(z, np.inf)
        with np.errstate(all="ignore"):
            log_density = link.log_pdf(z)
            # The density over each tail; a row that is certain carries no information.
            over_lower, over_upper = (
                np.nan_to_num(np.exp(log_density - link.log_interval(*ends, edge)), posinf=0)
                for ends in ((z, -edge), (edge, z))
            )
        for k in range(count):
            for j in range(k + 1):
                shared = np.where(
                    z[j] <= z[k],
                    over_upper[j] * over_lower[k],
                    over_upper[k] * over_lower[j],
                )
                meat[j, :, k] += gram(design, weights[part] * shared)
                meat[k, :, j] = meat[j, :, k]
    bread = linalg.block_diag(*(_inverse(meat[k, :, k]) for k in range(count)))
    return (bread @ meat.reshape(len(bread), -1) @ bread).reshape(meat.shape)


def _inverse(matrix: Array) -> Array:
    """Invert a positive definite matrix, whatever the units of its columns."""
    return linalg.cho_solve(linalg.cho_factor(matrix), np.eye(len(matrix)))


def _wald(estimates: Array, covariance: Array, columns: Array) -> ChiSquared:
    differences = np.diff(estimates[:, columns], axis=0).ravel()
    spread = np.diff(np.diff(covariance[:, columns][..., columns], axis=0), axis=2)
    try:
        precision = _inverse(spread.reshape(len(differences), -1))
    except linalg.LinAlgError:
        return ChiSquared(note="the binary fits have a singular covariance: use nominal_test")
    return ChiSquared(differences @ precision @ differences, len(differences))
