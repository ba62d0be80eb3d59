"""What monotone constraints cost a net, beside boosted trees under the same constraints."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict

import sklearn_ordinal as so

from . import tables
from .common import show

# Chosen by what the columns mean. A higher grade is a riskier loan, or a dearer district.
SIGNS = {
    "loans": {
        "debt_to_income": 1,
        "delinq_2y": 1,
        "inquiries_last_12m": 1,
        "accounts_opened_24m": 1,
        "public_record_bankrupt": 1,
        "term": 1,
        "annual_income": -1,
        "total_debit_limit": -1,
        "account_never_delinq_percent": -1,
    },
    # Median income and households; and population, which at given households is crowding.
    "california": {"V8": 1, "V7": 1, "V6": -1},
}


class LinkedTrees(BaseEstimator):
    """Boosted regression on the ranks, and a cumulative link on its out-of-fold scores."""

    def __init__(self, monotonic_cst=None, random_state=None):
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state

    def fit(self, X, y):
        trees = HistGradientBoostingRegressor(early_stopping=True, **self.get_params())
        scores = cross_val_predict(trees, self._prepare(X), y, cv=5)
        self.link_ = so.LinearOrdinalLogitClassifier().fit(scores[:, None], y)
        self.trees_, self.classes_ = clone(trees).fit(self._prepare(X), y), self.link_.classes_
        return self

    def predict_proba(self, X):
        return self.link_.predict_proba(self.trees_.predict(self._prepare(X))[:, None])

    @staticmethod
    def _prepare(X):
        # The trees take at most 255 categories.
        return X.drop(columns="emp_title", errors="ignore")


def run(folder):
    rows = []
    for name in tables.among(folder, SIGNS):
        signs = SIGNS[name]
        models = {
            "free": so.OrdinalLogitClassifier(),
            "monotone": so.OrdinalLogitClassifier(monotonic_cst=signs),
            "trees": LinkedTrees(signs),
        }
        rps = pd.Series(
            {
                label: np.mean(tables.evaluate(folder, [name], model, present=tables.as_frames).RPS)
                for label, model in models.items()
            }
        )
        rows.append([name, len(signs), *rps, *(rps.monotone / rps[["free", "trees"]])])
    header = ["", "constraints", "free net", "monotone net", "trees", "over free", "over trees"]
    show("Ranked probability score under monotone constraints", header, rows)
