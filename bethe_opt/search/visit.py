"""One turn of work on one box: the steps in order, then a branch if none of them paid."""

import json
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.clock import clock
from bethe_opt.base.stop import Halted, Stop
from bethe_opt.bounds.convex import convex_bound
from bethe_opt.bounds.mesh_bound import sufficient_mesh_bound
from bethe_opt.bounds.persistency import best_of_corners, persistency
from bethe_opt.bounds.proof import Proof, Question
from bethe_opt.bounds.refinement import mesh_round
from bethe_opt.bounds.reweighted import tree_reweighted
from bethe_opt.bounds.solver import Solver, TooLarge
from bethe_opt.box.box import Box
from bethe_opt.box.intervals import contract
from bethe_opt.mesh.cells import middle, spans
from bethe_opt.model.bethe import value
from bethe_opt.search.guess import _can_factor, improve, random_start
from bethe_opt.search.journal import Journal
from bethe_opt.search.outcome import Obstacle
from bethe_opt.search.parts import Node, Part
from bethe_opt.search.plan import Plan

P = dict(step=0.1, pays=0.1, mpays=0.2, unsolved=0.5, small=40)
P.update(json.loads(os.environ.get("TUNE2", "{}")))


class Visit:
    def __init__(
        self, plan: Plan, part: Part, node: Node, stop: Stop, journal: Journal, memory: float
    ) -> None:
        self.plan, self.part, self.node = plan, part, node
        self.stop, self.journal, self.memory = stop, journal, memory
        self.locating = part.best - node.floor <= part.budget
        self.budget = (part.best - node.floor) / 4 if self.locating else part.budget
        self.budget = max(self.budget, 16 * part.allowance)
        self.progressed = False
        self.obstacle: Obstacle | None = None
        self.guide: Proof | None = None
        self.convex_gap = math.inf
        self.events: list[tuple[str, float, float, float]] = []
        self.size = self._size(node.box)

    def run(self) -> list[Node]:
        """The nodes that take this one's place."""
        part, node = self.part, self.node
        part.visits += 1
        size = self.size
        try:
            for step in self._steps():
                if self.stop():
                    return [node]
                step()
                if part.best - node.floor <= self.budget or self.size < 0.75 * size:
                    return [node]
        except Halted:
            return [node]
        return [node] if self.progressed or self.stop() else self._branch()

    def _steps(self) -> list[Callable[[], None]]:
        if self.plan.published:
            return [self._mesh]
        steps = [self._guess]
        if self.plan.persistency:
            steps.append(self._persistency)
        if self.plan.any_bound:
            steps += [self._convex, self._reweighted]
        return [*steps, self._mesh]

    @property
    def _question(self) -> Question:
        return self.part.question(self.node, self.budget)

    def _guess(self) -> None:
        part = self.part
        if part.attractive and part.visits > 1:
            return
        if not part.rests["guess"].is_over():
            return
        began, before = clock.now(), part.best
        if part.attractive:
            if not self.plan.persistency:
                improve(part, part.point, self.stop)
        else:
            rng = np.random.default_rng([self.plan.seed, part.visits, int(part.variables[0])])
            if part.visits == 1:
                improve(part, part.point, self.stop)
            if part.network.free > P["small"]:
                for _ in range(3):
                    improve(part, random_start(part, self.node.box, rng), self.stop)
        growth = 2 if part.network.free > P["small"] else 1000
        part.rests["guess"].record(part.visits > 1 and part.best < before - part.budget, growth)
        self.journal.ran("local search", "for the lower end", clock.now() - began)
        self._note("local search", 0.0)

    def _persistency(self) -> None:
        part, rest = self.part, self.part.rests["persistency"]
        if not rest.is_over():
            return
        solver = self._solver("flow")
        box, free = self.node.box, part.network.free
        widest = float(spans(box.low[:free], box.high[:free]).max())
        step = max(min(P["step"], widest / 12) * 0.6 ** min(rest.failures, 3), 1e-6)
        try:
            if part.attractive and part.visits == 1:
                improve(part, best_of_corners(self._question, solver), self.stop)
            proof = persistency(self._question, step, solver)
        except TooLarge:
            proof = Proof()
        finally:
            self.journal.used(
                "persistency", "cuts on the double cover shrink the box", solver.usage
            )
        rest.record(self._absorb("persistency", proof, P["pays"]), 2 if part.attractive else 8)

    def _convex(self) -> None:
        part, node, rest = self.part, self.node, self.part.rests["convex"]
        if not _can_factor(part, self.stop) or not rest.is_over():
            return
        began, question = clock.now(), self._question
        proof = convex_bound(
            part.network,
            part.envelope,
            node.box,
            part.point if node.hint is None else node.hint,
            cutoff=question.cutoff,
            tolerance=self.budget / 8,
            stop=self.stop,
        )
        self.journal.ran("convex bound", "cheap, and exact on small boxes", clock.now() - began)
        node.hint, self.guide, self.convex_gap = proof.point, proof, question.best - proof.floor
        assert proof.point is not None
        if value(part.network, proof.point) > part.best - self.budget / 8:
            proof = replace(proof, point=None)
        before = self.progressed
        paid = self._absorb("convex bound", proof, 0.5)
        self.progressed = before
        if part.network.free > P["small"]:
            rest.record(paid)

    def _reweighted(self) -> None:
        part = self.part
        if part.visits > 1 or part.attractive or part.network.free <= P["small"]:
            return
        began = clock.now()
        sweeps = max(5, min(300, 20_000_000 // len(part.network.coupling)))
        found = tree_reweighted(part.network, self.stop, tolerance=1e-4, sweeps=sweeps)
        self.journal.ran("tree-reweighted bound", "a first bound, quickly", clock.now() - began)
        self._absorb("tree-reweighted bound", Proof(found.floor, found.point), P["pays"])

    def _mesh(self) -> None:
        part, node, plan = self.part, self.node, self.plan
        rest = part.rests["mesh"]
        rivalled = self.convex_gap <= 2 * (part.best - node.floor)
        if rivalled and not rest.is_over():
            return
        solver = self._solver(None)
        last = node.last_round
        prunes = (
            plan.persistency
            and plan.backend
            and not plan.published
            and not (last and last.state is not None)
        )
        pruner = self._solver("qpbo") if prunes else None
        try:
            if plan.sufficient_mesh:
                self._sufficient_mesh(solver, pruner)
            else:
                self._chord_mesh(solver, pruner)
        except TooLarge as error:
            advice = "raise the memory limit or eps" + (
                ", or use the chord mesh" if plan.sufficient_mesh else ""
            )
            self.obstacle = "memory_limit", f"{error}; {advice}"
            if rivalled and part.network.free <= P["small"]:
                self.obstacle = None
                rest.record(False, 4)
        finally:
            kind = part.class_and_width[0]
            why = (
                "as asked"
                if plan.backend
                else f"for a part that is {'a forest' if kind == 'forest' else kind}"
            )
            if pruner:
                self.journal.used("persistent labels", "they cut down one energy", pruner.usage)
            self.journal.used("mesh", f"{plan.mesh_name} mesh, {why}", solver.usage)

    def _chord_mesh(self, solver: Solver, pruner: Solver | None) -> None:
        part, node = self.part, self.node
        proof, last = mesh_round(
            self._question, node.last_round, solver, pruner, self.plan.persistency
        )
        node.last_round = last
        small = part.network.free <= P["small"]
        paid = self._absorb("mesh", proof, P["mpays"] if small else 0.005)
        gap = part.best - node.floor
        if last is None or gap <= self.budget or self.stop():
            part.rests["mesh"].record(True)
            return
        if proof.blame is not None and part.best - proof.floor < self.convex_gap:
            self.guide = proof
        if proof.floor == -math.inf:
            self._no_bound()
            return
        mesh_gap = part.best - proof.floor
        if (
            last.refined
            and (last.unsolved < P["unsolved"] * mesh_gap or not small)
            and (mesh_gap < self.convex_gap or not small or (not part.branched and part.visits < 6))
        ):
            self.progressed = True
        elif not paid and last.optimal and last.unsolved > gap / 2:
            self._too_coarse(last.unsolved)
        part.rests["mesh"].record(self.progressed, 4)

    def _sufficient_mesh(self, solver: Solver, pruner: Solver | None) -> None:
        """The mesh leaves a sliver of the budget to the backend, and more if that was not enough."""
        mesh, rest = self.plan.sufficient_mesh, self.part.rests["sufficient mesh"]
        assert mesh is not None
        sliver = 1e-4 * 70**rest.failures
        eps = (self.budget - 8 * self.part.allowance) * (1 - sliver)
        proof, solved = sufficient_mesh_bound(self._question, mesh, eps, solver, pruner)
        self._absorb("mesh", proof, 1.0)
        if self.part.best - self.node.floor <= self.budget or self.progressed:
            return
        if proof.floor == -math.inf:
            self._no_bound()
        elif solved.answer.status != "optimal":
            self.obstacle = (
                "stalled",
                "the backend could not solve this mesh; try another backend, a larger eps or the chord mesh",
            )
        elif rest.failures < 2:
            rest.record(False)
            self.progressed = True
        else:
            self._too_coarse(solved.least - solved.answer.lower_bound)

    def _no_bound(self) -> None:
        if not self.progressed:
            self.obstacle = "stalled", "the backend proves no bound; use one that does, or auto"

    def _too_coarse(self, unsolved: float) -> None:
        self.obstacle = (
            "stalled",
            f"the backend's precision is only {unsolved:.2g}; ask for a larger eps, or use another backend",
        )

    def _solver(self, name: str | None) -> Solver:
        if name:
            return Solver(lambda _: self.plan.builtin(name), self.stop, self.memory)
        choose = partial(self.plan.backend_for, self.part.class_and_width[1])
        return Solver(choose, self.stop, self.memory)

    def _absorb(self, step: str, proof: Proof, enough: float) -> bool:
        """Take in a proof. It paid if it closed `enough` of the gap, or cut away much of the box."""
        part, node = self.part, self.node
        gap, size = part.best - node.floor, self.size
        node.floor = max(node.floor, proof.floor)
        if proof.point is not None and self.plan.published:
            part.offer(proof.point, value(part.network, proof.point))
        elif proof.point is not None:
            improve(part, proof.point, self.stop)
        if proof.box is not None and self.plan.persistency and node.floor <= part.cutoff:
            if self._size(proof.box) < size:
                self._narrow(node, proof.box)
                self.size = self._size(node.box)
        shrink = 1 - self.size / size if size > 0 else 0.0
        self._note(step, shrink)
        paid = part.best - node.floor < (1 - enough) * gap or shrink > P["pays"]
        self.progressed |= paid
        return paid

    def _note(self, step: str, shrink: float) -> None:
        self.events.append((step, self.part.best, self.node.floor, shrink))

    def _narrow(self, node: Node, box: Box) -> None:
        if self.plan.bounds == "mk" and not box.is_empty:
            tolerance = mk_tolerance(self.budget, self.part.network.free)
            box = contract(self.part.network, box, self.stop, tolerance=tolerance)
        if box.is_empty:
            node.floor = math.inf
        else:
            node.box = box

    def _size(self, box: Box) -> float:
        free = self.part.network.free
        return float(spans(box.low[:free], box.high[:free]).sum())

    def _branch(self) -> list[Node]:
        part, node, box = self.part, self.node, self.node.box
        if self.obstacle:
            return [node]
        began, free = clock.now(), part.network.free
        blame: Floats = spans(box.low[:free], box.high[:free])
        guide = None if self.locating else self.guide
        if guide and guide.blame is not None and guide.blame.max() > 0:
            blame = guide.blame * (blame > 0)
        i = int(blame.argmax())
        cut = guide.cuts[i] if guide and guide.cuts is not None else math.nan
        if not box.low[i] < cut < box.high[i]:
            cut = middle(box.low[i], box.high[i])
        if not box.low[i] < cut < box.high[i]:
            self.obstacle = rounding_obstacle(part.best - node.floor)
            return [node]
        below, above = box.high.copy(), box.low.copy()
        below[i] = above[i] = cut
        halves = [replace(node), replace(node)]
        self._narrow(halves[0], Box(box.low, below))
        self._narrow(halves[1], Box(above, box.high))
        part.branched = True
        self.journal.ran("branching", "the bounds left a gap", clock.now() - began)
        return halves


def mk_tolerance(budget: float, variables: int) -> float:
    """Pinning costs about the square of a width, so MK need not resolve much less than this."""
    return max(1e-13, min(1e-4, 0.02 * math.sqrt(max(budget, 0.0) / max(variables, 1))))


def rounding_obstacle(width: float) -> Obstacle:
    return "stalled", f"rounding keeps the interval {width:.2g} wide; ask for a larger eps"
