"""The negative binomial against MASS, and the quasi families against MuMIn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests import datasets
from tests.datasets import r_numbers, r_words
from tests.families import frames
from tests.helpers import close, values

ABSENCES = "Days ~ Eth + Sex + Age + Lrn"
NB = "negative_binomial"


def quine():
    return datasets.load("MASS", "quine")


def problem(name):
    """Return a formula, its data and its weights."""
    if name == "offset":
        return (
            "Claims ~ District + offset(log(Holders))",
            datasets.load("MASS", "Insurance"),
            None,
        )
    if name == "weights":
        frame = datasets.load("pscl", "bioChemists")
        return "art ~ ment + phd", frame, frame.kid5 + 1
    if name == "binomial":
        return "cbind(incidence, well) ~ period + herd + size", frames.cbpp(), None
    return ABSENCES, quine(), None


@pytest.mark.parametrize("name", ["quine", "offset", "weights"])
def test_a_negative_binomial_is_that_of_glm_nb(name):
    formula, frame, weights = problem(name)
    alpha, aic, bic, deviance = r_numbers(f"nb {name}")
    selection = ms.compare(
        [formula], frame, family=NB, weights=weights, criteria=["aic", "bic"]
    )
    row = selection.table.iloc[0]
    assert [row.alpha, row.aic, row.bic, row.deviance] == close(
        [alpha, aic, bic, deviance], rel=1e-6
    )
    for fit in (
        selection.best(),
        ms.glm(formula, frame, family=NB, weights=weights).fit(),
    ):
        assert [fit.family.alpha, fit.aic, fit.bic] == close(
            [alpha, aic, bic], rel=1e-6
        )
        assert values(fit.params) == close(r_numbers(f"nb params {name}"), rel=1e-5)
        assert values(fit.bse) == close(r_numbers(f"nb errors {name}"), rel=1e-5)


def test_each_subset_has_its_own_alpha():
    every = ms.select(
        ABSENCES, quine(), ms.BestSubset(nbest="all"), family=NB, criteria="aic"
    )
    ranked = every.table.sort_values("aic")
    assert values(ranked.aic) == close(r_numbers("nb subsets aic"))
    assert values(ranked.alpha) == close(r_numbers("nb subsets alpha"), rel=1e-6)
    searched = ms.select(ABSENCES, quine(), ms.BestSubset(), family=NB, criteria="aic")
    assert searched.choices.candidate[0] == " + ".join(r_words("nb subsets best"))


def test_negative_binomial_steps_end_where_step_aic_does():
    formula = "Days ~ (Eth + Sex + Age + Lrn)^2"
    table = ms.select(formula, quine(), ms.Stepwise(), family=NB, criteria="aic").table
    end = table[table.stop].iloc[0]
    assert set(end.candidate.split(" + ")) == set(r_words("nb step terms"))
    assert end.aic == close(r_numbers("nb step")[0])


def test_underdispersed_counts_are_poisson_and_still_pay_for_alpha():
    cars = datasets.load("datasets", "mtcars")
    selection = ms.compare(["gear ~ wt"], cars, family=NB, criteria="aic")
    poisson = ms.glm("gear ~ wt", cars, family="poisson").fit()
    assert selection.table.alpha.item() == 0
    assert selection.table.aic.item() == close(poisson.aic + 2)
    # glm.nb stops at its iteration limit, a little short of that.
    assert selection.table.aic.item() == close(
        r_numbers("nb underdispersed")[0], rel=1e-5
    )
    assert values(selection.best().bse) == close(poisson.bse)


def test_the_loss_of_a_negative_binomial_is_the_poisson_deviance():
    selection = ms.compare([ABSENCES], quine(), family=NB, criteria="aic")
    y = values(quine().Days)
    mean = values(selection.best().fittedvalues)
    deviances = 2 * (y * np.log(np.maximum(y, 1) / mean) - y + mean)
    assert selection.table.empirical_risk.item() == close(deviances.mean())


@pytest.mark.parametrize("criterion", ["aic", "aicc"])
@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_quasi_rankings_and_weights_are_those_of_dredge(name, criterion):
    formula, frame, _ = problem(name)
    selection = ms.select(
        formula,
        frame,
        ms.BestSubset(nbest="all"),
        family=f"quasi{name}",
        criteria=criterion,
    )
    ranked = selection.tidy().sort_values("score")
    key = f"{name} q{criterion}"
    assert values(ranked.score) == close(r_numbers(key), rel=1e-7)
    assert values(ranked.weight) == close(r_numbers(f"{key} weights"), rel=1e-5)
    formulas = selection.table.set_index("candidate").formula[ranked.candidate]
    ours = [{"1", *text.split(" ~ ")[1].split(" + ")} for text in formulas]
    assert ours == [set(text.split("+")) for text in r_words(f"{key} terms")]


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_quasi_errors_and_p_values_are_rs(name):
    formula, frame, _ = problem(name)
    family = f"quasi{name}"
    winner = ms.compare([formula], frame, family=family, criteria="aic").best()
    for fit in (winner, ms.glm(formula, frame, family=family).fit()):
        assert values(fit.bse) == close(r_numbers(f"quasi errors {name}"), rel=1e-6)
        assert values(fit.pvalues) == close(r_numbers(f"quasi p {name}"), rel=1e-5)


@pytest.mark.parametrize("family", ["quasipoisson", "quasibinomial", "poisson"])
@pytest.mark.parametrize("unit", [1e-4, 1e-7])
def test_separated_rates_keep_their_size_in_any_unit(family, unit):
    frame = pd.DataFrame(
        {
            "g": list("aaaabbbbcccc"),
            "r": np.array([0, 0, 0, 0, 2, 3, 2, 4, 9, 8, 11, 10]) * unit,
        }
    )
    means = (
        ms.select("r ~ g", frame, ms.BestSubset(), family=family)
        .best()
        .predict({"g": list("abc")})
    )
    assert (means / unit).tolist() == pytest.approx([0, 2.75, 9.5], abs=0.05)


def test_a_quasi_choice_ignores_the_scale_of_the_weights():
    quine = datasets.load("MASS", "quine")
    choices = [
        ms.select(
            "Days ~ .",
            quine,
            ms.BestSubset(),
            family="quasipoisson",
            weights=np.full(146, weight),
        ).choices.candidate.tolist()
        for weight in (1, 1 / 146, 2.5)
    ]
    assert choices[0] == choices[1] == choices[2]


def test_a_rate_is_not_predicted_beside_a_count():
    claims = datasets.load("MASS", "Insurance")
    rate = smf.glm(
        "Claims ~ Age", claims, family=sm.families.Poisson(), exposure=claims.Holders
    ).fit()
    count = ms.glm(
        "Claims ~ Group + offset(log(Holders))", claims, family="poisson"
    ).fit()
    with pytest.raises(ValueError, match="lacks the offset or exposure"):
        ms.compare([rate, count]).predict(claims)
