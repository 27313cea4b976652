"""The measured blocks of the docs. Each lies between two comments, and the first names its section."""

import re
from pathlib import Path

BLOCK = re.compile(r"<!-- measured: (?P<name>\S+) -->\n(?P<text>.*?)<!-- end -->", re.DOTALL)


def _find(docs: Path, name: str) -> tuple[Path, re.Match[str]]:
    for page in sorted(docs.rglob("*.md")):
        for block in BLOCK.finditer(page.read_text("utf-8")):
            if block["name"] == name:
                return page, block
    raise LookupError(f"no page in {docs} has a block for {name}")


def write(docs: Path, name: str, text: str) -> None:
    page, block = _find(docs, name)
    before, after = block.string[: block.start("text")], block.string[block.end("text") :]
    page.write_text(f"{before}\n{text}\n\n{after}", "utf-8")


def table(docs: Path, name: str) -> list[dict[str, str]]:
    """The rows of a block that has one table, each by its headings."""
    lines = [line for line in _find(docs, name)[1]["text"].splitlines() if line.startswith("|")]
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(headings, cells, strict=True)) for cells in rows]
