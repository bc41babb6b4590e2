"""Fits that are hard to bring to their maximum, and the families' samplers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import modelsel_sm as ms
from modelsel_sm.families import resolve_family
from tests import datasets
from tests.datasets import r_numbers, r_words
from tests.helpers import close, values

F = sm.families
LOG_GAMMA = F.Gamma(F.links.Log())


def poisson_deviance(y, mean):
    return 2 * special.kl_div(y, mean).sum()


@pytest.mark.parametrize(
    ("package", "name", "formula"),
    [
        ("MASS", "Boston", "crim ~ rad + lstat + dis + medv"),
        ("ggplot2", "diamonds", "price ~ carat"),
    ],
)
def test_the_inverse_link_keeps_gamma_means_positive(package, name, formula):
    frame = datasets.load(package, name)
    deviance, *params = r_numbers(f"gamma {name}")
    selection = ms.select(
        formula, frame, ms.BestSubset(), family="gamma", criteria="aic"
    )
    assert selection.table.deviance.is_monotonic_decreasing
    assert selection.table.deviance.iloc[-1] == close(deviance)
    winner = selection.model(selection.table.candidate.iloc[-1])
    for fit in (winner, ms.glm(formula, frame, family="gamma").fit()):
        assert values(fit.params) == close(params, rel=1e-5)
        assert (fit.fittedvalues > 0).all()


def test_a_far_row_with_no_count_does_not_stop_a_poisson_fit():
    rng = np.random.default_rng(0)
    x = np.abs(rng.standard_normal(200))
    near = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(2 - x))})
    frame = pd.concat(
        [near, pd.DataFrame({"x": [9999.0], "y": [0]})], ignore_index=True
    )
    selection = ms.select(
        "y ~ x", frame, ms.BestSubset(), family="poisson", criteria="aic"
    )
    # The far row's mean is 0 to any precision, so it adds nothing.
    without = sm.GLM(near.y, sm.add_constant(x), F.Poisson()).fit()
    assert selection.table.converged.all()
    assert not selection.table.separated.any()
    assert values(selection.best().params) == close(without.params, rel=1e-6)


@pytest.mark.parametrize("shape", [0.2, 0.05])
@pytest.mark.parametrize("seed", range(5))
def test_a_very_skewed_gamma_reaches_its_optimum(shape, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(100)
    y = rng.gamma(shape, np.exp(x))

    def profile(slope):
        # Given the slope, the best intercept makes y/μ average 1.
        ratios = y * np.exp(-slope * x)
        return -2 * np.log(ratios / ratios.mean()).sum()

    selection = ms.compare(
        ["y ~ 1", "y ~ x"], {"x": x, "y": y}, family=LOG_GAMMA, criteria="aic"
    )
    assert selection.table.converged.all()
    least = optimize.minimize_scalar(profile).fun
    assert values(selection.table.deviance) == close([profile(0), least])


def test_a_gamma_likelihood_takes_its_dispersion_from_the_deviance(hitters):
    formula = "Salary ~ Hits + Years + Walks + PutOuts + Errors + HmRun + CRuns"
    options = {"family": LOG_GAMMA, "criteria": "aic"}
    every = ms.select(formula, hitters, ms.BestSubset(nbest="all"), **options)
    searched = ms.select(formula, hitters, ms.BestSubset(), **options)
    assert np.sort(every.table.aic) + 2 == close(r_numbers("gamma Hitters aic"))
    for selection in (every, searched):
        assert selection.choices.candidate[0] == " + ".join(
            r_words("gamma Hitters best")
        )
    aic = every.table.set_index("candidate").aic
    assert aic["Hits + CRuns"] - aic["CRuns"] == pytest.approx(-22.14, abs=0.005)


def test_an_extended_quasi_likelihood_refuses_zeros():
    data = {"x": np.arange(8.0), "y": [0, 1.5, 0, 2, 4.5, 3, 0, 7]}
    family = F.Tweedie(var_power=1.5, eql=True)
    with pytest.raises(ValueError, match=r"no likelihood.*eql=False"):
        ms.select("y ~ x", data, ms.BestSubset(), family=family, criteria="aic")


def test_the_weights_of_proportions_are_their_trials():
    frame = pd.DataFrame(
        {"x": range(1, 6), "won": [2, 5, 9, 14, 17], "n": [20, 22, 19, 21, 20]}
    )
    shares = ms.glm("I(won / n) ~ x", frame, family="binomial", weights="n").fit()
    counts = ms.glm("cbind(won, n - won) ~ x", frame, family="binomial").fit()
    table = ms.compare(
        ["I(won / n) ~ x"], frame, family="binomial", weights="n", criteria="aic"
    ).table
    assert [shares.aic, counts.aic, table.aic.item()] == close(
        r_numbers("proportions aic").repeat(3)
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_polynomial_winner_is_the_fit_that_was_scored(seed):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.standard_normal(200))
    frame = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1.5 - x**2 / 2))})
    selection = ms.select(
        "y ~ x", frame, ms.Polynomial(), family="poisson", criteria="bic"
    )
    row = selection.table.set_index("candidate").loc[selection.choices.candidate[0]]
    winner = selection.best()
    assert winner.converged
    assert winner.deviance == close(row.deviance, rel=1e-6)
    assert poisson_deviance(frame.y, winner.predict(frame)) == close(
        row.deviance, rel=1e-6
    )


# For each family: a mean, a dispersion, and the variance that they give at weight 1.
SAMPLERS = {
    "gaussian": ("gaussian", 3.0, 0.5, 0.5),
    "binomial": ("binomial", 0.3, 1.0, 0.21),
    "poisson": ("poisson", 3.0, 1.0, 3.0),
    "overdispersed": ("quasipoisson", 3.0, 2.5, 7.5),
    "underdispersed": ("quasipoisson", 3.0, 0.5, 1.5),
    "gamma": ("gamma", 3.0, 0.5, 4.5),
    "inverse gaussian": (F.InverseGaussian(), 3.0, 0.1, 2.7),
    "fixed alpha": (F.NegativeBinomial(alpha=0.5), 3.0, 1.0, 7.5),
    "tweedie": (F.Tweedie(var_power=1.5), 4.0, 0.5, 4.0),
}


@pytest.mark.parametrize("weight", [1.0, 4.0])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_has_its_mean_and_variance(name, weight):
    family, mean, dispersion, variance = SAMPLERS[name]
    ones = np.ones(100_000)
    drawn = resolve_family(family).draw(
        mean * ones, weight * ones, dispersion, np.random.default_rng(0)
    )
    assert drawn.mean() == close(mean, rel=0.015)
    assert drawn.var() == close(variance / weight, rel=0.04)


@pytest.mark.parametrize("dispersion", [0.6, 1.5, 3.0, 7.0])
def test_quasibinomial_draws_have_the_dispersion(dispersion):
    ones = np.ones(100_000)
    drawn = resolve_family("quasibinomial").draw(
        0.3 * ones, 10 * ones, dispersion, np.random.default_rng(0)
    )
    assert drawn.mean() == close(0.3, rel=0.015)
    assert drawn.var() == close(dispersion * 0.21 / 10, rel=0.03)


@pytest.mark.parametrize("name", [*SAMPLERS, "estimated alpha"])
def test_simulate_draws_from_the_family(name):
    family, mean, dispersion, variance = SAMPLERS.get(
        name, ("negative_binomial", 3.0, 0.5, 7.5)
    )
    samples = []

    class Recorder:
        name = "recorder"

        def score(self, path):
            samples.append(path.sample.y)
            return ms.Scores(path.empirical_risk)

    sigma = None if dispersion == 1 else dispersion**0.5
    problem = ms.Problem(
        lambda x: np.full(len(x), mean), bounds=[(0, 1)], nobs=10_000, sigma=sigma
    )
    ms.simulate(
        problem, ms.Polynomial(max_degree=1), family=family, criteria=Recorder(), runs=4
    )
    assert np.mean(samples) == close(mean, rel=0.025)
    assert np.var(samples) == close(variance, rel=0.06)


@pytest.mark.parametrize("name", [*SAMPLERS, "estimated alpha"])
def test_the_covariance_penalty_of_group_means(name):
    family, mean, dispersion, _ = SAMPLERS.get(name, SAMPLERS["fixed alpha"])
    ones = np.ones(400)
    y = resolve_family(family).draw(
        mean * ones, ones, dispersion, np.random.default_rng(1)
    )
    data = {"y": y, "g": np.arange(400) % 20}
    selection = ms.compare(
        ["y ~ C(g)"],
        data,
        family=family if name in SAMPLERS else "negative_binomial",
        loss="squared",
        criteria=ms.CovariancePenalty(80),
    )
    penalty = (
        selection.table.covariance_penalty - selection.table.empirical_risk
    ).item()
    # Each of the 20 means has a covariance of one variance with its own rows.
    assert penalty == close(2 * 20 * y.var() / 400, rel=0.2)
