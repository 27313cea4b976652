"""Options, timing and output that the benchmarks share."""

import csv
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import click

from bethe_opt import Model, Result, Stop, generate, read, solve
from bethe_opt.base.clock import clock

Value = TypeVar("Value")

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
_TURNS, _SECONDS_A_TURN, _ENOUGH_SECONDS = 5, 0.05, 2.0
_TRIAL_SPEED = 50

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=ROOT.parent / "shared" / "data",
    help="The folder of public models.",
)
output_option = click.option(
    "--output",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=DOCS / "figures",
    help="The folder for the picture and its CSV.",
)


@dataclass(frozen=True)
class Run:
    """What the command line tells a section."""

    data: Path
    docs: Path = DOCS
    only: str = ""
    seed: int = 0
    trial: int = 0

    def rows(self, cases: Iterable[Value]) -> Iterator[Value]:
        """The cases to run. A case's name is its text."""
        return itertools.islice((c for c in cases if self.only in str(c)), self.trial or None)

    def start_clock(self) -> None:
        """A trial's clock runs fast, so that every limit comes soon."""
        if self.trial:
            clock.follow(lambda: _TRIAL_SPEED * time.process_time())

    def real(self, seconds: float) -> float:
        """A limit for a program that has its own clock."""
        return seconds / _TRIAL_SPEED if self.trial else seconds

    def alone(self, call: Callable[[], Value]) -> tuple[Value, float]:
        """The call's value from a new process, and that process's peak memory in MB."""
        with ProcessPoolExecutor(1, get_context("spawn"), self.start_clock) as pool:
            return pool.submit(call).result(), pool.submit(_peak_megabytes).result()


def _peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0]) / 1e6


@contextmanager
def stopping_once(condition: Callable[[], bool]) -> Iterator[None]:
    """End a run from outside. Unlike a short time limit, this changes none of its choices."""
    usual = Stop.__call__
    with mock.patch.object(Stop, "__call__", lambda stop: usual(stop) or condition()):
        yield


def timed(call: Callable[[], Value]) -> tuple[Value, float]:
    began = clock.now()
    return call(), clock.now() - began


def drawn(family: str, count: int) -> list[Model]:
    return [generate(f"{family},seed={seed}") for seed in range(count)]


def segmentations(data: Path) -> dict[str, Model]:
    return {path.stem: read(path) for path in sorted(data.glob("binary/Segmentation*.uai"))}


def side_by_side(*runs: Callable[[], float]) -> list[float]:
    """The median seconds of each run. They take turns, so a slow spell of the machine hits all."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(_TURNS):
        for run, seen in zip(runs, times, strict=True):
            until = sum(seen) + _SECONDS_A_TURN
            while sum(seen) < min(until, _ENOUGH_SECONDS):
                seen.append(run())
    return [statistics.median(seen) for seen in times]


def certified(model: Model, **options: Any) -> Result:
    result = solve(model, time_limit=None, **options)
    if result.status != "certified":
        raise click.ClickException(f"a run that is timed must be certified: {result.message}")
    return result


def heading(*cells: str) -> str:
    return row(*cells) + "\n" + row(*["---"] * len(cells))


def row(*cells: object) -> str:
    return "| " + " | ".join(map(_text, cells)) + " |"


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"
    return str(cell)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        rounded = ([f"{x:.8g}" if isinstance(x, float) else x for x in cells] for cells in rows)
        csv.writer(file, lineterminator="\n").writerows([columns, *rounded])
