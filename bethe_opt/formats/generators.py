"""Seeded families of models, named as `FAMILY:key=value,...`."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.arrays import Floats, Ints, as_edges
from bethe_opt.base.errors import InputError
from bethe_opt.formats import graphs
from bethe_opt.model.limits import MAX_FACTORS, MAX_VARIABLES
from bethe_opt.model.model import LARGEST_LOG, Model

KINDS = ("attractive", "balanced", "mixed")
LAWS = ("uniform", "pm", "gaussian", "constant")
_DRAWN = {"W": "5", "theta": "2", "kind": "mixed", "seed": "0"}
FAMILIES = {
    "complete": {"n": "10", **_DRAWN},
    "grid": {"size": "10", "rows": "", "cols": "", **_DRAWN},
    "torus": {"size": "10", "rows": "", "cols": "", **_DRAWN},
    "cubic": {"size": "5", **_DRAWN},
    "tree": {"n": "10", **_DRAWN},
    "regular": {"n": "10", "degree": "3", **_DRAWN},
    "rbm": {"visible": "20", "hidden": "10", **_DRAWN},
    "graph": {"file": "", "n": "", **_DRAWN},
    "sk": {"n": "50", "beta": "1", "field": "0", "seed": "0"},
    "denoising": {"size": "64", "W": "2", "noise": "1", "seed": "0"},
    "potts": {"size": "10", "states": "3", "W": "1", "theta": "2", "seed": "0"},
    "ldpc": {"n": "96", "degree": "3", "row": "6", "channel": "awgn", "noise": "", "seed": "0"},
    "noisyor": {
        "causes": "20",
        "findings": "30",
        "parents": "3",
        "prior": "0.2",
        "leak": "0.01",
        "seed": "0",
    },
}
"""Each family's keys and their defaults; a blank one follows from the rest."""
_LAW_KEYS = ("couplings", "fields", "J", "h")
"""Families with a `kind` take these too. Stored sweeps hash the keys above, so these stand apart."""

_SMOOTHING = 8.0


@dataclass(frozen=True)
class Spec:
    """A family, and the keys that were given."""

    family: str
    given: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not isinstance(text, str):
            raise InputError(f"a generator is named by text such as 'complete:n=10', not {text!r}")
        name, _, settings = text.partition(":")
        family = name.strip().lower()
        if family not in FAMILIES:
            raise InputError(f"there is no generator {name!r}; there are {', '.join(FAMILIES)}")
        known = [*FAMILIES[family], *_LAW_KEYS * ("kind" in FAMILIES[family])]
        keys = {key.lower(): key for key in known}
        spec = cls(family, {})
        # Only a comma before a key separates, so that a file's name may hold one.
        for setting in filter(None, re.split(r",(?=\s*\w+\s*=)", settings.strip(", "))):
            word, _, value = (part.strip() for part in setting.partition("="))
            if not value:
                raise spec.fault(f"{setting!r} is not of the form key=value")
            if word.lower() not in keys:
                raise spec.fault(f"there is no key {word!r}; there are {', '.join(keys.values())}")
            if keys[word.lower()] in spec.given:
                raise spec.fault(f"{word} is given twice")
            spec.given[keys[word.lower()]] = value
        return spec

    def text(self, key: str) -> str:
        return self.given[key] if key in self.given else FAMILIES[self.family][key]

    def one_of(self, key: str, choices: tuple[str, ...], default: str) -> str:
        word = self.given.get(key, default).lower()
        if word not in choices:
            raise self.fault(f"{key} must be one of {', '.join(choices)}, not {word!r}")
        return word

    def whole(self, key: str, least: int = 1) -> int:
        text = self.text(key)
        if not re.fullmatch(r"\d{1,40}", text) or int(text) < least:
            raise self.fault(f"{key} must be a whole number, {least} or more, not {text!r}")
        return int(text)

    def real(self, key: str, least: float = 0.0, most: float = LARGEST_LOG) -> float:
        try:
            value = float(self.text(key))
        except ValueError:
            value = np.nan
        if not least <= value <= most:
            raise self.fault(
                f"{key} must be a number from {least:g} to {most:g}, not {self.text(key)!r}"
            )
        return value + 0.0  # numpy refuses a range that ends in -0.0

    def check_size(self, variables: int, edges: int) -> None:
        for count, what, limit in (
            (variables, "variables", MAX_VARIABLES),
            (edges, "edges", MAX_FACTORS),
        ):
            if count > limit:
                raise self.fault(f"{count:,} {what} are beyond the limit of {limit:,}")

    def fault(self, cause: str) -> InputError:
        return InputError(f"generator {self.family}: {cause}")


def draw(spec: Spec, edges: ArrayLike | None = None) -> Model:
    if (spec.family == "graph") != (edges is not None):
        raise spec.fault(
            "give the graph as file=PATH, or as `edges` in Python"
            if edges is None
            else "only the family `graph` takes edges"
        )
    if spec.family == "denoising":
        return _denoising(spec)
    rng = np.random.default_rng(spec.whole("seed", 0))
    if spec.family == "sk":
        return _sherrington_kirkpatrick(spec, rng)
    in_spins = "J" in spec.given or "h" in spec.given
    coupling_law, coupling = _law(spec, "couplings", "W", "J", 4)
    field_law, field = _law(spec, "fields", "theta", "h", 2)
    if in_spins and not {"theta", "h"} & set(spec.given):
        field = 0.0
    kind = spec.one_of("kind", KINDS, "mixed")
    if coupling_law == "constant" and kind == "mixed" and "kind" in spec.given:
        raise spec.fault("constant couplings cannot be mixed; for random signs give couplings=pm")
    if coupling < 0 and kind != "mixed":
        raise spec.fault(f"kind={kind} needs a coupling that is not negative")
    # A random graph has a stream of its own, so theta and W are drawn alike in every family.
    n, pairs = _graph(spec, rng.spawn(1)[0]) if edges is None else _given_graph(spec, edges)
    theta = _values(rng, field_law, field, n)
    weights = _values(rng, coupling_law, coupling, len(pairs), signed=kind == "mixed")
    if kind == "balanced":
        weights *= rng.choice([-1.0, 1.0], n)[pairs].prod(axis=1)
    return (_in_spins if in_spins else Model)(theta, pairs, weights)


def _law(spec: Spec, key: str, ours: str, spins: str, ratio: int) -> tuple[str, float]:
    """How values are drawn, and their scale, which may be given in our units or those of spins."""
    if ours in spec.given and spins in spec.given:
        raise spec.fault(f"give {ours} or {spins}, not both: {ours} = {ratio} {spins}")
    name, ratio = (spins, ratio) if spins in spec.given else (ours, 1)
    law = spec.one_of(key, LAWS, "constant" if name == spins else "uniform")
    most = LARGEST_LOG / ratio
    return law, ratio * spec.real(name, -most if law == "constant" else 0.0, most)


def _values(
    rng: np.random.Generator, law: str, scale: float, count: int, *, signed: bool = True
) -> Floats:
    if law == "constant":
        return np.full(count, scale)
    if law == "uniform":
        return rng.uniform(-scale if signed else 0.0, scale, count)
    values = rng.choice([-scale, scale], count) if law == "pm" else rng.normal(0.0, scale, count)
    return values if signed else np.abs(values)


def _in_spins(theta: Floats, edges: Ints, weights: Floats) -> Model:
    """With the constant that makes the log weight sum_i h_i s_i + sum_ij J_ij s_i s_j."""
    return Model(theta, edges, weights, -theta.sum() / 2 - weights.sum() / 4)


def _sherrington_kirkpatrick(spec: Spec, rng: np.random.Generator) -> Model:
    n, beta, field = spec.whole("n"), spec.real("beta"), spec.real("field")
    spec.check_size(n, n * (n - 1) // 2)
    edges = graphs.complete(n)
    theta = rng.normal(0.0, 2 * field, n)
    return _in_spins(theta, edges, rng.normal(0.0, 4 * beta / n**0.5, len(edges)))


def _graph(spec: Spec, rng: np.random.Generator) -> tuple[int, Ints]:
    if spec.family in ("grid", "torus"):
        size = spec.whole("size")
        rows, cols = (spec.whole(key) if key in spec.given else size for key in ("rows", "cols"))
        spec.check_size(rows * cols, 2 * rows * cols)
        return rows * cols, graphs.grid(rows, cols, wrap=spec.family == "torus")
    if spec.family == "cubic":
        size = spec.whole("size")
        spec.check_size(size**3, 3 * size**3)
        return size**3, graphs.cubic(size)
    if spec.family == "rbm":
        visible, hidden = spec.whole("visible"), spec.whole("hidden")
        spec.check_size(visible + hidden, visible * hidden)
        return visible + hidden, graphs.bipartite(visible, hidden)
    n = spec.whole("n")
    if spec.family == "complete":
        spec.check_size(n, n * (n - 1) // 2)
        return n, graphs.complete(n)
    if spec.family == "tree":
        spec.check_size(n, n - 1)
        return n, graphs.tree(n, rng)
    degree = spec.whole("degree", 0)
    if degree >= n or n * degree % 2:
        raise spec.fault(f"degree must be below n with n * degree even, but n={n}, degree={degree}")
    spec.check_size(n, n * degree // 2)
    return n, graphs.regular(n, degree, rng)


def _given_graph(spec: Spec, edges: ArrayLike) -> tuple[int, Ints]:
    n = spec.whole("n", 0) if "n" in spec.given else None
    spec.check_size(n or 0, 0)
    pairs = as_edges(edges, MAX_VARIABLES if n is None else n)
    # A graph that lists both directions still gets one weight for each pair.
    _, first = np.unique(np.sort(pairs, axis=1) @ [MAX_VARIABLES, 1], return_index=True)
    return int(pairs.max(initial=-1)) + 1 if n is None else n, pairs[np.sort(first)]


def _denoising(spec: Spec) -> Model:
    size, coupling, noise = spec.whole("size"), spec.real("W"), spec.real("noise", 1e-6, 1e6)
    spec.check_size(size * size, 2 * size * size)
    _, seen = noisy_image(size, noise, spec.whole("seed", 0))
    edges = graphs.grid(size, size)
    return Model(2 * seen.ravel() / noise**2, edges, np.full(len(edges), coupling))


def noisy_image(size: int, noise: float, seed: int) -> tuple[Floats, Floats]:
    """An image of -1 and +1, the sign of smoothed white noise, and that image with noise added."""
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    image = np.where(gaussian_filter(rng.standard_normal((size, size)), _SMOOTHING) > 0, 1.0, -1.0)
    return image, image + noise * rng.standard_normal((size, size))
