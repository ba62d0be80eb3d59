"""What the steps of a Pipeline have made of each column that a linear model sees."""

from collections.abc import Hashable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.pipeline import FeatureUnion, Pipeline

from ..._data.cells import read_cells
from ..._selective.wrapping.nested import final_estimator, transformers
from ..._utils.types import Array, Estimator
from .record import cutpoint_names, linear_ordinal

_DIVIDING = preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler
_DISTORTING = (
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.Normalizer,
)


class TracedColumn(NamedTuple):
    """A column, and what the earlier steps of a Pipeline have done to it.

    Attributes
    ----------
    term : the formula's term or the categorical column that it belongs to, if any.
    factors : for each factor of a formula's term, "number" or "category".
    unit : the size of its unit, in those of X, after scalers; NaN after a nonlinear one.
    days : whether it is a time, which the estimator counts in days.
    """

    name: str
    term: str | None = None
    factors: dict[str, str] | None = None
    unit: float = 1.0
    days: bool = False


def input_columns(model: Estimator) -> list[TracedColumn]:
    """Return the columns that reach the final estimator."""
    *steps, final = _chain(model)
    return _inputs(final, reduce(_trace, steps, None)) or []


def design_columns(model: Estimator) -> list[TracedColumn]:
    """Return the column of each coefficient."""
    encoding, inputs = linear_ordinal(model).encoding, input_columns(model)
    names, columns = encoding.design_names([column.name for column in inputs]), []
    for name, j in zip(names, encoding.design_sources, strict=True):
        source = inputs[j]
        if encoding.kinds[j] == "category" and source.term is None:
            source = source._replace(term=source.name, factors={source.name: "category"})
        columns.append(source._replace(name=name, days=encoding.kinds[j] in ("time", "duration")))
    return columns


def feature_names(model: Estimator) -> list[str]:
    """Return the name of each coefficient."""
    return [column.name for column in design_columns(model)]


def effect_names(model: Estimator) -> tuple[list[str], Array]:
    """Return each effect's name and kind."""
    fitted, columns = linear_ordinal(model), feature_names(model)
    cuts = cutpoint_names(fitted)
    groups = {
        "cutpoint": cuts,
        "coefficient": columns,
        "nominal": [f"{columns[j]} at {cut}" for j in fitted.nominal_features for cut in cuts],
        "scale": [f"scale: {columns[j]}" for j in fitted.scale_features]
        + ["log(scale)"] * fitted.spec().learn_scale,
    }
    names = [name for group in groups.values() for name in group]
    kinds = np.repeat(list(groups), [len(group) for group in groups.values()])
    if fitted.offset is not None:
        kinds[len(cuts) + fitted.offset] = "offset"
    return names, kinds


def plain_name(name: str) -> str:
    """Return a name without a ColumnTransformer's prefix, or a formula's mark on a level."""
    return name.rpartition("__")[2].replace("[T.", "[")


def leaves(model: Estimator) -> Iterator[Estimator]:
    """Yield each fitted transformer of a model in turn, and then its final estimator."""
    for step in _chain(model):
        if _by_column(step):
            parts = [part for name, part, _ in step.transformers_ if _width(step, name)]
        elif isinstance(step, FeatureUnion):
            parts = [part for _, part in step.transformer_list]
        else:
            yield step
            continue
        yield from (leaf for part in parts for leaf in leaves(part))


def learnt_levels(model: Estimator) -> dict[str, list[Hashable]]:
    """Return the categories of each column, as the first step that has some has learnt them.

    The reference stands first, and the missing value is None.
    """
    found: dict[str, list[Hashable]] = {}
    direct = not transformers(model)  # so that an array's positions are those of X
    for step in leaves(model):
        learnt, names = getattr(step, "categories_", {}), getattr(step, "feature_names_in_", ())
        if not isinstance(learnt, dict):  # scikit-learn's encoders
            learnt = dict(zip(names, learnt, strict=False))
        dropped = getattr(step, "drop_idx_", None)
        for k, (name, own) in enumerate(learnt.items()):
            values, index = read_cells(np.asarray(own, dtype=object), name).distinct()
            levels = [values[i] if i >= 0 else None for i in index]
            first = [] if dropped is None or dropped[k] is None else [levels[dropped[k]]]
            key = f"x{name}" if direct and isinstance(name, int) else name
            found.setdefault(key, list(dict.fromkeys(first + levels)))
    return found


def rescales(step: Estimator) -> bool:
    """Tell whether a step is one of scikit-learn's scalers."""
    return isinstance(step, (*_DIVIDING, *_DISTORTING, preprocessing.MinMaxScaler))


def _chain(model: Estimator) -> Iterator[Estimator]:
    """Yield the steps that rows pass through in turn, out of their Pipelines and wrappers."""
    for pipeline in transformers(model):
        # A sampler changes no column, and has no transform.
        for step in filter(lambda step: hasattr(step, "transform"), dict(pipeline.steps).values()):
            yield from _chain(step)
    if not isinstance(final := final_estimator(model), str | Pipeline):  # as after "passthrough"
        yield final


def _by_column(step: Estimator) -> bool:
    """Tell whether this is a fitted ColumnTransformer, whose class is slow to import."""
    return hasattr(step, "output_indices_")


def _width(step: Estimator, name: str) -> int:
    """Count the columns that one part of a ColumnTransformer puts out."""
    return step.output_indices_[name].stop - step.output_indices_[name].start


def _inputs(step: Estimator, columns: list[TracedColumn] | None) -> list[TracedColumn] | None:
    """Return a step's input columns, under the names that it was fitted with."""
    names = getattr(step, "feature_names_in_", None)
    if columns is None and hasattr(step, "n_features_in_"):
        columns = [TracedColumn(f"x{j}") for j in range(step.n_features_in_)]
    if columns is None or names is None:
        return columns
    return [column._replace(name=name) for column, name in zip(columns, names, strict=True)]


def _trace(columns: list[TracedColumn] | None, step: Estimator) -> list[TracedColumn] | None:
    """Return a step's output columns, or None if it cannot name them."""
    columns = _inputs(step, columns)
    try:
        names = step.get_feature_names_out(None if columns is None else [c.name for c in columns])
    except AttributeError:
        return None
    if _by_column(step) and columns is not None:
        found = _side_by_side(step, columns, len(names))
    elif hasattr(step, "terms_") and hasattr(step, "factors_"):
        terms = {name: term for term, own in step.terms_.items() for name in own}
        found = [TracedColumn(n, terms.get(n), step.factors_.get(terms.get(n))) for n in names]
    else:
        # A column that keeps its name keeps its history.
        before = {column.name: column for column in columns or ()}
        found = [before.get(name, TracedColumn(name)) for name in names]
    units = np.broadcast_to(_units(step), len(found))
    return [
        column._replace(name=name, unit=column.unit * unit)
        for column, name, unit in zip(found, names, units, strict=True)
    ]


def _side_by_side(step: Estimator, columns: list[TracedColumn], width: int) -> list[TracedColumn]:
    """Trace each part of a ColumnTransformer, and return all their output columns."""
    found, by_name = [TracedColumn("")] * width, {column.name: column for column in columns}
    for name, part, chosen in step.transformers_:
        if not _width(step, name):
            continue
        chosen = getattr(part, "feature_names_in_", chosen)
        if isinstance(chosen, slice) or np.asarray(chosen).dtype.kind in "iub":
            inputs = [columns[j] for j in np.atleast_1d(np.arange(len(columns))[chosen])]
        else:
            inputs = [by_name[each] for each in np.atleast_1d(chosen)]
        outputs: list[TracedColumn] | None = inputs
        for each in _chain(part):
            outputs = _trace(outputs, each)
        if outputs is not None:
            found[step.output_indices_[name]] = outputs
    return found


def _units(step: Estimator) -> Array | float:
    """Return what a step divides its columns by; NaN for a scaler that is not linear."""
    if isinstance(step, _DIVIDING) and step.scale_ is not None:
        return step.scale_
    if isinstance(step, preprocessing.MinMaxScaler):
        return 1 / step.scale_
    return np.nan if isinstance(step, _DISTORTING) else 1.0
