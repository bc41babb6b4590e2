"""Check GLM tables, winners and stepwise searches against R, on public data sets.

Usage: python -m tests.reference.glm_sweep [count] [seed], with R, MASS and jsonlite.
Where R's answer differs, R's own arithmetic says which is better. What that does not
settle is printed, and makes the exit status 1.
"""

import collections
import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import modelsel_sm as ms
from tests.reference.glm_data import Case, cases

UNSETTLED = "UNSETTLED"

# Each family as R writes it, and as we do.
FAMILIES = {
    "binary": {
        "binomial()": "binomial",
        "binomial('probit')": families.Binomial(links.Probit()),
        "binomial('cloglog')": families.Binomial(links.CLogLog()),
    },
    "count": {
        "poisson()": "poisson",
        "quasipoisson()": "quasipoisson",
        "negative_binomial": "negative_binomial",
    },
    "positive": {
        "Gamma()": "gamma",
        "Gamma('log')": families.Gamma(links.Log()),
        "inverse.gaussian()": families.InverseGaussian(),
    },
}

Answer = dict[str, Any]


class Row(NamedTuple):
    """A row of one of our tables, with its fitted model."""

    family: str
    formula: str
    deviance: float
    aic: float | None
    """As R counts it, or None where R's is another quantity."""
    alpha: float
    is_separated: bool
    params: pd.Series
    errors: pd.Series

    def job(self) -> Answer:
        job = {"family": self.family, "formula": self.formula, "alpha": self.alpha}
        return job | {"params": self.params.to_dict()}


def named_as_in_r(values: pd.Series) -> pd.Series:
    values = values.rename({"Intercept": "(Intercept)"})
    return values.rename(lambda name: re.sub(r"\[T\.(\w)\]", r"\1", name))


def options_for(case: Case, family: str) -> dict[str, Any]:
    weights = None if (case.frame.w == 1).all() else "w"
    return {"family": FAMILIES[case.kind][family], "weights": weights}


def our_rows(case: Case, family: str) -> list[Row]:
    options = options_for(case, family)
    selection = ms.select(
        case.formula, case.frame, ms.BestSubset(), criteria="aic", **options
    )
    has_scale = case.kind == "positive"
    # R reads the weights of a density as frequencies, and has no quasi AIC.
    has_same_aic = "quasi" not in family and not (has_scale and options["weights"])
    rows = []
    for listed in selection.table.itertuples():
        fit = selection.model(listed.candidate)
        if listed.separated:
            # The winner has Firth's coefficients, and R knows only the maximum.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                fit = ms.glm(listed.formula, case.frame, **options).fit()
        row = Row(
            family=family,
            formula=listed.formula,
            deviance=listed.deviance,
            aic=listed.aic + 2 * has_scale if has_same_aic else None,
            alpha=getattr(listed, "alpha", 0.0),
            is_separated=listed.separated,
            params=named_as_in_r(fit.params),
            errors=named_as_in_r(fit.bse),
        )
        rows.append(row)
    return rows


def our_walk(case: Case, family: str) -> Answer:
    options = options_for(case, family)
    table = ms.select(
        case.formula, case.frame, ms.Stepwise(), criteria="aic", **options
    ).table
    end = table[table.stop].iloc[0]
    job = {
        "family": family,
        "formula": case.formula,
        "base": case.base,
        "terms": case.terms,
    }
    ours = re.findall(r"x\d", end.formula)
    return job | {"ours": ours, "aic": end.aic + 2 * (case.kind == "positive")}


def ask_r(case: Case, rows: list[Row], walks: list[Answer]) -> Answer:
    jobs = {"rows": [row.job() for row in rows], "walks": walks}
    script = Path(__file__).with_suffix(".R")
    with tempfile.TemporaryDirectory() as folder:
        case.frame.to_csv(Path(folder, "d.csv"), index=False)
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        subprocess.run(["Rscript", script], cwd=folder, check=True, timeout=300)
        return json.loads(Path(folder, "answers.json").read_text())


def is_close(ours: float, theirs: float | None, tolerance: float = 1e-6) -> bool:
    return theirs is not None and abs(ours - theirs) <= tolerance * abs(theirs) + 1e-8


def agrees(row: Row, theirs: Answer | None) -> bool:
    if theirs is None or not is_close(row.deviance, theirs["deviance"], 1e-5):
        return False
    if row.aic is not None and not is_close(row.aic, theirs["aic"]):
        return False
    if row.is_separated:
        return True  # the coefficients are wherever each solver stopped
    params = pd.Series(theirs["params"], dtype=float)
    errors = pd.Series(theirs["errors"], dtype=float)
    are_params_close = (row.params[params.index] - params).abs() <= 1e-3 * errors
    are_errors_close = (row.errors[errors.index] - errors).abs() <= 1e-3 * errors
    return bool(are_params_close.all() and are_errors_close.all())


def row_verdict(row: Row, answer: Answer) -> str:
    if agrees(row, answer["own"]):
        return "agree"
    if agrees(row, answer["restarted"]):
        is_lower = answer["own"] is None or is_no_worse(answer)
        return "R agrees when started from ours" if is_lower else UNSETTLED
    at_ours = answer["misfit_at_ours"]
    if row.family == "negative_binomial":
        reported = row.aic - 2 * (np.count_nonzero(row.params) + 1)
    else:
        reported = row.deviance
    if not is_close(reported, at_ours):
        return UNSETTLED
    if answer["own"] is None:
        return "R cannot fit, and confirms our value at our coefficients"
    if answer["own"]["misfit"] is None or at_ours < answer["own"]["misfit"]:
        return "R's likelihood is higher at our coefficients"
    return UNSETTLED


def is_no_worse(answer: Answer) -> bool:
    theirs = answer["own"]["misfit"]
    ours = answer["misfit_at_ours"]
    return theirs is None or ours < theirs or is_close(ours, theirs)


def walk_verdict(walk: Answer, answer: Answer) -> str:
    if answer["is_same"]:
        return "agree"
    if set(walk["ours"]) == set(answer["exact"]):
        return "R agrees when it refits every move"
    if answer["aic_of_ours"] is None or answer["aic"] is None:
        return UNSETTLED
    if is_close(answer["aic"], answer["aic_of_ours"]):
        return "tied by R's AIC"
    if answer["aic_of_ours"] < answer["aic"]:
        return "R's AIC is lower at our end"
    return UNSETTLED


def check(case: Case, tally: collections.Counter[str]) -> None:
    rows = []
    walks = []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for family in FAMILIES[case.kind]:
            rows += our_rows(case, family)
            if "quasi" not in family:
                walks.append(our_walk(case, family))
    answers = ask_r(case, rows, walks)
    tally[f"data sets: {case.kind}"] += 1
    for name, judge, ours in (
        ("rows", row_verdict, rows),
        ("walks", walk_verdict, walks),
    ):
        for one, answer in zip(ours, answers[name], strict=True):
            verdict = judge(one, answer)
            tally[f"{name}: {verdict}"] += 1
            if verdict == UNSETTLED:
                print(case.name, one, answer, sep="\n", end="\n\n", flush=True)


def main(count: int = 90, seed: int = 0) -> bool:
    tally: collections.Counter[str] = collections.Counter()
    for case in cases(count, seed):
        try:
            check(case, tally)
        except Exception as error:
            tally[f"errors: {UNSETTLED}"] += 1
            print(case.name, repr(error), end="\n\n", flush=True)
    for name, total in sorted(tally.items()):
        print(f"{total:6d}  {name}")
    return any(UNSETTLED in name for name in tally)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
