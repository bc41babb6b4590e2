"""A separated candidate is scored at its limit, and predicts by Firth's fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import modelsel_sm as ms
from tests.datasets import r_numbers, r_words
from tests.families import frames
from tests.helpers import close, noise, values

FAMILIES = {
    "logit": "binomial",
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": "poisson",
}
SEPARATED = "dead ~ C(stage) + albumin"


def select(name, **options):
    options.setdefault("criteria", "aic")
    return ms.select(
        SEPARATED, frames.pbc(), ms.BestSubset(), family=FAMILIES[name], **options
    )


@pytest.mark.parametrize(
    "structure", [ms.BestSubset(), ms.BestSubset(max_terms=2), ms.Stepwise("forward")]
)
def test_a_level_with_one_row_does_not_ban_its_factor(structure):
    rng = np.random.default_rng(1)
    level = rng.integers(3, size=400)
    frame = noise(400, 6).assign(
        g=np.array(list("abc"))[level], y=rng.binomial(1, 0.1 + 0.4 * level)
    )
    frame.loc[0, "g"] = "alone"
    selection = ms.select("y ~ .", frame, structure, family="binomial", criteria="bic")
    assert selection.choices.candidate[0] == "g"
    rates = frame.groupby("g").y.transform("mean")
    limit = (
        -2
        * (special.xlogy(frame.y, rates) + special.xlogy(1 - frame.y, 1 - rates)).sum()
    )
    assert selection.table.set_index("candidate").deviance["g"] == close(limit)
    inclusion = selection.inclusion(listed_only=isinstance(structure, ms.Stepwise))
    assert inclusion.set_index("term").probability["g"] > 0.999


@pytest.mark.parametrize("direction", ["both", "backward"])
@pytest.mark.parametrize("name", ["stage", "stage and site"])
def test_steps_end_where_they_do_in_r(name, direction):
    formula = "dead ~ age + bili + albumin + protime + sex + trt + factor(stage)"
    formula += " + site" * ("site" in name)
    table = ms.select(
        formula, frames.pbc(), ms.Stepwise(direction), family="binomial", criteria="aic"
    ).table
    end = table[table.stop].iloc[0]
    assert end.separated
    assert set(end.candidate.split(" + ")) == set(
        r_words(f"pbc terms {name} {direction}")
    )
    assert end.aic == close(r_numbers(f"pbc {name} {direction}")[0])


@pytest.mark.parametrize("name", FAMILIES)
def test_the_row_is_the_limit_and_the_winner_is_firths(name):
    selection = select(name)
    row = selection.table.iloc[-1]
    assert [row.deviance, row.aic] == close(r_numbers(f"limit {name}"))
    winner = selection.best()
    assert values(winner.params) == close(r_numbers(f"firth params {name}"), rel=1e-5)
    assert values(winner.bse) == close(r_numbers(f"firth errors {name}"), rel=1e-5)

    new = pd.DataFrame({"stage": [1, 2, 3, 4], "albumin": 3.0})
    expected = close(r_numbers(f"firth predictions {name}"), rel=1e-5)
    assert values(winner.predict(new)) == expected
    assert values(selection.predict(new)[row.candidate]) == expected


class EveryThirdRow:
    def split(self, rows, *_, **__):
        fold = np.arange(len(rows)) % 3
        return [
            (np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)
        ]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_fold_predicts_with_firths_coefficients(name):
    selection = select(
        name, criteria=ms.CrossValidation(EveryThirdRow()), loss="squared"
    )
    assert selection.table.cv.iloc[-1] == close(
        r_numbers(f"firth cv {name}")[0], rel=1e-6
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_both_summaries_name_the_term_and_the_level(name):
    selection = select(name)
    for summary in (selection.summary(), selection.best().summary()):
        words = " ".join(str(summary).split())
        assert "by C(stage) (dead is always 0 at 1)" in words
        assert "Firth" in words


def test_glm_alone_stays_maximum_likelihood_and_warns():
    with pytest.warns(UserWarning, match=r"C\(stage\)"):
        fit = ms.glm(SEPARATED, frames.pbc(), family="binomial").fit()
    assert fit.deviance == close(r_numbers("limit logit")[0])
