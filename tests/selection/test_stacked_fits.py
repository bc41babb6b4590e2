"""GLMs that are fitted in stacks, against the careful solver's fit of each."""

import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import modelsel_sm as ms
from modelsel_sm.paths import all_subsets
from tests import datasets
from tests.helpers import close, noise, values

_SALARY = ("ISLR", "Hitters", "Salary ~ CHits + Years + Walks + Division + Errors")
_ESOPH = ("datasets", "esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp")
_DAYS = ("MASS", "quine", "Days ~ Eth + Sex + Age * Lrn")
_TIES = ("carData", "Ornstein", "interlocks ~ assets * nation + sector")
CASES = {
    "gamma, inverse link": (*_SALARY, {"family": families.Gamma()}, 0),
    "tweedie": (*_TIES, {"family": families.Tweedie(var_power=1.5)}, 0),
    "trials": (*_ESOPH, {"family": "quasibinomial"}, 0),
    "cloglog": (*_ESOPH, {"family": families.Binomial(links.CLogLog())}, 0),
    "weighted counts with an offset": (
        *_TIES[:2],
        _TIES[2] + " + offset(log(assets) / 2)",
        {"family": "negative_binomial", "weights": np.arange(248) % 3 + 1},
        0,
    ),
    "no intercept": (
        *_SALARY[:2],
        "Years ~ 0 + CHits + Walks + Errors",
        {"family": "poisson"},
        0,
    ),
    "an empty cell": (*_DAYS, {"family": "poisson"}, 4),
    "separation": (
        "datasets",
        "mtcars",
        "am ~ wt + qsec + hp + vs",
        {"family": "binomial"},
        4,
    ),
    "no overdispersion": (
        "datasets",
        "mtcars",
        "carb ~ hp + qsec + drat",
        {"family": "negative_binomial"},
        None,
    ),
}
"""The last of each is how many subsets the stacks should leave unsettled."""


@pytest.mark.filterwarnings("ignore:Some models have aliased", "ignore:Models with")
@pytest.mark.parametrize("name", CASES)
def test_stacks_agree_with_single_fits(name, monkeypatch):
    *source, formula, options, unsettled = CASES[name]
    data = datasets.load(*source).dropna()
    monkeypatch.setattr(all_subsets, "_LEAST_STACKED", -1000)
    sel = ms.select(formula, data, ms.BestSubset(), criteria="aic", **options)
    stacked = sel.average()
    assert unsettled in (None, sel.path.unlisted._stacked.unsettled)

    every = ms.select(formula, data, ms.BestSubset(nbest="all"), **options)
    singly = every.average("aic", listed_only=True)
    for average in (stacked, pickle.loads(pickle.dumps(stacked))):
        assert values(average.summary().table) == close(singly.summary().table, 1e-5)
    ours = stacked.get_prediction(data).summary_frame()
    assert values(ours) == close(singly.get_prediction(data).summary_frame(), 1e-5)


def test_thirteen_terms_are_exact_by_default_in_any_units_and_order():
    frame = noise(200, 13)
    frame["y"] = (frame.x0 + frame.x1 / 3 + 2 * frame.y > 0).astype(int)
    other = frame[::-1].assign(x1=1e6 * frame.x1 + 1e9)
    first, second = (
        ms.select("y ~ .", data, ms.BestSubset(), family="binomial").average("aic")
        for data in (frame, other)
    )
    assert not first.weights_se.any()
    units = pd.Series(1.0, first.params.index).mask(lambda s: s.index == "x1", 1e6)
    assert values(second.params * units)[1:] == close(first.params[1:], 1e-6)
    assert values(second.bse * units)[1:] == close(first.bse[1:], 1e-6)
