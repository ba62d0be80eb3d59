"""Simulated tables on which a model is right, and others on which it is wrong in a known way."""

import numpy as np

from sklearn_ordinal import LinearOrdinalLogitClassifier

CUTS = np.array([-1.5, -0.5, 0.5, 1.5])


def _plain(x, z, noise):
    return np.digitize(x + z + noise, CUTS)


def _uneven(x, z, noise):
    return (x[:, None] + z[:, None] * [2.0, 1.2, 0.4, -0.4] + noise[:, None] > CUTS * 1.5).sum(1)


def _funnel(x, z, noise):
    return _plain(x, z, noise * np.exp(0.3 * x))


def _gumbel(x, z, noise):
    return _plain(x, z, 1.4 * np.log(np.logaddexp(0, noise)))


# The labels from a number x, an indicator z and logistic noise; and the model's options.
RIGHT = {
    "five levels": (_plain, {}),
    "two levels": (lambda x, z, noise: 1 * (x + z + noise > 0), {}),
    "no effects": (lambda x, z, noise: _plain(0, 0, noise), {}),
    "strong effects": (lambda x, z, noise: np.digitize(6 * x + z + noise, 3 * CUTS), {}),
    "four distinct rows": (_plain, {}),
    "a level for each row": (lambda x, z, noise: (x + z + noise).argsort().argsort(), {}),
    "scale term": (_funnel, {"scale_features": [0]}),
    "nominal term": (_uneven, {"nominal_features": [1]}),
    "offset": (_plain, {"offset": 0}),
    "equidistant cutpoints": (_plain, {"cutpoints": "equidistant"}),
}
WRONG = {
    "missing square": (lambda x, z, noise: _plain(x + 0.3 * x**2, z, noise), {}),
    "missing interaction": (lambda x, z, noise: _plain(x * (0.5 + 1.5 * z), z, noise), {}),
    "missing scale term": (_funnel, {}),
    "missing nominal term": (_uneven, {}),
    "wrong link": (_gumbel, {}),
}


def fitted(design, n_rows, seed):
    """Return the fitted model of a design, and its X and y."""
    (label, options), rng = (RIGHT | WRONG)[design], np.random.default_rng(seed)
    x, z = rng.normal(size=n_rows), rng.integers(2, size=n_rows)
    x = np.sign(x) if design == "four distinct rows" else x
    X, y = np.column_stack([x, z]), label(x, z, rng.logistic(size=n_rows))
    return LinearOrdinalLogitClassifier(**options).fit(X, y), X, y
