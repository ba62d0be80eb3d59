"""
A certified 2% error
====================

Read as many handwritten digits as possible at under 2% error, and send the rest to a
person. The promise holds with probability 95%.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_ordinal import LinearAbstainingClassifier, TunedRejectClassifier
from sklearn_ordinal.metrics import reject_report
from sklearn_ordinal.plots import RiskCoverageDisplay

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

# %%
# A certificate is paid for in held-out rows: 2% takes at least 178, even with no error.
model = TunedRejectClassifier(
    LinearAbstainingClassifier(), max_risk=0.02, cv=0.5, random_state=0
).fit(X, y)
print(f"Threshold {model.threshold_:.3f} answered {model.coverage_:.0%} of the held-out rows.")

# %%
# The promise is about all answered rows together. The report shows each digit's share.
decisions = model.predict_with_reject(X_test)
print(decisions.filled("review")[:60].tolist())
print(reject_report(y_test, *decisions).to_frame()[["rejected", "coverage", "risk"]].round(3))

# %%
display = RiskCoverageDisplay.from_estimator(model, X_test, y_test, name="linear gambler")
display.ax_.axhline(0.02, color="tab:red", linestyle="--", label="promised")
display.ax_.set(
    title="Digits, on rows unseen in fitting and certifying",
    ylabel="Error rate on the answered rows",
)
display.ax_.legend()
plt.show()
