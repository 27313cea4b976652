"""Interval BP on the ratio of every two states. At [s, t], a matrix is at least log f(s) / f(t)."""

import numpy as np

from bethe_opt_check.container import require
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.interval import Array, down, exp, log, positive_sums, up
from bethe_opt_check.work import PASS, spend

_MOST_LABELS, _FAINT = 32, 300.0
_SUMMED = 2.0**-44
"""More than the relative error of a sum of 32 products or quotients that are not negative."""


def compare(box: Box, variables: Array) -> None:
    """Each variable in turn narrows its belief, its marginal, and its messages to the others."""
    soft, listed = box.soft, set(variables.tolist())
    require(soft.labels[variables] <= _MOST_LABELS, "a variable has too many states for ratios")
    for i in variables.tolist():
        slots = soft.around[soft.around_start[i] : soft.around_start[i + 1]].tolist()
        states, reference = slice(*soft.state_start[i : i + 2]), box.reference[i]
        spend((1 + len(slots)) * PASS)
        incoming = [_message(box, slot) for slot in slots]
        whole = up(np.subtract.outer(soft.unary[states], soft.unary[states]))
        for own in incoming:
            whole = up(whole + own)
        belief = np.minimum(whole, _differences(box.belief[:, states]))
        belief = up((belief[:, :, None] + belief).min(axis=1))
        if any((matrix + matrix.T < 0).any() for matrix in (belief, *incoming)):
            box.belief[:, states] = [[1.0], [0.0]]
            return
        _meet(box.belief[:, states], belief, reference)
        most = positive_sums(exp(np.minimum(belief.T, _FAINT), 1), 1)
        low = np.where(belief.max(axis=0) < _FAINT, down(1 / most), 0.0)
        high = up(1 / positive_sums(_least(belief), -1))
        box.limits[0, states] = np.maximum(box.limits[0, states], low)
        box.limits[1, states] = np.minimum(box.limits[1, states], high)
        for slot, own in zip(slots, incoming, strict=True):
            _meet(box.message[:, slice(*soft.message_start[slot : slot + 2])], own, reference)
            if len(scope := soft.scopes[soft.factor[slot]]) == 2 and listed.issuperset(scope):
                other = slot + (1 if scope[0] == i else -1)
                rows = soft.weights[soft.shapes[soft.shape_of[other]].entries[soft.row_of[other]]]
                least = _least(up(np.minimum(whole - own, belief + own.T)))
                box.ratios[other] = _narrowed(rows, least, _message(box, other))


def _differences(ends: Array) -> Array:
    matrix: Array = up(np.subtract.outer(ends[1], ends[0]))
    np.fill_diagonal(matrix, 0.0)
    return matrix


def _message(box: Box, slot: int) -> Array:
    matrix = _differences(box.message[:, slice(*box.soft.message_start[slot : slot + 2])])
    return np.asarray(np.minimum(matrix, box.ratios.get(slot, matrix)))


def _meet(ends: Array, matrix: Array, reference: int) -> None:
    ends[:] = np.maximum(ends[0], -matrix[reference]), np.minimum(ends[1], matrix[:, reference])


def _least(logs: Array) -> Array:
    return np.where(logs < _FAINT + 1, exp(-np.clip(logs, -_FAINT, _FAINT + 1), -1), 0.0)


def _narrowed(rows: Array, least: Array, before: Array) -> Array:
    """Bisect for each log (rows[u] . w) / (rows[v] . w), given that w[t] >= least[s, t] w[s]."""
    spend(PASS + len(rows) * rows.size / 5)
    high, low = np.clip((before, -before.T), -_FAINT, _FAINT).reshape(2, -1)
    first, step = np.exp(high), np.exp(np.maximum(high - low, 0.0))  # Any trials will do.
    # The lowered bottoms pay for the rounding of their products, and of the differences.
    tops, bottoms = np.repeat(rows.T, len(rows), axis=1), np.tile(rows.T * (1 - _SUMMED), len(rows))
    ratio, (excess, deficit) = first, np.empty((2, *tops.shape))
    for _ in range(11):
        trial = ratio / (step := np.sqrt(step))
        np.subtract(tops, np.multiply(bottoms, trial, out=deficit), out=deficit)
        np.subtract(np.maximum(deficit, 0.0, out=excess), deficit, out=deficit)
        cover = least @ deficit
        # An excess is 0 or above 1e-130, so a cover that is raised to this floor still fails.
        shares = np.divide(excess, np.maximum(cover, 1e-200, out=cover), out=cover).sum(axis=0)
        ratio = np.where(shares <= 1 - 4 * _SUMMED, trial, ratio)
    proved = np.where(ratio < first, log(ratio, 1), np.inf)
    return np.asarray(np.minimum(before, proved.reshape(before.shape)))
