import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import modelsel_sm as ms
from tests.helpers import close, noise, values

ALPHAS = [1000.0, 30.0, 2.0, 0.01]


@pytest.fixture
def arrays(hitters):
    frame = hitters.dropna()
    return (
        frame,
        pd.get_dummies(frame.drop(columns="Salary"), dtype=float).to_numpy(),
        frame.Salary.to_numpy(),
    )


def test_loo_equals_ridge_cv(arrays):
    frame, x, y = arrays
    scaled = StandardScaler().fit_transform(x)
    peer = RidgeCV(ALPHAS, store_cv_results=True).fit(scaled, y)
    sel = ms.select("Salary ~ .", frame, ms.Ridge(ALPHAS))
    assert values(sel.table.loo) == close(peer.cv_results_.mean(axis=0))
    assert sel.best().alpha == peer.alpha_
    assert values(sel.best().predict(frame)) == close(peer.predict(scaled))
    traces = [
        1
        + np.trace(
            scaled @ np.linalg.solve(scaled.T @ scaled + a * np.eye(22), scaled.T)
        )
        for a in ALPHAS
    ]
    assert values(sel.table.complexity) == close(traces)
    assert list(sel.choices.criterion) == ["loo", "vc_bound", "aic_fixed", "bic_fixed"]


def test_folds_learn_their_own_scaling(arrays):
    frame, x, y = arrays
    folds = KFold(5, shuffle=True, random_state=0)
    pipes = [make_pipeline(StandardScaler(), Ridge(alpha)) for alpha in ALPHAS]
    expected = [
        -cross_val_score(pipe, x, y, cv=folds, scoring="neg_mean_squared_error").mean()
        for pipe in pipes
    ]
    assert values(
        ms.select(
            "Salary ~ .", frame, ms.Ridge(ALPHAS), criteria=ms.CrossValidation(folds)
        ).table.cv
    ) == close(expected)


def test_weights(arrays):
    frame, x, y = arrays
    w = frame.Years.to_numpy(float)
    scaled = StandardScaler().fit(x, sample_weight=w).transform(x)
    fitted = Ridge(30.0).fit(scaled, y, sample_weight=w).predict(scaled)
    sel = ms.select("Salary ~ .", frame, ms.Ridge(30), weights=w)
    assert values(sel.best().predict(frame)) == close(fitted)
    assert sel.table.rss.item() == pytest.approx(w @ (y - fitted) ** 2)


def test_wide_data_uses_loo_alone_over_the_whole_range():
    sel = ms.select("y ~ .", noise(30, 80), ms.Ridge())
    assert list(sel.choices.criterion) == ["loo"]
    assert sel.table.complexity.iloc[[0, -1]].tolist() == close([1, 30], abs=0.2)


def test_a_first_column_of_zeros_leaves_loo_as_it_was_with_no_intercept(d):
    def loo(formula):
        ridge = ms.Ridge([0.1, 10])
        return ms.select(formula, d.assign(nil=0.0), ridge, criteria="loo").table.loo

    assert loo("y ~ 0 + nil + x").tolist() == pytest.approx(loo("y ~ 0 + x").tolist())
