"""The likelihood-ratio test between two fits."""

import numpy as np

from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import Grouping, MixedModel, fitted_groupings
from ..._utils.messages import listing
from ..._utils.table import Table
from ..._utils.types import Estimator
from .._estimates.random import at_boundary, count_variances
from .._fit.columns import design_columns, feature_names, plain_name
from .._fit.notes import weight_notes
from .._fit.record import join, linear_ordinal, require_maximum_likelihood, why_no_likelihood
from .._fit.refit import maximum, ratio_test
from .._fit.significance import Result, results_table

# The cutpoints' structures, from the most constrained to the least.
_BY_FREEDOM = ["fixed", "equidistant", "symmetric", "flexible"]


def likelihood_ratio_test(smaller: Estimator, larger: Estimator) -> Table:
    """Test whether a larger model fits better than one nested in it.

    Links, labels and weights are checked to agree. That the smaller model's columns lie
    in the span of the larger's is for the caller to ensure; ``note`` lists those that the
    larger lacks by name. A separated fit counts with the limit that its likelihood approaches.
    Where the larger model adds random effects, the p-value allows for a variance of zero
    being on the boundary.

    Parameters
    ----------
    smaller, larger : estimator
        Unpenalised linear or mixed ordinal models, fitted on the same rows.

    Returns
    -------
    Table
        One row, with the columns ``statistic``, ``df``, ``p`` and ``note``. Class weights
        leave no likelihood to compare, and give NaN.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import likelihood_ratio_test
    >>> X, y = [[x] for x in range(8)], [0, 1, 0, 2, 1, 3, 2, 3]
    >>> even = LinearOrdinalLogitClassifier(cutpoints="equidistant").fit(X, y)
    >>> free = LinearOrdinalLogitClassifier().fit(X, y)
    >>> likelihood_ratio_test(even, free)["df"]
    array([1.])
    """
    small, large = linear_ordinal(smaller), linear_ordinal(larger)
    require_maximum_likelihood(small)
    require_maximum_likelihood(large)
    if problem := _why_other_offset(smaller, larger) or _why_not_nested(small, large):
        raise ValueError(
            f"The first model is not nested in the second: {problem}. Pass the smaller model "
            "first; compare models that are not nested by AIC."
        )
    if reason := why_no_likelihood(small, large):
        result = Result(note=reason)
    else:
        n_variances = count_variances(large) - count_variances(small)
        result = at_boundary(ratio_test(maximum(small), maximum(large)), n_variances)
        if lacking := _lacking_columns(smaller, larger):
            note = f"valid only if the larger model's columns span {listing(lacking)}"
            result = result._replace(note=join(result.note, note))
    return results_table(
        "Likelihood-ratio test", ["larger against smaller"], [result], *weight_notes(large)
    )


def _why_other_offset(smaller: Estimator, larger: Estimator) -> str:
    """Give the reason if the larger model holds a coefficient at 1 that the smaller does not."""
    small, large = (
        None if (j := linear_ordinal(m).offset) is None else plain_name(feature_names(m)[j])
        for m in (smaller, larger)
    )
    named = all(linear_ordinal(model).encoding.names for model in (smaller, larger))
    same = small == large if named else small is not None
    return "" if large is None or same else f"only the second has the offset {large!r}"


def _lacking_columns(smaller: Estimator, larger: Estimator) -> list[str]:
    """Return the smaller model's terms that the larger one does not have by name."""
    small, large = (
        [plain_name(column.term or column.name) for column in design_columns(model)]
        for model in (smaller, larger)
    )
    return [name for name in dict.fromkeys(small) if name not in large]


def _why_not_nested(small: LinearOrdinalModel, large: LinearOrdinalModel) -> str:
    low, high = maximum(small), maximum(large)
    same_levels = small.target.same_levels(large.target)
    if not (same_levels and np.allclose(small.target.totals, large.target.totals)):
        return "they were fitted on different labels or weights"
    if small.link != large.link:
        return f"their links differ, {small.link!r} and {large.link!r}"
    if reason := _why_groups_not_nested(small, large):
        return reason
    if high.n_parameters <= low.n_parameters:
        return f"they have {low.n_parameters} and {high.n_parameters} parameters"
    if (
        _BY_FREEDOM.index(small.structure) > _BY_FREEDOM.index(large.structure)
        and small.spec().structure.size > large.spec().structure.size + large.spec().learn_scale
    ):
        return "the first has the freer cutpoints"
    # The margin allows for the solvers' tolerances, and for rounding in a sum over many rows.
    if low.log_likelihood - high.log_likelihood > 1e-6 + 1e-8 * abs(low.log_likelihood):
        return "the first fits better"
    return ""


def _why_groups_not_nested(small: LinearOrdinalModel, large: LinearOrdinalModel) -> str:
    """Give the reason if the larger model's random effects do not contain the smaller's."""
    unmatched = [_signature(large, each) for each in fitted_groupings(large)]
    for grouping in fitted_groupings(small):
        names, sizes, slopes = _signature(small, grouping)
        # Without names on both sides, sizes and counts have to do.
        same = [o for o in unmatched if o[1] == sizes and (o[0] == names or not (names and o[0]))]
        if not same:
            return f"the second lacks the grouping {grouping.name(small.encoding)!r}"
        other_names, _, other_slopes = same[0]
        if not slopes <= other_slopes if names and other_names else len(slopes) > len(other_slopes):
            return f"the second lacks random slopes of {grouping.name(small.encoding)!r}"
        unmatched.remove(same[0])
    nodes = [each.n_quadrature for each in (small, large) if isinstance(each, MixedModel)]
    if fitted_groupings(small) and nodes[0] != nodes[1]:
        return f"their n_quadrature differ, {nodes[0]} and {nodes[1]}"
    return ""


def _signature(
    fitted: LinearOrdinalModel, grouping: Grouping
) -> tuple[set[str], list[float], set[str]]:
    """Return what identifies a grouping across models: its columns, its sizes and its slopes."""
    names, design = fitted.encoding.names, fitted.encoding.design_names()
    own = {plain_name(names[j]) for j in grouping.columns} if names else set()
    sizes = np.sort(grouping.sizes).astype(np.float32).tolist()
    return own, sizes, {plain_name(design[j]) for j in grouping.slopes}
