"""Rewrite lasso.tsv. Run `python -m tests.reference.lasso`. It needs R's glmnet."""

import subprocess
import tempfile
from pathlib import Path

from tests import datasets

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    # Five folds then have equal sizes, so every way to average them agrees.
    hitters = datasets.load("ISLR", "Hitters").dropna()[:260]
    hitters.to_csv(Path(folder, "Hitters.csv"), index=False)
    printed = subprocess.check_output(
        ["Rscript", HERE / "lasso.R"], cwd=folder, text=True
    )
(HERE / "lasso.tsv").write_text(printed)
