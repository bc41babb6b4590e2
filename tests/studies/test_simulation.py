import io
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import modelsel_sm as ms
from modelsel_sm.support import progress
from tests.helpers import close, values

CURVE = ms.Problem(lambda x: np.sin(6 * x[:, 0]), bounds=[(0, 1)], nobs=30, sigma=0.2)
PLANE = ms.Problem(
    lambda x: x[:, 0] - x[:, 1],
    inputs=lambda rng, n: rng.normal(size=(n, 4)),
    nobs=40,
    sigma=1.0,
)
CLASSES = ms.Problem(lambda x: expit(8 * x[:, 0]), bounds=[(-1, 1)], nobs=200)


def test_the_risk_of_least_squares_matches_theory():
    study = ms.simulate(
        PLANE, ms.BestSubset(include=["x1", "x2", "x3", "x4"]), criteria="aic", runs=400
    )
    assert list(study.table.columns) == [
        "run",
        "criterion",
        "candidate",
        "complexity",
        "risk",
    ]
    # For normal inputs, E[risk] = σ²(1/n + (1 + 1/n)p/(n − p − 2)).
    assert study.summary()["mean"][0] == pytest.approx(
        1 / 40 + 1.025 * 4 / 34, rel=0.08
    )


def test_the_oracle_is_never_beaten_and_the_defaults_are_those_of_select():
    study = ms.simulate(CURVE, ms.Polynomial(), runs=30, sigma="true")
    risks = study.table.pivot(index="run", columns="criterion", values="risk")
    assert (risks.oracle == risks.min(axis=1)).all()
    summary = study.summary().set_index("criterion")
    assert list(summary.index) == [
        "robust_bic_fixed",
        "vc_bound",
        "aic_fixed",
        "bic_fixed",
        "oracle",
    ]
    assert values(summary.loc["vc_bound"][:6]) == close(
        [
            *np.quantile(risks.vc_bound, [0.05, 0.25, 0.5, 0.75, 0.95]),
            risks.vc_bound.mean(),
        ]
    )


def test_results_do_not_depend_on_workers_or_on_the_number_of_runs():
    options = {"criteria": ["cv", "dee"], "average": "dee", "rng": 3}
    alone = ms.simulate(PLANE, ms.BestSubset(), runs=8, **options).table
    pd.testing.assert_frame_equal(
        ms.simulate(PLANE, ms.BestSubset(), runs=8, n_jobs=2, **options).table, alone
    )
    pd.testing.assert_frame_equal(
        ms.simulate(PLANE, ms.BestSubset(), runs=4, **options).table, alone[:16]
    )


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_the_same_call_runs_on_a_dask_cluster():
    from dask.distributed import Client, LocalCluster

    alone = ms.simulate(CURVE, ms.KNN(), runs=6).table
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        with joblib.parallel_config(backend="dask"):
            pd.testing.assert_frame_equal(
                ms.simulate(CURVE, ms.KNN(), runs=6).table, alone
            )
        assert (
            client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[
                1
            ]
            > 0
        )


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_work_shows_progress_in_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    ms.simulate(CURVE, ms.Polynomial(), runs=3)
    assert ("Simulating" in screen.getvalue()) == is_terminal


def test_an_infinite_risk_counts_in_the_boxes():
    study = ms.Study(
        pd.DataFrame(
            {"criterion": "c", "complexity": 1.0, "risk": [1, 2, 3, np.inf, np.inf]}
        ),
        "",
    )
    assert values(study.summary().iloc[0, 2:6]) == close([2, 3, np.inf, np.inf])
    assert any(list(line.get_ydata()) == [3, 3] for line in study.plot().lines)


@pytest.mark.parametrize(
    "structure",
    [
        ms.Polynomial(max_degree=5),
        ms.Trigonometric(max_harmonics=5),
        ms.KNN([2, 5, 10]),
        ms.Ridge([1, 30]),
    ],
    ids=repr,
)
def test_optimism_is_2d_sigma2_over_n_and_the_parts_add_up(structure):
    problem = ms.Problem(
        lambda x: 0.3 * np.sin(3 * x[:, 0]),
        bounds=[(0, 1)],
        nobs=20,
        sigma=0.5,
        ntest=100,
    )
    result = ms.bias_variance(problem, structure, runs=2000)
    table = result.table
    assert values(table.optimism) == close(2 * table.complexity * 0.25 / 20, abs=0.006)
    assert values(table.bias2 + table.variance + table.noise) == close(table.test_error)
    assert (table.noise == 0.25).all()
    result.plot().figure.canvas.draw()


def test_bias_and_variance_of_the_mean():
    row = ms.bias_variance(PLANE, ms.BestSubset(), runs=500).table.iloc[0]
    assert [row.bias2, row.variance] == close([2, 3 / 40], 0.15)


def test_studies_of_classifiers():
    bayes = np.mean(expit(-8 * np.linspace(0, 1, 2001)))
    summary = ms.simulate(
        CLASSES, [ms.Polynomial(max_degree=1), ms.KNN([1, 25])], loss="zero_one", runs=5
    ).summary()
    assert values(summary.q50) == close([bayes] * len(summary), abs=0.015)
    result = ms.bias_variance(CLASSES, ms.KNN([1, 25]), loss="zero_one", runs=100)
    wide, nearest = (row for _, row in result.table.iterrows())
    p = expit(8 * np.linspace(-1, 1, 2001))
    assert (nearest.training_error, nearest.test_error) == (
        0,
        pytest.approx(np.mean(2 * p * (1 - p)), abs=0.015),
    )
    assert nearest.boundary_error == pytest.approx(bayes, abs=0.015)
    assert wide.boundary_error_normal == pytest.approx(wide.boundary_error, abs=0.003)
    assert wide.boundary_bias < 0
    result.plot().figure.canvas.draw()


@pytest.mark.parametrize(
    ("family", "sigma", "scale"), [("poisson", None, 1), ("gamma", 0.3, 0.09)]
)
def test_the_excess_deviance_of_a_glm_is_about_d_over_n(family, sigma, scale):
    problem = ms.Problem(
        lambda x: 1 / (0.1 + 0.02 * x[:, 0]), bounds=[(0, 1)], nobs=100, sigma=sigma
    )
    study = ms.simulate(problem, ms.BestSubset(include="x"), family=family, runs=200)
    assert study.summary()["mean"][0] == pytest.approx(2 * scale / 100, rel=0.2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ms.Problem(np.sin, nobs=30, sigma=1), "either bounds"),
        (lambda: ms.Problem(np.sin, nobs=30, sigma=1, bounds=(0, 1)), r"\[\(0, 1\)\]"),
        (
            lambda: ms.simulate(
                ms.Problem(np.sin, nobs=30, sigma=1, bounds=[(0, 1)] * 2), ms.KNN()
            ),
            "one finite number",
        ),
        (lambda: ms.simulate(CLASSES, ms.KNN()), "needs sigma"),
        (lambda: ms.simulate(CURVE, ms.KNN(), runs=0), "runs=0"),
    ],
)
def test_mistakes_name_the_remedy(call, message):
    with pytest.raises(ValueError, match=message):
        call()
