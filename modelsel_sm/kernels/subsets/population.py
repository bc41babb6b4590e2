"""A few subsets that stand for all, and the error of sums over them.

Keep each subset with some chance, and count it 1/chance times: any sum over those kept
is then right on average (Horvitz and Thompson). Priority sampling makes that chance
proportional to a subset's size, up to 1. To keep two of these:

    size               8     1     1     2
    a uniform u        0.5   0.1   0.8   0.5
    priority, size/u   16    10    1.25  4       the third priority, 4, is the bar
    chance, size/bar   1     1/4

Each sum is also taken on independent *islands*, whose mean is the estimate, and whose
differences show its error.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks

ISLANDS = 32


class Population(NamedTuple):
    members: BoolArray
    """Distinct subsets."""
    log_counts: FloatArray
    """How many subsets each stands for."""
    spread: FloatArray
    """For each subset and island, a factor on that count. Each row's mean is 1."""
    resolution: float
    """The share of the weight that could well have gone unseen."""

    def with_certain(self, members: BoolArray) -> "Population":
        """Put some distinct subsets first, and count each exactly once.

        They must have been chosen without a look at this population.
        """
        is_other = places_in(members, self.members) < 0
        return Population(
            np.vstack([members, self.members[is_other]]),
            np.concatenate([np.zeros(len(members)), self.log_counts[is_other]]),
            np.vstack([np.ones((len(members), ISLANDS)), self.spread[is_other]]),
            self.resolution,
        )


def keys_of(members: BoolArray) -> np.ndarray:
    """Return one sortable value for each subset."""
    packed = np.packbits(members, axis=1)
    if packed.shape[1] <= 8:  # numbers sort far faster than strings of bytes
        padded = np.zeros((len(packed), 8), dtype=np.uint8)
        padded[:, : packed.shape[1]] = packed
        return padded.view("<u8").ravel()
    return np.ascontiguousarray(packed).view(f"S{packed.shape[1]}").ravel()


def places_in(table: BoolArray, members: BoolArray) -> IntArray:
    """Find each subset's row in a table of some, or give -1."""
    known = keys_of(table)
    wanted = keys_of(members)
    order = np.argsort(known)
    places = order[np.searchsorted(known[order], wanted).clip(max=len(order) - 1)]
    return np.where(known[places] == wanted, places, -1)


def normalised(log_weights: FloatArray) -> FloatArray:
    """Return weights that sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def priority_sample(
    sizes: FloatArray, count: int, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Pick up to ``count`` places. Return them, and the chance that each had."""
    priorities = sizes / (1 - rng.random(len(sizes)))
    bar = np.partition(priorities, -count - 1)[-count - 1] if count < len(sizes) else 0
    places = np.flatnonzero(priorities > bar)
    return places, sizes[places] / np.maximum(sizes[places], bar)


def spread_of(chances: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Deal sampled subsets to islands, so that these differ as new samples would.

    A subset adds (1 − chance) times its squared part to the variance of a sum. So
    √(1 − chance) of it goes to one island, and all the islands share the rest.
    """
    doubt = np.sqrt(1 - chances)
    spread = np.repeat(1 - doubt[:, None], ISLANDS, axis=1)
    homes = rng.integers(ISLANDS, size=len(chances))
    spread[np.arange(len(chances)), homes] += ISLANDS * doubt
    return spread


class Shares(NamedTuple):
    """A total weight and each term's share of it, with standard errors."""

    total: float
    total_error: float
    """Relative to the total."""
    inclusion: FloatArray
    inclusion_error: FloatArray


def shares_of(population: Population, mass: FloatArray, luck: float) -> Shares:
    """Add up the weight that each subset stands for on each island.

    ``luck`` is the most weight that any one real fit brought by chance.
    """
    members = population.members
    totals = mass.sum(axis=0)
    blocks = row_blocks(*members.shape)
    with_term = sum(mass[block].T @ members[block].astype(float) for block in blocks)
    total = totals.sum()
    inclusion = np.sum(with_term, axis=0) / total

    # The jackknife leaves out each island in turn, so one that holds most of the
    # weight makes the error large.
    others = np.maximum(total - totals, 1e-12 * total)
    left_out = (inclusion * total - with_term) / others[:, None]
    error = np.sqrt((ISLANDS - 1) * left_out.clip(0, 1).var(axis=0))
    total_error = np.sqrt((ISLANDS - 1) * np.log(others).var())
    # The islands cannot disagree about a kind of subset that none has met.
    unseen = max(luck * ISLANDS / total, population.resolution)
    return Shares(
        total / ISLANDS,
        np.hypot(total_error, unseen),
        inclusion,
        np.hypot(error, unseen),
    )
