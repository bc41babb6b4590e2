"""Searches on folds that lack levels, and on rows that repeat."""

import numpy as np
import pandas as pd
import pytest

import modelsel_sm as ms
from tests import datasets
from tests.helpers import close, noise, values

FORCED = "law + C(state) + C(year)"
FREE = "prisoners + afam + cauc + male + log(income) + density + log(population)"


@pytest.mark.parametrize(
    "folds", [{"groups": "state"}, {"time": "year", "folds": 4}], ids=str
)
@pytest.mark.parametrize(
    "kind", [ms.BestSubset, lambda include: ms.Stepwise("forward", include=include)]
)
def test_folds_that_lose_levels_score_the_same_models(kind, folds):
    guns, cv = datasets.load("AER", "Guns"), ms.CrossValidation(**folds)
    formulas = [f"log(violent) ~ {FORCED}", f"log(violent) ~ {FORCED} + {FREE}"]
    table = ms.select(formulas[1], guns, kind(include=FORCED), criteria=cv).table
    assert values(table.cv.iloc[[0, -1]]) == close(
        ms.compare(formulas, guns, criteria=cv).table.cv
    )
    assert table.cv.round(10).is_unique
    if "groups" in folds:
        assert table.cv[0] == pytest.approx(0.4277, abs=5e-5)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_a_searched_factor_keeps_its_size_where_a_fold_lacks_a_level(family):
    frame = noise(60, 4).assign(g=["lone", "single", *"ab" * 29])
    frame["y"] = (5 + frame.y / 3 + 4 * (frame.g == "a") + frame.x0).round()
    sel = ms.select("y ~ .", frame, ms.BestSubset(), family=family, criteria="loo")
    table = sel.table.set_index("candidate")
    formulas = ["y ~ 1", "y ~ g", "y ~ x0 + g"]
    expected = ms.compare(formulas, frame, family=family, criteria="loo").table.loo
    assert values(table.loo[["(intercept)", "g", "x0 + g"]]) == close(expected, 1e-6)
    # With two coefficients to spend, no fold may slip in the factor.
    assert table.loo[table.complexity == 3].item() > 2 * table.loo["g"]


def test_saturation_depends_on_the_distinct_rows():
    meats = (
        datasets.load("modeldata", "meats").head(60).drop(columns=["water", "protein"])
    )
    assert meats.duplicated().sum() == 4
    sel = ms.select("fat ~ .", meats, ms.Stepwise())
    assert sel.best().complexity < 25
    assert sel.table.rss.min() > 1e-6


def test_copied_rows_do_not_let_an_interpolating_polynomial_win():
    frame = pd.concat([noise(10, 1), noise(10, 1).head(3)])
    table = ms.select(
        "y ~ x0", frame, ms.Polynomial(max_degree=9), criteria="aic"
    ).table
    assert table.aic.iloc[-1] == np.inf


def test_an_exact_fit_to_replicates_still_wins(d):
    d["y"] = d.g.map({"a": 1.0, "b": 4.0, "c": 2.0})
    assert ms.select("y ~ g", d, ms.BestSubset()).choices.candidate[0] == "g"


def test_adjusted_r_squared_is_that_of_each_rows_own_model(d):
    table = ms.select("y ~ 0 + g + x", d, ms.BestSubset(nbest="all")).table.iloc[1:]
    assert values(table.rsquared_adj) == close(
        [ms.ols(formula, d).fit().rsquared_adj for formula in table.formula]
    )
    assert table.rsquared_adj[table.candidate == "x"].item() == pytest.approx(
        1 - (1 - (d.x @ d.y) ** 2 / (d.x @ d.x) / (d.y @ d.y)) * 24 / 23
    )
