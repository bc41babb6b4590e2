"""``exact="auto"`` and ``exact=False``. Small limits stand in for large problems."""

import pickle
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import modelsel_sm as ms
from modelsel_sm.kernels.subsets import search
from modelsel_sm.searching import generalized, least_squares, local, plan
from tests import datasets
from tests.helpers import assert_formulas_refit, close, noise, values
from tests.structures.brute_force import best_by_rank, brute_force, messy_problem


@contextmanager
def as_if_large(work):
    """Skip the try at every size, screen the terms, and allow only so much work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(least_squares.LeastSquaresEngine, "most_outright", 0)
        patch.setattr(generalized.GeneralizedEngine, "most_outright", 0)
        patch.setattr(plan, "_WINNER_WORK", work)
        patch.setattr(plan, "_OTHER_SIZES_WORK", work / 3)
        patch.setattr(search, "_FIRST_SLICE", 300)
        patch.setattr(search, "_LAST_SLICE", 1000)
        patch.setattr(search, "_WORK_PER_DOUBLING", (0, 10_000))
        patch.setattr(local, "_MOST_UNSCREENED", 0)
        yield patch


def cripple_local_search(patch):
    """Leave it one look at a few terms, so that the proofs have to find the rest."""
    patch.setattr(local.LocalSearch, "_screen", lambda *arguments: [0])


def sparse(rows, columns, seed, signals=10, effect=0.5):
    frame = noise(rows, columns, seed)
    x = frame.to_numpy()[:, :-1].copy()
    for j in range(1, columns):
        x[:, j] = 0.6 * x[:, j - 1] + 0.8 * x[:, j]
    real = np.linspace(1, columns - 2, signals).astype(int)
    frame = pd.DataFrame(np.c_[x, frame.y + effect * x[:, real].sum(axis=1)])
    frame.columns = [*(f"x{j}" for j in range(columns)), "y"]
    return frame, tuple(frame.columns[real])


@settings(max_examples=200)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1e3, 2e4, 1e5, 1e8]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([99, 3]),
)
def test_proved_rows_equal_brute_force(seed, work, is_crippled, hierarchy, max_terms):
    frame, terms, rng = messy_problem(seed)
    intercept = rng.random() < 0.8
    include = terms[:1] if rng.random() < 0.2 and ":" not in terms[0] else []
    structure = ms.BestSubset(include, max_terms, hierarchy=hierarchy)
    formula = f"y ~ {int(intercept)} + {' + '.join(terms)}"
    with as_if_large(work) as patch:
        if is_crippled and len(terms) > len(include):
            cripple_local_search(patch)
        sel = ms.select(formula, frame, structure, criteria="bic")
    fits = brute_force(frame, terms, intercept, hierarchy, max_terms, include)
    best = best_by_rank(fits, len(frame))
    table = sel.table[sel.table.complexity < len(frame)]
    assert all(subset in fits for subset in table.terms)
    assert values(table.rss) == close([fits[own][1] for own in table.terms], 1e-6)
    proved = table[table.exact]
    assert values(proved.rss) == close(best[proved.complexity], 1e-6)
    if sel.path.proved_for:
        bic = len(frame) * np.log(best) + np.log(len(frame)) * best.index
        assert sel.choices.complexity.item() == bic.idxmin()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("criterion", [None, "aic", "vc_bound"])
def test_a_proved_winner_is_that_of_the_whole_search(seed, criterion):
    frame, _ = sparse(120, 20, seed, signals=4)
    frame["x3"] = np.exp(frame.x3)
    frame["y"] += frame.x3 * noise(120, 1, seed + 99).y  # for the robust charges
    frame["g"] = np.resize(list("abc"), 120)
    formula = "y ~ . + g:x1"
    whole = ms.select(formula, frame, ms.BestSubset(exact=True), criteria=criterion)
    with as_if_large(1e9) as patch:
        patch.setattr(plan, "_OTHER_SIZES_WORK", 1)
        cripple_local_search(patch)
        sel = ms.select(formula, frame, ms.BestSubset(), criteria=criterion)
    assert sel.path.proved_for == (criterion or "robust_ebic")
    assert sel.choices.candidate[0] == whole.choices.candidate[0]


def with_response(frame, family, seed):
    rng = np.random.default_rng(seed)
    eta = 0.8 * np.tanh(frame.x0) - 0.6 * np.tanh(frame.x3) + 0.5 * (frame.g == "b")
    draws = {
        "binomial": lambda: rng.binomial(1, expit(2 * eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta))),
        "gamma": lambda: rng.gamma(4, np.exp(eta)),
    }
    return frame.assign(y=draws[family]())


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["binomial", "poisson", "negative_binomial", "gamma"]),
    st.sampled_from([3e6, 3e7, 1e9]),
    st.booleans(),
)
def test_proved_glm_rows_equal_every_subset(seed, family, work, is_crippled):
    frame, _ = sparse(90, 4, seed, signals=1)
    frame = frame.assign(x2=np.exp(frame.x2), g=np.resize(list("abc"), 90))
    frame = with_response(frame, family, seed)
    options = {"family": family, "criteria": "aic"}
    every = ms.select("y ~ . + g:x0", frame, ms.BestSubset(nbest="all"), **options)
    with as_if_large(work) as patch:
        if is_crippled:
            cripple_local_search(patch)
        sel = ms.select("y ~ . + g:x0", frame, ms.BestSubset(), **options)
    by_label = every.table.set_index("candidate").aic
    assert values(sel.table.aic) == close(by_label[sel.table.candidate], 1e-6)
    best = every.table.groupby("complexity").aic.min()
    proved = sel.table[sel.table.exact]
    assert values(proved.aic) == close(best[proved.complexity], 1e-6)
    if sel.path.proved_for:
        assert sel.table.aic.min() == pytest.approx(best.min(), rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nbest", [1, 2])
def test_a_search_cut_short_is_the_same_on_any_threads(seed, nbest):
    frame, _ = sparse(100, 36, seed, effect=0.2)
    structure = ms.BestSubset(nbest=nbest)
    with as_if_large(6e5) as patch:
        cripple_local_search(patch)
        tables = [
            ms.select("y ~ .", frame, structure, criteria="aic", n_jobs=jobs).table
            for jobs in (1, 2, 5)
        ]
    assert 2 < tables[0].exact.sum() < len(tables[0])
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], check_exact=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"hierarchy": False}, {"include": "Years"}, {"nbest": 2, "max_terms": 8}],
)
def test_the_local_search_is_close_to_exact_on_real_data(hitters, options):
    formula = "Salary ~ . + cut(CHits, 4) + Division:Hits + League:Division"
    exact = ms.select(formula, hitters, ms.BestSubset(exact=True, **options))
    rough = ms.select(formula, hitters, ms.BestSubset(exact=False, **options))
    assert rough.table.complexity.tolist() == exact.table.complexity.tolist()
    assert values(rough.table.rss) == close(exact.table.rss, 0.01)
    assert np.isclose(rough.table.rss, exact.table.rss, rtol=1e-9).mean() > 0.8
    assert not rough.table.exact[1:-1].any()
    assert "The search was local" in repr(rough)
    assert_formulas_refit(rough, hitters)


def test_thousands_of_columns():
    frame, real = sparse(400, 3000, 0)
    sel = ms.select("y ~ .", frame, ms.BestSubset())
    assert sel.choices.criterion.tolist() == ["robust_ebic"]
    assert sel.choices.candidate.item() == " + ".join(real)
    correlations = np.corrcoef(frame.to_numpy().T)[-1, :-1]
    assert sel.table.terms[1] == (frame.columns[np.abs(correlations).argmax()],)
    assert sel.table.exact.tolist() == [True, True] + [False] * 29
    assert "the list stops at max_terms=30" in repr(sel)
    loaded = pickle.loads(pickle.dumps(sel))
    pd.testing.assert_frame_equal(loaded.predict(frame[:3]), sel.predict(frame[:3]))


def test_the_list_goes_on_past_a_large_winner():
    frame, real = sparse(1000, 300, 1, signals=45)
    sel = ms.select("y ~ .", frame, ms.BestSubset(exact=False))
    assert sel.table.terms[45] == real
    assert sel.table.n_terms.max() == 120


def test_the_winner_among_a_hundred_is_proved():
    frame, real = sparse(1000, 100, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_OTHER_SIZES_WORK", 1e7)
        sel = ms.select("y ~ .", frame, ms.BestSubset())
    assert sel.table.exact[10] and not sel.table.exact[30]
    assert sel.choices.candidate[0] == " + ".join(real)
    assert "But the winner by robust_ebic is proved" in repr(sel)


def test_a_term_that_dwarfs_the_others_does_not_hide_them():
    frame, real = sparse(300, 400, 3, signals=4, effect=1)
    frame["y"] += 1e8 * frame.x7
    sel = ms.select("y ~ .", frame, ms.BestSubset(exact=False, max_terms=8))
    assert set(sel.table.terms[5]) == {"x7", *real}


@pytest.mark.parametrize("family", [None, "binomial", "poisson"])
def test_local_rows_ignore_row_order_units_and_reference_levels(family):
    frame, _ = sparse(400, 280, 4, effect=0.25)
    rng = np.random.default_rng(0)
    for j in range(8):
        frame[f"g{j}"] = rng.choice(list("abcd"), 400)
    frame["y"] += frame.g1 == "c"
    if family:
        frame["y"] = (
            (frame.y > 0) * 1 if family == "binomial" else frame.y.abs().round()
        )
    changed = frame.sample(frac=1, random_state=0)
    changed.iloc[:, :280] = changed.iloc[:, :280] * rng.lognormal(0, 3, 280) + 50
    for j in range(8):
        changed[f"g{j}"] = pd.Categorical(changed[f"g{j}"], list("cadb"))
    structure = ms.BestSubset(exact=False, max_terms=12)
    tables = [
        ms.select(
            "y ~ . + g1:x1 + g2:g3", own, structure, family=family, criteria="aic"
        )
        for own in (frame, changed)
    ]
    assert tables[0].table.candidate.tolist() == tables[1].table.candidate.tolist()


@pytest.mark.parametrize(("rows", "columns"), [(250, 2000), (400, 300)])
@pytest.mark.parametrize("family", [None, "binomial"])
def test_wide_noise_picks_next_to_nothing(rows, columns, family):
    counts = []
    for seed in range(4):
        frame = noise(rows, columns, seed)
        if family:
            frame["y"] = frame.y > 0
        sel = ms.select("y ~ .", frame, ms.BestSubset(exact=False), family=family)
        counts.append(sel.choices.complexity[0] - 1)
    assert np.median(counts) == 0 and max(counts) <= 2


def test_few_rows_get_a_short_list_unless_cv_leads():
    frame = noise(60, 100)
    structure = ms.BestSubset(exact=False)
    tables = [
        ms.select("y ~ .", frame, structure, criteria=lead).table
        for lead in ("ebic", "cv")
    ]
    assert [table.n_terms.max() for table in tables] == [5, 10]


def test_too_many_terms_for_ebic_bring_cv_back():
    frame = noise(200, 600)
    structure = ms.BestSubset(exact=False, max_terms=70)
    assert ms.select("y ~ .", frame, structure).choices.criterion.tolist() == ["cv"]


def test_a_spectrum_is_searched_as_well_as_by_forward_steps():
    meats = datasets.load("modeldata", "meats").drop(columns=["water", "protein"])
    tables = [
        ms.select("fat ~ .", meats, structure, criteria="bic").table
        for structure in (
            ms.BestSubset(exact=False, max_terms=15),
            ms.Stepwise("forward", max_terms=15),
        )
    ]
    assert (tables[0].rss <= tables[1].rss * (1 + 1e-9)).all()
    assert tables[0].rss[4] < 0.9 * tables[1].rss[4]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"exact": "yes"}, "must be True, False or 'auto'"),
        ({"exact": 1}, "must be True, False or 'auto'"),
        ({"exact": False, "prune_by": "bic"}, "leave prune_by"),
        ({"exact": False, "max_seconds": 1}, "max_seconds"),
        ({"exact": False, "nbest": "all"}, "searches only locally"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        ms.BestSubset(**options)


def test_weights_cover_the_sizes_that_the_default_list_leaves_out():
    """With orthogonal columns and a given sigma, each term's odds are its own."""
    frame = noise(400, 70)
    basis = np.linalg.qr(np.c_[np.ones(400), frame.iloc[:, :70]])[0][:, 1:]
    frame.iloc[:, :70] = basis
    frame["y"] += basis @ (1.6 - basis.T @ frame.y)
    sel = ms.select("y ~ .", frame, ms.BestSubset(exact=False), sigma=1.0)
    assert sel.table.n_terms.max() == 30
    probability = sel.inclusion("aic_fixed").probability
    assert probability.mean() == pytest.approx(expit(1.6**2 / 2 - 1), abs=0.01)


@pytest.mark.parametrize(("seed", "rows", "columns"), [(0, 100, 2000), (1, 300, 500)])
def test_a_wide_glm_is_searched_as_well_as_by_forward_steps(seed, rows, columns):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, columns))).add_prefix("x")
    frame["y"] = rng.binomial(1, expit(2 * frame.x5 + 2 * frame.x9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_WINNER_WORK", 1)
        patch.setattr(plan, "_OTHER_SIZES_WORK", 1)
        best, forward = (
            ms.select("y ~ .", frame, own, family="binomial", criteria="ebic").table
            for own in (ms.BestSubset(max_terms=6), ms.Stepwise("forward", max_terms=6))
        )
    assert (best.deviance <= forward.deviance + 1e-6).all()


def test_a_larger_subset_never_fits_worse():
    """Only a proof finds the pair, whose columns the local search takes as equal."""
    rng = np.random.default_rng(3)
    x = rng.standard_normal((60, 80))
    x[:, 1::2] = x[:, ::2] + 1e-6 * x[:, 1::2]
    y = (x[:, 10] - x[:, 11]) / 1e-6 + rng.standard_normal(60)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    table = ms.select("y ~ .", frame, ms.BestSubset(max_terms=10), criteria="bic").table
    assert table.rss.is_monotonic_decreasing


def test_pruning_a_wide_search_keeps_a_large_winner():
    frame, real = sparse(200, 300, 0, signals=8, effect=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_OTHER_SIZES_WORK", 1e7)
        sel = ms.select("y ~ .", frame, ms.BestSubset(prune_by="ebic"))
    assert sel.choices.candidate.item() == " + ".join(real)
    assert "A better winner may exist" in repr(sel)


def test_tidy_warns_of_rough_weights():
    from sklearn.datasets import load_breast_cancer

    frame = load_breast_cancer(as_frame=True).frame
    structure = ms.BestSubset(exact=False)
    sel = ms.select("target ~ .", frame, structure, family="binomial")
    with pytest.warns(UserWarning, match="rough.*Use average"):
        assert sel.tidy().weight_se.max() > 0.05
