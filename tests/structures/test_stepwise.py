import itertools

import numpy as np
import pandas as pd
import pytest

import modelsel_sm as ms
from tests import datasets
from tests.datasets import r_numbers, r_words
from tests.helpers import assert_formulas_refit, close, noise, values
from tests.structures.brute_force import fit_by_svd


@pytest.mark.parametrize(
    ("name", "source", "formula", "structure"),
    [
        ("both", "Hitters", "Salary ~ .", ms.Stepwise()),
        ("backward", "Hitters", "Salary ~ .", ms.Stepwise("backward")),
        ("forward", "Hitters", "Salary ~ .", ms.Stepwise("forward")),
        ("from null", "Hitters", "Salary ~ .", ms.Stepwise(start="Salary ~ 1")),
        ("bic", "Hitters", "Salary ~ .", ms.Stepwise(criterion="bic")),
        (
            "interactions",
            "Carseats",
            "Sales ~ (Price + Income + Advertising + ShelveLoc + US)^2",
            ms.Stepwise(),
        ),
    ],
)
def test_the_steps_follow_step_aic(name, source, formula, structure):
    data = datasets.load("ISLR", source)
    sel = ms.select(formula, data, structure)
    table, steps = sel.table, r_numbers(f"step {name}")
    assert set(table.terms[table.stop].item()) == set(r_words(f"step terms {name}"))
    assert all(np.isclose(table.rss, rss, rtol=1e-10).any() for rss in steps)
    assert len(table) == (len(steps) if structure.direction == "both" else 20)
    assert_formulas_refit(sel, data)


def test_logistic_steps_follow_step_aic():
    formula = "low ~ age + lwt + factor(race) + smoke + ptl + ht + ui + ftv"
    table = ms.select(
        formula, datasets.load("MASS", "birthwt"), ms.Stepwise(), family="binomial"
    ).table
    assert values(table.deviance[::-1]) == close(r_numbers("step logistic"))
    assert list(table.terms[table.stop].item()) == r_words("step terms logistic")


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_one_way_runs_to_the_end_as_in_leaps(hitters, direction):
    table = ms.select("Salary ~ .", hitters, ms.Stepwise(direction)).table
    assert values(table.rss[1:]) == close(r_numbers(f"hitters {direction}"), 1e-10)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_include_max_terms_and_aliasing(d, direction):
    d["x2"] = 2 * d.x
    sel = ms.select("y ~ .", d, ms.Stepwise(direction, include="w", max_terms=3))
    assert sel.table.terms[sel.table.stop].item() == ("x", "w", "g")
    assert all(
        "w" in terms and "x2" not in terms and len(terms) <= 3
        for terms in sel.table.terms
    )


def test_more_columns_than_rows():
    frame = noise(25, 40).assign(y=lambda f: 0.3 * f.y + f.x7)
    assert (
        ms.select("y ~ .", frame, ms.Stepwise("forward")).table.complexity.max() == 24
    )
    assert list(ms.select("y ~ .", frame, ms.Stepwise()).best().params.index) == [
        "Intercept",
        "x7",
    ]
    with pytest.raises(ValueError, match="direction='forward'"):
        ms.select("y ~ .", frame, ms.Stepwise("backward"))


def test_forward_goes_on_where_its_criterion_is_infinite():
    frame = noise(14, 12)
    by_bound, by_aic = (
        ms.select("y ~ .", frame, ms.Stepwise("forward", c)).table
        for c in ("vc_bound", "aic")
    )
    assert list(by_bound.candidate) == list(by_aic.candidate)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rows", [14, 60])
def test_forward_steps_among_nearly_and_exactly_aliased_columns(seed, rows):
    """Each step is the best by SVD, and no column that adds nothing enters."""
    rng = np.random.default_rng(seed)
    x = 1e-3 * rng.standard_normal((rows, 16)).cumsum(axis=1) + rng.random((rows, 1))
    x = np.c_[x, 1e3 * (x[:, 3] - x[:, 4]), x[:, 0] + 5, np.ones(rows)]
    y = 100 * (x[:, 3] - x[:, 9]) + x[:, 0] + 0.01 * rng.standard_normal(rows)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    table = ms.select("y ~ .", frame, ms.Stepwise("forward"), criteria="aic").table
    assert table.complexity.tolist() == list(range(1, min(rows - 1, 17) + 1))
    for before, after in itertools.pairwise(table.itertuples()):
        exog = np.c_[np.ones(rows), frame[list(before.terms)]]
        fits = [fit_by_svd(np.c_[exog, column], y) for column in x.T]
        assert after.rss == pytest.approx(min(rss for _, rss in fits), rel=1e-6)
