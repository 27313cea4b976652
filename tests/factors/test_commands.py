"""Factor graphs through the readers, the studies and the command line."""

import csv
import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

import bethe_opt
from bethe_opt import FactorResult, InputError, Stop, estimate, generate, log_z_bounds, read, solve
from bethe_opt.factors.presolve import presolve
from bethe_opt.studies.partition.graphs import GraphMethods
from bethe_opt_check import check
from tests.factors.cases import bethe_value, log_weights, log_z, margin, random_graph, seeds

STORED = Path(__file__).parents[1] / "stored"
BIF = (
    """network lawn {}
variable sky { type discrete [ 3 ] { clear, cloud, rain }; }
variable lawn { type discrete [ 2 ] { dry, wet }; }
probability ( sky ) { table 0.5, 0.3, 0.2; }
probability ( lawn | sky ) { (rain) 0.1, 0.9; (clear) 0.9, 0.1; (cloud) 0.8, 0.2; }
""".replace("{ ", "{\n  ")
    .replace("; ", ";\n  ")
    .replace("{}", "{\n}")
    .replace("  }\n", "}\n")
)


@pytest.mark.parametrize("seed", seeds(12))
def test_elimination_and_map_match_enumeration(seed):
    graph = random_graph(seed, n=7, m=4 + seed, states=4, arity=4, zeros=0.1)
    graph = graph.given({0: 1}) if seed % 2 and log_z(graph.given({0: 1})) > -np.inf else graph
    logs, found, exact = log_weights(graph), log_z_bounds(graph), estimate(graph, "exact")
    assert found.lower <= logsumexp(logs) <= found.upper < found.lower + 1e-9
    for i, q in enumerate(exact.marginals):
        assert q == pytest.approx(margin(np.exp(logs - exact.log_z), i), abs=1e-12)
    best = bethe_opt.minimize(graph.energy(), backend="elimination")
    assert logs[tuple(best.labels[: graph.n])] == logs.max() == pytest.approx(-best.energy)


@pytest.mark.parametrize("seed", seeds(4))
def test_mini_buckets_and_conditioning_hold_where_buckets_are_parted(seed):
    graph = random_graph(seed, n=9, m=25, zeros=0.03)
    reduced = presolve(graph)
    methods, truth = GraphMethods(reduced.core, Stop(60), 0), log_z(graph) - reduced.constant
    uppers = [ends.upper for ends in itertools.islice(methods._tighten(methods._buckets(3)), 6)]
    lowers = [ends.lower for ends in itertools.islice(methods._conditioning(2), 8)]
    assert truth < uppers[-1] < uppers[0]
    assert lowers[0] < lowers[-1] == max(lowers) == pytest.approx(truth)
    assert lowers[-1] <= truth + 1e-12


@pytest.mark.parametrize("method", ["bp", "cccp"])
def test_a_local_estimate_is_the_value_of_its_marginals_converged_or_not(method):
    graph = generate("potts:size=3,W=1.5")
    optimum = solve(graph)
    for steps in 2, 5000:
        run = estimate(graph, method, max_iterations=steps)
        assert run.converged == (steps > 2)
        assert run.log_z == pytest.approx(bethe_value(graph, run.marginals, run.factor_marginals))
        assert run.log_z <= optimum.upper
    assert run.log_z == pytest.approx(optimum.lower)


def test_the_generators_mean_what_they_say():
    assert log_z(generate("potts:size=2,states=4,W=1,theta=0")) == pytest.approx(
        math.log((math.e + 3) ** 4 + 3 * (math.e - 1) ** 4)
    )
    code = generate("ldpc:n=8,degree=1,row=4,channel=bsc,noise=0.5")
    assert log_z(code) == pytest.approx(math.log(2**6 / 2**8))
    assert log_z(generate("noisyor:causes=3,findings=2,prior=1e-30,leak=1e-6")) == pytest.approx(
        2 * math.log1p(-1e-6)
    )
    for spec in "ldpc:n=7", "noisyor:causes=2", "potts:states=100000", "ldpc:n=60,row=60":
        with pytest.raises(InputError):
            generate(spec)


def test_every_command_takes_a_file_with_evidence(cli, tmp_path):
    graph = random_graph(2, n=5, m=6, strength=0.5, zeros=0)
    bethe_opt.write(graph, path := tmp_path / "graph.LG")
    (evidence := tmp_path / "graph.evid").write_text("1 3 1")
    given, source = graph.given({3: 1}), (path, "--evidence", evidence, "--json")
    mar, proof, saved = tmp_path / "graph.MAR", tmp_path / "proof.npz", tmp_path / "result.json"
    solved = cli("solve", *source, "--mar", mar, "--certificate", proof, "--save", saved).json()
    assert solved["lower"] == solve(given).lower == FactorResult.load(saved).lower
    assert cli("check", proof, "--model", *source).json()["status"] == "verified"
    assert "another model" in cli("check", proof, "--model", path).out
    assert cli("solve", *source, "--start", saved).status == 0
    assert cli("inspect", *source).json()["after_mk"] == 0
    assert cli("estimate", *source).json()["log_z"] == pytest.approx(solved["lower"])
    assert cli("logz", *source).json()["lower"] == pytest.approx(log_z(given))
    assert (
        log_weights(given)[tuple(cli("map", *source).json()["labels"])] == log_weights(given).max()
    )
    (audit,) = cli("audit", *source, "--marginals", mar).json()["audits"]
    assert [row["log_z"] for row in audit["methods"]] == pytest.approx([solved["lower"]] * 3)
    assert "binary pairwise" in cli("mesh", path).err
    bethe_opt.write(given, tmp_path / "given.uai")
    assert log_z(read(tmp_path / "given.uai")) == pytest.approx(log_z(given))


def test_a_bif_file_keeps_its_names(cli, tmp_path):
    pytest.importorskip("pgmpy")
    (path := tmp_path / "lawn.bif").write_text(BIF)
    solved = cli("solve", path, "--evidence", "lawn = wet", "--json").json()
    assert solved["lower"] == pytest.approx(math.log(0.29))
    assert solved["state_names"][solved["names"].index("sky")] == ["clear", "cloud", "rain"]
    assert cli("map", path, "--evidence", "lawn=wet", "--json").json()["states"] == ["rain", "wet"]
    assert "no state 'damp'" in cli("solve", path, "--evidence", "lawn=damp").err
    path.write_text(BIF[:150])
    assert cli("solve", path).status == 2


def test_the_checker_follows_a_proof_that_needs_its_balls(data, tmp_path):
    graph = read(data / "factor-graphs" / "ObjectDetection_68.uai.xz")
    result = solve(graph, certificate=tmp_path / "proof", without="branching")
    assert "balls" in [stage.step for stage in result.route]
    verdict = check(tmp_path / "proof", graph)
    assert (verdict.status, verdict.upper - verdict.lower < 1e-3) == ("verified", True)


def test_stored_samples_open():
    verdict = check(STORED / "certificate-2.npz")
    result = FactorResult.load(STORED / "factor-result-1.json")
    assert verdict.status == "verified"
    assert verdict.lower == pytest.approx(result.lower)


@pytest.mark.parametrize("name", ["ObjectDetection_40", "Promedus_30", "pdb1mjc", "Alchemy_11"])
def test_public_files_are_certified_at_their_reference_values(name, data):
    folder = data / "factor-graphs"
    rows = csv.DictReader((folder / "reference.tsv").read_text().splitlines(), delimiter="\t")
    (row,) = [row for row in rows if row["file"] == f"{name}.uai.xz"]
    evidence = folder / f"{name}.uai.evid"
    result = solve(read(folder / row["file"], evidence=evidence if evidence.exists() else None))
    assert result.status == "certified"
    assert 0 <= result.lower - float(row["log_ZB_at_least"]) < 2e-3


def test_a_result_without_a_lower_end_can_be_printed():
    result = replace(solve(generate("potts:size=2")), lower=-np.inf, upper=0.5)
    assert "[-inf, 0.50]" in str(result)


@pytest.mark.parametrize(("method", "instead"), [("trw", "logz"), ("frank-wolfe", "cccp")])
def test_a_pairwise_estimate_says_what_to_use_instead(method, instead):
    with pytest.raises(InputError, match=f"{method} needs a binary pairwise model.*{instead}"):
        bethe_opt.estimate(generate("potts:size=2"), method)


def test_a_slice_and_a_mesh_settle_a_noisy_or_network_and_the_checker_follows(data, tmp_path):
    path = data / "factor-graphs" / "Promedus_14.uai.xz"
    graph, others = (
        bethe_opt.read(path, evidence=path.with_suffix(".evid")),
        ["branching", "restarts"],
    )
    result = bethe_opt.solve(graph, eps=7, certificate=tmp_path / "proof", without=others)
    assert result.status == "certified"
    proof = np.load(tmp_path / "proof")["proof"].tobytes()
    assert b'"cut"' in proof
    assert b'"mesh"' in proof
    assert check(tmp_path / "proof", graph).upper == pytest.approx(result.upper, abs=1e-5)
