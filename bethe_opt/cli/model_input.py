"""The MODEL argument, and the options that say how to read it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bethe_opt.model.model import Model

format_option = click.option(
    "--format",
    type=click.Choice(["uai", "lg", "fg", "wcsp", "edges"], case_sensitive=False),
    help="The input's format, where its suffix does not say; lg is UAI with log entries.",
)
kind_option = click.option(
    "--kind",
    type=click.Choice(["maxcut", "qubo"], case_sensitive=False),
    help="Read the input as an edge list of this problem.",
)


@dataclass(frozen=True)
class ModelSource:
    model: str
    """A path, `-` for standard input, or a generator spec."""
    format: str | None = None
    evidence: str | None = None
    kind: str | None = None
    temperature: float | None = None

    def load(self) -> "Model":
        from bethe_opt.formats.models import load

        return load(
            self.model,
            format=self.format,
            evidence=self.evidence,
            kind=self.kind,
            temperature=self.temperature,
        )

    @property
    def paths(self) -> list[str]:
        """The files that are read, which no output may replace."""
        from bethe_opt.formats.specs import files_of

        files = [*files_of(self.model), *filter(None, [self.evidence])]
        return ["/dev/stdin" if file == "-" else str(file) for file in files]


def model_input(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add MODEL and its options to a command, which gets them as one `source: ModelSource`."""

    @click.argument("model")
    @format_option
    @click.option("--evidence", metavar="FILE", help="A UAI evidence file to condition on.")
    @kind_option
    @click.option("--temperature", type=float, help="T of an edge list: weight = exp(-energy / T).")
    @functools.wraps(command)
    def with_source(**options: Any) -> Any:
        given = [options.pop(key) for key in ("model", "format", "evidence", "kind", "temperature")]
        return command(source=ModelSource(*given), **options)

    return with_source
