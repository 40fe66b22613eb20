"""Compiled rounds of annealing: try a list of swaps, pricing each by what it changes.

Both kernels take the swaps as rows `ones` and `others`. A swap of a `ruled` row is first widened to
a move that keeps the rules. A move is accepted if it adds less than its `allowance` to the cost.
They change `arrival` in place, copy any arrival cheaper than `record` to `best`, and return the new
record and the mean size of a move's effect.
"""

import numpy as np

from ..constraints.moves import Links, compiled, exchange
from ..objectives import Flags, Floats, Ints


@compiled
def sigma_min_swaps(
    matrix: Floats,
    neighbours: Ints,
    listers: Ints,
    listers_from: Ints,
    sign: float,
    phase_at: Ints,
    target: float,
    rules: Links,
    ruled: Flags,
    random: np.random.Generator,
    arrival: Ints,
    ones: Ints,
    others: Ints,
    allowance: Floats,
    best: Ints,
    record: float,
) -> tuple[float, float]:
    """Keep each class's parent, its nearest earlier class, up to date. Stop at `target`.

    A swap can change the parent only of the two classes, of those that list one of them among
    their `neighbours` (for row r, `listers[listers_from[r] : listers_from[r + 1]]`), and of the
    few strays whose parent is not on their list. So its price does not grow with the classes.
    """
    count = len(arrival)
    phase, position = np.empty(count, np.int64), np.empty(count, np.int64)
    earlier = np.zeros(phase_at[-1] + 1, np.int64)  # how many classes come before each phase
    parent, near = np.full(count, -1), np.zeros(count)
    strays, stray_slot, stray_count = np.empty(count, np.int64), np.full(count, -1), 0
    touched, new_parent = np.empty(count, np.int64), np.empty(count, np.int64)
    new_near, new_stray = np.empty(count), np.empty(count, np.bool_)
    for place in range(count - 1, -1, -1):
        row = arrival[place]
        phase[row], position[row], touched[place] = phase_at[place], place, row
        earlier[phase_at[place]] = place

    cost, effect, tried = 0.0, 0.0, 0
    up, down, changes = 0, 0, count
    # A move is `width` swaps. All but the last are made before its price is known, so refusing
    # it takes further steps that swap them back.
    pairs, width, step, spent = np.empty((2, count), np.int64), 1, 0, 0.0
    move = -1  # Move -1 swaps nothing and finds every parent.
    while True:
        if step == 2 * width - 1:
            move += 1
            if move == len(ones):
                break
            one, other = ones[move], others[move]
            if phase[one] == phase[other]:
                continue
            pairs[0, 0], pairs[1, 0], swaps = one, other, 1
            if ruled[one] or ruled[other]:
                swaps = exchange(rules, phase, one, other, random, pairs)
                if not swaps:
                    continue
            width, step, spent = swaps, 0, 0.0
        pair, step = step if step < width else step - width, step + 1
        if move >= 0:
            up, down = pairs[0, pair], pairs[1, pair]  # `up` moves to an earlier phase
            if phase[up] < phase[down]:
                up, down = down, up
            early, late = phase[down], phase[up]
            phase[up], phase[down] = early, late
            arrival[position[up]], arrival[position[down]] = down, up

            touched[0], touched[1], changes = up, down, 2
            for slot in range(listers_from[down], listers_from[down + 1]):
                row = listers[slot]
                if parent[row] == down and early < phase[row] <= late and stray_slot[row] < 0:
                    touched[changes], changes = row, changes + 1
            for slot in range(listers_from[up], listers_from[up + 1]):
                row = listers[slot]
                closer = (matrix[up, row] < near[row]) & (phase[row] > early)
                if closer and row != down and parent[row] != down and stray_slot[row] < 0:
                    touched[changes], changes = row, changes + 1
            for slot in range(stray_count):
                row = strays[slot]
                between = (early < phase[row]) & (phase[row] <= late) & (row != down)
                if between and (parent[row] == down or matrix[up, row] < near[row]):
                    touched[changes], changes = row, changes + 1

        delta = 0.0
        for change in range(changes):
            row, found, distance = touched[change], -1, 0.0
            if phase[row] > 0:
                for rank in range(neighbours.shape[1]):
                    if phase[neighbours[row, rank]] < phase[row]:
                        found = neighbours[row, rank]
                        distance = matrix[row, found]
                        break
            new_stray[change] = phase[row] > 0 and found < 0
            if new_stray[change]:
                distance = np.inf
                for place in range(earlier[phase[row]]):
                    if matrix[row, arrival[place]] < distance:
                        found, distance = arrival[place], matrix[row, arrival[place]]
            new_parent[change], new_near[change] = found, distance
            delta += sign * (distance - near[row])

        spent += delta
        if move >= 0:
            if step == width:
                effect, tried = effect + abs(spent), tried + 1
                if spent > allowance[move]:
                    phase[up], phase[down] = phase[down], phase[up]
                    arrival[position[up]], arrival[position[down]] = up, down
                    continue
            position[up], position[down] = position[down], position[up]
        for change in range(changes):
            row = touched[change]
            parent[row], near[row] = new_parent[change], new_near[change]
            if new_stray[change] and stray_slot[row] < 0:
                strays[stray_count], stray_slot[row] = row, stray_count
                stray_count += 1
            elif not new_stray[change] and stray_slot[row] >= 0:
                stray_count -= 1
                last = strays[stray_count]
                strays[stray_slot[row]], stray_slot[last] = last, stray_slot[row]
                stray_slot[row] = -1
        if step != width:
            continue
        cost, step = cost + spent, 2 * width - 1
        if cost < record - 1e-13 * abs(cost):
            record = cost
            for place in range(count):
                best[place] = arrival[place]
            if cost <= target:
                break
    return record, effect / max(tried, 1)


@compiled
def pairwise_swaps(
    matrix: Floats,
    weights: Floats,
    reach: int,
    to_phase: Floats,
    phase_at: Ints,
    rules: Links,
    ruled: Flags,
    random: np.random.Generator,
    arrival: Ints,
    ones: Ints,
    others: Ints,
    allowance: Floats,
    best: Ints,
    record: float,
) -> tuple[float, float]:
    """Keep `to_phase[p, r]`, the sum of the distances from row r to phase p, up to date.

    `weights` is symmetric, and 0 between phases more than `reach` apart.
    """
    count, phases = len(arrival), len(weights)
    phase, position = np.empty(count, np.int64), np.empty(count, np.int64)
    cost, effect, tried = 0.0, 0.0, 0
    for place in range(count):
        row, here = arrival[place], phase_at[place]
        phase[row], position[row] = here, place
        for near in range(max(here - reach, 0), min(here + reach + 1, phases)):
            cost += weights[here, near] * to_phase[near, row] / 2

    pairs = np.empty((2, count), np.int64)
    for move in range(len(ones)):
        one, other = ones[move], others[move]
        here, there = phase[one], phase[other]
        if here == there:
            continue
        pairs[0, 0], pairs[1, 0], width = one, other, 1
        if ruled[one] or ruled[other]:
            width = exchange(rules, phase, one, other, random, pairs)
            if not width:
                continue
        # `to_phase` prices each row as if it moved alone. `own` corrects pairs that both move.
        delta, own = 0.0, 2 * weights[here, there] - weights[here, here] - weights[there, there]
        early, late = min(here, there), max(here, there)
        for pair in range(width):
            one, other = pairs[0, pair], pairs[1, pair]
            delta += own * matrix[one, other]
            for earlier in range(pair):
                going, coming = pairs[0, earlier], pairs[1, earlier]
                delta += own * (matrix[one, coming] + matrix[going, other])
                delta -= own * (matrix[one, going] + matrix[other, coming])
            near = max(early - reach, 0)
            while near < min(late + reach + 1, phases):
                shift = weights[there, near] - weights[here, near]
                delta += shift * (to_phase[near, one] - to_phase[near, other])
                near = max(near + 1, late - reach) if near == early + reach else near + 1
        effect, tried = effect + abs(delta), tried + 1
        if delta > allowance[move]:
            continue
        for pair in range(width):
            one, other = pairs[0, pair], pairs[1, pair]
            phase[one], phase[other] = there, here
            arrival[position[one]], arrival[position[other]] = other, one
            position[one], position[other] = position[other], position[one]
            for row in range(count):
                moved = matrix[other, row] - matrix[one, row]
                to_phase[here, row] += moved
                to_phase[there, row] -= moved
        cost += delta
        if cost < record - 1e-13 * abs(cost):
            record = cost
            for place in range(count):
                best[place] = arrival[place]
    return record, effect / max(tried, 1)
