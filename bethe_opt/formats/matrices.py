"""A square matrix as MatrixMarket, a table, .npy or .npz. Its diagonal holds the linear terms."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

from bethe_opt.base.errors import InputError, prefixed
from bethe_opt.formats.couplings import entries_of, matrix_edges, pairs_of
from bethe_opt.formats.edge_lists import edge_terms, is_regular, with_header
from bethe_opt.formats.edge_tables import clean_edge_lines, edge_lines, header_of
from bethe_opt.formats.files import fault_in, read_by_library
from bethe_opt.formats.labels import Labels, only_counts, square
from bethe_opt.formats.quadratic import Quadratic
from bethe_opt.formats.tables import Table, read_table
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_FACTORS, MAX_TEXT, MAX_VARIABLES

_BANNER = re.compile(
    r"\s*%+ *MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)\s+"
    r"(general|symmetric|skew-symmetric)\b",
    re.IGNORECASE,
)
_ZERO_IT = "write 0 on the diagonal"


def read_numpy(name: str, contents: bytes, kind: str) -> Quadratic:
    """What numpy's `save`, its `savez` of one array, or scipy's `save_npz` writes."""
    with read_by_library(name, "numpy reads no array of numbers in it"):
        matrix = _stored_matrix(contents)
    return _terms(name, matrix, kind)


def _stored_matrix(contents: bytes) -> Any:
    from scipy.sparse import load_npz

    if not contents.startswith(b"PK"):
        return np.lib.format.read_array(io.BytesIO(contents), allow_pickle=False)
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(contents)).infolist()) > MAX_TEXT:
        raise ValueError(f"it is beyond the limit of {MAX_TEXT:,} bytes")
    arrays = np.load(io.BytesIO(contents), allow_pickle=False)
    if "format" not in arrays:
        if len(arrays) != 1:
            raise ValueError(
                f"it has {len(arrays)} arrays; save one matrix, with h on its diagonal"
            )
        return arrays[arrays.files[0]]
    matrix = load_npz(io.BytesIO(contents))
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # scipy trusts the indices otherwise
    return matrix


def read_mtx(name: str, text: str, kind: str) -> Quadratic:
    """scipy's reader is not used, as it takes `1,5` for 1 and a missing entry for 0."""
    from scipy.sparse import coo_array

    if not (banner := _BANNER.match(text)):
        raise fault_in(name, text, 0, "expected the line `%%MatrixMarket matrix` of a real matrix")
    layout, field, symmetry = map(str.lower, banner.groups())
    words = Words(name, re.sub(r"%.*", "", text))
    n, skew = words.count(0, "the number of rows", MAX_VARIABLES), symmetry == "skew-symmetric"
    if words.count(1, "the number of columns", MAX_VARIABLES) != n:
        raise words.fault(1, "the matrix must be square")
    if layout == "array":
        count = n * n if symmetry == "general" else n * (n + 1) // 2 - n * skew
        values = words.reals(words.lines(2, count, "`w`")[:, 0], "an entry")
        j, i = np.divmod(np.arange(count), n) if symmetry == "general" else np.triu_indices(n, skew)
    else:
        count = words.count(2, "the number of entries", MAX_FACTORS)
        lines = words.lines(3, count, "`i j`" if field == "pattern" else "`i j w`")
        i, j = words.wholes(lines[:, :2], "an index", 1, n).T - 1
        values = np.ones(count) if field == "pattern" else words.reals(lines[:, 2], "an entry")
        if symmetry != "general":
            cause = "a symmetric MatrixMarket file must list each pair once"
            words.refuse_repeats(lines[:, 0], np.minimum(i, j) * n + np.maximum(i, j), cause)
    if symmetry != "general":
        mirror = np.where(i == j, 0, -values if skew else values)
        i, j, values = np.append(i, j), np.append(j, i), np.append(values, mirror)
    matrix = coo_array((values, (i, j)), shape=(n, n))
    return replace(_terms(name, matrix, kind), first=1)


def read_csv(name: str, text: str, kind: str, *, stated: bool) -> Quadratic:
    """A matrix or a list of edges. Where it could be both, a `stated` format means the matrix."""
    if clean := clean_edge_lines(text):
        return edge_terms(name, clean, kind)
    table = read_table(name, with_header(text))
    core = table.trimmed()
    titled = header_of(core) is not None
    try:
        matrix, names = _square(table)
        terms = _terms(name, matrix, kind, names)
    except InputError:
        if not (titled or _has_ends(core)):
            raise
        return edge_terms(name, edge_lines(table), kind)
    if titled and not (core.filled.all() and (stated or is_regular(matrix))):
        return edge_terms(name, edge_lines(table), kind)
    edges = core.cells.shape[1] == 3 and core[:, :2].wholes.all()
    if not stated and (titled or (edges and (names or not is_regular(matrix)))):
        raise InputError(
            f"{name}: this may be a matrix or an edge list; give --format csv or edges"
        )
    return terms


def _has_ends(table: Table) -> bool:
    """Whether a table that is no matrix looks more like edges than like a faulty one."""
    ends, (height, width) = table[1:, :2], table.cells.shape
    vertices = ends.words | ends.wholes
    labelled = height == width and table.words[0, 1:].all() and table.words[1:, 0].all()
    labelled = labelled and not table.words[1:, 1:].any()
    weighed = "weight" in map(str.lower, table.cells[0])
    return weighed or height > width + 1 or bool(width <= 3 and not labelled and vertices.all())


def _square(table: Table) -> tuple[Any, Labels | None]:
    """An empty row or column is part of a triangle if the table is square with it."""
    try:
        return _labelled(table)
    except InputError:
        core = table.trimmed()
    core = _labels_first(core) if np.isnan(core.values[0]).all() else core
    matrix, names = _labelled(core)
    margin = core.lines[0, 0] > table.lines[0, 0] or not table.filled[:, 0].any()
    if margin and not core.words[0, 1:].any() and not (core.filled[0, -1] and core.filled[-1, 0]):
        raise InputError(
            f"{table.name}: this triangle may or may not have its diagonal; {_ZERO_IT}"
        )
    return matrix, names


def _labels_first(table: Table) -> Table:
    """Of the columns of text, only the one that repeats the header, and that one first."""
    text = np.flatnonzero(
        ~(table.filled & ~table.words)[1:].any(axis=0) & table.words[1:].any(axis=0)
    )
    labels = [k for k in text if set(table.cells[1:, k]) <= set(table.cells[0])]
    return (
        table[:, [labels[0], *np.delete(np.arange(table.cells.shape[1]), text)]]
        if labels
        else table
    )


def _labelled(table: Table) -> tuple[Any, Labels | None]:
    """With or without a row and a column of labels."""
    height, width = table.cells.shape
    table = table.cornered() if height == width else table
    corner = height == width > 1 and _has_corner(table)
    top = corner or table.words[0, 1:].any() or (height > width and only_counts(table.cells[0]))
    numbered = height + 1 == width and only_counts(table.cells[:, 0])
    left = corner or numbered or table.words[int(top) :, 0].all()
    body = table[int(top) :, int(left) :]
    if len(body) != body.cells.shape[1] or not len(body):
        raise InputError(
            f"{table.name}: the matrix must be square, not {len(body)} by {body.cells.shape[1]}; "
            "remove any notes or totals, or for edges head the columns source, target and weight"
        )
    # Blanks are zeros on the diagonal and as a whole triangle. Elsewhere they are missing.
    below, zeros = np.tri(len(body), k=-1, dtype=bool), np.eye(len(body), dtype=bool)
    for triangle in (below, below.T):
        zeros |= triangle & ~body.filled[triangle].any()
    matrix = body.zeroed(zeros & ~body.filled).numbers("a number")
    if not (top or left):
        return matrix, None
    across, down = table[0, int(left) :], table[int(top) :, 0]
    for side in [across] * bool(top) + [down] * bool(left):
        total = [bool(re.fullmatch(r"(grand )?totals?|sum|all", x, re.I)) for x in side.cells]
        side.refuse(~side.filled | np.array(total), "expected a variable's label, found {}")
    with prefixed(f"{table.name}:"):
        return square(
            "the matrix", matrix, _names(down if left else across), _names(across if top else down)
        )


def _has_corner(table: Table) -> bool:
    """Numbers beside a blank corner may be labels, or the first row of a blank diagonal."""
    top, side = table[0, 1:], table[1:, 0]
    if top.words.any() or side.words.any():
        edges = len(table) <= 3 and table.filled[0, 0] and not side.words.any()  # as in `id,a,b`
        return bool(top.filled.all() and not edges)
    if not (top.wholes.all() and side.wholes.all()) or len(set(top.values)) < len(top):
        return False
    rising = bool((top.values[1:] > top.values[:-1]).all())
    if table.filled.diagonal().any():
        return not table.filled[0, 0] or (bool(table.words[0, 0]) and rising)
    if only_counts(top.cells) and (top.values[0] == 0 or len(top) > 3):
        return True
    top.refuse(top.filled & rising, f"these may be labels or couplings; {_ZERO_IT}")
    return False


def _names(labels: Table) -> Labels:
    whole = all(re.fullmatch(r"[0-9]{1,18}", label) for label in labels.cells)
    return [int(label) if whole else label for label in labels.cells]


def _terms(name: str, matrix: Any, kind: str, names: Labels | None = None) -> Quadratic:
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name}: the matrix must be square, not of shape {matrix.shape}")
    if (n := matrix.shape[0]) > MAX_VARIABLES:
        raise InputError(f"{name}: the matrix is beyond the limit of {MAX_VARIABLES:,} rows")
    layout = f"a {n:,} by {n:,} matrix"
    with prefixed(f"{name}:"):
        if kind == "qubo":
            entries = entries_of("Q", matrix, n)
            pairs, weights = pairs_of(entries), entries.data
            layout += ", each entry counts once, so a symmetric Q counts a pair twice"
        else:
            symbol = "J" if kind == "ising" else "W"
            pairs, weights = matrix_edges(symbol, matrix, n, loops=kind == "ising")
            layout += ", each pair counts once" + ", and the diagonal is h" * (kind == "ising")
    return Quadratic(kind, n, pairs, weights, layout, names)
