"""Stepwise searches by p-values."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import modelsel_sm as ms
from modelsel_sm.kernels.p_values import log_chi2_tail, log_f_tail
from modelsel_sm.searching.significance import BySignificance
from tests import datasets
from tests.datasets import r_words
from tests.helpers import close, noise, values
from tests.reference.significance import ANSWERS, CASES

R_MOVES = pd.read_csv(ANSWERS, sep="\t").groupby(["case", "direction"])
FAMILIES = {"log gamma": sm.families.Gamma(sm.families.links.Log())}
CLASSICAL = ms.Stepwise(p_enter=0.05, p_remove=0.1)


def moves_to_stop(selection):
    table = selection.table.sort_values("step")
    return table[table.step.between(1, table.step[table.stop].item())]


def chosen(selection):
    return selection.table.terms[selection.table.stop].item()


@pytest.mark.parametrize(("name", "direction"), R_MOVES.groups)
def test_the_moves_are_those_of_add1_and_drop1(name, direction):
    case = CASES[name]
    both = {"p_enter": case.p_enter, "p_remove": case.p_remove}
    structure = {
        "forward": ms.Stepwise("forward", p_enter=case.p_enter),
        "backward": ms.Stepwise("backward", p_remove=case.p_remove),
        "both": ms.Stepwise(**both),
        "both from full": ms.Stepwise(start="~ .", **both),
    }[direction]
    family = FAMILIES.get(case.family, case.family)
    sel = ms.select(
        case.formula, case.data, structure, family=family, weights=case.weights
    )
    ours = moves_to_stop(sel)
    expected = R_MOVES.get_group((name, direction))
    assert ours.move.tolist() == expected.move.tolist()
    assert values(ours.p_value) == close(expected.p_value, 1e-6)
    assert sel.choices.candidate[0] == ours.candidate.iloc[-1]


def test_best_is_the_stop_unless_a_criterion_is_named(hitters):
    sel = ms.select("Salary ~ .", hitters, ms.Stepwise("forward", p_enter=1e-6))
    assert list(sel.best().params.index) == ["Intercept", "Hits", "CRBI"]
    assert len(sel.table) == 20
    assert len(sel.best("aic").params) == 11
    assert "By F tests, terms enter at p ≤ 1e-06." in repr(sel)


def test_stop_distance_also_picks_the_end_of_step_aic(hitters):
    sel = ms.select(
        "Salary ~ .", hitters, ms.Stepwise("backward"), criteria="stop_distance"
    )
    picked = sel.choices.candidate[0].split(" + ")
    assert set(picked) == set(r_words("step terms backward"))
    assert "p_value" not in sel.table


def test_assess_repeats_the_rule(d):
    """So strict a rule admits nothing, and so predicts each row by the others' mean."""
    strict = ms.Stepwise("forward", p_enter=1e-100)
    assessed = ms.assess("y ~ x + z + g", d, strict, cv=len(d))
    errors = (d.y - d.y.mean()) * len(d) / (len(d) - 1)
    risks = assessed.table.risk[assessed.table.criterion == "stop_distance"]
    assert risks.mean() == close(np.mean(errors**2))


def test_one_threshold_serves_as_both():
    cement = CASES["cement"]

    def moves(**thresholds):
        sel = ms.select(cement.formula, cement.data, ms.Stepwise(**thresholds))
        return moves_to_stop(sel).move.tolist()

    # Beside x1 and x2, x4 has a p-value of 0.205.
    assert moves(p_enter=0.2) == ["+ x4", "+ x1", "+ x2", "- x4"]
    assert moves(p_enter=0.21) == ["+ x4", "+ x1", "+ x2"]
    assert moves(p_remove=0.2) == ["- x3", "- x4"]
    assert moves(p_remove=0.21) == ["- x3"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"p_enter": 0.1, "p_remove": 0.05}, "Make p_remove at least p_enter"),
        ({"p_enter": 0}, "p_enter=0 must be above 0"),
        ({"p_remove": 5}, "p_remove=5 must be"),
        ({"p_enter": "0.05"}, "p_enter='0.05' must be"),
        ({"p_enter": np.nan}, "p_enter=nan must be"),
        ({"p_enter": 0.05, "criterion": "aic"}, "criterion='aic' has no effect"),
        ({"direction": "forward", "p_remove": 0.1}, "Give only p_enter"),
        ({"direction": "backward", "p_enter": 0.1}, "Give only p_remove"),
    ],
)
def test_thresholds_that_cannot_work_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        ms.Stepwise(**options)


@pytest.mark.parametrize("df", [1, 2, 7, 600])
@pytest.mark.parametrize("size", [0.5, 1.5, 4, 40, 1e4])
def test_log_tails_follow_mpmath(df, size):
    chi2 = size * (df + 300)
    expected = mpmath.gammainc(df / 2, chi2 / 2, regularized=True)
    found = log_chi2_tail(np.array([chi2]), np.array([df]))
    assert found == close([mpmath.log(expected)], 1e-10, 1e-14)
    for df_resid in (3, 150, 5000):
        share = mpmath.mpf(df_resid) / (df_resid + chi2)
        expected = mpmath.betainc(df_resid / 2, df / 2, 0, share, regularized=True)
        found = log_f_tail(np.array([chi2 / df]), np.array([df]), np.array([df_resid]))
        assert found == close([mpmath.log(expected)], 1e-10, 1e-14)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_p_values_that_underflow_still_rank_the_terms(family):
    frame = noise(6000, 3).assign(g=np.resize(list("abc"), 6000))
    eta = 4 + 0.5 * frame.x0 + 0.6 * frame.x2 + 1.1 * (frame.g == "c")
    frame["y"] = np.exp(eta).round() if family else eta + 0.01 * frame.y
    structure = ms.Stepwise("forward", p_enter=1e-10)
    moves = moves_to_stop(ms.select("y ~ .", frame, structure, family=family))
    assert moves.move.tolist() == ["+ x2", "+ g", "+ x0"]
    assert not moves.p_value.any()


def test_an_aliased_term_leaves_untested_and_never_enters(d):
    d["x2"] = 2 * d.x
    backward = ms.select("y ~ .", d, ms.Stepwise("backward", p_remove=0.1))
    first = moves_to_stop(backward).iloc[0]
    assert first.move == "- x2" and np.isnan(first.p_value)
    forward = ms.select("y ~ .", d, ms.Stepwise("forward", p_enter=1))
    assert chosen(forward) == ("x", "z", "w", "g")


@pytest.mark.parametrize(
    "options",
    [
        {"direction": "forward", "p_enter": 1},
        {"direction": "backward", "p_remove": 1},
        {"p_enter": 1},
        {"p_remove": 1},
    ],
)
def test_include_and_max_terms_outrank_the_tests(d, options):
    sel = ms.select("y ~ .", d, ms.Stepwise(include="z", max_terms=3, **options))
    assert chosen(sel) == ("x", "z", "g")
    assert all("z" in terms and len(terms) <= 3 for terms in sel.table.terms)


@pytest.mark.parametrize("family", [None, "quasipoisson"])
def test_more_columns_than_rows(family):
    frame = noise(25, 40).assign(y=lambda f: np.exp(0.05 * f.y + f.x7 / 4))
    sel = ms.select("y ~ .", frame, ms.Stepwise(p_remove=1e-5), family=family)
    assert chosen(sel) == ("x7",)


def test_a_saturated_start_is_left_even_if_its_term_is_significant():
    cells = {"a": list("ppqq"), "b": list("uvuv"), "y": [90, 5, 7, 80]}
    structure = ms.Stepwise(start="a*b", p_remove=1)
    sel = ms.select("y ~ a*b", cells, structure, family="poisson")
    assert sel.choices.candidate[0] == "a + b"


def test_each_negative_binomial_fit_has_its_own_alpha():
    quine = datasets.load("MASS", "quine")
    sel = ms.select("Days ~ Eth + Age", quine, CLASSICAL, family="negative_binomial")
    null, with_eth = (
        smf.negativebinomial(formula, quine).fit(disp=False, gtol=1e-9, maxiter=500).llf
        for formula in ("Days ~ 1", "Days ~ Eth")
    )
    assert sel.table.p_value[1] == close(stats.chi2.sf(2 * (with_eth - null), 1), 1e-6)


def test_a_search_that_would_go_round_in_a_circle_ends(d, monkeypatch):
    def swapped(self, fitter, p_enter, p_remove):
        original(self, fitter, p_remove, p_enter)

    original = BySignificance.__init__
    monkeypatch.setattr(BySignificance, "__init__", swapped)
    sel = ms.select("y ~ x + z", d, ms.Stepwise(p_enter=1e-50, p_remove=1))
    assert sel.table.move.tolist() == ["", "+ x"]


def test_a_saved_selection_keeps_its_tests(hitters):
    sel = ms.select("Salary ~ .", hitters, CLASSICAL)
    loaded = pickle.loads(pickle.dumps(sel))
    assert loaded.best().params.to_dict() == pytest.approx(sel.best().params.to_dict())
    again = pickle.loads(pickle.dumps(loaded))
    assert again.path.describe().columns()["move"] == sel.table.move.tolist()
