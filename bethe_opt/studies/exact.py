"""Variable elimination for the exact log Z and marginals, where it fits in memory."""

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.errors import InputError
from bethe_opt.base.sizes import format_bytes
from bethe_opt.base.stop import Stop
from bethe_opt.energy.buckets import Scopes, whole_buckets
from bethe_opt.energy.elimination import BYTES_PER_ENTRY, Elimination
from bethe_opt.model.model import Model


class TooWide(InputError):
    """Variable elimination would not fit in memory."""


def scopes_of(model: Model) -> Scopes:
    return Scopes.of_pairs(np.full(model.n, 2), model.edges)


def eliminated(scopes: Scopes, tables: Floats, stop: Stop) -> Elimination:
    """Ready for a pass each way. Raises Halted if stopped."""
    buckets = whole_buckets(scopes, stop.memory_limit / (2 * BYTES_PER_ENTRY), stop)
    if buckets is None:
        raise TooWide(
            f"variable elimination needs more than the memory limit of "
            f"{format_bytes(stop.memory_limit)} in every order tried; raise the limit, or bound "
            f"log Z with logz"
        )
    return Elimination(buckets, tables)
