"""What the two linear estimators share: rows in memory or on Dask, and ``fit``."""

from contextlib import nullcontext
from functools import partial
from math import prod
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._data.copies import remember_rows
from .._data.encoding import Encoding, find_fills
from .._data.features import is_dask
from .._data.order import ClassScores, refuse_misfit
from .._data.pairing import check_pairing
from .._data.rows import ArrayRows, Block, Rows
from .._data.target import Target
from .._io.storage import atomic
from .._linear.separation import warn_of_separation
from .._linear.weight_type import WEIGHT_TYPES, read_weights
from .._optimize.objective import Controls
from .._selective.rules.limits import fit_limits, measure_spread
from .._utils.blocks import BLOCK_SIZE, block_threads
from .._utils.checks import check_number, check_option
from .._utils.messages import warn
from .._utils.progress import progress
from .._utils.types import Array, TableLike, VectorLike
from .base import Classifier, Record, Recorded
from .distributed import read_partitions


class Training(NamedTuple):
    """The training data, as the fitters take it."""

    rows: Rows
    encoding: Encoding
    target: Target
    weight_type: str


class LinearClassifier(Classifier[Record]):
    """A classifier fitted by sums over row blocks."""

    alpha: float | str
    max_iter: int
    tol: float
    warm_start: bool
    weight_type: str
    # Whether missing numbers are imputed and get an indicator column. The ordinal estimators refuse
    # them, as single imputation would make their standard errors too small.
    _fills = False

    coef_ = Recorded("coef", signed=True)
    intercept_ = Recorded("intercept", signed=True)
    weight_type_ = Recorded("weight_type")
    n_iter_ = Recorded("n_iter")
    converged_ = Recorded("converged")

    @property
    def coef_names_(self) -> Array:
        """A name for each column of ``coef_``, such as ``age`` or ``town[Oslo]``."""
        check_is_fitted(self)
        return np.array(self._model.encoding.design_names(), dtype=object)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("warm_start", self.warm_start, (False, True))
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        check_number("tol", self.tol, 0)
        check_number("max_iter", self.max_iter, 1, integer=True)

    def _solve(
        self, training: Training, controls: Controls, warm: Record | None
    ) -> tuple[Record, Array | None]:
        """Return the model, and the design columns that separate the labels, if any."""
        raise NotImplementedError

    def fit(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix, Dask collection}
            Numbers in any units, text, categories, booleans and dates. Only the abstaining
            estimator takes missing numbers; see :class:`MultipleImputationClassifier`.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts of repeated rows, or sampling weights; see ``weight_type``.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic(self):
            self._check_parameters()
            rows, encoding, target = self._read_rows(X, y, sample_weight)
            weight_type = "counts"
            if sample_weight is not None:
                weight_type, target = read_weights(rows, target, self.weight_type)
            training = Training(rows, encoding, target, weight_type)
            warm = getattr(self, "_model", None) if self.warm_start else None
            if warm and not (
                target.same_levels(warm.target) and warm.encoding.design_width == rows.shape[1]
            ):
                warm = None
            # BLAS starts its threads for a Hessian too, and they stall if a core is busy. So the
            # cost of factorising one counts toward the size too.
            size = max(prod(rows.shape), (rows.shape[1] * len(target.totals)) ** 3)
            large = isinstance(rows, ArrayRows) and size > BLOCK_SIZE / 2
            with (
                block_threads() if large else nullcontext(),
                progress(self.verbose, "step") as report,
                np.errstate(all="ignore"),
            ):
                controls = Controls(self.tol, self.max_iter, report)
                model, separated = self._solve(training, controls, warm)
            self._keep(model, rows)
            self._check_order(y, rows)
            if separated is not None:
                self._warn_of_separation(separated, rows.shape[0])
            if not self.converged_:
                warn(
                    f"The fit did not converge in {self.n_iter_} iterations, and the "
                    f"last estimates were kept. Raise max_iter (now {self.max_iter}) or "
                    f"alpha (now {self.alpha}).",
                    ConvergenceWarning,
                )
        return self

    def _check_order(self, y: VectorLike, rows: Rows) -> None:
        """Raise if the latent score shows integer labels to be out of order."""
        if self._may_be_misordered(y, target := self._model.target):
            rows = rows.sample(1) or rows
            sums = rows.shape[0] * rows.mean(partial(_score_sums, self.coef_, len(target.totals)))
            refuse_misfit(
                target.levels[target.modelled], ClassScores.of(sums[0], sums[1], sums[2].sum())
            )

    def _warn_of_separation(self, columns: Array, n_rows: int) -> None:
        encoding = self._model.encoding
        named = encoding.names or encoding.categories
        names = np.array(encoding.design_names()) if named else None
        warn_of_separation(columns, names, (n_rows, encoding.design_width))

    def _read_rows(
        self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None
    ) -> tuple[Rows, Encoding, Target]:
        check_pairing(X, y, sample_weight)
        if is_dask(X):
            rows, encoding, target, spread = read_partitions(self, X, y, sample_weight, self._fills)
            self._limits, self._remembered = fit_limits(encoding, spread), None
            return rows, encoding, target
        encoding, X = self._fit_encoding(X, fills=self._fills)
        levels, directed, totals, ranks, weights = self._read_target(encoding, X, y, sample_weight)
        target = self._weigh(levels, directed, totals)
        X, ranks, weights = target.encode(X, ranks, weights)
        self._limits = fit_limits(encoding, measure_spread(encoding, X))
        self._remembered = remember_rows(X)
        encoding = encoding.with_fills([find_fills(X)]) if self._fills else encoding
        return ArrayRows(encoding.design(X), ranks, weights), encoding, target


def _score_sums(coef: Array, n_levels: int, block: Block) -> Array:
    """Sum the weights, the latent scores and their squares for each level."""
    latent = block.X @ coef
    terms = block.weights, block.weigh(latent), block.weigh(latent * latent)
    return np.array([np.bincount(block.y, each, n_levels) for each in terms])
