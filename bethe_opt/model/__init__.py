"""Models, their Bethe free energy, local optimisation and exact reductions."""
