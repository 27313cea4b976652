"""The checker takes the safe end of each enclosure, and pays for what it works out in plain doubles."""

import itertools
import sys
from fractions import Fraction

import numpy as np
import pytest

from bethe_opt.model.bethe import value
from bethe_opt_check import check, dual, ladder, mesh, persistency, propagation, reweighted
from bethe_opt_check.container import Rejected
from bethe_opt_check.formulas import concave_share, plane
from bethe_opt_check.interval import Interval
from bethe_opt_check.problem import BLOCK, Problem
from bethe_opt_check.proof import RULES, _checking
from tests.checker.records import record, save
from tests.checker.samples import sample
from tests.proof.cases import built


def assert_wider_proves_no_more(bounds, files, monkeypatch):
    """Widen the intervals that one expression of these files makes, for each expression in turn.
    The wrong end of one then raises a lower bound by far more than rounding could."""
    places, chosen, files = {}, None, tuple(f"{name}.py" for name in files.split())

    def widened(self, lo, hi=None):
        frame, hi = sys._getframe(1), lo if hi is None else hi
        is_claim = frame.f_code.co_name == "stated_box"  # A wider one is another claim.
        while frame and not frame.f_code.co_filename.endswith(files):
            frame = frame.f_back
        if frame and not is_claim:
            places[place := (frame.f_code.co_name, frame.f_lineno, frame.f_lasti)] = None
            if place == chosen:
                lo, hi = lo * (1 - 1e-6 * np.sign(lo)), hi * (1 + 1e-6 * np.sign(hi))
        self.lo, self.hi = lo, hi

    monkeypatch.setattr(Interval, "__init__", widened)
    with _checking("the step"):
        tight, lowered = np.concatenate(bounds(), None), 0
        for chosen in list(places):
            found = np.concatenate(bounds(), None)
            assert (found <= tight + 1e-11).all(), chosen
            lowered += (found < tight - 1e-9).any()
    assert lowered


def step_of(name, path, monkeypatch):
    """The sample's step, and the subproblem that reaches it."""
    (fields, own), rule, seen = sample(name), name.split()[0], []
    own["chosen"], true = True, RULES[rule]
    with monkeypatch.context() as patch:
        patch.setitem(RULES, rule, lambda *given: seen.append(given) or true(*given))
        check(save(path / "proof.npz", fields))
    return next(given for given in seen if "chosen" in given[1])


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("reweighted box", "reweighted"),
        ("convex box", "convex"),
        ("aligned", "symmetry"),
        ("split", "fixing"),
    ],
)
def test_a_wider_interval_raises_no_bound(name, files, tmp_path, monkeypatch):
    problem, step = step_of(name, tmp_path, monkeypatch)

    def bounds():
        found = RULES[name.split()[0]](problem, step)
        return found.floor, found.cutoff, found.constant or 0.0

    assert_wider_proves_no_more(bounds, files, monkeypatch)


def test_a_wider_interval_raises_no_chance_or_surprise_of_the_forests(tmp_path, monkeypatch):
    (problem, step), seen = step_of("reweighted box", tmp_path, monkeypatch), []
    step.floats("chances", None)[:] *= 0.9  # The picks must then be scaled down to them.
    monkeypatch.setattr(
        reweighted, "_mean_costs", lambda *given: seen.append(given) or np.zeros(2 * problem.free)
    )

    def bounds():
        reweighted.reweighted(problem, step)
        _, _, picks, _, surprises = seen.pop()
        return picks, surprises

    assert_wider_proves_no_more(bounds, "reweighted", monkeypatch)


def test_a_variables_picks_in_one_order_are_scaled_down_to_chances():
    step = record(picks=np.full((1, 10), 0.6))
    picks, unpicked = reweighted._chances(pinned(), step, np.ones(10), np.ones(3))
    totals = np.add.reduceat(picks[0], pinned().arcs.start[:-1])[:3] + unpicked[0]
    assert ((totals > 1 - 1e-12) & (totals <= 1)).all()


def pinned():
    """Three free variables, of which the last has little coupling, and a pin."""
    edges, weights = np.array([(0, 1), (0, 1), (0, 1), (1, 2), (0, 3)]), np.array([7, 6, 5, 0.3, 2])
    box = Interval(np.full(4, -2.0), np.full(4, 1.0))
    return Problem(np.array([0.3, -1, 2]), np.array([0.7]), edges, weights, box)


@pytest.mark.parametrize("rule", ["ladder_mesh", "tangent_mesh", "chord_mesh"])
def test_a_wider_interval_raises_no_cost_of_a_mesh(rule, monkeypatch):
    step = record(
        variables=np.repeat(np.arange(3), 2),
        cells=np.tile([[-2, -0.5], [-0.5, 1]], (3, 1)),
        knots=np.array([0.0, 4, 8, 9]),
        middles=np.array([-1.2, 0.3]),
        rungs=np.tile([0, 1], 3),
        planes=np.arange(16),
        cavities=np.random.default_rng(0).normal(size=(16, 2, 2)),
    )
    for module in mesh, ladder:
        monkeypatch.setattr(module, "inferred", lambda _, energy, __: (energy.unary, energy.tables))
    files = "ladder mesh formulas" if rule == "ladder_mesh" else "mesh"
    assert_wider_proves_no_more(lambda: RULES[rule](pinned(), step), files, monkeypatch)


def test_a_wider_interval_lowers_no_value_of_a_point(monkeypatch):
    def bounds():
        return [-persistency.value_above(pinned(), np.array([0.4, -1, 2, 0.7]))]

    assert_wider_proves_no_more(bounds, "persistency", monkeypatch)


def test_a_wider_interval_narrows_no_message_from_the_corners(monkeypatch):
    def bounds():
        propagation._narrow_to_corners(pinned(), into := np.full((2, 10), 9.0))
        return [-into]

    assert_wider_proves_no_more(bounds, "propagation", monkeypatch)


def test_interval_bp_charges_for_messages_that_vanish_in_a_long_sum():
    edges, tiny = np.column_stack((np.zeros(900, int), np.arange(1, 901))), 0.49 * np.spacing(128.0)
    messages = propagation._Messages(Problem.whole(np.zeros(901), edges, np.full(900, 300.0)))
    messages.into[:, :900] = np.append(128, np.full(899, tiny))
    messages.send(np.array([0]))
    assert (messages.z[:, 0] - 128 >= 899 * tiny).all()


def above_f(w, keys):
    """How far the ladder's energy is above F, for one edge at one point."""
    network, z = built(np.zeros(2), [(0, 1)], np.array([w]), []), np.full(2, 20.0)
    problem = Problem(network.theta, network.fixed, network.edges, network.weights, Interval(z))
    step = record(
        variables=np.arange(2),
        cells=np.full((2, 2), 20.0),
        knots=np.array([0, 2.0**53]),
        middles=z[:1],
        rungs=np.zeros(2, int),
        planes=np.array(keys),
        cavities=np.repeat([20.0, 10.0], 4).reshape(2, 2, 2),
    )
    energy = ladder._energy(mesh.Mesh(problem, step), step)
    return energy.unary.sum() + energy.tables.sum() - value(network, z)


@pytest.mark.parametrize("w", [0.7, 1.4])
def test_the_ladder_pays_for_a_coupling_that_its_knots_cannot_mix(w, monkeypatch):
    """The weights of the knots are multiples of 2^-53, so both couplings become 1."""
    assert -1 < above_f(w, [0, 1]) <= 0
    if w < 1:
        assert_wider_proves_no_more(lambda: [above_f(w, [0, 1])], "ladder", monkeypatch)


@pytest.mark.parametrize("knot", [0, 1])
def test_the_ladder_needs_the_planes_of_both_knots(knot):
    with pytest.raises(Rejected, match="plane is missing"):
        above_f(1.0, [knot, knot])


@pytest.mark.parametrize("error", [0.0, 1e-9])
def test_the_ladders_planes_are_lowered_by_five_roundings_and_the_error_in_q(error):
    knots = np.linspace(0, 300, BLOCK // 2 + 9)
    y, concave = np.random.default_rng(0).normal(0, 50, (len(knots), 2, 2)), concave_share(knots)
    step = record(planes=np.arange(len(knots)), cavities=y)
    found, share = ladder._planes(knots, concave, 1, error, step)[1], 1 - Interval(concave[:, None])
    level, *slopes = (
        x.lo for x in plane(Interval(knots[:, None]), *y.T.swapaxes(1, 2), share, share)
    )
    size = np.abs(slopes).sum(axis=0)
    assert (level - found[..., 0] >= 5 * 2.0**-53 * (abs(level) + size) + error * size).all()
    assert np.array_equal(found[..., 1:], np.stack(slopes, axis=-1))


def square(kind, pairs, columns=2, sign=1):
    """What a square leaves of no energy on three variables, and the square's fields."""
    random, pairs = np.random.default_rng(0), np.array(pairs)
    factor, f = random.normal(size=(4, columns)), sign * random.normal(size=6)
    factor[:, 2:] = 0.9 * 2.0**-27 * factor[:, :1]  # These vanish in a sum of products.
    fields = {"factor": factor, "positions": f}
    if kind == "features":
        fields = {"features": f, "across": random.random(len(pairs)), "diagonal": np.full(3, 2.0)}
    energy = dual.Energy(np.full(3, 2), np.zeros(6), pairs[:0], np.empty(0))
    return lambda: dual._less_square(energy, record(**fields), pairs), fields


@pytest.mark.parametrize("kind", ["factor", "features"])
def test_a_wider_interval_raises_no_cost_of_a_square(kind, monkeypatch):
    assert_wider_proves_no_more(square(kind, [(0, 1)])[0], "dual", monkeypatch)


@pytest.mark.parametrize(
    ("kind", "kept", "columns", "sign"),
    [("features", 3, 2, 1), ("factor", 2, 2, 1), ("factor", 2, 2, -1), ("factor", 3, 4000, 1)],
)
def test_no_less_than_the_square_is_taken_out(kind, kept, columns, sign):
    pairs, exact = [(0, 1), (0, 2), (1, 2)][:kept], np.vectorize(Fraction, otypes=[object])
    left, fields = square(kind, pairs, columns, sign)
    unary, tables, constant = map(exact, left())
    if kind == "factor":
        head, tail = exact(fields["factor"][:, :2]), exact(fields["factor"][:, -1])
        matrix, f = head @ head.T + (columns - 2) * np.outer(tail, tail), fields["positions"]
    else:
        matrix, f = np.diag([*fields["diagonal"], 0]), fields["features"]
        matrix[*np.transpose(pairs)] = 2 * fields["across"]
    for x in itertools.product(range(2), repeat=3):
        s = exact(np.append(f[labels := np.add(x, [0, 2, 4])], 1.0))
        entries = [4 * p + 2 * x[i] + x[j] for p, (i, j) in enumerate(pairs)]
        excess = unary[labels].sum() + tables[entries].sum() + constant + s @ exact(matrix) @ s
        assert (-1e-9 if kept == 3 else -np.inf) <= excess <= 0


@pytest.mark.parametrize("columns", [2, 40])
def test_the_products_of_a_factors_rows_are_enclosed_where_they_cancel(columns, monkeypatch):
    factor, seen = np.random.default_rng(0).normal(size=(13, columns)), []
    factor[1:, -1] = -factor[1:, :-1] @ factor[0, :-1] / factor[0, -1]
    pairs = np.column_stack((np.zeros(11, int), np.arange(1, 12)))
    monkeypatch.setattr(dual, "_products", lambda *given: seen.append(given[2]))
    energy = dual.Energy(np.ones(12, int), np.zeros(12), pairs[:0], np.empty(0))
    dual._less_factor(energy, record(factor=factor, positions=np.ones(12)), pairs)
    exact = np.vectorize(Fraction, otypes=[object])(factor)
    products = -exact[1:12] @ exact[0]
    assert ((seen[0].lo <= products) & (products <= seen[0].hi)).all()
