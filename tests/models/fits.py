"""A sample, and every way to come by a fit of it."""

import pickle

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms

POISSON = sm.families.Poisson()


def sample():
    rng = np.random.default_rng(0)
    size = 90
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=size),
            "z": rng.normal(size=size),
            "g": rng.choice(list("abc"), size),
            "h": rng.choice(list("pqr"), size),
            "firm": rng.choice(list("stuvwxyz"), size),
            "w": rng.uniform(1, 3, size),
            "t": rng.uniform(1, 3, size),
        }
    )
    frame["y"] = frame.x + rng.normal(size=size)
    frame["k"] = rng.poisson(
        frame.t * np.exp(1 + 0.5 * frame.x + 0.6 * rng.normal(size=size))
    )
    frame["s"] = rng.binomial(9, 1 / (1 + np.exp(-frame.x)))
    frame["f"] = 9 - frame.s
    return frame


def reloaded(fit):
    return pickle.loads(pickle.dumps(fit))


def least_squares_fits(formula, data):
    fits = [
        ms.ols(formula, data).fit(),
        ms.compare([formula], data, criteria="aic").best(),
    ]
    return fits + [reloaded(fit) for fit in fits]


def poisson_fits(formula, data):
    fits = [
        ms.glm(formula, data, family="poisson").fit(),
        ms.compare([formula], data, family="poisson", criteria="aic").best(),
    ]
    return fits + [reloaded(fit) for fit in fits]


def stock_poisson(formula, data, **options):
    return smf.glm(formula, data, family=POISSON, **options).fit(tol=1e-13)
