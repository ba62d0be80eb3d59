"""A classifier whose outputs are written in X, so that its true risk is known."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

from sklearn_ordinal import TunedRejectClassifier


class Given(ClassifierMixin, BaseEstimator):
    """Reads its confidence and its prediction from X, and remembers its training rows."""

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.seen_ = np.array([0, 1]), (X, sample_weight)
        return self

    def predict(self, X):
        return X[:, 1].astype(int)

    def predict_confidence(self, X):
        return X[:, 0]


def tuned(**options):
    return TunedRejectClassifier(
        FrozenEstimator(Given().fit(None, None)), random_state=0, **options
    )


def draw(rng, n_rows, chance):
    """Draw uniform confidences, predictions of 0, and errors with the given chance."""
    confidence = rng.random(n_rows)
    errors = rng.random(n_rows) < chance(confidence)
    return np.column_stack([confidence, np.zeros(n_rows)]), errors * 1
