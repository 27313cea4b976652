"""The errors that the package raises."""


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
