"""Any estimators with scikit-learn's interface."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Saved
from modelsel_sm.core.description import Columns, Description
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.data.rows import Rows
from modelsel_sm.models.estimator import (
    EstimatorModel,
    fit_estimator,
    is_classifier,
    predict_estimator,
)
from modelsel_sm.models.estimator_parts import Estimator
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_positive, listing, suggestion
from modelsel_sm.support.progress import tracked


@dataclass(frozen=True)
class Estimators(Structure):
    """Named estimators with ``fit`` and ``predict``, such as trees and SVMs.

    Each gets the formula's columns as an array, unscaled, with no intercept and an
    indicator for every level. One that picks columns by name gets them as a DataFrame.
    Copies are fitted, and a ``random_state`` left as None is seeded from ``rng``.

    Parameters
    ----------
    estimators : dict
    vc_dim : dict, optional
        VC dimensions by name, such as those from :func:`modelsel_sm.vc.measure`. With
        one for every estimator, ``vc_bound`` works.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> trees = ms.Estimators(
    ...     {f"depth {d}": DecisionTreeRegressor(max_depth=d) for d in (1, 5)}
    ... )
    >>> ms.select("mpg ~ weight + year", auto, trees).choices.candidate[0]
    'depth 5'
    """

    # Any hashable name will do, but Mapping[Hashable, ...] would refuse dict[str, ...].
    estimators: Mapping[Any, Estimator]
    vc_dim: Mapping[Any, float] = field(default_factory=dict)

    wants_blas_threads = True

    def __post_init__(self) -> None:
        if not isinstance(self.estimators, Mapping) or not self.estimators:
            raise TypeError(
                "Estimators takes a dict of names and estimators, as in {'tree': tree}."
            )
        for name, estimator in self.estimators.items():
            if not _is_estimator(estimator):
                raise TypeError(
                    f"The estimator {name!r} must be an object with fit and predict, "
                    f"not {estimator!r}."
                )
        object.__setattr__(self, "estimators", dict(self.estimators))
        vc_dim = {name: float(dimension) for name, dimension in self.vc_dim.items()}
        object.__setattr__(self, "vc_dim", vc_dim)
        self._check_vc_dim()

    def _check_vc_dim(self) -> None:
        for name, dimension in self.vc_dim.items():
            # The cap lets an infinite dimension through.
            check_positive(f"vc_dim[{name!r}]", min(dimension, 1e300))
            if name not in self.estimators:
                known = list(map(str, self.estimators))
                raise ValueError(
                    f"vc_dim names {name!r}, which is not an estimator. "
                    f"{suggestion(str(name), known)}"
                )

    @property
    def classifies(self) -> bool:
        """Whether a response of numbers is meant as classes."""
        return any(map(is_classifier, self.estimators.values()))

    def fit(self, sample: Sample) -> Path:
        return self._path(sample, None)

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return self._path(sample, state["fitted"])

    def _path(self, sample: Sample, fitted: list[Estimator] | None) -> Path:
        design = sample.design
        if design.trials is not None:
            raise ValueError(
                "Estimators need one class in each row, "
                "not counts of successes and failures."
            )
        inputs = sample.with_design(design.as_inputs("Estimators"))
        return EstimatorPath(self, inputs, fitted)


def _is_estimator(candidate: object) -> bool:
    """Whether this is an instance, not a class, with ``fit`` and ``predict``."""
    # A stack hides its predict until it is fitted, but its class has one.
    can_predict = hasattr(candidate, "predict") or hasattr(type(candidate), "predict")
    return not isinstance(candidate, type) and hasattr(candidate, "fit") and can_predict


class EstimatorPath(Path, Saved):
    """A fitted copy of each estimator, in order of VC dimension if all have one."""

    name = "Estimators"

    def __init__(
        self, options: Estimators, sample: Sample, fitted: list[Estimator] | None
    ) -> None:
        names = list(options.estimators)
        if len(options.vc_dim) == len(names):
            names.sort(key=options.vc_dim.__getitem__)
        vc_dim = [options.vc_dim.get(name, np.nan) for name in names]
        super().__init__(sample, names, vc_dim=vc_dim)
        self._options = options
        if fitted is None:
            matrix = sample.design.matrix()
            seed = int(sample.rng().integers(2**31))
            fitted = []
            for name in tracked(names, "Estimators", "fits", len(names)):
                estimator = options.estimators[name]
                fitted.append(fit_estimator(estimator, sample.design, matrix, seed))
        self._fitted = fitted
        self._check_methods()

    def state(self) -> saving.State:
        return {"fitted": self._fitted}

    def _check_methods(self) -> None:
        """Ask the fitted copies: a stack or a search knows only then what it has."""

        def lacking(method: str) -> list[Hashable]:
            fits = zip(self.keys, self._fitted, strict=True)
            return [name for name, fit in fits if not hasattr(fit, method)]

        if names := lacking("predict"):
            raise TypeError(
                f"{listing(names)} cannot predict once fitted. End a pipeline with a "
                "model, and leave refit on in a search."
            )
        loss = self.sample.loss
        has_classes = self.sample.design.classes is not None
        needs_probabilities = has_classes and loss.needs_probabilities
        if needs_probabilities and (names := lacking("predict_proba")):
            raise ValueError(
                f"loss={loss.name!r} needs probabilities, which {listing(names)} "
                "cannot give. Use loss='zero_one', or an estimator with predict_proba."
            )

    def predict(self, rows: Rows) -> FloatArray:
        return self._predicted(rows, votes=self.sample.loss.is_error_rate)

    def predict_means(self, rows: Rows) -> FloatArray:
        return self._predicted(rows, votes=False)

    def _predicted(self, rows: Rows, *, votes: bool) -> FloatArray:
        design = self.sample.design
        matrix = design.matrix(rows)
        predictions = [
            predict_estimator(estimator, design, matrix, votes)
            for estimator in self._fitted
        ]
        return np.stack(predictions, axis=1)

    def on(self, sample: Sample) -> Path:
        return EstimatorPath(self._options, sample, None)

    def model(self, key: Hashable) -> EstimatorModel:
        return EstimatorModel(self.sample.design, self._fitted[self.keys.index(key)])

    def describe(self) -> "_EstimatorDescription":
        return _EstimatorDescription(self)


class _EstimatorDescription(Description[EstimatorPath]):
    def columns(self) -> Columns:
        return {"formula": [self.path.sample.design.inputs_text()] * len(self.path)}
