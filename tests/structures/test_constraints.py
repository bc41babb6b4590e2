"""What ``exclude``, ``requires`` and ``max_correlation`` mean, and what they refuse."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import modelsel_sm as ms
from tests.datasets import load
from tests.helpers import close, noise, values
from tests.structures.constrained import correlated_pairs

MUMIN = pd.read_csv(
    Path(__file__).parents[1] / "reference" / "constraints.tsv",
    sep="\t",
    keep_default_na=False,
)
CASES = {
    "correlations": (
        "y ~ M + Ed + Po1 + Po2 + GDP + Ineq + Prob + U1 + U2",
        ("MASS", "UScrime"),
        ms.BestSubset(max_correlation=0.7),
        {},
    ),
    "chain": (
        "medv ~ lstat + I(lstat^2) + I(lstat^3) + age + indus + tax + rad",
        ("MASS", "Boston"),
        ms.BestSubset(
            exclude=[("tax", "rad"), ("age", "indus")],
            requires={"I(lstat^3)": "I(lstat^2)", "I(lstat^2)": "lstat"},
        ),
        {},
    ),
    "logistic": (
        "low ~ age + lwt + C(race) * smoke + ptl + ht + ui",
        ("MASS", "birthwt"),
        ms.BestSubset(
            include="lwt",
            max_terms=5,
            exclude=[("C(race)", "ht"), ("lwt", "age")],
            requires={"ptl": ["smoke", "ui"]},
        ),
        {"family": "binomial"},
    ),
    "factors": (
        "Price ~ Type + DriveTrain + Origin + Horsepower + Weight + RPM + MPG.city",
        ("MASS", "Cars93"),
        ms.BestSubset(max_correlation=0.6),
        {},
    ),
    "weights": (
        "Murder ~ Income + Illiteracy + `Life Exp` + `HS Grad` + Frost + Area",
        ("datasets", "state.x77"),
        ms.BestSubset(max_correlation=0.6),
        {"weights": "Population"},
    ),
    "offset": (
        "Claims ~ C(District) + Group * Age + offset(log(Holders))",
        ("MASS", "Insurance"),
        ms.BestSubset(requires={"Age": "C(District)"}),
        {"family": "poisson"},
    ),
}


def key(terms):
    """Spell some terms in one way, whether R or we wrote them."""
    plain = (re.sub(r"^C\(|(?<=[a-z])\)|[ .`^*]", "", term) for term in terms if term)
    return " + ".join(sorted(":".join(sorted(term.split(":"))) for term in plain))


def notes(selection):
    return " ".join(str(selection.summary()).split())


@pytest.mark.parametrize("case", CASES)
def test_models_and_weights_equal_dredge(case):
    formula, source, structure, options = CASES[case]
    options = {"data": load(*source), "criteria": "aicc", **options}
    theirs = MUMIN[MUMIN.case == case]
    models = theirs[theirs.kind == "model"]
    expected = models.weight.set_axis([key(own.split(" + ")) for own in models.name])

    every = ms.select(formula, structure=replace(structure, nbest="all"), **options)
    assert sorted(map(key, every.table.terms)) == sorted(expected.index)
    best = ms.select(formula, structure=structure, **options)
    for sel in (every, best):
        weights = expected[list(map(key, sel.table.terms))]
        assert values(sel.tidy().weight) == close(weights, 1e-6)
    assert list(best.table.terms) == list(
        every.table.groupby("complexity").head(1).terms
    )

    terms = theirs[theirs.kind == "term"]
    summed = terms.weight.set_axis([key([term]) for term in terms.name])
    inclusion = best.inclusion()
    in_order = summed.reindex([key([term]) for term in inclusion.term], fill_value=0)
    assert values(inclusion.probability) == close(in_order, 1e-6)


def related():
    frame = noise(90, 3).rename(columns={"x0": "x", "x1": "z", "x2": "w"})
    frame["g"] = pd.cut(frame.x + frame.z / 2, 3, labels=list("abc")).astype(str)
    frame["h"] = np.where(frame.x + frame.y > 0, "u", np.where(frame.w > 0, "v", "w"))
    return frame.assign(
        z=np.exp(frame.z), w=frame.w + frame.x**2, n=1 + np.arange(90) % 3
    )


RELATED = ["x", "z", "w", "g", "h", "x:z", "x:g", "z:h"]


def named_pairs(selection):
    found = re.findall(r"'([^']+)' and '([^']+)' \((\S+)\)", notes(selection))
    return {(a, b): float(value) for a, b, value in found}


@pytest.mark.parametrize("intercept", [0, 1])
@pytest.mark.parametrize("hierarchy", [True, False])
def test_pairs_do_not_depend_on_units_levels_order_or_coding(intercept, hierarchy):
    frame = related()
    expected = correlated_pairs(frame, RELATED, 0.35, values(frame.n))
    assert {("x", "g"), ("g", "h"), ("w", "x:g")} <= set(expected)
    recoded = frame.assign(
        x=32 - 1e6 * frame.x,
        z=frame.z / 1e9 + 1e-6,
        g=pd.Categorical(frame.g, list("cab")),
    )
    formula = f"y ~ {intercept} + {' + '.join(RELATED)}"
    structure = ms.BestSubset(hierarchy=hierarchy, max_correlation=0.35)
    copied = frame.loc[frame.index.repeat(frame.n)].reset_index(drop=True)
    for data, weights in [(frame, "n"), (recoded[::-1], "n"), (copied, None)]:
        sel = ms.select(formula, data, structure, weights=weights, criteria="aic")
        assert named_pairs(sel) == pytest.approx(expected, abs=0.0051)


def test_a_basis_goes_by_its_span_and_only_the_rows_that_are_used_count():
    frame = related()
    frame.loc[frame.w > 4, "y"] = np.nan
    rows = frame.dropna()
    square = ms.ols("w ~ x + I(x^2)", rows).fit().rsquared
    sel = ms.select("y ~ poly(x, 2) + w", frame, ms.BestSubset(max_correlation=0.5))
    assert named_pairs(sel) == {("poly(x, 2)", "w"): round(square**0.5, 2)}
    assert len(sel.table) == 3


def test_a_term_is_not_kept_apart_from_what_it_contains_or_requires(auto):
    formula = "mpg ~ weight * acceleration + I(weight^2)"
    loose = ms.select(formula, auto, ms.BestSubset(max_correlation=0.7))
    assert list(named_pairs(loose)) == [("weight", "I(weight ** 2)")]
    tied = ms.BestSubset(max_correlation=0.7, requires={"I(weight^2)": "weight"})
    sel = ms.select(formula, auto, tied)
    assert "max_correlation=0.7 keeps no pair apart." in notes(sel)
    assert "requires admits 'I(weight^2)' only with 'weight'." in notes(sel)
    assert sel.table.n_terms.max() == 4


def test_a_correlation_at_the_limit_is_allowed():
    frame = noise(12, 1).assign(a=[0.1, 0.1, 0.7] * 4, b=[0.3, 0.9, 0.3] * 4, flat=0.1)
    for limit, most in [(0.5, 2), (0.4999, 1)]:
        structure = ms.BestSubset(max_correlation=limit, nbest="all")
        table = ms.select("y ~ a + b + flat", frame, structure).table
        assert table.n_terms.max() == most + 1


def test_include_brings_what_it_requires_and_shuts_out_its_rivals(d):
    structure = ms.BestSubset(
        include="z", requires={"z": "w"}, exclude=[("x", "w")], nbest="all"
    )
    sel = ms.select("y ~ x * g + z + w", d, structure, criteria="aic")
    assert sorted(sel.table.terms) == [("g", "z", "w"), ("z", "w")]
    assert "exclude keeps apart 'x' and 'w'." in notes(sel)
    assert "'x', 'x:g' can never enter." in notes(sel)
    assert sel.inclusion().set_index("term").probability["x:g"] == 0
    assert list(sel.average().params.filter(like="x")) == [0, 0, 0]


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.parametrize("exact", [True, False, "auto"])
def test_every_free_term_may_be_shut_out(d, family, exact):
    structure = ms.BestSubset("x", exclude=[("x", "z + g")], exact=exact)
    counts = d.assign(y=d.y.round())
    sel = ms.select("y ~ x + z + g", counts, structure, family=family, criteria="aic")
    assert list(sel.table.terms) == [("x",)]
    assert values(sel.inclusion().probability) == close([1, 0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "x"}, "exclude='x' must be a list of pairs"),
        ({"exclude": ("x", "z")}, r"exclude=\('x', 'z'\) must be a list of pairs"),
        ({"exclude": [("x",)]}, "take it off the formula"),
        ({"exclude": {"x": "z"}}, "must be a list of pairs"),
        ({"exclude": [("x", "zz")]}, "exclude names 'zz'.*Did you mean 'z'"),
        ({"exclude": [("x", "x")]}, "two different terms"),
        ({"exclude": [("g", "g:x")]}, "'x:g' apart from 'g', which it needs"),
        ({"exclude": [("x", "z")], "requires": {"z": "x:g"}}, "which it needs"),
        ({"exclude": [("x", "z")], "include": ["x:g", "z"]}, "include brings both"),
        ({"requires": [("x", "z")]}, "must be a dict"),
        ({"requires": {"x": []}}, "must be a dict"),
        ({"requires": {"x": "q"}}, "requires names 'q'"),
        ({"requires": {"q": "x"}}, "requires names 'q'"),
        ({"requires": {"x": "x"}}, "circle: 'x' needs 'x'"),
        ({"requires": {"x": "z", "z": "x"}}, "circle: '.' needs '.', which needs"),
        ({"requires": {"x": "x:g"}}, "goes in a circle"),
        ({"requires": {"x": "z"}, "include": "x", "max_terms": 1}, "max_terms=2"),
        ({"max_correlation": 1}, "max_correlation=1 must be a number between"),
        ({"max_correlation": -0.7}, "between 0 and 1"),
        ({"max_correlation": "0.7"}, "between 0 and 1"),
        ({"max_correlation": np.nan}, "between 0 and 1"),
        (
            {"max_correlation": 0.7, "include": ["x", "I(x^2)"]},
            r"include brings both in.*requires=\{'I\(x \*\* 2\)': 'x'\}",
        ),
    ],
)
def test_contradictions_and_slips_are_errors(d, options, message):
    with pytest.raises(ValueError, match=message):
        ms.select("y ~ x * g + z + I(x^2)", d, ms.BestSubset(**options))


def test_equal_options_make_equal_structures():
    one = ms.BestSubset(exclude=[["a", "b"]], requires={"c": "a"})
    other = ms.BestSubset(exclude=np.array([("a", "b")]), requires={"c": ["a"]})
    assert {one, other, replace(one)} == {one}
    assert one != replace(one, requires={"c": "b"})


@pytest.mark.parametrize("family", [None, "gamma"])
def test_a_loaded_selection_keeps_its_constraints(auto, family):
    structure = ms.BestSubset(
        exclude=[("year", "origin")],
        requires={"acceleration": "year"},
        max_correlation=0.9,
    )
    sel = ms.select("mpg ~ . - name", auto, structure, family=family, criteria="aic")
    loaded = pickle.loads(pickle.dumps(sel))
    pd.testing.assert_frame_equal(loaded.table, sel.table)
    pd.testing.assert_frame_equal(loaded.inclusion("bic"), sel.inclusion("bic"))
    assert loaded.inclusion().set_index("term").probability["origin"] < 1e-20
    assert named_pairs(loaded) == named_pairs(sel) != {}
    with pytest.raises((KeyError, ValueError), match="year \\+ origin"):
        loaded.model("year + origin")


def test_assess_repeats_the_constrained_search_in_each_fold(hitters):
    data = hitters.dropna()
    formula = "Salary ~ AtBat + Hits + Runs + Walks + Years + CRBI + CWalks + Division"
    # These are correlated by 0.70 in all the rows, and by more in some folds.
    structure = ms.BestSubset(requires={"Division": "Runs"}, max_correlation=0.7)
    risks = []
    for train, test in KFold(4).split(data):
        best = ms.select(formula, data.iloc[train], structure, criteria="aic").best()
        held_out = data.iloc[test]
        risks.append(np.mean((held_out.Salary - best.predict(held_out)) ** 2))
    study = ms.assess(formula, data, structure, criteria="aic", cv=KFold(4))
    assert values(study.table.risk) == close(risks)
