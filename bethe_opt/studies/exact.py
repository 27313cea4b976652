"""Exact log Z and marginals, by variable elimination and a pass back through its tree."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, starts
from bethe_opt.base.errors import InputError
from bethe_opt.base.kernels import kernel
from bethe_opt.base.sizes import format_bytes
from bethe_opt.base.stop import Stop
from bethe_opt.energy.ordering import Order, elimination_order
from bethe_opt.model.model import Model
from bethe_opt.model.variable import states

Array = TypeVar("Array", Floats, Ints)

_BYTES_PER_ENTRY = 8
"""A table keeps a message of half its size, and its conditionals are no larger than that."""
_LOW_BITS = 12
_WORK_PER_CALL = 4_000_000
_NEGLIGIBLE = 40.0
"""e^-40 is less than the rounding of 1."""


class TooWide(InputError):
    """Variable elimination would not fit in memory."""


def eliminate(model: Model, stop: Stop) -> tuple[float, Floats | None]:
    """log Z and the log-odds of the marginals, which are None if Z = 0. Raises Halted if stopped."""
    limit = stop.memory_limit / _BYTES_PER_ENTRY
    order = elimination_order(np.full(model.n, 2), model.edges, limit, stop)
    if order is None:
        stop._check()
        raise TooWide(
            f"variable elimination needs more than the memory limit of "
            f"{format_bytes(stop.memory_limit)} in every order tried; raise the limit, or bound "
            f"log Z with the method trw"
        )
    tree = _Tree(model, order)
    store = np.empty(tree.place[-1])
    for step in range(model.n):
        for block in tree.blocks(step, stop):
            _sum_out(block, store, store[tree.span(step)], False)
    roots = tree.place[:-1][np.diff(tree.place) == 1]
    log_z = math.fsum([model.offset, *store[roots]])
    if log_z == -math.inf:
        return log_z, None

    # Going back, each message gives way to the marginal distribution of its scope.
    store[roots] = 1.0
    masses = np.zeros((model.n, 2))
    for step in reversed(range(model.n)):
        scope = store[tree.span(step)]
        given_scope, blocks = np.empty(len(scope)), []
        for block in tree.blocks(step, stop):
            _sum_out(block, store, given_scope, True)
            blocks.append(block)
        for child in tree.children[step]:
            store[tree.span(child)] = 0.0
        for block in blocks:
            stop._check()
            masses[order.variables[step]] += _hand_down(block, store, scope, given_scope)
    with np.errstate(divide="ignore"):
        return log_z, np.log(masses[:, 1]) - np.log(masses[:, 0])


class _Block(NamedTuple):
    """Some states of the scope of a variable x. A state's number has high bits and low bits, and
    whatever is a sum over its bits is tabulated for each half."""

    first: int
    """The first value of the high bits."""
    high_logs: Floats
    low_logs: Floats
    """The log weight of x's own factors, for x = 0 and 1."""
    high_places: Ints
    low_places: Ints
    """Where each child's message is for x = 0. The entry for x = 1 is next to it."""


class _Tree:
    """Variables are numbered by their steps. Each scope is sorted, and its first variable, which is
    the parent, is the lowest bit of its states."""

    def __init__(self, model: Model, order: Order) -> None:
        step_of = np.argsort(order.variables)
        steps = step_of.tolist()
        self._unary = model.unary[order.variables]
        self._scopes = [sorted(steps[j] for j in scope) for scope in order.scopes]
        self.place = starts([2 ** len(scope) for scope in self._scopes])
        self.children: list[list[int]] = [[] for _ in steps]
        for step, scope in enumerate(self._scopes):
            if scope:
                self.children[scope[0]].append(step)
        self._tables: list[dict[int, Floats]] = [{} for _ in steps]
        for (i, j), table in zip(step_of[model.edges].tolist(), model.tables, strict=True):
            self._tables[min(i, j)][max(i, j)] = table.T if i < j else table

    def span(self, step: int) -> slice:
        return slice(self.place[step], self.place[step + 1])

    def blocks(self, step: int, stop: Stop) -> Iterator[_Block]:
        scope, children = self._scopes[step], self.children[step]
        bit_of = {j: bit for bit, j in enumerate(scope)}
        logs = np.zeros((len(scope), 2, 2))
        for j, table in self._tables[step].items():
            logs[bit_of[j]] = table
        places = np.zeros((len(scope), 2, len(children)), np.int64)
        for column, child in enumerate(children):
            for bit, j in enumerate(self._scopes[child][1:], 1):
                places[bit_of[j], 1, column] = 1 << bit
        high_logs, low_logs = _halves(logs, self._unary[step])
        high_places, low_places = _halves(places, self.place[children])
        rows = max(1, _WORK_PER_CALL // (len(low_logs) * (1 + len(children))))
        for first in range(0, len(high_logs), rows):
            stop._check()
            part = slice(first, first + rows)
            yield _Block(first, high_logs[part], low_logs, high_places[part], low_places)


def _halves(terms: Array, base: Array) -> tuple[Array, Array]:
    """base + the sum over bits of terms[bit, its value], split between the high and low bits."""
    halves = []
    for bits, start in (terms[_LOW_BITS:], base), (terms[:_LOW_BITS], np.zeros_like(base)):
        sums = start[None]
        for off, on in bits:
            sums = np.concatenate((sums + off, sums + on))
        halves.append(sums)
    return halves[0], halves[1]


@kernel
def _sum_out(block: _Block, store: Floats, out: Floats, conditional: bool) -> None:
    """For each state of the scope, write the message, or else x's conditional log-odds."""
    first, high_logs, low_logs, high_places, low_places = block
    for high in range(len(high_logs)):
        for low in range(len(low_logs)):
            off, on = high_logs[high, 0] + low_logs[low, 0], high_logs[high, 1] + low_logs[low, 1]
            for child in range(low_places.shape[1]):
                place = high_places[high, child] + low_places[low, child]
                off, on = off + store[place], on + store[place + 1]
            result = on - off
            if not conditional:
                apart, result = abs(result), max(off, on)
                if apart < _NEGLIGIBLE:  # false for NaN, which two zeros give
                    result += math.log(1.0 + math.exp(-apart))
            out[(first + high) * len(low_logs) + low] = result


@kernel
def _hand_down(
    block: _Block, store: Floats, scope: Floats, given_scope: Floats
) -> tuple[float, float]:
    """Add the joint distribution of x and its scope to each child's scope, and give x's masses."""
    first, _, _, high_places, low_places = block
    total_off = total_on = 0.0
    for high in range(len(high_places)):
        for low in range(len(low_places)):
            state = (first + high) * len(low_places) + low
            if scope[state] == 0.0:
                continue
            off, on = states(given_scope[state])
            off, on = off * scope[state], on * scope[state]
            total_off, total_on = total_off + off, total_on + on
            for child in range(low_places.shape[1]):
                place = high_places[high, child] + low_places[low, child]
                store[place] += off
                store[place + 1] += on
    return total_off, total_on
