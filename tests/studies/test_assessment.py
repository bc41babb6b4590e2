import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

import modelsel_sm as ms
from tests import datasets
from tests.helpers import close, noise, values


@pytest.mark.parametrize(
    "structure",
    [ms.BestSubset(), ms.Polynomial("weight"), [ms.KNN(), ms.Ridge()]],
    ids=repr,
)
def test_assess_equals_selecting_by_hand_in_each_fold(auto, structure):
    formula, folds = (
        "mpg ~ weight + ns(year, df=2) + acceleration",
        KFold(3, shuffle=True, random_state=0),
    )
    criteria = ["vc_bound", ms.CrossValidation(KFold(4))]
    table = ms.assess(formula, auto, structure, criteria=criteria, cv=folds).table
    for run, (train, test) in enumerate(folds.split(auto)):
        sel = ms.select(formula, auto.iloc[train], structure, criteria=criteria)
        risks = [
            np.mean((sel.best(c).predict(auto.iloc[test]) - auto.mpg[test]) ** 2)
            for c in ("vc_bound", "cv")
        ]
        assert values(table.risk[table.run == run]) == close(risks)
        assert list(table.candidate[table.run == run]) == list(sel.choices.candidate)


def test_assess_is_not_fooled_by_a_wide_search():
    frame = noise(40, 25)
    means = (
        ms.assess("y ~ .", frame, ms.Stepwise("forward"), criteria=["aic", "cv"])
        .summary()
        .set_index("criterion")["mean"]
    )
    assert means["aic"] > 1.3 * means["cv"] > frame.y.var()


def test_a_fold_cuts_short_a_range_that_it_cannot_support(d):
    d["dose"] = [*np.arange(23) % 3, 9]
    assert np.isfinite(
        ms.assess(
            "y ~ dose", d, [ms.Polynomial(max_degree=3), ms.KNN([2, 24])], cv=4
        ).table.risk
    ).all()


def test_inner_folds_keep_the_outer_groups():
    rng = np.random.default_rng(0)
    frame = noise(30, 2).loc[np.arange(30).repeat(6)].assign(person=lambda f: f.index)
    frame["x0"] += 0.001 * rng.normal(size=180)
    study = ms.assess(
        "y ~ x0 + x1",
        frame,
        [ms.KNN(3), ms.Polynomial("x0", 0)],
        cv=ms.CrossValidation(5, groups="person"),
    )
    # Ungrouped inner folds would find each row's twins, and always pick the neighbours.
    assert (study.table.query("criterion == 'cv'").candidate == "k=3").mean() < 0.5


def test_a_learning_curve_ends_at_the_cv_score(auto):
    folds = KFold(8, shuffle=True, random_state=0)
    curve = ms.learning_curve("mpg ~ weight + year", auto, cv=folds)
    table = curve.table
    expected = -cross_val_score(
        LinearRegression(),
        auto[["weight", "year"]],
        auto.mpg,
        cv=folds,
        scoring="neg_mean_squared_error",
    )
    assert list(table.columns) == [
        "nobs",
        "criterion",
        "complexity",
        "training_error",
        "test_error",
        "se",
    ]
    assert values(table.iloc[-1][["nobs", "test_error", "se"]]) == close(
        [343, expected.mean(), expected.std(ddof=1) / 8**0.5]
    )
    assert table.test_error.iloc[0] > table.test_error.iloc[-1]
    curve.plot().figure.canvas.draw()


def test_classifiers_are_assessed_by_their_error_rate():
    pima = datasets.load("MASS", "Pima.tr")
    always_no = ms.assess("type ~ glu", pima, ms.KNN(200)).summary()["mean"].item()
    assert always_no == pytest.approx((pima.type == "Yes").mean())
    curve = ms.learning_curve(
        "type ~ glu + bmi", pima, ms.KNN(), sizes=[0.2, 1.0], cv=4
    )
    assert curve.table.nobs.tolist() == [30, 150]
    assert curve.table.test_error.iloc[-1] < always_no


@pytest.mark.parametrize("study", [ms.assess, ms.learning_curve])
@pytest.mark.parametrize(
    "structure", [ms.Polynomial(), ms.KNN(), ms.Stepwise(), ms.Ridge()], ids=repr
)
def test_a_fold_needs_two_training_rows(study, structure):
    for rows, folds in ((2, 10), (3, 2)):
        with pytest.raises(
            ValueError, match=f"cv={folds} leaves a fold only one of the {rows} usable"
        ):
            study("y ~ x0", noise(rows, 1), structure, cv=folds)
    assert len(study("y ~ x0", noise(3, 1), structure, criteria=["cv", "loo"]).table)
