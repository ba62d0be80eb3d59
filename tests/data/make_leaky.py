"""A table with marked private values. Run with release 0.4, it writes ``leaky_0.4.pickle.xz``."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

import sklearn_ordinal as so

MARK = "zqx"


def people(seed=0):
    """Return five rows for each of 120 people."""
    rng, person = np.random.default_rng(seed), np.arange(600) // 5 + 1000 * seed
    words = [MARK + chr(97 + i % 26) * (1 + i // 26) for i in range(60)]

    def texts(count, length):
        return np.array([" ".join(row) for row in rng.choice(words, (count, length))])

    X = pd.DataFrame({"x": rng.normal(size=600), "town": rng.choice(["Oslo", "Rome", "Bern"], 600)})
    X["email"] = [f"{MARK}{i // 4}@example.com" for i in person]
    X["customer"] = [f"{MARK}-{i}" for i in person]
    X["ticket"] = [f"{MARK}-{seed}-{i % 595}" for i in range(600)]
    X["name"] = np.resize(texts(550, 2), 600)
    X["note"], X["review"] = texts(600, 4), texts(120, 12).repeat(5)
    X["faith"] = rng.choice(words[:2], 600)
    return X, np.digitize(3 * X.x + rng.logistic(size=600), [-1, 1])


def new_rows():
    """Return rows of known and of new people, and some with one cell respelt, new or missing."""
    X = people()[0]
    changed = [
        X[:6].assign(**{name: value})
        for name in X.columns[1:]
        for value in (X[name][:6].str.upper(), "new", [None, *X[name][1:6]])
    ]
    return pd.concat([X[::7], people(1)[0][::30], *changed], ignore_index=True)


if __name__ == "__main__":
    (X, y), found = people(), []
    linear = so.LinearOrdinalLogitClassifier(alpha=0.01)
    net = so.OrdinalLogitClassifier(max_epochs=1, n_members=1, hidden_layer_sizes=(4,))
    options = {"coverage": 0.9, "novelty": "auto", "novelty_rate": 0.1, "random_state": 0}
    for model, columns in [
        (linear, list(X)[:-1]),
        (net.set_params(text_features=None, embedding_size=2), list(X)[:-1]),
        (so.TunedRejectClassifier(linear, **options), ["x", "customer"]),
        (so.TunedRejectClassifier(DummyClassifier(), coverage=0.9), list(X)),
        (so.TunedRejectClassifier(DummyClassifier(), cv=2, **options), ["town", "note", "faith"]),
    ]:
        table = so.explain_decisions(model.fit(X[columns], y), new_rows()[columns])
        results = table["reason"].tolist(), table["confidence"].tolist()
        found.append((columns, pickle.dumps(model), *results))
    (Path(__file__).parent / "leaky_0.4.pickle.xz").write_bytes(lzma.compress(pickle.dumps(found)))
