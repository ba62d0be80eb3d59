"""Effects and means of the user's own columns, against the model's own predictions."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

from sklearn_ordinal import Formula
from sklearn_ordinal import LinearOrdinalLogitClassifier as Model
from sklearn_ordinal.inference import (
    contrast,
    marginal_effects,
    marginal_means,
    probability_bands,
    profile_intervals,
)

from ..helpers import simulate
from .tables import separated, table

numbers, y = simulate(400)
codes = np.digitize(numbers[:, 2], [-0.5, 0.5])
X = pd.DataFrame(
    {
        "dose": np.exp(numbers[:, 0]),
        "age": np.round(40 + 10 * numbers[:, 1]).astype(int),
        "town": np.array(["Ayr", "Bath", "Cork"])[codes],
        "smoker": np.arange(400) % 3 == 0,
    }
)


def difference(model, X, column, after, before):
    moved = [model.predict_proba(X.assign(**{column: value})) for value in (after, before)]
    return (moved[0] - moved[1]).mean(axis=0)


def encoded(encoder, *steps):
    return make_pipeline(
        make_column_transformer((encoder, ["town"]), remainder="passthrough"), *steps, Model()
    )


@pytest.mark.parametrize(
    "model",
    [
        Model(link="probit", nominal_features=["smoker"], scale_features=["town", "age"]),
        Model(cutpoints=[0, 2, 4], learn_scale=True),
        make_pipeline(Formula("town * bs(age, df=4) + smoker * log(dose)"), Model()),
        encoded(OneHotEncoder(drop="first"), PolynomialFeatures(2), StandardScaler()),
        encoded(OneHotEncoder()),
        make_pipeline(
            make_column_transformer(
                (SplineTransformer(extrapolation="continue"), ["age"]),
                (OneHotEncoder(), ["town", "smoker"]),
                (StandardScaler(), ["dose"]),
            ),
            Model(),
        ),
    ],
)
def test_effects_are_changes_of_the_prediction(model):
    model.fit(X, y)
    expected = [
        difference(model, X, "dose", X.dose + 1e-6, X.dose - 1e-6) / 2e-6,
        difference(model, X, "age", X.age + 1e-4, X.age - 1e-4) / 2e-4,
        *(difference(model, X, "town", town, "Ayr") for town in ("Bath", "Cork")),
        difference(model, X, "smoker", True, False),
    ]
    result = marginal_effects(model, X)
    assert_allclose(result["estimate"], np.concatenate(expected), rtol=1e-4, atol=1e-8)
    assert (result["std_error"] > 0).all()


@pytest.mark.parametrize(
    "options", [{}, {"scale_features": [0]}, {"cutpoints": [0, 2, 4], "learn_scale": True}]
)
def test_a_scaler_changes_no_effect(options):
    models = Model(**options), make_pipeline(StandardScaler(), Model(**options))
    free, own = (marginal_effects(model.fit(numbers, y), numbers) for model in models)
    assert_allclose(free["estimate"], own["estimate"], rtol=1e-5)
    assert_allclose(free["std_error"], own["std_error"], rtol=1e-5)


def test_by_default_a_single_row_has_the_effects_of_the_columns_that_a_formula_uses():
    rows = X.assign(note=[["a list"]] * 400, id=range(400))
    model = make_pipeline(Formula("town + age + I(age**2)"), Model()).fit(rows, y)
    found = marginal_effects(model, rows[:1], scale="rank")
    assert found.index == ["age", "town", "town"]
    slope = difference(model, rows[:1], "age", X.age[0] + 1e-4, X.age[0] - 1e-4) / 2e-4
    assert found["estimate"][0] == pytest.approx(slope @ range(4), rel=1e-5)


def test_the_scale_of_the_mean_is_that_of_predict_mean():
    model = Model().fit(X, np.array([0, 1, 5, 20.5])[y])
    means = marginal_means(model, X, "town", scale="mean", weights="observed")
    towns = [model.predict_mean(X.assign(town=town)).mean() for town in means.index]
    assert_allclose(means["estimate"], towns)
    effects = marginal_effects(model, X, features="town", scale="mean")
    contrasts = contrast(means, "reference", adjust="none")
    for column in ("estimate", "lower", "upper"):
        assert_allclose(effects[column], contrasts[column])


def test_contrasts_and_profiles_give_odds_ratios_where_there_are_any():
    model = Model().fit(X, y)
    found = contrast(marginal_means(model, X, "town"), "reference", adjust="none")
    for column in ("odds_ratio", "odds_lower", "odds_upper"):
        assert_allclose(found[column], model.summary()[column][5:7])
    assert np.isnan(contrast(marginal_means(model, X, "town"), {"a": [1, 0, 0]})["odds_ratio"])
    profile = profile_intervals(model, X, y)
    assert_allclose(profile["odds_upper"], np.exp(profile["upper"]))
    for other in (Model(link="probit"), Model(scale_features=["smoker"])):
        assert "odds_ratio" not in contrast(marginal_means(other.fit(X, y), X, "town")).columns
    assert np.isnan(profile_intervals(other, X, y)["odds_ratio"]).all()


def test_every_kind_of_table_gives_the_same_effects_and_means():
    def results(model, rows):
        model.fit(rows, y)
        effects, means = (
            marginal_effects(model, rows, features="all"),
            marginal_means(model, rows, 2),
        )
        return np.concatenate([effects["estimate"], effects["std_error"], means["upper"]])

    expected, columns = results(Model(), X), X.to_dict("list")
    shuffled = X.astype({"town": "category"}).set_axis(np.arange(400)[::-1] // 2)
    for rows in (pl.DataFrame(columns), pa.table(columns), shuffled, X.to_numpy()):
        assert_allclose(results(Model(), rows), expected, rtol=1e-5)
    as_codes = X.assign(town=codes + 1)
    by_position = make_column_transformer((OneHotEncoder(), [2]), remainder="passthrough")
    for model, rows in [
        (Model(categorical_features=["town"]), as_codes),
        (make_pipeline(Formula("dose + age + C(town) + smoker"), Model()), as_codes),
        (make_pipeline(by_position, Model()), as_codes.to_numpy(float)),
    ]:
        assert_allclose(results(model, rows), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(Formula("C(town, contr.treatment('Cork')) * age"), Model()),
        encoded(OneHotEncoder(drop=["Cork"]), StandardScaler()),
    ],
)
def test_effects_start_from_the_models_own_reference(model):
    result = marginal_effects(model.fit(X, y), X, features="town")
    assert result["change"][::4].tolist() == ["Ayr - Cork", "Bath - Cork"]
    assert_allclose(result["estimate"][:4], difference(model, X, "town", "Ayr", "Cork"))


def test_effects_in_a_subgroup_know_the_levels_that_it_lacks():
    model, rows = Model().fit(X, y), X[X.town == "Cork"]
    result = marginal_effects(model, rows, features=["town"])
    assert_allclose(result["estimate"][:4], difference(model, rows, "town", "Bath", "Ayr"))
    one = marginal_effects(model, X[:1], features=["age", "smoker"])
    slope = difference(model, X[:1], "age", X.age[0] + 1e-4, X.age[0] - 1e-4) / 2e-4
    assert_allclose(
        one["estimate"], [*slope, *difference(model, X[:1], "smoker", True, False)], 1e-5
    )


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_a_time_has_a_slope_per_day(zone):
    start, days = pd.Timestamp("2020-01-01", tz=zone), X[["age"]]
    dated = pd.DataFrame({"age": start + pd.to_timedelta(X.age, unit="D")})
    models = [(Model().fit(rows, y), rows) for rows in (days, dated)]
    assert_allclose(*(marginal_effects(*each, features="age")["z"] for each in models), rtol=1e-4)
    at = [{"age": [30]}, {"age": [start + pd.Timedelta(days=30)]}]
    means = [marginal_means(*each, "age", at=own) for each, own in zip(models, at, strict=True)]
    assert_allclose(means[0]["upper"], means[1]["upper"], rtol=1e-5)
    assert means[1].index[0].startswith("2020-01-31")


@pytest.mark.parametrize("model", [Model(), make_pipeline(Formula("age"), Model())])
def test_dates_as_text_have_a_slope_too(model):
    dated = pd.DataFrame({"age": pd.Timestamp("2020-01-01") + pd.to_timedelta(X.age, unit="D")})
    found = [marginal_effects(model.fit(rows, y), rows) for rows in (dated, dated.astype(str))]
    assert_allclose(found[1]["estimate"], found[0]["estimate"])


def test_a_slope_is_averaged_over_the_rows_that_have_the_number():
    gaps = X[["dose", "age"]].assign(age=X.age.where(X.smoker))
    model = make_pipeline(SimpleImputer(add_indicator=True), Model()).fit(gaps, y)
    expected = marginal_effects(model, gaps.dropna(), features="age")["estimate"]
    assert_allclose(marginal_effects(model, gaps, features="age")["estimate"], expected)


@pytest.mark.parametrize(
    "model",
    [
        Model(),
        make_pipeline(Formula("town * age"), Model()),
        # scikit-learn 1.6 cannot join sparse columns to those of a polars frame.
        encoded(OneHotEncoder(sparse_output=False)),
    ],
)
def test_a_gap_in_a_category_is_a_level_like_any_other(model):
    def results(rows):
        model.fit(rows, y)
        effects = marginal_effects(model, rows, features="town")
        means = marginal_means(model, rows, "town")
        other = marginal_means(model, rows, "age", scale="rank")
        return means.index, np.concatenate([each["upper"] for each in (effects, means, other)])

    gaps = X.assign(town=X.town.where(X.town != "Cork"))
    for rows in (gaps, pl.from_pandas(gaps)):
        names, found = results(rows)
        assert names == ["Ayr", "Bath", "(missing)"]
        assert_allclose(found, results(X)[1])


def test_steps_and_unused_columns_have_no_slope():
    binned = make_column_transformer((KBinsDiscretizer(3, strategy="uniform"), ["age"]))
    for first in (binned, Formula("age + I(age > 40)"), Formula("town")):
        result = marginal_effects(make_pipeline(first, Model()).fit(X, y), X, features="age")
        assert np.isnan(result["estimate"]).all()
        assert "steps" in result["note"][0]


def test_an_empty_cell_has_no_mean():
    seen = ~((X.town == "Bath") & X.smoker)
    model = make_pipeline(Formula("town * smoker"), Model()).fit(X[seen], y[seen])
    for scale in ("latent", "rank"):
        means = marginal_means(model, X[seen], ["town", "smoker"], scale=scale)
        assert np.isnan(means["estimate"]).tolist() == [
            name == "Bath, True" for name in means.index
        ]
        assert np.isnan(contrast(means, by="town")["p"]).tolist() == [False, True, False]
    effects = marginal_effects(model, X[seen], features="town")
    assert np.isnan(effects["estimate"]).tolist() == [True] * 4 + [False] * 4
    assert "not estimable" in effects["note"][0]


def test_nothing_that_rests_on_a_diverging_estimate_has_an_interval():
    X, y, _ = table("merged")
    X = X[["temp", "contact"]]
    model = separated(X, y)
    for features in (None, "all"):
        effects = marginal_effects(model, X, features=features)
        assert np.isnan(effects["p"]).tolist() == [True] * 3 + [False] * 3
    means = marginal_means(model, X, "contact", at={"temp": "warm"})
    assert np.isnan(means["estimate"]).all()
    assert_allclose(contrast(means)["std_error"], model.standard_errors_[1])
    lower, upper = probability_bands(model, X[X.temp == "cold"][:1])
    assert (upper - lower == 1).tolist() == [[False, True, True]]


def test_observed_weights_average_the_rows_as_they_are():
    model, counts = Model().fit(X, y), np.arange(400) % 3
    options = {"scale": "probability", "weights": "observed", "sample_weight": counts}
    means = marginal_means(model, X, "town", at={"town": "Cork", "age": 50}, **options)
    expected = np.average(model.predict_proba(X.assign(town="Cork", age=50)), 0, counts)
    assert_allclose(means["estimate"], expected)


def test_contrasts_by_hand_and_within_labels():
    model = Model().fit(X, y)
    means = pickle.loads(pickle.dumps(marginal_means(model, X, "town")))
    own = contrast(means, {"Bath": [-1, 1, 0], "Cork": [-1, 0, 1]}, adjust="none")
    assert_allclose(own["p"], model.summary()["p"][5:7])
    means = marginal_means(model, X, ["smoker", "town"], scale="probability")
    rows = contrast(means, "reference", by="smoker").to_frame().loc["Cork - Ayr"]
    by_town = means["estimate"].reshape(2, 3, 4)
    assert_allclose(rows.estimate, (by_town[:, 2] - by_town[:, 0]).ravel())
    assert rows[["by", "label"]].iloc[5].tolist() == ["smoker = True", 1]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: marginal_effects(m, X, features=["height"]), "features must be .* a name"),
        (lambda m: marginal_means(m, X, "town", at={"town": "Oslo"}), "Oslo.*which takes"),
        (lambda m: marginal_means(m, X, "town", at={"age": "old"}), "old.*which takes numbers"),
        (lambda m: marginal_means(m, X, "town", scale="odds"), "scale must be one of"),
        (lambda m: contrast(marginal_means(m, X, "age")), "at="),
        (lambda m: contrast(marginal_means(m, X, "town"), by="town"), "but not all"),
        (lambda m: contrast(marginal_means(m, X, "town"), {"a": [1, -1]}), "3 finite"),
        (lambda m: contrast(marginal_means(m, X, "town"), "reference", adjust="tukey"), "pairwise"),
    ],
)
def test_a_bad_request_names_its_remedy(call, words):
    with pytest.raises(ValueError, match=words):
        call(Model().fit(X, y))


@pytest.mark.parametrize("origin", [pd.Timedelta(0), pd.Timestamp("2020-01-01")])
@pytest.mark.parametrize("unit", ["ns", "s"])
@pytest.mark.parametrize(
    "form", [list, pd.Series, np.asarray, lambda v: list(np.asarray(v)), lambda v: v[0]]
)
def test_at_takes_times_in_any_container(origin, unit, form):
    days, timed = X[["age"]], pd.DataFrame({"age": origin + pd.to_timedelta(X.age, unit="D")})
    expected = marginal_means(Model().fit(days, y), days, "age", at={"age": 30})
    at = form(pd.Index([origin + pd.Timedelta(days=30)]).as_unit(unit))
    found = marginal_means(Model().fit(timed, y), timed, "age", at={"age": at})
    assert_allclose(found["estimate"], expected["estimate"], rtol=1e-5)


@pytest.mark.parametrize("origin", [pd.Timedelta(0), pd.Timestamp("2020-01-01")])
@pytest.mark.parametrize("value", [30, 0.5, "soon", None])
def test_at_refuses_what_is_no_time_for_a_time(origin, value):
    timed = pd.DataFrame({"age": origin + pd.to_timedelta(X.age, unit="D")})
    with pytest.raises(ValueError, match=r"for 'age', which takes (dates|durations)"):
        marginal_means(Model().fit(timed, y), timed, "age", at={"age": value})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("value", ["2020-07-01", date(2020, 7, 1), "2020-06-30T22:00Z"])
def test_a_date_without_a_zone_is_in_the_columns(frame, value):
    days, start = X[["age"]] + 140, pd.Timestamp("2020-01-01", tz="Europe/Oslo")
    dated = frame(pd.DataFrame({"age": start + pd.to_timedelta(days.age, unit="D")}))
    # Summer time takes an hour from the 182 days.
    expected = marginal_means(Model().fit(days, y), days, "age", at={"age": 182 - 1 / 24})
    found = marginal_means(Model().fit(dated, y), dated, "age", at={"age": value})
    assert_allclose(found["estimate"], expected["estimate"], rtol=1e-5)


def test_a_level_at_which_the_curves_would_cross_has_no_effect():
    # Either column narrows the middle level. No row has both, which would make it negative.
    rng, kind = np.random.default_rng(0), np.arange(900) % 3
    rows = pd.DataFrame({"a": 1 * (kind == 1), "b": 1 * (kind == 2), "c": np.arange(900) % 2})
    noise, width = rng.logistic(size=900), np.where(kind == 0, 1.5, 0.2)
    model = Model(nominal_features=["a", "b"]).fit(rows, 1 * (noise > -width) + (noise > width))
    found = marginal_effects(model, rows, features=["a", "c"])
    assert np.isnan([found["estimate"][:3], found["p"][:3]]).all()
    assert "curves cross" in found["note"][0]
    assert_allclose(found["estimate"][3:], difference(model, rows, "c", 1, 0))
    found = marginal_effects(model, rows, features="a", sample_weight=1 - rows.b)
    assert_allclose(found["estimate"], difference(model, rows[rows.b == 0], "a", 1, 0))
