"""Limits, Ctrl-C, repeatability, and backends that cannot be trusted."""

import logging
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bethe_opt import (
    Answer,
    Backend,
    BackendError,
    InputError,
    Interrupted,
    Model,
    Result,
    generate,
    inspect,
    solve,
)
from bethe_opt_backends.flow import Flow
from tests.search.models import BP_FAILS, complete, overlap

K10 = generate("complete:n=10,W=5,seed=0")
ATTRACTIVE = generate("complete:n=8,kind=attractive")
BARE = {"presolve": False, "persistency": False}


def is_true_of_k10(result):
    return -np.inf < result.lower <= 20.0856648 and 20.0856646 <= result.upper < np.inf


@pytest.mark.parametrize("backend", ["auto", "mplp", "qpbo", "cpsat", "milp", "elimination"])
@pytest.mark.parametrize("seconds", [0, 0.003])
def test_a_run_that_is_cut_short_is_still_true(backend, seconds):
    result = solve(K10, eps=1e-9, backend=backend, time_limit=seconds)
    assert is_true_of_k10(result)
    if seconds == 0:
        assert result.status == "time_limit"
        assert "raise the time limit" in result.message


@pytest.mark.parametrize("limit", [1, 1e4, 1e5])
def test_a_memory_limit_ends_the_run_with_its_interval(limit):
    result = solve(K10, backend="mplp", memory_limit=limit)
    assert result.status == "memory_limit"
    assert "memory limit" in result.message
    assert is_true_of_k10(result)


def test_ctrl_c_raises_with_the_result_so_far():
    pressed = []

    def press_once(event):
        if not pressed:
            pressed.append(signal.raise_signal(signal.SIGINT))

    with pytest.raises(Interrupted) as raised:
        solve(K10, callback=press_once)
    assert raised.value.result.status == "interrupted"
    assert is_true_of_k10(raised.value.result)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_trace_the_callback_and_the_log_show_the_interval_closing(caplog):
    seen = []
    with caplog.at_level(logging.INFO, "bethe_opt"):
        result = solve(K10, eps=1e-6, callback=seen.append)
    assert seen == result.trace
    assert len([r for r in caplog.records if r.name == "bethe_opt"]) == len(seen) > 3
    assert all(map(is_true_of_k10, seen))
    assert (np.diff([[e.seconds, e.lower, -e.upper] for e in seen], axis=0) >= 0).all()
    assert (seen[-1].lower, seen[-1].upper) == (result.lower, result.upper)


def test_runs_repeat_whatever_came_before_and_in_threads():
    specs = [f"complete:n=9,seed={seed}" for seed in range(4)] + ["grid:size=7,W=3", "denoising"]

    def answer(spec):
        result = solve(generate(spec), eps=1e-4, time_limit=None)
        return result.lower, result.upper, result.marginals.tolist(), result.mesh_points

    alone = [answer(spec) for spec in specs]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answer, specs[::-1]))[::-1] == alone


@pytest.mark.parametrize("spec", ["complete:n=12", "denoising:size=200,W=2.5,noise=1.5"])
def test_two_threads_agree_with_one(spec):
    model = generate(spec)
    one, two = solve(model), solve(model, threads=2)
    assert two.status == "certified"
    assert overlap(one, two)


class Altered(Backend):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def solve(self, energy, *, gap, stop, start=None):
        return self.change(Flow().solve(energy, gap=gap, stop=stop))


@pytest.mark.parametrize(
    "change",
    [
        lambda a: replace(a, lower_bound=a.lower_bound + 1e-3),
        lambda a: replace(a, lower_bound=np.nan),
        lambda a: replace(a, labels=a.labels + 1000),
        lambda a: replace(a, labels=a.labels[1:]),
        lambda a: replace(a, status="solved"),
        lambda a: replace(a, label_bounds=np.zeros(2)),
        lambda a: Answer("infeasible"),
        lambda a: Answer("unknown", lower_bound=a.lower_bound + 50),
        lambda a: None,
        lambda a: 1 / 0,
    ],
)
def test_a_false_or_malformed_answer_is_never_a_certificate(change):
    with pytest.raises(BackendError):
        solve(ATTRACTIVE, backend=Altered(change), **BARE)


def test_a_heuristic_improves_the_lower_end_and_stalls():
    model, optimum = BP_FAILS["wrong well"]
    result = solve(model, backend=Altered(lambda a: Answer("feasible", a.labels)), **BARE)
    assert (result.status, result.lower) == ("stalled", pytest.approx(optimum, abs=1e-5))
    assert optimum < result.upper < np.inf


def test_a_cut_refuses_a_frustrated_model_and_names_what_would_serve():
    with pytest.raises(InputError, match=r"submodular.*use one of: .*mplp"):
        solve(K10, backend="graphcut")


def test_the_route_says_when_a_named_backend_had_nothing_to_do():
    stage = solve(generate("tree"), backend="cpsat").route[-1]
    assert (stage.backend, stage.calls) == ("cpsat", 0)
    assert "nothing was left" in stage.reason


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"eps": 0}, "eps must be"),
        ({"eps": float("nan")}, "eps must be"),
        ({"time_limit": -1}, "time_limit"),
        ({"threads": 0}, "threads"),
        ({"seed": 1.5}, "seed"),
        ({"mesh": "fine"}, "no mesh 'fine'"),
        ({"bounds": "box"}, "no first box 'box'"),
        ({"backend": "gurobi"}, "no backend 'gurobi'"),
        ({"backend": "mplp:speed=2"}, "no option 'speed'"),
        ({"backend": "milp:solver=absent"}, "no solver 'absent'"),
        ({"backend": "milp:speed=2"}, "no option speed"),
        ({"locate": 0.1, "published": True}, "chord mesh"),
        ({"warm_start": 3}, "must be a Result"),
    ],
)
def test_bad_options_are_named_even_where_presolve_would_finish(options, cause):
    with pytest.raises(InputError, match=cause):
        solve(generate("tree"), **options)


def test_locating_narrows_a_unique_optimum_and_keeps_tied_wells():
    model, _ = BP_FAILS["no convergence"]
    box = solve(model, eps=0.1, locate=1e-3).box
    assert np.ptp(box, axis=1).max() <= 1e-3
    assert box.mean(axis=1) == pytest.approx([0.4664, 0.4342, 0.5601, 0.5461], abs=1e-3)
    tied = solve(BP_FAILS["saddle"][0], locate=1e-3)
    assert tied.box == pytest.approx(np.tile([0.0041, 0.9959], (4, 1)), abs=1e-3)
    assert "not located" in tied.message


def test_a_result_pickles_saves_and_warm_starts(tmp_path):
    named = Model(K10.theta, K10.edges, K10.weights, names=[("<b>", k) for k in range(10)])
    rough = solve(pickle.loads(pickle.dumps(named)), eps=3)
    rough.save(tmp_path / "rough.json")
    for copy in (Result.load(tmp_path / "rough.json"), pickle.loads(pickle.dumps(rough))):
        assert copy.to_dict() == rough.to_dict()
        assert (copy.names, copy.trace, str(copy)) == (named.names, rough.trace, str(rough))
        assert np.array_equal(copy.box, rough.box)
        assert np.array_equal(copy.edge_marginals, rough.edge_marginals)
        fine = solve(named, eps=1e-7, warm_start=copy)
        assert fine.status == "certified"
        assert is_true_of_k10(fine)
        assert fine.trace[0].upper <= rough.upper
    assert "<table>" in rough._repr_html_()
    with pytest.raises(InputError, match="another model"):
        solve(ATTRACTIVE, warm_start=rough)


def test_a_result_of_format_1_opens_whole():
    stored = Result.load(Path(__file__).parents[1] / "stored" / "result-1.json")
    model, optimum = BP_FAILS["no convergence"]
    assert stored.lower <= optimum + 1e-6 <= stored.upper
    assert (stored.marginals.shape, stored.edge_marginals.shape) == ((4,), (6, 2, 2))
    assert stored.trace[-1].upper == stored.upper
    assert stored.route[0].step == "presolve"
    assert solve(model, eps=1e-8, warm_start=stored).status == "certified"


@pytest.mark.parametrize(
    ("model", "kind", "left", "route"),
    [
        (generate("tree"), "forest", 0, "no backend is needed"),
        (generate("complete:kind=balanced"), "balanced", 10, "on flow"),
        (complete([0.1] * 4, -5.0), "frustrated", 4, "on mplp"),
        (complete([0.1] * 4, -8.0), "frustrated", 4, "tangent tables"),
        (K10, "frustrated", 10, "on mplp"),
    ],
)
def test_inspect(model, kind, left, route):
    found = inspect(model)
    assert (found.model_class, found.after_presolve, found.after_mk) == (kind, left, left)
    assert route in found.route[0]


def test_a_backend_that_overruns_a_stop_on_a_huge_energy_is_left_behind(monkeypatch):
    monkeypatch.setattr("bethe_opt.energy.check._HUGE", 0)
    released = threading.Event()

    def press_and_hang(answer):
        signal.raise_signal(signal.SIGINT)
        released.wait()

    with pytest.raises(Interrupted) as raised:
        solve(ATTRACTIVE, backend=Altered(press_and_hang), **BARE)
    released.set()
    assert overlap(raised.value.result, solve(ATTRACTIVE, backend="flow", **BARE))
    with pytest.raises(BackendError, match="ZeroDivisionError"):
        solve(ATTRACTIVE, backend=Altered(lambda _: 1 / 0), **BARE)
