"""Time the building of a design by ``ms.ols`` and by patsy's ``dmatrices``.

Usage: OMP_NUM_THREADS=1 python -m tests.benchmarks.formulas

The times are medians of CPU time. Ours includes making the model, which is not fitted.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
import patsy

import modelsel_sm as ms

# Rows, numeric terms, and whether there is also a text factor.
SHAPES = [(100, 5, False), (2000, 400, False), (2000, 1000, False), (10**6, 5, True)]


def problem(nobs, terms, has_factor):
    rng = np.random.default_rng(0)
    names = [f"x{i}" for i in range(terms)]
    data = pd.DataFrame(rng.normal(size=(nobs, terms + 1)), columns=["y", *names])
    if has_factor:
        data["g"] = rng.choice(list("abcdefghij"), nobs)
        names.append("g")
    return "y ~ " + " + ".join(names), data


def our_matrix(formula, data):
    return ms.ols(formula, data).exog


def milliseconds(call):
    times = []
    while len(times) < 3 or sum(times) < 1:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return f"{1000 * np.median(times):,.1f} ms"


def main():
    print("| Rows | Numeric terms | Text factor | ms.ols | patsy |")
    print("|--:|--:|---|--:|--:|")
    for nobs, terms, has_factor in SHAPES:
        formula, data = problem(nobs, terms, has_factor)
        ours = milliseconds(partial(our_matrix, formula, data))
        try:
            theirs = milliseconds(partial(patsy.dmatrices, formula, data))
        except RecursionError:
            # patsy recurses for each + in a formula.
            theirs = "RecursionError"
        print(f"| {nobs:,} | {terms:,} | {has_factor} | {ours} | {theirs} |")


if __name__ == "__main__":
    main()
