"""The default nets against TabM and RealMLP, as pytabkit sets them by default, and CatBoost."""

import pandas as pd

from . import tables
from .common import show
from .net_speed import warm_up
from .quality import MEASURES, NETS, summarise

# The peers are slow, so they get one split of four small tables that no tuning looked at.
TABLES = ["wisconsin", "stock", "wine_red", "scat"]


def _peers():
    from pytabkit import RealMLP_TD_Classifier, TabM_D_Classifier

    options = {"device": "cpu", "n_threads": 1}
    return {
        "TabM": TabM_D_Classifier(**options),
        "RealMLP": RealMLP_TD_Classifier(**options),
        "CatBoost": tables.catboost,
    }


def run(folder):
    warm_up()
    losses, times = {}, {}
    for name in tables.among(folder, TABLES):
        kind = tables.index(folder)[name]["kind"]
        models = {"ours": NETS[kind], **_peers()}
        found = pd.concat(
            tables.evaluate(folder, [name], model, splits=[0]) for model in models.values()
        ).set_axis(list(models))
        for ratios, column in ((losses, MEASURES[kind][0]), (times, "seconds")):
            ratios[name] = found.loc["ours", column] / found[column].drop("ours")
    for title, ratios in (("RPS or AURC", losses), ("Seconds of CPU", times)):
        ratios = pd.DataFrame(ratios).T
        rows = [*ratios.itertuples(), *summarise(ratios)]
        show(f"{title} of the default net, over each peer's", ["", *ratios], rows)
