import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelsel_sm as ms
from modelsel_sm.kernels.subsets import space
from tests.helpers import close, noise, values
from tests.structures.brute_force import best_by_rank, brute_force, messy_problem


def with_factors(rows, columns, levels):
    frame = noise(rows, columns)
    rng = np.random.default_rng(1)
    for number, count in enumerate(levels):
        codes = rng.permutation(np.arange(rows) % count)
        frame[f"g{number}"] = pd.Categorical(codes)
        frame["y"] += rng.normal(size=count)[codes]
    return frame


def search_and_peak(formula, frame):
    ms.select("y ~ x0", frame, ms.BestSubset())  # compile first
    tracemalloc.start()
    table = ms.select(formula, frame, ms.BestSubset(), criteria="aic").table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return table, peak


def test_600_levels_equal_regression_within_the_levels():
    frame = with_factors(1500, 2, [600])
    table, peak = search_and_peak("y ~ x0 + g0 + x1", frame)
    numbers = frame[["x0", "x1", "y"]]
    within = numbers - numbers.groupby(frame.g0, observed=True).transform("mean")
    expected = best_by_rank(brute_force(within, ["x0", "x1"], False), 1500)
    assert list(table.complexity) == [1, 2, 3, 600, 601, 602]
    assert values(table.rss[3:]) == close(expected)
    assert peak < 2**27


def test_memory_follows_the_terms_and_not_their_columns():
    frame = with_factors(1200, 1, [60] * 9)
    table, peak = search_and_peak("y ~ .", frame)
    alone = [
        brute_force(frame, [f"g{number}"], True)[(f"g{number}",)][1]
        for number in range(9)
    ]
    assert table.rss[table.complexity == 60].item() == pytest.approx(min(alone))
    assert peak < 2**28


@pytest.mark.parametrize("include", [[], ["g0"]])
def test_nested_factors_and_their_covariates_equal_brute_force(include):
    frame = with_factors(500, 2, [140, 66])
    codes = frame.g0.astype(int)
    frame["region"] = pd.Categorical(codes // 2)
    frame["altitude"] = 1000 + np.sin(codes)
    terms = ["x0", "altitude", "g0", "region", "g1"]
    sel = ms.select(
        "y ~ " + " + ".join(terms), frame, ms.BestSubset(include), criteria="aic"
    )
    expected = best_by_rank(brute_force(frame, terms, True, include=include), 500)
    assert list(sel.table.complexity) == list(expected.index)
    assert values(sel.table.rss) == close(expected)


@settings(max_examples=120)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 3]),
    st.sampled_from([{}, {"nbest": 3}, {"prune_by": "bic"}, {"nbest": "all"}]),
    st.sampled_from([99, 2, 3]),
    st.booleans(),
    st.booleans(),
)
def test_deciding_terms_first_changes_nothing(
    seed, wide, options, max_terms, hierarchy, intercept
):
    frame, terms, _ = messy_problem(seed)
    formula = f"y ~ {int(intercept)} + {' + '.join(terms)}"
    structure = ms.BestSubset(max_terms=max_terms, hierarchy=hierarchy, **options)
    expected = ms.select(formula, frame, structure, criteria="bic")
    with mock.patch.object(space, "WIDE", wide):
        sel = ms.select(formula, frame, structure, criteria="bic")
    assert sel.choices.score.item() == pytest.approx(
        expected.choices.score.item(), abs=1e-5
    )
    if "prune_by" not in options:
        assert list(sel.table.complexity) == list(expected.table.complexity)
        assert values(sel.table.rss) == close(expected.table.rss, 1e-6, 1e-10)


def test_a_time_limit_marks_the_sizes_of_every_case():
    frame = with_factors(700, 120, [200])
    with pytest.warns(UserWarning, match="max_seconds"):
        table = ms.select(
            "y ~ .", frame, ms.BestSubset(max_seconds=0.3), criteria="aic"
        ).table
    has_factor = table.complexity >= 200
    # Both cases are far too large to finish, and only their smallest size is certain.
    for rows in (table[has_factor], table[~has_factor]):
        assert rows.exact.iloc[0]
        assert not rows.exact.all()
