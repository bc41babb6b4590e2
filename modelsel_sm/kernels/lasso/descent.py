"""Minimise a quadratic plus the penalty: sweeps choose groups, and Newton fits them.

A *sweep* gives each group in turn its best coefficients while the others stay. That
soon finds which are 0, but with correlated columns it needs thousands of rounds for the
last digits. Among the groups that are not 0 the objective is smooth, and for the plain
lasso it is quadratic, so one Newton step finishes.

Take two unit columns with correlation 0.9, Xᵀy = (3, 2.9) and alpha = 1. A sweep gives
β₁ = 3 − 1 = 2, and then β₂ = 2.9 − 0.9·2 − 1 = 0.1. Each further sweep would leave 81%
of the error. Newton solves XᵀXβ = (3 − 1, 2.9 − 1) for β = (1.526, 0.526), and the next
sweep changes nothing, which proves that this is the minimum.
"""

import math
from typing import NamedTuple

from modelsel_sm.kernels.lasso.factor import (
    Factor,
    append,
    dot,
    remove,
    solve,
    subtract,
)
from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.support.arrays import FloatArray, IntArray

_NEAR = 0.85
"""A group that last had this share of what it takes to enter is near the fit."""
_MOST_HALVINGS = 12


class Problem(NamedTuple):
    """Minus the quadratic's gradient is ``linear + columns @ residual``."""

    columns: FloatArray
    linear: FloatArray
    bounds: IntArray
    group_of: IntArray
    l1: FloatArray
    l2: FloatArray
    steepness: FloatArray
    """For each group, at least the largest eigenvalue of its columns' products."""


class State(NamedTuple):
    params: FloatArray
    residual: FloatArray
    norms: FloatArray
    """Of each group's coefficients."""
    pulls: FloatArray
    """The length of each group's gradient, when it was last at 0."""
    credit: FloatArray
    """One number: the work of the sweeps since the factor was made."""
    step: FloatArray
    gradient: FloatArray
    packed: FloatArray
    """A step in the factor's order."""
    shift: FloatArray
    """What a step adds to the residual."""


@entry_point
def descend(
    problem: Problem,
    state: State,
    factor: Factor,
    alpha: float,
    tolerance: float,
    most_rounds: int,
) -> bool:
    """Say whether it got every gradient to within ``tolerance`` of what it must be."""
    for group in range(len(state.norms)):
        own = state.params[problem.bounds[group] : problem.bounds[group + 1]]
        state.norms[group] = math.sqrt(dot(own, own, len(own)))

    is_far = False
    for _ in range(most_rounds):
        if not is_far and _is_worth_newton(problem, state, factor):
            is_blocked = True
            while is_blocked:
                _follow_params(problem, state, factor, alpha)
                is_blocked = _newton_step(problem, state, factor, alpha)
        is_settled = _sweep(problem, state, alpha, tolerance, is_far)
        if is_settled and is_far:
            return True
        is_far = is_settled
    return False


@inner
def _sweep(
    problem: Problem, state: State, alpha: float, tolerance: float, is_far: bool
) -> bool:
    """Update the groups in or near the fit, or else the others. Say if none moved."""
    columns, linear, bounds, _, l1, l2, steepness = problem
    params, residual, norms, pulls, credit, step, _, _, _ = state
    nrows = len(residual)
    worst = 0.0
    rounding = 0.0
    for group in range(len(norms)):
        threshold = alpha * l1[group]
        is_out = norms[group] == 0
        if is_far != (is_out and pulls[group] < _NEAR * threshold):
            continue
        squares = 0.0
        for j in range(bounds[group], bounds[group + 1]):
            gradient = linear[j] + dot(columns[j], residual, nrows)
            step[j] = gradient + steepness[group] * params[j]
            squares += step[j] * step[j]
            credit[0] += 2 * nrows
        pull = math.sqrt(squares)
        pulls[group] = pull
        if is_out and pull <= threshold + tolerance:
            continue

        # The soft threshold shortens the whole group, and the ridge divides it.
        curvature = steepness[group] + alpha * l2[group]
        share = (1 - threshold / pull) / curvature if pull > threshold else 0.0
        moved = 0.0
        for j in range(bounds[group], bounds[group + 1]):
            moved = max(moved, curvature * abs(share * step[j] - params[j]))
        worst = max(worst, moved)
        if share == 0 or moved > tolerance / 10:
            for j in range(bounds[group], bounds[group + 1]):
                subtract(residual, share * step[j] - params[j], columns[j], nrows)
                params[j] = share * step[j]
            norms[group] = share * pull
        rounding += 1e-15 * pull
    return worst <= tolerance + rounding


@inner
def _is_worth_newton(problem: Problem, state: State, factor: Factor) -> bool:
    """Decide whether to take Newton steps, and drop a factor that has had its time.

    A ridge or a group bends the penalty, so their factor ages. A new one is made once
    the sweeps have cost as much, which wastes at most half of the work either way.
    """
    count = 0
    is_bent = False
    for group in range(len(state.norms)):
        if state.norms[group] > 0:
            size = problem.bounds[group + 1] - problem.bounds[group]
            count += size
            is_bent |= size > 1 or problem.l2[group] > 0
    if count > len(factor.order):
        return False
    if not is_bent:
        return True
    if state.credit[0] < count * count * (len(state.residual) / 2 + count / 6):
        return factor.size[0] > 0
    for place in range(factor.size[0]):
        factor.is_held[factor.order[place]] = False
    factor.size[0] = 0
    state.credit[0] = 0
    return True


@inner
def _follow_params(
    problem: Problem, state: State, factor: Factor, alpha: float
) -> None:
    """Make the factor hold the columns of just the groups that are not 0."""
    columns, _, bounds, group_of, l1, l2, _ = problem
    params = state.params
    for place in range(factor.size[0] - 1, -1, -1):
        if state.norms[group_of[factor.order[place]]] == 0:
            remove(factor, place)

    for j in range(len(params)):
        group = group_of[j]
        norm = state.norms[group]
        if norm == 0 or factor.is_held[j]:
            continue
        size = factor.size[0]
        row = factor.lower[size]
        factor.order[size] = j
        for place in range(size + 1):
            row[place] = dot(columns[j], columns[factor.order[place]], columns.shape[1])
        row[size] += alpha * l2[group]
        if bounds[group + 1] - bounds[group] > 1:
            # ‖β‖ has the curvature (I − ββᵀ/‖β‖²)/‖β‖. A group's rows are together.
            bend = alpha * l1[group] / norm
            for other in range(bounds[group], j + 1):
                overlap = (params[j] / norm) * (params[other] / norm)
                row[size - (j - other)] += bend * (int(other == j) - overlap)
        append(factor, j)


@inner
def _newton_step(problem: Problem, state: State, factor: Factor, alpha: float) -> bool:
    """Step among the groups that are not 0. Say if one reached 0 and cut it short."""
    columns, linear, bounds, group_of, l1, l2, _ = problem
    params, residual, norms, _, _, step, gradient, packed, shift = state
    order = factor.order[: factor.size[0]]
    nrows = len(residual)
    for place in range(len(order)):
        j = order[place]
        group = group_of[j]
        gradient[j] = linear[j] + dot(columns[j], residual, nrows)
        gradient[j] -= alpha * l2[group] * params[j]
        packed[place] = gradient[j] - alpha * l1[group] * (params[j] / norms[group])
    solve(factor, packed)
    for place in range(len(order)):
        step[order[place]] = packed[place]

    reach, blocker = _first_to_vanish(problem, state)
    if blocker >= 0:
        for j in range(bounds[blocker], bounds[blocker + 1]):
            step[j] = -params[j] / reach
    for i in range(nrows):
        shift[i] = 0.0
    for j in order:
        subtract(shift, step[j], columns[j], nrows)

    length = _line_search(problem, state, alpha, reach)
    if length == 0:
        return False
    subtract(residual, -length, shift, nrows)
    if length < reach:
        blocker = -1
    for j in order:
        norms[group_of[j]] = 0.0
    for j in order:
        params[j] = 0.0 if group_of[j] == blocker else params[j] + length * step[j]
        norms[group_of[j]] += params[j] * params[j]
    for j in order:
        if j == bounds[group_of[j]]:
            norms[group_of[j]] = math.sqrt(norms[group_of[j]])
    return blocker >= 0


@inner
def _first_to_vanish(problem: Problem, state: State) -> tuple[float, int]:
    """Return how much of the step is left before some group passes 0, and which."""
    reach = 1.0
    blocker = -1
    for group in range(len(state.norms)):
        norm = state.norms[group]
        if norm == 0 or problem.l1[group] == 0:
            continue
        inward = 0.0
        for j in range(problem.bounds[group], problem.bounds[group + 1]):
            inward -= state.step[j] * (state.params[j] / norm)
        if reach * inward > norm:
            reach = norm / inward
            blocker = group
    return reach, blocker


@inner
def _line_search(problem: Problem, state: State, alpha: float, length: float) -> float:
    """Halve the step until the objective falls, or else return 0."""
    params, _, norms, _, _, step, gradient, _, shift = state
    curvature = dot(shift, shift, len(shift))
    for _ in range(_MOST_HALVINGS):
        rise = length * length * curvature / 2
        for group in range(len(norms)):
            if norms[group] == 0:
                continue
            growth = 0.0
            squares = 0.0
            for j in range(problem.bounds[group], problem.bounds[group + 1]):
                change = length * step[j]
                rise += change * (alpha * problem.l2[group] * change / 2 - gradient[j])
                growth += change * (2 * params[j] + change)
                squares += (params[j] + change) ** 2
            # As ‖a‖ − ‖b‖ = (‖a‖² − ‖b‖²)/(‖a‖ + ‖b‖), a short step keeps its digits.
            longer = growth / (math.sqrt(squares) + norms[group])
            rise += alpha * problem.l1[group] * longer
        if rise < 0:
            return length
        length /= 2
    return 0.0
