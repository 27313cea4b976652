"""Meshes: each turns a box into a grid, and a grid into a discrete energy."""
