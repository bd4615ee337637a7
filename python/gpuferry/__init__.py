"""Moves arrays between processes and GPUs, and combines them on one GPU.

    ticket = gpuferry.export_array(x)                        # in each worker
    total = gpuferry.sum(tickets, release=True, to="torch")  # in any process

A value is an array, or a tree of dicts, lists and tuples, such as a state_dict.
A key is a ticket, which is a plain str, or a name that you chose. `keys` is any iterable of them, or one.

Keywords
--------
The readers are import_array, sum, reduce, concat, collect and take.

to        "numpy", "torch", "cupy" or "jax": that framework allocates the result, from its own pool.
out       An array or a tree to fill and return, on any device and with any strides. None means no `out`.
device    Where a new result goes: "cpu", "cuda:1", an ordinal or a framework's device. "cuda" is GPU 0.
          The default is GPU 0, whichever is current, if a source came from a GPU and this process has one.
order     "C" or "F": how a new result lies in memory. By default it lies as its sources do.
release   Release what was read. A call that fails releases nothing.
timeout   Seconds, or a timedelta. None waits without end, which is the default for groups and queues.
          Elsewhere the default is 0.

Calls that make an export, a total or a queue take these:

replace   If false, a name that is in use is an error. By default its earlier export is released.
lifetime  When it ends if nobody releases it: "process", with its maker; "space", 10 minutes after the last
          process leaves; or "kept", never. The default is "kept" with a name, and else "space".

Most calls also take these:

space     Another space. The default is GPUFERRY_SPACE as it was at the first call, else "default".
stream    A PyTorch or CuPy stream, an object with __cuda_stream__, or a handle. The call then waits only for
          that stream, and for what the framework adds through __dlpack__, unless it must free cached results.
          PyTorch may then refuse a tensor that is not on its current GPU.

Arrays that you can pass
------------------------
- Anything with __dlpack__ or __cuda_array_interface__, with any strides. A tensor that requires a gradient
  gives its values. A sharded JAX array is first gathered on one of its devices.
- NumPy's scalars, fields of records and ml_dtypes. Big-endian and unaligned arrays cost a copy.
- Columns and frames of pandas, Polars and Arrow, or anything with __array__. Labels don't travel, and a
  frame's columns take their common type.
- bytes, array.array, mmap or any other buffer, with the shape and type of its memoryview.

What would lose its meaning is refused: masked or missing values, units, dates, arrays of text, whole records,
and a frame whose large integers would be rounded. PyTorch's lazy views need resolve_conj() or resolve_neg().
`out` must be writable in place, so it can't be a JAX array or a pandas object. Autograd is told of the write.

The types are bool, the integers of 8 to 64 bits, float16, bfloat16, float32, float64, complex64 and
complex128. The float8 types travel and concatenate, but can't be reduced.

Element (i,j,k) stays element (i,j,k) between orders and languages, so a MATLAB array arrives in Fortran order
and is not transposed. Mixing orders takes up to two arrays of scratch memory, and a transposition for each
change of order. An `out` that is not dense in the sources' order costs one more pass.

Results
-------
With neither `to` nor `out`, a reader gives an Array. Only that has `.ticket` and `.count`.
NumPy's results lie on the host and CuPy's on a GPU. PyTorch's and JAX's follow `device`, unless they were
installed without CUDA. With no `device`, JAX puts a host result on its default device. to="jax" costs one
more copy, and refuses a 64-bit result unless jax_enable_x64 is set.

Trees
-----
- A dict or an OrderedDict, whose keys are str or int, arrives as the same. So do a list and a tuple.
  Any other mapping and a dataclass arrive as a dict, and a named tuple as a plain one.
- str, int, float, complex, bool and None arrive as the same. An int must fit in 64 bits, and wraps in a sum.
- SciPy's and PyTorch's sparse arrays keep their class or layout, with duplicate entries added. With
  to="torch" one of SciPy's is a COO tensor, and with any other `to` one of PyTorch's is SciPy's.
- A list of numbers has a leaf for each. For more than a few, give its numpy.asarray().
  A container that has an array interface is an array.
- Each array comes back where it lay, on the host or a GPU, unless you give `device`. The Arrays of one result
  share their memory, which lasts as long as any of them.
- From MATLAB, a struct is a dict, every number an array, and a sparse matrix a csc_array. A cell or struct
  array is a list, or if it is no vector, lists within lists that are indexed as in MATLAB.

As `out`, a tree needs the result's paths, in any order. Its arrays are filled in place, and tied ones once.
Numbers, text and None are replaced in their container. A tuple or a frozen dataclass that holds them is
itself replaced, so it must lie in something that can change. Sparse arrays can't be filled, nor can the lists
for a cell array that is no vector. An optimizer's state_dict() is a copy, so pass it to load_state_dict.

Ctrl-C, fork and graph capture
------------------------------
Ctrl-C ends a wait within 0.1 s, and the call has then had no effect. A transfer that has begun runs to its
end. A call looks for Ctrl-C just before it publishes, adds, releases or empties anything. From 1 ms before
that step until your assignment, the call takes effect and KeyboardInterrupt loses its result. A loop that
must go on afterwards has no such gap if its handler of SIGINT only takes note.

A forked child connects again by itself, and has its own copy of each host result. Inherited buffers, mappings
and GPU results give the status "FORKED", as does every use of a GPU once the parent has started CUDA.

Calls on unpinned host arrays work during a graph capture. A Buffer or a mapping that the capturing thread
drops is closed by its next call after the capture.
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
