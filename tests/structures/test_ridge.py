import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import modelsel_sm as ms
from tests.helpers import close, noise, values

ALPHAS = [1000.0, 30.0, 2.0, 0.01]


@pytest.fixture
def arrays(hitters):
    frame = hitters.dropna()
    return (
        frame,
        pd.get_dummies(frame.drop(columns="Salary"), dtype=float).to_numpy(),
        frame.Salary.to_numpy(),
    )


def test_loo_equals_ridge_cv(arrays):
    frame, x, y = arrays
    scaled = StandardScaler().fit_transform(x)
    peer = RidgeCV(ALPHAS, store_cv_results=True).fit(scaled, y)
    sel = ms.select("Salary ~ .", frame, ms.Ridge(ALPHAS))
    assert values(sel.table.loo) == close(peer.cv_results_.mean(axis=0))
    assert sel.best().alpha == peer.alpha_
    assert values(sel.best().predict(frame)) == close(peer.predict(scaled))
    traces = [
        1
        + np.trace(
            scaled @ np.linalg.solve(scaled.T @ scaled + a * np.eye(22), scaled.T)
        )
        for a in ALPHAS
    ]
    assert values(sel.table.complexity) == close(traces)
    assert list(sel.choices.criterion) == ["loo", "vc_bound", "aic_fixed", "bic_fixed"]


def test_folds_learn_their_own_scaling(arrays):
    frame, x, y = arrays
    folds = KFold(5, shuffle=True, random_state=0)
    pipes = [make_pipeline(StandardScaler(), Ridge(alpha)) for alpha in ALPHAS]
    expected = [
        -cross_val_score(pipe, x, y, cv=folds, scoring="neg_mean_squared_error").mean()
        for pipe in pipes
    ]
    assert values(
        ms.select(
            "Salary ~ .", frame, ms.Ridge(ALPHAS), criteria=ms.CrossValidation(folds)
        ).table.cv
    ) == close(expected)


def test_weights(arrays):
    frame, x, y = arrays
    w = frame.Years.to_numpy(float)
    scaled = StandardScaler().fit(x, sample_weight=w).transform(x)
    fitted = Ridge(30.0).fit(scaled, y, sample_weight=w).predict(scaled)
    sel = ms.select("Salary ~ .", frame, ms.Ridge(30), weights=w)
    assert values(sel.best().predict(frame)) == close(fitted)
    assert sel.table.rss.item() == pytest.approx(w @ (y - fitted) ** 2)


def test_wide_data_uses_loo_alone_over_the_whole_range():
    sel = ms.select("y ~ .", noise(30, 80), ms.Ridge())
    assert list(sel.choices.criterion) == ["loo"]
    assert sel.table.complexity.iloc[[0, -1]].tolist() == close([1, 30], abs=0.2)


def test_a_first_column_of_zeros_leaves_loo_as_it_was_with_no_intercept(d):
    def loo(formula):
        ridge = ms.Ridge([0.1, 10])
        return ms.select(formula, d.assign(nil=0.0), ridge, criteria="loo").table.loo

    assert loo("y ~ 0 + nil + x").tolist() == pytest.approx(loo("y ~ 0 + x").tolist())


LINKS = sm.families.links
FAMILIES = {
    "binomial": ("I(Salary > 425)", sm.families.Binomial()),
    "probit": ("I(Salary > 425)", sm.families.Binomial(LINKS.Probit())),
    "poisson": ("Errors", sm.families.Poisson()),
    "root poisson": ("Hits", sm.families.Poisson(LINKS.Sqrt())),
    "gamma": ("Salary", sm.families.Gamma(LINKS.Log())),
    "inverse gamma": ("Salary", sm.families.Gamma(LINKS.InversePower())),
    "log normal": ("Salary", sm.families.Gaussian(LINKS.Log())),
    "tweedie": ("Errors", sm.families.Tweedie(var_power=1.5)),
    "fixed alpha": ("Errors", sm.families.NegativeBinomial(alpha=0.5)),
}
COLUMNS = ["CRBI", "CHits", "Walks", "Assists", "Years"]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_glm_solves_its_penalised_equations(arrays, name):
    frame = arrays[0]
    response, family = FAMILIES[name]
    w = 1.0 + frame.Years.to_numpy() % 3
    y = frame.eval(response.removeprefix("I")).to_numpy(float)
    formula = f"{response} ~ {' + '.join(COLUMNS)}"
    sel = ms.select(
        formula, frame, ms.Ridge(), family=family, weights=w, criteria="aic"
    )
    assert sel.table.complexity.iloc[[0, -1]].tolist() == close([1, 6], abs=0.1)
    scaler = StandardScaler().fit(frame[COLUMNS], sample_weight=w)
    x = sm.add_constant(scaler.transform(frame[COLUMNS]))
    for row in sel.table.iloc[5::6].itertuples():
        model = sel.model(row.candidate)
        mean = values(model.predict(frame))
        slope = 1 / family.link.deriv(mean)
        scores = x * (w * (y - mean) * slope / family.variance(mean))[:, None]
        pull = row.alpha * np.append(0, model.params[COLUMNS] * scaler.scale_)
        assert scores.sum(axis=0) == close(pull, abs=1e-6 * np.abs(scores).sum())
        assert row.deviance == close(family.deviance(y, mean, w))

        products = x.T * (w * slope**2 / family.variance(mean)) @ x
        inverse = np.linalg.inv(products + row.alpha * np.diag([0, 1, 1, 1, 1, 1]))
        assert row.complexity == close(np.trace(inverse @ products))
        errors = np.abs(slope) * np.sqrt(model.scale * np.diag(x @ inverse @ x.T))
        assert model.get_prediction(frame).se_mean == close(errors, abs=1e-14)


@pytest.mark.parametrize("width", [5, 300])
def test_logistic_ridge_is_that_of_scikit_learn(width):
    frame = noise(200, width)
    frame["y"] = frame.y + frame.iloc[:, 0] > 0.3
    x = StandardScaler().fit_transform(frame.drop(columns="y"))
    sel = ms.select("y ~ .", frame, ms.Ridge([0.05, 20]), criteria="aic")
    for row in sel.table.itertuples():
        peer = LogisticRegression(C=1 / row.alpha, solver="newton-cholesky", tol=1e-12)
        expected = peer.fit(x, frame.y).predict_proba(x)[:, 1]
        assert values(sel.predict(frame)[row.candidate]) == close(expected, abs=1e-7)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_with_no_penalty_the_intervals_are_those_of_statsmodels(arrays, family):
    frame = arrays[0]
    formula = "Errors ~ Assists + Division + CRBI"
    found = ms.select(formula, frame, ms.Ridge(0), family=family).best()
    if family:
        expected = smf.glm(formula, frame, family=sm.families.Poisson()).fit(tol=1e-12)
    else:
        expected = smf.ols(formula, frame).fit()
    pd.testing.assert_frame_equal(
        found.get_prediction(frame).summary_frame(alpha=0.1),
        expected.get_prediction(frame).summary_frame(alpha=0.1).set_axis(frame.index),
        rtol=1e-5,
    )


def test_wide_intervals_keep_the_prior_where_the_rows_say_nothing():
    frame = noise(30, 50)
    model = ms.select("y ~ .", frame[:20], ms.Ridge(7)).best()
    inputs = frame.drop(columns="y")
    x = sm.add_constant(StandardScaler().fit(inputs[:20]).transform(inputs))
    inverse = np.linalg.inv(x[:20].T @ x[:20] + np.diag([0] + 50 * [7]))
    expected = np.sqrt(model.scale * np.diag(x @ inverse @ x.T))
    assert model.get_prediction(frame).se_mean == close(expected)


def test_the_negative_binomials_alpha_has_its_own_column(arrays):
    frame = arrays[0]
    formula = "Errors ~ Assists + offset(log(AtBat))"
    table = ms.select(
        formula, frame, ms.Ridge([0, 50]), family="negative_binomial"
    ).table
    expected = smf.negativebinomial("Errors ~ Assists", frame, exposure=frame.AtBat)
    expected = expected.fit(expected.fit(disp=0).params, "newton", disp=0, tol=1e-12)
    assert table.alpha.tolist() == [50, 0]
    assert table.family_alpha[1] == pytest.approx(expected.params["alpha"], rel=1e-5)
    assert table.aic[1] == pytest.approx(expected.aic)
