"""An average over all the subsets of 15 terms, with its errors, against MuMIn's."""

import numpy as np

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.races import Race
from tests.benchmarks.timing import has_r, timed_in_r

_TERMS = 15
_TERMS_IN_R = 10
"""R would take minutes on them all. Its time is scaled by the number of models, which
flatters it, since the larger models take longer."""
_ROWS = 300


def _averaged(frame, family, jobs):
    sel = ms.select(
        "y ~ .", frame, ms.BestSubset(), family=family, criteria="aicc", n_jobs=jobs
    )
    average = sel.average()
    assert not average.weights_se.any()
    return np.concatenate([average.params, average.bse])


def _race(frame_of, family, fit_in_r):
    def prepare(seed):
        frame = frame_of(seed)
        fewer = frame.drop(columns=frame.columns[_TERMS_IN_R:_TERMS])

        def peer():
            subsets = f"suppressMessages(dredge({fit_in_r}, na.action = na.fail)))"
            call = f"coefTable(model.avg({subsets}), full = TRUE, adjust.se = FALSE)"
            answer = "fit[order(rownames(fit)), 1:2]"
            seconds, expected = timed_in_r("MuMIn", call, answer, fewer)
            # R stops its iterations sooner.
            np.testing.assert_allclose(_averaged(fewer, family, 1), expected, rtol=1e-3)
            return seconds * 2 ** (_TERMS - _TERMS_IN_R), None

        return lambda jobs: _averaged(frame, family, jobs), peer

    return prepare


RACES = [
    Race(
        f"Average of every subset with errors, {words}, {_ROWS} x {_TERMS}",
        f"MuMIn's `dredge` and `model.avg`, timed on {_TERMS_IN_R} terms and "
        f"multiplied by {2 ** (_TERMS - _TERMS_IN_R)}",
        500,
        _race(frame_of, family, fit_in_r),
        lambda: has_r("MuMIn"),
    )
    for words, frame_of, family, fit_in_r in (
        (
            "least squares",
            lambda seed: data.regression("ar", _TERMS, seed, _ROWS),
            None,
            "lm(y ~ ., d",
        ),
        (
            "logistic",
            lambda seed: data.classes(_TERMS, seed, _ROWS),
            "binomial",
            "glm(y ~ ., binomial, d",
        ),
    )
]
