import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import modelsel_sm as ms
from tests import datasets
from tests.helpers import assert_formulas_refit, assert_same_scores, close, values

FORMS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "object with NA": lambda d: d.convert_dtypes().astype(object),
    "decimal": lambda d: d.assign(
        x=[None if np.isnan(x) else decimal.Decimal(x) for x in d.x]
    ),
    "category": lambda d: d.assign(g=pd.Categorical(d.g, ["c", "unused", "a", "b"])),
    "padded": lambda d: d.assign(
        g=[
            f"{' ' * (i % 2)}{g} " if isinstance(g, str) else " "
            for i, g in enumerate(d.g)
        ]
    ),
    "polars": lambda d: pl.from_pandas(d.convert_dtypes()),
    "dict": lambda d: d.to_dict("list"),
}


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_dtype_gives_the_same_table(d, form, has_gaps):
    clean = d.assign(count=np.arange(24) % 5, flag=d.z > 0)
    messy = clean
    if has_gaps:
        messy = clean.assign(
            **{
                name: clean[name].where(clean.index != row)
                for row, name in enumerate(["x", "g", "count", "flag"])
            }
        )
        clean = clean[4:]
    formula = "y ~ x + g + log(count + 1) + flag + I(flag * w) + count"
    sel = ms.select(formula, FORMS[form](messy), ms.BestSubset())
    assert sel.table.rss.iloc[-1] == pytest.approx(
        smf.ols(formula.replace("log", "np.log"), clean).fit().ssr
    )
    assert_same_scores(sel, ms.select(formula, clean, ms.BestSubset()))
    predicted = sel.model(sel.table.candidate.iloc[-1]).predict(FORMS[form](messy))
    assert predicted.isna().sum() == 4 * has_gaps


def test_the_frame_is_never_changed_nor_read_again(d):
    def clobber(x):
        x[:] = x * 2
        return x

    before = d.copy()
    sel = ms.select("y ~ x + g + clobber(z)", d, ms.BestSubset(), weights="x")
    pd.testing.assert_frame_equal(d, before)
    d.loc[:, ["x", "y", "z"]] = 0.0
    expected = smf.wls("y ~ x + g + z", before, weights=before.x).fit().ssr
    assert sel.model(sel.table.candidate.iloc[-1]).ssr == pytest.approx(expected)


NAMES = [
    "dose mg",
    "2nd",
    "a.b",
    "x-z",
    "it's",
    "größe",
    "class",
    "C",
    "Q",
    "poly",
    "I",
    "np",
    "T",
    "log",
    "Intercept",
    "µg",
    "x:z",
    'say "hi"',
    "a\\b",
    "$x^$",
    "<b>",
    "__import__('os').abort()",
    "~",
    "None",
    " pad ",
    "_column0_",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_column_name_works(d, name):
    d = d.rename(columns={"x": name})
    sel = ms.select("y ~ .", d, ms.BestSubset())
    assert (name, "g") in list(sel.table.terms)
    assert_formulas_refit(sel, d)
    for spelling in (f"`{name}`", f"Q({name!r})"):
        assert ms.ols(f"y ~ {spelling} + C(g)", d).fit().ssr == pytest.approx(3.337222)
        assert ms.ols(f"y ~ I(2 * {spelling}) + g", d).fit().ssr == pytest.approx(
            3.337222
        )
    assert_formulas_refit(ms.select(f"y ~ `{name}` + g", d, ms.Polynomial(name, 2)), d)
    assert name == "Intercept" or name in set(sel.params.term)


@given(
    st.lists(
        st.text(st.characters(codec="utf-8"), max_size=6),
        min_size=3,
        max_size=3,
        unique=True,
    )
)
def test_arbitrary_names_refit(names):
    d = datasets.small()[["y", "x", "g"]].set_axis(names, axis=1)
    sel = ms.select(f"Q({names[0]!r}) ~ .", d, ms.BestSubset())
    assert sel.table.terms.iloc[-1] == tuple(names[1:])
    assert sel.table.rss.iloc[-1] == pytest.approx(3.337222)
    assert_formulas_refit(sel, d)
    assert values(sel.best().predict(d)) == close(sel.best().fittedvalues)


def test_names_stay_text_in_html_and_plots(d):
    d = d.rename(columns={"x": "<script>", "z": r"$\oops{$"})
    sel = ms.compare(
        ["y ~ `<script>`", r"y ~ `$\oops{$`"], d, criteria=ms.AIC(name=r"_$\oops{$")
    )
    assert "<script>" not in sel._repr_html_()
    assert "&lt;script&gt;" in sel._repr_html_()
    assert "<script>" not in sel.best().summary()._repr_html_()
    ax = sel.plot()
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 1


def test_integer_labels(d):
    d.columns = range(5)
    sel = ms.select("Q(0) ~ .", d, ms.BestSubset())
    assert (
        sel.model("1 + 4").ssr
        == ms.ols("`0` ~ `1` + Q('4')", d).fit().ssr
        == pytest.approx(3.337222)
    )
    assert_formulas_refit(sel, d)


def test_dotted_names_need_no_quotes():
    iris = datasets.load("datasets", "iris")
    fit = ms.ols(
        "Sepal.Length ~ log(Petal.Length) + I(Petal.Width - Petal.Width.mean())", iris
    ).fit()
    assert list(fit.params.index) == [
        "Intercept",
        "log(Petal.Length)",
        "I(Petal.Width - Petal.Width.mean())",
    ]
    with pytest.raises(
        ValueError, match=r"'Petal\.Lenght'.*Did you mean 'Petal\.Length'"
    ):
        ms.ols("Sepal.Length ~ Petal.Lenght", iris)


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f"{x}".replace(".", ","),
        lambda x: "?" if x == 1 else str(x),
        lambda x: "?" if x == 1 else x,
        lambda x: "n/a" if x < 5 else str(x),
        lambda x: f"{x % 1} kg",
        lambda x: f"${1000 * (x % 1):,.2f}",
        lambda x: f"{x % 1}%",
    ],
)
@pytest.mark.parametrize("formula", ["y ~ .", "x ~ y"])
def test_numbers_as_text_are_refused(d, spell, formula):
    with pytest.raises(
        ValueError,
        match=r"'x' is text, but mostly numbers \(such as '.*to_numeric.*C\(x\)",
    ):
        ms.select(formula, d.assign(x=[spell(x) for x in d.x]), ms.BestSubset())


@pytest.mark.parametrize("term", ["log(x)", "I(x * 2)", "poly(x, 2)", "I(x + x)"])
def test_text_in_arithmetic_is_refused(d, term):
    with pytest.raises(ValueError, match="text"):
        ms.ols(f"y ~ {term}", d.assign(x=d.x.astype(str).str.replace(".", ",")))


@pytest.mark.parametrize(
    "levels",
    [
        ["1st", "2nd", "3rd"],
        ["18-24", "25-34", "35+"],
        ["A1", "A2", "B1"],
        ["4", "f", "r"],
        ["<6", "6-8", ">8"],
        ["0", "1", "2+"],
        ["<12 yrs", "12 yrs", ">12 yrs"],
        ["1. Yes", "2. No", "3. Maybe"],
        ["6am", "2pm", "10pm"],
        ["1", "2", "K"],
        ["10A", "10B", "20C"],
    ],
)
def test_labels_with_digits_are_factors(d, levels):
    assert ms.ols("y ~ x + g", d.assign(g=levels * 8)).fit().ssr == pytest.approx(
        3.337222
    )


@pytest.mark.parametrize(
    "levels", [["<40", ">=40"], ["0", "1", "2", "3+"], ["< 7.25", ">= 7.25"]]
)
def test_bounds_are_labels(d, levels):
    assert ms.ols("y ~ g", d.assign(g=np.resize(levels, 24))).fit().complexity == len(
        levels
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["1,5", "2,5"],
        ["12 kg", "13 kg"],
        ["12kg", "500g", "3lb"],
        ["1", "2", "?"],
        ["1", "2", "n/a"],
        ["1", "2", "missing"],
        ["<0.5", "0.7", "1.2"],
        ["<5", "12", "31"],
        ["10", "25", "trace"],
    ],
)
def test_measurements_are_refused_in_a_small_frame(d, levels):
    with pytest.raises(ValueError, match="mostly numbers"):
        ms.ols("y ~ g", d[:8].assign(g=np.resize(levels, 8)))


@pytest.mark.parametrize(
    "numbers", [np.arange(5000) / 7, np.arange(1, 30) * 1e-7, np.arange(30) % 3]
)
def test_a_row_of_units_is_quoted(numbers):
    frame = pd.DataFrame({"x": ["mg/l", *map(str, numbers)], "y": 1.0})
    with pytest.raises(ValueError, match=r"such as 'mg/l'\).*skiprows=\[1\]"):
        ms.ols("y ~ x", frame)


def test_lazy_frames_are_told_how_to_compute(d):
    import dask.dataframe

    with pytest.raises(TypeError, match=r"data is a Dask frame.*compute\(\).*sample"):
        ms.ols("y ~ x", dask.dataframe.from_pandas(d, npartitions=2))
    with pytest.raises(TypeError, match=r"collect\(\)"):
        ms.ols("y ~ x", pl.from_pandas(d).lazy())


@pytest.mark.parametrize("dtype", [object, "category"])
def test_an_identifier_is_refused_unless_declared(d, dtype):
    d["id"] = pd.Series([f"p{i}" for i in [0, *range(23)]], dtype=dtype)
    with pytest.raises(
        ValueError, match=r"'id' has 23 different values in 24 rows \('p0'.*C\(id\)"
    ):
        ms.select("y ~ .", d, ms.BestSubset())
    assert ms.ols("y ~ C(id)", d).fit().complexity == 23


def test_dates_are_days(d):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(4 * d.x, "D")
    expected = smf.ols("y ~ x", d).fit()
    for when in (
        dates,
        dates.dt.date,
        dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        dates.astype("datetime64[s]"),
        dates - dates[0],
        dates.dt.to_period("D"),
    ):
        frame = d.assign(t=when)
        fit = ms.ols("y ~ t", frame).fit()
        assert fit.params["t"] == pytest.approx(expected.params["x"] / 4)
        assert values(fit.predict(frame[5:8])) == close(expected.fittedvalues[5:8])
        assert_same_scores(
            ms.select("y ~ t", frame, ms.Polynomial()),
            ms.select("y ~ x", d, ms.Polynomial()),
        )
    frame = d.assign(t=dates)
    assert (
        ms.ols("y ~ C(t.dt.day_of_week) + I(t^2) + I(t > '2020-01-10')", frame)
        .fit()
        .complexity
        == 9
    )
    with pytest.raises(ValueError, match="'t' holds text in new_data"):
        ms.ols("y ~ t", frame).fit().predict({"t": ["2020-01-05"]})
    assert ms.ols("y ~ t", frame).fit().predict(
        {"t": datetime.date(2020, 1, 2)}
    ).item() == pytest.approx(expected.fittedvalues[0])


def test_complexity_is_the_rank(d):
    d["h"] = np.where((d.g == "a") | (d.z > 0), "u", "v")  # no row has g = a and h = v
    cells = smf.ols("y ~ cell", d.assign(cell=d.g + d.h)).fit()
    fit = ms.ols("y ~ g * h", d).fit()
    assert (fit.complexity, fit.aic, fit.df_resid) == (5, pytest.approx(cells.aic), 19)
    assert ms.select("y ~ g * h", d, ms.BestSubset()).table.complexity.max() == 5
    with pytest.warns(UserWarning, match="do not determine the prediction for row 1"):
        fit.predict({"g": ["a", "a"], "h": ["u", "v"]})


def test_a_level_on_dropped_rows_only_changes_nothing(d):
    extra = pd.concat(
        [d, pd.DataFrame({"y": [np.nan], "x": 1.0, "g": "0 first"})], ignore_index=True
    )
    assert values(ms.ols("y ~ x + g", extra).fit().params) == close(
        smf.ols("y ~ x + g", d).fit().params
    )


@pytest.mark.parametrize("alias", [lambda d: 2 * d.x, lambda d: 7.0])
def test_aliased_terms_are_named_and_ties_follow_the_formula(d, alias):
    d = d.assign(x2=alias(d), gc=(d.g == "c").astype(int))
    sel = ms.select("y ~ x + x2 + z + w + gc", d, ms.BestSubset())
    assert sel.table.terms[2] == ("x", "gc")
    assert values(sel.model("x + gc").params) == close(
        [2.129531, 0.447078, 2.039356], abs=1e-6
    )
    assert sel.table.complexity.tolist() == [1, 2, 3, 4, 5]
    assert "Aliased with earlier columns, and not counted in complexity: 'x2'" in repr(
        sel
    )
    assert ms.ols("y ~ x + x2", d).fit().aliased == ["x2"]


def test_unknown_and_repeated_names(d):
    for formula in ("y ~ wieght", "y ~ log(wieght)", "y ~ . - wieght", "wieght ~ x"):
        with pytest.raises(ValueError, match=r"'wieght'.*Did you mean 'weight'"):
            ms.ols(formula, d.assign(weight=1.0))
    with pytest.raises(ValueError, match="'type' is not a column"):
        ms.ols("y ~ type", d)
    doubled = pd.concat([d, d.z], axis=1)
    with pytest.raises(ValueError, match="several columns named 'z'"):
        ms.ols("y ~ .", doubled)
    assert ms.ols("y ~ x", doubled).fit().nobs == 24


def test_an_unseen_level_is_named(d):
    for fitted in (
        ms.ols("y ~ g", d).fit(),
        ms.select("y ~ g", d, ms.KNN()),
        ms.extend(smf.ols("y ~ g", d).fit()),
    ):
        with pytest.raises(ValueError, match="'g' has the level 'q' in row 1"):
            fitted.predict({"g": ["a", "q"]})


def _mixed_case(d):
    return d.assign(
        g=[g.upper() if i % 5 == 0 else g for i, g in enumerate(d.g)]
    ).to_csv(index=False)


def _dated(spelling):
    return lambda d: d.assign(
        x=pd.to_datetime(18262 + d.x // 2, unit="D").dt.strftime(spelling)
    ).to_csv(index=False)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda d: d.to_csv(index=False, sep=";"), "sep=';'"),
        (lambda d: d.to_csv(index=False, decimal=","), "decimal="),
        (lambda d: "Trial results,,,,\n" + d.to_csv(index=False), "skiprows="),
        (lambda d: d.to_csv(), "index_col=0"),
        (
            lambda d: d.to_csv(index=False).replace("\n", ",\n"),
            "ends in a separator. Drop it",
        ),
        (lambda d: "w,y,x,z\n" + "1.5,2,3,4,\n2.5,3,4,5,\n", "index_col=False"),
        (lambda d: d.to_csv(index=False) + d.to_csv(index=False), "mostly numbers"),
        (_mixed_case, "differ only in case or spacing: 'A', 'a'"),
        *[
            (_dated(s), "pd.to_datetime")
            for s in (
                "%Y-%m-%d",
                "%d.%m.%Y",
                "%m/%d/%y",
                "%d %b %Y",
                "%B %d, %Y",
                "%Y-%m-%dT%H:%M",
            )
        ],
    ],
)
def test_files_that_pandas_misreads_are_refused(d, save, message):
    with pytest.raises(ValueError, match=message):
        ms.select("y ~ .", pd.read_csv(io.StringIO(save(d))), ms.BestSubset())


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\n,,,,\n"),
        lambda text: text.replace(",a\n", ", a \n", 3),
    ],
)
def test_empty_rows_and_padding_change_nothing(d, change):
    messy = pd.read_csv(io.StringIO(change(d.to_csv(index=False))))
    assert_same_scores(
        ms.select("y ~ .", messy, ms.BestSubset()),
        ms.select("y ~ .", d, ms.BestSubset()),
    )


def test_an_accent_is_the_same_however_it_was_typed(d):
    d["g"] = d.g.replace("a", "caf\u00e9")
    d.loc[0, "g"] = "cafe\u0301"
    assert ms.ols("y ~ x + g", d).fit().ssr == pytest.approx(3.337222)


@pytest.mark.parametrize("twin", ["a.", "\uff41", "a\u200b"])
def test_labels_that_look_alike_are_refused(d, twin):
    d.loc[0, "g"] = twin
    with pytest.raises(ValueError, match="differ only in"):
        ms.ols("y ~ C(g)", d)
