"""A genuine certificate for each rule, found among small models, whatever route the search takes."""

import copy
import functools
import tempfile

import numpy as np

from bethe_opt import Model, generate, solve
from bethe_opt.base.stop import Stop
from bethe_opt.certificate.container import pack
from bethe_opt.certificate.recorder import Recorder
from bethe_opt.certificate.statement import Evidence, statement
from bethe_opt.methods.common.view import NodeView
from bethe_opt.methods.convex.search import convex_step
from bethe_opt.methods.interval_bp.step import IntervalStep
from bethe_opt.methods.reweighted.forests import ForestStep
from bethe_opt.methods.reweighted.messages import tree_reweighted
from bethe_opt.methods.reweighted.search import reweighted_step
from bethe_opt.model.cholesky import plan_factor
from bethe_opt.proof.ends import Ends
from bethe_opt.proof.tree import ProofTree
from bethe_opt.reduce.presolve import presolve
from tests.checker.records import load
from tests.proof.steps import ladder_step, lowest_step, window_step
from tests.search.models import complete


def certificate_of(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        solve(model, certificate=f"{folder}/proof.npz", **{"eps": 1e-4} | options)
        return load(f"{folder}/proof.npz")


def _by_hand(model, work):
    """The certificate of some chosen steps on the root."""
    reduction, ends = presolve(model._network, eliminate=False), Ends(model)
    tree = ProofTree(reduction.core, recorder := Recorder())
    (node,) = tree.root.nodes
    tree.root.offer(point := reduction.project(solve(model)._solution.point))
    work(tree, node, point)
    ends.take(tree.bounds(tree.root), reduction)
    evidence = Evidence(reduction, recorder)
    with tempfile.NamedTemporaryFile() as file:
        pack(statement(model, ends.lower, ends.upper, reduction.lift(point), evidence), file)
        file.flush()
        return load(file.name)


def _reweight(tree, node, point):
    tree.apply(tree.root, node, reweighted_step(node.domain, Stop(), 1e-9, 500), Stop())


def _cut_a_corner(tree, node, point):
    tree.apply(tree.root, node, lowest_step(node.domain, point), Stop())
    _bound(tree, node, point)


def _shrink_by(make):
    """A box from one step, in which interval BP and the convex bound then finish."""

    def work(tree, node, point):
        tree.apply(tree.root, node, make(node.domain, tree.root), Stop())
        tree.apply(tree.root, node, IntervalStep(node.domain), Stop())
        _bound(tree, node, point)

    return work


def _ladder(domain, root):
    return ladder_step(domain, root.cutoff)


def _window(domain, root):
    return window_step(domain, np.array([2, 0, 1]), root.incumbent.point[[2, 0, 1]], True)


def _forests(domain, root):
    run = tree_reweighted(domain.network, Stop())
    return ForestStep(domain, *run.forests, run.messages, run.point)


def _bound(tree, node, point):
    root = tree.root
    value, rest = root.incumbent.value, (1e-6, root.rounding, root.cutoff, Stop())
    view = NodeView(node.domain, point, value, node.bound, *rest)
    tree.apply(root, node, convex_step(view, plan_factor(root.network), point), Stop())


def _branch_and_bound(tree, node, point):
    root = tree.root
    for half in tree.branch(root, node, 0, point[0] + 0.1):
        tree.apply(root, half, IntervalStep(half.domain, sweeps=1), Stop())
        for _ in range(2):
            if half.bound <= root.cutoff:
                _bound(tree, half, point)


def with_zeros():
    """Variable 0 is certain, 1 and 2 are tied, one more zero is softened, and 6 is a leaf."""
    edges = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 1), (4, 5), (5, 3), (5, 2), (5, 6)]
    random = np.random.default_rng(0)
    unary, tables = random.normal(size=(7, 2)), random.normal(size=(9, 2, 2))
    unary[0, 0] = tables[1, 0, 0] = tables[1, 1, 1] = tables[3, 1, 1] = -np.inf
    return Model.from_log_tables(unary, edges, tables)


def _candidates():
    yield _by_hand(generate("complete:n=4,W=2"), _reweight)
    yield _by_hand(complete([0.3, -0.2, 0.1, 0.4], [2, -2, 1.5, 2, 1, -2]), _branch_and_bound)
    yield _by_hand(complete([-1.5, -1.4, -1.6, -1.5], 8.0), _cut_a_corner)
    for make in (_ladder, _window, _forests):
        yield _by_hand(complete([-2.5, -2.4, -2.6, -0.5], [9, 9, 1, 9, 1, 1]), _shrink_by(make))
    yield certificate_of(generate("torus:size=3,J=0.5,h=0.1"))
    yield certificate_of(complete([0.3, -0.1, 0.1, 0.2], 4.0))
    for seed in range(20):
        for spec in ("complete:n=6,W=6", "complete:n=5,W=14", "sk:n=5,beta=2"):
            yield certificate_of(generate(f"{spec},seed={seed}"))


@functools.cache
def _found(rule, keys):
    for number in range(68):
        for k, step in enumerate(_candidate(number)["steps"]):
            if step["rule"] == rule and set(keys) <= set(step):
                return _candidate(number), k
    raise AssertionError(f"no sample uses {rule} with {keys}")


_SOURCE, _MADE = _candidates(), []


def _candidate(number):
    while len(_MADE) <= number:
        _MADE.append(next(_SOURCE))
    return _MADE[number]


@functools.cache
def _zeros():
    return certificate_of(with_zeros())


def sample(name):
    """For "rule key...": a certificate of its own, and in it a step of that rule with those keys."""
    if name == "zeros":
        return (fields := copy.deepcopy(_zeros())), fields["reduction"]
    rule, *keys = name.split()
    fields, k = _found(rule, tuple(keys))
    return (fields := copy.deepcopy(fields)), fields["steps"][k]
