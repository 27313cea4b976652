"""toulbar2's WCSP format: sparse tables of whole costs."""

from typing import IO

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners, spans, starts
from bethe_opt.energy.energy import Energy
from bethe_opt.formats.blocks import WCSP_FUNCTION, checked_sizes, find_blocks, read_labels
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.rows import write_rows
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_ENTRIES, MAX_FACTORS, MAX_VARIABLES


def read_wcsp(words: Words) -> Factors:
    n = words.count(1, "the number of variables", MAX_VARIABLES)
    words.count(2, "the largest domain size", MAX_ENTRIES)
    count = words.count(3, "the number of cost functions", MAX_FACTORS)
    ceiling = words.count(4, "the upper bound", 2**64)
    labels = read_labels(words, words.run(5, n, f"the domain sizes of {n:,} variables"))
    heads, arity, end = find_blocks(words, 5 + n, count, WCSP_FUNCTION)
    members = words.wholes(spans(heads + 1, arity), "a variable", 0, n - 1)
    sizes = checked_sizes(words, heads, arity, members, labels)
    defaults = _costs(words, heads + 1 + arity, ceiling)
    costs = np.repeat(defaults, sizes)

    counts = _tuple_counts(words, heads, arity, labels[members], defaults)
    listed = words.values[counts].astype(np.int64)
    words.refuse(counts, listed > sizes, "{} tuples are more than the table has")
    factor = owners(starts(listed))
    width, scope = arity[factor], starts(arity)[factor]
    places = counts[factor] + 1 + spans(np.zeros_like(listed), listed) * (width + 1)
    cells, live = np.zeros(len(factor), np.int64), np.arange(len(factor))
    for k in range(width.max(initial=0)):  # Horner's rule, for all tuples at once
        live = live[width[live] > k]
        states = labels[members[scope[live] + k]]
        cells[live] = cells[live] * states + words.wholes(
            places[live] + k, "a state", 0, states - 1
        )
    cells += starts(sizes)[factor]
    words.refuse_repeats(places, cells, "this tuple is listed twice in one cost function")
    costs[cells] = _costs(words, places + width, ceiling)
    words.refuse_rest(end, "the last cost function")
    return Factors(labels, arity, members, costs, ceiling=float(ceiling))


def _tuple_counts(words: Words, heads: Ints, arity: Ints, states: Ints, defaults: Floats) -> Ints:
    """Where each function's list of tuples begins, with its length.

    A negative arity offers a function's table to later ones. A length of -k takes the k-th of these.
    """
    counts, start = heads + 2 + arity, starts(arity)
    offered, takers = (
        np.flatnonzero(words.values[heads] < 0),
        np.flatnonzero(words.values[counts] < 0),
    )
    k, places = -words.values[counts[takers]], counts[takers]
    words.refuse(places, k > np.searchsorted(offered, takers), "{} names no earlier shared table")
    givers, width = offered[k.astype(np.int64) - 1], arity[takers]
    unlike = "the shared table {} has other domains or another default cost, or is itself borrowed"
    differ = (arity[givers] != width) | (defaults[givers] != defaults[takers])
    words.refuse(places, differ | np.isin(givers, takers), unlike)
    differ = states[spans(start[givers], width)] != states[spans(start[takers], width)]
    words.refuse(np.repeat(places, width), differ, unlike)
    counts[takers] = counts[givers]
    return counts


def _costs(words: Words, places: Ints, ceiling: int) -> Floats:
    costs = words.reals(places, "a cost")
    words.refuse(places, costs < 0, "the cost {} is negative; WCSP extensions are not read")
    words.refuse(places, costs != np.floor(costs), "the cost {} is not a whole number")
    forbidden = costs >= float(ceiling)
    words.refuse(places, ~forbidden & (costs >= 2**53), "the cost {} is beyond the limit of 2^53")
    return np.where(forbidden, np.inf, costs)


def write_wcsp(stream: IO[str], energy: Energy, title: str, ceiling: int) -> None:
    """Write whole, non-negative costs that sum to less than `ceiling`, which stands for +inf."""
    n, m = energy.n, len(energy.edges)
    stream.write(f"{title} {n} {energy.labels.max(initial=1)} {n + m} {ceiling}\n")
    write_rows(stream, energy.labels, starts([n]))
    for scopes, start, costs in (
        (np.arange(n)[:, None], energy.label_start, energy.unary_costs),
        (energy.edges, energy.table_start, energy.table_costs),
    ):
        count, arity = scopes.shape
        cells = np.flatnonzero(costs)  # the default cost is 0
        factor = np.searchsorted(start, cells, side="right") - 1
        states = np.divmod(cells - start[factor], energy.labels[scopes[factor, -1]])[-arity:]
        tuples = np.column_stack((*states, np.minimum(costs[cells], ceiling).astype(np.int64)))
        first = np.searchsorted(cells, start)
        heads = np.column_stack(
            (np.full(count, arity), scopes, np.zeros(count, np.int64), np.diff(first))
        )
        places = np.repeat(first[:-1] * (arity + 1), arity + 3)
        lengths = np.insert(np.full(len(cells), arity + 1), first[:-1], arity + 3)
        write_rows(stream, np.insert(tuples.ravel(), places, heads.ravel()), starts(lengths))
