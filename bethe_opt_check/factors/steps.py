"""The tree of steps behind the upper end of a core."""

import math
from collections.abc import Iterator

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.factors.bound import bound, confine
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.factors.mesh import mesh_bound
from bethe_opt_check.factors.ratios import compare
from bethe_opt_check.work import PASS, spend


def greatest(box: Box, regions: list[Record], lower: float) -> float:
    """At least the softened core's optimum, which is known to be at least `lower`."""
    waiting, found = {0: box}, list[tuple[float, list[list[int]]]]()
    for k, region in enumerate(regions):
        if (
            k not in waiting
        ):  # It lies in a box that was found empty sooner than the solver found it.
            found.append((math.inf, []))
            continue
        box, own, splits = waiting.pop(k), math.inf, []
        for step in region.records("steps"):
            spend(PASS + box.cavity.size / 16)
            if box.is_empty:
                break
            if "parts" not in step:
                own = min(own, _take(box, step, lower))
                continue
            splits.append(step.field("parts", list))
            for later, part in zip(splits[-1], _parts(box, step), strict=True):
                fresh = type(later) is int and k < later < len(regions) and later not in waiting
                require(fresh, "a step must cite later regions, which no other step cites")
                waiting[later] = part
        found.append((-math.inf if box.is_empty else own, splits))
    bounds = [math.inf] * len(regions)
    for k, (own, splits) in reversed(list(enumerate(found))):
        bounds[k] = min([own, *(max(bounds[later] for later in parts) for parts in splits)])
    return bounds[0]


def _take(box: Box, step: Record, lower: float) -> float:
    rule, labels = step.field("rule", str), box.soft.labels
    if rule == "interval_bp":
        box.follow(step.ints("updates", None, 2, below=max(len(labels), labels.max())))
        return math.inf
    if rule == "ratios":
        compare(box, step.ints("variables", None, below=len(labels)))
        return math.inf
    if rule == "no_balls":
        box.radius[:] = math.inf
        return math.inf
    if rule == "mesh":
        return mesh_bound(box, step)
    require(rule in ("bound", "ball"), "a step's rule is unknown")
    found = bound(box, step)
    if rule == "ball" and lower > -math.inf:
        confine(box, found, _index(step, "variable", len(labels)), lower)
    return found.value


def _parts(box: Box, step: Record) -> Iterator[Box]:
    i = _index(step, "variable", len(box.soft.labels))
    first, end = box.soft.state_start[i : i + 2]
    if step.field("rule", str) == "cut":
        place, cut = first + _index(step, "state", end - first), step.number("cut")
        for side, tighter in enumerate((max, min)):
            part = box.copy()
            part.belief[side, place] = tighter(cut, box.belief[side, place])
            yield part
        return
    require(step.field("rule", str) == "leader", "a step's rule is unknown")
    states, (low, high) = step.ints("states", None, below=end - first), box.belief[:, first:end]
    require(np.delete(high, states) < low.max(), "a state that may lead is left out")
    for state in states:
        part = box.copy()
        part.refer(np.array([i]), np.array([state]))
        part.belief[1, first:end] = np.minimum(part.belief[1, first:end], 0.0)
        yield part


def _index(step: Record, name: str, below: int) -> int:
    require(0 <= step.field(name, int) < below, f"'{name}' is out of range")
    return int(step.field(name, int))
