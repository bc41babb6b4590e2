"""Every route of a search under constraints, against brute force."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.model_selection import KFold

import modelsel_sm as ms
from modelsel_sm.kernels.subsets import rivals, search, space
from modelsel_sm.searching import local
from tests.helpers import assert_formulas_refit, close, noise, values
from tests.structures.brute_force import best_by_rank, brute_force, messy_problem
from tests.structures.constrained import admissible_subsets, random_constraints, rule_of

SEEDS = st.integers(0, 2**32)


class Messy:
    """Aliased terms, factors and interactions, under random constraints."""

    def __init__(self, seed):
        self.frame, self.terms, rng = messy_problem(seed)
        intercept = rng.random() < 0.8
        self.weights = rng.uniform(0.2, 5, len(self.frame)) if seed % 3 == 0 else None
        self.options = random_constraints(self.terms, rng, rng.random() < 0.7)
        self.formula = f"y ~ {int(intercept)} + {' + '.join(self.terms)}"
        is_admissible = rule_of(self.frame, self.terms, self.options, self.weights)
        weights = 1 if self.weights is None else self.weights
        fits = brute_force(self.frame, self.terms, intercept, False, weights=weights)
        self.fits = {own: fit for own, fit in fits.items() if is_admissible(own)}

    def select(self, criteria="aic", **options):
        structure = ms.BestSubset(**self.options, **options)
        return ms.select(
            self.formula, self.frame, structure, criteria=criteria, weights=self.weights
        )

    def assert_best(self, table):
        nobs = len(self.frame)
        expected = best_by_rank(self.fits, nobs)
        assert set(table.terms) <= set(self.fits)
        table = table[table.complexity < nobs]
        assert list(table.complexity) == list(expected.index)
        assert values(table.rss) == close(expected, 1e-6)
        assert table.exact.all()


@settings(max_examples=35)
@given(SEEDS)
def test_proved_rows_equal_brute_force(seed):
    problem = Messy(seed)
    problem.assert_best(problem.select().table)


@settings(max_examples=12)
@given(SEEDS)
def test_wide_terms_and_untabled_rivals_change_no_row(seed):
    problem = Messy(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(space, "WIDE", 2)
        patch.setattr(rivals, "MOST_TABLED", 0)
        problem.assert_best(problem.select().table)
        assert sorted(problem.select(nbest="all").table.terms) == sorted(problem.fits)


@settings(max_examples=15)
@given(SEEDS)
def test_the_listing_and_the_sums_equal_brute_force(seed):
    problem = Messy(seed)
    every = problem.select(nbest="all")
    table = every.table
    assert sorted(table.terms) == sorted(problem.fits)
    rank, rss = np.array([problem.fits[subset] for subset in table.terms]).T
    assert list(table.complexity) == list(rank)
    assert values(table.rss) == close(rss, 1e-6, 1e-10)

    nobs = len(problem.frame)
    with np.errstate(divide="ignore"):
        aic = np.where(rank < nobs, nobs * np.log(rss) + 2 * rank, np.inf)
    has_term = [[term in own for term in problem.terms] for own in table.terms]
    inclusion = problem.select().inclusion().set_index("term").probability
    expected = softmax(-aic / 2) @ has_term
    assert values(inclusion[problem.terms]) == close(expected, 1e-5, 1e-9)


@settings(max_examples=12)
@given(SEEDS)
def test_nbest_and_prune_by_equal_brute_force(seed):
    problem = Messy(seed)
    fits = problem.fits
    nobs = len(problem.frame)

    def is_lean(subset):
        smaller = (tuple(t for t in subset if t != out) for out in subset)
        return all(fits.get(own, (-1,))[0] != fits[subset][0] for own in smaller)

    table = problem.select(nbest=3).table
    assert set(table.terms) <= set(fits)
    for rank, listed in table[table.complexity < nobs].groupby("complexity"):
        lean = [fit[1] for own, fit in fits.items() if fit[0] == rank and is_lean(own)]
        assert values(listed.rss) == close(sorted(lean)[:3], 1e-6)

    best = best_by_rank(fits, nobs)
    bic = nobs * np.log(best) + np.log(nobs) * best.index
    pruned = problem.select("bic", prune_by="bic")
    assert set(pruned.table.terms) <= set(fits)
    assert pruned.choices.complexity.item() == bic.idxmin()


@settings(max_examples=12)
@given(SEEDS, st.booleans())
def test_a_local_search_lists_only_admissible_subsets(seed, is_screened):
    problem = Messy(seed)
    with pytest.MonkeyPatch.context() as patch:
        if is_screened:
            patch.setattr(local, "_MOST_UNSCREENED", 0)
            patch.setattr(rivals, "MOST_TABLED", 0)
        table = problem.select(exact=False).table
    assert set(table.terms) <= set(problem.fits)
    best = best_by_rank(problem.fits, len(problem.frame))
    proved = table[table.exact & table.complexity.isin(best.index)]
    assert values(proved.rss) == close(best[proved.complexity], 1e-6)


def test_requires_changes_neither_the_coding_nor_a_score(d):
    formula = "y ~ x + z + g + x:g + I(x^2)"
    requires = {"x:g": "z", "g": "I(x^2)", "I(x^2)": "x"}
    for hierarchy in (True, False):
        free = ms.BestSubset(nbest="all", hierarchy=hierarchy)
        tied = ms.BestSubset(nbest="all", hierarchy=hierarchy, requires=requires)
        uneven = d.assign(y=d.y + 0.02 * d.x**4 * d.w)
        sel = ms.select(formula, uneven, tied)
        assert_formulas_refit(sel, uneven)
        table = sel.table.set_index("candidate").select_dtypes("number")
        whole = ms.select(formula, uneven, free).table.set_index("candidate")
        pd.testing.assert_frame_equal(table, whole.loc[table.index, table.columns])


def test_a_copy_stands_in_where_its_original_is_kept_out(d):
    structure = ms.BestSubset(exclude=[("x", "g")])
    table = ms.select("y ~ x + twin + g", d.assign(twin=2 * d.x), structure).table
    assert list(table.terms) == [(), ("x",), ("g",), ("twin", "g")]


def test_an_exact_fit_grows_only_by_admissible_terms():
    frame = noise(30, 6).assign(y=lambda f: f.x0 - f.x1)
    structure = ms.BestSubset(exclude=[("x0", "x2"), ("x0", "x3"), ("x0", "x4")])
    table = ms.select("y ~ .", frame, structure, criteria="aic").table
    assert list(table.candidate[2:]) == [
        "x0 + x1",
        "x0 + x1 + x5",
        *table.candidate[4:5],
        "x1 + x2 + x3 + x4 + x5",
    ]
    assert "x0" not in table.terms[4]


def chained(rows, columns, seed, strength=0.8):
    """Each column is correlated with its neighbours, and every third one matters."""
    frame = noise(rows, columns, seed)
    x = frame.to_numpy(copy=True)[:, :-1]
    for j in range(1, columns):
        x[:, j] = strength * x[:, j - 1] + (1 - strength**2) ** 0.5 * x[:, j]
    y = frame.y + x[:, :30:3].sum(axis=1) / 2
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


@pytest.mark.parametrize("seed", range(6))
def test_deep_trees_on_threads_equal_the_listing(seed, monkeypatch):
    monkeypatch.setattr(search, "_FIRST_SLICE", 300)
    monkeypatch.setattr(search, "_LAST_SLICE", 1000)
    monkeypatch.setattr(search, "_WORK_PER_DOUBLING", (0, 0))
    frame = chained(60, 13, seed).assign(g=list("abc") * 20)
    formula = "y ~ . + x0:g" if seed % 2 else "y ~ ."
    options = {
        "max_correlation": 0.8,
        "exclude": [("x0", "x6"), ("g", "x3", "x9")],
        "requires": {"x12": "x2"} if seed % 3 else None,
    }
    every, best = (
        ms.select(formula, frame, ms.BestSubset(nbest=n, **options), n_jobs=2).table
        for n in ("all", 2)
    )
    assert list(best.terms) == list(every.groupby("complexity").head(2).terms)


@pytest.mark.parametrize("exact", [True, False])
def test_a_wide_factor_is_kept_apart_like_any_term(exact):
    frame = noise(700, 4).assign(town=np.arange(700) % 70, g=list("abcde") * 140)
    frame["x0"] += frame.town / 10
    frame["y"] += frame.x0 + frame.x1 + frame.town % 3
    terms = ["x0", "x1", "x2", "x3", "C(town)", "g"]
    options = {
        "exclude": [("x2", "x1")],
        "requires": {"C(town)": ["x2"]},
        "max_correlation": 0.7,
    }
    is_admissible = rule_of(frame, terms, options)
    fits = brute_force(frame, terms, intercept=True)
    fits = {own: fit for own, fit in fits.items() if is_admissible(own)}
    structure = ms.BestSubset(exact=exact, **options)
    table = ms.select(f"y ~ {' + '.join(terms)}", frame, structure).table
    assert values(table.rss) == close(best_by_rank(fits, 700))
    assert table.terms.iloc[-1] == ("x2", "x3", "C(town)")


def test_the_search_is_pruned_and_not_filtered():
    # Of the 2⁶⁰ subsets, 21³ keep to the constraints.
    frame = noise(200, 60)
    groups = np.array(frame.columns[:60]).reshape(3, 20)
    structure = ms.BestSubset(exclude=groups.tolist())
    sel = ms.select("y ~ .", frame, structure, criteria="aic")
    every = ms.BestSubset(exclude=groups.tolist(), nbest="all")
    table = ms.select("y ~ .", frame, every, criteria="aic").table
    assert len(table) == 21**3
    assert list(sel.table.terms) == list(table.groupby("complexity").head(1).terms)
    assert sel.table.exact.all()
    inclusion = sel.inclusion()
    assert "probability_se" not in inclusion
    has_term = [[term in own for term in inclusion.term] for own in table.terms]
    assert values(inclusion.probability) == close(softmax(-table.aic / 2) @ has_term)


GLM_TERMS = ["x0", "x1", "x2", "twin", "g", "x0:g", "x1:x2"]


@pytest.mark.parametrize("seed", range(6))
def test_a_glm_equals_statsmodels_on_every_admissible_subset(seed):
    rng = np.random.default_rng(seed)
    frame = chained(120, 4, seed, 0.6).assign(g=rng.choice(list("abc"), 120))
    frame["twin"] = frame.x2 + (seed % 3) * rng.standard_normal(120) / 3
    eta = 0.5 * frame.x0 - 0.3 * frame.x2 + 0.5 * (frame.g == "b") + frame.x3 / 4
    family = [sm.families.Binomial(), sm.families.Poisson()][seed % 2]
    frame["y"] = rng.poisson(np.exp(eta)).clip(0, 99 if seed % 2 else 1)
    options = random_constraints(GLM_TERMS, rng, hierarchy=seed % 5 > 0)
    subsets = admissible_subsets(GLM_TERMS, rule_of(frame, GLM_TERMS, options))
    blocks = {term: patsy.dmatrix(f"0 + {term}", frame) for term in GLM_TERMS}
    fits = []
    for subset in subsets:
        x = np.hstack([np.ones((120, 1)), *map(blocks.get, subset)])
        left, sizes, _ = np.linalg.svd(x, full_matrices=False)
        x = left[:, sizes > 1e-9]
        fits.append(sm.GLM(values(frame.y), x, family, values(frame.x3 / 4)).fit())
    expected = pd.DataFrame(
        {"rank": len(fit.params), "deviance": fit.deviance} for fit in fits
    )

    formula = f"y ~ {' + '.join(GLM_TERMS)} + offset(x3 / 4)"
    one, two, every, rough = (
        ms.select(
            formula,
            frame,
            ms.BestSubset(**options, **own),
            family=family,
            criteria="aic",
        )
        for own in ({}, {"nbest": 2}, {"nbest": "all"}, {"exact": False})
    )
    best = expected.groupby("rank").deviance.min()
    assert values(one.table.deviance) == close(best, 1e-7)
    assert one.table.exact.all()
    assert sorted(every.table.terms) == sorted(subsets)
    assert {*one.table.terms, *two.table.terms, *rough.table.terms} <= set(subsets)
    if seed % 3 and options["hierarchy"]:  # no term is idle
        runners_up = every.table.groupby("complexity").head(2)
        assert list(two.table.terms) == list(runners_up.terms)
    weights = softmax([-fit.aic / 2 for fit in fits])
    inclusion = one.inclusion().set_index("term").probability[GLM_TERMS]
    has_term = [[term in own for term in GLM_TERMS] for own in subsets]
    assert values(inclusion) == close(weights @ has_term, 1e-6, 1e-10)
    fitted = weights @ [fit.fittedvalues for fit in fits]
    assert values(one.average().predict(frame)) == close(fitted, 1e-6)


def test_a_local_search_swaps_one_term_for_two_of_its_rivals():
    frame = noise(300, 400)
    frame["sum"] = frame.x0 + frame.x1 + frame.x2 / 2
    frame["y"] += frame.x0 + frame.x1 + 3 * frame.x3
    structure = ms.BestSubset(exact=False, max_correlation=0.5, max_terms=5)
    table = ms.select("y ~ . - x2", frame, structure).table
    assert list(table.candidate[2:4]) == ["x3 + sum", "x0 + x1 + x3"]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_thousands_of_columns_keep_their_distance(family):
    frame = chained(500, 2100, 0)
    frame["y"] = frame.y + 2 * (frame.x100 + frame.x101 + frame.x2000 - frame.x1500)
    frame["y"] = frame.y > 0 if family == "binomial" else frame.y
    structure = ms.BestSubset("x1501", 10, exact=False, max_correlation=0.7)
    sel = ms.select("y ~ .", frame, structure, family=family, criteria="ebic")
    for subset in sel.table.terms:
        assert np.triu(frame[list(subset)].corr().abs(), 1).max() <= 0.7
    assert list(sel.table.n_terms) == list(range(1, 11))
    assert "x2000" in sel.table.terms[2]
    assert len({"x100", "x101"} & set(sel.table.terms[2])) == 1
    text = " ".join(str(sel.summary()).split())
    assert "pairs with a term of the table apart" in text
    assert "'x1500', 'x1502' can never enter" in text


def test_every_fold_learns_its_own_pairs():
    frame = chained(60, 6, 1, 0.7)
    terms = list(frame.columns[:-1])
    options = {"max_correlation": 0.7, "requires": {"x0": ["x5"]}}
    errors = []
    rules = set()
    for train, test in KFold(4).split(frame):
        fold = frame.iloc[train]
        subsets = admissible_subsets(terms, rule_of(fold, terms, options))
        rules.add(tuple(subsets))
        fits = [
            sm.OLS(fold.y, fold[list(own)].assign(one=1.0)).fit() for own in subsets
        ]
        held_out = frame.iloc[test].assign(one=1.0)
        for size in range(1, 8):
            # A size that the fold cannot reach takes the next below.
            largest = max(len(fit.params) for fit in fits if len(fit.params) <= size)
            own = [fit for fit in fits if len(fit.params) == largest]
            best = min(own, key=lambda fit: fit.ssr)
            predicted = best.predict(held_out[best.params.index])
            errors.append(np.mean((held_out.y - predicted) ** 2))
    assert len(rules) > 1
    expected = np.reshape(errors, (4, 7)).mean(axis=0)

    structure = ms.BestSubset(**options)
    cv = ms.CrossValidation(KFold(4))
    table = ms.select("y ~ .", frame, structure, criteria=cv).table
    assert values(table.cv) == close(expected[: len(table)])
