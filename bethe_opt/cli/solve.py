"""`bethe-opt solve`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bethe_opt.base.errors import InputError
from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, print_json, run
from bethe_opt.cli.model_input import ModelSource, model_input

if TYPE_CHECKING:
    from bethe_opt.search.result import Result

_SHOWN = 40


@click.command()
@model_input
@option.plan
@option.limits
@click.option(
    "--locate",
    type=float,
    metavar="TOLERANCE",
    help="Also prove an interval this narrow on each pseudo-marginal, where the optimum is unique.",
)
@option.threads
@click.option("--start", metavar="FILE", help="A hint: marginals, or any model's saved result.")
@click.option("--warm-start", metavar="FILE", help="A result saved for this model. It is trusted.")
@click.option("--save", metavar="FILE", help="Save the whole result as versioned JSON.")
@click.option("--certificate", metavar="FILE", help="Write the proof, for `bethe-opt check`.")
@click.option("--pr", metavar="FILE", help="Write the lower end as a UAI PR result (log10).")
@click.option("--mar", metavar="FILE", help="Write the marginals as a UAI MAR result.")
@click.option("--plot", metavar="FILE", help="Draw the ends over time: .png, .svg or .pdf.")
@click.option(
    "--save-energies",
    metavar="FOLDER",
    help="Write each energy that a backend gets, with an index, for compare --mode energy.",
)
@option.force
@option.json
def command(
    source: ModelSource,
    start: str | None,
    warm_start: str | None,
    save: str | None,
    pr: str | None,
    mar: str | None,
    plot: str | None,
    save_energies: str | None,
    as_json: bool,
    **options: Any,
) -> Exit:
    """Prove an interval on log Z_B of MODEL.

    MODEL is a UAI, LG, libDAI, WCSP, BIF, Ising, QUBO or max-cut file (also .gz or .xz), - for
    standard input, or a generated model such as complete:n=10,W=5,kind=mixed,seed=0. The exit
    status is 0 if the interval is within eps, and 3 if it is true but wider.
    """
    from bethe_opt.base.outputs import (
        CERTIFICATE,
        PICTURE,
        RESULT,
        check_outputs,
        is_of_kind,
        write_each,
    )
    from bethe_opt.base.plots import picture_format
    from bethe_opt.base.records import read_stored
    from bethe_opt.base.stop import Stop
    from bethe_opt.certificate.container import Unwritten
    from bethe_opt.energy.index import INDEX
    from bethe_opt.factors.graph import FactorGraph
    from bethe_opt.formats import results
    from bethe_opt.formats.files import suffix_of
    from bethe_opt.formats.folders import EnergyFolder
    from bethe_opt.formats.marginals import read_distributions, read_marginals
    from bethe_opt.formats.specs import is_spec
    from bethe_opt.search.result import Result
    from bethe_opt.search.solve import solve

    outputs = [(save, RESULT), (pr, results.PR), (mar, results.MAR), (plot, PICTURE)]
    check_outputs(
        [*outputs, (options["certificate"], CERTIFICATE)],
        inputs=[*source.paths, start, warm_start],
        reserved=[save_energies, save_energies and Path(save_energies, INDEX)],
    )
    if plot:
        picture_format(plot)
    earlier = None if warm_start is None else Result.load(warm_start)
    model = source.load(stated=True)
    if start is not None and isinstance(model, FactorGraph):
        options["start"] = read_distributions(start, model)
    elif start is not None:
        is_result = is_of_kind(start, RESULT) or suffix_of(start) == "json"
        is_result = is_result and b'"log_odds"' in read_stored(start)
        options["start"] = Result.load(start) if is_result else read_marginals(start, model)
    if save_energies is not None:
        origin = source.model if is_spec(source.model) else Path(source.model).name
        options["on_energy"] = EnergyFolder(save_energies, origin)
    faults: list[InputError] = []
    try:
        options |= {"warm_start": earlier, "progress": sys.stderr.isatty()}
        result, status = run(partial(solve, model, **options))
    except Unwritten as fault:  # it is raised again once the other outputs are written
        result, status = fault.result, Exit.BAD_INPUT
        faults.append(fault)

    def answer() -> None:
        located = options["locate"] is not None
        if as_json:
            print_json(result.to_dict() | ({"box": result.box} if located else {}))
        else:
            click.echo("\n".join([str(result), *(_box_lines(result) if located else [])]))
        if folder := options.get("on_energy"):
            click.echo(f"Wrote {folder.count:,} energies to {save_energies}.", err=True)

    writers: list[Callable[[], object]] = [answer]
    if save:
        writers.append(partial(result.save, save))
    if pr:
        writers.append(partial(results.write_pr, pr, result.lower))
    if mar and result.marginals is not None:
        writers.append(partial(results.write_mar, mar, model, result.marginals))
    if plot:
        writers.append(partial(result.plot, plot))
    if folder := options.get("on_energy"):
        faults += filter(None, [folder.error])
    with Stop().on_ctrl_c():  # a first signal waits until the answer is out
        write_each(writers, faults)
    return status


def _box_lines(result: "Result") -> Iterator[str]:
    from bethe_opt.search.interval import interval_text

    yield "box      P(x = 1) at every global optimum:"
    for i, (low, high) in enumerate(result.box[:_SHOWN]):
        name = str(i if result.names is None else result.names[i])
        yield f"  {name:>6} {interval_text(low, high, 1e-3)}"
    if len(result.box) > _SHOWN:
        yield f"  and {len(result.box) - _SHOWN:,} more, which --json gives"
