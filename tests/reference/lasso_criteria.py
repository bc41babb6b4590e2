"""Compare criteria for Lasso() by simulation, for the table in docs/lasso.md.

Run `python -m tests.reference.lasso_criteria`. Each figure is the geometric mean of the
winner's error on new rows, noise included, over that of the best candidate.
"""

import itertools

import numpy as np
import pandas as pd

import modelsel_sm as ms

CRITERIA = ["cv", "aicc", "aic", "gcv", "aic_fixed", "bic_fixed", "vc_bound"]
SHAPES = [(40, 5), (100, 15), (400, 15), (50, 20), (150, 60), (60, 50), (80, 300)]


def ratios(shape, is_sparse, is_skewed, correlation, seed):
    """Skewed data have lognormal columns, and noise that grows with the first."""
    rows, width = shape
    rng = np.random.default_rng([seed, rows, width, is_sparse, is_skewed])
    x = rng.standard_normal((rows + 2000, width))
    for j in range(1, width):
        x[:, j] = correlation * x[:, j - 1] + (1 - correlation**2) ** 0.5 * x[:, j]
    spread = 1.0
    if is_skewed:
        x = np.exp(0.7 * x)
        spread = x[:, 0] / np.sqrt(np.mean(x[:, 0] ** 2))
    params = rng.standard_normal(width) * (np.arange(width) < (3 if is_sparse else 40))
    mean = x @ rng.permutation(params)
    mean *= rng.choice([0.5, 1, 3]) / mean.std()
    data = pd.DataFrame(x).add_prefix("x")
    data["y"] = mean + spread * rng.standard_normal(len(x))
    sel = ms.select("y ~ .", data[:rows], ms.Lasso(), criteria=CRITERIA, n_jobs=1)
    errors = (sel.predict(data[rows:]).sub(mean[rows:], axis=0) ** 2).mean() + 1
    return errors[sel.choices.candidate].to_numpy() / errors.min()


if __name__ == "__main__":
    print("| Rows x columns | Data |", " | ".join(f"`{c}`" for c in CRITERIA), "|")
    print("|---|---|" + "--:|" * len(CRITERIA))
    for shape, is_skewed in itertools.product(SHAPES, (False, True)):
        cases = itertools.product((False, True), (0.2, 0.8), range(10))
        found = [
            ratios(shape, is_sparse, is_skewed, correlation, seed)
            for is_sparse, correlation, seed in cases
        ]
        means = [f"{mean:.3f}" for mean in np.exp(np.log(found).mean(axis=0))]
        cells = ["{} x {}".format(*shape), "Skewed" if is_skewed else "Normal", *means]
        print("|", " | ".join(cells), "|", flush=True)
