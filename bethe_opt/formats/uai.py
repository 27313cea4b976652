"""The UAI format, with entries that are weights (`uai`) or their natural logs (`lg`)."""

from typing import IO

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, spans, starts
from bethe_opt.base.errors import InputError
from bethe_opt.energy.energy import Energy
from bethe_opt.factors.graph import FactorGraph
from bethe_opt.formats.blocks import UAI_SCOPE, check_costs, checked_sizes, find_blocks, read_labels
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.rows import write_rows
from bethe_opt.formats.uai_writers import as_meant
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_FACTORS, MAX_VARIABLES

_USE_LOGS = "; if the entries are logs, name the file .LG or give --format lg"
_LARGEST_EXPONENT = 708.0
"""Within this, exp gives a double of full precision."""
_FORBIDDING = 1e300
"""In a file of logs this cost stands for a zero, as toulbar2 cannot read -inf."""


def read_uai(name: str, text: str, format: str, as_model: bool) -> Factors:
    """`format` is "uai", "lg", or the name of a tool that writes its tables in another order."""
    words, logs = Words(name, text), format == "lg"
    if words.word(0).upper() not in ("MARKOV", "BAYES"):
        raise words.unexpected(0, "MARKOV or BAYES")
    n = words.count(1, "the number of variables", MAX_VARIABLES)
    label_places = words.run(2, n, f"the numbers of states of {n:,} variables")
    labels = read_labels(words, label_places)
    count = words.count(2 + n, "the number of factors", MAX_FACTORS)
    heads, arity, place = find_blocks(words, 3 + n, count, UAI_SCOPE)
    members = words.wholes(spans(heads + 1, arity), "a variable", 0, n - 1)
    sizes = checked_sizes(words, heads, arity, members, labels)
    places, end = _entry_places(words, place, sizes)
    costs = 0.0 - (words.reals(places, "a table entry") if logs else words.logs(places, _USE_LOGS))
    if logs:
        costs[costs >= _FORBIDDING] = np.inf
    check_costs(words, places, costs, as_model)
    if not np.isnan(words.values[end:]).all():  # words alone cannot be a table
        words.refuse_rest(end, f"the tables of the {count:,} factors")
    bayes = words.word(0).upper() == "BAYES"
    return as_meant(Factors(labels, arity, members, costs), name, text, format, bayes)


def _entry_places(words: Words, begin: int, sizes: Ints) -> tuple[Ints, int]:
    """The scopes fix where each table lies, so its stated size is only checked."""
    start = begin + starts(sizes + 1)
    heads = start[:-1][start[:-1] < len(words)]
    if (faulty := words.values[heads] != sizes[: len(heads)]).any():
        k = faulty.argmax()
        raise words.unexpected(heads[k], f"{sizes[k]}, the size of the table of factor {k}")
    if start[-1] > len(words):
        k = np.searchsorted(start, len(words), side="right") - 1
        raise words.unexpected(len(words), f"the {sizes[k]} entries of factor {k}")
    return spans(heads + 1, sizes), int(start[-1])


def write_uai(stream: IO[str], energy: Energy, *, logs: bool, marked: bool = False) -> None:
    """Write the weights exp(-cost): a factor for each variable and edge, and one for a constant."""
    constant = [energy.constant] if energy.constant else []
    arity = np.repeat([1, 2, 0], [energy.n, len(energy.edges), len(constant)])
    members = np.append(np.arange(energy.n), energy.edges)
    costs = np.concatenate((energy.unary_costs, energy.table_costs, constant))
    _write(stream, Factors(energy.labels, arity, members, costs), logs, marked)


def write_graph(stream: IO[str], graph: FactorGraph, *, logs: bool) -> None:
    """Each observation becomes a last factor, of one 1 among zeros."""
    variables, states = graph.evidence.T
    seen = np.full(graph.labels[variables].sum(), np.inf)
    seen[starts(graph.labels[variables])[:-1] + states] = 0.0
    arity = np.append(graph.arity, np.ones_like(variables))
    members, costs = np.append(graph.members, variables), np.append(0.0 - graph.logs, seen)
    _write(stream, Factors(graph.labels, arity, members, costs), logs, marked=False)


def _write(stream: IO[str], factors: Factors, logs: bool, marked: bool) -> None:
    n, costs = len(factors.labels), factors.costs
    stream.write(f"MARKOV\n{n}{' ' * marked}\n")
    write_rows(stream, factors.labels, starts([n]))
    stream.write(f"{len(factors.arity)}\n")
    write_rows(stream, factors.members, starts(factors.arity), counted=True)
    stream.write("\n")
    entries = 0.0 - np.minimum(costs, _FORBIDDING) if logs else _weights(costs)
    write_rows(stream, entries, starts(factors.sizes), counted=True)


def _weights(costs: Floats) -> Floats:
    if (faulty := (np.abs(costs) > _LARGEST_EXPONENT) & (costs < np.inf)).any():
        raise InputError(
            f"a weight of exp({-costs[faulty.argmax()]:.6g}) is beyond a double's range; "
            "write logs instead, in the format lg (suffix .LG)"
        )
    return np.exp(-costs)
