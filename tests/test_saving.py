import copy
import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.ensemble import RandomForestRegressor

import modelsel_sm as ms
from tests.helpers import close, noise, values
from tests.saved import objects

ROOT = Path(__file__).parents[1]


def assert_answers(saved, expected, rel=1e-8):
    found = objects.answers(saved)
    assert found.keys() == expected.keys()
    for name, answer in expected.items():
        assert (
            (found[name] == answer)
            if name == "candidates"
            else values(found[name]) == close(answer, rel, 1e-12)
        ), name


@pytest.mark.parametrize(
    "file",
    sorted((ROOT / "tests/saved").glob("version_*.pickle")),
    ids=lambda file: file.stem,
)
def test_every_format_still_opens(file):
    saved = pickle.loads(file.read_bytes())
    assert len(saved) > 10
    for name, (loaded, expected) in saved.items():
        # Release 0.1.0 stopped its gamma fits eight digits from the maximum.
        assert_answers(loaded, expected, 1e-7 if name == "gamma" else 1e-8)


def test_everything_survives_saving_twice_and_copying():
    for original in (objects.build() | objects.build_rarer()).values():
        for same in (
            pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(original)))),
            copy.deepcopy(original),
        ):
            assert type(same) is type(original)
            assert_answers(same, objects.answers(original))


def test_the_saved_state_names_no_internal_module():
    def modules(packed):
        for _, argument, _ in pickletools.genops(packed):
            if isinstance(argument, str):
                yield argument
            elif isinstance(argument, bytes) and argument.startswith(b"\x80\x05\x95"):
                yield from modules(argument)

    names = set(modules(pickle.dumps(objects.build())))
    assert {
        name
        for name in names
        if name.startswith(("modelsel_sm", "patsy", "statsmodels", "pandas"))
    } == {"modelsel_sm.saving"}


SAVER = """
import pickle, numpy, modelsel_sm as ms, statsmodels.formula.api as smf
from tests.datasets import small
d, width, knots = small(), 3.0, [2.0, 4.0]
def squash(v):
    return numpy.tanh(v / width)
formula = "y ~ squash(z) + ms.poly(w, 2) + bs(x, knots=knots) + I(z / width)"
saved = [
    ms.ols(formula, d).fit(),
    ms.extend(smf.ols("y ~ squash(z) + cr(x, df=3)", d).fit()),
    ms.select(formula, d, ms.BestSubset(), loss=lambda y, p: abs(y - p)),
]
expected = [one.predict(d) for one in saved]
knots[0], d["y"] = 1.0, 0.0
pickle.dump((saved, expected), open(FILE, "wb"))
"""
LOADER = """
import pickle, numpy
from tests.datasets import small
width = knots = squash = None
saved, expected = pickle.load(open(FILE, "rb"))
for one, predictions in zip(saved, expected):
    numpy.testing.assert_allclose(one.predict(small()), predictions)
print(saved[2].best("cv").nobs)
"""


def test_loading_needs_none_of_the_callers_variables(tmp_path):
    for script in (SAVER, LOADER):
        command = [sys.executable, "-c", f"FILE = {str(tmp_path / 'saved')!r}{script}"]
        printed = subprocess.check_output(
            command, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True
        )
    assert printed == "24.0\n"


@pytest.mark.parametrize("family", [None, "poisson"])
def test_statsmodels_save_can_leave_the_data_out(tmp_path, family):
    frame = noise(20_000, 2).assign(y=lambda f: f.y.abs().round())
    model = (
        ms.glm("y ~ poly(x0, 3) + x1", frame, family=family)
        if family
        else ms.ols("y ~ poly(x0, 3) + x1", frame)
    )
    fit = model.fit()
    assert len(pickle.dumps(fit)) < 1.1 * frame.memory_usage().sum()
    expected = [fit.vc_bound, fit.aicc, fit.bic, *fit.pvalues, *fit.predict(frame[:3])]
    fit.save(tmp_path / "fit", remove_data=True)
    loaded = sm.load(tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size < 10_000
    assert [
        loaded.vc_bound,
        loaded.aicc,
        loaded.bic,
        *loaded.pvalues,
        *loaded.predict(frame[:3]),
    ] == close(expected)


def test_unwrapped_results_models_and_array_fits(d):
    fit = ms.ols("y ~ poly(x, 2)", d).fit()
    robust = fit.get_robustcov_results("HC3")
    assert pickle.loads(pickle.dumps(robust)).bse == close(robust.bse)
    assert values(pickle.loads(pickle.dumps(fit.model)).fit().predict(d)) == close(
        fit.fittedvalues
    )
    arrays = pickle.loads(
        pickle.dumps(ms.extend(sm.OLS(fit.model.endog, fit.model.exog).fit()))
    )
    assert arrays.predict(fit.model.exog) == close(fit.fittedvalues)


def test_fitted_estimators_are_kept(d):
    sel = ms.select(
        "y ~ .", d, ms.Estimators({"forest": RandomForestRegressor(3)}), rng=None
    )
    assert values(pickle.loads(pickle.dumps(sel)).best().predict(d)) == close(
        sel.predict(d).forest
    )


def test_a_problem_with_a_lambda_pickles():
    problem = ms.Problem(lambda x: 3 * x[:, 0], bounds=[(0, 1)], nobs=20, sigma=0.5)
    loaded = pickle.loads(pickle.dumps(problem))
    assert (loaded.target(np.array([[2.0]])).item(), loaded.nobs, loaded.sigma) == (
        6,
        20,
        0.5,
    )


def test_a_newer_format_is_refused(d):
    load, (state,) = ms.ols("y ~ x", d).fit().__reduce__()
    with pytest.raises(ValueError, match="Upgrade modelsel_sm"):
        load(state | {"version": 99})
