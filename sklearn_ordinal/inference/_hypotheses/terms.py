"""Terms: the groups of coefficients that are tested together."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer

from ..._utils.messages import listing
from ..._utils.types import Array
from .._fit.columns import TracedColumn, design_columns, leaves

_EXPANDING = OneHotEncoder, PolynomialFeatures, SplineTransformer


class Term(NamedTuple):
    """A group of design columns.

    Attributes
    ----------
    factors : for each of its factors, "number" or "category". ``a:b`` has two.
    """

    name: str
    columns: Array
    factors: dict[str, str]


class ModelTerms(NamedTuple):
    """The terms to test, and those that the model was built from."""

    tested: list[Term]
    built: list[Term]

    def above(self, term: Term) -> list[Term]:
        """Return the interactions that contain a term, or some part of it."""
        parts = [term, *(t for t in self.built if np.isin(t.columns, term.columns).any())]
        found = {
            other.name: other._replace(columns=np.setdiff1d(other.columns, term.columns))
            for other in self.built + self.tested
            if any(part.factors.keys() < other.factors.keys() for part in parts)
        }
        return [other for other in found.values() if len(other.columns)]

    def span(self, term: Term) -> Array:
        """Return the columns that a term would have in a formula of its own.

        Its categories then lose no level to the terms below it, so that the span does not
        depend on which level is the reference.
        """
        numbers = {factor for factor, kind in term.factors.items() if kind == "number"}
        below = [t.columns for t in self.built if numbers <= t.factors.keys() < term.factors.keys()]
        return np.unique(np.concatenate([term.columns, *below]))


def model_terms(model: Any, given: Any) -> ModelTerms:
    """Return a model's terms. Those given by hand replace the ones that they cover."""
    columns = design_columns(model)
    groups: dict[str | int, list[int]] = defaultdict(list)
    for j, column in enumerate(columns):
        groups[j if column.term is None else column.term].append(j)
    built = []
    for own in groups.values():
        first = columns[own[0]]
        name = first.name if first.term is None else first.term
        built.append(Term(name, np.array(own), first.factors or {name: "number"}))
    if given is None:
        return ModelTerms(built, built)
    by_hand = _read_terms(given, columns, built)
    covered = {j for term in by_hand for j in term.columns}
    tested = by_hand + [term for term in built if not covered.issuperset(term.columns)]
    return ModelTerms(sorted(tested, key=lambda term: term.columns[0]), built)


def term_notes(model: Any, given: Any) -> list[str]:
    """Return a caveat if some step has made columns that belong together, unknown to us."""
    steps = {type(step).__name__ for step in leaves(model) if isinstance(step, _EXPANDING)}
    note = (
        f"Each column made by {' and '.join(sorted(steps))} is tested alone. Group them with "
        "terms=, or use Formula."
    )
    return [note] if steps and given is None else []


def _read_terms(given: Any, columns: list[TracedColumn], built: list[Term]) -> list[Term]:
    if not isinstance(given, Mapping):
        raise TypeError(
            "terms must be a dict from each term's name to its columns, such as "
            f"{{'age': ['age', 'age_squared']}}; got {given!r}."
        )
    known: dict[Any, Any] = {j: [j] for j in range(len(columns))}
    known |= {column.name: [j] for j, column in enumerate(columns)}
    known |= {term.name: term.columns for term in built}
    terms = []
    for name, members in given.items():
        members = [members] if np.isscalar(members) else list(members)
        if not members or any(isinstance(m, bool | np.bool_) or m not in known for m in members):
            raise ValueError(
                f"The term {name!r} is given as {listing(members)}. List names of coefficients "
                f"or of terms, from {listing([k for k in known if isinstance(k, str)], 30)}, or "
                f"positions below {len(columns)}."
            )
        own = np.unique(np.concatenate([known[member] for member in members]))
        terms.append(Term(str(name), own, dict.fromkeys(str(name).split(":"), "number")))
    return terms
