import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.helpers import assert_formulas_refit, close, values


@pytest.mark.parametrize(
    ("nobs", "top", "most_risk"), [(30, 6, 0.02), (100_000, 50, 2e-5)]
)
@pytest.mark.parametrize("structure", [ms.Polynomial(), ms.Trigonometric()], ids=repr)
def test_the_defaults_find_a_smooth_curve(nobs, top, most_risk, structure):
    rng, grid = np.random.default_rng(1), np.linspace(0.05, 0.95, 200)
    x = rng.random(nobs)
    sel = ms.select(
        "y ~ x",
        {"x": x, "y": np.sin(6 * x) + 0.2 * rng.standard_normal(nobs)},
        structure,
    )
    assert len(sel.table) == top + 1
    assert sel.sigma == pytest.approx(0.2, rel=2.5 / nobs**0.5)
    allowance = (
        5 if isinstance(structure, ms.Trigonometric) and nobs > 30 else 1
    )  # cosines are flat at the ends
    assert (
        np.mean((sel.best().predict({"x": grid}) - np.sin(6 * grid)) ** 2)
        < most_risk * allowance
    )


@pytest.mark.parametrize("intercept", ["1", "0"])
def test_total_degree(auto, intercept):
    sel = ms.select(
        f"mpg ~ {intercept} + log(weight) + year",
        auto,
        ms.Polynomial(["log(weight)", "year"], 3),
    )
    frame = auto.assign(a=np.log(auto.weight) / 8, b=auto.year / 76)
    for degree in (1, 2, 3):
        terms = [
            f"I(a**{i} * b**{j})"
            for i in range(4)
            for j in range(4)
            if 0 < i + j <= degree
        ]
        assert sel.table.rss[degree] == close(
            smf.ols(f"mpg ~ {intercept} + {' + '.join(terms)}", frame).fit().ssr, 1e-7
        )
    assert_formulas_refit(sel, auto)
    listed = sel.params.query("candidate == 'degree 2'").set_index("term").estimate
    assert listed.to_dict() == pytest.approx(sel.model("degree 2").params.to_dict())


def test_cosines(d):
    sel = ms.select("y ~ x + g", d, ms.Trigonometric("x", 3, domain=(0, 8)))
    expected = smf.ols(
        "y ~ g + " + " + ".join(f"np.cos({i} * np.pi * x / 8)" for i in (1, 2, 3)), d
    ).fit()
    assert values(sel.model("harmonics 3").params) == close(expected.params)
    assert sel.table.formula[[0, 2]].tolist() == [
        "y ~ g",
        "y ~ trig(x, 2, domain=(0, 8)) + g",
    ]


def test_sigma_comes_from_the_highest_degree_within_half_the_rows(d):
    sel = ms.select("y ~ x", d, ms.Polynomial(max_degree=20))
    assert sel.sigma == pytest.approx(
        np.sqrt(np.polynomial.Legendre.fit(d.x, d.y, 11, full=True)[1][0][0] / 12)
    )
    assert "from degree 11 (12 residual df)" in repr(sel)


def test_extrapolation_warns(d):
    sel, far = ms.select("y ~ x", d, ms.Polynomial()), pd.DataFrame({"x": [9.0]})
    for predict in (
        sel.predict,
        sel.model("degree 2").predict,
        sel.average("aic").predict,
    ):
        with pytest.warns(
            UserWarning, match=r"Extrapolating poly\(x, \d\) well outside .* 0.25 to 6"
        ):
            predict(far)
    assert sel.model("degree 1").predict(far).item() == pytest.approx(
        smf.ols("y ~ x", d).fit().predict(far).item()
    )


@pytest.mark.parametrize(
    ("formula", "structure", "message"),
    [
        ("y ~ x + z", ms.Polynomial(), r"Write Polynomial\('x'\)"),
        ("y ~ g", ms.Trigonometric(), "needs a numeric predictor"),
        ("y ~ log(x)", ms.Polynomial("x"), r"as written there.*'log\(x\)'"),
        ("y ~ x * z", ms.Polynomial(["x", "z"]), "never in one term"),
    ],
)
def test_an_unclear_variable_is_refused(d, formula, structure, message):
    with pytest.raises(ValueError, match=message):
        ms.select(formula, d, structure)
