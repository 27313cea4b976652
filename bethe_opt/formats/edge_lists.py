"""Edge lists: a line `n m`, then m lines `i j w`, with vertices counted from 1."""

import re

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.errors import InputError
from bethe_opt.formats.factors import ABSENT, Factors, check_costs
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_FACTORS, MAX_VARIABLES

KINDS = ("maxcut", "qubo")


def read_graph(words: Words) -> tuple[int, Ints]:
    """The number of vertices, and the edges counted from 0. The weights may be left out."""
    n = words.count(0, "the number of vertices", MAX_VARIABLES)
    m = words.count(1, "the number of edges", MAX_FACTORS)
    places, edges = _read_lines(words, n, m, "i j" if len(words) == 2 + 2 * m else "i j w")
    words.refuse(places, edges[:, 0] == edges[:, 1], "vertex {} has a self-loop")
    return n, edges


def read_edge_list(words: Words, kind: str, temperature: float | None = None) -> Factors:
    """The objective as an energy to minimise, divided by the temperature if there is one."""
    n = words.count(0, "the number of vertices", MAX_VARIABLES, signed=kind == "qubo")
    m = words.count(1, "the number of edges", MAX_FACTORS, signed=kind == "qubo")
    places, edges = _read_lines(words, abs(n), abs(m), "i j w")
    weights = words.reals(places + 2, "a weight")
    words.refuse(places + 2, np.abs(weights) > 1e290, "the weight {} is infinite or too large")
    loops = edges[:, 0] == edges[:, 1]
    if kind == "maxcut":
        words.refuse(places, loops, "vertex {} has a self-loop; is this a QUBO (--kind qubo)?")
        sense, single, pair = -1, np.zeros(2), 1 - np.eye(2)
    else:
        _refuse_both_triangles(words, places[~loops], edges[~loops])
        single = np.array([-1.0 if n < 0 else 0.0, 1.0])
        sense, pair = -1 if m < 0 else 1, 2 * np.outer(single, single)
    with np.errstate(over="ignore"):
        scaled = sense * weights / (temperature or 1.0)
        check_costs(words, places + 2, -np.abs(scaled) * (1 + (kind == "qubo")), bool(temperature))
    linear = np.column_stack((edges[loops, 0], np.full(loops.sum(), ABSENT)))
    costs = np.outer(scaled[loops], single).ravel(), np.outer(scaled[~loops], pair).ravel()
    return Factors(
        np.full(abs(n), 2),
        np.concatenate((linear, edges[~loops])),
        np.concatenate(costs) + 0.0,
        sense=sense,
    )


def _read_lines(words: Words, n: int, m: int, form: str) -> tuple[Ints, Ints]:
    """The place of each line's first word, and its two vertices."""
    width = len(form.split())
    header = words.find(1)
    assert header is not None
    # One missing word would shift all later ones into other roles, so lines are checked as lines.
    misshapen = re.compile(rf"\n[^\S\n]*+(?!(?:\S++[^\S\n]*+){{{width}}}$)\S", re.MULTILINE)
    if re.compile(r"[^\S\n]*+\S").match(words.text, header.end()):
        raise words.fault(2, "expected a first line of the form `n m`")
    if found := misshapen.search(words.text, header.end()):
        raise InputError(f"{words.line_of(found.end())}: expected a line of the form `{form}`")
    lines = words.run(2, width * m, f"{m:,} lines `{form}`").reshape(m, width)
    words.refuse_rest(2 + width * m, f"the {m:,} lines that the first line announces")
    return lines[:, 0], words.wholes(lines[:, :2], "a vertex", 1, n) - 1


def _refuse_both_triangles(words: Words, places: Ints, edges: Ints) -> None:
    words.refuse(
        places,
        np.isin(edges @ [MAX_VARIABLES, 1], edges @ [1, MAX_VARIABLES]),
        "this pair is also listed the other way round; a QUBO lists one triangle of its matrix, "
        "and each entry counts twice",
    )
