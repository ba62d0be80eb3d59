"""The size limits inside a container."""

from functools import partial

import numpy as np
import pytest

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal._utils import checks
from sklearn_ordinal._utils.checks import memory_limit

from ..helpers import simulate

MIB = 2**20
NO_LIMIT = 9223372036854771712  # as version 1 spells it


def file_system(root, groups, limits):
    files = {f"sys/fs/cgroup/{path}": value for path, value in limits.items()}
    for path, text in {"proc/self/cgroup": groups, **files}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 64 * MIB}),
        ("0::/pod/job", {"pod/memory.max": 64 * MIB, "pod/job/memory.max": "max"}),
        ("0::/pod/job", {"pod/memory.max": 99 * MIB, "pod/job/memory.max": 64 * MIB}),
        ("5:cpu:/\n4:memory:/docker/a:b\n0::/", {"memory/memory.limit_in_bytes": 64 * MIB}),
        (
            "4:memory:/job",
            {
                "memory/memory.limit_in_bytes": NO_LIMIT,
                "memory/job/memory.limit_in_bytes": 64 * MIB,
                "memory/other/memory.limit_in_bytes": MIB,
            },
        ),
    ],
)
def test_the_lowest_limit_above_the_process_counts(tmp_path, groups, limits):
    assert memory_limit(file_system(tmp_path, groups, limits)) == (64 * MIB, "container")


def test_without_a_limit_the_machine_counts(tmp_path):
    limits = {"memory.max": "max", "memory/memory.limit_in_bytes": "max"}
    bare = memory_limit(tmp_path / "no control groups")
    assert bare[0] > 2**30
    assert bare[1] == "machine"
    assert memory_limit(file_system(tmp_path, "4:memory:/\n0::/", limits)) == bare


def test_a_result_that_fits_the_machine_but_not_the_container_is_refused(tmp_path, monkeypatch):
    model = LinearOrdinalLogitClassifier().fit(*simulate(n_features=1))
    root = file_system(tmp_path, "0::/", {"memory.max": 128 * MIB})
    monkeypatch.setattr(checks, "memory_limit", partial(memory_limit, root))
    with pytest.raises(MemoryError, match=r"0\.3 GiB, and this container has 0\.1 GiB"):
        model.predict_proba(np.zeros((10_000_000, 1), dtype=np.float32))
