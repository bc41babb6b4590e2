"""``loss="auc"``, against scikit-learn and against counting pairs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import modelsel_sm as ms
from tests import datasets
from tests.helpers import close, noise, values

BIRTHS = datasets.load("MASS", "birthwt")
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
FORMULA = "low ~ age + lwt + smoke + ht"


@pytest.mark.parametrize("columns", [["age", "lwt", "ht"], ["smoke", "ui"]])
def test_cv_equals_scikit_learn(columns):
    formula = f"low ~ {' + '.join(columns)}"
    folds = ms.CrossValidation(FOLDS)
    row = ms.compare([formula], BIRTHS, loss="auc", criteria=folds).tidy().iloc[0]
    logistic = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
    areas = cross_val_score(
        logistic, BIRTHS[columns], BIRTHS.low, cv=FOLDS, scoring="roc_auc"
    )
    assert (row.score, row.se) == close([1 - areas.mean(), areas.std(ddof=1) / 5**0.5])


def test_many_classes_are_each_set_against_the_rest():
    bayes = ms.Estimators({"bayes": GaussianNB()})
    folds = ms.CrossValidation(FOLDS)
    sel = ms.select("race ~ age + lwt", BIRTHS, bayes, loss="auc", criteria=folds)
    x = BIRTHS[["age", "lwt"]]
    areas = cross_val_score(
        GaussianNB(), x, BIRTHS.race, cv=FOLDS, scoring="roc_auc_ovr"
    )
    assert sel.table.cv.item() == close(1 - areas.mean())


@pytest.mark.parametrize(
    "structure",
    [ms.BestSubset(), ms.Lasso([0.01, 9]), ms.Ridge([1]), ms.KNN([9]), ms.Spline()],
    ids=repr,
)
def test_weighted_training_and_held_out_areas(structure):
    options = {"loss": "auc", "weights": "age", "family": "binomial"}
    halves = KFold(2, shuffle=True, random_state=0)
    criteria = ms.CrossValidation(halves)
    sel = ms.select(FORMULA, BIRTHS, structure, criteria=criteria, **options)

    def losses(path, rows):
        shares = path.predict(path.read(rows))
        return [
            1 - roc_auc_score(rows.low, p, sample_weight=rows.age) for p in shares.T
        ]

    assert values(sel.table.empirical_risk) == close(
        losses(sel.path, BIRTHS), abs=1e-12
    )
    held_out = [
        losses(sel.path.refit(train), BIRTHS.iloc[test])
        for train, test in halves.split(BIRTHS)
    ]
    assert values(sel.table.cv) == close(np.mean(held_out, axis=0))


@pytest.mark.parametrize("structure", [ms.Ridge(np.geomspace(1, 9, 60)), ms.KNN([7])])
def test_rows_are_ranked_across_blocks(structure, monkeypatch):
    options = {"loss": "auc", "criteria": ms.CrossValidation(2)}
    whole = ms.select(FORMULA, BIRTHS, structure, **options).table
    monkeypatch.setattr(
        "modelsel_sm.core.path.blocks_of",
        lambda path, rows: [slice(i, i + 20) for i in range(0, len(rows), 20)],
    )
    pd.testing.assert_frame_equal(
        ms.select(FORMULA, BIRTHS, structure, **options).table, whole
    )


def test_a_holdout_has_delongs_standard_error():
    train, test = BIRTHS[::2], BIRTHS[1::2]
    holdout = ms.Holdout(data=test)
    row = ms.compare([FORMULA], train, loss="auc", criteria=holdout).tidy().iloc[0]
    shares = values(smf.logit(FORMULA, train).fit(disp=0).predict(test))
    pairs = (1 + np.sign(shares[test.low == 1, None] - shares[test.low == 0])) / 2
    variance = sum(pairs.mean(1 - a).var(ddof=1) / pairs.shape[a] for a in (0, 1))
    assert row.score == close(1 - pairs.mean())
    # DeLong corrects each class's variance by its own count, and not by the total.
    assert row.se == close(variance**0.5, rel=0.015)


def test_trials_count_as_their_single_rows():
    cells = BIRTHS.groupby(["race", "smoke"], as_index=False).low.agg(["sum", "size"])
    formula = "cbind(sum, size - sum) ~ race + smoke"
    sel = ms.compare([formula], cells, loss="auc", criteria="aic")
    fitted = smf.logit("low ~ race + smoke", BIRTHS).fit(disp=0).predict()
    expected = 1 - roc_auc_score(BIRTHS.low, fitted.round(12))
    assert sel.table.empirical_risk.item() == close(expected)


def test_no_criterion_is_biased_for_or_against_a_model_that_knows_nothing():
    frame = noise(120, 12).assign(y=np.arange(120) % 3 == 0)
    criteria = [
        ms.CrossValidation(stratify=False),
        "holdout",
        ms.Bootstrap(20),
        ms.CovariancePenalty(20),
    ]
    table = ms.compare(["y ~ 1", "y ~ ."], frame, loss="auc", criteria=criteria).table
    null, full = table.itertuples()
    names = ["cv", "holdout", "bootstrap", "covariance_penalty"]
    assert values(table.loc[0, names]) == close([0.5] * 4)
    assert full.empirical_risk < 0.35 < 0.4 < min(full.cv, full.bootstrap)
    assert full.covariance_penalty > full.empirical_risk + 0.05
    assert null.empirical_risk == close(0.5)


def test_folds_that_lack_a_class_are_passed_over():
    rare = noise(60, 2).assign(y=np.arange(60) % 17 == 0)
    folds = KFold(6)
    bayes = ms.Estimators({"bayes": GaussianNB()})
    areas = [
        roc_auc_score(
            rare.y[test],
            GaussianNB()
            .fit(rare.iloc[train, :2], rare.y[train])
            .predict_proba(rare.iloc[test, :2])[:, 1],
        )
        for train, test in folds.split(rare)
        if rare.y[test].any()
    ]
    assert len(areas) == 4
    sel = ms.select(
        "y ~ .", rare, bayes, loss="auc", criteria=ms.CrossValidation(folds)
    )
    assert sel.table.cv.item() == close(1 - np.mean(areas))
    study = ms.assess("y ~ .", rare, bayes, loss="auc", cv=folds)
    assert study.summary()["mean"].item() == close(1 - np.mean(areas))
    assert study.metrics().value[0] == close(np.mean(areas))
    curve = ms.learning_curve("y ~ .", rare, bayes, loss="auc", cv=folds, sizes=[1.0])
    assert curve.table.se.item() == close(np.std(areas, ddof=1) / 2)


@pytest.mark.parametrize(
    "structure", [ms.BestSubset(), ms.Stepwise(), ms.Polynomial("lwt", 2), ms.Ridge()]
)
def test_cv_leads_and_the_likelihood_criteria_are_unchanged(structure):
    sel = ms.select(FORMULA, BIRTHS, structure, loss="auc")
    assert [name for name in sel.choices.criterion if name != "ebic"] == [
        "cv",
        "bic",
        "aic",
    ]
    usual = ms.select(FORMULA, BIRTHS, structure, family="binomial", criteria="aic")
    assert values(sel.table.aic) == close(usual.table.aic)
    loaded = pickle.loads(pickle.dumps(sel))
    assert values(loaded.path.empirical_risk) == close(sel.table.empirical_risk)


def test_stacking_is_by_squared_error():
    by_auc, by_brier = (
        ms.select(
            FORMULA, BIRTHS, ms.Stepwise(), family="binomial", loss=loss, criteria="cv"
        ).average()
        for loss in ("auc", "squared")
    )
    assert values(by_auc.weights) == close(by_brier.weights, abs=1e-9)


def test_a_simulated_risk_is_the_chance_of_a_misranked_pair():
    problem = ms.Problem(lambda x: x[:, 0], bounds=[(0, 1)], nobs=200, ntest=4000)
    study = ms.simulate(problem, ms.AsWritten(), loss="auc", criteria="aic", runs=3)
    # Events have the density 2x and the others 2(1 − x), which gives an AUC of 5/6.
    assert values(study.table.risk) == close([1 / 6] * 6, abs=0.01)
    with pytest.raises(ValueError, match="no bias and variance"):
        ms.bias_variance(problem, ms.KNN(), loss="auc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criteria": "loo"}, "any but 'auc'.* These criteria work: .*'cv'"),
        ({"criteria": "vc_bound"}, "any but 'auc'"),
        ({"criteria": ms.CrossValidation(189)}, "never holds out both"),
        ({"criteria": ms.CrossValidation(groups="low")}, "never holds out both"),
        ({"criteria": ms.Holdout(0.001)}, "never holds out both"),
        ({"criteria": ms.Holdout(data=BIRTHS[:9])}, "Holdout's data has only one"),
        ({"family": "poisson"}, "needs a response of classes"),
        ({"data": BIRTHS[:9]}, "only one"),
        ({"structure": ms.Estimators({"svm": SVC()})}, "needs probabilities"),
    ],
)
def test_refusals(options, message):
    options = {"data": BIRTHS, "structure": ms.AsWritten(), **options}
    with pytest.raises(ValueError, match=message):
        ms.select("low ~ lwt", loss="auc", **options)
