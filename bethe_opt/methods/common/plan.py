"""The user's choices, checked, and what follows from them for each class of subproblem."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

from bethe_opt.base.checks import one_of, positive, switch, thread_count, whole
from bethe_opt.base.errors import InputError
from bethe_opt.certificate.recorder import Recorder
from bethe_opt.energy.backend import Backend
from bethe_opt.energy.energy import Shape
from bethe_opt.energy.policy import Policy, policy_of
from bethe_opt.energy.registry import backend_name, load_backend
from bethe_opt.mesh.catalogue import mesh_named
from bethe_opt.mesh.grid import Mesh
from bethe_opt.methods.common.solver import Call
from bethe_opt.model.classes import model_class
from bethe_opt.model.model import Model
from bethe_opt.model.network import Network
from bethe_opt.proof.tree import ProofTree

FIRST_BOXES = {
    "mk": "Mooij and Kappen's bounds",
    "bbp": "Bethe bound propagation",
    "none": "theta and the couplings alone",
}


@dataclass(frozen=True)
class Plan:
    backend: tuple[str, Backend] | None
    """The backend that the user named, or None for `auto`."""
    mesh_name: str
    sufficient_mesh: Mesh | None
    """A mesh that is laid in one go, or None for the chord mesh that is refined."""
    bounds: str
    presolve: bool
    persistency: bool
    published: bool
    locate: float | None
    seed: int
    threads: int
    certifying: bool = False
    """Whether the proof is recorded, so that backends must give their duals."""
    policy: Policy | None = None
    """Where it has named no backend for the model, it may still name one for each energy."""
    without: frozenset[str] = frozenset()
    """The names of the methods that are switched off."""
    on_call: Callable[[Call], object] | None = None

    @property
    def fixes(self) -> bool:
        """Whether collapsed variables are fixed. The published meshes have no rule for that."""
        return self.presolve and self.sufficient_mesh is None

    @property
    def eliminates(self) -> bool:
        """A variable that is summed out could not be located as narrowly as the others."""
        return self.presolve and self.locate is None

    @property
    def any_bound(self) -> bool:
        """Whether other bounds may stand in for the mesh."""
        return self.backend is None and self.sufficient_mesh is None

    def names(self, backend: str) -> bool:
        return self.backend is not None and self.backend[0].partition(":")[0] == backend

    def tree_for(self, network: Network) -> ProofTree:
        return ProofTree(network, Recorder() if self.certifying else None)

    def locate_in(self, network: Network) -> float:
        """The width to aim for. Rounding in the model keeps every box somewhat wide."""
        assert self.locate is not None
        return max(self.locate, 100 * float(network.field_error.max(initial=0.0)))

    def backend_for(self, shape: Shape, memory: float = math.inf) -> tuple[str, Backend]:
        if self.backend:
            return self.backend
        if self.policy and (name := self.policy.for_energy(shape, memory)) != "auto":
            return self.builtin(name)
        return self.builtin("flow" if shape.submodular else "mplp")

    def builtin(self, name: str) -> tuple[str, Backend]:
        return name, _builtin(name, self.seed, self.threads)


@cache
def _builtin(name: str, seed: int, threads: int) -> Backend:
    return load_backend(name, seed=seed, threads=threads)


def make_plan(
    model: Model | None = None,
    *,
    backend: Any = "auto",
    mesh: str | None = None,
    bounds: str = "mk",
    presolve: bool = True,
    persistency: bool = True,
    published: bool = False,
    locate: float | None = None,
    seed: int = 0,
    threads: int = 1,
    certifying: bool = False,
    without: Collection[str] = (),
) -> Plan:
    seed, threads = whole("seed", seed), thread_count(threads)
    presolve, published = switch("presolve", presolve), switch("published", published)
    persistency = switch("persistency", persistency)
    one_of("first box", bounds, FIRST_BOXES)
    mesh = mesh or ("grad-adaptive-minsum" if published else "chord")
    rule = mesh_named(mesh)
    if locate is not None:
        locate = positive("locate", locate)
        if published or mesh != "chord" or not persistency:
            raise InputError("locating the optimum needs the chord mesh, with persistency on")
    if policy := policy_of(backend):
        backend = "auto" if model is None else policy.for_model(model_class(model), model.n)
    named = None
    if not (isinstance(backend, str) and backend.strip().lower() == "auto"):
        named = backend_name(backend), load_backend(backend, seed=seed, threads=threads)
    return Plan(
        named,
        mesh,
        rule if published or mesh != "chord" else None,
        bounds,
        presolve and not published,
        persistency,
        published,
        locate,
        seed,
        threads,
        certifying,
        policy,
        frozenset(without),
    )
