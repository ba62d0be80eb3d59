"""Refusing steps whose bin edges, tree splits or ties skl2onnx would not reproduce exactly."""

import numpy as np
from sklearn import preprocessing
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from .._utils.blocks import dense
from .._utils.types import Array, Estimator
from ._inputs import SymbolicTable
from ._probes import dissect
from ._rounding import Error, require_exact

# Other trees round X to float32, which hides float64's last digits.
COMPARE_IN_FLOAT64 = (
    HistGradientBoostingClassifier,
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
)


def _bearable_error(step: object) -> Error | None:
    """Return the input's rounding error that a step with edges or splits tolerates, or None."""
    parts = dissect(step)[1]
    if any(isinstance(part, COMPARE_IN_FLOAT64) for part in parts):
        return Error.NONE
    return Error.FLOAT64 if any(isinstance(part, BaseDecisionTree) for part in parts) else None


def _can_tie(rows: Array) -> bool:
    """Tell whether rows repeat, or no column has the distinct values that make ties improbable."""
    columns = (each[~np.isnan(each)] for each in rows.T)
    # In float32, a few of many continuous values are equal by chance. The 1% is a convention.
    continuous = any(len(np.unique(each)) > 0.99 * len(each) for each in columns)
    return not continuous or len(np.unique(rows, axis=0)) < len(rows)


def check_edges(step: Estimator, table: SymbolicTable) -> None:
    """Refuse the differences that show on too few rows for the probes to find."""
    if (bearable := _bearable_error(step)) is not None:
        require_exact(table.numbers, type(step).__name__, bearable)
    for part in dissect(step)[1]:
        if hasattr(part, "_fit_X") and _can_tie(dense(part._fit_X)):
            raise ValueError(
                f"{type(part).__name__} cannot be exported, since its training rows repeat or lie "
                "on a grid, and among equally near neighbours skl2onnx takes others than Python. "
                "Use another, such as SimpleImputer for missing values, or serve it from Python."
            )
        # The steps that read computed numbers: in a Pipeline, or on top of a stack.
        chain = [each for _, each in part.steps] if isinstance(part, Pipeline) else []
        later = [each for each in chain if not isinstance(each, SimpleImputer)][1:]
        later += [part.final_estimator_] if isinstance(part, StackingClassifier) else []
        if isinstance(part, CountVectorizer) or (later and _bearable_error(later) is not None):
            raise ValueError(
                f"{type(step).__name__} cannot be exported, since it holds a vectorizer, or trees "
                "or bins that read computed numbers, and skl2onnx changes those on some rows. Put "
                "any transformers before it, in an outer Pipeline, or serve it from Python."
            )
