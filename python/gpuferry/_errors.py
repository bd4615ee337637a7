"""The exceptions, and which of them stands for each status of the C API."""


class Error(Exception):
    """Any failure of gpuferry."""

    status: str = ""
    """The C API's name for the cause, such as "NO_GPU"."""


class ArgumentError(Error, ValueError):
    """A bad key, option or array, or one past a limit."""


class MismatchError(Error, ValueError):
    """Shapes or types differ, or a total has more additions than expected."""


class NotFoundError(Error, LookupError):
    """No export has the name, or the ticket was released."""


class TimedOutError(Error, TimeoutError):
    """The wait ended, and the call had no effect."""


class OutOfMemoryError(Error, MemoryError):
    """There is no room on the GPU or the host."""


class LostError(Error):
    """The keeper died, or another process did in the middle of the work."""


class ClosedError(Error, EOFError):
    """The queue is closed, and for a taker empty too."""


_KINDS: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": ArgumentError,
    "BAD_POINTER": ArgumentError,
    "LIMIT": ArgumentError,
    "MISMATCH": MismatchError,
    "NOT_FOUND": NotFoundError,
    "GONE": NotFoundError,
    "TIMEOUT": TimedOutError,
    "OUT_OF_MEMORY": OutOfMemoryError,
    "PEER_LOST": LostError,
    "KEEPER_LOST": LostError,
    "CLOSED": ClosedError,
}


def error(status: str, message: str) -> Error:
    failure = _KINDS.get(status, Error)(message)
    failure.status = status
    return failure


def invalid(message: str) -> Error:
    return error("INVALID_ARGUMENT", message)
