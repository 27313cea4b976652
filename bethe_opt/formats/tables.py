"""Tables as spreadsheets, pandas, R and numpy save them."""

import csv
import io
import itertools
import math
import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bethe_opt.base.arrays import Bools, Floats, Ints
from bethe_opt.base.errors import NOT_UTF8, InputError
from bethe_opt.formats.files import UNDECODED, fault_in
from bethe_opt.formats.words import number

_COMMENT = re.compile(r"(?:^ *#(?!N/A|[A-Z/0]+[!?])| #(?!\d)).*|\Asep=.$", re.MULTILINE)
"""A spreadsheet's #N/A or #REF! is a cell, and so is `Node #1`."""
_NO_NAME = re.compile(r"|nan|#.*|\W?[\d.,][-+\d.,' %e]*", re.IGNORECASE)
_COMMA = r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?"
_NOT_SEPARATING = re.compile(rf'"[^"]*"|(?<= ){_COMMA}(?!\S)|^{_COMMA}(?= )')
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    cells: NDArray[Any]
    """Text, without space around it."""
    values: Floats
    """NaN where a cell is no number."""
    words: Bools
    """Which cells are names, and not numbers, misspelt ones or the lack of one."""
    lines: Ints
    """Each cell's line in the file."""

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, key: Any) -> Self:
        parts = self.cells, self.values, self.words, self.lines
        return type(self)(self.name, *(part[key] for part in parts))

    @property
    def filled(self) -> Bools:
        filled: Bools = self.cells != ""
        return filled

    @property
    def wholes(self) -> Bools:
        """Which cells are numbers that a vertex could have."""
        wholes: Bools = (self.values >= 0) & (self.values == np.floor(self.values))
        return wholes

    def transposed(self) -> Self:
        return type(self)(self.name, self.cells.T, self.values.T, self.words.T, self.lines.T)

    def trimmed(self) -> Self:
        """Without empty rows and columns, or titles: first rows that are one word and no header."""
        table = self[self.filled.any(axis=1)]
        counts = table.filled.sum(axis=1)
        title = (counts == 1) & table.words[:, table.filled.any(axis=0).argmax()]
        begin = int(title.argmin())
        table = table[max(0, begin - int(counts[begin:].max() == 1)) :]
        return table[:, table.filled.any(axis=0)]

    def cornered(self) -> Self:
        """With the corner that R leaves out of a header, if the header is one cell short."""
        if len(self) < 2 or self.filled[0, -1] or not self.words[0, :-1].all():
            return self
        rows = np.arange(len(self))[:, None]
        return self[rows, np.arange(self.cells.shape[1]) - (rows == 0)]

    def zeroed(self, blanks: Bools) -> Self:
        return replace(self, values=np.where(blanks, 0.0, self.values))

    def numbers(self, what: str) -> Floats:
        self.refuse(~np.isfinite(self.values), f"expected {what}, found {{}}")
        return self.values

    def refuse(self, faulty: Bools, cause: str) -> None:
        """Raise at the first faulty cell, if any; it is quoted for the `{}` in `cause`."""
        if faulty.any():
            cell, line = self.cells[faulty][0], self.lines[faulty][0]
            cause = cause.replace("{}", f"{cell!r:.40}" if cell else "an empty cell")
            if re.fullmatch(r"[-+]?\d+(?:[., ']\d{3})+(?:[.,]\d+)?", cell):
                cause += "; write decimal points, and no marks for thousands"
            raise InputError(f"{self.name}, line {line}: {cause}")


def read_table(name: str, text: str) -> Table:
    """Every line that is not blank or a comment. Short ones are filled up with empty cells."""
    text = _COMMENT.sub("", unicodedata.normalize("NFC", text))
    text = text.replace("\xa0", " ").replace("\u2212", "-").replace(",\t", ", ")
    if UNDECODED in text:
        raise fault_in(name, text, text.index(UNDECODED), NOT_UTF8)
    rows = {k: row for k, line in enumerate(text.split("\n"), 1) if (row := line.strip(" "))}
    separator = _separator(list(rows.values())[-20:])
    width = 1 + max((row.count(separator) for row in rows.values()), default=0)
    if not re.search(r"\w", text) or width * len(rows) > 10 * len(text) + 10**6:
        raise InputError(f"{name}, line 1: the file has no entries, or its rows are far from equal")
    try:
        stream = io.StringIO("\n".join(rows.values()))
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
        grid = np.array(list(itertools.zip_longest(*reader, fillvalue="")), object).T
    except csv.Error as error:
        raise InputError(f"{name}: this table cannot be read; check its quotes ({error})") from None
    distinct: dict[str, int] = {}
    codes = np.reshape([distinct.setdefault(cell, len(distinct)) for cell in grid.flat], grid.shape)
    cells = [" ".join(cell.split()) for cell in distinct]
    values = _values(cells)
    words = np.isnan(values)
    words[words] = [not _NO_NAME.fullmatch(cells[k]) for k in np.flatnonzero(words)]
    lines = np.broadcast_to(np.array(list(rows))[: len(grid), None], grid.shape)
    return Table(name, np.array(cells, object)[codes], values[codes], words[codes], lines)


def _separator(rows: list[str]) -> str:
    """The mark that most rows have, or else spaces. pandas would look only at a title."""
    rows = [_NOT_SEPARATING.sub("_", row).strip() for row in rows]
    common = (mark for mark in "\t;|, " if 2 * sum(mark in row for row in rows) > len(rows))
    return next(common, next((mark for mark in "\t;," if mark in "".join(rows[-1:])), "\t"))


def _values(cells: list[str]) -> Floats:
    """A comma is decimal if some comma cannot mark thousands; and then 1.250 is no number."""
    if any("," in c and re.fullmatch(_COMMA, c) and not _THOUSANDS.fullmatch(c) for c in cells):
        cells = ["" if "." in c and _THOUSANDS.fullmatch(c) else c.replace(",", ".") for c in cells]
    return np.array([math.nan if "_" in cell else number(cell) for cell in cells])
