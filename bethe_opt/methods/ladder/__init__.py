"""Minimum cuts on a mesh that all variables share."""
