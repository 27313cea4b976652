"""Models and dimod's binary quadratic models as energies. Neither class is imported."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, as_floats, refuse
from bethe_opt.base.errors import InputError
from bethe_opt.energy.energy import Energy

SPINS, BITS = np.array([-1.0, 1.0]), np.array([0.0, 1.0])
"""The values that the labels 0 and 1 stand for."""

_OTHER_MODELS = {
    "DiscreteQuadraticModel": "give each variable's cases as the labels of an Energy",
    "ConstrainedQuadraticModel": "dimod.cqm_to_bqm converts it",
}


class Terms(NamedTuple):
    names: list[Hashable]
    fields: Floats
    edges: Ints
    couplings: Floats
    offset: float
    spins: bool


def bqm_terms(bqm: Any) -> Terms:
    if not (hasattr(bqm, "to_numpy_vectors") and hasattr(bqm, "vartype")):
        hints = [_OTHER_MODELS.get(kind.__name__) for kind in type(bqm).__mro__]
        advice = "".join(f"; {hint}" for hint in hints if hint)
        raise InputError(
            f"expected a dimod BinaryQuadraticModel, not a {type(bqm).__name__}{advice}"
        )
    names = list(bqm.variables)
    linear, (heads, tails, quadratic), offset = bqm.to_numpy_vectors(names)
    fields = _finite("linear", linear, (len(names),))
    edges = np.column_stack((heads, tails)).astype(np.int64)
    couplings = _finite("quadratic", quadratic, (len(edges),))
    constant = float(_finite("offset", offset, ()))
    return Terms(names, fields, edges, couplings, constant, bqm.vartype.name == "SPIN")


def _finite(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    numbers = as_floats(name, values, shape)
    refuse(name, np.abs(numbers) > 1e290, "is infinite or too large")
    return numbers


class Source(NamedTuple):
    """An energy, and what its variables and labels are called where it came from."""

    energy: Energy
    names: Sequence[Hashable] | None = None
    values: Floats = BITS

    def sample(self, labels: Ints | None) -> dict[Hashable, int] | None:
        if self.names is None or labels is None:
            return None
        return dict(zip(self.names, self.values[labels].astype(int).tolist(), strict=True))


def source_of(given: Any) -> Source:
    """A Model's energy is minus its log weight; a BQM's is its own."""
    if isinstance(given, Energy):
        return Source(given)
    if hasattr(given, "from_log_tables") and hasattr(given, "unary"):
        costs = 0.0 - given.unary, given.edges.copy(), 0.0 - given.tables, 0.0 - given.offset
        return Source(_binary(*costs), given.names)
    if not hasattr(given, "variables"):
        raise InputError(
            "minimize takes an Energy, a Model or a dimod BinaryQuadraticModel, "
            f"not {type(given).__name__}" + "; give its .energy()" * hasattr(given, "log_tables")
        )
    terms = bqm_terms(given)
    values = SPINS if terms.spins else BITS
    unary = np.outer(terms.fields, values) + 0.0
    tables = np.outer(terms.couplings, np.outer(values, values)) + 0.0
    return Source(_binary(unary, terms.edges, tables, terms.offset), terms.names, values)


def _binary(unary: Floats, edges: Ints, tables: Floats, constant: float) -> Energy:
    label_start = 2 * np.arange(len(unary) + 1)
    return Energy._packed(label_start, unary.ravel(), edges, tables.ravel(), constant)
