import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

import modelsel_sm as ms
from tests import datasets
from tests.datasets import r_numbers
from tests.helpers import close, noise, values

F, LINKS = sm.families, sm.families.links
FAMILIES = {
    "binary": F.Binomial(),
    "probit": F.Binomial(LINKS.Probit()),
    "trials": F.Binomial(),
    "poisson": F.Poisson(),
    "gamma": F.Gamma(),
    "log gamma": F.Gamma(LINKS.Log()),
}


def problem(kind, seed, rows=120):
    rng = np.random.default_rng(seed)
    frame = noise(rows, 4, seed).assign(
        g=rng.choice(list("abc"), rows),
        w=rng.integers(1, 4, rows),
        o=rng.uniform(0, 0.1, rows),
    )
    frame["x1"] += frame.x0
    eta = 0.5 * np.tanh(frame.x0) - 0.3 * np.tanh(frame.x2) + 0.4 * (frame.g == "b")
    if kind in ("binary", "probit"):
        return frame.assign(y=rng.binomial(1, expit(2 * eta))), "y"
    if kind == "trials":
        trials = rng.integers(1, 9, rows)
        return frame.assign(
            y=(won := rng.binomial(trials, expit(eta))), lost=trials - won
        ), "y + lost"
    return frame.assign(
        y=rng.poisson(np.exp(1 + eta))
        if kind == "poisson"
        else rng.gamma(5, np.exp(eta) / 5)
    ), "y"


def stock_fit(formula, frame, kind, weights=None):
    offset = frame.o if "offset" in formula else None
    poly, trig = ms.poly, ms.trig  # noqa: F841
    family = type(FAMILIES[kind])(FAMILIES[kind].link)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        formula = formula.replace(" + offset(o)", "").replace(
            "cbind(y, lost)", "y + lost"
        )
        model = smf.glm(
            formula, frame, family=family, offset=offset, var_weights=weights
        )
        # From its own start, statsmodels can step to a negative mean under the inverse
        # link.
        start = np.eye(model.exog.shape[1])[0] / 2 if kind == "gamma" else None
        fit = model.fit(start, tol=1e-13)
    if "gamma" in kind:  # as in R, the likelihood's dispersion is the deviance over n
        fit._results._cache["llf"] = model.loglike(fit.params, fit.deviance / fit.nobs)
    return fit


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "structure",
    [
        ms.Polynomial("x0", 3),
        ms.Trigonometric("x0", 3),
        ms.BestSubset(),
        ms.Stepwise("forward"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("kind", FAMILIES)
def test_every_candidate_equals_statsmodels(kind, structure, is_weighted):
    frame, response = problem(kind, 0)
    weights = frame.w if is_weighted else None
    sel = ms.select(
        f"{response} ~ x0 + x2 + g + offset(o)",
        frame,
        structure,
        family=FAMILIES[kind],
        weights=weights,
        criteria=["aic", "bic"],
    )
    predictions = sel.predict(frame)
    for row in sel.table.itertuples():
        stock = stock_fit(row.formula, frame, kind, weights)
        assert [row.deviance, row.aic, row.bic] == close(
            [stock.deviance, stock.aic, stock.bic_llf], 1e-6
        )
        assert values(predictions[row.candidate]) == close(stock.fittedvalues, 1e-4)
    fit = sel.model(row.candidate)
    assert [fit.deviance, fit.aic, fit.bic, *fit.bse] == close(
        [stock.deviance, stock.aic, stock.bic_llf, *stock.bse], 1e-5
    )
    assert values(fit.predict(frame)) == close(stock.fittedvalues, 1e-4)


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from(list(FAMILIES)))
def test_best_subset_equals_brute_force(seed, kind):
    (frame, response), terms = (
        problem(kind, seed),
        ["x0", "x1", "x2", "x3", "g", "x0:g"],
    )
    subsets = [
        s
        for m in range(7)
        for s in itertools.combinations(terms, m)
        if "x0:g" not in s or {"x0", "g"} <= set(s)
    ]
    fits = [
        stock_fit(f"{response} ~ {' + '.join(['1', *subset])}", frame, kind)
        for subset in subsets
    ]
    every = pd.DataFrame(
        [(fit.df_model, fit.deviance, fit.bic_llf) for fit in fits],
        columns=["df", "deviance", "bic"],
    )
    formula = f"{response} ~ {' + '.join(terms)}"
    sel = ms.select(
        formula, frame, ms.BestSubset(nbest=2), family=FAMILIES[kind], criteria="bic"
    )
    assert values(sel.table.deviance) == close(
        every.groupby("df").deviance.nsmallest(2), 1e-7
    )
    weights = np.exp(-every.bic / 2 - logsumexp(-every.bic / 2))
    assert values(sel.inclusion().probability) == close(
        [weights[[t in s for s in subsets]].sum() for t in terms], 1e-4
    )
    assert values(sel.average().predict(frame)) == close(
        weights @ np.array([fit.fittedvalues for fit in fits]), 1e-4
    )
    pruned = ms.select(
        formula, frame, ms.BestSubset(prune_by="bic"), family=FAMILIES[kind]
    )
    assert pruned.choices.score.item() == pytest.approx(every.bic.min())


def test_poisson_with_an_offset_equals_r():
    insurance = datasets.load("MASS", "Insurance")
    sel = ms.compare(
        ["Claims ~ factor(District) + Age + offset(log(Holders))"],
        insurance,
        family="poisson",
    )
    assert values(sel.table[["deviance", "aic", "bic"]].iloc[0]) == close(
        r_numbers("poisson"), 1e-7
    )
    assert list(sel.choices.criterion) == ["robust_bic", "bic", "aic"]


@pytest.mark.parametrize(
    ("labels", "event"), [((0, 1), 1), ((False, True), True), (("no", "yes"), "yes")]
)
def test_the_second_label_is_the_event_as_in_r(labels, event):
    births = datasets.load("MASS", "birthwt").assign(
        low=lambda f: [labels[low] for low in f.low]
    )
    formula = "low ~ lwt + smoke + factor(race)"
    fit = ms.glm(formula, births, family="binomial").fit()
    assert values(fit.params.iloc[[0, 3, 4, 1, 2]]) == close(
        r_numbers("logistic params"), 1e-7
    )
    assert fit.event == event
    assert f"The event is {event!r}" in str(fit.summary())
    assert (
        set(fit.predict(births, which="class"))
        == set(fit.predict_proba(births).columns)
        == set(labels)
    )
    sel = ms.compare(
        [formula], births, family="binomial", loss="squared", criteria="loo"
    )
    assert sel.table.loo.item() == close(r_numbers("loo logistic")[0], 1e-7)


def test_a_strong_predictor_is_not_separation():
    frame = noise(400, 1).assign(y=lambda f: f.x0 + 0.05 * f.y > 0)
    fit = ms.glm("y ~ x0", frame, family="binomial").fit()
    assert fit.converged
    assert fit.params["x0"] > 20


@pytest.mark.parametrize("kind", ["binary", "poisson"])
def test_the_laplace_evidence_equals_numerical_integration(kind):
    frame, _ = problem(kind, 2, rows=200)
    sel = ms.compare(
        ["y ~ x0"], frame, family=FAMILIES[kind], criteria="neg_log_evidence"
    )
    fit, x, mean = (
        stock_fit("y ~ x0", frame, kind),
        np.c_[np.ones(200), frame.x0],
        frame.y.mean(),
    )
    axes = [
        np.linspace(b - 7 * se, b + 7 * se, 120)
        for b, se in zip(fit.params, fit.bse, strict=True)
    ]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    link, variance = FAMILIES[kind].link, FAMILIES[kind].variance(np.array([mean]))
    prior = stats.multivariate_normal(
        [link(np.array([mean]))[0], 0], 200 * np.linalg.inv(variance * x.T @ x)
    )
    law = stats.bernoulli if kind == "binary" else stats.poisson
    joint = law.logpmf(frame.y, link.inverse(grid @ x.T)).sum(axis=1) + prior.logpdf(
        grid
    )
    integral = logsumexp(joint) + sum(np.log(axis[1] - axis[0]) for axis in axes)
    assert -sel.table.neg_log_evidence.item() == pytest.approx(integral, abs=0.03)


def test_badly_scaled_and_aliased_columns():
    frame, _ = problem("poisson", 3)
    expected = stock_fit("y ~ x0 + x2", frame, "poisson")
    fit = ms.glm(
        "y ~ a + b + c",
        frame.assign(a=frame.x0 * 1e-9, b=frame.x2 * 1e9, c=frame.x0),
        family="poisson",
    ).fit()
    assert [fit.aic, *fit.tvalues[:3]] == close([expected.aic, *expected.tvalues], 1e-6)
    assert fit.aliased == ["c"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"family": "binomial"}, "must be 0 or 1"),
        ("z ~ x", {"family": "poisson"}, "must be 0 or more"),
        ("z ~ x", {"family": "gamma"}, "must be above 0"),
        ("g ~ x", {}, "needs two classes.*KNN"),
        ("y ~ x", {"family": "logit"}, "Use one of"),
        ("y ~ x", {"loss": "zero_one"}, "needs classes"),
        ("y ~ x", {"family": "gamma", "sigma": 1}, "sigma is for"),
    ],
)
def test_a_response_that_does_not_suit_is_refused(d, formula, options, message):
    with pytest.raises(ValueError, match=message):
        ms.select(formula, d, ms.Polynomial(), **options)


def test_a_model_with_no_columns(d):
    fit = ms.glm("I(w > 0) ~ 0", d, family="binomial").fit()
    assert (fit.aic, fit.predict(d[:1]).item()) == (pytest.approx(48 * np.log(2)), 0.5)
    with pytest.warns(
        UserWarning, match=r"did not converge, and cannot win: '\(empty\)'"
    ):
        assert (
            ms.select(
                "y ~ 0 + x", d, ms.BestSubset(), family="gamma"
            ).choices.candidate[0]
            == "x"
        )
