"""The winner's summary, and its robust covariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.datasets import load
from tests.helpers import close, values

SWISS = load("datasets", "swiss")
FIRMS = load("plm", "Grunfeld")


def shown(fit, **options):
    """Return the p-values and limits in a summary."""
    _, *rows = fit.summary(**options).tables[1].data
    return np.array([row[-3:] for row in rows], dtype=float)


@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_a_searched_winners_summary_is_corrected(alpha):
    sel = ms.select("Fertility ~ .", SWISS, ms.BestSubset())
    best = sel.best()
    expected = sel.inference(level=1 - alpha)[["p_value", "lower", "upper"]]
    assert shown(best, alpha=alpha) == close(values(expected), abs=6e-4)
    assert "valid given that this model was chosen" in str(best.summary())
    plain = smf.ols(best.model.formula, SWISS).fit()
    assert values(best.pvalues) == close(plain.pvalues)
    assert values(best.conf_int()) == close(values(plain.conf_int()))


def test_a_summary_that_is_not_corrected_says_so():
    sel = ms.select("Fertility ~ .", SWISS, ms.BestSubset())
    too_slow, any_row = sel.best("loo"), sel.model(sel.table.candidate[2])
    for summary in too_slow.summary(), any_row.summary(), sel.best().summary2():
        assert "ignore the search" in str(summary)
        assert "sel.inference()" in str(summary)
    assert shown(too_slow)[:, 0] == close(too_slow.pvalues, abs=6e-4)


def test_a_selection_that_cannot_be_repeated_still_has_a_summary_and_saves():
    class Fussy:
        name = "fussy"

        def score(self, path):
            if (path.sample.y != SWISS.Fertility).any():
                raise ValueError("Not my data.")
            return ms.Scores(path.empirical_risk)

    best = ms.select("Fertility ~ .", SWISS, ms.BestSubset(), criteria=Fussy()).best()
    for fit in best, pickle.loads(pickle.dumps(best)), ms.extend(best):
        assert "ignore the search" in str(fit.summary())
        assert "Not my data." in str(fit.summary())


def test_a_lassos_summary_has_its_refit():
    sel = ms.select("Fertility ~ .", SWISS, ms.Lasso(alpha=3))
    table = sel.best().summary().table
    expected = sel.inference().set_index("term")
    assert values(table.refit) == close(expected.estimate)
    assert values(table.p_value) == close(expected.p_value)
    loaded = pickle.loads(pickle.dumps(sel.best()))
    pd.testing.assert_frame_equal(loaded.summary().table, table)


def test_a_saved_winner_keeps_its_corrections_and_not_the_other_columns():
    sel = ms.select("inv ~ value + capital + year", FIRMS, ms.BestSubset())
    saved = pickle.dumps(sel.best(cov_type="HC1"))
    assert b"year" not in saved
    loaded = pickle.loads(saved)
    expected = sel.inference(cov_type="HC1")[["p_value", "lower", "upper"]]
    assert shown(loaded) == close(values(expected), abs=6e-4)
    assert "ignore the search, so" in str(loaded.model.fit().summary())


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC0"},
        {"cov_type": "cluster", "groups": "firm"},
        {"cov_type": "cluster", "groups": ["firm", "year"]},
        {"cov_type": "HAC", "maxlags": 2},
        {"cov_type": "hac-groupsum", "time": "year", "maxlags": 2},
        {"cov_type": "hac-panel", "groups": "firm", "maxlags": 2},
    ],
    ids=str,
)
def test_covariances_by_name_equal_statsmodels(options, family):
    frame = FIRMS.assign(inv=FIRMS.inv.round(), year=FIRMS.year - 1935)
    frame.loc[[3, 50], "value"] = np.nan
    frame.index = frame.index // 2
    sel = ms.select(
        "inv ~ value + capital", frame, ms.BestSubset(), family=family, criteria="aic"
    )
    best = sel.best(**options)

    used = frame.dropna()
    cov_kwds = {
        name: values(used[given]).astype(int) if name in ("groups", "time") else given
        for name, given in options.items()
        if name != "cov_type"
    }
    model = smf.ols(best.model.formula, used)
    if family:
        model = smf.glm(best.model.formula, used, family=sm.families.Poisson())
    expected = model.fit(cov_type=options["cov_type"], cov_kwds=cov_kwds)
    assert values(best.bse) == close(expected.bse, rel=1e-5)
    assert values(best.pvalues) == close(expected.pvalues, rel=1e-3)


def test_changing_the_frame_later_changes_nothing():
    frame = FIRMS.copy()
    sel = ms.select("inv ~ value", frame, ms.BestSubset(), criteria="aic")
    frame["firm"] = frame.year
    clusters = {"groups": FIRMS.firm}
    expected = smf.ols("inv ~ value", FIRMS).fit("pinv", "cluster", clusters)
    assert values(sel.best(cov_type="cluster", groups="firm").bse) == close(
        expected.bse
    )


def test_small_sample_corrections_are_right_or_refused():
    births = load("MASS", "birthwt")
    found = ms.compare(["bwt ~ lwt"], births).best(cov_type="HC3")
    assert values(found.bse) == close(smf.ols("bwt ~ lwt", births).fit().HC3_se)
    with pytest.raises(ValueError, match="rests on row 93 alone"):
        ms.compare(["bwt ~ C(ptl)"], births).inference(cov_type="HC3")
    with pytest.warns(UserWarning, match="no HC3 for a GLM"):
        logistic = ms.compare(["low ~ lwt"], births, family="binomial").best(
            cov_type="HC3"
        )
    assert logistic.cov_type == "HC0"


def test_a_summary_says_what_it_could_not_correct_and_what_it_widened():
    separated = ms.select("I(value > 900) ~ value", FIRMS, ms.BestSubset()).best()
    assert "sel.inference()" not in str(separated.summary())
    assert "far from normal" in " ".join(str(separated.summary()).split())
    quine = load("MASS", "quine")
    sel = ms.select("Days ~ Eth", quine, ms.BestSubset(), family="poisson")
    fit = smf.glm("Days ~ Eth", quine, family=sm.families.Poisson()).fit(scale="X2")
    assert f"overdispersion of {fit.scale:.3g}" in str(sel.best().summary())


def test_a_loaded_selection_knows_only_its_formulas_columns():
    named = FIRMS.assign(firm="no. " + FIRMS.firm.astype(str))
    sel = ms.select("inv ~ firm + value", named, ms.BestSubset(include="firm"))
    loaded = pickle.loads(pickle.dumps(sel))
    for groups in "firm", named.year:
        found, expected = (
            s.best(cov_type="cluster", groups=groups) for s in (loaded, sel)
        )
        assert values(found.bse) == close(expected.bse)
    with pytest.raises(ValueError, match=r"Pass the column itself, as data\['year'\]"):
        loaded.best(cov_type="cluster", groups="year")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "firm"}, "groups= has no effect under cov_type='nonrobust'"),
        ({"cov_type": "cluster"}, "needs groups="),
        ({"cov_type": "clustered"}, "is not known"),
        ({"cov_type": "cluster", "groups": "frim"}, "Did you mean 'firm'"),
    ],
)
def test_bad_covariance_options(options, message):
    with pytest.raises(ValueError, match=message):
        ms.select("inv ~ value", FIRMS, ms.BestSubset()).best(**options)
