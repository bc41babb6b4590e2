"""What ``compare`` needs to know of a fit that is not a plain OLS or GLM."""

from typing import NamedTuple

import numpy as np
from statsmodels.base.model import Model, Results
from statsmodels.genmod.generalized_linear_model import GLM

from modelsel_sm.design.design import Design
from modelsel_sm.families import LEAST_SQUARES, Family, Response, resolve_family
from modelsel_sm.families.binomial import Binomial
from modelsel_sm.families.links import named_link
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.models import compat
from modelsel_sm.models.api import check_is_not_regularized, family_of
from modelsel_sm.support.arrays import FloatArray

REML = "a restricted (REML) likelihood"

# Classes go by name, so that statsmodels' slower modules need not be imported.
CLASS_SHARES = ("MultinomialModel", "OrderedModel")
_NO_LIKELIHOOD = ("GEE", "QuantReg", "RLM", "GLSAR")
_PROBABILITIES = ("DiscreteModel", "OrderedModel")
_DENSITIES = ("RegressionModel", "MixedLM", "BetaModel", "TLinearModel")
_SAME_AS = {
    "Logit": resolve_family("binomial"),
    "Probit": Binomial(named_link("Probit")),
    "Poisson": resolve_family("poisson"),
}


class Facts(NamedTuple):
    """The numbers by which a fit is scored."""

    log_likelihood: float
    coefficients: float
    extra_parameters: float
    """Such as alpha, or the variances of a mixed model."""
    has_scale: bool
    """Whether it also has a scale, which as in least squares is not counted."""
    description: str
    fitted: FloatArray | None
    """The mean of each row, if the model has one."""


def is_a(model: Model, *names: str) -> bool:
    """Whether a model is an instance of a class with one of these names."""
    return any(kind.__name__ in names for kind in type(model).__mro__)


# Which fits can be compared, and with what.


def check_has_likelihood(results: Results) -> None:
    bare = compat.unwrapped(results)
    if not hasattr(bare, "model") or not hasattr(bare, "params"):
        raise TypeError(
            "Expected a formula, or the result of .fit() on a statsmodels model, not "
            f"{type(bare).__name__}. Fit the model first."
        )
    check_is_not_regularized(bare)
    model = bare.model
    name = type(model).__name__
    if not _has_finite_likelihood(bare):
        raise ValueError(
            f"This {name} fit has no finite likelihood, so it cannot be compared. "
            "Use a model that is fitted by maximum likelihood, and check that it "
            "converged."
        )
    if is_a(model, "Logit", "Probit") and not np.isin(model.endog, (0, 1)).all():
        raise ValueError(
            f"This {name} fit has responses between 0 and 1, for which it has no "
            "likelihood. Use a binomial GLM with the trials as weights, or BetaModel."
        )
    if isinstance(model, GLM) and _has_quasi_scale(model):
        raise ValueError(
            f"A fit of the {_describe(bare)} and its own dispersion has no likelihood "
            "to compare. Fit it without scale=, or write it as a plain formula."
        )


def _has_finite_likelihood(bare: Results) -> bool:
    if is_a(bare.model, *_NO_LIKELIHOOD):
        return False
    try:
        return bool(np.isfinite(bare.llf))
    except (AttributeError, NotImplementedError):
        return False


def _has_quasi_scale(model: GLM) -> bool:
    family = family_of(model) or LEAST_SQUARES
    is_scale_estimated = isinstance(compat.scale_option(model), str)
    return family.is_quasi or (is_scale_estimated and not family.has_scale)


def is_converged(results: Results) -> bool:
    """Whether the fit's optimiser says that it finished, or says nothing."""
    bare = compat.unwrapped(results)
    if compat.has_constraints(bare):
        return True  # its flag describes a last step of no iterations, not the fit
    outcome = getattr(bare, "mle_retvals", None) or {}
    # A hurdle model reports on each of its two parts.
    return bool(np.all(outcome.get("converged", getattr(bare, "converged", True))))


def measure_of(results: Results, design: Design) -> str:
    """Say what kind of number the likelihood is. Only like kinds compare."""
    bare = compat.unwrapped(results)
    model = bare.model
    if isinstance(model, GLM):
        response = Response.of(design.y, design.weights, design.trials)
        return nearest_family(bare).measure(response)
    if is_a(model, "MixedLM") and bare.reml:
        return REML
    if is_a(model, *_PROBABILITIES):
        return "a probability"
    if is_a(model, *_DENSITIES):
        return "a density"

    # A partial or conditional likelihood leaves out part of the data's chance.
    measure = f"the likelihood of {type(model).__name__}"
    nobs = getattr(bare, "nobs", len(model.endog))
    left_out = len(model.endog) - getattr(bare, "nobs_effective", nobs)
    return f"{measure} without {left_out:g} rows" if left_out else measure


def nearest_family(results: Results) -> Family:
    """Return the family whose deviance suits the fit's response."""
    model = compat.unwrapped(results).model
    if is_a(model, *CLASS_SHARES):
        return LEAST_SQUARES
    if is_a(model, "BinaryModel"):
        return _SAME_AS["Logit"]
    if is_a(model, "CountModel"):
        return _SAME_AS["Poisson"]
    return family_of(model) or LEAST_SQUARES


def equivalent_family(results: Results) -> Family | None:
    """Return the family under which a GLM of the same columns is the same model."""
    bare = compat.unwrapped(results)
    kind = type(bare.model)
    # A user's subclass may have changed the likelihood.
    if compat.has_constraints(bare) or not kind.__module__.startswith("statsmodels"):
        return None
    if kind.__name__ in ("NegativeBinomial", "NegativeBinomialP"):
        is_quadratic = _variant(bare.model) in ("nb2", "p=2")
        return resolve_family("negative_binomial") if is_quadratic else None
    return _SAME_AS.get(kind.__name__)


# How a fit is scored.


def facts_of(results: Results, design: Design) -> Facts:
    bare = compat.unwrapped(results)
    extra = _count_extra(bare)
    return Facts(
        log_likelihood=_log_likelihood(bare, design),
        coefficients=_count_parameters(bare) - extra,
        extra_parameters=extra,
        has_scale=_has_scale(bare.model),
        description=_describe(bare),
        fitted=_fitted(bare),
    )


def _log_likelihood(bare: Results, design: Design) -> float:
    family = family_of(bare.model)
    if family is None or not (_has_scale(bare.model) or family.is_binomial):
        return float(bare.llf)
    # A scale, and the weights of a proportion, must mean what they do in a plain fit.
    response = Response.of(design.y, design.weights, design.trials)
    deviance = response.weights @ family.unit_deviance(design.y, np.asarray(bare.mu))
    return float(family.log_likelihood(response, deviance))


def _has_scale(model: Model) -> bool:
    family = family_of(model)
    if family is None:
        return is_a(model, "RegressionModel")
    return family.has_scale and not isinstance(compat.scale_option(model), float)


def _count_parameters(bare: Results) -> float:
    """Count all that the fit estimated, but for a scale like that of least squares."""
    model = bare.model
    if is_a(model, "MixedLM"):
        # Its params leave out the residual variance, and include any held at 0.
        if bare.freepat is None:
            return np.size(bare.params) + 1
        return bare.freepat.get_packed(use_sqrt=False, has_fe=True).sum() + 1
    if is_a(model, *_PROBABILITIES):
        # Their own aic leaves out some, such as a zero-inflated model's alpha.
        not_free = compat.constraint_count(bare) + _count_aliased(bare)
        return np.size(bare.params) - not_free
    if hasattr(bare, "aic"):
        # AIC = 2k − 2 ln L, and the model knows its own k best.
        return round(bare.aic / 2 + bare.llf, 6)
    return np.size(bare.params)


def _count_aliased(bare: Results) -> int:
    """Count the coefficients of redundant columns, in every equation that has them."""
    exog = bare.model.exog
    if exog is None or not exog.size:
        return 0
    redundant = exog.shape[1] - Reduction.of(exog, np.zeros(len(exog)), None).rank
    if is_a(bare.model, "HurdleCountModel"):
        return 2 * redundant
    if is_a(bare.model, "MultinomialModel"):
        return bare.params.shape[1] * redundant
    return redundant


def _count_extra(bare: Results) -> float:
    """Count the parameters that describe the spread and not the mean."""
    model = bare.model
    family = family_of(model)
    if family is not None:
        return len(family.free_shape)
    if is_a(model, "MixedLM"):
        return _count_parameters(bare) - len(bare.fe_params)
    if not is_a(model, "CountModel"):
        return 0
    # A predictor may be called alpha too.
    columns = compat.column_labels(model)
    return model.exog_names.count("alpha") > columns.count("alpha")


def _describe(bare: Results) -> str:
    model = bare.model
    family = family_of(model)
    words = type(model).__name__ if family is None else family.describe()
    if variant := _variant(model):
        words += f"({variant})"
    if isinstance(compat.scale_option(model), float):
        words += f" with scale={compat.scale_option(model):g}"
    if compat.constraint_count(bare):
        words += " with constraints"
    return words


def _variant(model: Model) -> str:
    """Name the option that makes one class stand for several distributions."""
    if is_a(model, "NegativeBinomial"):
        return model.loglike_method
    if is_a(model, "NegativeBinomialP"):
        return f"p={model.parameterization:g}"
    if is_a(model, "GeneralizedPoisson"):
        return f"p={model.parameterization + 1:g}"  # it stores p − 1
    if is_a(model, "OrderedModel"):
        return model.distr.name
    return ""


# What a fit predicts.


def _fitted(bare: Results) -> FloatArray | None:
    model = bare.model
    has_mean = is_a(model, "GLM", *_PROBABILITIES, *_DENSITIES)
    if not has_mean or is_a(model, *CLASS_SHARES):
        return None
    return np.asarray(bare.predict(), dtype=float)


def predict_foreign(
    results: Results, matrix: FloatArray, offset: FloatArray | None
) -> FloatArray:
    """Predict the mean from a design matrix. A mixed model uses its fixed effects."""
    bare = compat.unwrapped(results)
    options = {} if offset is None else {"offset": offset}
    if hasattr(bare.model, "exog_infl"):
        options["exog_infl"] = _constant_inflation(bare.model, len(matrix))
    return np.asarray(bare.predict(matrix, transform=False, **options), dtype=float)


def _constant_inflation(model: Model, nobs: int) -> FloatArray:
    inflation = np.asarray(model.exog_infl)
    if np.ptp(inflation, axis=0).any():
        raise ValueError(
            "A zero-inflated fit needs exog_infl to predict. Take the fit with "
            "sel.best() or sel.model(label), and pass exog_infl to its predict."
        )
    return np.tile(inflation[0], (nobs, 1))
