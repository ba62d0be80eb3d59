"""Formulas, as formulaic evaluates them.

formulaic never sees a column's name. Each is replaced by a placeholder first, so no name
can be run as code, hide a function, or share its state with a name that is spelt alike.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils.extras import require
from .._utils.messages import listing
from .._utils.types import Array, Unseen
from .formula_functions import State, functions

if TYPE_CHECKING:
    from formulaic.parser.types import Term
    from pandas import DataFrame

_PLACEHOLDER = re.compile(r"_column_(\d+)_(?:ranked_)?")
_WHOLE_FACTOR = re.compile(rf"C\({_PLACEHOLDER.pattern}[,)]")
# A column on either side of <, <=, > or >=, or before a method that uses its order.
_COMPARED = re.compile(
    r"(?P<after>[<>]=?[\s(]*)?_column_(?P<position>\d+)_"
    r"(?P<before>(?=\s*(?:[<>]|\.(?:lt|le|gt|ge|between|cat\.codes)\b)))?"
)
# An empty keyword expansion, which makes a call's text unique without changing its value.
_NOTHING = ", **{}"
# A name in backticks or in Q(), a string literal, a bare name, or the dot for all columns.
_TOKEN = re.compile(
    r"""
      `(?P<quoted>[^`]*)`
    | \bQ\((?P<mark>["'])(?P<called>.*?)(?P=mark)\)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | (?<![\w.)\]]) (?P<bare>[^\W\d][\w.]*+) (?P<applied>\s*(?:\(|=(?!=)))?
    | (?<![\w.)\]]) (?P<dot>\.) (?![\w.])
    """,
    re.VERBOSE,
)
# A whole power at the end of a term, as in x**2 + z.
_POWER = re.compile(r"(\*\*|\^)\s*\d+(?=\s*($|[-+*/:)]))")
# A factor that reads numbers as codes: as levels, by equality or by their digits.
_AS_CODES = re.compile(r"\bC\(|[=!]=|isin\(|%|//")
_FINDS_MISSING = re.compile(rf"{_PLACEHOLDER.pattern}\.(?:(?:is|not)(?:na|null)|fillna)\b")
_COMPARES = re.compile(r"[<>]|[=!]=|\.(?:lt|le|gt|ge|eq|ne|between|isin)\(")
# A column whose method is called, or that is the first argument of a call.
_SUMMARISED = re.compile(r"_column_\d+_(?=\.)|(?<=\w\()_column_\d+_(?!ranked)")
# The modules that formulaic offers. In np.log(x), np is the module even if a column has that name.
_MODULES = ("np", "contr")
_GROUPS = (
    "For a random intercept such as (1 | judge), give passthrough=['judge'] here, and "
    "random_intercepts=['judge'] to MixedOrdinalClassifier, which also takes random_slopes."
)


class ModelMatrix(NamedTuple):
    """A formula's values on some rows.

    Attributes
    ----------
    matrix : shape (n_rows, n_columns), without the intercept.
    names : the columns' names.
    terms : for each term, its factors, each "number" or "category", and its columns' positions.
    state : the knots, centres and levels that were used, as plain data.
    unseen : the rows for which a call of ``C`` had no level.
    """

    matrix: Array
    names: list[str]
    terms: list[tuple[dict[str, str], list[int]]]
    state: State
    unseen: Unseen


def placeholder(position: int, ranked: bool = False) -> str:
    """Return what formulaic calls a column of X, or its ordered form in a comparison."""
    return f"_column_{position}_{'ranked_' * ranked}"


def rank_comparisons(text: str, ordered: Sequence[int]) -> str:
    """Let comparisons use the ordered form of these columns."""

    def replace(found: re.Match[str]) -> str:
        position, compared = int(found["position"]), found["after"] or found["before"] is not None
        ranked = bool(compared) and position in ordered
        return (found["after"] or "") + placeholder(position, ranked)

    return _COMPARED.sub(replace, text)


def parse(formula: str, columns: Sequence[str], others: Sequence[int]) -> tuple[str, list[int]]:
    """Return the formula in placeholders, and the positions of the columns that it uses.

    ``others`` are the columns that a dot stands for.
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string, such as 'a * b + log(c)'; got {formula!r}.")
    formulaic = require("formulaic", "formula")
    text = _hide_names(formula, columns, others).strip().removeprefix("~")
    try:
        parsed = formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = _show_names(str(error).splitlines()[0], columns)
        raise ValueError(f"The formula {formula!r} cannot be read: {reason} {_GROUPS}") from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(
            f"The formula {formula!r} has several parts. Write only what follows the ~, and "
            f"pass y to fit. {_GROUPS}"
        )
    if "1" not in map(str, parsed):
        raise ValueError(
            f"The formula {formula!r} removes the intercept, but the cutpoints always hold "
            "one. Leave out the '- 1' or '0 +'."
        )
    lookups = {f.expr for term in parsed for f in term.factors if f.eval_method.value == "lookup"}
    if unknown := sorted(name for name in lookups if not _PLACEHOLDER.fullmatch(name)):
        raise _no_column(unknown[0], columns)
    for power in _POWER.finditer(text):
        # Outside a call such as I(), x**2 crosses x with itself, which is just x. So a power is
        # a mistake if the formula has the same terms without it.
        if formulaic.Formula(text[: power.start()] + text[power.end() :]) == parsed:
            raise ValueError(
                f"In the formula {formula!r}, {power[0].strip()} has no effect, since it crosses "
                "terms there. For a power, write I(x**2) or poly(x, 2)."
            )
    used = {int(j) for term in parsed for j in _PLACEHOLDER.findall(str(term))}
    return text, sorted(used)


def written_columns(formula: str, columns: Sequence[str]) -> set[int]:
    """Return the positions of the columns that a formula names itself, not through a dot."""
    return set(map(int, _PLACEHOLDER.findall(_hide_names(formula, columns, ()))))


def coded_columns(text: str) -> set[int]:
    """Return the positions of the columns that a parsed formula reads as codes in some factor."""
    parsed = require("formulaic", "formula").Formula(text)
    factors = (f.expr for term in parsed for f in term.factors if _AS_CODES.search(f.expr))
    return {int(j) for factor in factors for j in _PLACEHOLDER.findall(factor)}


def constants(text: str, *, compared: bool = False) -> dict[int, list[Any]]:
    """Return, by position, the texts and numbers that stand in one factor with each column.

    With ``compared``, only the factors that compare something count.
    """
    parsed = require("formulaic", "formula").Formula(text)
    found: dict[int, list[Any]] = defaultdict(list)
    for factor in dict.fromkeys(f.expr for term in parsed for f in term.factors):
        own = [node.value for node in ast.walk(ast.parse(factor)) if isinstance(node, ast.Constant)]
        for j in (
            _PLACEHOLDER.findall(factor)
            if own and (not compared or _COMPARES.search(factor))
            else ()
        ):
            found[int(j)] += own
    return found


def tested_for_missing(text: str) -> set[int]:
    """Return the positions of the columns whose missing values a formula asks pandas for."""
    return set(map(int, _FINDS_MISSING.findall(text)))


def _no_column(name: str, columns: Sequence[str]) -> ValueError:
    return ValueError(
        f"The formula names {name!r}, but X has the columns {listing(columns, 30)}. Put a name "
        "with spaces or signs in `backticks`."
    )


def _hide_names(formula: str, columns: Sequence[str], others: Sequence[int]) -> str:
    hidden = {name: placeholder(j) for j, name in enumerate(columns)}

    def replace(token: re.Match[str]) -> str:
        if token["dot"]:
            return f"({' + '.join(map(placeholder, others)) or 1})"
        if (name := token["quoted"] or token["called"]) is not None:
            if name not in hidden:
                raise _no_column(name, columns)
            return hidden[name]
        if (name := token["bare"]) is None:
            return token[0]
        if name in hidden and not token["applied"]:
            return hidden[name]
        owner, dot, _ = name.partition(".")  # as in age.clip(upper=90)
        if dot and owner in hidden and owner not in _MODULES:
            return hidden[owner] + token[0].removeprefix(owner)
        return token[0]

    return _TOKEN.sub(replace, formula)


def _show_names(text: str, columns: Sequence[str]) -> str:
    names = {str(j): name for j, name in enumerate(columns)}
    return _PLACEHOLDER.sub(lambda found: names.get(found[1], found[0]), text.replace(_NOTHING, ""))


def _spell_apart(expression: str) -> str:
    """Make the text of repeated calls unique, since formulaic keys their state by it."""
    tree, seen = ast.parse(expression), Counter[str]()
    calls = [(ast.unparse(n), n) for n in ast.walk(tree) if isinstance(n, ast.Call) and n.args]
    for spelling, call in reversed(calls):
        call.keywords += [ast.keyword(None, ast.Dict([], []))] * seen[spelling]
        seen[spelling] += 1
    return ast.unparse(tree) if len(seen) < len(calls) else expression


def evaluate(
    text: str, frame: "DataFrame", columns: Sequence[str], state: State | None = None
) -> ModelMatrix:
    """Evaluate a parsed formula on a pandas frame of placeholders; learn the state if None."""
    formulaic = require("formulaic", "formula")
    state = deepcopy(state or {"transforms": {}, "levels": {}})
    unseen: Unseen = {}
    parsed = formulaic.Formula(text)
    context = functions(partial(_show_names, columns=columns), unseen)
    for factor in (factor for term in parsed for factor in term.factors):
        if factor.expr.count("(") > 1:
            factor.expr = _spell_apart(factor.expr)
    spec = formulaic.ModelSpec(
        formula=parsed,
        na_action="ignore",
        output="numpy",
        transform_state=state["transforms"],
        encoder_state={
            factor: ("categorical", {"categories": levels})
            for factor, levels in state["levels"].items()
        },
    )
    try:
        with np.errstate(all="ignore"):
            result = spec.get_model_matrix(frame, context=context)
        matrix = np.asarray(result, dtype=float)[:, 1:]
    except (formulaic.errors.FormulaicError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"The formula cannot be evaluated: {_show_names(str(error), columns)} X has the "
            f"columns {listing(columns)}. Expressions are Python: a power is I(x**2), and "
            "R's factor() is C(), which an expression that gives text needs too."
        ) from error
    spec = result.model_spec
    names = [_show_names(name, columns) for name in spec.column_names[1:]]
    levels = {
        factor: np.asarray(found["categories"], dtype=object).tolist()
        for factor, (_, found) in spec.encoder_state.items()
        if "categories" in found
    }
    _check_values(matrix, names, levels)

    def kinds(term: "Term") -> dict[str, str]:
        own = [factor.expr for factor in term.factors]
        return {_show_names(f, columns): "category" if f in levels else "number" for f in own}

    _intercept, *indices = spec.term_indices.items()
    terms = [(kinds(term), [j - 1 for j in own]) for term, own in indices if own]
    state = {"transforms": spec.transform_state, "levels": levels}
    return ModelMatrix(matrix, names, terms, state, unseen)


def check_rowwise(
    text: str, frame: "DataFrame", columns: Sequence[str], design: ModelMatrix
) -> None:
    """Raise if a row's values depend on the other rows, as those of ``x - x.mean()`` do."""
    # Half of float64's digits: far above rounding, and far below any change that matters.
    tolerance = 1e-8 * np.abs(design.matrix).max(axis=0)
    # Half of the rows may have the median or the maximum of all, and so may any one row. But the
    # rows with a term's lowest and highest value cannot both have it. Each expression is tried in
    # its first term only, which bounds the work for a product with a dot.
    first = {f: own for factors, own in design.terms[::-1] for f in factors if f not in columns}
    ends = design.matrix[:, sorted({j for own in first.values() for j in (own[0], own[-1])})]
    # A cap such as x.quantile(0.9) shows only at the ends of the column itself.
    summarised = frame[sorted(set(_SUMMARISED.findall(text)))].select_dtypes("number")
    ends = np.column_stack([ends, summarised.to_numpy(float)])
    singles = np.unique([0, *ends.argmin(axis=0), *ends.argmax(axis=0)])
    for rows in (*(slice(i, i + 1) for i in singles), slice(len(frame) // 2, None)):
        alone = evaluate(text, frame[rows].reset_index(drop=True), columns, design.state).matrix
        if (differs := (np.abs(alone - design.matrix[rows]) > tolerance).any(axis=0)).any():
            raise ValueError(
                f"{listing(np.array(design.names)[differs])} would change with the other rows of "
                "X, so new rows would be predicted wrongly. Use center(), scale() or poly(), "
                "which remember the fit, or write the constant out."
            )


def refuse_unseen(unseen: Unseen) -> None:
    """Raise if some rows have a level for which the formula has no column."""
    for name, rows in unseen.items():
        raise ValueError(
            f"{name!r} has a value that is no level of the fit in {rows.sum():,} rows, such as row "
            f"{rows.argmax()}. Correct them, or list every level with C({name}, levels=[...]). "
            "predict_with_reject(model, X) and TunedRejectClassifier reject such rows instead."
        )


def levels_of_numbers(state: State) -> dict[int, Array]:
    """Return, by position in X, the levels of each column that stands alone in ``C()``."""
    found = ((_WHOLE_FACTOR.match(factor), levels) for factor, levels in state["levels"].items())
    return {int(match[1]): np.array(levels, dtype=object) for match, levels in found if match}


def _check_values(matrix: Array, names: list[str], levels: dict[str, list[object]]) -> None:
    if hidden := [v for values in levels.values() for v in values if str(v).startswith("__")]:
        raise ValueError(
            f"formulaic would leave out the categories {listing(hidden)}, since they begin "
            "with two underscores. Rename them."
        )
    if (counts := (~np.isfinite(matrix)).sum(axis=0)).any():
        found = [f"{name}: {count:,}" for name, count in zip(names, counts, strict=True) if count]
        raise ValueError(
            f"The formula gives missing or infinite values, counted by column: {listing(found)}. "
            "Drop those rows or impute them, and check for a logarithm of 0 or less."
        )
