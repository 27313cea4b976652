"""An integer program on the local polytope, for any MILP solver that Pyomo finds."""

from typing import Any

from bethe_opt.base.stop import Stop
from bethe_opt.energy.isolation import isolated
from bethe_opt_backends.general import GeneralSolver


class Milp(GeneralSolver):
    """Options other than `solver` go to that solver, under its own names."""

    licence = "BSD-3-Clause (Pyomo), MIT (HiGHS)"
    requires = ("pyomo", "highspy")

    function = "bethe_opt_backends.natives.programs:solve"
    largest_cost = 2.0**16
    tolerance = 1e-5  # A hundred times the usual tolerance on reduced costs.
    bytes_per_entry = 4000

    def __init__(
        self, *, solver: str = "highs", seed: int = 0, threads: int = 1, **options: Any
    ) -> None:
        super().__init__(seed=seed, threads=threads)
        self.solver, self.options = str(solver), options
        if options or solver != "highs":  # A mistake is refused now, and not at the first mesh.
            isolated(self.function.replace(":solve", ":check"), self.solver, options, stop=Stop())

    def solver_options(self) -> dict[str, Any]:
        return {"solver": self.solver, **self.options}
