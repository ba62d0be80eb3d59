"""The time from a user's rows to decisions: encoding a raw table, and predicting."""

import timeit
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OrdinalEncoder

import sklearn_ordinal as so
from sklearn_ordinal._data.survey import fit_encoding

from .common import race, show, simulate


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
        # In turns, and many at a time: a single call is too short to time.
        turns = [[timeit.timeit(partial(f, X[:1]), number=50) for f in calls] for _ in range(15)]
        ours, theirs = np.median(turns, axis=0) / 50
        seconds = race({"": partial(calls[0], X)}, most=3)[""][1]
        rows.append([type(model).__name__, 1e6 * ours, ours / theirs, seconds])
    header = ["", "one row, microseconds", "over LogisticRegression", "100,000 rows, seconds"]
    show("predict_with_reject, 20 columns", header, rows)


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
