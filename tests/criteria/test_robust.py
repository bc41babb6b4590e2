import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import softmax

import modelsel_sm as ms
from tests import datasets
from tests.helpers import assert_same_scores, close, noise, values


def lognormal(seed, rows=200, columns=10):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(np.exp(rng.standard_normal((rows, columns)))).add_prefix("x")
    return frame, rng


def uneven(seed, **shape):
    frame, rng = lognormal(seed, **shape)
    return frame.assign(y=frame.x0 * rng.standard_normal(len(frame)))


def overdispersed(seed, columns=4):
    frame, rng = lognormal(seed, columns=columns)
    return np.log(frame).assign(y=rng.poisson(rng.gamma(0.5, 6, len(frame))))


def grouse(seed):
    ticks = datasets.load("lme4", "grouseticks")[["TICKS", "HEIGHT", "YEAR"]]
    noise = np.random.default_rng(seed).standard_normal((len(ticks), 6))
    frame = ticks.assign(**{f"n{i}": column for i, column in enumerate(noise.T)})
    formula = "TICKS ~ HEIGHT + C(YEAR) + n0 + n1 + n2 + n3 + n4 + n5"
    return ms.select(formula, frame, ms.BestSubset(), family="poisson")


def share_with_a_term(selections, plain):
    chosen = (
        pd.DataFrame(
            [sel.choices.set_index("criterion").complexity for sel in selections]
        )
        > 1
    )
    return chosen.iloc[:, 0].mean(), chosen[plain].mean()


LISTED = ["y ~ 1", "y ~ x0", "y ~ x1", "y ~ x0 + x1"]
FOOLERS = {
    "subsets": (lambda s: ms.select("y ~ .", uneven(s), ms.BestSubset()), "ebic"),
    "steps": (lambda s: ms.select("y ~ .", uneven(s), ms.Stepwise("forward")), "ebic"),
    "curve": (lambda s: ms.select("y ~ x0", uneven(s), ms.Polynomial()), "bic_fixed"),
    "list": (lambda s: ms.compare(LISTED, uneven(s)), "bic_fixed"),
    "counts": (
        lambda s: ms.select(
            "y ~ .", overdispersed(s), ms.BestSubset(), family="poisson"
        ),
        "ebic",
    ),
    "count curve": (
        lambda s: ms.select(
            "y ~ x0", overdispersed(s), ms.Polynomial(), family="poisson"
        ),
        "bic",
    ),
    "count list": (
        lambda s: ms.compare(LISTED, overdispersed(s), family="poisson"),
        "bic",
    ),
}


@pytest.mark.parametrize("case", FOOLERS)
def test_noise_is_seldom_chosen(case):
    select, plain = FOOLERS[case]
    robust, fooled = share_with_a_term(map(select, range(100)), plain)
    assert robust <= 0.10
    assert fooled > 0.35


def test_real_terms_are_found_as_often_under_constant_noise():
    def select(seed):
        frame, rng = lognormal(seed)
        y = 3.2 / 200**0.5 * np.log(frame.x0) + rng.standard_normal(200)
        return ms.select("y ~ .", np.log(frame).assign(y=y), ms.BestSubset())

    robust, plain = share_with_a_term(map(select, range(200)), "ebic")
    assert 0.3 < plain < 0.7
    assert robust >= plain - 0.02


def test_overdispersed_ticks_keep_only_their_real_terms():
    selections = [grouse(seed) for seed in range(10)]
    assert (
        sum(sel.choices.candidate[0] == "HEIGHT + C(YEAR)" for sel in selections) >= 9
    )
    inclusion = np.mean([sel.inclusion().probability for sel in selections[:3]], axis=0)
    assert inclusion[:2].min() > 0.99
    assert inclusion[2:].max() < 0.1
    assert selections[0].average().weights["HEIGHT + C(YEAR)"] > 0.5
    assert "negative_binomial" in repr(selections[0])


def test_the_search_score_by_hand():
    frame = uneven(1, columns=3)
    table = ms.select("y ~ .", frame, ms.BestSubset(nbest="all")).table.set_index(
        "candidate"
    )
    full = smf.ols("y ~ x0 + x1 + x2", frame).fit()
    variances = full.resid**2 / (1 - full.get_influence().hat_matrix_diag) / full.scale
    centred = frame.x0 - frame.x0.mean()
    excess = centred**2 @ (variances - 1) / (centred @ centred)
    assert excess > 5
    charge = table.robust_ebic - table.ebic
    assert charge[["(intercept)", "x0"]].tolist() == close(
        [0, excess * np.log(200 * 3**2)]
    )


def test_the_overdispersion_is_the_full_models_pearson_statistic():
    frame = overdispersed(0, columns=1)
    table = ms.select("y ~ x0", frame, ms.BestSubset(), family="poisson").table
    fits = [
        smf.glm(f"y ~ {terms}", frame, family=sm.families.Poisson()).fit()
        for terms in ("1", "x0")
    ]
    dispersion = fits[1].pearson_chi2 / 198
    assert table.robust_ebic[0] == pytest.approx(
        -2 * fits[0].llf + dispersion * np.log(200)
    )


@pytest.mark.parametrize("family", [None, "poisson"])
def test_weights_over_every_subset_follow_from_the_scores(family):
    frame = overdispersed(2) if family else uneven(1, columns=5)
    every = ms.select("y ~ .", frame, ms.BestSubset(nbest="all"), family=family)
    weights = softmax(-every.table.robust_ebic / (2 * every.path.overdispersion))
    inclusion = ms.select("y ~ .", frame, ms.BestSubset(), family=family).inclusion()
    expected = [
        weights[[term in terms for terms in every.table.terms]].sum()
        for term in inclusion.term
    ]
    assert values(inclusion.probability) == close(expected, 1e-6, 1e-12)


def test_the_bow_by_hand():
    frame = pd.DataFrame(
        {"x": [0.0, 0, 1, 1, 3, 3, 3], "y": [0.1, -0.1, 1.1, 0.9, 9.1, 8.9, 9]}
    )
    path = ms.select("y ~ x", frame, ms.Polynomial(), sigma=1).path
    # The parabola x² is a quarter of a gap's squared width below its chord.
    assert path.bow == close([0, 0, (1 / 4) ** 2 + (4 / 4) ** 2], abs=1e-12)


def test_a_curve_stays_within_reach_between_doses():
    ryegrass = datasets.load("drc", "ryegrass")
    sel = ms.select("rootl ~ conc", ryegrass, ms.Polynomial())
    grid = {"conc": np.linspace(0, 30, 200)}
    assert sel.best().predict(grid).between(-1, 10).all()
    assert sel.best("bic_fixed").predict(grid).min() < -50


@pytest.mark.parametrize(
    ("package", "name", "x", "y", "mgcv"),
    [
        ("quantreg", "engel", "income", "foodexp", 16645.8),
        ("MASS", "mammals", "body", "brain", 39130.9),
    ],
)
def test_skewed_curves_predict_about_as_well_as_mgcv(package, name, x, y, mgcv):
    frame = (
        datasets.load(package, name)
        .sample(frac=1, random_state=0)
        .reset_index(drop=True)
    )
    errors = []
    for fold in range(5):
        train, test = frame[frame.index % 5 != fold], frame[frame.index % 5 == fold]
        test = test[test[x].between(train[x].min(), train[x].max())]
        errors.append(
            ms.select(f"{y} ~ {x}", train, ms.Polynomial()).best().predict(test)
            - test[y]
        )
    assert (pd.concat(errors) ** 2).mean() < 1.15 * mgcv


def test_a_term_that_holds_in_ranks_survives_its_wild_rows():
    assert (
        ms.select("brain ~ body", datasets.load("MASS", "mammals"), ms.BestSubset())
        .best()
        .complexity
        == 2
    )


def test_a_table_of_frequencies_is_not_overdispersed():
    titanic = datasets.load("datasets", "Titanic")
    sel = ms.select(
        "Survived ~ Class + Sex + Age", titanic, ms.BestSubset(), weights="Freq"
    )
    assert (sel.path.overdispersion, sel.path.excess_complexity.max()) == (1, 0)
    assert sel.choices.candidate[0] == "Class + Sex + Age"


def test_the_last_term_is_not_free_when_the_others_are_real():
    def keeps_noise(seed):
        frame = noise(100, 10, seed)
        frame["y"] += frame.iloc[:, :9].sum(axis=1)
        return "x9" in ms.select("y ~ .", frame, ms.BestSubset()).choices.candidate[0]

    assert np.mean(list(map(keeps_noise, range(40)))) <= 0.1


def test_a_saturated_full_model_leaves_the_dispersion_to_the_main_effects():
    table = datasets.load("datasets", "UCBAdmissions").pivot_table(
        "Freq", ["Gender", "Dept"], "Admit"
    )
    formula = "cbind(Admitted, Rejected) ~ Gender * Dept"
    sel = ms.select(
        formula, table.reset_index(), ms.BestSubset(), criteria="robust_ebic"
    )
    assert sel.choices.candidate[0] == "Dept"


@pytest.mark.parametrize(
    "structure",
    [ms.BestSubset(), ms.Polynomial("x0"), ms.Trigonometric("x0", 4)],
    ids=repr,
)
@pytest.mark.parametrize("family", [None, "poisson"])
def test_scores_ignore_row_order_units_and_reference_levels(structure, family):
    frame = uneven(1, rows=90, columns=2).assign(
        g=list("abc") * 30, w=np.linspace(1, 2, 90)
    )
    frame["y"] = frame.y.abs().round() if family else frame.y
    other = frame[::-1].assign(x0=frame.x0 * 1e3 + 7, g=frame.g.replace("a", "z"))
    pair = [
        ms.select("y ~ x0 * g + x1", one, structure, family=family, weights="w")
        for one in (frame, other)
    ]
    if not isinstance(structure, ms.BestSubset):  # the wildest fits magnify rounding
        pair = [sel.table.iloc[:3, -4:].select_dtypes("number") for sel in pair]
        assert values(pair[0]) == close(pair[1], 1e-6)
    else:
        assert_same_scores(*pair, rel=1e-6)


def test_the_default_range_goes_on_while_each_degree_is_needed():
    pressure = datasets.load("datasets", "pressure")
    assert ms.select(
        "pressure ~ temperature", pressure, ms.Polynomial()
    ).table.degree.max() > 2 * 19 ** (1 / 3)
    assert (
        ms.select("y ~ x0", uneven(0, rows=19), ms.Polynomial()).table.degree.max() == 5
    )


def test_a_clear_trend_pays_no_toll_however_many_rows():
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 2, 20_000)
    frame = pd.DataFrame({"x": x, "y": np.log(x) + rng.standard_normal(len(x))})
    path = ms.select("y ~ x", frame, ms.Polynomial(max_degree=1)).path
    fit = smf.ols("y ~ x", frame).fit()
    leverage = fit.get_influence().hat_matrix_diag
    variances = fit.resid**2 / (1 - leverage) / fit.scale
    assert path.excess_complexity[1] == pytest.approx(leverage @ (variances - 1))
