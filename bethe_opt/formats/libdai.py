"""libDAI's factor graphs (`.fg`): sparse tables, on variables known by their labels."""

import numpy as np

from bethe_opt.base.arrays import owners, spans, starts
from bethe_opt.formats.blocks import (
    LIBDAI_FACTOR,
    check_costs,
    checked_sizes,
    find_blocks,
    read_labels,
)
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_FACTORS


def read_libdai(words: Words, as_model: bool) -> Factors:
    """Variables are ordered by label, as in libDAI."""
    count = words.count(0, "the number of factors", MAX_FACTORS)
    heads, arity, end = find_blocks(words, 1, count, LIBDAI_FACTOR)
    written = words.wholes(spans(heads + 1, arity), "a variable's label", 0, 2**53 - 1)
    names, first, members = np.unique(written, return_index=True, return_inverse=True)
    label_places = spans(heads + 1 + arity, arity)
    stated = read_labels(words, label_places)
    labels = stated[first]
    words.refuse(
        label_places,
        stated != labels[members],
        "an earlier factor gave this variable another number of states than {}",
    )
    sizes = checked_sizes(words, heads, arity, members, labels)

    count_places = heads + 1 + 2 * arity
    listed = words.values[count_places].astype(np.int64)
    index_places = spans(count_places + 1, 2 * listed)[::2]
    factor = owners(starts(listed))
    cells = starts(sizes)[factor] + words.wholes(index_places, "an index", 0, sizes[factor] - 1)
    words.refuse_repeats(index_places, cells, "the index {} is listed twice in one factor")
    costs = np.full(sizes.sum(), np.inf)
    costs[cells] = 0.0 - words.logs(index_places + 1)
    check_costs(words, index_places + 1, costs[cells], as_model)
    words.refuse_rest(end, "the last factor")
    return Factors(labels, arity, members, costs, names.tolist()).reversed()
