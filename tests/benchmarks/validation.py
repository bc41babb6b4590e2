"""The optimism bootstrap of a backward search, against rms and a loop over ``step``."""

from functools import partial

import modelsel_sm as ms
from tests.benchmarks.any_size import sparse
from tests.benchmarks.races import Race
from tests.benchmarks.timing import has_r, timed_in_r

RESAMPLES = 200
_STEPPED = 5
"""The loop would take minutes, so only this many of its resamples are timed."""

_STEP = "step(glm(y ~ ., binomial, {}), direction = 'backward', trace = 0)"


def _rms(frame):
    """It drops terms by Wald tests from the full fit, so its choices can differ."""
    model = f"lrm(y ~ {' + '.join(frame.columns[:-1])}, d, x = TRUE, y = TRUE)"
    call = f"capture.output(validate({model}, B = {RESAMPLES}, bw = TRUE))"
    return timed_in_r("rms", call, "0", frame)[0], None


def _step_loop(frame):
    """The answer is the size of the model at which it stops on all the rows."""
    # step evaluates its data again at each move, so the rows must be drawn beforehand.
    draw = "b <- d[sample(nrow(d), replace = TRUE), ]"
    call = f"for (i in 1:{_STEPPED}) {{ {draw}; predict({_STEP.format('b')}, d) }}"
    seconds, size = timed_in_r("stats", call, f"{_STEP.format('d')}$rank", frame)
    return seconds * RESAMPLES / _STEPPED, size


def _validate(peer, seed):
    frame = sparse(1000, 20, "binomial", seed)
    backward = ms.Stepwise("backward")
    options = {"family": "binomial", "criteria": "aic"}
    table = ms.select("y ~ .", frame, backward, **options).table
    size = table.complexity[table.stop]

    def ours(jobs):
        cv = ms.Bootstrap(RESAMPLES)
        ms.assess("y ~ .", frame, backward, cv=cv, n_jobs=jobs, **options).metrics()
        return size

    return ours, partial(peer, frame)


RACES = [
    Race(
        f"{RESAMPLES} resamples of a logistic backward search, 1,000 x 20",
        words,
        target,
        partial(_validate, peer),
        partial(has_r, package),
    )
    for words, target, peer, package in [
        ("rms's `validate(bw=TRUE)`", 2, _rms, "rms"),
        ("a loop over R's `step`", 50, _step_loop, "stats"),
    ]
]
