"""A clock that stands still during compilation and imports, so that times measure solving."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses = 0
        self._paused_at = 0.0
        self._skipped = 0.0

    def now(self) -> float:
        with self._lock:
            return (self._paused_at if self._pauses else time.perf_counter()) - self._skipped

    def pause(self) -> None:
        with self._lock:
            if not self._pauses:
                self._paused_at = time.perf_counter()
            self._pauses += 1

    def resume(self) -> None:
        with self._lock:
            self._pauses -= 1
            if not self._pauses:
                self._skipped += time.perf_counter() - self._paused_at

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()


clock = _Clock()
