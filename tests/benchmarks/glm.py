"""One large GLM against its peers, and the ladders of a tall one against the clock."""

import importlib.util

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.genmod import families

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.races import Race
from tests.benchmarks.timing import timed

FAMILIES = {
    "binomial": families.Binomial(),
    "poisson": families.Poisson(),
    "gamma": families.Gamma(families.links.Log()),
}
_WORDS = {"binomial": "Logistic", "poisson": "Poisson", "gamma": "Gamma"}


def _draw(family, eta, rng):
    mean = FAMILIES[family].fitted(eta)
    if family == "gamma":
        return rng.gamma(2, mean / 2)
    return rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)


def _has_glum():
    return importlib.util.find_spec("glum") is not None


def _by_glum(formula, frame, family):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family=family, alpha=0)
    model.fit(frame.drop(columns="y"), frame.y)
    return np.append(model.intercept_, model.coef_)


def _by_statsmodels(formula, frame, family):
    return smf.glm(formula, frame, family=FAMILIES[family]).fit().params


def one_fit(family, peer):
    """Every coefficient is ±0.1, on AR(0.8) columns, and the intercept is 0.5."""

    def prepare(seed):
        rng = np.random.default_rng([seed, 1])
        frame = data.regression("ar", 20, seed, rows=10**6)
        columns = frame.columns[:-1]
        eta = 0.5 + frame[columns].to_numpy() @ rng.choice([-0.1, 0.1], 20)
        frame["y"] = _draw(family, eta, rng)
        formula = f"y ~ {' + '.join(columns)}"
        return (
            lambda jobs: ms.glm(formula, frame, family=FAMILIES[family]).fit().params,
            lambda: timed(lambda: peer(formula, frame, family)),
        )

    return prepare


def ladder(structure, family, spread):
    """A normal x is the harder: high degrees nearly separate its outermost rows."""

    def seconds(seed):
        rng = np.random.default_rng(seed)
        rows = 100_000
        x = rng.normal(size=rows) if spread == "normal" else rng.uniform(-2, 2, rows)
        frame = pd.DataFrame({"x": x, "y": _draw(family, np.sin(2 * x), rng)})
        return timed(
            lambda: ms.select("y ~ x", frame, structure(), family=family).table
        )[0]

    return seconds


RACES = [
    Race(
        f"{_WORDS[family]} `glm`, 1,000,000 x 20",
        name,
        2,
        one_fit(family, peer),
        is_available,
        tolerance=1e-3,  # glum stops early by default
    )
    for family in FAMILIES
    for name, peer, is_available in (
        ("glum", _by_glum, _has_glum),
        ("`smf.glm`", _by_statsmodels, lambda: True),
    )
]

LIMITS = [
    (
        f"{_WORDS[family]} `{structure.__name__}()`, 100,000 {spread} values",
        1.5,
        "s",
        ladder(structure, family, spread),
    )
    for family in ("binomial", "poisson")
    for structure in (ms.Polynomial, ms.Trigonometric)
    for spread in ("uniform", "normal")
]
