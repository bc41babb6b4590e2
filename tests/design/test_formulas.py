import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from hypothesis import assume, given
from hypothesis import strategies as st

import modelsel_sm as ms
from modelsel_sm.formulas.formula import parse
from tests import datasets
from tests.datasets import r_numbers, r_words
from tests.helpers import assert_formulas_refit, close, noise, values

NEW = pd.DataFrame(
    {
        "horsepower": [50, 98.5, 220],
        "weight": [1700, 3000, 5000],
        "origin": [1, 2, 3],
        "year": [70, 76, 82],
    }
)


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ poly(horsepower, weight, degree = 3)",
        "mpg ~ poly(horsepower, 3, raw = TRUE)",
        "mpg ~ ns(horsepower, df = 4)",
        "mpg ~ ns(horsepower, knots = c(80, 120), Boundary.knots = c(60, 200))",
        "mpg ~ bs(horsepower, df = 6)",
        "mpg ~ bs(horsepower, knots = c(80, 120), degree = 2)",
        "mpg ~ cut(weight, c(0, 2500, 3500, Inf))",
        "log(mpg) ~ sqrt(weight) + exp(-year / 50) + log(horsepower, 2)",
        "mpg ~ weight + offset(year / 2)",
        "mpg ~ (horsepower + weight + year)^2",
        "mpg ~ horsepower + I(horsepower^2)",
        "mpg ~ factor(origin) / weight",
        "mpg ~ I((weight > 3000) + (year > 75)) + I(year %% 3) + pmax(weight, 2000)",
    ],
)
def test_r_formulas_give_r_answers(auto, formula):
    fit = ms.ols(formula, auto).fit()
    assert values(fit.params) == close(r_numbers(f"params: {formula}"), 1e-8)
    assert values(fit.predict(NEW)) == close(r_numbers(f"predictions: {formula}"))
    assert values(fit.get_prediction(NEW).predicted_mean) == close(
        r_numbers(f"predictions: {formula}")
    )
    assert values(fit.fittedvalues) == close(fit.predict(auto))


@pytest.mark.parametrize("degree", [1, 2, 5, 10])
def test_poly_equals_r(auto, degree):
    sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(max_degree=10))
    fit, label = (
        ms.ols(f"mpg ~ poly(horsepower, {degree})", auto).fit(),
        f"degree {degree}",
    )
    listed = sel.params.query("candidate == @label")
    assert list(listed.term) == list(fit.params.index)
    for params in (fit.params, sel.model(label).params, listed.estimate):
        assert values(params) == close(r_numbers(f"poly params {degree}"))
    for predicted in (fit.predict(NEW), sel.predict(NEW)[label]):
        assert values(predicted) == close(r_numbers(f"poly predictions {degree}"))


def test_cut_equals_r(auto):
    fit = ms.ols("mpg ~ 0 + cut(weight, 4)", auto).fit()
    assert values(fit.predict(auto[:30])) == close(r_numbers("cut fitted"))
    assert list(fit.params.index) == [
        f"cut(weight, 4)[{level}]" for level in r_words("cut levels")
    ]


def test_dot_leaves_out_the_response(d):
    assert ms.ols("log(y) ~ . - w", d).formula == "log(y) ~ x + z + g"
    assert ms.ols("y ~ (. - w - g)^2", d).formula == "y ~ x + z + x:z"


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g",
        "y ~ 0 + g + x:g",
        "y ~ x + C(g, Sum)",
        "y ~ C(g, Treatment('b')):z",
        "y ~ C(g, levels=['c', 'b', 'a'])",
        "y ~ np.log(x) + I(z**2)",
        "y ~ Q('x') + I(z > 0)",
        "y ~ C(k) + C(k // 2):w",
        "y ~ cr(x, df=4) - 1",
        "y ~ te(cr(x, df=3), cr(z, df=3)) - 1",
        "y ~ scale(x) + g:I(w > 0)",
        "y ~ 0 + x + z",
        "y ~ 1",
    ],
)
def test_patsy_formulas_give_the_statsmodels_fit(d, formula):
    d["k"] = np.arange(24) % 4
    fit, stock = ms.ols(formula, d).fit(), smf.ols(formula, d).fit()
    assert list(fit.params.index) == list(stock.params.index)
    assert values(fit.bse) == close(stock.bse, 1e-7)
    assert values(fit.predict(d[3:9])) == close(stock.fittedvalues[3:9])
    assert (fit.rsquared, fit.df_model) == (
        pytest.approx(stock.rsquared),
        stock.df_model,
    )


ALGEBRA = st.recursive(
    st.sampled_from("abcde"),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", " - ", ":", " * ", "/"]), inner).map(
            "".join
        ),
        inner.map("({})".format),
        inner.map("({} + a + e)^2".format),
    ),
    max_leaves=8,
)


@given(ALGEBRA, st.sampled_from(["", " - 1", " + 0", " + 1"]))
def test_the_algebra_equals_patsy(text, ending):
    try:
        formula = parse(f"y ~ {text}{ending}", "abcdey", lambda variable: ["y"])
    except ValueError as error:
        assume(not any(cause in str(error) for cause in ("a power of", "has no terms")))
        raise
    expected = patsy.ModelDesc.from_formula(
        f"y ~ {text.replace('^', '**')}{ending}"
    ).rhs_termlist
    found = {
        frozenset(f.code for f in term)
        for term in [*formula.terms, *[()] * formula.intercept]
    }
    assert found == {frozenset(f.code for f in term.factors) for term in expected}
    assert parse(formula.text(), "abcdey", lambda variable: ["y"]) == formula


@given(
    st.recursive(
        st.sampled_from(["`a b`", "k", "2", "x"]),
        lambda inner: st.one_of(
            st.tuples(inner, st.sampled_from(["+", " - ", "*", " / "]), inner).map(
                "".join
            ),
            inner.map("({})^2".format),
            inner.map("sqrt(abs({}))".format),
        ),
        max_leaves=6,
    )
)
def test_r_arithmetic_equals_numpy(text):
    d = datasets.small().assign(k=np.arange(2001, 2025)).rename(columns={"z": "a b"})
    names = {"z": d["a b"], "k": d.k.astype(float), "x": d.x, "sqrt": np.sqrt}
    try:
        with np.errstate(all="ignore"):
            expected = eval(
                f"x + {text}".replace("^", "**").replace("`a b`", "z"), names
            )
    except ZeroDivisionError:
        expected = np.nan
    assume(np.isfinite(expected).all())
    assert ms.ols(f"y ~ I(x + {text})", d).exog[:, 1] == close(expected)


@pytest.mark.parametrize(
    "formula", ["y ~ x + x**2", "y ~ x^2", "y ~ log(x)^2", "y ~ x*x"]
)
def test_a_power_of_one_variable_is_refused(d, formula):
    with pytest.raises(ValueError, match=r"I\(.*poly\("):
        ms.ols(formula, d)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "needs a response"),
        ("y ~ (x", "brackets"),
        ("y ~ x +", "no term beside"),
        ("y ~ x / 2", r"I\(x / 2\)"),
        ("y ~ x z", "backticks"),
        ("y ~ x + (1 | g)", "Random effects"),
        ("y ~ y + x", "also a term"),
        ("y ~ lag(x)", "'lag' .* is not defined"),
        ("g ~ x", "holds labels"),
        ("y + x ~ z", r"I\(a \+ b\)"),
    ],
)
def test_mistakes_name_the_cause(d, formula, message):
    with pytest.raises(ValueError, match=message):
        ms.ols(formula, d)


def test_powers_of_whole_numbers_do_not_overflow(d):
    d["t"] = np.arange(2001, 2025)
    assert ms.ols("y ~ I(t**6)", d).exog[:, 1] == close(
        [float(t**6) for t in range(2001, 2025)]
    )


def test_the_callers_names_resolve(d):
    def squash(v):
        return np.tanh(v / width)

    width = 3.0
    degree = 2  # noqa: F841
    outside = d.z.to_numpy()  # noqa: F841
    column = "w"  # noqa: F841
    fit = ms.ols("y ~ squash(x) + poly(x, degree) + outside + Q(column)", d).fit()
    assert fit.ssr == pytest.approx(
        smf.ols("y ~ squash(x) + x + I(x**2) + z + w", d).fit().ssr
    )
    assert values(fit.predict(d.assign(outside=d.z)[:3])) == close(fit.fittedvalues[:3])


@pytest.mark.parametrize(
    "term",
    [
        "ms.poly(x, 2)",
        "I(x - x.mean())",
        "I((x - np.mean(x)) / sd(x))",
        "I(x > median(x))",
        "cut(x, quantile(x, c(0, .5, 1)), include.lowest=TRUE)",
        "patsy.builtins.center(x)",
        "I(x.map(lambda v: max(v, 2)))",
    ],
)
def test_what_a_term_learned_is_replayed(d, term):
    fit = ms.ols(f"y ~ {term}", d).fit()
    assert values(fit.predict(d[15:19])) == close(fit.fittedvalues[15:19])


@pytest.mark.parametrize(
    "term",
    [
        "zscore(x)",
        "I(z.rank())",
        "np.cumsum(z)",
        "I(x - x[0])",
        "pd.qcut(x, 3, labels=False)",
        "I(x / len(x) + x.size)",
    ],
)
def test_a_term_that_cannot_be_replayed_fits_but_does_not_predict(d, term):
    def zscore(v):
        return (v - v.mean()) / v.std()

    sel = ms.compare([f"y ~ {term}"], d, criteria="cv")
    assert sel.table.rss.item() == pytest.approx(smf.ols(f"y ~ {term}", d).fit().ssr)
    with pytest.raises(ValueError, match="depends on the other rows"):
        sel.best().predict(d[:3])


def test_a_thousand_terms():
    frame = noise(1100, 1000)
    fit = ms.ols("y ~ " + " + ".join(frame.columns[:-1]), frame).fit()
    assert fit.ssr == pytest.approx(
        np.linalg.lstsq(np.c_[np.ones(1100), frame.iloc[:, :-1]], frame.y, rcond=None)[
            1
        ][0]
    )
    sel = ms.select("y ~ .", frame, ms.BestSubset(max_terms=2), criteria="ebic")
    assert sel.table.terms[1] == (frame.corr().y.drop("y").abs().idxmax(),)


@pytest.mark.parametrize(
    "structure", [ms.BestSubset(), ms.Stepwise("forward"), ms.Polynomial("x")], ids=repr
)
@pytest.mark.parametrize("formula", ["y ~ 0 + x + z", "y ~ 0 + x", "y ~ x - 1 + g"])
def test_no_intercept_appears_unasked(d, formula, structure):
    sel = ms.select(formula, d, structure)
    assert "Intercept" not in set(sel.params.term)
    assert_formulas_refit(sel, d)


def test_a_formula_with_no_terms(d):
    sel = ms.select("y ~ 1", d, ms.BestSubset())
    assert sel.best().params.item() == pytest.approx(d.y.mean())


@pytest.mark.parametrize(
    ("formula", "quadratic"),
    [
        ("y ~ 0 + x", "y ~ 0 + x + I(x**2)"),
        ("y ~ x:g", "y ~ x:g + I(x**2):g"),
        ("y ~ x + x:z", "y ~ x + x:z + I(x**2) + I(x**2):z"),
        ("y ~ x * g", "y ~ (x + I(x**2)) * g"),
        ("y ~ 0 + g + x", "y ~ 0 + g + x + I(x**2)"),
    ],
)
def test_degree_one_is_the_formula_as_written(d, formula, quadratic):
    sel = ms.select(formula, d, ms.Polynomial("x", 3))
    assert values(sel.table.rss[1:3]) == close(
        [smf.ols(f, d).fit().ssr for f in (formula, quadratic)]
    )
    assert_formulas_refit(sel, d)


@pytest.mark.parametrize("reference", "abc")
def test_a_factor_enters_whole(d, reference):
    d["g"] = pd.Categorical(d.g, [reference, *sorted(set("abc") - {reference})])
    table = ms.select("y ~ x + z + w + g", d, ms.BestSubset()).table.set_index(
        "complexity"
    )
    assert (table.candidate[4], table.rss[4]) == ("x + g", pytest.approx(3.337222))


def test_an_interaction_needs_its_parts(d):
    d["y"] = 3 * d.x * d.z + 0.1 * d.w
    listed = ms.select("y ~ x * z", d, ms.BestSubset(nbest="all")).table.terms
    assert sorted(listed) == [(), ("x",), ("x", "z"), ("x", "z", "x:z"), ("z",)]
    assert ms.select("y ~ x * z", d, ms.BestSubset(hierarchy=False)).table.terms[1] == (
        "x:z",
    )
