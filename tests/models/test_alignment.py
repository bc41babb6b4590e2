import numpy as np
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.helpers import close, values
from tests.models.fits import (
    POISSON,
    least_squares_fits,
    poisson_fits,
    reloaded,
    sample,
)

DATA = sample()
DATA.loc[[3, 40, 41], "x"] = np.nan
USED = DATA.dropna()
CODES = USED.firm.factorize()[0]
EXPECTED = (
    smf.ols("y ~ x", USED).fit(cov_type="cluster", cov_kwds={"groups": CODES}).bse
)


def clustered(model, groups):
    return values(model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse)


@pytest.mark.parametrize(
    "groups",
    [
        DATA.firm,
        DATA.firm[::-1],
        DATA.firm.to_numpy(),
        list(DATA.firm),
        USED.firm,
        CODES,
    ],
)
def test_groups_of_the_whole_frame(groups):
    for fit in [
        *least_squares_fits("y ~ x", DATA),
        ms.extend(smf.ols("y ~ x", DATA).fit()),
    ]:
        assert fit.get_robustcov_results("cluster", groups=groups).bse == close(
            EXPECTED
        )
        assert clustered(fit.model, groups) == close(EXPECTED)
    expected = clustered(smf.glm("k ~ x", USED, family=POISSON), CODES)
    for fit in poisson_fits("k ~ x", DATA):
        assert clustered(fit.model, groups) == close(expected, 1e-5)


@pytest.mark.parametrize("index", [DATA.index[::-1], DATA.firm.to_numpy()])
def test_labels_that_are_out_of_order_or_repeat(index):
    data = DATA.set_axis(index)
    for fit in (ms.ols("y ~ x", data).fit(), ms.extend(smf.ols("y ~ x", data).fit())):
        for groups in (data.firm, data.firm.to_numpy()):
            assert clustered(reloaded(fit).model, groups) == close(EXPECTED)


def test_a_subset_and_weights_of_zero():
    data = DATA.assign(w=DATA.w.where(DATA.g != "a", 0))
    used = data.query("w > 0 and h != 'p'").dropna()
    expected = clustered(
        smf.wls("y ~ x", used, weights=used.w), used.firm.factorize()[0]
    )
    model = ms.ols("y ~ x", data, weights="w", subset=data.h != "p")
    assert clustered(model, data.firm.to_numpy()) == close(expected)
    rows = data.query("h != 'p'").dropna()
    stock = smf.wls("y ~ x", rows, weights=rows.w)
    with pytest.warns(UserWarning, match="weight 0"):
        fit = ms.extend(
            stock.fit(cov_type="cluster", cov_kwds={"groups": rows.firm.factorize()[0]})
        )
    assert values(fit.bse) == close(expected)


def test_two_way_groups_and_times():
    both = np.column_stack([CODES, USED.g.factorize()[0]])
    expected = clustered(smf.ols("y ~ x", USED), both)
    for groups in (
        DATA[["firm", "g"]],
        [DATA.firm, DATA.g],
        DATA[["firm", "g"]].to_numpy(),
    ):
        assert clustered(ms.ols("y ~ x", DATA), groups) == close(expected)
    time = np.arange(len(DATA)) % 10
    for kind in ("hac-panel", "hac-groupsum"):
        stock = smf.ols("y ~ x", USED).fit(
            cov_type=kind, cov_kwds={"time": time[USED.index], "maxlags": 2}
        )
        fit = ms.ols("y ~ x", DATA).fit(
            cov_type=kind, cov_kwds={"time": time, "maxlags": 2}
        )
        assert values(fit.bse) == close(stock.bse)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (CODES[1:], "groups has 86 values, but the fit uses 87 rows of 90"),
        ("firm", "groups has the value 'firm'"),
        (DATA.firm[1:], "The index of groups lacks 0"),
        (
            DATA.firm.where(DATA.index != 5),
            "groups is missing in rows that the fit uses: 5",
        ),
    ],
)
def test_groups_that_do_not_match(groups, message):
    with pytest.raises(ValueError, match=message):
        clustered(ms.ols("y ~ x", DATA), groups)


@pytest.mark.parametrize("formula", ["k ~ x + z", "k ~ x + z + I(2 * x)"])
def test_groups_of_a_constrained_fit(formula):
    model = ms.glm(formula, DATA, family="poisson")
    fit = model.fit_constrained(
        "z = 0", cov_type="cluster", cov_kwds={"groups": DATA.firm}
    )
    expected = clustered(smf.glm("k ~ x", USED, family=POISSON), CODES)
    assert values(reloaded(fit).bse[:2]) == close(expected, 1e-5)
