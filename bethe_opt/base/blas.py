"""BLAS on one thread. Its own threads spin between our small calls, which starves the search's."""

import functools
import threading
from contextlib import ExitStack

import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
from threadpoolctl import ThreadpoolController


class _OneThread:
    """The setting belongs to the process, so the last caller to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._callers, self._undo = threading.Lock(), 0, ExitStack()

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._undo.enter_context(self._libraries.limit(limits=1, user_api="blas"))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._undo.close()


one_blas_thread = _OneThread()
