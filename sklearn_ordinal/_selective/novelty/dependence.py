"""Scoring whether a row's values fit each other, with a Chow-Liu tree of the binned columns.

The score is the log-likelihood ratio of the tree (Chow and Liu, 1968) to independent
columns: over its edges, the sum of log p(a, b) / (p(a) p(b)) for the row's two bins.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ..._utils.records import stored_as
from ..._utils.types import Array

# Deciles leave 100 rows for each pair of bins at 10,000 rows; rarer categories share bins.
N_BINS, MAX_CATEGORIES = 10, 50
# A pseudo-count for the observed and the expected counts, which shrinks the log-ratio of a rare
# pair of bins toward 0.
SMOOTHING = 0.3


@stored_as("dependence_tree")
class Tree(NamedTuple):
    """Each column's upper bin limits, and each edge's two columns and log-ratios."""

    limits: list[Array]
    edges: list[tuple[int, int, Array]]

    def score(self, block: Array) -> Array:
        bins = _bins(block, self.limits)
        terms = (np.asarray(table, like=block)[bins[i], bins[j]] for i, j, table in self.edges)
        return sum(terms, np.zeros(len(block)))

    def regrets(self, block: Array) -> Array:
        """Return how much the score would rise if one cell took its likeliest value."""
        bins = _bins(block, self.limits)
        totals = [np.zeros((len(block), len(each) + 1)) for each in self.limits]
        for i, j, table in self.edges:
            totals[i] += table.T[bins[j]]
            totals[j] += table[bins[i]]
        rows = np.arange(len(block))
        found = [own.max(axis=1) - own[rows, at] for own, at in zip(totals, bins, strict=True)]
        return np.reshape(found, (-1, len(block))).T


def fit_tree(block: Array, categorical: Array) -> Tree:
    """Join the columns by the spanning tree of most mutual information."""
    limits = [_limits(column, kind) for column, kind in zip(block.T, categorical, strict=True)]
    bins, sizes = _bins(block, limits), [len(each) + 1 for each in limits]

    def counts(i: int, j: int) -> tuple[Array, Array]:
        """Return the pair's counts, and the smoothed ones that independence expects."""
        flat = np.bincount(bins[i] * sizes[j] + bins[j], minlength=sizes[i] * sizes[j])
        table = flat.reshape(sizes[i], sizes[j])
        return table, np.outer(table.sum(axis=1), table.sum(axis=0)) / len(block) + SMOOTHING

    information = np.zeros((len(limits), len(limits)))
    for i, j in combinations(range(len(limits)), 2):
        table, expected = counts(i, j)
        # Each row is left out of its own count, so that chance gives no edge.
        information[i, j] = (
            table * np.log((np.maximum(table - 1, 0) + SMOOTHING) / expected)
        ).sum()
    edges = []
    for i, j in np.transpose(minimum_spanning_tree(-information.clip(0)).nonzero()).tolist():
        table, expected = counts(i, j)
        edges.append((i, j, np.log((table + SMOOTHING) / expected)))
    return Tree(limits, edges)


def _limits(column: Array, categorical: bool) -> Array:
    """Return limits that end in infinity, above which numpy sorts NaN."""
    values = column[~np.isnan(column)]
    if categorical:
        codes, counts = np.unique(values, return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]]
        # Each has a bin of its own, and those between two of them share one.
        values = np.concatenate([[-1], common, np.maximum(common - 1, -1)])
    elif len(values):
        values = np.quantile(values, np.arange(1, N_BINS) / N_BINS, method="lower")
    limits = np.unique(values)
    # A hair above each value, which rounding in an earlier step may have moved.
    return np.append(limits + 1e-6 * np.diff(limits, append=limits[-1:] + 1), np.inf)


def _bins(block: Array, limits: list[Array]) -> list[Array]:
    return [np.searchsorted(each, column) for each, column in zip(limits, block.T, strict=True)]
