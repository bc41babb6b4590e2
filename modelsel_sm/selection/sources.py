"""Where an average finds its models' coefficients, for each kind of candidate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import Coefficients, Covariances, Likelihood, Residuals
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.estimates import Estimates, NotAveragedError, Widening, root_of
from modelsel_sm.design.design import Design
from modelsel_sm.families.links import Link, named_link
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.estimates import estimates_of, is_undetermined
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.models import compat, foreign
from modelsel_sm.models.api import family_of
from modelsel_sm.paths.combined import Combined
from modelsel_sm.paths.foreign import ForeignFit, ForeignGLM
from modelsel_sm.paths.formula import FormulaPath
from modelsel_sm.paths.linear import LinearPath
from modelsel_sm.paths.parts import parts_of
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.progress import tracked

_LOG_LINEAR = ("NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")


class Source(NamedTuple):
    """Weighted models whose coefficients are those of one design's columns."""

    label: str
    """One of the models, for messages."""
    names: Sequence[str]
    design: Design | None
    """None if the names are all that is known of the columns."""
    link: Link | str
    """Or the kind of model, if its mean does not follow from one linear predictor."""
    estimates: Callable[[Widening], Iterable[Estimates]]

    def inflated(self, factor: float) -> "Source":
        """Multiply every model's covariance."""

        def estimates(widening: Widening) -> Iterable[Estimates]:
            return self.estimates(lambda df: factor * widening(df))

        return self._replace(estimates=estimates)


def unallowed_overdispersion(path: Candidates) -> float:
    """Return the overdispersion, unless the models' own covariances allow for it."""
    for part in parts_of(path):
        is_robust = isinstance(part, FormulaPath) and part.has_own_covariance
        if isinstance(part, ForeignGLM):
            is_robust = part.results.cov_type != "nonrobust"
        if is_robust or part.sample.fitted_family.estimates_dispersion:
            return 1.0
    return path.overdispersion if isinstance(path, Residuals) else 1.0


def listed_sources(path: Candidates, weights: FloatArray) -> list[Source]:
    """Return the sources of the table's rows that have any weight."""
    parts = [(path, weights)]
    if isinstance(path, Combined):
        pairs = zip(path.parts, path.places, strict=True)
        parts = [(part, weights[places]) for part, places in pairs]
    return [
        source
        for part, own in parts
        if own.any()
        for source in _sources_of(part, own, path)
    ]


def _sources_of(
    part: Candidates, weights: FloatArray, whole: Candidates
) -> list[Source]:
    places = np.flatnonzero(weights).tolist()
    if isinstance(part, ForeignFit):
        return [_foreign(part, weights[0])]
    if isinstance(part, LinearPath):
        is_quasi = whole.sample.fitted_family.is_quasi
        owner = whole if is_quasi and isinstance(whole, Likelihood) else part
        return _linear(part, weights, owner.quasi_dispersion)
    if isinstance(part, Coefficients):
        return [_named(part, place, weights[place]) for place in places]
    raise NotAveragedError(
        f"{part.name} has no coefficients to average. Use this average's predict, or "
        "select with a structure such as BestSubset."
    )


def _linear(path: LinearPath, weights: FloatArray, dispersion: float) -> list[Source]:
    def each(
        fitter: Fitter, column_sets: dict[int, IntArray], widening: Widening
    ) -> Iterator[Estimates]:
        for place in tracked(column_sets, "Averaging", "models", len(column_sets)):
            columns = column_sets[place]
            found = estimates_of(fitter, columns, weights[place], dispersion, widening)
            if isinstance(path, FormulaPath) and path.has_own_covariance:
                found = _with_own_covariance(found, path, widening)
            yield found

    def source(fitter: Fitter, column_sets: dict[int, IntArray]) -> Source:
        label = path.labels[max(column_sets, key=weights.__getitem__)]
        design = fitter.design
        estimates = partial(each, fitter, column_sets)
        return Source(
            label, design.layout.labels, design, fitter.family.link, estimates
        )

    places = np.flatnonzero(weights).tolist()
    if not path.fitter.design.indicators:
        return [source(path.fitter, {i: path.column_sets[i] for i in places})]
    # The search used a column for every level, but each formula codes its factors.
    fitters = {i: make_fitter(path.sample, path.design_of(i)) for i in places}
    return [source(own, {i: own.everything}) for i, own in fitters.items()]


def _with_own_covariance(
    estimates: Estimates, path: FormulaPath, widening: Widening
) -> Estimates:
    """Keep the covariance that the user fitted a model with, such as a robust one."""
    model = path.model(path.keys[0])
    is_kept = path.fitter.factorise(estimates.columns).is_kept
    covariance = np.where(np.outer(is_kept, is_kept), model.cov_params(), 0)
    # With clusters, statsmodels counts those in place of the rows.
    df = np.array([float(compat.inference_df(model))])
    return estimates._replace(basis=root_of(covariance * widening(df)), df=df)


def _named(path: Coefficients, place: int, weight: float) -> Source:
    """A penalised fit, or a user's own. A coefficient of 0 counts as absent."""
    names, params = path.params(place)
    root = None
    if isinstance(path, Covariances):
        root = root_of(np.asarray(path.cov_params(place), dtype=float))
    df = np.nan_to_num(path.nobs - path.complexity[place], nan=np.inf)
    estimates = _single(weight, params, root, df)
    estimates = estimates._replace(presence=(estimates.params != 0).astype(float))
    design = path.sample.design
    is_known = list(names) == design.layout.labels
    return Source(
        path.labels[place],
        names,
        design if is_known else None,
        path.sample.fitted_family.link,
        partial(_widened, estimates),
    )


def _foreign(fit: ForeignFit, weight: float) -> Source:
    """Take the coefficients of the formula's columns, and none such as an alpha."""
    design = fit.sample.design
    names, params = fit.params(0)
    spellings = zip(design.layout.names, design.layout.labels, strict=True)
    wanted = [name if name in names else label for name, label in spellings]
    if not wanted or not set(wanted) <= set(names) or len(set(names)) < len(names):
        raise NotAveragedError(
            f"The {fit.facts.description} fit {fit.labels[0]!r} has no single "
            "coefficient for each of its columns, so there are none to average. Take "
            "each fit's own, with sel.model(label)."
        )
    places = pd.Index(names).get_indexer(wanted)
    link = _link_of(fit)
    covariance = np.full((len(names), len(names)), np.nan)
    if compat.unwrapped(fit.results).normalized_cov_params is not None:
        covariance = np.asarray(fit.cov_params(0), dtype=float)
    is_mixed = foreign.is_a(fit.results.model, "MixedLM")
    has_df = isinstance(link, Link) and not is_mixed
    df = fit.nobs - fit.complexity[0] if has_df else np.inf
    root = root_of(covariance[np.ix_(places, places)])
    fitter = make_fitter(fit.sample)
    aliasing = is_undetermined(fitter, fitter.everything)[None].astype(float)
    estimates = _single(weight, params[places], root, df)._replace(aliasing=aliasing)
    widened = partial(_widened, estimates)
    return Source(fit.labels[0], design.layout.labels, design, link, widened)


def _link_of(fit: ForeignFit) -> Link | str:
    model = compat.unwrapped(fit.results).model
    family = foreign.equivalent_family(fit.results) or family_of(model)
    if family is not None:
        return family.link
    if foreign.is_a(model, "RegressionModel", "MixedLM"):
        return named_link("Identity")
    if type(model).__name__ in _LOG_LINEAR:
        return named_link("Log")
    return fit.facts.description


def _single(
    weight: float, params: FloatArray, root: FloatArray | None, df: float
) -> Estimates:
    return Estimates(
        weights=np.array([weight]),
        columns=np.arange(len(params)),
        params=np.asarray(params, dtype=float)[None],
        presence=np.ones((1, len(params))),
        aliasing=np.zeros((1, len(params))),
        basis=root,
        covariances=None,
        df=np.array([df]),
        scale=np.array([np.nan]),
    )


def _widened(estimates: Estimates, widening: Widening) -> list[Estimates]:
    if estimates.basis is None:
        return [estimates]
    return [estimates._replace(basis=estimates.basis * np.sqrt(widening(estimates.df)))]
