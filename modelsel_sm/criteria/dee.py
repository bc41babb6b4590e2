"""The direct eigenvalue estimator, which learns from unlabelled inputs."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from modelsel_sm.core.abilities import Leverages, NestedBasis
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.sample import DataLike
from modelsel_sm.data.rows import Rows
from modelsel_sm.kernels import qr, risk
from modelsel_sm.kernels.smoothness import smooth_weights
from modelsel_sm.support.arrays import FloatArray, row_blocks

_TEMPERING = 0.3
"""Flatter weights than a likelihood's did better in simulation."""


@dataclass(frozen=True)
class DEE(Criterion):
    """``"dee"``: R(1 − d/n)⁻¹(1 + tr(Ĉ⁻¹C)/n), after Chapelle et al. (2002).

    Ĉ and C are the basis' mean Gram matrices on the training rows and on unlabelled
    ones. So it charges a model for swinging where there are inputs but no training
    rows.

    For ``Polynomial`` and ``Trigonometric``, ``average("dee")`` takes the weights that
    come closest, on the unlabelled inputs, to the posterior mean under priors for
    smooth functions. For other structures its weights are proportional to
    dee^(−0.15 n).

    Parameters
    ----------
    unlabelled : DataFrame, optional
        Inputs like those to be predicted. They need no response. A simulation draws its
        own.
    name : str

    Examples
    --------
    >>> few = auto.sample(30, random_state=1)
    >>> sel = ms.select(
    ...     "mpg ~ weight", few, ms.Polynomial(), criteria=ms.DEE(unlabelled=auto)
    ... )
    >>> len(sel.average("dee").predict(few))
    30
    """

    unlabelled: DataLike | None = field(default=None, compare=False, repr=False)
    _: KW_ONLY
    name: str = "dee"

    needs = ("leverage", "regression")
    units = "risk"

    @property
    def wants_unlabelled(self) -> bool:
        return self.unlabelled is None

    def _rows(self, path: Leverages) -> Rows:
        if self.unlabelled is None:
            if path.sample.unlabelled is None:
                raise ValueError(
                    f"{self.name} needs inputs without a response. "
                    "Use criteria=[ms.DEE(unlabelled=frame)]."
                )
            return path.sample.unlabelled
        rows = path.read(self.unlabelled, "unlabelled").complete()
        if not len(rows):
            raise ValueError("unlabelled has no complete rows.")
        return rows

    def _trace(self, path: Leverages) -> FloatArray:
        """Return tr(Ĉ⁻¹C), which is n times the unlabelled rows' mean leverage."""
        rows = self._rows(path)
        weights = path.sample.weights
        blocks = row_blocks(len(rows), len(path), at_least=1024)
        sums = [path.leverage(rows.take(block)).sum(axis=0) for block in blocks]
        mean_leverage = np.sum(sums, axis=0) / len(rows)
        return mean_leverage * (path.nobs if weights is None else weights.sum())

    def score(self, path: Leverages) -> Scores:
        return Scores(
            risk.dee(path.empirical_risk, path.complexity, path.nobs, self._trace(path))
        )

    def log_weights(self, path: Leverages, values: FloatArray) -> FloatArray:
        if not isinstance(path, NestedBasis):
            return -_TEMPERING * path.nobs / 2 * np.log(values)
        rows = self._rows(path)
        weights = path.sample.weights
        count = int(np.isfinite(values).sum())
        ranks = path.complexity[:count].astype(int)
        width = ranks[-1]
        scale = 1 if weights is None else weights.mean() ** 0.5
        blocks = (
            scale * path.basis(rows.take(block))[:, :width]
            for block in row_blocks(len(rows), width)
        )
        # The training inputs count too, so that a few unlabelled rows cannot leave a
        # direction unseen.
        triangles = np.vstack([np.eye(width), *map(qr.upper, blocks)])
        metric = qr.upper(triangles) / np.sqrt(len(rows) + path.nobs)
        rss = path.empirical_risk[count - 1] * path.nobs
        log_weights = np.full(len(path), -np.inf)
        with np.errstate(divide="ignore"):
            shares = smooth_weights(metric, path.effects[:width], ranks, rss, path.nobs)
            log_weights[:count] = np.log(shares)
        return log_weights
