"""
A mixed-type table in a Pipeline
================================

How did women rate their marriages in Fair's 1974 survey? The table has numbers and
categories, and the labels are words with an order.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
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
X, X_test, y, y_test = train_test_split(table, ratings, random_state=0)

# %%
# Numbers need no scaling, and a full one-hot block does no harm.
model = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(), ["occupation", "occupation_husb"]),
        (FunctionTransformer(np.sign), ["affairs"]),
        remainder="passthrough",
    ),
    LinearOrdinalLogitClassifier(order=RATINGS, decision="median"),
).fit(X, y)
print(f"Mean rank error: {-get_scorer('neg_mae')(model, X_test, y_test):.2f}")

# %%
# The signal is weak, so honest ranges of labels are wide.
conformal = ConformalOrdinalClassifier(model, random_state=0).fit(X, y)
print(conformal.predict_interval(X_test[:4], level=0.8))

# %%
# The two clusters of scores are the women who reported an affair, and those who did not.
CutpointDisplay.from_estimator(model, X_test, y_test)
plt.show()
