"""Sampling weights in a mixed model: the pseudo-likelihood of Pfeffermann et al. (1998).

A heavy weight on a whole group makes it stand for more groups, and tells no more of its own
effect. So rows are gathered into independent clusters, which share no effect. A cluster's mean
weight multiplies its log-likelihood, and within it the rows keep only their relative weights.
Both are scaled to Kish's effective size, of the clusters and of each cluster's rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.types import Array
from .precision import Groups

# With fewer clusters than this, or than twice the parameters, a sandwich is biased low and noisy
# (the rule of thumb of `robust_covariance`). The inverse Hessian is used instead: at the effective
# sizes, it allows for weights that vary independently of the rows.
FEW_CLUSTERS = 30


class Clusters(NamedTuple):
    """The independent parts of a table: each row's and each effect's, and their weights."""

    of_row: Array
    of_effect: Array
    weights: Array


def split_weights(groups: Groups, weights: Array) -> tuple[Clusters, Array]:
    """Return the weighted clusters, and each row's weight within its own."""
    first = np.broadcast_to(groups.index[0], groups.index.shape)
    links = np.ones(first.size), (first.ravel(), groups.index.ravel())
    of_effect = connected_components(sparse.coo_array(links, (groups.n_effects,) * 2))[1]
    of_row = of_effect[groups.index[0]]
    sizes, sums, squares = (np.bincount(of_row, weights**power) for power in (0, 1, 2))
    means = sums / sizes
    clusters = Clusters(of_row, of_effect, means * means.sum() / (means @ means))
    return clusters, weights * (sums / squares)[of_row]


def design_root(root: Array, scores: Array) -> Array:
    """Return a root of the sandwich, given one of the inverse Hessian and each cluster's score."""
    count = len(scores)
    if count < max(FEW_CLUSTERS, 2 * root.shape[1]):
        return root
    return root @ np.linalg.qr(scores @ root).R.T * np.sqrt(count / (count - 1))
