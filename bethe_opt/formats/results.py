"""The UAI competition's result files."""

import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.arrays import Floats, Ints, as_floats, starts
from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike
from bethe_opt.formats.factors import states_of
from bethe_opt.formats.files import text_file
from bethe_opt.formats.rows import write_rows
from bethe_opt.formats.words import Words
from bethe_opt.model.model import Model


def write_pr(path: PathLike, log_z: float, inputs: Iterable[PathLike] = ()) -> None:
    """`log_z` is a natural log; the file holds log10."""
    with text_file(path, inputs) as stream:
        stream.write(f"PR\n{float(log_z) / math.log(10)!r}\n")


def write_mar(
    path: PathLike, model: Model, marginals: ArrayLike, inputs: Iterable[PathLike] = ()
) -> None:
    """`marginals` are P(x_i = 1). A variable that was read with one state is written with one."""
    q, states = as_floats("marginals", marginals, (model.n,)), states_of(model)
    probabilities = np.column_stack((1 - q, q))[np.arange(2) < states[:, None]]
    with text_file(path, inputs) as stream:
        stream.write(f"MAR\n{model.n}\n")
        write_rows(stream, probabilities, starts(states), counted=True)


def read_marginals(path: PathLike, model: Model) -> Floats:
    """P(x_i = 1) from a MAR result, or from one number a variable, as plain text or a JSON list."""
    words = Words(path)
    words.text = re.sub(r"[][,;]", " ", words.text)
    if words.word(0).upper() != "MAR":
        if len(words) != model.n:
            raise InputError(
                f"{words.name} has {len(words)} entries, but the model has {model.n} variables; "
                "give P(x = 1) for each, or a MAR result"
            )
        return _probabilities(words, np.arange(model.n))
    states = states_of(model)
    words.wholes(words.run(1, 1, "the number of variables"), "a count", model.n, model.n)
    counts = 2 + starts(states + 1)
    words.run(2, counts[-1] - 2, "a marginal")
    words.refuse(counts[:-1], words.values[counts[:-1]] != states, "{} is not its number of states")
    words.refuse_rest(counts[-1], "the last marginal")
    return np.where(states == 2, _probabilities(words, counts[1:] - 1), 0.0)


def _probabilities(words: Words, places: Ints) -> Floats:
    values = words.reals(places, "a probability")
    words.refuse(places, (values < 0) | (values > 1), "{} is not between 0 and 1")
    return values
