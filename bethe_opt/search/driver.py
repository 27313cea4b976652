"""The search: visit the node that holds the interval widest, until it is narrow enough."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from bethe_opt.base.arrays import Floats
from bethe_opt.base.clock import clock
from bethe_opt.base.sizes import format_bytes
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import metered
from bethe_opt.certificate.recorder import MOST_RECORDED
from bethe_opt.engine.scheduler import Bid
from bethe_opt.local.propagation import is_late
from bethe_opt.methods.common.minima import MOST, LocalWell
from bethe_opt.methods.common.plan import FIRST_BOXES, Plan
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.termination import Termination, held_by_rounding
from bethe_opt.methods.common.turn import Context
from bethe_opt.methods.interval_bp.first_box import first_step
from bethe_opt.methods.interval_bp.step import mk_tolerance
from bethe_opt.model.box import Box
from bethe_opt.proof.subproblem import Node
from bethe_opt.proof.tree import Bounds, ProofTree
from bethe_opt.proof.warm_start import AssumedBox
from bethe_opt.search.journal import Journal
from bethe_opt.search.portfolio import Portfolio
from bethe_opt.search.sharing import Sharing, SideVisit
from bethe_opt.search.splitting import split
from bethe_opt.search.visit import Visit


class Search:
    def __init__(
        self,
        tree: ProofTree,
        plan: Plan,
        stop: Stop,
        journal: Journal,
        budget: float,
        report: Callable[[Bounds, str], bool],
    ) -> None:
        """`report` takes the bounds and a step, and says whether they are close enough."""
        self.tree, self.plan, self.stop, self.journal = tree, plan, stop, journal
        root = Task(tree.root, max(budget, 48 * tree.root.rounding), plan, stop.memory_limit)
        self.tasks = {root: Portfolio(root)}
        self.termination: Termination | None = None
        self.local_wells: list[LocalWell] = []
        self.report, self.done = report, False
        self._budget, self._reported = budget, float("inf")
        self._first_size: float | None = None
        self._shared: dict[Task, Sharing] = {}

    def first_box(self, hint: Floats | None = None, assumed: Box | None = None) -> None:
        """Give the root its first box, a point and a bound: the interval is finite from here."""
        ((task, portfolio),), root, plan = self.tasks.items(), self.tree.root, self.plan
        (node,), theta = root.nodes, root.network.theta
        for method in portfolio.before_first_box():
            node.notes = Notes(task.spans_of(node.box))
            visit = self._visit(task, node, self.stop.memory_limit)
            visit.take_turn(Bid(method.name, 0.0, 0.0), method, propagates=False)
        began = clock.now()
        if task.gap > task.budget or (theta.any() and not theta.all()) or plan.locate:
            tolerance = mk_tolerance(self._budget, len(theta)) if plan.fixes else None
            with metered() as meter:
                if step := first_step(plan, node.domain, tolerance):
                    self.tree.apply(root, node, step, self.stop)
                if assumed:
                    self.tree.apply(root, node, AssumedBox(node.domain, assumed), self.stop)
                root.offer((node.box.low + node.box.high) / 2 if hint is None else hint)
            seconds = clock.now() - began
            self.journal.ran("first box", FIRST_BOXES[plan.bounds], seconds, work=meter.work)
            node.notes = None
        task.put([node])
        self._first_size = node.notes.size
        self._report("first box", task)

    def first_split(self) -> None:
        if not self.done or self.plan.locate is not None:
            self._review(next(iter(self.tasks)))
            self._report("pinning")

    def run(self) -> None:
        if self.plan.threads == 1:
            while visit := self._next():
                self._finish(visit, visit.run())
            return
        running: dict[Future[list[Node]], Visit] = {}
        with ThreadPoolExecutor(self.plan.threads) as pool:
            try:
                while True:
                    while len(running) < self.plan.threads and (visit := self._next_beside()):
                        running[pool.submit(visit.run)] = visit
                    if not running:
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        self._finish(running.pop(future), future.result())
            finally:
                for visit in running.values():
                    if isinstance(visit, SideVisit):
                        visit.stop.interrupted = True

    def finish(self) -> tuple[Floats, Box]:
        """The best point, and a box that holds every global minimiser."""
        for task in self.tasks.copy():
            self._drop(task)
        return self.tree.finish()

    def _next_beside(self) -> Visit | None:
        """A visit to a waiting node, or else another method's turn on a node that is being shared."""
        if visit := self._next():
            if not Sharing.suits(visit):
                return visit
            sharing = self._shared[visit.task] = Sharing(visit)
            return sharing.begin()
        if self.stop() or self.done:
            return None
        return next(filter(None, (sharing.begin() for sharing in self._shared.values())), None)

    def _next(self) -> Visit | None:
        if self.stop() or (self.done and self.plan.locate is None):
            return None
        recorded = self.tree.recorder.bytes if self.tree.recorder else 0
        if recorded > min(self.stop.memory_limit / 2, MOST_RECORDED):
            advice = "raise eps" if recorded > MOST_RECORDED else "raise the memory limit or eps"
            self.termination = "memory_limit", f"the proof takes {format_bytes(recorded)}; {advice}"
            return None
        # Dividing by the visits keeps a hopeless task from starving the others.
        for task in sorted(self.tasks, key=lambda task: -task.gap / (1 + task.visits)):
            if node := self._open_node(task):
                task.take(node)
                memory = self.stop.memory_limit - recorded - sum(task.held for task in self.tasks)
                return self._visit(task, node, memory / self.plan.threads)
        return None

    def _visit(self, task: Task, node: Node, memory: float) -> Visit:
        task.visits += 1
        context = Context(self.tree, self.journal.warm_states, self.stop, memory)
        return Visit(context, self.journal, self.tasks[task], node)

    def _open_node(self, task: Task) -> Node | None:
        """A waiting node whose bound is too low or, when locating, whose box is too wide."""
        subproblem, node = task.subproblem, task.subproblem.lowest_waiting
        if task.termination or node is None:
            return None
        if task.value - node.bound > max(task.budget, 32 * task.rounding):
            return node
        if self.plan.locate is None or subproblem.is_busy:
            return None

        def extent(box: Box) -> float:
            return float(task.spans_of(box).max(initial=0.0)) / 2

        locate = self.plan.locate_in(task.network)
        if extent(subproblem.hull()) <= locate:
            return None
        node = max(subproblem.nodes, key=lambda node: extent(node.box))
        return node if extent(node.box) > locate / 4 else None

    def _finish(self, visit: Visit, nodes: list[Node]) -> None:
        task, was_shared = visit.task, isinstance(visit, SideVisit)
        if isinstance(visit, SideVisit):
            self._shared[task].end(visit)
            nodes = [] if self._shared[task].running else [self._shared.pop(task).host.node]
        task.put(nodes)
        task.termination = task.termination or visit.termination
        if task.held > self.stop.memory_limit / 2:
            task.forget_states()
            if task.held > self.stop.memory_limit / 3:
                message = (
                    f"open boxes take {format_bytes(task.held)}; raise the memory limit or eps"
                )
                task.termination = "memory_limit", message
        shrinks = [e for e in visit.events if e[2] < 0.999 * e[1] and not task.branched]
        if shrinks and self._first_size:
            self.journal.first_size += self._first_size
            self._first_size = None
        self.tree.bounds(task.subproblem)
        for step, before, after in shrinks:
            self.journal.cuts.append((self.stop.elapsed, before - after))
            self._report(f"{step}: box {1 - after / before:.1%} smaller", always=True)
        if visit.events:
            self._report("branching" if task.branched else visit.events[-1][0])
        if not task.subproblem.is_busy:
            self._review(task, try_split=bool(shrinks) or was_shared)
            self._report("pinning")

    def _review(self, task: Task, try_split: bool = True) -> None:
        """Close a task that has nothing left to do, or split one whose box has collapsed."""
        if self._open_node(task) is None:
            if task.gap > task.budget and not task.termination:
                task.termination = held_by_rounding(task.gap)
            self.termination = self.termination or task.termination
            self.tree.close(task.subproblem)
            self._drop(task)
        elif try_split and self.plan.presolve and not task.branched:
            if is_late(task.network, self.stop, 4):
                return
            began = clock.now()
            if (pieces := split(self.tree, task, self.plan)) is not None:
                self.tasks |= {piece: Portfolio(piece, self.tasks[task]) for piece in pieces}
                self._drop(task)
                reason = "collapsed variables are fixed, and the rest falls into parts"
                self.journal.ran("pinning", reason, clock.now() - began)
                for piece in pieces:
                    self._review(piece, try_split=False)

    def _drop(self, task: Task) -> None:
        del self.tasks[task]
        if task.minima:
            self.local_wells += task.minima.local_wells(task.subproblem)
            self.local_wells = sorted(self.local_wells, key=lambda well: well.excess)[: 2 * MOST]

    def _report(self, step: str, *changed: Task, always: bool = False) -> None:
        bounds = self.tree.bounds(*(task.subproblem for task in changed))
        if always or bounds.primal - bounds.dual < 0.995 * self._reported:
            self._reported = bounds.primal - bounds.dual
            self.done = self.report(bounds, step) or self.done
