"""Averaged coefficients and predictions, against statsmodels' fits of every model."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import softmax

import modelsel_sm as ms
from modelsel_sm import saving
from modelsel_sm.kernels.subsets import sums
from modelsel_sm.paths import all_subsets, sampled_subsets
from tests import datasets
from tests.helpers import close, noise, values


@pytest.fixture(scope="module")
def cars():
    auto = datasets.load("ISLR", "Auto")[::3]
    return auto.assign(origin=auto.origin.map({1: "us", 2: "eu", 3: "jp"}))


def by_hand(fits, weights, names=None):
    """Return the average, its error and the conditional average, from whole fits."""
    params = pd.DataFrame([fit.params for fit in fits])[names or slice(None)]
    errors = pd.DataFrame([fit.bse for fit in fits])[params.columns].fillna(0)
    mean = weights @ params.fillna(0)
    variance = weights @ (errors**2 + (params.fillna(0) - mean) ** 2)
    conditional = mean / (weights @ params.notna())
    return pd.DataFrame({"mean": mean, "se": variance**0.5, "given": conditional})


def assert_averages(average, fits, weights=None, names=None, rel=1e-8):
    if weights is None:
        weights = softmax([-fit.aic / 2 for fit in fits])
    expected = by_hand(fits, np.asarray(weights), names)
    ours = pd.concat([average.params, average.bse, average.conditional_params], axis=1)
    assert values(ours.loc[expected.index]) == close(expected, rel)
    assert names or len(ours) == len(expected)


def assert_predicts(average, fits, new):
    weights = softmax([-fit.aic / 2 for fit in fits])
    each = [fit.get_prediction(new) for fit in fits]
    means = np.array([one.predicted_mean for one in each])
    errors = np.array([one.se_mean for one in each])
    mean = weights @ means
    prediction = average.get_prediction(new)
    assert prediction.predicted_mean == close(mean, 1e-7)
    assert prediction.se_mean**2 == close(
        weights @ (errors**2 + (means - mean) ** 2), 1e-6
    )


def formulas(start, terms, most=None):
    sizes = range((most or len(terms)) + 1)
    subsets = (own for size in sizes for own in itertools.combinations(terms, size))
    return [" + ".join([start, *subset]) for subset in subsets]


def test_a_walk_in_halves_with_included_terms_a_limit_and_a_prior(monkeypatch):
    monkeypatch.setattr(sums, "_MOST_CELLS", 1)
    crime = datasets.load("MASS", "UScrime")
    terms = ["M", "Ed", "Po1", "Po2", "NW", "U1", "U2", "Ineq", "Prob"]
    every = formulas("y ~ GDP", terms, most=3)
    fits = [smf.wls(formula, crime, weights=crime.Pop).fit() for formula in every]
    log_priors = np.log(0.2 / 0.8) * np.array([fit.df_model for fit in fits])
    weights = softmax(log_priors - np.array([fit.bic for fit in fits]) / 2)
    search = ms.BestSubset("GDP", max_terms=4)
    sel = ms.select(" + ".join(["y ~ GDP", *terms]), crime, search, weights="Pop")
    average = sel.average("bic", prior=0.2)
    assert_averages(average, fits, weights)
    assert_averages(pickle.loads(pickle.dumps(average)), fits, weights)


def test_a_close_fit_keeps_the_digits_of_its_errors():
    frame = noise(40, 3)
    shifted = frame.assign(y=frame.y + 1e8 * frame.x0)
    search = ms.BestSubset()
    fits = [smf.ols(one, frame).fit() for one in formulas("y ~ x0", ["x1", "x2"])]
    expected = by_hand(fits, softmax([-fit.aic / 2 for fit in fits]))
    errors = ms.select("y ~ .", shifted, search).average("aic").bse
    assert values(errors) == close(expected.se, 1e-5)


def test_a_term_with_almost_no_weight_has_its_conditional_average():
    frame = noise(300, 1).assign(g=pd.Categorical(np.arange(300) % 20))
    frame["y"] = np.random.default_rng(1).poisson(np.exp(1 + frame.x0 / 8))
    every = formulas("y ~ 1", ["x0", "g"])
    fits = [smf.glm(one, frame, family=sm.families.Poisson()).fit() for one in every]
    weights = softmax([-fit.bic_llf / 2 for fit in fits])
    assert weights[2:].sum() < 1e-15
    sel = ms.select("y ~ x0 + g", frame, ms.BestSubset(), family="poisson")
    assert_averages(sel.average("bic"), fits, weights, rel=1e-5)


def test_one_model_has_statsmodels_intervals(cars):
    formula = "mpg ~ weight + origin"
    fit = smf.ols(formula, cars).fit()
    search = ms.BestSubset(["weight", "origin"])
    for sel in (ms.compare([formula], cars), ms.select(formula, cars, search)):
        average = sel.average("aic")
        pd.testing.assert_frame_equal(average.conf_int(0.1), fit.conf_int(0.1))
        ours = average.get_prediction(cars).summary_frame(0.1)
        assert ours.index.equals(cars.index)
        assert values(ours) == close(fit.get_prediction(cars).summary_frame(0.1))


def test_a_new_row_adds_the_mean_variance_of_the_noise(cars):
    fits = [smf.ols(one, cars).fit() for one in formulas("mpg ~ 1", ["year", "origin"])]
    weights = softmax([-fit.aic / 2 for fit in fits])
    average = ms.select("mpg ~ year + origin", cars, ms.BestSubset()).average("aic")
    assert_predicts(average, fits, cars)
    frame = average.get_prediction(cars).summary_frame()
    variance = frame.mean_se**2 + weights @ [fit.scale for fit in fits]
    reach = stats.t.ppf(0.975, weights @ [fit.df_resid for fit in fits]) * variance**0.5
    assert values(frame.obs_ci_upper) == close(frame["mean"] + reach)


def test_a_glms_limits_come_from_the_spread_of_its_linear_predictors():
    births = datasets.load("MASS", "birthwt")
    every = formulas("low ~ 1", ["lwt", "ht"])
    family = sm.families.Binomial()
    fits = [smf.glm(one, births, family=family).fit(tol=1e-13) for one in every]
    weights = softmax([-fit.aic / 2 for fit in fits])
    centre = family.link(weights @ [fit.fittedvalues for fit in fits])
    each = [fit.get_prediction().linpred for fit in fits]
    squares = [one.se_mean**2 + (one.predicted_mean - centre) ** 2 for one in each]
    reach = stats.norm.ppf(0.975) * np.sqrt(weights @ squares)
    sel = ms.select(every[-1], births, ms.BestSubset(), family="binomial")
    limits = sel.average("aic").get_prediction(births).conf_int()
    expected = family.fitted(np.column_stack([centre - reach, centre + reach]))
    assert limits == close(expected, 1e-6)


def test_a_missing_input_spoils_only_its_row(cars):
    sel = ms.select(
        "cylinders ~ year + weight", cars, ms.BestSubset(), family="poisson"
    )
    new = cars.head(3).assign(year=[70, np.nan, 80])
    frame = sel.average("aic").get_prediction(new).summary_frame()
    assert frame.isna().all(axis=1).tolist() == [False, True, False]
    assert frame.dropna().shape == (2, 4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_sample_of_the_subsets_is_close_to_them_all(family, monkeypatch):
    frame = noise(120, 9)
    frame["y"] = np.random.default_rng(2).poisson(np.exp(1 + frame.x0 / 4))
    options = {"family": family, "criteria": "aic"}
    exact = ms.select("y ~ .", frame, ms.BestSubset(), **options).average()
    effort = sampled_subsets.Effort(1e8, 3e8, population=300, most_terms=1000)
    monkeypatch.setattr(all_subsets, "THOROUGH", effort._replace(fitting=0))
    monkeypatch.setattr(all_subsets, "_MOST_OPERATIONS", 0)
    sampled = ms.select("y ~ .", frame, ms.BestSubset(), **options).average()
    assert "a sample of the subsets" in repr(sampled.summary())
    assert (abs(sampled.params - exact.params) < 0.25 * exact.bse).all()
    assert values(sampled.bse) == close(exact.bse, 0.25)
    saved = pickle.loads(pickle.dumps(sampled))
    assert values(saved.bse) == close(sampled.bse, 1e-6)


def test_stepwise_and_stacking_average_their_rows(cars):
    formula = "mpg ~ weight + origin + acceleration + year"
    for search, criterion in [
        (ms.Stepwise("forward"), "aic"),
        (ms.BestSubset(), "loo"),
    ]:
        sel = ms.select(formula, cars, search, criteria=criterion)
        average = sel.average(listed_only=True)
        fits = [smf.ols(one, cars).fit() for one in sel.table.formula]
        names = list(average.params.index[average.conditional_params.notna()])
        assert_averages(average, fits, average.weights, names)


def test_polynomials_share_one_basis(cars):
    sel = ms.select("mpg ~ weight", cars, ms.Polynomial(max_degree=4), criteria="aic")
    basis = ms.ols("mpg ~ poly(weight, 4)", cars)
    columns = pd.DataFrame(basis.exog, cars.index, basis.exog_names)
    fits = [sm.OLS(cars.mpg, columns.iloc[:, : d + 1]).fit() for d in range(5)]
    assert_averages(sel.average(), fits)
    assert_averages(ms.compare(sel.table.formula.tolist(), cars).average("aic"), fits)


def test_an_interaction_is_the_same_in_either_order(cars):
    written = ["mpg ~ weight * year", "mpg ~ year * weight + acceleration"]
    alike = ["mpg ~ year * weight", written[1]]
    fits = [smf.ols(one, cars).fit() for one in alike]
    assert_averages(ms.compare(written, cars).average("aic"), fits)


@pytest.mark.parametrize("structure", [ms.Lasso(), ms.Ridge()])
def test_penalised_fits_have_coefficients_but_no_errors(cars, structure):
    sel = ms.select("mpg ~ weight + year + acceleration", cars, structure)
    average = sel.average("aic")
    columns = sm.add_constant(cars[["weight", "year", "acceleration"]])
    assert values(columns) @ values(average.params) == close(average.predict(cars))
    estimates = sel.params[sel.params.term == "acceleration"].estimate
    presence = values(average.weights) @ (values(estimates) != 0)
    table = average.summary().table
    assert list(table) == ["estimate", "weight", "conditional"]
    assert table.weight["acceleration"] == pytest.approx(presence)
    for call in (average.conf_int, lambda: average.get_prediction(cars)):
        with pytest.raises(ValueError, match="no standard errors"):
            call()
    assert not hasattr(average, "bse")


def test_fitted_models_keep_their_own_covariances(cars):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": cars.year}}
    every = formulas("mpg ~ weight", ["acceleration"])
    fits = [smf.ols(one, cars).fit(**options) for one in every]
    assert_averages(ms.compare(fits).average("aic"), fits)


def test_foreign_fits_average_the_coefficients_of_their_means():
    quine = datasets.load("MASS", "quine")
    every = formulas("Days ~ Eth", ["Sex"])
    fits = [smf.negativebinomial(one, quine).fit(disp=0) for one in every]
    average = ms.compare(fits).average("aic")
    assert_averages(average, fits, names=["Intercept", "Eth[T.N]", "Sex[T.M]"])
    assert "alpha" not in average.params


def test_mixed_models_average_their_fixed_effects(cars):
    every = formulas("mpg ~ weight", ["acceleration"])
    fits = [smf.mixedlm(one, cars, groups="year").fit(reml=False) for one in every]
    names = ["Intercept", "weight", "acceleration"]
    assert_averages(ms.compare(fits).average("aic"), fits, names=names)


def test_different_links_predict_but_have_no_coefficients():
    births = datasets.load("MASS", "birthwt")
    links = [sm.families.links.Logit(), sm.families.links.CLogLog()]
    fits = [
        smf.glm("low ~ lwt", births, family=sm.families.Binomial(link)).fit(tol=1e-13)
        for link in links
    ]
    average = ms.compare(fits).average("aic")
    assert_predicts(average, fits, births)
    with pytest.raises(ValueError, match="on different scales"):
        average.summary()


def test_a_factor_that_is_recoded_predicts_but_has_no_coefficients(cars):
    every = formulas("mpg ~ 1", ["weight", "weight:origin"])
    fits = [smf.ols(one, cars).fit() for one in every]
    sel = ms.select(every[-1], cars, ms.BestSubset(hierarchy=False), criteria="aic")
    for average in (sel.average(), ms.compare(every, cars).average("aic")):
        assert_predicts(average, fits, cars)
        with pytest.raises(ValueError, match="'weight:origin' has the columns"):
            average.summary()


def test_a_nested_factor_keeps_one_coding():
    quine = datasets.load("MASS", "quine")
    every = formulas("Days ~ 1", ["Eth", "Sex", "Sex:Age"])
    every = [one for one in every if "Sex:" not in one or "Sex +" in one]
    family = sm.families.Gamma(sm.families.links.Log())
    days = quine.assign(Days=quine.Days + 1)
    fits = [smf.glm(one, days, family=family).fit(tol=1e-13) for one in every]
    sel = ms.select(every[-1], days, ms.BestSubset(), family=family, criteria="aic")
    scores = ms.compare(every, days, family=family, criteria="aic").table
    weights = softmax(-scores.set_index("candidate").aic[every] / 2)
    assert_averages(sel.average(), fits, weights, rel=1e-5)


def test_one_name_for_two_columns_is_refused(cars):
    tons = cars.assign(weight=cars.weight / 2000)
    fits = [
        smf.ols("mpg ~ weight", cars).fit(),
        smf.ols("mpg ~ weight + acceleration", tons).fit(),
    ]
    with pytest.raises(ValueError, match="'weight' is one column in"):
        ms.compare(fits).average("aic").summary()


def test_neighbours_have_no_coefficients(cars):
    average = ms.select("mpg ~ weight", cars, ms.KNN()).average()
    with pytest.raises(ValueError, match="KNN has no coefficients"):
        average.summary()


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("listed_only", [False, True])
def test_aliased_columns_get_no_average_and_spoil_no_others(cars, listed_only):
    terms = ["weight", "year", "total", "acceleration"]
    frame = cars.assign(total=cars.weight + cars.year)
    every = formulas("mpg ~ 1", terms)
    fits = [smf.ols(one, frame).fit() for one in every]
    search = ms.BestSubset(nbest="all" if listed_only else 1)
    average = ms.select(every[-1], frame, search).average(
        "aic", listed_only=listed_only
    )
    with pytest.warns(UserWarning, match="average of 'weight', 'year', 'total'\\."):
        assert average.params[terms[:3]].isna().all()
    assert_averages(average, fits, names=["Intercept", "acceleration"])
    assert_predicts(average, fits, frame)


def test_columns_that_are_never_together_are_not_aliased(cars):
    frame = cars.assign(total=cars.weight + cars.year)
    every = formulas("mpg ~ 1", ["weight", "year", "total"], most=2)
    fits = [smf.ols(one, frame).fit() for one in every]
    sel = ms.select("mpg ~ weight + year + total", frame, ms.BestSubset(max_terms=2))
    assert_averages(sel.average("aic"), fits, rel=1e-6)


def test_separated_models_give_firths_coefficients_and_say_so():
    mtcars = datasets.load("datasets", "mtcars")
    every = formulas("am ~ 1", ["wt", "qsec", "gear"])
    table = ms.compare(every, mtcars, family="binomial", criteria="aic")
    weights = softmax(-table.table.set_index("candidate").aic[every] / 2)
    sel = ms.select(every[-1], mtcars, ms.BestSubset(), family="binomial")
    average = sel.average("aic")
    with pytest.warns(UserWarning, match="of the weight separate the data"):
        assert "Firth's" in repr(average.summary())
    assert_averages(average, list(map(table.model, every)), weights, rel=1e-5)


def test_the_summary_keeps_names_as_text(cars):
    frame = cars[["mpg", "weight", "year"]].rename(columns={"year": "<b>$year$"})
    summary = ms.select("mpg ~ .", frame, ms.BestSubset()).average("aicc").summary(0.1)
    assert repr(summary).startswith("Average of every subset by aicc, for mpg on 131")
    assert "The 90% limits" in repr(summary)
    assert "&lt;b&gt;$year$" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()


def test_predicting_computes_no_covariance(cars, monkeypatch):
    monkeypatch.delattr(all_subsets.AllSubsets, "estimates")
    average = ms.select("mpg ~ weight + year", cars, ms.BestSubset()).average("bic")
    assert pickle.loads(pickle.dumps(average)).predict(cars).notna().all()


def test_an_average_from_an_older_release_gains_them_or_says_why(cars):
    def as_saved_before(average):
        _, (state,) = average.__reduce__()
        del state["recipe"]
        listed, inclusion, blend, *errors = state["mixture"]
        state["mixture"] = (listed, inclusion, blend and blend[:2], *errors)
        return saving.load(state | {"version": 1})

    sel = ms.select("mpg ~ weight + year", cars, ms.BestSubset(), criteria="aic")
    fits = [smf.ols(one, cars).fit() for one in sel.table.formula]
    assert_averages(as_saved_before(sel.average(listed_only=True)), fits)
    with pytest.raises(ValueError, match=r"Call average\(\) on the selection again"):
        as_saved_before(sel.average()).summary()
