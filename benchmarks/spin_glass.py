"""The picture of the spin-glass tutorial."""

from pathlib import Path
from typing import Any

import click

from benchmarks.common import DOCS, output_option


@click.command("spin-glass")
@output_option
def spin_glass(output: Path) -> None:
    """Run the spin-glass tutorial, and keep its picture."""
    blocks = (DOCS / "tutorials" / "spin-glass.md").read_text("utf-8").split("```python\n")[1:]
    names: dict[str, Any] = {}
    exec("\n".join(block.partition("```")[0] for block in blocks), names)
    names["figure"].savefig(output / "spin-glass.png", dpi=110)
