"""The fitted linear models."""

from dataclasses import dataclass

import numpy as np

from .._loss.cutpoints import Structure
from .._loss.links import LINKS
from .._utils.blocks import dense, finite_product
from .._utils.messages import warn
from .._utils.records import stored_as
from .._utils.types import Array, Matrix
from ..exceptions import CrossingWarning
from .base import FittedModel
from .cumulative import Cumulative, model_cutpoints, uncross
from .effects import Effects, Specification
from .kelly import Bets, softmax_bets

UNCLEAR_WEIGHTS = (
    "sample_weight holds whole numbers that may be counts of repeated rows or a survey's sampling "
    "weights, and the standard errors depend on which. Fit with weight_type='counts' or "
    "weight_type='sampling'."
)


class NoCovarianceError(ValueError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "covariance_")`` works."""


@stored_as("linear_ordinal")
@dataclass(frozen=True, eq=False, kw_only=True)
class LinearOrdinalModel(FittedModel):
    """A linear cumulative-link model on K declared levels and p design columns.

    Attributes
    ----------
    structure : that of the cutpoints, or "fixed".
    cutpoints : (K - 1,).
    intercept : zero unless the cutpoints are fixed.
    coef, aliased : (p,).
    nominal_features, scale_features : positions among the design columns.
    nominal_coef : (K - 1, n_nominal).
    scale_coef : (n_scale,).
    log_scale : the logarithm of the noise's scale if that was learnt, else None.
    monotonic : (p,), the sign that each column's effects must have, or 0; or None.
    estimated, supremum, diverging : as in `CumulativeFit`. A separated model of format 1
        has no directions.
    root, band : the covariance of ``effects().flat()`` is ``root @ root.T``, plus the
        inverse of the tridiagonal ``band`` among the cutpoints. None if unknown.
    sandwich : with class weights or sampling weights, the root that takes the place of ``root``
        in the covariance. NaN beside a ``band``, and None in format 1.
    weight_type : "counts", "sampling" or "unclear". With sampling weights, ``target.totals``,
        the log-likelihoods and ``root`` refer to weights that sum to their effective size.
    crossing_gain : the part of the log-likelihood that is owed to crossing cutpoints.
    separated : whether a ridge had to make the estimates finite.
    offset : the design column whose coefficient was held at 1, or None.
    n_rows : the rows that had weight. None before format 3.
    few_values : as `Rows.few_values` gives them. None before format 3, and without errors.
    """

    link: str
    structure: str
    cutpoints: Array
    intercept: float
    coef: Array
    nominal_features: Array
    nominal_coef: Array
    scale_features: Array
    scale_coef: Array
    aliased: Array
    estimated: Array
    root: Array | None
    band: Array | None
    log_likelihood: float
    alpha: float
    l1_ratio: float
    separated: bool
    solver: str
    n_iter: int
    converged: bool
    supremum: float
    diverging: Array | None = None
    log_scale: float | None = None
    monotonic: Array | None = None
    sandwich: Array | None = None
    crossing_gain: float = 0.0
    offset: int | None = None
    n_rows: int | None = None
    few_values: dict[int, Array] | None = None
    weight_type: str = "counts"

    def require_known_weights(self) -> None:
        """Raise if the errors would rest on a guess at what the weights mean."""
        if self.weight_type == "unclear":
            raise NoCovarianceError(UNCLEAR_WEIGHTS)

    @property
    def design_effect(self) -> float:
        """Return the mean ratio of design-based to model-based variances, or 1 if it is unknown."""
        if self.weight_type != "sampling" or self.sandwich is None or self.band is not None:
            return 1.0
        assert self.root is not None
        return float(
            np.square(np.linalg.lstsq(self.root, self.sandwich)[0]).sum() / self.root.shape[1]
        )

    @property
    def scale(self) -> float:
        """Return the noise's scale where the scale features are 0."""
        return float(np.exp(self.log_scale or 0.0))

    @property
    def on_bound(self) -> Array:
        """Mark the entries of ``effects().flat()`` that sit on a monotonic constraint."""
        spec = self.spec(free_cutpoints=True)
        bounded = np.zeros(len(self.coef), bool) if self.monotonic is None else self.monotonic != 0
        nominal = bounded[self.nominal_features]
        bounded[self.nominal_features] = False
        marked = spec.layout.fill(False, coef=bounded, nominal=nominal[:, None])
        return marked & (self.effects().flat() == 0)

    @property
    def row_size(self) -> int:
        return super().row_size + (4 * len(self.cutpoints) if len(self.nominal_features) else 0)

    @property
    def standard_errors(self) -> Array:
        """Return those of ``coef``, NaN where it was not estimated, or diverges."""
        self.require_known_weights()
        if self.root is None:
            return np.full(len(self.coef), np.nan)
        root = self.root if self.sandwich is None else self.sandwich
        by_coef = self.spec(free_cutpoints=True).split(root).coef
        known = self.spec().split(self.estimated).coef
        if self.diverging is not None:
            known = known & ~self.spec(free_cutpoints=True).split(self.diverging).coef.any(axis=1)
        return np.where(known, np.linalg.norm(by_coef, axis=1), np.nan)

    def spec(self, *, free_cutpoints: bool = False) -> Specification:
        """Return what was fitted. With free cutpoints, its parameters are the effects."""
        name = "flexible" if free_cutpoints else self.structure
        return Specification(
            LINKS[self.link],
            Structure(self.cutpoints if name == "fixed" else name, len(self.target.totals)),
            len(self.coef),
            self.nominal_features,
            self.scale_features,
            self.log_scale is not None,
            self.offset,
        )

    def effects(self, *, intercept: bool = True) -> Effects:
        """Return the effects among the modelled levels, the intercept in the cutpoints."""
        own = model_cutpoints(self.target.modelled)
        cutpoints = self.cutpoints[own] - (self.intercept if intercept else 0)
        scale = self.scale_coef
        if self.log_scale is not None:
            scale = np.append(scale, self.log_scale)
        return Effects(cutpoints, self.coef, self.nominal_coef[own], scale)

    def distribution(self, block: Matrix) -> Cumulative:
        return self.given_design(self.encoding.design(block))

    def given_design(self, X: Matrix) -> Cumulative:
        """Evaluate rows of the design."""
        effects = self.effects(intercept=False)
        cutpoints, scale = effects.cutpoints, np.ones(X.shape[0])
        if len(self.nominal_features):
            cutpoints = _in_order(self.spec().row_cutpoints(effects, X))
        if len(effects.scale):
            scale = self.spec().row_scale(effects, X)
        latent = finite_product(X, effects.coef) + self.intercept
        return Cumulative(LINKS[self.link], cutpoints, self.target.ranks, latent, scale)


def _in_order(cutpoints: Array) -> Array:
    if not isinstance(cutpoints, np.ndarray):  # an exported graph can neither branch nor warn
        return uncross(cutpoints)
    if (np.diff(cutpoints) >= 0).all():
        return cutpoints
    warn(
        "On some rows the nominal effects make the cumulative curves cross. There the "
        "crossing cutpoints were merged, which gives the levels between them "
        "probability 0. Use fewer nominal_features or a larger alpha, or check whether "
        "the rows lie outside the training data.",
        CrossingWarning,
    )
    return uncross(cutpoints)


@stored_as("linear_gambler")
@dataclass(frozen=True, eq=False, kw_only=True)
class LinearGamblerModel(FittedModel):
    """Linear scores for K classes and the reservation, on p design columns.

    Attributes
    ----------
    coef : (K + 1, p).
    intercept : (K + 1,); minus infinity for a class that is not modelled.
    alpha : the ridge used; None before format 3.
    weight_type : as in `LinearOrdinalModel`; it decides how many rows "auto" sees.
    limits : (2, p), to which cells are clipped; finite for the columns that had gross outliers.
    """

    coef: Array
    intercept: Array
    payoff: float
    likelihood_weight: float
    n_iter: int
    converged: bool
    alpha: float | None = None
    limits: Array | None = None
    weight_type: str = "counts"

    def outputs(self) -> tuple[Array, Array]:
        """Return coefficients and intercepts of the modelled classes and the reservation."""
        if self.target.modelled.all():
            return self.coef, self.intercept
        kept = np.append(self.target.modelled, True)
        return self.coef[kept], self.intercept[kept]

    def distribution(self, block: Matrix) -> Bets:
        coef, intercept = self.outputs()
        X = self.encoding.design(block)
        if self.limits is not None:
            limited = np.isfinite(self.limits[0])
            columns = np.flatnonzero(limited)
            cells = np.clip(dense(X[:, columns]), *self.limits[:, columns])
            coef, intercept = coef * ~limited, cells @ coef[:, columns].T + intercept
        scores = finite_product(X, coef.T) + intercept
        return softmax_bets(scores, self.payoff, self.likelihood_weight)
