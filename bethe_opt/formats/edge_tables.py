"""A table of edges, turned into plain lines `i j w`: columns go by their names, words by numbers."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from bethe_opt.formats.tables import Table

_ENDS = [
    re.compile(pair.replace("*", r"(?:node|vertex|spin|site|qubit|var|variable|end|id|name)*"))
    for pair in (
        "*(?:source|src|from|start|origin)* *(?:target|tgt|dst|dest|destination|to|end)*",
        "*i* *j*",
        "*u* *v*",
        "*(?:tail|head)* *(?:head|tail)*",
        "row* col(?:umn)?*",
        "[nvs]?(?=[a-z]{3})*[1a] [nvs]?*[2b]",
    )
]
"""The titles of the two columns of vertices."""
_WEIGHTS = [
    re.compile(r"(?:edge)?(?:weight|coupling)s?|[wjq](?:ij)?"),
    re.compile(r"val(?:ue)?|bias|coef(?:f|ficient)?|strength|interaction|sign|cost|data"),
]
"""The second kind counts only where there is none of the first."""
_NO_WEIGHT = re.compile(r"|(?:edge)?(?:id|index|key|label|name|type|no)?|unnamed\d*")
_FIELD = re.compile(r"h[ij]?|theta|field")
_MISSING = {"na", "n/a", "null", "none", "-", "?"}
_CLEAN = re.compile(
    r'"?(\w+)"?([,;\t ])"?(\w+)"?\2"?(\w+)"?(?:\n[0-9]++\2[0-9]++\2[-+.0-9eE]++){5,}+\n*'
)
"""Three titles over lines `i j w`, and too many of those for a matrix."""
_HEAD_IT = "head the columns source, target and weight"


class EdgeLines(NamedTuple):
    text: str
    """Each edge is on the line that it had."""
    titled: bool = False
    names: list[str] | None = None


def header_of(table: Table) -> int | None:
    """The row that names the columns of vertices. Rows above it are titles, so they are shorter."""
    counts = table[:10].filled.sum(axis=1)
    for k, row in enumerate(table.cells[:10].tolist()):
        ends = ends_of(row)
        if ends and np.isnan(table.values[k]).all() and (counts[:k] < counts[k]).all():
            return k if set(table.cells[k, ends]).isdisjoint(table.cells[k + 1 :].flat) else None
    return None


def ends_of(titles: list[str]) -> list[int] | None:
    """The columns of vertices. Of `j` and `J`, the vertex is the one that is written as `i` is."""
    plain = list(enumerate(map(_plain, titles[:50])))
    for ends in _ENDS:
        if found := [
            [a, b] for a, x in plain for b, y in plain if x != y and ends.fullmatch(f"{x} {y}")
        ]:
            return min(
                found,
                key=lambda at: (
                    titles[at[0]].isupper() != titles[at[1]].isupper(),
                    at[1] != at[0] + 1,
                ),
            )
    return None


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w) *[(\[].*", "", title)).lower()


def clean_edge_lines(text: str) -> EdgeLines | None:
    """What `edge_lines` would give, if the text needs no splitting into cells, which is slow."""
    if not (found := _CLEAN.fullmatch(text)) or ends_of([*found.group(1, 3, 4)]) != [0, 1]:
        return None
    if not _WEIGHTS[0].fullmatch(_plain(found[4])):
        return None
    return EdgeLines(text[text.index("\n") :].replace(found[2], " "), titled=True)


def edge_lines(whole: Table) -> EdgeLines:
    table = whole.trimmed()
    head = header_of(table)
    if head is None and _has_titles(table):
        head = 0
    if head is not None:
        table = table[head:]
        table = table[:, table.filled.any(axis=0)]
        table = table[1:, _columns(table[0], table[1:])]
    elif table.cells.shape[1] not in (2, 3):
        hint = f"{_HEAD_IT}, or for a matrix give --format csv"
        row = table[int(table.filled.sum(axis=1).argmax())]
        row.refuse(row.filled, f"expected a line of the form `i j w`; {hint}")
    elif table.cells[0].tolist() == ["0", "1", "2"]:
        table.refuse(table.filled, f"0, 1, 2 may be an edge or pandas's header; {_HEAD_IT}")

    counts = head is None and table.filled[0].sum() == 2 and not table.words[0].any()
    table[int(counts) :, 2:].numbers("a weight")
    ends, values, names = table[:, :2], table.values.copy(), None
    if ends.words.any() and not (counts and table.cells.shape[1] == 3):
        if head is None:
            _check_untitled(whole, table)
        values[:, :2], names = _numbered(ends)
    else:
        ends.numbers("a vertex")
    form, gaps = " %r" * values.shape[1], np.diff(table.lines[:, 0], prepend=1).tolist()
    text = "".join(["\n" * gap + form for gap in gaps]) % tuple(values.ravel().tolist())
    # Errors quote the numbers, so whole ones are written as such.
    text = text.replace(" nan", "").replace(".0 ", " ").replace(".0\n", "\n")
    return EdgeLines(text, head is not None or names is not None, names)


def _has_titles(table: Table) -> bool:
    """Words over numbers."""
    over = table.words[0] & ~table.words[1:].any(axis=0)
    return len(table) > 1 and bool(over[2:].any() or over[:2].all())


def _columns(header: Table, body: Table) -> list[int]:
    """The two columns of vertices, and that of the weights if there is one."""
    titles = header.cells.tolist()
    plain, at = list(map(_plain, titles)), np.arange(len(titles))
    numeric = (body.filled & ~body.words).any(axis=0)
    header.refuse(~header.filled & numeric & (at > 0), f"a column has no title; {_HEAD_IT}")
    ends = ends_of(titles) or []
    rest = [k for k in range(len(titles)) if k not in ends and not _NO_WEIGHT.fullmatch(plain[k])]
    fields = [k for k in rest if _FIELD.fullmatch(plain[k])]
    header.refuse(np.isin(at, fields), "fields are not read from {}; give them as lines `i i h`")
    named = ([k for k in rest if kind.fullmatch(plain[k])] for kind in _WEIGHTS)
    weights = next(filter(None, named), [])
    header.refuse(
        np.isin(at, weights[1:]), "{} is a second column of weights; remove or rename one"
    )
    rest = [k for k in rest if k not in weights]
    if not ends:
        if len(rest) == 3 and not weights and not body[:, rest[2]].wholes.all():
            return rest  # the last cannot be vertices
        header.refuse(
            header.filled & (len(rest) != 2), f"the columns' meaning is unclear; {_HEAD_IT}"
        )
        return rest + weights
    fractions = (np.isfinite(body.values) & ~body.wholes).any(axis=0) & ~np.isin(at, ends)
    unclear = ((np.isin(at, rest) & numeric) | fractions) & (not weights)
    header.refuse(unclear, "{} may or may not be the weights; head it weight, or remove it")
    return ends + weights


def _check_untitled(whole: Table, table: Table) -> None:
    """Where vertices are words, a title or a header looks much like an edge."""
    above = whole.filled & (whole.lines < table.lines[0, 0])
    whole.refuse(above, f"{{}} may be a title or a vertex; remove it, or {_HEAD_IT}")
    if table.cells.shape[1] == 2 and len(table) > 1:
        alone = set(table.cells[0]).isdisjoint(table.cells[1:].flat)
        table.refuse(table.words & alone, f"this may be an edge or a header; {_HEAD_IT}")
        numbers = ~table.words & ~table.words.any(axis=0)
        table.refuse(numbers, f"{{}} may be a vertex or a weight; {_HEAD_IT}")


def _numbered(ends: Table) -> tuple[list[list[int]], list[str]]:
    """The vertices' numbers, in the order in which they first occur, and their names."""
    ends.refuse(~ends.words & ~ends.wholes, "expected a vertex, found {}")
    spelt = ends.cells[ends.words]
    if not ends.words.all() and (len(spelt) == 1 or {word.lower() for word in spelt} <= _MISSING):
        ends.refuse(ends.words, "expected a vertex, found {}; the others are numbers")
    index = {name: k for k, name in enumerate(dict.fromkeys(ends.cells.flat))}
    spellings: dict[str, str] = {}
    for name in index:
        other = spellings.setdefault(
            unicodedata.normalize("NFKC", name).casefold().rstrip("."), name
        )
        if other != name and len(name) > 2:  # a and A are often two vertices
            ends.refuse(
                ends.cells == name, f"{{}} may be {other!r:.40}; spell them alike, or rename one"
            )
    return [[index[i], index[j]] for i, j in ends.cells.tolist()], list(index)
