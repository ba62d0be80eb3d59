"""What a reader must know about a model's estimates, row by row and as a whole."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..._linear.sandwich import class_weighted
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel, fitted_groupings
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator
from .columns import TracedColumn, design_columns, learnt_levels, leaves, rescales
from .covariance import ON_BOUND, why_invalid, why_no_covariance
from .pooling import Fit
from .record import estimated_effects, join, linear_ordinal, wholly_penalised
from .refit import CROSSING, NOTABLE_GAIN


def row_notes(model: Estimator, troubles: Array) -> Array:
    """Return each effect's note. ``troubles`` are the reasons from `effect_errors`."""
    fitted = linear_ordinal(model)
    spec, at = fitted.spec(free_cutpoints=True), fitted.spec().positions()
    lasso = fitted.alpha * fitted.l1_ratio > 0
    aliased = fitted.aliased
    aliased = spec.for_columns(aliased, aliased[spec.nominal], aliased[spec.scale])
    notes = np.where(aliased | (not lasso), "aliased", "shrunk to 0").astype(object)
    notes[fitted.on_bound] = ON_BOUND
    notes[at.coef[spec.nominal]] = "see nominal"
    if fitted.offset is not None:
        notes[at.coef[fitted.offset]] = "offset: held at 1"

    units = np.array([_unit_note(column) for column in design_columns(model)], dtype=object)
    unit_notes = np.full(spec.size, "", dtype=object)
    unit_notes[at.coef], unit_notes[at.nominal] = units, units[spec.nominal]
    unit_notes[at.scale[: len(spec.scale)]] = units[spec.scale]
    for place in np.flatnonzero(estimated_effects(fitted)):
        notes[place] = join(troubles[place], unit_notes[place])
    return notes


def _unit_note(column: TracedColumn) -> str:
    if column.days:
        return "per day"
    if np.isnan(column.unit):
        return "on a transformed scale"
    return "" if column.unit == 1 else f"scaled: per {column.unit:.4g} units"


def common_note(fit: Fit) -> str:
    """Return the short caveat that holds for every test and interval of a model."""
    fitted, invalid = fit.fitted, why_invalid(fit.fitted, fit.covariance)
    return join(
        invalid,
        "no standard errors" if fit.covariance is None and why_no_covariance(fitted) else "",
        "" if fitted.converged else "not converged",
        "penalised: biased toward 0" if fitted.alpha else "",
        "class-weighted" if class_weighted(fitted.target) and not invalid else "",
        CROSSING if fitted.crossing_gain > NOTABLE_GAIN else "",
        "assumes a noise scale of 1" if _fixed_scale(fitted) else "",
    )


def _fixed_scale(fitted: LinearOrdinalModel) -> bool:
    # With one cutpoint there is no second to measure the scale against.
    return fitted.structure == "fixed" and fitted.log_scale is None and len(fitted.cutpoints) > 1


def footnotes(model: Estimator, covariance: ArrayLike | None) -> list[str]:
    """Return the caveats in full."""
    fitted = linear_ordinal(model)
    notes, mixed = _covariance_notes(fitted, covariance), isinstance(fitted, MixedModel)
    if wholly_penalised(fitted):
        notes.append(
            "The labels are separated, and a ridge penalty on every column made the estimates "
            "finite. They and their errors reflect that choice, so there are no tests."
        )
    elif fitted.separated:
        notes.append(
            "The labels are separated. The estimates marked 'diverges' are infinite in truth, "
            "and only their signs mean anything: use term_tests and profile_intervals for them. "
            "The others are valid."
        )
    if fitted.alpha:
        notes.append(
            "Penalised fit: estimates are biased toward 0. Errors come from the penalised "
            "curvature, as a posterior's would, and ignore any selection by the lasso. "
            "Intervals, p-values, AIC and BIC lack their usual meaning."
        )
    if fitted.crossing_gain > NOTABLE_GAIN:
        notes.append(
            "The nominal effects give some training rows negative probabilities, which adds "
            f"{fitted.crossing_gain:.3g} to the log-likelihood and biases estimates and AIC. Merge "
            "rare levels, or use fewer nominal_features."
        )
    notes += bound_notes(fitted) + missing_level_notes(with_missing_level(model))
    if fitted.structure == "fixed":
        notes.append(
            f"The cutpoints shown are the fixed ones less the intercept, "
            f"{fitted.intercept:.4g}, whose error they share."
        )
    if _fixed_scale(fitted):
        notes.append(
            "Fixed cutpoints also fix the noise's scale at 1, and every error assumes so. Unless "
            f"that is known, fit with {'free cutpoints' if mixed else 'learn_scale=True'}."
        )
    if scalers := {type(step).__name__ for step in leaves(model) if rescales(step)}:
        tool = "marginal_means(at=...)" if mixed else "marginal_effects"
        notes.append(
            f"{' and '.join(sorted(scalers))} changed the units: estimates and odds ratios are per "
            f"unit of the scaled columns. {tool} works in those of X."
        )
    return notes


def _covariance_notes(fitted: LinearOrdinalModel, covariance: ArrayLike | None) -> list[str]:
    notes = []
    if covariance is not None:
        notes.append("Standard errors come from the covariance that was passed.")
    elif reason := why_no_covariance(fitted):
        notes.append(reason)
    if (df := getattr(covariance, "df", None)) is not None and np.isfinite(df).any():
        ends = (f"{end:.3g}" if end < 1e3 else f"{end:,.0f}" for end in (df.min(), df.max()))
        span = " to ".join(dict.fromkeys(ends))
        notes.append(
            f"Rows are clustered or stratified, so z is referred to a t distribution, on {span} "
            "degrees of freedom."
        )
    if class_weighted(fitted.target):
        notes.append(
            "Class weights change what is estimated, and leave no likelihood for AIC or BIC."
        )
        if covariance is None and fitted.sandwich is not None and fitted.band is None:
            notes.append("Standard errors are sandwich ones, which allow for the weights.")
    return notes + weight_notes(fitted, covariance)


def bound_notes(fitted: LinearOrdinalModel) -> list[str]:
    """Return the caveat of any Wald error beside an estimate that sits on its bound."""
    note = (
        "monotonic_cst holds some estimates on their bound, 0. They have no Wald test, and the "
        "other errors take them as known: see profile_intervals."
    )
    return [note] if fitted.on_bound.any() else []


def weight_notes(fitted: LinearOrdinalModel, covariance: ArrayLike | None = None) -> list[str]:
    """Say how ``sample_weight`` was read."""
    target = fitted.target
    counts = target.totals / (1 if target.factors is None else target.factors[target.modelled])
    if fitted.weight_type == "counts" and np.isclose(fitted.n_rows or counts.sum(), counts.sum()):
        return []
    if covariance is not None and not hasattr(covariance, "df"):
        return ["The covariance that was passed decides how the weights count."]
    # With clusters or strata, `robust_covariance` reads any weights as sampling weights.
    if getattr(covariance, "df", None) is not None:
        return ["The weights were read as sampling weights, of which only the ratios matter."]
    if fitted.weight_type == "sampling":
        return [
            "The weights were read as sampling weights, of which only the ratios matter. Errors "
            "are design-based. Likelihood ratios and Brant's test are approximate: they count "
            f"an effective size of {target.totals.sum() / fitted.design_effect:,.0f} rows."
        ]
    return [
        f"The weights were read as counts (frequencies): {fitted.n_rows:,} rows stand for "
        f"{counts.sum():,.0f}. For a survey's, fit with weight_type='sampling'."
    ]


def with_missing_level(model: Estimator) -> list[str]:
    """Return the columns whose missing values the model takes for a category."""
    return [name for name, levels in learnt_levels(model).items() if None in levels]


def missing_level_notes(names: Sequence[Hashable]) -> list[str]:
    """Return the caveat of a table that the missing values of these columns enter as a level."""
    note = (
        f"In {listing(names)}, the missing values count as a level like any other, (missing). "
        "That leaves their confounding in the other estimates: wrap the whole model, with any "
        "Formula or encoder, in MultipleImputationClassifier, or drop those rows."
    )
    return [note] if names else []


def probability_notes(fitted: LinearOrdinalModel, population: bool) -> list[str]:
    """Return the footnote on the population that a table's probabilities are averaged over."""
    if class_weighted(fitted.target):
        return ["Class weights make these the probabilities of a reweighted population."]
    if not fitted_groupings(fitted):
        return []
    if population:
        return ["Population-averaged: the random effects are integrated out."]
    return [
        "For a typical group, whose random effects are 0. population=True averages over groups."
    ]
