"""The errors that the package raises."""

from collections.abc import Iterator
from contextlib import contextmanager

NOT_UTF8 = "the file's encoding is not UTF-8; save it as UTF-8 or ASCII text"


class BetheOptError(Exception):
    """The base of every error raised on purpose."""


class InputError(BetheOptError, ValueError):
    """A model, file or option cannot be used. The message is one line and names the cause."""


class BackendError(BetheOptError):
    """A backend crashed, or claimed something that is false."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run; `result` holds what had been proved by then.

    It is not a BetheOptError, so that `except Exception` in a user's loop cannot swallow Ctrl-C.
    """

    def __init__(self, result: object) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return "interrupted; the partial result is in this exception's `result`"


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Put these words, such as a file's name, before any InputError of the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}") from None


def for_lack_of_memory(error: BaseException | None) -> bool:
    """Under `ulimit -v` a library that cannot be loaded or a thread that cannot start is one too."""
    if error is None or isinstance(error, MemoryError):
        return error is not None
    signs = "failed to map segment", "Cannot allocate memory", "can't start new thread"
    return any(sign in str(error) for sign in signs) or for_lack_of_memory(error.__context__)
