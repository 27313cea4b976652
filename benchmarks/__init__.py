"""The measurements and pictures of the docs. Run `python -m benchmarks --help` in the checkout."""
