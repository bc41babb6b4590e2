"""Clocks for Python calls and for R's."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np


def timed(call, budget=1.0):
    """Return the median seconds of the calls that fit the budget, and the result."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


@cache
def has_r(package):
    command = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def timed_in_r(package, call, answer, data):
    """Time ``call`` on the frame ``d`` in R, and evaluate ``answer`` on its ``fit``."""
    script = f"""
        suppressMessages(library({package})); d <- read.csv("d.csv"); times <- c()
        while (sum(times) < 1) {{
            start <- Sys.time(); fit <- {call}
            times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
        }}
        cat(median(times), sprintf("%.15g", {answer}))
    """
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "d.csv"), index=False)
        seconds, *numbers = map(
            float,
            subprocess.check_output(["Rscript", "-e", script], cwd=folder).split(),
        )
    return seconds, np.array(numbers)


def in_fresh_process(code, **environment):
    """Run code that prints one number. Bytecode is cached, as when installed."""
    environment["PYTHONDONTWRITEBYTECODE"] = ""
    return float(
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | environment
        )
    )


def added_gigabytes(setup, call):
    """Return how far a call raises a fresh process's peak memory (on Linux)."""
    return in_fresh_process(f"""
import pathlib, re
import modelsel_sm as ms
from tests.benchmarks import data
def kilobytes(name):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(name + r":\\s*(\\d+)", status)[1])
{setup}
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
{call}
print((kilobytes("VmHWM") - before) * 1024 / 1e9)
""")
