"""Every family and link, on skewed, outlying and separated data."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelsel_sm as ms
from tests.families import cases
from tests.helpers import close, values


def maximum_likelihood(formula, frame, family):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit separates")
        return ms.glm(formula, frame, family=family, weights="w").fit()


@pytest.mark.parametrize("shape", cases.SHAPES)
@pytest.mark.parametrize(("kind", "link"), cases.CONVEX + cases.NOT_CONVEX)
@settings(max_examples=2)
@given(seed=st.integers(0, 999))
def test_fits_are_at_their_maximum(kind, link, shape, seed):
    frame, family = cases.awkward(kind, shape, seed), cases.family(kind, link)
    options = {"family": family, "weights": "w", "criteria": ["aic", "bic"]}
    subsets = ms.select("y ~ x + z + g", frame, ms.BestSubset(nbest="all"), **options)
    degrees = ms.select("y ~ z", frame, ms.Polynomial(max_degree=4), **options)
    rows = list(subsets.table.itertuples())

    # Deviance never rises as a term is added.
    for smaller, larger in itertools.permutations(rows, 2):
        if set(smaller.terms) < set(larger.terms):
            assert larger.deviance <= smaller.deviance * (1 + 1e-7) + 1e-7
    assert np.diff(degrees.table.deviance).max() <= 1e-7 * degrees.table.deviance[0]

    # A model's numbers equal its row's, unless it has Firth's coefficients.
    for selection in (subsets, degrees):
        assert selection.table.converged.all()
        predictions = selection.predict(frame)
        for row in selection.table.itertuples():
            fit = selection.model(row.candidate)
            assert values(fit.fittedvalues) == close(
                predictions[row.candidate], 1e-4, 1e-5
            )
            assert fit.separated == row.separated
            if not row.separated:
                assert [fit.deviance, fit.aic, fit.bic] == close(
                    [row.deviance, row.aic, row.bic], 1e-6
                )

    # SciPy finds nothing lower, and by its formula our coefficients give our deviance.
    full = rows[-1]
    exog = ms.ols(full.formula, frame).exog
    assert (
        full.deviance
        <= cases.least_deviance(kind, link, frame, exog) * (1 + 1e-6) + 1e-7
    )
    fit = (
        maximum_likelihood(full.formula, frame, family)
        if full.separated
        else subsets.model(full.candidate)
    )
    reached = cases.deviance(
        kind, link, values(frame.y), values(frame.w), exog @ values(fit.params)
    )
    assert reached == pytest.approx(full.deviance, rel=1e-6, abs=1e-6)
    if kind != "gaussian":
        assert full.separated == cases.is_separated(kind, link, frame, exog)
