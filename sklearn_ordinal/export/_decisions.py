"""From a symbolic row to the decision on it, through each layer of a fitted model."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from .._data.encoding import Encoding
from .._models.linear import LinearGamblerModel, LinearOrdinalModel
from .._models.net import GamblerNetModel, NetModel, OrdinalNetModel
from .._models.network import UserBody
from .._selective.decisions.outputs import Ground, Outputs
from .._selective.decisions.predict import DEFAULT_THRESHOLD, class_positions
from .._selective.decisions.readout import Readout
from .._selective.novelty.familiarity import Familiarity
from .._selective.rules.guard import Committee, Guard
from .._selective.rules.table_limits import TableLimits
from .._selective.rules.threshold import Threshold
from .._selective.wrapping.nested import (
    Wrapper,
    all_layers,
    is_ours,
    layers,
    own_encoding,
)
from .._selective.wrapping.precomputed import Precomputed
from .._selective.wrapping.source import Member
from .._utils.types import Array, Estimator
from ._encoding import SymbolicEncoding, find_segments
from ._foreign import classify
from ._inputs import SymbolicTable, read_table
from ._steps import transform

# By exact type: a subclass may add terms that only numpy can evaluate.
RECORDS = LinearOrdinalModel, LinearGamblerModel, OrdinalNetModel, GamblerNetModel


def input_encoding(model: Estimator) -> Encoding | None:
    """As `own_encoding`, but of the first fold's model if there are several."""
    for layer in all_layers(model):
        if isinstance(layer, Pipeline) and len(layer) > 1:
            break
        if is_ours(layer) and not isinstance(layer, Wrapper):
            return own_encoding(layer)
    return None


def check_layers(model: Estimator) -> None:
    """Refuse, by name, the parts of this package that have no ONNX form."""
    for layer in all_layers(model):
        name, record = type(layer).__name__, getattr(layer, "__dict__", {}).get("_model")
        tuned = isinstance(layer, Wrapper) and hasattr(layer, "risk_bound_")
        if hasattr(layer, "impute"):
            raise ValueError(
                f"{name} cannot be exported, since its imputations have no ONNX form. Serve it "
                "from Python, or export one of its estimators_ for complete rows."
            )
        if isinstance(layer, Wrapper) and not tuned:
            raise ValueError(
                f"{name} cannot be exported, since the ONNX model has no output for its sets "
                "of labels. Export its estimator_, or serve it from Python."
            )
        if is_ours(layer) and record is not None and type(record) not in RECORDS:
            raise ValueError(f"{name} cannot be exported. Serve it from Python.")
        if isinstance(record, NetModel) and isinstance(record.network.body, UserBody):
            raise ValueError(
                f"{name} with module={type(record.network.body.members[0]).__name__} cannot be "
                "exported. Fit the built-in net, with module=None, or serve the model from Python."
            )


def decide(model: Estimator, table: SymbolicTable) -> Outputs:
    """Trace what `predict_outputs` computes."""
    for layer in layers(model):
        if isinstance(layer, Wrapper):
            return _tuned(layer, table)
        for _, step in layer.steps[:-1] if isinstance(layer, Pipeline) else ():
            table = transform(step, table)
    if is_ours(layer):
        return _ours(layer, table)
    label, proba = _foreign(layer, table)
    own = proba * (label[:, None] == np.arange(proba.shape[1]))
    confidence = np.minimum(own.max(axis=1), 1.0)
    return Outputs(layer.classes_, label, confidence, proba).judge(
        [Threshold(DEFAULT_THRESHOLD)], table
    )


def _ours(estimator: Estimator, table: SymbolicTable) -> Outputs:
    record = replace(estimator._model, encoding=SymbolicEncoding.of(estimator._model.encoding))
    matrix = record.encoding.transform(table)
    readout = Readout(record.target, record.distribution(matrix), estimator._fitted_settings())
    outputs = Outputs(estimator.classes_, readout.codes(), readout.confidence(), readout.proba())
    return estimator._judge(outputs, record.encoding, table, matrix, estimator.threshold_)


def _foreign(estimator: Estimator, table: SymbolicTable) -> tuple[Any, Any]:
    """Return the label and the probabilities of a classifier that is not ours."""
    own_rule = hasattr(estimator, "predict_with_reject") or hasattr(estimator, "predict_confidence")
    if own_rule or not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} cannot be exported. A classifier of another package "
            "needs predict_proba, and no confidence or rule of rejection of its own."
        )
    if isinstance(estimator, Precomputed):
        proba = table.numbers[:, estimator._find(read_table(table.X))]
        sums_to_one = abs(proba.sum(axis=1) - 1) <= 0.0051 * proba.shape[1]  # as it checks itself
        proba.graph.conditions.append((proba >= 0).all(axis=1) & sums_to_one)
        return proba.argmax(axis=1), proba
    cut_off = type(estimator) in (FixedThresholdClassifier, TunedThresholdClassifierCV)
    if cut_off and estimator.response_method != "decision_function":
        return _with_cut_off(estimator, table)
    return classify(estimator, table)


def _with_cut_off(estimator: Estimator, table: SymbolicTable) -> tuple[Any, Any]:
    """Call a row positive from a probability on. skl2onnx ignores that threshold."""
    proba: Any = decide(getattr(estimator, "estimator_", estimator.estimator), table).proba
    threshold = getattr(estimator, "best_threshold_", getattr(estimator, "threshold", None))
    threshold = 0.5 if threshold == "auto" else threshold
    # A tuned cut-off keeps its positive label in a private scorer. So ask a copy that has no
    # cut-off, and therefore gives that label to every row.
    lenient = copy.copy(estimator)
    lenient.threshold = lenient.best_threshold_ = -np.inf
    if lenient.predict(table.X)[0] == estimator.classes_[0]:
        return (proba[:, 0] < threshold).astype(int), proba
    return (proba[:, 1] >= threshold).astype(int), proba


def _member(member: Member, classes: Array, table: SymbolicTable) -> Outputs:
    """Trace `Member.outputs`: the wrapper may know a class that the member's rows lacked."""
    inner, places = decide(member.estimator, table), class_positions(member.classes, classes)
    proba = np.zeros((1, len(classes)), like=inner.codes)
    proba[:, places] = inner.proba
    codes = np.asarray(places, like=inner.codes)[inner.codes]
    return inner._replace(classes=classes, codes=codes, proba=proba, segments=0)


def _symbolic(rule: Any) -> Any:
    """Return a rule for symbolic rows. Only those that read X need a change."""
    if isinstance(rule, TableLimits):
        return rule._replace(encoding=SymbolicEncoding.of(rule.encoding))
    if not isinstance(rule, Guard):
        return rule
    detector = rule.detector
    if isinstance(detector, Committee):
        return rule._replace(detector=Committee(list(map(_symbolic, detector.guards))))
    if type(detector) is not Familiarity:
        raise ValueError(
            f"novelty={type(detector).__name__}() cannot be exported, and without it the "
            "thresholds would not keep their promise. Fit with novelty='auto', or serve the "
            "model from Python."
        )
    return rule._replace(
        detector=detector._replace(encoding=SymbolicEncoding.of(detector.encoding))
    )


def _tuned(wrapper: Estimator, table: SymbolicTable) -> Outputs:
    """Trace `TunedRejectClassifier._outputs`."""
    source = wrapper._source
    each = [_member(member, source.classes, table) for member in source.members]
    outputs = source.pool(each, None).only(Ground.UNFAMILIAR)
    if source.segments is not None:
        outputs = outputs._replace(segments=find_segments(table, source.segments))
    return outputs.judge(map(_symbolic, wrapper._rules), table)
