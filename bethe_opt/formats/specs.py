"""Generator specs as users give them, where a graph may come from a file."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from numpy.random import default_rng
from numpy.typing import ArrayLike

from bethe_opt.base.records import PathLike
from bethe_opt.formats.edge_lists import read_graph
from bethe_opt.formats.generators import FAMILIES, Spec, draw
from bethe_opt.formats.graph_generators import GRAPH_FAMILIES
from bethe_opt.formats.words import Words
from bethe_opt.model.model import Model

MOST_RUNS = 1_000_000


def generate(spec: str, *, edges: ArrayLike | None = None) -> Model | Any:
    """The seeded model that a spec such as `complete:n=10,W=5,kind=mixed,seed=0` names.

    The families are complete, grid, torus, cubic, tree, regular, rbm, sk, denoising and graph. The
    last takes `file=PATH`, an edge list, or else `edges`, an (m, 2) array counted from 0. The
    families potts, ldpc and noisyor give a FactorGraph.
    """
    parsed = Spec.parse(spec)
    if parsed.family in GRAPH_FAMILIES and edges is None:
        return GRAPH_FAMILIES[parsed.family](parsed, default_rng(parsed.whole("seed", 0)))
    if "file" in parsed.given:
        if edges is not None or "n" in parsed.given:
            raise parsed.fault("file=PATH gives the whole graph, so leave out n and edges")
        n, edges, _ = read_graph(Words(parsed.given["file"]))
        parsed.given["n"] = str(n)
    return draw(parsed, edges)


def first_vertex(spec: str) -> int:
    """The number by which a spec's user knows its first variable."""
    file = Spec.parse(spec).given.get("file")
    return 0 if file is None else read_graph(Words(file))[2]


def is_spec(source: PathLike) -> bool:
    """Whether this names a generator, perhaps misspelt. A file that exists always wins."""
    if not isinstance(source, str) or os.path.isfile(source):
        return False
    return source.partition(":")[0].lower() in FAMILIES or bool(re.match(r"\w+:\s*\w+=", source))


def files_of(source: PathLike) -> list[PathLike]:
    """The files that loading this file or spec reads."""
    if not is_spec(source):
        return [source]
    given = Spec.parse(str(source)).given
    return [given["file"]] if "file" in given else []


def members(family: Spec) -> Iterator[dict[str, str]]:
    """The settings of each member of a family such as `complete:n=6,8,seed=0..4`."""
    choices = {key: _values(family, key) for key in family.given}
    if math.prod(map(len, choices.values())) > MOST_RUNS:
        raise family.fault(f"it has more members than the limit of {MOST_RUNS:,}")
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def members_of(spec: str) -> list[str]:
    """The distinct specs in a family."""
    family = Spec.parse(spec)
    return list(dict.fromkeys(spelled(family, given) for given in members(family)))


def spelled(family: Spec, given: Mapping[str, str], *without: str) -> str:
    settings = ",".join(f"{key}={value}" for key, value in given.items() if key not in without)
    return f"{family.family}:{settings}".removesuffix(":")


def _values(family: Spec, key: str) -> list[str]:
    """`6,8,10` is a list, and `0..4` the five whole numbers."""
    if key == "file":
        return [family.given[key]]
    values: list[str] = []
    for item in map(str.strip, family.given[key].split(",")):
        if ends := re.fullmatch(r"(\d{1,18})\.\.(\d{1,18})", item):
            numbers = range(int(ends[1]), int(ends[2]) + 1)
            if not 0 < len(numbers) <= MOST_RUNS:
                raise family.fault(f"the range {key}={item} must hold 1 to {MOST_RUNS:,} numbers")
            values += map(str, numbers)
        else:
            values.append(item)
    return values
