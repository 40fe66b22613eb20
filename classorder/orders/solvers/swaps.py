"""Compiled rounds of annealing: try a list of swaps, pricing each by what it changes.

Both kernels take the swaps as rows `ones` and `others`, and accept one if it adds less than its
`allowance` to the cost. They change `arrival` in place, copy any arrival cheaper than `record`
to `best`, and return the new record and the mean size of a swap's effect.
"""

import numpy as np

from ..objectives import Floats, Ints
from .kernels import compiled


@compiled
def sigma_min_swaps(
    matrix: Floats,
    neighbours: Ints,
    listers: Ints,
    listers_from: Ints,
    sign: float,
    phase_at: Ints,
    target: float,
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
    for move in range(-1, len(ones)):  # Move -1 swaps nothing and finds every parent.
        if move >= 0:
            up, down = ones[move], others[move]  # `up` moves to an earlier phase
            if phase[up] == phase[down]:
                continue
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

        if move >= 0:
            effect, tried = effect + abs(delta), tried + 1
            if delta > allowance[move]:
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
        cost += delta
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
    phase_at: Ints,
    arrival: Ints,
    ones: Ints,
    others: Ints,
    allowance: Floats,
    best: Ints,
    record: float,
) -> tuple[float, float]:
    """Keep each class's summed distance to each phase up to date. `weights` is symmetric."""
    count, phases = len(arrival), len(weights)
    position, to_phase = np.empty(count, np.int64), np.zeros((phases, count))
    for place in range(count):
        position[arrival[place]] = place
        for row in range(count):
            to_phase[phase_at[place], row] += matrix[arrival[place], row]
    cost, effect, tried = 0.0, 0.0, 0
    for place in range(count):
        for phase in range(phases):
            cost += weights[phase_at[place], phase] * to_phase[phase, arrival[place]] / 2

    for move in range(len(ones)):
        one, other = ones[move], others[move]
        here, there = phase_at[position[one]], phase_at[position[other]]
        if here == there:
            continue
        # The pair's own term does not change, but the sum below counts it.
        own = 2 * weights[here, there] - weights[here, here] - weights[there, there]
        delta = own * matrix[one, other]
        for phase in range(phases):
            shift = weights[there, phase] - weights[here, phase]
            delta += shift * (to_phase[phase, one] - to_phase[phase, other])
        effect, tried = effect + abs(delta), tried + 1
        if delta > allowance[move]:
            continue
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
