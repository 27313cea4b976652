"""`bethe-opt export`."""

import dataclasses

import click

from bethe_opt.cli.common import (
    bounds_option,
    eps_option,
    json_option,
    memory_limit_option,
    mesh_option,
    print_json,
)
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
@click.option(
    "--to",
    type=click.Choice(["uai", "lg", "wcsp", "lp", "mps"], case_sensitive=False),
    help="The output's format, where its suffix does not say.",
)
@mesh_option
@eps_option
@bounds_option
@memory_limit_option
@json_option
def command(
    source: ModelSource,
    output: str,
    to: str | None,
    mesh: str | None,
    eps: float,
    bounds: str,
    memory_limit: float | None,
    as_json: bool,
) -> None:
    """Write a model's mesh energy for another solver.

    The file is UAI, LG, WCSP, LP or MPS. The offset and the scale that are printed turn the value
    that a solver reports into the energy.
    """
    from bethe_opt.formats.exports import export, exported_format

    to = exported_format(output, to, source.paths, "--to")
    mesh = mesh or "chord"
    done = export(
        source.load(),
        output,
        format=to,
        mesh=mesh,
        eps=eps,
        bounds=bounds,
        memory_limit=memory_limit,
    )
    if as_json:
        print_json({**dataclasses.asdict(done), "mesh": mesh, "eps": eps})
        return
    value = {"wcsp": "cost", "lp": "objective", "mps": "objective"}.get(to, "(-ln of the product)")
    click.echo(
        f"Wrote {output} ({to}): {done.variables:,} variables, {done.labels:,} labels, "
        f"{done.edges:,} edges\n"
        f"energy = {done.offset!r} + {done.scale!r} * {value}, to within {done.rounding:.1e}\n"
        f"log Z_B <= {done.slack!r} - the least energy"
    )
