"""A tree, a forest or a bag of trees, with Python's probabilities to the last bit.

Their probabilities are shares of votes, which often equal a cut-off or each other. ONNX sums
votes in float32, in which 7 of 10 is less than 0.7. So its operator only finds the leaves here.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from .._utils.types import Array, Estimator
from ._inputs import SymbolicTable, finite_numbers
from ._rounding import Error, require_exact
from ._symbol import Symbol
from ._trees import round_down

# By exact type, since a subclass may predict in its own way.
TREES = DecisionTreeClassifier, ExtraTreeClassifier
FORESTS = RandomForestClassifier, ExtraTreesClassifier, BaggingClassifier


def averaged_trees(model: Estimator) -> list[Estimator]:
    """Return the trees whose mean probabilities are the model's, or [] for another model."""
    trees = model.estimators_ if type(model) in FORESTS else [model]
    return trees if all(type(tree) in TREES for tree in trees) else []


def forest_proba(model: Estimator, table: SymbolicTable) -> Symbol:
    """Return the probabilities of a model that has `averaged_trees`."""
    trees, n_classes, graph = averaged_trees(model), len(model.classes_), table.numbers.graph
    # Trees round X to float32, which hides float64's last digits.
    require_exact(table.numbers, type(model).__name__, Error.FLOAT64)
    rounded = table._replace(numbers=table.numbers.astype(np.float32))
    x = finite_numbers(model, rounded, allow_nan=_takes_nan(model, table))
    columns = getattr(model, "estimators_features_", [np.arange(x.shape[1])] * len(trees))
    parts = [_nodes(model, tree, i, columns[i]) for i, tree in enumerate(trees)]
    nodes = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    values, leaves = nodes.pop("leaf_values"), nodes["nodes_modes"] == "LEAF"
    # Whole votes are summed exactly in float32 too. Else each tree gives its leaf's number.
    whole = np.isin(values, (0, 1)).all()
    width = n_classes if whole else len(trees)
    name = graph.node(
        "TreeEnsembleRegressor",
        graph.cast(x.tensor(x.shape[1:]), np.float32),
        domain="ai.onnx.ml",
        n_targets=width,
        target_treeids=nodes["nodes_treeids"][leaves].tolist(),
        target_nodeids=nodes["nodes_nodeids"][leaves].tolist(),
        target_ids=(values.argmax(axis=1) if whole else nodes["nodes_treeids"][leaves]).tolist(),
        target_weights=(values.max(axis=1) if whole else np.arange(float(len(values)))).tolist(),
        **{key: each.tolist() for key, each in nodes.items()},
    )
    if not whole:
        name = graph.node("Gather", graph.constant(values), graph.cast(name, np.int64))
        # Tree after tree, as Python adds them.
        name = graph.node("CumSum", name, graph.constant(1, np.int64))
        name = graph.node("Gather", name, graph.constant(width - 1, np.int64), axis=1)
    return Symbol.row(graph, graph.cast(name, float), n_classes) / len(trees)


def _nodes(model: Estimator, estimator: Estimator, number: int, columns: Array) -> dict[str, Array]:
    """Return the operator's attributes for a tree on some columns, and its leaves' values."""
    tree = estimator.tree_
    leaf = tree.children_left < 0
    values = np.zeros((leaf.sum(), len(model.classes_)))
    # A bagged tree may have seen only some classes.
    classes: Any = slice(None) if estimator is model else estimator.classes_.astype(int)
    values[:, classes] = tree.value[leaf, 0]
    return {
        "nodes_treeids": np.full(tree.node_count, number),
        "nodes_nodeids": np.arange(tree.node_count),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": columns[tree.feature.clip(0)],
        "nodes_values": round_down(tree.threshold, np.float32),
        "nodes_missing_value_tracks_true": tree.missing_go_to_left * ~leaf,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "leaf_values": values,
    }


def _takes_nan(model: Estimator, table: SymbolicTable) -> bool:
    """Ask the trees, since that depends on their options and on scikit-learn's version."""
    tree = averaged_trees(model)[0]
    row = np.full((1, tree.n_features_in_), np.nan)
    try:
        with warnings.catch_warnings(action="ignore"):  # of the columns' names
            tree.predict(sparse.csr_matrix(row) if sparse.issparse(table.X) else row)
    except ValueError:
        return False
    return True
