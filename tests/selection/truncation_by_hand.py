"""Selective inference by brute force: a fine grid, plain least squares and SciPy."""

from itertools import combinations

import numpy as np
from scipy import optimize

GRID = np.arange(-25, 25, 0.001) + 0.0005


def every_subset(count):
    return [s for size in range(count + 1) for s in combinations(range(count), size)]


def rss_along(x, y, direction, steps):
    """Return the RSS of y + step·direction on x, for each step."""
    both = np.column_stack([y, direction])
    first, second = (both - x @ np.linalg.lstsq(x, both, rcond=None)[0]).T
    return first @ first + 2 * steps * (first @ second) + steps**2 * (second @ second)


def is_chosen_along(matrices, chosen, y, direction, steps, score):
    """``score`` takes an RSS and a number of columns."""

    def scores(x):
        return score(rss_along(x, y, direction, steps), x.shape[1])

    own = scores(matrices[chosen])
    return np.logical_and.reduce([own <= scores(x) for x in matrices])


def by_hand(matrices, chosen, y, column, sigma, score, df=np.inf, level=0.95):
    """Return the p-value and the limits of one coefficient of the chosen matrix."""
    eta = np.linalg.pinv(matrices[chosen])[column]
    error = sigma * np.linalg.norm(eta)
    observed = eta @ y / error
    direction = eta * error / (eta @ eta)
    is_in = is_chosen_along(matrices, chosen, y, direction, GRID, score)
    p_value, lower, upper = figures(observed, is_in, df, level)
    return p_value, error * lower, error * upper


def figures(observed, is_in, df=np.inf, level=0.95):
    """Return a statistic's p-value and limits, given the steps that choose the same."""
    values = observed + GRID[is_in]

    def share_above(centre):
        squares = (values - centre) ** 2
        logs = -squares / 2 if df == np.inf else -(df + 1) / 2 * np.log1p(squares / df)
        masses = np.exp(logs - logs.max())
        return masses[values > observed].sum() / masses.sum()

    def centre_with(share):
        ends = observed - 20, observed + 20
        return optimize.brentq(
            lambda centre: share_above(centre) - share, *ends, xtol=1e-4
        )

    p_value = 2 * min(share_above(0), 1 - share_above(0))
    tail = (1 - level) / 2
    return p_value, centre_with(tail), centre_with(1 - tail)
