"""Factor graphs: `solve` beside BP, `logz` beside pyGMs, and `map` beside toulbar2."""

import lzma
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.common import Run, heading, row, timed
from bethe_opt import estimate, log_z_bounds, minimize, read, solve

_WITHIN_REACH = "Alchemy", "ObjectDetection", "Promedus", "pdb"
"""The families that get the usual 60 s. The others get 5 s."""
_PEERS = "pdb2fdn", "ObjectDetection_74", "Promedus_24", "Pedigree_11", "CSP_12"
_MAP_LIMIT = 10


def graph_in(path: Path) -> Any:
    evidence = path.with_suffix(".evid")
    return read(path, evidence=evidence if evidence.exists() else None)


def _files(run: Run, *parts: str) -> Iterator[tuple[str, Path]]:
    """Those whose names hold one of the parts."""
    paths = sorted((run.data / "factor-graphs").glob("*.uai.xz"))
    named = [(path.name.removesuffix(".uai.xz"), path) for path in paths]
    return run.rows(case for case in named if any(part in case[0] for part in parts))


@contextmanager
def _unpacked(path: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, path.stem)).write_bytes(lzma.decompress(path.read_bytes()))
        yield str(plain)


def solving(run: Run) -> Iterator[str]:
    yield heading("File", "Lower end", "Width", "Seconds", "BP is short by", "BP's seconds")
    certified = []
    for name, path in _files(run, ""):
        result = solve(graph_in(path), time_limit=60 if name.startswith(_WITHIN_REACH) else 5)
        if name.startswith(_WITHIN_REACH):
            certified.append(result.status == "certified")
        bp = estimate(graph_in(path))
        short = f"{result.lower - bp.log_z:z.2f}" if bp.converged else "unconverged"
        reached = f"{result.lower:z.4f}", result.width, result.seconds
        yield row(f"`{name}`", *reached, short, bp.seconds)
    yield f"\nOf the {len(certified)} files that had 60 s, {sum(certified)} are certified."


def beside_pygms(run: Run) -> Iterator[str]:
    import pygms
    from pygms.messagepass import LBP

    yield heading("File", "log Z", "pyGMs", "Seconds", "pyGMs", "A sweep of BP, ms", "pyGMs")
    for name, path in _files(run, *_PEERS):
        graph = graph_in(path)
        with _unpacked(path) as plain:
            model = pygms.GraphModel(pygms.readUai(plain))
        model.condition(dict(graph.evidence.tolist()))
        try:
            sweep: float | str = 1e3 * timed(partial(LBP, model, maxIter=2))[1] / 2
        except ValueError:  # Zeros can leave it a belief with no mass.
            sweep = "fails"
        order, ordering = timed(partial(pygms.eliminationOrder, model, "minfill"))
        summing = timed(partial(model.eliminate, order[0], "sum"))[1]
        ours, bp = log_z_bounds(graph), estimate(graph)
        values = f"{ours.lower:.6f}", f"{math.log(model.joint().sum()):.6f}"
        sweeps = 1e3 * bp.seconds / bp.iterations, sweep
        yield row(f"`{name}`", *values, ours.seconds, ordering + summing, *sweeps)


def minimising(run: Run) -> Iterator[str]:
    import pytoulbar2

    yield heading("File", "Energy", "Bound", "Seconds", "toulbar2's energy", "Seconds")
    for name, path in _files(run, "linkage", "cnf"):
        graph = graph_in(path)
        ours = minimize(graph.energy(), time_limit=_MAP_LIMIT)
        with _unpacked(path) as plain:
            problem = pytoulbar2.CFN(resolution=7)
            problem.Read(plain)
            found, theirs = timed(partial(problem.Solve, timeLimit=math.ceil(run.real(_MAP_LIMIT))))
            problem.CFN.timerStop()
        energy = _energy_of(graph, found[0]) if found else math.inf
        ends = f"{ours.energy:z.4f}", f"{ours.lower_bound:z.4f}"
        yield row(f"`{name}`", *ends, ours.seconds, f"{energy:z.4f}", theirs)


def _energy_of(graph: Any, labels: list[int]) -> float:
    terms = zip(graph.scopes, graph.log_tables, strict=True)
    return -float(sum(logs[tuple(labels[i] for i in scope)] for scope, logs in terms))
