"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from bethe_opt.base.sizes import parse_bytes
from bethe_opt.formats.catalogue import FORMATS, KINDS

Command = Callable[..., Any]


def seconds(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _force(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from bethe_opt.base.outputs import forced

        context.find_root().with_resource(forced())


force = click.option(
    "--force",
    is_flag=True,
    expose_value=False,
    callback=_force,
    help="Let an output replace a file of another kind.",
)


def _allow(context: click.Context, _: click.Parameter, names: tuple[str, ...]) -> None:
    if names:
        from bethe_opt.energy.registry import allow as allowed

        context.find_root().with_resource(allowed(*names))


allow = click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    expose_value=False,
    callback=_allow,
    help="Let a policy or sweep file name this module or program; repeat it.",
)
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
eps = click.option(
    "--eps", type=float, default=1e-3, show_default=True, help="The width to reach, in nats."
)
_backend = click.option(
    "--backend",
    default="auto",
    show_default=True,
    help="The discrete solver: NAME, NAME:key=value,..., module:Class or a policy FILE.toml.",
)
mesh = click.option(
    "--mesh",
    metavar="NAME",
    help="chord (the default), grad-simple, grad-minsum, grad-adaptive-simple, "
    "grad-adaptive-minsum, curv-orig or curv-new.",
)
bounds = click.option(
    "--bounds", default="mk", show_default=True, metavar="mk|bbp|none", help="The first box."
)
time_limit = click.option(
    "--time-limit",
    type=seconds,
    default="60",
    show_default=True,
    metavar="SECONDS|none",
    help="Counted without start-up and compilation.",
)
memory_limit = click.option(
    "--memory-limit",
    type=parse_bytes,
    metavar="SIZE",
    help="Such as 500MB or 2GB.  [default: half the free memory]",
)
seed = click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
threads = click.option("--threads", type=click.IntRange(min=1), default=1, show_default=True)


format = click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    metavar="NAME",
    help=f"The input's format, where its suffix does not say: {', '.join(FORMATS)}. "
    "lg is UAI with log entries; pgmpy and pyagrum are UAI as those tools write it.",
)
kind = click.option(
    "--kind",
    type=click.Choice(KINDS, case_sensitive=False),
    help="What an edge list or a matrix states. maxcut: a cut to maximise. qubo: x'Qx on bits, "
    "where a list's pairs count twice. ising: the energy sum h s + sum J s s on spins, with each "
    "line once and `i i h` for fields.",
)
maximise = click.option(
    "--maximise",
    "--maximize",
    "maximise",
    is_flag=True,
    help="The Ising or QUBO objective is to be maximised, not minimised.",
)
evidence = click.option(
    "--evidence", metavar="FILE", help="A UAI evidence file, with variables as MODEL numbers them."
)


csv = click.option("--csv", metavar="FILE", help="Write a line for each run.")
html = click.option("--html", metavar="FILE", help="Write a self-contained page with plots.")


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(options), command)


backend = together(_backend, allow)
limits = together(time_limit, memory_limit, seed)
plan = together(
    eps,
    backend,
    mesh,
    bounds,
    click.option(
        "--presolve/--no-presolve",
        default=True,
        help="Sum out trees and chains, and fix variables whose intervals collapse.",
    ),
    click.option(
        "--persistency/--no-persistency",
        default=True,
        help="Shrink the box by what cuts and backends prove.",
    ),
    click.option("--without", multiple=True, metavar="METHOD", help="Switch off a method."),
    click.option("--published", is_flag=True, help="Weller and Jebara's four steps alone."),
)
"""The options that decide a solve's route."""
