"""Paths to text and back: formats by suffix, compression and standard input."""

import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike, whole_file
from bethe_opt.model.limits import MAX_TEXT

STANDARD_INPUT = "-"
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}


def name_of(path: PathLike) -> str:
    """What to call a file in a message."""
    if not isinstance(path, str | Path) and not hasattr(path, "__fspath__"):
        raise InputError(f"a file is given by its path, not by a {type(path).__name__}")
    return "standard input" if path == STANDARD_INPUT else _printable(str(Path(path)))


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def suffix_of(path: PathLike) -> str:
    """The suffix that names the format: in lower case, without its dot or any compression."""
    file = Path(path)
    plain = Path(file.stem) if file.suffix.lower() in _COMPRESSED else file
    return plain.suffix.lower().removeprefix(".")


def format_of(
    path: PathLike,
    format: str | None,
    known: Collection[str],
    hint: str = "",
    flag: str = "--format",
) -> str:
    """The format that was asked for, or else the one that the suffix names."""
    name, choices = name_of(path), ", ".join(known)
    if format is not None and str(format).lower() not in known:
        raise InputError(f"{name}: the format must be one of {choices}, not {format!r}")
    if format is None and suffix_of(path) not in known:
        raise InputError(f"{name}: no suffix names the format; give {flag} ({choices}){hint}")
    return suffix_of(path) if format is None else format.lower()


def read_text(path: PathLike) -> str:
    name = name_of(path)
    try:
        if path == STANDARD_INPUT:
            text = _decode(sys.stdin.buffer)
        else:
            with _COMPRESSED.get(Path(path).suffix.lower(), open)(path, "rb") as stream:
                text = _decode(stream)
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from None
    if text is None:
        raise InputError(f"{name}: the text is beyond the limit of {MAX_TEXT:,} characters")
    return text


def _decode(stream: IO[bytes]) -> str | None:
    """The text, or None as soon as it passes the limit."""
    reader = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    blocks, length = [], 0
    try:
        while length <= MAX_TEXT and (block := reader.read(1 << 20)):
            blocks.append(block)
            length += len(block)
    finally:
        reader.detach()  # standard input must stay open
    return "".join(blocks) if length <= MAX_TEXT else None


@contextmanager
def text_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[IO[str]]:
    """A stream to a file that appears whole or not at all, compressed if its suffix says so."""
    if path == STANDARD_INPUT:
        raise InputError("an output needs a file name; '-' stands only for standard input")
    opener = _COMPRESSED.get(Path(path).suffix.lower(), open)
    with whole_file(path, inputs) as draft, opener(draft, "wt", encoding="ascii") as stream:
        yield stream
