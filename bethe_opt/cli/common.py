"""What the commands share: exit statuses, and the printing of an answer.

Command modules import numpy, numba and the solver inside their functions, so that help is instant.
"""

from collections.abc import Callable, Container, Mapping
from enum import IntEnum
from typing import Any

import click

from bethe_opt.base.errors import Interrupted

CONVENTION = "bethe_opt.convention"
"""In click's context: how the input was read, until the answer has said so."""


class Exit(IntEnum):
    DONE = 0
    FAULT = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    INTERRUPTED = 130


def print_json(record: Mapping[str, object]) -> None:
    from bethe_opt.base.records import to_json

    context = click.get_current_context(silent=True)
    if convention := context and context.meta.pop(CONVENTION, None):
        record = {**record, "convention": convention}
    click.echo(to_json(record))


def show(found: Any, as_json: bool) -> None:
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(found)


def run(work: Callable[[], Any], finished: Container[str] = ("certified",)) -> tuple[Any, Exit]:
    """The work's result and the exit status. After Ctrl-C, the result is what had been found."""
    try:
        found = work()
    except Interrupted as interruption:
        return interruption.result, Exit.INTERRUPTED
    return found, Exit.DONE if found.status in finished else Exit.UNFINISHED
