"""Baselines and studies. They use the solver; the solver never imports them."""
