"""The minimum-cut graph of a submodular energy, and the compiled max-flow that cuts it."""
