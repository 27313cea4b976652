"""A conformance check for backends: `check_backend(MyBackend())` in any test runner."""

from bethe_opt.testing.conformance import check_backend

__all__ = ["check_backend"]
