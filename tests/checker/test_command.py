"""Certificates as users make and check them."""

import ast
import io
import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import bethe_opt_check
from benchmarks.certificates import adversary, fault_of
from bethe_opt import InputError, Interrupted, Model, generate, read, solve
from bethe_opt_check import check, container
from tests.checker.records import load, save
from tests.formulas.draws import EFFORT

SPEC = "complete:n=6,W=6"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.npz"


def assert_matches(path, model, result):
    verdict = check(path, model)
    assert verdict.status == "verified", verdict
    # The checker's gaps are a little tighter than the solver's, so its upper end may be lower.
    assert result.lower - 1e-9 <= verdict.lower <= verdict.upper <= result.upper + 1e-9


def test_the_two_commands(cli, path):
    solved = cli("solve", SPEC, "--eps", 1e-6, "--certificate", path, "--json").json()
    checked = cli("check", path, "--model", SPEC, "--json")
    verdict = checked.json()
    assert (checked.status, verdict["status"], verdict["assumptions"]) == (0, "verified", [])
    assert solved["lower"] <= verdict["lower"] <= verdict["upper"] <= solved["upper"]
    assert f"verified: {verdict['lower']!r} <= log Z_B" in cli("check", path).out
    other = cli("check", path, "--model", "complete:n=6,W=6.000001")
    assert (other.status, "another model" in other.out) == (1, True)
    assert cli("check", path, "--temperature", 2).status == 2


def test_a_backend_without_a_dual_is_an_assumption(cli, path):
    cli("solve", SPEC, "--backend", "elimination", "--eps", 0.1, "--certificate", path)
    checked = cli("check", path, "--json")
    assert (checked.status, checked.json()["status"]) == (3, "conditional")
    assert checked.json()["assumptions"] == ["the bounds of the backend elimination"]


def test_the_checker_runs_without_the_solver(path):
    solve(generate(SPEC), certificate=path)
    barred = "import sys, runpy; sys.modules.update(bethe_opt=None, numba=None); "
    script = barred + "runpy.run_module('bethe_opt_check', run_name='__main__')"
    run = subprocess.run([sys.executable, "-c", script, path, "--json"], capture_output=True)
    assert (run.returncode, json.loads(run.stdout)["status"]) == (0, "verified")
    for source in Path(bethe_opt_check.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", node.names[0].name).split(".")[0]
                assert package in {"bethe_opt_check", "numpy", "scipy", *sys.stdlib_module_names}


@pytest.mark.parametrize("version", [1, 3])
def test_a_stored_certificate_is_still_verified(version):
    verdict = check(Path(__file__).parents[1] / "stored" / f"certificate-{version}.npz")
    assert verdict.status == "verified"
    assert verdict.upper - verdict.lower < 1e-4


def lying_header(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"f8.npy": stream.getvalue()}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        lambda path: path.write_text("MARKOV\n2\n"),
        lambda path: path.write_bytes(path.read_bytes()[:-200]),
        lambda path: np.savez(path, weights=np.ones(3)),
        lambda path: np.savez(path, **dict(np.load(path)) | {"f8": np.array([{}])}),
        lambda path: np.savez(path, **dict(np.load(path)) | {"proof": np.full(9**6, 91, "u1")}),
        lambda path: save(path, load(path) | {"version": 2}),
        lambda path: save(path, load(path) | {"version": 4}),
        lying_header,
    ],
)
def test_what_is_not_a_certificate_gets_one_line(spoil, cli, path):
    solve(generate("tree:n=3"), certificate=path)
    spoil(path)
    run = cli("check", path)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)


def test_sizes_are_refused_before_anything_is_unpacked(path, monkeypatch):
    solve(generate(SPEC), certificate=path)
    monkeypatch.setattr(container, "MOST_BYTES", 1000)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(bethe_opt_check.NotACertificate, match="limit of 1,000 bytes"):
        check(path)


@pytest.mark.parametrize(
    "limit",
    [{"time_limit": 1e-9}, {"time_limit": 0.05}, {"memory_limit": 2e4}, {"memory_limit": 3e6}],
)
def test_a_run_that_meets_a_limit_proves_its_wider_interval(limit, path):
    model = generate("grid:size=12,W=12")
    result = solve(model, eps=1e-6, certificate=path, **{"time_limit": 1} | limit)
    assert result.status in ("time_limit", "memory_limit")
    assert_matches(path, model, result)


def test_so_does_one_that_is_interrupted(path):
    def press(event):
        events.append(event)
        if len(events) == 3:
            signal.raise_signal(signal.SIGINT)

    model, events = generate("complete:n=14,W=8"), []
    with pytest.raises(Interrupted) as caught:
        solve(model, eps=1e-9, certificate=path, callback=press)
    assert_matches(path, model, caught.value.result)


def test_a_warm_start_is_not_trusted(path):
    model = generate(SPEC)
    result = solve(model, warm_start=solve(model, eps=1e-9), certificate=path)
    assert_matches(path, model, result)


def test_an_infeasible_model(cli, path):
    equal = [[0, -np.inf], [-np.inf, 0]]
    solve(Model.from_log_tables(equal, [(0, 1)], [equal]), certificate=path)
    assert check(path) == bethe_opt_check.Verdict("verified", -np.inf, -np.inf)
    assert cli("check", path, "--json").json()["upper"] is None


def test_a_file_that_cannot_be_written_loses_no_result(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        solve(generate(SPEC), certificate=tmp_path / "gone" / "proof.npz")
    (folder := tmp_path / "going").mkdir()
    with pytest.raises(InputError, match="no folder") as caught:
        solve(
            generate(SPEC),
            certificate=folder / "proof.npz",
            callback=lambda _: folder.exists() and folder.rmdir(),
        )
    assert caught.value.result.status == "certified"


def test_a_large_sparse_matrix_is_shown_to_be_definite():
    from bethe_opt_check.definite import shortfall
    from bethe_opt_check.interval import Interval

    edges = generate("torus:size=20").edges
    across = Interval(-np.ones(len(edges)))
    assert shortfall(Interval(np.full(400, 4.001)), edges, across).max() < 1e-9
    with np.errstate(invalid="raise"), pytest.raises(container.Rejected, match="definite"):
        shortfall(Interval(np.full(400, 3.999)), edges, across)


def test_a_segmentation_file(data, path):
    model = read(data / "binary" / "Segmentation_11.uai")
    assert_matches(path, model, solve(model, eps=1e-4, certificate=path))
    assert path.stat().st_size < 1e6


@pytest.mark.parametrize("seed", [*range(60 * EFFORT), 625, 6799, 7215, 10322, 27461, 50043])
def test_awkward_models(seed, path):
    model, options = adversary(seed)
    assert fault_of(model, options | {"time_limit": 0.05}, path) is None
