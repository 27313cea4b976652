"""How much QPBO persistency settles as a model grows more frustrated."""

from pathlib import Path

import click
import numpy as np

from benchmarks.common import data_option, output_option, segmentations, write_csv
from bethe_opt import Model, Stop
from bethe_opt.base.plots import picture
from bethe_opt.engine.scheduler import Bid
from bethe_opt.mesh.cells import spans
from bethe_opt.methods.common.plan import make_plan
from bethe_opt.methods.common.turn import Context
from bethe_opt.proof.tree import ProofTree
from bethe_opt.search.driver import Search
from bethe_opt.search.journal import Journal
from bethe_opt.search.visit import Visit

_NEGATED = (0, 5, 10, 20, 40, 80, 160, 320)
_FILES = ("Segmentation_11", "Segmentation_13", "Segmentation_16", "Segmentation_mmap_19")
_OPEN = 1e-2
"""An interval is open if it spans a greater angle than this."""


def open_variables(model: Model) -> tuple[int, int]:
    """After MK, and after persistency has had its turns with no other bound to help it."""
    plan, stop = make_plan(), Stop()
    tree, journal = ProofTree(model._network), Journal(stop)
    search = Search(tree, plan, stop, journal, 1e-3, lambda *_: False)
    search.first_box()
    ((task, portfolio),), (node,) = search.tasks.items(), tree.root.nodes
    before = int((spans(*node.box) > _OPEN).sum())
    task.take(node)
    visit = Visit(
        Context(tree, journal.warm_states, stop, stop.memory_limit), journal, portfolio, node
    )
    methods = {method.name: method for method in portfolio.methods}
    for name in 6 * ["local search", "local search", "persistency"]:
        visit.take_turn(Bid(name, 0.0, 0.0), methods[name])
    return before, int((spans(*node.box) > _OPEN).sum())


@click.command()
@data_option
@output_option
def persistency(data: Path, output: Path) -> None:
    """Negate some couplings of attractive files, five times each, and count the open variables."""
    models, rows = segmentations(data), []
    with picture(output / "persistency.png", 1, 2) as (left, share):
        for name in _FILES:
            model, counts = models[name], np.empty((len(_NEGATED), 5, 2))
            for k, seed in np.ndindex(counts.shape[:2]):
                weights = model.weights.copy()
                weights[np.random.default_rng(seed).permutation(model.m)[: _NEGATED[k]]] *= -1
                counts[k, seed] = open_variables(Model(model.theta, model.edges, weights))
            before, after = counts.mean(axis=1).T
            rows += [(name, *cells) for cells in zip(_NEGATED, before, after, strict=True)]
            (line,) = left.plot(after, marker=".")
            left.plot(before, ":", color=line.get_color())
            share.plot(1 - after / before, marker=".", label=name)
        left.set(title="Open after MK (dotted) and persistency", ylabel="variables")
        share.set(title="Share of MK's open variables settled", ylim=(-0.03, 1.03))
        for panel in (left, share):
            panel.set_xticks(range(len(_NEGATED)), _NEGATED)
            panel.set_xlabel("couplings negated, of about 630")
        share.legend(fontsize="small")
    columns = "file", "negated", "open_after_mk", "open_after_persistency"
    write_csv(output / "persistency.csv", columns, rows)
