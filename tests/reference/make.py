"""Rewrite answers.tsv. Run `python -m tests.reference.make`.

It needs R, with leaps, MASS, boot, BMS, MuMIn, brglm2, pscl, lme4 and nnet.
"""

import subprocess
import tempfile
from pathlib import Path

from tests import datasets
from tests.families import frames

HERE = Path(__file__).parent
SETS = {
    "ISLR": ["Auto", "Hitters", "Carseats"],
    "MASS": ["UScrime", "birthwt", "Insurance", "Boston", "quine"],
    "datasets": ["mtcars"],
    "ggplot2": ["diamonds"],
    "lme4": ["sleepstudy"],
    "pscl": ["bioChemists"],
}

with tempfile.TemporaryDirectory() as folder:
    for package, names in SETS.items():
        for name in names:
            datasets.load(package, name).to_csv(
                Path(folder, f"{name}.csv"), index=False
            )
    for make in (frames.pbc, frames.cbpp):
        make().to_csv(Path(folder, f"{make.__name__}.csv"), index=False)
    printed = subprocess.check_output(
        ["Rscript", HERE / "answers.R"], cwd=folder, text=True
    )
(HERE / "answers.tsv").write_text(printed.replace("\t\n", "\n"))
