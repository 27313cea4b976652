"""Small random energies, and their exact answers by enumeration."""

import itertools

import numpy as np

from bethe_opt.energy.energy import Energy


def random_energy(seed, *, n=None, most_labels=4, forbidden=None, scale=1.0, whole=False):
    """Any shape: no edges, parallel and reversed edges, single labels, forbidden entries."""
    random = np.random.default_rng(seed)
    n = int(random.integers(0, 8)) if n is None else n
    forbidden = random.choice([0, 0, 0.1, 0.3]) if forbidden is None else forbidden
    labels = random.integers(1, most_labels + 1, n)
    count = random.integers(0, n * n) if n > 1 else 0
    edges = [random.choice(n, 2, replace=False) for _ in range(count)]

    def costs(*shape, share=forbidden / 3):
        values = random.normal(size=shape) * scale
        return np.where(random.random(shape) < share, np.inf, values.round() if whole else values)

    tables = [costs(labels[i], labels[j]) for i, j in edges]
    return Energy([costs(k) for k in labels], edges, tables, float(costs(share=0)))


def spin_glass(edges, seed, *, labels=2, field=0.2):
    """Spins on `labels` levels between -1 and 1, with couplings of both signs."""
    random = np.random.default_rng(seed)
    spin = np.linspace(-1, 1, labels)
    unary = [random.normal() * field * spin for _ in range(np.max(edges) + 1)]
    return Energy(unary, edges, [random.normal() * np.outer(spin, spin) for _ in edges])


def complete(n):
    return list(itertools.combinations(range(n), 2))


def grid(side, *, torus=False):
    index = np.arange(side * side).reshape(side, side)
    last = side if torus else side - 1
    across = zip(index[:, :last].flat, np.roll(index, -1, 1)[:, :last].flat, strict=True)
    down = zip(index[:last].flat, np.roll(index, -1, 0)[:last].flat, strict=True)
    return np.array([*across, *down])


def all_energies(energy):
    """The energy of every labelling, with an axis for each variable, in extended precision."""
    total = np.full(tuple(energy.labels), energy.constant, np.longdouble)
    index = np.indices(tuple(energy.labels), sparse=True)
    for i in range(energy.n):
        total += energy.unary(i)[index[i]]
    for e, (i, j) in enumerate(energy.edges):
        total += energy.table(e)[index[i], index[j]]
    return total


def min_marginals(energy):
    """The least energy, and the least with each label, packed as `unary_costs`."""
    total = all_energies(energy)
    rows = [np.moveaxis(total, i, 0).reshape(k, -1).min(1) for i, k in enumerate(energy.labels)]
    return total.min(), np.concatenate([np.empty(0), *rows])
