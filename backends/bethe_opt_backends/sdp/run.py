"""One call of the backend: raise the bound in stages, keep the best proof, and decide when to end."""

import contextlib
import math

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.energy.backend import Answer, AnswerStatus, Dual, Start
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.local_search import LocalSearch, usable
from bethe_opt_backends.sdp.bound import Proof
from bethe_opt_backends.sdp.relaxation import Relaxation, State
from bethe_opt_backends.sdp.triangles import SpinProof, Triangles

_HASTY, _THOROUGH = 0.25, 1e-3
"""A call ends once the bound could close only this share of its gap: with a cutoff, and without."""
_PATIENCE, _RESTLESS = 8, 2
"""It also ends after so many stages that gain next to nothing, or five times as many without one.
The general relaxation is restless if it has a cutoff, as the next mesh or branch goes on from it."""
_RECOVERY = 100
"""For so many stages the bound may lie below the first, while the moments leave the start's."""
_BRIEF = 3000
"""With more variables, a factorisation may take too long to begin after a stop."""
_SPENDS = 0.15, 0.45
"""The shares of the gap that joint label bounds give up."""


class Run:
    def __init__(self, energy: Energy, gap: float, stop: Stop, start: Start, seed: int) -> None:
        self.energy, self.gap, self.stop, self.start = energy, gap, stop, start
        self.search, self.random = LocalSearch(energy), np.random.default_rng(seed)
        self.labels, self.value = np.zeros(energy.n, np.int64), math.inf
        self.bound, self.label_bounds = -math.inf, np.full(len(energy.unary_costs), -math.inf)
        self.best: Proof | SpinProof | None = None
        self.hope = -math.inf
        """The best proof's bound, if its matrix is semidefinite. Only the end of a call checks that."""
        self.state: object = None
        self.dual: Dual | None = None
        hint = usable(energy, start.labels)
        self._offer(self.labels if hint is None else hint)

    def answer(self, relaxation: Relaxation | Triangles) -> Answer:
        # If the costs overflow, the proofs so far stand.
        with contextlib.suppress(np.linalg.LinAlgError):
            self._climb(relaxation)
        if self.best and (self.energy.n <= _BRIEF or not self.stop()):
            with contextlib.suppress(np.linalg.LinAlgError):
                self._conclude(relaxation, self.best)
        bounds = self.label_bounds
        if self.dual is None:  # Every labelling uses some label of each variable.
            least = np.minimum.reduceat(bounds, self.energy.label_start[:-1])
            self.bound = float(least.max(initial=self.bound))
        status: AnswerStatus = "optimal" if self.value - self.bound <= self.gap else "feasible"
        bounds = np.maximum(bounds, self.bound)
        return Answer(status, self.labels, self.bound, bounds, state=self.state, dual=self.dual)

    def _climb(self, relaxation: Relaxation | Triangles) -> None:
        start, stop, hasty = self.start, self.stop, self.start.cutoff < math.inf
        first = self._prove(relaxation)
        effort, stage, idle, mark = start.effort, 0, 0, -math.inf
        patience = _PATIENCE * (1 if hasty else 5)
        if isinstance(relaxation, Triangles):  # Its first proof is a good one, and may be enough.
            charge(relaxation.work / 50)
            effort -= relaxation.work / 50
        else:
            relaxation.temper(self._room())
            patience = _RESTLESS if hasty else patience
        while effort > 0 and min(start.cutoff, self.value) - self.hope > self.gap and not stop():
            relaxation.ascend(stop)
            effort -= relaxation.work
            charge(relaxation.work + 2e6)
            hope = self._prove(relaxation)
            if stage % 3 == 0 or not hasty:
                self._round(relaxation)
            stage += 1
            enough = max(self.gap / 4, (_HASTY if hasty else _THOROUGH) * (self._room() - self.gap))
            idle, mark = (0, hope) if hope > mark + enough / 4 else (idle + 1, mark)
            if hope < first - enough and stage < _RECOVERY:
                idle = 0
            left = min(relaxation.adjust(self._room()), self.value - self.hope)
            if left < enough or idle > patience:
                break
        self._round(relaxation)

    def _prove(self, relaxation: Relaxation | Triangles) -> float:
        proof = relaxation.prove()
        if proof.hope > self.hope:
            self.best, self.hope, self.state = proof, proof.hope, relaxation.state
            if isinstance(proof, SpinProof):
                self._accept(proof)
        return proof.hope

    def _accept(self, proof: Proof | SpinProof) -> None:
        self.bound, self.label_bounds = proof.bound, proof.label_bounds()
        self.stop.report(self.energy, lower_bound=self.bound)

    def _conclude(self, relaxation: Relaxation | Triangles, best: Proof | SpinProof) -> None:
        if isinstance(best, Proof):
            assert isinstance(relaxation, Relaxation)
            assert isinstance(self.state, State)
            self._accept(best := best.confirmed(1 / relaxation.pull))
            if self.start.wants_dual and self.bound > -math.inf:
                square = best.features, best.matrix.across, best.matrix.diagonal
                self.dual = Dual(self.state.pairs, self.state.messages, square=square)
            # Joint bounds invert the matrix.
            if self.start.wants_dual or self.energy.n**3 > 2 * relaxation.work:
                return
        if self._room() > 0 and not self.stop():
            for spend in _SPENDS:
                joint = best.joint_label_bounds(spend * self._room())
                self.label_bounds = np.maximum(self.label_bounds, joint)

    def _room(self) -> float:
        """How far the bound is from the cutoff, or without one from the best labelling."""
        return (self.start.cutoff if self.start.cutoff < math.inf else self.value) - self.hope

    def _round(self, relaxation: Relaxation | Triangles) -> None:
        for labels in relaxation.labellings(self.random):
            self._offer(labels)

    def _offer(self, labels: Ints) -> None:
        value = self.search.descend(labels)
        if value < self.value:
            self.labels, self.value = labels, value
            self.stop.report(self.energy, labels)
