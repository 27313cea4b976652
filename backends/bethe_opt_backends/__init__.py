"""The built-in backends. Each sees a discrete energy and nothing else."""
