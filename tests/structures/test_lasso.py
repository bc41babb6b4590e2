"""What ``Lasso`` does with factors, awkward data, folds, its options and its models."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.model_selection import PredefinedSplit

import modelsel_sm as ms
from modelsel_sm.fitting.lasso import Net
from modelsel_sm.kernels.lasso import quadratic
from modelsel_sm.kernels.lasso.quadratic import Quadratic
from tests.helpers import assert_same_scores, close, noise, values


def frame(rows=72):
    rng = np.random.default_rng(5)
    x, z, u = rng.standard_normal((3, rows))
    g = rng.permutation(np.resize(list("aabcd"), rows))
    h = rng.permutation(np.resize(list("pqr"), rows))
    eta = x / 2 + (g == "b") + x * (g == "c") + (h == "p") * (g == "a")
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "u": u,
            "g": g,
            "h": h,
            "y": eta + rng.standard_normal(rows) / 2,
            "event": eta + rng.logistic(size=rows) > 0.5,
            "count": rng.poisson(np.exp(eta)),
        }
    )


D = frame()
ALPHAS = [0.5, 0.1, 0.02]
FORMS = [{}, {"l1_ratio": 0.4}, {"adaptive": True}, {"relax": True}]
every_form = pytest.mark.parametrize("options", FORMS, ids=str)
THIRDS = ms.CrossValidation(PredefinedSplit(np.arange(72) % 3))


def select(formula, data=D, criteria="aic", alpha=ALPHAS, **options):
    given = {name: options.pop(name) for name in ("family", "weights") & options.keys()}
    lasso = ms.Lasso(alpha, **options)
    return ms.select(formula, data, lasso, criteria=criteria, **given)


@every_form
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g + z",
        "y ~ g * h",
        "y ~ x:g + x:h",
        "y ~ 0 + g + h + z",
        "y ~ g + g:h + bs(x, df=4)",
        "count ~ x * g + h",
    ],
)
def test_nothing_depends_on_reference_levels_or_units(formula, options):
    # One level is in a single row, so one fold has to predict it unseen.
    data = D.assign(g=D.g.mask(D.index == 7, "e"))
    other = data.assign(
        g=pd.Categorical(data.g, list("edcba")),
        h=pd.Categorical(data.h, list("qrp")),
        x=data.x * 1e4,
        z=data.z / -50,
    )
    family = "poisson" if "count" in formula else None
    first, second = (
        select(formula, own, THIRDS, family=family, **options) for own in (data, other)
    )
    assert list(first.table.terms) == list(second.table.terms)
    assert_same_scores(first, second, rel=1e-5)
    assert values(first.predict(data)) == close(second.predict(other), 1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "same"),
    [
        ("y ~ x * g", "y ~ x * C(g, Sum)"),
        ("y ~ poly(x, 3) + z", "y ~ bs(x, df=3) + z"),
        ("y ~ z + event", "y ~ z + I(1.0 * event)"),
    ],
)
def test_a_term_is_penalised_by_its_span(formula, same):
    assert_same_scores(select(formula), select(same), rel=1e-8)


def test_a_factor_enters_whole_and_an_interaction_with_its_margins():
    sel = select("y ~ x * g + z", alpha=None)
    params = sel.params.pivot(index="candidate", columns="term", values="estimate")
    levels = params[["g[T.b]", "g[T.c]", "g[T.d]"]] != 0
    assert set(levels.sum(axis=1)) == {0, 3}
    assert all({"x", "g"} <= set(terms) for terms in sel.table.terms if "x:g" in terms)
    assert list(sel.table.n_terms) == list(map(len, sel.table.terms))
    assert sel.table.terms[0] == ()
    assert sel.table.n_terms[1] > 0
    assert sel.inclusion("aic").term.tolist() == ["x", "g", "x:g", "z"]


def test_an_unseen_level_gets_the_mean_effect_of_the_others():
    data = D.assign(g=D.g.mask(D.index == 0, "a0"))
    fold = select("y ~ g", data).path.refit(np.arange(1, 72))
    unseen = fold.predict(fold.read(data[:1]))
    assert unseen == close(np.full((1, 3), data.y[1:].mean()))


@every_form
@pytest.mark.parametrize("response", ["y", "event"])
def test_a_fold_learns_everything_again(response, options):
    formula = f"{response} ~ x + z + g + bs(u, df=4)"
    data = D.assign(u=D.u.clip(-1, 1))
    fold = select(formula, data, **options).path.refit(np.arange(50))
    alone = select(formula, data[:50], **options)
    found = fold.predict(fold.read(data))
    assert found == close(alone.predict(data), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("rows", [72, 3000])
def test_cv_is_that_of_separate_fits(rows):
    data = frame(rows).assign(w=np.resize([1, 2, 0.5, 4], rows))
    fold_of = np.arange(rows) % 3
    cv = ms.CrossValidation(PredefinedSplit(fold_of))
    formula = "y ~ x * g + z + offset(u)"
    losses = []
    for fold in range(3):
        test = data[fold_of == fold]
        sel = select(formula, data[fold_of != fold], weights="w")
        errors = sel.predict(test).sub(test.y, axis=0)
        losses.append((errors**2).mul(test.w, axis=0).mean())
    found = select(formula, data, cv, weights="w").table.cv
    assert values(found) == close(np.mean(losses, axis=0), rel=1e-7)


@pytest.mark.parametrize("response", ["y", "count"])
def test_whole_weights_are_copies_of_rows(response):
    weights = np.resize([1, 2, 3], 72)
    family = "poisson" if response == "count" else None
    formula = f"{response} ~ x * g + z"
    weighted = select(formula, weights=weights, family=family, l1_ratio=0.6)
    copied = select(
        formula, D.loc[D.index.repeat(weights)], family=family, l1_ratio=0.6
    )
    assert values(weighted.predict(D)) == close(copied.predict(D), rel=1e-6)
    assert values(weighted.table.complexity) == close(copied.table.complexity, 1e-6)


def test_trials_are_rows_of_single_events():
    counts = D.groupby(["g", "h"], as_index=False).event.agg(won="sum", n="size")
    grouped = select("cbind(won, n - won) ~ g + h", counts, family="binomial")
    single = select("event ~ g + h")
    assert values(grouped.predict(D)) == close(single.predict(D), rel=1e-6)


@pytest.mark.parametrize("response", ["y", "count"])
def test_the_ends_of_the_path_are_unpenalised_fits(response):
    family = sm.families.Poisson() if response == "count" else sm.families.Gaussian()
    sel = select(
        f"{response} ~ x * g + z", alpha=[0, 1e-9, 99], include="g", family=family
    )
    predictions = sel.predict(D).to_numpy().T
    for found, terms in zip(predictions, ["g", "x * g + z", "x * g + z"], strict=True):
        fit = smf.glm(f"{response} ~ {terms}", D, family=family).fit(tol=1e-13)
        assert found == close(fit.mu, rel=1e-6, abs=1e-7)
    assert values(sel.model("alpha=0").params) == close(fit.params, rel=1e-7)
    assert values(sel.table.complexity) == close([4, 9, 9], rel=1e-6)
    assert "Every candidate includes 'g', with no penalty." in str(sel)


@pytest.mark.parametrize("response", ["y", "event"])
def test_relaxed_fits_go_evenly_to_the_refit(response):
    sel = select(f"{response} ~ x + z + u + g", alpha=0.06, relax=True)
    assert list(sel.table.relaxation) == [0, 0.25, 0.5, 0.75, 1]
    params = [sel.model(label).params for label in sel.table.candidate]
    plain = select(f"{response} ~ x + z + u + g", alpha=0.06).best()
    refit = ms.compare([sel.table.formula[4]], D).best()
    assert len(refit.params) < len(plain.params)
    assert values(params[0]) == close(plain.params)
    assert values(params[4][params[4] != 0]) == close(refit.params, rel=1e-6)
    assert values(params[1]) == close(0.75 * params[0] + 0.25 * params[4])
    assert sel.path.log_likelihood[4] == pytest.approx(refit.llf)


@pytest.mark.parametrize("options", [{}, {"adaptive": True}, {"relax": True}], ids=str)
@pytest.mark.parametrize("response", ["y", "event"])
def test_constants_and_copies_change_nothing(response, options):
    data = D.assign(
        one=1.0, x2=7 - 3 * D.x, g2=D.g.map(dict(zip("abcd", "zyxw", strict=True)))
    )
    plain = select(f"{response} ~ x + g + z", data, THIRDS, **options)
    padded = select(f"{response} ~ x + one + g + x2 + z + g2", data, THIRDS, **options)
    assert list(padded.table.terms) == list(plain.table.terms)
    assert_same_scores(padded, plain, rel=1e-6)


def test_the_elastic_net_shares_an_effect_between_copies():
    params = (
        select("y ~ x + x2", D.assign(x2=D.x), alpha=0.1, l1_ratio=0.5).best().params
    )
    assert params.x == pytest.approx(params.x2)
    assert params.x > 0


def test_a_huge_mean_and_the_order_of_the_rows_change_nothing():
    moved = D.assign(y=D.y + 1e9, x=D.x + 1e6)[::-1]
    first, second = (select("y ~ x * g + z", own, alpha=None) for own in (D, moved))
    assert list(first.table.terms) == list(second.table.terms)
    assert_same_scores(first, second, rel=1e-5)


@every_form
@pytest.mark.parametrize(
    ("formula", "expected"),
    [("y ~ 1", D.y.mean()), ("y ~ one", D.y.mean()), ("one ~ x + g", 1), ("y ~ 0", 0)],
)
def test_with_nothing_to_enter_there_is_one_penalty(formula, expected, options):
    data = D.assign(one=1.0)
    sel = ms.select(formula, data, ms.Lasso(**options))
    assert sel.table.alpha.nunique() == 1
    assert sel.best().terms == ()
    assert values(sel.best().predict(data)) == close(np.full(72, expected))


@every_form
def test_separated_classes_have_finite_fits(options):
    data = D.assign(event=D.x > 0)
    sel = select("event ~ x + z + g", data, THIRDS, [0.1, 1e-3, 1e-5], **options)
    assert np.isfinite(sel.table.cv).all()
    assert list(sel.best().predict(data) > 0.5) == list(data.event)


def test_wide_data_finds_its_few_terms_and_its_noise():
    data = noise(100, 1000)
    data["y"] += 2 * (data.x0 - data.x1 + data.x2)
    sel = ms.select("y ~ .", data, ms.Lasso())
    assert list(sel.choices.criterion) == ["cv"]
    assert sel.table.alpha[99] == pytest.approx(sel.table.alpha[0] / 100)
    assert list(sel.table.complexity) == list(sel.table.n_terms + 1)
    assert sel.sigma == pytest.approx(1, rel=0.2)
    assert sel.best("bic_fixed").terms[:3] == ("x0", "x1", "x2")
    assert len(sel.best("bic_fixed").terms) < 10
    assert select("y ~ .", data, "aic_fixed", alpha=1).sigma == sel.sigma
    with pytest.raises(ValueError, match="alpha=0 cannot determine 1,000"):
        select("y ~ .", data, alpha=0)


def test_tall_data_takes_its_noise_from_least_squares():
    sel = ms.select("y ~ x * g + z", D, ms.Lasso())
    assert list(sel.choices.criterion) == ["aicc", "vc_bound", "aic_fixed", "bic_fixed"]
    assert sel.sigma**2 == pytest.approx(smf.ols("y ~ x * g + z", D).fit().scale)


@pytest.mark.parametrize("shape", [(60, 2500), (4000, 40)])
@pytest.mark.parametrize("is_binary", [False, True])
def test_threads_change_nothing(shape, is_binary):
    data = noise(*shape)
    data["y"] += data.x0
    if is_binary:
        data["y"] = data.y > 0
    lasso = ms.Lasso([0.2, 0.1, 0.05])
    one, two = (ms.select("y ~ .", data, lasso, n_jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.table, two.table, check_exact=True)


def test_one_se_takes_the_heaviest_penalty_that_is_close():
    sel = select("y ~ x + z + u + g + h", criteria="cv", alpha=None)
    scores = sel.tidy()
    (limit,) = (scores.score + scores.se)[scores.selected]
    expected = sel.table.alpha[sel.table.cv <= limit].max()
    assert sel.best(rule="one_se").alpha == expected > sel.best().alpha


def test_a_winner_at_the_end_of_a_range_is_noted():
    assert "widen alpha" in str(select("y ~ x + g", alpha=[0.2, 0.3]))
    assert "widen alpha" not in str(select("y ~ x + g", alpha=None))


def test_a_model_needs_only_its_own_terms():
    sel = select("y ~ x + z + u + g", alpha=[0.2, 0.001])
    model = sel.model("alpha=0.2")
    assert model.terms == ("x", "g")
    assert model.params.z == 0
    expected = sel.predict(D)["alpha=0.2"]
    assert values(model.predict(D[["x", "g"]])) == close(expected)
    gappy = sel.predict(D.assign(z=np.nan))
    assert values(gappy["alpha=0.2"]) == close(expected)
    assert gappy["alpha=0.001"].isna().all()

    summary = model.summary()
    assert summary.table.standardised.x == pytest.approx(model.params.x * np.std(D.x))
    assert str(summary).startswith("Lasso at alpha=0.2, for y on 72 rows.")
    assert str(summary).endswith("2 more coefficients are 0.")


@pytest.mark.parametrize("family", [None, "negative_binomial"])
def test_saved_objects_are_plain_and_need_no_solver(family, monkeypatch):
    data = frame(600)
    sel = select("count ~ x * g + z", data, family=family, relax=True, adaptive=True)
    saved = pickle.dumps(sel)
    model = pickle.dumps(sel.best())
    assert len(model) < 4000
    assert b"modelsel_sm.models" not in model
    assert b"modelsel_sm.fitting" not in saved
    # A winner's corrected p-values repeat the selection, unless they were saved.
    summary = str(sel.best().summary())
    assert str(pickle.loads(saved).best().summary()) == summary
    monkeypatch.setattr(Net, "fit", None)
    loaded = pickle.loads(saved)
    pd.testing.assert_frame_equal(loaded.params, sel.params)
    label = sel.table.candidate.iloc[-1]
    assert str(loaded.model(label).summary()) == str(sel.model(label).summary())
    assert str(pickle.loads(model).summary()) == summary


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": -1}, "alpha=-1 must be"),
        ({"alpha": []}, "must be a finite number"),
        ({"l1_ratio": 0}, "use Ridge"),
        ({"l1_ratio": 1.5}, "l1_ratio=1.5 must be"),
        ({"l1_ratio": [0.5, 1]}, "list of structures"),
        ({"relax": 0.5}, "relax=0.5 must be True or False"),
        ({"adaptive": "yes"}, "adaptive='yes' must be True or False"),
        ({"include": "xx"}, "include names 'xx'"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        select("y ~ x", **options)


def test_studies_take_it():
    problem = ms.Problem(lambda x: 3 * x[:, 0], bounds=[(0, 1)] * 8, nobs=40, sigma=0.5)
    risks = ms.simulate(problem, ms.Lasso(), criteria="bic_fixed", runs=10).table
    assert np.isfinite(risks.risk).all()
    table = ms.bias_variance(problem, ms.Lasso([1e-4, 0.1, 9]), runs=30).table
    assert table.bias2.is_monotonic_decreasing
    assert table.variance[2] > table.variance[1]
    study = ms.assess("event ~ x + g", D, [ms.Lasso(ALPHAS), ms.Ridge(1)], cv=2)
    assert np.isfinite(study.table.risk).all()


def test_an_interruption_between_penalties_ends_the_fit(monkeypatch):
    solve = Quadratic.solve
    calls = []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return solve(*arguments)

    monkeypatch.setattr(Quadratic, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        select("event ~ x + g", alpha=None)
    assert len(calls) == 5


def test_a_fit_that_runs_out_of_work_cannot_win(monkeypatch):
    monkeypatch.setattr(quadratic, "_MOST_ROUNDS", 1)
    with pytest.warns(UserWarning, match="did not converge"):
        sel = select("y ~ x + g", alpha=[9, 0.1])
    assert list(sel.table.converged) == [True, False]
    assert sel.best().alpha == 9
