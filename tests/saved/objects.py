"""One of each thing that can be saved, and what to ask of it.

`python -m tests.saved.objects FILE` writes them with their answers. Each version_*.pickle was
written so, under the oldest supported dependencies, and is never rewritten.
"""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.datasets import small


def frame():
    d = small()[:16]
    when = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(d.x, "D")
    return d.assign(
        label=np.resize(list("pqqpq"), 16), when=when, count=(d.y * (1 + d.w) ** 2).round()
    ).set_axis(list("abcdefghijklmnop"))


def build():
    d = frame()
    bare = ms.ols("y ~ poly(x, 2) + g", d, sigma=0.5).fit(cov_type="HC1")
    bare.remove_data()
    subsets = ms.select("y ~ x + z + g", d, ms.BestSubset(), criteria=["bic", ms.CrossValidation(4)])
    mixed = ms.select("y ~ x + g", d, [ms.KNN([3]), ms.Ridge([1]), ms.Trigonometric("x", 1), ms.Stepwise()])
    return {
        "ols": ms.ols("y ~ poly(when, 2) + ns(z, df=2) + C(g, Sum) + cut(w, 2)", d, weights="x").fit(),
        "without data": bare,
        "extended": ms.extend(smf.ols("y ~ center(x) + np.exp(z)", d).fit()),
        "glm": ms.glm("label ~ scale(x) + offset(z)", d, family="binomial").fit(),
        "subsets": subsets,
        "average": subsets.average(),
        "mixed": mixed,
        "knn": mixed.model("k=3"),
        "ridge": mixed.model("alpha=1"),
        "compare": ms.compare(["label ~ x", "label ~ bs(z, df=3)"], d),
        "negative binomial": ms.glm("count ~ x", d, family="negative_binomial").fit(),
        "quasi": ms.select("count ~ x + g", d, ms.BestSubset(), family="quasipoisson"),
        "separated": ms.compare(["I(x > 2) ~ x"], d).best(),
        "curve": ms.select("y ~ x", d, ms.Polynomial()),
        "study": ms.assess("y ~ x", d, ms.Polynomial(), cv=2),
    }


def answers(saved):
    """Return plain lists, which open under any version of anything."""
    found = {}
    if hasattr(saved, "table"):
        found["numbers"] = saved.table.select_dtypes("number").to_numpy(float).tolist()
        found["candidates"] = saved.table.candidate.tolist()
    if hasattr(saved, "predict"):
        found["predictions"] = saved.predict(frame()).to_numpy(float).tolist()
    if hasattr(saved, "best"):
        found["best"] = saved.best().predict(frame()).tolist()
    if hasattr(saved, "vc_bound"):
        found["statistics"] = np.array([saved.vc_bound, saved.aic, saved.nobs, *saved.bse]).tolist()
    return found


if __name__ == "__main__":
    warnings.simplefilter("error")
    with open(sys.argv[1], "wb") as file:
        pickle.dump({name: (saved, answers(saved)) for name, saved in build().items()}, file, protocol=4)
