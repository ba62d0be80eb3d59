"""Runs the main job on a plain installation, outside the checkout."""

from pathlib import Path

from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV

import sklearn_ordinal as so

assert (Path(so.__file__).parent / "py.typed").exists()
X, progress = load_diabetes(return_X_y=True)
y = (progress // 100).clip(max=2)
for model in (so.LinearOrdinalLogitClassifier(), so.OrdinalLogitClassifier(random_state=0)):
    grid, scorer = {"link": ["logit", "probit"]}, so.metrics.get_scorer("neg_rps")
    search = GridSearchCV(model, grid, scoring=scorer, cv=2).fit(X[:300], y[:300])
    labels, rejected = so.predict_with_reject(search, X[300:], 0.6)
    assert so.metrics.selective_risk(y[300:], labels, rejected) < (labels != y[300:]).mean()
refusal = ""
try:
    so.plots.RiskCoverageDisplay.from_estimator(search, X, y)
except ImportError as error:
    refusal = str(error)
assert "[plot]" in refusal, "A plain install has no matplotlib, and should name the extra."
print(f"works, with the {so.linear_kernel()} kernel")
