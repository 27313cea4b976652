"""`bethe-opt mesh`."""

from dataclasses import asdict
from typing import Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import print_json
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@option.mesh
@option.eps
@option.bounds
@option.backend
@option.json
def command(source: ModelSource, mesh: str | None, as_json: bool, **options: Any) -> None:
    """Give the size of a mesh that is sufficient for eps, without building it."""
    from bethe_opt.base.sizes import format_bytes
    from bethe_opt.search.build import mesh_size

    size = mesh_size(source.pairwise("a mesh"), mesh=mesh or "chord", **options)
    if as_json:
        print_json(asdict(size))
        return
    click.echo(
        f"mesh     {size.mesh} at eps = {size.eps:g}, laid in one go\n"
        f"points   N = {size.mesh_points:,}\n"
        f"tables   {size.table_entries:.3g} entries\n"
        f"memory   {format_bytes(size.memory_bytes)} to solve with {size.backend}"
    )
