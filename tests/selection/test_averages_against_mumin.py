"""Averages, their errors and confidence sets, against MuMIn's on the same data."""

import json

import numpy as np
import pytest

import modelsel_sm as ms
from modelsel_sm.paths import all_subsets
from tests.helpers import close, values
from tests.reference.averaging import ANSWERS, CASES, NEW_ROWS, key_of

MUMIN = json.loads(ANSWERS.read_text())
BY_ARRAYS = [(name, "in arrays") for name in CASES]
BY_OTHER_ROUTES = [
    ("weighted least squares", "one by one"),
    ("weighted least squares", "listed"),
    ("quasipoisson", "one by one"),
    ("quasipoisson", "listed"),
    ("negative binomial", "one by one"),
    ("poisson with an offset", "one by one"),
    ("gamma", "one by one"),
    ("binomial", "listed"),
    ("quasipoisson", "compare"),
]


def selected(case, route, monkeypatch):
    if route == "in arrays":
        monkeypatch.setattr(all_subsets, "_LEAST_STACKED", 0)
    else:
        monkeypatch.setattr(all_subsets, "MOST_STACKED", 0)
        monkeypatch.setattr(all_subsets, "_MOST_OPERATIONS", 0)
    nbest = "all" if route in ("listed", "compare") else 1
    search = ms.BestSubset(nbest=nbest, **case.constraints)
    options = {"criteria": "aicc", **case.options}
    sel = ms.select(case.formula, case.data(), search, **options)
    if route == "compare":
        return ms.compare(sel.table.formula.tolist(), case.data(), **options)
    return sel


def expected(name, kind, keys):
    answers = MUMIN[name][kind]
    assert sorted(map(key_of, keys)) == sorted(answers)
    return np.array([answers[key_of(key)] for key in keys])


@pytest.mark.parametrize(("name", "route"), [*BY_ARRAYS, *BY_OTHER_ROUTES])
def test_an_average_is_mumins(name, route, monkeypatch):
    sel = selected(CASES[name], route, monkeypatch)
    options = {"listed_only": route == "listed"}
    average = sel.average(**options)

    table = average.summary().table
    theirs = expected(name, "coefficients", table.index)
    ours = np.column_stack(
        [
            average.params,
            average.bse,
            table.adjusted_se,
            average.conf_int(),
            average.conf_int(alpha=0.2),
            average.conditional_params,
        ]
    )
    errors = theirs[:, [1]]
    assert ours / errors == close(theirs / errors, rel=2e-6, abs=2e-6)
    assert values(table.drop(columns="weight")) == close(ours[:, [0, 1, 2, 3, 4, 7]])

    inclusion = sel.inclusion(**options)
    weights = expected(name, "terms", inclusion.term)[:, 0]
    assert values(inclusion.probability) == close(weights, 1e-6)
    first_columns = table.weight.groupby(
        table.index.str.replace(r"\[.*?]", "", regex=True)
    )
    assert values(first_columns.min()[inclusion.term]) == close(weights, 1e-6)

    frame = average.get_prediction(CASES[name].data()[NEW_ROWS]).summary_frame()
    predictions = list(MUMIN[name]["predictions"].values())
    assert values(frame[["mean", "mean_se"]]) == close(predictions, 2e-6)


@pytest.mark.parametrize(("name", "route"), [*BY_ARRAYS, *BY_OTHER_ROUTES[:4]])
def test_a_confidence_set_is_the_top_of_mumins_table(name, route, monkeypatch):
    sel = selected(CASES[name], route, monkeypatch)
    table = sel.confidence_set(level=0.99, listed_only=route == "listed")
    theirs = MUMIN[name]["models"]
    assert list(map(key_of, table.candidate)) == list(theirs)
    delta, weights = np.transpose(list(theirs.values()))
    assert values(table.delta) == close(delta, abs=1e-6)
    assert values(table.weight) == close(weights, 1e-6)
    assert values(table.cumulative_weight) == close(weights.cumsum(), 1e-6)
