"""Evidence: UAI's `k` and k pairs `variable state`, or pairs `variable=state` in a file or a text."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.files import STANDARD_INPUT
from bethe_opt.formats.words import Words
from bethe_opt.model.limits import MAX_VARIABLES

_SWITCHED_OFF = re.compile(r"\s*0[ \t]*\n\s*\d+[ \t]+\d+\s*")
"""Merlin's examples of no evidence keep a pair under their count of 0."""
_ONLY_PAIRS = re.compile(r"(?:\s*+\S++[ \t]++\S++[ \t]*+$)++\s*", re.MULTILINE)


Evidence = PathLike | Mapping[Any, Hashable]


def evidence_on(factors: Factors, source: PathLike, evidence: Evidence | None) -> Ints | None:
    """Rows `variable state`, if there is any evidence, for what was read from `source`."""
    if source == evidence == STANDARD_INPUT:
        raise InputError("the model and the evidence cannot both come from standard input")
    if evidence is None:
        return None
    return observations(evidence, factors.labels, factors.names, factors.first, factors.state_names)


def observations(
    evidence: Evidence,
    labels: Ints,
    names: Sequence[Hashable] | None,
    first: int | None,
    states: Sequence[Sequence[Hashable]] | None = None,
) -> Ints:
    if isinstance(evidence, Mapping):
        pairs = [(str(name), str(state)) for name, state in evidence.items()]
    elif isinstance(evidence, str) and "=" in evidence and not os.path.exists(evidence):
        pairs = _named_pairs(evidence)
    elif "=" in (words := Words(evidence)).text:
        pairs = _named_pairs(words.text)
    else:
        return read_evidence(words, labels, names, first)
    index = {str(name): i for i, name in enumerate(names or np.arange(len(labels)) + (first or 0))}
    rows = []
    for name, state in pairs:
        if name not in index:
            raise InputError(f"evidence: there is no variable {name!r:.60}")
        own = list(map(str, range(labels[index[name]]) if states is None else states[index[name]]))
        if state not in own:
            raise InputError(f"evidence: {name} has no state {state!r:.60}; it has {own[:12]}")
        rows.append((index[name], own.index(state)))
    return np.array(rows, np.int64).reshape(-1, 2)


def _named_pairs(text: str) -> list[tuple[str, str]]:
    """A state's name may hold `=`, as `>=7.5` does."""
    parts = [part.partition("=") for part in re.split(r"[,;\n]", text) if part.strip()]
    for name, sign, _ in parts:
        if not sign:
            raise InputError(f"evidence: expected variable=state, not {name.strip()!r:.60}")
    return [(name.strip(), state.strip()) for name, _, state in parts]


def read_evidence(
    words: Words, labels: Ints, names: Sequence[Hashable] | None, first: int | None
) -> Ints:
    """Rows `variable state`, from 0. The file calls each variable what the model's file does."""
    places, spelt = _pair_places(words), [str(name) for name in names or ()]
    counted = first is not None and not any(name.lstrip("-").isdecimal() for name in spelt)
    if first is not None and counted and not (spelt and np.isnan(words.values[places]).any()):
        variables = words.wholes(places, "a variable", first, len(labels) - 1 + first) - first
    else:
        index, written = {name: i for i, name in enumerate(spelt)}, words.text.split()
        variables = np.array([index.get(written[place], -1) for place in places], np.int64)
        words.refuse(places, variables < 0, "no variable has the label {}")
    states = words.wholes(places + 1, "a state", 0, labels[variables] - 1)
    return np.column_stack((variables, states))


def _pair_places(words: Words) -> Ints:
    count = words.count(0, "the number of observed variables", MAX_VARIABLES)
    if len(words) == 1 + 2 * count or _SWITCHED_OFF.fullmatch(words.text):
        return 1 + 2 * np.arange(count)
    if _ONLY_PAIRS.fullmatch(words.text):
        raise words.fault(0, "expected a count first, on a line of its own, and then the pairs")
    if _holds_samples(words, count):
        if count > 1:
            raise words.fault(0, f"there are {count} samples of evidence; give one at a time")
        return np.arange(2, len(words), 2)
    raise words.fault(
        0,
        f"the count {count} fits neither layout of evidence: {len(words) - 1} numbers follow, "
        f"which are not {count} pairs `variable state`, nor {count} samples",
    )


def _holds_samples(words: Words, samples: int) -> bool:
    place = 1
    for _ in range(samples):
        if place >= len(words) or not (
            words.values[place] >= 0 and words.values[place].is_integer()
        ):
            return False
        place += 1 + 2 * int(words.values[place])
    return place == len(words)
