"""Print the tables of docs/performance.md. A peer that is not installed is skipped."""

import argparse
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks import (
    any_size,
    averaging,
    glm,
    inference,
    lasso,
    limits,
    neighbours,
    races,
    splines,
    studies,
    survey,
    validation,
    weights,
)
from tests.benchmarks.timing import timed

RACES = races.RACES + any_size.RACES + glm.RACES + studies.RACES
RACES += lasso.RACES + splines.RACES + averaging.RACES + validation.RACES
LIMITS = limits.LIMITS + any_size.LIMITS + glm.LIMITS + weights.LIMITS
LIMITS += neighbours.LIMITS + survey.LIMITS + inference.LIMITS


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def run(race, seeds):
    """Return one race's row. A ratio is peer's time/ours, as a median over seeds."""
    if not race.is_available():
        return f"| {race.job} | {race.peer} (not installed) | | | | | {race.target}x |"
    times = []
    for seed in seeds:
        ours, peer = race.prepare(seed)
        ours(2)
        with threadpool_limits(1):
            one, answer = timed(lambda ours=ours: ours(1))
        two, _ = timed(lambda ours=ours: ours(2))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            seconds, expected = peer()
        if expected is not None:
            np.testing.assert_allclose(
                np.ravel(answer),
                np.ravel(expected),
                rtol=race.tolerance,
                err_msg=race.job,
            )
        times.append((seconds, two, seconds / one, seconds / two))
    seconds, two, alone, paired = np.median(times, axis=0)
    cells = [
        race.job,
        race.peer,
        duration(seconds),
        duration(two),
        *(f"{r:.1f}x" if r < 10 else f"{r:.0f}x" for r in (alone, paired)),
    ]
    return f"| {' | '.join(cells)} | {race.target}x |"


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks", description=__doc__
    )
    parser.add_argument(
        "words", nargs="*", help="run only the jobs whose names contain one of these"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    options = parser.parse_args()

    def is_wanted(job):
        return not options.words or any(
            word.lower() in job.lower() for word in options.words
        )

    print(
        "| Job | Peer | Peer's time | Ours "
        "| Ratio, 1 thread | Ratio, 2 threads | Target |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for race in (race for race in RACES if is_wanted(race.job)):
        print(run(race, options.seeds), flush=True)
    print("\n| Job | Measured | Limit |\n|---|--:|--:|")
    for job, limit, unit, measure in (limit for limit in LIMITS if is_wanted(limit[0])):
        measured = np.median([measure(seed) for seed in options.seeds])
        print(
            f"| {job} | {measured:.3g} {unit} | {f'{limit} {unit}' if limit else ''} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
