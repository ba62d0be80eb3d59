"""Maximising the marginal likelihood, from the fit without random intercepts.

That fit gives the start, and settles aliasing and separation, which random intercepts do
not remove.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from .._data.rows import ArrayRows, Block
from .._linear.coordinates import Coordinates
from .._linear.fit_cumulative import CumulativeFit, fit_cumulative
from .._models.cumulative import noise_variance
from .._models.effects import Specification
from .._models.mixed import MixedModel, fitted_groupings
from .._optimize.objective import Controls, Solution
from .._utils.blocks import block_threads
from .._utils.types import Array
from .likelihood import MarginalLikelihood, Mode
from .precision import Groups
from .solver import descend, minimise, whiten

START_SD = 0.5
# From this many crossed groups on, their dense matrix takes most of the time.
MANY_CROSSED = 500
# A standard deviation below this share of its error is zero: that costs the
# log-likelihood under 1e-6.
ZERO_SD = 1e-3
# The noise has no say once the effects are this many times as wide, and most labels so sure.
RUNAWAY_SD, SURE = 10.0, 0.99


class RandomFit(NamedTuple):
    """The estimates for one grouping.

    Attributes
    ----------
    sd_error : NaN if ``sd`` is zero, or the fit did not converge.
    effects, effect_errors : (n_groups,), each group's conditional mode and standard deviation.
    """

    sd: float
    sd_error: float
    effects: Array
    effect_errors: Array


class MarginalFit(NamedTuple):
    """The fixed part and each grouping's. The other fields are as in `MixedModel`."""

    fixed: CumulativeFit
    random: list[RandomFit]
    supremum_without_groups: float
    approximation_error: float = np.nan
    noiseless: bool = False


def fit_marginal(
    block: Block,
    codes: list[Array],
    spec: Specification,
    totals: Array,
    *,
    n_nodes: int,
    alpha: float,
    controls: Controls,
    held: Mapping[int, float] | None = None,
    held_sd: Mapping[int, float] | None = None,
) -> MarginalFit:
    """Maximise the marginal likelihood, with a ridge of ``alpha`` on the coefficients.

    ``codes`` has each grouping's group of each row, numbered from 0 with none unused.
    ``held`` is as in `fit_cumulative`; ``held_sd`` fixes standard deviations, by position.
    """
    rows = ArrayRows(*block)
    fixed = fit_cumulative(
        rows, spec, totals, alpha=alpha, l1_ratio=0, wide=False, controls=controls, held=held
    )
    if not codes:
        return MarginalFit(fixed, [], fixed.supremum)
    order, groups = _largest_first(codes)
    likelihood = MarginalLikelihood(rows.whole(), groups, spec.link, spec.structure, n_nodes)
    given = np.array([(held_sd or {}).get(k, np.nan) for k in order])
    start = np.append(fixed.solution.x, np.where(np.isnan(given), START_SD, given))
    l2 = np.pad(rows.total * fixed.problem.penalty.l2, (0, len(codes)))
    free = np.append(fixed.problem.bounds.free, np.isnan(given))
    # BLAS's threads cost more than they save on products of vectors.
    with nullcontext() if groups.n_crossed > MANY_CROSSED else block_threads():
        x, n_iter, root = minimise(whiten(likelihood, start, l2, free), controls)

    if (mode := likelihood.mode(x)) is None:
        raise ValueError(
            "The groups' effects have no clear mode at the last estimates. Use link='logit', "
            "or fewer groupings."
        )
    noiseless = _is_noiseless(likelihood, x, mode)
    root, errors = None if noiseless else root, np.full(len(codes), np.nan)
    if root is not None:
        errors = np.linalg.norm(root[spec.size :], axis=1)
    x[spec.size :][np.abs(x[spec.size :]) < ZERO_SD * errors] = 0
    loss = likelihood.gradient(x)[0]
    random = _random_fits(groups, mode, x[spec.size :], errors)
    approximation_error = np.nan
    if root is not None and len(codes) == 1:
        approximation_error = _approximation_error(likelihood, x, l2, root)

    supremum = -loss
    if np.isnan(fixed.supremum):
        supremum = np.nan
    elif fixed.separated is not None:
        released = whiten(likelihood, x, l2, free)._replace(l2=0 * l2)
        supremum = -released.gradient(descend(released, controls)[0])[0]

    x, coordinates = x[: spec.size], Coordinates(spec, rows.centre, fixed.problem.origin)
    ending = Solution(x, loss / rows.total, n_iter, "unfinished" if root is None else "converged")
    marginal = fixed._replace(
        effects=coordinates.to_effects(x),
        solution=ending,
        root=None if root is None else coordinates.push(x, root[: spec.size]),
        band=None,
        supremum=float(supremum),
    )
    random = [random[k] for k in np.argsort(order)]
    return MarginalFit(marginal, random, fixed.supremum, approximation_error, noiseless)


def marginal_log_likelihood(model: MixedModel, block: Block, codes: list[Array]) -> float:
    """Return the log-likelihood of rows, given their groups in each of `fitted_groupings`."""
    spec, effects = model.spec(), model.effects()
    order, groups = _largest_first(codes)
    sd = np.array([grouping.sd for grouping in fitted_groupings(model)])[order]
    x = np.concatenate([spec.structure.nearest(effects.cutpoints), effects.coef, sd])
    likelihood = MarginalLikelihood(block, groups, spec.link, spec.structure, model.n_quadrature)
    return -likelihood.gradient(x)[0]


def _largest_first(codes: list[Array]) -> tuple[Array, Groups]:
    order = np.argsort([-grouping.max() for grouping in codes], kind="stable")
    return order, Groups(np.array(codes)[order])


def _random_fits(groups: Groups, mode: Mode, sds: Array, errors: Array) -> list[RandomFit]:
    modes = groups.split(mode.effects)
    spreads = groups.split(np.sqrt(mode.precision.inverse().variances))
    return [
        # Adding 0 turns -0.0 into 0.0.
        RandomFit(abs(sd), error if sd else np.nan, sd * effects + 0.0, abs(sd) * spread)
        for sd, error, effects, spread in zip(
            sds.tolist(), errors.tolist(), modes, spreads, strict=True
        )
    ]


def _is_noiseless(likelihood: MarginalLikelihood, x: Array, mode: Mode) -> bool:
    """Tell whether groups and columns together separate the labels.

    All parameters then grow together. Where the solver stops is set by the error of the
    approximation, as each group's integrand turns into a box.
    """
    widest = np.abs(x[likelihood.n_fixed :]).max() / np.sqrt(noise_variance(likelihood.link))
    return bool(widest > RUNAWAY_SD and np.median(mode.terms.log_p) > np.log(SURE))


def _approximation_error(likelihood: MarginalLikelihood, x: Array, l2: Array, root: Array) -> float:
    """Return the length, in standard errors, of Newton's step under a finer quadrature."""
    parts = likelihood.block, likelihood.groups, likelihood.link, likelihood.structure
    finer = MarginalLikelihood(*parts, n_nodes=likelihood.n_nodes + 8)
    return float(np.linalg.norm((finer.gradient(x)[1] + l2 * x) @ root))
