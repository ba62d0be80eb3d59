"""How close inference comes to R, how often its tests err, and its cost with many levels."""

import warnings
from collections import defaultdict

import numpy as np

from sklearn_ordinal import LinearOrdinalLogitClassifier, inference
from tests.inference.designs import CLASS_WEIGHTS, CLUSTERS, clustered, imbalanced
from tests.inference.tables import R, fit, our_contrasts, our_means, same_terms

from .common import best_time, show, simulate

DRAWS = 400


def differences():
    """Yield R's name for a result, our values and R's."""
    tests = {"drop1": "term_tests", "nominal_test": "nominal_test", "scale_test": "scale_test"}
    for case in R["fits"].values():
        fitted = fit(case)
        table = inference.summary(fitted.model)
        slopes = table["kind"] != "cutpoint"
        yield "clm: estimates", table["estimate"][slopes], case["estimates"]
        yield "clm: errors", table["std_error"][slopes], case["errors"]
        for name, ours in tests.items():
            rows = same_terms(fitted.call(getattr(inference, ours)), case[name])
            yield from ((name, rows[column], case[name][column]) for column in ("statistic", "p"))
        ends = fitted.call(inference.profile_intervals)
        yield "confint", np.column_stack([ends["lower"], ends["upper"]]), case["confint"]
    for name, ours in {"means": our_means, "contrasts": our_contrasts}.items():
        for case in R[name]:
            table = ours(case)
            for column in ("estimate", "std_error", "p", "lower", "upper"):
                theirs = {"estimate": "estimates", "std_error": "errors"}.get(column, column)
                if theirs in case:
                    yield f"emmeans: {name}", table[column], case[theirs]


def cluster_p_values(design, seed):
    X, y, groups = clustered(design, seed)
    model = LinearOrdinalLogitClassifier().fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        usual, ours = (
            inference.robust_covariance(model, X, y, groups=groups, jackknife=jackknife)
            for jackknife in (False, "auto")
        )
    # As a plain array, a covariance is referred to the normal distribution.
    return [model.summary(covariance=each)["p"][-2] for each in (None, np.array(usual), ours)]


def weighted_p_values(weights, seed):
    X, y = imbalanced(seed)
    model = LinearOrdinalLogitClassifier(class_weight=weights).fit(X, y)
    factors = len(y) / (4 * np.bincount(y)) if weights == "balanced" else [*weights.values()]
    counted = LinearOrdinalLogitClassifier(weight_type="counts").fit(X, y, np.array(factors)[y])
    return [each.summary()["p"][-1] for each in (counted, model)]


def cost_of_many_levels(n_rows, n_features):
    """Return the fit's milliseconds at 500 levels, and each function's time in fits."""
    X, y = simulate(n_rows, n_features, 500)
    model, seconds = best_time(lambda: LinearOrdinalLogitClassifier().fit(X, y), 0.2)
    calls = [
        lambda: inference.robust_covariance(model, X, y),
        lambda: inference.robust_covariance(
            model, X, y, groups=np.arange(n_rows) % 20, jackknife=True
        ),
        lambda: inference.marginal_effects(model, X),
        lambda: inference.marginal_effects(model, X, scale="mean"),
        lambda: inference.scale_test(model, X, y),
    ]
    return [1000 * seconds, *(round(best_time(call, 1.0)[1] / seconds) for call in calls)]


def run(data):
    header = ["Rows", "Columns", "Fit, ms", "Sandwich", "Jackknife", "Effects", "On mean", "Scale"]
    shapes = [(2000, 3), (5000, 5), (5000, 20), (20_000, 5)]
    show("500 levels", header, [[*shape, *cost_of_many_levels(*shape)] for shape in shapes])

    largest = defaultdict(float)
    for name, ours, theirs in differences():
        largest[name] = np.maximum(largest[name], np.abs(np.subtract(ours, theirs)).max())
    show("Largest absolute difference from R", ["Result", "Difference"], largest.items())

    def rates(function, setting):
        return np.mean([np.less(function(setting, seed), 0.05) for seed in range(DRAWS)], axis=0)

    rows = [[design, *rates(cluster_p_values, design)] for design in CLUSTERS]
    show("False findings at 5%", ["Clusters", "Ignored", "Usual sandwich", "Ours"], rows)
    rows = [[name, *rates(weighted_p_values, weights)] for name, weights in CLASS_WEIGHTS.items()]
    show("False findings at 5%", ["Class weights", "As counts", "Ours"], rows)
