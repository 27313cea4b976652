"""Options, timing and output that the benchmarks share."""

import csv
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from bethe_opt import Model, Result, generate, read, solve

_ROOT = Path(__file__).parents[1]
_REPEAT_FOR = 1.5

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=_ROOT.parent / "shared" / "data",
    help="The public models: UAI competition files in binary/, bus graphs in topologies/.",
)
output_option = click.option(
    "--output",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=_ROOT / "docs" / "figures",
    help="The folder for the picture and its CSV.",
)


def drawn(family: str, count: int) -> list[Model]:
    return [generate(f"{family},seed={seed}") for seed in range(count)]


def segmentations(data: Path) -> dict[str, Model]:
    return {path.stem: read(path) for path in sorted(data.glob("binary/Segmentation*.uai"))}


def least_seconds(run: Callable[[], float]) -> float:
    """The best of up to 20 runs, or of as many as it takes to fill a moment. One long run stands."""
    times = [run()]
    while len(times) < 20 and sum(times) < (_REPEAT_FOR if times[1:] else 3 * _REPEAT_FOR):
        times.append(run())
    return min(times)


def certified(model: Model, **options: Any) -> Result:
    result = solve(model, time_limit=None, **options)
    if result.status != "certified":
        raise click.ClickException(f"a run that is timed must be certified: {result.message}")
    return result


def solving(models: Iterable[Model], **options: Any) -> float:
    """The total time to certify them."""
    return math.fsum(least_seconds(lambda m=m: certified(m, **options).seconds) for m in models)  # type: ignore[misc]


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    click.echo("| " + " | ".join(map(_text, cells)) + " |")


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"
    return str(cell)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        rounded = ([f"{x:.8g}" if isinstance(x, float) else x for x in cells] for cells in rows)
        csv.writer(file, lineterminator="\n").writerows([columns, *rounded])
