"""
The ordinal head in a plain torch loop
======================================

A convolutional net grades how noisy an image of a digit is, in five levels. It is
trained from a ``DataLoader``, and its answers are then certified on held-out images.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sklearn_ordinal import TunedRejectClassifier
from sklearn_ordinal.nn import OrdinalHead
from sklearn_ordinal.plots import RiskCoverageDisplay

torch.manual_seed(0)
digits = torch.tensor(load_digits().images[:, None] / 16, dtype=torch.float32)
grades = torch.randint(5, (len(digits),))
images = digits + 0.04 * 1.5 ** grades[:, None, None, None] * torch.randn_like(digits)
train, held_out, test = torch.randperm(len(digits)).tensor_split([900, 1400])

net = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.Conv2d(16, 16, 1),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.BatchNorm1d(16),
    OrdinalHead(16, 5, class_frequencies=grades[train].bincount()),
)
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
loader = DataLoader(TensorDataset(images[train], grades[train]), batch_size=60, shuffle=True)
for _ in range(20):
    for batch, labels in loader:
        optimizer.zero_grad()
        nn.functional.nll_loss(net(batch), labels).backward()
        optimizer.step()

# %%
# The wrapper sees only probabilities. It finds the threshold above which, with 95%
# confidence, at most 20% of the answers are wrong.
with torch.no_grad():
    proba, y = net.eval()(images).exp().numpy(), grades.numpy()
rule = TunedRejectClassifier("precomputed", max_risk=0.2).fit(proba[held_out], y[held_out])
labels, rejected = rule.predict_with_reject(proba[test])
wrong = labels != y[test]
print(f"All images: {wrong.mean():.1%} wrong")
print(f"The {1 - rejected.mean():.0%} that are answered: {wrong[~rejected].mean():.1%} wrong")

RiskCoverageDisplay.from_estimator(rule, proba[test], y[test])
plt.show()
