"""toulbar2's branch and bound on cost function networks."""

from bethe_opt_backends.general import GeneralSolver


class Toulbar2(GeneralSolver):
    licence = "MIT (toulbar2)"
    requires = ("pytoulbar2",)
    extra = "toulbar2"

    function = "bethe_opt_backends.natives.cost_networks:solve"
    largest_cost = 2.0**36
    bytes_per_entry = 300
