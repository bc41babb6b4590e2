"""Terms that look at other rows by position see the frame as it was given."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.helpers import assert_formulas_refit, assert_same_scores, close, values


@pytest.fixture
def gappy(d):
    d.loc[[0, 5, 6, 15], "y"] = np.nan
    d.loc[[3, 12], "w"] = np.nan
    return d


def previous(column):
    return np.r_[np.nan, np.asarray(column)[:-1]]


def test_a_lag_is_taken_before_rows_are_dropped(gappy):
    gappy["y"] = (2 * gappy.z.shift(1, fill_value=0)).mask(gappy.y.isna())
    fit = ms.ols("y ~ z.shift(1, fill_value=0)", gappy).fit()
    assert values(fit.params) == close([0, 2], abs=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ z.shift(1)",
        "y ~ w.shift(2) + x",
        "y ~ z.cumsum()",
        "y ~ np.cumsum(w)",
        "y ~ z.rolling(3).mean()",
        "y ~ w.diff()",
        "y ~ w.ffill()",
        "y ~ w.interpolate()",
        "y ~ z.groupby(g).shift()",
        "y ~ C(g.shift())",
        "y ~ I(z - z.iloc[0])",
        "y ~ np.arange(len(z))",
        "y ~ I(np.r_[0, np.diff(z)])",
        "y ~ previous(z)",
        "y ~ x + y.shift()",
        "y.diff() ~ z",
    ],
)
def test_positional_terms_equal_patsy(gappy, formula):
    gappy.index = gappy.index[::-1] + 100
    model = ms.ols(formula, gappy)
    stock = smf.ols(formula, gappy)
    assert list(model.data.row_labels) == list(stock.data.row_labels)
    assert model.exog == close(stock.exog)
    assert model.endog == close(stock.endog)
    assert pickle.loads(pickle.dumps(model)).exog == close(stock.exog)


def test_a_window_of_time_sees_the_index(gappy):
    gappy.index = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        np.arange(24) ** 1.2, "D"
    )
    formula = "y ~ z.rolling('4D').sum()"
    assert ms.ols(formula, gappy).exog == close(smf.ols(formula, gappy).exog)


def test_a_subset_and_zero_weights_do_not_close_the_gaps(d):
    is_kept = np.arange(24) % 3 > 0
    for options in ({"subset": is_kept}, {"weights": is_kept * 1.0}):
        assert ms.ols("y ~ z.shift()", d, **options).exog[:, 1] == close(
            previous(d.z)[is_kept]
        )


def test_summaries_and_transforms_learn_from_the_usable_rows(gappy):
    is_usable = gappy.y.notna()
    lag = previous(gappy.z)[is_usable]
    expected = {
        "center(z.shift())": lag - lag.mean(),
        "I(z.shift() - z.shift().mean())": lag - lag.mean(),
        "I(z.shift() - median(x))": lag - np.median(gappy.x[is_usable]),
        "center(z).shift()": lag - gappy.z[is_usable].mean(),
        "poly(z.shift(), 1)": (lag - lag.mean()) / np.linalg.norm(lag - lag.mean()),
        "z.rank()": gappy.z[is_usable].rank(),
    }
    for term, column in expected.items():
        assert ms.ols(f"y ~ {term}", gappy).exog[:, 1] == close(column), term


def test_a_comparison_with_a_lag_is_missing_where_the_lag_is(d):
    model = ms.ols("y ~ I(z > z.shift())", d)
    assert model.exog[:, 1] == close(np.diff(d.z) > 0)


@pytest.mark.parametrize("make", [ms.Polynomial, ms.Trigonometric])
def test_a_basis_of_a_lag_is_that_of_the_column(gappy, make):
    criteria = ["aic", "cv", "loo"]
    sel = ms.select("y ~ z.shift() + g", gappy, make("z.shift()", 3), criteria=criteria)
    plain = ms.select(
        "y ~ z + g", gappy.assign(z=previous(gappy.z)), make("z", 3), criteria=criteria
    )
    assert_same_scores(sel, plain)
    assert_formulas_refit(sel, gappy)
    label = sel.table.candidate[2]
    for same in (sel, pickle.loads(pickle.dumps(sel))):
        model = pickle.loads(pickle.dumps(same.model(label)))
        assert values(model.params) == close(plain.model(label).params)


def test_folds_and_glms_see_the_same_lag(gappy):
    gappy["lag"] = previous(gappy.z)
    tables = [
        ms.compare(
            [f"y ~ {term}", "y ~ x"], gappy, family="gamma", criteria=["aic", "cv"]
        )
        for term in ("z.shift()", "lag")
    ]
    assert_same_scores(*tables)


def test_a_lagged_response_is_taken_within_the_holdout(d, gappy):
    def score(response, frame):
        holdout = ms.Holdout(data=frame.assign(w=frame.w.mask(frame.x == 2)))
        return ms.compare([f"{response} ~ w"], frame, criteria=holdout)

    assert_same_scores(score("z.diff()", d), score("z", d.assign(z=d.z.diff())))


@pytest.mark.parametrize("term", ["z.shift()", "w.ffill()"])
def test_positional_terms_refuse_new_data(gappy, term):
    with pytest.raises(ValueError, match="depends on the other rows"):
        ms.ols(f"y ~ {term}", gappy).fit().predict(gappy)
    with pytest.raises(ValueError, match="depends on the other rows"):
        ms.compare([f"y ~ {term}"], gappy, criteria=ms.Holdout(data=gappy))


def test_rounding_in_a_mean_is_not_taken_for_a_lag(d):
    d["t"] = 1.7e9 + d.w
    fit = ms.ols("y ~ I(t - t.mean())", d).fit()
    assert values(fit.predict(d[:3])) == close(fit.fittedvalues[:3])


def test_a_statsmodels_fit_with_a_lag_can_be_extended(gappy):
    stock = smf.ols("y ~ z.shift() + g", gappy).fit()
    assert values(ms.extend(stock).params) == close(stock.params)


def test_the_log_of_a_negative_change_is_not_a_gap(d):
    with pytest.raises(
        ValueError, match=r"log\(z.diff\(\)\) is infinite or undefined in rows 1, "
    ):
        ms.ols("y ~ log(z.diff())", d)


def test_a_term_that_reorders_the_rows_is_refused(d):
    with pytest.raises(ValueError, match="another order"):
        ms.ols("y ~ z.groupby(g).rolling(2).mean()", d)
