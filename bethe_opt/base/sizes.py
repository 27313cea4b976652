"""Sizes in bytes, as people write them."""

import re

from bethe_opt.base.errors import InputError

_PREFIXES = ["", "k", "M", "G", "T", "P"]


def parse_bytes(text: str) -> float:
    """`2GB`, `512 MiB`, `1.5g` or a plain number of bytes."""
    found = re.fullmatch(r"(\d*\.?\d+(?:e\+?\d+)?)\s*([kmgtp]?)(i?)b?", text.strip().lower())
    if not found:
        raise InputError(f"{text!r} is not a size such as 500MB or 2GB")
    number, prefix, binary = found.groups()
    power = [known.lower() for known in _PREFIXES].index(prefix)
    return float(number) * (1024.0 if binary else 1000.0) ** power


def format_bytes(size: float) -> str:
    power = sum(size >= 999.5 * 1000**k for k in range(len(_PREFIXES) - 1))
    return f"{size / 1000**power:.3g} {_PREFIXES[power]}B"
