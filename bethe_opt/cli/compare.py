"""`bethe-opt compare`."""

from typing import Any

import click
from click.core import ParameterSource

from bethe_opt.base.errors import InputError, Interrupted
from bethe_opt.base.sizes import parse_bytes
from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, show


@click.command()
@click.argument("instances", nargs=-1)
@click.option("--config", metavar="FILE", help="A TOML file of sweeps; options replace its keys.")
@click.option("--suite", is_flag=True, help="Run the built-in suite, which takes a few minutes.")
@click.option(
    "--mode",
    type=click.Choice(["certify", "energy"]),
    help="Whole certifications (the default), or single energies that all backends get unchanged.",
)
@click.option(
    "--backend",
    "backends",
    multiple=True,
    metavar="NAME",
    help="As for solve, or a policy file; repeat it.  [default: auto and all that are installed]",
)
@click.option("--mesh", "meshes", multiple=True, metavar="NAME", help="As for solve; repeat it.")
@click.option(
    "--eps", multiple=True, type=float, help="Repeat it.  [default: 0.001; for energies 0.1]"
)
@click.option("--seed", "seeds", multiple=True, type=int, help="The solvers' seed; repeat it.")
@option.bounds
@click.option("--presolve/--no-presolve", default=True, help="As for solve.")
@click.option("--persistency/--no-persistency", default=True, help="As for solve.")
@click.option("--published", is_flag=True, help="As for solve.")
@click.option("--gap", type=float, help="The gap to close on a single energy.  [default: 1e-6]")
@option.time_limit
@click.option("--cpu-time", is_flag=True, help="Limit and rank by CPU time, as on a busy machine.")
@click.option(
    "--memory-limit", type=parse_bytes, metavar="SIZE", help="For each run.  [default: 4GB]"
)
@option.threads
@option.format
@option.kind
@option.maximise
@click.option("--temperature", type=float, help="Makes models of edge lists, as for solve.")
@click.option("--name", help="The sweep's title in reports.")
@click.option(
    "-o",
    "--output",
    default="compare.jsonl",
    show_default=True,
    metavar="FILE",
    help="Rows are added here as they finish. The same command resumes from it.",
)
@click.option(
    "--rerun/--no-rerun",
    default=None,
    help="Repeat all, or none, of the runs in the output.  "
    "[default: those that crashed or that other code made]",
)
@option.csv
@option.html
@click.option("--jobs", type=click.IntRange(min=1), help="Runs at a time.  [default: 1]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@option.allow
@option.force
@option.json
def command(instances: tuple[str, ...], output: str, as_json: bool, **options: Any) -> Exit:
    """Compare backends, each run in a process of its own.

    INSTANCES are files, folders, or families such as complete:n=6,8,10,seed=0..4. One that ends
    in .toml stands for --config. The exit status is 1 if a false claim was found.
    """
    from bethe_opt.comparison.compare import compare

    source = click.get_current_context().get_parameter_source
    given = {name: v for name, v in options.items() if source(name) != ParameterSource.DEFAULT}
    for config in (name for name in instances if name.lower().endswith(".toml")):
        if "config" in given:
            raise InputError("give one TOML file; it may hold several [[sweep]] tables")
        given["config"] = config
    sources = [name for name in instances if name != given.get("config")]
    try:
        result = compare(sources or None, output=output, progress=True, **given)
    except Interrupted as interruption:
        show(interruption.result, as_json)
        click.echo(f"Interrupted. The same command resumes from {output}.", err=True)
        return Exit.INTERRUPTED
    show(result, as_json)
    return Exit.FAULT if result.false_claims else Exit.DONE
