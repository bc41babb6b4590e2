"""Rewrite splines.json. Run `python -m tests.reference.splines`, with R and mgcv.

mgcv gets our columns and which of them share a penalty, and chooses the penalties
itself. For a GLM ``gam`` uses Laplace's method, and ``bam`` the working model, like us.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.genmod import families

import modelsel_sm as ms
from tests import datasets

ANSWERS = Path(__file__).with_suffix(".json")
CHECKED_ROWS = slice(0, 200, 20)

_ARTICLES = ("pscl", "bioChemists", "art ~ ment + phd + fem + kid5")
CASES = {
    "gaussian": ("MASS", "Boston", "medv ~ crim + lstat + C(rad)", {"weights": "rm"}),
    "binomial": ("MASS", "Pima.te", "type ~ glu + ped + age", {}),
    "poisson": (
        "carData",
        "Ornstein",
        "interlocks ~ assets + nation + offset(log(assets) / 4)",
        {"family": "poisson"},
    ),
    "quasipoisson": (*_ARTICLES, {"family": "quasipoisson"}),
    "nb": (*_ARTICLES, {"family": "negative_binomial"}),
    "Gamma(log)": (
        "ISLR",
        "Hitters",
        "Salary ~ CHits + Years + Walks",
        {"family": families.Gamma(families.links.Log())},
    ),
}
"""By R's name for the family."""


def select(family):
    package, name, formula, options = CASES[family]
    data = datasets.load(package, name).dropna()
    sel = ms.select(formula, data, ms.Spline(), criteria="aic", **options)
    return sel, data


def _answer(fitter, family):
    sel, data = select(family)
    fits = sel.path.fits
    response = sel.path.sample.response
    coding = fits.coding
    blocks = fits.basis.blocks(sel.path.sample.design.rows)
    columns = np.vstack([block.times(coding.transform) for _, block in blocks])
    groups = coding.groups.spread(np.arange(len(fits.penalties)) + 1)
    rows = {"y": response.y, "weight": response.weights, "shift": response.offset}
    with tempfile.TemporaryDirectory() as folder:
        tables = {"columns": columns, "groups": {"group": groups}, "rows": rows}
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(Path(folder, f"{name}.csv"), index=False)
        command = ["Rscript", ANSWERS.with_suffix(".R"), fitter, family]
        printed = np.array(subprocess.check_output(command, cwd=folder).split(), float)
    edf, eta, se = np.split(printed, [len(groups), len(groups) + len(data)])
    return {
        "edf": np.bincount(coding.owners + 1, edf).round(6).tolist(),
        "eta": (eta + response.offset)[CHECKED_ROWS].round(6).tolist(),
        "se": se[CHECKED_ROWS].round(6).tolist(),
    }


if __name__ == "__main__":
    lines = [
        f'"{fitter} {family}": {json.dumps(_answer(fitter, family))}'
        for family in CASES
        for fitter in (["gam"] if family == "gaussian" else ["gam", "bam"])
    ]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
