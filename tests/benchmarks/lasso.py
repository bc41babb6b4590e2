"""The lasso against glmnet, scikit-learn and adelie, with 100 penalties and 10 folds.

adelie needs NumPy 1. Install it elsewhere, and name that Python in ADELIE_PYTHON.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.races import Race
from tests.benchmarks.timing import has_r, timed

_ADELIE_PYTHON = os.environ.get("ADELIE_PYTHON", sys.executable)


def sparse(rows, columns, family, seed):
    """Ten coefficients are ±1, or for classes ±0.5, on AR(0.5) columns."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((columns, rows))
    for j in range(1, columns):
        x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
    x = (x.T - x.mean(axis=1)) / x.std(axis=1)
    eta = x[:, rng.permutation(columns)[:10]] @ rng.choice([-1, 1], 10)
    if family == "gaussian":
        return data.frame(x, eta + 2 * rng.standard_normal(rows))
    return data.frame(x, eta / 2 + rng.logistic(size=rows) > 0)


def _timed_elsewhere(command, frame):
    """Run a script that reads the file d, and prints its seconds and its answer."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy().T.tofile(Path(folder, "d"))
        seconds, *answer = map(
            float, subprocess.check_output(command, cwd=folder).split()
        )
    return seconds, np.array(answer)


def _in_r(call, answer, frame, family):
    rows, width = frame.shape
    script = f"""
        suppressMessages(library(glmnet)); times <- c()
        d <- matrix(readBin("d", "double", {rows * width}), {rows})
        x <- d[, -{width}]; y <- d[, {width}]; folds <- (seq_along(y) - 1) %% 10 + 1
        family <- "{family}"
        while (sum(times) < 1) {{
            start <- Sys.time(); fit <- {call}
            times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
        }}
        cat(median(times), sprintf("%.15g", {answer}))
    """
    return _timed_elsewhere(["Rscript", "-e", script], frame)


def glmnet(frame, family):
    # It stops once the fit hardly changes, so only its first penalties are compared.
    return _in_r("glmnet(x, y, family)", "deviance(fit)[1:40]", frame, family)


def cv_glmnet(frame, family):
    call = "cv.glmnet(x, y, family = family, foldid = folds)"
    return _in_r(call, "min(fit$cvm)", frame, family)


def _folds(frame):
    from sklearn.model_selection import PredefinedSplit

    return PredefinedSplit(np.arange(len(frame)) % 10)


def lasso_cv(frame, family):
    from sklearn.linear_model import LassoCV

    model = LassoCV(eps=1e-4, cv=_folds(frame))
    seconds, _ = timed(lambda: model.fit(frame.drop(columns="y"), frame.y))
    return seconds, model.mse_path_.mean(axis=1).min()


@cache
def _has_adelie():
    command = [_ADELIE_PYTHON, "-c", "import adelie"]
    return not subprocess.run(command, capture_output=True).returncode


def adelie(frame, family):
    """It draws its own folds, so only its penalties are compared."""
    script = f"""
import time, adelie, numpy as np
d = np.fromfile("d").reshape(-1, {len(frame)}).T
start = time.perf_counter()
fit = adelie.cv_grpnet(
    d[:, :-1], adelie.glm.{family}(d[:, -1]), n_folds=10, seed=0, progress_bar=False,
    min_ratio=1e-2 if len(d) < d.shape[1] else 1e-4,
)
print(time.perf_counter() - start, *fit.lmdas)
"""
    return _timed_elsewhere([_ADELIE_PYTHON, "-c", script], frame)


_ANSWERS = {
    glmnet: lambda table: table.rss[:40],
    cv_glmnet: lambda table: table.cv.min(),
    lasso_cv: lambda table: table.cv.min(),
    adelie: lambda table: table.alpha,
}


def against(peer, rows, columns, family="gaussian"):
    def prepare(seed):
        frame = sparse(rows, columns, family, seed)
        criterion = "aic" if peer is glmnet else ms.CrossValidation(_folds(frame))

        def ours(jobs):
            sel = ms.select(
                "y ~ .",
                frame,
                ms.Lasso(),
                criteria=criterion,
                family=family,
                n_jobs=jobs,
            )
            return _ANSWERS[peer](sel.table)

        return ours, lambda: peer(frame, family)

    return prepare


def _has_glmnet():
    return has_r("glmnet")


RACES = [
    Race(
        "Lasso path, 100,000 x 200",
        "glmnet",
        4,
        against(glmnet, 100_000, 200),
        _has_glmnet,
        tolerance=1e-3,
    ),
    Race(
        "Lasso with `cv`, 100,000 x 200",
        "`LassoCV`",
        5,
        against(lasso_cv, 100_000, 200),
        tolerance=1e-3,
    ),
    Race(
        "Lasso with `cv`, 200 x 10,000",
        "adelie",
        2,
        against(adelie, 200, 10_000),
        _has_adelie,
        tolerance=1e-3,
    ),
    *(
        Race(
            f"Logistic lasso with `cv`, {rows:,} x {columns:,}",
            name,
            2,
            against(peer, rows, columns, "binomial"),
            is_available,
            tolerance=1e-3,
        )
        for rows, columns in ((20_000, 100), (200, 5_000))
        for name, peer, is_available in (
            ("`cv.glmnet`", cv_glmnet, _has_glmnet),
            ("adelie", adelie, _has_adelie),
        )
    ),
]
