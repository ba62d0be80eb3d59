"""Stores each public estimator with its predictions, in the current format.

Run it for each new format. It adds the files that are missing, and rewrites none.
"""

import copy
import pickle
import warnings
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import sklearn_ordinal as so
from sklearn_ordinal._io.storage import FORMAT
from sklearn_ordinal._selective.rules.guard import Guard

METHODS = [
    "predict",
    "predict_proba",
    "predict_confidence",
    "predict_with_reject",
    "predict_interval",
    "predict_latent",
    "predict_mean",
    "predict_scale",
    "predict_cumulative_proba",
    "predict_bets",
    "predict_unfamiliar",
    "transform",
]
ORDER = ["poor", "fair", "good"]
WIDER = ["awful", "poor", "fair", "fine", "good"]
NET = {"hidden_layer_sizes": (6,), "embedding_size": 2, "n_members": 2, "random_state": 0}


def models():
    """Yield each name, the fitted model, and rows that it takes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = np.array(ORDER)[np.digitize(2 * X[:, 0] - X[:, 1] + rng.logistic(size=600), [-1, 1])]
    frame = pd.DataFrame(X, columns=["age", "dose", "weight"])
    linear, net = so.LinearOrdinalLogitClassifier, so.OrdinalLogitClassifier
    ordinal = linear(order=ORDER)
    body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh())
    on_arrays = {
        "linear_ordinal": linear(
            order=ORDER, link="probit", nominal_features=[1], scale_features=[2]
        ),
        "linear_fixed_cutpoints": linear(order=ORDER, cutpoints=[1, 4]),
        "linear_empty_levels": linear(order=WIDER, nominal_features=[2], class_weight={"poor": 2}),
        "linear_lasso": linear(order=ORDER, cutpoints="equidistant", alpha=0.05, l1_ratio=1),
        "linear_kappa": (kappa := linear(order=ORDER, decision="kappa")),
        "tuned_reject_kappa_folds": so.TunedRejectClassifier(kappa, cv=3, random_state=0),
        "linear_lbfgs": linear(order=ORDER, solver="lbfgs"),
        "linear_abstaining": so.LinearAbstainingClassifier(),
        "linear_abstaining_empty_class": so.LinearAbstainingClassifier(class_weight={"good": 0}),
        "ordinal_net": net(order=ORDER, payoff=2.5, **NET),
        "ordinal_net_reservation": net(order=ORDER, payoff=2, confidence="reservation", **NET),
        "ordinal_net_fixed_cutpoints": net(order=ORDER, cutpoints=[1, 4], learn_scale=False, **NET),
        "ordinal_net_empty_levels": net(order=WIDER, link="cloglog", scale_inputs=False, **NET),
        "ordinal_net_module": net(order=ORDER, module=body, **NET),
        "tuned_reject": so.TunedRejectClassifier(ordinal, coverage=0.6, random_state=0),
        "tuned_reject_per_class": so.TunedRejectClassifier(
            ordinal, coverage=0.6, per_class=True, random_state=0
        ),
        "tuned_reject_frozen_net": so.TunedRejectClassifier(
            FrozenEstimator(so.AbstainingClassifier(**NET).fit(X + 0.01, y)), max_risk=0.3
        ),
        "conformal": so.ConformalOrdinalClassifier(ordinal, random_state=0),
    }
    on_frames = {
        "linear_frame": linear(order=ORDER, nominal_features=["dose"], scale_features=["age"]),
        "abstaining_net_frame": so.AbstainingClassifier(likelihood_weight=0, **NET),
    }
    for rows, chosen in ((X, on_arrays), (frame, on_frames)):
        for name, model in chosen.items():
            yield name, model.fit(rows, y), rows[:8]
    yield "linear_separated", linear(order=ORDER).fit(np.c_[X, y == "good"], y), np.c_[X, X][:8, :4]
    huge = np.vstack([[1e12, 0, 0], X[1:]])
    yield "linear_abstaining_huge_cell", so.LinearAbstainingClassifier().fit(huge, y), huge[:8]
    tokens = rng.integers(5, size=(600, 3))
    table = nn.Sequential(nn.Embedding(5, 2), nn.Flatten())
    by_token = net(order=ORDER, module=table, scale_inputs=False, **NET)
    yield "ordinal_net_module_of_tokens", by_token.fit(tokens, y), tokens[:8]
    yield "abstaining_net", so.AbstainingClassifier(**NET).fit(X, y).partial_fit(X, y), X[:8]
    online = net(order=ORDER, **NET).partial_fit(X[:300], y[:300])
    yield "ordinal_net_mid_partial_fit", online.partial_fit(X[300:], y[300:]), X[:8]
    yield from raw_models(frame, y, rng)


def raw_models(frame, y, rng):
    """Yield the same for tables with text, dates and missing values."""
    n_rows = len(y)
    raw = frame.assign(
        town=rng.choice(["Oslo", "Rome"], n_rows),
        judge=[f"judge {i}" for i in rng.integers(150, size=n_rows)],
        smoker=rng.random(n_rows) < 0.3,
        day=np.datetime64("2024-01-01", "s") + rng.integers(0, 800 * 86_400, n_rows),
    )
    few = raw.drop(columns="judge")
    holey = raw.assign(dose=raw.dose.mask(np.arange(n_rows) % 5 == 0))
    noted = few.assign(note=np.resize(["very good", "not good at all", "good enough"], n_rows))
    wide = (rng.random((n_rows, 260)) < 0.02).astype(np.int8)
    linear = so.LinearOrdinalLogitClassifier(order=ORDER)
    net = so.OrdinalLogitClassifier(order=ORDER, **NET)
    costs = [[0, 1, 2], [3, 0, 1], [6, 3, 0]]
    tuned = so.TunedRejectClassifier(
        linear, coverage=0.6, by="town", per_class=True, novelty="auto", random_state=0
    )
    conformal = so.ConformalOrdinalClassifier(linear, by="town", per_class=True, random_state=0)
    mixed = so.MixedOrdinalClassifier(order=ORDER, random_intercepts=["judge", "town"])
    sloped = so.MixedOrdinalClassifier(
        order=ORDER, random_intercepts="judge", random_slopes={"judge": ["dose"]}, offset="age"
    )
    formula = so.Formula("town * dose + bs(age, df=4) + center(weight)")
    labelled_costs = pd.DataFrame(costs, ORDER, ORDER)
    for name, model, rows in [
        ("linear_raw", clone(linear).set_params(costs=costs, nominal_features=["town"]), few),
        ("linear_monotone", clone(linear).set_params(monotonic_cst={"dose": 1}), few),
        ("linear_learnt_scale", clone(linear).set_params(cutpoints=[1, 4], learn_scale=True), few),
        ("abstaining_net_raw", so.AbstainingClassifier(**NET), holey),
        ("abstaining_net_sparse", so.AbstainingClassifier(**NET), wide),
        ("ordinal_net_monotone", net.set_params(monotonic_cst={"age": 1, "dose": -1}), holey),
        ("abstaining_net_text", so.AbstainingClassifier(text_features="note", **NET), noted),
        ("linear_offset", clone(linear).set_params(offset="age", costs=labelled_costs), few),
        ("mixed", mixed, raw),
        ("mixed_slopes", sloped, raw),
        ("formula", formula, few),
        ("formula_reusing_a_transform", so.Formula("center(age) + I(center(age) ** 2)"), few),
        ("tuned_reject_guarded", tuned, few),
        ("conformal_by_segment", conformal, few),
    ]:
        yield name, model.fit(rows, y), rows[:8]
    yield "monitor", so.RiskMonitor(tuned, max_risk=0.1).update(few, y[::-1]), few[:8]
    controller = so.RiskController(tuned, max_risk=0.3, audit_rate=0.5, random_state=0)
    yield "controller", controller.update(controller.decide(few).ids[:400], y[:400]), few[:60]
    yield from unusual_models(raw, y)
    yield from foreign_models(few, y)
    yield from screening_models(few, y)
    yield from grouped_and_incomplete_models(few, y)


def grouped_and_incomplete_models(table, y):
    """Yield models with groups, weights, private columns or gaps, and one more controller."""
    linear, row = so.LinearOrdinalLogitClassifier(order=ORDER), np.arange(len(y))
    design = {"groups": row // 2, "sample_weight": 1 + row % 3 / 2}
    options = {"unchecked_features": ["age"], "novelty": "auto", "random_state": 0}
    tuned = so.TunedRejectClassifier(linear, max_risk=0.4, cv=0.5, **options)
    far = table[:60].assign(age=1.2 ** row[:60])
    yield "tuned_reject_grouped", tuned.fit(table, y, **design), far
    ranges = so.ConformalOrdinalClassifier(linear, random_state=0)
    yield "conformal_grouped", ranges.fit(table, y, **design), table[:20]

    mail = [f"user{i % 40}@example.org" for i in row]
    private = table.assign(mail=mail, town=["Bath", *table.town[1:]])
    yield "linear_hashed", clone(linear).fit(private, y), private[:20]
    some = make_column_transformer((StandardScaler(), ["age", "dose"]), (OneHotEncoder(), ["town"]))
    dropping = so.TunedRejectClassifier(make_pipeline(some, LogisticRegression()), **options)
    yield "tuned_reject_hashed", dropping.fit(private.assign(town=table.town), y), private[1:20]
    codes = table.assign(code=10**18 + row % 3)
    yield "formula_long_codes", so.Formula("C(code)").fit(codes, y), codes[:8]

    gaps = table[["age", "dose", "town"]]
    gaps = gaps.assign(dose=gaps.dose.mask(row % 5 == 0), town=gaps.town.mask(row % 7 == 0))
    for name, inner in ("", linear), ("_formula", make_pipeline(so.Formula("town * dose"), linear)):
        imputing = so.MultipleImputationClassifier(inner, n_imputations=3, random_state=0)
        yield f"imputation{name}", imputing.fit(gaps, y), gaps[:15]

    X, ranks = np.c_[table[["age", "dose"]], row % 2], pd.Categorical(y, ORDER).codes
    promises = {"max_risk": 0.3, "max_miss": {0: 0.2}, "by": 2, "cv": 0.5, "random_state": 0}
    model = so.TunedRejectClassifier(so.LinearOrdinalLogitClassifier(), **promises).fit(X, ranks)
    controller = so.RiskController(model, audit_rate=0.5, random_state=0)
    controller.decide(X, ids=row)
    controller.update(row[:400], ranks[:400]).cancel(row[400:420]).decide(X[:3], ids=list("abc"))
    yield "controller_promises", controller, X[:60]


def unusual_rows(raw, *, blank):
    """Return rows that are far, new, later or blank, each by degrees."""
    rows, step = raw[:20].reset_index(drop=True), np.arange(20)
    parts = [
        rows.assign(age=1.5**step),
        rows.assign(weight=-2 - step),
        rows.assign(town="Bath", judge="new"),
        rows.assign(day=rows.day + np.timedelta64(150, "D") * step),
    ]
    if blank:
        parts += [raw[:60].assign(age=np.nan), rows.mask(step[:, None] % 8 > np.arange(7))]
    return pd.concat(parts, ignore_index=True)


def unusual_models(raw, y):
    """Yield models with rows on which their rarely used numbers tell."""
    gambler = so.AbstainingClassifier(**NET)
    ordinal = so.OrdinalLogitClassifier(order=ORDER, payoff=2.5, **NET)
    monotone = clone(ordinal).set_params(monotonic_cst={"age": 1, "weight": -1})
    guarded = so.TunedRejectClassifier(gambler, novelty="auto", by="town", random_state=0)
    for name, model in [
        ("abstaining_net", gambler),
        ("ordinal_net", ordinal),
        ("ordinal_net_monotone", monotone),
        ("tuned_reject", guarded),
    ]:
        yield f"{name}_unusual", model.fit(raw, y), unusual_rows(raw, blank=True)
    mixed = so.MixedOrdinalClassifier(order=ORDER, random_intercepts=["judge", "town"])
    yield "mixed_unusual", mixed.fit(raw, y), unusual_rows(raw, blank=False)


def screening_models(table, y):
    """Yield wrappers with promises by label, several folds, or probabilities from elsewhere."""
    linear = so.LinearOrdinalLogitClassifier(order=ORDER)
    promises = {"max_miss": {"poor": 0.1}, "max_risk": {"good": 0.3}, "random_state": 0}
    folds = so.TunedRejectClassifier(linear, cv=3, by="town", novelty="auto", **promises)
    yield "tuned_reject_folds", folds.fit(table, y), table[:60]
    yield "monitor_folds", so.RiskMonitor(folds).update(table, y), table[:8]
    ranges = so.ConformalOrdinalClassifier(linear, cv=3, random_state=0)
    yield "conformal_folds", ranges.fit(table, y), table[:8]
    proba, costs = folds.predict_proba(table), [[0, 1, 2], [3, 0, 1], [6, 3, 0]]
    given = so.TunedRejectClassifier("precomputed", costs=costs, review_cost=0.5, order=ORDER)
    yield "tuned_reject_precomputed", given.fit(proba, y), proba[:60]


def foreign_models(table, y):
    """Yield wrappers around scikit-learn's classifiers."""
    numbers = make_column_transformer((StandardScaler(), ["age", "dose"]))
    plain = make_pipeline(numbers, LogisticRegression())
    cut = make_pipeline(numbers, FixedThresholdClassifier(LogisticRegression(), threshold=0.1))
    tuned, options = so.TunedRejectClassifier, {"order": ORDER, "random_state": 0}
    for name, model, labels in [
        ("tuned_reject", tuned(plain, max_risk=0.1, tolerance=1, **options), y),
        ("tuned_reject_cut_off", tuned(cut, coverage=0.6, random_state=0), y == "good"),
        ("conformal", so.ConformalOrdinalClassifier(plain, **options), y),
    ]:
        yield f"{name}_foreign", model.fit(table, labels), table[:60]


def main():
    warnings.simplefilter("ignore")
    folder = Path(__file__).with_name(f"format_{FORMAT}")
    folder.mkdir(exist_ok=True)
    for name, model, X in models():
        results = {m: getattr(model, m)(X) for m in METHODS if hasattr(model, m)}
        if hasattr(model, "decide"):  # on a copy, since deciding changes it
            results["decide"] = copy.deepcopy(model).decide(X)
            if name == "controller_promises" and not (path := folder / f"{name}.sqlite").exists():
                copy.deepcopy(model).set_params(store=f"sqlite:///{path}").summary()
        elif hasattr(model, "summary"):
            results["summary"] = model.summary()["std_error"]
        if getattr(model, "novelty", None):  # its verdicts alone would hide small changes
            (guard,) = (rule for rule in model._rules if isinstance(rule, Guard))
            results["_guard"] = guard.scores(X)
        results = {name: np.asarray(r) if name == "transform" else r for name, r in results.items()}
        fitted = [a for a in dir(model) if a[0] != "_" and a[-1] == "_" and hasattr(model, a)]
        results |= {a: v for a in fitted if isinstance(v := getattr(model, a), np.ndarray | Real)}
        # As plain columns, since pandas' own pickles do not open in every version of it.
        rows = {c: X[c].to_numpy() for c in X} if isinstance(X, pd.DataFrame) else X
        if not (path := folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps((model, rows, results), protocol=4))


if __name__ == "__main__":
    main()
