import itertools

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from bethe_opt import read
from bethe_opt.formats.models import load
from bethe_opt.formats.specs import generate
from tests.formats.oracles import log_weights, refusal, states


def degrees(model):
    return np.bincount(model.edges.ravel(), minlength=model.n)


def test_complete_graphs_are_drawn_as_the_reference_values_were():
    model, rng = generate("complete:n=6,W=5,kind=mixed,seed=2"), np.random.default_rng(2)
    assert model.theta.tolist() == rng.uniform(-2, 2, 6).tolist()
    assert model.weights.tolist() == rng.uniform(-5, 5, 15).tolist()
    assert model.edges.tolist() == [list(pair) for pair in itertools.combinations(range(6), 2)]


@pytest.mark.parametrize("kind", ["attractive", "balanced", "mixed"])
def test_kinds(kind):
    model = generate(f"complete:n=7,W=3,kind={kind}")
    signs = 2 * np.array(states([2] * 7)) - 1
    flippable = (signs[:, model.edges].prod(axis=2) * model.weights > 0).all(axis=1).any()
    assert (model.weights > 0).all() == (kind == "attractive")
    assert flippable == (kind != "mixed")
    assert 2 < np.abs(model.weights).max() <= 3


@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (1, 5), (2, 2), (2, 4), (3, 5)])
@pytest.mark.parametrize("family", ["grid", "torus"])
def test_grids_and_tori(family, rows, cols):
    nx = pytest.importorskip("networkx")
    graph = nx.grid_2d_graph(rows, cols, periodic=family == "torus")
    expected = [sorted((a * cols + b, c * cols + d)) for (a, b), (c, d) in graph.edges]
    model = generate(f"{family}:rows={rows},cols={cols}")
    assert sorted(np.sort(model.edges).tolist()) == sorted(expected)


def test_trees():
    nx = pytest.importorskip("networkx")
    graph = nx.Graph(generate("tree:n=50").edges.tolist())
    assert nx.is_tree(graph)
    assert len(graph) == 50


@pytest.mark.parametrize(
    ("n", "degree"), [(1, 0), (2, 1), (4, 3), (10, 3), (9, 4), (12, 9), (99, 40)]
)
def test_regular_graphs(n, degree):
    assert degrees(generate(f"regular:n={n},degree={degree}")).tolist() == [degree] * n


def test_regular_graphs_keep_nothing_of_the_ring_they_start_from():
    adjacent = np.zeros((400, 400))
    adjacent[tuple(generate("regular:n=400,degree=4").edges.T)] = 1
    adjacent += adjacent.T
    # The ring has 400 triangles; a uniform draw has (degree - 1)^3 / 6 = 4.5 on average.
    assert np.trace(adjacent @ adjacent @ adjacent) / 6 < 15


def test_a_given_graph(file):
    path = file("a,b.txt", "4 3\n1 2\n3 2\n2 1\n")
    from_file = load(f"graph:file={path},seed=3")
    from_array = generate("graph:n=4,seed=3", edges=[(0, 1), (2, 1)])
    assert from_file.edges.tolist() == [[0, 1], [2, 1]]
    assert log_weights(from_file).tolist() == log_weights(from_array).tolist()


def test_denoising():
    model, rng = generate("denoising:size=32,W=3,noise=2,seed=1"), np.random.default_rng(1)
    image = np.sign(gaussian_filter(rng.standard_normal((32, 32)), 8))
    assert model.theta == pytest.approx(2 * (image + rng.normal(0, 2, (32, 32))).ravel() / 4)
    assert (model.m, set(model.weights)) == (2 * 32 * 31, {3})


@pytest.mark.parametrize("family", ["complete", "grid", "torus", "tree", "regular", "denoising"])
def test_the_seed_decides(family):
    first, again, other = (load(f"{family}:seed={seed}") for seed in (1, 1, 2))
    assert np.array_equal(first.edges, again.edges)
    assert np.array_equal(first.theta, again.theta)
    assert not np.array_equal(first.theta, other.theta)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("compleet:n=3", "no generator 'compleet'"),
        ("complete:m=3", "no key 'm'"),
        ("complete:n=3,n=4", "given twice"),
        ("complete:n", "key=value"),
        ("complete:n=2.5", "whole number"),
        ("complete:W=nan", "W must be a number"),
        ("complete:kind=repulsive", "kind must be one of"),
        ("complete:n=100000", "beyond the limit"),
        ("grid:size=1000000000", "beyond the limit"),
        ("regular:n=5,degree=3", "even"),
        ("denoising:noise=0", "noise must be"),
        ("graph", "file=PATH"),
    ],
)
def test_bad_specs(spec, cause):
    assert cause in refusal(load, spec)


def test_evidence_on_a_generated_model(file):
    seen = log_weights(load("tree:n=2", evidence=file("e", "1 0 1")))
    assert seen.tolist() == [-np.inf, -np.inf, *log_weights(load("tree:n=2"))[2:]]


def test_the_command_writes_a_file_or_standard_output(cli, tmp_path):
    path = tmp_path / "m.LG"
    record = cli("generate", "tree:n=5", "-o", path, "--json").json()
    assert (record["format"], record["variables"], record["edges"]) == ("lg", 5, 4)
    assert log_weights(read(path)).tolist() == log_weights(generate("tree:n=5")).tolist()
    assert cli("generate", "tree:n=5", "--format", "lg").out == path.read_text()


def test_the_command_refuses_without_writing(cli, file):
    graph = file("graph.uai", "2 1\n1 2\n")
    for arguments in ([f"graph:file={graph}", "-o", graph], ["tree", "--json"], ["tree:W=1e6"]):
        run = cli("generate", *arguments)
        assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert graph.read_text() == "2 1\n1 2\n"
