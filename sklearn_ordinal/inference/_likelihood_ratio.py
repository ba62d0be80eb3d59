"""Likelihood-ratio tests: between two fits, and of proportional odds."""

from typing import Any

import numpy as np

from .._data.rows import ArrayRows
from .._linear.fit_cumulative import fit_cumulative
from .._models.effects import Model
from .._models.linear import LinearOrdinalModel
from .._optimize.objective import Controls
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
from ._summary import n_parameters


def likelihood_ratio_test(smaller: Any, larger: Any) -> Table:
    """Test whether a larger model fits better than one nested in it.

    Links, labels and weights are checked to agree. That the smaller model's columns lie
    in the span of the larger's is for the caller to ensure.

    Parameters
    ----------
    smaller, larger : estimator
        Unpenalised linear ordinal models, fitted on the same rows.

    Returns
    -------
    Table
        One row, with the columns ``statistic``, ``df`` and ``p``.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import likelihood_ratio_test
    >>> X, y = [[x] for x in range(8)], [0, 1, 0, 2, 1, 3, 2, 3]
    >>> even = LinearOrdinalLogitClassifier(cutpoints="equidistant").fit(X, y)
    >>> free = LinearOrdinalLogitClassifier().fit(X, y)
    >>> likelihood_ratio_test(even, free)["df"]
    array([1.])
    """
    small, large = linear_ordinal(smaller), linear_ordinal(larger)
    require_maximum_likelihood(small)
    require_maximum_likelihood(large)
    totals = small.target.totals, large.target.totals
    df = n_parameters(large) - n_parameters(small)
    statistic = 2 * (large.log_likelihood - small.log_likelihood)
    structures = ["fixed", "equidistant", "symmetric", "flexible"]
    freedom = [structures.index(each.structure) for each in (small, large)]
    if not (
        np.array_equal(small.target.levels, large.target.levels)
        and totals[0].shape == totals[1].shape
        and np.allclose(*totals)
    ):
        problem = "they were fitted on different labels or weights"
    elif small.link != large.link:
        problem = f"their links differ, {small.link!r} and {large.link!r}"
    elif df <= 0:
        problem = f"they have {n_parameters(small)} and {n_parameters(large)} parameters"
    elif freedom[0] > freedom[1] and small.form().structure.size > large.form().structure.size:
        problem = "the first has the freer cutpoints"
    elif statistic < -1e-8 * abs(small.log_likelihood):
        problem = "the first fits better"
    else:
        test = ChiSquared(max(statistic, 0), df)
        return chi_squared_table("Likelihood-ratio test", ["larger against smaller"], [test])
    raise ValueError(
        f"The first model is not nested in the second: {problem}. Pass the smaller model "
        "first; compare models that are not nested by AIC."
    )


def nominal_test(model: Any, X: Any, y: Any, *, sample_weight: Any = None) -> Table:
    """Test proportional odds by likelihood ratio, as R's ``ordinal::nominal_test`` does.

    The model is refitted with each feature given nominal effects in turn, and then with
    all that could be tested. :func:`brant_test` asks the same question much faster.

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
    >>> from sklearn_ordinal.inference import nominal_test
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = np.digitize(X[:, 0] + rng.logistic(size=500), [-1, 0, 1])
    >>> nominal_test(LinearOrdinalLogitClassifier().fit(X, y), X, y)["df"]
    array([2., 2., 4.])
    """
    fitted = linear_ordinal(model)
    require_maximum_likelihood(fitted)
    rows = ArrayRows(*training_rows(model, X, y, sample_weight)[0])
    form, reasons = fitted.form(), why_untestable(fitted)

    def test(columns: Array) -> ChiSquared:
        return _test_nominal(fitted, rows, form._replace(nominal=np.union1d(form.nominal, columns)))

    tests = [
        ChiSquared(note=reason) if reason else test(np.array([j]))
        for j, reason in enumerate(reasons)
    ]
    tests.append(overall_test(tests, test))
    return chi_squared_table(
        "Likelihood-ratio tests of proportional odds",
        [*feature_names(model), OVERALL],
        tests,
        "A small p says that the effect differs between cutpoints: see nominal_features.",
    )


def _test_nominal(fitted: LinearOrdinalModel, rows: ArrayRows, larger: Model) -> ChiSquared:
    # The fitted model, written in the larger one's terms, is the start.
    effects = fitted.effects()
    by_cutpoint = np.tile(effects.coef, (len(effects.cutpoints), 1))
    by_cutpoint[:, fitted.nominal_features] = effects.nominal
    coef = effects.coef.copy()
    coef[larger.nominal] = 0
    with np.errstate(all="ignore"):
        fit = fit_cumulative(
            rows,
            larger,
            fitted.target.totals,
            alpha=0,
            l1_ratio=0,
            wide=False,
            controls=Controls(1e-6, 200),
            warm=effects._replace(coef=coef, nominal=by_cutpoint[:, larger.nominal]),
        )
    if fit.separated is not None:
        return ChiSquared(note="no finite estimate: some level is missing or separated along it")
    if fit.solution.status != "converged":
        return ChiSquared(note="the larger model did not converge")
    statistic = 2 * (-fit.solution.loss * rows.total - fitted.log_likelihood)
    return ChiSquared(max(statistic, 0), fit.estimated.sum() - n_parameters(fitted))
