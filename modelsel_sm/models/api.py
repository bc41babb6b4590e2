"""``ols``, ``glm`` and ``extend``, and the loading of what they saved."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.base.model import Model, Results
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults
from statsmodels.regression.linear_model import OLS, WLS, RegressionResults

from modelsel_sm import saving
from modelsel_sm.design.build import build_designs
from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import (
    design_of_arrays,
    design_of_formula,
    is_same_matrix,
)
from modelsel_sm.families import (
    LEAST_SQUARES,
    Family,
    check_response,
    resolve_family,
    unpack_family,
)
from modelsel_sm.formulas.expression import caller_namespace
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.models import compat, linear
from modelsel_sm.models import generalized as our_glm
from modelsel_sm.models.arguments import Data, FamilyLike, GivenAs, Sigma, Weights
from modelsel_sm.models.choice import Choice
from modelsel_sm.models.generalized import generalized
from modelsel_sm.models.linear import least_squares
from modelsel_sm.models.results import DesignedModel, ExtendedResults, how_given
from modelsel_sm.support.checks import check_positive, warn


def ols(
    formula: str,
    data: Data,
    *,
    sigma: Sigma | None = None,
    weights: Weights | None = None,
    subset: ArrayLike | None = None,
) -> linear.OLS | linear.WLS:
    """Make a least-squares model, like ``smf.ols``, whose fit has the criteria too.

    Parameters
    ----------
    formula : str
        In the syntax of R or patsy.
    data : DataFrame, polars frame or dict
    sigma : float or fitted model, optional
        The noise standard deviation at weight 1, or a model to take it from. By default
        each fit uses its own residuals, so its ``aic_fixed`` equals its ``fpe``.
    weights : str, Series or array_like, optional
        A column's name, a Series (aligned by index) or an array. Rows of weight 0 are
        dropped.
    subset : array_like, optional
        Booleans or index labels of the rows to use.

    Returns
    -------
    statsmodels OLS or WLS model
        Its ``fit`` takes statsmodels' options and returns :class:`LeastSquaresResults`.

    Examples
    --------
    >>> fit = ms.ols("mpg ~ poly(horsepower, 2) + C(origin)", auto, sigma=4.0).fit()
    >>> round(fit.vc_bound, 2), round(fit.aic_fixed, 2), round(fit.bic_fixed, 2)
    (23.38, 17.34, 18.16)
    """
    namespace = caller_namespace()
    (design,) = build_designs(
        [formula], data, namespace, weights=weights, subset=subset
    )
    check_response(design, LEAST_SQUARES)
    return least_squares(design, noise_level(sigma))


def glm(
    formula: str,
    data: Data,
    *,
    family: FamilyLike,
    weights: Weights | None = None,
    subset: ArrayLike | None = None,
) -> our_glm.GLM:
    """Make a generalised linear model, like ``smf.glm``, whose fit has the criteria.

    Parameters
    ----------
    formula : str
        Put any offset in it, as ``offset(log(exposure))``. A binomial response is 0/1,
        booleans, two labels (the second is the event), or
        ``cbind(successes, failures)``.
    data : DataFrame, polars frame or dict
    family : str or statsmodels family
        "binomial", "poisson", "gamma", "gaussian", "negative_binomial" (whose alpha is
        estimated), "quasipoisson" or "quasibinomial" mean the family with its default
        link.
    weights : str, Series or array_like, optional
        statsmodels' ``var_weights``.
    subset : array_like, optional
        Booleans or index labels of the rows to use.

    Returns
    -------
    statsmodels GLM
        Its ``fit`` takes statsmodels' options and returns :class:`GLMResults`.

    Examples
    --------
    >>> fit = ms.glm("I(mpg > 25) ~ weight + year", auto, family="binomial").fit()
    >>> fit.event, fit.complexity
    (True, 3)
    """
    namespace = caller_namespace()
    (design,) = build_designs(
        [formula], data, namespace, weights=weights, subset=subset
    )
    family = resolve_family(family)
    check_response(design, family)
    return generalized(design, family)


def extend(
    results: Results, *, sigma: Sigma | None = None
) -> linear.LeastSquaresResults | our_glm.GLMResults:
    """Give a statsmodels fit that you already have the criteria of model selection.

    The fit itself is not changed. If it lost rank to badly scaled columns, has rows of
    weight 0, is not at its maximum or has its columns in another order than patsy's,
    the result is a new fit, and a warning says so. A coefficient that statsmodels
    shared among aliased columns goes to the earlier ones.

    Parameters
    ----------
    results : OLS, WLS or GLM results
        From a formula or from arrays.
    sigma : float or fitted model, optional
        As for :func:`ols`.

    Returns
    -------
    LeastSquaresResults or GLMResults

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> round(ms.extend(smf.ols("mpg ~ weight", auto).fit(), sigma=4.0).aic_fixed, 2)
    18.84
    """
    check_is_plain(results)
    original = results.model
    design, given_as = design_of_fit(results, caller_namespace())
    family = family_of(original)
    if family is not None and sigma is not None:
        raise ValueError(
            "sigma is for least squares. A GLM has no fixed-sigma criteria: "
            "leave it out."
        )
    model = make_model(design, family, noise_level(sigma), given_as)
    if isinstance(original, DesignedModel):
        model.dispersion = original.dispersion
        model.is_used = original.is_used
        model.choice = original.choice
        if sigma is None:
            model.sigma = original.sigma
    else:
        model.is_used = compat.used_rows(original)
    if flaw := flaw_of(results, model):
        warn(f"{flaw} This is a new, accurate fit.")
        return model.fit(**compat.fit_options(results))
    return model.adopt(compat.estimates_of(results))


def family_of(model: Model) -> Family | None:
    """Return the family of a GLM, and None for least squares."""
    if isinstance(model, DesignedModel):
        return model.distribution
    return resolve_family(model.family) if isinstance(model, GLM) else None


def flaw_of(
    results: Results, model: linear.OLS | linear.WLS | our_glm.GLM
) -> str | None:
    """Say why a fit is not the one that ``model``, on the same data, would find."""
    rank = model.reduction.rank
    stock_rank = round(results.nobs - results.df_resid)
    if len(model.endog) < results.nobs:
        return "statsmodels counts rows of weight 0 as observations."
    if rank != stock_rank:
        return (
            f"statsmodels found rank {stock_rank} where the design has rank {rank}, "
            "because its columns differ widely in scale."
        )
    if isinstance(results.model, DesignedModel):
        return None
    if not is_same_matrix(model.exog, results.model.exog):
        return "The formula engine put the columns in another order than patsy does."
    params = np.asarray(results.params)
    if model.distribution is not None and not model.is_maximum(params):
        return (
            "statsmodels stopped short of the maximum likelihood, or at means that "
            "are not valid."
        )
    return None


def is_plain(results: Results) -> bool:
    """Whether this is an OLS, WLS or GLM fit whose coefficients were all free."""
    bare = compat.unwrapped(results)
    if not isinstance(bare, RegressionResults | GLMResults):
        return False
    if compat.has_constraints(bare) or compat.is_regularized(bare):
        return False
    # Any other subclass, such as GEE or GLMGam, fits something else.
    return type(bare.model) in (OLS, WLS, GLM) or isinstance(bare.model, DesignedModel)


def check_is_plain(results: Results) -> None:
    bare = compat.unwrapped(results)
    check_is_not_regularized(bare)
    if compat.has_constraints(bare):
        raise ValueError(
            "This fit has constraints on its coefficients, which its formula does not "
            "show. Write them into the formula, or pass the fit to ms.compare."
        )
    if not is_plain(bare):
        kind = type(getattr(bare, "model", bare)).__name__
        raise TypeError(
            f"Expected the result of .fit() on an OLS, WLS or GLM model, not {kind}."
        )


def check_is_not_regularized(bare: Results) -> None:
    name = type(bare).__name__
    if compat.is_regularized(bare) or name.startswith(("Regularized", "L1")):
        raise ValueError(
            "This fit came from fit_regularized, so its likelihood and its degrees of "
            "freedom are not those of its formula. Fit the terms that it kept with "
            ".fit()."
        )


def design_of_fit(
    results: Results, namespace: Mapping[str, object]
) -> tuple[Design, GivenAs]:
    """Return a fit's design, and the form in which its model was given."""
    bare = compat.unwrapped(results)
    model = bare.model
    if model.endog is None:
        raise ValueError(
            "This fit's data were removed. Use a fit that still has its data."
        )
    if np.any(getattr(model, "freq_weights", 1) != 1):
        raise ValueError(
            "freq_weights are not supported. Repeat the rows, or use var_weights."
        )
    if isinstance(bare, ExtendedResults) and model.design is not None:
        return model.design, how_given(model)
    # Any other fit predicts by its own coefficients, so it needs its own order.
    can_refit = is_plain(bare) and not isinstance(compat.scale_option(model), float)
    spec = compat.get_spec(model)
    design = design_of_formula(model, spec, namespace, any_order=can_refit)
    if design is not None:
        return design, "formula"
    if hasattr(model, "formula") and is_plain(bare):
        warn(
            "This fit's formula no longer gives its design matrix (has its frame "
            "changed?), so predict will need that matrix's columns. Fit it with ms.ols "
            "or ms.glm instead."
        )
    return design_of_arrays(model), how_given(model)


def make_model(
    design: Design, family: Family | None, sigma: float | None, given_as: GivenAs
) -> linear.OLS | linear.WLS | our_glm.GLM:
    if family is None:
        return least_squares(design, sigma, given_as)
    return generalized(design, family, given_as)


def noise_level(sigma: Sigma | None) -> float | None:
    """Read ``sigma`` from a number or from a fitted least-squares model."""
    if sigma is None:
        return None
    fit = compat.unwrapped(sigma)
    if isinstance(fit, RegressionResults):
        if fit.df_resid <= 0:
            raise ValueError(
                "The model given as sigma has no residual degrees of freedom. "
                "Use a smaller one."
            )
        return float(np.sqrt(fit.mse_resid))
    check_positive("sigma", sigma)
    return float(sigma)


@saving.loader("fit")
def _load(state: saving.State) -> Results:
    design = Design.from_state(state["design"])
    family = unpack_family(state["family"])
    remains = state["remains"]  # only a fit whose data were removed has these
    model = make_model(design, family, state["sigma"], given_as=state["source"])
    model.dispersion = state["dispersion"]
    model.is_used = state["is_used"]
    if remains:
        model.reduction = Reduction(*remains["reduction"])
    results = model.adopt(state["estimates"])
    if remains:
        statistics = remains["attributes"] | remains["summaries"]
        compat.set_statistics(compat.unwrapped(results), statistics)
        results.remove_data()
    model.choice = Choice.from_state(state["choice"], results)
    return results if state["is_wrapped"] else compat.unwrapped(results)
