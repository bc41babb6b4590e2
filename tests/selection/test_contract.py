"""Every structure against every criterion: it works, or says which criteria do."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import modelsel_sm as ms
from tests import datasets
from tests.helpers import assert_same_scores, close, values

RESAMPLING = {"loo", "cv", "holdout", "bootstrap"}
COUNTING = {"vc_bound", "aic_fixed", "bic_fixed", "fpe", "gcv", "cp"}
LIKELIHOOD = {"aic", "bic", "aicc", "mdl", "neg_log_evidence", "robust_bic"}
SMOOTHER = RESAMPLING | COUNTING | {"covariance_penalty"}
SEARCH = {"ebic", "robust_ebic"}
LINEAR = SMOOTHER | LIKELIHOOD | {"dee", "robust_bic_fixed"}
EVERY = LINEAR | SEARCH
STOP = {"stop_distance"}
FOR_CLASSES = RESAMPLING | LIKELIHOOD | {"vc_bound", "covariance_penalty"} | SEARCH
PENALISED = {"aic", "bic", "aicc", "mdl"}
PENALISED_CLASSES = RESAMPLING | PENALISED | {"vc_bound", "covariance_penalty"}

TREE = ms.Estimators({"tree": DecisionTreeRegressor(max_depth=2)})
CASES = {
    "polynomial": ("y", ms.Polynomial("x", 2), LINEAR),
    "trigonometric": ("y", ms.Trigonometric("x", 2), LINEAR),
    "subsets": ("y", ms.BestSubset(), EVERY),
    "nbest": ("y", ms.BestSubset(nbest=2), EVERY - RESAMPLING - {"covariance_penalty"}),
    "stepwise": ("y", ms.Stepwise(), EVERY | STOP),
    "p-values": ("y", ms.Stepwise(p_enter=0.2), EVERY | STOP),
    "knn": ("y", ms.KNN(), SMOOTHER),
    "ridge": ("y", ms.Ridge([0.1, 10]), SMOOTHER | PENALISED),
    "logistic ridge": ("label", ms.Ridge([0.1, 10]), PENALISED_CLASSES),
    "spline": ("y", ms.Spline(), SMOOTHER | PENALISED | {"neg_log_evidence"}),
    "logistic spline": ("label", ms.Spline(), PENALISED_CLASSES | {"neg_log_evidence"}),
    "kernel": ("y", ms.Kernel([0.1, 10]), SMOOTHER | PENALISED),
    "logistic kernel": ("label", ms.Kernel([0.1, 10]), PENALISED_CLASSES),
    "lasso": ("y", ms.Lasso([0.01, 0.5]), SMOOTHER | PENALISED),
    "logistic lasso": ("label", ms.Lasso([0.01, 0.5]), PENALISED_CLASSES),
    "estimators": ("y", TREE, RESAMPLING),
    "compare": ("y", None, LINEAR),
    "two searches": ("y", [ms.BestSubset(), ms.Stepwise("forward")], EVERY),
    "smoothers": ("y", [ms.KNN([3, 5]), ms.Ridge(1), ms.Polynomial("x", 1)], SMOOTHER),
    "with a tree": (
        "y",
        [ms.Polynomial("x", 1), TREE],
        RESAMPLING | {"covariance_penalty"},
    ),
    "logistic polynomial": ("label", ms.Polynomial("x", 1), FOR_CLASSES - SEARCH),
    "logistic subsets": ("label", ms.BestSubset(), FOR_CLASSES),
    "logistic steps": ("label", ms.Stepwise(), FOR_CLASSES | STOP),
    "logistic compare": ("label", None, FOR_CLASSES - SEARCH),
    "negative binomial": ("count", ms.BestSubset(), FOR_CLASSES),
    "quasipoisson": ("count", ms.Polynomial("x", 2), FOR_CLASSES - SEARCH),
    "quasibinomial": ("share", None, FOR_CLASSES - SEARCH),
    "three classes": (
        "kind",
        ms.KNN([3, 5]),
        RESAMPLING | {"vc_bound", "covariance_penalty"},
    ),
    "classifiers": (
        "kind",
        [ms.KNN(3), ms.Estimators({"tree": DecisionTreeClassifier()})],
        RESAMPLING | {"covariance_penalty"},
    ),
}
DATA = datasets.small().assign(
    label=np.resize(list("pqqpq"), 24), kind=np.resize(list("rstt"), 24)
)
DATA = DATA.assign(count=(DATA.y * (1 + DATA.w) ** 2).round(), share=DATA.y / 10)
FAMILIES = {
    "negative binomial": "negative_binomial",
    "quasipoisson": "quasipoisson",
    "quasibinomial": "quasibinomial",
}
WITH_OPTIONS = {
    "dee": ms.DEE(DATA),
    "bootstrap": ms.Bootstrap(4),
    "covariance_penalty": ms.CovariancePenalty(4),
}


def run(case, criteria):
    response, structure, _ = CASES[case]
    if structure is None:
        return ms.compare(
            [f"{response} ~ x + g", f"{response} ~ z"],
            DATA,
            criteria=criteria,
            family=FAMILIES.get(case),
        )
    return ms.select(
        f"{response} ~ x + z + g",
        DATA,
        structure,
        criteria=criteria,
        family=FAMILIES.get(case),
    )


@pytest.mark.parametrize("case", CASES)
def test_what_does_not_work_lists_what_does(case):
    supported = CASES[case][2]
    assert set(run(case, None).choices.criterion) <= supported
    for name in EVERY - supported:
        with pytest.raises(ValueError, match=f"'{name}' needs") as error:
            run(case, name)
        assert (
            set(re.findall(r"'(\w+)'", str(error.value).partition("work:")[2]))
            == supported
        )


@pytest.mark.parametrize("case", CASES)
def test_everything_else_works(case):
    names = sorted(CASES[case][2])
    sel = run(case, [WITH_OPTIONS.get(name, name) for name in names])
    table, tidy, predictions = sel.table, sel.tidy(), sel.predict(DATA)
    assert list(table.columns[-len(names) :]) == list(sel.choices.criterion) == names
    assert list(table.columns[:2]) == ["candidate", "structure"]
    assert table.candidate.is_unique
    assert table.complexity.dropna().round(6).is_monotonic_increasing
    assert np.isfinite(sel.choices.score).all()
    assert values(sel.choices.score) == close(table[names].min())
    assert list(tidy.columns) == [
        "candidate",
        "complexity",
        "criterion",
        "score",
        "se",
        "delta",
        "weight",
        "selected",
    ]
    assert list(tidy.candidate[tidy.selected]) == list(sel.choices.candidate)
    assert list(sel.params.columns) == ["candidate", "term", "estimate"]
    for choice in sel.choices.itertuples():
        assert list(sel.best(choice.criterion).predict(DATA)) == pytest.approx(
            list(predictions[choice.candidate])
        )
        if choice.criterion not in ("covariance_penalty", "stop_distance"):
            average = sel.average(choice.criterion, listed_only=True)
            assert average.weights.sum() == pytest.approx(1)
            assert average.predict(DATA).notna().all()
    assert sel.choices.candidate[0] in str(sel.summary())
    sel.plot().figure.canvas.draw()

    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(sel))))
    assert_same_scores(loaded, sel)
    assert repr(loaded) == repr(sel)
    pd.testing.assert_frame_equal(loaded.tidy(), tidy)
    pd.testing.assert_frame_equal(loaded.predict(DATA), predictions)
    pd.testing.assert_series_equal(
        pickle.loads(pickle.dumps(sel.best())).predict(DATA), sel.best().predict(DATA)
    )
