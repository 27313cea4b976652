"""Several methods on one node at once, each in a thread and on its own copy of the node."""

from dataclasses import replace

from bethe_opt.base.stop import Cancellable
from bethe_opt.engine.scheduler import Bid
from bethe_opt.methods.common.method import FIRST, Method
from bethe_opt.proof.subproblem import Node
from bethe_opt.search.visit import FRESH_START, Visit


class SideVisit(Visit):
    """One turn."""

    def __init__(self, host: Visit, bid: Bid, method: Method) -> None:
        copy = host.context.tree.fork(host.node)
        copy.notes = replace(host.notes, work=0.0)
        context = host.context._replace(stop=Cancellable(host.stop))
        super().__init__(context, host.journal, host.portfolio, copy)
        self.bid, self.method = bid, method

    def run(self) -> list[Node]:
        self.take_turn(self.bid, self.method)
        return []


class Sharing:
    """It holds the `host`'s node until all the turns on it have ended."""

    def __init__(self, host: Visit) -> None:
        self.host, self.running = host, list[SideVisit]()
        self._size, self._is_ending = host.notes.size, False

    @staticmethod
    def suits(visit: Visit) -> bool:
        """Once a subproblem has branched, its threads have nodes of their own."""
        if visit.task.branched or visit.task.plan.certifying or not (choice := visit.choose()):
            return False
        return choice[0].hope < FIRST and visit.is_long(choice[0])

    def begin(self) -> SideVisit | None:
        """The turn of the best method that is not running, if that is better than branching."""
        busy = [side.method for side in self.running]
        is_full = any(method.fills_threads for method in busy)
        if self._is_ending or is_full or not (choice := self.host.choose(busy)):
            return None
        self.running.append(SideVisit(self.host, *choice))
        return self.running[-1]

    def end(self, side: SideVisit) -> None:
        """Take in what a turn proved. If the node should now be closed or split, stop the others."""
        host, notes = self.host, self.host.notes
        self.running.remove(side)
        if side.node.bound > host.node.bound:
            notes.holder = side.method.name
        host.context.tree.join(side.node)
        size, notes.spans = notes.size, host.task.spans_of(host.node.box)
        notes.work += side.notes.work
        notes.obstacle = notes.obstacle or side.notes.obstacle
        side.events = [(step, size, notes.size) for step, _, _ in side.events]
        host.termination = host.termination or side.termination
        if host.is_settled or host.termination or notes.size < FRESH_START * self._size:
            self._is_ending = True
            for other in self.running:
                other.stop.interrupted = True
