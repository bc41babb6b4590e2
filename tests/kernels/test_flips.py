"""The kernels under sampled weights, against plain enumeration and lstsq."""

import itertools

import numpy as np
import pytest

import modelsel_sm as ms
from modelsel_sm.kernels.subsets.admissible import Admissible
from modelsel_sm.kernels.subsets.flips import Regressions
from modelsel_sm.kernels.subsets.space import reduce
from tests.helpers import close, noise


def space_and_fitter(formula, frame, max_terms=None):
    path = ms.select(formula, frame, ms.BestSubset(max_terms=max_terms)).path
    return path.terms.space(path.fitter), path.fitter


@pytest.mark.parametrize("noise_level", [1, 1e-7])
@pytest.mark.parametrize("centre", [[], [0, 1, 6], range(9)])
def test_any_subset_gets_its_rss_and_rank_from_any_centre(centre, noise_level):
    frame = noise(40, 9)
    frame["x6"] = frame.x0 + frame.x1
    frame["x7"] = frame.x2 + 1e-8 * frame.x7
    frame["y"] = frame.x0 + frame.x3 + noise_level * frame.y
    space, fitter = space_and_fitter("y ~ .", frame)
    regressions = Regressions(reduce(fitter.r, space), 9)
    regressions.centre_on(space.marked(centre))
    members = np.array(list(itertools.product([False, True], repeat=9)))
    rss, rank = regressions.measure(members)
    for place, is_in in enumerate(members):
        x = np.c_[np.ones(40), frame.to_numpy()[:, :9][:, is_in]]
        params, _, expected_rank, _ = np.linalg.lstsq(x, frame.y, rcond=1e-12)
        assert rank[place] == expected_rank
        assert rss[place] == close(np.square(frame.y - x @ params).sum(), 1e-6)


@pytest.mark.parametrize("max_terms", [2, 5, None])
def test_admissible_subsets_keep_hierarchy_and_size(max_terms):
    formula = "y ~ x0 * x1 * x2 + x3 + x3:x0"
    space, _ = space_and_fitter(formula, noise(40, 4), max_terms)
    admissible = Admissible(space)
    members = np.array(list(itertools.product([False, True], repeat=9)))
    expected = [
        is_in.sum() <= (max_terms or 9) and not space.needs[is_in][:, ~is_in].any()
        for is_in in members
    ]
    assert (admissible.open_terms(members) >= members).all(axis=1).tolist() == expected
    assert admissible.counts[-1] == sum(expected)
