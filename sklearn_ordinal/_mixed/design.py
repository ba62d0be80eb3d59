"""The random part of the latent scores, in coordinates that suit the solver.

A group's effects, its intercept and its slopes, are ``basis @ L @ u`` for standard normal u.
The basis centres and whitens the slopes' columns, so that their units and zeros do not
matter. The lower-triangular L holds the parameters. Any L gives a valid covariance, and the
signs of its columns make no difference. So they need no bounds, and a variance of 0 or a
correlation of 1, which is a column of zeros, is an optimum like any other.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from .._data.rows import Block
from .._utils.blocks import dense
from .._utils.types import Array
from .groups import Numbered
from .precision import Groups


class RandomDesign:
    """The terms of all groupings. Lists follow the groupings as given.

    Parameters
    ----------
    pivot : a grouping and one of its terms, whose standard deviation is to be a multiple of
        the grouping's first parameter, so that it can be held.

    Attributes
    ----------
    bases : for each grouping, (q, q).
    terms : for each grouping, where its terms stand in ``groups`` and ``columns``.
    columns : (n_terms, n_rows), what the entries of ``L @ u`` multiply.
    entries : the row and the column of each parameter in the block-diagonal L of all terms.
    """

    def __init__(
        self, rows: Block, groupings: Sequence[Numbered], pivot: tuple[int, int] | None = None
    ) -> None:
        order = np.argsort([-each.codes.max() for each in groupings], kind="stable")
        widths = np.array([1 + len(each.slopes) for each in groupings])
        self.groups = Groups(np.array([each.codes for each in groupings])[order], widths[order])
        ends = np.cumsum(widths[order])[np.argsort(order)]
        self.terms = [slice(end - q, end) for end, q in zip(ends, widths, strict=True)]
        self.bases, self.columns = [], np.empty((widths.sum(), len(rows.y)))
        for k, (each, terms) in enumerate(zip(groupings, self.terms, strict=True)):
            basis, columns = _whiten(dense(rows.X[:, list(each.slopes)]), rows.weights)
            if pivot is not None and pivot[0] == k:
                turn = linalg.qr(basis[pivot[1], :, None])[0]
                basis, columns = basis @ turn, turn.T @ columns
            self.bases.append(basis)
            self.columns[terms] = columns
        by_grouping = [np.add(np.tril_indices(t.stop - t.start), t.start) for t in self.terms]
        self.entries = tuple(np.hstack(by_grouping))
        self._first_rows = [np.unique(each.codes, return_index=True)[1] for each in groupings]

    def factor(self, parameters: Array) -> Array:
        """Return L. Further axes of the parameters are kept."""
        factor = np.zeros((len(self.columns),) * 2 + parameters.shape[1:])
        factor[self.entries] = parameters
        return factor

    def roots(self, parameters: Array) -> list[Array]:
        """Return each grouping's ``basis @ L``, a root of its effects' covariance."""
        factor = self.factor(parameters)
        pairs = zip(self.bases, self.terms, strict=True)
        return [np.tensordot(basis, factor[terms, terms], 1) for basis, terms in pairs]

    def parameters(self, roots: Sequence[Array]) -> Array:
        """Invert `roots`."""
        factor = np.zeros((len(self.columns),) * 2)
        for basis, terms, root in zip(self.bases, self.terms, roots, strict=True):
            factor[terms, terms] = np.linalg.solve(basis, root)
        return factor[self.entries]

    def by_group(self, values: Array, k: int) -> Array:
        """Return, along the last axis, what the rows of each group of a grouping share."""
        return values.take(self._first_rows[k], axis=-1)


def _whiten(X: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return a basis, and ones beside the columns in it: of mean 0, uncorrelated, of variance 1."""
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    mean = shares @ X
    centred = (X - mean).T
    inverse = np.linalg.inv(np.linalg.cholesky(centred * shares @ centred.T))
    basis = np.eye(1 + len(mean))
    basis[0, 1:], basis[1:, 1:] = -inverse @ mean, inverse.T
    return basis, np.vstack([np.ones(len(X)), inverse @ centred])
