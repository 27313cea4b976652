"""UAI files from pgmpy and pyAgrum, some of whose tables are transposed against the format.

pgmpy lists the parents and then the child, but in a BAYES table the first changes fastest. In
pyAgrum's MARKOV files a scope is in any order, and the comment on its table has the true one, with
the first variable fastest.
"""

import re
from dataclasses import replace

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, spans, starts
from bethe_opt.base.errors import InputError
from bethe_opt.formats.factors import ROUNDED_SUM, Factors

_AGRUM_MARK = re.compile(r"#\s*nbr (?:Nodes|Factors)", re.IGNORECASE)
_AGRUM_ORDER = re.compile(r"#\s*\{([\d,\s]*)\}")


def as_meant(factors: Factors, name: str, text: str, format: str, bayes: bool) -> Factors:
    """pyAgrum signs its files. pgmpy does not, so its user has to say."""
    if not bayes:
        if format != "pyagrum" and not _AGRUM_MARK.search(text):
            return factors
        words = "MARKOV as pyAgrum writes it: the first variable of a table's comment is fastest"
        members = _commented_scopes(factors, name, text)
        return replace(factors, members=members, convention=words).reversed()
    k = _transposed_table(factors, first_fastest=format == "pgmpy")
    if k is not None and format == "pgmpy":
        raise InputError(
            f"{name}: the table of factor {k} sums to 1 only in UAI's own order; give --format uai"
        )
    if k is not None:
        raise InputError(
            f"{name}: the table of factor {k} sums to 1 only when transposed; give --format pgmpy "
            "if pgmpy wrote it, or change BAYES to MARKOV to take the tables as they stand"
        )
    words = "BAYES as pgmpy writes it: a table's first variable changes fastest"
    return replace(factors, convention=words).reversed() if format == "pgmpy" else factors


def _transposed_table(factors: Factors, *, first_fastest: bool) -> int | None:
    """The first conditional table that sums to 1 over the child only in the other order."""
    given = np.flatnonzero(factors.arity > 1)
    if not len(given):
        return None
    every = factors.sizes
    sizes, children = (
        every[given],
        factors.labels[factors.members[starts(factors.arity)[given + 1] - 1]],
    )
    first_sum = starts(sizes // children)[:-1]
    with np.errstate(over="ignore"):
        weights = np.exp(-factors.costs[spans(starts(every)[given], sizes)])

    def errors(parent_state: Ints) -> Floats:
        sums = np.bincount(np.repeat(first_sum, sizes) + parent_state, weights)
        return np.maximum.reduceat(np.abs(sums - 1), first_sum)

    entry = spans(np.zeros_like(sizes), sizes)
    taken = errors(entry // np.repeat(children, sizes))
    other = errors(entry % np.repeat(sizes // children, sizes))
    if first_fastest:
        taken, other = other, taken
    faulty = (other <= ROUNDED_SUM) & (taken > 2 * other + 1e-6)
    return int(given[faulty.argmax()]) if faulty.any() else None


def _commented_scopes(factors: Factors, name: str, text: str) -> Ints:
    orders, members, start = (
        _AGRUM_ORDER.findall(text),
        factors.members.copy(),
        starts(factors.arity),
    )
    if len(orders) != len(factors.arity):
        raise InputError(
            f"{name}: only pyAgrum's comments, such as `# {{0, 1}}`, give the order of its tables, "
            f"and there are {len(orders):,} for {len(factors.arity):,} tables; restore them, or "
            "remove every comment and read it as plain UAI"
        )
    for k in np.flatnonzero(factors.arity > 1):
        scope, order = members[start[k] : start[k + 1]], re.findall(r"\d+", orders[k])
        if sorted(order) != sorted(map(str, scope)):
            raise InputError(f"{name}: the comment on table {k} does not name its scope")
        scope[:] = order
    return members
