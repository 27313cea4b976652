"""OR-Tools' CP-SAT, in the order encoding."""

from bethe_opt_backends.general import GeneralSolver


class CpSat(GeneralSolver):
    licence = "Apache-2.0 (OR-Tools)"
    requires = ("ortools",)

    function = "bethe_opt_backends.natives.cp_sat:solve"
    largest_cost = 2.0**29  # A mixed difference then stays below 2^31.
    bytes_per_entry = 6000
