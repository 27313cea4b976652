"""Generator specs as users give them, where a graph may come from a file."""

import os
import re

from numpy.typing import ArrayLike

from bethe_opt.base.records import PathLike
from bethe_opt.formats.edge_lists import read_graph
from bethe_opt.formats.words import Words
from bethe_opt.model.generators import FAMILIES, Spec, draw
from bethe_opt.model.model import Model


def generate(spec: str, *, edges: ArrayLike | None = None) -> Model:
    """The seeded model that a spec such as `complete:n=10,W=5,kind=mixed,seed=0` names.

    The families are complete, grid, torus, tree, regular, denoising and graph. The last takes
    `file=PATH`, an edge list, or else `edges`, an (m, 2) array of variables counted from 0.
    """
    parsed = Spec.parse(spec)
    if "file" in parsed.given:
        if edges is not None or "n" in parsed.given:
            raise parsed.fault("file=PATH gives the whole graph, so leave out n and edges")
        n, edges = read_graph(Words(parsed.given["file"]))
        parsed.given["n"] = str(n)
    return draw(parsed, edges)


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
