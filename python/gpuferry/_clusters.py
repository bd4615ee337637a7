"""Reductions across machines, over NCCL."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._native import Array, Membership
from ._types import Framework, Keys, Operation, ReadOptions, Timeout

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Out = TypeVar("Out")


class Cluster:
    """This process's membership of a cluster: one process on each machine, which reduces that machine's exports.

    Unlike the rest of the package, it opens network sockets. A process has one NCCL, and PyTorch may not import
    beside an older one than its own. So import PyTorch first, unless both lie in one `site-packages`.
    """

    def __init__(self, id: str, rank: int, size: int, device: object = 0, *, timeout: Timeout = 0) -> None:
        """Joins as `rank`, from 0, and waits for the others. A timeout of 0 waits 5 minutes."""
        self._membership = Membership(id, rank, size, device, timeout)
        self.rank, self.size = self._membership.rank, self._membership.size
        weakref.finalize(self, self._membership.close)  # at exit too, while NCCL still runs

    @overload
    def reduce(
        self,
        op: Operation,
        keys: Keys,
        *,
        root: None = None,
        out: None = None,
        to: None = None,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Array: ...
    @overload
    def reduce(
        self,
        op: Operation,
        keys: Keys,
        *,
        root: int,
        out: None = None,
        to: None = None,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Array | None: ...
    @overload
    def reduce(
        self,
        op: Operation,
        keys: Keys,
        *,
        root: int | None = None,
        out: None = None,
        to: Framework,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Any: ...
    @overload
    def reduce(
        self,
        op: Operation,
        keys: Keys,
        *,
        root: int | None = None,
        out: Out,
        to: None = None,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Out | None: ...
    def reduce(
        self,
        op: Operation,
        keys: Keys,
        *,
        root: int | None = None,
        out: object = None,
        to: Framework | None = None,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Every rank calls it, with its own keys or none. The result goes to `root`, or with None to every rank.

        The timeout covers the whole call, and 0 waits 5 minutes for ranks and not at all for names.
        Ctrl-C closes the cluster. A new GPU result goes to the cluster's `device`. All keys of all ranks must
        have one order, and a result that is not dense in it costs an array of scratch memory.
        """
        return self._membership.reduce(op, keys, root, saturate, omit_nan, {"out": out, "to": to, **options})

    def result(self, device: object = None) -> Array:
        """The last reduction's result, if only taking it failed: `out` didn't fit, or there was no memory."""
        return self._membership.result(device)

    def close(self) -> None:
        """Leaves the cluster within a few seconds. Exports remain."""
        self._membership.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
