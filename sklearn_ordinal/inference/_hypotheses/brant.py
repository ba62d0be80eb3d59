"""Brant's Wald test of proportional odds, from one binary fit at each cutpoint."""

from functools import cache
from typing import Any

import numpy as np
from scipy import linalg

from ..._data.rows import ArrayRows, Block, dense, find_centre, gram
from ..._loss.cutpoints import Structure
from ..._models.effects import Specification
from ..._models.linear import LinearOrdinalModel
from ..._utils.blocks import row_blocks
from ..._utils.checks import check_size
from ..._utils.table import Table
from ..._utils.types import Array
from .._fit.record import AS_FIXED_GROUPS, modelled_labels, without_groups
from .._fit.refit import maximise, require_maximum_likelihood
from .._fit.rows import training_rows
from .._fit.significance import Result, chi_squared, join, quadratic_form
from .assumptions import NOMINAL_ADVICE, by_term, why_not_nominal


def brant_test(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, terms: Any = None
) -> Table:
    """Test proportional odds by Brant's method (Biometrics, 1990).

    A binary model with the same link is fitted at each cutpoint, and a Wald test asks
    whether each term's coefficients are equal in all of them.

    Parameters
    ----------
    model : estimator
        An unpenalised linear ordinal model, or a Pipeline, search or wrapper that ends in one.
    X, y : array-like
        The rows that it was fitted on.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.
    terms : dict of str to list, default=None
        Terms by hand, as for :func:`term_tests`.

    Returns
    -------
    Table
        A row for each term and a last one for all, with the columns ``statistic``,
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
    fitted = without_groups(model, "brant_test", AS_FIXED_GROUPS)
    require_maximum_likelihood(fitted)
    rows, _ = training_rows(model, X, y, sample_weight)
    used = np.flatnonzero(~fitted.aliased)

    @cache
    def binary_fits() -> tuple[Array, Array, Array]:
        return _binary_fits(fitted, rows._replace(X=rows.X[:, used]))

    def why_not(columns: Array) -> str:
        if len(fitted.scale_features):
            return "the model has scale effects: use nominal_test"
        return why_not_nominal(fitted, columns)

    def test(columns: Array) -> Result:
        estimates, covariance, troubles = binary_fits()
        own = np.flatnonzero(np.isin(used, np.setdiff1d(columns, fitted.nominal_features)))
        if reason := join(*troubles[own]):
            return Result(note=reason)
        # Each binary fit has its cutpoint first.
        return _wald(estimates, covariance, 1 + own)

    title = "Brant's tests of proportional odds"
    return by_term(title, model, terms, why_not, test, NOMINAL_ADVICE)


def _binary_fits(fitted: LinearOrdinalModel, rows: Block) -> tuple[Array, Array, Array]:
    """Return the binary estimates, their joint covariance, and each column's trouble."""
    spec, none = fitted.spec(), np.arange(0)
    binary = Specification(spec.link, Structure("flexible", 2), rows.X.shape[1], none, none)
    n_cutpoints, centre = spec.structure.n_cutpoints, find_centre(rows.X)
    check_size(4.0 * (n_cutpoints * binary.size) ** 2, "Brant's test", "Merge levels.")
    estimates, troubles = [], np.full(binary.n_features, "", dtype=object)
    for k in range(n_cutpoints):
        above = (rows.y > k).astype(int)
        table = ArrayRows(rows.X, above, rows.weights, centre)
        fit, label = (
            maximise(table, binary, np.bincount(above, rows.weights)),
            modelled_labels(fitted)[k],
        )
        if fit.separated is not None:
            lost = (
                slice(None)
                if fit.diverging is None
                else binary.split(fit.diverging).coef.any(axis=1)
            )
            troubles[lost] = f"the labels above {label} are separated"
        if fit.solution.status != "converged":
            troubles[:] = f"the binary fit above {label} did not converge"
        estimates.append(fit.solution.x)
    found = np.array(estimates)
    return found, _joint_covariance(binary, found, rows, centre), troubles


def _joint_covariance(binary: Specification, estimates: Array, rows: Block, centre: Array) -> Array:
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


def _wald(estimates: Array, covariance: Array, columns: Array) -> Result:
    differences = np.diff(estimates[:, columns], axis=0).ravel()
    spread = np.diff(np.diff(covariance[:, columns][..., columns], axis=0), axis=2)
    statistic = quadratic_form(differences, spread.reshape(len(differences), -1))
    if np.isnan(statistic):
        return Result(note="the binary fits have a singular covariance: use nominal_test")
    return chi_squared(statistic, len(differences))
