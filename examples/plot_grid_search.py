"""
Searching over cutpoints and payoff
===================================

An ordinal net predicts party identification in the 1996 American National Election
Studies. Does it gain from constrained cutpoints, or from gambling?
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV
from statsmodels.datasets import anes96

from sklearn_ordinal import OrdinalLogitClassifier
from sklearn_ordinal.metrics import get_scorer

X = anes96.load_pandas().data
y = X.pop("PID")
grid = {
    "cutpoints": ["flexible", "symmetric", "equidistant"],
    "payoff": [None, 3.0, 6.0],
}
net = OrdinalLogitClassifier(n_members=3, n_iter_no_change=8, random_state=0)
search = GridSearchCV(net, grid, scoring=get_scorer("neg_rps"), cv=3).fit(X, y)
print(search.best_params_)
print(f"Deviation between folds: {search.cv_results_['std_test_score'].mean():.4f}")

# %%
# Weigh the differences against that deviation before reading much into them.
scores = -search.cv_results_["mean_test_score"].reshape(3, 3)
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
figure.colorbar(
    ax.imshow(scores, cmap="summer", aspect="auto"),
    label="Ranked probability score (lower is better)",
)
for (row, column), score in np.ndenumerate(scores):
    ax.text(column, row, f"{score:.4f}", ha="center", va="center")
ax.set_xticks(range(3), [str(payoff) for payoff in grid["payoff"]])
ax.set_yticks(range(3), grid["cutpoints"])
ax.set(xlabel="payoff", ylabel="cutpoints")
plt.show()
