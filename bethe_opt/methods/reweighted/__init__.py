"""The tree-reweighted bound, and the box that it implies on the whole network or in windows."""
