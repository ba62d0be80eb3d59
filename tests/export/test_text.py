"""Documents, exported on one of them."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union

from sklearn_ordinal import LinearOrdinalLogitClassifier, export

from .helpers import assert_same, run

pytestmark = pytest.mark.slow

WORDS = ["good", "bad", "film", "the", "not", "a", "x", "42", "snake_case", "it's"]
WORDS += ["zürich", "été", "größe", "привет", "οδος", "東京"]
LINEAR = LinearOrdinalLogitClassifier(alpha=1e-2)


def documents(n_rows, seed):
    rng = np.random.default_rng(seed)
    forms = [case(word) for word in WORDS for case in (str, str, str.upper, str.title)]
    gaps = [" ", " ", ", ", "\n", " - ", "! "]
    texts = [
        "".join(word + rng.choice(gaps) for word in rng.choice(forms, rng.integers(9)))
        for _ in range(n_rows)
    ]
    return texts, [np.sign(text.count("good") - text.count("bad")) for text in texts]


X, Y = documents(200, 0)
NEW = ["", *documents(400, 1)[0], "gOOd fILm, unheard éof", "the"]


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer()],
        [TfidfVectorizer(lowercase=False, ngram_range=(2, 3), norm="l1")],
        [TfidfVectorizer(stop_words="english", ngram_range=(1, 2), sublinear_tf=True)],
        [TfidfVectorizer(token_pattern=r"(?u)\b\w+\b", binary=True, use_idf=False, norm=None)],
        [TfidfVectorizer(token_pattern=r"\w{4,}", min_df=20, dtype=np.float32)],
        [CountVectorizer(vocabulary=["good film", "bad", "#"]), TfidfTransformer()],
        [make_union(CountVectorizer(max_features=5), TfidfVectorizer(ngram_range=(2, 2)))],
    ],
)
def test_options_capitals_and_scripts(steps):
    exported, _ = assert_same(make_pipeline(*steps, LINEAR).fit(X, Y), X[:1], NEW, 1e-6)
    locales = {a.s for node in exported.graph.node for a in node.attribute if a.name == "locale"}
    assert locales <= {b"C"}


@pytest.mark.parametrize("final", [RandomForestClassifier(10, random_state=0), MultinomialNB()])
def test_other_packages_classifiers(final):
    assert_same(make_pipeline(TfidfVectorizer(), final).fit(X, Y), X[:1], NEW, 1e-6)


def test_capitals_that_the_graph_cannot_lower_and_a_missing_document_are_rejected():
    model, odd = make_pipeline(TfidfVectorizer(), LINEAR).fit(X, Y), ["zÜrich", "ÉTé É", "FİLM"]
    confidence = run(export.to_onnx(model, X), [*odd, None, "ÉTÉ"])[2]
    assert np.isnan(confidence).tolist() == [True, False, True, True, False]
    with pytest.raises(ValueError, match=r"reject 2 rows of X.*unusual capital"):
        export.to_onnx(model, odd)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TfidfVectorizer(analyzer="char"), LINEAR),
        make_pipeline(TfidfVectorizer(strip_accents="unicode"), LINEAR),
        make_pipeline(TfidfVectorizer(token_pattern=r"\b[a-z]+\b"), LINEAR),
        CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), MultinomialNB()), cv=2),
    ],
)
def test_other_ways_of_finding_words_are_refused(model):
    with pytest.raises(ValueError, match=r"cannot be exported.*(analyzer='word'|a vectorizer)"):
        export.to_onnx(model.fit(X, Y), X[:1])
