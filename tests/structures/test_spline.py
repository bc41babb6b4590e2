"""What Spline does with ordinary and awkward data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import modelsel_sm as ms
from modelsel_sm.fitting import additive, additive_plan
from modelsel_sm.kernels.additive import knots
from modelsel_sm.structures import spline
from tests.helpers import assert_same_scores, close, noise, values


def frame(rows=200):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 3, rows)})
    data["z"] = rng.lognormal(0, 1.2, rows).round(1) + 0.1
    data["u"] = rng.standard_normal(rows)
    data["g"] = rng.choice(list("abc"), rows)
    data["k"] = rng.integers(0, 3, rows)
    data["w"] = rng.uniform(0.5, 2, rows)
    mean = np.exp(np.sin(2 * data.x) + np.log(data.z) / 5 + (data.g == "c") / 3)
    return data.assign(
        mean=mean,
        y=rng.normal(mean, 0.3),
        count=rng.poisson(mean),
        clumped=rng.negative_binomial(2, 2 / (2 + 3 * mean)),
        size=mean * rng.gamma(5, 0.2, rows),
        event=rng.binomial(1, mean / (1 + mean)),
        wins=rng.binomial(8, mean / (1 + mean)),
    )


D = frame()


def select(formula, data=D, structure=None, **options):
    return ms.select(formula, data, structure or ms.Spline(), **options)


def test_each_term_becomes_a_curve_a_line_or_nothing():
    data = noise(2000, 12)
    data["y"] += np.sin(2 * data.x0) + data[["x1", "x2", "x3"]].sum(axis=1)
    sel = select("y ~ .", data)
    edf = sel.best().edf
    assert sel.choices.candidate[0] == "smoothing=1"
    assert list(sel.choices.criterion[1:]) == ["vc_bound", "aic_fixed", "bic_fixed"]
    assert edf.x0 > 5
    assert edf["x1":"x3"].median() == pytest.approx(1, abs=0.5)
    assert edf["x4":].median() < 0.5
    assert sel.sigma == pytest.approx(1, rel=0.05)


def test_which_terms_are_smoothed():
    formula = "y ~ x + log(z) + k + g + x:u + poly(w, 2)"
    assert list(select(formula).best().knots) == ["x", "log(z)"]
    model = select(formula, structure=ms.Spline(["k", "x"], include="log(z)")).best()
    assert list(model.knots) == ["x", "k"]
    kinds = model.summary().table.kind
    assert list(kinds[["x", "log(z)", "g"]]) == ["spline", "unpenalised", "shrunk"]
    assert model.edf["log(z)"] == pytest.approx(1)
    assert "No term is smoothed" in str(select("y ~ g + k").summary())


@pytest.mark.parametrize(
    ("response", "family"), [("y", None), ("event", "binomial"), ("size", "gamma")]
)
def test_order_units_and_reference_levels_make_no_difference(response, family):
    formula = f"{response} ~ x * g + z + k + poly(u, 2)"
    first = select(formula, family=family, weights="w")
    other = D.assign(x=32 - 1.8 * D.x, z=D.z * 1e-30, k=D.k + 1e6, u=5 * D.u)
    other["g"] = D.g.map({"a": "z", "b": "y", "c": "x"})
    shuffled = other.sample(frac=1, random_state=1)
    second = select(formula, shuffled, family=family, weights="w")
    assert_same_scores(first, second, rel=1e-5)
    assert values(second.predict(other)) == close(first.predict(D), rel=1e-5)


def test_the_units_of_the_response_and_the_weights_make_no_difference():
    first = select("y ~ x + z", weights="w")
    other = D.assign(y=(D.y + 1e4) * 1e100, w=D.w * 1e-9)
    second = select("y ~ x + z", other, weights="w")
    assert values(second.table.complexity) == close(first.table.complexity, rel=1e-6)


def slopes(model, x):
    predicted = values(model.predict({"x": np.array(x)}))
    return np.diff(predicted) / np.diff(x)


def test_it_goes_on_along_its_tangent():
    model = select("y ~ x").best()
    for end, step in [(D.x.min(), -1), (D.x.max(), 1)]:
        found = slopes(model, end + step * np.array([-1e-6, 0, 1, 100]))
        assert found == close([found[0]] * 3, rel=1e-4)


def test_an_odd_row_at_the_end_of_a_long_tail_does_not_set_the_slope():
    x = np.append(np.linspace(0, 1, 99), [2, 3, 3.2])
    y = np.append(x[:-1] + np.resize([0.05, -0.05], 101), -5)
    model = select("y ~ x", {"x": x, "y": y}).best()
    inside, near, far = slopes(model, [3.2 - 1e-6, 3.2, 4, 40])
    rise = np.ptp(values(model.predict({"x": model.knots["x"]})))
    assert inside < near == pytest.approx(far)
    assert far == pytest.approx(-rise / 3.2)


def test_with_no_intercept_it_goes_through_the_origin():
    model = select("y ~ 0 + x + z + k").best()
    assert model.predict({"x": [0], "z": [0], "k": [0]})[0] == pytest.approx(
        0, abs=1e-9
    )
    assert list(model.params.index) == ["k"]


@pytest.mark.parametrize(
    ("response", "family", "times"),
    [
        ("count", families.Poisson(links.Identity()), 1),
        ("count", families.Poisson(links.Sqrt()), 1),
        ("clumped", "negative_binomial", 3),
        ("clumped", "quasipoisson", 3),
        ("size", "gamma", 1),
        ("size", families.InverseGaussian(), 1),
        ("size", families.Tweedie(var_power=1.5), 1),
        ("y", families.Gaussian(links.Log()), 1),
        ("cbind(wins, 8 - wins)", families.Binomial(links.Log()), None),
        ("cbind(wins, 8 - wins)", families.Binomial(links.CLogLog()), None),
        ("cbind(wins, 8 - wins)", "quasibinomial", None),
    ],
)
def test_every_family_converges_and_beats_its_linear_model(response, family, times):
    sel = select(f"{response} ~ x + z + g", family=family)
    truth = D["mean"] * times if times else D["mean"] / (1 + D["mean"])
    assert sel.path.is_sound.all()
    linear = ms.glm(f"{response} ~ x + z + g", D, family=family).fit()
    ours, plain = (
        (fit.predict(D) - truth).abs().mean() for fit in (sel.best(), linear)
    )
    assert ours < 0.8 * plain


def test_overdispersed_counts_lead_with_cv_and_say_why():
    sel = select("clumped ~ x", family="poisson")
    assert sel.choices.criterion[0] == "cv"
    assert "negative_binomial" in str(sel.summary())


def test_separated_classes_get_finite_fits():
    data = D.assign(event=D.x > 1.5)
    sel = select("event ~ x + z + g", data)
    assert sel.path.is_sound.all()
    assert ((sel.best().predict(D) > 0.5) == data.event).mean() > 0.97
    assert np.isfinite(sel.best().bse).all()


def test_exact_fits_are_simple():
    line = select("y ~ x + u", D.assign(y=2 * D.x + 1)).best()
    assert line.complexity < 2.5
    assert line.predict({"x": [10], "u": [0]})[0] == pytest.approx(21)
    for level in (0.0, 0.1):
        constant = select("y ~ x + g", D.assign(y=level)).best()
        assert constant.complexity == pytest.approx(1, abs=0.01)


def test_copies_constants_and_outliers_do_no_harm():
    alone = select("y ~ x").best().predict(D)
    data = D.assign(copy=D.x, constant=0.1, wild=np.append(D.x[:-1], 1e9))
    model = select("y ~ x + copy + constant", data).best()
    assert model.edf.constant == 0
    assert model.edf["copy"] == pytest.approx(model.edf.x)
    assert values(model.predict(data)) == close(alone, abs=0.02)
    wild = select("y ~ wild", data).best().predict(data)
    assert (wild - alone).abs().median() < 0.1


def test_more_terms_than_rows():
    data = noise(230, 40)
    data["y"] += 3 * data.x0
    model = select("y ~ .", data[:30]).best()
    assert model.complexity < 20
    assert np.mean((model.predict(data[30:]) - data.y[30:]) ** 2) < 3


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + offset(u)", "y ~ x + z"])
@pytest.mark.parametrize("rows", [2, 3, 6])
def test_next_to_nothing(formula, rows):
    assert select(formula, D[:rows]).best().predict(D).notna().all()


def test_a_missing_input_gives_a_missing_prediction():
    model = select("y ~ x + z + g").best()
    new = D[:3].assign(x=[np.nan, 1, 1], g=["a", None, "b"])
    predictions = model.get_prediction(new).summary_frame()
    assert list(predictions.isna().all(axis=1)) == [True, True, False]
    assert list(model.partial_effect("x", new[["x"]]).se.isna()) == [True, False, False]
    assert model.predict(D[:0]).empty


@pytest.mark.parametrize("include", [(), "g"])
def test_a_fold_knows_only_its_own_rows(include):
    data = D.assign(g=np.append(D.g[:-2], ["rare", "rare"]))
    structure = ms.Spline(include=include)
    path = select("y ~ x + z + g", data, structure).path
    fold = path.refit(np.arange(120)).predict(path.sample.design.rows)
    alone = select("y ~ x + z + g", data[:120], structure).predict(data[:-2])
    assert fold[:-2] == close(alone, rel=1e-6)
    assert np.isfinite(fold).all()


def test_blocks_of_rows_make_no_difference(monkeypatch):
    whole = select("count ~ x + z + g + offset(log(w))", family="poisson")
    monkeypatch.setattr("modelsel_sm.models.additive_basis._BLOCK_ROWS", 37)
    parts = select("count ~ x + z + g + offset(log(w))", family="poisson")
    assert_same_scores(whole, parts, rel=1e-7)


@pytest.mark.parametrize("family", [None, "negative_binomial"])
def test_what_is_saved_needs_no_solver(family, monkeypatch):
    sel = select("clumped ~ x + z + g", family=family)
    expected = sel.best().get_prediction(D).summary_frame()
    saved = [pickle.dumps(sel), pickle.dumps(sel.best())]
    monkeypatch.setattr(additive, "choose_penalties", None)
    monkeypatch.setattr(additive_plan, "place_knots", None)
    monkeypatch.setattr(knots, "bends", None)
    monkeypatch.setattr(spline, "_MULTIPLES", (1.0,))
    for model in (pickle.loads(saved[0]).best(), pickle.loads(saved[1])):
        pd.testing.assert_frame_equal(model.get_prediction(D).summary_frame(), expected)
        assert str(model.summary()) == str(sel.best().summary())
    assert b"additive" not in b"".join(saved)


def test_a_saved_model_does_not_grow_with_the_rows():
    small, large = (select("y ~ x", frame(rows)).best() for rows in (200, 5000))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 100 < 15_000


def test_studies_and_lists():
    both = select("y ~ x", structure=[ms.Polynomial(max_degree=1), ms.Spline()])
    assert isinstance(both.best(), ms.SplineModel)
    assessed = ms.assess("y ~ x + z + g", D, ms.Spline())
    assert "neg_log_evidence" in str(assessed)

    problem = ms.Problem(ms.paper.sine_squared, bounds=[(0, 1)], nobs=60, sigma=0.2)
    risks = ms.simulate(problem, ms.Spline(), runs=10).summary().set_index("criterion")
    assert risks.q50.neg_log_evidence < 1.3 * risks.q50.oracle
    table = ms.bias_variance(problem, ms.Spline(), runs=10).table
    assert table.bias2.iloc[0] > 10 * table.bias2.iloc[-1]


def test_wide_data_are_refused_or_left_out():
    wide = noise(20, 400)
    with pytest.raises(ValueError, match="up to 2,500 columns"):
        select("y ~ .", wide)
    assert list(select("y ~ .", wide, ms.Spline("x0")).best().knots) == ["x0"]
    for columns, expected in [(20, True), (400, False)]:
        sample = ms.select("y ~ .", noise(20, columns), ms.Ridge(1)).path.sample
        assert spline.is_affordable(sample) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "q"}, "variables names 'q', which is not a term"),
        ({"include": "q"}, "include names 'q', which is not a term"),
        ({"variables": "g"}, "only a single numeric variable"),
        ({"variables": "x:z"}, "only a single numeric variable"),
        ({"variables": "x", "include": "x"}, "in both variables and include"),
        ({"variables": "event"}, "needs 3 distinct values of 'event', but it has 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        select("y ~ x * z + g + event", structure=ms.Spline(**options))


def test_bad_arguments():
    with pytest.raises(TypeError, match="variables=3 must be"):
        ms.Spline(3)
    model = select("y ~ x").best()
    with pytest.raises(ValueError, match="term='z' is not a term"):
        model.partial_effect("z", D)
    with pytest.raises(ValueError, match="alpha=5"):
        model.partial_effect("x", D, alpha=5)
