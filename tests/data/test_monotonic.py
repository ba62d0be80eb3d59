import numpy as np
import pandas as pd
import pytest

from sklearn_ordinal._data.monotonic import read_monotonic

NAMES = np.array(["a", "b", "c"], dtype=object)


@pytest.mark.parametrize(
    "given",
    [
        [1, 0, -1],
        np.array([1.0, 0, -1]),
        {"c": -1, "a": 1},
        pd.Series({"c": -1, "b": 0, "a": 1}),
        pd.Series([1, 0, -1]),
    ],
)
def test_every_form_gives_the_same_signs(given):
    assert read_monotonic(given, 3, NAMES).tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("given", "names", "message"),
    [
        ([1, 0], NAMES, "each of the 3 columns"),
        ("up", NAMES, "each of the 3 columns"),
        ([2, 0, 0], NAMES, r"got \[2\]"),
        ({"a": "1"}, NAMES, r"got \['1'\]"),
        ({"z": 1}, NAMES, "got 'z', and the names are"),
        ({"a": 1}, None, "no column names"),
        ([0, 1, 0], NAMES, r"categorical columns \['b'\]"),
    ],
)
def test_bad_constraints_are_named(given, names, message):
    with pytest.raises(ValueError, match=message):
        read_monotonic(given, 3, names, np.array([False, True, False]))


@pytest.mark.parametrize("names", [None, ["0", "1", "2"]])
def test_a_sorted_series_over_numbered_columns_is_read_by_its_labels(names):
    given = pd.Series([1, 0, -1]).sort_values()
    assert read_monotonic(given, 3, names).tolist() == [1, 0, -1]
