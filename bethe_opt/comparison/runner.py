"""One run, in the process that a supervisor has started for it."""

import math
import os
import pickle
import signal
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import ArrayLike

from bethe_opt.base.clock import clock
from bethe_opt.base.errors import BackendError, InputError
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.sizes import format_bytes
from bethe_opt.base.stop import Stop
from bethe_opt.comparison.instances import Instance
from bethe_opt.comparison.monitoring import Reporter, ends
from bethe_opt.comparison.preload import inventory
from bethe_opt.comparison.provenance import versions
from bethe_opt.comparison.rows import Settings
from bethe_opt.energy.accounts import summed
from bethe_opt.energy.backend import Backend, Persistent
from bethe_opt.energy.check import FalseClaim, checked_solve, programs_of
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.incumbent import Incumbent
from bethe_opt.energy.policy import Policy, energy_class
from bethe_opt.energy.registry import load_backend, require
from bethe_opt.factors.graph import FactorGraph, pairwise_only
from bethe_opt.formats.models import digest_of
from bethe_opt.model.classes import model_class
from bethe_opt.model.model import Model

FILES = "files"
HEADROOM = 0.8
"""The share of the memory left that a solver is told of, so that it can stop short of the kill."""


class _Watched(Energy):
    """An energy that reports each labelling that a backend evaluates on its way."""

    reporter: Reporter

    def __init__(self, energy: Energy, reporter: Reporter) -> None:
        vars(self).update(vars(energy), reporter=reporter)

    def evaluate(self, labels: ArrayLike) -> float:
        value = super().evaluate(labels)
        self.tell(-math.inf, value)
        return value

    def tell(self, bound: float, value: float) -> None:
        self.reporter.event(bound, value if value < self.ceiling else math.inf)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Energy,), {k: v for k, v in vars(self).items() if k != "reporter"}


def run(job: dict[str, Any], reporter: Reporter, files: Path) -> dict[str, Any]:
    """The fields that only a finished run has. The others are told as they become known."""
    settings, instance = Settings(**job["settings"]), Instance(**job["instance"], files={})
    backend = _backend(settings, job["backend"])
    reporter.tell(versions=versions(backend if isinstance(backend, Backend) else None))
    if isinstance(backend, Policy):
        reporter.tell(chosen="auto")
    began = clock.now()
    with chdir(files):
        problem, convention = instance.load(as_energy=settings.eps is None)
    reporter.tell(
        n=problem.n,
        m=len(problem.edges) if isinstance(problem, Energy) else problem.m,
        convention=convention,
    )
    if not isinstance(problem, Energy) and settings.mode == "energy":
        problem = _mesh_energy(pairwise_only(problem, "a mesh"), settings)
    reporter.tell(build_seconds=clock.now() - began)
    if not isinstance(problem, Energy):
        return _certify(problem, backend, settings, reporter)
    return _minimize(problem, backend, settings, reporter)


def _backend(settings: Settings, pickled: bytes | None) -> Backend | Policy | None:
    """None stands for `auto`."""
    if settings.backend == "auto":
        return None
    if pickled is None:
        return load_backend(settings.backend, seed=settings.seed, threads=settings.threads)
    instance = pickle.loads(pickled)
    if isinstance(instance, Policy):
        return instance
    instance.seed, instance.threads = settings.seed, settings.threads
    return load_backend(instance)


def _memory_left(settings: Settings) -> float:
    assert settings.memory_limit is not None
    return max(HEADROOM * (settings.memory_limit - psutil.Process().memory_info().rss), 1.0)


def _mesh_energy(model: Model, settings: Settings) -> Energy:
    from bethe_opt.search.build import build_energy

    options: dict[str, Any] = {name: getattr(settings, name) for name in ("mesh", "eps", "bounds")}
    return build_energy(model, **options, memory_limit=_memory_left(settings)).energy


def _certify(
    model: Model | FactorGraph,
    backend: Backend | Policy | None,
    settings: Settings,
    reporter: Reporter,
) -> dict[str, Any]:
    from bethe_opt.search.solve import solve

    reporter.tell(
        model_class=(kind := model_class(model) if isinstance(model, Model) else "factor graph")
    )
    if isinstance(backend, Policy):
        reporter.tell(chosen=backend.for_model(kind, model.n))
    options = {**vars(settings), "backend": backend or "auto"}
    options["memory_limit"] = _memory_left(settings)
    del options["sweep"], options["mode"], options["gap"], options["cpu_time"]
    with reporter.timing():
        result = solve(
            model, **options, callback=lambda event: reporter.event(event.lower, event.upper)
        )
    meshes = [stage for stage in result.route if stage.step == "mesh" and stage.backend]
    return {
        "status": result.status,
        "message": result.message,
        **ends(result.lower, result.upper),
        "backend_seconds": sum(stage.seconds for stage in result.route if stage.backend),
        "persistent_share": getattr(result, "persistent_share", None),
        "labels": getattr(result, "mesh_points", None),
        "calls": sum(stage.calls for stage in meshes),
        "programs": summed(stage.programs for stage in meshes),
    }


def _minimize(
    energy: Energy, backend: Backend | Policy | None, settings: Settings, reporter: Reporter
) -> dict[str, Any]:
    watched = _Watched(energy, reporter)
    digest = digest_of(watched)
    reporter.tell(
        energy_digest=digest,
        labels=watched.label_start[-1],
        rounding=ROUNDING * watched.magnitude,
        model_class=energy_class(watched.shape),
    )
    if isinstance(backend, Policy):
        chosen = backend.for_energy(watched.shape, _memory_left(settings))
        backend = _backend(replace(settings, backend=chosen), None)
        reporter.tell(chosen=chosen)
    assert not isinstance(backend, Policy)
    try:
        if backend is None:
            return _by_auto(watched, settings, reporter)
        return _by_backend(watched, backend, settings, reporter)
    finally:
        if digest_of(watched) != digest:
            reporter.tell(trace=[])  # its values are those of another energy
            raise BackendError(f"backend {settings.backend} wrote to the energy that it was given")


def _by_auto(energy: _Watched, settings: Settings, reporter: Reporter) -> dict[str, Any]:
    from bethe_opt.energy.minimize import minimize

    options = {name: getattr(settings, name) for name in ("time_limit", "seed", "threads", "gap")}
    with reporter.timing():
        result = minimize(
            energy, memory_limit=_memory_left(settings), callback=energy.tell, **options
        )
    reached = ends(result.lower_bound, result.energy)
    return {"status": result.status, **reached, "programs": result.programs}


def _by_backend(
    energy: _Watched, backend: Backend, settings: Settings, reporter: Reporter
) -> dict[str, Any]:
    """One call, with no local search or persistency round it."""
    assert settings.gap is not None
    require(backend, energy.shape)
    memory = _memory_left(settings)
    if (needed := backend.memory(energy.shape)) > memory:
        raise InputError(f"it would need {format_bytes(needed)}, beyond the memory limit")
    with reporter.timing():
        stop = Stop(settings.time_limit, memory)
        answer, value = checked_solve(
            backend, energy, gap=settings.gap / 2, stop=stop, watch=energy.tell
        )
        programs = programs_of(answer, settings.backend, stop.elapsed, None)
    best = Incumbent(energy, settings.gap)
    best.take(answer)
    status = "feasible" if answer.status == "optimal" and not best.closed else answer.status
    if value >= energy.ceiling:  # a WCSP forbids such a labelling, and its costs are whole
        barred = status == "infeasible" or answer.lower_bound > energy.ceiling - 1
        status, value = "infeasible" if barred else "unknown", math.inf
    return {
        "status": status,
        **ends(min(best.bound, value), value),
        "programs": programs,
        "persistent_share": answer.persistent and _share_ruled_out(answer.persistent, energy),
    }


def _share_ruled_out(persistent: Persistent, energy: Energy) -> float:
    """Of the labels that could be ruled out, which is all but one for each variable."""
    spare = int(energy.label_start[-1]) - energy.n
    return 1 - float((persistent.high - persistent.low).sum()) / spare if spare else 1.0


def _failure(error: Exception) -> dict[str, Any]:
    cause = " ".join(str(error).split())
    if isinstance(error, InputError):
        return {"status": "refused", "message": cause}
    if isinstance(error, FalseClaim):
        return {"status": "false_claim", "message": cause}
    if isinstance(error, MemoryError):
        return {"status": "out_of_memory", "message": cause or "an allocation failed"}
    ours = isinstance(error, BackendError)
    return {"status": "crashed", "message": cause if ours else f"{type(error).__name__}: {cause}"}


def _peak_memory() -> int:
    """The system's own count, which has the peaks that fall between two looks of the supervisor."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def main(job: dict[str, Any], folder: Path) -> bytes:
    """Tell the outcome, and return the inventory.

    Temporary files go in the folder, as a run that is killed cannot remove them.
    """
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    for number in (signal.SIGINT, signal.SIGTERM):  # or a backend's programs would ignore them
        signal.signal(number, signal.SIG_DFL)
    np.random.seed()  # noqa: NPY002 (forks would all draw the same numbers)
    reporter = Reporter(Settings(**job["settings"]))
    try:
        outcome = run(job, reporter, folder / FILES)
    except Exception as error:
        outcome = _failure(error)
    reporter.tell(**outcome, peak_memory=_peak_memory())
    return inventory()
