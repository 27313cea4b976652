"""The parts of the checker's rules, against their definitions in docs/theory/checker.md."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit, rel_entr

from bethe_opt.methods.convex.hessian import edge_matrix
from bethe_opt.model.bethe import value
from bethe_opt_check import convex, fixing, mesh, persistency, symmetry
from bethe_opt_check.container import Rejected
from bethe_opt_check.interval import Interval
from bethe_opt_check.model import Model, certain_states
from bethe_opt_check.problem import Problem, Stretches
from bethe_opt_check.proof import RULES
from tests.checker.records import record
from tests.proof.cases import built, clique

CHAIN = built([0.3, -4, 2], [(0, 1), (1, 2), (2, 3)], np.array([2, -3, 9]), [0.7])


def on_box(network, low, high):
    box = Interval(np.zeros(network.size) + low, np.zeros(network.size) + high)
    return Problem(network.theta, network.fixed, network.edges, network.weights, box)


@pytest.mark.parametrize("width", [1e-3, 0.3, 6])
def test_the_cost_of_fixing_is_the_lesser_of_the_two_bounds(width):
    half, free = np.abs(CHAIN.weights).repeat(2) / 2, np.arange(3)
    pull, bend = (np.bincount(CHAIN.edges.ravel(), x)[:3] for x in (half, np.expm1(half) / 2))
    for seed in range(6):
        random = np.random.default_rng(seed)
        low, z, high = points = random.normal(0, 2, 4) + random.normal(0, width, (3, 4))
        problem, points = on_box(CHAIN, np.minimum(low, high), np.maximum(low, high)), points[:, :3]
        move = np.abs(expit(points) - expit(z[:3])).max(axis=0)
        first = move * (np.abs(points - CHAIN.theta).max(axis=0) + pull)
        second = move**2 * (1 + bend) / (2 * (expit(points) * expit(-points)).min(axis=0))
        found = fixing._costs(problem, problem.box, z, free)
        assert found == pytest.approx(np.minimum(first, second), rel=1e-8)


def test_the_parts_and_the_constant_of_a_split_add_up_to_f_and_keep_their_holes():
    z = np.array([0.5, -1, 2, 0.7])
    problem = replace(on_box(CHAIN, z, z), holes=Stretches(np.array([2]), z[2:3], z[2:3]))
    parts = [{"free": np.array(a), "pins": np.array(b)} for a, b in (([0], [1]), ([2], [1, 3]))]
    found = fixing.split(problem, record(point=z[:3], parts=parts))
    networks = [built(x.theta, x.edges, x.weights, x.pins) for x in found.children]
    total = sum(value(x, x.with_fixed(z[[i]])) for x, i in zip(networks, (0, 2), strict=True))
    assert total + found.constant == pytest.approx(value(CHAIN, z), abs=1e-11)
    assert [x.holes.variable.tolist() for x in found.children] == [[], [0]]


def test_a_branch_leaves_the_two_sides_of_its_cut():
    halves = fixing.branch(on_box(CHAIN, -1, 2), record(variable=1, cut=0.5)).children
    assert [(x.box.lo.tolist(), x.box.hi.tolist()) for x in halves] == [
        ([-1] * 4, [2, 0.5, 2, 2]),
        ([-1, 0.5, -1, -1], [2] * 4),
    ]


@pytest.mark.parametrize("w", [2.0, -2.0])
def test_an_edges_matrix_is_the_solvers(w):
    step, zero = record(tilts=np.array([0.4]), correlations=np.array([[0.2, 0.7]])), np.zeros(1)
    own, across = convex._edge_matrices(np.array([w]), Interval(zero), Interval(zero), step)
    assert [*own.lo[0], np.sign(w) * across.lo[0]] == pytest.approx(edge_matrix(0.2, 0.7, 0.4))


@pytest.mark.parametrize("bend", [-1.0, 0.5])
@pytest.mark.parametrize("slopes", [(0, 2), (-2, 0), (1, 1)], ids=str)
def test_the_least_rise_is_below_every_point_and_slope(bend, slopes):
    q, p, ends = expit(np.linspace(-3, 2, 200)), expit(0.3), np.array([[-3.0], [2]])
    rises = np.outer(slopes, q - p) - bend * (rel_entr(q, p) + rel_entr(1 - q, 1 - p))
    slope = Interval(*np.array(slopes, float)[:, None])
    assert convex._least_rise(np.array([0.3]), slope, np.array([bend]), ends) <= rises.min()


def convex_step(network, point, diagonal, **more):
    m, free = len(network.weights), np.zeros(network.free)
    edges = {"cavities": np.zeros((m, 2)), "tilts": np.zeros(m)}
    correlations = np.tile([1.0, 0.0], (m, 1))
    return record(
        point=free + point, diagonal=free + diagonal, correlations=correlations, **edges | more
    )


def test_a_saddle_is_not_taken_for_convex():
    network = clique(np.zeros(4), 4.0)
    problem = on_box(network, -0.1, 0.1)
    with pytest.raises(Rejected, match="not positive definite"):
        convex.convex(problem, convex_step(network, 0, 0))
    floor = convex.convex(problem, convex_step(network, 0, 1)).floor
    assert -0.01 < floor - value(network, np.full(4, 0.1)) <= 0


def test_the_convex_cutoff_is_exact_for_one_variable_whose_point_is_outside_its_box():
    network = built([0.0], [], [])
    step = convex_step(network, 0, -1 + 1e-9, box=np.array([[1.0], [2.0]]))
    found = convex.convex(on_box(network, 1, 3), step)
    for bound, z in (found.floor, 1.0), (found.cutoff, 2.0):
        assert -1e-6 < bound - value(network, np.array([z])) <= 0


@pytest.mark.parametrize("rule", ["chord_mesh", "tangent_mesh"])
def test_a_cells_ends_pay_for_the_crease_of_a_strong_edge_inside_it(rule):
    network, none = built([0.0], [(0, 1)], 12.0, [0.0]), np.empty(0)
    dual = {"pairs": np.empty((0, 2), int), "triangles": np.empty((0, 3), int)}
    step = {"cells": np.array([[-0.5, 0.5]]), "cavities": np.empty((0, 2, 2)), "by_label": False}
    step |= {"variables": np.zeros(1, int), "dual": dual | {"messages": none, "transfers": none}}
    problem = on_box(network, -0.5, 0.5)
    assert RULES[rule](problem, record(**step)).floor <= value(network, np.zeros(2))
    with pytest.raises(Rejected, match="has no cell"):
        RULES[rule](
            problem, record(**step | {"variables": np.zeros(0, int), "cells": np.empty((0, 2))})
        )


def test_terms_are_added_to_the_sums_that_they_name():
    mesh.add_to(sums := np.ones(5), np.array([3, 2, 3]), np.array([1.0, 2, 4]), -1)
    assert sums == pytest.approx([1, 1, 3, 6, 1])


def test_the_cover_joins_a_variable_to_the_copy_of_one_that_repels_it():
    network = built([1.0, 2, 3], [(0, 1), (1, 2)], np.array([2, -3]))
    cover = persistency._beyond_corner(on_box(network, -2, 2), on_box(network, -1, 1).box)
    assert cover.theta.tolist() == [1, 2, 3, -1, -2, -3]
    assert cover.edges.tolist() == [[0, 1], [1, 5], [3, 4], [2, 4]]
    assert cover.weights.tolist() == [2, 3, 2, 3]


@pytest.mark.parametrize(
    ("low", "high", "reason"),
    [(-3, 2, "has grown"), (-1, 1, "fixed variable's interval"), (-2, 2, "nothing is cut off")],
)
def test_a_corner_must_cut_something_off_the_free_variables(low, high, reason):
    with pytest.raises(Rejected, match=reason):
        persistency._beyond_corner(on_box(CHAIN, -2, 2), on_box(CHAIN, low, high).box)


def test_the_value_of_a_point_is_summed_over_every_block(monkeypatch):
    monkeypatch.setattr(persistency, "BLOCK", 2)
    z = np.array([0.5, -1, 2, 0.7])
    assert persistency.value_above(on_box(CHAIN, z, z), z) == pytest.approx(value(CHAIN, z))


def test_the_first_box_reaches_half_of_each_coupling_from_the_field():
    weights, theta = np.random.default_rng(0).normal(size=(2, 40))
    box = Problem.whole(theta, np.arange(40).reshape(20, 2), weights[:20]).box
    for low, high, field, w in zip(box.lo, box.hi, theta, weights[:20].repeat(2), strict=True):
        reach = abs(Fraction(w)) / 2
        assert reach <= Fraction(field) - Fraction(low) <= reach + 1e-14
        assert reach <= Fraction(high) - Fraction(field) <= reach + 1e-14


def assert_least_box(infer, box):
    """The box is accepted, and none that has one end further in."""
    box = np.array(box, float) + np.array([[-1e-9], [1e-9]])
    assert infer(box).children
    for end, i in itertools.product(range(2), range(box.shape[1])):
        smaller = box.copy()
        smaller[end, i] += 1e-6 * (1 - 2 * end)
        with pytest.raises(Rejected, match="the new box"):
            infer(smaller)


@pytest.mark.parametrize(
    ("upper_half", "box"), [(True, [[0, -2], [3, 2]]), (False, [[-3, -2], [0, 2]])]
)
def test_a_mirror_keeps_half_of_a_box_that_holds_both_images(upper_half, box):
    problem = on_box(built([0, 0], [(0, 1)], 1.0), np.array([-3, -1]), np.array([1, 2]))
    assert_least_box(
        lambda box: symmetry.mirror(problem, record(variable=0, upper_half=upper_half, box=box)),
        box,
    )


def aligned(theta, lift=0.0, **box):
    """Two variables with no edge, of which the second is flipped."""
    fields = {"signs": np.array([1.0, -1]), "cavities": np.empty((2, 0)), "lift": lift}
    point = np.maximum(theta * fields["signs"], 0) * fields["signs"]
    return symmetry.aligned(
        on_box(built(theta, [], []), -9, 9), record(point=point, **fields | box)
    )


@pytest.mark.parametrize(
    ("theta", "lift", "box"),
    [
        ([1, -2], 0.0, [[1, -2], [1, -2]]),
        ([1, -2], 0.5, [[-1.5, -2.5], [1.5, 2.5]]),
        ([1, 0], 0.0, [[-1, 0], [1, 0]]),
    ],
)
def test_an_aligned_box_has_both_signs_unless_every_field_is_strict(theta, lift, box):
    assert_least_box(lambda box: aligned(theta, lift, box=box), box)


def test_a_field_of_the_wrong_sign_is_paid_for_and_gives_no_box():
    for theta in [1, 2], [-1, -2]:
        assert aligned(theta).floor <= -np.logaddexp(0, theta).sum()
        with pytest.raises(Rejected, match="wrong sign"):
            aligned(theta, box=np.array([[-9.0, -9], [9, 9]]))


def test_on_a_tree_the_certain_states_are_those_of_every_allowed_labelling():
    edges, found = np.array([(0, 1), (2, 1), (2, 3)]), 0
    x = np.array(list(itertools.product(range(2), repeat=4)))
    for seed in range(40):
        random = np.random.default_rng(seed)
        unary = np.where(random.random((4, 2)) < 0.1, -np.inf, 0.0)
        tables = np.where(random.random((3, 2, 2)) < 0.2, -np.inf, 0.0)
        pairs = tables[np.arange(3), x[:, edges[:, 0]], x[:, edges[:, 1]]]
        allowed = x[unary[np.arange(4), x].sum(axis=1) + pairs.sum(axis=1) == 0]
        certain = certain_states(Model(unary, edges, tables, np.zeros(1)))
        if len(allowed):
            assert np.array_equal(certain, (allowed[:, :, None] == [0, 1]).all(axis=0))
            found += certain.sum()
    assert found > 20
