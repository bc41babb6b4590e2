import csv

import pytest
from statsmodels.iolib.summary2 import summary_col

import modelsel_sm as ms
from tests.models.fits import least_squares_fits, poisson_fits, sample

DATA = sample()


@pytest.mark.parametrize("fits", [least_squares_fits, poisson_fits])
def test_every_export_marks_an_aliased_coefficient(fits):
    for fit in fits("k ~ x + twice + z", DATA.assign(twice=2 * DATA.x)):
        assert fit.params["twice"] == 0
        texts = [fit.summary().as_csv()]
        for summary in (fit.summary(), fit.summary2()):
            texts += [summary.as_text(), summary._repr_html_(), summary._repr_latex_()]
        for text in texts:
            row = text[text.index("twice") :].split("z")[0]
            assert "aliased" in row
            assert "0.0" not in row
        columns = summary_col([fit, ms.ols("k ~ x", DATA).fit(), fit])
        for text in (columns.as_text(), columns.as_html(), columns.as_latex()):
            assert "twice aliased" in text
            assert "(0.0000)" not in text


@pytest.mark.parametrize("fits", [least_squares_fits, poisson_fits])
def test_a_fit_of_rank_0_has_a_summary(fits):
    for fit in fits("k ~ 0 + I(0 * x)", DATA):
        assert fit.complexity == 0
        for summary in (fit.summary(), fit.summary2()):
            assert "Aliased, and so set to 0: I(0 * x)." in summary.as_text()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_names_stay_text(family):
    name = r"d<b>a_1 & {5%}^\x, $"
    data = DATA.assign(g=DATA.g.replace("c", name), copy=DATA.x).rename(
        columns={"k": "<i>k_", "copy": "<u>_"}
    )
    formula = "`<i>k_` ~ g + x + `<u>_`"
    model = (
        ms.ols(formula, data)
        if family == "gaussian"
        else ms.glm(formula, data, family=family)
    )
    fit = model.fit()
    escaped = (
        r"d\textless{}b\textgreater{}a\_1 \& \{5\%\}"
        r"\textasciicircum{}\textbackslash{}x, \$"
    )
    for summary in (fit.summary(), fit.summary2()):
        assert name in summary.as_text()
        assert not any(tag in summary.as_html() for tag in ("<b>", "<i>", "<u>"))
        assert escaped in summary.as_latex()
        assert "_" not in summary.as_latex().replace(r"\_", "")
    rows = {
        row[0]: row for row in csv.reader(fit.summary().as_csv().splitlines()) if row
    }
    assert float(rows[f"g[T.{name}]"][1]) == pytest.approx(
        fit.params[f"g[T.{name}]"], abs=1e-4
    )
