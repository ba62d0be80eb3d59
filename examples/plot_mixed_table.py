"""
Explaining a model of a raw table
=================================

How did women rate their marriages in Fair's 1974 survey? The table has numbers, text and
a boolean, and the labels are words with an order.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import train_test_split
from statsmodels.datasets import fair

from sklearn_ordinal import ConformalOrdinalClassifier, LinearOrdinalLogitClassifier
from sklearn_ordinal.metrics import get_scorer
from sklearn_ordinal.plots import CutpointDisplay

RATINGS = ["very poor", "poor", "fair", "good", "very good"]
JOBS = ["student", "manual", "clerical", "skilled", "managerial", "professional"]
table = fair.load_pandas().data
ratings = table.pop("rate_marriage").map(dict(enumerate(RATINGS, 1)))
for column in ("occupation", "occupation_husb"):
    table[column] = table[column].map(dict(enumerate(JOBS, 1)))
table["affairs"] = table["affairs"] > 0
X, X_test, y, y_test = train_test_split(table, ratings, random_state=0)

# %%
# Text needs no encoding, and numbers no scaling.
model = LinearOrdinalLogitClassifier(order=RATINGS, decision="median").fit(X, y)
print(pd.Series(model.coef_, index=model.coef_names_).round(2))

# %%
# scikit-learn's tools see the table's own columns: an occupation is one feature, not five.
found = permutation_importance(model, X_test, y_test, scoring=get_scorer("neg_rps"), random_state=0)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
pd.Series(found.importances_mean, index=X.columns).sort_values().plot.barh(ax=left)
left.set(xlabel="Rise in ranked probability score when shuffled")
display = PartialDependenceDisplay.from_estimator(
    model, X_test, ["occupation"], categorical_features=["occupation"], target="very good", ax=right
)
display.axes_[0, 0].set(ylabel='Mean probability of "very good"')

# %%
# The signal is weak, so ranges that cover 80% of the labels are wide.
conformal = ConformalOrdinalClassifier(model, random_state=0).fit(X, y)
print(conformal.predict_interval(X_test[:4], level=0.8))

# %%
# The two clusters of scores are the women who reported an affair, and those who did not.
CutpointDisplay.from_estimator(model, X_test, y_test)
plt.show()
