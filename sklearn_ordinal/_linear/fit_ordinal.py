"""The fitter of `LinearOrdinalModel`: it chooses the solver and writes the record."""

from typing import Any

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import Rows
from .._data.target import Target
from .._models.cumulative import spread_cutpoints
from .._models.effects import Model
from .._models.linear import LinearOrdinalModel
from .._optimize.objective import Controls
from .._utils.checks import check_size
from .._utils.types import Array
from .crossing import crossing_gain
from .fit_cumulative import CumulativeFit, fit_cumulative
from .sandwich import class_weighted, sandwich_root

# Beyond this many features, solver="auto" takes L-BFGS.
MAX_NEWTON_FEATURES = 1000


def fit_ordinal(
    rows: Rows,
    encoding: Encoding,
    target: Target,
    form: Model,
    *,
    alpha: float,
    l1_ratio: float,
    monotonic: Array | None,
    solver: str,
    controls: Controls,
    warm: LinearOrdinalModel | None,
) -> tuple[LinearOrdinalModel, Array | None]:
    """Return the fitted model, and the design columns that separate the labels, if any."""
    same_form = (
        warm is not None
        and np.array_equal(warm.nominal_features, form.nominal)
        and np.array_equal(warm.scale_features, form.scale)
        and warm.form().learn_scale == form.learn_scale
    )
    fit = fit_cumulative(
        rows,
        form,
        target.totals,
        alpha=alpha,
        l1_ratio=l1_ratio,
        wide=_takes_lbfgs(form, solver),
        controls=controls,
        warm=warm.effects() if warm and same_form else None,
        monotonic=monotonic,
    )
    settings = {"alpha": float(alpha), "l1_ratio": float(l1_ratio), "monotonic": monotonic}
    fields: dict[str, Any] = record_fields(fit, target) | settings
    fields["crossing_gain"] = crossing_gain(rows, form, fit.effects)
    if class_weighted(target) and fit.root is not None and fit.band is None:
        fields["sandwich"] = sandwich_root(rows, target, form, fit.effects, fit.root)
    elif class_weighted(target) and fit.root is not None:
        # With this many levels the sandwich would outgrow the fit, so it waits to be asked for.
        fields["sandwich"] = np.full((len(fit.root), 1), np.nan)
    return LinearOrdinalModel(encoding=encoding, target=target, **fields), fit.separated


def _takes_lbfgs(form: Model, solver: str) -> bool:
    if solver == "lbfgs" and not form.proportional:
        raise ValueError(
            "nominal_features, scale_features and learn_scale need solver='newton' or 'auto'; "
            "got 'lbfgs'."
        )
    wide = form.proportional and form.n_features > MAX_NEWTON_FEATURES
    if solver == "lbfgs" or (solver == "auto" and wide):
        return True
    banded, n_levels = form.proportional and form.structure.flexible, form.structure.n_cutpoints + 1
    check_size(
        6.0 * (form.size + n_levels) * (form.n_features if banded else form.size),
        f"Newton's method on {form.size:,} parameters",
        f"Check that y, with {n_levels:,} levels, is not an ID column; or use "
        "solver='lbfgs', with no nominal or scale features.",
    )
    return False


def record_fields(fit: CumulativeFit, target: Target) -> dict[str, Any]:
    """Return the fields of a `LinearOrdinalModel` that a fit determines."""
    form, solution = fit.problem.model, fit.solution
    cutpoints, coef, nominal, scale = fit.effects
    intercept = 0.0
    if form.structure.fixed:
        intercept = float(form.structure.offset[0] - cutpoints[0])
        cutpoints = form.structure.offset
    return {
        "link": form.link.name,
        "structure": form.structure.name,
        "cutpoints": spread_cutpoints(cutpoints, target.modelled, -np.inf, np.inf),
        "intercept": intercept,
        "coef": coef,
        "nominal_features": form.nominal,
        "nominal_coef": spread_cutpoints(nominal.T, target.modelled, 0, 0).T,
        "scale_features": form.scale,
        "scale_coef": scale[: len(form.scale)],
        "log_scale": float(scale[-1]) if form.learn_scale else None,
        "aliased": fit.aliased,
        "estimated": fit.estimated,
        "root": fit.root,
        "band": fit.band,
        "log_likelihood": float(-solution.loss * target.totals.sum()),
        "supremum": fit.supremum,
        "separated": fit.separated is not None,
        "diverging": fit.diverging,
        "solver": "lbfgs" if fit.problem.lbfgs else "newton",
        "n_iter": solution.n_iter,
        "converged": solution.status == "converged",
    }
