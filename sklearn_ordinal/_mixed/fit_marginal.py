"""Maximising the marginal likelihood, from the fit without random effects.

That fit gives the start, and settles aliasing and separation, which random effects do
not remove.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple, Self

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
from .design import RandomDesign
from .groups import Numbered
from .likelihood import MarginalLikelihood, Mode
from .sampling import design_root
from .solver import descend, minimise, whiten

# The starting value of each standard deviation: by convention, somewhat below the noise's. It
# cannot be 0, where the likelihood is symmetric in it and so has no slope.
START_SD = 0.5
# BLAS keeps its threads only with more crossed effects than this, whose dense matrix then takes
# most of the time. The switch is a convention. Threads made a fit of 20,000 rows in 1,000 groups,
# none crossed, 1.7 times slower.
MANY_CROSSED = 500
# A parameter of the effects' covariance below this share of its error is zero: that costs the
# log-likelihood under 1e-6.
ZERO_SD = 1e-3
# A fit has diverged if a standard deviation is over 10 times the noise's (an intraclass correlation
# of 0.99), and most labels get a probability over 0.99. Both are conventions. The second is needed
# because with many levels, groups can lie that far apart and still leave the labels uncertain.
RUNAWAY_SD, SURE = 10.0, 0.99
# The approximation's error is measured against a quadrature with this many more nodes for each of a
# group's q effects. Its cost is a power of q: after Laplace's approximation 9, 25, 125 and 81
# passes over the rows. From five effects on, the error is not measured.
EXTRA_NODES = {1: 8, 2: 4, 3: 4, 4: 2}


class Method(NamedTuple):
    """How a mixed model is fitted. ``alpha`` is a ridge on the coefficients."""

    n_quadrature: int
    weight_type: str
    alpha: float
    controls: Controls

    @classmethod
    def of(cls, model: MixedModel, controls: Controls) -> Self:
        return cls(model.n_quadrature, model.weight_type, model.alpha, controls)


class RandomFit(NamedTuple):
    """The estimates for one grouping, as in `Grouping`; the effects are (n_groups, q)."""

    root: Array
    root_changes: Array | None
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
    groupings: list[Numbered],
    spec: Specification,
    totals: Array,
    method: Method,
    held: Mapping[int, float] | None = None,
    held_sd: tuple[int, int, float] | None = None,
) -> MarginalFit:
    """Maximise the marginal likelihood.

    ``held`` is as in `fit_cumulative`. ``held_sd`` fixes one standard deviation: it has the
    position of a grouping, that of one of its terms, and the value.
    """
    rows, (n_nodes, weight_type, alpha, controls) = ArrayRows(*block), method
    fixed = fit_cumulative(
        rows, spec, totals, alpha=alpha, l1_ratio=0, wide=False, controls=controls, held=held
    )
    if not groupings:
        return MarginalFit(fixed, [], fixed.supremum)
    centred, random = rows.whole(), RandomDesign(block, groupings, held_sd and held_sd[:2])
    likelihood = MarginalLikelihood(centred, random, spec, n_nodes, weight_type)
    start, varied = _start(random, held_sd)
    start, free = np.append(fixed.solution.x, start), np.append(fixed.problem.bounds.free, varied)
    l2 = np.pad(rows.total * fixed.problem.penalty.l2, (0, len(varied)))
    # BLAS's threads cost more than they save on products of vectors.
    with nullcontext() if random.groups.n_crossed > MANY_CROSSED else block_threads():
        objective = whiten(likelihood, start, l2, free)
        x, n_iter, root = minimise(objective, controls)

    if (mode := likelihood.mode(x)) is None:
        raise ValueError(
            "The groups' effects have no clear mode at the last estimates. Use link='logit', "
            "or fewer groupings."
        )
    noiseless = _is_noiseless(likelihood, x, mode)
    root = None if noiseless else root
    approximation_error = np.nan
    if root is not None and len(groupings) == 1 and (extra := EXTRA_NODES.get(len(random.columns))):
        # The length, in standard errors, of Newton's step under a finer quadrature.
        finer = MarginalLikelihood(centred, random, spec, n_nodes + extra, weight_type)
        approximation_error = float(np.linalg.norm((finer.gradient(x)[1] + l2 * x) @ root))
    if root is not None and likelihood.clusters is not None:
        root = design_root(root, likelihood.scores(mode, likelihood.clusters))
    changes = None if root is None else root[spec.size :]
    if changes is not None:
        x[spec.size :][np.abs(x[spec.size :]) < ZERO_SD * np.linalg.norm(changes, axis=1)] = 0
    loss = likelihood.gradient(x)[0]
    fits = _random_fits(random, mode, x[spec.size :], changes)

    supremum = -loss
    if np.isnan(fixed.supremum):
        supremum = np.nan
    elif fixed.separated is not None:
        # Go on without the ridge. The basis stays, as there is none at a variance of 0.
        released = objective._replace(origin=x, l2=0 * l2)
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
    return MarginalFit(marginal, fits, fixed.supremum, approximation_error, noiseless)


def marginal_log_likelihood(model: MixedModel, block: Block, groupings: list[Numbered]) -> float:
    """Return the log-likelihood of rows, given their groups in each of `fitted_groupings`."""
    spec, effects, random = model.spec(), model.effects(), RandomDesign(block, groupings)
    parameters = random.parameters([grouping.factor for grouping in fitted_groupings(model)])
    x = np.concatenate([spec.structure.nearest(effects.cutpoints), effects.coef, parameters])
    likelihood = MarginalLikelihood(block, random, spec, model.n_quadrature, model.weight_type)
    return -likelihood.gradient(x)[0]


def _start(random: RandomDesign, held_sd: tuple[int, int, float] | None) -> tuple[Array, Array]:
    """Return the random design's first parameters, and mark those that are free."""
    rows, columns = random.entries
    start, held = START_SD * (rows == columns), np.zeros(len(rows), dtype=bool)
    if held_sd is not None:
        k, term, sd = held_sd
        # Without a variance, the term has no covariances either.
        first = random.terms[k].start
        held = (columns == first) & ((rows == first) | (sd == 0))
        start[held] = sd / random.bases[k][term, 0]
    return start, ~held


def _random_fits(
    random: RandomDesign, mode: Mode, parameters: Array, changes: Array | None
) -> list[RandomFit]:
    fits, modes, inverse = [], mode.effects[random.groups.index], mode.precision.inverse()
    for k, (root, terms) in enumerate(zip(random.roots(parameters), random.terms, strict=True)):
        effects = root @ random.by_group(modes[terms], k) + 0.0  # which turns -0.0 into 0.0
        blocks = random.by_group(inverse[terms, terms], k)
        errors = np.sqrt(np.einsum("ij,jkg,ik->gi", root, blocks, root))
        moved = None if changes is None else random.roots(changes)[k]
        fits.append(RandomFit(root, moved, effects.T, errors))
    return fits


def _is_noiseless(likelihood: MarginalLikelihood, x: Array, mode: Mode) -> bool:
    """Tell whether groups and columns together separate the labels.

    The likelihood then has no maximum, and all parameters grow together. The solver may still
    report convergence, because the approximation fails as each group's integrand turns into a box.
    """
    widest = np.abs(x[likelihood.n_fixed :]).max() / np.sqrt(noise_variance(likelihood.link))
    return bool(widest > RUNAWAY_SD and np.median(mode.terms.log_p) > np.log(SURE))
