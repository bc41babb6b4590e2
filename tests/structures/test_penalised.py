"""What the penalised structures must all get right on hard responses."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.datasets import load
from tests.helpers import close, noise, values

STRUCTURES = [ms.Lasso(), ms.Ridge(), ms.Spline(), ms.Kernel()]
every_structure = pytest.mark.parametrize(
    "structure", STRUCTURES, ids=lambda structure: type(structure).__name__
)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("ratio", [0.05, 0.5])
def test_the_elastic_net_reaches_least_squares_in_any_units(unit, ratio):
    frame = load("AER", "HousePrices").assign(price=lambda d: unit * d.price)
    formula = "price ~ lotsize + bedrooms + stories"
    table = ms.select(formula, frame, ms.Lasso(l1_ratio=ratio)).table
    assert table.rss.min() == close(smf.ols(formula, frame).fit().ssr, rel=1e-4)


@every_structure
def test_an_impossible_mean_warns(structure):
    x = np.linspace(0, 1, 60)
    y = np.random.default_rng(0).gamma(200, 1 / 200, 60) / (1.1 - x)
    sel = ms.select(
        "y ~ x", {"x": x, "y": y}, structure, family="gamma", criteria="aic"
    )
    for model in (sel.best(), sel.average()):
        with pytest.warns(UserWarning, match="1 of the predictions are not valid"):
            assert model.predict({"x": [0.5, 3]})[1] < 0


def test_limits_rise_under_the_inverse_link(hitters):
    frame = hitters.dropna()
    own = ms.glm("Salary ~ Hits", frame, family="gamma").fit().get_prediction(frame)
    with pytest.warns(Warning, match="does not respect the domain"):
        peer = smf.glm("Salary ~ Hits", frame, family=sm.families.Gamma())
    linear = peer.fit(tol=1e-13).get_prediction(frame).linpred.conf_int(alpha=0.1)
    limits = own.summary_frame(alpha=0.1)[["mean_ci_lower", "mean_ci_upper"]]
    assert limits.to_numpy() == close(1 / linear[:, ::-1], rel=1e-6)


def test_overdispersed_splines_are_as_smooth_as_the_quasi_familys():
    frame = load("ISLR", "College")[:150]
    poisson, quasi = (
        ms.select("Apps ~ Top10perc + PhD", frame, ms.Spline(), family=family).table
        for family in ("poisson", "quasipoisson")
    )
    assert values(poisson.complexity) == close(quasi.complexity, rel=1e-6)
    assert poisson.complexity[poisson.smoothing == 1].item() < 12


@every_structure
def test_the_negative_binomial_converges_on_huge_counts(structure):
    frame = load("datasets", "airquality").assign(y=lambda d: d.Ozone * 10**6)
    options = {"family": "negative_binomial", "criteria": "aic"}
    sel = ms.select("y ~ Wind + Temp", frame, structure, **options)
    assert sel.path.is_sound.all()


@every_structure
def test_a_fold_with_no_events_predicts_by_firths_fit(structure):
    frame = noise(32, 2).assign(y=np.arange(32) == 0)
    path = ms.select("y ~ .", frame, structure, criteria="aic").path
    predictions = path.refit(np.arange(1, 32)).predict(path.sample.design.rows)
    assert predictions == close(np.full(predictions.shape, 0.5 / 32), rel=1e-6)


@pytest.mark.parametrize("kind", [ms.Lasso, ms.Spline])
def test_included_terms_that_separate_are_reported(kind):
    frame = noise(60, 1).assign(g=np.resize(list("abc"), 60))
    frame["y"] = (frame.y > 0) & (frame.g != "c")
    with pytest.warns(UserWarning, match="terms in include separate the data"):
        ms.select("y ~ x0 + g", frame, kind(include="g"), criteria="aic")


def test_an_aliased_included_column_has_no_standard_error():
    frame = noise(60, 2).assign(copy=lambda d: 2 * d.x1)
    model = ms.select("y ~ .", frame, ms.Spline(include=["x1", "copy"])).best()
    assert pd.isna(model.bse).to_dict() == {
        "Intercept": False,
        "x1": False,
        "copy": True,
    }
