"""Checking a model's training rows, and refitting them for likelihood ratios and profiles."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._data.labels import positions, read_labels, tidy_labels
from ..._data.pairing import check_pairing
from ..._data.rows import ArrayRows, Block, Rows
from ..._data.weights import check_weights
from ..._linear.crossing import crossing_gain
from ..._linear.fit_cumulative import CumulativeFit, fit_cumulative
from ..._linear.general import GeneralLikelihood
from ..._mixed.fit_marginal import Method, fit_marginal, marginal_log_likelihood
from ..._mixed.groups import grouped_rows
from ..._models.effects import Effects, Specification
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel, fitted_groupings, n_random_parameters
from ..._optimize.objective import Controls
from ..._utils.types import Array, Estimator, Matrix, TableLike, VectorLike
from .record import encode, join, linear_ordinal
from .significance import Result, chi_squared

CROSSING = "the cutpoints cross, which inflates the likelihood"
SEPARATED = "separated: from the likelihood's supremum"
# A gain in log-likelihood from crossing cutpoints is reported above this: half of the penalty that
# AIC puts on one parameter.
NOTABLE_GAIN = 0.5
# Refits are differenced, so they converge at least as closely as the estimators do by default. A
# mixed fit's tolerance is in standard errors: 1e-4 of one costs the log-likelihood under 1e-8.
LINEAR_CONTROLS, MIXED_CONTROLS = Controls(1e-6, 200), Controls(1e-4, 500)


def read_design(model: Estimator, X: TableLike) -> Matrix:
    """Return the design matrix of X, with one column for each coefficient."""
    return linear_ordinal(model).encoding.design(encode(model, X))


def likelihood(fitted: LinearOrdinalModel, rows: Block) -> GeneralLikelihood:
    """Return the rows' mean loss as a function of ``effects().flat()``."""
    spec = fitted.spec(free_cutpoints=True)
    table = ArrayRows(*rows, centre=np.zeros(spec.n_features))
    return GeneralLikelihood(table, spec, np.zeros(len(spec.scale)), 0.0)


class Maximum(NamedTuple):
    """What a likelihood-ratio test needs of a fit. Without convergence it has NaN."""

    log_likelihood: float
    n_parameters: int
    separated: bool
    crossing_gain: float = 0.0
    design_effect: float = 1.0


def maximum(fitted: LinearOrdinalModel) -> Maximum:
    """Return the maximum that a fitted model reached, or the limit that it approaches."""
    # A coefficient that happens to sit on its bound was still free to move.
    count = fitted.estimated.sum() + fitted.on_bound.sum() + n_random_parameters(fitted)
    return Maximum(
        fitted.supremum, int(count), fitted.separated, fitted.crossing_gain, fitted.design_effect
    )


def _maximum_of(fit: CumulativeFit, n_random: int = 0) -> Maximum:
    count = fit.estimated.sum() + fit.problem.bounds.are_active(fit.solution.x).sum() + n_random
    # A singular Hessian means that some parameter counts for no degree of freedom.
    converged = fit.solution.status == "converged" and fit.root is not None
    return Maximum(fit.supremum if converged else np.nan, int(count), fit.separated is not None)


def maximise(rows: Rows, spec: Specification, totals: Array, **options: Any) -> CumulativeFit:
    """Fit without a penalty, to the precision that tests need."""
    with np.errstate(all="ignore"):
        return fit_cumulative(
            rows, spec, totals, alpha=0, l1_ratio=0, wide=False, controls=LINEAR_CONTROLS, **options
        )


class TrainingRows:
    """The rows that a model was fitted on.

    Models store no data, so users pass it again. Other rows would silently give wrong results, so
    they are refused unless they reproduce the fit's log-likelihood.

    Attributes
    ----------
    block : the design, levels and weights of the rows whose weight is positive.
    kept : their positions in X.
    groups : their groups in each of the model's `fitted_groupings`.
    """

    def __init__(
        self, model: Estimator, X: TableLike, y: VectorLike, sample_weight: VectorLike | None
    ) -> None:
        check_pairing(X, y, sample_weight)
        fitted, matrix = linear_ordinal(model), encode(model, X)
        target, count = fitted.target, matrix.shape[0]
        labels = read_labels(tidy_labels(y, target.levels))[0]
        _require_same_rows(len(labels) == count)
        ranks = positions(labels, target.levels, "order_")
        weights = check_weights(sample_weight, count)
        kept, codes, weights = target.encode(np.arange(count), ranks, weights)
        if weights is not None and fitted.weight_type == "sampling":
            weights = weights * (target.totals.sum() / weights.sum())
        totals = np.bincount(codes, weights, len(target.totals))
        _require_same_rows(np.allclose(totals, target.totals))

        block = Block(matrix if len(kept) == count else matrix[kept], codes, weights)
        slopes = {grouping.columns: grouping.slopes for grouping in fitted_groupings(fitted)}
        if isinstance(fitted, MixedModel) and slopes:
            block, groups = grouped_rows(fitted.encoding, block, slopes, fitted.weight_type)
            with np.errstate(all="ignore"):
                found = marginal_log_likelihood(fitted, block, groups)
        else:
            block, groups = block._replace(X=fitted.encoding.design(block.X)), []
            loss = likelihood(fitted, block)
            found = -loss.gradient(fitted.effects().flat())[0] * loss.rows.total
        _require_same_rows(np.isclose(found, fitted.log_likelihood, rtol=1e-6))
        self.fitted, self.block, self.kept, self.groups = fitted, block, kept, groups

    @cached_property
    def _table(self) -> ArrayRows:
        return ArrayRows(*self.block)

    def refit(
        self,
        spec: Specification,
        held: Mapping[int, float] | None = None,
        held_sd: tuple[int, int, float] | None = None,
    ) -> Maximum:
        """Fit the rows again, with some effects or a deviation held as in `fit_marginal`."""
        fitted, totals = self.fitted, self.fitted.target.totals
        if isinstance(fitted, MixedModel) and self.groups:
            method = Method.of(fitted, MIXED_CONTROLS)
            with np.errstate(all="ignore"):
                mixed = fit_marginal(self.block, self.groups, spec, totals, method, held, held_sd)
            return _maximum_of(mixed.fixed, n_random_parameters(fitted) - bool(held_sd))
        # For a first scale effect, a cold fit starts from the model without any anyway.
        start = None if len(spec.scale) and not len(fitted.scale_features) else _start(fitted, spec)
        fit = maximise(self._table, spec, totals, warm=start, held=held, monotonic=fitted.monotonic)
        gain = crossing_gain(self._table, spec, fit.effects)
        return _maximum_of(fit)._replace(crossing_gain=gain, design_effect=fitted.design_effect)


def _require_same_rows(same: bool | np.bool_) -> None:
    if not same:
        raise ValueError(
            "These are not the rows that the model was fitted on: they do not give its "
            "log-likelihood. Pass the X, y and sample_weight that fit received. A wrapper that "
            "holds rows out fits on the others alone: for inference, fit the model on its own."
        )


def _start(fitted: LinearOrdinalModel, spec: Specification) -> Effects:
    """Return the fitted effects as a warm start for a model with other nominal or scale columns."""
    effects = fitted.effects()
    by_cutpoint = np.tile(effects.coef, (len(effects.cutpoints), 1))
    by_cutpoint[:, fitted.nominal_features] = effects.nominal
    coef, scale = effects.coef.copy(), np.zeros(spec.n_features)
    coef[spec.nominal] = 0
    scale[fitted.scale_features], common = np.split(effects.scale, [len(fitted.scale_features)])
    return Effects(
        effects.cutpoints, coef, by_cutpoint[:, spec.nominal], np.append(scale[spec.scale], common)
    )


def null_maximum(fitted: LinearOrdinalModel) -> Maximum:
    """Return the maximum of the model without features, from the levels' frequencies alone."""
    totals, spec = fitted.target.totals, fitted.spec()
    if spec.structure.flexible:
        return Maximum(float(totals @ np.log(totals / totals.sum())), len(totals) - 1, False)
    levels = np.flatnonzero(totals)
    rows = ArrayRows(np.zeros((len(levels), 0)), levels, totals[levels])
    null = spec._replace(n_features=0, nominal=levels[:0], scale=levels[:0], offset=None)
    return _maximum_of(maximise(rows, null, totals))


def ratio_test(small: Maximum, large: Maximum) -> Result:
    """Compare two nested models, with Rao and Scott's (1984) correction for sampling weights."""
    statistic = 2 * (large.log_likelihood - small.log_likelihood) / large.design_effect
    df = large.n_parameters - small.n_parameters
    if df <= 0:
        return Result(note="aliased with other columns")
    # A few outlying rows often have crossing cutpoints, and change no conclusion. By convention the
    # test is withheld only if they account for over half of the statistic.
    owed = 2 * (large.crossing_gain - small.crossing_gain)
    if owed > max(2 * NOTABLE_GAIN, statistic / 2):
        return Result(note=f"{CROSSING}: use brant_test, or merge rare levels")
    # More negative than the solvers' tolerances and rounding explain, or NaN.
    if not statistic > -1e-4 - 1e-9 * abs(small.log_likelihood):
        return Result(note="a refit found no unique maximum")
    crossing = f"{owed:.3g} of the statistic is owed to crossing cutpoints"
    note = join(SEPARATED * large.separated, crossing * (owed > 2 * NOTABLE_GAIN))
    return chi_squared(statistic, df, note)
