"""The file: a numpy archive of one JSON text and four pools of numbers, into which the text points.

docs/reference/certificate-format.md specifies it.
"""

import json
import zipfile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from bethe_opt.base.errors import InputError

Fields = dict[str, Any]

_HEADER = {"format": "bethe-opt certificate", "version": 3}


class Unwritten(InputError):
    """The certificate could not be written. The solve's `result` is not lost."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


def pack(fields: Fields, file: IO[bytes]) -> None:
    """Arrays go to the file one by one, so the pools are never held in memory."""
    pools: dict[str, list[NDArray[Any]]] = {"f8": [], "f4": [], "i8": [], "i4": []}
    sizes = dict.fromkeys(pools, 0)

    def place(array: NDArray[Any]) -> list[Any]:
        if array.dtype.kind == "f":
            pool = f"f{array.itemsize}"
        else:
            pool = "i4" if array.max(initial=0) < 2**31 else "i8"
        pools[pool].append(array)
        sizes[pool] += array.size
        return [pool, sizes[pool] - array.size, array.shape]

    text = json.dumps(_HEADER | fields, default=place, allow_nan=False, separators=(",", ":"))
    members = {"proof": ("|u1", [np.frombuffer(text.encode(), np.uint8)])}
    members |= {pool: (f"<{pool}", arrays) for pool, arrays in pools.items()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, (kind, arrays) in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                shape = (sum(array.size for array in arrays),)
                header = {"descr": kind, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for array in arrays:
                    member.write(np.ascontiguousarray(array, kind).reshape(-1).view(np.uint8).data)


def size_of(fields: Fields) -> int:
    """The bytes in the arrays."""
    return sum(
        size_of(value) if isinstance(value, dict) else getattr(value, "nbytes", 0)
        for value in fields.values()
    )
