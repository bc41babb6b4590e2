"""Corrected p-values for the Hitters data, whose 19 terms have 524,288 subsets."""

import modelsel_sm as ms
from tests.benchmarks.timing import timed
from tests.datasets import load


def _time(criterion, words):
    def measure(seed):
        hitters = load("ISLR", "Hitters")

        def call():
            return ms.select("Salary ~ .", hitters, ms.BestSubset()).inference(
                criterion
            )

        call()
        return timed(call)[0]

    return f"`inference` on Hitters, {words}", 1, "s", measure


LIMITS = [_time(None, "the default winner"), _time("ebic", "the six terms by `ebic`")]
