import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.kernel_ridge import KernelRidge

import modelsel_sm as ms
from modelsel_sm.fitting import kernel
from tests.helpers import close, noise, values

TERMS = "CRBI + Hits + Years + Division"
LINKS = sm.families.links


@pytest.fixture
def players(hitters):
    return hitters.dropna()


def kernel_matrix(frame, shares):
    """Write the manual's kernel out, for rows of equal weight."""
    linear = distance = 0
    for name, share in shares.items():
        if pd.api.types.is_numeric_dtype(frame[name]):
            z = frame[[name]].to_numpy(float)
            rank = values(frame[name].rank())
            u = (rank - rank.min()) / np.ptp(rank)
            gaps = np.abs(u[:, None] - u)
        else:
            z = pd.get_dummies(frame[name]).to_numpy(float)
            gaps = 1 - z @ z.T
        z = (z - z.mean(axis=0)) / np.sqrt(z.var(axis=0).sum())
        linear = linear + share * z @ z.T
        distance = distance + share * gaps
    return 2 * linear + np.exp(-2 * distance)


def test_it_is_scikit_learns_kernel_ridge(players):
    sel = ms.select(f"Salary ~ {TERMS} - 1", players, ms.Kernel([0.05, 3]))
    for row in sel.table.itertuples():
        model = sel.model(row.candidate)
        k = kernel_matrix(players, model.shares)
        peer = KernelRidge(row.alpha, kernel="precomputed").fit(k, players.Salary)
        assert values(model.predict(players)) == close(peer.predict(k))
        assert row.rss == close(np.sum((players.Salary - peer.predict(k)) ** 2))
        hat = np.linalg.solve(k + row.alpha * np.eye(len(k)), k)
        assert row.complexity == close(np.trace(hat))


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("Salary", sm.families.Gaussian()),
        ("Salary", sm.families.Gamma(LINKS.Log())),
        ("Salary", sm.families.InverseGaussian(LINKS.Log())),
        ("Errors", sm.families.Poisson()),
        ("Errors", sm.families.NegativeBinomial(alpha=0.4)),
        ("rich", sm.families.Binomial()),
        ("rich", sm.families.Binomial(LINKS.CLogLog())),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_family_solves_the_dual_equations(players, response, family):
    """At the optimum η = offset + constant + K·score/alpha, and the scores sum to 0."""
    frame = players.assign(rich=1.0 * (players.Salary > 425), o=players.Walks / 100)
    formula = f"{response} ~ {TERMS} + offset(o)"
    sel = ms.select(formula, frame, ms.Kernel(), family=family, criteria="aic")
    assert sel.path.is_sound.all()
    for row in sel.table.iloc[6:16:3].itertuples():
        model = sel.model(row.candidate)
        mean = values(model.predict(frame))
        score = (frame[response] - mean) / family.variance(mean)
        score = values(score) / family.link.deriv(mean)
        curve = kernel_matrix(frame, model.shares) @ score / row.alpha
        assert np.ptp(family.link(mean) - frame.o - curve) < 1e-4 * np.ptp(curve)
        assert abs(score.sum()) < 1e-6 * np.abs(score).sum()


@pytest.mark.parametrize("most_exact", [1250, 100])
@pytest.mark.parametrize("family", [None, "poisson"])
def test_order_units_and_labels_do_not_matter(players, monkeypatch, most_exact, family):
    monkeypatch.setattr(kernel, "_MOST_EXACT", most_exact)
    monkeypatch.setattr(kernel, "_FEWEST_LANDMARKS", 50)
    monkeypatch.setattr(kernel, "_FEWEST_GLM_LANDMARKS", 50)
    other = players.sample(frac=1, random_state=0).assign(
        CRBI=lambda d: 1e6 + d.CRBI / 8,
        Hits=lambda d: -1e-7 * d.Hits,
        Division=lambda d: d.Division.map({"E": "z", "W": "a"}),
    )

    def predictions(frame):
        options = {"family": family, "weights": "Walks", "criteria": "aic"}
        sel = ms.select(f"Errors ~ {TERMS}", frame, ms.Kernel([5, 500]), **options)
        return sel.predict(frame).loc[players.index].to_numpy()

    assert predictions(other) == close(predictions(players), rel=1e-6)


def test_landmarks_give_the_fit_of_their_own_similarities(players, monkeypatch):
    monkeypatch.setattr(kernel, "_MOST_EXACT", 100)
    monkeypatch.setattr(kernel, "_FEWEST_LANDMARKS", 50)
    w = 1.0 + players.Years % 3
    sel = ms.select(f"Salary ~ {TERMS}", players, ms.Kernel(0.5), weights=w)
    assert "61 landmarks" in str(sel.best().summary())
    similarity = sel.path._similarity
    x = sm.add_constant(sel.path.penalised_columns(sel.path.sample.design.rows))
    penalty = np.diag(np.append(0.0, np.ones(x.shape[1] - 1)))
    penalty[-61:, -61:] = similarity.to_landmarks(similarity.landmarks)
    hat = x @ np.linalg.solve(x.T * values(w) @ x + 0.5 * penalty, x.T * values(w))
    fitted = hat @ players.Salary
    assert values(sel.best().predict(players)) == close(fitted, abs=0.1)
    assert sel.table.rss.item() == close(w @ (players.Salary - fitted) ** 2, rel=1e-4)
    assert sel.table.complexity.item() == close(np.trace(hat), rel=1e-3)


@pytest.mark.parametrize("nobs", [400, 3000])
def test_it_finds_an_interaction_that_nobody_wrote(nobs):
    x = np.random.default_rng(0).uniform(0, 1, (nobs + 500, 4))
    truth = 4 * x[:, 0] * np.sin(4 * x[:, 1])
    frame = pd.DataFrame(x, columns=list("abcd")).assign(y=truth)
    frame.loc[: nobs - 1, "y"] += np.random.default_rng(1).normal(0, 0.3, nobs)
    sel = ms.select("y ~ .", frame[:nobs], ms.Kernel(), criteria="gcv")
    error = np.mean((sel.best().predict(frame[nobs:]) - truth[nobs:]) ** 2)
    assert error < 0.03  # no additive model can get under 0.35
    assert sel.sigma == pytest.approx(0.3, rel=0.15)


def test_it_finds_a_product_whose_factors_do_nothing_alone():
    frame = noise(2000, 15)
    truth = frame.x0 + frame.x1 * frame.x2
    sel = ms.select("y ~ .", frame.assign(y=truth + frame.y / 2), ms.Kernel(0.3))
    assert set(sel.best().shares.nlargest(3).index) == {"x0", "x1", "x2"}
    assert sel.table.cv.item() < 0.45  # the noise is 0.25, and the product 1


def test_a_balanced_table_of_many_rows_keeps_every_cell():
    frame = pd.DataFrame({"a": list("ppqq") * 400, "b": list("rsrs") * 400})
    frame["y"] = [1.0, 0, 0, 1] * 400
    model = ms.select("y ~ a + b", frame, ms.Kernel(), criteria="gcv").best()
    assert values(model.predict(frame[:4])) == close([1, 0, 0, 1], abs=0.02)


@pytest.mark.parametrize("criterion", ["cv", "loo"])
def test_resampling_is_not_flattered_by_the_learned_shares(criterion):
    ratios = []
    for seed in range(4):
        frame = noise(30, 60, seed)
        sel = ms.select("y ~ .", frame, ms.Kernel([0.3]), criteria=criterion)
        ratios.append(sel.choices.score[0] / frame.y.var())
    assert np.mean(ratios) > 1


def test_awkward_inputs(players):
    frame = players.assign(same=3.0, twin=players.Hits, lone="a")
    frame.loc[frame.index[0], "lone"] = "b"
    sel = ms.select("Salary ~ Hits + same + twin + lone", frame, ms.Kernel())
    assert np.isfinite(sel.table.cv).all()
    model = pickle.loads(pickle.dumps(sel.best()))
    assert model.shares["same"] == close(0, abs=1e-12)
    new = frame[:3].assign(Hits=[np.nan, 50, 50], lone=["a", None, "a"])
    assert model.predict(new).isna().tolist() == [True, True, False]
    flat = ms.select("same ~ Hits", frame, ms.Kernel()).best()
    assert values(flat.predict(frame)) == close(frame.same)
    with pytest.raises(ValueError, match="at least one predictor"):
        ms.select("Salary ~ 1", frame, ms.Kernel())
    with pytest.raises(ValueError, match="alpha=-1 must be"):
        ms.Kernel(-1)


def test_a_trend_goes_on_beyond_the_data_and_then_levels_off():
    x = np.linspace(0, 10, 50)
    model = ms.select("y ~ x", {"x": x, "y": 3 * x}, ms.Kernel(1e-4)).best()
    beyond = model.predict({"x": [11, 1e9, -1e9]})
    # The line itself would give 33, and 60 and −30 at one range beyond each end.
    assert 32.5 < beyond[0] < 33
    assert 55 < beyond[1] < 60
    assert -30 < beyond[2] < -25
