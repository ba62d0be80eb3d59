"""Hessians with a tridiagonal block, so that many cutpoints cost linear time."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._utils.types import Array


class Hessian(NamedTuple):
    """The matrix [[T, border], [border', corner]].

    T is tridiagonal and may be empty; ``band`` holds its diagonal and subdiagonal.
    """

    band: Array
    border: Array
    corner: Array

    @classmethod
    def full(cls, matrix: Array) -> "Hessian":
        return cls(np.empty((2, 0)), np.empty((0, len(matrix))), matrix)


class Factor:
    """A Cholesky factorisation of a penalised Hessian, over its free parameters.

    Where the matrix is not positive definite, its diagonal is raised until it is, by
    the share ``damping``, as in Levenberg-Marquardt. T's parameters are always free and never
    penalised. They are eliminated first: ``lift`` is T^-1 border, and ``schur`` the Schur
    complement of T. Both are for the free parameters at ``index``, multiplied by ``norms``.
    """

    def __init__(self, hessian: Hessian, l2: Array, free: Array, damping: float = 0.0) -> None:
        self.size = len(free)
        self.n_band = hessian.band.shape[1]
        local = free[self.n_band :].nonzero()[0]
        self.index = self.n_band + local
        _, border, corner = hessian
        if len(local) < len(corner):
            border, corner = border[:, local], corner[local][:, local]
        if np.count_nonzero(l2):
            corner = corner + np.diag(l2[self.index])
        # A unit diagonal makes the columns' units irrelevant.
        self.norms = np.sqrt(np.abs(corner.diagonal()))
        self.norms[self.norms == 0] = 1
        border, corner = border / self.norms, corner / self.norms / self.norms[:, None]
        while True:
            try:
                self._factorise(hessian.band, border, corner, damping)
                break
            except linalg.LinAlgError:
                if damping > 1e12:
                    raise
                damping = max(10 * damping, 1e-12)
        self.damping = damping

    def _factorise(self, band: Array, border: Array, corner: Array, damping: float) -> None:
        self.schur = corner + damping * np.eye(len(corner)) if damping else corner
        self.lift = border
        if self.n_band:
            band = np.array([band[0] + damping * np.abs(band[0]), band[1]])
            self._band = linalg.cholesky_banded(band, lower=True, check_finite=False)
            self.lift = self._solve_band(border)
            self.schur = self.schur - border.T @ self.lift
        # LAPACK itself, since on a small table scipy's checks take longer than the work.
        self._root, failed = lapack.dpotrf(self.schur, lower=True)
        if failed or self._root.diagonal().min(initial=1) < 1e-7:
            raise linalg.LinAlgError("A pivot is not above rounding error.")

    def _solve_band(self, right: Array) -> Array:
        return linalg.cho_solve_banded((self._band, True), right, check_finite=False)

    def reduce(self, gradient: Array) -> Array:
        """Return the gradient that goes with ``schur``, T's parameters eliminated."""
        reduced = gradient[self.index] / self.norms
        return reduced - gradient[: self.n_band] @ self.lift if self.n_band else reduced

    def expand(self, gradient: Array, reduced_step: Array) -> Array:
        """Complete a step of the reduced problem with the best step for T's part."""
        step = np.zeros(self.size)
        step[self.index] = reduced_step / self.norms
        if self.n_band:
            own = self._solve_band(gradient[: self.n_band])
            step[: self.n_band] = -own - self.lift @ reduced_step
        return step

    def step(self, gradient: Array) -> Array:
        """Return Newton's step."""
        right = -self.reduce(gradient)
        solved = lapack.dpotrs(self._root, right, lower=True)[0] if len(right) else right
        return self.expand(gradient, solved)

    def inverse_root(self) -> Array:
        """Return R such that the inverse is R R', plus the inverse of T in its block."""
        inverse = lapack.dtrtri(self._root, lower=True)[0].T if len(self.index) else self._root
        root = np.zeros((self.size, len(inverse)))
        root[self.index] = inverse / self.norms[:, None]
        root[: self.n_band] = -self.lift @ inverse
        return root


def band_inverse_diagonal(band: Array) -> Array:
    """Return the diagonal of a tridiagonal matrix's inverse, in linear time."""
    reverse = np.array([band[0, ::-1], np.roll(band[1, ::-1], -1)])
    # The pivots of elimination from either end meet at each entry.
    down = linalg.cholesky_banded(band, lower=True)[0] ** 2
    up = linalg.cholesky_banded(reverse, lower=True)[0, ::-1] ** 2
    return 1 / (down + up - band[0])
