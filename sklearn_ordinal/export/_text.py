"""Counts and TF-IDF weights of words, in a graph that needs no locale.

skl2onnx asks for the locale en_US, rounds the weights to float32, and keeps the stop words
that scikit-learn drops before it forms n-grams.
"""

import re
import unicodedata

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

from ._encoding import matches
from ._graph import Graph
from ._inputs import SymbolicTable
from ._operations import where
from ._symbol import Symbol

# Python's \w in RE2's syntax, and a capital beyond ASCII.
LETTER, CAPITAL = r"[\pL\pN_]", r"[^\P{Lu}A-Z]"
# The token patterns that take each run of letters from some length on, as the default does.
RUNS = re.compile(r"(?:\(\?u\))?(?:\\b)?((?:\\w)+(?:\+|\{[1-9]\d*,\}))(?:\\b)?")
# Token numbers. Those of the vocabulary's words start at 1.
UNKNOWN, STOP_WORD = 0, -1


def vectorize(step: CountVectorizer, table: SymbolicTable) -> Symbol:
    """Return a vectorizer's columns for a column of documents."""
    runs = RUNS.fullmatch(step.token_pattern or "")
    custom = step.preprocessor or step.tokenizer or step.strip_accents
    if custom or not runs or (step.analyzer, step.input) != ("word", "content"):
        raise ValueError(
            f"This {type(step).__name__} cannot be exported. It needs analyzer='word', a "
            r"token_pattern such as the default or r'\w+', and no preprocessor, tokenizer or "
            "strip_accents. Fit it so, or apply it before the ONNX model."
        )
    text, graph = table.texts[0], table.numbers.graph
    graph.conditions.append(~matches(text, "|".join(graph.missing_texts))[:, 0])
    # A spare document, since some operators fail where there is no row or no token. Its one word
    # is long, so that it counts as a token under any likely token_pattern.
    name = graph.with_spare_rows(text.tensor(()), np.array(["spare" * 9], dtype=object))
    if step.lowercase:
        name = graph.node("StringNormalizer", name, case_change_action="LOWER", locale="C")
        graph.rejects.append(f"{type(step).__name__}: an unusual capital beyond ASCII")
        graph.conditions.append(~matches(text, f"(?s).*({_unusual_capitals()}).*")[:, 0])
    options = {"tokenexp": runs[1].replace(r"\w", LETTER), "mincharnum": 1, "pad_value": " "}
    name = graph.node("Tokenizer", name, domain="com.microsoft", mark=0, **options)
    name = graph.without_spare_rows(graph.cast(_count_terms(graph, step, name), float), 1)
    counts = Symbol.row(graph, name, len(step.vocabulary_))
    counts = where(counts > 0, 1.0, 0.0) if step.binary else counts
    return weigh(step, table._replace(numbers=counts)) if type(step) is TfidfVectorizer else counts


def weigh(step: TfidfTransformer | TfidfVectorizer, table: SymbolicTable) -> Symbol:
    """Turn counts into TF-IDF weights."""
    x = table.numbers
    x = where(x > 0, 1 + np.log(x), 0.0) if step.sublinear_tf else x
    x = x * step.idf_ if step.use_idf else x
    if step.norm is None:
        return x
    norm = np.sqrt((x * x).sum(axis=1)) if step.norm == "l2" else abs(x).sum(axis=1)
    return x / where(norm > 0, norm, 1.0)[:, None]


def _count_terms(graph: Graph, step: CountVectorizer, tokens: str) -> str:
    """Count the vocabulary's n-grams in a tensor of shape (n_rows, n_tokens)."""
    terms = sorted(
        (term.count(" ") + 1, term.split(" "), j) for term, j in step.vocabulary_.items()
    )
    words = [word for _, term, _ in terms for word in term]
    numbers = {word: i for i, word in enumerate(dict.fromkeys(words), 1)}
    known = numbers | dict.fromkeys(sorted(step.get_stop_words() or ()), STOP_WORD)
    if step.lowercase:
        known = {form: i for word, i in known.items() for form in _cases(word)}
    table = {"keys_strings": list(known), "values_int64s": list(known.values())}
    name = graph.node("LabelEncoder", tokens, domain="ai.onnx.ml", default_int64=UNKNOWN, **table)
    if step.get_stop_words():
        # Close the gaps: each token moves to its place among those kept, and a stop word adds 0.
        zero, one = graph.constant(0, np.int64), graph.constant(1, np.int64)
        kept = graph.cast(graph.node("GreaterOrEqual", name, zero), np.int64)
        places = graph.node("CumSum", kept, one, exclusive=1)
        blank, values = graph.node("Mul", name, zero), graph.node("Mul", name, kept)
        name = graph.node("ScatterElements", blank, places, values, axis=1, reduction="add")
    (shortest, longest), sizes = step.ngram_range, np.array([size for size, _, _ in terms])
    return graph.node(
        "TfIdfVectorizer",
        name,
        mode="TF",
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=0,
        pool_int64s=[numbers[word] for word in words],
        ngram_counts=[int(sizes[sizes <= n].sum()) for n in range(max(longest, sizes[-1]))],
        ngram_indexes=[j for _, _, j in terms],
    )


def _cases(word: str) -> list[str]:
    """Return the word in small letters, with a capital first, and in capitals.

    The locale "C", which every machine has, lowers only ASCII. So the other capitals remain.
    """
    upper = "".join(c if c.isascii() or len(c.upper()) > 1 else c.upper() for c in word)
    return [word, *(form for form in (upper[:1] + word[1:], upper) if form.lower() == word)]


def _unusual_capitals() -> str:
    """Return a pattern for the words that are spelt in none of the ways of `_cases`."""
    cased = (c for c in map(chr, range(0x80, 0x20000)) if c.lower() != c and c.isalnum())
    # Such as the Turkish dotted I, which is not the capital of its small form.
    odd = "".join(c for c in cased if c.lower().upper() != c or unicodedata.category(c) != "Lu")
    return rf"\p{{Ll}}{LETTER}*{CAPITAL}|{LETTER}{CAPITAL}{LETTER}*\p{{Ll}}|[{odd}]"
