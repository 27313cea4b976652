"""The MODEL argument, and the options that say how to read it."""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import CONVENTION

if TYPE_CHECKING:
    from bethe_opt.model.model import Model


@dataclass(frozen=True)
class ModelSource:
    model: str
    """A path, `-` for standard input, or a generator spec."""
    format: str | None = None
    evidence: str | None = None
    kind: str | None = None
    temperature: float | None = None
    maximise: bool = False

    def load(self, *, stated: bool = False) -> "Model | Any":
        """The model. Its convention is added to the answer, unless it is `stated` there already."""
        from bethe_opt.formats.models import load

        reading = asdict(self)
        model = load(reading.pop("model"), **reading)
        if model.convention and not stated and (context := click.get_current_context(silent=True)):
            context.meta[CONVENTION] = model.convention
        return model

    def pairwise(self, what: str) -> "Model":
        from bethe_opt.factors.graph import pairwise_only

        return pairwise_only(self.load(), what)

    @property
    def paths(self) -> list[str]:
        """The files that are read, which no output may replace."""
        from bethe_opt.formats.specs import files_of

        files = [*files_of(self.model), *filter(None, [self.evidence])]
        return ["/dev/stdin" if file == "-" else str(file) for file in files]


def model_input(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add MODEL and its options to a command, which gets them as one `source: ModelSource`."""
    return click.argument("model")(reading_options(command))


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same, for a command that declares `model` itself."""

    @option.format
    @option.evidence
    @option.kind
    @option.maximise
    @click.option(
        "--temperature",
        type=float,
        help="T of an Ising, QUBO or max-cut file: a state weighs exp(-energy / T). "
        "Max-cut and QUBO edge lists need it; elsewhere it is 1 by default.",
    )
    @functools.wraps(command)
    def with_source(**options: Any) -> Any:
        source = ModelSource(*(options.pop(field.name) for field in fields(ModelSource)))
        status = command(source=source, **options)
        if convention := click.get_current_context().meta.pop(CONVENTION, None):
            click.echo(f"read as  {convention}")
        return status

    return with_source
