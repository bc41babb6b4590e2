"""Rewrite averaging.json. Run `python -m tests.reference.averaging`, with R's MuMIn."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from statsmodels.genmod import families

from tests import datasets

ANSWERS = Path(__file__).with_suffix(".json")
NEW_ROWS = slice(0, 140, 35)


class Case(NamedTuple):
    source: tuple[str, str]
    formula: str
    in_r: str
    options: dict
    constraints: dict = {}  # noqa: RUF012
    subset_in_r: str = ""

    def data(self):
        frame = datasets.load(*self.source).dropna()
        return (
            frame.astype({"race": str}).replace({"race": _RACES})
            if "race" in frame
            else frame
        )


_RACES = {"1": "white", "2": "black", "3": "other"}
_HITTERS = ("ISLR", "Hitters")
_SALARY = "Salary ~ Hits + CRBI + PutOuts + Division + League + Errors + CRBI:Division"
CASES = {
    "weighted least squares": Case(
        _HITTERS, _SALARY, "lm({}, d, weights = Years)", {"weights": "Years"}
    ),
    "binomial": Case(
        ("MASS", "birthwt"),
        "low ~ age + lwt + race + smoke + ht + ptl + race:smoke",
        "glm({}, binomial, d, control = tight)",
        {"family": "binomial"},
    ),
    "poisson with an offset": Case(
        ("MASS", "epil"),
        "y ~ trt + age + V4 + period + lbase + trt:lbase + offset(log(base))",
        "glm({}, poisson, d, control = tight)",
        {"family": "poisson"},
    ),
    "quasipoisson": Case(
        ("pscl", "bioChemists"),
        "art ~ fem + mar + kid5 + phd + ment + fem:ment + fem:mar",
        "glm({}, quasipoisson, d, control = tight)",
        {"family": "quasipoisson"},
    ),
    "negative binomial": Case(
        ("MASS", "quine"),
        "Days ~ Eth + Sex + Age + Lrn + Eth:Age + Sex:Age + Eth:Sex",
        "glm.nb({}, d, control = glm.control(epsilon = 1e-11, maxit = 200))",
        {"family": "negative_binomial"},
    ),
    "gamma": Case(
        _HITTERS,
        _SALARY,
        "glm({}, Gamma(log), d, control = tight)",
        {"family": families.Gamma(families.links.Log())},
    ),
    "constrained": Case(
        ("MASS", "epil"),
        "y ~ trt + age + V4 + period + lbase + lage + I(lbase^2)",
        "glm({}, quasipoisson, d, control = tight)",
        {"family": "quasipoisson"},
        {
            "exclude": [("V4", "period"), ("age", "lage")],
            "requires": {"I(lbase^2)": "lbase"},
        },
        "!(V4 && period) && !(age && lage) && dc(lbase, `I(lbase^2)`)",
    ),
    "weighted probit": Case(
        ("MASS", "birthwt"),
        "low ~ age + lwt + race + smoke + ui + ftv",
        "glm({}, binomial(probit), d, weights = ptl + 1, control = tight)",
        {
            "family": families.Binomial(families.links.Probit()),
            "weights": datasets.load("MASS", "birthwt").ptl + 1,
        },
    ),
}


def key_of(name):
    """Spell a coefficient, a term or a model alike, whether R named it or we did."""
    plain = re.sub(r"\[T\.|[]()]", "", name).replace("intercept", "")
    plain = plain.replace(" ** ", "^")
    terms = (":".join(sorted(term.split(":"))) for term in plain.split(" + "))
    return " + ".join(sorted(terms))


def _answers(case):
    data = case.data()
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "d.csv"), index=False)
        data[NEW_ROWS].to_csv(Path(folder, "new.csv"), index=False)
        call = case.in_r.format(case.formula)
        command = [
            "Rscript",
            ANSWERS.with_suffix(".R"),
            call,
            case.subset_in_r or "TRUE",
        ]
        printed = subprocess.check_output(command, cwd=folder, text=True)
    answers = {}
    for line in printed.splitlines():
        kind, name, *numbers = line.split("\t")
        answers.setdefault(kind, {})[key_of(name)] = list(map(float, numbers))
    return answers


if __name__ == "__main__":
    lines = [f'"{name}": {json.dumps(_answers(case))}' for name, case in CASES.items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
