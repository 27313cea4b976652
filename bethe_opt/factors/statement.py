"""The certificate of a factor graph, as docs/reference/certificate-format.md has it."""

import math
from collections.abc import Callable

import numpy as np

from bethe_opt.certificate.container import Fields
from bethe_opt.factors.graph import ARRAYS, FactorGraph
from bethe_opt.factors.point import total_of
from bethe_opt.factors.presolve import Presolved
from bethe_opt.factors.region import Step
from bethe_opt.factors.search import Search

_LEEWAY = 4
"""The checker splits and rounds in its own way. Claims allow it this many times presolve's error."""


def statement(
    graph: FactorGraph,
    reduced: Presolved | None,
    proof: Callable[[], Fields],
    lower: float = -math.inf,
    upper: float = -math.inf,
) -> Fields:
    fields: Fields = {"graph": {name: getattr(graph, name) for name in ARRAYS}}
    if reduced is None:
        return fields
    leeway = _LEEWAY * reduced.error + 1e-8 + 1e-11 * len(reduced.core.layout.member)
    ends = {"lower": lower - leeway, "upper": upper + leeway}
    fields |= {name: end for name, end in ends.items() if end > -math.inf}
    core = {"unary": reduced.core.unary, "logs": reduced.core.logs}
    return fields | {"presolve": reduced.steps, "core": core | proof()}


def core_statement(search: Search) -> Fields:
    if search.best.prices is not None:
        return {"prices": search.best.prices}
    fields: Fields = {"floors": search.core.floors, "regions": _regions(search.proof)}
    if whole := search.best.whole:
        states, tables = (masses.astype(np.int64) for masses in whole)
        fields["point"] = {
            "total": int(total_of(search.core, whole)),
            "states": states,
            "tables": tables,
        }
    return fields


def _regions(root: list[Step]) -> list[Fields]:
    """Depth first, so that the checker holds few boxes at a time. Steps cite parts by number."""
    regions: list[Fields] = []
    waiting: list[tuple[list[Step], list[int]]] = [(root, [])]
    while waiting:
        steps, citations = waiting.pop()
        citations.append(len(regions))
        regions.append(
            {"steps": [step | ({"parts": []} if "parts" in step else {}) for step in steps]}
        )
        for step, written in zip(steps, regions[-1]["steps"], strict=True):
            waiting += [(part, written["parts"]) for part in reversed(step.get("parts", []))]
    return regions
