"""Stores each public estimator with its predictions, in the current format.

Run it once for each new format. The files of released formats are never rewritten.
"""

import pickle
from pathlib import Path

import numpy as np

import sklearn_ordinal as so
from sklearn_ordinal._storage import FORMAT

METHODS = [
    "predict",
    "predict_proba",
    "predict_confidence",
    "predict_with_reject",
    "predict_interval",
    "predict_latent",
    "predict_bets",
]


def main():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    order = ["poor", "fair", "good"]
    y = np.array(order)[np.digitize(2 * X[:, 0] - X[:, 1] + rng.logistic(size=600), [-1, 1])]
    net = {"hidden_layer_sizes": (6,), "embedding_size": 2, "n_members": 2, "random_state": 0}
    ordinal = so.LinearOrdinalLogitClassifier(order=order)
    models = {
        "linear_ordinal": so.LinearOrdinalLogitClassifier(
            order=order, link="probit", nominal_features=[1], scale_features=[2]
        ).fit(X, y),
        "linear_abstaining": so.LinearAbstainingClassifier().fit(X, y),
        "ordinal_net": so.OrdinalLogitClassifier(order=order, payoff=2.5, **net).fit(X, y),
        "abstaining_net": so.AbstainingClassifier(**net).fit(X, y).partial_fit(X, y),
        "tuned_reject": so.TunedRejectClassifier(ordinal, coverage=0.6, random_state=0).fit(X, y),
        "conformal": so.ConformalOrdinalClassifier(ordinal, random_state=0).fit(X, y),
    }
    folder = Path(__file__).with_name(f"format_{FORMAT}")
    folder.mkdir()
    for name, model in models.items():
        results = {
            method: getattr(model, method)(X[:8]) for method in METHODS if hasattr(model, method)
        }
        if hasattr(model, "summary"):
            results["summary"] = model.summary()["std_error"]
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, X[:8], results), protocol=4))


if __name__ == "__main__":
    main()
