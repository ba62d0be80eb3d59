"""scikit-learn's checks, meta-estimators, parameters and the shared methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.inspection import PartialDependenceDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_ordinal import (
    AbstainingClassifier,
    ConformalOrdinalClassifier,
    LinearAbstainingClassifier,
    LinearOrdinalLogitClassifier,
    OrdinalLogitClassifier,
    TunedRejectClassifier,
)

from ..helpers import LINKS, run_python, simulate

X, y = simulate()
WORDS = ["poor", "fair", "good", "best"]
NAMES = np.array(WORDS)[y]
SORTED = np.argsort(WORDS)
NETS = [OrdinalLogitClassifier(), AbstainingClassifier()]
ESTIMATORS = [
    LinearOrdinalLogitClassifier(),
    LinearAbstainingClassifier(),
    *NETS,
    TunedRejectClassifier(LogisticRegression()),
    TunedRejectClassifier(LinearAbstainingClassifier(), max_risk=0.2),
    ConformalOrdinalClassifier(LinearOrdinalLogitClassifier()),
]


# The checks' toy tables are separable, and their string labels have no order.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([each for each in ESTIMATORS if each not in NETS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(NETS)
def test_scikit_learns_checks_of_the_nets(estimator, check):
    check(estimator)


def test_only_the_linear_ordinal_model_claims_a_poor_score():
    assert [get_tags(e).classifier_tags.poor_score for e in ESTIMATORS[:4]] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.slow
def test_linear_models_import_nothing_heavy():
    code = """
import sys
from sklearn_ordinal import *
X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
LinearOrdinalLogitClassifier().fit(X, y).summary()
LinearAbstainingClassifier().fit(X, y).predict_with_reject(X)
heavy = "torch skorch dask matplotlib scipy.signal sklearn.linear_model sklearn.mixture"
print([name for name in heavy.split() if name in sys.modules])
"""
    assert run_python(code).strip() == "[]"


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_searches_score_strings_as_ranks(make_ordinal, scoring):
    def scores(model, labels):
        search = GridSearchCV(
            model,
            {"link": ["logit", "probit"]},
            scoring=scoring,
            cv=[(range(200), range(200, 300))],
        )
        return search.fit(X, labels).cv_results_["mean_test_score"]

    assert_allclose(scores(make_ordinal(order=WORDS), NAMES), scores(make_ordinal(), y))


FOLDS = [(np.arange(150), np.arange(150, 300)), (np.arange(150, 300), np.arange(150))]


def fitted(wrap):
    return lambda model, labels: wrap(model).fit(X, labels).predict_proba(X)


RECODING = {
    "cross_val_predict": lambda model, labels: cross_val_predict(
        model, X, labels, cv=FOLDS, method="predict_proba"
    ),
    "calibration": fitted(lambda m: CalibratedClassifierCV(m, cv=FOLDS)),
    "pooled calibration": fitted(lambda m: CalibratedClassifierCV(m, cv=FOLDS, ensemble=False)),
    "voting": fitted(lambda m: VotingClassifier([("a", m)], voting="soft")),
    "stacking": fitted(
        lambda m: StackingClassifier([("a", m)], LogisticRegression(tol=1e-10), cv=FOLDS)
    ),
    "bagging": fitted(lambda m: BaggingClassifier(m, 2, random_state=0)),
}


@pytest.mark.parametrize("name", RECODING)
def test_meta_estimators_treat_strings_as_ranks(make_ordinal, name):
    expected = RECODING[name](make_ordinal(class_weight={0: 2}), y)[:, SORTED]
    found = RECODING[name](make_ordinal(order=WORDS, class_weight={"poor": 2}), NAMES)
    assert_allclose(found, expected, atol=1e-5)


def test_partial_dependence(make_ordinal):
    def curve(model, target):
        return (
            PartialDependenceDisplay.from_estimator(model, X, [0], target=target, grid_resolution=5)
            .lines_[0, 0]
            .get_ydata()
        )

    assert_allclose(
        curve(make_ordinal(order=WORDS).fit(X, NAMES), "poor"),
        curve(make_ordinal().fit(X, y), 0),
    )


@pytest.mark.parametrize("value", ["nonsense", -3.5, np.nan])
@pytest.mark.parametrize("estimator", ESTIMATORS[:5], ids=lambda e: type(e).__name__)
def test_every_wrong_parameter_is_named_with_its_value(estimator, value):
    for name in set(estimator.get_params(deep=False)) - {"estimator", "reject_label"}:
        with pytest.raises(ValueError, match=rf"(?s){name} must be .*; got {value!r}"):
            clone(estimator).set_params(**{name: value}).fit(X, y)


def test_errors_list_the_values_allowed():
    with pytest.raises(ValueError, match="link must be one of 'logit', 'probit', 'cloglog'"):
        LinearOrdinalLogitClassifier(link="logistic").fit(X, y)
    with pytest.raises(ValueError, match=r"'auto' or a number in \(1, inf\); got 1"):
        LinearAbstainingClassifier(payoff=1).fit(X, y)


def test_rejection(make):
    model = make(threshold=0.35, confidence="probability").fit(X, y)
    confidence = model.predict_confidence(X)
    assert_allclose(confidence, model.predict_proba(X).max(axis=1))
    labels, rejected = model.predict_with_reject(X)
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(rejected, confidence < 0.35)
    assert not model.predict_with_reject(X, confidence[0]).rejected[0]
    with pytest.raises(ValueError, match=r"threshold must be a number in \[0, 1\]; got 90"):
        model.predict_with_reject(X, 90)


def test_verbose_shows_progress(make, capsys):
    make().fit(X, y)
    assert capsys.readouterr() == ("", "")
    make(verbose=1).fit(X, y)
    assert "loss=" in capsys.readouterr().err


@pytest.mark.parametrize("link", LINKS)
def test_ordinal_methods_agree_with_the_formula(make_ordinal, link):
    from sklearn_ordinal._loss.links import LINKS as NOISES

    model = make_ordinal(link=link, decision="median", tolerance=1).fit(X, y)
    z = (model.cutpoints_ - model.predict_latent(X)[:, None]) / model.predict_scale(X)[:, None]
    proba, cdf, labels = model.predict_proba(X), NOISES[link].cdf(z), model.predict(X)
    assert_allclose(model.predict_cumulative_proba(X), cdf)
    assert_allclose(proba.cumsum(axis=1)[:, :-1], cdf, atol=1e-12)
    distances = np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
    assert_array_equal(labels, (proba @ distances).argmin(axis=1))
    assert_allclose(model.predict_confidence(X), (proba * (distances[labels] <= 1)).sum(axis=1))
    model.set_params(confidence="distance", link="ignored until the next fit")
    assert_allclose(model.predict_confidence(X), 1 - (proba * distances[labels]).sum(axis=1) / 3)
    assert_array_equal(
        model.predict_interval(X, 0.6).T, [(cdf < q).sum(axis=1) for q in (0.2, 0.8)]
    )


@pytest.mark.parametrize("cutpoints", ["flexible", "equidistant", "symmetric"])
def test_cutpoints_have_their_structure(make_ordinal, cutpoints):
    gaps = np.diff(make_ordinal(cutpoints=cutpoints).fit(*simulate(n_levels=6)).cutpoints_)
    assert gaps.min() > 0
    assert np.allclose(gaps, gaps[::-1]) == (cutpoints != "flexible")
    assert np.allclose(gaps, gaps[0]) == (cutpoints == "equidistant")
