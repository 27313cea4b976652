"""Pairwise multi-label energies, from files and to them."""

from dataclasses import dataclass

from bethe_opt.base.records import PathLike
from bethe_opt.energy.energy import Energy
from bethe_opt.formats.parse import read_factors


@dataclass(frozen=True, eq=False)
class Problem:
    """An energy, and how its file would state a value of it."""

    energy: Energy
    sense: int | None
    """1 for an edge list that is minimised, -1 for one that is maximised, None for other files."""

    def value(self, energy: float) -> float | None:
        """An edge list's own objective (the cut, or x'Qx) at this energy; None for other files."""
        return None if self.sense is None else self.sense * energy + 0.0


def read_problem(path: PathLike, *, format: str | None = None, kind: str | None = None) -> Problem:
    """`read_energy`, with the way back to an edge list's own objective."""
    factors = read_factors(path, format, kind, None, binary=False)
    return Problem(factors.energy(), factors.sense)


def read_energy(path: PathLike, *, format: str | None = None, kind: str | None = None) -> Energy:
    """Read a pairwise multi-label file as an energy to minimise.

    `format` is "uai", "lg", "fg", "wcsp" or "edges"; by default the suffix says. The energy is the
    WCSP cost, or minus the natural log of the product of the factors. An edge list needs its
    `kind`, "maxcut" or "qubo"; its energy is the objective, negated if that is to be maximised.
    """
    return read_problem(path, format=format, kind=kind).energy
