"""Pairwise multi-label energies from files."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.records import PathLike
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.restrict import restrict
from bethe_opt.formats.catalogue import FACTOR_FORMATS
from bethe_opt.formats.evidence import evidence_on
from bethe_opt.formats.files import STANDARD_INPUT, suffix_of
from bethe_opt.formats.parse import Reading, read_factors


@dataclass(frozen=True, eq=False)
class FileEnergy:
    """An energy, and the way back to its file's own terms."""

    energy: Energy
    sense: int | None
    """1 for a quadratic objective that is minimised, -1 for one that is maximised, else None."""
    convention: str | None
    names: Sequence[Hashable] | None
    observed: Ints
    """Each variable's observed label, which is the only one that it has in `energy`; else 0.
    The energy may have more variables, which stand for factors on more than two."""
    state_names: Sequence[Sequence[Hashable]] | None = None

    def value(self, energy: float) -> float | None:
        """The file's own quadratic objective at this energy; None for other files."""
        return None if self.sense is None else self.sense * energy + 0.0


def read_problem(
    path: PathLike,
    *,
    format: str | None = None,
    kind: str | None = None,
    maximise: bool = False,
    evidence: PathLike | None = None,
) -> FileEnergy:
    """`read_energy`, with evidence, and with what is needed to state an answer."""
    factors = read_factors(path, Reading(format, kind, None, maximise), as_model=False)
    seen, observed = evidence_on(factors, path, evidence), np.zeros(len(factors.labels), np.int64)
    if not factors.is_pairwise:
        energy = factors.graph(seen)._energy(factors.ceiling)
    elif seen is None:
        energy = factors.energy()
    else:
        # Labels are dropped and not forbidden, as the cut backends take only finite costs.
        energy, (variables, states) = factors.energy(), seen.T
        observed[variables] = states
        keep = ~np.repeat(np.isin(np.arange(energy.n), variables), energy.labels)
        keep[energy.label_start[variables] + observed[variables]] = True
        energy = restrict(energy, keep).energy
        if (observed[variables] != states).any():  # one variable was seen in two states
            energy = energy._with_costs(energy.unary_costs, energy.table_costs, np.inf)
    return FileEnergy(
        energy, factors.sense, factors.convention, factors.names, observed, factors.state_names
    )


def read_energy(
    path: PathLike, *, format: str | None = None, kind: str | None = None, maximise: bool = False
) -> Energy:
    """Read a file as an energy to minimise. A factor on more than two variables adds a variable.

    The options are those of `read`. The energy is the WCSP cost, or minus the natural log of the
    product of the factors, or a quadratic objective, negated if that is to be maximised.
    """
    return read_problem(path, format=format, kind=kind, maximise=maximise).energy


def states_no_model(path: PathLike, format: str | None) -> bool:
    """A WCSP, or tables with more than two labels. Standard input cannot be read to find out."""
    stated = (format or suffix_of(path)).lower()
    if stated == "wcsp" or stated not in FACTOR_FORMATS or path == STANDARD_INPUT:
        return stated == "wcsp"
    return bool(read_energy(path, format=format).labels.max(initial=0) > 2)
