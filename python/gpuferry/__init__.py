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
    Error,
    LostError,
    MismatchError,
    NotFoundError,
    OutOfMemoryError,
    TimedOutError,
)
from ._native import (
    Array,
    Buffer,
    accumulate,
    allocate,
    clear,
    collect,
    concat,
    describe,
    empty_cache,
    export_array,
    import_array,
    last_routes,
    list_exports,
    new_cluster_id,
    new_total,
    reduce,
    release,
    sum,
)
from ._types import Description, Entry

__version__: str = _native.VERSION

__all__ = [
    "ArgumentError",
    "Array",
    "Buffer",
    "Cluster",
    "Description",
    "Entry",
    "Error",
    "LostError",
    "MismatchError",
    "NotFoundError",
    "OutOfMemoryError",
    "TimedOutError",
    "accumulate",
    "allocate",
    "clear",
    "collect",
    "concat",
    "describe",
    "empty_cache",
    "export_array",
    "import_array",
    "last_routes",
    "list_exports",
    "new_cluster_id",
    "new_total",
    "reduce",
    "release",
    "sum",
]

# Tracebacks then name the package, and not the private module.
for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = __name__
