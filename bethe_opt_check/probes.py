"""Label bounds from probes: each moves a few more costs, and sums the minima of their terms."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bethe_opt_check.container import Record, require
from bethe_opt_check.interval import Array, down, group_totals
from bethe_opt_check.problem import BLOCK, ranges, starts
from bethe_opt_check.work import PASS, spend

_EXCLUDED = 2**62


class Terms(NamedTuple):
    """What a dual leaves of an energy, in whole units from 0 to 2^60."""

    labels: Array
    pairs: Array
    single: Array
    double: Array
    unit: float


def probed(terms: Terms, probes: Record) -> Array:
    """For each label, at most the sum of the terms in any labelling that has it."""
    first, row = starts(terms.labels), starts(terms.labels[terms.pairs].ravel())
    spans = probes.ints("labels", None, 2, below=int(first[-1]))
    counts = probes.ints("counts", len(spans), below=2**31)
    places = probes.ints("places", int(counts.sum()), below=int(row[-1]))
    amounts, variables = (
        probes.floats("amounts", len(places)),
        np.searchsorted(first, spans, "right"),
    )
    require((np.diff(spans) >= 0) & (np.diff(variables) == 0), "a probe's labels are not a range")
    spend(terms.labels[variables[:, 0] - 1].sum(dtype=float) / 4)
    ruled_out = np.full(first[-1], len(spans))  # by which probe
    np.minimum.at(ruled_out, *ranges(spans[:, 0], spans[:, 1] - spans[:, 0] + 1))

    layout = _Layout(terms, spans, variables[:, 0] - 1, ruled_out)
    start, gains = starts(counts), np.zeros(len(spans) + 1)
    batches = np.flatnonzero(np.diff(start[:-1] // (8 * BLOCK))) + 1
    for batch in np.split(np.arange(len(spans)), batches) if len(spans) else ():
        changes = slice(start[batch[0]], start[batch[-1] + 1])
        gains[batch] = layout.gains(batch, counts[batch], places[changes], amounts[changes])
    # A labelling is bounded by the first probe that holds one of its labels.
    return np.asarray(np.maximum(np.append(np.minimum.accumulate(gains[:-1]), 0.0), 0.0)[ruled_out])


class _Layout:
    def __init__(self, terms: Terms, spans: Array, variables: Array, ruled_out: Array) -> None:
        self.terms, self.spans, self.variables, self.ruled_out = terms, spans, variables, ruled_out
        self.first, self.shapes = starts(terms.labels), terms.labels[terms.pairs]
        self.row, self.at = starts(self.shapes.ravel()), starts(self.shapes.prod(axis=1))
        # With no change above this, no sum overflows.
        self.most = 2.0**61 / np.bincount(terms.pairs.ravel()).max(initial=2)

    def gains(self, batch: Array, counts: Array, places: Array, amounts: Array) -> Array:
        """For each probe, the sum of the minima of its variable and of the terms that it changes."""
        labels, pairs, single, _, unit = self.terms
        spend(2 * PASS + len(places))
        end = np.searchsorted(self.row, places, "right") - 1
        probe, pair, touch = _distinct(np.repeat(batch, counts), end >> 1, len(pairs))
        shapes = self.shapes[pair]
        spend(shapes.sum(dtype=float) / 4 + shapes.prod(axis=1, dtype=float).sum() / 32)
        row = starts(shapes.sum(axis=1))
        # One running sum serves, since a constant in a message adds to one minimum what it takes
        # from another.
        moved = np.bincount(row[touch] + places - self.row[2 * pair[touch]], amounts, row[-1])
        changes = np.clip(np.cumsum(moved) / unit, -self.most, self.most).astype(np.int64)

        touched = (
            np.append(np.repeat(probe, 2), batch),
            np.append(pairs[pair], self.variables[batch]),
        )
        owner, variable, term = _distinct(*touched, len(labels))
        label, of = ranges(self.first[variable], labels[variable])
        start, left, k = starts(labels[variable]), single[label], owner[of]
        np.subtract.at(left, ranges(start[term[: shapes.size]], shapes.ravel())[0], changes)
        outside = (label < self.spans[k, 0]) | (label > self.spans[k, 1])
        left[(self.ruled_out[label] < k) | (outside & (variable[of] == self.variables[k]))] = (
            _EXCLUDED
        )
        least = np.minimum.reduceat(left, start[:-1]), self._minima(pair, row, changes)
        sizes, groups = down(np.concatenate(least) * unit), np.append(owner, probe) - batch[0]
        return group_totals(sizes, groups, len(batch), -1)

    def _minima(self, pair: Array, row: Array, changes: Array) -> Array:
        """Of the changed tables, which are taken one shape at a time."""
        least, (rows, columns) = np.empty(len(pair), np.int64), self.shapes[pair].T
        order = np.lexsort((rows, columns))
        turns = np.flatnonzero(np.diff(rows[order]) | np.diff(columns[order])) + 1
        for alike in np.split(order, turns) if len(pair) else ():
            a, b = rows[alike[0]], columns[alike[0]]
            spend(PASS / 4)
            for k in np.array_split(alike, min(len(alike), 1 + len(alike) * a * b // (8 * BLOCK))):
                tables = sliding_window_view(self.terms.double, a * b)[self.at[pair[k]]]
                sent = sliding_window_view(changes, a + b)[row[k]]
                tables = tables.reshape(-1, a, b) + sent[:, :a, None] + sent[:, None, a:]
                least[k] = tables.min(axis=(1, 2))
        return least


def _distinct(probe: Array, item: Array, items: int) -> tuple[Array, Array, Array]:
    """The distinct rows (probe, item), and which of them each given row is."""
    keys, which = np.unique(probe * items + item, return_inverse=True)
    return *np.divmod(keys, max(items, 1)), which
