"""Store one small model of each class with skops. Run under the release that the file is to pin."""

import sys
import zipfile

import numpy as np
import pandas as pd
import skops.io
from sklearn.pipeline import make_pipeline

import sklearn_ordinal as so

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=200).tolist(), "town": rng.choice(list("abcd"), 200).tolist()}
    X = pd.DataFrame(rows)
    y = np.digitize(2 * X.x + (X.town == "a") + rng.logistic(size=200), [-1, 1])
    small = {"hidden_layer_sizes": (4,), "n_members": 1, "max_epochs": 2, "random_state": 0}
    linear = so.LinearOrdinalLogitClassifier()
    models = [
        so.TunedRejectClassifier(linear, coverage=0.7, reject_label=-1, random_state=0),
        so.ConformalOrdinalClassifier(linear, random_state=0),
        make_pipeline(so.Formula("bs(x, df=4) + center(x):town"), so.LinearAbstainingClassifier()),
        so.MixedOrdinalClassifier(random_intercepts="town"),
        so.OrdinalLogitClassifier(**small),
        so.AbstainingClassifier(**small),
    ]
    fitted = [(model.fit(X, y), model.predict_proba(X), model.predict(X)) for model in models]
    monitor = so.RiskMonitor(models[0]).update(X, y)
    stored = {"rows": rows, "y": y, "models": fitted, "monitor": monitor}
    stored["n_labelled"] = monitor.n_labelled_
    skops.io.dump(stored, sys.argv[1], compression=zipfile.ZIP_DEFLATED)
