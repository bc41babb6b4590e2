"""``compare`` on fits that statsmodels made, each scored by its own likelihood."""

import pickle
import subprocess
import sys
import warnings
from functools import cache, wraps

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.discrete.truncated_model import (
    HurdleCountModel,
    TruncatedLFNegativeBinomialP,
    TruncatedLFPoisson,
)
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.regression.mixed_linear_model import MixedLMParams

import modelsel_sm as ms
from tests import datasets
from tests.datasets import r_numbers
from tests.helpers import close, values

F = sm.families
ARTICLES = "art ~ fem + kid5 + ment"
CHEMISTS = datasets.load("pscl", "bioChemists")
QUINE = datasets.load("MASS", "quine")
SLEEP = datasets.load("lme4", "sleepstudy")
BIRTHS = datasets.load("MASS", "birthwt").reset_index(drop=True)
BIRTHS = BIRTHS.assign(visits=BIRTHS.ftv.clip(upper=2), share=BIRTHS.bwt / 6000)
# Two rows are missing, and the index is not the rows' positions.
CLAIMS = datasets.load("MASS", "Insurance").rename(index=lambda row: 100 - row)
CLAIMS = CLAIMS.assign(District=CLAIMS.District.where(~CLAIMS.index.isin([97, 60])))


def quietly(make):
    """Cache some fits. What statsmodels says on its way to them is not under test."""

    @cache
    @wraps(make)
    def made():
        with warnings.catch_warnings(record=True):
            warnings.simplefilter("ignore")
            return make()

    return made


def fit(model):
    # On truncated counts, the default optimiser stops far from the maximum.
    kinds = HurdleCountModel | TruncatedLFPoisson | TruncatedLFNegativeBinomialP
    return model.fit(
        method="newton" if isinstance(model, kinds) else "bfgs", maxiter=500, disp=0
    )


def articles(kind, **options):
    return fit(kind.from_formula(ARTICLES, CHEMISTS, **options))


@quietly
def counts():
    return {
        "Poisson": articles(sm.Poisson),
        "nb1": articles(sm.NegativeBinomial, loglike_method="nb1"),
        "nb2": articles(sm.NegativeBinomial),
        "geometric": articles(sm.NegativeBinomial, loglike_method="geometric"),
        "nbp": articles(sm.NegativeBinomialP),
        "generalized": articles(sm.GeneralizedPoisson),
        "zip": articles(sm.ZeroInflatedPoisson),
        "hurdle": articles(HurdleCountModel),
        "hurdle nb": articles(HurdleCountModel, dist="negbin"),
        "root": smf.glm(ARTICLES, CHEMISTS, family=F.Poisson(F.links.Sqrt())).fit(),
    }


@quietly
def inflated():
    inflation = sm.add_constant(CHEMISTS.ment)
    return {
        "zip by ment": articles(sm.ZeroInflatedPoisson, exog_infl=inflation),
        "zinb by ment": articles(sm.ZeroInflatedNegativeBinomialP, exog_infl=inflation),
    }


@quietly
def truncated():
    # The first two drop the zeros themselves.
    return {
        "truncated": articles(TruncatedLFPoisson),
        "truncated nb": articles(TruncatedLFNegativeBinomialP),
        "untruncated": fit(smf.poisson(ARTICLES, CHEMISTS[CHEMISTS.art > 0])),
    }


@quietly
def exposed():
    formula = "Claims ~ District + Age"
    return {
        "exposed": smf.poisson(formula, CLAIMS, exposure=CLAIMS.Holders).fit(disp=0),
        "offset nb": fit(
            smf.negativebinomial(
                "Claims ~ District", CLAIMS, offset=np.log(CLAIMS.Holders)
            )
        ),
        "exposed glm": smf.glm(
            formula, CLAIMS, family=F.Poisson(), exposure=CLAIMS.Holders
        ).fit(),
    }


@quietly
def binary():
    formula = "low ~ lwt + C(race)"
    return {
        "logit": smf.logit(formula, BIRTHS).fit(disp=0),
        "probit": smf.probit(formula, BIRTHS).fit(disp=0),
        "cloglog": smf.glm(formula, BIRTHS, family=F.Binomial(F.links.CLogLog())).fit(),
    }


@quietly
def classes():
    formula = "visits ~ age + C(race)"
    return {
        "multinomial": smf.mnlogit(formula, BIRTHS).fit(disp=0),
        "ordered": fit(OrderedModel.from_formula(formula, BIRTHS)),
    }


@quietly
def shares():
    precision = sm.add_constant(BIRTHS.smoke)
    return {
        "beta": fit(BetaModel.from_formula("share ~ smoke", BIRTHS)),
        "uneven beta": fit(
            BetaModel.from_formula("share ~ smoke", BIRTHS, exog_precision=precision)
        ),
    }


def mixed(reml):
    intercepts = smf.mixedlm("Reaction ~ Days", SLEEP, groups="Subject")
    slopes = smf.mixedlm(
        "Reaction ~ Days", SLEEP, groups="Subject", re_formula="~ Days"
    )
    diagonal = MixedLMParams.from_components(np.ones(2), np.eye(2))
    method = "reml" if reml else "ml"
    return {
        f"intercepts {method}": intercepts.fit(reml=reml),
        f"slopes {method}": slopes.fit(reml=reml),
        f"independent {method}": slopes.fit(reml=reml, free=diagonal),
    }


@quietly
def restricted():
    return mixed(reml=True)


@quietly
def densities():
    lags = np.abs(np.subtract.outer(np.arange(180), np.arange(180)))
    return mixed(reml=False) | {
        "ols": smf.ols("Reaction ~ Days", SLEEP).fit(),
        "gamma": smf.glm("Reaction ~ Days", SLEEP, family=F.Gamma(F.links.Log())).fit(),
        "gls": smf.gls("Reaction ~ Days", SLEEP, sigma=0.5**lags).fit(),
    }


@quietly
def alphas():
    families = {str(alpha): F.NegativeBinomial(alpha=alpha) for alpha in (0.05, 0.7, 5)}
    return {
        label: smf.glm("Days ~ Eth + Age", QUINE, family=one).fit()
        for label, one in families.items()
    }


@quietly
def constrained():
    formula = "art ~ kid5 + ment"
    return {
        "held glm": smf.glm(formula, CHEMISTS, family=F.Poisson()).fit_constrained(
            "kid5 = 0"
        ),
        "held": smf.poisson(formula, CHEMISTS).fit_constrained("kid5 = 0", disp=0),
        "left out": smf.glm("art ~ ment", CHEMISTS, family=F.Poisson()).fit(),
    }


@quietly
def scaled():
    formulas = {"full": "Days ~ Eth + Sex + Age + Lrn", "part": "Days ~ Eth + Age"}
    models = {
        label: smf.glm(text, QUINE, family=F.Poisson())
        for label, text in formulas.items()
    }
    return {label: model.fit(scale="X2") for label, model in models.items()}


@quietly
def custom():
    family = F.Poisson()
    family.variance = F.varfuncs.Power(1.5)
    return {
        "custom": smf.glm(ARTICLES, CHEMISTS, family=family).fit(tol=1e-12),
        "stock": smf.glm(ARTICLES, CHEMISTS, family=F.Poisson()).fit(),
    }


# Groups whose fits all have a mean that follows from the data, and then the others.
PREDICTING = {
    counts: CHEMISTS,
    truncated: CHEMISTS,
    exposed: CLAIMS,
    binary: BIRTHS,
    shares: BIRTHS,
    densities: SLEEP,
    restricted: SLEEP,
    alphas: QUINE,
    constrained: CHEMISTS,
    scaled: QUINE,
    custom: CHEMISTS,
}
GROUPS = PREDICTING | {inflated: CHEMISTS, classes: BIRTHS}


def compare(fits):
    return ms.compare(fits, criteria=["aic", "bic"])


def rows(fits):
    return compare(fits).table.set_index("candidate")


@pytest.mark.parametrize(
    ("group", "labels"),
    [
        (counts, ["Poisson", "nb2", "geometric", "zip", "hurdle", "hurdle nb"]),
        *(
            (group, None)
            for group in (inflated, binary, classes, densities, restricted)
        ),
    ],
)
def test_aic_and_bic_are_rs(group, labels):
    table = rows(group())
    for label in labels or group():
        assert values(table.loc[label, ["aic", "bic"]]) == close(
            r_numbers(f"fits {label}"), abs=2e-3
        ), label


@pytest.mark.parametrize(
    ("group", "parameters"),
    [
        (counts, {"nb1": 5, "nbp": 5, "generalized": 5, "root": 4}),
        (truncated, {"truncated": 4, "truncated nb": 5, "untruncated": 4}),
        (exposed, {"exposed": 5, "offset nb": 3, "exposed glm": 5}),
        (shares, {"beta": 3, "uneven beta": 4}),
        (constrained, {"held glm": 2, "held": 2, "left out": 2}),
    ],
)
def test_every_parameter_is_counted(group, parameters):
    table = rows(group())
    for label, count in parameters.items():
        own = group()[label]
        penalties = count * np.array([2, np.log(len(own.model.endog))])
        assert values(table.loc[label, ["aic", "bic"]]) == close(
            penalties - 2 * own.llf
        ), label


def test_beside_a_beta_model_least_squares_counts_its_scale():
    line = smf.ols("share ~ smoke", BIRTHS).fit()
    likelihood = stats.norm.logpdf(line.resid, scale=line.resid.std(ddof=0)).sum()
    assert rows(shares() | {"line": line}).aic["line"] == close(6 - 2 * likelihood)


def test_a_redundant_column_is_not_counted_in_any_equation():
    redundant = quietly(lambda: fit(smf.mnlogit("visits ~ age + I(2 * age)", BIRTHS)))()
    assert compare([redundant]).table.complexity.item() == 4


def test_the_variants_of_one_class_are_told_apart():
    assert rows(counts()).family[
        ["nb1", "nb2", "geometric", "nbp", "generalized"]
    ].tolist() == [
        "NegativeBinomial(nb1)",
        "NegativeBinomial(nb2)",
        "NegativeBinomial(geometric)",
        "NegativeBinomialP(p=2)",
        "GeneralizedPoisson(p=1)",
    ]


@pytest.mark.parametrize("group", GROUPS)
def test_a_comparison_reports_and_gives_back_its_fits(group):
    selection = compare(group())
    aic = selection.table.set_index("candidate").aic
    assert values(selection.best().params) == close(
        group()[selection.choices.candidate[0]].params, rel=1e-6
    )
    odds = np.exp((aic.min() - aic) / 2)
    assert values(selection.average().weights) == close(odds / odds.sum(), abs=1e-12)
    assert len(selection.tidy()) == 2 * len(group())
    assert all(label in repr(selection) for label in group())
    assert selection.plot().has_data()


@pytest.mark.parametrize("group", PREDICTING)
def test_predictions_are_each_fits_own(group):
    selection = compare(group())
    new = PREDICTING[group].iloc[[0, 9, 30, -1]]
    predictions = selection.predict(new)
    for label, own in group().items():
        assert values(predictions[label]) == close(own.predict(new), rel=1e-5), label
    weights = selection.average().weights
    assert values(selection.average().predict(new)) == close(predictions @ weights)


@pytest.mark.parametrize(
    ("group", "cause"), [(inflated, "exog_infl"), (classes, "no single mean")]
)
def test_predict_says_when_only_the_fit_itself_can(group, cause):
    with pytest.raises(ValueError, match=cause):
        compare(group()).predict(GROUPS[group])


@pytest.mark.parametrize(
    ("group", "terms"),
    [(classes, {"age", "C(race)"}), (truncated, {"fem", "kid5", "ment"})],
)
def test_a_model_that_changes_its_data_keeps_its_terms(group, terms):
    inclusion = compare(group()).inclusion()
    assert set(inclusion.term) == terms
    assert values(inclusion.probability) == close(np.ones(len(terms)))


def test_truncation_and_missing_values_both_drop_rows():
    frame = CHEMISTS.iloc[::-3].assign(ment=lambda d: d.ment.where(d.index % 7 > 0))
    positive = frame[frame.art > 0]
    models = [
        TruncatedLFPoisson.from_formula(ARTICLES, frame),
        smf.poisson(ARTICLES, positive),
    ]
    selection = compare(quietly(lambda: list(map(fit, models)))())
    assert selection.nobs == len(positive.dropna())
    assert set(selection.table.formula) == {ARTICLES}


def test_ordered_labels_compare_with_their_codes():
    labels = pd.Categorical.from_codes(
        BIRTHS.visits, ["none", "one", "more"], ordered=True
    )
    labelled = fit(
        OrderedModel.from_formula(
            "visits ~ age + C(race)", BIRTHS.assign(visits=labels)
        )
    )
    table = rows(classes() | {"labelled": labelled})
    assert table.aic["labelled"] == close(table.aic["ordered"])


@pytest.mark.parametrize("kind", [np.asarray, lambda labelled: labelled])
@pytest.mark.parametrize(
    ("group", "label"),
    [
        (binary, "probit"),
        (counts, "nb2"),
        (counts, "zip"),
        (counts, "hurdle"),
        (classes, "multinomial"),
        (classes, "ordered"),
        (truncated, "truncated"),
    ],
)
def test_arrays_score_as_formulas_do(group, label, kind):
    model = group()[label].model
    arrays = type(model)(
        kind(model.data.orig_endog.squeeze()), kind(model.data.orig_exog)
    )
    table = rows({"formula": group()[label], "arrays": quietly(lambda: fit(arrays))()})
    assert table.aic["arrays"] == close(table.aic["formula"], rel=1e-7)


LOAD = """
import pickle, sys
answers = []
for selection, new in pickle.load(sys.stdin.buffer):
    fits = [selection.model(label) for label in selection.table.candidate]
    predictions = [] if new is None else [fit.predict(new) for fit in fits]
    answers.append((selection.tidy(), selection.average("aicc").weights, predictions))
pickle.dump(answers, sys.stdout.buffer)
"""


def test_comparisons_load_in_a_fresh_process():
    saved = [
        (compare(group()), None if group is inflated else data.head(3))
        for group, data in GROUPS.items()
    ]
    printed = subprocess.check_output(
        [sys.executable, "-c", LOAD], input=pickle.dumps(saved)
    )
    for (selection, new), (tidy, weights, predictions) in zip(
        saved, pickle.loads(printed), strict=True
    ):
        pd.testing.assert_frame_equal(tidy, selection.tidy())
        pd.testing.assert_series_equal(weights, selection.average("aicc").weights)
        if new is not None:
            for label, loaded in zip(
                selection.table.candidate, predictions, strict=True
            ):
                assert values(loaded) == close(selection.model(label).predict(new)), (
                    label
                )


def test_cv_refits_a_model_that_is_also_a_glm():
    cases = [
        (binary()["logit"], BIRTHS, "binomial"),
        (binary()["probit"], BIRTHS, F.Binomial(F.links.Probit())),
        (counts()["nb2"], CHEMISTS, "negative_binomial"),
        (counts()["nbp"], CHEMISTS, "negative_binomial"),
    ]
    for own, data, family in cases:
        expected = ms.compare([own.model.formula], data, family=family, criteria="cv")
        assert ms.compare([own], criteria="cv").table.cv.item() == close(
            expected.table.cv.item()
        )


def test_cv_keeps_the_exposure():
    formula = "Claims ~ District + Age + offset(log(Holders))"
    expected = ms.compare(
        [formula], CLAIMS, family="poisson", criteria="cv"
    ).table.cv.item()
    cv = ms.compare(exposed(), criteria="cv").table.set_index("candidate").cv
    assert values(cv[["exposed", "exposed glm"]]) == close([expected, expected])


def test_cv_is_refused_where_a_fit_cannot_be_repeated():
    with pytest.raises(ValueError, match=r"refit.*'aic'"):
        ms.compare([counts()["zip"]], criteria="cv")


# No fit is replaced by another.


def test_each_fixed_alpha_is_kept():
    assert values(rows(alphas()).aic) == close(r_numbers("nb fixed alpha"))


def test_a_constrained_fit_scores_as_the_smaller_model():
    table = rows(constrained())
    assert values(table.aic) == close([constrained()["left out"].aic] * 3)
    with pytest.raises(ValueError, match="constraints"):
        ms.extend(constrained()["held glm"])


def test_a_pearson_scale_makes_a_quasi_comparison():
    terms = datasets.r_words("poisson qaic terms")
    qaic = dict(zip(terms, r_numbers("poisson qaic"), strict=True))
    aic = rows(scaled()).aic
    assert [aic["part"], aic["full"]] == close(
        [qaic["1+Age+Eth"], qaic["1+Age+Eth+Lrn+Sex"]], rel=1e-7
    )


@pytest.mark.parametrize(
    ("group", "label"), [(scaled, "part"), (custom, "custom"), (alphas, "5")]
)
def test_a_scale_or_a_variance_survives_compare_extend_and_pickling(group, label):
    own = group()[label]
    for kept in (compare(group()).model(label), ms.extend(own)):
        for one in (kept, pickle.loads(pickle.dumps(kept))):
            assert values(one.params) == close(own.params)
            assert values(one.bse) == close(own.bse)
            assert values(one.resid_pearson) == close(own.resid_pearson)


def test_a_custom_variance_is_scored_at_its_own_means():
    likelihood = stats.poisson.logpmf(CHEMISTS.art, custom()["custom"].mu).sum()
    assert rows(custom()).aic["custom"] == close(8 - 2 * likelihood, rel=1e-7)


def test_a_fit_that_did_not_converge_is_named():
    early = quietly(
        lambda: sm.NegativeBinomial.from_formula(ARTICLES, CHEMISTS).fit(
            maxiter=1, disp=0
        )
    )()
    with pytest.warns(
        UserWarning, match=r"NegativeBinomial fit 'art ~ .* did not converge"
    ):
        compare([early])


REFUSED = {
    "different rows": lambda: [counts()["Poisson"], truncated()["truncated"]],
    "different responses": lambda: [
        binary()["logit"],
        smf.logit("smoke ~ lwt", BIRTHS).fit(disp=0),
    ],
    "a density and a probability": lambda: [
        smf.ols(ARTICLES, CHEMISTS).fit(),
        counts()["zip"],
    ],
    "quasi-likelihood.* and a probability": lambda: [scaled()["part"], alphas()["5"]],
    "same fixed effects": lambda: [
        restricted()["intercepts reml"],
        smf.mixedlm("Reaction ~ 1", SLEEP, groups="Subject").fit(),
    ],
    "reml=False": lambda: [restricted()["intercepts reml"], densities()["ols"]],
    "GEE fit has no finite likelihood": lambda: [
        smf.gee("Reaction ~ Days", "Subject", SLEEP).fit()
    ],
    "RLM fit has no finite likelihood": lambda: [
        smf.rlm("Reaction ~ Days", SLEEP).fit()
    ],
    "QuantReg fit has no finite likelihood": lambda: [
        smf.quantreg("Reaction ~ Days", SLEEP).fit()
    ],
    "between 0 and 1": lambda: [smf.logit("share ~ smoke", BIRTHS).fit(disp=0)],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_compared_is_refused(cause):
    fits = quietly(REFUSED[cause])()
    with pytest.raises(ValueError, match=cause):
        compare(fits)


@pytest.mark.parametrize(
    "make",
    [
        lambda: smf.ols("art ~ kid5 + phd", CHEMISTS).fit_regularized(
            alpha=0.1, refit=True
        ),
        lambda: smf.glm(
            "art ~ kid5 + phd", CHEMISTS, family=F.Poisson()
        ).fit_regularized(alpha=0.1, refit=True),
        lambda: smf.ols("art ~ kid5 + phd", CHEMISTS).fit_regularized(alpha=0.1),
        lambda: smf.poisson("art ~ kid5 + phd", CHEMISTS).fit_regularized(
            alpha=1, disp=0
        ),
    ],
)
def test_a_regularized_fit_is_refused_with_the_cause(make):
    regularized = quietly(make)()
    with pytest.raises(ValueError, match="fit_regularized"):
        compare([regularized])
    with pytest.raises(ValueError, match="fit_regularized"):
        ms.extend(regularized)
