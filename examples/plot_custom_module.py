"""
Your own torch module
=====================

A small convolutional net reads 8 x 8 images of digits. The module maps a batch to
features; the estimator adds the bets, the loss and the training.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from torch import nn

from sklearn_ordinal import AbstainingClassifier, predict_confidence
from sklearn_ordinal.metrics import get_scorer


class Convolutions(nn.Sequential):
    def __init__(self, channels=8):
        super().__init__(
            nn.Conv2d(1, channels, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )


digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images[:, None], digits.target, random_state=0)
net = AbstainingClassifier(module=Convolutions, n_members=1, n_iter_no_change=5, random_state=0)
search = GridSearchCV(net, {"module__channels": [8, 24]}, scoring=get_scorer("neg_aurc"), cv=2).fit(
    X, y
)
print(search.best_params_, f"error {1 - search.best_estimator_.score(X_test, y_test):.3f}")

# %%
# The images that it is most sure of, and those that it would reject first.
labels, order = search.predict(X_test), predict_confidence(search, X_test).argsort()
figure, axes = plt.subplots(2, 8, figsize=(9, 2.9), layout="constrained")
for ax, i in zip(axes.flat, [*order[-8:], *order[:8]], strict=True):
    ax.imshow(X_test[i, 0], cmap="gray_r")
    ax.set(xticks=[], yticks=[], title=f"{y_test[i]} as {labels[i]}")
axes[0, 0].set_ylabel("most sure")
axes[1, 0].set_ylabel("least sure")
plt.show()
