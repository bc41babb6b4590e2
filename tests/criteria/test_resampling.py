from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection as skms
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import modelsel_sm as ms
from tests.datasets import r_numbers
from tests.helpers import assert_same_scores, close, noise, values


def test_loo_equals_cv_glm(auto):
    table = ms.select(
        "mpg ~ horsepower", auto, ms.Polynomial(max_degree=5), criteria="loo"
    ).table
    assert values(table.loo[1:]) == close(r_numbers("loo poly"))


@pytest.mark.parametrize(
    ("splitter", "criterion"),
    [
        (skms.KFold(7, shuffle=True, random_state=0), None),
        (skms.ShuffleSplit(4, random_state=0), None),
        (skms.GroupKFold(4), ms.CrossValidation(skms.GroupKFold(4), groups="year")),
        (skms.LeaveOneGroupOut(), ms.CrossValidation(20, groups="year")),
        (skms.TimeSeriesSplit(5), ms.CrossValidation(5, time=True)),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_cv_equals_scikit_learn(auto, splitter, criterion):
    sel = ms.select(
        "mpg ~ horsepower",
        auto,
        ms.Polynomial(max_degree=4),
        criteria=criterion or ms.CrossValidation(splitter),
    )
    # Two folds are correlated by the share of their rows that they have in common.
    tests = [set(test) for _, test in splitter.split(auto, groups=auto.year)]
    correlation = np.mean(
        [len(one & other) / len(one) for one in tests for other in tests]
    )
    for row in sel.tidy()[1:].itertuples():
        pipe = make_pipeline(
            StandardScaler(),
            PolynomialFeatures(int(row.complexity) - 1),
            LinearRegression(),
        )
        folds = -skms.cross_val_score(
            pipe,
            auto[["horsepower"]],
            auto.mpg,
            groups=auto.year,
            cv=splitter,
            scoring="neg_mean_squared_error",
        )
        assert [row.score, row.se] == close(
            [folds.mean(), folds.std(ddof=1) * correlation**0.5]
        )


def refitted(formula, frame, splits, weights=None):
    """Cross-validate one formula the long way."""
    w = pd.Series(1.0 if weights is None else weights, frame.index)
    losses = []
    for train, test in splits:
        fit = ms.ols(formula, frame.iloc[train], weights=w.iloc[train]).fit()
        losses.append(
            np.mean(
                w.iloc[test] * (frame.y.iloc[test] - fit.predict(frame.iloc[test])) ** 2
            )
        )
    return np.mean(losses)


@settings(max_examples=20)
@given(
    st.integers(0, 2**32),
    st.sampled_from([25, 150]),
    st.booleans(),
    st.sampled_from(
        [
            ms.Polynomial("x0", 3),
            ms.Trigonometric("x0", 2),
            ms.Trigonometric("x0", 2, period=5),
        ]
    ),
    st.sampled_from(
        [
            "",
            " + g + offset(x1)",
            " + ns(x1, df=3)",
            " + bs(x1, df=4)",
            " + I(x1 > x1.mean())",
        ]
    ),
)
@pytest.mark.filterwarnings("ignore:Extrapolating")
def test_shortcuts_equal_plain_refitting(seed, rows, is_weighted, structure, rest):
    frame = noise(rows, 2, seed).assign(g=np.resize(list("ab"), rows))
    weights, folds = frame.x1**2 + 0.1 if is_weighted else None, skms.KFold(4)
    sel = ms.select(
        f"y ~ x0{rest}",
        frame,
        structure,
        weights=weights,
        criteria=[ms.CrossValidation(folds), "loo"],
    )
    for row in sel.table.itertuples():
        assert row.cv == pytest.approx(
            refitted(row.formula, frame, folds.split(frame), weights)
        )
        model = sel.model(row.candidate).model
        x, y, errors = model.wexog, model.wendog, []
        for others in ~np.eye(rows, dtype=bool):
            errors.append(
                y[~others]
                - x[~others] @ np.linalg.lstsq(x[others], y[others], rcond=None)[0]
            )
        assert row.loo == pytest.approx(np.mean(np.square(errors)))


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([0.0, 1e-3, 5.0]))
def test_ridge_loo_equals_plain_refitting(seed, alpha):
    frame = noise(15, 3, seed)
    w, x = frame.x0.to_numpy() ** 2 + 0.2, frame.iloc[:, :3].to_numpy()
    x = np.c_[np.ones(15), x / np.sqrt(np.cov(x.T, aweights=w, ddof=0).diagonal())]
    errors = []
    for o in ~np.eye(15, dtype=bool):
        params = np.linalg.solve(
            x[o].T * w[o] @ x[o] + np.diag([0, *[alpha] * 3]),
            x[o].T * w[o] @ frame.y[o],
        )
        errors.append((frame.y[~o] - x[~o] @ params).item())
    assert ms.select(
        "y ~ .", frame, ms.Ridge(alpha), weights=w
    ).table.loo.item() == pytest.approx(np.mean(w * np.square(errors)))


@pytest.mark.parametrize(
    "structure",
    [ms.BestSubset(), ms.Stepwise("forward"), ms.Stepwise("backward")],
    ids=repr,
)
@pytest.mark.parametrize("folds", [skms.KFold(3), skms.LeaveOneOut()], ids=repr)
def test_each_fold_repeats_the_search(d, structure, folds):
    criterion = (
        "loo" if isinstance(folds, skms.LeaveOneOut) else ms.CrossValidation(folds)
    )
    table, losses = ms.select("y ~ .", d, structure, criteria=criterion).table, []
    for train, test in folds.split(d):
        inner = ms.select("y ~ .", d.iloc[train], structure)
        errors = inner.predict(d.iloc[test]).sub(d.y.iloc[test], axis=0)
        by_size = pd.Series(values((errors**2).mean()), inner.table.complexity)
        losses.append(by_size.reindex(table.complexity, method="ffill"))
    assert values(table.iloc[:, -1]) == close(np.mean(losses, axis=0))


def test_cv_of_a_search_on_noise_is_not_optimistic():
    scores = [
        ms.select("y ~ .", noise(30, 15, seed), ms.BestSubset(), criteria="cv").table.cv
        for seed in range(40)
    ]
    assert np.mean(scores, axis=0)[1:].min() > 1
    assert np.mean(scores, axis=0)[0] == pytest.approx(1 + 1 / 27, abs=0.12)


@pytest.mark.parametrize("reference", ["a", "c", "rare"])
def test_a_held_out_level_is_predicted_as_the_average_level(d, reference):
    d.loc[5, "g"] = "rare"
    d["g"] = pd.Categorical(d.g, [reference, *sorted(set(d.g) - {reference})])
    rest = d.drop(index=5).astype({"g": str})
    guess = smf.ols("y ~ x + g", rest).fit().predict(rest.assign(x=d.x[5])).mean()
    press = smf.ols("y ~ x + g", rest).fit().get_influence().resid_press
    expected = (np.sum(press**2) + (d.y[5] - guess) ** 2) / 24
    criteria = ["loo", ms.CrossValidation(24)]
    for formula in ("y ~ x + g", "y ~ 0 + g + x", "y ~ x + C(g, Sum)"):
        assert values(
            ms.compare([formula], d, criteria=criteria).table[["loo", "cv"]].iloc[0]
        ) == close([expected] * 2)
    assert ms.select("y ~ x + g", d, ms.BestSubset(), criteria="loo").table.loo.iloc[
        -1
    ] == pytest.approx(expected)


@pytest.mark.parametrize(
    "structure",
    [ms.Polynomial("x", 2), ms.BestSubset(), ms.Ridge([0, 1]), ms.KNN([3])],
    ids=repr,
)
def test_rare_levels_and_empty_cells_do_not_depend_on_the_reference(d, structure):
    d = d.assign(h=np.where(d.w > 0.6, "u", "v"), g=d.g.where(d.index != 5, "rare"))
    flipped = d.assign(
        x=100 * d.x + 3,
        **{n: pd.Categorical(d[n], sorted(set(d[n]))[::-1]) for n in "gh"},
    )
    criteria = ["cv", "loo", ms.Bootstrap(10)]
    a, b = (
        ms.select("y ~ x + g * h + cut(z, 3)", frame, structure, criteria=criteria)
        for frame in (d, flipped)
    )
    assert np.isfinite(a.table[["cv", "loo", "bootstrap"]]).all(axis=None)
    assert_same_scores(a, b, 1e-6)


@dataclass(frozen=True)
class Given:
    values: tuple
    name: str = "given"

    def score(self, path):
        folds = np.array([0.8, 1.2, 0.9, 1.1])
        return ms.Scores(np.array(self.values), np.full(5, folds.std(ddof=1) / 2))


def test_the_one_standard_error_rule(d):
    criterion = Given((1.50, 1.08, 1.03, 1.00, 1.01))
    assert (
        ms.select("y ~ x", d, ms.Polynomial(max_degree=4), criteria=criterion)
        .best(rule="one_se")
        .complexity
        == 2
    )
    assert (
        ms.select("y ~ x", d, ms.KNN([2, 3, 4, 5, 6]), criteria=criterion)
        .best(rule="one_se")
        .k
        == 5
    )
    assert (
        ms.select("y ~ x", d, ms.Ridge([1, 2, 3, 4, 5]), criteria=criterion)
        .best(rule="one_se")
        .alpha
        == 4
    )
    mixed = ms.select(
        "y ~ x", d, [ms.Polynomial(max_degree=1), ms.KNN([2, 3, 4])], criteria=criterion
    )
    assert mixed.best(rule="one_se").k == 4
    with pytest.raises(ValueError, match="needs a standard error"):
        ms.select("y ~ x", d, ms.Polynomial()).best(rule="one_se")


def test_the_standard_error_of_folds():
    frame = {"y": np.sqrt([0.8, 1.2, 0.9, 1.1])}
    row = ms.compare(["y ~ 0"], frame, criteria=ms.CrossValidation(4)).tidy().iloc[0]
    assert [row.score, row.se] == close([1, 0.0913], abs=1e-4)


def test_the_kinds_of_folds(auto):
    def folds(criterion, formula="mpg ~ weight"):
        return criterion.splits(
            ms.compare([formula], auto, criteria=criterion).path.sample
        )

    repeated = folds(ms.CrossValidation(5, repeats=3))
    assert (
        np.bincount(np.concatenate([test for _, test in repeated])).tolist()
        == [3] * 392
    )
    assert len({tuple(test) for _, test in repeated}) == 15
    assert all(
        set(auto.name[a]).isdisjoint(auto.name[b])
        for a, b in folds(ms.CrossValidation(groups=auto.name))
    )
    assert all(
        auto.year[a].max() < auto.year[b].min()
        for a, b in folds(ms.CrossValidation(4, time="year"))
    )
    for split in (
        folds(ms.CrossValidation(stratify="origin")),
        folds(ms.CrossValidation(), "I(origin == 2) ~ weight"),
    ):
        assert np.ptp([(auto.origin[test] == 2).sum() for _, test in split]) <= 1


def test_groups_follow_the_rows_that_are_kept(hitters):
    criterion = ms.CrossValidation(groups=hitters.Years % 4)
    a, b = (
        ms.compare(["Salary ~ Hits"], frame, criteria=criterion)
        for frame in (hitters, hitters.dropna())
    )
    fitted = ms.compare([smf.ols("Salary ~ Hits", hitters).fit()], criteria=criterion)
    assert_same_scores(a, b)
    assert_same_scores(a, fitted)


def test_a_validation_frame(auto):
    train, test = (
        auto[::2],
        auto[1::2].assign(weight=lambda f: f.weight.where(f.index != 1)),
    )
    sel = ms.compare(["log(mpg) ~ weight"], train, criteria=ms.Holdout(data=test))
    errors = (
        np.log(test.mpg) - smf.ols("np.log(mpg) ~ weight", train).fit().predict(test)
    ).dropna() ** 2
    assert values(sel.tidy()[["score", "se"]].iloc[0]) == close(
        [errors.mean(), errors.sem()]
    )


def test_a_random_holdout_takes_a_fifth():
    y = 2.0 ** np.arange(10)
    total = (
        2
        * ms.compare(
            ["y ~ 0"], {"y": y}, criteria="holdout", loss="absolute"
        ).table.holdout.item()
    )
    assert int(total).bit_count() == 2


def test_the_bootstrap_sees_through_interpolation():
    rng = np.random.default_rng(0)
    frame = noise(400, 2).assign(y=rng.permutation(["a", "b"] * 200))
    table = ms.select("y ~ .", frame, ms.KNN(1), criteria="bootstrap").table
    assert (table.empirical_risk.item(), table.bootstrap.item()) == (
        0,
        pytest.approx(0.5, abs=0.05),
    )  # .632 alone gives 0.32
    table = ms.select(
        "y ~ x0",
        noise(400, 1),
        ms.Polynomial(max_degree=1),
        criteria=["bootstrap", "fpe"],
    ).table
    assert values(table.bootstrap) == close(table.fpe, 0.004)


def test_the_covariance_penalty_is_2d_sigma2_over_n_and_more_for_a_search():
    frame, criteria = noise(60, 12), [ms.CovariancePenalty(400), "aic_fixed"]
    fixed = ms.select(
        "y ~ x0", frame, ms.Polynomial(max_degree=5), criteria=criteria, sigma=2.0
    )
    assert (
        np.abs(fixed.table.covariance_penalty - fixed.table.aic_fixed)
        < 3 * fixed.tidy().se[:6]
    ).all()
    table = ms.select("y ~ .", frame, ms.BestSubset(), criteria=criteria).table
    ratio = (table.covariance_penalty - table.empirical_risk) / (
        table.aic_fixed - table.empirical_risk
    )
    assert ratio[2] > 1.5
    assert ratio[12] == pytest.approx(1, abs=0.1)


def test_seeds(d):
    def scores(rng):
        return ms.select(
            "y ~ x", d, ms.Polynomial(), criteria=["bootstrap", "cv"], rng=rng
        ).table.cv.tolist()

    assert (
        scores(0)
        == ms.select("y ~ x", d, ms.Polynomial(), criteria="cv").table.cv.tolist()
        != scores(1)
    )
    assert scores(np.random.default_rng(5)) == scores(np.random.default_rng(5))


def standard_error_of(frame, criterion):
    return ms.compare(["y ~ 1"], frame, criteria=criterion).tidy().se.item()


def test_a_repeated_splitter_counts_as_one_set_of_folds():
    frame = noise(200, 1)
    splitter = skms.RepeatedKFold(n_splits=5, n_repeats=20, random_state=0)
    losses = [
        np.mean((frame.y[test] - frame.y[train].mean()) ** 2)
        for train, test in splitter.split(frame)
    ]
    expected = np.std(losses, ddof=1) / np.sqrt(5)
    assert standard_error_of(frame, ms.CrossValidation(splitter)) == pytest.approx(
        expected
    )
    assert standard_error_of(frame, ms.CrossValidation(5, repeats=20)) == pytest.approx(
        expected, rel=0.2
    )
    curve = ms.learning_curve("y ~ 1", frame, sizes=[1.0], cv=splitter)
    assert curve.table.se.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("splitter", "rows"),
    [
        (skms.ShuffleSplit(100, test_size=0.1, random_state=0), 300),
        (skms.ShuffleSplit(100, test_size=0.8, random_state=0), 300),
        (skms.LeavePOut(2), 20),
    ],
)
def test_overlapping_folds_give_the_standard_error_of_the_rows(splitter, rows):
    frame = noise(rows, 1)
    expected = ((frame.y - frame.y.mean()) ** 2).sem()
    assert standard_error_of(frame, ms.CrossValidation(splitter)) == pytest.approx(
        expected, rel=0.35
    )


def test_one_split_given_twice_has_no_standard_error():
    class Twice:
        def split(self, x, y, groups):
            is_held_out = np.arange(len(y)) < 5
            return [(~is_held_out, is_held_out)] * 2

    frame = noise(20, 1)
    tidy = ms.compare(["y ~ 1"], frame, criteria=ms.CrossValidation(Twice())).tidy()
    assert tidy.score.item() == pytest.approx(
        np.mean((frame.y[:5] - frame.y[5:].mean()) ** 2)
    )
    assert np.isnan(tidy.se.item())
