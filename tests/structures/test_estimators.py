import pickle

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
)
from sklearn.ensemble import (
    AdaBoostRegressor,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import modelsel_sm as ms
from tests import datasets
from tests.helpers import assert_same_scores, close, noise, values

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


@pytest.mark.parametrize("as_numbers", [False, True])
@pytest.mark.parametrize(
    ("loss", "scoring"), [(None, "accuracy"), ("log_loss", "neg_log_loss")]
)
def test_three_classes_equal_scikit_learn(as_numbers, loss, scoring):
    iris = datasets.load("datasets", "iris")
    if as_numbers:
        iris = iris.assign(Species=iris.Species.factorize()[0] * 5)
    estimators = {"logistic": LogisticRegression(max_iter=500)}
    if loss is None:
        estimators |= {
            "svm": SVC(),
            "tree": DecisionTreeClassifier(max_depth=2, random_state=0),
        }
    sel = ms.select(
        "Species ~ .",
        iris,
        ms.Estimators(estimators),
        criteria=ms.CrossValidation(FOLDS),
        loss=loss,
    )
    x = iris.iloc[:, :4].to_numpy()
    scores = np.array(
        [
            cross_val_score(e, x, iris.Species, cv=FOLDS, scoring=scoring).mean()
            for e in estimators.values()
        ]
    )
    assert values(sel.table.cv) == close((loss is None) - scores, 1e-4)
    expected = LogisticRegression(max_iter=500).fit(x, iris.Species)
    assert (
        list(sel.model("logistic").predict(iris))
        == list(sel.predict(iris).logistic)
        == list(expected.predict(x))
    )
    assert values(sel.model("logistic").predict_proba(iris)) == close(
        expected.predict_proba(x), abs=1e-4
    )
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
        ms.select(
            "y ~ x", d, ms.Estimators({"knn": KNeighborsRegressor()}), weights="x"
        )


def test_random_estimators_repeat(d):
    forest = ms.Estimators({"forest": RandomForestRegressor(3)})
    assert_same_scores(ms.select("y ~ .", d, forest), ms.select("y ~ .", d, forest))


def test_a_given_vc_dimension_makes_the_bound_work(d):
    line = ms.Estimators({"line": LinearRegression()}, vc_dim={"line": 4})
    assert ms.select(
        "y ~ x + g", d, line, criteria="vc_bound"
    ).table.vc_bound.item() == pytest.approx(0.513183, abs=1e-6)


def fitted(estimator, frame, formula="y ~ x0 + x1", **options):
    structure = ms.Estimators({"it": estimator})
    return ms.select(formula, frame, structure, criteria="holdout", **options).best()


def scaled(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def test_stacks_equal_scikit_learn():
    frame = noise(80, 2).assign(label=lambda f: f.y > 0)
    x = values(frame[["x0", "x1"]])
    stack = StackingRegressor(
        [("line", LinearRegression()), ("knn", KNeighborsRegressor())]
    )
    assert values(fitted(stack, frame).predict(frame)) == close(
        stack.fit(x, frame.y).predict(x)
    )
    stack = StackingClassifier([("logistic", LogisticRegression())])
    model = fitted(stack, frame, "label ~ x0 + x1", loss="log_loss")
    assert values(model.predict_proba(frame)) == close(
        stack.fit(x, frame.label).predict_proba(x), 1e-6
    )


def test_a_pipeline_without_a_model_is_refused():
    with pytest.raises(TypeError, match="'it' cannot predict"):
        fitted(make_pipeline(StandardScaler()), noise(20, 2))


def vote(model):
    return VotingRegressor([("one", model), ("line", LinearRegression())])


def search(model, **options):
    return GridSearchCV(model, {}, cv=2, **options)


WRAPPED_LINES = {
    "search": search(LinearRegression()),
    "search of a pipeline": search(scaled(LinearRegression())),
    "pipeline in a pipeline": scaled(scaled(LinearRegression())),
    "vote": vote(LinearRegression()),
    "vote of a pipeline": vote(scaled(LinearRegression())),
    "search of that": search(vote(scaled(LinearRegression())), scoring="r2"),
    "vote of a search": scaled(vote(search(scaled(LinearRegression())))),
    "transformed": TransformedTargetRegressor(
        LinearRegression(), transformer=StandardScaler()
    ),
}


@pytest.mark.parametrize("name", WRAPPED_LINES)
@pytest.mark.parametrize("is_routing", [False, True])
def test_weights_reach_wrapped_regressors(name, is_routing):
    frame = noise(60, 2)
    weights = np.exp(frame.y)
    x = frame[["x0", "x1"]]
    with sklearn.config_context(enable_metadata_routing=is_routing):
        model = fitted(WRAPPED_LINES[name], frame, weights=weights)
    expected = LinearRegression().fit(x, frame.y, weights).predict(x)
    assert values(pickle.loads(pickle.dumps(model)).predict(frame)) == close(expected)


@pytest.mark.parametrize(
    "wrap",
    [search, lambda model: VotingClassifier([("one", model)], voting="soft")],
    ids=["search", "vote"],
)
def test_weights_reach_wrapped_classifiers(wrap):
    frame = noise(60, 2).assign(y=lambda f: f.y > 0)
    weights = values(np.exp(frame.x0))
    x = values(frame[["x0", "x1"]])
    model = fitted(wrap(scaled(LogisticRegression())), frame, weights=weights)
    peer = scaled(LogisticRegression()).fit(x, frame.y, model__sample_weight=weights)
    assert values(model.predict_proba(frame)) == close(peer.predict_proba(x), 1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        vote(KNeighborsRegressor()),
        search(scaled(KNeighborsRegressor())),
        GridSearchCV(scaled(Ridge()), {"model": [Ridge(), KNeighborsRegressor()]}),
        StackingRegressor([("line", Ridge())], KNeighborsRegressor()),
        CalibratedClassifierCV(KNeighborsClassifier()),
        AdaBoostRegressor(scaled(Ridge())),
    ],
    ids=repr,
)
def test_weights_that_cannot_reach_a_model_are_refused(estimator):
    frame = noise(60, 2).assign(y=lambda f: 1.0 * (f.y > 0))
    with pytest.raises(ValueError, match="Leave weights out"):
        fitted(estimator, frame, weights=np.exp(frame.x0))


PICKERS = {
    "name": ColumnTransformer([("keep", "passthrough", ["x1"])]),
    "pattern": ColumnTransformer([("keep", "passthrough", make_column_selector("1$"))]),
    "position": ColumnTransformer([("keep", "passthrough", [1])]),
    "function of a frame": FunctionTransformer(lambda x: x[["x1"]]),
    "function of an array": FunctionTransformer(lambda x: x[:, 1:]),
}


@pytest.mark.parametrize("name", PICKERS)
@pytest.mark.parametrize(
    "wrap", [lambda model: model, search], ids=["alone", "in a search"]
)
def test_columns_are_picked_by_name_or_by_position(name, wrap):
    frame = noise(40, 2)
    model = fitted(wrap(make_pipeline(PICKERS[name], LinearRegression())), frame)
    expected = LinearRegression().fit(frame[["x1"]], frame.y).predict(frame[["x1"]])
    assert values(pickle.loads(pickle.dumps(model)).predict(frame)) == close(expected)


def test_a_name_that_is_not_a_column_lists_those_that_are(d):
    picker = ColumnTransformer([("keep", "passthrough", ["g"])])
    with pytest.raises(ValueError, match=r"picks 'g', but its columns are .*'g\["):
        fitted(make_pipeline(picker, LinearRegression()), d, "y ~ x + g")


def test_a_plain_object_gets_arrays_and_weights():
    class Mean:
        def fit(self, x, y, sample_weight):
            assert isinstance(x, np.ndarray)
            self.mean = np.average(y, weights=sample_weight)

        def predict(self, x):
            return np.full_like(x[:, 0], self.mean)

    frame = noise(20, 2)
    weights = np.exp(frame.y)
    model = fitted(Mean(), frame, weights=weights)
    assert values(model.predict(frame)) == close(
        np.full(20, np.average(frame.y, weights=weights))
    )
