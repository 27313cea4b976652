"""The largest models that are read or generated. They are checked before anything is allocated."""

MAX_VARIABLES = 20_000_000
MAX_FACTORS = 60_000_000
"""Edges of a generated graph, factors of a file, or lines of an edge list."""
MAX_ENTRIES = 250_000_000
"""Table entries in all, listed or not: a few lines of a sparse format can stand for any number."""
MAX_TEXT = 1_000_000_000
"""Characters in a file, after decompression."""
