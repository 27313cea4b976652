"""A pairwise energy over ordered labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bethe_opt.base.arrays import Bools, Floats, Ints, as_edges, as_floats, refuse, starts
from bethe_opt.base.errors import InputError
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING, add
from bethe_opt.energy.hidden import hidden_variables


@dataclass(frozen=True, eq=False)
class Shape:
    """What a backend needs to know to accept an energy, available before the energy is built."""

    labels: Ints
    """The number of labels of each variable."""
    edges: Ints
    submodular: bool
    """Whether every table is finite with no positive mixed difference, rounding aside."""
    finite: bool = True
    """Whether nothing is forbidden."""
    hidden: Bools | None = None
    """Unless it is finite: whether each variable only stands for a factor on its neighbours."""

    @cached_property
    def entries(self) -> float:
        """The number of table entries; a float, as a planned mesh can pass 2^63."""
        labels = self.labels.astype(np.float64)
        return float(labels[self.edges[:, 0]] @ labels[self.edges[:, 1]])

    @cached_property
    def bytes(self) -> float:
        """The memory that the energy itself takes."""
        return 8 * (self.entries + float(self.labels.sum(dtype=np.float64)) + 3 * len(self.edges))


class Energy:
    """`E(x) = constant + sum_i unary[i][x_i] + sum_e tables[e][x_i, x_j]`; (i, j) = edges[e].

    A cost of +inf forbids a label or a pair. Two edges may join the same variables. The costs are
    held packed: variable i's are `unary_costs[label_start[i]:label_start[i + 1]]`, and edge e's,
    row by row, `table_costs[table_start[e]:table_start[e + 1]]`. An energy cannot be changed.

    `positions` may give a number for each label, such as the point that it stands for. It is a hint
    that the tables are nearly multiples of the products of positions, and changes no energy.
    """

    label_start: Ints
    unary_costs: Floats
    edges: Ints
    table_start: Ints
    table_costs: Floats
    constant: float
    positions: Floats | None = None
    """Packed as `unary_costs`."""
    ceiling: float = np.inf
    """A WCSP's upper bound: `minimize` takes a total of this or more as forbidden."""

    def __init__(
        self,
        unary: Sequence[ArrayLike],
        edges: ArrayLike,
        tables: Sequence[ArrayLike],
        constant: float = 0.0,
        *,
        positions: Sequence[ArrayLike] | None = None,
    ) -> None:
        rows = [_costs(f"unary[{i}]", row, (None,)) for i, row in enumerate(unary)]
        labels = np.array([len(row) for row in rows], dtype=np.int64)
        refuse("unary", labels == 0, "has no labels")
        pairs = as_edges(edges, len(rows))
        if len(tables) != len(pairs):
            raise InputError(f"there are {len(pairs)} edges but {len(tables)} tables")
        blocks = [
            _costs(f"tables[{e}]", table, (len(rows[i]), len(rows[j]))).ravel()
            for e, (table, (i, j)) in enumerate(zip(tables, pairs, strict=True))
        ]
        self._hold(
            label_start=starts(labels),
            unary_costs=np.concatenate([np.empty(0), *rows]),
            edges=pairs,
            table_start=starts([len(block) for block in blocks]),
            table_costs=np.concatenate([np.empty(0), *blocks]),
            constant=float(_costs("constant", constant, ())),
            positions=None if positions is None else _positions(positions, labels),
        )

    @classmethod
    def _packed(
        cls,
        label_start: Ints,
        unary: Floats,
        edges: Ints,
        tables: Floats,
        constant: float = 0.0,
        positions: Floats | None = None,
        ceiling: float = np.inf,
    ) -> Self:
        """An energy on arrays that are packed already; they are neither checked nor copied."""
        energy, labels = cls.__new__(cls), label_start[1:] - label_start[:-1]
        energy._hold(
            label_start=label_start,
            unary_costs=unary,
            edges=edges,
            table_start=starts(labels[edges[:, 0]] * labels[edges[:, 1]]),
            table_costs=tables,
            constant=constant,
            positions=positions,
            ceiling=ceiling,
        )
        return energy

    def _with_costs(self, unary: Floats, tables: Floats, constant: float) -> "Energy":
        """Other costs on the same labels and edges."""
        return Energy._packed(self.label_start, unary, self.edges, tables, constant, self.positions)

    def _hold(self, **fields: Any) -> None:
        for name, value in fields.items():
            vars(self)[name] = _read_only(value) if isinstance(value, np.ndarray) else value

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copied and unpickled arrays come back writable."""
        self._hold(**{name: value for name, value in state.items() if name != "shape"})

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"an Energy cannot be changed; make a new one with another {name}")

    __delattr__ = __setattr__

    @property
    def n(self) -> int:
        """The number of variables."""
        return len(self.label_start) - 1

    @cached_property
    def labels(self) -> Ints:
        """The number of labels of each variable."""
        return _read_only(self.label_start[1:] - self.label_start[:-1])

    def unary(self, i: int) -> Floats:
        """The cost of each label of variable i."""
        return self.unary_costs[self.label_start[i] : self.label_start[i + 1]]

    def table(self, e: int) -> Floats:
        """The costs of edge e, with a row for each label of its first variable."""
        costs = self.table_costs[self.table_start[e] : self.table_start[e + 1]]
        return costs.reshape(self.labels[self.edges[e, 0]], -1)

    @cached_property
    def shape(self) -> Shape:
        """What a backend looks at to accept or refuse it."""
        finite = all(
            costs.max(initial=self.constant) < np.inf
            for costs in (self.unary_costs, self.table_costs)
        )
        submodular = _submodular(self.labels, self.edges, self.table_start, self.table_costs)
        hidden = None if finite else hidden_variables(self)
        return Shape(self.labels, self.edges, submodular, finite, hidden)

    @cached_property
    def magnitude(self) -> float:
        """The sum over the terms of their largest finite |cost|: the scale of rounding errors."""
        return (
            _largest(self.label_start, self.unary_costs)
            + _largest(self.table_start, self.table_costs)
            + (abs(self.constant) if self.constant < np.inf else 0.0)
        )

    def evaluate(self, labels: ArrayLike) -> float:
        """The energy of a labelling; +inf if it is forbidden."""
        values = as_floats("labels", labels, (self.n,))
        refuse(
            "labels",
            (values < 0) | (values >= self.labels) | (values != np.floor(values)),
            "is not one of its variable's labels",
        )
        return _total(np.append(self._paid(values.astype(np.int64)), self.constant))

    def _paid(self, x: Ints) -> Floats:
        """What a labelling pays for each variable, and then for each edge."""
        i, j = self.edges.T
        pairs = self.table_costs[self.table_start[:-1] + x[i] * self.labels[j] + x[j]]
        singles = self.unary_costs[self.label_start[:-1] + x]
        return np.concatenate((singles, pairs))

    def __repr__(self) -> str:
        return (
            f"<Energy: {self.n} variables, {self.label_start[-1]} labels, {len(self.edges)} edges>"
        )


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def _costs(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    costs = as_floats(name, values, shape)
    refuse(name, costs == -np.inf, "is -inf")
    return costs


def _positions(positions: Sequence[ArrayLike], labels: Ints) -> Floats:
    if len(positions) != len(labels):
        raise InputError(
            f"there are {len(labels)} variables but {len(positions)} rows of positions"
        )
    rows = [as_floats(f"positions[{i}]", row, (int(labels[i]),)) for i, row in enumerate(positions)]
    for i, row in enumerate(rows):
        refuse(f"positions[{i}]", np.isinf(row), "is infinite")
    return np.concatenate([np.empty(0), *rows])


@kernel
def _total(costs: Floats) -> float:
    total = lost = 0.0
    for cost in costs:
        total, lost = add(total, lost, cost)
    return total + lost if total < np.inf else np.inf


@kernel
def _largest(start: Ints, costs: Floats) -> float:
    total = 0.0
    for term in range(len(start) - 1):
        largest = 0.0
        for cost in costs[start[term] : start[term + 1]]:
            if cost < np.inf:
                largest = max(largest, abs(cost))
        total += largest
    return total


@kernel
def _submodular(labels: Ints, edges: Ints, table_start: Ints, costs: Floats) -> bool:
    for e in range(len(edges)):
        table = costs[table_start[e] : table_start[e + 1]]
        scale = 1.0
        for cost in table:
            scale = max(scale, abs(cost))
        if scale == np.inf:
            return False
        columns = labels[edges[e, 1]]
        for row in range(1, labels[edges[e, 0]]):
            for k in range(row * columns + 1, (row + 1) * columns):
                mixed = table[k] - table[k - 1] - table[k - columns] + table[k - columns - 1]
                if mixed > 16 * ROUNDING * scale:
                    return False
    return True
