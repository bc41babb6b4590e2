"""k nearest neighbours on a design."""

from collections.abc import Iterator

import numpy as np

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families.losses import one_hot
from modelsel_sm.kernels.neighbours import Neighbourhoods
from modelsel_sm.models.predictor import Predictor, class_axis, on_complete_rows
from modelsel_sm.support.arrays import EPS, FloatArray, IntArray
from modelsel_sm.support.threads import thread_count


class Smoother:
    """Weighted means of the response over the nearest rows, for any number of k at once."""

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
        weights = (
            np.ones(design.nobs) if v is None else v
            for v in (design.weights, design.trials)
        )
        self._weights = np.multiply(*weights)
        # Running sums keep more digits around the median.
        is_number = design.classes is None and design.trials is None
        self._shift = np.sort(design.y)[design.nobs // 2] if is_number else 0.0
        responses = (
            one_hot(design.y, *class_axis(design)).T
            if class_axis(design)
            else design.y - self._shift
        )
        self._loads = np.vstack([self._weights, self._weights * responses])
        self._near = Neighbourhoods(self.points, self._loads, thread_count(n_jobs))

    def _means(self, loads: FloatArray) -> FloatArray:
        means = loads[1:] / loads[0]
        return (
            np.moveaxis(means, 0, -1)
            if class_axis(self.design)
            else means[0] + self._shift
        )

    def predict(self, rows: Rows, k: IntArray) -> FloatArray:
        shape = (len(k), *class_axis(self.design))

        def predict(matrix: FloatArray) -> FloatArray:
            predictions = np.empty((len(matrix), *shape))
            for positions, sums, _ in self._near.sums(matrix * self._scale, k):
                predictions[positions] = self._means(sums[1:])
            return predictions

        return on_complete_rows(self.design.matrix(rows), shape, predict)

    def fitted(self, k: IntArray) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """Yield positions of training rows, their fitted values, and their own weight in those."""
        for positions, sums, shares in self._near.sums(self.points, k):
            yield (
                positions,
                self._means(sums[1:]),
                shares * self._weights[positions, None] / sums[1],
            )

    def left_out(self, k: IntArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield predictions for training rows from the others. A twin of the row stays in."""
        wider = np.minimum(k + 1, self.design.nobs)
        for positions, sums, shares in self._near.sums(self.points, wider):
            yield (
                positions,
                self._means(sums[1:] - shares * self._loads[:, positions, None]),
            )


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
        self.k, self._standardize, self._smoother = (
            k,
            standardize,
            Smoother(design, standardize),
        )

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
    return KNNModel(
        Design.from_state(state["design"]), state["k"], state["standardize"]
    )
