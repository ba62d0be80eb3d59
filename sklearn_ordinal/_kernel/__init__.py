"""Compiled passes over dense rows, where the installation could build them.

They are a shortcut only: numpy code computes the same sums, and tests hold the two equal.
"""

import os
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from scipy import special

from .._utils.checks import check_option
from .._utils.types import Array, Matrix

# On wider rows the products with X are nearly all of the work, and BLAS is as quick or quicker.
MAX_WIDTH = 128


def _load() -> ModuleType | None:
    wanted = os.environ.get("SKLEARN_ORDINAL_KERNEL") or "auto"
    check_option("SKLEARN_ORDINAL_KERNEL", wanted, ("auto", "compiled", "numpy"))
    try:
        return None if wanted == "numpy" else import_module(".passes", __name__)
    except ImportError as error:
        if wanted == "auto":
            return None
        raise ImportError(
            "SKLEARN_ORDINAL_KERNEL is 'compiled', but the kernel was not built. Unset it, or "
            "install sklearn_ordinal again with a C compiler; pip install -v shows the build."
        ) from error


def _checked(kernel: ModuleType | None) -> ModuleType | None:
    """Return the kernel, unless the compiler has spoilt its arithmetic."""
    if kernel is None or _agrees_with_numpy(kernel):
        return kernel
    if os.environ.get("SKLEARN_ORDINAL_KERNEL") == "compiled":
        raise ImportError(
            "SKLEARN_ORDINAL_KERNEL is 'compiled', but the kernel's results differ from numpy's. "
            "Unset it, or install sklearn_ordinal again without compiler options for fast math."
        )
    return None


def _agrees_with_numpy(kernel: ModuleType) -> bool:
    """Compare the logistic loss and its slope, as the ordinal and the gambler's pass give them."""
    # Enough rows for the vector loops and their remainders. Each has a column to itself.
    scores, y = np.linspace(-9, 30, 19), np.ones(19, dtype=np.intp)
    rows = np.eye(19), np.zeros(19), y, None
    loss, _, slopes = kernel.cumulative_sums(*rows, np.zeros(1), scores, None, False)
    table = np.array([np.zeros(20), [*scores, 0]])
    softmax_loss, by_output, _ = kernel.gambler_sums(*rows, table, None, 0, False)
    expected = [np.logaddexp(0, -scores).sum(), *-special.expit(-scores)]
    found = [[loss, *slopes], [softmax_loss, *by_output[1, :-1]]]
    return np.allclose(found, expected, rtol=1e-12, atol=1e-14)


passes: Any = _checked(_load())


def linear_kernel() -> str:
    """Tell which code sums over dense rows when a linear model is fitted.

    The compiled kernel is built on installation if there is a C compiler, and is used if a few
    of its results equal numpy's. Without it, fits give the same results more slowly. The
    environment variable ``SKLEARN_ORDINAL_KERNEL``, which is read on import, insists on either.

    Returns
    -------
    {"compiled", "numpy"}

    Examples
    --------
    >>> from sklearn_ordinal import linear_kernel
    >>> linear_kernel() in ("compiled", "numpy")
    True
    """
    return "numpy" if passes is None else "compiled"


def reads(X: Matrix) -> bool:
    """Tell whether `passes` is there and suits this block."""
    return (
        passes is not None
        and isinstance(X, np.ndarray)
        and X.dtype in (np.float64, np.float32)
        and X.flags.aligned
        and 0 < X.shape[1] <= MAX_WIDTH
    )


@cache
def normal_tail() -> Array:
    """Return the polynomial in (z - c) / (z + c) for (z + c) Phi(-z) exp(z^2 / 2), z >= 0.

    That function is smooth up to infinity, so interpolation reaches float64's precision.
    """
    n_terms, centre = passes.TAIL

    def function(t: Array) -> Array:
        z = centre * (1 + t) / (1 - t)
        return (z + centre) * special.erfcx(z / np.sqrt(2)) / 2

    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(20 * n_terms)  # many, to average their rounding errors
    return chebyshev.cheb2poly(chebyshev.chebfit(nodes, function(nodes), n_terms - 1))
