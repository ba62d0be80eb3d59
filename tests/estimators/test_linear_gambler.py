"""The linear gambler's own penalty, and its fit beside absurd cells."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LinearAbstainingClassifier, TunedRejectClassifier, _kernel

from ..helpers import simulate


def multinomial(n_rows, n_features, spread):
    """Draw three classes from coefficients with a normal prior of this sd."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    proba = softmax(X @ rng.normal(scale=spread, size=(n_features, 3)), axis=1)
    return X, (proba.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)


@pytest.mark.parametrize(("n_features", "spread"), [(10, 2), (40, 0.1), (300, 0.1)])
def test_auto_predicts_about_as_well_as_the_true_prior(n_features, spread):
    X, y = multinomial(3400, n_features, spread)
    auto, true = (
        log_loss(y[400:], model.fit(X[:400], y[:400]).predict_proba(X[400:]))
        for model in (LinearAbstainingClassifier(alpha=a) for a in ("auto", 1 / 400 / spread**2))
    )
    assert auto < 1.03 * true


def test_a_category_seen_once_does_not_decide_its_rows():
    X, y = simulate(n_levels=2)
    X = np.column_stack([np.eye(300)[:, :3], np.zeros((300, 1)), X[:, 1:] / 1e3])
    with_it, without = LinearAbstainingClassifier().fit(X, y).predict_proba(X[:1] * [[1], [0]])
    assert abs(with_it - without).max() < 0.3


def test_auto_does_not_depend_on_how_the_rows_are_given():
    X, y = simulate()
    X, counts = X * (X > 0.5), np.arange(300) % 3
    rows = np.repeat(np.arange(300), counts)
    expected = LinearAbstainingClassifier().fit(X[rows], y[rows])
    lazy_y = da.from_array(y[rows], 100)
    for model, given in [
        (LinearAbstainingClassifier().fit(X, y, counts), X),
        (LinearAbstainingClassifier().fit(sparse.csr_array(X), y, counts), X),
        (LinearAbstainingClassifier().fit(da.from_array(X[rows], 100), lazy_y), X),
        (LinearAbstainingClassifier().fit(1e3 * X + 1e6, y, counts), 1e3 * X + 1e6),
    ]:
        assert model.alpha_ == expected.alpha_
        assert_allclose(model.predict_proba(given), expected.predict_proba(X), atol=1e-6)


def test_auto_beside_numbers_in_a_search_inside_a_wrapper():
    pipeline = make_pipeline(StandardScaler(), LinearAbstainingClassifier())
    grid = {"linearabstainingclassifier__alpha": [10.0, "auto"]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2)
    model = TunedRejectClassifier(search, coverage=0.5, random_state=0).fit(*simulate())
    assert model.estimator_.best_estimator_[-1].alpha == "auto"
    assert LinearAbstainingClassifier(alpha=0.5).fit(*simulate()).alpha_ == 0.5
    with pytest.raises(ValueError, match="alpha must be 'auto' or a number"):
        LinearAbstainingClassifier(alpha="best").fit(*simulate())


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("size", [1e12, -1e38])
@pytest.mark.parametrize("labels", [[0], [1], [2], [1, 2], [0, 1, 2]])
def test_huge_cells_give_the_fit_that_large_ones_tend_to(labels, size, compiled, monkeypatch):
    if not compiled:
        monkeypatch.setattr(_kernel, "passes", None)
    X, y = simulate(n_levels=3)

    def loss(value):
        X[[np.argmax(y == label) for label in labels], 0] = value
        return log_loss(y, LinearAbstainingClassifier(alpha=1e-4).fit(X, y).predict_proba(X))

    assert loss(size) == pytest.approx(loss(3e3 * np.sign(size)), abs=0.005)


def test_a_zero_among_timestamps_is_limited_in_any_container_and_after_storing():
    X, y = simulate(n_levels=3)
    X[:, 0] += 1e9
    X[np.argmax(y == 1), 0] = 0
    found = []
    for given in (X, sparse.csr_array(X)):
        model = LinearAbstainingClassifier().fit(given, y)
        found.append(pickle.loads(pickle.dumps(model)).predict_proba(given))
    assert_allclose(*found, atol=1e-4)
    assert (
        model.score(X, y)
        > LinearAbstainingClassifier().fit(*simulate(n_levels=3)).score(*simulate(n_levels=3))
        - 0.02
    )


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, 500)]
)
def test_missing_numbers_are_filled_and_marked(container):
    rows, labels = simulate(2000)
    rows[:, 0] += 3
    holey = rows.copy()
    holey[(labels == 3) & (np.arange(2000) % 2 == 0), 0] = np.nan
    given = container(holey)
    model = LinearAbstainingClassifier().fit(
        given, da.from_array(labels, 500) if hasattr(given, "dask") else labels
    )
    assert model.coef_names_.tolist() == ["x0", "x0[(missing)]", "x1", "x2"]
    assert (np.asarray(model.predict(given))[np.isnan(holey[:, 0])] == 3).mean() > 0.95
    assert model.predict_with_reject([[3, np.nan, 0], [np.nan, 0, 0]], 0).rejected.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(("n_rows", "wild"), [(200, 999), (200, -1e6), (5000, 999), (5000, 1e120)])
def test_one_wild_cell_in_a_row_of_the_wrong_class_costs_little(n_rows, wild):
    (rows, labels), new = simulate(n_rows), simulate(3000, seed=1)
    clean = LinearAbstainingClassifier().fit(rows, labels).score(*new)
    rows[labels.argmin() if wild > 0 else labels.argmax(), 0] = wild
    assert LinearAbstainingClassifier().fit(rows, labels).score(*new) > clean - 0.03
