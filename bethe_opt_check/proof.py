"""The whole proof: the two ends, and the tree of steps behind the upper one."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from bethe_opt_check import (
    convex,
    fixing,
    ladder,
    mesh,
    persistency,
    propagation,
    reweighted,
    symmetry,
    work,
)
from bethe_opt_check.container import NotACertificate, Record, Rejected, read, require
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.factors.graph import (
    Core,
    Graph,
    Reduction,
    as_model,
    attained_by_core,
    least_value,
    most_paid,
    read_graph,
)
from bethe_opt_check.factors.soft import Soft
from bethe_opt_check.factors.steps import greatest
from bethe_opt_check.interval import down, total, up
from bethe_opt_check.model import Model, attained, certain_states, read_model, reduced
from bethe_opt_check.problem import Inference, Problem, Stretches

_STEP = 4 * work.PASS


@dataclass(frozen=True)
class Verdict:
    status: str
    """`verified`; `conditional`, which is true if the assumptions are; or `rejected`."""
    lower: float = -math.inf
    upper: float = math.inf
    """lower <= log Z_B <= upper, as proved here."""
    assumptions: tuple[str, ...] = ()
    reason: str | None = None
    """For a rejection: where, and why."""


def check(path: str | os.PathLike[str], model: object = None, effort: float = 1.0) -> Verdict:
    """Prove again what a certificate claims, and if a model is given, that it is about that one.

    The model is anything with the arrays `unary`, `edges`, `tables` and `offset`; or, for a factor
    graph, `labels`, `arity`, `members`, `logs` and `evidence`. A file may ask for work in proportion
    to its size, and `effort` multiplies that limit.
    """
    if not effort > 0:
        raise ValueError(f"effort must be a positive number, not {effort!r}")
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    limit = effort * (work.FOR_ANY_FILE + work.FOR_EACH_BYTE * size)
    try:
        with work.limited(limit):
            certificate = read(path)
            if "graph" not in certificate:
                return _verdict(certificate, model)
        limit = effort * (work.FOR_ANY_FILE + work.FOR_EACH_BYTE_OF_A_GRAPH * size)
        with work.limited(limit):
            return _graph_verdict(certificate, model)
    except work.TooMuchWork:
        raise NotACertificate(
            f"it asks for more than {limit:.3g} units of work, the limit for a file of its size; "
            "if you trust it, raise the limit with --effort"
        ) from None
    except Rejected as fault:
        return Verdict("rejected", reason=str(fault))


@contextmanager
def _checking(what: str) -> Iterator[None]:
    """An overflow is infinite, which is a true bound on its own side. Anything that would make a
    NaN of it ends the check."""
    try:
        with np.errstate(all="ignore", invalid="raise"):
            yield
    except Rejected as fault:
        raise Rejected(f"{what}: {fault}") from None
    except (FloatingPointError, OverflowError):
        raise Rejected(f"{what}: its numbers are out of range") from None
    except (ValueError, IndexError):
        raise Rejected(f"{what}: its arrays do not fit together") from None


def _require_same(model: Model | Graph, expected: object) -> None:
    for name in model._fields if expected is not None else ():
        same = np.array_equal(
            np.ravel(getattr(model, name)), np.ravel(getattr(expected, name, np.nan))
        )
        require(same, f"the certificate is about another model, with other {name}")


def _graph_verdict(certificate: Record, expected: object) -> Verdict:
    with _checking("the model"):
        graph = read_graph(certificate.record("graph"))
        _require_same(graph, expected)
        reduction = Reduction(graph)
    if not reduction.is_feasible:
        return Verdict("verified", -math.inf, -math.inf)
    with _checking("the presolve"):
        reduction.follow(certificate.ints("presolve", None, 3, below=2**31))
        core, constant = reduction.core(certificate.record("core")), reduction.constant
    verdict = _core_verdict(core, certificate.record("core"))
    with _checking("the ends"):
        lower = down(constant.lo + verdict.lower) if verdict.lower > -math.inf else -math.inf
        upper = up(constant.hi + verdict.upper) if verdict.upper > -math.inf else -math.inf
        if "lower" in certificate:
            _reaches(lower, certificate, "lower")
        claim = certificate.number("upper") if "upper" in certificate else -math.inf
        require(upper <= claim, f"the steps prove only {upper!r}, and {claim!r} is claimed")
    return replace(verdict, lower=lower, upper=upper)


def _core_verdict(core: Core, record: Record) -> Verdict:
    if not core.factors:
        return Verdict("verified", 0.0, 0.0)
    if "pairwise" in record:
        with _checking("the core"):
            model = as_model(core)
        return _verdict(record.record("pairwise"), model)
    if "prices" in record:
        with _checking("the prices"):
            require(most_paid(core, record) < 0, "they leave room for a point")
        return Verdict("verified", -math.inf, -math.inf)
    with _checking("the lower end"):
        lower = attained_by_core(core, record.record("point")) if "point" in record else -math.inf
    with _checking("the upper end"):
        upper = greatest(Box(Soft(core, record)), record.records("regions"), lower)
        require(upper > -math.inf, "the steps rule out every point")
        require(lower <= upper, "it is below the lower end")
        if upper < least_value(core):
            upper = -math.inf
    return Verdict("verified", lower, upper)


def _verdict(certificate: Record, expected: object) -> Verdict:
    with _checking("the model"):
        model = read_model(certificate.record("model"))
        _require_same(model, expected)
        if "infeasible" in certificate:
            forbidden = model.offset[0] == -np.inf or certain_states(model).all(axis=1).any()
            require(forbidden, "its zeros do not forbid everything")
            return Verdict("verified", -math.inf, -math.inf)
    with _checking("the lower end"):
        lower = attained(model, certificate.record("point"))
        _reaches(lower, certificate, "lower")
    with _checking("the reduction"):
        core, constant = reduced(model, certificate.record("reduction"))
        steps = certificate.records("steps")
    floor, assumptions = _least(core, steps)
    with _checking("the upper end"):
        require(floor < math.inf, "the steps rule out every point")
        upper, claim = float(up(constant - floor)), certificate.number("upper")
        require(upper <= claim, f"the steps prove only {upper!r}, and {claim!r} is claimed")
        require(lower <= upper, "it is below the lower end, so an assumption is false")
    return Verdict("conditional" if assumptions else "verified", lower, upper, assumptions)


def _least(core: Problem, steps: list[Record]) -> tuple[float, tuple[str, ...]]:
    """Hand the domains down the tree, and then the bounds up it."""
    work.foresee(sum(map(_foreseen, steps)))
    waiting, found, assumptions = {0: core}, [], []
    for k, step in enumerate(steps):
        with _checking(f"step {k}"):
            rule = step.field("rule", str)
            require(rule in RULES, "its rule is unknown")
        with _checking(f"step {k} ({rule})"):
            require(k in waiting, "no earlier step leads to it")
            problem, then = waiting.pop(k), step.field("then", list)
            work.spend(_STEP + problem.size + len(problem.edges) + len(problem.holes.variable))
            floor, cutoff, children, constant = RULES[rule](problem, step)
            require(not math.isnan(floor) and not math.isnan(cutoff), "its bound is not a number")
            for name, value in (("floor", floor), ("cutoff", cutoff)):
                if name in step:
                    _reaches(value, step, name)
            if children is None:
                children, cutoff = [problem][: len(then)], math.inf if then else -math.inf
            require(
                len(then) == len(children), f"it has {len(children)} cases, and cites {len(then)}"
            )
            for later, child in zip(then, children, strict=True):
                fresh = type(later) is int and k < later < len(steps) and later not in waiting
                require(fresh, "it must cite later steps, which no other step cites")
                waiting[later] = child
            if rule == "assumed":
                assumptions.append(step.field("assumption", str))
            found.append((floor, cutoff, then, constant))
    require(len(found) > 0, "there are no steps")
    bound = [-math.inf] * len(steps)
    for k, (floor, cutoff, then, constant) in reversed(list(enumerate(found))):
        with _checking(f"step {k}"):
            below = [bound[later] for later in then]
            if constant is not None and math.inf not in below:
                below = [total(np.array([constant, *below]), -1)]
            elif (
                constant is not None
            ):  # One part cannot hold the minimiser, so neither can the whole.
                below = []
            bound[k] = max(floor, float(np.min([cutoff, *below])))
    return bound[0], tuple(dict.fromkeys(assumptions))


def _foreseen(step: Record) -> float:
    """Work that the step shows without being checked. If it is malformed, checking says how."""
    with suppress(Rejected, IndexError):
        return _STEP + mesh.least_work(step.record("mesh") if "mesh" in step else step)
    return _STEP


def _reaches(value: float, record: Record, name: str) -> None:
    claim = record.number(name)
    require(value >= claim, f"it proves only {float(value)!r}, and '{name}' claims {claim!r}")


def assumed(problem: Problem, step: Record) -> Inference:
    """Whatever the step says. The verdict is then conditional."""
    floor = step.number("floor") if "floor" in step else -math.inf
    if "box" not in step:
        return Inference(floor)
    variable = step.ints("variables", None, below=problem.size)
    holes = problem.holes.plus(Stretches(variable, *step.floats("cells", len(variable), 2).T))
    left = replace(problem, holes=holes).within(problem.stated_box(step))
    return Inference(floor, step.number("cutoff"), left)


RULES = {
    "interval_bp": propagation.interval_bp,
    "branch": fixing.branch,
    "split": fixing.split,
    "settle": fixing.settle,
    "empty": fixing.empty,
    "termwise": convex.termwise,
    "convex": convex.convex,
    "reweighted": reweighted.reweighted,
    "chord_mesh": mesh.chord_mesh,
    "tangent_mesh": mesh.tangent_mesh,
    "ladder_mesh": ladder.ladder_mesh,
    "window": reweighted.window,
    "persistency": persistency.persistency,
    "secant_corner": persistency.secant_corner,
    "aligned": symmetry.aligned,
    "mirror": symmetry.mirror,
    "assumed": assumed,
}
