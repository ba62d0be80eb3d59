"""The fitter of `MixedModel`: it chooses the groupings to fit, and writes the record."""

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import Block
from .._data.target import Target
from .._linear.fit_ordinal import record_fields
from .._linear.sandwich import sandwich_root
from .._models.effects import Specification
from .._models.mixed import Grouping, MixedModel, spreads
from .._utils.checks import check_size
from .._utils.types import Array
from .fit_marginal import Method, RandomFit, fit_marginal
from .groups import Numbered, Slopes, check_slopes, determines, grouped_rows, why_left_out


def fit_mixed(
    encoded: Block,
    encoding: Encoding,
    target: Target,
    spec: Specification,
    groupings: Slopes,
    method: Method,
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
    block, found = grouped_rows(encoding, encoded, groupings, method.weight_type)
    reasons = [why_left_out(groups, block, found[:k]) for k, groups in enumerate(found)]
    kept = [groups for groups, reason in zip(found, reasons, strict=True) if not reason]
    for groups in kept:
        check_slopes(groups, block, encoding.design_names())
    fit = fit_marginal(block, kept, spec, target.totals, method)
    # A row with a sampling weight is one row of its group, whatever the weight.
    sampling = method.weight_type == "sampling"
    counts, records, fitted = None if sampling else block.weights, [], iter(fit.random)
    for columns, groups, reason in zip(groupings, found, reasons, strict=True):
        n, q = len(groups.keys), 1 + len(groups.slopes)
        own = RandomFit(np.zeros((q, q)), None, *np.zeros((2, n, q))) if reason else next(fitted)
        values, errors = spreads(own.root, own.root_changes)
        sizes = np.bincount(groups.codes, counts).astype(float)
        shown = np.s_[:n, :] if groups.slopes else np.s_[:n, 0]
        record = Grouping(
            columns=columns,
            keys=groups.keys,
            sizes=sizes[:n],
            n_missing=float(sizes[n:].sum()),
            within=tuple(j for j, other in enumerate(found) if _is_nested(groups, other)),
            sd=float(values[0]),
            sd_error=float(errors[0]),
            effects=own.effects[shown],
            effect_errors=own.effect_errors[shown],
            left_out=reason,
            slopes=groups.slopes,
            root=own.root,
            root_changes=own.root_changes,
        )
        records.append(record)
    model = MixedModel(
        encoding=encoding,
        target=target,
        **record_fields(fit.fixed, target),
        sandwich=sandwich_root(fit.fixed, target, sampling) if sampling and not kept else None,
        n_rows=len(encoded.y),
        alpha=float(method.alpha),
        l1_ratio=0.0,
        weight_type=method.weight_type,
        groupings=records,
        n_quadrature=int(method.n_quadrature),
        supremum_without_groups=fit.supremum_without_groups,
        approximation_error=fit.approximation_error,
        noiseless=fit.noiseless,
    )
    return model, fit.fixed.separated


def _is_nested(inner: Numbered, outer: Numbered) -> bool:
    """Tell whether each inner group lies in one outer group, among the rows that name both."""
    known = (inner.codes < len(inner.keys)) & (outer.codes < len(outer.keys))
    comparable = inner is not outer and bool(known.any())
    return comparable and determines(inner.codes[known], outer.codes[known])
