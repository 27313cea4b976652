"""A bar on standard error that shows an interval closing."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bethe_opt.search.interval import interval_text
from bethe_opt.search.journal import Event

Callback = Callable[[Event], object] | None


@contextmanager
def progress_bar(wanted: bool, subject: str, eps: float, callback: Callback) -> Iterator[Callback]:
    """Yield a callback that moves the bar, by the log of the width, and then calls the given one."""
    if not wanted:
        yield callback
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    def show(event: Event) -> None:
        if math.isfinite(width := event.upper - event.lower):
            left = math.log(max(width, eps)) - math.log(eps)
            total = progress.tasks[0].total or left
            ends = interval_text(event.lower, event.upper, eps)
            text = f"{subject} in {ends}, width {width:.2g} ({event.step})"
            progress.update(task, description=text, total=total, completed=total - left)
        if callback:
            callback(event)

    # A notebook redraws a line as a terminal does, and so needs no widgets.
    console = Console(stderr=True, force_terminal=True, force_jupyter=False)
    columns = BarColumn(12), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("starting", total=None)
        yield show
