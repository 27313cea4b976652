"""`bethe-opt export`."""

import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from bethe_opt.base.errors import InputError, prefixed
from bethe_opt.cli import option
from bethe_opt.cli.common import CONVENTION, print_json
from bethe_opt.cli.model_input import ModelSource, model_input

if TYPE_CHECKING:
    from bethe_opt.energy.energy import Energy
    from bethe_opt.formats.exports import Export


@click.command()
@model_input
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PATH",
    help="The file to write; for a family, a folder.",
)
@click.option(
    "--to",
    type=click.Choice(["uai", "lg", "wcsp", "lp", "mps"], case_sensitive=False),
    help="The output's format, where its suffix does not say.  [default for a family: lg]",
)
@click.option(
    "--no-mesh",
    is_flag=True,
    help="Write a binary file's own energy, as map reads it. Multi-label files are never meshed.",
)
@option.mesh
@option.eps
@option.bounds
@option.memory_limit
@option.force
@option.json
def command(
    source: ModelSource, output: str, to: str | None, no_mesh: bool, as_json: bool, **meshing: Any
) -> None:
    """Write a model's mesh energy, or a multi-label file's own, for another solver.

    The file is UAI, LG, WCSP, LP or MPS. The offset and the scale that are printed turn the value
    that a solver reports into the energy. A family such as complete:n=6,8,seed=0..4 is written to a
    folder, with those numbers in its index.jsonl.
    """
    from bethe_opt.formats.energies import states_no_model
    from bethe_opt.formats.exports import export, exported_format
    from bethe_opt.formats.specs import is_spec, members_of

    meshing["mesh"] = meshing["mesh"] or "chord"
    settings = {"mesh": meshing["mesh"], "eps": meshing["eps"]}
    generated = is_spec(source.model)
    if generated and no_mesh:
        raise InputError("--no-mesh is for files; `bethe-opt generate` writes a model as it is")
    if generated and len(specs := members_of(source.model)) > 1:
        written = list(_family(source, specs, output, (to or "lg").lower(), meshing))
        if as_json:
            print_json({"exports": [dataclasses.asdict(done) for done in written], **settings})
        else:
            click.echo(f"Wrote {len(written):,} energies to {output}, which index.jsonl lists.")
        return
    to = exported_format(output, to, source.paths, "--to")
    if no_mesh or (not generated and states_no_model(source.model, source.format)):
        done, settings = export(_energy(source), output, format=to), dict.fromkeys(settings)
    else:
        done = export(source.pairwise("a mesh"), output, format=to, **meshing)
    if as_json:
        print_json({**dataclasses.asdict(done), **settings})
    else:
        click.echo("\n".join(_lines(done)))


def _family(
    source: ModelSource, specs: list[str], output: str, to: str, meshing: dict[str, Any]
) -> Iterator["Export"]:
    from bethe_opt.energy.index import open_folder
    from bethe_opt.formats.exports import export, exported_format
    from bethe_opt.formats.folders import file_stem, index

    folder = open_folder(output)
    settings = {name: meshing[name] for name in ("mesh", "eps", "bounds")}
    for spec in specs:
        path = folder / f"{file_stem(spec)}.{'LG' if to == 'lg' else to}"
        exported_format(path, to, source.paths)
        with prefixed(f"at {spec}:"):
            done = export(
                dataclasses.replace(source, model=spec).pairwise("a mesh"), path, **meshing
            )
        index(done, spec, **settings)
        yield done


def _energy(source: ModelSource) -> "Energy":
    from bethe_opt.formats.energies import read_problem

    reading = dataclasses.asdict(source)
    if reading.pop("temperature") is not None:
        raise InputError("--temperature makes a model, and this file is written as an energy")
    problem = read_problem(reading.pop("model"), **reading)
    if problem.convention:
        click.get_current_context().meta[CONVENTION] = problem.convention
    return problem.energy


def _lines(done: "Export") -> Iterator[str]:
    values = {"wcsp": "cost", "lp": "objective", "mps": "objective"}
    value = values.get(done.format, "(-ln of the product)")
    yield (
        f"Wrote {done.path} ({done.format}): {done.variables:,} variables, {done.labels:,} labels, "
        f"{done.edges:,} edges"
    )
    yield f"energy = {done.offset!r} + {done.scale!r} * {value}, to within {done.rounding:.1e}"
    if done.slack is not None:
        yield f"log Z_B <= {done.slack!r} - the least energy"
    if done.ceiling < math.inf:
        yield f"an energy of {done.ceiling!r} or more is forbidden"
