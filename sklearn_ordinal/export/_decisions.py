"""From a symbolic row to the decision on it, through each layer of a fitted model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from .._data.labels import positions, read_labels
from .._models.linear import LinearGamblerModel, LinearOrdinalModel
from .._models.net import GamblerNetModel, NetModel, OrdinalNetModel
from .._models.network import UserBody
from .._selective.decisions.outputs import DEFAULT_THRESHOLD, falls_short
from .._selective.decisions.rules import Outputs
from .._selective.novelty.familiarity import Familiarity
from .._selective.wrapping.nested import Wrapper, is_ours, layers
from .._utils.types import Array
from ._encoding import SymbolicEncoding, find_codes, find_segments
from ._foreign import convert
from ._inputs import SymbolicTable
from ._steps import transform

# By exact type: a subclass may add terms that only numpy can evaluate.
RECORDS = LinearOrdinalModel, LinearGamblerModel, OrdinalNetModel, GamblerNetModel


class Decision(NamedTuple):
    """Symbols for one row. ``label`` is a position in the model's ``classes_``."""

    label: Any
    proba: Any
    confidence: Any
    rejected: Any
    unfamiliar: Any = False


def check_layers(model: Any) -> None:
    """Refuse, by name, the parts of this package that have no ONNX form."""
    for layer in layers(model):
        name, record = type(layer).__name__, getattr(layer, "__dict__", {}).get("_model")
        tuned = isinstance(layer, Wrapper) and hasattr(layer, "_guard")
        if isinstance(layer, Wrapper) and not tuned:
            raise ValueError(
                f"{name} cannot be exported, since the ONNX model has no output for its sets "
                "of labels. Export its estimator_, or serve it from Python."
            )
        if tuned and layer._guard is not None and type(layer._guard.detector) is not Familiarity:
            raise ValueError(
                f"novelty={type(layer._guard.detector).__name__}() cannot be exported, and "
                "without it the thresholds would not keep their promise. Fit with "
                "novelty='auto', or serve the model from Python."
            )
        if is_ours(layer) and record is not None and type(record) not in RECORDS:
            raise ValueError(f"{name} cannot be exported. Serve it from Python.")
        if isinstance(record, NetModel) and isinstance(record.network.body, UserBody):
            raise ValueError(
                f"{name} with module={type(record.network.body.members[0]).__name__} cannot be "
                "exported. Fit the built-in net, with module=None, or serve the model from Python."
            )


def decide(model: Any, table: SymbolicTable, rows: dict[str, Array]) -> Decision:
    """Trace what `predict_outputs` computes. ``rows`` are the graph's inputs for the sample."""
    for layer in layers(model):
        if isinstance(layer, Wrapper):
            return _tuned(layer, table, rows)
        for _, step in layer.steps[:-1] if isinstance(layer, Pipeline) else ():
            table = transform(step, table, rows)
    return _ours(layer, table) if is_ours(layer) else _foreign(layer, table, rows)


def _ours(estimator: Any, table: SymbolicTable) -> Decision:
    rule = estimator._rule(estimator._model)._replace(costs=estimator._cost_table())
    record = replace(estimator._model, encoding=SymbolicEncoding.of(estimator._model.encoding))
    target = record.target._replace(levels=record.target.levels.argsort().argsort())
    outputs = Outputs(target, record.distribution(record.encoding.transform(table)), rule)
    confidence = outputs.confidence()
    rejected = falls_short(confidence, estimator.threshold)
    return Decision(outputs.labels(), outputs.proba(), confidence, rejected)


def _foreign(estimator: Any, table: SymbolicTable, rows: dict[str, Array]) -> Decision:
    name = type(estimator).__name__
    own_rule = hasattr(estimator, "predict_with_reject") or hasattr(estimator, "predict_confidence")
    if own_rule or not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{name} cannot be exported. A classifier of another package needs predict_proba, "
            "and no confidence or rule of rejection of its own."
        )
    wanted = [np.ravel(estimator.predict(table.X)), estimator.predict_proba(table.X)]
    label, proba = convert(estimator, table, rows, wanted)
    label = find_codes(label[:, None], estimator.classes_.tolist(), name)[:, 0]
    confidence = np.minimum(proba.max(axis=1), 1.0)
    return Decision(label, proba, confidence, falls_short(confidence, DEFAULT_THRESHOLD))


def _tuned(wrapper: Any, table: SymbolicTable, rows: dict[str, Array]) -> Decision:
    inner, n_classes = decide(wrapper.estimator_, table, rows), len(wrapper.classes_)
    # The wrapper may know a class that only its held-out rows had.
    places = positions(
        read_labels(wrapper._members()[0].classes)[0], read_labels(wrapper.classes_)[0]
    )
    label = np.asarray(places, like=inner.label)[inner.label]
    proba = np.zeros((1, n_classes), like=label)
    proba[:, places] = inner.proba
    confidence, unfamiliar = inner.confidence, inner.unfamiliar
    if wrapper._guard is not None:
        detector = wrapper._guard.detector
        detector = detector._replace(encoding=SymbolicEncoding.of(detector.encoding))
        unfamiliar = unfamiliar | ~(detector.score_samples(table) >= wrapper._guard.threshold)
        confidence = np.where(unfamiliar, 0.0, confidence)
    segment, n_segments = 0, 1
    if wrapper._segments is not None:
        segment, n_segments = find_segments(table, *wrapper._segments[:2]), len(wrapper.segments_)
    # The first row is for a new segment.
    bars = np.full((1 + n_segments, n_classes), np.inf)
    bars[1:] = np.reshape(wrapper.threshold_, (n_segments, -1))
    bar = np.asarray(bars, like=label)[segment + np.zeros(1, int, like=label) + 1, label]
    return Decision(label, proba, confidence, ~(confidence >= bar) | unfamiliar, unfamiliar)
