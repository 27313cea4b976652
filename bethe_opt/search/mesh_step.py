"""The step that lays a mesh and calls the backend, and what the search makes of the outcome."""

import math

from bethe_opt.bounds.mesh_bound import sufficient_mesh_bound
from bethe_opt.bounds.refinement import mesh_round, tangent_round
from bethe_opt.bounds.solver import Solver, TooLarge
from bethe_opt.mesh.grid import Mesh
from bethe_opt.search.outcome import Obstacle
from bethe_opt.search.visit import Visit

_FINE = 48
"""With more labels to a variable, a tangent mesh gives way to branching unless it halves the gap."""
_NO_BOUND: Obstacle = "stalled", "the backend proves no bound; use one that does, or auto"
_UNSOLVED: Obstacle = (
    "stalled",
    "the backend could not solve this mesh; try another backend, a larger eps or the chord mesh",
)


def mesh_step(visit: Visit) -> None:
    part, plan, rest = visit.part, visit.plan, visit.part.rests["mesh"]
    rivalled = visit.convex_gap <= 2 * visit.gap
    if rivalled and not rest.is_over():
        return
    stiff = plan.persistency and not plan.sufficient_mesh and part.is_stiff
    # Tangent tables need label bounds. A named backend shows on its first mesh if it gives them.
    tangent = stiff and (plan.any_bound or part.has_label_bounds)
    solver = visit.solver("mplp" if tangent and plan.any_bound else None)
    last = visit.node.last_round
    # Cutting an energy down would cost a backend its warm start.
    prunes = plan.persistency and plan.backend and not (plan.published or tangent)
    pruner = visit.solver("qpbo") if prunes and not (last and last.state is not None) else None
    try:
        if plan.sufficient_mesh:
            _sufficient_mesh(visit, plan.sufficient_mesh, solver, pruner)
        else:
            _chord_mesh(visit, solver, pruner, tangent)
    except TooLarge as error:
        if rivalled and part.is_small:
            rest.record(False, 4)
        else:
            other = ", or use the chord mesh" if plan.sufficient_mesh else ""
            other += ", or use another backend" if plan.backend else ""
            visit.obstacle = "memory_limit", f"{error}; raise the memory limit or eps{other}"
    finally:
        kind = part.class_and_width[0].replace("forest", "a forest")
        why = "as asked" if plan.backend else f"for a part that is {kind}"
        why += ", with tangent tables for its strong couplings" * tangent
        if pruner:
            visit.journal.used("persistent labels", "they cut down one energy", pruner.usage)
        visit.journal.used("mesh", f"{plan.mesh_name} mesh, {why}", solver.usage)


def _chord_mesh(visit: Visit, solver: Solver, pruner: Solver | None, tangent: bool) -> None:
    part, node, small = visit.part, visit.node, visit.part.is_small
    if tangent:
        proof, last = tangent_round(visit.question, node.last_round, solver)
    else:
        proof, last = mesh_round(
            visit.question, node.last_round, solver, pruner, visit.plan.persistency
        )
    node.last_round = last
    part.has_label_bounds |= proof.blame is not None
    before = visit.gap
    paid = visit.absorb("mesh", proof, 0.2 if small else 0.005)
    if tangent and small and last and last.grid.labels.mean() > _FINE and visit.gap > before / 2:
        # In a flat valley no cell dies, and planes cannot follow a crease narrower than the cells.
        node.last_round = None
        part.rests["mesh"].record(False, 4)
        return
    visit.progressed |= paid
    if last is None or visit.gap <= visit.budget or visit.stop():
        part.rests["mesh"].record(True)
        return
    mesh_gap = part.best - proof.floor
    if proof.blame is not None and mesh_gap < visit.convex_gap:
        visit.guide = proof
    if proof.floor == -math.inf:
        visit.obstacle = None if visit.progressed else _NO_BOUND
        return
    # A finer mesh helps only where the penalties are the obstacle, and not the backend's own gap.
    ahead = mesh_gap < visit.convex_gap or (not part.branched and part.visits < 6)
    if last.refined and (not small or (ahead and last.unsolved < mesh_gap / 2)):
        visit.progressed = True
    elif not paid and last.optimal and last.unsolved > visit.gap / 2:
        visit.obstacle = _too_coarse(last.unsolved)
    part.rests["mesh"].record(visit.progressed, 4)


def _sufficient_mesh(visit: Visit, mesh: Mesh, solver: Solver, pruner: Solver | None) -> None:
    """The mesh leaves a sliver of the budget to the backend, and more if that was not enough."""
    rest = visit.part.rests["sufficient mesh"]
    sliver = 1e-4 * 70**rest.failures
    eps = (visit.budget - 8 * visit.part.allowance) * (1 - sliver)
    proof, solved = sufficient_mesh_bound(visit.question, mesh, eps, solver, pruner)
    visit.progressed |= visit.absorb("mesh", proof, 1.0)
    if visit.gap <= visit.budget or visit.progressed or visit.stop():
        return
    if proof.floor == -math.inf:
        visit.obstacle = _NO_BOUND
    elif solved.answer.status != "optimal":
        visit.obstacle = _UNSOLVED
    elif rest.failures < 2:
        rest.record(False)
        visit.progressed = True
    else:
        visit.obstacle = _too_coarse(solved.least - solved.answer.lower_bound)


def _too_coarse(unsolved: float) -> Obstacle:
    advice = "ask for a larger eps, or use another backend"
    return "stalled", f"the backend's precision is only {unsolved:.2g}; {advice}"
