"""The time from a user's rows to decisions: encoding a raw table, and predicting, also in ONNX."""

import itertools
import re
import timeit
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import sklearn_ordinal as so
from sklearn_ordinal._data.profile import fit_encoding

from .common import race, show, simulate


def latencies(calls, number=50, turns=15):
    """Time the calls in turns, and many at a time: a single one is too short to time."""
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(turns)]
    return np.median(times, axis=0) / number


def prediction(_):
    X, y = simulate(100_000, 20)
    models = [
        so.LinearOrdinalLogitClassifier(),
        so.LinearAbstainingClassifier(),
        so.OrdinalLogitClassifier(max_epochs=1, early_stopping=False),
        so.AbstainingClassifier(max_epochs=1, early_stopping=False),
    ]
    peer, rows = LogisticRegression().fit(X[:2000], y[:2000]).predict_proba, []
    for model in models:
        calls = [model.fit(X[:2000], y[:2000]).predict_with_reject, peer]
        ours, theirs = latencies([partial(call, X[:1]) for call in calls])
        seconds = race({"": partial(calls[0], X)}, most=3)[""][1]
        rows.append([type(model).__name__, 1e6 * ours, ours / theirs, seconds])
    header = ["", "one row, microseconds", "over LogisticRegression", "100,000 rows, seconds"]
    show("predict_with_reject, 20 columns", header, rows)


def raw_frame(n_rows):
    """Return 14 columns of numbers and 6 of text with 2 to 50 values, and five levels."""
    (numbers, y), rng = simulate(n_rows, 14), np.random.default_rng(0)
    X = pd.DataFrame(numbers).add_prefix("x")
    for size in (2, 3, 5, 10, 20, 50):
        X[f"c{size}"] = rng.choice([f"value {i}" for i in range(size)], n_rows)
    return X, y


def encoded_by_hand(X):
    """Return the peer: scikit-learn's usual Pipeline for a raw frame."""
    steps = (StandardScaler(), list(X)[:14]), (OneHotEncoder(handle_unknown="ignore"), list(X)[14:])
    return make_pipeline(make_column_transformer(*steps), LogisticRegression())


def public_calls(X, y):
    """Fit each kind of model, and return its calls by name."""
    linear = so.LinearOrdinalLogitClassifier().fit(X, y)
    net = so.OrdinalLogitClassifier(max_epochs=1, early_stopping=False).fit(X, y)
    tuned = partial(so.TunedRejectClassifier, coverage=0.5, random_state=0)
    wrapped = tuned(linear).fit(X, y)
    formula = make_pipeline(so.Formula("."), so.LinearOrdinalLogitClassifier()).fit(X, y)
    return {
        "linear: predict": linear.predict,
        "linear: predict_proba": linear.predict_proba,
        "linear: predict_with_reject": linear.predict_with_reject,
        "linear abstaining": so.LinearAbstainingClassifier().fit(X, y).predict_with_reject,
        "net: predict_with_reject": net.predict_with_reject,
        "tuned linear": wrapped.predict_with_reject,
        "explain_decisions": partial(so.explain_decisions, wrapped),
        "tuned, by a column": tuned(linear, by="c3").fit(X, y).predict_with_reject,
        "tuned, with a guard": tuned(linear, novelty="auto").fit(X, y).predict_with_reject,
        "tuned, cv=5": tuned(linear, cv=5).fit(X, y).predict_with_reject,
        "tuned peer": tuned(encoded_by_hand(X)).fit(X, y).predict_with_reject,
        "predict_interval": so.ConformalOrdinalClassifier(linear).fit(X, y).predict_interval,
        "formula": partial(so.predict_with_reject, formula),
    }


def raw_serving(_, only=""):
    """Time each call whose name matches ``only`` in turns with the peer."""
    (X, y), rows = raw_frame(300_000), []
    peer = encoded_by_hand(X).fit(X[:5000], y[:5000]).predict_proba
    for name, call in public_calls(X[:5000], y[:5000]).items():
        if re.search(only, name):
            one = latencies([partial(each, X[:1]) for each in (call, peer)], number=5)
            many = latencies([partial(each, X) for each in (call, peer)], number=1, turns=3)
            rows.append([name, 1e3 * one[0], one[0] / one[1], many[0], many[0] / many[1]])
    header = ["", "one row, ms", "over the peer", "300,000 rows, s", "over the peer"]
    show("A raw frame of 14 numbers and 6 text columns", header, rows)


def onnx_latency(_):
    import lightgbm
    import onnxruntime

    X, y = simulate(5000, 20)
    booster = lightgbm.LGBMClassifier(verbose=-1).fit(X, y).booster_
    # One thread is the best setting of both for one row.
    options, rows = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = 1
    brief = {"max_epochs": 1, "early_stopping": False}
    linear = so.LinearOrdinalLogitClassifier()
    models = {
        "LinearOrdinalLogitClassifier": linear,
        "the same, with a novelty guard": so.TunedRejectClassifier(linear, novelty="auto"),
        "LinearAbstainingClassifier": so.LinearAbstainingClassifier(),
        "OrdinalLogitClassifier": so.OrdinalLogitClassifier(**brief),
        "AbstainingClassifier": so.AbstainingClassifier(**brief),
    }
    for name, model in models.items():
        exported = so.export.to_onnx(model.fit(X, y), X).SerializeToString()
        session = onnxruntime.InferenceSession(exported, options)
        calls = [
            lambda block, session=session: session.run(None, {"X": block}),
            model.predict_with_reject,
            partial(booster.predict, num_threads=1),
        ]
        # Other rows in each call, or the trees' branches would be learnt by the processor.
        streams = [itertools.cycle(X[:, None]) for _ in calls]
        one = latencies([lambda f=f, s=s: f(next(s)) for f, s in zip(calls, streams, strict=True)])
        with threadpool_limits(1):
            many = latencies([partial(call, X[:1000]) for call in calls], number=1)
        error = np.abs(calls[0](X[1:1000])[1] - model.predict_proba(X[1:1000])).max()
        rows.append([name, *(1e6 * one), one[0] / one[2], *(1e3 * many), error])
    who = ["ONNX", "Python", "LightGBM"]
    header = ["", *who, "ONNX over LightGBM", *who, "largest error"]
    show("One row in microseconds, then 1,000 in milliseconds; 20 columns", header, rows)


def text_table(n_rows):
    rng, sizes = np.random.default_rng(0), np.geomspace(2, 5000, 10).astype(int)
    words = np.array([f"value {i}" for i in range(sizes[-1])], dtype=object)
    return pd.DataFrame({f"c{size}": words[rng.integers(size, size=n_rows)] for size in sizes})


def encoding(_):
    rows = []
    for n_rows in (100_000, 1_000_000):
        frame = text_table(n_rows)
        for name, table in (("pandas", frame), ("polars", pl.from_pandas(frame))):
            fits = {"ours": fit_encoding, "peer": OrdinalEncoder().fit_transform}
            found = race({who: partial(fit, table) for who, fit in fits.items()}, most=3)
            ours, theirs = found["ours"][1], found["peer"][1]
            tracemalloc.start()
            fit_encoding(table)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            rows.append([name, f"{n_rows:,}", ours, ours / theirs, peak / frame.size])
    header = ["", "rows", "seconds", "over OrdinalEncoder", "peak bytes a cell"]
    show("Encoding ten text columns of 2 to 5,000 values", header, rows)
