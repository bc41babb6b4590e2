import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.special import softmax

import modelsel_sm as ms
from modelsel_sm.kernels.subsets import sums
from modelsel_sm.paths import all_subsets
from tests import datasets
from tests.helpers import close, noise, values

FORMULA = "y ~ M + Ed + Po1 + Po2 + NW + U1 + U2 + GDP + I(Ineq + Prob) + Time"


@pytest.fixture(scope="module")
def crime():
    return datasets.load("MASS", "UScrime")


def test_a_prior_orders_by_weight_while_a_walk_discards_light_subsets(
    crime, monkeypatch
):
    every = ms.select(FORMULA, crime, ms.BestSubset("M", nbest="all"), criteria="bic")
    table = every.table.set_index("candidate")
    table["weight"] = softmax(np.log(0.2 / 0.8) * table.n_terms - table.bic / 2)
    table = table.sort_values("weight", ascending=False)
    expected = table[table.weight.cumsum() - table.weight < 0.9]

    monkeypatch.setattr(sums, "_MOST_CELLS", 1)
    monkeypatch.setattr(all_subsets, "MOST_IN_SET", len(expected))
    sel = ms.select(FORMULA, crime, ms.BestSubset("M"))
    found = sel.confidence_set("bic", 0.9, prior=0.2)
    assert found.candidate.tolist() == expected.index.tolist()
    assert found.formula.tolist() == expected.formula.tolist()
    assert values(found.weight) == close(expected.weight)
    assert values(found.delta) == close(expected.bic - expected.bic.min(), abs=1e-9)
    with pytest.raises(ValueError, match=f"more than the limit of {len(expected)} "):
        sel.confidence_set("bic", 0.95, prior=0.2)


def test_any_model_of_the_set_is_fitted_on_the_same_rows(crime):
    gappy = crime.assign(Time=crime.Time.mask(crime.index < 3))
    sel = ms.select(FORMULA, gappy, ms.BestSubset(), criteria="aic")
    sel = pickle.loads(pickle.dumps(sel))
    found = sel.confidence_set(level=0.5)
    unlisted = found[~found.candidate.isin(sel.table.candidate)]
    assert unlisted.candidate.str.contains("Ineq + Prob", regex=False).any()
    for row in unlisted.head(10).itertuples():
        expected = smf.ols(row.formula, gappy.dropna()).fit()
        assert row.aic == pytest.approx(expected.aic)
        assert values(sel.model(row.candidate).params) == close(expected.params, 1e-7)


@pytest.mark.parametrize("label", ["Ed", "M + Ed:Po1", "M + Ed + Po1 + U1", "M + Eds"])
def test_a_subset_that_is_not_admissible_is_no_candidate(crime, label):
    sel = ms.select("y ~ M + Ed * Po1 + U1", crime, ms.BestSubset("M", max_terms=3))
    with pytest.raises(ValueError, match="is not a candidate"):
        sel.model(label)


def test_a_set_of_written_models(crime):
    formulas = ["y ~ Po1", "y ~ Po1 + Ineq", "y ~ Po1 + Ineq + U1", "y ~ Po1 + M"]
    weights = softmax([-smf.ols(one, crime).fit().aic / 2 for one in formulas])
    found = ms.compare(formulas, crime).confidence_set("aic", 0.9)
    heaviest = np.argsort(-weights)[:3]
    assert weights[heaviest[:2]].sum() < 0.9 < weights[heaviest].sum()
    assert found.candidate.tolist() == [formulas[i] for i in heaviest]
    assert values(found.weight) == close(weights[heaviest])


def test_what_has_no_confidence_set_is_refused(crime):
    stepwise = ms.select(FORMULA, crime, ms.Stepwise(), criteria="aic")
    with pytest.raises(ValueError, match="listed_only=True"):
        stepwise.confidence_set()
    assert stepwise.confidence_set(listed_only=True).cumulative_weight.max() >= 0.95
    with pytest.raises(ValueError, match="level=95 must be between 0 and 1"):
        stepwise.confidence_set(level=95)
    with pytest.raises(ValueError, match="come from stacking"):
        ms.compare(["y ~ M", "y ~ Ed"], crime).confidence_set("loo")
    wide = ms.select("y ~ .", noise(200, 30), ms.BestSubset(prune_by="bic"))
    with pytest.raises(ValueError, match="30 terms give too many"):
        wide.confidence_set()
