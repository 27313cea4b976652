"""Paths to text and back: formats by suffix, compression and standard input."""

import io
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from bethe_opt.base.errors import NOT_UTF8, InputError
from bethe_opt.base.outputs import COMPRESSORS
from bethe_opt.base.records import PathLike, read_at_most, read_stored
from bethe_opt.model.limits import MAX_TEXT

STANDARD_INPUT = "-"
UNDECODED = "\ufffd"


def name_of(path: PathLike) -> str:
    """What to call a file in a message."""
    if not isinstance(path, str | Path) and not hasattr(path, "__fspath__"):
        raise InputError(f"a file is given by its path, not by a {type(path).__name__}")
    name = "standard input" if path == STANDARD_INPUT else str(Path(path))
    return name if name.isprintable() else repr(name)


def suffix_of(path: PathLike) -> str:
    """The suffix that names the format: in lower case, without its dot or any compression."""
    file = Path(path)
    plain = Path(file.stem) if file.suffix.lower() in COMPRESSORS else file
    return plain.suffix.lower().removeprefix(".")


def format_of(
    path: PathLike,
    format: str | None,
    known: Collection[str],
    flag: str = "--format",
) -> str:
    """The format that was asked for, or else the one that the suffix names."""
    name, choices = name_of(path), ", ".join(known)
    if format is not None and str(format).lower() not in known:
        raise InputError(f"{name}: the format must be one of {choices}, not {format!r}")
    if format is None and suffix_of(path) not in known:
        raise InputError(f"{name}: no suffix names the format; give {flag} ({choices})")
    return suffix_of(path) if format is None else format.lower()


def read_bytes(path: PathLike) -> bytes:
    """A file's contents, decompressed if they are compressed."""
    name = name_of(path)
    if path == STANDARD_INPUT:
        return read_at_most(sys.stdin.buffer, MAX_TEXT, name)
    return read_stored(path, MAX_TEXT)


def read_text(path: PathLike) -> str:
    """Bytes that are not UTF-8 do no harm in a comment, so they are a fault only where they matter."""
    text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig", "replace").read()
    if "\0" in text.rstrip("\0"):
        cause = "a binary or compressed file needs its suffix or --format"
        raise fault_in(name_of(path), text, text.index("\0"), f"{NOT_UTF8} ({cause})")
    return text


def fault_in(name: str, text: str, character: int, cause: str) -> InputError:
    """An error that names the line, and the encoding if that line did not decode."""
    begin, line = text.rfind("\n", 0, character) + 1, text.count("\n", 0, character) + 1
    if UNDECODED in text[begin : character + 200].partition("\n")[0] and NOT_UTF8 not in cause:
        cause = f"{NOT_UTF8} ({cause})"
    return InputError(f"{name}, line {line}: {cause}")


@contextmanager
def read_by_library(name: str, failure: str) -> Iterator[None]:
    """numpy, scipy, dimod and pgmpy have no error of their own for a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{name}: {failure}: {ascii(str(error))[1:-1]:.200}") from None
