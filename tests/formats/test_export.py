import subprocess
import sys

import numpy as np
import pytest

from bethe_opt import Energy, export, read_energy
from tests.formats.oracles import energies, random_energy, refusal


def by_highs(path):
    import highspy

    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("mip_rel_gap", 0)
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return highs.getObjectiveValue()


_TOULBAR2 = """
import sys, pytoulbar2
problem = pytoulbar2.CFN(resolution=7 * (not sys.argv[1].endswith("wcsp")))
problem.Read(sys.argv[1])
labels, cost, _ = problem.Solve()
print(cost, *labels)
"""


def by_toulbar2(path):
    """The cost and the labels. It keeps global state, so each file gets a process."""
    pytest.importorskip("pytoulbar2")
    command = [sys.executable, "-c", _TOULBAR2, path]
    run = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    cost, *labels = map(float, run.stdout.splitlines()[-1].split())
    return cost, labels


@pytest.mark.parametrize("name", ["e.uai", "e.LG", "e.wcsp", "e.wcsp.xz"])
@pytest.mark.parametrize("forbidden", [0, 0.2])
def test_every_value_maps_back_within_the_stated_rounding(tmp_path, name, forbidden):
    energy = random_energy(1, forbidden)
    done = export(energy, tmp_path / name)
    mapped = done.energy(energies(read_energy(done.path)))
    assert done.rounding < 1e-10
    assert mapped == pytest.approx(energies(energy), rel=0, abs=done.rounding)


@pytest.mark.parametrize("format", ["lp", "mps"])
@pytest.mark.parametrize("seed", range(4))
def test_highs_finds_our_optimum(tmp_path, format, seed):
    energy = random_energy(seed, 0.1 * (seed % 2))
    done = export(energy, tmp_path / f"e.{format}")
    assert done.energy(by_highs(done.path)) == pytest.approx(energies(energy).min(), abs=1e-7)


@pytest.mark.parametrize("format", ["lp", "mps"])
def test_the_program_is_integer(tmp_path, format):
    odd_cycle = Energy([[0, 0]] * 3, [(0, 1), (1, 2), (2, 0)], [np.eye(2)] * 3)
    assert by_highs(export(odd_cycle, tmp_path / f"e.{format}").path) == pytest.approx(1)


@pytest.mark.parametrize("name", ["e.uai", "e.LG", "e.wcsp"])
@pytest.mark.parametrize("forbidden", [0, 0.2])
def test_toulbar2_finds_our_optimum(tmp_path, name, forbidden):
    energy = random_energy(2, forbidden)
    done, least = export(energy, tmp_path / name), energies(energy).min()
    cost, labels = by_toulbar2(done.path)
    assert energy.evaluate(labels) == least
    if done.format == "wcsp":
        assert done.energy(cost) == pytest.approx(least, abs=done.rounding)


def test_whole_costs_are_not_scaled(tmp_path):
    done = export(Energy([[3, 5], [0, 1]], [(0, 1)], [[[1, np.inf], [4, 2]]]), tmp_path / "e.wcsp")
    assert (done.offset, done.scale) == (4, 1)
    assert energies(read_energy(done.path)).tolist() == [0, np.inf, 5, 4]


@pytest.mark.parametrize("format", ["uai", "lg", "wcsp"])
@pytest.mark.parametrize(
    "energy",
    [Energy([], [], [], 2.5), Energy([[np.inf] * 2], [], []), Energy([[1, 2]], [], [], np.inf)],
)
def test_empty_and_infeasible_energies(tmp_path, format, energy):
    done = export(energy, tmp_path / "e", format=format)
    assert done.energy(energies(read_energy(done.path, format=format))) == pytest.approx(
        energies(energy)
    )


def test_refusals_leave_no_file(tmp_path):
    steep = Energy([[0, 1e4]], [], [])
    assert ".LG" in refusal(export, steep, tmp_path / "e.uai")
    assert "no suffix" in refusal(export, steep, tmp_path / "e.txt")
    assert "a Model or an Energy" in refusal(export, [], tmp_path / "e.lp")
    assert not list(tmp_path.iterdir())
