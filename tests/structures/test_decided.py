"""A study may cut a stepwise search short, but never so as to change a winner."""

import numpy as np
import pytest
import statsmodels.api as sm

import modelsel_sm as ms
from modelsel_sm.criteria.registry import resolve, resolve_all
from modelsel_sm.paths.decided import for_winners
from modelsel_sm.selection.scoring import fit_path, score, winner
from tests import datasets
from tests.helpers import noise
from tests.reference.significance import CASES

BACKWARD = ms.Stepwise("backward")
FAMILIES = {"log gamma": sm.families.Gamma(sm.families.links.Log())}


def pick(path, criterion):
    return path.labels[winner(path, criterion, score(path, criterion).values)]


def cut_short(sample, structures, criteria):
    return fit_path(for_winners(sample, structures, resolve_all(criteria)), structures)


@pytest.mark.parametrize("name", CASES)
def test_the_winner_is_that_of_the_whole_search(name):
    case = CASES[name]
    options = {"family": FAMILIES.get(case.family, case.family), "criteria": "aic"}
    sel = ms.select(case.formula, case.data, BACKWARD, weights=case.weights, **options)
    rng = np.random.default_rng(0)
    for structure in (BACKWARD, ms.Stepwise("backward", max_terms=4, p_remove=0.5)):
        sample = sel.path.sample.take(rng.integers(sel.nobs, size=sel.nobs))
        whole = fit_path(sample, [structure])
        for own in ("aic", "bic", "mdl", "robust_ebic", "stop_distance"):
            short = cut_short(sample, [structure], own)
            assert pick(short, resolve(own)) == pick(whole, resolve(own))


def test_a_winner_past_the_stop_is_found():
    """x0 and x1 help only together, and too little to repay two parameters."""
    frame = noise(200, 3)
    frame["x1"] = frame.x0 + frame.x1 / 100
    fits = sm.OLS(frame.y, sm.add_constant(frame[["x0", "x1", "x2"]])).fit()
    contrast = (frame.x1 - frame.x0) / (frame.x1 - frame.x0).std()
    frame["y"] = fits.resid / fits.resid.std() + frame.x2 + contrast * (3 / 200) ** 0.5
    sel = ms.select("y ~ .", frame, BACKWARD, criteria=["stop_distance", "aic"])
    assert sel.choices.candidate.tolist() == ["x0 + x1 + x2", "x2"]
    assert pick(cut_short(sel.path.sample, [BACKWARD], "aic"), resolve("aic")) == "x2"


def test_studies_cut_it_short_unless_they_average(monkeypatch):
    carseats = datasets.load("ISLR", "Carseats")
    lengths = []
    fit = ms.Stepwise.fit

    def recorded(structure, sample):
        path = fit(structure, sample)
        lengths.append(len(path))
        return path

    sel = ms.select("Sales ~ .", carseats, BACKWARD, criteria="aic")
    monkeypatch.setattr(ms.Stepwise, "fit", recorded)
    options = {"criteria": "aic", "cv": 2, "n_jobs": 1}
    ms.assess("Sales ~ .", carseats, BACKWARD, average="aic", **options)
    assert lengths == [11, 11]
    ms.assess("Sales ~ .", carseats, BACKWARD, **options)
    sel.stability(resamples=2, n_jobs=1)
    assert len(lengths) == 6 and max(lengths[2:]) < 11


def test_only_what_can_be_decided_is_cut_short():
    carseats = datasets.load("ISLR", "Carseats")
    sample = ms.select("Sales ~ .", carseats, BACKWARD).path.sample
    # Four terms go before the stop, and one move more shows that it is the stop.
    assert len(cut_short(sample, [BACKWARD], ["aic", "stop_distance"])) == 6
    assert len(cut_short(sample, [BACKWARD], ["aic", "cv"])) == 11
    assert len(cut_short(sample, [ms.Stepwise("forward")], "aic")) == 11
    assert len(cut_short(sample, [BACKWARD, BACKWARD], "aic")) == 22
