"""The fitter of `MixedModel`: it chooses the groupings to fit, and writes the record."""

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import Block
from .._data.target import Target
from .._linear.fit_ordinal import record_fields
from .._linear.sandwich import sandwich_root
from .._models.effects import Specification
from .._models.mixed import Grouping, MixedModel, spreads
from .._optimize.objective import Controls
from .._utils.checks import check_size
from .._utils.types import Array
from .fit_marginal import RandomFit, fit_marginal
from .groups import Slopes, check_slopes, determines, grouped_rows, why_left_out


def fit_mixed(
    encoded: Block,
    encoding: Encoding,
    target: Target,
    spec: Specification,
    groupings: Slopes,
    *,
    n_quadrature: int,
    weight_type: str,
    alpha: float,
    controls: Controls,
) -> tuple[MixedModel, Array | None]:
    """Return the fitted model, and the design columns that separate the labels, if any.

    ``encoded.X`` comes from ``encoding.transform``.
    """
    check_size(
        8.0 * spec.size**2,
        f"The Hessian of {spec.size:,} parameters",
        "Check that y is not an ID column, and list columns of many categories in "
        "random_intercepts.",
    )
    # A row with a sampling weight is one row of its group, whatever the weight.
    sampling = weight_type == "sampling"
    counted = encoded._replace(weights=None) if sampling else encoded
    block, found = grouped_rows(encoding, counted, groupings)
    reasons = [why_left_out(groups, block, found[:k]) for k, groups in enumerate(found)]
    kept = [groups for groups, reason in zip(found, reasons, strict=True) if not reason]
    for groups in kept:
        check_slopes(groups, block, encoding.design_names())
    fit = fit_marginal(
        block._replace(weights=encoded.weights) if sampling else block,
        kept,
        spec,
        target.totals,
        n_nodes=n_quadrature,
        alpha=alpha,
        controls=controls,
        sampling=sampling,
    )
    records, fitted = [], iter(fit.random)
    for k, (columns, (keys, codes, slopes)) in enumerate(zip(groupings, found, strict=True)):
        n, q, sizes = len(keys), 1 + len(slopes), np.bincount(codes, block.weights).astype(float)
        absent = RandomFit(np.zeros((q, q)), None, *np.zeros((2, n, q)))
        own = absent if reasons[k] else next(fitted)
        values, errors = spreads(own.root, own.root_changes)
        shown = np.s_[:n, :] if slopes else np.s_[:n, 0]
        records.append(
            Grouping(
                columns=columns,
                keys=keys,
                sizes=sizes[:n],
                n_missing=float(sizes[n:].sum()),
                within=tuple(
                    j
                    for j, other in enumerate(found)
                    if j != k and _is_nested(codes, n, other.codes, len(other.keys))
                ),
                sd=float(values[0]),
                sd_error=float(errors[0]),
                effects=own.effects[shown],
                effect_errors=own.effect_errors[shown],
                left_out=reasons[k],
                slopes=slopes,
                root=own.root,
                root_changes=own.root_changes,
            )
        )
    model = MixedModel(
        encoding=encoding,
        target=target,
        **record_fields(fit.fixed, target),
        sandwich=sandwich_root(fit.fixed, target, sampling) if sampling and not kept else None,
        n_rows=len(encoded.y),
        alpha=float(alpha),
        l1_ratio=0.0,
        weight_type=weight_type,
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
