"""Corrected p-values and intervals, against brute force and closed forms."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats

import modelsel_sm as ms
from modelsel_sm.models.truncation import Truncated
from tests.datasets import load
from tests.helpers import close, values
from tests.selection import truncation_by_hand as brute

FIGURES = ["p_value", "lower", "upper"]
SWISS = load("datasets", "swiss").rename(columns={"Infant.Mortality": "Infant"})
PIMA = load("MASS", "Pima.tr")
QUINE = load("MASS", "quine")


def assert_like_brute_force(table, matrices, chosen, y, sigma, score, df=np.inf):
    for column, row in table.iterrows():
        p_value, *limits = brute.by_hand(matrices, chosen, y, column, sigma, score, df)
        if p_value > 1e-4:
            assert row.p_value == close(p_value, rel=0.01)
        assert [row.lower, row.upper] == close(limits, abs=0.005 * np.ptp(limits))


def bic_of(nobs):
    return lambda rss, columns: nobs * np.log(rss) + columns * np.log(nobs)


@pytest.mark.parametrize("sigma", [7.0, None])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_best_subset_equals_brute_force(sigma, is_weighted):
    x = SWISS[["Agriculture", "Education", "Catholic", "Examination"]]
    weights = SWISS.Infant / 20 if is_weighted else np.ones(len(x))
    formula = "Fertility ~ offset(Infant) + " + " + ".join(x)
    options = {"criteria": "bic", "sigma": sigma, "weights": weights}
    table = ms.select(formula, SWISS, ms.BestSubset(), **options).inference()

    roots = np.sqrt(values(weights))
    subsets = brute.every_subset(4)
    matrices = [
        roots[:, None] * np.column_stack([np.ones(len(x)), x.iloc[:, list(subset)]])
        for subset in subsets
    ]
    chosen = subsets.index(tuple(map(x.columns.get_loc, table.term[1:])))
    y = roots * values(SWISS.Fertility - SWISS.Infant)
    full = sm.OLS(y, matrices[-1]).fit()
    df = np.inf if sigma else full.df_resid
    noise = sigma or full.scale**0.5
    assert_like_brute_force(table, matrices, chosen, y, noise, bic_of(len(y)), df)
    own = sm.OLS(y, matrices[chosen]).fit()
    assert values(table.estimate) == close(own.params)
    assert values(table.naive_p_value) == close(own.pvalues)


def test_a_polynomial_equals_brute_force():
    cars = load("datasets", "cars")
    options = {"criteria": "aic_fixed", "sigma": 15}
    sel = ms.select("dist ~ speed", cars, ms.Polynomial(max_degree=5), **options)
    basis = sel.model("degree 5").model.exog
    matrices = [basis[:, :count] for count in range(1, 7)]
    table = sel.inference().dropna().reset_index(drop=True)
    assert len(table) == 3

    def aic(rss, columns):
        return rss + 2 * columns * 15**2

    assert_like_brute_force(table, matrices, 2, values(cars.dist), 15, aic)


def test_comparing_unnested_formulas_equals_brute_force():
    sides = ["Education + Catholic", "Examination + Infant", "Education + Infant"]
    formulas = [f"Fertility ~ {side}" for side in sides]
    table = ms.compare(formulas, SWISS, criteria="bic", sigma=8).inference()
    matrices = [smf.ols(formula, SWISS).exog for formula in formulas]
    y = values(SWISS.Fertility)
    assert_like_brute_force(table, matrices, 0, y, 8, bic_of(len(y)))


def test_a_forward_search_equals_a_loop_over_the_line():
    x = values(SWISS[["Agriculture", "Examination", "Education", "Catholic"]])
    y = values(SWISS.Fertility)
    sel = ms.select(
        "Fertility ~ Agriculture + Examination + Education + Catholic",
        SWISS,
        ms.Stepwise("forward", max_terms=2),
        criteria="aic",
        sigma=8,
    )
    (row,) = sel.inference(terms="Education").itertuples()

    matrix = sm.add_constant(x[:, [2, 3]])
    eta = np.linalg.pinv(matrix)[1]
    error = 8 * np.linalg.norm(eta)

    def rss(*columns):
        own = sm.add_constant(x[:, list(columns)])
        return brute.rss_along(own, y, eta * error / (eta @ eta), brute.GRID)

    first = np.argmin([rss(j) for j in range(4)], axis=0)
    is_in = np.zeros(len(first), dtype=bool)
    for start in (2, 3):
        is_best = [rss(2, 3) <= rss(start, j) for j in (0, 1)]
        is_worthwhile = len(y) * np.log(rss(start) / rss(2, 3)) > 2
        is_in |= (first == start) & np.all(is_best, axis=0) & is_worthwhile
    _, *limits = brute.figures(eta @ y / error, is_in)
    assert [row.lower, row.upper] == close(error * np.array(limits), rel=0.005)


def test_a_lasso_of_one_column_is_a_normal_beyond_its_threshold():
    frame = SWISS[["Fertility", "Agriculture"]]
    sel = ms.select("Fertility ~ .", frame, ms.Lasso(alpha=3), sigma=12)
    row = sel.inference().iloc[1]
    error = 12 / len(frame) ** 0.5
    observed = row.estimate * frame.Agriculture.std(ddof=0) / error
    assert row.estimate == close(
        smf.ols("Fertility ~ Agriculture", frame).fit().params.iloc[1]
    )
    assert row.p_value == close(
        stats.norm.sf(observed) / stats.norm.sf(3 / error), rel=0.01
    )


def test_a_factor_is_tested_whole_by_an_f_beyond_its_threshold():
    frame = load("datasets", "PlantGrowth")
    table = ms.select(
        "weight ~ group", frame, ms.BestSubset(), criteria="aic"
    ).inference()
    fit = smf.ols("weight ~ group", frame).fit()
    threshold = (np.exp(4 / 30) - 1) * 27 / 2
    assert table.term.tolist() == [
        "Intercept",
        "group",
        "group[T.trt1]",
        "group[T.trt2]",
    ]
    whole = table.iloc[1]
    assert whole.naive_p_value == close(fit.f_pvalue)
    assert whole.p_value == close(fit.f_pvalue / stats.f.sf(threshold, 2, 27), rel=0.01)
    assert whole[["estimate", "lower", "upper"]].isna().all()

    relevelled = frame.assign(group=frame.group.replace({"ctrl": "z"}))
    sel = ms.select("weight ~ group", relevelled, ms.BestSubset(), criteria="aic")
    assert sel.inference(terms="group").p_value[0] == close(whole.p_value, rel=1e-6)


GLMS = {
    "binomial": ("type ~ bp", PIMA.assign(type=(PIMA.type == "Yes") * 1)),
    "probit": ("type ~ bp", PIMA.assign(type=(PIMA.type == "Yes") * 1)),
    "poisson": ("carb ~ wt + offset(log(gear))", load("datasets", "mtcars")),
}
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": sm.families.Poisson(),
}


@pytest.mark.parametrize("name", GLMS)
def test_a_glm_is_truncated_where_the_likelihood_ratio_meets_the_penalty(name):
    formula, frame = GLMS[name]
    family = FAMILIES[name]
    sel = ms.select(formula, frame, ms.BestSubset(), family=family, criteria="aic")
    row = sel.inference().iloc[1]
    x = values(frame[row.term])
    y = frame[formula.split()[0]]
    offset = np.log(frame.gear) if name == "poisson" else 0 * x
    fit = sm.GLM(y, sm.add_constant(x), family, offset).fit()
    estimate, error = fit.params.iloc[1], fit.bse.iloc[1]

    def excess(statistic):
        held = offset + (estimate - statistic * error) * x
        return (
            sm.GLM(y, np.ones(len(x)), family, held).fit().deviance - fit.deviance - 2
        )

    ends = optimize.brentq(excess, -3, 0), optimize.brentq(excess, 0, 3)
    kept = stats.norm.cdf(ends[0]) + stats.norm.sf(ends[1])
    assert row.p_value == close(2 * stats.norm.sf(estimate / error) / kept, rel=0.01)
    assert row.naive_p_value == close(fit.pvalues.iloc[1], rel=1e-4)


@pytest.mark.parametrize(
    "family", [None, "gamma", "quasipoisson", "negative_binomial", "binomial"]
)
@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "groups": "Age"}])
def test_with_nothing_to_choose_it_is_the_usual_inference(family, options):
    frame = QUINE.assign(y=QUINE.Days > 10 if family == "binomial" else QUINE.Days + 1)
    sel = ms.compare(["y ~ Eth + Sex"], frame, family=family)
    table = sel.inference(level=0.9, **options)
    fit = sel.best(**options)
    if family == "gamma" and not options:
        fit = fit.model.fit(use_t=True)
    assert values(table.p_value) == close(fit.pvalues, rel=1e-3, abs=1e-12)
    assert values(table[["lower", "upper"]]) == close(
        values(fit.conf_int(0.1)), rel=1e-3
    )
    assert "search" not in str(fit.summary())


@pytest.mark.parametrize("structure", [ms.BestSubset(), ms.Lasso(alpha=0.01)], ids=repr)
def test_overdispersed_counts_get_the_quasi_familys_width(structure):
    sel = ms.select(
        "Days ~ Eth + Sex", QUINE, structure, family="poisson", criteria="aic"
    )
    row = sel.inference(terms="Eth").iloc[0]
    quasi = smf.glm("Days ~ Eth + Sex", QUINE, family=sm.families.Poisson()).fit(
        scale="X2"
    )
    width = np.ptp(quasi.conf_int().loc[row.term])
    assert 0.95 * width < row.upper - row.lower < 1.3 * width


def test_fits_of_other_classes_and_links_are_refitted():
    frame = GLMS["binomial"][1]
    formulas = ["type ~ glu", "type ~ glu + ped"]
    expected = ms.compare(
        formulas, frame, family="binomial", criteria="bic"
    ).inference()
    fits = [smf.logit(formula, frame).fit(disp=0) for formula in formulas]
    found = ms.compare(fits, criteria="bic").inference()
    assert values(found[FIGURES]) == close(values(expected[FIGURES]), rel=0.01)
    fits[0] = smf.probit(formulas[0], frame).fit(disp=0)
    mixed = ms.compare(fits, criteria="bic").inference()
    assert mixed.p_value[2] == close(expected.p_value[2], rel=0.3)
    assert mixed.p_value[2] > 10 * mixed.naive_p_value[2]


def test_units_row_order_and_missing_rows_do_not_matter():
    def table(frame):
        return ms.select("Fertility ~ .", frame, ms.Stepwise("forward")).inference()

    expected = table(SWISS)
    gappy = pd.concat([SWISS, SWISS.head(3).assign(Catholic=np.nan)])[::-1]
    found = table(gappy.assign(Fertility=gappy.Fertility * 1e-6))
    assert values(found.p_value) == close(expected.p_value, rel=1e-3)
    assert values(found.lower) * 1e6 == close(expected.lower, rel=1e-3)


def test_cross_validation_and_its_one_se_rule_charge_for_the_choice():
    cars = load("datasets", "cars")
    folds = ms.CrossValidation(3)
    sel = ms.select(
        "dist ~ speed", cars[:20], ms.Polynomial(max_degree=1), criteria=folds
    )
    least, one_se = (sel.inference(rule=rule).iloc[-1] for rule in ("min", "one_se"))
    assert least.naive_p_value < least.p_value < one_se.p_value


def test_a_large_search_is_repeated_locally_with_the_same_result():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((200, 60))).add_prefix("x")
    frame["y"] = frame.x0 + 0.3 * frame.x1 + rng.standard_normal(200)
    structures = (ms.BestSubset(max_terms=3, exact=exact) for exact in (True, "auto"))
    proved, local = (
        ms.select("y ~ .", frame, structure, criteria="bic").inference(terms="x1")
        for structure in structures
    )
    assert values(local[FIGURES]) == close(values(proved[FIGURES]), rel=0.01)
    assert local.p_value[0] > 10 * local.naive_p_value[0]


def test_an_aliased_coefficient_has_no_test():
    frame = SWISS.assign(twice=2 * SWISS.Education)
    formulas = ["Fertility ~ 1", "Fertility ~ Education + twice"]
    table = ms.compare(formulas, frame).inference()
    assert table.p_value.isna().tolist() == [False, False, True]


def test_a_loaded_selection_gives_the_same():
    sel = ms.select("type ~ glu + bmi", PIMA, ms.Stepwise(), criteria="bic")
    loaded = pickle.loads(pickle.dumps(sel))
    pd.testing.assert_frame_equal(
        loaded.inference(terms="bmi"), sel.inference(terms="bmi"), rtol=1e-4
    )


def test_what_cannot_be_valid_is_refused_with_a_remedy():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.standard_normal((12, 15))).add_prefix("x")
    wide["y"] = 5 * wide.x1 + rng.standard_normal(12)
    for structure in ms.Stepwise("forward", max_terms=1), ms.Lasso(alpha=2):
        with pytest.raises(ValueError, match="Give sigma="):
            ms.select("y ~ .", wide, structure).inference()
        given = ms.select("y ~ .", wide, structure, sigma=1).inference(terms="x1")
        assert given.lower[0] < 5 < given.upper[0]
    with pytest.raises(ValueError, match="from Ridge, which does not choose"):
        ms.select("y ~ x1", wide, ms.Ridge()).inference()
    with pytest.raises(ValueError, match="separate the data"):
        ms.select("I(x1 > 0) ~ x1 + x2", wide, ms.BestSubset()).inference()
    with pytest.raises(ValueError, match="fits every row exactly"):
        ms.select("I(2 * x1) ~ x1 + x2", wide, ms.BestSubset()).inference()
    sel = ms.select("y ~ x1 + x2", wide, ms.BestSubset())
    with pytest.raises(ValueError, match="level=95 must be between"):
        sel.inference(level=95)
    with pytest.raises(ValueError, match="'x3', which is not a term of the winner"):
        sel.inference(terms="x3")


@pytest.mark.parametrize(
    ("observed", "start", "df", "width"),
    [(3.5, 3, 12, 1), (60.01, 60, 1e6, 1), (4, 3, 30, 3), (70.02, 70, 1e5, 5)],
)
def test_tails_equal_mpmaths(observed, start, df, width):
    def beyond(size):
        def density(x):
            return x ** (width - 1) * (1 + x**2 / df) ** (-mpmath.mpf(df + width) / 2)

        at = density(mpmath.mpf(size))
        return at * mpmath.quad(lambda x: density(x) / at, [size, size + 1, mpmath.inf])

    region = np.array([[-np.inf, -start], [start, np.inf]])[int(width > 1) :]
    found = Truncated(observed, region, df, width).p_value()
    assert found == close(float(beyond(observed) / beyond(start)), rel=1e-4)
