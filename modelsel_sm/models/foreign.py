"""What ``compare`` needs to know of a statsmodels fit that is not a plain OLS or GLM."""

import io
import pickle
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from statsmodels.base.data import ModelData
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import RegressionModel

from modelsel_sm.arrays import FloatArray
from modelsel_sm.design.design import Design
from modelsel_sm.families import LEAST_SQUARES, Family, Response, resolve_family
from modelsel_sm.families.binomial import Binomial
from modelsel_sm.families.links import named_link
from modelsel_sm.models import compat
from modelsel_sm.models.api import check_is_not_regularized, family_of

REML = "a restricted (REML) likelihood"

# Classes go by name, so that statsmodels' slower modules need not be imported.
_NO_LIKELIHOOD = {"GEE", "QuantReg", "RLM", "GLSAR"}
_PROBABILITIES = {"DiscreteModel", "OrderedModel"}
_DENSITIES = {"RegressionModel", "MixedLM", "BetaModel", "TLinearModel"}
_CLASS_SHARES = {"MultinomialModel", "OrderedModel"}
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


def _kinds(model: Any) -> set[str]:
    return {kind.__name__ for kind in type(model).__mro__}


def check_has_likelihood(results: Any) -> None:
    bare = compat.unwrapped(results)
    if not hasattr(bare, "model") or not hasattr(bare, "params"):
        raise TypeError(
            f"Expected a formula, or the result of .fit() on a statsmodels model, not {type(bare).__name__}."
        )
    check_is_not_regularized(bare)
    name = type(bare.model).__name__
    try:
        is_finite = _kinds(bare.model).isdisjoint(_NO_LIKELIHOOD) and np.isfinite(bare.llf)
    except (AttributeError, NotImplementedError):
        is_finite = False
    if not is_finite:
        raise ValueError(f"This {name} fit has no finite likelihood, so it cannot be compared.")


def nearest_family(results: Any) -> Family:
    """Return the family whose deviance suits the fit's response."""
    model = compat.unwrapped(results).model
    kinds = _kinds(model)
    if kinds & _CLASS_SHARES:
        return LEAST_SQUARES
    if "BinaryModel" in kinds:
        return _SAME_AS["Logit"]
    if "CountModel" in kinds:
        return _SAME_AS["Poisson"]
    return family_of(model) or LEAST_SQUARES


def equivalent_family(results: Any) -> Family | None:
    """Return the family under which a GLM of the same columns is the same model."""
    bare = compat.unwrapped(results)
    name = type(bare.model).__name__
    if hasattr(bare, "constraints") or not type(bare.model).__module__.startswith("statsmodels"):
        return None
    is_nb2 = name == "NegativeBinomial" and bare.model.loglike_method == "nb2"
    if is_nb2 or (name == "NegativeBinomialP" and bare.model.parameterization == 2):
        return resolve_family("negative_binomial")
    return _SAME_AS.get(name)


def facts_of(results: Any, design: Design) -> Facts:
    bare = compat.unwrapped(results)
    model, kinds = bare.model, _kinds(bare.model)
    log_likelihood, has_scale = float(bare.llf), isinstance(model, RegressionModel)
    constraints = getattr(bare, "k_constr", 0)
    extra = float(
        "CountModel" in kinds
        and model.exog_names[-1] == "alpha"
        and np.size(bare.params) > model.exog.shape[1]
    )
    description = type(model).__name__ + " with constraints" * bool(constraints)

    if "MixedLM" in kinds:
        count = np.size(bare.params) + 1 if bare.freepat is None else bare.aic / 2 + bare.llf
        extra = count - len(bare.fe_params)
    elif kinds & _PROBABILITIES:
        # Their own aic leaves out some parameters, such as a zero-inflated model's alpha.
        aliased = model.exog.shape[1] - np.linalg.matrix_rank(_scaled(model.exog))
        count = np.size(bare.params) - constraints - aliased
    elif hasattr(bare, "aic"):
        count = round(bare.aic / 2 + bare.llf, 6)
    else:
        count = np.size(bare.params)

    family = family_of(model)
    if family is not None:
        has_scale = family.has_scale and not isinstance(model.scaletype, float)
        extra = len(family.free_shape)
        description = f"{family.describe()}{description.removeprefix('GLM')}"
        response = Response.of(design.y, design.weights, design.trials)
        if family.is_quasi or (isinstance(model.scaletype, str) and not family.has_scale):
            raise ValueError(
                f"A {description} and its own dispersion has no likelihood to compare. "
                "Fit it without scale=, or write it as a plain formula."
            )
        if has_scale or family.is_binomial:  # by the same rule as a plain fit's
            deviance = response.weights @ family.unit_deviance(design.y, np.asarray(bare.mu))
            log_likelihood = float(family.log_likelihood(response, deviance))
    return Facts(log_likelihood, count - extra, extra, has_scale, description, _fitted(bare))


def _scaled(exog: FloatArray) -> FloatArray:
    return exog / np.maximum(np.linalg.norm(exog, axis=0), 1e-300)


def measure_of(results: Any, design: Design) -> str:
    """Say what kind of number the likelihood is. Only like kinds compare."""
    bare = compat.unwrapped(results)
    model, kinds = bare.model, _kinds(bare.model)
    if isinstance(model, GLM):
        return nearest_family(bare).measure(Response.of(design.y, design.weights, design.trials))
    if "MixedLM" in kinds and bare.reml:
        return REML
    if kinds & _PROBABILITIES:
        return "a probability"
    if kinds & _DENSITIES:
        return "a density"
    # A partial or conditional likelihood leaves out part of the data's chance.
    left_out = len(model.endog) - getattr(bare, "nobs_effective", getattr(bare, "nobs", len(model.endog)))
    return f"the likelihood of {type(model).__name__}" + f" without {left_out:g} rows" * bool(left_out)


def _fitted(bare: Any) -> FloatArray | None:
    kinds = _kinds(bare.model)
    if kinds & _CLASS_SHARES or not (isinstance(bare.model, GLM) or kinds & (_PROBABILITIES | _DENSITIES)):
        return None
    return np.asarray(bare.predict(), dtype=float)


def predict_foreign(results: Any, matrix: FloatArray, offset: FloatArray | None) -> FloatArray:
    """Predict the mean from a design matrix. A mixed model uses its fixed effects alone."""
    bare = compat.unwrapped(results)
    inflation = getattr(bare.model, "exog_infl", None)
    options = {} if offset is None else {"offset": offset}
    if inflation is not None:
        if np.ptp(np.asarray(inflation), axis=0).any():
            raise ValueError(
                "A zero-inflated fit needs exog_infl to predict. Take the fit with sel.best() "
                "or sel.model(label), and pass exog_infl to its predict."
            )
        options["exog_infl"] = np.tile(np.asarray(inflation)[0], (len(matrix), 1))
    return np.asarray(bare.predict(matrix, transform=False, **options), dtype=float)


class _Pickler(cloudpickle.Pickler):
    """Leaves out a model's spec, for which statsmodels would run the formula on loading."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModelData):
            return object.__new__, (type(value),), vars(compat.without_spec(value))
        return super().reducer_override(value)


def pack_foreign(results: Any) -> bytes:
    packed = io.BytesIO()
    _Pickler(packed).dump(results)
    return packed.getvalue()


def unpack_foreign(packed: bytes, design: Design, source: str) -> Any:
    results = pickle.loads(packed)
    if source == "formula" and compat.get_spec(results.model) is None:
        compat.set_spec(results.model, design.layout.design_info)
    return results
