"""Discrete energies and the backends that minimise them. Nothing here knows of Bethe."""
