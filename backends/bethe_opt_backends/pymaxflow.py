"""A minimum cut by PyMaxflow, which wraps Boykov and Kolmogorov's max-flow."""

from bethe_opt_backends.cuts.library import LibraryCut
from bethe_opt_backends.natives.max_flows import pymaxflow_cut


class PyMaxflow(LibraryCut):
    licence = "GPL-3.0 (PyMaxflow)"
    requires = ("maxflow",)

    cut = pymaxflow_cut
    bytes_per_arc = 100
    in_process_arcs = 100_000
