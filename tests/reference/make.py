"""Rewrite answers.tsv. Run `python -m tests.reference.make`, with R, leaps, MASS, boot and BMS."""

import subprocess
import tempfile
from pathlib import Path

from tests import datasets

HERE = Path(__file__).parent
SETS = {"ISLR": ["Auto", "Hitters", "Carseats"], "MASS": ["UScrime", "birthwt", "Insurance"]}

with tempfile.TemporaryDirectory() as folder:
    for package, names in SETS.items():
        for name in names:
            datasets.load(package, name).to_csv(Path(folder, f"{name}.csv"), index=False)
    printed = subprocess.check_output(["Rscript", HERE / "answers.R"], cwd=folder, text=True)
(HERE / "answers.tsv").write_text(printed.replace("\t\n", "\n"))
