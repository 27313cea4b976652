"""Minimum cuts by OR-Tools and by PyMaxflow.

Each takes the nodes' supplies (a negative one is a demand) and the arcs, and returns the value of a
maximum flow and which nodes are on the source's side of a minimum cut.
"""

import numpy as np
from numpy.typing import NDArray

from bethe_opt.base.arrays import Bools, Ints

Nodes = NDArray[np.int32]


def ortools_cut(supply: Ints, tails: Nodes, heads: Nodes, capacities: Ints) -> tuple[int, Bools]:
    from ortools.graph.python.max_flow import SimpleMaxFlow

    source, sink = len(supply), len(supply) + 1
    nodes, gives = np.arange(len(supply), dtype=np.int32), supply > 0
    solver = SimpleMaxFlow()
    solver.add_arc_with_capacity(source, sink, 0)  # so that both exist
    solver.add_arcs_with_capacity(
        np.where(gives, source, nodes), np.where(gives, nodes, sink), np.abs(supply)
    )
    solver.add_arcs_with_capacity(tails, heads, capacities)
    status = solver.solve(source, sink)
    if status != solver.OPTIMAL:
        raise RuntimeError(f"OR-Tools' max-flow ended as {status}")
    with_source = np.zeros(len(supply) + 2, np.bool_)
    with_source[solver.get_source_side_min_cut()] = True
    return solver.optimal_flow(), with_source[:-2]


def pymaxflow_cut(supply: Ints, tails: Nodes, heads: Nodes, capacities: Ints) -> tuple[int, Bools]:
    import maxflow

    if np.dtype("long").itemsize < 8:
        raise RuntimeError("PyMaxflow's capacities have only 32 bits on this platform")
    graph = maxflow.GraphInt(len(supply), len(tails))
    nodes = graph.add_nodes(len(supply))
    graph.add_grid_tedges(nodes, np.maximum(supply, 0), np.maximum(-supply, 0))
    graph.add_edges(tails, heads, capacities, np.zeros_like(capacities))
    return int(graph.maxflow()), ~graph.get_grid_segments(nodes)
