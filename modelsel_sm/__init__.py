"""How complex a model can your data support? Model selection for statsmodels.

Start with :func:`select`, or with :func:`ols` for a single model.
"""

from modelsel_sm import paper, vc
from modelsel_sm.bases.harmonics import trig
from modelsel_sm.bases.polynomials import poly
from modelsel_sm.core import abilities
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.description import Advice, Description
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.criteria.analytic import FPE, GCV, AICFixed, BICFixed, Cp, VCBound
from modelsel_sm.criteria.bootstrap import Bootstrap, CovariancePenalty
from modelsel_sm.criteria.dee import DEE
from modelsel_sm.criteria.likelihood import AIC, BIC, EBIC, MDL, AICc, Evidence
from modelsel_sm.criteria.resampling import CrossValidation, Holdout, LeaveOneOut
from modelsel_sm.criteria.robust import RobustBIC, RobustBICFixed, RobustEBIC
from modelsel_sm.models.api import extend, glm, ols
from modelsel_sm.models.estimator import EstimatorModel
from modelsel_sm.models.generalized import GLMResults
from modelsel_sm.models.kernel import KernelModel
from modelsel_sm.models.lasso import LassoModel
from modelsel_sm.models.linear import LeastSquaresResults
from modelsel_sm.models.neighbours import KNNModel
from modelsel_sm.models.penalised import ModelSummary
from modelsel_sm.models.prediction import Prediction
from modelsel_sm.models.ridge import RidgeModel
from modelsel_sm.models.spline import SplineModel
from modelsel_sm.paths.formula import AsWritten
from modelsel_sm.selection.averages import Average
from modelsel_sm.selection.compare import compare
from modelsel_sm.selection.result import Selection
from modelsel_sm.selection.select import select
from modelsel_sm.selection.stability import Stability
from modelsel_sm.selection.summary import Summary
from modelsel_sm.structures.best_subset import BestSubset
from modelsel_sm.structures.estimators import Estimators
from modelsel_sm.structures.kernel import Kernel
from modelsel_sm.structures.knn import KNN
from modelsel_sm.structures.lasso import Lasso
from modelsel_sm.structures.polynomial import Polynomial
from modelsel_sm.structures.ridge import Ridge
from modelsel_sm.structures.spline import Spline
from modelsel_sm.structures.stepwise import Stepwise
from modelsel_sm.structures.trigonometric import Trigonometric
from modelsel_sm.studies.assessed import Assessment
from modelsel_sm.studies.assessment import assess, learning_curve
from modelsel_sm.studies.decomposition import bias_variance
from modelsel_sm.studies.problem import Problem
from modelsel_sm.studies.results import BiasVariance, LearningCurve, Study
from modelsel_sm.studies.simulation import simulate

__version__ = "0.2.0"

__all__ = [
    "AIC",
    "BIC",
    "DEE",
    "EBIC",
    "FPE",
    "GCV",
    "KNN",
    "MDL",
    "AICFixed",
    "AICc",
    "Advice",
    "AsWritten",
    "Assessment",
    "Average",
    "BICFixed",
    "BestSubset",
    "BiasVariance",
    "Bootstrap",
    "CovariancePenalty",
    "Cp",
    "Criterion",
    "CrossValidation",
    "Description",
    "EstimatorModel",
    "Estimators",
    "Evidence",
    "GLMResults",
    "Holdout",
    "KNNModel",
    "Kernel",
    "KernelModel",
    "Lasso",
    "LassoModel",
    "LearningCurve",
    "LeastSquaresResults",
    "LeaveOneOut",
    "ModelSummary",
    "Noise",
    "Path",
    "Polynomial",
    "Prediction",
    "Problem",
    "Ridge",
    "RidgeModel",
    "RobustBIC",
    "RobustBICFixed",
    "RobustEBIC",
    "Sample",
    "Scores",
    "Selection",
    "Spline",
    "SplineModel",
    "Stability",
    "Stepwise",
    "Structure",
    "Study",
    "Summary",
    "Trigonometric",
    "VCBound",
    "abilities",
    "assess",
    "bias_variance",
    "compare",
    "extend",
    "glm",
    "learning_curve",
    "ols",
    "paper",
    "poly",
    "select",
    "simulate",
    "trig",
    "vc",
]
