"""Moves arrays between processes and GPUs, and combines them on one GPU.

    ticket = gpuferry.export_array(x)                        # in each worker
    total = gpuferry.sum(tickets, release=True, to="torch")  # in any process

A value is an array, or a tree of dicts, lists and tuples, such as a state_dict.
A key is a ticket, which is a plain str, or a name that you chose.
"""

from . import _frameworks, _inputs, _native, _sparse, _trees  # noqa: F401 - no call then has to import one
from ._clusters import Cluster
from ._errors import (
    ArgumentError,
    ClosedError,
    Error,
    LostError,
    MismatchError,
    NotFoundError,
    OutOfMemoryError,
    TimedOutError,
)
from ._groups import ANY
from ._native import (
    Array,
    Buffer,
    Group,
    accumulate,
    allocate,
    clear,
    close_queue,
    collect,
    concat,
    describe,
    empty_cache,
    export_array,
    import_array,
    last_routes,
    list_exports,
    new_cluster_id,
    new_queue,
    new_total,
    put,
    reduce,
    release,
    sum,
    take,
)
from ._queues import drain, temporary_space
from ._types import Description, Entry

__version__: str = _native.VERSION

__all__ = [
    "ANY",
    "ArgumentError",
    "Array",
    "Buffer",
    "ClosedError",
    "Cluster",
    "Description",
    "Entry",
    "Error",
    "Group",
    "LostError",
    "MismatchError",
    "NotFoundError",
    "OutOfMemoryError",
    "TimedOutError",
    "accumulate",
    "allocate",
    "clear",
    "close_queue",
    "collect",
    "concat",
    "describe",
    "drain",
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
    "temporary_space",
]

# Tracebacks then name the package, and not the private module.
for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = __name__
