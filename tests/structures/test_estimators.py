import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import modelsel_sm as ms
from tests import datasets
from tests.helpers import assert_same_scores, close, values

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


@pytest.mark.parametrize("as_numbers", [False, True])
@pytest.mark.parametrize(("loss", "scoring"), [(None, "accuracy"), ("log_loss", "neg_log_loss")])
def test_three_classes_equal_scikit_learn(as_numbers, loss, scoring):
    iris = datasets.load("datasets", "iris")
    if as_numbers:
        iris = iris.assign(Species=iris.Species.factorize()[0] * 5)
    estimators = {"logistic": LogisticRegression(max_iter=500)}
    if loss is None:
        estimators |= {"svm": SVC(), "tree": DecisionTreeClassifier(max_depth=2, random_state=0)}
    sel = ms.select(
        "Species ~ .", iris, ms.Estimators(estimators), criteria=ms.CrossValidation(FOLDS), loss=loss
    )
    x = iris.iloc[:, :4].to_numpy()
    scores = np.array(
        [cross_val_score(e, x, iris.Species, cv=FOLDS, scoring=scoring).mean() for e in estimators.values()]
    )
    assert values(sel.table.cv) == close((loss is None) - scores, 1e-4)
    expected = LogisticRegression(max_iter=500).fit(x, iris.Species)
    assert (
        list(sel.model("logistic").predict(iris))
        == list(sel.predict(iris).logistic)
        == list(expected.predict(x))
    )
    assert values(sel.model("logistic").predict_proba(iris)) == close(expected.predict_proba(x), abs=1e-4)
    assert not hasattr(estimators["logistic"], "coef_")


def test_classifiers_of_every_kind_share_a_table():
    pima = datasets.load("MASS", "Pima.tr")
    svm = ms.Estimators({"svm": make_pipeline(StandardScaler(), SVC())})
    sel = ms.select("type ~ .", pima, [ms.BestSubset(), ms.KNN([5, 15]), svm])
    assert list(sel.choices.criterion) == ["cv"]
    assert "Loss: zero_one. The event is 'Yes'" in repr(sel)
    assert sel.table.cv[0] == pytest.approx((pima.type == "Yes").mean())
    assert set(sel.predict(pima).to_numpy().ravel()) == {"No", "Yes"}
    with pytest.raises(ValueError, match="gives no probabilities"):
        sel.model("svm").predict_proba(pima)
    with pytest.raises(ValueError, match="'svm' cannot give"):
        ms.select("type ~ .", pima, svm, loss="log_loss")


def test_weights_and_factors_reach_the_estimator(d):
    pipe = ms.Estimators({"line": make_pipeline(StandardScaler(), LinearRegression())})
    ours, theirs = (
        ms.compare(["y ~ x + g"], d, weights="x", criteria="cv"),
        ms.select("y ~ x + g", d, pipe, weights="x"),
    )
    assert values(theirs.table[["rss", "cv"]]) == close(ours.table[["rss", "cv"]])
    with pytest.raises(ValueError, match="takes no sample_weight"):
        ms.select("y ~ x", d, ms.Estimators({"knn": KNeighborsRegressor()}), weights="x")


def test_random_estimators_repeat(d):
    forest = ms.Estimators({"forest": RandomForestRegressor(3)})
    assert_same_scores(ms.select("y ~ .", d, forest), ms.select("y ~ .", d, forest))


def test_a_given_vc_dimension_makes_the_bound_work(d):
    line = ms.Estimators({"line": LinearRegression()}, vc_dim={"line": 4})
    assert ms.select("y ~ x + g", d, line, criteria="vc_bound").table.vc_bound.item() == pytest.approx(
        0.513183, abs=1e-6
    )
