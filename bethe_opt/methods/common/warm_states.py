"""The backend's states along one solve, which start the same rounds of a similar model's solve.

They are hints alone: a backend's bounds hold whatever state it starts from.
"""

from bethe_opt.methods.common.rounds import Round
from bethe_opt.proof.subproblem import Subproblem

_MOST_BYTES = 32_000_000

Rounds = dict[bytes, list[Round]]
"""For each method and set of free variables, its rounds before any branching."""


class WarmStates:
    def __init__(self, earlier: Rounds | None = None) -> None:
        """With no earlier rounds, not even an empty set of them, none is kept either."""
        self._earlier, self._room = earlier or {}, 0 if earlier is None else _MOST_BYTES
        self.rounds: Rounds = {}

    def guide(self, name: str, subproblem: Subproblem) -> Round | None:
        """The earlier solve's round that was at the same stage as this subproblem's next."""
        if not self._earlier:
            return None
        key = _key(name, subproblem)
        earlier, done = self._earlier.get(key, []), len(self.rounds.get(key, []))
        return earlier[done] if done < len(earlier) and self._room > 0 else None

    def keep(self, name: str, subproblem: Subproblem, done: Round | None) -> None:
        if self._room > 0 and done and done.state is not None:
            self._room -= done.nbytes
            if self._room > 0:
                self.rounds.setdefault(_key(name, subproblem), []).append(done)


def _key(name: str, subproblem: Subproblem) -> bytes:
    return name.encode() + subproblem.variables[: subproblem.network.free].tobytes()
