"""
From fit to test to remedy
==========================

What goes with a happy marriage in Fair's 1974 survey, and is each effect the same at
every point of the scale?
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import fair

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal.inference import (
    brant_test,
    likelihood_ratio_test,
    marginal_effects,
)
from sklearn_ordinal.plots import CoefficientDisplay

table = fair.load_pandas().data
X = table[["age", "yrs_married", "children", "religious", "educ"]].assign(affair=table.affairs > 0)
y = table.rate_marriage.astype(int)

model = LinearOrdinalLogitClassifier().fit(X, y)
print(model.summary())

# %%
# The model assumes one effect for all cutpoints. Brant's test asks each feature.
test = brant_test(model, X, y)
print(test)

# %%
# Free the worst offender. It was chosen on these rows, which flatters the p-value.
worst = test.to_frame().p[X.columns].idxmin()
partial = LinearOrdinalLogitClassifier(nominal_features=[worst]).fit(X, y)
print(likelihood_ratio_test(model, partial))
print(marginal_effects(partial, X).to_frame().loc[worst, ["label", "estimate", "lower", "upper"]])

# %%
CoefficientDisplay.from_estimator(partial)
plt.show()
