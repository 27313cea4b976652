"""Calls into solver libraries. They run in child processes too, so none imports numba."""
