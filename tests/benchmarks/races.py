"""Each race gives our call and a peer's, which must agree. Both get a DataFrame."""

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.timing import has_r, timed, timed_in_r


class Race(NamedTuple):
    job: str
    peer: str
    target: float
    prepare: Callable
    """From a seed: our call, of n_jobs, and one for the peer's seconds and answer."""
    is_available: Callable = lambda: True
    tolerance: float = 1e-8


def _has_sklearn():
    return importlib.util.find_spec("sklearn") is not None


def all_sizes(frame, exact="auto"):
    structure = ms.BestSubset(exact=exact)

    def ours(jobs):
        table = ms.select("y ~ .", frame, structure, n_jobs=jobs).table
        assert table.exact.all()
        return np.sort(table.rss[1:])

    return ours, lambda: timed_in_r(
        "lmSubsets", "lmSubsets(y ~ ., d)", "sort(fit$submodel$RSS)", frame
    )


def factors(seed):
    frame, formula = data.with_factors(seed)
    plain = data.frame(ms.ols(formula, frame).exog[:, 1:], frame.y)

    def full_rss(formula, frame, jobs):
        return ms.select(formula, frame, ms.BestSubset(), n_jobs=jobs).table.rss.iloc[
            -1
        ]

    return lambda jobs: full_rss(formula, frame, jobs), lambda: timed(
        lambda: full_rss("y ~ .", plain, None)
    )


def one_criterion(seed):
    frame = data.regression("ar", 50, seed)

    def ours(jobs):
        table = ms.select(
            "y ~ .", frame, ms.BestSubset(prune_by="bic"), n_jobs=jobs
        ).table
        return table.rss[table.bic.idxmin()]

    return ours, lambda: timed_in_r(
        "lmSubsets", 'lmSelect(y ~ ., d, penalty = "BIC")', "deviance(fit)", frame
    )


def _power_formula(degree):
    """With one term for all powers, the loop is several times faster than I(x**k)."""
    return f"y ~ 0 + np.vander(x, {degree + 1})"


def degrees(rows, seed):
    frame = data.curve(rows, seed)
    return (
        lambda jobs: ms.select("y ~ x", frame, ms.Polynomial(max_degree=20)).table.rss,
        lambda: timed(
            lambda: [smf.ols(_power_formula(d), frame).fit().ssr for d in range(21)]
        ),
    )


def cv_of_degrees(seed):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import KFold, validation_curve
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    frame, folds = data.curve(100_000, seed), KFold(10, shuffle=True, random_state=0)
    pipe = make_pipeline(PolynomialFeatures(), LinearRegression(fit_intercept=False))

    def peer():
        options = {
            "param_name": "polynomialfeatures__degree",
            "param_range": range(21),
            "cv": folds,
        }
        return -validation_curve(
            pipe, frame[["x"]], frame.y, scoring="neg_mean_squared_error", **options
        )[1].mean(axis=1)

    criterion = ms.CrossValidation(folds)
    return (
        lambda jobs: (
            ms.select(
                "y ~ x", frame, ms.Polynomial(max_degree=20), criteria=criterion
            ).table.cv
        ),
        lambda: timed(peer),
    )


def neighbours(seed):
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame, folds = data.surface(20_000, seed), KFold(5, shuffle=True, random_state=0)
    grid = {"kneighborsregressor__n_neighbors": range(50, 0, -1)}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
        grid,
        cv=folds,
        scoring="neg_mean_squared_error",
    )
    return (
        lambda jobs: (
            ms.select(
                "y ~ .",
                frame,
                ms.KNN(range(1, 51)),
                criteria=ms.CrossValidation(folds),
                n_jobs=jobs,
            ).table.cv
        ),
        lambda: timed(
            lambda: (
                -search.fit(frame.drop(columns="y"), frame.y).cv_results_[
                    "mean_test_score"
                ]
            )
        ),
    )


def ridge(seed):
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame, alphas = data.regression("ar", 100, seed, 50_000), np.logspace(-2, 6, 100)
    pipe = make_pipeline(StandardScaler(), RidgeCV(alphas))
    return (
        lambda jobs: ms.select(
            "y ~ .", frame, ms.Ridge(alphas), criteria="loo"
        ).table.loo.min(),
        lambda: timed(
            lambda: -pipe.fit(frame.drop(columns="y"), frame.y)[-1].best_score_
        ),
    )


def forward(seed):
    frame = data.regression("ar", 200, seed, 10_000)
    call = 'regsubsets(y ~ ., d, nvmax = 200, method = "forward")'
    return (
        lambda jobs: ms.select("y ~ .", frame, ms.Stepwise("forward")).table.rss,
        lambda: timed_in_r("leaps", call, "fit$ress", frame),
    )


def one_fit(rows, seed):
    frame = data.regression("ar", 4, seed, rows).assign(
        g=pd.Categorical(np.resize(list("abc"), rows))
    )
    formula = "y ~ x0 + x1 * g + I(x2**2) + np.exp(x3)"
    return lambda jobs: ms.ols(formula, frame).fit().params, lambda: timed(
        lambda: smf.ols(formula, frame).fit().params
    )


def _term_formula(degree):
    return "y ~ " + " + ".join(["1", *(f"I(x**{k})" for k in range(1, degree + 1))])


def study(seed, formula):
    setup, runs = ms.paper.FIGURES["1a"], 100

    def loop():
        risks = []
        for run in range(runs // 10):
            rng = np.random.default_rng([seed, run])
            train, test = (
                pd.DataFrame({"x": rng.uniform(-1, 1, 30)}),
                pd.DataFrame({"x": rng.uniform(-1, 1, 500)}),
            )
            train["y"] = np.sin(np.pi * train.x) ** 2 + 0.2 * rng.standard_normal(30)
            fits = [smf.ols(formula(d), train).fit() for d in range(20)]
            risks.append(
                [
                    np.mean((fit.predict(test) - np.sin(np.pi * test.x) ** 2) ** 2)
                    for fit in fits
                ]
            )

    def ours(jobs):
        ms.simulate(setup.problem, setup.structure, runs=runs, rng=seed).summary()

    return ours, lambda: (10 * timed(loop)[0], None)


def logistic(seed):
    frame = data.classes(15, seed)
    x, rng = sm.add_constant(frame.drop(columns="y")), np.random.default_rng(seed)
    sampled = [np.r_[True, rng.random(15) < 0.5] for _ in range(200)]

    def refit(columns):
        return (
            sm.GLM(frame.y, x.loc[:, columns], family=sm.families.Binomial())
            .fit()
            .deviance
        )

    return (
        lambda jobs: ms.select(
            "y ~ .", frame, ms.BestSubset(), family="binomial"
        ).table.deviance.iloc[-1],
        lambda: (
            timed(lambda: list(map(refit, sampled)))[0] * 2**15 / len(sampled),
            refit(slice(None)),
        ),
    )


def _subsets(job, target, make):
    return Race(
        job,
        "lmSubsets",
        target,
        lambda seed: all_sizes(make(seed)),
        lambda: has_r("lmSubsets"),
    )


RACES = [
    _subsets(
        "All sizes, AR(0.8) columns, p = 20",
        2,
        lambda seed: data.regression("ar", 20, seed),
    ),
    _subsets(
        "All sizes, independent columns, p = 50",
        250,
        lambda seed: data.regression("independent", 50, seed),
    ),
    _subsets(
        "All sizes, AR(0.8) columns, p = 50",
        150,
        lambda seed: data.regression("ar", 50, seed),
    ),
    _subsets(
        "All sizes, diabetes with squares and products, p = 50",
        150,
        lambda seed: data.diabetes(50),
    ),
    Race(
        "All sizes, 30 terms with 10 factors and hierarchy",
        "the same 47 columns as plain terms",
        1,
        factors,
    ),
    Race(
        "One criterion (`prune_by`), AR(0.8), p = 50",
        "lmSelect",
        100,
        one_criterion,
        lambda: has_r("lmSubsets"),
    ),
    Race(
        "Degrees 0 to 20, n = 100",
        "a loop over `smf.ols`",
        30,
        lambda seed: degrees(100, seed),
        tolerance=1e-6,
    ),
    Race(
        "Degrees 0 to 20, n = 1,000,000",
        "a loop over `smf.ols`",
        50,
        lambda seed: degrees(1_000_000, seed),
        tolerance=1e-6,
    ),
    Race(
        "10-fold `cv` of those, n = 100,000",
        "`validation_curve`",
        40,
        cv_of_degrees,
        _has_sklearn,
        1e-3,
    ),
    Race(
        "k = 1 to 50, 5-fold, n = 20,000",
        "`GridSearchCV`",
        25,
        neighbours,
        _has_sklearn,
    ),
    Race(
        "100 ridge penalties by `loo`, 50,000 x 100",
        "`RidgeCV`",
        5,
        ridge,
        _has_sklearn,
    ),
    Race("Forward stepwise, 10,000 x 200", "leaps", 3, forward, lambda: has_r("leaps")),
    Race(
        "One `ms.ols(...).fit()`, n = 100",
        "`smf.ols`",
        1,
        lambda seed: one_fit(100, seed),
    ),
    Race(
        "One `ms.ols(...).fit()`, n = 1,000,000",
        "`smf.ols`",
        1,
        lambda seed: one_fit(1_000_000, seed),
    ),
    Race(
        "A study of 100 runs, degrees 0 to 19, n = 30",
        "a loop over `smf.ols` with `I(x**k)` terms",
        100,
        lambda seed: study(seed, _term_formula),
    ),
    Race(
        "The same study",
        "that loop with `np.vander`",
        100,
        lambda seed: study(seed, _power_formula),
    ),
    Race(
        "Logistic best subset, 1,000 x 15",
        "`sm.GLM` on every subset (200 timed)",
        200,
        logistic,
    ),
]
