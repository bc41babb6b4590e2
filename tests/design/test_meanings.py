"""Whatever a formula may say means what it does in R or in patsy."""

import pickle

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from modelsel_sm.formulas.functions import FORMULA_NAMES
from tests.helpers import assert_formulas_refit, close, values

T = np.arange(1, 25)


@pytest.fixture
def frame(d):
    return d.assign(
        t=T, cyl=np.resize([4, 6, 8, 6], 24), h=np.resize(list("uv"), 24), b=d.z > 0
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10 * t %/% 3", 10 * (T // 3)),
        ("2 * t %% 3", 2 * (T % 3)),
        ("t %% 3 * 2", (T % 3) * 2),
        ("60 / t %/% 1 %% 30", 60 / T),
        ("2 * -t %% 5 + 1", 2 * (-T % 5) + 1),
        ("3 * t^2 %% 7 * 2", 3 * (T**2 % 7) * 2),
        ("2 * abs(3 * t %% 4 - 5) %/% 2", 2 * (abs(3 * (T % 4) - 5) // 2)),
        ("-t^2", -(T**2)),
        ("2^-t * 3", 3 * 0.5**T),
        ("t^3^0", T),
        ("10 * t // 3", (10 * T) // 3),
        ("2 * t % 3", (2 * T) % 3),
        ("-(t > 5)", -1 * (T > 5)),
        ("t > 20 | t > 3 & t < 9", (T > 20) | ((T > 3) & (T < 9))),
        ("t %% 2 & t > 9", (T % 2 == 1) & (T > 9)),
    ],
)
def test_operators_bind_as_in_their_own_language(frame, text, expected):
    model = ms.ols(f"y ~ I({text})", frame)
    assert model.exog[:, 1] == close(expected)
    assert ms.ols(model.formula, frame).exog[:, 1] == close(expected)


@pytest.mark.parametrize(
    "knots", ["c(1, 2) * 2", "c(1, 1) + c(1, 3)", "2^c(1, 2)", "-c(-2, c(-4))"]
)
def test_c_makes_a_vector(frame, knots):
    expected = ms.ols("y ~ ns(t, knots=[2, 4])", frame).exog
    assert ms.ols(f"y ~ ns(t, knots={knots})", frame).exog == close(expected)


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("relevel(g, 2)", "bac"),
        ("relevel(g, ref=3)", "cab"),
        ("relevel(g, 'c')", "cab"),
        ("relevel(factor(cyl), 2)", "648"),
        ("relevel(factor(cyl), '8')", "846"),
        ("relevel(factor(g, levels=c('c', 'b', 'a')), 2)", "bca"),
        ("factor(cyl, levels=c(4, 2, 3) * 2)", "846"),
        ("factor(b, levels=c(TRUE, FALSE))", ["True", "False"]),
    ],
)
def test_levels_come_in_rs_order(frame, term, levels):
    fit = ms.ols(f"y ~ 0 + {term}", frame).fit()
    assert [name.rpartition("[")[2][:-1] for name in fit.params.index] == list(levels)
    assert fit.predict(frame[2:3]).item() == pytest.approx(fit.fittedvalues[2])


def test_relevel_of_a_response_changes_the_event(frame):
    plain = ms.glm("h ~ z", frame, family="binomial").fit()
    flipped = ms.glm("relevel(h, 'v') ~ z", frame, family="binomial").fit()
    assert values(flipped.params) == close(-plain.params, 1e-6)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("x %in% (g + h)", "x:g:h"),
        ("(x + z) %in% g", "x:g + z:g"),
        ("x %in% z:(g + h)", "x:z:g:h"),
        ("x * z %in% g", "x + z:g + x:z:g"),
        ("(x - 1) %in% g", "0 + x:g"),
        ("0 + (x + 1) * z", "x + z + x:z"),
        ("x + -1", "0 + x"),
    ],
)
def test_terms_expand_as_in_r(frame, text, expanded):
    assert ms.ols(f"y ~ {text}", frame).formula == f"y ~ {expanded}"


def has_six(column):
    return 2.0 * (column.astype(str) == "6")


@pytest.mark.parametrize(
    "term",
    [
        "I(cyl.astype(str) == '6')",
        "I((cyl + 1).astype(str) == '7')",
        "I(np.abs(-cyl).map(str) == '6')",
        "I(t.astype(str).str.len() * t**3)",
        "C(h + cyl.astype(str))",
        "C(g + h)",
        "has_six(cyl)",
    ],
)
def test_integers_become_text_as_in_patsy(frame, term):
    stock = smf.ols(f"y ~ {term}", frame).fit()
    fit = pickle.loads(pickle.dumps(ms.ols(f"y ~ {term}", frame).fit()))
    assert fit.params.to_dict() == pytest.approx(stock.params.to_dict())
    as_floats = frame.astype({"cyl": float, "t": float})
    assert values(fit.predict(as_floats)) == close(stock.fittedvalues)


def test_nullable_integers_become_text_as_integers(frame):
    frame["cyl"] = frame.cyl.astype("Int64").mask(frame.t == 3)
    model = ms.ols("y ~ I(cyl.astype(str) == '6')", frame)
    assert model.exog[:, 1] == close(frame.cyl.dropna() == 6)


def test_a_basis_keeps_the_integers_of_its_variable(frame):
    term = "I(x * t.astype(str).str.len())"
    assert_formulas_refit(
        sel := ms.select(f"y ~ {term}", frame, ms.Polynomial(max_degree=2)), frame
    )
    assert sel.model("degree 2").ssr == pytest.approx(sel.table.rss[2])


@pytest.mark.parametrize(
    "term", ["t.pow(6)", "np.power(t, 6)", "sixth(t)", "I(t.astype(int)**6)"]
)
def test_no_spelling_of_a_power_overflows(frame, term):
    def sixth(column):
        return column**6 / 1

    model = ms.ols(f"y ~ {term}", frame.assign(t=T + 2000))
    assert model.exog[:, 1] == close([float(t**6) for t in range(2001, 2025)])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ relevel(cyl, 6)", "ref=6 is a position.*from 1 to 3.*'6'"),
        ("y ~ relevel(g, 0)", "ref=0 is a position"),
        ("y ~ relevel(g, 'q')", "ref='q' is not a level"),
        ("y ~ C(g, sum)", "Use one of patsy's contrasts"),
        ("y ~ C(g, Treatment(3))", "one of the levels 'a', 'b', 'c'"),
        ("y ~ I(x > c(1, 2)[1])", "R counts from 1"),
        ("y ~ as.numeric(factor(cyl))", "labels or their positions"),
        ("y ~ scale(x, center=2)", "center=2 must be TRUE or FALSE"),
        ("y ~ I(t & 1 == 0)", "need truth values"),
        ("y ~ cut(x, 1)", "breaks=1 must be 2 or more"),
        ("y ~ x - offset(z)", "cannot be subtracted"),
        ("y ~ (x - 1):z", "R and patsy disagree"),
        ("t + cyl - t ~ x", "one column or two"),
        ("y ~ x | state", r"second part after '\|'.*C\(state\)"),
    ],
)
def test_what_could_mean_two_things_is_refused(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        ms.ols(formula, frame)


@pytest.mark.parametrize(
    "term",
    [
        "cut(x, 100000000)",
        "poly(x, 100000000, raw=TRUE)",
        "poly(x, z, w, degree=1000, raw=TRUE)",
        "ns(x, 100000000)",
        "bs(x, df=100000000)",
        "bs(x, degree=100000000)",
        "trig(x, 100000000)",
        "cr(x, df=100000000)",
        "cc(x, 100000000)",
        "te(poly(x, 90, raw=TRUE), poly(z, 90, raw=TRUE))",
    ],
)
def test_a_huge_argument_is_refused_before_any_work(d, term):
    with pytest.raises(
        ValueError, match=r"(breaks|degree|df|harmonics)=.*(more than 5,000|too high)"
    ):
        ms.ols(f"y ~ {term}", d)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("(" * 200 + "x" + ")" * 200, "brackets 200 deep"),
        ("I" + "(" * 200 + "x" + ")" * 200, "brackets 200 deep"),
        ("I(" + " + ".join(["x"] * 3000) + ")", "too many operations"),
        ("I(" + " + ".join(["x"] * 600) + ")", "too many operations"),
        ("I(" + "-" * 9000 + "x)", "too many operations"),
        ("I(x * 9^9^9)", "Cannot compute"),
    ],
    ids=range(6),
)
def test_an_enormous_expression_is_refused(d, term, message):
    with pytest.raises(ValueError, match=message):
        ms.ols(f"y ~ {term}", d)


def test_a_long_expression_works(d):
    assert ms.ols("y ~ I(" + " + ".join(["x"] * 200) + ")", d).exog[:, 1] == close(
        200 * d.x
    )
    assert ms.ols("y ~ " + "(" * 100 + "x" + ")" * 100, d).formula == "y ~ x"


@pytest.mark.parametrize(
    "term",
    [
        "poly(x, 3)",
        "poly(x, z, degree=2)",
        "trig(x, 2)",
        "trig(x, 3, period=5)",
        "ns(x, 3)",
        "scale(x)",
    ],
)
def test_transforms_learn_from_every_chunk(d, term):
    def chunks():
        return (d[start : start + 3] for start in range(0, 24, 3))

    info = patsy.incr_dbuilder(term, chunks, patsy.EvalEnvironment([FORMULA_NAMES]))
    assert np.asarray(patsy.dmatrix(info, d)) == close(
        ms.ols(f"y ~ {term}", d).exog, abs=1e-14
    )


def test_a_polars_categorical_is_sorted_and_an_enum_is_not(d):
    labels = np.where(d.w > 0, "yes", "no").tolist()
    assert labels[0] == "yes"
    expected = (
        smf.logit("event ~ z", d.assign(event=(d.w > 0) * 1)).fit(disp=False).params
    )
    for dtype, sign in ((pl.Categorical, 1), (pl.Enum(["yes", "no"]), -1)):
        columns = {
            "event": pl.Series(labels, dtype=dtype),
            "z": pl.Series(d.z.to_numpy()),
        }
        for data in (pl.DataFrame(columns), columns):
            fit = ms.glm("event ~ z", data, family="binomial").fit()
            assert values(fit.params) == close(sign * expected, 1e-6)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("ifelse(is.na(x), 0, w > 0)", [1, 0]),
        ("I(w.combine_first(x))", [0.5, np.nan]),
        ("I(x * len(c(1, 2) * 2))", [4, 4]),
    ],
)
def test_a_state_from_the_first_edition_keeps_its_meaning(d, term, expected):
    design = ms.ols(f"y ~ {term}", d).design
    state = design.state()
    for reader in state["readers"]:
        del reader["edition"], reader["integers"]
        reader.update(memory={}, levels=None)
    loaded = type(design).from_state(state)
    rows = loaded.read(pd.DataFrame({"x": [1.0, 1.0], "w": [0.5, np.nan]}))
    assert loaded.matrix(rows)[:, 1] == close(expected)
