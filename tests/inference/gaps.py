"""Simulated studies whose gaps depend on y and on other columns, with their true coefficients."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import Formula, LinearOrdinalLogitClassifier, MixedOrdinalClassifier

LINEAR = {"x": 1, "null": 0, "z": -0.5, "town[b]": 0.8, "town[c]": -0.5}


def labels(latent, rng):
    return np.digitize(latent + rng.logistic(size=len(latent)), [-1.5, 0, 1.5])


def hide(column, log_odds, rng):
    return column.mask(rng.random(len(column)) < expit(log_odds))


def confounded(rng, n_rows, skewed=False):
    """A number and a category have gaps, and each confounds a column that has no effect."""
    z, noise, null = rng.normal(size=(3, n_rows))
    x = np.exp(0.7 * noise + 0.3 * z) - 1.3 if skewed else 0.5 * z + noise
    town = (np.outer(x, [0, 0.7, -0.7]) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
    X = pd.DataFrame({"x": x, "null": x + 0.5 * (town == 1) + null, "z": z})
    X["town"] = np.array(list("abc"))[town]
    y = labels(x - 0.5 * z + np.array([0, 0.8, -0.5])[town], rng)
    X["x"], X["town"] = hide(X.x, 0.7 * y + 0.5 * z - 2.1, rng), hide(X.town, -0.6 * y - 0.7, rng)
    return LinearOrdinalLogitClassifier(), X, y, LINEAR


def curved(rng, n_rows):
    z, noise = rng.normal(size=(2, n_rows))
    X = pd.DataFrame({"x": 0.4 * z + noise, "z": z})
    y = labels(X.x + 0.5 * z + 0.8 * X.x * z - 0.5 * X.x**2, rng)
    X["x"] = hide(X.x, 0.6 * y + 0.5 * z - 1.6, rng)
    model = make_pipeline(Formula("x * z + I(x**2)"), LinearOrdinalLogitClassifier())
    return model, X, y, {"x": 1, "z": 0.5, "x:z": 0.8, "I(x ** 2)": -0.5}


def repeated(rng, n_rows):
    """Six visits of each patient. A dose is missing at some visits, an age for some patients."""
    patient = np.arange(n_rows) // 6
    age, habit, effect, arm = rng.normal(size=(4, patient[-1] + 1))[:, patient]
    X = pd.DataFrame({"dose": habit + rng.normal(size=n_rows), "age": age, "null": age + arm})
    y = labels(0.7 * X.dose + 0.8 * age + effect, rng)
    X["dose"], X["patient"] = hide(X.dose, 0.6 * y - 2.1, rng), patient
    unknown = rng.random(patient[-1] + 1) < expit(0.6 * y[::6] - 2.1)
    X["age"] = X.age.mask(unknown[patient])
    truth = {"dose": 0.7, "age": 0.8, "null": 0, "sd(patient)": 1}
    return MixedOrdinalClassifier(random_intercepts="patient"), X, y, truth


def study(name, seed, n_rows=600):
    """Return an estimator, X, y, and the truth by the names of a summary's rows."""
    return STUDIES[name](np.random.default_rng(seed), n_rows)


STUDIES = {
    "number and category": confounded,
    "skewed number": lambda rng, n_rows: confounded(rng, n_rows, skewed=True),
    "interaction and square": curved,
    "mixed": repeated,
}
