"""Rubin's rules, which pool the fits to several imputations of one table.

With m estimates, W the mean of their variances and B the variance between them, the pooled
estimate is their mean, and its variance is ``W + (1 + 1 / m) B`` (Rubin, 1987). A single fit
passes through unchanged, so each function has one path for both.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from ..._models.linear import LinearOrdinalModel
from ..._selective.wrapping.nested import final_estimator, transformers
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator
from .columns import effect_names
from .record import is_imputing, join, linear_ordinal


class Fit(NamedTuple):
    """One fitted model, with its rows and the user's covariance if there are any."""

    model: Estimator
    X: Any
    covariance: ArrayLike | None

    @property
    def fitted(self) -> LinearOrdinalModel:
        return linear_ordinal(self.model)

    @property
    def residual_df(self) -> float:
        """Return the complete-data degrees of freedom: the rows less the parameters."""
        return max(float(self.fitted.target.totals.sum() - self.fitted.estimated.sum()), 1.0)


def require_order(what: str, labels: Any, names: list[str]) -> None:
    """Raise if pandas' labels are these names in another order, as the cells go by position."""
    if (given := list(map(str, labels))) != names and sorted(given) == sorted(names):
        raise ValueError(
            f"{what} is read by position, but is labelled in another order. Reindex it by "
            f"{listing(names)}."
        )


def read_fit(model: Estimator, X: Any, covariance: Any) -> Fit:
    """Return a single fit, whose covariance must be in the order of its estimates."""
    for labels in getattr(covariance, "axes", ()):
        require_order("covariance", labels, effect_names(model)[0])
    return Fit(model, X, covariance)


def read_fits(model: Estimator, X: Any, covariance: Any) -> list[Fit]:
    """Return the one fit of an ordinary model, or one for each imputation."""
    if isinstance(model, list | tuple):
        models = _comparable(model)
        several = isinstance(X, list | tuple) and len(getattr(X[0], "shape", "")) == 2
        tables = X if several else [X] * len(models)
    else:
        check_is_fitted(model)
        if not is_imputing(final := final_estimator(model)):
            return [read_fit(model, X, covariance)]
        steps, models = transformers(model), final.estimators_
        if steps and X is not None:
            raise ValueError(
                "Effects and means change the columns of X, so these must be the ones that were "
                "imputed. Put the whole Pipeline inside MultipleImputationClassifier."
            )
        models = [make_pipeline(*steps, each) if steps else each for each in models]
        tables = [None] * len(models) if X is None else final.impute(X)
    given: Any = [None] * len(models) if covariance is None else covariance
    if not len(models) == len(tables) == len(given) or np.ndim(given[0]) == 1:
        raise ValueError(
            f"Pooling {len(models)} fits takes a list of as many covariances or none, and a list "
            "of as many completed tables or a single one."
        )
    return list(map(read_fit, models, tables, given))


def _comparable(models: Sequence[Estimator]) -> Sequence[Estimator]:
    """Return the models, or raise unless they are fits of one model to the same labels."""

    def signature(model: Estimator) -> object:
        fitted = linear_ordinal(model)
        names = effect_names(model)[0]
        groups = [(each.columns, each.slopes) for each in getattr(fitted, "groupings", ())]
        return names, groups, fitted.link, fitted.structure, fitted.target.totals.round(6).tolist()

    signatures = list(map(signature, models))
    if len(models) < 2 or signatures.count(signatures[0]) < len(models):
        raise ValueError(
            "A list to pool must hold at least two fits of one model to the same rows and labels, "
            "each with its own imputations. They must agree in link, columns and categories."
        )
    return models


class Quantities(NamedTuple):
    """Estimates with their errors, degrees of freedom and notes. Pooled ones have a ``fmi``."""

    values: Array
    errors: Array
    df: Array
    notes: Array
    fmi: Array | None = None

    @property
    def columns(self) -> dict[str, Array]:
        """Return the columns that pooling adds to a table."""
        return {} if self.fmi is None else {"df": self.df, "fmi": self.fmi}


def pool(parts: Sequence[Quantities], complete_df: float) -> Quantities:
    """Pool the same quantities of each fit. Each keeps the notes that it has in any fit."""
    phrases = ("; ".join(row).split("; ") for row in zip(*(p.notes for p in parts), strict=True))
    notes = np.array([join(*row) for row in phrases], dtype=object)
    if len(parts) == 1:
        return parts[0]._replace(notes=notes)
    values, errors, df = np.stack([part[:3] for part in parts], axis=1, dtype=float)
    between = (1 + 1 / len(parts)) * (values - values[0]).var(axis=0, ddof=1)
    total = (errors**2).mean(axis=0) + between
    share = between / np.where(total == 0, 1, total)
    df, fmi = pooled_df(share, len(parts), np.minimum(df.mean(axis=0), complete_df))
    return Quantities(values.mean(axis=0), np.sqrt(total), df, notes, fmi)


def pooled_df(share: Any, n_fits: int, complete_df: Any) -> tuple[Any, Any]:
    """Return Barnard and Rubin's (1999) degrees of freedom, and the missing information.

    ``share`` is the part of the total variance that is owed to the missing values.
    """
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    df = observed / (1 + observed * share**2 / (n_fits - 1))
    return df, share + (1 - share) * 2 / (df + 3)


def pooling_notes(fits: Sequence[Fit]) -> list[str]:
    """Return the footnote of a pooled table."""
    note = (
        f"Pooled over {len(fits)} imputations by Rubin's rules; fmi is the fraction of missing "
        "information."
    )
    return [note] * (len(fits) > 1)
