"""Ising, QUBO and max-cut files: every layout of one objective gives each state the same value."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

from bethe_opt import read
from bethe_opt.formats.energies import read_problem
from bethe_opt.formats.models import load
from tests.formats.objectives import FILES, FULL, ISING, QUBO, UPPER, H, lines, saved, table, values
from tests.formats.oracles import log_weights, log_z, refusal


@pytest.mark.parametrize("case", FILES)
def test_every_state_has_its_value(file, case, caplog):
    name, contents, kind, expected = FILES[case]
    path = file(name, contents)
    problem = read_problem(path, kind=kind)
    assert values(path, kind=kind) == pytest.approx(expected)
    maximised = kind == "maxcut" or case == "qpbo, spins"
    assert problem.sense == (-1 if maximised else 1)
    assert ("maximised" if maximised else "minimised") in problem.convention
    model = read(path, kind=kind, temperature=2)
    assert log_weights(model) == pytest.approx(-problem.sense * expected / 2)
    assert log_weights(read(path, kind=kind, temperature=2, maximise=True)) == pytest.approx(
        expected / 2
    )
    assert model.convention.startswith(problem.convention)
    assert not caplog.records


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_files_by_dimod(file, vartype, monkeypatch):
    dimod = pytest.importorskip("dimod")
    from dimod.serialization import coo

    bqm, expected = dimod.BQM(H, UPPER, 0, vartype), ISING if vartype == "SPIN" else QUBO
    assert values(file("m.coo", coo.dumps(bqm, vartype_header=True))) == pytest.approx(expected)
    bqm.offset = 2
    bqm.relabel_variables({0: "z", 1: (0, 1)})
    binary = file("m.bqm", bqm.to_file().read())
    assert values(binary) == pytest.approx(expected + 2)
    assert read(binary).names == ("z", (0, 1), 2)
    serialised = file("m.json", json.dumps(bqm.to_serializable()))
    assert sorted(values(serialised)) == pytest.approx(sorted(expected + 2))
    assert "dimod reads no" in refusal(read, file("cut.bqm", binary.read_bytes()[:-120]))
    monkeypatch.setitem(sys.modules, "dimod", None)
    assert "bethe-opt[dimod]" in refusal(read, binary)


def test_names_and_evidence_go_by_the_files_own_numbers(file):
    path = file("m.qh", FILES["qubist"][1])
    assert read(path).names == (0, 4, 2047)
    seen = read(path, evidence=file("e", "1 2047 1"))
    assert log_z(seen) == pytest.approx(np.log(np.exp(-ISING[1::2]).sum()))
    assert read(file("m.csv", FILES["csv, reordered"][1]), kind="qubo").names == ("a", "b", "c")


@pytest.mark.parametrize(
    ("name", "text", "vertex"),
    [
        ("m.txt", "3 6\n" + lines(vertices=(1, 2, 3)), "2"),
        ("m.txt", "3 6\n" + lines(), "1"),
        ("m.txt", lines(vertices=(1, 2, 3)), "2"),
        ("m.txt", lines(vertices="abc"), "b"),
        ("m.txt", lines(vertices=("a", "0", "c")), "0"),
        ("m.mtx", saved(mmwrite, sparse.coo_array(FULL)), "2"),
        ("m.csv", table(FULL), "1"),
        ("m.csv", table(FULL, top=[*"abc"]), "b"),
        ("m.csv", table(FULL, top=[*"abc"]), "1"),
    ],
)
def test_evidence_calls_a_vertex_what_its_file_does(file, name, text, vertex):
    options = {"kind": "ising", "evidence": file("e", f"1 {vertex} 1")}
    assert np.argwhere(np.isinf(read(file(name, text), **options).unary)).tolist() == [[1, 0]]
    assert read_problem(file(name, text), **options).observed.tolist() == [0, 1, 0]


def test_evidence_on_a_graph_file_and_on_words(file):
    graph, seen = file("g.txt", "3 2\n1 2\n2 3\n"), file("e", "1 1 1")
    assert np.isinf(load(f"graph:file={graph}", evidence=seen).unary[0, 0])
    named = file("m.txt", lines(vertices="abc"))
    assert "no variable has the label" in refusal(read, named, kind="ising", evidence=seen)


def test_only_tables_need_pandas(file):
    paths = [
        file(f"{k}{FILES[case][0]}", FILES[case][1]) for k, case in enumerate(("header", "mtx"))
    ]
    code = "import sys, bethe_opt as b; [b.read(p, kind='ising') for p in sys.argv[1:]]; "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'pandas' not in sys.modules", *paths], check=True
    )
