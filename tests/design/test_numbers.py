import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests import datasets
from tests.helpers import (
    assert_formulas_refit,
    assert_same_scores,
    close,
    noise,
    values,
)


def exact_rss(x, y, degree):
    with mpmath.workdps(400):
        powers = mpmath.matrix(
            [[mpmath.mpf(v) ** k for k in range(degree + 1)] for v in x]
        )
        response = mpmath.matrix(list(y))
        params = mpmath.lu_solve(powers.T * powers, powers.T * response)
        return float(mpmath.norm(response - powers * params) ** 2)


def test_years(d):
    d["t"] = np.arange(2001, 2025)
    assert ms.ols("y ~ poly(t, 5)", d).fit().ssr == pytest.approx(24.452985)
    assert ms.select("y ~ t", d, ms.Polynomial()).table.rss[5] == pytest.approx(
        24.452985
    )


def test_filip():
    filip = datasets.filip()
    row = ms.select("y ~ x", filip, ms.Polynomial(max_degree=10)).table.iloc[-1]
    fit, raw = (
        ms.ols(f"y ~ poly(x, 10, raw={raw})", filip).fit() for raw in (False, True)
    )
    assert row.complexity == fit.complexity == raw.complexity == 11
    assert [row.rss, fit.ssr] == close([datasets.FILIP_RSS] * 2, 1e-12)
    assert raw.ssr == close(datasets.FILIP_RSS, 1e-7)


@pytest.mark.parametrize(
    "structure",
    [
        ms.BestSubset(),
        ms.Stepwise(),
        ms.Polynomial("x"),
        ms.Trigonometric("x"),
        ms.Ridge(),
        ms.KNN([2, 3, 8]),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    ("change", "precision"),
    [
        (lambda d: d.assign(x=d.x * 1e-8, z=d.z * 1e8), 1e-9),
        (lambda d: d.assign(x=1.7e9 + 3600 * d.x), 1e-9),
        (lambda d: d.assign(y=d.y + 1e9), 1e-5),
    ],
)
def test_units_do_not_matter(d, structure, change, precision):
    a, b = (
        ms.select(
            "y ~ .", frame, structure, criteria=["vc_bound", "bic_fixed", "cv", "loo"]
        )
        for frame in (d, change(d))
    )
    assert_same_scores(a, b, precision)
    assert list(a.choices.candidate) == list(b.choices.candidate)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_extend_notices_rank_lost_to_scaling(d):
    scaled = d.assign(x=d.x * 1e-8, z=d.z * 1e8)
    expected = smf.ols("y ~ x + z + g", d).fit(cov_type="HC1")
    with pytest.warns(UserWarning, match="found rank 4 where the design has rank 5"):
        fit = ms.extend(smf.ols("y ~ x + z + g", scaled).fit(cov_type="HC1"))
    assert values(fit.tvalues) == close(expected.tvalues)


def test_a_difference_of_large_columns_is_aliased(d):
    start = 1.7e9 + 1e4 * d.z
    d = d.assign(start=start, end=start + d.x, length=d.x)
    assert ms.ols("y ~ start + end + length", d).fit().complexity == 3
    for nbest in (1, "all"):
        table = ms.select(
            "y ~ start + end + length", d, ms.BestSubset(nbest=nbest)
        ).table
        assert table.complexity.tolist() == (
            [1, 2, 3] if nbest == 1 else [1, 2, 2, 2, 3, 3, 3, 3]
        )


def test_a_high_degree_on_skewed_points_stays_orthogonal():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(0, 1.5, 30), "y": rng.normal(size=30)})
    basis = ms.poly(frame.x, 25)
    assert np.abs(basis.T @ basis - np.eye(25)).max() < 1e-11
    fit = ms.ols("y ~ poly(x, 25)", frame).fit()
    assert fit.ssr == close(exact_rss(frame.x, frame.y, 25), 1e-8)
    assert values(fit.predict(frame[::-3])) == close(fit.fittedvalues[::-3])


@pytest.mark.parametrize("draw", ["lognormal", "standard_cauchy", "uniform"])
def test_a_large_sample_gets_the_same_basis_as_plain_gram_schmidt(draw):
    x = getattr(np.random.default_rng(0), draw)(size=20_000)
    expected = np.ones((len(x), 1)) / np.sqrt(len(x))
    for _ in range(30):
        column = (x - np.median(x)) * expected[:, -1]
        for _ in range(3):
            column -= expected @ (expected.T @ column)
        expected = np.c_[expected, column / np.linalg.norm(column)]
    assert np.abs(ms.poly(x, 30) - expected[:, 1:]).max() < 1e-8


def test_the_degree_stops_short_of_the_distinct_values(d):
    d["dose"] = np.tile([0.1 + 0.2, 0.3, 1, 2, 4, 4], 4)
    assert ms.select("y ~ dose", d, ms.Polynomial()).table.degree.max() == 3
    with pytest.raises(
        ValueError,
        match=r"max_degree=4 needs 5 distinct values of 'dose', "
        r"but there are 4\. Use max_degree=3",
    ):
        ms.select("y ~ dose", d, ms.Polynomial(max_degree=4))
    with pytest.raises(ValueError, match="Use degree 3 or less"):
        ms.ols("y ~ poly(dose, 4)", d)


@pytest.mark.parametrize(
    ("month", "period"),
    [(np.arange(24), 12), (24_000 + np.arange(24), 12), (2020 + np.arange(24) / 12, 1)],
)
def test_the_sixth_sine_of_whole_months_is_no_column(d, month, period):
    d["month"] = month
    assert ms.ols(f"y ~ trig(month, 6, period={period})", d).fit().complexity == 12
    sel = ms.select("y ~ month", d, ms.Trigonometric(max_harmonics=6, period=period))
    assert sel.table.complexity.tolist() == [1, 3, 5, 7, 9, 11, 12]
    assert sel.table.rss[6] == pytest.approx(
        smf.ols("y ~ C(m)", d.assign(m=np.arange(24) % 12)).fit().ssr
    )
    assert_formulas_refit(sel, d)
    with pytest.raises(ValueError, match="Use max_harmonics=6 or less"):
        ms.select("y ~ month", d, ms.Trigonometric(max_harmonics=7, period=period))


def test_wide_noise_picks_next_to_nothing():
    selections = [
        ms.select("y ~ .", noise(30, 40, seed), ms.BestSubset(max_terms=4))
        for seed in range(10)
    ]
    assert np.median([sel.best().complexity for sel in selections]) == 1
    sel = ms.select("y ~ .", noise(60, 100), ms.BestSubset())
    assert list(sel.choices.criterion) == ["cv"]
    assert sel.best().complexity <= 2
    assert "the list stops at max_terms=10" in repr(sel)


def test_a_saturated_fit_never_wins():
    frame = noise(8, 7)
    criteria = [
        "aic",
        "bic",
        "aicc",
        "vc_bound",
        "fpe",
        "gcv",
        "mdl",
        "neg_log_evidence",
        "aic_fixed",
        "cp",
    ]
    for sel in (
        ms.compare(["y ~ x0", "y ~ ."], frame, criteria=criteria),
        ms.select("y ~ x0", frame, ms.Polynomial(max_degree=7), criteria=criteria),
        ms.select(
            "y ~ .", frame, ms.BestSubset(nbest="all"), criteria=criteria, sigma=1
        ),
    ):
        assert sel.table.complexity.iloc[-1] == 8
        assert (sel.table[criteria].iloc[-1] == np.inf).all()


EVERY = [
    "vc_bound",
    "aic_fixed",
    "bic_fixed",
    "cp",
    "gcv",
    "aic",
    "bic",
    "aicc",
    "neg_log_evidence",
    "cv",
    "loo",
]


@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9])
def test_a_constant_response_picks_the_simplest(d, constant):
    d["y"] = constant
    for structure in (
        ms.BestSubset(),
        ms.Polynomial("x"),
        ms.Stepwise("forward"),
        ms.Ridge(),
        ms.KNN(),
    ):
        sel = ms.select(
            "y ~ .",
            d,
            structure,
            criteria=EVERY[:5] + EVERY[-2:]
            if isinstance(structure, ms.Ridge | ms.KNN)
            else EVERY,
        )
        assert set(sel.choices.candidate) == {sel.table.candidate[0]}
        assert sel.choices.score.notna().all()
        assert values(sel.best().predict(d[:2])) == close([constant] * 2, abs=1e-12)


def test_noise_free_data_picks_the_true_model(d):
    # With g fixed at n, the evidence stays finite for an exact fit, and may prefer a
    # near one.
    criteria = [name for name in EVERY if name != "neg_log_evidence"]
    curve = ms.select(
        "y ~ x", d.assign(y=1 - d.x + 0.3 * d.x**3), ms.Polynomial(), criteria=criteria
    )
    assert set(curve.choices.candidate) == {"degree 3"}
    frame = noise(80, 30).assign(y=lambda f: f.x3 - 2 * f.x17)
    sel = ms.select("y ~ .", frame, ms.BestSubset(), criteria=[*EVERY[:-1], "ebic"])
    assert set(sel.choices.candidate) == {"x3 + x17"}
    assert sel.table.terms[4] == ("x0", "x1", "x3", "x17")


def test_too_few_rows(d):
    with pytest.raises(ValueError, match="no rows"):
        ms.select("y ~ x", d[:0], ms.Polynomial())
    with pytest.raises(ValueError, match="only one usable row"):
        ms.select("y ~ x", d[:1], ms.Polynomial())
    for rows in (2, 3, 4):
        for structure in (
            ms.Polynomial("x"),
            ms.BestSubset(),
            ms.Stepwise(),
            ms.KNN(),
            ms.Ridge(),
        ):
            sel = ms.select("y ~ x + z", d[:rows], structure)
            assert sel.best().predict(d[:rows]).notna().all()
            assert sel.choices.score.notna().all()


def test_many_aliased_columns_are_all_found():
    codes = np.arange(600) % 60
    frame = noise(600, 1).assign(
        g=[f"g{c}" for c in codes], h=[f"h{c // 3}" for c in codes]
    )
    fit, expected = (
        ms.ols("y ~ g + h + x0", frame).fit(),
        smf.ols("y ~ g + x0", frame).fit(),
    )
    assert (fit.complexity, len(fit.aliased), fit.ssr) == (
        61,
        19,
        pytest.approx(expected.ssr),
    )


def test_a_term_too_wide_to_fit_is_refused():
    frame = noise(1000, 1).assign(g=np.arange(1000) % 100, h=np.arange(1000) // 10)
    with pytest.raises(
        ValueError, match=r"'C\(g\):C\(h\)' has 10,000 levels .* limit is 5,000"
    ):
        ms.ols("y ~ C(g) * C(h)", frame)
