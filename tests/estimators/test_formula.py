"""The formula transformer. Its fits are held to R's in inference/test_against_r."""

import pickle
import pickletools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_ordinal as so
from sklearn_ordinal import Formula, LinearOrdinalLogitClassifier
from sklearn_ordinal.exceptions import FeatureWarning

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.uniform(20, 80, 300),
        "town": rng.choice(["Ayr", "Bath", "Cork"], 300),
        "visits": rng.integers(0, 3, 300),
    }
)
STATEFUL = (
    "town * bs(age, df=4) + C(visits, contr.sum) + poly(age, 2) + scale(age) "
    "+ cr(age, df=3, constraints='center') + C(age > 50) + ns(age, knots=[40, 60])"
)


def test_a_row_has_the_same_values_alone_and_after_a_pickle():
    formula = Formula(STATEFUL)
    whole = formula.fit_transform(X)
    for each in (formula, pickle.loads(pickle.dumps(formula)), clone(formula).fit(X)):
        pd.testing.assert_frame_equal(each.transform(X[7:8]), whole[7:8])
    assert formula.terms_["town"] == ["town[T.Bath]", "town[T.Cork]"]
    assert sorted(n for own in formula.terms_.values() for n in own) == sorted(whole)


def test_a_pickle_holds_no_rows_and_names_nothing_private():
    few, many = (pickle.dumps(Formula(STATEFUL).fit(rows)) for rows in (X, pd.concat([X] * 20)))
    assert abs(len(many) - len(few)) < 50
    words = [word for _, word, _ in pickletools.genops(few) if isinstance(word, str)]
    assert [w for w in words if w.startswith(("formulaic", "pandas", "sklearn_ordinal._"))] == []


def test_a_search_over_formulas_finds_the_curve():
    y = np.digitize(((X.age - 50) / 12) ** 2 + rng.logistic(size=300), [1, 3])
    grid = {"formula__formula": ["age", "bs(age, df=4)", "town"]}
    pipeline = make_pipeline(Formula(), LinearOrdinalLogitClassifier())
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, error_score="raise")
    assert search.fit(X, y).best_params_ == {"formula__formula": "bs(age, df=4)"}


def test_a_terms_name_stands_for_its_columns_and_not_its_interactions():
    model = LinearOrdinalLogitClassifier(nominal_features=["town"], scale_features=["poly(age, 2)"])
    make_pipeline(Formula("town * poly(age, 2)"), model).fit(X, X.visits)
    assert model.coef_names_[model.nominal_features_].tolist() == ["town[T.Bath]", "town[T.Cork]"]
    assert model.scale_features_.tolist() == [2, 3]


def test_any_table_gives_the_same_design():
    formula, columns = Formula("town * log(age)"), X.to_dict("list")
    expected = formula.fit_transform(X)
    reordered = X.astype({"town": pd.CategoricalDtype(["Cork", "Ayr", "Bath"])})[["town", "age"]]
    assert_array_equal(formula.transform(reordered), expected)
    for rows in (pl.DataFrame(columns), pa.table(columns)):
        pd.testing.assert_frame_equal(clone(formula).fit_transform(rows), expected)
    assert_array_equal(Formula("x1 * log(x0)").fit_transform(X.to_numpy()), expected)
    assert isinstance(formula.set_output(transform="polars").transform(X), pl.DataFrame)


def test_names_and_cells_are_never_run(capsys):
    code = "print('ran')"
    rows = pd.DataFrame({code: [1.0, 2, 4], "{1/0}": [code, "`", "')"], "1": [3, 1, 2], "y ~ x": 5})
    result = Formula(f". + center(`{code}`)").fit_transform(rows)
    assert capsys.readouterr().out == ""
    assert result.columns.tolist() == [
        *(code, "{1/0}[T.`]", f"{{1/0}}[T.{code}]", "1", "y ~ x", f"center({code})")
    ]
    assert result["1"].tolist() == [3, 1, 2]


def test_names_neither_hide_functions_nor_share_state():
    values = np.arange(12.0).reshape(2, 6) ** 2
    rows = pd.DataFrame(values, columns=["C", "log", "a b", "a-b", "Sepal.Length", "df"]) + 1
    formula = "C + C(log) + log(log) + log1p(df) + center(`a b`) + center(Q('a-b'))"
    formula += " + exp10(Sepal.Length / df)"
    fitted = Formula(formula).fit(rows)
    expected = [37, 1, np.log(50), np.log(123), 30, 36, 10 ** (101 / 122)]
    assert_allclose(fitted.transform(rows[1:]), [expected])


def test_small_integers_and_booleans_count_as_real_numbers():
    rows = pd.DataFrame({"n": np.int8([100, 50]), "a": [True, True], "b": [True, False]})
    assert_array_equal(
        Formula("I(n**2) + sqrt((a + b)**2)").fit_transform(rows), [[1e4, 2], [2500, 1]]
    )


def test_passed_columns_are_untouched_and_unused_ones_unread():
    rows = X.assign(judge=pd.Categorical(X.town), junk=np.inf).set_axis(X.index[::-1])
    result = Formula(". - junk - town", passthrough=["judge"]).fit_transform(rows)
    assert result.columns.tolist() == ["age", "visits", "judge"]
    pd.testing.assert_series_equal(result.judge, rows.judge)


@pytest.mark.parametrize(("column", "value"), [("town", "Oslo"), ("visits", 9)])
def test_an_unseen_level_is_refused_or_its_row_rejected(column, value):
    formula = Formula("town + C(visits)").fit(X.assign(town=X.town.where(X.age < 70)))
    assert formula.terms_["town"][-1] == "town[T.(missing)]"
    rows = pd.concat([X[:1].assign(**{column: value}), X[:1]])
    with pytest.raises(ValueError, match=f"'{column}' has a value that is no level"):
        formula.transform(rows)
    pipeline = make_pipeline(formula, so.LinearOrdinalLogitClassifier(threshold=0))
    for model in (pipeline, so.TunedRejectClassifier(pipeline, coverage=1)):
        reasons = so.explain_decisions(model.fit(X, X.index % 3), rows)["reason"]
        assert reasons.tolist() == [f"unfamiliar: {column}", ""]


def test_a_power_that_only_crosses_a_term_with_itself_is_refused():
    assert len(Formula("(age + visits)^2 + I(age**2) + {age**1.5}").fit(X).terms_) == 5
    for formula in ("age + age**2", "I(age**2) + log(age) ^ 2 + town"):
        with pytest.raises(ValueError, match=r"no effect.*I\(x\*\*2\)"):
            Formula(formula).fit(X)


def test_bad_rows_are_refused_by_column():
    formula = Formula("age + town").fit(X)
    with pytest.raises(ValueError, match="1 in the column 'age'"):
        formula.transform(X[:1].assign(age=np.nan))
    with pytest.raises(ValueError, match=r"lacks the columns \['town'\]"):
        formula.transform(X[["age"]])
    with pytest.raises(ValueError, match="two underscores"):
        formula.fit(X.replace({"town": {"Cork": "__other"}}))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_spline_on_mostly_zeros_is_rs_and_has_no_jump(sign):
    rows = pd.DataFrame({"u": sign * np.append(np.zeros(14), [1, 2, 3, 5, 8, 13])})
    with pytest.warns(FeatureWarning, match="u has ties"):
        formula = Formula("bs(u, df=6)").fit(rows)
    new = pd.DataFrame({"u": sign * np.array([-0.01, 0, 1e-9, 4])})
    design = np.column_stack([np.ones(20), formula.transform(rows)])
    weights = np.linalg.lstsq(design, np.log1p(abs(rows.u)))[0]
    # predict(lm(log1p(u) ~ bs(u, df = 6)), new) in R 4.2
    in_r = [-0.01132129, -8.58e-06, -8.58e-06, 1.620952]
    assert_allclose(weights[0] + formula.transform(new) @ weights[1:], in_r, atol=1e-7)


def test_a_spline_has_no_jump_at_a_common_value_and_takes_knots_in_any_order():
    rows = pd.DataFrame({"u": np.append(np.zeros(30), np.arange(-5, 6))})
    with pytest.warns(FeatureWarning, match="u has ties"):
        near = Formula("bs(u, df=8)").fit(rows).transform(pd.DataFrame({"u": [-1e-9, 1e-9]}))
    assert_allclose(near[:1], near[1:], atol=1e-8)
    assert_array_equal(
        *(Formula(f"bs(u, knots={k})").fit_transform(rows) for k in ([2, -1], [-1, 2]))
    )


SIZES = pd.CategoricalDtype(["small", "mid", "large", "huge"], ordered=True)
SIZED = pd.DataFrame({"size": ["large", "small", "large", "huge"]}, dtype=SIZES)


@pytest.mark.parametrize("contrasts", ["contr.poly", "contr.helmert()", "contrasts=contr.diff"])
def test_ordered_contrasts_do_not_rank_a_missing_value(contrasts):
    formula = Formula(f"C(size, {contrasts})")
    assert formula.fit_transform(SIZED).shape == (4, 2)
    with pytest.raises(ValueError, match="size has missing values"):
        formula.fit(SIZED.reindex(range(5)))


@pytest.mark.parametrize(
    "comparison", ["I(size >= 'mid')", "{'small' < size}", "I(size.between('mid', 'huge'))"]
)
def test_a_comparison_follows_the_declared_order_also_to_a_level_without_rows(comparison):
    enum = pl.DataFrame({"size": SIZED["size"].tolist()}, {"size": pl.Enum(list(SIZES.categories))})
    for rows in (SIZED, enum):
        formula = pickle.loads(pickle.dumps(Formula(comparison).fit(rows)))
        assert formula.transform(rows).iloc[:, 0].tolist() == [1, 0, 1, 1]
    assert "size" in formula.get_feature_names_out()[0]
    assert formula.transform(pd.DataFrame({"size": ["mid", "small"]})).iloc[:, 0].tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"column 'size'.*\[None\] have no place"):
        formula.fit(SIZED.reindex(range(5)))


def test_a_transform_used_twice_remembers_the_fit_both_times():
    hinge = "np.where(center(age) > 0, center(age), 0)"
    formula = Formula(f"{hinge} * visits + I(scale(center(age)) * scale(center(age)))").fit(X)
    centred, found = X.age - X.age.mean(), formula.transform(X[:3])
    assert_allclose(found[hinge], centred.clip(0)[:3])
    assert_allclose(found[f"{hinge}:visits"], (centred.clip(0) * X.visits)[:3])
    assert_allclose(found.iloc[:, 2], (centred**2 / X.age.var())[:3])


@parametrize_with_checks([Formula()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


CODES = [1234567890123456789 + i for i in range(3)]


@pytest.mark.parametrize(
    "column",
    [
        pd.array(CODES, "int64"),
        pd.array(CODES, "UInt64"),
        np.array(CODES, dtype=object),
        [Decimal(code) for code in CODES],
    ],
)
def test_codes_of_19_digits_stay_apart(column):
    rows = pd.DataFrame({"code": column})
    formula = Formula(f"C(code) + I(code == {CODES[0]}) + C(code % 2)").fit(rows)
    expected = [[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 1]]
    assert_array_equal(pickle.loads(pickle.dumps(formula)).transform(rows), expected)
    assert_array_equal(formula.transform(pl.DataFrame({"code": [str(CODES[2])]})), expected[2:])
    assert formula.categories_["code"].tolist() == CODES
    with pytest.raises(ValueError, match="no level of the fit"):
        formula.transform(pd.DataFrame({"code": [CODES[2] + 2]}))
    with pytest.raises(ValueError, match="floats cannot tell apart"):
        formula.transform(rows.astype(float))


def test_long_codes_stay_apart_when_passed_through_or_beyond_64_bits():
    rows = np.array([[1, 2, 3], CODES]).T
    assert Formula("x0", passthrough=[1]).fit_transform(rows)[:, 1].tolist() == CODES
    longer = pd.DataFrame({"code": [10**25 + i for i in range(3)]})
    assert Formula("C(code)").fit_transform(longer).shape == (3, 2)


@pytest.mark.filterwarnings("ignore:The column 'id'")
def test_an_id_is_left_out_of_a_dot_and_refused_by_name():
    rows = X[["age"]].assign(id=[f"case {i}" for i in range(len(X))])
    assert Formula(".").fit_transform(rows).columns.tolist() == ["age"]
    with pytest.raises(ValueError, match=r"names \['id'\], which look like IDs"):
        Formula("age + id").fit(rows)


@pytest.mark.parametrize(
    "term",
    [
        "I(x > x.median())",
        "C(x > x.mean())",
        "z:I(x - x.min())",
        "I((6 - x) / (6 - x).max())",
        "np.minimum(x, x.median())",
    ],
)
def test_a_statistic_of_the_rows_is_refused_though_half_of_them_share_it(term):
    with pytest.raises(ValueError, match="would change with the other rows"):
        Formula(term).fit(pd.DataFrame({"x": [1, 2, 3, 4, 5] * 4, "z": 2.0}))


@pytest.mark.parametrize(
    "term", ["I(sex == 'Male')", "sex.isin(['Male', 'other'])", "I(sex != 'female')"]
)
def test_a_level_may_be_written_in_a_rarer_spelling(term):
    rows = pd.DataFrame({"sex": ["male", "male", "Male", "Female", "Female", "female"]})
    formula = pickle.loads(pickle.dumps(Formula(term).fit(rows)))
    assert formula.transform(rows).iloc[:, 0].tolist() == [1, 1, 1, 0, 0, 0]
    reference = Formula("C(sex, contr.treatment('Male'))").fit_transform(rows)
    assert reference.iloc[:, 0].tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("term", ["town.isna()", "I(~town.notnull())", "C(town.fillna('Ayr'))"])
def test_pandas_is_not_asked_for_missing_values_that_it_cannot_see(term):
    rows = pd.DataFrame({"town": ["Ayr", None, "Bath"]})
    with pytest.raises(ValueError, match=r"'town'.*compare with '\(missing\)'"):
        Formula(term).fit(rows)
    assert Formula("I(town == '(missing)')").fit_transform(rows).iloc[:, 0].tolist() == [0, 1, 0]


@pytest.mark.parametrize("term", ["I(x > 0.1)", "I(x == -0.2)", "x.isin([0.1])"])
def test_a_comparison_does_not_miss_a_value_in_float32(term):
    rows = pd.DataFrame({"x": np.float32([0.1, -0.2, 0.5])})
    with pytest.raises(ValueError, match="float32"):
        Formula(term).fit(rows)
    found = Formula(term).fit_transform(rows.astype(str).astype(float))
    assert found.sum().tolist() == [1]
    others = Formula("I(x > 0.15) + I(x == 0.5) + exp(x + 0.1)").fit_transform(rows)
    assert others.iloc[:, :2].sum().tolist() == [1, 1]


def test_columns_of_polars_and_arrow_keep_their_meaning_when_passed_through():
    sizes = pl.Series(["mid", "small", None], dtype=pl.Enum(["small", "mid"]))
    rows = pl.DataFrame({"code": [*CODES[:2], None], "size": sizes})
    found = Formula("1", passthrough="all").fit_transform(rows)
    assert found["code"][:2].tolist() == CODES[:2]
    assert found["size"].cat.codes.tolist() == [1, 0, -1]
    coded = pa.table({"ward": pa.array([7, 3, 7]).dictionary_encode()})
    assert Formula("1", passthrough="all").fit_transform(coded)["ward"].dtype == "category"


def test_a_dask_frame_is_refused_and_not_read_by_position():
    lazy = pytest.importorskip("dask.dataframe").from_pandas(X, 2)
    for method in (Formula("age").fit, Formula("age").fit(X).transform):
        with pytest.raises(TypeError, match="Formula needs its rows in memory"):
            method(lazy)
