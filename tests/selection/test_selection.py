import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import modelsel_sm as ms
from tests.helpers import assert_same_scores, close, noise, values

PAPER = ["vc_bound", "aic_fixed", "bic_fixed"]


@pytest.mark.parametrize(
    ("structure", "criteria"),
    [
        (ms.Polynomial("x"), ["robust_bic_fixed", *PAPER]),
        (ms.KNN(), ["bic_fixed", "vc_bound", "aic_fixed"]),
        (ms.Ridge(), ["loo", *PAPER]),
        (ms.BestSubset(), ["robust_ebic", "ebic", *PAPER]),
        (ms.Stepwise(), ["robust_ebic", "ebic", *PAPER]),
        ([ms.KNN(), ms.Ridge()], ["cv", *PAPER]),
        (ms.Estimators({"line": LinearRegression()}), ["cv"]),
    ],
)
def test_the_default_criteria(d, structure, criteria):
    sel = ms.select("y ~ .", d, structure)
    assert list(sel.choices.criterion) == criteria
    assert f"by {criteria[0]}. That criterion leads, because" in repr(sel)


def test_with_few_degrees_of_freedom_sigma_is_not_trusted(d):
    assert list(ms.select("y ~ x", d[:8], ms.Polynomial()).choices.criterion) == [
        "vc_bound"
    ]
    assert len(ms.select("y ~ x", d[:8], ms.Polynomial(), sigma=1).choices) == 4
    with pytest.raises(ValueError, match="Give sigma="):
        ms.select("y ~ .", noise(8, 9), ms.BestSubset(), criteria="aic_fixed")


def test_the_columns_are_as_documented(d):
    common = [
        "formula",
        "complexity",
        "vc_dim",
        "empirical_risk",
        "rss",
        "rsquared_adj",
        "cv",
    ]
    for structure, own in [
        (ms.Polynomial("x"), ["degree"]),
        (ms.Trigonometric("x"), ["harmonics"]),
        (ms.BestSubset(), ["terms", "n_terms", "exact"]),
        (ms.Stepwise(), ["terms", "n_terms", "stop"]),
        (ms.KNN(), ["k"]),
        (ms.Ridge(), ["alpha"]),
    ]:
        assert list(ms.select("y ~ .", d, structure, criteria="cv").table.columns) == [
            "candidate",
            "structure",
            *own,
            *common,
        ]


def test_a_list_gives_one_table_with_shared_folds_and_sigma(d):
    structures = [
        ms.KNN([2, 6]),
        ms.Polynomial("x", 2),
        ms.Polynomial("z", 2),
        ms.BestSubset(),
    ]
    sel = ms.select("y ~ x + z + g", d, structures, criteria=["cv", "loo"])
    for structure, name in zip(
        structures, ["KNN", "Polynomial 1", "Polynomial 2", "BestSubset"], strict=True
    ):
        alone = ms.select("y ~ x + z + g", d, structure, criteria=["cv", "loo"]).table
        assert values(sel.table[sel.table.structure == name][["cv", "loo"]]) == close(
            alone[["cv", "loo"]]
        )
    largest = min(
        smf.ols(f"y ~ x + z + g + I({v}**2)", d).fit().mse_resid for v in "xz"
    )
    assert (
        sel.sigma**2
        == sel.model("BestSubset: x + g").sigma ** 2
        == pytest.approx(largest)
    )


def test_compare_takes_formulas_fits_and_dicts(d):
    formulas = ["y ~ x + g + z", "y ~ x", "y ~ x + g"]
    sel = ms.compare(formulas, d, criteria=["bic", "cv", "aic_fixed"])
    assert list(sel.table.candidate) == ["y ~ x", "y ~ x + g", "y ~ x + g + z"]
    models = [smf.ols(formula, d) for formula in formulas]
    for fits in (
        [m.fit() for m in models],
        dict(zip("abc", (sm.OLS(m.endog, m.exog).fit() for m in models), strict=True)),
    ):
        assert_same_scores(ms.compare(fits, criteria=["bic", "cv", "aic_fixed"]), sel)


def test_fits_from_different_frames_keep_their_own_columns(d):
    fits = {
        "x": ms.ols("y ~ x", d).fit(),
        "z as x": ms.ols("y ~ x", d.assign(x=d.z)).fit(),
    }
    assert_same_scores(
        ms.compare(fits, criteria=["cv", "loo"]),
        ms.compare(["y ~ x", "y ~ z"], d, criteria=["cv", "loo"]),
    )


def test_row_order_does_not_matter(d):
    for structure in (ms.BestSubset(), ms.Polynomial("x"), ms.Stepwise(), ms.Ridge()):
        assert_same_scores(
            ms.select("y ~ .", d, structure),
            ms.select("y ~ .", d.sample(frac=1, random_state=0), structure),
        )


def test_params_are_those_of_each_model(d):
    for formula, structure in [
        ("y ~ x * g", ms.BestSubset()),
        ("y ~ x:g + g", ms.BestSubset()),
        ("y ~ x * g", ms.Polynomial("x", 2)),
        ("y ~ x + g", ms.Ridge([1, 2])),
    ]:
        sel = ms.select(formula, d, structure)
        for label, listed in sel.params.groupby("candidate"):
            assert listed.set_index("term").estimate.to_dict() == pytest.approx(
                sel.model(label).params.to_dict()
            )


def test_the_summary_marks_winners_and_edges(d):
    sel = ms.select("y ~ x + g", d, ms.Polynomial("x", 1))
    lines = str(sel.summary()).splitlines()
    assert [line.count("*") for line in lines if line.startswith("degree")][:2] == [
        0,
        4,
    ]
    assert "at the edge of the range: raise max_degree" in lines[-1]
    assert sel._repr_html_().count("★") == 4
    long = ms.select("y ~ .", noise(50, 8), ms.BestSubset(nbest="all"))
    assert len(repr(long).splitlines()) < 45
    assert repr(long).count("*") == 5


def test_changing_the_table_changes_nothing_else(d):
    sel = ms.select("y ~ x", d, ms.Polynomial())
    before = repr(sel)
    sel.table.loc[:, ["bic_fixed", "complexity"]] = 0.0
    assert repr(sel) == before


def test_a_criterion_outside_the_table_is_computed(d):
    assert ms.select("y ~ .", d, ms.BestSubset()).best("aic").aic == pytest.approx(
        ms.select("y ~ .", d, ms.BestSubset(), criteria="aic").table.aic.min()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: ms.select("y ~ x", d, ms.Polynomial), r"Write Polynomial\(\)"),
        (lambda d: ms.select("y ~ x", d, LinearRegression()), "ms.Estimators"),
        (lambda d: ms.select("y ~ x", d.to_numpy(), ms.KNN()), "must be a DataFrame"),
        (
            lambda d: ms.select("y ~ x", d, ms.KNN(), criteria="AIC"),
            "Did you mean 'aic'",
        ),
        (
            lambda d: ms.select(
                "y ~ x", d, ms.KNN(), criteria=["cv", ms.CrossValidation(5)]
            ),
            "name=",
        ),
        (
            lambda d: ms.select("y ~ x", d, ms.KNN(), criteria=ms.GCV(name="k")),
            "column of the table",
        ),
        (lambda d: ms.select("y ~ x", d, ms.KNN(30)), "Use k=24 or less"),
        (lambda d: ms.select("y ~ x", d, ms.KNN()).model("k=300"), "not a candidate"),
        (lambda d: ms.Polynomial(5), "max_degree=5"),
        (lambda d: ms.BestSubset(nbest=0), "nbest=0"),
        (lambda d: ms.CrossValidation(groups="g", time="x"), "cannot combine"),
        (lambda d: ms.select("y ~ x", d, ms.Stepwise(criterion="cv")), "'cv' needs"),
        (lambda d: ms.compare(["y ~ x"]), "need data"),
    ],
)
def test_mistakes_name_the_remedy(d, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(d)


def stars(ax):
    return [
        tuple(line.get_xydata()[0]) for line in ax.lines if line.get_marker() == "*"
    ]


def test_the_plot_stars_winners_and_parts_units(d):
    sel = ms.select("y ~ .", d, ms.BestSubset(), criteria=["vc_bound", "bic", "cv"])
    style = dict(plt.rcParams)
    risk, likelihood = sel.plot().figure.axes
    points = list(zip(sel.choices.complexity, sel.choices.score, strict=True))
    assert (stars(risk), stars(likelihood)) == (points[::2], points[1:2])
    assert len(risk.containers) == 1  # error bars for cv alone
    assert dict(plt.rcParams) == style
    figure, (left, right) = plt.subplots(1, 2)
    assert sel.plot(right) is right
    assert (len(figure.axes), len(left.lines)) == (3, 0)


class Means(ms.Path):
    """A user's own path: the mean of the response, shrunk by each key."""

    def predict(self, rows):
        return np.tile(self.sample.y.mean() * np.array(self.keys), (len(rows), 1))

    def on(self, sample):
        return Means(sample, self.keys)


class Shrunk:
    def fit(self, sample):
        return Means(sample, [0.0, 1.0])


def test_a_users_structure_works_everywhere(d):
    sel = ms.select(
        "y ~ x",
        d,
        [Shrunk(), ms.Polynomial(max_degree=0)],
        criteria=["cv", "loo", "bootstrap"],
    )
    table = sel.table.set_index("candidate")
    assert values(table.loc["1.0"].iloc[-3:]) == close(table.loc["degree 0"].iloc[-3:])
    assert values(sel.model("1.0").predict(d[:2])) == close([d.y.mean()] * 2)
    assert set(ms.assess("y ~ x", d, Shrunk()).table.candidate) == {"1.0"}
