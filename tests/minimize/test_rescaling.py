"""Rescaling and gathering against sums of fractions, on energies that defeat a careless version."""

import itertools
from fractions import Fraction

import numpy as np

from bethe_opt import Answer, Energy
from bethe_opt.energy.backend import Dual
from bethe_opt.energy.penalties import gathered
from bethe_opt.energy.rescaling import Rescaled
from bethe_opt_backends.mplp import Mplp
from tests.minimize.test_penalties import every_energy, exactly


def test_bounds_move_by_the_whole_offset_and_are_rounded_down():
    energy = Energy([[1e9 + 0.1, 1e9 + 0.7], [-3e9, 1e15]], [], [], 0.3)
    scaled = Rescaled(energy, Fraction(1, 3)).again(known := np.array([1, 0]))
    assert scaled.offset + exactly(scaled.energy, known) == exactly(energy, known) + Fraction(1, 3)
    for bound in np.linspace(-1, 1, 9).tolist():
        for moved, sign in (scaled.original_bound(bound), 1), (scaled.own_bound(bound), -1):
            assert 0 <= Fraction(bound) + sign * scaled.offset - Fraction(moved) < 1e-6
    assert scaled.original_bound(-np.inf) == -np.inf


def test_a_penalty_is_cut_down_to_no_less_than_the_known_labelling_pays():
    for least, excess in itertools.product((-(2.0**60), 2.0**60, -9.0, 9.0), (1.0, 30.0)):
        energy = Energy([[least, least + 2.0**70], [0, excess]], [], [])
        scaled = Rescaled(energy).again(known := np.array([0, 1]))
        assert exactly(scaled.energy, [1, 0]) > exactly(scaled.energy, known)
        assert scaled.offset + exactly(scaled.energy, known) == exactly(energy, known)


def test_gathering_keeps_every_energy_on_any_edges_or_gives_up():
    changed = set()
    for seed in range(6):
        random = np.random.default_rng(seed)
        labels, edges = [2, 3, 3], [(1, 0), (2, 1), (0, 2)]
        unary = [random.integers(9, size=k) + seed % 2 * random.random(k) for k in labels]
        tables = [1e6 * random.integers(9, size=(labels[i], labels[j])) for i, j in edges]
        energy = Energy(unary, edges, tables)
        assert every_energy(gathered(energy)) == every_energy(energy)
        changed.add(gathered(energy) is not energy)
    assert changed == {False, True}


def test_messages_whose_sum_would_be_rounded_are_not_used(monkeypatch):
    energy = Energy([[0, 0]] * 3, [(0, 1), (0, 2)], [2.0**20 * np.eye(2)] * 2)
    answer = Answer("unknown", dual=Dual(energy.edges, np.array([0, -(2.0**70), 0, 0, 0, 1, 0, 0])))
    monkeypatch.setattr(Mplp, "solve", lambda *_, **__: answer)
    assert every_energy(gathered(energy)) == every_energy(energy)
