"""The fitter of `MixedModel`: it chooses the groupings to fit, and writes the record."""

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import Block
from .._data.target import Target
from .._linear.fit_ordinal import record_fields
from .._models.effects import Specification
from .._models.mixed import Grouping, MixedModel
from .._optimize.objective import Controls
from .._utils.checks import check_size
from .._utils.types import Array
from .fit_marginal import RandomFit, fit_marginal
from .groups import determines, grouped_rows, why_left_out


def fit_mixed(
    encoded: Block,
    encoding: Encoding,
    target: Target,
    spec: Specification,
    groupings: list[tuple[int, ...]],
    *,
    n_quadrature: int,
    alpha: float,
    controls: Controls,
) -> tuple[MixedModel, Array | None]:
    """Return the fitted model, and the design columns that separate the labels, if any.

    ``encoded.X`` comes from ``encoding.transform``. A grouping is its columns' positions.
    """
    check_size(
        8.0 * spec.size**2,
        f"The Hessian of {spec.size:,} parameters",
        "Check that y is not an ID column, and list columns of many categories in "
        "random_intercepts.",
    )
    block, found = grouped_rows(encoding, encoded, groupings)
    reasons = [why_left_out(groups, block, found[:k]) for k, groups in enumerate(found)]
    fit = fit_marginal(
        block,
        [groups.codes for groups, reason in zip(found, reasons, strict=True) if not reason],
        spec,
        target.totals,
        n_nodes=n_quadrature,
        alpha=alpha,
        controls=controls,
    )
    records, fitted = [], iter(fit.random)
    for k, (keys, codes) in enumerate(found):
        n, sizes = len(keys), np.bincount(codes, block.weights).astype(float)
        own = RandomFit(0.0, np.nan, np.zeros(n), np.zeros(n)) if reasons[k] else next(fitted)
        records.append(
            Grouping(
                columns=groupings[k],
                keys=keys,
                sizes=sizes[:n],
                n_missing=float(sizes[n:].sum()),
                within=tuple(
                    j
                    for j, other in enumerate(found)
                    if j != k and _is_nested(codes, n, other.codes, len(other.keys))
                ),
                sd=own.sd,
                sd_error=own.sd_error,
                effects=own.effects[:n],
                effect_errors=own.effect_errors[:n],
                left_out=reasons[k],
            )
        )
    model = MixedModel(
        encoding=encoding,
        target=target,
        **record_fields(fit.fixed, target),
        alpha=float(alpha),
        l1_ratio=0.0,
        groupings=records,
        n_quadrature=int(n_quadrature),
        supremum_without_groups=fit.supremum_without_groups,
        approximation_error=fit.approximation_error,
        noiseless=fit.noiseless,
    )
    return model, fit.fixed.separated


def _is_nested(inner: Array, n_inner: int, outer: Array, n_outer: int) -> bool:
    """Tell whether each inner group lies in one outer group, among the rows that name both."""
    known = (inner < n_inner) & (outer < n_outer)
    return bool(known.any()) and determines(inner[known], outer[known])
