"""A minimum cut by OR-Tools' push-relabel max-flow."""

from bethe_opt_backends.cuts.library import LibraryCut
from bethe_opt_backends.natives.max_flows import ortools_cut


class GraphCut(LibraryCut):
    licence = "Apache-2.0 (OR-Tools)"
    requires = ("ortools.graph.python.max_flow",)

    cut = ortools_cut
    bytes_per_arc = 80
    in_process_arcs = 300_000
