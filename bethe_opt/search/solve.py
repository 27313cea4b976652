"""`solve`: a model in, a proven interval on log Z_B out."""

import math
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.blas import one_blas_thread
from bethe_opt.base.checks import function, positive, switch
from bethe_opt.base.errors import InputError, Interrupted, for_lack_of_memory
from bethe_opt.base.outputs import CERTIFICATE, check_outputs, whole_file
from bethe_opt.base.records import PathLike
from bethe_opt.base.stop import Stop
from bethe_opt.certificate.container import Fields, Unwritten, pack
from bethe_opt.energy.backend import Backend
from bethe_opt.factors.graph import FactorGraph, require_any_model
from bethe_opt.methods.common.plan import Plan, make_plan
from bethe_opt.methods.common.solver import Call
from bethe_opt.methods.common.termination import OUT_OF_MEMORY
from bethe_opt.model.classes import model_class
from bethe_opt.model.free_energy import probabilities
from bethe_opt.model.model import Model
from bethe_opt.proof.ends import ASSUMED_UPPER
from bethe_opt.proof.step import Unsound
from bethe_opt.proof.warm_start import ASSUMED_BOX
from bethe_opt.search.factor_graphs import search_graph
from bethe_opt.search.factor_result import FactorResult, Marginals
from bethe_opt.search.finite import Prior, solve_finite
from bethe_opt.search.first_run import compiling_ahead
from bethe_opt.search.interval import BetheInterval, Status
from bethe_opt.search.journal import Event, Journal
from bethe_opt.search.outcome import Outcome, Report, statement_of
from bethe_opt.search.outlook import outlook
from bethe_opt.search.portfolio import method_names
from bethe_opt.search.progress import progress_bar
from bethe_opt.search.result import Result, Solution
from bethe_opt.search.starts import prior_of, warm_states_of
from bethe_opt.search.zeros import solve_with_zeros

_VERSION = version("bethe-opt")


@overload
def solve(model: Model, **options: Any) -> Result: ...
@overload
def solve(model: FactorGraph, **options: Any) -> FactorResult: ...
def solve(  # type: ignore[misc]
    model: Model | FactorGraph,
    *,
    eps: float = 1e-3,
    backend: PathLike | Backend = "auto",
    mesh: str | None = None,
    bounds: str = "mk",
    time_limit: float | None = 60,
    memory_limit: float | None = None,
    presolve: bool = True,
    persistency: bool = True,
    published: bool = False,
    without: Collection[str] = (),
    locate: float | None = None,
    seed: int = 0,
    threads: int = 1,
    start: ArrayLike | Result | FactorResult | None = None,
    warm_start: Result | None = None,
    progress: bool = False,
    callback: Callable[[Event], object] | None = None,
    certificate: PathLike | None = None,
    on_energy: Callable[[Model, Call], object] | None = None,
) -> Result | FactorResult:
    """Prove an interval on log Z_B that is at most `eps` wide, or as narrow as the limits allow.

    Ctrl-C raises `Interrupted`, whose `result` is the interval so far. docs/guides/solving.md explains
    each argument.
    """
    require_any_model(model)
    eps = positive("eps", eps)
    function("callback", callback)
    plan = make_plan(
        model if isinstance(model, Model) else None,
        backend=backend,
        mesh=mesh,
        bounds=bounds,
        presolve=presolve,
        persistency=persistency,
        published=published,
        locate=locate,
        seed=seed,
        threads=threads,
        certifying=certificate is not None,
        without=method_names(without),
    )
    function("on_energy", on_energy)
    if certificate is not None:
        if not isinstance(certificate, str | os.PathLike):
            raise InputError(f"certificate must be a path, not {type(certificate).__name__}")
        check_outputs([(certificate, CERTIFICATE)])
    bar = progress_bar(switch("progress", progress), "log Z_B", eps, callback)
    if isinstance(model, FactorGraph):
        if warm_start is not None or locate is not None or not plan.presolve:
            raise InputError(
                "warm_start, locate, published and presolve=False are for binary pairwise models"
            )
        stop = Stop(time_limit, memory_limit)
        return _solve_graph(model, eps, plan, bar, stop, start, certificate, on_energy)
    if isinstance(start, FactorResult):
        raise InputError("start is a factor graph's result, and the model is binary and pairwise")
    if on_energy:
        plan = replace(plan, on_call=partial(on_energy, model))
    reduction = f"{_VERSION} {'summed' if plan.eliminates else 'flipped'}"
    prior = prior_of(model, start, warm_start, reduction)
    if certificate is not None:
        prior = Prior(prior.point)  # A certificate takes nothing on trust.
    stop = Stop(time_limit, memory_limit)
    with stop.on_ctrl_c(), compiling_ahead(), one_blas_thread, bar as callback:
        journal, remark = Journal(stop, callback), ""
        journal.warm_states = warm_states_of(start)
        kind = model_class(model)
        try:
            outcome = _search(model, eps, plan, stop, journal, prior)
        except Unsound:
            if not prior.is_trusted:
                raise
            journal, remark = Journal(stop, callback), "; the warm start was false, and was dropped"
            outcome = _search(model, eps, plan, stop, journal, Prior(prior.point))
    if trusted := [what for what in outcome.assumptions if what in (ASSUMED_UPPER, ASSUMED_BOX)]:
        remark = f"; this rests on {' and '.join(trusted)}"
    status, message = _verdict(outcome, eps, plan, stop, journal)
    _note_unused_backend(plan, journal, bool(stop() or outcome.termination))
    result = Result(
        outcome.lower,
        outcome.upper,
        eps,
        status,
        message + remark,
        kind,
        plan.policy.name if plan.policy else plan.backend[0] if plan.backend else "auto",
        plan.mesh_name,
        journal.route,
        journal.mesh_points,
        journal.persistent_share,
        stop.elapsed,
        journal.trace,
        Solution(model, outcome, reduction, journal.warm_states.rounds),
        tuple(outcome.assumptions),
        _settings(plan, stop),
        model.convention,
    )
    _conclude(result, stop, certificate, partial(statement_of, model, outcome))
    return result


def _solve_graph(
    graph: FactorGraph,
    eps: float,
    plan: Plan,
    bar: AbstractContextManager[Callable[[Event], object] | None],
    stop: Stop,
    start: object,
    certificate: PathLike | None,
    on_energy: Callable[[Model, Call], object] | None,
) -> FactorResult:
    def pairwise(core: Model, eps: float, prior: Prior) -> Outcome:
        own = replace(plan, on_call=partial(on_energy, core)) if on_energy else plan
        return _search(core, eps, own, stop, journal, prior)

    with stop.on_ctrl_c(), one_blas_thread, bar as callback:
        journal = Journal(stop, callback)
        outcome, point, fields = search_graph(graph, eps, plan, stop, journal, start, pairwise)
    status, message = _verdict(outcome, eps, plan, stop, journal)
    _note_unused_backend(plan, journal, bool(stop() or outcome.termination))
    result = FactorResult(
        outcome.lower,
        outcome.upper,
        eps,
        status,
        message,
        journal.route,
        stop.elapsed,
        journal.trace,
        Marginals.of(graph, point),
        tuple(outcome.assumptions),
        _settings(plan, stop),
        graph.convention,
    )
    _conclude(result, stop, certificate, fields)
    return result


def _note_unused_backend(plan: Plan, journal: Journal, ended_early: bool) -> None:
    if plan.backend and not any(stage.step == "mesh" for stage in journal.route):
        why = "the run ended first" if ended_early else "nothing was left for it to do"
        journal.ran("no mesh", why, 0.0, plan.backend[0], calls=0)


def _conclude(
    result: BetheInterval, stop: Stop, certificate: PathLike | None, fields: Callable[[], Fields]
) -> None:
    if certificate is not None:
        with stop.on_ctrl_c():  # A first signal waits until the file is whole.
            _write(certificate, fields, result)
    if stop.interrupted:
        raise Interrupted(result)


def _write(path: PathLike, statement: Callable[[], Fields], result: BetheInterval) -> None:
    try:
        fields = statement()
        with whole_file(path, CERTIFICATE) as draft, draft.open("wb") as file:
            pack(fields, file)
    except InputError as error:
        raise Unwritten(str(error), result) from None
    except MemoryError:
        raise Unwritten(f"cannot write {path}: memory ran out", result) from None


def _search(
    model: Model, eps: float, plan: Plan, stop: Stop, journal: Journal, prior: Prior
) -> Outcome:
    def finite(model: Model, eps: float, report: Report, prior: Prior) -> Outcome:
        return solve_finite(model, eps, plan, stop, journal, report, prior)

    if plan.policy:
        choice = plan.backend[0] if plan.backend else "auto"
        journal.ran("policy", f"{plan.policy.name} leaves this model to {choice}", 0.0)
    try:
        if not model.has_zeros:
            return finite(model, eps, journal.report, prior)
        journal.ran("zeros", "hard constraints are propagated, and the rest are bracketed", 0.0)
        certifying = plan.certifying
        return solve_with_zeros(model, eps, stop, finite, journal.report, prior.point, certifying)
    except Exception as error:
        if not (journal.trace and for_lack_of_memory(error)):
            raise
    # The search may be half way through a change, so only the ends that it reported are kept.
    last, anywhere = journal.trace[-1], np.broadcast_to(np.inf, model.n)
    assumptions = list(journal.assumptions)
    return Outcome(last.lower, last.upper, None, -anywhere, anywhere, OUT_OF_MEMORY, assumptions)


def _settings(plan: Plan, stop: Stop) -> dict[str, object]:
    options = "seed", "threads", "bounds", "presolve", "persistency", "published", "locate"
    return {
        "version": _VERSION,
        "time_limit": float(stop.time_limit) if stop.time_limit < math.inf else None,
        "memory_limit": float(stop.memory_limit) if stop.memory_limit < math.inf else None,
        **{name: getattr(plan, name) for name in options},
        **({"without": sorted(plan.without)} if plan.without else {}),
    }


def _verdict(
    outcome: Outcome, eps: float, plan: Plan, stop: Stop, journal: Journal
) -> tuple[Status, str]:
    width = outcome.upper - outcome.lower
    if outcome.termination and outcome.termination[0] == "infeasible":
        return outcome.termination
    if width <= eps:
        return "certified", f"the width, {width:.2g}, is within eps = {eps:g}" + _located(
            outcome, plan, stop
        )
    if outcome.termination:
        return outcome.termination
    advice = outlook(outcome, journal, stop.elapsed, eps)
    if stop.interrupted:
        return "interrupted", f"stopped at a width of {width:.3g}, and {advice}"
    return "time_limit", f"the width is {width:.3g} after {stop.time_limit:g} s, and {advice}"


def _located(outcome: Outcome, plan: Plan, stop: Stop) -> str:
    if plan.locate is None:
        return ""
    widths = probabilities(outcome.high)[:, 1] - probabilities(outcome.low)[:, 1]
    if not (wide := int((widths > plan.locate).sum())):
        return f"; every marginal is located to within {plan.locate:g}"
    cause = "the run ended first" if stop() else "wells tie, or zeros or rounding are in the way"
    return f"; {wide:,} marginals are not located to within {plan.locate:g}, as {cause}"
