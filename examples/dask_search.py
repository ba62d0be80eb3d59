"""
A search over nets on a Dask cluster
====================================

joblib's Dask backend sends each fit of a search to a worker. This needs the extra
``dask``; give ``Client`` a scheduler's address to use a real cluster.
"""

import joblib
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV
from statsmodels.datasets import anes96

from sklearn_ordinal import OrdinalLogitClassifier
from sklearn_ordinal.metrics import get_scorer

# Worker processes import this file, and must not start clusters of their own.
if __name__ == "__main__":
    X = anes96.load_pandas().data
    y = X.pop("PID")
    search = GridSearchCV(
        OrdinalLogitClassifier(random_state=0),
        {"hidden_layer_sizes": [(32,), (128, 64)], "link": ["logit", "probit"]},
        scoring=get_scorer("neg_rps"),
        cv=3,
    )
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        search.fit(X, y)
    print(search.best_params_, f"ranked probability score {-search.best_score_:.4f}")
