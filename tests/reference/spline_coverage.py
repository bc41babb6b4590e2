"""How often ``Spline()``'s 95% intervals cover the truth, across the curve.

Run `python -m tests.reference.spline_coverage`.
"""

import numpy as np
import pandas as pd
from scipy import special

import modelsel_sm as ms

_MEANS = {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}


def _draw(family, rows, rng):
    """A wave in an even x, a logarithm in a skewed one, and a column of no use."""
    data = pd.DataFrame({"even": rng.uniform(0, 1, rows)})
    data["skewed"] = rng.lognormal(0, 1, rows)
    data["useless"] = rng.standard_normal(rows)
    wave = np.sin(2 * np.pi * data.even)
    mean = _MEANS[family](wave + np.log1p(data.skewed) - 0.5)
    if family == "gaussian":
        return data.assign(y=rng.normal(mean, 0.5)), mean, wave
    y = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)
    return data.assign(y=y), mean, wave


def coverage(family, rows, repeats):
    """Return the share of rows covered, for the mean and for the wave's effect."""
    rng = np.random.default_rng(rows)
    shares = []
    for _ in range(repeats):
        data, mean, wave = _draw(family, rows, rng)
        model = ms.select("y ~ .", data, ms.Spline(), family=family).best()
        lower, upper = model.get_prediction(data).conf_int().T
        effect = model.partial_effect("even", data)
        is_covered = (wave - wave.mean()).between(effect.lower, effect.upper)
        shares.append([mean.between(lower, upper).mean(), is_covered.mean()])
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    print("| Family | Rows | The mean | One partial effect |\n|---|--:|--:|--:|")
    for family in _MEANS:
        for rows in (200, 2000):
            whole, part = coverage(family, rows, repeats=100)
            print(f"| {family} | {rows:,} | {whole:.1%} | {part:.1%} |", flush=True)
