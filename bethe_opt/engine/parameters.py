"""The thresholds that decide which method runs next. None of them can make a bound false."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    floor: float = 0.02
    """The share of the work that any method with something to do may claim, however little it gains."""
    memory: float = 0.3
    """How much a method's earlier turns count, beside its last one, in the gain that is expected."""
    least_correction: float = 0.3
    """A turn that ended early lowers the estimate of the next one's work to no less than this share."""
    turn_work: float = 1e5
    """The least that a turn is charged, for its time in the interpreter."""

    favourite: float = 1.0
    """The gain that is hoped for from a method on the kind of model that it was made for."""
    likely: float = 0.2
    """The same, where the model suits it."""
    unlikely: float = 0.02
    """The same, where the model's features speak against it. This only puts it later."""
    catching_up: float = 0.4
    """How much a method's gain on its own last bound counts, while another's bound is higher."""
    idle: float = 0.02
    """A turn that gains less than this lowers the hope in its method."""
    rest: float = 0.9
    """A method that has done all it can in a box bids again once the box is down to this share."""

    small: int = 40
    """With no more free variables than this, branching alone could close a gap."""
    huge: int = 25_000
    """With more, a mesh over all the variables is slow beside passing messages."""
    dense: float = 10.0
    """The mean degree of a dense network."""
    wide: float = 8.0
    """A network has long cycles if its envelope's work is over this times the square of its size.
    That of a lattice in the plane is about half as much."""
    quick_spectrum: int = 1000
    """On a larger lattice the least eigenvalues crowd together, so hope in `sdp` falls with size."""
    smooth: float = 0.5
    """Fields are smooth if they differ by less than this, in the mean, across an edge."""
    firm: float = 0.5
    """Couplings are firm if the mean of sinh(W / 4)^2 is above this."""
    stiff: float = 4.0
    """They are stiff if it is above this."""
    stiff_attractive: float = 100.0
    """The same in an attractive network, which would give up its minimum cuts for tangent tables."""
    crowded: float = 20.0
    """With more live cells to a variable, a small subproblem is cut in two before its next mesh."""
    narrow: float = 0.3
    """An interval that spans a smaller angle holds one well at most."""

    fixing: float = 0.05
    """The share of a subproblem's budget that a split may spend, if it cannot fix every variable.
    The pieces that are left after many splits are the hardest, and need the rest."""
    factored_edges: int = 200_000
    factored_flops: float = 2e9
    """A step of Newton's method cannot be stopped. Up to these sizes, it takes under a second."""

    branching_growth: float = 0.05
    """Branching is expected to take exp(this * variables * log(gap / budget)) pairs of nodes."""

    loose: float = 0.01
    """In a factor graph, a variable whose chords may be this far off pays for none."""
    widest_ball: float = 4.0
    """With a wider gap, in nats, a ball around a marginal leaves out almost nothing."""


PARAMETERS = Parameters()


@dataclass(frozen=True)
class EnergyParameters:
    """Those of `map` and `minimize`."""

    certain: float = 1.0
    """The hope of a method that closes the gap in one turn."""
    favourite: float = 1.0
    """That of the outside solver which suits the energy."""
    likely: float = 0.2
    unlikely: float = 0.02
    sparse: float = 6.0
    """With two labels and at most this many edges a variable, cycle rows all but solve an energy."""
    grid_like: float = 2.0
    """With at most this many, cycles do better than a semidefinite bound."""
    most_spins: int = 1000
    """With more variables, `sdp` has no triangle inequalities, and branching on it does not pay."""
    fewer: float = 0.8
    """Elimination looks for an order again once the spare labels are down to this share."""
    leaf_entries: float = 1e5
    """A node is eliminated if that takes no more entries, beside ten for each of its own."""
    behind: float = 1.5
    """A method loses hope once its own bound leaves this many times the gap."""
    first_sweeps: float = 50.0
    """The length of the first annealing."""
    patient_sweeps: float = 1e4
    """Annealing loses hope after this many sweeps that do not help."""
    child_work: float = 5e7
    """What an outside solver bids for its start."""
    cpsat_work: float = 5e8
    """What CP-SAT bids, which is slow to load."""
    trial_work: float = 5e8
    """Until it has done about this much, it is not judged by its bound."""


ENERGIES = EnergyParameters()


@dataclass(frozen=True)
class PartitionParameters:
    """Those of `logz`."""

    likely: float = 0.2
    certain: float = 200.0
    """The hope of elimination, which ends the run."""
    behind: float = 4.0
    """A method's hope is so many times less while it holds neither end."""
    tiring: float = 3.0
    """So is that of tree-reweighting, which soon has little more to give."""
    clamped: float = 50.0
    """Doubling its work lets clamping hold one more variable, which matters less beyond this many."""
    most_clamping: float = 8.0
    """The most that this divides its hope by."""
    huge: int = 30_000
    """With more factors, even the search for an order of elimination waits for the other methods."""


PARTITION = PartitionParameters()
