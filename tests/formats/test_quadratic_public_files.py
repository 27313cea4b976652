"""Quadratic files from other tools and from people have their known values."""

import numpy as np
import pytest

from bethe_opt import read, solve
from bethe_opt.formats.energies import read_problem


@pytest.mark.parametrize(
    ("name", "options", "best"),
    [
        ("ising/bqp50_1.qubo", [], -5176),
        ("ising/bqp50_1.qubo", ["--maximise"], 2098),
        ("ising/smallestTest.qubo", [], -2.5),
        ("ising/sampleQUBO.txt", ["--kind", "qubo", "--maximize"], 6),
        ("ising/sampleMaxCut.txt", ["--kind", "maxcut"], 3),
        ("ising/spin02.qh", [], -3.7),
        ("ising/spin02.json", [], -6.669),
        ("ising/haplotype.qpbo", [], 25979.727539),
        ("faults/plus.mtx", ["--kind", "ising"], -4.5),
        ("faults/one-percent.mtx", ["--kind", "maxcut"], 4),
        ("faults/comment.qubo", [], -2),
        ("misread/dimod.coo", [], -4.5),
        ("misread/ising-headerless.txt", ["--kind", "ising"], -4.5),
        ("misread/edges-zero-based.txt", ["--kind", "maxcut"], 3),
        ("misread/couplings.mtx", ["--kind", "ising"], -3),
        ("misread/couplings.csv", ["--kind", "ising"], -3),
    ],
)
def test_other_tools_files_have_their_known_optima(cli, data, name, options, best):
    answer = cli("map", data / name, *options, "--json").json()
    assert (answer["status"], answer["value"]) == ("optimal", pytest.approx(best, abs=1e-6))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("blank-diagonal.csv", {}, 6.40094),
        ("upper-triangle.csv", {}, 6.40094),
        ("id-column.csv", {"format": "edges"}, 4.50771),
        ("weight-first.csv", {"format": "edges"}, 8.16570),
        ("three-edges.csv", {"kind": "qubo"}, 3.21100),
        ("named-vertices.txt", {}, 4.27201),
        ("decimal-commas.txt", {}, 7.15558),
        ("edges.csv", {}, 5.70889),
        ("gephi.csv", {}, 2.24173),
        ("sparse.npz", {}, 7.27448),
        ("title-rows.csv", {}, 1256.04528),
    ],
)
def test_tables_as_people_save_them_have_their_known_values(data, name, options, expected):
    model = read(data / "faults" / name, **{"kind": "ising"} | options)
    assert solve(model, eps=1e-6).lower == pytest.approx(expected, abs=1e-5)


def test_a_list_with_neither_header_nor_counts(data):
    path = data / "ising/chimera128-001.txt"
    i, j, weights = np.loadtxt(path).T
    spins = np.random.default_rng(0).choice([-1, 1], 128)
    one, other = spins[i.astype(int) - 1], spins[j.astype(int) - 1]
    value = read_problem(path, kind="ising").energy.evaluate(spins > 0)
    assert value == pytest.approx(weights @ np.where(i == j, one, one * other))
