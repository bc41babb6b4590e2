"""Choose the engine that suits a fitter."""

from typing import cast

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.least_squares import LeastSquares
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.searching.engine import Engine
from modelsel_sm.searching.generalized import GeneralizedEngine
from modelsel_sm.searching.least_squares import LeastSquaresEngine


def make_engine(terms: Terms, fitter: Fitter) -> Engine[Fitter]:
    if fitter.sample.is_least_squares:
        return LeastSquaresEngine(terms, cast(LeastSquares, fitter))
    return GeneralizedEngine(terms, cast(Generalized, fitter))
