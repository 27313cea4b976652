"""What UAI, libDAI and WCSP files share: a block of words for each factor, and its checks."""

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.formats.factors import largest_cost, sizes_of
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_ENTRIES

# A block is its arity, `per_member` words for each variable, and then perhaps a list: `extra`
# words, the last of which counts the items, each of `item + item_per_member * arity` words. Where
# tables are `shared`, an arity may have a minus sign, and a negative count has no items.
#                  per_member, extra, item, item_per_member, shared
UAI_SCOPE = np.array([1, 0, 0, 0, 0])
LIBDAI_FACTOR = np.array([2, 1, 2, 0, 0])
WCSP_FUNCTION = np.array([1, 2, 1, 1, 1])

_WORTH_COMPILING = 20_000
"""Up to this many blocks, Python is done before the compiled walk could be loaded."""


def find_blocks(words: Words, begin: int, count: int, layout: Ints) -> tuple[Ints, Ints, int]:
    """The place and the arity of each of `count` blocks, and the place after the last."""
    heads = np.empty(min(count, len(words)), dtype=np.int64)
    walk = _walk if len(heads) <= _WORTH_COMPILING else _compiled_walk
    done, place = walk(words.values, begin, layout, heads)
    if done < count:
        head = heads[done] if done < len(heads) else place
        part = "the rest" if place >= len(words) else "the arity" if place == head else "the size"
        raise words.unexpected(min(place, len(words)), f"{part} of factor {done} of {count:,}")
    return heads, np.abs(words.values[heads]).astype(np.int64), place


def _walk(values: Floats, place: int, layout: Ints, heads: Ints) -> tuple[int, int]:
    """How many blocks are whole, and the place after them or of the fault."""
    per_member, extra = int(layout[0]), int(layout[1])
    item, item_per_member = int(layout[2]), int(layout[3])
    end, least = len(values), -np.inf if layout[4] else -1.0
    for k in range(len(heads)):
        heads[k] = place
        arity = float(values[place]) if place < end else np.nan
        if not (least < arity < np.inf and arity % 1 == 0):
            return k, place
        arity = abs(arity)
        after = place + 1 + per_member * arity + extra
        if extra and after <= end:
            items = float(values[int(after) - 1])
            if not (least < items < np.inf and items % 1 == 0):
                return k, int(after) - 1
            after += max(items, 0.0) * (item + item_per_member * arity)
        if after > end:
            return k, end
        place = int(after)
    return len(heads), place


_compiled_walk = kernel(_walk)


def checked_sizes(words: Words, heads: Ints, arity: Ints, members: Ints, labels: Ints) -> Ints:
    """The size of each table, if the scopes can be used. Factor k is declared at heads[k]."""
    keys = np.sort((owners(starts(arity)) * len(labels) + members)[labels[members] > 1])
    if (faulty := np.diff(keys) == 0).any():
        k = keys[faulty.argmax()] // len(labels)
        raise words.fault(heads[k], f"factor {k} names one variable twice (a self-loop)")
    sizes = sizes_of(labels, arity, members)
    totals = np.cumsum(np.append(labels.sum(), np.minimum(sizes, MAX_ENTRIES + 1)))
    if (faulty := totals > MAX_ENTRIES).any():
        place = np.append(0, heads)[faulty.argmax()]
        raise words.fault(place, f"the tables are beyond the limit of {MAX_ENTRIES:,} entries")
    return sizes.astype(np.int64)


def read_labels(words: Words, places: Ints) -> Ints:
    return words.wholes(places, "a number of states", 1, MAX_ENTRIES)


def check_costs(words: Words, places: Ints, costs: Floats, as_model: bool) -> None:
    limit = largest_cost(as_model)
    words.refuse(
        places,
        ~((np.abs(costs) <= limit) | (costs == np.inf)),
        f"{{}} gives a log weight beyond the limit of {limit:.0e} in size",
    )
