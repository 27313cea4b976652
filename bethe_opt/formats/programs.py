"""An energy as an integer program on the local polytope, in the LP and free MPS formats.

The binary `x{i}_{a}` is 1 where variable i has label a, and row `one{i}` picks one label. Edge e's
continuous `y{e}_{a}_{b}` sum over b to its first variable's x (row `r{e}_{a}`) and over a to its
second's (row `c{e}_{b}`). A forbidden entry has its column fixed at 0. Costs must not be negative,
and the constant is left out, as readers disagree on where it goes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import IO

from bethe_opt.energy.energy import Energy

Row = tuple[str, list[str], str | None]
"""A name, columns, and the column that they sum to, or None if they sum to 1."""


def write_lp(stream: IO[str], energy: Energy, title: str) -> None:
    # One term a line, as some readers limit a line's length.
    stream.write(f"\\ {title}\nMinimize\n energy:\n")
    stream.writelines(f" + {_finite(cost)!r} {name}\n" for name, cost in _costs(energy))
    stream.write("Subject To\n")
    for name, columns, total in _rows(energy):
        terms = "\n + ".join(columns)
        stream.write(f" {name}: {terms} " + (f"- {total} = 0\n" if total else "= 1\n"))
    stream.write("Bounds\n")
    stream.writelines(f" {name} = 0\n" for name, cost in _costs(energy) if cost == math.inf)
    stream.write("Binaries\n")
    stream.writelines(f" {name}\n" for name, cost in _label_costs(energy) if cost < math.inf)
    stream.write("End\n")


def write_mps(stream: IO[str], energy: Energy, title: str) -> None:
    stream.write(f"* {title}\nNAME energy\nROWS\n N energy\n")
    stream.writelines(f" E {name}\n" for name, _, _ in _rows(energy))
    sides: list[list[str]] = [[] for _ in range(energy.n)]
    for e, (i, j) in enumerate(energy.edges.tolist()):
        sides[i].append(f"r{e}")
        sides[j].append(f"c{e}")
    stream.write("COLUMNS\n MARKER 'MARKER' 'INTORG'\n")
    for i in range(energy.n):
        for a, cost in enumerate(energy.unary(i).tolist()):
            stream.write(f" x{i}_{a} energy {_finite(cost)!r} one{i} 1\n")
            stream.writelines(f" x{i}_{a} {side}_{a} -1\n" for side in sides[i])
    stream.write(" MARKER 'MARKER' 'INTEND'\n")
    stream.writelines(
        f" y{e}_{a}_{b} energy {_finite(cost)!r}\n y{e}_{a}_{b} r{e}_{a} 1 c{e}_{b} 1\n"
        for e, a, b, cost in _entries(energy)
    )
    stream.write("RHS\n")
    stream.writelines(f" rhs one{i} 1\n" for i in range(energy.n))
    stream.write("BOUNDS\n")
    for name, cost in _costs(energy):
        if cost == math.inf or name.startswith("x"):
            stream.write(f" FX bound {name} 0\n" if cost == math.inf else f" UP bound {name} 1\n")
    stream.write("ENDATA\n")


def _finite(cost: float) -> float:
    return cost if cost < math.inf else 0.0


def _label_costs(energy: Energy) -> Iterator[tuple[str, float]]:
    for i in range(energy.n):
        for a, cost in enumerate(energy.unary(i).tolist()):
            yield f"x{i}_{a}", cost


def _entries(energy: Energy) -> Iterator[tuple[int, int, int, float]]:
    for e in range(len(energy.edges)):
        for a, row in enumerate(energy.table(e)):
            for b, cost in enumerate(row.tolist()):
                yield e, a, b, cost


def _costs(energy: Energy) -> Iterator[tuple[str, float]]:
    pairs = ((f"y{e}_{a}_{b}", cost) for e, a, b, cost in _entries(energy))
    return itertools.chain(_label_costs(energy), pairs)


def _rows(energy: Energy) -> Iterator[Row]:
    labels = [range(count) for count in energy.labels.tolist()]
    for i in range(energy.n):
        yield f"one{i}", [f"x{i}_{a}" for a in labels[i]], None
    for e, (i, j) in enumerate(energy.edges.tolist()):
        for a in labels[i]:
            yield f"r{e}_{a}", [f"y{e}_{a}_{b}" for b in labels[j]], f"x{i}_{a}"
        for b in labels[j]:
            yield f"c{e}_{b}", [f"y{e}_{a}_{b}" for a in labels[i]], f"x{j}_{b}"
