import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.helpers import assert_same_scores, close, values


def test_formulas_are_compared_on_the_rows_that_all_can_use(d):
    d.loc[:7, "w"] = np.nan
    sel = ms.compare(["y ~ x", "y ~ x + w"], d, criteria="aic")
    assert values(sel.table.aic) == close([49.6238, 51.5026], abs=1e-4)
    assert (sel.nobs, list(sel.dropped), sel.best().nobs) == (16, list(range(8)), 16)
    assert "8 dropped" in repr(sel)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ . - z - w - empty"])
def test_an_unused_column_loses_no_row(d, formula):
    assert ms.ols(formula, d.assign(empty=np.nan)).fit().ssr == pytest.approx(3.337222)


def test_an_empty_column_in_use_is_named(d):
    with pytest.raises(ValueError, match=r"'empty' \(24\)"):
        ms.select("y ~ .", d.assign(empty=np.nan), ms.BestSubset())


@pytest.mark.parametrize(
    "term", ["poly(x, 2)", "center(x)", "standardize(x)", "bs(x, df=4)", "cr(x, df=3)"]
)
def test_transforms_learn_after_the_rows_are_settled(d, term):
    poly = ms.poly  # noqa: F841
    expected = (
        smf.ols(f"y ~ {term}", d.drop(index=3)).fit() if "cr" not in term else None
    )
    d.loc[3, "x"] = np.nan
    fit = ms.ols(f"y ~ {term}", d).fit()
    assert fit.nobs == 23
    if expected is not None:
        assert values(fit.params) == close(expected.params)


def test_a_term_that_fills_gaps_keeps_their_rows(d):
    d.loc[:3, "w"] = np.nan
    formula = "y ~ I(w.fillna(0)) + np.isnan(w)"
    fit = ms.ols(formula, d).fit()
    assert fit.nobs == 24
    assert values(fit.predict(d)) == close(smf.ols(formula, d).fit().fittedvalues)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x",
        "y ~ poly(x, 2)",
        "y ~ ns(x, df=3)",
        "x ~ y",
        "y ~ I(1 / x)",
        "y ~ center(x)",
    ],
)
def test_infinity_names_the_column_and_the_row(d, formula):
    d.index += 100
    d.loc[104, "x"] = np.inf
    with pytest.raises(ValueError, match=r"x.* is infinite or undefined in row 104"):
        ms.ols(formula, d)


def test_the_log_of_a_negative_names_the_term_and_the_rows(d):
    with pytest.raises(
        ValueError, match=r"log\(z\) is infinite or undefined in rows 0, 1, 4"
    ):
        ms.select("y ~ log(z)", d, ms.Polynomial())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: smf.ols("y ~ x", d[1:]), "different rows .*only one has 0, 23"),
        (lambda d: smf.ols("y ~ x", d), r"different rows \(23 and 24"),
        (lambda d: smf.ols("y ~ x", d[1:].reset_index()), "different responses"),
        (lambda d: smf.wls("y ~ x", d[:-1], weights=d.x[:-1]), "different weights"),
        (
            lambda d: smf.ols("np.log(y) ~ x", d[:-1]),
            r"different responses \(y and np.log\(y\)\)",
        ),
        (
            lambda d: ms.glm("y ~ x", d[:-1], family="poisson"),
            "a density and a probability",
        ),
    ],
)
def test_unlike_fits_are_refused(d, other, message):
    with pytest.raises(ValueError, match=message):
        ms.compare([smf.ols("y ~ x", d[:-1]).fit(), other(d).fit()])


def test_unlike_responses_are_refused_in_formulas(d):
    with pytest.raises(ValueError, match="different responses"):
        ms.compare(["y ~ x", "log(y) ~ x"], d)


def test_weight_zero_is_an_absent_row(d):
    weights = np.r_[0, np.ones(23)]
    assert ms.ols("y ~ x + g", d, weights=weights).fit().aic == pytest.approx(28.068540)
    sel = ms.select("y ~ .", d, ms.BestSubset(), weights=weights)
    assert_same_scores(sel, ms.select("y ~ .", d[1:], ms.BestSubset()))
    assert list(sel.dropped) == [0]


def test_bad_weights_are_refused(d):
    with pytest.raises(
        ValueError, match="weights is negative or infinite in rows 0, 1"
    ):
        ms.ols("y ~ x", d, weights=d.z)
    with pytest.raises(ValueError, match="each of the 24 rows"):
        ms.ols("y ~ x", d, weights=[1, 2])
    with pytest.raises(ValueError, match="index does not match"):
        ms.ols("y ~ x", d, weights=d.x[1:])


def test_weights_align_by_index(d):
    expected = smf.wls("y ~ z", d, weights=d.x).fit().params
    for weights in (d.x[::-1], "x", d.x.to_numpy(), d.x.tolist()):
        assert values(ms.ols("y ~ z", d, weights=weights).fit().params) == close(
            expected
        )


def test_subset_takes_booleans_or_labels(d):
    expected = smf.ols("y ~ x", d[d.z > 0]).fit().params
    for subset in (d.z > 0, (d.z > 0).to_numpy(), (d.z > 0)[::-1], d.index[d.z > 0]):
        assert values(ms.ols("y ~ x", d, subset=subset).fit().params) == close(expected)


def test_a_repeated_index_loses_no_row(d):
    d.loc[0, "x"] = np.nan
    d.index = [1, 2] * 12
    assert ms.ols("y ~ x", d).fit().nobs == 23


@pytest.mark.parametrize(
    "make",
    [
        lambda d: ms.ols("y ~ poly(x, 2)", d).fit(),
        lambda d: ms.extend(smf.ols("y ~ x", d).fit()),
        lambda d: ms.glm("y ~ x", d, family="poisson").fit(),
    ],
)
def test_prediction_keeps_every_row(d, make):
    fit, new = make(d), pd.DataFrame({"x": [1, np.nan, 3]}, index=[7, 7, 9])
    expected = [fit.fittedvalues[3], np.nan, fit.fittedvalues[11]]
    for predicted in (
        fit.predict(new),
        fit.get_prediction(new).summary_frame()["mean"],
    ):
        assert list(predicted.index) == [7, 7, 9]
        assert values(predicted) == close(expected)


def test_a_missing_input_spoils_only_the_candidates_that_use_it(d):
    sel = ms.select("y ~ x + g + z", d, ms.BestSubset())
    predicted = sel.predict(d[:2].assign(z=[np.nan, 0], g=["a", None]))
    assert predicted.isna().to_numpy().tolist() == [
        [t in terms for terms in sel.table.terms] for t in "zg"
    ]


@pytest.mark.parametrize(
    "structure", [ms.Polynomial("x"), ms.BestSubset(), ms.KNN(), ms.Ridge()], ids=repr
)
def test_new_data_may_be_empty_or_all_missing(d, structure):
    sel = ms.select("y ~ x + g", d, structure)
    assert len(sel.predict(d[:0])) == len(sel.best().predict(d[:0])) == 0
    assert sel.best().predict(d[:2].assign(x=None)).isna().all()
