"""`bethe-opt backends`"""

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import print_json


@click.command()
@option.json
def command(as_json: bool) -> None:
    """List the discrete solvers: what each accepts and proves."""
    from bethe_opt.energy.registry import backends

    found = backends()
    if as_json:
        print_json({"backends": found})
        return
    for info in found:
        click.echo(f"{info.name}  ({'installed' if info.installed else 'not installed'})")
        click.echo(
            f"  accepts  {info.accepts}\n  proves   {info.proves}\n  licence  {info.licence}"
        )
        if info.problem:
            click.echo(f"  problem  {info.problem}")
