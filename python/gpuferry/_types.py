"""The types that the package's calls take and give, besides its arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypedDict

Operation = Literal["sum", "prod", "min", "max", "mean", "nansum", "nanmean"]
Operations = Operation | Mapping[Any, Any] | Sequence[Any]
Path = str | int | Sequence[str | int]
Lifetime = Literal["process", "space", "kept"]
Order = Literal["C", "F"]
Framework = Literal["numpy", "torch", "cupy", "jax"]
Keys = str | Iterable[str]
Timeout = float | timedelta | None


class ReadOptions(TypedDict, total=False):
    """The keywords of every call that gives a value."""

    device: object
    """Where a new result goes. By default GPU 0 if any source came from a GPU and there is one, else the host."""
    order: Order | None
    """How a new result lies in memory. By default as the sources do, which is fastest."""
    release: bool
    """Release what was read, if the call succeeds."""
    timeout: Timeout
    """Seconds to wait for names or additions. The default is 0, and None waits without end."""
    stream: object
    """Wait only for this stream's work on `out`, rather than for all work on its GPU."""
    space: str | None


class _ResultOptions(TypedDict, total=False):
    out: object
    device: object
    order: Order | None
    stream: object


class TakeOptions(_ResultOptions, total=False):
    """The keywords of `take` and `drain`, which mean what a reader's do."""

    to: Framework | None
    space: str | None


class ExchangeOptions(_ResultOptions, total=False):
    """The keywords of `Group.exchange`."""

    timeout: Timeout
    """The default is the group's, and None waits without end."""


class GroupOptions(ExchangeOptions, total=False):
    """The keywords of a group's other calls that give a value."""

    to: Framework | None


class _Description(NamedTuple):
    ticket: str
    shape: tuple[int, ...]
    dtype: str
    order: Order
    came_from_gpu: bool


class Description(_Description):
    """What importing or collecting a key would give. A tree is described as a vector of its bytes."""

    tree: Any = None
    """A tree's containers and text, with a `Description` for each array and number. It is no part of the tuple."""


class _Entry(NamedTuple):
    ticket: str
    name: str | None
    shape: tuple[int, ...]
    dtype: str
    size_bytes: int
    place: str
    """Where the bytes lie: "host", or a GPU's UUID."""
    age_s: float
    lifetime: Lifetime
    exporter: str
    exporter_pid: int
    op: Operation | Literal["by branch"] | None
    """None unless it is a total."""
    additions: int


class Entry(_Entry):
    """An export, total or queue in a listing. A tree or a queue is listed as a vector of its bytes."""

    leaves: int | None = None
    """How many a tree has. It is no part of the tuple."""
    depth: int | None = None
    """How many values a queue holds. None unless it is one. It and the next two are no part of the tuple."""
    capacity: int | None = None
    is_closed: bool = False
