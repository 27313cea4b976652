"""A minimum cut by the package's own compiled max-flow."""

import math
from dataclasses import replace

from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Answer, Backend, Start
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt_backends.cuts.graph import cut_graph, graph_size, refusal
from bethe_opt_backends.cuts.messages import dual_of, probes_of
from bethe_opt_backends.cuts.preflow import maximum_flow
from bethe_opt_backends.cuts.probing import label_bounds


class Flow(Backend):
    accepts = "finite submodular energies"
    proves = "the optimum"
    licence = "part of bethe-opt"

    def refusal(self, shape: Shape) -> str | None:
        return refusal(shape)

    def memory(self, shape: Shape) -> float:
        nodes, arcs = graph_size(shape)
        if arcs >= 2**31:  # They are numbered in 32 bits.
            return math.inf
        return 4 * shape.bytes + 60 * nodes + 130 * len(shape.edges)

    def solve(
        self, energy: Energy, *, gap: float, stop: Stop, start: Start | None = None
    ) -> Answer:
        graph = cut_graph(energy, stop, self.threads)
        if graph is None:
            return Answer("unknown")
        flow, with_source, residual = maximum_flow(
            graph, stop, lambda flow: stop.report(energy, lower_bound=graph.bound(flow))
        )
        dual, bound = None, graph.bound(flow)
        if start and start.wants_dual:
            dual, bound = dual_of(energy, graph, residual)
        if with_source is None:
            return Answer("unknown", lower_bound=bound, dual=dual)
        labels, bounds = graph.labels(with_source), None
        if start and start.wants_label_bounds:
            bounds, flows = label_bounds(energy, graph, residual, flow, labels, start, stop)
            dual = dual and replace(dual, probes=probes_of(energy, graph, dual, labels, flows))
        return Answer("optimal", labels, bound, bounds, dual=dual)
