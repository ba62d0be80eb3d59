"""Work on row blocks that fit the cache, on as many threads as BLAS may use."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, reduce
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from .checks import check_size
from .types import Array, Matrix, is_sparse

# The number of floats in a block (4 MiB): enough to make Python's overhead and the GIL negligible.
BLOCK_SIZE = 2**19
# Bounds the rows of a narrow block, since a loss makes about a dozen temporary arrays of that
# length.
MAX_BLOCK_ROWS = 2**15

# A number, an array, or a NamedTuple of them, in which a field may be None.
Sums = TypeVar("Sums")
Item = TypeVar("Item")
Result = TypeVar("Result")

_owner = threading.Lock()
_local = threading.local()
_inherited = False


def row_blocks(n_rows: int, width: float, at_least: int = 1) -> list[slice]:
    """Split the rows evenly into blocks, each allowed ``at_least`` rows."""
    most = max(min(int(BLOCK_SIZE / max(width, 1)), MAX_BLOCK_ROWS), at_least, 1)
    count = -(-n_rows // most)
    return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]


@cache
def _pools(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


def thread_budget() -> int:
    """Return BLAS's limit on threads, which threadpoolctl and joblib both set.

    They set OpenMP's too, which serves where BLAS is hidden, as Apple's Accelerate is.
    """
    libraries = _pools("blas").lib_controllers or _pools("openmp").lib_controllers
    return min((library.num_threads for library in libraries), default=1)


def torch_is_inherited() -> bool:
    """Tell whether torch was loaded before a fork, which its OpenMP threads do not survive."""
    return _inherited


def _note_fork() -> None:
    global _inherited
    _inherited = "torch" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


@contextmanager
def block_threads() -> Iterator[None]:
    """Hand BLAS's threads to `sum_over` for the time of a fit.

    Its limit is global, so one fit at a time takes it; fits in other threads run serially.
    """
    if not _owner.acquire(blocking=False):
        yield
        return
    try:
        count = thread_budget()
        with _pools("blas").limit(limits=1), ThreadPoolExecutor(max(count - 1, 1)) as pool:
            _local.pool, _local.count = pool if count > 1 else None, count
            yield
    finally:
        _local.pool = None
        _owner.release()


def threads_if_large(size: float) -> AbstractContextManager[None]:
    """Return `block_threads` if an array of this size has blocks enough to share out."""
    return block_threads() if size > 4 * BLOCK_SIZE else nullcontext()


def map_in_order(function: Callable[..., Result], items: Sequence[object]) -> Iterator[Result]:
    """Yield the function's results in order, computed on the threads of `block_threads`.

    The pool works from the front and the caller from the back: a caller that only waited
    would wake for every result, and take a core from the others each time.
    """
    pool = getattr(_local, "pool", None)
    if pool is None or len(items) < 2:
        yield from map(function, items)
        return
    size = 8 * _local.count  # the number of results that are held at a time
    for start in range(0, len(items), size):
        tasks = {pool.submit(function, item): item for item in items[start : start + size]}
        own = {task: function(tasks[task]) for task in reversed(tasks) if task.cancel()}
        yield from (own[task] if task in own else task.result() for task in tasks)


def add(first: Any, second: Any) -> Any:
    """Add two `Sums`."""
    if isinstance(first, tuple):
        return type(first)(*map(add, first, second))
    return None if first is None else first + second


def divide(sums: Any, divisor: float) -> Any:
    """Divide `Sums` by a number."""
    if isinstance(sums, tuple):
        return type(sums)(*map(divide, sums, repeat(divisor)))
    return None if sums is None else sums / divisor


def sum_over(function: Callable[[Item], Sums], items: Sequence[Item]) -> Sums:
    """Sum the function's results in the items' order, whatever the thread count."""

    def quiet(item: Item) -> Sums:
        # A trial step may overflow; the solvers test what comes back.
        with np.errstate(all="ignore"):
            return function(item)

    return reduce(add, map_in_order(quiet, items))


def stack_blocks(
    function: Callable[[Matrix], Sequence[Array]], X: Matrix, width: float
) -> list[Array]:
    """Stack each of the function's results over blocks of rows, so only they need memory."""

    def evaluate(rows: slice) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            return function(X[rows])

    def fill(rows: slice, parts: Sequence[Array] | None = None) -> None:
        for result, part in zip(results, parts or evaluate(rows), strict=True):
            result[rows] = part

    first, *others = row_blocks(X.shape[0], width)
    parts, results = evaluate(first), []
    if not others:
        return list(parts)
    for part in parts:
        shape = (X.shape[0], *part.shape[1:])
        remedy = "Predict fewer rows at a time."
        check_size(np.prod(shape, dtype=float), f"A result of shape {shape}", remedy)
        results.append(np.empty(shape, dtype=part.dtype))
    fill(first, parts)
    list(map_in_order(fill, others))
    return results


def finite_product(X: Matrix, weights: Array) -> Array:
    """Return X @ weights, saturating where it would overflow to infinity or NaN."""
    product = X @ weights
    if not np.isfinite(product).all():
        shrink, limit = 2.0**-600, np.finfo(float).max
        rescued = np.clip((X.astype(float) * shrink) @ weights / shrink, -limit, limit)
        product = np.where(np.isfinite(product), product, rescued)
    return product


def dense(X: Matrix) -> Array:
    """Return a block as a dense array."""
    return X.toarray() if is_sparse(X) else X
