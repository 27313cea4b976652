"""Each proof of the semidefinite bound, from arbitrary numbers and from factors that are wrong.

References are in extended precision. The tests are brief, as tests.mutate runs them many times.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from bethe_opt import Energy, Start, Stop
from bethe_opt.base.arrays import owners
from bethe_opt.energy.restrict import restrict
from bethe_opt_backends.sdp import Sdp, definite, squares
from bethe_opt_backends.sdp.bound import Proof
from bethe_opt_backends.sdp.definite import Symmetric
from bethe_opt_backends.sdp.layout import lay_out, message_labels
from bethe_opt_backends.sdp.pairs import settle
from bethe_opt_backends.sdp.triangles import Triangles
from bethe_opt_check import definite as checker
from bethe_opt_check.container import Rejected
from bethe_opt_check.interval import Interval
from tests.minimize.energies import all_energies, complete, min_marginals, random_energy, spin_glass

LONG = np.longdouble


def assert_below(bound, exact, tolerance):
    assert np.all(bound <= exact)
    assert np.all(bound >= exact - tolerance)


def proof_of(energy, messages, matrix, features):
    layout, constant = lay_out(energy)
    settled = settle(
        layout, messages, matrix.across, features, np.zeros(layout.block[-1], np.float32)
    )
    return Proof(layout.label_start, constant, settled, matrix, features)


@pytest.mark.parametrize("large", ["nothing", "costs", "messages", "across", "diagonal"])
def test_the_bound_is_the_sum_of_the_least_brackets(large):
    for seed in 0, 1, 4:
        random = np.random.default_rng(seed)

        def draw(name, count, random=random):
            return random.normal(0, 1e9 if name == large else 1, count)

        energy = random_energy(seed, n=3, forbidden=0, scale=1e9 if large == "costs" else 1)
        layout, variable = lay_out(energy)[0], owners(energy.label_start)
        messages, f = draw("messages", layout.message_start[-1]), draw("f", len(variable))
        across = draw("across", len(layout.pairs))
        matrix = Symmetric(layout.pairs, across, abs(across).sum() + abs(draw("diagonal", 3)))
        proof, labels = proof_of(energy, messages, matrix, f), message_labels(layout)

        own = energy.unary_costs - matrix.diagonal[variable] * f.astype(LONG) ** 2
        np.subtract.at(own, labels, messages)
        floors = np.minimum.reduceat(own, energy.label_start[:-1])
        exact, extra = floors.sum() + energy.constant, own - floors[variable]
        for p, (i, j) in enumerate(layout.pairs.tolist()):
            x, y = (slice(*layout.message_start[end : end + 2]) for end in (2 * p, 2 * p + 1))
            table = -2 * across[p] * np.outer(f[labels[x]].astype(LONG), f[labels[y]])
            table = table + messages[x, None] + messages[y]
            for e, edge in enumerate(energy.edges.tolist()):
                if sorted(edge) == [i, j]:
                    table += energy.table(e) if edge[0] == i else energy.table(e).T
            exact += table.min()
            extra[labels[x]] += table.min(axis=1) - table.min()
            extra[labels[y]] += table.min(axis=0) - table.min()
        near = 1e-11 if large == "nothing" else 1e-2
        assert_below(proof.bound, exact, near)
        assert_below(proof.label_bounds(), exact + extra, near)
        assert (proof.joint_label_bounds(1e-3) <= min_marginals(energy)[1]).all()


@pytest.mark.parametrize("large", ["mine", "theirs", "across", "diagonal", "merged"])
def test_rounding_is_charged_where_a_bracket_cancels(large):
    """With one label each, the brackets add up to the energy less the square."""
    for draws in np.random.default_rng(0).normal(size=(12, 8)):
        sizes = [
            1e9 if name == large else 1
            for name in ("mine", "theirs", "across", "diagonal", "merged")
        ]
        (mine, theirs, across, diagonal, merged), (x, y, cost) = draws[:5] * sizes, draws[5:]
        tables = [cost - mine - theirs + 2 * across * x * y]
        tables += [merged, -merged] * (large == "merged")
        unary = [[mine + diagonal * x * x], [theirs]]
        energy = Energy(unary, [(0, 1)] * len(tables), np.reshape(tables, (-1, 1, 1)))
        matrix = Symmetric(np.array([[0, 1]]), np.array([across]), np.array([diagonal, 0.0]))
        proof = proof_of(energy, np.array([mine, theirs]), matrix, np.array([x, y]))
        square = LONG(x) * (LONG(x) * diagonal + 2 * LONG(y) * across)
        assert_below(proof.hope, all_energies(energy).sum() - square, 1e-3)


def test_messages_that_cancel_at_a_variable_are_charged():
    for first, small in np.random.default_rng(0).normal(0, [1e9, 1], (12, 2)):
        energy = Energy([[small], [0], [0]], [(0, 1), (0, 2)], [[[-first]], [[first]]])
        matrix = Symmetric(energy.edges, np.zeros(2), np.zeros(3))
        proof = proof_of(energy, np.array([first, 0, -first, 0]), matrix, np.zeros(3))
        assert proof.settled.kept[0] <= small


def test_a_remainder_that_rounds_to_nothing_is_charged():
    for entry in np.random.default_rng(0).random(8):
        exact, none = abs(entry - LONG(np.sqrt(entry)) ** 2), np.empty((0, 2), int)
        assert definite.shortfall(Symmetric(none, np.empty(0), entry[None]), np.ones(1)) >= exact
        assert checker.shortfall(Interval(entry[None]), none, Interval(np.empty(0))) >= exact


def quadratic(seed, lean):
    """An energy that is a square plus a parabola for each variable, and its proof."""
    random, x = np.random.default_rng(seed), np.linspace(-1.5, 1, 11)
    root, pairs = random.normal(size=(3, 3)), np.array(complete(3))
    whole = root @ root.T
    matrix = Symmetric(pairs, whole[tuple(pairs.T)], whole.diagonal().copy())
    unary = [d * x**2 + 0.5 * (x - lean * random.integers(-2, 3)) ** 2 for d in matrix.diagonal]
    energy = Energy(unary, pairs, [2 * s * np.outer(x, x) for s in matrix.across], 0.3)
    return energy, proof_of(energy, np.zeros(66), matrix, np.tile(x, 3))


@pytest.mark.parametrize("lean", [0, 0.25])
def test_joint_label_bounds_are_nearly_exact_on_a_quadratic(lean):
    for seed in range(3):
        energy, proof = quadratic(seed, lean)
        exact = min_marginals(energy)[1]
        for spend, near in (1e-6, 0.3), (0.3, 0.6):
            assert_below(proof.joint_label_bounds(spend), exact, near + 0.2 * exact)


def test_a_matrix_that_is_not_semidefinite_proves_nothing():
    energy, proof = quadratic(0, 0.25)
    for diagonal in np.zeros(3), np.array([9.0, -1, 9]):
        matrix = proof.matrix._replace(diagonal=diagonal)
        spoilt = proof_of(energy, np.zeros(66), matrix, proof.features)
        assert spoilt.bound == spoilt.label_bounds().max() == -np.inf
        assert (spoilt.joint_label_bounds(0.1) <= min_marginals(energy)[1]).all()
        with pytest.raises(Rejected):
            checker.shortfall(Interval(diagonal), matrix.pairs, Interval(matrix.across))


def test_what_a_factor_misses_is_taken_off_the_bound(monkeypatch):
    _, proof = quadratic(0, 0.25)
    monkeypatch.setattr("bethe_opt_backends.sdp.bound.shortfall", lambda _, reach: reach.sum())
    assert proof.bound == pytest.approx(proof.hope - 4.5)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_remainder_of_any_sparse_factor_is_measured(noise, monkeypatch):
    random, n = np.random.default_rng(0), 30
    pairs = np.unique(random.integers(n // 2, size=(50, 2)) + np.array([0, n // 2]), axis=0)
    matrix = Symmetric(pairs, random.normal(size=len(pairs)), np.full(n, 6.0))
    lu = sparse.linalg.splu(
        matrix.compressed(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}
    )
    lower = lu.L.copy()
    lower.data += random.normal(0, noise, lower.nnz)
    wrong = SimpleNamespace(L=lower, U=lu.U, perm_c=lu.perm_c, perm_r=lu.perm_r)
    monkeypatch.setattr(sparse.linalg, "splu", lambda *_, **__: wrong)
    factor = (lower.toarray() * np.sqrt(lu.U.diagonal()))[lu.perm_c]
    left, reach = abs(matrix.dense() - factor.astype(LONG) @ factor.T), random.random(n)
    exact = reach @ left @ reach
    assert_below(-definite.shortfall(matrix, reach), -exact, 0.02 * exact + 1e-11)

    monkeypatch.setattr(np.linalg, "cholesky", lambda _: factor)
    for dense, width in (n, 0.0), (0, 0.0), (0, 1.0):
        monkeypatch.setattr(checker, "_DENSE", dense)
        entries = Interval(matrix.diagonal, matrix.diagonal + width), pairs, Interval(matrix.across)
        exact = left.sum(axis=1) + width
        assert_below(-checker.shortfall(*entries), -1.999 * exact, 0.01 * exact + 1e-10)


@pytest.mark.parametrize("spoilt", [None, "cholesky", "inv"])
def test_a_square_rises_as_far_as_is_claimed_whatever_lapack_gives(spoilt, monkeypatch):
    random, variable = np.random.default_rng(0), np.repeat([0, 1], 3)
    if spoilt:
        true = getattr(np.linalg, spoilt)
        monkeypatch.setattr(np.linalg, spoilt, lambda a: true(a) * random.normal(1, 0.1, a.shape))
    for _ in range(20):
        root, features = random.normal(size=(3, 4)), random.normal(size=6)
        matrix, f = root @ root.T, np.ones((6, 3), LONG)
        exact = matrix.astype(LONG)
        for k, (i, x) in enumerate(zip(variable, features, strict=True)):
            f[k, [i, 1 - i]] = x, -(exact[0, 1] * x + exact[1 - i, 2]) / exact[1 - i, 1 - i]
        reach = abs(f).max(axis=0).astype(float)
        bounds = squares.rises(matrix, reach, variable, features)
        assert_below(bounds, ((f @ exact) * f).sum(axis=1), np.inf if spoilt else 1e-9)
        factor, error = squares.factorised(matrix, reach)
        assert error >= reach @ abs(exact - factor.astype(LONG) @ factor.T) @ reach
    assert (squares.rises(-np.eye(3), np.ones(3), variable, np.ones(6)) <= -3).all()


def test_sums_are_rounded_down_and_an_overflow_proves_nothing():
    for terms in np.random.default_rng(0).normal(0, [1, 1e3, 1, 1e3], (40, 4)) ** 3:
        exact, near = terms.sum(dtype=LONG), 1e-14 * abs(terms).sum()
        assert_below(squares.sum_below(*terms), exact, near)
        assert_below(squares.above(terms[0], *terms[1:, None]), exact, near)
        assert_below(squares.above(terms[1], terms[:1]), terms[:2].sum(dtype=LONG), near)
    with np.errstate(invalid="ignore"):
        for end in np.inf, np.nan:
            assert squares.sum_below(1.0, end) == squares.above(1.0, np.array([end])) == -np.inf


@pytest.mark.parametrize(("scale", "weight"), [(1, 0), (1, 1), (1e9, 1), (1, 1e9)])
def test_spins_and_triangles_give_back_the_energy(scale, weight):
    for seed in 0, 3, 5:
        energy = random_energy(seed, n=6, most_labels=2, forbidden=0, scale=scale)
        random, spins = np.random.default_rng(seed), Triangles(energy, Start(), Stop())
        size, exact = len(spins.costs), all_energies(energy).ravel()
        corners = np.sort([random.permutation(size)[:3] for _ in range(4)])
        spins.triangles = np.hstack((corners, random.choice([-1, 1], (4, 2))))
        spins.weights = weight * random.random(4)
        s = np.ones((size, len(exact)), LONG)
        s[:-1] = 2 * np.indices(energy.labels).reshape(6, -1)[spins.free] - 1
        (i, j, k), (a, b) = s[corners.T], spins.triangles.T[3:, :, None]
        slack = spins.weights @ (a * i * j + b * i * k + a * b * j * k + 1)
        proof = spins.prove()
        square = proof.base + (s * (proof.matrix @ s)).sum(axis=0)
        assert_below(square, exact - slack, 1e-10 * (scale + weight))
        assert proof.base - 1e-9 * (scale + weight) <= proof.bound <= square.min()
        if weight == 0:
            joint = proof.joint_label_bounds(0.5)
            assert proof.bound < joint.max()
            assert (joint <= min_marginals(energy)[1]).all()


def test_each_triangle_has_three_spins_and_no_negative_weight_even_after_spins_are_fixed():
    energy = Energy([[0, 0.1]] * 7, complete(7), [np.eye(2) * (1 + k / 99) for k in range(21)])
    spins = Triangles(energy, Start(), Stop())
    for _ in range(2):
        spins.ascend(Stop())
    part = restrict(energy, ~np.isin(np.arange(14), [1, 6]))
    heir = Triangles(part.energy, Start(state=spins.state, old_labels=part.old_labels), Stop())
    for each in spins, heir:
        assert (np.diff(each.triangles[:, :3]) > 0).all()
        assert (abs(each.triangles[:, 3:]) == 1).all()
        assert len(each.weights) == len(each.triangles)
        assert each.weights.min() >= 0 < each.weights.max()


@pytest.mark.parametrize(
    ("energy", "wants_dual"),
    [
        (spin_glass(complete(4), 0), False),
        *((spin_glass(complete(3), 1, labels=3), k) for k in (0, 1)),
    ],
)
def test_an_answer_has_the_bounds_that_were_proved(energy, wants_dual):
    least, with_label = min_marginals(energy)
    for effort in 0, 2e6:
        start = Start(effort=effort, wants_dual=wants_dual, cutoff=float(least) + 0.3)
        answer = Sdp().solve(energy, gap=1e-3, stop=Stop(), start=start)
        assert_below(answer.lower_bound, least, 0.3 if effort else 9)
        assert (answer.label_bounds <= with_label).all()
        assert (answer.dual is not None) == wants_dual
        is_near = energy.evaluate(answer.labels) - answer.lower_bound <= 1e-3
        assert (answer.status == "optimal") == is_near
    assert answer.label_bounds.max() > least + 0.1


def test_a_call_without_a_proof_claims_nothing(monkeypatch):
    monkeypatch.setattr("bethe_opt_backends.sdp.run._BRIEF", 0)
    answer = Sdp().solve(spin_glass(complete(3), 1, labels=3), gap=0.0, stop=Stop(0))
    assert answer.lower_bound == answer.label_bounds.max() == -np.inf
