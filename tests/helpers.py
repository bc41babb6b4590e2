"""Checks that several test modules share."""

import numpy as np
import pandas as pd
import pytest

import modelsel_sm as ms


def close(expected, rel=1e-9, abs=0):
    return pytest.approx(
        np.asarray(expected, dtype=float), rel=rel, abs=abs, nan_ok=True
    )


def values(series):
    return np.asarray(series, dtype=float)


def assert_formulas_refit(selection, data, rel=1e-7, **options):
    """Every row's formula, fitted by itself, gives the row's RSS and complexity."""
    for row in selection.table.itertuples():
        fit = ms.ols(row.formula, data, **options).fit()
        assert fit.ssr == pytest.approx(row.rss, rel=rel, abs=1e-18), row.formula
        assert fit.complexity == row.complexity, row.formula


def assert_same_scores(a, b, rel=1e-9):
    numbers = [selection.table.select_dtypes("number") for selection in (a, b)]
    pd.testing.assert_frame_equal(*numbers, rtol=rel, atol=1e-10)


def noise(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, columns))).add_prefix("x")
    return pd.concat([frame, pd.Series(rng.standard_normal(rows), name="y")], axis=1)
