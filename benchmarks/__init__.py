"""Measurements behind docs/benchmarks.md. Run them alone: they compare times."""
