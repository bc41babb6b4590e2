"""Measure the coverage and width of ``inference``'s intervals, for docs/inference.md.

Usage: python -m tests.reference.inference_coverage [words] [--intervals 500].
A sample whose winner has only an intercept is drawn again. Each other sample gives one
interval, for a random coefficient. Its truth is that coefficient in the winner's fit to
the true means.
"""

import argparse
from itertools import count, islice

import numpy as np
import pandas as pd
import statsmodels.api as sm

import modelsel_sm as ms

COLUMNS = 8
SIGNALS = {"null": 0, "weak": 2.5, "strong": 8}
"""The size of each real effect, in standard errors."""
FAMILIES = {
    "gaussian": (sm.families.Gaussian(), 100, 1.0),
    "binomial": (sm.families.Binomial(), 400, 0.25),
    "poisson": (sm.families.Poisson(), 200, 1.0),
}
"""With the number of rows, and the information in one of them."""
FORMULAS = ["y ~ 1", "y ~ x0", "y ~ x1 + x3", "y ~ x0 + x3", "y ~ x0 + x2 + x3 + x6"]


def selecting(structure, formula="y ~ .", **options):
    return lambda data, family: ms.select(
        formula, data, structure, family=family, n_jobs=1, **options
    )


ROWS = {
    "BestSubset()": ("gaussian", selecting(ms.BestSubset())),
    "Stepwise(), bic": ("gaussian", selecting(ms.Stepwise(), criteria="bic")),
    "Lasso()": ("gaussian", selecting(ms.Lasso())),
    "Polynomial()": ("gaussian", selecting(ms.Polynomial(), "y ~ u")),
    "Trigonometric()": ("gaussian", selecting(ms.Trigonometric(), "y ~ u")),
    "compare": ("gaussian", lambda data, _: ms.compare(FORMULAS, data)),
    "BestSubset(), bic": ("binomial", selecting(ms.BestSubset(), criteria="bic")),
    'Stepwise("forward"), aic': (
        "poisson",
        selecting(ms.Stepwise("forward"), criteria="aic"),
    ),
}
"""By the structure, and the criterion if it is not the default."""


def draw(is_curve, family, signal, rng):
    """Return a frame and its true means. Neighbouring columns correlate at 0.5."""
    distribution, rows, information = FAMILIES[family]
    if is_curve:
        data = pd.DataFrame({"u": rng.uniform(size=rows)})
        shapes = np.column_stack([np.sin(2 * np.pi * data.u), data.u**2, data.u])
        shapes = np.linalg.qr(shapes - shapes.mean(axis=0))[0] * rows**0.5
    else:
        x = rng.standard_normal((COLUMNS, rows))
        for j in range(1, COLUMNS):
            x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
        data = pd.DataFrame(x.T).add_prefix("x")
        shapes = x[[0, 3, 6]].T
    effect = SIGNALS[signal] / (rows * information) ** 0.5
    means = distribution.link.inverse(shapes @ [effect, -effect, effect])
    if family == "gaussian":
        return data.assign(y=rng.normal(means)), means
    y = rng.binomial(1, means) if family == "binomial" else rng.poisson(means)
    return data.assign(y=y), means


def interval(name, signal, seed):
    """Say whether the corrected and the plain interval cover, and give the width.

    That is over the width from fitting the same model to half of the rows.
    """
    rng = np.random.default_rng([list(SIGNALS).index(signal), seed])
    family, select = ROWS[name]
    is_curve = name.startswith(("Polynomial", "Trigonometric"))
    data, means = draw(is_curve, family, signal, rng)
    sel = select(data, family)
    winner = sel.table.iloc[
        sel.table.candidate.tolist().index(sel.choices.candidate[0])
    ]
    if winner.formula.endswith("~ 1"):
        return None
    plain = ms.ols(winner.formula, data) if family == "gaussian" else None
    plain = (plain or ms.glm(winner.formula, data, family=family)).fit()
    column = rng.integers(1, len(plain.params))
    label = plain.params.index[column]
    table = sel.inference(terms=label.partition("[")[0]).set_index("term")
    lower, upper = table.loc[label, ["lower", "upper"]]

    x = plain.model.exog
    distribution = FAMILIES[family][0]
    # A little noise keeps statsmodels from calling the fit perfect.
    jittered = means + 1e-6 * (data.y.to_numpy() - means)
    truth = sm.GLM(jittered, x, distribution).fit().params[column]
    half = sm.GLM(data.y[::2], x[::2], distribution).fit(use_t=family == "gaussian")
    plain_lower, plain_upper = plain.conf_int().iloc[column]
    return (
        lower <= truth <= upper,
        plain_lower <= truth <= plain_upper,
        (upper - lower) / np.ptp(half.conf_int().iloc[column]),
    )


def coverage(name, signal, intervals):
    """Return the corrected and the plain coverage, and the median relative width."""
    results = (interval(name, signal, seed) for seed in count())
    found = np.array(list(islice(filter(None, results), intervals)))
    return *found[:, :2].mean(axis=0), np.median(found[:, 2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--intervals", type=int, default=500)
    options = parser.parse_args()
    for name, (family, _) in ROWS.items():
        if all(word in f"{name} {family}" for word in options.words):
            cells = [
                "{:.1%} ({:.0%}), {:.2f}".format(
                    *coverage(name, signal, options.intervals)
                )
                for signal in SIGNALS
            ]
            print(f"| `{name}` | {family} | {' | '.join(cells)} |", flush=True)
