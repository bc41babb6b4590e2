"""One of each thing that can be saved, and what to ask of it.

`python -m tests.saved.objects FILE` writes them with their answers, or the rarer ones
if that word is in the name. Each version_*.pickle was written so, under the oldest
supported dependencies, and is never rewritten.
"""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.datasets import small


def frame():
    d = small()[:16]
    when = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(d.x, "D")
    return d.assign(
        label=np.resize(list("pqqpq"), 16),
        when=when,
        count=(d.y * (1 + d.w) ** 2).round(),
    ).set_axis(list("abcdefghijklmnop"))


def build():
    d = frame()
    bare = ms.ols("y ~ poly(x, 2) + g", d, sigma=0.5).fit(cov_type="HC1")
    bare.remove_data()
    subsets = ms.select(
        "y ~ x + z + g", d, ms.BestSubset(), criteria=["bic", ms.CrossValidation(4)]
    )
    mixed = ms.select(
        "y ~ x + g",
        d,
        [ms.KNN([3]), ms.Ridge([1]), ms.Trigonometric("x", 1), ms.Stepwise()],
    )
    survey = ms.select("y ~ x + g", d, criteria=ms.CrossValidation(3))
    best_first = survey.table.sort_values("cv")
    winners = best_first.groupby("structure").candidate.first()
    return {
        "ols": ms.ols(
            "y ~ poly(when, 2) + ns(z, df=2) + C(g, Sum) + cut(w, 2)", d, weights="x"
        ).fit(),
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
        "survey": survey,
        "stack": survey.average(),
        **{name: survey.model(label) for name, label in winners.items()},
        "poisson ridge": ms.select(
            "count ~ x", d, ms.Ridge(1), family="poisson"
        ).best(),
        "winner": subsets.best(cov_type="HC1"),
        "lasso winner": ms.select("y ~ x + z", d, ms.Lasso(0.1)).best(),
        "stability": subsets.stability(resamples=5),
        "validation": ms.assess("y ~ x", d, ms.AsWritten(), cv=ms.Bootstrap(5)),
        "study": ms.assess("y ~ x", d, ms.Polynomial(), cv=2),
    }


def build_rarer():
    """The other structures, families and options. Every format could make them all."""
    d, families, links = frame(), sm.families, sm.families.links
    bare = ms.glm("count ~ x + offset(log(x))", d, family="poisson").fit()
    bare.remove_data()
    exposed = smf.glm("count ~ z", d, family=families.Poisson(), exposure=d.x).fit()
    logistic = ms.select(
        "label ~ x + z + w", d, ms.BestSubset(nbest=2), criteria=["aic", "mdl"]
    )
    steep = d.assign(y=np.exp(3 * d.x))
    return {
        "glm without data": bare,
        "exposure": ms.extend(exposed),
        "fixed alpha": ms.glm(
            "count ~ x", d, family=families.NegativeBinomial(alpha=0.3)
        ).fit(),
        "probit": ms.glm(
            "label ~ x", d, family=families.Binomial(links.Probit())
        ).fit(),
        "trials": ms.select(
            "cbind(count, 30 - count) ~ x + z", d, ms.Stepwise("backward")
        ),
        "gamma": ms.select(
            "y ~ x + z + g", d, ms.BestSubset(), family=families.Gamma(links.Log())
        ),
        "logistic": logistic,
        "logistic average": logistic.average(),
        "fits": ms.compare(
            [smf.ols(f"y ~ {terms}", d).fit() for terms in ("x", "x + g")]
        ),
        "steep": ms.select("y ~ x", steep, ms.Polynomial()),
        "surface": ms.select("y ~ x + z", d, ms.Polynomial(["x", "z"], 2), weights="x"),
        "waves": ms.select(
            "y ~ x * g", d, ms.Trigonometric("x", 1, period=5), criteria="loo"
        ),
        "every subset": ms.select(
            "y ~ 0 + x + g", d, ms.BestSubset(nbest="all"), sigma=1
        ),
        "pruned": ms.select(
            "y ~ x + z + w", d, ms.BestSubset(prune_by="bic", include="z")
        ),
        "default ridge": ms.select("y ~ x + z + g", d, ms.Ridge()),
        "default knn": ms.select("y ~ x + z", d, ms.KNN()),
        "stacked": ms.select(
            "y ~ x", d, [ms.Polynomial(max_degree=3), ms.KNN([2, 4])]
        ).average(),
        "learning curve": ms.learning_curve("y ~ x", d, cv=2),
    }


def answers(saved):
    """Return plain lists, which open under any version of anything."""
    found = {}
    if hasattr(saved, "table"):
        found["numbers"] = saved.table.select_dtypes("number").to_numpy(float).tolist()
    if hasattr(saved, "table") and "candidate" in saved.table:
        found["candidates"] = saved.table.candidate.tolist()
    if hasattr(saved, "predict"):
        found["predictions"] = saved.predict(frame()).to_numpy(float).tolist()
    if hasattr(saved, "best"):
        found["best"] = saved.best().predict(frame()).tolist()
    if hasattr(saved, "vc_bound"):
        found["statistics"] = np.array(
            [saved.vc_bound, saved.aic, saved.nobs, *saved.bse]
        ).tolist()
    if isinstance(saved, ms.Stability):
        found["frequencies"] = saved.params.frequency.tolist()
    choice = getattr(getattr(saved, "model", None), "choice", None)
    if choice and (corrected := choice.table(saved, 0.05)) is not None:
        found["corrected"] = corrected.to_numpy().tolist()
    return found


if __name__ == "__main__":
    warnings.simplefilter("error")
    builder = build_rarer if "rarer" in sys.argv[1] else build
    with open(sys.argv[1], "wb") as file:
        pickle.dump(
            {name: (saved, answers(saved)) for name, saved in builder().items()},
            file,
            protocol=4,
        )
