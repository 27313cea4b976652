"""`bethe-opt report`."""

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, show


@click.command()
@click.argument("rows", nargs=-1, required=True)
@option.csv
@option.html
@click.option("--summary", metavar="FILE", help="Write the standings as CSV.")
@click.option("--latex", metavar="FILE", help="Write tables of standings, runs and sizes.")
@click.option("--figures", metavar="FOLDER", help="Write each plot here, as PDF and as SVG.")
@click.option(
    "--policy",
    metavar="FILE.toml",
    help="Fit a backend to each class and size. --backend takes the file.",
)
@option.force
@option.json
def command(rows: tuple[str, ...], as_json: bool, **outputs: str | None) -> Exit:
    """Rank and cross-examine the ROWS files that `compare` wrote."""
    from bethe_opt.comparison.report import report

    show(report(rows, **outputs), as_json)
    return Exit.DONE
