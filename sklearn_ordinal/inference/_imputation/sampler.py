"""Drawing the missing cells of the training rows, with y in view.

This is the Gibbs sampler of Bartlett, Seaman, White and Carpenter (2015). A row's gaps are drawn
from ``p(gaps | its other cells) * p(y | all its cells)``, where the second factor is the ordinal
model itself. So the imputations keep its interactions, splines and random effects, which
imputations that are linear in y would wash out. Each sweep first draws the parameters of both
factors, the first's by the Bayesian bootstrap and the second's from their covariance.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from ..._data.rows import ArrayRows, Block
from ..._linear.fit_ordinal import fit_ordinal
from ..._loss.cumulative import interval
from ..._mixed.fit_marginal import Method
from ..._mixed.fit_mixed import fit_mixed
from ..._models.cumulative import spread_cutpoints
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel, fitted_groupings, group_keys
from ..._optimize.objective import Controls
from ..._utils.blocks import dense
from ..._utils.types import Array, Matrix
from .._effects.features import affected_columns
from .._fit.record import encode, linear_ordinal
from .columns import Incomplete
from .conditionals import Learner

# The proposals that compete with a row's present cells in each sweep. With n of them, a row stays
# as it is in about 1 of n + 1 sweeps. Each costs an evaluation of the model, so more gain little.
N_CANDIDATES = 4
# The chain is thinned until the autocorrelation of the imputations is about this. A convention: it
# understates the variance between m of them by about 0.35 / m, and 0.02 would take twice as long.
CORRELATION = 0.15
# The imputations that are discarded at a chain's start. For the first, each column's model learns
# from its observed cells alone: where nearly all cells of a region are missing, it would otherwise
# go on reproducing their random start. The other two leave 0.15^2, or 2%, of the remaining error.
BURN_IN = 3
# A column is taken to be constant within groups if no observed cell disagrees with its group, and
# this many repeat another. A fair coin would pass once in 2^10 times.
MIN_REPEATS = 10
# Drawn one given the other, correlated columns that a row lacks together barely move. So the
# commonest sets of gaps are also drawn jointly, at the cost of a model for each of their columns.
# Both limits are conventions. A row that stays put biases an effect by about the row's share.
MAX_JOINT_DRAWS, MIN_JOINT_SHARE = 3, 0.03


class GibbsBlock(NamedTuple):
    """Columns that are drawn together, once for each unit.

    A unit is a row; or a mixed model's group, for columns that are constant within groups.

    Attributes
    ----------
    units : (n_rows,), each row's unit, numbered from 0.
    first : (n_units,), each unit's first row.
    peers : if the units are rows, their groups in each grouping; else empty.
    moves : the `_moves`, once the gaps are known.
    """

    columns: list[int]
    units: Array
    first: Array
    peers: list[Array]
    moves: Sequence[tuple[int, ...]] = ()


def find_blocks(
    observed: Array, model: LinearOrdinalModel, matrix: Matrix
) -> tuple[list[GibbsBlock], Array]:
    """Assign each incomplete column to the coarsest grouping within which it is constant, if any.

    Also return the cells, with such a column's gaps copied from other rows of the same group.
    """
    rows, observed = np.arange(len(observed)), observed.copy()
    keys = [group_keys(model.encoding, matrix, each.columns) for each in fitted_groupings(model)]
    found = [np.unique(np.where(own < 0, -1 - rows, own), True, True)[1:] for own in keys]
    blocks = [GibbsBlock([], units, first, []) for first, units in found]
    blocks.append(GibbsBlock([], rows, rows, [each.units for each in blocks]))
    blocks.sort(key=lambda each: len(each.first))
    for k in np.flatnonzero(np.isnan(observed).any(axis=0)).tolist():
        seen = ~np.isnan(observed[:, k])
        for columns, units, first, *_ in blocks:
            shared = np.full(len(first), np.nan)
            shared[units[seen]] = observed[seen, k]
            repeats = seen.sum() - np.isfinite(shared).sum()
            agrees = (shared[units] == observed[:, k])[seen].all()
            if units is rows or (agrees and repeats >= MIN_REPEATS):
                observed[:, k] = shared[units]
                columns.append(k)
                break
    return [each for each in blocks if np.isnan(observed[:, each.columns]).any()], observed


def _moves(block: GibbsBlock, gaps: Array) -> list[tuple[int, ...]]:
    """Return the sets of columns that a Gibbs pass draws: each alone, and some together."""
    columns, gaps = np.array(block.columns), gaps[block.first]
    counts = Counter(tuple(columns[row].tolist()) for row in gaps[:, columns] if row.sum() > 1)
    common = [each for each, _ in counts.most_common(MAX_JOINT_DRAWS)]
    joint = [each for each in common if gaps[:, each].all(axis=1).mean() >= MIN_JOINT_SHARE]
    return [*joint, *zip(block.columns)]


class Chain(NamedTuple):
    """What changes as a chain runs: the completed cells, and the rows as the model takes them.

    A key of ``learners`` names the column to draw, and then the others that must not predict it.
    ``terms`` and ``sources`` are from `Sampler._find_terms`.
    """

    cells: Array
    matrix: Array
    gaps: Array
    learners: dict[tuple[int, ...], Learner]
    terms: Array
    sources: Array
    rng: np.random.Generator


class Sampler(NamedTuple):
    """The training rows, and what a chain needs to impute them.

    Attributes
    ----------
    table : X with its gaps, and a model whose transformers are fitted.
    start : its ``observed`` cells with the gaps filled.
    matrix : the rows of ``start`` as the model takes them.
    y : each row's place among the modelled levels.
    weights : sampling weights that sum to their effective size. A row may have none.
    """

    table: Incomplete
    start: Array
    matrix: Matrix
    y: Array
    weights: Array

    def run(self, n_imputations: int, rng: np.random.Generator) -> list[Array]:
        """Run one chain, and return its completed cells after burn-in and thinning."""
        fitted, found = linear_ordinal(self.table.inputs.model), []
        blocks, known = find_blocks(self.table.observed, fitted, self.matrix)
        gaps, cells = np.isnan(known), np.where(np.isnan(known), self.start, known)
        for columns, units, first, *_ in blocks:
            cells[:, columns] = cells[first[units]][:, columns]
        blocks = [block._replace(moves=_moves(block, gaps)) for block in blocks]
        keys = [move[i:] for block in blocks for move in block.moves for i in range(len(move))]
        encoding, (terms, sources) = self.table.encoding, self._find_terms()
        feeds = np.vstack([encoding.design_sources[:, None] == np.arange(cells.shape[1]), sources])
        learners = {
            key: Learner(encoding, known, key[0], np.flatnonzero(feeds[:, key].any(axis=1)))
            for key in keys
        }
        matrix = self._encode(cells, np.arange(len(cells)))
        chain = Chain(cells, matrix, gaps, learners, terms, sources, rng)
        spacing = _spacing(gaps) * bool(blocks)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for number in range(BURN_IN + n_imputations):
                for _ in range(spacing):
                    fitted = self._refit(fitted, chain.matrix)
                    outcome = _draw_parameters(fitted, rng)
                    for block in blocks:
                        self._update(chain, block, outcome, starting=number == 0)
                found.append(chain.cells.copy())
        return found[BURN_IN:]

    def _find_terms(self) -> tuple[Array, Array]:
        """Return the model's design columns that are not linear in the cells, such as ``a:b``.

        They help to predict a gap, or the model would give them part of its column's effect. Also
        return which columns of cells each depends on, as a mask.
        """
        filled, positions = self.table.fill(self.start), self.table.positions
        if filled.direct:
            return np.arange(0), np.zeros((0, len(positions)), dtype=bool)
        design, plain = filled.design(), self.table.encoding.design(self.start)
        sources = np.ones((design.shape[1], len(positions)), dtype=bool)
        for k, j in enumerate(positions):
            # A model that refuses the changed column may use it in any term.
            with suppress(ValueError):
                sources[:, k] = np.isin(range(len(sources)), affected_columns(filled, design, j))
        plain, design = (StandardScaler().fit_transform(dense(each)) for each in (plain, design))
        # Both are standardised, and 1e-5 is well above the rounding of float32.
        curved = (design - plain @ np.linalg.lstsq(plain, design)[0]).std(axis=0) > 1e-5
        terms = np.flatnonzero(curved & sources.any(axis=1))
        return terms, sources[terms]

    def _encode(self, cells: Array, rows: Array) -> Array:
        """Return some rows as the model takes them, given their cells."""
        inputs, positions, encoding, _ = self.table
        kinds = linear_ordinal(inputs.model).encoding.kinds
        # If the model reads the columns as the imputer does, no table has to be built and read.
        if inputs.direct and np.array_equal(kinds[positions], encoding.kinds):
            matrix = self.matrix[rows].astype(float)
            matrix[:, positions] = cells
            return matrix
        filled = self.table.fill(cells, rows)
        return dense(encode(filled.model, filled.native)).astype(float)

    def _refit(self, last: LinearOrdinalModel, matrix: Array) -> LinearOrdinalModel:
        """Fit the model of y to the rows as they are now, without any class weights."""
        kept, spec, encoding = self.weights > 0, last.spec(), last.encoding
        block = Block(matrix[kept], self.y[kept], self.weights[kept])
        totals = np.bincount(block.y, block.weights, len(last.target.totals))
        # A loose tolerance will do, as the parameters are then drawn with their whole covariance.
        target, controls = last.target._replace(totals=totals, factors=None), Controls(1e-2, 100)
        if isinstance(last, MixedModel):
            slopes = {each.columns: each.slopes for each in last.groupings}
            return fit_mixed(block, encoding, target, spec, slopes, Method.of(last, controls))[0]
        rows = ArrayRows(encoding.design(block.X), block.y, block.weights)
        return fit_ordinal(
            rows,
            encoding,
            target,
            spec,
            weight_type="counts",
            alpha=last.alpha,
            l1_ratio=last.l1_ratio,
            monotonic=last.monotonic,
            solver="auto",
            controls=controls,
            warm=last,
        )[0]

    def _propose(self, chain: Chain, block: GibbsBlock, starting: bool) -> tuple[Array, Array]:
        """Return the rows that have gaps, and (N_CANDIDATES, n_rows, n_columns) cells for them.

        This is the parallel method of Besag and Clifford (1989). One Gibbs pass through the moves
        in reverse order leads to a "hub", and independent passes in forward order lead from there
        to the candidates. Without y, these are exchangeable with the present cells, so that a
        choice among them all by the likelihood of y leaves the target distribution invariant.
        """
        cells, matrix, gaps, learners, terms, sources, rng = chain
        (columns, units, first, peers, moves), plain = block, self.table.encoding.design
        modelled = linear_ordinal(self.table.inputs.model).encoding.design
        curves = dense(modelled(matrix)[:, terms]) if len(terms) else matrix[:, :0]
        design = np.hstack([dense(plain(cells)), curves])
        varying = sources[:, gaps.any(axis=0)].any(axis=1)
        # A group's predictors are its rows' means, written as its first row's plus a shift. A row's
        # also include the leave-one-out means of its groups, which stand in for random effects.
        means = _means(units, design)
        shift, context = means - design[first], [design[first, :0]]
        for own in peers:
            centred, sizes = design - design.mean(axis=0), np.bincount(own)[own, None]
            context.append((sizes * _means(own, centred)[own] - centred) / np.maximum(sizes - 1, 1))
        more = np.hstack(context)
        # The Bayesian bootstrap.
        weights = rng.exponential(size=len(first)) * _means(units, self.weights)
        known = np.hstack([means, more])
        # Not 0, since a value may have been observed only in rows without weight.
        trust = np.where(gaps[first] & starting, 1e-6, 1)
        models = {
            key: learner.drawer(known, cells[first, key[0]], weights * trust[:, key[0]])
            for key, learner in learners.items()
            if key[0] in columns
        }

        def draw(start: Array, own: Array, in_turn: Sequence[tuple[int, ...]]) -> Array:
            """Draw some units' gaps move by move, each given the other cells as they then are."""
            for move in in_turn:
                at = np.flatnonzero(gaps[:, move][first[own]].all(axis=1))
                for i, k in enumerate(move if len(at) else ()):
                    now = curves[rows := first[own[at]]]
                    # Encoding is slow, and needed only if another gap can have moved a term.
                    if (varying & ~sources[:, move[i:]].any(axis=1)).any():
                        now = dense(modelled(self._encode(start[at], rows))[:, terms])
                    moved = np.hstack([dense(plain(start[at])), now]) + shift[own[at]]
                    predictors = np.hstack([moved, more[own[at]]])
                    start[at, k] = models[move[i:]](predictors, rng.random(len(at)))
            return start

        rows = np.flatnonzero(gaps[:, columns].any(axis=1))
        own, places = np.unique(units[rows], return_inverse=True)
        hub = draw(cells[first[own]], own, moves[::-1])
        drawn = draw(np.tile(hub, (N_CANDIDATES, 1)), np.tile(own, N_CANDIDATES), moves)
        candidates = np.tile(cells[rows], (N_CANDIDATES, 1, 1))
        candidates[..., columns] = drawn[:, columns].reshape(N_CANDIDATES, len(own), -1)[:, places]
        return rows, candidates

    def _update(
        self, chain: Chain, block: GibbsBlock, outcome: LinearOrdinalModel, starting: bool
    ) -> None:
        """Let each unit keep its cells or take a candidate's, by the likelihood of its labels."""
        (cells, matrix, *_, rng), (rows, candidates) = chain, self._propose(chain, block, starting)
        rivals = self._encode(np.vstack(list(candidates)), np.tile(rows, N_CANDIDATES))
        options, units = np.vstack([matrix[rows], rivals]), block.units[rows]
        found, y = outcome.distribution(options), np.tile(self.y[rows], 1 + N_CANDIDATES)
        log_p = found.link.log_interval(*interval(found.cutpoints, y, found.latent, found.scale))
        log_p = np.where(self.weights[rows] > 0, log_p.reshape(-1, len(rows)), 0)
        sums = np.array([np.bincount(units, each) for each in log_p])
        # The Gumbel-max trick picks an option in proportion to its likelihood.
        best = (sums + rng.gumbel(size=sums.shape)).argmax(axis=0)
        chosen = best[units] * len(rows) + np.arange(len(rows))
        cells[rows], matrix[rows] = np.vstack([cells[rows], *candidates])[chosen], options[chosen]


def _means(units: Array, values: Array) -> Array:
    """Return the mean of each unit's rows."""
    shares = 1 / np.bincount(units)[units]
    return sparse.csr_array((shares, (units, np.arange(len(units))))) @ values


def _draw_parameters(fitted: LinearOrdinalModel, rng: np.random.Generator) -> LinearOrdinalModel:
    """Return the model with its fixed and random effects drawn from their normal approximations."""
    flat, modelled = fitted.effects().flat(), fitted.target.modelled
    if fitted.root is not None:
        noise = fitted.root @ rng.normal(size=fitted.root.shape[1])
        flat += noise if fitted.diverging is None else noise * ~fitted.diverging.any(axis=1)
    cutpoints, coef, nominal, scale = fitted.spec(free_cutpoints=True).split(flat)
    drawn: dict[str, Any] = {
        "cutpoints": spread_cutpoints(np.sort(cutpoints), modelled, -np.inf, np.inf),
        "nominal_coef": spread_cutpoints(nominal.T, modelled, 0, 0).T,
        "scale_coef": scale[: len(fitted.scale_coef)],
        "log_scale": None if fitted.log_scale is None else scale[-1],
    }
    if isinstance(fitted, MixedModel):
        drawn["groupings"] = [
            each._replace(effects=rng.normal(each.effects, each.effect_errors))
            for each in fitted.groupings
        ]
    return replace(fitted, intercept=0.0, coef=coef, **drawn)


def _spacing(gaps: Array) -> int:
    """Return the sweeps between two imputations.

    A row keeps its cells with the probability ``stays``. Otherwise, successive sweeps correlate
    by about the fraction of missing information. That is guessed as the share of incomplete rows,
    but at most twice the worst column's share of gaps, and at most 0.9, which gives 23 sweeps.
    """
    missing = min(gaps.any(axis=1).mean(), 2 * gaps.mean(axis=0).max(), 0.9)
    stays = 1 / (1 + N_CANDIDATES)
    return int(np.ceil(np.log(CORRELATION) / np.log(stays + (1 - stays) * missing)))
