"""The checker on certificates of factor graphs that were changed after they were written."""

import json

import numpy as np
import pytest

from bethe_opt import FactorGraph, solve
from bethe_opt.certificate.container import pack
from bethe_opt_check import check, work
from tests.factors.cases import no_point, potts, random_graph


@pytest.fixture(scope="module")
def proof(tmp_path_factory):
    """Of a model with several fixed points, and a leaf for presolve."""
    path, graph = tmp_path_factory.mktemp("proof") / "proof.npz", potts(1, strength=2.2)
    factors = [*zip(graph.scopes, graph.log_tables, strict=True), ((0, 4), np.eye(3))]
    graph = FactorGraph.from_log_tables([3] * 5, factors)
    assert solve(graph, eps=0.2, certificate=path, without="balls").status == "certified"
    return path


def fields_of(path):
    archive = dict(np.load(path))

    def restored(fields):
        for name, value in fields.items():
            if isinstance(value, list) and value and isinstance(value[0], str):
                pool, offset, shape = value
                fields[name] = archive[pool][offset : offset + np.prod(shape)].reshape(shape).copy()
        return fields

    return json.loads(archive["proof"].tobytes(), object_hook=restored)


def step(fields, rule):
    steps = (step for region in fields["core"]["regions"] for step in region["steps"])
    return next(step for step in steps if step["rule"] == rule)


def add(array, amount):
    array.flat[0] += amount


def drop_a_leader(fields):
    split = step(fields, "leader")
    split.update(states=split["states"][1:], parts=split["parts"][1:])


FORGERIES = {
    "the steps prove only": lambda f: f.update(upper=f["lower"]),
    "'lower' claims": lambda f: add(f["core"]["logs"], 3.0),
    "disagrees": lambda f: add(f["core"]["point"]["tables"], 1),
    "add up to 1": lambda f: add(f["core"]["point"]["states"], 1),
    "other zeros": lambda f: add(f["core"]["logs"], -np.inf),
    "in another factor": lambda f: f.update(presolve=np.array([[0, 0, 1]])),
    "floor": lambda f: f["core"].update(floors=0 * f["core"]["floors"]),
    "over 1": lambda f: add(step(f, "bound")["shares"], 1.0),
    "appearance": lambda f: add(step(f, "bound")["appearance"], 1.0),
    "left out": drop_a_leader,
    "do not fit": lambda f: step(f, "leader")["parts"].pop(),
    "later regions": lambda f: step(f, "leader")["parts"].__setitem__(0, 0),
}


def test_the_honest_proof_is_verified(proof):
    assert check(proof).status == "verified"


@pytest.mark.parametrize("reason", FORGERIES)
def test_a_forgery_is_rejected_for_its_own_reason(reason, proof, tmp_path):
    FORGERIES[reason](fields := fields_of(proof))
    assert reason in reason_against(fields, tmp_path / "forged")


def reason_against(fields, path):
    with path.open("wb") as file:
        pack(fields, file)
    return check(path).reason


def test_a_mesh_with_other_cuts_or_cavities_proves_less(tmp_path):
    path, others = tmp_path / "proof", ["shaving", "branching", "reweighted"]
    graph = random_graph(0, n=5, m=12, strength=3, zeros=0, states=2)
    assert solve(graph, eps=12, certificate=path, without=others).status == "certified"
    for name, factor, reason in (
        ("cuts", 0.0, "prove only"),
        ("cavity", 0.5, "prove only"),
        ("cavity", -1.0, "above 0"),
    ):
        step(fields := fields_of(path), "mesh")[name] *= factor
        assert reason in reason_against(fields, tmp_path / "forged")


def test_prices_that_leave_room_for_a_point_are_rejected(tmp_path):
    solve(no_point(), certificate=tmp_path / "proof")
    (fields := fields_of(tmp_path / "proof"))["core"]["prices"] *= -1
    assert "leave room" in reason_against(fields, tmp_path / "forged")


def test_a_proof_that_is_mostly_interval_bp_is_within_the_limit_on_work(tmp_path, monkeypatch):
    monkeypatch.setattr(work, "FOR_ANY_FILE", 0)  # as good as nothing beside a long run
    path = tmp_path / "proof.npz"
    solve(random_graph(0, m=10, zeros=0, strength=0.2), eps=3, certificate=path)
    fields = fields_of(path)
    sweeps = np.tile(np.column_stack((np.arange(4), np.zeros(4, int))), (200, 1))
    fields["core"]["regions"][0]["steps"].append({"rule": "interval_bp", "updates": sweeps})
    with path.open("wb") as file:
        pack(fields, file)
    assert check(path).status == "verified"
