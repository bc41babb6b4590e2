"""Rewrite validation.tsv. Run `python -m tests.reference.validation`. It needs rms."""

import subprocess
import tempfile
from pathlib import Path

from tests import datasets

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    for package, name in [("MASS", "birthwt"), ("ISLR", "Hitters")]:
        datasets.load(package, name).to_csv(Path(folder, f"{name}.csv"), index=False)
    printed = subprocess.check_output(
        ["Rscript", HERE / "validation.R"], cwd=folder, text=True
    )
(HERE / "validation.tsv").write_text(printed)
