"""The predictions, metrics and calibration of ``assess``, against other libraries."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import logit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import modelsel_sm as ms
from tests import datasets
from tests.helpers import close, noise, values

FOLDS = KFold(4, shuffle=True, random_state=0)
BIRTHS = datasets.load("MASS", "birthwt")
LOW = "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"
SALARY = (
    "Salary ~ AtBat + Hits + HmRun + Walks + Years + CRuns + CWalks + League + Division"
    " + PutOuts + Errors"
)
LINE = ["calibration_intercept", "calibration_slope"]


@cache
def from_rms(name):
    text = (Path(__file__).parents[1] / "reference" / "validation.tsv").read_text()
    rows = {key: own for key, *own in (line.split("\t") for line in text.splitlines())}
    return np.array(rows[name], dtype=float)


@cache
def validated(name):
    formula, data, family = LOW, BIRTHS, "binomial"
    if name.startswith("ols"):
        formula, data, family = SALARY, datasets.load("ISLR", "Hitters"), None
    search = {"structure": ms.AsWritten()}
    if name.endswith("backward"):
        search = {"structure": ms.Stepwise("backward"), "criteria": "aic"}
    return ms.assess(formula, data, **search, family=family, cv=ms.Bootstrap(200))


def by_metric(study):
    return study.metrics().set_index("metric").value


def calibration_line(held, eta, family, offset=0.0):
    """Fit the line by statsmodels, with each fold's shift as an offset."""
    weights = values(held.get("weight", np.ones(len(held))))
    x = values(eta) - offset
    means = {
        run: np.average(x[held.run == run], weights=weights[held.run == run])
        for run in set(held.run)
    }
    shift = values(held.run.map(means)) - np.average(x, weights=weights)
    model = sm.GLM(
        values(held.observed),
        sm.add_constant(x - shift),
        family,
        offset=shift + offset,
        var_weights=weights,
    )
    return model.fit(tol=1e-12).params


# Each margin is about three standard errors of a mean of 200 resamples.
@pytest.mark.parametrize("name", ["fixed", "backward"])
def test_a_logistic_model_is_corrected_as_in_rms(name):
    table = validated(name).metrics().set_index("metric")
    expected = {
        "auc": (0.5 + from_rms(f"{name} Dxy") / 2, 0.008),
        "brier": (from_rms(f"{name} B"), 0.003),
        "calibration_slope": (from_rms(f"{name} Slope"), 0.035),
        "calibration_intercept": (from_rms(f"{name} Intercept"), 0.04),
    }
    for metric, ((apparent, corrected), margin) in expected.items():
        assert table.apparent[metric] == pytest.approx(apparent, abs=1e-4)
        assert table.corrected[metric] == pytest.approx(corrected, abs=margin)
    assert values(table.apparent - table.optimism) == close(table.corrected)


@pytest.mark.parametrize("name", ["ols", "ols backward"])
def test_least_squares_is_corrected_as_in_rms(name):
    table = validated(name).metrics().set_index("metric")
    expected = {
        "r_squared": (from_rms(f"{name} R-square"), 0.015),
        "rmse": (from_rms(f"{name} MSE") ** 0.5, 6),
        "calibration_slope": (from_rms(f"{name} Slope"), 0.02),
        "calibration_intercept": (from_rms(f"{name} Intercept"), 10),
    }
    for metric, ((apparent, corrected), margin) in expected.items():
        assert table.apparent[metric] == pytest.approx(apparent, rel=1e-6, abs=1e-6)
        assert table.corrected[metric] == pytest.approx(corrected, abs=margin)


def test_the_calibration_curve_is_that_of_rms():
    curve = validated("fixed").calibration()
    for column, margin in [("apparent", 0.006), ("corrected", 0.02)]:
        own = np.interp(from_rms("curve predicted"), curve.predicted, curve[column])
        assert own == close(from_rms(f"curve {column}"), abs=margin)


def test_the_held_out_curve_is_a_lowess_in_any_units(hitters):
    hitters["Salary"] *= 1e-12
    study = ms.assess(SALARY, hitters, ms.AsWritten())
    held, curve = study.predictions, study.calibration()
    points = values(curve.predicted) * 1e12
    expected = sm.nonparametric.lowess(
        held.observed * 1e12, held.predicted * 1e12, it=0, xvals=points
    )
    assert values(curve.observed) * 1e12 == close(expected, abs=15)


def test_predictions_are_each_folds_own_on_the_users_labels(hitters):
    hitters.index = [f"player {i}" for i in range(len(hitters))]
    options = {"structure": ms.BestSubset(), "criteria": ["bic", "aic"]}
    held = ms.assess(SALARY, hitters, **options, average="aic", cv=FOLDS).predictions
    assert list(held.columns) == ["criterion", "observed", "predicted", "run"]
    complete = hitters.dropna()
    for run, (train, test) in enumerate(FOLDS.split(complete)):
        sel = ms.select(SALARY, complete.iloc[train], **options)
        models = {"bic": sel.best(), "aic": sel.best("aic")}
        for name, model in (models | {"average(aic)": sel.average("aic")}).items():
            own = held[(held.run == run) & (held.criterion == name)]
            assert list(own.index) == list(complete.index[test])
            assert values(own.observed) == close(complete.Salary.iloc[test])
            assert values(own.predicted) == close(model.predict(complete.iloc[test]))


@pytest.mark.parametrize("weights", [None, "Years"])
def test_regression_metrics(hitters, weights):
    study = ms.assess(SALARY, hitters, ms.AsWritten(), weights=weights, cv=FOLDS)
    held, found = study.predictions, by_metric(study)
    w = hitters.Years[held.index] if weights else np.ones(len(held))
    pair = (held.observed, held.predicted)
    assert found.r_squared == close(sk.r2_score(*pair, sample_weight=w))
    assert found.rmse**2 == close(sk.mean_squared_error(*pair, sample_weight=w))
    within_folds = smf.wls("observed ~ predicted + C(run)", held, weights=w).fit()
    assert found.calibration_slope == close(within_folds.params["predicted"])
    line = calibration_line(held, held.predicted, sm.families.Gaussian())
    assert values(found[LINE]) == close(line, rel=1e-7)


@pytest.mark.parametrize("weights", [None, "age"])
@pytest.mark.parametrize("structure", [ms.AsWritten(), ms.KNN(60)], ids=repr)
def test_metrics_for_two_classes(structure, weights):
    births = BIRTHS.assign(low=BIRTHS.low.map({0: "fine", 1: "low"}))
    study = ms.assess(LOW, births, structure, weights=weights, cv=FOLDS)
    first = study.table.criterion[0]
    found = study.metrics(first).set_index("metric").value
    held = study.predictions[study.predictions.criterion == first]
    assert list(held.observed) == list(births.low[held.index])
    held = held.assign(observed=held.observed == "low")
    areas = [
        sk.roc_auc_score(one.observed, one.predicted, sample_weight=one.get("weight"))
        for _, one in held.groupby("run")
    ]
    assert found.auc == close(np.mean(areas))
    assert found.brier == close(
        sk.brier_score_loss(
            held.observed, held.predicted, sample_weight=held.get("weight")
        )
    )
    line = calibration_line(held, logit(held.predicted), sm.families.Binomial())
    assert values(found[LINE]) == close(line, rel=1e-6)


def test_trials_have_the_apparent_metrics_of_their_single_rows():
    cells = BIRTHS.groupby(["race", "smoke", "ui"], as_index=False).low.agg(
        ["sum", "size"]
    )
    cells["rest"] = cells["size"] - cells["sum"]
    terms = "C(race) + smoke + ui"
    study = ms.assess(
        f"cbind(sum, rest) ~ {terms}", cells, ms.AsWritten(), cv=ms.Bootstrap(2)
    )
    fitted = smf.logit(f"low ~ {terms}", BIRTHS).fit(disp=0).predict()
    area = sk.roc_auc_score(BIRTHS.low, fitted.round(12))
    brier = sk.brier_score_loss(BIRTHS.low, fitted)
    assert values(study.metrics().apparent) == close([area, brier, 1, 0], abs=1e-7)


def test_counts_earn_nothing_from_their_exposure():
    claims = datasets.load("MASS", "Insurance")
    formula = "Claims ~ Group + Age + offset(log(Holders))"
    study = ms.assess(formula, claims, ms.AsWritten(), family="poisson", cv=FOLDS)
    held, found = study.predictions, by_metric(study)
    holders = values(claims.Holders[held.index])
    null = holders * claims.Claims.sum() / holders.sum()
    own, of_null = (
        sk.mean_poisson_deviance(held.observed, one) for one in (held.predicted, null)
    )
    assert found.deviance_explained == close(1 - own / of_null, rel=1e-7)
    family = sm.families.Poisson()
    line = calibration_line(held, np.log(held.predicted), family, np.log(holders))
    assert values(found[LINE]) == close(line, rel=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("ftv ~ age + lwt", "negative_binomial"),
        ("ftv ~ age + lwt", "quasipoisson"),
        ("bwt ~ smoke + lwt", "gamma"),
        ("bwt ~ smoke + lwt", sm.families.Gaussian(sm.families.links.Log())),
        ("bwt ~ smoke + lwt", sm.families.Tweedie(var_power=1.5)),
        ("low ~ smoke + lwt", sm.families.Binomial(sm.families.links.CLogLog())),
    ],
)
def test_every_family_is_calibrated_on_the_scale_of_its_link(formula, family):
    study = ms.assess(
        formula, BIRTHS, ms.AsWritten(), family=family, cv=ms.Bootstrap(5)
    )
    table = study.metrics().set_index("metric")
    # A fit by maximum likelihood cannot be improved by any line.
    assert values(table.apparent[LINE]) == close([0, 1], abs=1e-5)
    assert (table.resamples == 5).all()


def test_many_classes_and_an_estimators_probabilities():
    iris = datasets.load("datasets", "iris").set_axis([*"abcd", "kind"], axis=1)
    bayes = ms.Estimators({"bayes": GaussianNB()})
    study = ms.assess("kind ~ a + b", iris, bayes, cv=FOLDS)
    shares = cross_val_predict(
        GaussianNB(), iris[["a", "b"]], iris.kind, cv=FOLDS, method="predict_proba"
    )
    wide = study.predictions.pivot(columns="class", values="predicted")
    assert values(wide) == close(shares)
    areas = [
        sk.roc_auc_score(iris.kind[test], shares[test], multi_class="ovr")
        for _, test in FOLDS.split(iris)
    ]
    brier = np.square(shares - pd.get_dummies(iris.kind)).sum(axis=1).mean()
    accuracy = sk.accuracy_score(iris.kind, wide.idxmax(axis=1))
    assert values(by_metric(study)) == close([np.mean(areas), brier, accuracy])
    assert len(study.plot_calibration().collections) == 3
    assert list(study.calibration()["class"].unique()) == list(wide.columns)


def test_a_model_that_knows_nothing_has_an_auc_of_one_half():
    folds = ms.CrossValidation(stratify=False)
    study = ms.assess("low ~ 1", BIRTHS, ms.AsWritten(), family="binomial", cv=folds)
    held, found = study.predictions, by_metric(study)
    assert sk.roc_auc_score(held.observed, held.predicted) < 0.45
    assert found.auc == pytest.approx(0.5)
    assert found[LINE].isna().all()
    study.plot_calibration().figure.canvas.draw()


def test_folds_of_one_row_have_only_the_metrics_that_sum():
    births = BIRTHS[::6]
    options = {"family": "binomial", "cv": LeaveOneOut()}
    found = by_metric(ms.assess("low ~ lwt", births, ms.AsWritten(), **options))
    assert list(found.dropna().index) == ["brier"]


@pytest.mark.parametrize(
    "criterion",
    [
        ms.CrossValidation(3),
        ms.CrossValidation(FOLDS),
        "loo",
        "holdout",
        ms.Bootstrap(5),
    ],
    ids=repr,
)
def test_copies_do_not_let_the_nearest_neighbour_win_on_noise(criterion):
    study = ms.assess(
        "y ~ .", noise(80, 2), ms.KNN([1, 30]), criteria=criterion, cv=ms.Bootstrap(8)
    )
    assert (study.table.candidate == "k=1").mean() < 0.3


@pytest.mark.parametrize(
    "structure", [ms.Polynomial("x", 2), ms.Ridge([1e-9]), ms.KNN([3])], ids=repr
)
def test_loo_leaves_out_every_copy(d, structure):
    drawn = np.arange(24).repeat(np.resize([1, 3, 0, 2], 24))
    options = {"structure": structure, "criteria": "loo", "weights": "x"}
    path = ms.select("y ~ x + z", d, **options).path.refit(drawn)
    losses = []
    for row in drawn:
        others = d.iloc[drawn[drawn != row]]
        sel = ms.select("y ~ x + z", others, **options | {"criteria": "gcv"})
        losses.append(d.x[row] * (values(sel.predict(d.loc[[row]]))[0] - d.y[row]) ** 2)
    assert ms.LeaveOneOut().score(path).values == close(np.mean(losses, 0), rel=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": ms.Bootstrap(10, groups="person")},
        {"cv": ms.Bootstrap(10), "criteria": ms.CrossValidation(3, groups="person")},
    ],
)
def test_whole_groups_are_drawn(options):
    frame = noise(30, 2).loc[np.arange(30).repeat(4)].assign(person=lambda f: f.index)
    both = [ms.KNN(3), ms.Polynomial("x0", 0)]
    study = ms.assess("y ~ x0 + x1", frame, both, **options)
    assert "whole groups" in study.title
    missed = study.predictions.resamples.groupby(level=0)
    assert (missed.nunique() == 1).all()
    assert (study.table.query("criterion == 'cv'").candidate == "k=3").mean() < 0.3


def test_the_bootstrap_criterion_draws_whole_groups():
    frame = noise(30, 2).loc[np.arange(30).repeat(6)].assign(person=lambda f: f.index)
    criteria = [ms.Bootstrap(20), ms.Bootstrap(20, groups="person", name="people")]
    sel = ms.select("y ~ x0 + x1", frame, ms.KNN([1, 90]), criteria=criteria)
    assert list(sel.choices.candidate) == ["k=1", "k=90"]


def test_resamples_with_no_event_are_counted_out():
    rare = noise(40, 1).assign(y=np.arange(40) == 7)
    options = {"cv": ms.Bootstrap(20)}
    counts = ms.assess("y ~ x0", rare, ms.AsWritten(), **options).metrics().resamples
    assert 5 < counts[0] < counts[1] == 20
    needs_both = ms.Estimators({"logistic": LogisticRegression()})
    rare["y"] = np.arange(40) < 3
    with pytest.warns(UserWarning, match=r"failed in \d+ of 20 resamples"):
        study = ms.assess("y ~ x0", rare, needs_both, **options)
    assert study.title.endswith(f"in {study.table.run.nunique()} resamples")


def test_workers_change_nothing():
    from joblib import parallel_config

    with parallel_config("threading"):
        one, two = (
            ms.assess(
                "y ~ .", noise(30, 3), ms.Stepwise(), cv=ms.Bootstrap(6), n_jobs=n
            )
            for n in (1, 2)
        )
    pd.testing.assert_frame_equal(one.metrics(), two.metrics())
    pd.testing.assert_frame_equal(one.predictions, two.predictions)


def test_an_assessment_is_a_study_and_pickles_whole():
    study = validated("backward")
    loaded = pickle.loads(pickle.dumps(study))
    assert isinstance(loaded, ms.Study)
    assert repr(loaded) == repr(study)
    assert "Corrected for optimism" in loaded._repr_html_()
    pd.testing.assert_frame_equal(loaded.predictions, study.predictions)
    pd.testing.assert_frame_equal(loaded.metrics(), study.metrics())
    legend = loaded.plot_calibration("aic").get_legend()
    assert {"apparent", "corrected"} < {text.get_text() for text in legend.get_texts()}


def test_refusals(d):
    with pytest.raises(ValueError, match=r"criterion='bic' is not known.*'aic'"):
        validated("backward").plot_calibration("bic")
    with pytest.raises(ValueError, match="cannot show what more rows would bring"):
        ms.learning_curve("y ~ x", d, cv=ms.Bootstrap())
    with pytest.raises(ValueError, match="groups has only one value"):
        ms.assess("y ~ x", d, ms.AsWritten(), cv=ms.Bootstrap(groups=np.ones(24)))
