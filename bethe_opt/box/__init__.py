"""Boxes that hold the minimisers of F, and the propagation that narrows them."""
