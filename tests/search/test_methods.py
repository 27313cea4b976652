"""Each method alone: it survives a stop at any poll, and it earns its place."""

import itertools
import math
from functools import partial

import numpy as np
import pytest

from benchmarks import families
from bethe_opt import InputError, Stop, generate, solve
from bethe_opt.base.work import metered
from bethe_opt.methods.persistency.search import Persistency
from bethe_opt.search import sharing
from bethe_opt.search.portfolio import all_methods
from bethe_opt.search.visit import Visit

NAMES = [kind.name for kind in all_methods()]
ATTRACTIVE, FRUSTRATED = "denoising:size=7,W=6,noise=2", "complete:n=5,W=10"
MODELS = {
    "aligned": "torus:size=4,J=0.6,h=0.01",
    "mirror": "sk:n=5,beta=3",
    "local search": FRUSTRATED,
    "chord mesh": FRUSTRATED,
    "tangent tables": FRUSTRATED,
    "semidefinite bound": FRUSTRATED,
}


def first_bid(visit):
    """The method's own turn, whatever the scheduler thinks of it, until it has had three."""
    bids = [pair for pair in visit.portfolio.ranked(visit.notes) if pair[1].turns < 3]
    if not bids:
        visit.termination = "stalled", "it has had its turns"
    return bids[0] if bids else None


@pytest.mark.parametrize("name", NAMES)
def test_a_stop_at_any_poll_leaves_a_true_interval(name, monkeypatch):
    model = generate(MODELS.get(name, ATTRACTIVE))
    truth = solve(model, eps=1e-4)
    options = {"without": set(NAMES) - {name}, "eps": 1e-6}
    if name == "uniform mesh":
        options |= {"published": True, "eps": 20.0}
    monkeypatch.setattr(Visit, "choose", first_bid)
    monkeypatch.setattr(Visit, "_branch", lambda visit: [visit.node])
    polls = itertools.count()
    monkeypatch.setattr(Stop, "__call__", lambda _: next(polls) < 0)
    kind = all_methods()[NAMES.index(name)]
    assert (kind.step or name) in [stage.step for stage in solve(model, **options).route]
    total = next(polls)
    for allowed in {*range(min(total, 50)), *range(50, total, total // 10 + 1)}:
        polls = itertools.count()
        monkeypatch.setattr(Stop, "__call__", lambda _, seen=polls, n=allowed: next(seen) >= n)
        result = solve(model, **options)
        assert result.lower <= truth.upper
        assert truth.lower <= result.upper


def test_a_method_that_does_not_exist_is_named():
    with pytest.raises(InputError, match=r"there is no method 'laddder'.*ladder"):
        solve(generate(FRUSTRATED), without=["laddder"])


@pytest.mark.parametrize(
    "spec",
    ["denoising:size=12,W=4,noise=3", "complete:n=9,W=8", "sk:n=10,beta=2", "grid:size=7,W=6"],
)
def test_methods_that_share_a_node_keep_the_optimum(spec, monkeypatch):
    monkeypatch.setattr(Visit, "is_long", lambda *_: True)
    monkeypatch.setattr(Persistency, "fills_threads", False)
    most, begin = [0], sharing.Sharing.begin
    monkeypatch.setattr(
        sharing.Sharing, "begin", lambda self: (begin(self), most.append(len(self.running)))[0]
    )
    model = generate(spec)
    one, three = solve(model, eps=1e-6), solve(model, eps=1e-6, threads=3)
    assert max(most) > 1
    assert three.status == "certified"
    assert max(one.lower, three.lower) <= min(one.upper, three.upper)


def drawn(family, *arguments):
    return lambda: getattr(families, family)(np.random.default_rng(0), *arguments)


def test_no_method_starts_beside_one_that_fills_the_threads(monkeypatch):
    monkeypatch.setattr(Visit, "is_long", lambda *_: True)
    running, begin = [], sharing.Sharing.begin

    def watched(self):
        side = begin(self)
        running.append([other.method.name for other in self.running])
        return side

    monkeypatch.setattr(sharing.Sharing, "begin", watched)
    solve(generate("denoising:size=12,W=4,noise=3"), eps=1e-6, threads=3)
    assert ["persistency"] in running
    assert not any("persistency" in names[:-1] for names in running)


def work_to_certify(model, eps, without, most, monkeypatch):
    with metered() as meter:
        monkeypatch.setattr(Stop, "__call__", lambda _: meter.work > most)
        result = solve(model, eps=eps, time_limit=None, without=without)
    return meter.work if result.status == "certified" else math.inf


EARNINGS = {
    "aligned": (partial(generate, "torus:size=12,J=0.36"), 1e-4),
    "mirror": (partial(generate, "sk:n=6,beta=4"), 1e-4),
    "convex bound": (partial(generate, "complete:n=10"), 1e-6),
    "chord mesh": (partial(generate, "complete:n=10"), 1e-6),
    "tangent tables": (partial(generate, "complete:n=6,W=20"), 1e-3),
    "semidefinite bound": (partial(generate, "sk:n=36,beta=1.2,field=0.1"), 0.01),
    "tree-reweighted bound": (drawn("sparse_glass", 300, 3, 1.2, 0.1), 120),
    "ground state": (drawn("hubs", 300, 0.3, 0.2), 0.01),
    "persistency": (drawn("hubs", 300, 0.3, 0.2), 0.01),
    "ladder": (drawn("photograph", "coffee", 48, 2.5, 1), 0.01),
    "secant corner": (drawn("photograph", "astronaut", 64, 5, 1), 0.1),
}


@pytest.mark.parametrize("name", EARNINGS)
def test_a_method_saves_a_third_of_the_work_on_some_model(name, monkeypatch):
    build, eps = EARNINGS[name]
    work = work_to_certify(model := build(), eps, [], 2e9, monkeypatch)
    assert work < math.inf
    assert work_to_certify(model, eps, [name], 1.5 * work, monkeypatch) > 1.5 * work


def test_local_search_raises_the_lower_end_for_the_same_work(monkeypatch):
    model, lower = drawn("hopfield", 100, 5, 1.5)(), []
    for without in [], ["local search"]:
        with metered() as meter:
            monkeypatch.setattr(Stop, "__call__", lambda _, meter=meter: meter.work > 3e7)
            lower.append(solve(model, without=without).lower)
    assert lower[0] > lower[1] + 0.5


def test_every_method_has_shown_what_it_earns():
    """Two methods pay only on images that are too large for a test. `photographs` in the benchmarks
    covers those, and the uniform mesh is there to be compared with."""
    others = {"local search", "windows", "tree-reweighted box", "uniform mesh"}
    assert set(NAMES) == EARNINGS.keys() | others


def test_persistency_is_not_starved_when_two_wells_nearly_tie(monkeypatch):
    """It gains nothing until its step is very fine, while the ladder gains a little at each turn."""
    model = families.random_field(np.random.default_rng(5), 8, 3, 0.22, 0.05)
    assert work_to_certify(model, 0.01, (), 1e9, monkeypatch) < 1e9


def test_on_a_lattice_sdp_does_not_wait_for_mplp(monkeypatch):
    model = families.mixed_grid(np.random.default_rng(0), 10, 2.0, 0.25)
    assert work_to_certify(model, 0.01, (), 1e9, monkeypatch) < 1e9
