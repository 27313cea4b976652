"""The bound from cells, in the solver and in the checker, against its definition."""

import itertools
import math

import numpy as np
import pytest

from bethe_opt.factors.mesh import Mesh, mesh_bound
from bethe_opt_check.container import Rejected
from bethe_opt_check.factors import mesh as checker
from tests.checker.records import record
from tests.factors.planted import (
    LONG,
    assert_above,
    box_around,
    bundle,
    factors_of,
    planted,
    replay,
    slots_of,
    twins,
)
from tests.factors.test_bounds import marginal_range, scaled, x_log_x

BINARY = [2] * 4, [(0, 2), (1, 3), (0, 1, 2), (1, 2, 3)]


def mesh_for(core, random, cells, spread):
    """The cuts are in no order, and some are outside their intervals."""
    cells = np.array(cells)
    cavity = -random.exponential(spread, (2, cells[core.layout.member].sum()))
    return Mesh(cells, random.normal(0.5, 0.4, cells.sum() - core.n), cavity)


def ends_of(box):
    return np.hstack([marginal_range(own) for own in np.split(box.belief, 4, axis=1)])


def exact_bound(core, ends, mesh):
    cuts = np.split(mesh.cuts, np.cumsum(mesh.cells - 1))
    cavity = np.split(mesh.cavity.astype(LONG), np.cumsum(mesh.cells[core.layout.member]), axis=1)
    value = core.peaks.sum(dtype=LONG)
    for i in range(core.n):
        low, high = ends[:, 2 * i + 1].astype(LONG)
        marks = np.clip([low, *cuts[i], high], low, high)
        q = np.array([marks[:-1], marks[1:]])
        off, on = core.unary[2 * i : 2 * i + 2, None] - sum(cavity[s] for s in slots_of(core, i))
        convex = (core.degree[i] - 1) * (x_log_x(q) + x_log_x(1 - q))
        value += (off + (on - off) * q + convex).max()
    for a, (slots, table) in enumerate(factors_of(core, core.logs.astype(LONG))):
        table = np.maximum(table - core.peaks[a], np.log(LONG(core.floors[a])))
        choices = itertools.product(*(cavity[s].T for s in slots))
        value += max(np.logaddexp.reduce((table + sum(np.ix_(*c))).ravel()) for c in choices)
    return value


def both_bounds(core, box, mesh):
    region, twin = twins(core, box)
    assert region.relax_by_cells(mesh) == region.bound
    mesh.cavity[:] -= 1  # The search goes on with these arrays.
    return np.array([region.bound, replay(region, twin)])


@pytest.mark.parametrize(
    ("scale", "spread", "offsets"),
    [
        (0.0, 1.0, (0, 0)),
        (2.0, 0.1, (0, 0)),
        (2.0, 2.0, (0, 0)),
        (900.0, 30.0, (0, 0)),
        (1.0, 1.0, (-1e9 / 3, 0)),
        (1.0, 1.0, (0, -1e9 / 3)),
    ],
)
def test_the_bound_of_any_mesh_is_that_of_the_theory(scale, spread, offsets):
    for seed, cells in enumerate([(1, 1, 1, 1), (3, 1, 2, 4), (2, 3, 1, 1), (4, 2, 3, 2)]):
        point, random = planted(seed, BINARY, zeros=seed == 1), np.random.default_rng(seed)
        core, box = scaled(point.core, *offsets), box_around(point, scale, random)
        exact = exact_bound(core, ends_of(box), mesh := mesh_for(core, random, cells, spread))
        assert_above(both_bounds(core, box, mesh), exact, 1e-9 - 1e-11 * sum(offsets))


def test_rounding_is_charged_where_a_variables_two_fields_cancel():
    for seed in range(8):
        point, random = planted(seed, BINARY), np.random.default_rng(seed)
        core, ends = point.core, np.exp([point.belief] * 2)
        core.unary[:2] += (-1) ** seed * 1e9 * (ends[0, 1] - [0, 1])
        mesh = mesh_for(core, random, [1] * 4, 1.0)
        assert_above(np.array(mesh_bound(core, ends, mesh)), exact_bound(core, ends, mesh), 1e-3)


def test_cavities_that_vanish_in_a_long_sum_are_charged():
    core, ends = bundle(400), np.full((2, 4), 0.5)
    mesh = Mesh(np.ones(2, int), np.empty(0), np.zeros((2, 800)))
    mesh.cavity[0, ::2] = -(2.0**30), *[-0.49 * 2.0**-22] * 399
    assert_above(np.array(mesh_bound(core, ends, mesh)), exact_bound(core, ends, mesh), 0.1)


def test_the_checker_raises_each_sum_before_it_takes_the_log(monkeypatch):
    """Its exp has a little to spare, which would hide a sum that is rounded down."""
    point, random, taken = planted(0, BINARY), np.random.default_rng(0), []
    monkeypatch.setattr(checker, "exp", lambda x, _: np.exp(x))
    monkeypatch.setattr(checker, "log", lambda x, _: taken.append(x) or np.log(x))
    region, twin = twins(point.core, box_around(point, 1.0, random))
    for _ in range(4):
        mesh = mesh_for(point.core, random, [1] * 4, 1.0)
        checker.mesh_bound(twin, record(**mesh._asdict()))
        weights = np.exp(mesh.cavity).T.astype(LONG)
        tables = factors_of(region.core, twin.soft.weights)
        exact = [math.prod(np.ix_(*weights[slots]), start=table).sum() for slots, table in tables]
        assert_above(taken[-1], np.array(exact), 1e-13)


def test_a_sum_that_underflows_is_raised():
    point, random = planted(0, BINARY), np.random.default_rng(0)
    core, box = point.core, box_around(point, 1.0, random)
    for depth in 370.3, 371.1, 800:
        mesh = mesh_for(core, random, [1] * 4, 1.0)
        mesh.cavity[:, :2] -= depth
        exact = exact_bound(core, ends_of(box), mesh)
        assert_above(both_bounds(core, box, mesh), exact, 2 * depth)


def test_a_mesh_outside_the_theorem_proves_nothing():
    point, random = planted(0, BINARY), np.random.default_rng(0)
    region, twin = twins(point.core, box_around(point, 1.0, random))
    for name, value in ("cavity", 0.1), ("cavity", np.nan), ("cuts", np.nan):
        mesh = mesh_for(point.core, random, [2] * 4, 1.0)
        getattr(mesh, name).flat[0] = value
        assert region.relax_by_cells(mesh) == np.inf
        region.steps.append({"rule": "mesh"} | mesh._asdict())
        with pytest.raises(Rejected):
            replay(region, twin)
    mixed = planted(0)
    for other, cells, reason in (mixed, 1, "binary"), (point, 257, "too many choices"):
        region, twin = twins(other.core, box_around(other, 1.0, random))
        region.steps.append(
            {"rule": "mesh"} | mesh_for(other.core, random, [cells] * 4, 1)._asdict()
        )
        with pytest.raises(Rejected, match=reason):
            replay(region, twin)


def test_the_checker_finds_nothing_between_limits_that_cross():
    point, random = planted(0, BINARY), np.random.default_rng(0)
    region, twin = twins(point.core, box_around(point, 1.0, random))
    region.relax_by_cells(mesh_for(point.core, random, [2] * 4, 1.0))
    twin.limits[:, 1] = 0.6, 0.4
    assert replay(region, twin) == -np.inf
