"""Rewrite significance.tsv. Run `python -m tests.reference.significance`. Needs R."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tests import datasets

HERE = Path(__file__).parent
ANSWERS = HERE / "significance.tsv"


class Case(NamedTuple):
    source: str
    formula: str
    family: str | None = None
    weights: str | None = None
    p_enter: float = 0.05
    p_remove: float = 0.1

    @property
    def data(self):
        return datasets.load(*self.source.split("/"))


_SALARY = (
    "Salary ~ AtBat + Hits + HmRun + Walks + CAtBat + CHits + CHmRun + CRuns + CRBI"
    " + CWalks + League + Division + PutOuts + Assists"
    " + League:Division + Hits:Division"
)
CASES = {
    "cement": Case("MASS/cement", "y ~ x1 + x2 + x3 + x4", p_enter=0.1),
    "weighted": Case("ISLR/Hitters", _SALARY, weights="Years"),
    "interactions": Case(
        "ISLR/Carseats",
        "Sales ~ (Price + Income + Advertising + ShelveLoc + US)^2",
        p_enter=0.15,
        p_remove=0.15,
    ),
    "binomial": Case(
        "MASS/birthwt",
        "low ~ age + lwt + factor(race) + smoke + ptl + ht + ui + ftv + smoke:ui",
        "binomial",
        p_enter=0.1,
        p_remove=0.15,
    ),
    "poisson": Case(
        "MASS/Insurance",
        "Claims ~ (factor(District) + Group + Age)^2 + offset(log(Holders))",
        "poisson",
        p_enter=0.3,
        p_remove=0.35,
    ),
    "quasipoisson": Case(
        "MASS/quine", "Days ~ (Eth + Sex + Age + Lrn)^2 - Age:Lrn", "quasipoisson"
    ),
    "gamma": Case(
        "ISLR/Carseats",
        "Price ~ CompPrice + Sales + Income + Advertising + ShelveLoc + Age + Urban",
        "gamma",
    ),
    "log gamma": Case("ISLR/Hitters", _SALARY, "log gamma", weights="Years"),
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            case.data.dropna().to_csv(Path(folder, f"{name}.csv"), index=False)
        listed = pd.DataFrame(CASES.values(), list(CASES))
        listed.to_csv(Path(folder, "cases.csv"), index_label="case")
        command = ["Rscript", HERE / "significance.R"]
        ANSWERS.write_text(subprocess.check_output(command, cwd=folder, text=True))


if __name__ == "__main__":
    main()
