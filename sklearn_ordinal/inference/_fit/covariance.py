"""The covariance of a fitted model's estimates, and which contrasts have no valid error."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from ..._linear.proportional import MAX_DENSE_CUTPOINTS
from ..._linear.sandwich import class_weighted
from ..._models.effects import Effects, rests_on
from ..._models.linear import LinearOrdinalModel, NoCovarianceError
from ..._optimize.hessian import band_inverse_diagonal
from ..._utils.checks import check_size
from ..._utils.types import Array
from .record import convergence_remedy, estimated_effects, wholly_penalised

DIVERGES = "diverges: the labels are separated"
ON_BOUND = "on its bound"
ONE_CLUSTER = "rests on a single cluster"
NOT_ESTIMABLE = "not estimable: rests on an aliased column"
UNKNOWN = "the covariance that was passed has none"


class RobustCovariance(np.ndarray):
    """The array that :func:`robust_covariance` returns, with its degrees of freedom.

    Pass it on as it is: ``numpy.array`` would drop them, and with them the t distribution.

    Attributes
    ----------
    df : ndarray of shape (n_estimates,) or None
        For each estimate, one less than the effective number of clusters that it rests on.
        With strata, the sampling units less the strata. None with neither.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import robust_covariance
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.normal(size=(2000, 1)), rng.integers(3, size=2000)
    >>> model = LinearOrdinalLogitClassifier().fit(X, y)
    >>> robust_covariance(model, X, y, groups=np.arange(2000) % 40).df.round()
    array([39., 39., 37.])
    """

    df: Array | None = None
    # The matrix before `masked` put NaN in it, and the directions that a single cluster determines.
    # With them, a contrast can have an error though the estimates in it have none. Arithmetic drops
    # both, and the matrix is ignored once the user has changed the array in place.
    _unmasked: Array | None = None
    _undetermined: Array | None = None

    def __array_finalize__(self, source: Any) -> None:
        if np.shape(source) == self.shape:
            self.df = getattr(source, "df", None)

    def __reduce__(self) -> Any:
        rebuild, arguments, state = cast(tuple[Any, ...], super().__reduce__())
        return rebuild, arguments, (state, vars(self))

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state[0])
        vars(self).update(state[1])


def robust_array(
    fitted: LinearOrdinalModel, matrix: Array, df: Array | None, undetermined: Array | None
) -> RobustCovariance:
    """Return a covariance as users see it, which remembers what `uncertainty` needs."""
    shown = masked(fitted, matrix, undetermined).view(RobustCovariance)
    shown.df, shown._unmasked, shown._undetermined = df, matrix, undetermined
    return shown


class Uncertainty(NamedTuple):
    """All that the delta method needs, for P effects.

    Attributes
    ----------
    matrix : (P, P), with zeros for what was held at zero and NaN for what is unknown.
    df : (P,), of the t distribution; infinite for the normal.
    directions : maps a reason, such as separation, to a basis (P, d) of the directions that the
        data leave undetermined. A contrast has an error only if it is orthogonal to all of them.
    invalid : the reason if nothing has a valid error.
    """

    matrix: Array
    df: Array
    directions: dict[str, Array]
    invalid: str

    def errors(self, gradients: Array) -> Array:
        """Return the standard errors of functions whose gradients are the rows."""
        unknown = np.isnan(np.diag(self.matrix))
        # With many levels, a probability rests on few of the cutpoints.
        rows = sparse.csr_array(gradients) if len(unknown) > MAX_DENSE_CUTPOINTS else gradients
        variances = (rows * (rows @ np.nan_to_num(self.matrix))).sum(axis=1)
        blind = gradients[:, unknown].any(axis=-1) | bool(self.invalid)
        return np.where(blind, np.nan, np.sqrt(np.maximum(variances, 0)))

    def degrees(self, gradients: Array) -> Array:
        """Return their degrees of freedom, from those of the effects that they rest on.

        It is their harmonic mean, weighted by each effect's share of the variance without
        correlations.
        """
        if np.isinf(self.df).all():
            return np.full(len(gradients), np.inf)
        shares = gradients**2 * np.nan_to_num(np.diag(self.matrix))
        total, inverse = shares.sum(axis=-1), shares @ (1 / self.df)
        return np.divide(total, inverse, out=np.full(len(total), np.inf), where=inverse > 0)

    def troubles(self, contrasts: Array) -> Array:
        """For each of the contrasts (m, P), give the reason if it can have no error."""
        reasons = np.full(len(contrasts), self.invalid, dtype=object)
        reasons[contrasts[:, np.isnan(np.diag(self.matrix))].any(axis=1)] = self.invalid or UNKNOWN
        for reason, basis in self.directions.items():
            reasons[rests_on(contrasts, basis)] = reason
        return reasons

    def select(self, effects: Array) -> "Uncertainty":
        """Return the part for the effects at these positions."""
        directions = {reason: basis[effects] for reason, basis in self.directions.items()}
        matrix = self.matrix[np.ix_(effects, effects)]
        return Uncertainty(matrix, self.df[effects], directions, self.invalid)

    def also(self, reason: str, basis: Array | None) -> Self:
        """Return a copy with more undetermined directions, whose reason takes precedence."""
        if basis is None or not basis.size:
            return self
        basis = np.pad(basis, [(0, len(self.df) - len(basis)), (0, 0)])  # for the random part
        return self._replace(directions=self.directions | {reason: basis})


def why_no_covariance(fitted: LinearOrdinalModel) -> str | None:
    """Give the reason if there are no standard errors."""
    if fitted.root is not None:
        return None
    if fitted.solver == "lbfgs":
        return "L-BFGS gives no standard errors. Fit with solver='newton'."
    if not fitted.converged:
        remedy = convergence_remedy(fitted)
        return f"The fit did not converge, so it has no standard errors. {remedy}"
    return "The Hessian is singular, so there are no standard errors. Drop collinear columns."


def why_invalid(fitted: LinearOrdinalModel, given: ArrayLike | None) -> str:
    """Give the reason if the standard errors exist, but are invalid for tests and intervals."""
    if wholly_penalised(fitted):
        return "separated, with a ridge on every column: fit again, on more rows than columns"
    unknown = fitted.sandwich is None and class_weighted(fitted.target)  # as in format 1
    deferred = fitted.sandwich is not None and fitted.band is not None
    if given is None and fitted.root is not None and (unknown or deferred):
        return "these weights need sandwich errors: pass covariance=robust_covariance(...)"
    return ""


def information_root(fitted: LinearOrdinalModel, places: Effects | None = None) -> Array:
    """Return R such that R R' is the inverse information, or its part at some `positions`."""
    if fitted.root is None:
        raise NoCovarianceError(why_no_covariance(fitted))
    places = places or fitted.spec().positions()
    size, cuts = len(places.flat()), places.cutpoints
    remedy = "standard_errors_ and summary() do without it."
    check_size(3.0 * size**2, f"The covariance of {size:,} estimates", remedy)
    root = fitted.root[places.flat()]
    if fitted.band is None:
        return root
    chosen = np.arange(fitted.band.shape[1])[:, None] == cuts
    inverse = linalg.solveh_banded(fitted.band, 1.0 * chosen, lower=True)[cuts]
    return np.hstack([np.pad(np.linalg.cholesky(inverse), [(0, size - len(cuts)), (0, 0)]), root])


def raw_covariance(fitted: LinearOrdinalModel) -> Array:
    """Return the covariance of the effects, with zeros for those held at zero."""
    fitted.require_known_weights()
    root = information_root(fitted) if fitted.sandwich is None else fitted.sandwich
    return root @ root.T


def masked(fitted: LinearOrdinalModel, matrix: Array, undetermined: Array | None = None) -> Array:
    """Put NaN in the rows and columns of effects that are held, diverge or are undetermined."""
    known = estimated_effects(fitted)
    for basis in (fitted.diverging, undetermined):
        if basis is not None:
            known &= ~basis.any(axis=1)
    return np.where(np.outer(known, known), matrix, np.nan)


def covariance(fitted: LinearOrdinalModel) -> Array:
    """Return the covariance as users see it."""
    return masked(fitted, raw_covariance(fitted))


def uncertainty(fitted: LinearOrdinalModel, given: ArrayLike | None) -> Uncertainty:
    """Return the user's covariance or the model's own, ready for the delta method."""
    known = estimated_effects(fitted)
    df, undetermined, matrix = None, None, given
    if given is None:
        matrix = raw_covariance(fitted)
    elif np.shape(given) != (len(known), len(known)):
        raise ValueError(
            f"covariance must have the shape of covariance_, {(len(known), len(known))}; "
            f"got {np.shape(given)}."
        )
    elif isinstance(given, RobustCovariance):
        df, undetermined = given.df, given._undetermined
        if (whole := given._unmasked) is not None:
            unchanged = np.array_equal(given, masked(fitted, whole, undetermined), equal_nan=True)
            matrix = whole if unchanged else given
    matrix = np.where(np.outer(known, known), np.asarray(matrix, dtype=float), 0.0)
    df = np.full(len(known), np.inf) if df is None else df
    found = Uncertainty(matrix, df, {}, why_invalid(fitted, given))
    return found.also(ONE_CLUSTER, undetermined).also(DIVERGES, fitted.diverging)


def effect_errors(
    fitted: LinearOrdinalModel, given: ArrayLike | None
) -> tuple[Array, Array, Array]:
    """Return each effect's standard error, degrees of freedom, and reason for having none.

    The model's own covariance is not built, as thousands of levels would make it huge.
    """
    known = estimated_effects(fitted)
    df, reasons = np.full(len(known), np.inf), np.full(len(known), "", dtype=object)
    if given is not None:
        found = uncertainty(fitted, given)
        variances, df = np.diag(found.matrix), found.df
        reasons = found._replace(invalid="").troubles(np.eye(len(known)))
    else:
        fitted.require_known_weights()
        root = fitted.root if fitted.sandwich is None else fitted.sandwich
        variances = np.full(len(known), np.nan) if root is None else (root**2).sum(axis=1)
        if fitted.band is not None:
            variances[fitted.spec().positions().cutpoints] += band_inverse_diagonal(fitted.band)
    if fitted.diverging is not None:
        reasons[fitted.diverging.any(axis=1)] = DIVERGES
    return np.where(known & (reasons == ""), np.sqrt(variances), np.nan), df, reasons
