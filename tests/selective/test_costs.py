import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_ordinal._selective.decisions.costs import least_cost, read_costs

LEVELS = np.array(["low", "mid", "high"])
# Under-rating costs three times as much as over-rating.
TABLE = np.array([[0, 1, 2], [3, 0, 1], [6, 3, 0]])
FRAME = pd.DataFrame(TABLE, LEVELS, LEVELS)


@pytest.mark.parametrize(
    "costs",
    [
        TABLE.tolist(),
        FRAME,
        FRAME.sort_index().iloc[:, ::-1],
        FRAME.T.rename_axis(index="Predicted grade"),
        FRAME.T.rename_axis(columns="y_true"),
        FRAME.rename_axis(index="true", columns="predicted"),
        FRAME.reindex(index=[*LEVELS, "top"], columns=["top", *LEVELS], fill_value=9),
    ],
)
def test_every_way_to_write_a_table_reads_the_same(costs):
    assert_array_equal(read_costs(costs, LEVELS), TABLE)


def test_numbers_as_the_text_of_a_header():
    costs = pd.DataFrame(TABLE[:, ::-1], [1, 2, 3], ["3", "2", "1"])
    assert_array_equal(read_costs(costs, np.arange(1, 4)), TABLE)


def test_an_array_in_the_order_of_classes_is_refused():
    with pytest.raises(ValueError, match="If it follows classes_"):
        read_costs(FRAME.sort_index().sort_index(axis=1).to_numpy(), LEVELS)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (TABLE[:2], r"shape \(2, 3\), but there are 3 labels"),
        (-TABLE, "non-negative"),
        (FRAME.where(FRAME < 6), "finite"),
        ({"low": 1}, "must be None or a table"),
        (0 * TABLE, "All costs are 0"),
        (pd.DataFrame(TABLE), r"has the labels \[0, 1, 2\]"),
        (pd.concat([FRAME, FRAME]), "once"),
        (FRAME.rename_axis(index="true", columns="actual"), "does not say where"),
        (pl.DataFrame(TABLE), "have no labels"),
    ],
)
def test_bad_tables(costs, message):
    with pytest.raises(ValueError, match=message):
        read_costs(costs, LEVELS)


def test_the_least_cost_of_a_linear_table_is_at_a_quantile():
    proba = np.random.default_rng(0).dirichlet(np.ones(3), 200)
    chosen, confidence = least_cost(proba, TABLE)
    assert_array_equal(chosen, (proba.cumsum(axis=1) < 0.75).sum(axis=1))
    assert_allclose(6 * (1 - confidence), (proba * TABLE.T[chosen]).sum(axis=1))


def test_an_array_that_fits_neither_order_is_refused_unless_labelled():
    odd = [[0, 5, 1], [1, 0, 2], [1, 7, 0]]
    with pytest.raises(ValueError, match="labelled axes"):
        read_costs(odd, LEVELS)
    assert read_costs(pd.DataFrame(odd, LEVELS, LEVELS), LEVELS).tolist() == odd
