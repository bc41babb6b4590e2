"""``stability``, against selections and fits made by hand on the same resamples."""

import pickle
from collections import Counter
from dataclasses import dataclass, field

import cloudpickle
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import modelsel_sm as ms
from tests import datasets
from tests.helpers import close, noise, values

BIRTHS = datasets.load("MASS", "birthwt")
QUANTILES = ["q025", "q50", "q975"]


@dataclass
class Recording:
    """AIC, which also notes the rows of each resample that it scores."""

    name: str = "recording"
    drawn: list = field(default_factory=list)

    def score(self, path):
        if path.sample.sources is not None:
            self.drawn.append(path.sample.sources)
        return ms.AIC().score(path)


def quantiles(rows):
    return np.quantile(pd.DataFrame(rows).fillna(0), [0.025, 0.5, 0.975], axis=0).T


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("bwt ~ age + lwt + C(race) + smoke + ftv", {"weights": "age"}),
        ("low ~ age + lwt + C(race) + smoke + ftv", {"family": "binomial"}),
        ("ftv ~ lwt + smoke + ui + offset(log(age))", {"family": "poisson"}),
    ],
)
@pytest.mark.parametrize("structure", [ms.BestSubset(), ms.Stepwise()], ids=repr)
def test_it_equals_selecting_by_hand_on_each_resample(structure, formula, options):
    births = BIRTHS.assign(lwt=BIRTHS.lwt.mask(BIRTHS.index < 3))
    aic = Recording()
    sel = ms.select(formula, births, structure, criteria=aic, **options)
    found = sel.stability(resamples=6)
    by_hand = [
        ms.select(
            formula, births.dropna().iloc[rows], structure, criteria="aic", **options
        )
        for rows in aic.drawn
    ]
    winners = [one.table.loc[one.table.aic.idxmin()] for one in by_hand]
    terms = Counter(term for winner in winners for term in winner.terms)
    assert list(found.terms.frequency) == [terms[t] / 6 for t in found.terms.term]
    models = found.models[found.models.frequency > 0].set_index("candidate").frequency
    assert dict(models * 6) == Counter(winner.candidate for winner in winners)
    assert found.models.candidate[found.models.selected].item() == (
        sel.choices.candidate.item()
    )

    params = found.params.set_index("term")
    fits = [one.best().params.reindex(params.index) for one in by_hand]
    assert values(params[QUANTILES]) == close(quantiles(fits), rel=1e-5, abs=1e-9)
    assert values(params.frequency) == close(pd.DataFrame(fits).notna().mean())
    own = sel.best().params.reindex(params.index, fill_value=0)
    assert values(params.estimate) == close(own, rel=1e-6)


@pytest.mark.parametrize("is_compared", [False, True])
def test_coefficients_keep_the_whole_samples_knots_and_scale(auto, is_compared):
    formula = "mpg ~ bs(horsepower, df=4) + standardize(weight)"
    aic = Recording()
    if is_compared:
        sel = ms.compare([formula, "mpg ~ 1"], auto, criteria=aic)
    else:
        sel = ms.select(formula, auto, ms.BestSubset(), criteria=aic)
    found = sel.stability(resamples=5)
    y, x = map(np.asarray, patsy.dmatrices(formula, auto))
    fits = [sm.OLS(y[rows], x[rows]).fit().params for rows in aic.drawn]
    assert values(found.params[QUANTILES]) == close(quantiles(fits), rel=1e-6)


def test_a_polynomials_coefficients_share_one_basis_across_degrees(auto):
    aic = Recording()
    sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(max_degree=4), criteria=aic)
    found = sel.stability(resamples=12)
    x = np.asarray(sel.model("degree 4").model.exog)
    fits = []
    for rows in aic.drawn:
        nested = [
            sm.OLS(values(auto.mpg)[rows], x[rows, :k]).fit() for k in range(1, 6)
        ]
        fits.append(pd.Series(min(nested, key=lambda fit: fit.aic).params))
    assert len(set(map(len, fits))) > 1
    assert values(found.params[QUANTILES]) == close(quantiles(fits), rel=1e-6)
    own = sel.best().params
    assert list(found.params.term[: len(own)]) == list(own.index)


@pytest.mark.parametrize(
    ("structure", "has_terms", "has_params"),
    [
        (ms.Lasso(), True, True),
        (ms.BestSubset(nbest=2, include="z"), True, True),
        (ms.AsWritten(), True, True),
        (ms.Ridge(), False, True),
        (ms.Trigonometric("x"), False, True),
        (ms.Spline(), False, False),
        (ms.Kernel(), False, False),
        (ms.KNN(), False, False),
        (ms.Estimators({"line": LinearRegression()}), False, False),
        ([ms.Lasso(), ms.Stepwise()], True, True),
        ([ms.Ridge(), ms.Stepwise()], False, False),
        ([ms.Polynomial("x"), ms.Stepwise()], False, True),
        (None, False, False),
    ],
    ids=repr,
)
def test_every_structure_loaded_or_not(d, structure, has_terms, has_params):
    criteria = ms.CrossValidation(2) if structure is None else None
    sel = ms.select("y ~ x + z + g", d, structure, criteria=criteria)
    found = sel.stability(resamples=3)
    assert found.models.frequency.sum() == pytest.approx(1)
    assert found.models.selected.sum() == 1
    again = pickle.loads(pickle.dumps(sel)).stability(resamples=3)
    again = pickle.loads(pickle.dumps(again))
    assert repr(again) == repr(found)
    for name, is_there in [("terms", has_terms), ("params", has_params)]:
        if is_there:
            pd.testing.assert_frame_equal(getattr(again, name), getattr(found, name))
        else:
            with pytest.raises(ValueError, match=r"Use \.models"):
                getattr(again, name)


def test_compared_fits_are_fitted_again():
    formulas = {"small": "low ~ lwt", "large": "low ~ lwt + C(race) + age"}
    criteria = ["aic", ms.CrossValidation(3)]
    fits = {k: smf.logit(f, BIRTHS).fit(disp=0) for k, f in formulas.items()}
    of_formulas = ms.compare(formulas, BIRTHS, family="binomial", criteria=criteria)
    of_fits = ms.compare(fits, criteria=criteria)
    for criterion in ("aic", "cv"):
        one, other = (sel.stability(criterion, 8) for sel in (of_formulas, of_fits))
        assert 0 < one.models.frequency[0] < 1
        pd.testing.assert_frame_equal(one.models, other.models)
        pd.testing.assert_frame_equal(one.params, other.params, rtol=1e-5)


def test_what_compare_cannot_give():
    links = [fit("low ~ lwt", BIRTHS).fit(disp=0) for fit in (smf.logit, smf.probit)]
    with pytest.raises(ValueError, match="different links"):
        ms.compare(links).stability(resamples=2).params  # noqa: B018
    counts = smf.mnlogit("race ~ lwt", BIRTHS).fit(disp=0)
    with pytest.raises(ValueError, match="cannot fit 'race ~ lwt'"):
        ms.compare([counts]).stability()


def test_whole_groups_are_drawn_if_any_criterion_has_them(auto):
    aic = Recording()
    criteria = [aic, ms.CrossValidation(3, groups="year")]
    sel = ms.select("mpg ~ weight", auto, ms.BestSubset(), criteria=criteria)
    assert "whole groups" in sel.stability(resamples=4).title
    for rows in aic.drawn:
        times_drawn = pd.Series(np.bincount(rows, minlength=len(auto)))
        by_year = times_drawn.groupby(values(auto.year))
        assert (by_year.nunique() == 1).all()
        assert by_year.first().sum() == auto.year.nunique()
    loaded = pickle.loads(pickle.dumps(sel))
    assert "whole groups" in loaded.stability("cv", 2).title


def test_copies_stay_together_in_compared_models():
    formulas = ["y ~ 1", "y ~ ."]
    for criterion in ("cv", "loo"):
        sel = ms.compare(formulas, noise(40, 18), criteria=criterion)
        models = sel.stability(resamples=10).models
        assert models.set_index("candidate").frequency["y ~ 1"] > 0.7


@pytest.mark.parametrize("structure", [ms.BestSubset(), ms.Stepwise(), ms.Lasso()])
def test_resamples_may_lack_a_level_or_every_event(structure):
    frame = noise(30, 1).assign(y=np.arange(30) < 2, g=["a", *"bc" * 14, "d"])
    aic = Recording()
    found = ms.select("y ~ x0 + g", frame, structure, criteria=aic).stability(None, 20)
    assert any(rows.min() >= 2 for rows in aic.drawn)
    assert found.resamples == 20
    assert np.isfinite(values(found.params[QUANTILES])).all()


def test_the_one_se_rule_keeps_fewer_terms(hitters):
    sel = ms.select("Salary ~ .", hitters, ms.Lasso(), criteria=ms.CrossValidation(4))
    usual, sparse = (
        sel.stability(resamples=4, rule=rule) for rule in ("min", "one_se")
    )
    assert sparse.terms.frequency.sum() < usual.terms.frequency.sum() - 2


def test_workers_change_nothing(d):
    from joblib import parallel_config

    sel = ms.select("y ~ x + z + w", d, ms.Stepwise())
    with parallel_config("threading"):
        one, two = (sel.stability(resamples=6, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.params, two.params)


def test_workers_are_not_sent_the_columns_that_no_term_uses(d, monkeypatch):
    sent = []

    def in_batches(work, count, label, n_jobs):
        sent.append(cloudpickle.dumps(work))
        return [pickle.loads(sent[0])(range(count))]

    monkeypatch.setattr("modelsel_sm.selection.resamples.in_batches", in_batches)
    sel = ms.select("y ~ x + z", d.assign(note="confidential"), ms.Stepwise())
    assert sel.stability(resamples=2).resamples == 2
    assert b"confidential" not in sent[0]


def test_the_plot_and_the_html_keep_names_as_text(d):
    frame = d.rename(columns={"z": "<b>$a$"})[["y", "x", "<b>$a$"]]
    found = ms.select("y ~ .", frame, ms.BestSubset()).stability("aic", 10)
    assert "<b>" not in found._repr_html_()
    ax = found.plot()
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == list(found.terms.frequency)
    degrees = ms.select("y ~ x", d, ms.Polynomial()).stability(resamples=5)
    labels = [label.get_text() for label in degrees.plot().get_yticklabels()]
    assert labels == list(degrees.models.candidate)


def test_bad_counts(d):
    sel = ms.select("y ~ x", d, ms.Polynomial())
    with pytest.raises(ValueError, match="resamples=1 must be"):
        sel.stability(resamples=1)
    with pytest.raises(ValueError, match="n_jobs=0 must be"):
        sel.stability(n_jobs=0)
