"""The fitter of `LinearOrdinalModel`: it chooses the solver and writes the record."""

from typing import Any

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import Rows
from .._data.target import Target
from .._models.cumulative import spread_cutpoints
from .._models.effects import Specification
from .._models.linear import LinearOrdinalModel
from .._optimize.objective import Controls
from .._utils.checks import check_size
from .._utils.types import Array
from .crossing import crossing_gain
from .fit_cumulative import CumulativeFit, fit_cumulative
from .sandwich import class_weighted, sandwich_root

# Beyond this many features, solver="auto" takes L-BFGS: a Hessian's cost grows with their square.
MAX_NEWTON_FEATURES = 1000


def fit_ordinal(
    rows: Rows,
    encoding: Encoding,
    target: Target,
    spec: Specification,
    *,
    weight_type: str,
    alpha: float,
    l1_ratio: float,
    monotonic: Array | None,
    solver: str,
    controls: Controls,
    warm: LinearOrdinalModel | None,
) -> tuple[LinearOrdinalModel, Array | None]:
    """Return the fitted model, and the design columns that separate the labels, if any."""
    same_spec = (
        warm is not None
        and np.array_equal(warm.nominal_features, spec.nominal)
        and np.array_equal(warm.scale_features, spec.scale)
        and warm.spec().learn_scale == spec.learn_scale
    )
    fit = fit_cumulative(
        rows,
        spec,
        target.totals,
        alpha=alpha,
        l1_ratio=l1_ratio,
        wide=_takes_lbfgs(spec, solver),
        controls=controls,
        warm=warm.effects() if warm and same_spec else None,
        monotonic=monotonic,
    )
    settings = {"alpha": float(alpha), "l1_ratio": float(l1_ratio), "monotonic": monotonic}
    fields: dict[str, Any] = record_fields(fit, target) | settings
    fields |= {"n_rows": rows.shape[0], "weight_type": weight_type}
    if len(spec.nominal):
        gain = crossing_gain(rows, spec, fit.effects)
        fields["crossing_gain"] = float(gain * target.totals.sum() / rows.total)
    if weight_type == "sampling" or (target.factors is not None and class_weighted(target)):
        fields["sandwich"] = sandwich_root(fit, target, weight_type == "sampling")
    return LinearOrdinalModel(encoding=encoding, target=target, **fields), fit.separated


def _takes_lbfgs(spec: Specification, solver: str) -> bool:
    if solver == "lbfgs" and not spec.proportional:
        raise ValueError(
            "nominal_features, scale_features and learn_scale need solver='newton' or 'auto'; "
            "got 'lbfgs'."
        )
    wide = spec.proportional and spec.n_features > MAX_NEWTON_FEATURES
    if solver == "lbfgs" or (solver == "auto" and wide):
        return True
    banded, n_levels = spec.proportional and spec.structure.flexible, spec.structure.n_cutpoints + 1
    check_size(
        6.0 * (spec.size + n_levels) * (spec.n_features if banded else spec.size),
        f"Newton's method on {spec.size:,} parameters",
        f"Check that y, with {n_levels:,} levels, is not an ID column; or use "
        "solver='lbfgs', with no nominal or scale features.",
    )
    return False


def record_fields(fit: CumulativeFit, target: Target) -> dict[str, Any]:
    """Return the fields of a `LinearOrdinalModel` that a fit determines."""
    spec, solution = fit.problem.spec, fit.solution
    cutpoints, coef, nominal, scale = fit.effects
    intercept = 0.0
    if spec.structure.fixed:
        intercept = float(spec.structure.offset[0] - cutpoints[0])
        cutpoints = spec.structure.offset
    return {
        "link": spec.link.name,
        "structure": spec.structure.name,
        "cutpoints": spread_cutpoints(cutpoints, target.modelled, -np.inf, np.inf),
        "intercept": intercept,
        "coef": coef,
        "nominal_features": spec.nominal,
        "nominal_coef": spread_cutpoints(nominal.T, target.modelled, 0, 0).T,
        "scale_features": spec.scale,
        "scale_coef": scale[: len(spec.scale)],
        "log_scale": float(scale[-1]) if spec.learn_scale else None,
        "offset": spec.offset,
        "few_values": None if fit.root is None else fit.problem.rows.few_values(),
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
