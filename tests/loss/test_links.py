import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_ordinal._loss.links import LINKS

CDF = {
    "logit": lambda z: 1 / (1 + mp.exp(-z)),
    "probit": mp.ncdf,
    "cloglog": lambda z: -mp.expm1(-mp.exp(z)),
    "loglog": lambda z: mp.exp(-mp.exp(-z)),
    "cauchit": lambda z: mp.atan2(1, -z) / mp.pi,
}
MIRROR = {"cloglog": "loglog", "loglog": "cloglog"}


def exact(name, upper, lower):
    if upper + lower > 0:
        name, upper, lower = MIRROR.get(name, name), -lower, -upper
    return mp.log(CDF[name](upper) - (CDF[name](lower) if lower > -mp.inf else 0))


def intervals(name):
    rng = np.random.default_rng(0)
    reach = {"probit": 2.3, "cloglog": 1.0, "loglog": 1.0}.get(name, 3.5)
    for kind in range(60):
        centre = rng.choice([-1, 1]) * 10 ** rng.uniform(-1, reach)
        width = 10 ** rng.uniform(-3, 0.5)
        yield [
            (centre + width, centre),
            (centre + width, centre),
            (np.inf, centre),
            (centre, -np.inf),
        ][kind % 4]


@pytest.mark.parametrize("name", LINKS)
def test_terms_equal_derivatives_taken_at_high_precision(name):
    for upper, lower in intervals(name):
        with np.errstate(all="ignore"):
            terms = LINKS[name].terms(*np.array([[upper], [lower], [upper - lower]]))
        with mp.workdps(60):

            def derivative(*orders, upper=upper, lower=lower):
                return float(
                    mp.diff(lambda a, b: exact(name, upper + a, lower + b), (0, 0), orders)
                )

            expected = [derivative(*o) for o in [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)]]
        found = np.ravel(
            [
                terms.log_p,
                terms.upper,
                -terms.lower,
                -terms.curvature_upper - terms.cross,
                -terms.curvature_lower - terms.cross,
                terms.cross,
            ]
        )
        assert_allclose(found[:3], expected[:3], rtol=1e-8, atol=1e-13)
        assert_allclose(found[3:], expected[3:], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "z", "expected"),
    [
        ("logit", 1e300, -1e300),
        ("probit", -1e150, -0.5e300),
        ("cloglog", -1e300, -1e300),
        ("loglog", 1e300, -1e300),
        ("cauchit", 1e300, -600 * np.log(10) - np.log(np.pi)),
    ],
)
def test_interval_whose_ends_round_to_one_number(name, z, expected):
    with np.errstate(all="ignore"):
        found = LINKS[name].log_interval(*np.array([[z], [z], [1.0]]))
    assert_allclose(found, expected)


@pytest.mark.parametrize("name", LINKS)
def test_cdf_and_quantile(name):
    z = np.linspace(-2.5, 2.5, 11)
    assert_allclose(LINKS[name].cdf(z), [float(CDF[name](value)) for value in z])
    assert_allclose(LINKS[name].quantile(LINKS[name].cdf(z)), z, atol=1e-9)


@pytest.mark.parametrize("name", LINKS)
def test_slopes_are_the_derivatives_of_the_log_density(name):
    link, z, step = LINKS[name], np.linspace(-4, 4, 12), 1e-5
    for function, derivative in [(link.log_pdf, link.slope), (link.slope, link.second_slope)]:
        expected = (function(z + step) - function(z - step)) / (2 * step)
        assert_allclose(derivative(z), expected, rtol=1e-6, atol=1e-9)
        assert np.isfinite(derivative(np.array([-np.inf, np.inf]))).all()
