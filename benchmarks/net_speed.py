"""The nets' speed on large tables: beside LightGBM, on two cores, and on a GPU."""

import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from . import tables
from .common import race, show
from .quality import NETS, CatBoostOnFrames, LightGBM, summarise

LOSSES = {"ordinal": "RPS", "nominal": "log loss"}


def large_tables(folder):
    return {name: entry for name, entry in tables.index(folder).items() if entry["rows"] > 10_000}


def whole(folder, name, seed=0):
    """Return a table whole and raw, split 70/30."""
    frame = tables.read(folder, name)
    parts = train_test_split(frame, test_size=0.3, stratify=frame.target, random_state=seed)
    return tables.as_frames(folder, name, *parts)


def default_net(folder, name, seed=0):
    return clone(NETS[tables.index(folder)[name]["kind"]]).set_params(random_state=seed)


def measure(folder, name, model, data):
    """Return the model's loss on a split of a table, and the seconds that its fit took."""
    kind = tables.index(folder)[name]["kind"]
    start = time.perf_counter()
    model.fit(data.X, data.y)
    seconds = time.perf_counter() - start
    measures = tables.ordinal_measures if kind == "ordinal" else tables.nominal_measures
    return measures(model, data.X_test, data.y_test)[LOSSES[kind]], seconds


def warm_up(device="cpu"):
    """Load torch and its device, which only a process's first fit pays for."""
    net = clone(NETS["nominal"]).set_params(device=device, max_epochs=1, early_stopping=False)
    net.fit(np.arange(20.0)[:, None], np.arange(20) % 2)


def _against(folder, peer, title, **options):
    found = {}
    for name in large_tables(folder):
        net, data = default_net(folder, name).set_params(**options), whole(folder, name)
        ours, theirs = (np.array(measure(folder, name, model, data)) for model in (net, peer))
        found[name] = [*(ours / theirs), ours[1], theirs[1]]
    found = pd.DataFrame(found).T
    rows = [[name, *row] for name, row in found.iterrows()] + summarise(found)
    rows += summarise(found[found.index.isin(tables.UNTUNED)], ", untuned")
    show(title, ["", "loss", "time", "our seconds", "the peer's"], rows)


def large(folder):
    with threadpool_limits(1):
        warm_up()
        _against(folder, LightGBM(random_state=0), "The default nets over LightGBM, on one thread")


def threads(folder, n_tables=2):
    """Fit the largest tables on one thread and on two, with both cores idle and with one busy."""

    def fit(name, n_threads):
        with threadpool_limits(n_threads):
            torch.set_num_threads(n_threads)
            return default_net(folder, name).fit(*data[name][:2])

    sizes = {name: entry["rows"] for name, entry in large_tables(folder).items()}
    data = {name: whole(folder, name) for name in sorted(sizes, key=sizes.get)[-n_tables:]}
    rows, before = [], torch.get_num_threads()
    warm_up()
    for cores, code in (("idle", ""), ("one busy", "while True: pass")):
        with subprocess.Popen([sys.executable, "-c", code]) as other:
            try:
                for name, split in data.items():
                    found = race({n: partial(fit, name, n) for n in (1, 2)}, np.inf, most=1)
                    (one, slow), (two, fast) = found.values()
                    same = np.array_equal(*(net.predict_proba(split.X_test) for net in (one, two)))
                    rows.append([name, cores, slow, fast, slow / fast, same])
            finally:
                other.kill()
                torch.set_num_threads(before)
    show("Seconds for a default fit", ["", "cores", "one thread", "two", "gain", "same"], rows)


def cuda(folder):
    """Run the tests that need a GPU, then fit there beside CatBoost."""
    if not torch.cuda.is_available():
        print("\n## net-cuda: not run, since torch finds no GPU")
        return
    subprocess.run([sys.executable, "-m", "pytest", "-q", "tests", "-k", "cuda"], check=True)
    warm_up("cuda")
    peer = CatBoostOnFrames(task_type="GPU")
    _against(folder, peer, f"Over CatBoost, both on {torch.cuda.get_device_name()}", device="cuda")
