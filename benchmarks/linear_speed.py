"""Whole ``fit`` against whole ``fit``, with the log-likelihood that each reaches."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from threadpoolctl import ThreadpoolController

from sklearn_ordinal import LinearAbstainingClassifier, LinearOrdinalLogitClassifier, _kernel

from .common import best_time, log_likelihood, race, show, simulate

SIZES = [(1000, 10), (100_000, 50), (1_000_000, 50)]
# Peers that would take minutes on more rows than this are left out.
SLOW_PEER_ROWS = {"statsmodels": 10_000}


def rounds(functions, count=5, budget=0.3):
    """Return each function's median time in each round, in which they take turns."""
    medians = {name: [] for name in functions}
    for _ in range(count):
        for name, function in functions.items():
            time.sleep(0.2)  # the last one's BLAS threads are still spinning
            times = []
            while sum(times) < budget:
                start = time.perf_counter()
                function()
                times.append(time.perf_counter() - start)
            medians[name].append(np.median(times))
    return {name: np.array(found) for name, found in medians.items()}


def spread(values):
    return f"{np.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def _fit(X, y, weights=None, **settings):
    return LinearOrdinalLogitClassifier(**settings).fit(X, y, weights)


def against_the_fastest(n_rows, n_features, link):
    """skordinal, on all threads and on one, which can be its quicker setting."""
    from skordinal.classifiers import POM

    X, y = simulate(n_rows, n_features)
    peer = partial(POM(link=link).fit, X, y)
    fits = {
        "ours": partial(_fit, X, y, link=link),
        "skordinal": peer,
        "skordinal, one thread": ThreadpoolController().wrap(limits=1)(peer),
        "X'X": lambda: X.T @ X,
    }
    times = rounds(fits, 3 if n_rows > 1e5 else 5)
    rows = [(name, spread(found), spread(found / times["ours"])) for name, found in times.items()]
    show(f"{n_rows:,} x {n_features}, {link}", ["", "seconds", "times ours"], rows)


def other_inputs(n_rows, n_features):
    X, y = simulate(n_rows, n_features)
    frame = pd.DataFrame(X).add_prefix("x")
    apart = pd.concat([frame[name].copy() for name in frame], axis=1)
    fits = {
        "C order": partial(_fit, X, y),
        "Fortran order": partial(_fit, np.asfortranarray(X), y),
        "float32": partial(_fit, X.astype(np.float32), y),
        "pandas, one block": partial(_fit, frame, pd.Series(y)),
        "pandas, columns apart": partial(_fit, apart, pd.Series(y)),
        "sample_weight": partial(_fit, X, y, np.random.default_rng(0).uniform(0.5, 2, n_rows)),
        "class_weight": partial(_fit, X, y, class_weight={0: 3}),
        "cloglog": partial(_fit, X, y, link="cloglog"),
        "without the kernel": mock.patch.object(_kernel, "passes", None)(partial(_fit, X, y)),
    }
    times = rounds(fits)
    rows = [(name, spread(found / times["C order"])) for name, found in times.items()]
    show(f"Other inputs, {n_rows:,} x {n_features}", ["", "over C order"], rows)


def first_fit():
    """A new process, against one that imports only what any scikit-learn estimator must."""
    table = "import numpy as np; X = np.random.rand(1000, 10); y = np.arange(1000) % 5; "
    programs = {
        "import sklearn.base": "import sklearn.base",
        "ours": "import sklearn_ordinal as so; so.LinearOrdinalLogitClassifier().fit(X, y)",
        "skordinal": "from skordinal.classifiers import POM; POM().fit(X, y)",
    }
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, which a checkout may lack.
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        runs = {
            name: partial(subprocess.run, [sys.executable, "-c", table + code], check=True, env=env)
            for name, code in programs.items()
        }
        rounds(runs, 1)
        rows = [(name, spread(found)) for name, found in rounds(runs).items()]
    show("The first fit in a new process, with imports", ["", "seconds"], rows)


def _python_fits(X, y):
    """Yield each name, a function that fits, and one from its result to probabilities."""
    import mord
    from skordinal.classifiers import POM
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    def proba(model):
        return model.predict_proba(X)

    yield "ours", lambda: LinearOrdinalLogitClassifier().fit(X, y), proba
    yield "skordinal POM", lambda: POM().fit(X, y), proba
    yield "mord LogisticAT", lambda: mord.LogisticAT(alpha=0).fit(X, y), proba
    yield (
        "statsmodels",
        lambda: OrderedModel(y, X, distr="logit").fit(method="lbfgs", maxiter=1000, disp=False),
        lambda result: result.predict(X),
    )


def _r_fits(X, y, names):
    """Return name, seconds and log-likelihood for the R peers that are installed."""
    if not shutil.which("Rscript"):
        print("Rscript is not on PATH, so R's peers are left out.")
        return []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.bin"
        np.column_stack([X, y]).T.tofile(path)
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, path, *map(str, X.shape), *names]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [
        (name, float(taken), float(value))
        for name, taken, value in map(str.split, lines.splitlines())
    ]


def _compare(title, results):
    ours = results[0]
    rows = [(name, taken, taken / ours[1], f"{value:.4f}") for name, taken, value in results]
    show(title, ["", "seconds", "times ours", "log-likelihood"], rows)


def against_peers(n_rows, n_features):
    X, y = simulate(n_rows, n_features)
    peers = [peer for peer in _python_fits(X, y) if n_rows <= SLOW_PEER_ROWS.get(peer[0], np.inf)]
    with warnings.catch_warnings(action="ignore"):
        found = race({name: fit for name, fit, _ in peers}, budget=3, most=10)
    results = [
        (name, found[name][1], log_likelihood(proba(found[name][0]), y)) for name, _, proba in peers
    ]
    _compare(f"{n_rows:,} x {n_features}", results + _r_fits(X, y, ["clm", "orm"]))


def many_levels():
    X, y = simulate(100_000, 20, n_levels=100_000)
    model, seconds = best_time(lambda: LinearOrdinalLogitClassifier(decision="median").fit(X, y))
    _compare(
        "100,000 x 20, 100,000 levels",
        [("ours", seconds, model.log_likelihood_), *_r_fits(X, y, ["orm"])],
    )
    rows = [
        (f.__name__, best_time(partial(f, X), 1)[1], _peak(partial(f, X)) / 1e6)
        for f in (model.predict, model.predict_interval)
    ]
    show("Predicting those rows, decision='median'", ["", "seconds", "peak MB"], rows)


def _peak(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling():
    X, y = simulate(1_000_000, 50)
    rows, before = [], np.nan
    for n in (10_000, 100_000, 1_000_000):
        seconds = best_time(partial(LinearOrdinalLogitClassifier().fit, X[:n], y[:n]))[1]
        rows.append((f"{n:,}", seconds, seconds / before))
        before = seconds
    show(
        "Ten times the rows, 50 features",
        ["rows", "seconds", "times the line above"],
        rows,
    )
    rows = [
        (
            str(Z.dtype),
            _peak(partial(LinearOrdinalLogitClassifier().fit, Z, y)) / Z.nbytes,
        )
        for Z in (X, X.astype(np.float32))
    ]
    show("Extra memory at 1,000,000 x 50", ["X", "share of X"], rows)


def sparse_table(n_rows=200_000, n_features=50_000, per_row=50):
    rng = np.random.default_rng(0)
    size = n_rows * per_row
    columns = rng.integers(n_features, size=size, dtype=np.int32)
    X = sparse.csr_array(
        (
            rng.normal(size=size),
            columns,
            np.arange(0, size + 1, per_row, dtype=np.int32),
        )
    )
    X.sum_duplicates()
    latent = X @ rng.normal(scale=2 / np.sqrt(per_row), size=n_features) + rng.logistic(size=n_rows)
    return X, np.argsort(np.argsort(latent)) * 5 // n_rows


def against_logistic():
    X, y = sparse_table()
    # The same penalty: C = 1 is alpha = 1 / rows.
    pairs = [
        (
            "sparse 200,000 x 50,000; binary",
            LinearOrdinalLogitClassifier(alpha=1 / len(y)),
            X,
            y,
            y >= 2,
        )
    ]
    X, y = simulate(100_000, 50)
    pairs.append(("abstaining 100,000 x 50; multinomial", LinearAbstainingClassifier(), X, y, y))
    rows = []
    for name, model, X, y, peer_y in pairs:
        peer = LogisticRegression(max_iter=1000)
        fits = {"ours": partial(model.fit, X, y), "all": partial(peer.fit, X, peer_y)}
        times = rounds(fits | {"one": ThreadpoolController().wrap(limits=1)(fits["all"])}, 3)
        ours, theirs = times["ours"], min(times["one"], times["all"], key=np.median)
        reached = (
            log_likelihood(model.predict_proba(X), y),
            log_likelihood(peer.predict_proba(X), peer_y * 1),
        )
        rows.append((name, spread(ours), spread(ours / theirs), *(f"{v:.1f}" for v in reached)))
    show(
        "Against LogisticRegression",
        ["", "seconds", "ours / peer", "log-likelihood", "peer's"],
        rows,
    )


def search():
    X, y = simulate(200_000, 50)
    grid = {"link": ["logit", "probit", "cloglog"], "alpha": [0, 1e-3]}
    rows = []
    for n_jobs in (None, 2, -1):
        found = GridSearchCV(
            LinearOrdinalLogitClassifier(), grid, scoring="neg_log_loss", n_jobs=n_jobs
        )
        rows.append((n_jobs, best_time(partial(found.fit, X, y), np.inf, most=2)[1]))
    show("A search of 30 fits on 200,000 x 50", ["n_jobs", "seconds"], rows)


def run(_):
    print(f"The kernel is {_kernel.linear_kernel()}.")
    for size in SIZES:
        against_the_fastest(*size, "logit")
        against_the_fastest(*size, "probit")
        other_inputs(*size)
    for size in SIZES[:2]:
        against_peers(*size)
    first_fit()
    many_levels()
    against_logistic()
    scaling()
    search()
