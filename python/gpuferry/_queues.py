"""The calls on queues and temporary spaces that are a loop or a `with` block."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._errors import ClosedError
from ._native import TemporarySpace, take
from ._types import TakeOptions, Timeout

if TYPE_CHECKING:
    from typing_extensions import Unpack


def drain(key: str, timeout: Timeout = None, **options: Unpack[TakeOptions]) -> Iterator[Any]:
    """Takes a queue's values until it is closed and empty. The timeout is for each of them."""
    with contextlib.suppress(ClosedError):
        while True:
            yield take(key, timeout, **options)


@contextlib.contextmanager
def temporary_space() -> Iterator[str]:
    """The name of a new space, for `space=`. It ends with all that it holds when the block or this process does."""
    with contextlib.closing(TemporarySpace()) as space:
        yield space.name
