"""What every long call owes its user: a sign of life, and no fight for the cores."""

import io
import sys
import threading

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_info, threadpool_limits

import modelsel_sm as ms
from modelsel_sm.support import progress
from tests.helpers import noise

FRAME = noise(60, 2)
PROBLEM = ms.Problem(lambda x: x[:, 0], bounds=[(0, 1)], nobs=20, sigma=0.2)


class Terminal(io.StringIO):
    """A screen that also notes which bars were up together."""

    def __init__(self):
        super().__init__()
        self.scenes = set()
        self.has_text = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        shown = [work for work in progress._screen.opened if work._bar is not None]
        self.scenes.add(tuple(work._label for work in shown))
        self.has_text.set()
        return super().write(text)


@pytest.fixture
def watch(monkeypatch):
    """Return a function that starts a terminal, since pytest resets stderr itself."""

    def start(quiet_seconds=0):
        terminal = Terminal()
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
        return terminal

    return start


def select(structure=None, **options):
    return ms.select("y ~ .", FRAME, structure or ms.Ridge(), **options)


CALLS = {
    "cv": lambda: select(criteria="cv"),
    "loo": lambda: select(criteria="loo"),
    "bootstrap": lambda: select(criteria=ms.Bootstrap(3)),
    "covariance_penalty": lambda: select(criteria=ms.CovariancePenalty(4)),
    "neighbours": lambda: select(ms.KNN()),
    "Estimators": lambda: select(
        ms.Estimators({"line": LinearRegression()}), criteria="holdout"
    ),
    "Assessing": lambda: ms.assess("y ~ .", FRAME, ms.Ridge(), cv=2),
    "Resampling": lambda: select().stability(resamples=2),
    "Learning curve": lambda: ms.learning_curve("y ~ .", FRAME, cv=2),
    "Simulating": lambda: ms.bias_variance(PROBLEM, ms.Polynomial(), runs=2),
    "Measuring": lambda: ms.vc.measure(LinearRegression(), 2, repeats=2),
    "Labellings": lambda: ms.vc.shatters([0, 1], LinearRegression()),
}


@pytest.mark.parametrize("label", CALLS)
def test_long_work_shows_a_bar_and_takes_it_down(watch, label):
    terminal = watch()
    CALLS[label]()
    assert f"{label}:" in terminal.getvalue()
    assert not progress._screen.opened


@pytest.mark.parametrize("label", CALLS)
def test_quick_work_shows_nothing(watch, label):
    terminal = watch(quiet_seconds=1e6)
    CALLS[label]()
    assert not terminal.getvalue()


def test_bars_nest_two_deep_with_the_outermost_first(watch):
    terminal = watch()
    ms.assess("y ~ .", FRAME, ms.KNN(3), criteria=ms.CrossValidation(2), cv=2)
    assert ("Assessing", "cv") in terminal.scenes
    assert {scene[0] for scene in terminal.scenes if scene} == {"Assessing"}
    assert max(map(len, terminal.scenes)) == 2


def test_one_long_step_still_shows(watch):
    terminal = watch()

    class Waiting:
        def fit(self, sample):
            assert terminal.has_text.wait(60)
            return ms.Ridge().fit(sample)

    select(Waiting())
    assert "Selecting [" in terminal.getvalue()


@pytest.mark.parametrize("criterion", ["cv", "loo", "holdout", "bootstrap"])
def test_an_interruption_leaves_no_bar(watch, criterion):
    def loss(y, prediction):
        if progress._screen.opened and is_armed:
            raise KeyboardInterrupt
        return np.abs(y - prediction)

    is_armed = False
    selection = select(ms.KNN(3), loss=loss, criteria="cv")
    watch()
    is_armed = True
    # Holding the traceback, as a terminal does, keeps generators suspended.
    with pytest.raises(KeyboardInterrupt) as held:
        selection.best(ms.CrossValidation(3) if criterion == "cv" else criterion)
    assert held.traceback
    assert not progress._screen.opened


def test_other_threads_draw_nothing(watch):
    terminal = watch()
    thread = threading.Thread(target=CALLS["cv"])
    thread.start()
    thread.join()
    assert not terminal.getvalue()


def blas_threads():
    return {
        one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"
    }


class Watchful(LinearRegression):
    """An estimator that refuses to fit while BLAS has threads."""

    def fit(self, x, y, sample_weight=None):
        assert blas_threads() == {1}
        return super().fit(x, y, sample_weight)


WATCHFUL = ms.Estimators({"line": Watchful()})


@pytest.mark.parametrize(
    "study",
    [
        lambda: ms.assess("y ~ .", FRAME, WATCHFUL, cv=2),
        lambda: ms.learning_curve("y ~ .", FRAME, WATCHFUL, sizes=[12], cv=2),
        lambda: ms.simulate(PROBLEM, WATCHFUL, runs=2),
        lambda: ms.bias_variance(PROBLEM, WATCHFUL, runs=2),
        lambda: ms.vc.measure(Watchful(), 1, repeats=2),
        lambda: ms.vc.labellings([0, 1], Watchful()),
    ],
)
def test_a_study_holds_blas_to_one_thread_and_restores_it(study):
    with threadpool_limits(2):
        before = blas_threads()
        study()
        assert blas_threads() == before
