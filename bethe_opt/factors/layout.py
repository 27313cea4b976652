"""A factor graph as the packed arrays that kernels read."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel


class Layout(NamedTuple):
    """A slot is a variable's place in one factor. It carries a message, with a value for each state."""

    labels: Ints
    state_start: Ints
    slot_start: Ints
    """Each factor's slots."""
    table_start: Ints
    member: Ints
    """Each slot's variable."""
    factor: Ints
    stride: Ints
    """How far apart a slot's states lie in its table."""
    message_start: Ints
    around_start: Ints
    around: Ints
    """Each variable's slots."""


def layout_of(labels: Ints, arity: Ints, members: Ints) -> Layout:
    slot_start = starts(arity)
    stride, sizes = _strides(labels[members], slot_start)
    return Layout(
        labels.copy(),
        starts(labels),
        slot_start,
        starts(sizes),
        members.copy(),
        owners(slot_start),
        stride,
        starts(labels[members]),
        starts(np.bincount(members, minlength=len(labels))),
        np.argsort(members, kind="stable"),
    )


def message_states(layout: Layout) -> Ints:
    """The state that each value of a message is about."""
    shift = layout.state_start[layout.member] - layout.message_start[:-1]
    return np.repeat(shift, layout.labels[layout.member]) + np.arange(layout.message_start[-1])


def margin_matrix(layout: Layout) -> "csc_array[np.float64]":
    """It takes tables to their marginals, packed as messages. Its transpose spreads messages."""
    start = starts(np.repeat(np.diff(layout.slot_start), np.diff(layout.table_start)))
    shape = layout.message_start[-1], layout.table_start[-1]
    return csc_array((np.ones(start[-1]), _rows(layout, start), start), shape=shape)


def peaks(values: Floats, start: Ints) -> Floats:
    """The greatest value of each block. No block is empty."""
    return np.maximum.reduceat(values, start[:-1])


def log_sums(logs: Floats, start: Ints) -> Floats:
    """log sum exp over each block, which must have a finite entry."""
    top = peaks(logs, start)
    weights = np.exp(logs - np.repeat(top, np.diff(start)))
    sums: Floats = top + np.log(np.add.reduceat(weights, start[:-1]))
    return sums


def normalised(logs: Floats, start: Ints) -> Floats:
    """The distribution that each block of log weights stands for."""
    return np.exp(logs - np.repeat(log_sums(logs, start), np.diff(start)))


def _strides(sizes: Ints, slot_start: Ints) -> tuple[Ints, Ints]:
    stride, total = np.ones(len(sizes), np.int64), np.ones(len(slot_start) - 1, np.int64)
    arity, factors = np.diff(slot_start), np.arange(len(total))
    for back in range(1, arity.max(initial=0) + 1):
        factors = factors[arity[factors] >= back]
        slots = slot_start[factors + 1] - back
        stride[slots] = total[factors]
        total[factors] *= sizes[slots]
    return stride, total


@kernel
def _rows(layout: Layout, start: Ints) -> Ints:
    rows = np.empty(start[-1], np.int64)
    for slot, a in enumerate(layout.factor):
        entry, place = layout.table_start[a], slot - layout.slot_start[a]
        while entry < layout.table_start[a + 1]:
            for row in range(layout.message_start[slot], layout.message_start[slot + 1]):
                for _ in range(layout.stride[slot]):
                    rows[start[entry] + place] = row
                    entry += 1
    return rows


@kernel
def colours(layout: Layout) -> Ints:
    """A greedy colouring: no two variables of a factor have the same."""
    colour, taken = np.full(len(layout.labels), -1), np.full(len(layout.labels) + 1, -1)
    for i in range(len(colour)):
        for k in range(layout.around_start[i], layout.around_start[i + 1]):
            a = layout.factor[layout.around[k]]
            for slot in range(layout.slot_start[a], layout.slot_start[a + 1]):
                taken[colour[layout.member[slot]]] = i
        colour[i] = 0
        while taken[colour[i]] == i:
            colour[i] += 1
    return colour
