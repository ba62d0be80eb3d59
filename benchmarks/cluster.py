"""A fit on Parquet files that are larger than the workers' memory together."""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from sklearn_ordinal import LinearOrdinalLogitClassifier

from .common import show, simulate

N_FILES, ROWS, FEATURES, WORKER_BYTES = 50, 100_000, 50, 900e6


def _write(folder):
    names = [f"x{j}" for j in range(FEATURES)]
    for i in range(N_FILES):
        X, y = simulate(ROWS, FEATURES, seed=i)
        pd.DataFrame(X, columns=names).assign(y=y).to_parquet(
            folder / f"{i:03}.parquet", use_dictionary=False
        )
    return names


def run(_):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        names = _write(folder)
        size = sum(path.stat().st_size for path in folder.iterdir())
        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        with (
            LocalCluster(memory_limit=WORKER_BYTES, **options) as cluster,
            Client(cluster),
        ):
            frame, start = dd.read_parquet(folder), time.perf_counter()
            model = LinearOrdinalLogitClassifier().fit(frame[names], frame.y)
            seconds = time.perf_counter() - start
        whole = pd.read_parquet(folder)
    difference = np.abs(
        model.coef_ - LinearOrdinalLogitClassifier().fit(whole[names], whole.y).coef_
    ).max()
    header = [
        "rows",
        "Parquet GB",
        "workers' GB",
        "seconds",
        "iterations",
        "largest difference from the fit in memory",
    ]
    show(
        "Two Dask workers",
        header,
        [
            [
                f"{len(whole):,}",
                size / 1e9,
                2 * WORKER_BYTES / 1e9,
                seconds,
                model.n_iter_,
                difference,
            ]
        ],
    )
