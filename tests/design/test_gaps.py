"""Missing values inside a term: R's logic of NA, and pandas' ways of filling them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.helpers import assert_same_scores, close, values

NA = np.nan


@pytest.fixture
def cases():
    """Every pairing of a negative, a positive and a missing value."""
    a = np.repeat([-1, 2, NA], 3)
    m = np.tile([-3, 4, NA], 3)
    flag = pd.array([False, True, None] * 3, "boolean")
    return pd.DataFrame(
        {
            "y": np.arange(9.0) ** 2,
            "a": a,
            "m": m,
            "flag": flag,
            "g": ["p", "q", None] * 3,
        }
    )


# What R gives for each row. A row with NA is dropped.
R_VALUES = {
    "ifelse(is.na(a), 0, m > 0)": [0, 1, NA, 0, 1, NA, 0, 0, 0],
    "ifelse(a > 0, m, 7)": [7, 7, 7, -3, 4, NA, NA, NA, NA],
    "ifelse(m + 3, 1, 0)": [0, 1, NA, 0, 1, NA, 0, 1, NA],
    "ifelse(is.na(m), a, m)": [-3, 4, -1, -3, 4, 2, -3, 4, NA],
    "ifelse(a > 0, g, 'p')": [0, 0, 0, 0, 1, NA, NA, NA, NA],
    "I((a > 0) | (m > 0))": [0, 1, NA, 1, 1, 1, NA, 1, NA],
    "I(a > 0 & m > 0)": [0, 0, 0, 0, 1, NA, 0, NA, NA],
    "I(is.na(m) | m > 0)": [0, 1, 1, 0, 1, 1, 0, 1, 1],
    "I(is.na(a) | flag)": [0, 1, NA, 0, 1, NA, 1, 1, 1],
    "I(is.na(a) + (g != 'p'))": [0, 1, NA, 0, 1, NA, 1, 2, NA],
    "is.na(a > m)": [0, 0, 1, 0, 0, 1, 1, 1, 1],
    "pmax(is.na(a), m > 0)": [0, 1, NA, 0, 1, NA, 1, 1, NA],
    # Python's spellings of a comparison follow the same logic.
    "np.where(np.isnan(a), 0, m > 0)": [0, 1, NA, 0, 1, NA, 0, 0, 0],
    "I(a.fillna(0) + (m > 0).astype(int))": [-1, 0, NA, 2, 3, NA, 0, 1, NA],
    "I(a.isna() & ~m.gt(0))": [0, 0, 0, 0, 0, 0, 1, 0, NA],
    "np.logical_or(a > 0, np.greater(m, 0))": [0, 1, NA, 1, 1, 1, NA, 1, NA],
    "I(flag.fillna(0) + flag.fillna(True))": [0, 2, 1, 0, 2, 1, 0, 2, 1],
}


@pytest.mark.parametrize("term", R_VALUES)
def test_missing_values_follow_r(cases, term):
    expected = pd.Series(R_VALUES[term], dtype=float)
    model = ms.ols(f"y ~ {term}", cases)
    assert list(model.data.row_labels) == list(expected.dropna().index)
    assert model.exog[:, 1] == close(expected.dropna())

    fit = pickle.loads(pickle.dumps(model.fit()))
    predictions = fit.params.iloc[0] + fit.params.iloc[1] * expected
    assert values(fit.predict(cases)) == close(predictions)
    assert [fit.predict(cases[row : row + 1]).item() for row in range(9)] == close(
        predictions
    )


def fill(column):
    return column.fillna(1)


@pytest.mark.parametrize(
    "term",
    [
        "I(w.combine_first(x))",
        "np.fmax(w, z)",
        "w.add(x, fill_value=0)",
        "w.where(w > 0, 0)",
        "w.replace(np.nan, 2)",
        "np.isfinite(w)",
        "fill(w)",
    ],
)
def test_any_filler_keeps_its_rows_everywhere(d, term):
    d.loc[[2, 9, 10], "w"] = NA
    stock = smf.ols(f"y ~ {term}", d).fit()
    fit = ms.ols(f"y ~ {term}", d).fit()
    assert fit.nobs == 24
    assert values(fit.predict(d)) == close(stock.fittedvalues)

    filled = d.assign(w=stock.model.exog[:, 1])
    assert_same_scores(
        ms.compare([f"y ~ {term}"], d, criteria=["cv", ms.Holdout(data=d[:12])]),
        ms.compare(["y ~ w"], filled, criteria=["cv", ms.Holdout(data=filled[:12])]),
    )


def test_a_filler_works_on_new_data_though_training_had_no_gap(d):
    fit = ms.ols("y ~ I(w.combine_first(x))", d).fit()
    predicted = fit.predict({"w": [NA, 0.5, NA], "x": [0.5, NA, NA]})
    assert values(predicted) == close(np.array([1, 1, NA]) * (fit.params @ [1, 0.5]))


def test_code_that_cannot_take_a_gap_gets_the_complete_rows(d):
    d.loc[4, "w"] = NA
    fit = ms.ols("y ~ w.map(round)", d).fit()
    assert fit.model.exog[:, 1] == close(d.w.dropna().round())
    assert list(np.flatnonzero(fit.predict(d).isna())) == [4]


def test_a_summary_skips_missing_values(d):
    d.loc[4, "w"] = NA
    model = ms.ols("y ~ ifelse(is.na(w), median(w), w)", d)
    assert model.exog[:, 1] == close(d.w.fillna(d.w.median()))


def test_a_gap_filled_from_other_rows_refuses_to_predict(d):
    d.loc[4, "w"] = NA
    fit = ms.ols("y ~ w.fillna(w.groupby(g).transform('mean'))", d).fit()
    with pytest.raises(ValueError, match="depends on the other rows"):
        fit.predict(d[4:5])
