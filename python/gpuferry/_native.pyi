"""The types of the native module. Its docstrings are in python/src."""

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, SupportsIndex, TypeAlias, TypeVar, final, overload

from typing_extensions import Self, Unpack, disjoint_base

from ._groups import AnyRank
from ._types import (
    Description,
    Entry,
    ExchangeOptions,
    Framework,
    GroupOptions,
    Keys,
    Lifetime,
    Operation,
    Operations,
    Order,
    Path,
    ReadOptions,
    TakeOptions,
    Timeout,
)

__all__ = [
    "VERSION",
    "Array",
    "Buffer",
    "Group",
    "Membership",
    "TemporarySpace",
    "_restore",
    "accumulate",
    "allocate",
    "clear",
    "close_queue",
    "collect",
    "concat",
    "describe",
    "empty_cache",
    "export_array",
    "import_array",
    "last_routes",
    "list_exports",
    "new_cluster_id",
    "new_queue",
    "new_total",
    "put",
    "reduce",
    "release",
    "sum",
    "take",
]

_Out = TypeVar("_Out")
_Counts: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Value: TypeAlias = Any  # an Array or a tree, as was exported

VERSION: str

@disjoint_base
class Array:
    ticket: str | None
    count: int | None
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def order(self) -> Order: ...
    @property
    def device(self) -> str: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any: ...
    def __jax_array__(self) -> Any: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __format__(self, specification: str) -> str: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __eq__(self, other: object, /) -> Any: ...
    def __ne__(self, other: object, /) -> Any: ...
    def __lt__(self, other: object, /) -> Any: ...
    def __le__(self, other: object, /) -> Any: ...
    def __gt__(self, other: object, /) -> Any: ...
    def __ge__(self, other: object, /) -> Any: ...
    def __hash__(self) -> int: ...

@final
class Buffer(Array):
    @property
    def tree(self) -> Any: ...
    def publish(
        self,
        name: str | None = None,
        *,
        replace: bool = True,
        lifetime: Lifetime | None = None,
        stream: object = None,
    ) -> str: ...
    def reclaim(self, *, timeout: Timeout = 0) -> None: ...
    def __reduce__(self) -> NoReturn: ...

@final
class Membership:
    def __new__(cls, id: str, rank: int, size: int, device: object, timeout: Timeout) -> Self: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def reduce(
        self,
        op: Operation,
        keys: Keys,
        root: int | None,
        saturate: bool,
        omit_nan: bool,
        keywords: dict[str, Any],
    ) -> Any: ...
    def result(self, device: object) -> Array: ...
    def close(self) -> None: ...

@final
class Group:
    def __new__(
        cls, name: str, rank: int, size: int, *, timeout: Timeout = None, space: str | None = None
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def all_reduce(
        self,
        x: object,
        op: Operations = "sum",
        *,
        weight: float | None = None,
        dtype: object = None,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[GroupOptions],
    ) -> _Value: ...
    def reduce(
        self,
        x: object,
        op: Operations = "sum",
        root: int = 0,
        *,
        weight: float | None = None,
        dtype: object = None,
        saturate: bool = False,
        omit_nan: bool = False,
        **options: Unpack[GroupOptions],
    ) -> _Value: ...
    def broadcast(self, x: object, root: int = 0, **options: Unpack[GroupOptions]) -> _Value: ...
    def all_gather(self, x: object, axis: int | None = None, **options: Unpack[GroupOptions]) -> _Value: ...
    def gather(
        self, x: object, root: int = 0, axis: int | None = None, **options: Unpack[GroupOptions]
    ) -> _Value: ...
    def scatter(
        self, xs: Iterable[object] | None, root: int = 0, **options: Unpack[GroupOptions]
    ) -> _Value: ...
    def barrier(self, *, timeout: Timeout = ...) -> None: ...
    def send(
        self, x: object, to: int, tag: int = 0, *, timeout: Timeout = ..., stream: object = None
    ) -> None: ...
    def receive(
        self,
        source: int | AnyRank = ...,
        tag: int = 0,
        *,
        with_source: bool = False,
        **options: Unpack[GroupOptions],
    ) -> _Value: ...
    def exchange(
        self,
        x: object,
        to: int | None,
        source: int | AnyRank | None,
        tag: int = 0,
        *,
        with_source: bool = False,
        **options: Unpack[ExchangeOptions],
    ) -> _Value: ...
    def shrink(self, *, timeout: Timeout = ...) -> Group: ...
    def _refuse(self, call: str, reason: str) -> NoReturn: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    def __reduce__(self) -> NoReturn: ...

@final
class TemporarySpace:
    def __new__(cls) -> Self: ...
    @property
    def name(self) -> str: ...
    def close(self) -> None: ...

def new_queue(
    capacity: int | None = None,
    name: str | None = None,
    *,
    replace: bool = True,
    lifetime: Lifetime | None = None,
    space: str | None = None,
) -> str: ...
def put(
    key: str, x: object, timeout: Timeout = None, *, stream: object = None, space: str | None = None
) -> None: ...
def take(key: str, timeout: Timeout = None, **options: Unpack[TakeOptions]) -> _Value: ...
def close_queue(key: str, *, timeout: Timeout = 0, space: str | None = None) -> None: ...
def _restore(bytes: bytes, dtype: str, shape: tuple[int, ...], order: Order, device: str) -> Array: ...
def allocate(
    shape: object,
    dtype: object = None,
    device: object = None,
    *,
    order: Order = "C",
    space: str | None = None,
) -> Buffer: ...
def empty_cache() -> None: ...
def new_cluster_id() -> str: ...
def export_array(
    x: object,
    name: str | None = None,
    *,
    replace: bool = True,
    lifetime: Lifetime | None = None,
    stream: object = None,
    space: str | None = None,
) -> str: ...
def new_total(
    op: Operations = "sum",
    name: str | None = None,
    *,
    saturate: bool = False,
    omit_nan: bool = False,
    dtype: object = None,
    replace: bool = True,
    lifetime: Lifetime | None = None,
    space: str | None = None,
) -> str: ...
def accumulate(
    key: str,
    x: object,
    *,
    weight: float | None = None,
    id: SupportsIndex | None = None,
    timeout: Timeout = 0,
    stream: object = None,
    space: str | None = None,
) -> None: ...
def release(keys: str | Iterable[str | None] | None, *, space: str | None = None) -> None: ...
def clear(prefix: str = ..., *, space: str | None = None) -> int: ...
def describe(
    key: str, *, timeout: Timeout = 0, after: str | None = None, space: str | None = None
) -> Description: ...
def list_exports(prefix: str = "", *, space: str | None = None) -> list[Entry]: ...
def last_routes() -> set[str]: ...
@overload
def import_array(
    key: str,
    *,
    out: None = None,
    to: None = None,
    copy: bool = True,
    after: str | None = None,
    path: Path | None = None,
    part: object = None,
    **options: Unpack[ReadOptions],
) -> _Value: ...
@overload
def import_array(
    key: str,
    *,
    out: None = None,
    to: Framework,
    copy: bool = True,
    after: str | None = None,
    path: Path | None = None,
    part: object = None,
    **options: Unpack[ReadOptions],
) -> Any: ...
@overload
def import_array(
    key: str,
    *,
    out: _Out,
    to: None = None,
    copy: bool = True,
    after: str | None = None,
    path: Path | None = None,
    part: object = None,
    **options: Unpack[ReadOptions],
) -> _Out: ...
@overload
def sum(
    keys: Keys,
    *,
    out: None = None,
    to: None = None,
    weights: Iterable[float] | None = None,
    dtype: object = None,
    at: Iterable[_Counts] | None = None,
    shape: _Counts | None = None,
    **options: Unpack[ReadOptions],
) -> _Value: ...
@overload
def sum(
    keys: Keys,
    *,
    out: None = None,
    to: Framework,
    weights: Iterable[float] | None = None,
    dtype: object = None,
    at: Iterable[_Counts] | None = None,
    shape: _Counts | None = None,
    **options: Unpack[ReadOptions],
) -> Any: ...
@overload
def sum(
    keys: Keys,
    *,
    out: _Out,
    to: None = None,
    weights: Iterable[float] | None = None,
    dtype: object = None,
    at: Iterable[_Counts] | None = None,
    shape: _Counts | None = None,
    **options: Unpack[ReadOptions],
) -> _Out: ...
@overload
def reduce(
    op: Operations,
    keys: Keys,
    *,
    out: None = None,
    to: None = None,
    saturate: bool = False,
    omit_nan: bool = False,
    weights: Iterable[float] | None = None,
    dtype: object = None,
    at: Iterable[_Counts] | None = None,
    shape: _Counts | None = None,
    **options: Unpack[ReadOptions],
) -> _Value: ...
@overload
def reduce(
    op: Operations,
    keys: Keys,
    *,
    out: None = None,
    to: Framework,
    saturate: bool = False,
    omit_nan: bool = False,
    weights: Iterable[float] | None = None,
    dtype: object = None,
    at: Iterable[_Counts] | None = None,
    shape: _Counts | None = None,
    **options: Unpack[ReadOptions],
) -> Any: ...
@overload
def reduce(
    op: Operations,
    keys: Keys,
    *,
    out: _Out,
    to: None = None,
    saturate: bool = False,
    omit_nan: bool = False,
    weights: Iterable[float] | None = None,
    dtype: object = None,
    at: Iterable[_Counts] | None = None,
    shape: _Counts | None = None,
    **options: Unpack[ReadOptions],
) -> _Out: ...
@overload
def concat(
    keys: Keys, axis: int = 0, *, out: None = None, to: None = None, **options: Unpack[ReadOptions]
) -> _Value: ...
@overload
def concat(
    keys: Keys, axis: int = 0, *, out: None = None, to: Framework, **options: Unpack[ReadOptions]
) -> Any: ...
@overload
def concat(
    keys: Keys, axis: int = 0, *, out: _Out, to: None = None, **options: Unpack[ReadOptions]
) -> _Out: ...
@overload
def collect(
    key: str, count: int | None = None, *, out: None = None, to: None = None, **options: Unpack[ReadOptions]
) -> _Value: ...
@overload
def collect(
    key: str, count: int | None = None, *, out: None = None, to: Framework, **options: Unpack[ReadOptions]
) -> Any: ...
@overload
def collect(
    key: str, count: int | None = None, *, out: _Out, to: None = None, **options: Unpack[ReadOptions]
) -> _Out: ...
