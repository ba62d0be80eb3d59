import threading
from pkgutil import resolve_name
from string import ascii_lowercase

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from threadpoolctl import ThreadpoolController, threadpool_limits

from sklearn_ordinal import LinearAbstainingClassifier, TunedRejectClassifier
from sklearn_ordinal._utils import blocks


@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("user_api", ["blas", "openmp"])
def test_blocks_get_the_threads_that_the_limit_allows(monkeypatch, user_api, limit):
    """On macOS threadpoolctl sees no BLAS, and only OpenMP has a limit."""
    seen = ThreadpoolController().select(user_api=user_api)
    if not seen.lib_controllers:
        pytest.skip(f"threadpoolctl sees no {user_api} library")
    monkeypatch.setattr(blocks, "_pools", lambda api: seen.select(user_api=api))
    together, threads = threading.Barrier(limit, timeout=60), set()

    def visit(item):
        together.wait()
        threads.add(threading.get_ident())
        return np.array([item], dtype=object)  # a sum of strings shows their order

    with threadpool_limits(limit), blocks.block_threads():
        assert blocks.sum_over(visit, ascii_lowercase) == [ascii_lowercase]
    assert len(threads) == limit


@pytest.mark.parametrize(
    ("step", "model"),
    [
        ("scipy.linalg.eigh", LinearAbstainingClassifier()),
        (
            "sklearn.mixture.GaussianMixture.fit",
            TunedRejectClassifier(DummyClassifier(), novelty="auto", random_state=0),
        ),
    ],
)
def test_small_products_do_not_wait_for_a_second_core(step, model, monkeypatch):
    rng, budgets, original = np.random.default_rng(0), [], resolve_name(step)

    def watched(*arguments, **options):
        budgets.append(blocks.thread_budget())
        return original(*arguments, **options)

    monkeypatch.setattr(step, watched)
    with threadpool_limits(2):
        model.fit(rng.normal(size=(1000, 30)), rng.integers(3, size=1000))
    assert set(budgets) == {1}
