"""The guard, segments, costs and the monitor, as they would be used."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_ordinal import (
    ConformalOrdinalClassifier,
    LinearOrdinalLogitClassifier,
    RiskMonitor,
    TunedRejectClassifier,
)
from sklearn_ordinal.metrics import mean_cost

from . import tables
from .common import show

COVERAGE = 0.8
# The column of the loans whose values are the segments.
BY = "verified_income"


def _encoder():
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=20)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (categories, make_column_selector(dtype_exclude=["number", "datetime"])),
        (numbers, make_column_selector(dtype_include="number")),
    )


def _nonsense(X, rng):
    """Return four kinds of made-up rows, each from the real rows X."""
    numbers = X.select_dtypes("number").columns
    X = X.astype(dict.fromkeys(numbers, float)).reset_index(drop=True)
    scaled, one_cell, noise = X.copy(), X.copy(), X.copy()
    scaled[numbers] *= 100
    chosen = rng.integers(len(numbers), size=(len(X), 1)) == np.arange(len(numbers))
    one_cell[numbers] = X[numbers].mask(chosen, 999_999)
    for name, column in X.items():
        if name in numbers:
            noise[name] = column.min() + (column.max() - column.min()) * rng.random(len(X))
        else:
            noise[name] = (
                column.drop_duplicates().sample(len(X), replace=True, random_state=rng).array
            )
    shuffled = X.apply(
        lambda column: column.sample(frac=1, random_state=rng).reset_index(drop=True)
    )
    return {"times 100": scaled, "one cell": one_cell, "noise": noise, "shuffled": shuffled}


def _taught(data, fakes, rng):
    """Return the share of shuffled rows that pass trees taught on such rows, at the same 1%."""
    # Resampled, since trees find no first split where the margins are exactly equal.
    resampled = data.X.sample(frac=1, replace=True, random_state=rng)
    both = pd.concat([data.X, _nonsense(resampled, rng)["shuffled"]])
    trees = make_pipeline(_encoder(), HistGradientBoostingClassifier(max_iter=50, max_bins=32))
    trees.fit(both, np.repeat([1, 0], len(data.X)))
    bar = np.quantile(trees.decision_function(data.X_test), 0.01)
    return np.mean(trees.decision_function(fakes) >= bar)


def _guard_split(folder, name, seed):
    data, rng = tables.split(folder, name, seed, tables.as_frames), np.random.default_rng(seed)
    inner = make_pipeline(_encoder(), LogisticRegression(tol=1e-3))
    rows, found = {"real": data.X_test} | _nonsense(data.X_test, rng), {}
    for novelty in (None, "auto"):
        model = TunedRejectClassifier(inner, coverage=COVERAGE, novelty=novelty, random_state=seed)
        model.fit(data.X, data.y)
        for kind, X in rows.items():
            found[novelty or "none", kind] = 1 - model.predict_with_reject(X).rejected.mean()
    found["auto", "real, unfamiliar"] = model.predict_unfamiliar(data.X_test).mean()
    found["trees", "shuffled"] = _taught(data, rows["shuffled"], rng) if seed == 0 else np.nan
    return found


def guard(folder):
    """The share of each kind of row that a logistic regression answers, by its guard."""
    found = {}
    with warnings.catch_warnings(action="ignore"):  # small tables cannot resolve 1%
        for name in tables.index(folder, "nominal"):
            splits = [_guard_split(folder, name, seed) for seed in tables.seeds(folder, name)]
            found[name] = pd.DataFrame(splits).mean()
    found = pd.DataFrame(found).T
    found.loc["median"] = found.median()
    header = [": ".join(column) for column in found]
    show(f"Answered at coverage {COVERAGE}", ["table", *header], found.round(3).itertuples())


def _loans(folder):
    """Return a model fitted on 3,000 loans, and the other 7,000."""
    frame = tables.read(folder, "loans").drop(columns="emp_title")
    train, rest = train_test_split(frame, train_size=3000, stratify=frame.target, random_state=0)
    model = make_pipeline(_encoder(), LinearOrdinalLogitClassifier(alpha=1e-3, tolerance=1))
    model.fit(train.drop(columns="target"), train.target)
    return model, rest.drop(columns="target"), rest.target.to_numpy()


def segments(folder, n_draws=50):
    """Calibrate on draws from the 7,000 loans, which then stand for the population."""
    model, X, y = _loans(folder)
    frozen, rng, segment = FrozenEstimator(model), np.random.default_rng(0), X[BY].to_numpy()
    wrong, risks, ranges = np.abs(model.predict(X) - y) > 1, [], []
    for _ in range(n_draws):
        # The draws are independent, though a loan may be drawn twice.
        at, independent = rng.integers(len(y), size=5000), np.arange(5000)
        for by in (None, BY):
            tuned = TunedRejectClassifier(frozen, max_risk=0.12, tolerance=1, by=by)
            with warnings.catch_warnings(action="ignore"):
                tuned.fit(X.iloc[at], y[at], groups=independent)
            answered = ~tuned.predict_with_reject(X).rejected
            risk = pd.Series(wrong[answered]).groupby(segment[answered]).mean()
            coverage = pd.Series(answered).groupby(segment).mean().add_prefix("coverage ")
            failed = {"by": str(by), "failed": (risk > 0.12).any()}
            risks.append(failed | dict(risk.add_prefix("risk ")) | dict(coverage))
        for options in ({}, {"per_class": True}, {"by": BY}):
            conformal = ConformalOrdinalClassifier(frozen, **options)
            conformal.fit(X.iloc[at], y[at], groups=independent)
            with warnings.catch_warnings(action="ignore"):
                low, high = conformal.predict_interval(X).T
            covered = pd.Series((low <= y) & (y <= high))
            rates = covered.groupby(y).mean().add_prefix("grade "), covered.groupby(segment).mean()
            width = {"by": str(options), "labels": np.mean(high - low + 1)}
            ranges.append(width | dict(pd.concat(rates)))
    for title, rows in {"max_risk=0.12, tolerance=1": risks, "Ranges at 0.9": ranges}.items():
        means = pd.DataFrame(rows).groupby("by", sort=False).mean()
        show(f"loans: {title}", ["options", *means], means.round(3).itertuples())


def costs(folder):
    """Calling a loan safer than it is costs 3 a grade, and the other way 1."""
    model, X, y = _loans(folder)
    shortfall = np.subtract.outer(model.classes_, model.classes_)
    table = np.where(shortfall > 0, 3 * shortfall, -shortfall)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    how = {"costs": table, "order": model.classes_}
    rows = [["predict", mean_cost(y_test, model.predict(X_test), **how), 1.0]]
    model[-1].set_params(costs=table, confidence="cost")
    rows.append(["costs", mean_cost(y_test, model.predict(X_test), **how), 1.0])
    tuned = TunedRejectClassifier(FrozenEstimator(model), review_cost=1.2).fit(X, y)
    labels, rejected = tuned.predict_with_reject(X_test)
    cost = mean_cost(y_test, labels, rejected=rejected, review_cost=1.2, **how)
    rows.append(["costs, review_cost=1.2", cost, 1 - rejected.mean()])
    show("loans: cost of a row", ["decision", "cost", "coverage"], rows)


def monitor(_, n_streams=200):
    """Streams of answers whose true risk is known, against a promise of 2%."""
    always_zero = DummyClassifier().fit([[0]] * 3, [0, 0, 1])
    rng, rows = np.random.default_rng(0), []
    for before, risk, length in [
        (0, 0.02, 50_000),
        (0, 0.04, 10_000),
        (10_000, 0.03, 20_000),
        (10_000, 0.04, 10_000),
        (10_000, 0.08, 10_000),
        (50_000, 0.04, 10_000),
    ]:
        chance, delays = np.repeat([0.015, risk], [before, length]), []
        for _ in range(n_streams):
            y = (rng.random(len(chance)) < chance) * 1
            at = RiskMonitor(always_zero, max_risk=0.02).update(np.zeros((len(y), 1)), y).alarm_at_
            delays.append(np.inf if at is None else at - before)
        rows.append([before, risk, length, np.isfinite(delays).mean(), np.median(delays)])
    header = ["answers at 1.5%", "then risk", "for", "alarms", "median delay"]
    show(f"{n_streams} streams each, delta = 0.05", header, rows)
