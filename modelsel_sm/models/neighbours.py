"""k nearest neighbours on a design.

Each row carries the *loads* (w, w·y). A prediction is the ratio of their sums over the
nearest rows: neighbours with w = (1, 3) and y = (2, 6) give (2 + 18)/(1 + 3) = 5.
"""

from collections.abc import Iterator

import numpy as np

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families.losses import one_hot
from modelsel_sm.kernels.neighbours import Neighbourhoods, Sums
from modelsel_sm.models.predictor import Predictor, class_axis, on_complete_rows
from modelsel_sm.support.arrays import EPS, FloatArray, IntArray
from modelsel_sm.support.progress import Progress
from modelsel_sm.support.threads import thread_count


class Smoother:
    """Weighted means of the response over the nearest rows, for many k at once."""

    def __init__(
        self, design: Design, standardize: bool, n_jobs: int | None = None
    ) -> None:
        self.design = design
        matrix = design.matrix()
        spread = matrix.std(axis=0)
        varies = spread > 64 * EPS * np.abs(matrix).max(axis=0)
        self._scale = varies / np.where(varies & standardize, spread, 1)
        # Distances need no centring, and a mean moved by an outlier would cost digits.
        self.points = matrix * self._scale
        self._weights = np.ones(design.nobs)
        for multiplier in (design.weights, design.trials):
            if multiplier is not None:
                self._weights *= multiplier
        # Running sums keep more digits around the median.
        is_number = design.classes is None and design.trials is None
        self._shift = np.sort(design.y)[design.nobs // 2] if is_number else 0.0
        if class_axis(design):
            responses = one_hot(design.y, *class_axis(design)).T
        else:
            responses = design.y - self._shift
        self._loads = np.vstack([self._weights, self._weights * responses])
        self._near = Neighbourhoods(self.points, self._loads, thread_count(n_jobs))

    def _sums(self, queries: FloatArray, k: IntArray) -> Iterator[Sums]:
        with Progress("neighbours", "rows", len(queries)) as progress:
            for block in self._near.sums(queries, k):
                yield block
                progress.advance(len(block[0]))

    def _means(self, loads: FloatArray) -> FloatArray:
        means = loads[1:] / loads[0]
        if class_axis(self.design):
            return np.moveaxis(means, 0, -1)
        return means[0] + self._shift

    def predict(self, rows: Rows, k: IntArray) -> FloatArray:
        shape = (len(k), *class_axis(self.design))

        def predict(matrix: FloatArray) -> FloatArray:
            predictions = np.empty((len(matrix), *shape))
            for positions, sums, _ in self._sums(matrix * self._scale, k):
                predictions[positions] = self._means(sums[1:])
            return predictions

        return on_complete_rows(self.design.matrix(rows), shape, predict)

    def fitted(self, k: IntArray) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """Yield positions of training rows, their fitted values and their leverages."""
        for positions, sums, shares in self._sums(self.points, k):
            leverages = shares * self._weights[positions, None] / sums[1]
            yield positions, self._means(sums[1:]), leverages

    def left_out(self, k: IntArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Predict each training row from the others, any duplicate of it included."""
        wider = np.minimum(k + 1, self.design.nobs)
        for positions, sums, shares in self._sums(self.points, wider):
            own = shares * self._loads[:, positions, None]
            yield positions, self._means(sums[1:] - own)


class KNNModel(Predictor):
    """A fitted k-nearest-neighbour regression or classifier.

    Attributes
    ----------
    k : int
    classes : tuple or None

    Examples
    --------
    >>> model = ms.select("mpg ~ weight + year", auto, ms.KNN(k=[10])).best()
    >>> model, model.predict(auto.head(2)).round(2).tolist()
    (KNNModel('mpg ~ weight + year', k=10), [16.1, 15.9])
    """

    def __init__(self, design: Design, k: int, standardize: bool) -> None:
        super().__init__(design)
        self.k = k
        self._standardize = standardize
        self._smoother = Smoother(design, standardize)

    def _predict(self, rows: Rows) -> FloatArray:
        return self._smoother.predict(rows, np.array([self.k]))[:, 0]

    def __repr__(self) -> str:
        return f"KNNModel({self._design.inputs_text()!r}, k={self.k})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "knn", design=self._design.state(), k=self.k, standardize=self._standardize
        )


@saving.loader("knn")
def _load(state: saving.State) -> KNNModel:
    design = Design.from_state(state["design"])
    return KNNModel(design, state["k"], state["standardize"])
