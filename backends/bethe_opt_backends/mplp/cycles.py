"""The search for triangles that would tighten the relaxation.

Longer cycles are found as by Sontag, Choe and Li: cut each variable's labels in two, give each
pair the sign that its term prefers, and look for cycles whose signs cannot all be satisfied.
"""

import math

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.kernels import kernel
from bethe_opt_backends.mplp.dual import Layout
from bethe_opt_backends.mplp.lanes import padded
from bethe_opt_backends.mplp.regions import Regions

_SEARCH = 4000
"""The steps allowed to the search for one cycle."""


@kernel
def short_cycles(regions: Regions, length: int, most: int) -> Ints:
    """The graph's cycles of length 3, or two triangles for each of length 4. It gives none if there
    are more than `most`, or if they hide well. Each is found from its least variable, i."""
    pairs, ends, start = regions.pairs, regions.ends, regions.end_start
    found, count, steps = np.empty((most + 1, 3), np.int64), 0, 0
    seen_from, via = np.zeros(len(start), np.int64), np.zeros(len(start), np.int64)
    for i in range(len(start) - 1):
        for k in range(start[i], start[i + 1] if length == 3 else 0):
            seen_from[pairs[ends[k] >> 1, 1]] = i + 1
        for k in range(start[i], start[i + 1]):
            j = pairs[ends[k] >> 1, 1]
            for other in range(start[j], start[j + 1] if j > i else 0):
                third = pairs[ends[other] >> 1, 1 - (ends[other] & 1)]
                steps += 1
                if third <= (j if length == 3 else i):
                    continue
                if seen_from[third] == i + 1:
                    if count >= most:
                        return found[:0]
                    for middle in (j, via[third]):
                        found[count, 0] = i
                        found[count, 1], found[count, 2] = min(middle, third), max(middle, third)
                        count += 1
                        if length == 3:
                            break
                elif length == 4:
                    seen_from[third], via[third] = i + 1, j
        if steps > 1e8:
            return found[:0]
    return found[:count]


def frustrated_triangles(
    regions: Regions, layout: Layout, slack: Floats, block: int, random: np.random.Generator
) -> Ints:
    """Triangulations of frustrated cycles, the most frustrated first."""
    merit = _cut_merits(regions.pairs, layout, slack, np.empty((4, block)))
    signs = _preferences(regions.pairs, layout, slack, merit * random.uniform(0.5, 1, len(merit)))
    ties = np.abs(signs) < 1e-6 * np.abs(signs).max(initial=0.0)
    for _ in range(6 if ties.any() else 1):
        found = _cycles(regions, signs, np.argsort(-np.abs(signs), kind="stable"))
        if len(found):
            break
        # The ascent can leave a frustrated cycle with one pair that prefers nothing.
        signs[ties] = random.choice([-1e-3, 1e-3], ties.sum()) * np.abs(signs).max(initial=0.0)
    found.sort(axis=1)
    return found[(found[:, 0] < found[:, 1]) & (found[:, 1] < found[:, 2])]


@kernel
def _cut_merits(pairs: Ints, layout: Layout, slack: Floats, corner: Floats) -> Floats:
    """For a cut after each label, how clearly the pairs tie both of its sides to a neighbour's."""
    merit, best = np.zeros(layout.pair[0]), np.zeros(layout.pair[0])
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        rows, columns = layout.labels[i], layout.labels[j]
        width = padded(columns)
        for c in range(4):  # The least slack between each entry and each corner of the table.
            down, across = (-width if c & 2 else width), (-1 if c & 1 else 1)
            origin = (rows - 1) * width * (c >> 1) + (columns - 1) * (c & 1)
            for a in range(rows):
                low = math.inf
                for b in range(columns):
                    at = origin + a * down + b * across
                    low = min(low, slack[layout.pair[p] + at])
                    corner[c, at] = min(low, corner[c, at - down]) if a else low
        for a in range(rows - 1):
            for b in range(columns - 1):
                at = a * width + b
                w, x = corner[0, at], corner[3, at + width + 1]
                y, z = corner[1, at + 1], corner[2, at + width]
                clear = min(max(min(y, z) - max(w, x), min(w, x) - max(y, z)), 1e30)
                if clear > 0:
                    best[layout.node[i] + a] = max(best[layout.node[i] + a], clear)
                    best[layout.node[j] + b] = max(best[layout.node[j] + b], clear)
        for v in (i, j):
            for at in range(layout.node[v], layout.node[v + 1]):
                merit[at] += best[at]
                best[at] = 0.0
    return merit


@kernel
def _preferences(pairs: Ints, layout: Layout, slack: Floats, merit: Floats) -> Floats:
    """By how much each pair prefers its variables on the same side of their best cuts."""
    cut, signs = np.zeros(len(layout.labels), np.int64), np.zeros(len(pairs))
    for i in range(len(cut)):
        for a in range(layout.labels[i]):
            if merit[layout.node[i] + a] > merit[layout.node[i] + cut[i]]:
                cut[i] = a
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        same = apart = 1e30
        for a in range(layout.labels[i]):
            for b in range(layout.labels[j]):
                value = slack[layout.pair[p] + a * padded(layout.labels[j]) + b]
                if (a > cut[i]) == (b > cut[j]):
                    same = min(same, value)
                else:
                    apart = min(apart, value)
        if merit[layout.node[i] + cut[i]] > 0 and merit[layout.node[j] + cut[j]] > 0:
            signs[p] = apart - same
    return signs


@kernel
def _cycles(regions: Regions, signs: Floats, order: Ints) -> Ints:
    """For each pair, a shortest frustrated cycle in which it is about the weakest, as a fan.

    The search is breadth-first over states 2 v + parity.
    """
    pairs, ends, start = regions.pairs, regions.ends, regions.end_start
    states = 2 * len(start)
    seen, parent = np.zeros(states, np.int64), np.zeros(states, np.int64)
    queue, found = np.zeros(states, np.int64), np.empty((4 * len(pairs), 3), np.int64)
    count, allowed = 0, min(_SEARCH, 100 + 10**8 // (len(pairs) + 1))
    for p in order:
        if abs(signs[p]) <= 1e-4 * min(abs(signs[order[0]]), 1e-3):
            break
        origin, goal = 2 * pairs[p, 0], 2 * pairs[p, 1] + (signs[p] > 0)
        queue[0], seen[origin], head, tail, steps = origin, p + 1, 0, 1, 0
        while head < tail and seen[goal] != p + 1 and steps < allowed:
            state = queue[head]
            head += 1
            for k in range(start[state >> 1], start[(state >> 1) + 1]):
                steps += 1
                q = ends[k] >> 1
                after = 2 * pairs[q, 1 - (ends[k] & 1)] + ((state & 1) ^ (signs[q] < 0))
                if abs(signs[q]) >= abs(signs[p]) and q != p and seen[after] != p + 1:
                    seen[after], parent[after], queue[tail] = p + 1, state, after
                    tail += 1
        if seen[goal] != p + 1:
            continue
        length, hub, state = 1, 0, goal
        queue[0] = goal >> 1
        while state != origin:
            state = parent[state]
            queue[length] = state >> 1
            if queue[length] < queue[hub]:  # Fans from the least variable tend to share chords.
                hub = length
            length += 1
        if count + length > len(found):
            break
        for k in range(hub + 1, hub + length - 1):
            found[count, 0], found[count, 1] = queue[hub], queue[k % length]
            found[count, 2] = queue[(k + 1) % length]
            count += 1
    return found[:count]
