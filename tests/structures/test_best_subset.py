import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelsel_sm as ms
from tests.datasets import r_numbers
from tests.helpers import assert_formulas_refit, close, noise, values
from tests.structures.brute_force import best_by_rank, brute_force, messy_problem


def test_hitters_equals_leaps(hitters):
    sel = ms.select("Salary ~ .", hitters, ms.BestSubset())
    assert values(sel.table.rss[1:]) == close(r_numbers("hitters exhaustive"), 1e-11)
    assert (sel.nobs, len(sel.dropped), sel.table.exact.all()) == (263, 59, True)
    assert_formulas_refit(sel, hitters)
    three = ms.select("Salary ~ .", hitters, ms.BestSubset(nbest=3, max_terms=6))
    assert values(three.table.rss[1:]) == close(r_numbers("hitters nbest 3"), 1e-11)


@settings(max_examples=250)
@given(
    st.integers(0, 2**32), st.booleans(), st.booleans(), st.sampled_from([99, 99, 2, 3])
)
def test_the_search_equals_brute_force_on_messy_terms(
    seed, intercept, hierarchy, max_terms
):
    frame, terms, rng = messy_problem(seed)
    include = terms[:1] if rng.random() < 0.2 and ":" not in terms[0] else []
    weights = rng.uniform(0.2, 5, len(frame)) if rng.random() < 0.3 else None
    structure = ms.BestSubset(include, max_terms, hierarchy=hierarchy)
    sel = ms.select(
        f"y ~ {int(intercept)} + {' + '.join(terms)}",
        frame,
        structure,
        criteria="aic",
        weights=weights,
    )
    fits = brute_force(
        frame,
        terms,
        intercept,
        hierarchy,
        max_terms,
        include,
        1 if weights is None else weights,
    )
    expected = best_by_rank(fits, len(frame))
    table = sel.table[sel.table.complexity < len(frame)]
    assert list(table.complexity) == list(expected.index)
    assert values(table.rss) == close(expected, 1e-6)
    assert all(subset in fits for subset in sel.table.terms)
    assert_formulas_refit(sel, frame, 1e-6, weights=weights)


@given(st.integers(0, 2**32), st.booleans())
def test_listing_every_subset_equals_brute_force(seed, hierarchy):
    frame, terms, _ = messy_problem(seed)
    structure = ms.BestSubset(nbest="all", hierarchy=hierarchy)
    table = ms.select(
        f"y ~ {' + '.join(terms)}", frame, structure, criteria="aic"
    ).table
    fits = brute_force(frame, terms, True, hierarchy)
    assert sorted(table.terms) == sorted(fits)
    assert list(table.complexity) == [fits[subset][0] for subset in table.terms]
    assert values(table.rss) == close(
        [fits[subset][1] for subset in table.terms], 1e-6, 1e-10
    )


@given(st.integers(0, 2**32))
def test_nbest_lists_the_next_best_that_have_no_idle_term(seed):
    frame, terms, _ = messy_problem(seed)
    table = ms.select(
        f"y ~ {' + '.join(terms)}",
        frame,
        ms.BestSubset(nbest=3, max_terms=99),
        criteria="aic",
    ).table
    fits = brute_force(frame, terms, True)
    for rank, listed in table[table.complexity < len(frame)].groupby("complexity"):
        lean = [
            rss
            for subset, (own, rss) in fits.items()
            if own == rank
            and all(
                fits.get(tuple(t for t in subset if t != out), (-1,))[0] != rank
                for out in subset
            )
        ]
        assert values(listed.rss) == close(sorted(lean)[:3], 1e-6)


def ill_conditioned(seed, log_condition, columns, nobs=40):
    rng = np.random.default_rng(seed)
    u, v = (
        np.linalg.qr(rng.standard_normal((rows, columns)))[0]
        for rows in (nobs, columns)
    )
    spectrum = np.logspace(0, -log_condition, columns)
    if seed % 2:  # a few near dependencies, in place of a steady decay
        spectrum[:-3] = 1
    frame = pd.DataFrame(u * spectrum @ v).add_prefix("x")
    signal = u @ rng.standard_normal(columns) if seed % 3 else frame.x0 - frame.x3
    return frame.assign(
        y=signal + rng.choice([1, 1e-2, 1e-5]) * rng.standard_normal(nobs)
    )


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.sampled_from([2, 4, 6, 7, 8, 10]))
def test_the_search_equals_brute_force_when_ill_conditioned(seed, log_condition):
    frame = ill_conditioned(seed, log_condition, 10)
    table = ms.select("y ~ .", frame, ms.BestSubset(), criteria="aic").table
    fits = brute_force(frame, list(frame.columns[:-1]), True)
    # Both sides are judged by the same fits, so their rounding does not hide a wrong
    # subset.
    assert [fits[subset][1] for subset in table.terms] == close(
        best_by_rank(fits, 40), 1e-14 * 10**log_condition + 1e-9
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("log_condition", [1, 5, 10])
def test_threads_equal_the_listing_of_every_subset(seed, log_condition, monkeypatch):
    from modelsel_sm.kernels.subsets import search

    # Share the work from the first node on.
    monkeypatch.setattr(search, "_FIRST_SLICE", 300)
    monkeypatch.setattr(search, "_LAST_SLICE", 1000)
    monkeypatch.setattr(search, "_WORK_PER_DOUBLING", (0, 0))
    frame = ill_conditioned(seed, log_condition, 12).assign(
        g=list("abcd") * 10, twin=lambda f: -f.x2
    )
    formula = "y ~ . + x0:g" if seed % 4 == 0 else "y ~ ."
    every = ms.select(formula, frame, ms.BestSubset(nbest="all"), criteria="aic").table
    tables = [
        ms.select(formula, frame, ms.BestSubset(), criteria="aic", n_jobs=jobs).table
        for jobs in (1, 2, 5)
    ]
    # Any QR finds the length of a residual only to about eps times the condition
    # number.
    lengths = every.groupby("complexity").rss.min() ** 0.5
    assert values(tables[0].rss ** 0.5) == close(
        lengths, 1e-9, 1e-15 * 10**log_condition
    )
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], check_exact=True)


@pytest.mark.parametrize("seed", range(4))
def test_more_columns_than_rows(seed):
    frame = (noise(12, 22, seed) > 0.5).astype(float).assign(y=noise(12, 1, seed).y)
    table = ms.select("y ~ .", frame, ms.BestSubset(max_terms=3), criteria="aic").table
    assert values(table.rss) == close(
        best_by_rank(
            brute_force(frame, list(frame.columns[:-1]), True, max_terms=3), 12
        )
    )


@pytest.mark.parametrize(
    "criterion",
    ["aic", "bic", "ebic", "vc_bound", "bic_fixed", "mdl", "neg_log_evidence"],
)
@pytest.mark.parametrize(
    "formula", ["Salary ~ .", "Salary ~ . - Years + cut(Years, 4) + Division:Hits"]
)
def test_pruning_keeps_the_winner(hitters, criterion, formula):
    whole = ms.select(formula, hitters, ms.BestSubset(), criteria=[criterion, "aicc"])
    pruned = ms.select(
        formula,
        hitters,
        ms.BestSubset(prune_by=criterion),
        criteria=[criterion, "aicc"],
    )
    pd.testing.assert_frame_equal(pruned.choices, whole.choices)
    assert len(pruned.table) < len(whole.table)
    assert set(pruned.table.candidate) <= set(whole.table.candidate)


def test_pruning_with_nbest_finds_the_best_few_overall(hitters):
    formula = "Salary ~ . - CAtBat - CHits - CHmRun - Errors - Runs"
    every = ms.select(
        formula, hitters, ms.BestSubset(nbest="all"), criteria="bic"
    ).table
    sel = ms.select(formula, hitters, ms.BestSubset(nbest=5, prune_by="bic"))
    assert list(sel.table.nsmallest(5, "bic").candidate) == list(
        every.nsmallest(5, "bic").candidate
    )
    with pytest.raises(ValueError, match="pruned"):
        sel.best("aic")


def test_pruning_reaches_200_predictors():
    frame = noise(1000, 200).assign(y=lambda f: f.y + f.iloc[:, 5:200:20].sum(axis=1))
    sel = ms.select("y ~ .", frame, ms.BestSubset(prune_by="ebic"))
    assert sel.choices.candidate.item() == " + ".join(frame.columns[5:200:20])


def test_a_time_limit_marks_what_is_not_proved():
    frame = noise(400, 150)
    with pytest.warns(UserWarning, match="max_seconds"):
        sel = ms.select("y ~ .", frame, ms.BestSubset(max_seconds=0.2, exact=True))
    proved = ms.select("y ~ .", frame, ms.BestSubset(max_terms=1))
    assert (sel.table.candidate[1], sel.table.exact[1]) == (
        proved.table.candidate[1],
        True,
    )
    assert not sel.table.exact[75]
    assert sel.table.n_terms.tolist() == list(range(151))


def test_an_interrupt_ends_the_search_and_its_threads():
    ms.select("y ~ .", noise(20, 3), ms.BestSubset())
    before, timer = (
        threading.active_count(),
        threading.Timer(0.5, _thread.interrupt_main),
    )
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ms.select("y ~ .", noise(400, 150), ms.BestSubset(max_seconds=60), n_jobs=2)
    timer.join()
    assert threading.active_count() == before


def test_what_cannot_fit_in_memory_is_refused():
    with pytest.raises(
        ValueError, match=r"40 terms is past the limit of 1,048,576 rows.*max_terms"
    ):
        ms.select("y ~ .", noise(100, 40), ms.BestSubset(nbest="all"))
    with pytest.raises(ValueError, match=r"limit is 2 GB.*max_terms"):
        ms.select("y ~ .", noise(1300, 600), ms.BestSubset(exact=True))


def test_include_brings_in_what_it_needs(d):
    table = ms.select(
        "y ~ x * z + w + g", d, ms.BestSubset(include="z:x", max_terms=4)
    ).table
    assert (table.terms[0], table.n_terms.tolist()) == (("x", "z", "x:z"), [3, 4, 4])
    with pytest.raises(ValueError, match="include names 'zz'"):
        ms.select("y ~ x + z", d, ms.BestSubset(include=["zz"]))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("nbest", [1, "all"])
def test_copies_in_other_units_lose_no_size_and_add_no_rank(seed, nbest):
    """Each copy rounds differently, so their fits agree only to about 1e-8."""
    frame = noise(14, 2, seed).round(1).assign(g=np.resize(list("abcd"), 14))
    copies = {
        f"c{i}": frame.x0 * scale + 100 for i, scale in enumerate([1e-3, 10, 1e-2, 1e3])
    }
    frame = frame.assign(**copies, y=frame.x0 + 1e-3 * frame.y)
    table = ms.select(
        "y ~ . + c0:c1", frame, ms.BestSubset(nbest=nbest), criteria="aic"
    ).table
    clean = frame.assign(c0=frame.x0, c1=frame.x0)
    expected = best_by_rank(
        brute_force(clean, ["x1", "g", "c0", "c1", "c0:c1"], True), 14
    )
    assert list(table.complexity.unique()) == list(expected.index)
    assert values(table.groupby("complexity").rss.min()) == close(expected, 1e-3)
