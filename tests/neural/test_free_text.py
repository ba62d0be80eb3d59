"""Columns of free text, and columns that a net leaves unused."""

import pickle
import uuid
from collections import Counter
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from sklearn_ordinal import (
    AbstainingClassifier,
    OrdinalLogitClassifier,
    TunedRejectClassifier,
    predict_unfamiliar,
)
from sklearn_ordinal._data.profile import Pooling, fit_encoding, is_prose
from sklearn_ordinal._neural.decoys import make_decoys
from sklearn_ordinal.exceptions import FeatureWarning

from ..helpers import QUICK

# Three verdicts, some words that say nothing, and what stands between words.
LANGUAGES = {
    "English": ("awful passable superb", "the box came on a day and it was then as we saw", " "),
    "Russian": ("ужасно сносно отлично", "это был наш заказ для дома уже вчера пришёл", " "),
    "Hindi": ("कम काम कीम", "यह है और में से को पर था भी", " "),
    "Chinese": ("很差 一般 极好", "我们 昨天 收到 这个 东西 的 包装 了 快递", ""),
    "Thai": ("แย่ พอใช้ เยี่ยม", "สินค้า มา ถึง วัน นี้ กล่อง และ ของ", ""),
    "emoji": ("😡 😐 😍", "the box came on a day and it was then as we saw", " "),
}


def reviews(n_rows, seed=0, language="English"):
    rng = np.random.default_rng(seed)
    verdicts, others, space = LANGUAGES[language]
    y = rng.integers(3, size=n_rows)
    words = [[verdicts.split()[k], *rng.choice(others.split(), 6)] for k in y]
    texts = [space.join(rng.permutation(each)) for each in words]
    return pd.DataFrame({"price": rng.normal(size=n_rows), "review": texts}), y


(X, y), (NEW, TRUTH) = reviews(400), reviews(200, seed=1)
Net = partial(OrdinalLogitClassifier, **QUICK | {"max_epochs": 10, "batch_size": 64})


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
def test_words_in_any_script_are_found_and_learnt(language):
    model = Net(max_epochs=6).fit(*reviews(1000, 0, language))
    assert (model.text_features_, model.categories_) == (["review"], {})
    assert model.score(*reviews(200, 1, language)) > 0.9


def test_the_weights_are_those_of_scikit_learns_vectoriser():
    _, matrix = fit_encoding(X, text_features="review", pooling=Pooling(2, 10, max_terms=1000))
    options = {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True, "token_pattern": r"\w+"}
    expected = TfidfVectorizer(**options).fit_transform(X.review)
    # The columns come in another order.
    assert_allclose((matrix[:, 2:] @ matrix[:, 2:].T).toarray(), (expected @ expected.T).toarray())


@pytest.mark.parametrize(
    "values",
    [
        [str(uuid.UUID(int=7**40 * i % 2**128)) for i in range(300)],
        [f"order no {i} A{i}" for i in range(300)],
        [f"{a}son, {b}ny" for a in "ABCDEFGHIJKLMNOPQRST" for b in "ABCDEFGHIJKLMNO"],
        X.review[:30].tolist() * 10,
    ],
    ids=["keys", "numbered", "names", "long categories"],
)
def test_ids_and_categories_are_no_prose(values):
    assert not is_prose(Counter(values))


def test_what_the_user_says_overrides_auto():
    repeated = X.assign(review=np.resize(X.review[:100], 400))
    assert Net().fit(repeated, y).text_features_ == ["review"]
    for options in ({"text_features": None}, {"categorical_features": "review"}):
        assert list(Net(**options).fit(repeated, y).categories_) == ["review"]
    assert Net().fit(repeated.astype({"review": "category"}), y).text_features_ == []
    assert Net(text_features=[1]).fit(X.to_numpy()[:20], y[:20]).text_features_ == [1]
    with pytest.raises(ValueError, match=r"\['review'\] are in both"):
        Net(text_features="review", categorical_features="review").fit(X, y)
    with pytest.raises(ValueError, match=r"monotonic_cst.*review"):
        Net(monotonic_cst={"review": 1}).fit(X, y)


def test_a_module_gets_words_only_when_asked():
    module = partial(nn.LazyLinear, 8)
    assert Net(module=module, text_features="review").fit(X, y).score(NEW, TRUTH) > 0.9
    with pytest.warns(FeatureWarning, match=r"\['review'\] unused.*text_features"):
        Net(module=module).fit(X, y)


def test_missing_text_is_informative_however_it_is_spelt(make_net):
    silent = X.assign(review=X.review.mask(y == 0))
    model = make_net(max_epochs=10, batch_size=64).fit(silent, y)
    expected = model.predict_proba(NEW.assign(review=None))
    assert (expected.argmax(axis=1) == 0).all()
    for nothing in (np.nan, "", " ", "NA"):
        assert_array_equal(model.predict_proba(NEW.assign(review=nothing)), expected)
    for odd in (5, "...", "zzz", "cut \ud83d", "word " * 10_000):
        assert np.isfinite(
            model.predict_proba(NEW[:1].assign(review=pd.Series([odd], dtype=object)))
        ).all()


def test_a_stored_model_holds_no_words_and_any_container_will_do(make_net):
    model = make_net().fit(X, y)
    stored, expected = pickle.dumps(model), model.predict_proba(NEW)
    assert b"superb" not in stored
    model = pickle.loads(stored)
    for table in (pl.from_pandas(NEW), NEW.assign(review=NEW.review.str.upper())):
        assert_array_equal(model.predict_proba(table), expected)
    assert_allclose(model.predict_proba(NEW[3:4]), expected[3:4], atol=1e-6)
    assert_allclose(model.predict_proba(dd.from_pandas(NEW, 2)).compute(), expected, atol=1e-6)


def test_partial_fit_learns_words_that_the_first_batch_lacks():
    model = Net(hidden_layer_sizes=8, n_members=1).partial_fit(*reviews(100, 0, "Russian"))
    for _ in range(10):
        model.partial_fit(X, y)
    assert model.score(NEW, TRUTH) > 0.9
    with pytest.raises(ValueError, match=r"text_features.*changed"):
        model.set_params(text_features=None).partial_fit(X, y)


def test_decoys_keep_each_text_whole_and_long_text_is_familiar():
    model = AbstainingClassifier(**QUICK).fit(X, y)
    network, rows = model._model.network, model._encode(X)
    decoys = make_decoys(network, rows, 100, np.random.default_rng(0))
    assert_allclose((decoys[:, 2:] @ rows[:, 2:].T).toarray().max(axis=1), 1)
    assert not predict_unfamiliar(model, X.assign(review=X.review * 20)).any()
    assert predict_unfamiliar(model, X.assign(price=1e3)).all()


def test_in_a_pipeline_a_search_and_a_guarded_wrapper():
    pipeline = make_pipeline(FunctionTransformer(), Net())
    for inner in (Net(), GridSearchCV(pipeline, {"ordinallogitclassifier__lr": [0.02]}, cv=2)):
        model = TunedRejectClassifier(inner, max_risk=0.2, novelty="auto", random_state=0)
        labels, rejected = model.fit(*reviews(700)).predict_with_reject(NEW)
        assert rejected.mean() < 0.1
        assert (labels == TRUTH).mean() > 0.9


def test_linear_models_name_the_column_and_the_remedy(make_linear):
    with pytest.warns(FeatureWarning, match="'review' holds free text.*left out.*TfidfVectorizer"):
        make_linear().fit(X, y)


@pytest.mark.parametrize(
    ("column", "options", "reason"),
    [
        (7, {}, "constant"),
        ("same", {}, "constant"),
        (np.nan, {}, "empty"),
        (None, {}, "empty"),
        (["twice", "twice", *(f"k{i}" for i in range(398))], {}, "hardly ever repeat"),
        ([f"k{i}" for i in range(400)], {"text_features": "spare"}, "no word"),
    ],
)
def test_an_unused_column_is_named(column, options, reason):
    with pytest.warns(FeatureWarning, match=rf"\['spare'\] unused: .*{reason}"):
        Net(max_epochs=1, **options).fit(X[["price"]].assign(spare=column), y)
