"""
Both jobs from end to end
=========================

``make demo`` runs this: a search for each net, and the held-out error as the least
confident rows are rejected. It saves its picture as ``risk_coverage.png``.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.datasets import anes96

from sklearn_ordinal import (
    AbstainingClassifier,
    OrdinalLogitClassifier,
    predict_confidence,
)
from sklearn_ordinal.metrics import get_scorer, risk_at_coverage
from sklearn_ordinal.plots import RiskCoverageDisplay


def report(search, X, y, what, **loss):
    labels, confidence = search.predict(X), predict_confidence(search, X)
    print(f"  best: {search.best_params_}")
    for coverage in (1.0, 0.9, 0.8, 0.6, 0.4):
        risk = risk_at_coverage(y, labels, confidence, coverage=coverage, **loss)
        print(f"  answering {coverage:4.0%} of the rows: {what} {risk:.3f}")


# %%
# Ordered labels: party identification in the 1996 American National Election Studies.
PARTY = [
    "strong Dem",
    "weak Dem",
    "lean Dem",
    "independent",
    "lean Rep",
    "weak Rep",
    "strong Rep",
]
survey = anes96.load_pandas().data
survey["vote"] = survey["vote"].map({0: "Clinton", 1: "Dole"})
party = pd.Series(pd.Categorical.from_codes(survey.pop("PID").astype(int), PARTY, ordered=True))
X, X_party, y, y_party = train_test_split(survey, party, stratify=party, random_state=0)

encoder = make_column_transformer((OneHotEncoder(drop="first"), ["vote"]), remainder="passthrough")
net = OrdinalLogitClassifier(decision="median", confidence="distance", random_state=0)
party_search = GridSearchCV(
    Pipeline([("encode", encoder), ("net", net)]),
    {"net__cutpoints": ["flexible", "equidistant"], "net__payoff": [None, 5.0]},
    scoring=get_scorer("neg_aurc", loss="absolute"),
    cv=3,
).fit(X, y)
print("Party identification, seven ordered levels")
report(party_search, X_party, y_party, "mean rank error", loss="absolute")

# %%
# Unordered labels: handwritten digits.
X, X_digits, y, y_digits = train_test_split(
    *load_digits(return_X_y=True), test_size=0.3, random_state=0
)
digit_search = GridSearchCV(
    AbstainingClassifier(max_epochs=40, random_state=0),
    {"payoff": [2.5, 8.0]},
    scoring=get_scorer("neg_aurc"),
    cv=2,
).fit(X, y)
print("Digits, ten classes")
report(digit_search, X_digits, y_digits, "error rate")

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
RiskCoverageDisplay.from_estimator(
    party_search, X_party, y_party, loss="absolute", name="net", ax=left
)
RiskCoverageDisplay.from_estimator(digit_search, X_digits, y_digits, name="net", ax=right)
left.set(title="Party identification", ylabel="Mean rank error")
right.set(title="Digits", ylabel="Error rate")
figure.savefig("risk_coverage.png")
print("Saved risk_coverage.png")
