"""Proven bounds on the global optimum of the Bethe free energy of binary pairwise models.

The public names are those in `__init__.pyi`. They load on first use, so that `bethe-opt --help`
does not wait for numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
