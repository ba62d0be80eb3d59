"""The splits of scikit-learn's trees, exactly, wherever in an estimator they are.

skl2onnx rounds thresholds to float32, ignores the side to which a missing value goes, and
never ends on an infinite threshold. So it converts a copy whose thresholds are serial
numbers, and each number in its result is then replaced by that split.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .._utils.types import Array
from ._graph import all_nodes

if TYPE_CHECKING:
    from onnx import ModelProto


def take_splits(parts: Iterable[object]) -> Array:
    """Renumber the trees among these objects in place, and return their former splits.

    Each split is a row: the largest value that goes left, and whether a missing one does.
    """
    splits, count = [np.empty((0, 2))], 0
    for part in parts:
        if hasattr(part, "missing_go_to_left") and hasattr(part, "threshold"):
            thresholds, left = part.threshold, part.missing_go_to_left
            splits.append(np.column_stack([_before_rounding(thresholds), left]))
        elif isinstance(part, np.ndarray) and "num_threshold" in (part.dtype.names or ()):
            thresholds = part["num_threshold"]  # histogram boosting, which stays in float64
            splits.append(np.column_stack([thresholds, part["missing_go_to_left"]]))
        else:
            continue
        thresholds[:] = np.arange(count, count := count + len(thresholds))
    return np.concatenate(splits)


def put_splits(model: "ModelProto", splits: Array, dtype: type[np.floating]) -> None:
    """Replace the serial numbers in a converted model, whose input has this dtype."""
    from onnx import helper, numpy_helper

    for node in all_nodes(model.graph.node) if len(splits) else ():
        if not node.op_type.startswith("TreeEnsemble"):
            continue
        old = {each.name: each for each in node.attribute}
        thresholds, left = splits[np.rint(old["nodes_values"].floats).astype(int)].T
        new = {
            "nodes_values_as_tensor": numpy_helper.from_array(round_down(thresholds, dtype)),
            "nodes_missing_value_tracks_true": left.astype(int).tolist(),
        }
        for name in old.keys() & {"nodes_values", *new}:
            node.attribute.remove(old[name])
        node.attribute.extend(helper.make_attribute(*each) for each in new.items())


def round_down(values: Array, dtype: type[np.floating]) -> Array:
    rounded = values.astype(dtype)
    return np.where(rounded > values, np.nextafter(rounded, dtype(-np.inf)), rounded)


def _before_rounding(thresholds: Array) -> Array:
    """Return the largest values that do not exceed the thresholds once rounded to float32."""
    low = round_down(thresholds, np.float32)
    middle = (low.astype(float) + np.nextafter(low, np.float32(np.inf))) / 2
    return np.where(middle.astype(np.float32) == low, middle, np.nextafter(middle, -np.inf))
