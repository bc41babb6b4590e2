"""The data sets of the benchmarks."""

import itertools

import numpy as np
import pandas as pd


def regression(kind, columns, seed, rows=1000):
    """Half the coefficients are 1.

    "independent" has noise 1, and "ar" has AR(0.8) columns and noise 8.
    """
    rng = np.random.default_rng(seed)
    x, beta = rng.standard_normal((rows, columns)), np.zeros(columns)
    beta[rng.permutation(columns)[: columns // 2]] = 1
    for j in range(1, columns if kind == "ar" else 0):
        x[:, j] = 0.8 * x[:, j - 1] + 0.6 * x[:, j]
    return frame(x, x @ beta + (8 if kind == "ar" else 1) * rng.standard_normal(rows))


def frame(x, y):
    return pd.DataFrame(
        np.c_[x, y], columns=[*(f"x{j}" for j in range(x.shape[1])), "y"]
    )


def diabetes(columns):
    """scikit-learn's diabetes data: 10 columns, 9 squares and all the products."""
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True)
    products = [x[:, i] * x[:, j] for i, j in itertools.combinations(range(10), 2)]
    return frame(
        np.column_stack([x, np.delete(x, 1, axis=1) ** 2, *products])[:, :columns], y
    )


def with_factors(seed, rows=1000):
    """Return a frame and a formula of 15 numbers, 10 factors and 5 interactions."""
    rng = np.random.default_rng(seed)
    data = regression("ar", 15, seed, rows)
    for j in range(10):
        codes = rng.integers(3 + j % 2, size=rows)
        data[f"g{j}"] = pd.Categorical.from_codes(codes, list("abcd")[: 3 + j % 2])
        data["y"] += (j < 5) * rng.standard_normal(4)[codes]
    data["y"] += data.x0 * (data.g0 == "b")
    return data, "y ~ . + x0:g0 + x1:g2 + x2:x3 + x4:x5 + x6:x7"


def curve(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    return pd.DataFrame({"x": x, "y": np.sin(4 * x) + 0.2 * rng.standard_normal(rows)})


def surface(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 3))
    return frame(
        x, np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.3 * rng.standard_normal(rows)
    )


def classes(columns, seed, rows=1000):
    """A third of the coefficients are 0.5, on AR(0.8) columns."""
    rng = np.random.default_rng([seed, 1])
    data = regression("ar", columns, seed, rows)
    eta = 0.5 * data.iloc[:, rng.permutation(columns)[: columns // 3]].sum(axis=1)
    return data.assign(y=(eta + rng.logistic(size=rows) > 0).astype(int))
