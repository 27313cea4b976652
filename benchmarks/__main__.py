"""Each section measures one table of the docs. The other commands draw the docs' pictures."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import click

from benchmarks import certificates, errors, meshes, missed_optimum, pages, persistency, spin_glass
from benchmarks.common import DOCS, Run, data_option
from benchmarks.sections import SECTIONS

_OPTIONS = [
    data_option,
    click.option("--write", is_flag=True, help="Put the table in the docs."),
    click.option(
        "--docs",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        default=DOCS,
        help="A copy of the docs to use instead.",
    ),
    click.option("--only", default="", help="Only the rows whose names hold this text."),
    click.option("--seed", default=0, help="Of the atlas's models."),
    click.option("--trial", default=0, help="Test the code: so many rows, with tiny limits."),
]


@click.group()
def main() -> None:
    """Run one benchmark at a time, on an idle machine."""


def _with_options(function: Any) -> Any:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def _checked(write: bool, run: Run) -> Run:
    if write and run.docs.resolve() == DOCS and (run.only or run.seed or run.trial):
        raise click.UsageError("only a whole run may write to the docs; name a copy with --docs")
    return run


def _add_section(name: str) -> None:
    @main.command(name, help=f"About {SECTIONS[name].minutes:g} min.")
    @_with_options
    def section(write: bool, **options: Any) -> None:
        run, lines = _checked(write, Run(**options)), list[str]()
        run.start_clock()
        for line in SECTIONS[name].lines(run):
            click.echo(line)
            lines.append(line)
        if write:
            pages.write(run.docs, name, "\n".join(lines))


@main.command("all")
@_with_options
@click.argument("names", nargs=-1, type=click.Choice(list(SECTIONS)), metavar="[SECTION]...")
def every_section(names: tuple[str, ...], write: bool, **options: Any) -> None:
    """Every section, or those named, each in its own process. One that fails changes no page."""
    _checked(write, Run(**options))
    flags = [f"--{key}={value}" for key, value in options.items()] + ["--write"] * write
    failed, began = [], time.monotonic()
    for name in names or SECTIONS:
        click.echo(f"\n## {name}, from minute {(time.monotonic() - began) / 60:.1f}\n")
        patience = 60 * (2 * SECTIONS[name].minutes + 4)  # with time to compile
        try:
            command = [sys.executable, "-m", "benchmarks", name, *flags]
            subprocess.run(command, check=True, timeout=patience)
        except subprocess.SubprocessError as error:
            click.echo(error, err=True)
            failed.append(name)
    click.echo(f"\nIt took {(time.monotonic() - began) / 60:.1f} minutes.")
    if failed:
        raise click.ClickException(f"these sections failed: {' '.join(failed)}")


if __name__ == "__main__":
    for name in SECTIONS:
        _add_section(name)
    for command in (
        certificates.certificate_trials,
        errors.errors,
        meshes.meshes,
        missed_optimum.missed_optimum,
        persistency.persistency,
        spin_glass.spin_glass,
    ):
        main.add_command(command)
    main()
