"""Reading a certificate, whose every field is checked for type, shape and range as it is used."""

import json
import math
import os
import zipfile
from typing import Any

import numpy as np

from bethe_opt_check.interval import Array
from bethe_opt_check.work import TooMuchWork, spend

FORMAT = "bethe-opt certificate"
MOST_BYTES, MOST_TEXT = 4_000_000_000, 200_000_000
"""Of all the arrays once unpacked, and of the proof's text."""
LARGEST = 1e40
_MEMBERS = {"proof": "|u1", "f8": "<f8", "f4": "<f4", "i8": "<i8", "i4": "<i4"}


class NotACertificate(Exception):
    """The file cannot be read as a certificate, so it is neither verified nor rejected."""


class Rejected(Exception):
    """Something that the certificate states does not follow."""


def require(condition: Any, reason: str) -> None:
    """A NaN makes any comparison false, so conditions say what must hold and never what must not."""
    if not np.all(condition):
        raise Rejected(reason)


class Record:
    """An object of the proof's text. Its arrays are [pool, offset, shape]."""

    def __init__(self, fields: Any, pools: dict[str, Array]) -> None:
        require(isinstance(fields, dict), "it is not an object")
        self._fields, self._pools = fields, pools

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def field(self, name: str, *types: type) -> Any:
        require(type(self._fields.get(name)) in types, f"'{name}' is missing or of the wrong type")
        return self._fields[name]

    def record(self, name: str) -> "Record":
        return Record(self.field(name, dict), self._pools)

    def records(self, name: str) -> list["Record"]:
        return [Record(fields, self._pools) for fields in self.field(name, list)]

    def number(self, name: str) -> float:
        require(abs(self.field(name, int, float)) <= LARGEST, f"'{name}' is not finite")
        return float(self._fields[name])

    def floats(self, name: str, *shape: int | None, zeros: bool = False) -> Array:
        """None stands for any length. With `zeros`, minus infinity is allowed."""
        values = self._array(name, "f", shape).astype(np.float64, copy=False)
        require((abs(values) <= LARGEST) | (zeros & (values == -np.inf)), f"'{name}' is not finite")
        return values

    def ints(self, name: str, *shape: int | None, below: int, least: int = 0) -> Array:
        values = self._array(name, "i", shape).astype(np.int64, copy=False)
        require((least <= values) & (values < below), f"'{name}' is out of range")
        return values

    def _array(self, name: str, kind: str, wanted: tuple[int | None, ...]) -> Array:
        match self.field(name, list):
            case [str(pool), int(offset), list(shape)] if (
                pool in (f"{kind}4", f"{kind}8")
                and len(shape) == len(wanted)
                and all(type(size) is int and 0 <= size < 2**32 for size in shape)
                and all(want in (None, size) for want, size in zip(wanted, shape, strict=True))
                and 0 <= offset <= len(self._pools[pool]) - math.prod(shape)
            ):
                spend(math.prod(shape) / 8)  # steps may all cite one array
                return self._pools[pool][offset : offset + math.prod(shape)].reshape(shape)
        raise Rejected(f"'{name}' has the wrong type or shape, or lies outside its pool")


def read(path: str | os.PathLike[str]) -> Record:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {name: archive.getinfo(f"{name}.npy").file_size for name in _MEMBERS}
            if sum(sizes.values()) > MOST_BYTES or sizes["proof"] > MOST_TEXT:
                raise NotACertificate(
                    f"it unpacks to more than the limit of {MOST_BYTES:,} bytes, "
                    f"or of {MOST_TEXT:,} for its text"
                )
            spend(sizes["proof"] + sum(sizes.values()) / 32)
            pools = {name: _member(archive, name, sizes[name]) for name in _MEMBERS}
        fields = json.loads(pools["proof"].tobytes())
    except OSError as error:
        raise NotACertificate(error.strerror or "it is damaged") from None
    except (NotACertificate, TooMuchWork, MemoryError):
        raise
    except Exception:  # zipfile, zlib, numpy and json each have their own kinds.
        raise NotACertificate("it is another kind of file, or it is damaged") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise NotACertificate("it is another kind of file")
    if fields.get("version") not in (3, 2 if "graph" in fields else 1):
        raise NotACertificate(
            "this checker reads only version 3 of the format, 1 for a model and 2 for a factor graph"
        )
    return Record(fields, pools)


def _member(archive: zipfile.ZipFile, name: str, size: int) -> Array:
    """The header is compared with the member's size, so that it cannot ask for more memory."""
    if archive.getinfo(f"{name}.npy").compress_type not in (0, zipfile.ZIP_DEFLATED):
        raise ValueError(name)
    with archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.str != _MEMBERS[name] or shape != ((size - file.tell()) / dtype.itemsize,):
            raise ValueError(name)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
