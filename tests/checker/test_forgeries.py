"""Whatever is changed in a certificate, the checker rejects it or proves an interval that is true."""

import numpy as np
import pytest

from bethe_opt import Model, generate, solve
from bethe_opt_check import check
from tests.checker.records import save
from tests.checker.samples import certificate_of, sample
from tests.formulas.draws import EFFORT

SAMPLES = [
    "zeros",
    "reweighted",
    "branch",
    "convex box",
    "aligned",
    "persistency",
    "secant_corner",
    "mirror",
    "split",
    "chord_mesh box",
    "tangent_mesh box",
    "ladder_mesh box",
    "window",
    "reweighted box",
]


@pytest.fixture
def verdict(tmp_path):
    return lambda fields: check(save(tmp_path / "proof.npz", fields))


def put(name, index, value):
    """A change to one entry of an array, which "dual.messages" finds a level down."""

    def change(step):
        for key in name.split("."):
            step = step[key]
        step[index] = value(step[index]) if callable(value) else value

    return change


def update(**changes):
    return lambda step: step.update(
        {k: v(step[k]) if callable(v) else v for k, v in changes.items()}
    )


def parts(*given):
    return update(parts=[{"free": np.array(a, int), "pins": np.array(b, int)} for a, b in given])


def collapse_box(step):
    step["box"][0] = step["box"][1]


def drop_a_live_cell(step):
    live = np.setdiff1d(np.flatnonzero(step["variables"] == 0), step["dead"])
    step["cells"][live[0], 1] = step["cells"][live[0]].mean()


def kill_every_cell(step):
    step["dead"] = np.arange(len(step["cells"]))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_are_genuine(name, verdict):
    assert verdict(sample(name)[0]).status == "verified"


FORGERIES = [
    *[
        (f"{rule} floor", update(floor=lambda x: x + 1e-5), "proves only")
        for rule in ("convex", "aligned", "reweighted")
    ],
    *[
        (f"{rule} cutoff", update(cutoff=lambda x: x + 50), "proves only")
        for rule in ("convex", "chord_mesh", "tangent_mesh", "ladder_mesh", "reweighted")
    ],
    ("branch", update(then=lambda then: then[:1]), "has 2 cases, and cites 1"),
    ("branch", update(then=lambda then: [then[0]] * 2), "no other step cites"),
    ("branch", update(then=lambda then: [then[0] - 1, then[1]]), "must cite later steps"),
    ("branch", update(then=lambda then: [then[0], 10**6]), "must cite later steps"),
    ("branch", update(variable=4), "outside the box"),
    ("branch", update(variable=-1), "outside the box"),
    ("branch", update(cut=float("nan")), "not finite"),
    ("branch", update(rule="empty", then=[]), "holes do not cover"),
    ("branch", update(rule="trust me"), "rule is unknown"),
    ("interval_bp", collapse_box, "does not reach"),
    ("interval_bp", put("box", (0, 0), 1e3), "does not reach"),
    ("interval_bp", put("box", (1, 0), np.nan), "not finite"),
    ("convex", put("diagonal", 0, -1e3), "not positive definite"),
    ("convex", put("diagonal", 0, np.inf), "not finite"),
    ("convex", put("tilts", 0, 1.5), "tilt is out of range"),
    ("convex", put("cavities", (0, 0), 99.0), "far from the point"),
    ("convex box", collapse_box, "proves only"),
    ("reweighted", put("chances", 0, 1.5), "chance is out of range"),
    ("reweighted", put("chances", 0, 0.0), "chance is out of range"),
    ("reweighted", put("shares", 0, -0.1), "chance is out of range"),
    ("reweighted", put("shares", 0, 1.1), "chance is out of range"),
    ("reweighted", update(cavities=np.zeros((1, 2))), "wrong type or shape"),
    ("chord_mesh box", drop_a_live_cell, "leave a gap"),
    ("tangent_mesh box", drop_a_live_cell, "leave a gap"),
    ("chord_mesh box", kill_every_cell, "proves only"),
    ("tangent_mesh box", kill_every_cell, "proves only"),
    ("chord_mesh box", collapse_box, "not ruled out"),
    ("chord_mesh box", put("variables", -1, 99), "out of range"),
    ("chord_mesh box", put("cells", (0, 0), 1e3), "not in order"),
    ("chord_mesh box", put("dual.pairs", (0, 0), -1), "out of range"),
    ("chord_mesh box", put("dual.pairs", 0, (0, 2)), "pair is repeated"),
    ("chord_mesh box", put("dual.messages", 0, -np.inf), "not finite"),
    ("tangent_mesh box", put("cavities", ..., 0.0), "proves only"),
    ("ladder_mesh box", kill_every_cell, "proves only"),
    ("ladder_mesh box", collapse_box, "not ruled out"),
    ("ladder_mesh box", put("cavities", ..., 0.0), "proves only"),
    ("ladder_mesh box", put("planes", ..., 0), "plane is missing"),
    ("ladder_mesh box", put("knots", 1, -1.0), "knots are not in order"),
    ("ladder_mesh box", put("knots", ..., lambda w: w / 10), "outside the knots"),
    ("ladder_mesh box", put("knots", ..., lambda w: w + 2), "outside the knots"),
    ("ladder_mesh box", update(knots=lambda w: w[:1]), "knots are not in order"),
    ("ladder_mesh box", put("probes.amounts", ..., lambda x: -x), "proves only"),
    ("ladder_mesh box", put("probes.labels", (0, 0), 0), "not a range"),
    ("ladder_mesh box", put("probes.places", 0, 10**6), "out of range"),
    ("window", put("members", 0, 0), "repeats one"),
    ("window", put("point", 0, 1e3), "beyond that end"),
    ("window", update(lowers_top=False), "not ruled out"),
    ("window", put("box", (1, 3), lambda high: high - 1e-9), "not ruled out"),
    ("window", put("box", (1, 0), lambda high: high - 1e-9), "not ruled out"),
    ("window", put("box", (0, 0), lambda low: low + 1e-9), "not ruled out"),
    ("window", put("forests.picks", ..., 0.0), "not proved worse"),
    ("window", put("point", ..., 0.0), "not proved worse"),
    ("reweighted box", put("picks", (0, 0), -0.1), "one is negative"),
    ("reweighted box", update(picks=lambda picks: picks[:0]), "no picks"),
    ("reweighted box", put("levels", ..., 0), "proves only"),
    ("reweighted box", put("box", (1, 0), lambda high: high - 0.1), "proves only"),
    ("persistency", put("dual.messages", ..., lambda x: -x), "corner is best"),
    ("persistency", update(margin=10.0), "corner is best"),
    ("persistency", update(margin=-1.0), "margin is not positive"),
    ("persistency", put("box", (1, 0), -1e3), "below its mirror image"),
    ("persistency", put("box", (1, 0), 1e3), "box has grown"),
    ("secant_corner", put("box", 1, lambda high: high - 0.1), "too flat"),
    ("secant_corner", put("box", (1, 2), lambda high: high + 3), "too flat"),
    ("secant_corner", put("box", (1, 0), -1e3), "below its mirror image"),
    ("aligned", put("cavities", ..., lambda y: y / 2), "does not lower"),
    ("aligned", put("cavities", ..., lambda y: y * 2), "lowers the lesser"),
    ("aligned", put("signs", 0, lambda sign: -sign), "still repels"),
    ("aligned", put("signs", 0, lambda sign: sign / 2), "not 1 or -1"),
    ("aligned", put("cavities", (0, 0), -1.0), "negative or out of order"),
    ("aligned", update(lift=-0.1), "lift is negative"),
    ("aligned", update(lift=0.1), "does not lower"),
    ("mirror", collapse_box, "half of the mirrored"),
    ("branch", update(rule="mirror", variable=0, upper_half=True), "pins or fields"),
    ("split", parts(([0], [])), "not one of its pins"),
    ("split", parts(([0], [1]), ([0], [1])), "in two parts"),
    ("split", parts(([0], [1]), ([1], [0])), "not fixed"),
    ("zeros", put("flipped", 0, 0), "not certain"),
    ("zeros", put("flipped", 2, lambda flip: 1 - flip), "not tied"),
    ("zeros", put("image", 6, 0), "stands for no old one"),
    ("zeros", put("links", (-1, 0), 4), "into itself or a later one"),
    ("zeros", put("terms", (-1, 0), lambda field: field - 1), "prove only"),
    ("zeros", update(depth=0.0), "prove only"),
]


@pytest.mark.parametrize(("name", "forge", "reason"), FORGERIES)
def test_a_forged_step_is_named(name, forge, reason, verdict):
    fields, step = sample(name)
    forge(step)
    found = verdict(fields)
    assert (found.status, found.lower, found.upper) == ("rejected", -np.inf, np.inf)
    assert reason in found.reason
    assert name == "zeros" or found.reason.startswith("step ")


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (update(upper=lambda x: x - 1e-3), "the upper end"),
        (update(lower=lambda x: x + 1e-3), "the lower end"),
        (update(infeasible=True), "do not forbid everything"),
        (update(steps=[]), "no steps"),
        (put("model.tables", (2, 0, 0), lambda x: x + 0.5), "the upper end"),
        (put("model.tables", (2, 0, 0), np.inf), "not finite"),
        (put("model.edges", (2, 0), 7), "out of range"),
        (put("point.joints", 2, 2**62), "negative entry"),
        (put("point.joints", 3, 1), "a zero has some probability"),
    ],
)
def test_a_forged_claim_model_or_point(forge, reason, verdict):
    fields, _ = sample("zeros")
    forge(fields)
    assert reason in verdict(fields).reason


def test_a_window_on_an_edge_that_repels_is_rejected(verdict):
    fields, _ = sample("window")
    fields["reduction"]["weights"][0] *= -1
    assert "an edge repels" in verdict(fields).reason


def test_no_rule_crashes_on_a_core_with_no_variables(verdict):
    fields, none = certificate_of(generate("tree:n=3")), np.empty(0)
    dual = {"pairs": np.empty((0, 2), int), "triangles": np.empty((0, 3), int)}
    mesh = {"variables": np.empty(0, int), "cells": np.empty((0, 2)), "by_label": True}
    dual |= {"messages": none, "transfers": none}
    fields["steps"] = [{"rule": "chord_mesh", "then": [], "dual": dual, **mesh}]
    assert verdict(fields).status == "rejected"


def test_a_step_that_is_assumed_is_never_verified(verdict):
    fields, step = sample("reweighted")
    step.update(rule="assumed", assumption="a hunch")
    found = verdict(fields)
    assert (found.status, found.assumptions) == ("conditional", ("a hunch",))
    step["floor"] += 100
    assert "an assumption is false" in verdict(fields).reason


def places(fields):
    for key, value in fields.items() if isinstance(fields, dict) else enumerate(fields):
        if isinstance(value, dict | list):
            yield from places(value)
        yield fields, key


def mutate(fields, random):
    holder, key = (choices := list(places(fields)))[random.integers(len(choices))]
    value, size = holder[key], 10.0 ** random.integers(-6, 2)
    if isinstance(value, np.ndarray) and value.size and random.random() < 0.9:
        flat = value.reshape(-1)
        some = random.integers(flat.size, size=random.choice([1, 1, flat.size]))
        if value.dtype.kind == "i":
            flat[some] += random.integers(-1, 2, len(some))
        else:
            wild = random.choice([0, 1e30, -1e30, 1e-310, 800, np.nan, np.inf, -np.inf])
            changes = flat[some] + size * random.normal(size=len(some)), -flat[some], wild
            flat[some] = changes[random.choice([0, 0, 0, 1, 2])]
    elif type(value) is float:
        holder[key] += size * random.normal()
    elif type(value) in (int, bool):
        holder[key] = type(value)(value - 1)
    elif random.random() < 0.5:
        del holder[key]
    else:
        holder[key] = [None, "split", [], {}, 1, np.zeros(3)][random.integers(6)]


@pytest.mark.parametrize("name", SAMPLES)
def test_no_change_makes_the_checker_say_something_false(name, verdict):
    """The claims are taken out, so that the checker must stand on its own arithmetic."""
    random, accepted = np.random.default_rng(SAMPLES.index(name)), 0
    original = sample(name)[0]["model"]
    known = solve(
        Model.from_log_tables(*list(original.values())[:3], *original["offset"]), eps=1e-7
    )
    for _ in range(25 * EFFORT):
        fields, truth = sample(name)[0], known
        fields.update(lower=-1e39, upper=1e39)
        for step in fields["steps"]:
            step.pop("floor", None), step.pop("cutoff", None)
        if random.random() < 0.1:
            model = fields["model"]
            model["tables"] += random.normal(0, 0.1, model["tables"].shape)
            truth = solve(Model.from_log_tables(*list(model.values())[:3], *model["offset"]))
        else:
            mutate([fields[part] for part in ("point", "reduction", "steps")], random)
        found = verdict(fields)
        accepted += found.status == "verified"
        assert found.lower <= truth.upper
        assert found.upper >= truth.lower
        # Its last guard against an upper end below its own lower one would hide a false step.
        assert "below the lower end" not in (found.reason or "")
        assert "every point" not in (found.reason or "")
    assert accepted
