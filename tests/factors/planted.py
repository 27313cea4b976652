"""Tiny cores with a known fixed point, and the same box in the solver's form and in the checker's.

References are in extended precision, so that an end that is rounded inwards shows. The tests that
use these are brief, as tests.mutate runs them thousands of times with the kernels interpreted.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bethe_opt.factors.boxes import whole_box
from bethe_opt.factors.core import Core
from bethe_opt.factors.layout import layout_of
from bethe_opt.factors.region import Region
from bethe_opt_check.factors import graph as checked
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.factors.soft import FAR, Soft
from bethe_opt_check.factors.steps import _take
from tests.checker.records import record
from tests.factors.cases import margin

LONG = np.longdouble
MIXED = [2, 3, 2, 3], [(0, 2), (1, 3), (0, 1, 2), (1, 2, 3)]
PAIRS = [3, 4, 3], [(0, 1), (0, 2), (1, 2)]


class Planted(NamedTuple):
    core: Core
    joint: np.ndarray
    message: np.ndarray
    cavity: np.ndarray
    belief: np.ndarray


def planted(seed, shape=MIXED, strength=2.0, zeros=False):
    """The marginals of any distribution are a fixed point of some model, with any messages."""
    random, (labels, scopes) = np.random.default_rng(seed), shape
    layout = layout_of(np.array(labels), np.array([*map(len, scopes)]), np.concatenate(scopes))
    joint = np.exp(random.normal(0, strength, labels))
    if zeros:
        joint[1, :, 0] = 0
    q, tables = marginals(joint / joint.sum(), scopes)
    empty, belief = Core(layout, q, tables), np.log(q)
    message = random.normal(0, strength / 2, layout.message_start[-1])
    cavity = belief[empty.message_states] - message
    with np.errstate(divide="ignore"):
        logs = np.log(tables) - cavity @ empty.margins + 3
    core = Core(layout, belief - np.bincount(empty.message_states, message), logs)
    return Planted(core, joint / joint.sum(), message, cavity, belief)


def flat(labels, pairs):
    layout = layout_of(np.array(labels), np.full(len(pairs), 2), np.ravel(pairs))
    return Core(layout, np.zeros(sum(labels)), np.zeros(layout.table_start[-1]))


def bundle(count):
    """So many factors on one pair that a sum over them can lose more than one charge."""
    return flat([2, 2], [(0, 1)] * count)


def marginals(joint, scopes):
    axes = set(range(joint.ndim))
    tables = [joint.sum(axis=tuple(axes - set(scope))) for scope in scopes]
    return np.concatenate([margin(joint, i) for i in axes]), np.concatenate(tables, axis=None)


def states_of(core, i):
    return slice(*core.layout.state_start[i : i + 2])


def values_of(core, slot):
    return slice(*core.layout.message_start[slot : slot + 2])


def slots_of(core, i):
    return np.flatnonzero(core.layout.member == i).tolist()


def factors_of(core, packed):
    """Each factor's slots, and its table."""
    layout = core.layout
    for a, slots in enumerate(itertools.starmap(range, itertools.pairwise(layout.slot_start))):
        table = packed[slice(*layout.table_start[a : a + 2])]
        yield list(slots), table.reshape(layout.labels[layout.member[slots]])


def ratios_at(point, box):
    """Each of the box's three arrays, and the fixed point's log ratios to its references."""
    core = point.core
    base = np.repeat(core.layout.state_start[:-1] + box.reference, core.layout.labels)
    shift = base - np.arange(len(base))
    for name in "message", "cavity", "belief":
        logs, own = getattr(point, name), shift if name == "belief" else shift[core.message_states]
        yield getattr(box, name), logs - logs[np.arange(len(logs)) + own]


def box_around(point, scale, random):
    """Most intervals have the fixed point at one of their ends, where a fault would lose it."""
    box = whole_box(point.core, random.integers(point.core.layout.labels))
    for ends, exact in ratios_at(point, box):
        widths = scale * random.exponential(size=ends.shape) * (random.random(ends.shape) < 0.6)
        ends[:] = exact + [[-1], [1]] * (widths + 1e-9) * (ends[1] > 0)
    return box


def holds(point, box):
    return all(((e[0] <= x + 1e-9) & (x - 1e-9 <= e[1])).all() for e, x in ratios_at(point, box))


def checkers_core(core):
    factors = [
        checked.Factor(core.layout.member[slots].tolist(), np.nan_to_num(t, neginf=0), t > -np.inf)
        for slots, t in factors_of(core, core.logs)
    ]
    return checked.Core([core.unary[states_of(core, i)] for i in range(core.n)], factors)


def twins(core, box):
    """A region that records its steps, and the checker's copy of its box."""
    twin = Box(Soft(checkers_core(core), record(floors=core.floors)))
    for name in "reference", "message", "cavity", "belief", "centre":
        getattr(twin, name)[:] = np.clip(getattr(box, name), -FAR, FAR)
    twin.radius[:] = box.radius
    return Region(core, box.copy(), []), twin


def replay(region, twin):
    """The checker takes the step that the solver took last."""
    with np.errstate(all="ignore", invalid="raise"):
        return _take(twin, record(**region.steps[-1]), -np.inf)


def assert_above(bound, exact, tolerance):
    assert (bound >= exact).all()
    assert (bound <= exact + tolerance).all()


def assert_encloses(ends, exact, tolerance):
    assert_above(-ends[0], -exact[0], tolerance)
    assert_above(ends[1], exact[1], tolerance)


def rows_of(core, weights, slot):
    """A row for each of the slot's states, and the factor's other slots."""
    slots, table = list(factors_of(core, weights.astype(LONG)))[core.layout.factor[slot]]
    table = np.moveaxis(table, slots.index(slot), 0)
    return table.reshape(len(table), -1), [other for other in slots if other != slot]
