"""Choose the fitter that suits a sample's family."""

from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.families import LEAST_SQUARES, check_response
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.least_squares import LeastSquares


def make_fitter(sample: Sample, design: Design | None = None) -> Fitter:
    """Return the sample's fitter, on another design of its rows if one is given."""
    check_response(sample.design, sample.family or LEAST_SQUARES)
    if design is not None:
        sample = sample.with_design(design)
    return LeastSquares(sample) if sample.is_least_squares else Generalized(sample)
