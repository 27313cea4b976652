"""Matching the labels of rows, columns and fields, as pandas objects and CSV files have them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bethe_opt.base.arrays import Ints, as_floats
from bethe_opt.base.errors import InputError
from bethe_opt.formats.couplings import named_numbers

Labels = Sequence[Hashable]


def places(labels: Labels, wanted: Labels) -> Ints | None:
    """Where each wanted label is among the labels; None unless both hold the same ones, once.

    A CSV file's header is text, so 1 and "1" match if nothing else does, and then "a" and "A".
    """
    spellings: list[Callable[[Any], Hashable]] = [lambda x: x, str, lambda x: str(x).casefold()]
    for spell in spellings:
        have, want = list(map(spell, labels)), list(map(spell, wanted))
        index = {label: k for k, label in enumerate(have)}
        if len(index) == len(have) == len(want) and index.keys() == set(want):
            return np.array([index[label] for label in want], np.int64)
    return None


def only_counts(labels: Collection[Hashable]) -> bool:
    """Whether these only number the rows, from 0 as pandas does or from 1 as R does."""
    return any(all(str(x) == str(k) for k, x in enumerate(labels, first)) for first in (0, 1))


def matched(what: str, labels: Labels, other: str, wanted: Labels) -> Ints:
    """`places`; or the order as it is, where one side is only numbered and the other has words."""
    if (found := places(labels, wanted)) is not None:
        return found
    known, given = set(map(str, wanted)), set(map(str, labels))
    unlabelled = only_counts(labels) or only_counts(wanted)
    if (
        len(labels) == len(wanted)
        and unlabelled
        and (known.isdisjoint(given) or (only_counts(labels) and only_counts(wanted)))
    ):
        return np.arange(len(labels))
    if odd := sorted(known ^ given):
        raise InputError(f"the labels of {what} and {other} differ: only one has {odd[0]!r:.40}")
    raise InputError(f"a label is repeated in {what} or {other}")


def square(name: str, matrix: Any, rows: Labels, columns: Labels) -> tuple[Any, Labels]:
    """The matrix with its columns in the order of its rows, and the variables' names."""
    if len(rows) != len(columns):
        raise InputError(f"{name} must be square, not {len(rows)} by {len(columns)}")
    order = matched(f"{name}'s columns", columns, "its rows", rows)
    names = columns if only_counts(rows) and places(columns, rows) is None else rows
    if len(set(names)) < len(names):
        raise InputError(f"a label is repeated in {name}")
    return matrix[:, order], names


def labels_of(given: Any, *, always: bool = False) -> list[Hashable] | None:
    """The index of a pandas object, unless it only counts from 0, as it does when there is none."""
    if not hasattr(given, "iloc"):
        return None
    labels: list[Hashable] = given.index.tolist()
    return labels if always or labels != list(range(len(labels))) else None


def aligned(
    field_name: str, fields: Any, name: str, matrix: Any, names: Iterable[Hashable] | None
) -> tuple[Any, Any, Labels | None]:
    """Fields and a matrix in one order, and the names. Empty fields are zeros."""
    names = None if names is None else list(names)
    known: Labels | None = None  # what the matrix's rows are called
    if hasattr(matrix, "iloc") and matrix.ndim == 2:
        matrix, known = square(name, matrix.to_numpy(), list(matrix.index), list(matrix.columns))
    n = _size(matrix)
    if isinstance(fields, Mapping):
        keys = known or names or range(n)
        if unknown := fields.keys() - set(keys):
            raise InputError(
                f"{field_name} has the key {unknown.pop()!r:.40}, which is no row of {name}; "
                f"give {name} as a dict too, or label its rows with names="
            )
        fields = named_numbers(field_name, [(key, fields.get(key, 0.0)) for key in keys])
    elif hasattr(fields, "__len__") and getattr(fields, "ndim", 1) == 1 and not len(fields):
        fields = np.zeros(n)
    elif (labels := labels_of(fields, always=True)) is not None:
        rows = known or (names if names and places(labels, names) is not None else None)
        if rows is None and not only_counts(labels) and places(labels, range(n)) is not None:
            raise InputError(
                f"{field_name}'s labels number the rows in another order, and {name} has no labels; "
                f"give {field_name}.sort_index(), or names= in the order of {name}'s rows"
            )
        rows = labels if rows is None else rows
        order = matched(field_name, labels, name, rows)
        fields = fields.to_numpy()[order]
        known = [labels[k] for k in order] if only_counts(rows) else rows
    if names is None:
        return fields, matrix, None if known is None or list(known) == list(range(n)) else known
    # Names that are the labels choose the order; any others replace them.
    wanted = None if known is None else places(known, names)
    if wanted is not None and (np.diff(wanted) != 1).any():
        fields = as_floats(field_name, fields, (n,))[wanted]
        matrix = matrix.tocsr() if hasattr(matrix, "tocoo") else np.asarray(matrix)
        matrix = matrix[wanted][:, wanted]
    return fields, matrix, names


def _size(matrix: Any) -> int:
    """The number of rows; 0 for what has none, which is refused where the entries are read."""
    if hasattr(matrix, "shape"):
        return int(matrix.shape[0]) if matrix.shape else 0
    return len(matrix) if hasattr(matrix, "__len__") else 0
