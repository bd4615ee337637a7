"""Finds the memory of whatever array a caller passes, or says what it would lose.

A framework is looked at only if the caller has imported it.
"""

from __future__ import annotations

import array as typed_array
import contextlib
import ctypes
import struct
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ._errors import invalid

_ON_CUDA = (2, 13)  # DLPack's device types
_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
_FORMAT_KINDS = {"?": "b", **dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQNc", "u")}
_FORMAT_KINDS |= dict.fromkeys("efd", "f") | dict.fromkeys(("Zf", "Zd"), "c")
_PYTHON_TYPES: dict[object, str] = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Memory(NamedTuple):
    """An array that DLPack can't describe."""

    owner: object
    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    """In elements. None if it is dense in C's order."""
    is_cuda: bool = False
    stream: int | None = None
    """A stream with work on it."""


Adapted = tuple[object, Callable[[], None] | None]
"""A DLPack capsule or a `Memory`. If that only stands in for a target, also what to call once it is filled."""


def adapt(x: Any, stream: int, what: str, is_target: bool) -> Adapted:
    """`what` is its name in a message. `stream` is 0 unless the caller named one."""
    if _is(x, "numpy", "ndarray") or _is(x, "numpy", "generic"):
        return _adapt_numpy(x, what, is_target)
    kind = type(x)  # pandas and xarray have an attribute for each label
    if hasattr(kind, "is_neg") and x.is_neg():  # its capsule would lose the sign
        raise invalid(f"{what} is a lazily negated view, as x.conj().imag is. Use its resolve_neg()")
    if _is(x, "torch", "Tensor"):
        return _adapt_torch(x, stream, what), None
    if _is(x, "jax", "Array"):
        x = _on_one_device(x, what)
    _refuse_nulls(x, what)
    if hasattr(x, "__dlpack__"):
        return _to_capsule(x, stream), None
    if interface := getattr(x, "__cuda_array_interface__", None):
        return _adapt_cuda_interface(x, interface, what, is_target), None
    if hasattr(kind, "nnz"):
        raise invalid(f"{what} is sparse. Give it as SciPy's or PyTorch's, or give its toarray()")
    if hasattr(x, "__array__") or hasattr(x, "__array_interface__"):
        if is_target:
            raise invalid(
                f"out is a {type(x).__name__}, which may give only a copy of itself. Use to='numpy'"
            )
        return _adapt_numpy(_to_numpy(x, what), what, is_target)
    try:
        view = memoryview(x)
    except TypeError:
        name = f"a{'n' * (kind.__name__[0] in 'aeioAEIO')} {kind.__name__}"
        raise TypeError(
            f"{what} must have __dlpack__, an array interface or a buffer, and {name} has none. {_advise(kind)}"
        ) from None
    return _adapt_buffer(view, what, is_target)


def _advise(kind: type) -> str:
    if hasattr(kind, "state_dict"):
        return "Give its state_dict()"
    if hasattr(kind, "__iter__"):
        return "For a tree of its items, give their list()"
    return "A tree may also hold mappings, dataclasses, lists, tuples, numbers, str and None"


def check_out(out: Any) -> bool:
    """Refuses an array that must not change. Says whether a change is to be announced."""
    if _is(out, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if (
            out.requires_grad
            and torch.is_grad_enabled()
            and not (out if out._base is None else out._base).is_leaf
        ):
            raise invalid(
                "out was computed from tensors that require a gradient, which would be wrong. Give out.detach()"
            )
        return True
    if _is(out, "jax", "Array"):  # its capsules don't say so
        raise invalid("out is a JAX array, which must never change. Use to='jax'")
    return False


def announce(tensors: list[Any]) -> None:
    """Tells autograd that they changed."""
    increment = sys.modules["torch"].autograd.graph.increment_version
    try:
        increment(tensors)
    except TypeError:  # before PyTorch 2.5
        for tensor in tensors:
            increment(tensor)


def in_order(items: Any) -> list[Any] | None:
    """None unless it has items, and their order means something."""
    if isinstance(items, (str, bytes, Mapping, set, frozenset)) or getattr(items, "ndim", 1) == 0:
        return None
    return list(items) if isinstance(items, Iterable) else None


def to_seconds(timeout: Any) -> float:
    if _is(timeout, "numpy", "timedelta64"):
        return float(timeout / sys.modules["numpy"].timedelta64(1, "s"))
    if hasattr(timeout, "total_seconds"):
        return float(timeout.total_seconds())
    if not hasattr(timeout, "__float__"):
        raise TypeError(f"timeout must be seconds or None, not {type(timeout).__name__}")
    return float(timeout)


def dtype_name(dtype: Any) -> str:
    """From a name, Python's own types, or a dtype or scalar type of any of the frameworks."""
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if numpy := sys.modules.get("numpy"):
        try:
            own = numpy.dtype(name)  # such as "f4", "double" or "bool_"
        except (TypeError, ValueError, SyntaxError):
            return name
        return str(own.name if own.isnative else own)
    return name


def _is(x: object, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def _to_capsule(x: Any, stream: int) -> object:
    """With no stream the library waits for the whole context, and JAX, which may not have queued its work yet,
    waits here. With one, the producer makes that stream wait for its own.
    """
    asked = {"stream": stream} if stream and x.__dlpack_device__()[0] in _ON_CUDA else {}
    try:
        return x.__dlpack__(max_version=(1, 0), **asked)
    except TypeError:
        return x.__dlpack__(**asked)


def _refuse_mask(what: str, advice: str) -> Exception:
    return invalid(f"{what} has missing values, and their mask would be lost. {advice}")


def _refuse_nulls(x: Any, what: str) -> None:
    """Arrow's and Polars's, which would turn into NaN."""
    if hasattr(type(x), "null_count") and not hasattr(x, "columns"):
        count = x.null_count
        if count() if callable(count) else count:
            raise _refuse_mask(what, "Give its fill_null()")


def _refuse_units(x: object, what: str) -> None:
    own = x if _is(x, "numpy", "ndarray") else type(x)  # others may have an attribute for each label
    if any(hasattr(own, name) and getattr(x, name) is not None for name in ("unit", "units")):
        raise invalid(
            f"{what} has units, which would be lost. Give its bare values, in a unit that you choose"
        )


def _adapt_numpy(x: Any, what: str, is_target: bool) -> Adapted:
    numpy = sys.modules["numpy"]
    if type(x) is not numpy.ndarray:
        _refuse_units(x, what)
        if x.dtype.names is None and numpy.any(getattr(x, "mask", False)):
            raise _refuse_mask(what, "Give its filled(), and pass the mask as another array")
        if is_target and not isinstance(x, numpy.ndarray):
            raise invalid("out is a NumPy scalar, which can't change. Give numpy.empty(())")
        x = numpy.asarray(x)
    dtype = x.dtype
    if dtype.names is not None:
        raise invalid(f"{what} has the fields {dtype.names}. Give one at a time, as x[{dtype.names[0]!r}]")
    if dtype.kind in "mM":
        raise invalid(f"{what} holds {dtype}, whose unit would be lost. Give its view('int64')")
    if dtype.kind in "OSUT":
        raise invalid(
            f"{what} holds {'objects' if dtype.kind == 'O' else 'text'}. Convert it to numbers with astype"
        )
    if is_target and not x.flags.writeable:
        raise invalid("out is read-only")

    # A complex field of records can be aligned, and yet have strides that are no whole elements.
    if (
        dtype.isnative
        and x.flags.aligned
        and (x.flags.forc or not any(n % dtype.itemsize for n in x.strides))
    ):
        return _describe_numpy(x), None
    plain = x.astype(dtype.newbyteorder("="))
    return _describe_numpy(plain), (lambda: numpy.copyto(x, plain)) if is_target else None


def _describe_numpy(x: Any) -> object:
    if x.dtype.isbuiltin == 1 and x.dtype.char not in "gG":
        with contextlib.suppress(BufferError):  # it is read-only
            return x.__dlpack__()
    strides = tuple(stride // x.itemsize for stride in x.strides)
    return Memory(x, x.ctypes.data, x.dtype.name, x.shape, strides)


def _adapt_torch(x: Any, stream: int, what: str) -> object:
    torch = sys.modules["torch"]
    if _is(x, "torch.masked", "MaskedTensor"):
        raise _refuse_mask(what, "Give its get_data() and get_mask() as two arrays")
    if hasattr(x, "full_tensor"):
        raise invalid(f"{what} is spread over processes. Give its full_tensor() or to_local()")
    x = x.detach()
    # Most of the time of __dlpack__ goes to checks, of which these are all that concern a plain tensor.
    if type(x) is torch.Tensor and not stream and x.layout is torch.strided and not x.is_conj():
        return torch.utils.dlpack.to_dlpack(x)
    return _to_capsule(x, stream)


def _on_one_device(x: Any, what: str) -> Any:
    jax = sys.modules["jax"]
    if isinstance(x, jax.core.Tracer):
        raise invalid(f"{what} is being traced, so it has no values yet. Call this outside jax.jit")
    if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        raise invalid(f"{what} holds random keys. Give its jax.random.key_data()")
    devices = x.sharding.device_set
    if len(devices) == 1:
        return x
    if x.is_fully_replicated:
        return x.addressable_data(0)
    if not x.is_fully_addressable:
        raise invalid(f"{what} is spread over processes. Give its addressable_data(), or gather it first")
    return jax.device_put(x, min(devices, key=lambda device: device.id))


def _to_numpy(x: Any, what: str) -> Any:
    import numpy

    if _is(x, "pandas", "DataFrame"):
        labelled = list(x.items())
    elif _is(x, "polars", "DataFrame"):
        labelled = list(x.to_dict().items())
    elif _is(x, "pyarrow", "Table") or _is(x, "pyarrow", "RecordBatch"):
        labelled = list(zip(x.column_names, x.columns, strict=True))
    elif (
        _is(x, "pandas", "Series")
        or _is(x, "pandas", "Index")
        or _is(x, "pandas.api.extensions", "ExtensionArray")
    ):
        return _column_values(x, what)
    else:
        _refuse_units(x, what)
        return numpy.asanyarray(x)

    columns = [_column_values(column, f"column {label!r} of {what}") for label, column in labelled]
    whole = numpy.stack(columns).T if columns else numpy.empty((len(x), 0))
    for (label, _), column, joined in zip(labelled, columns, whole.T, strict=True):
        if column.dtype.kind in "iu" and joined.dtype.kind in "fc" and (abs(joined) >= 2**53).any():
            raise invalid(f"column {label!r} of {what} would be rounded to {whole.dtype}. Give it by itself")
    return whole


def _column_values(column: Any, what: str) -> Any:
    import numpy

    _refuse_nulls(column, what)
    dtype: Any = getattr(column, "dtype", None)
    if hasattr(dtype, "na_value") and dtype.kind in _KINDS:  # one of pandas's types with a mask
        if column.isna().any() and dtype.na_value is sys.modules["pandas"].NA:
            raise _refuse_mask(what, "Give its fillna(), or its to_numpy(float, na_value=numpy.nan)")
        return numpy.asarray(column, getattr(dtype, "numpy_dtype", None))
    values = numpy.asarray(column)
    if hasattr(dtype, "categories") and values.dtype != dtype.categories.dtype and column.isna().any():
        raise _refuse_mask(what, "Give its fillna(), or its codes")
    if values.dtype.kind not in _KINDS:
        raise invalid(f"{what} holds {dtype or values.dtype}, and not numbers. Convert it first")
    return values


def _name_by_kind(kind: str, size_bytes: int) -> str:
    return "bool" if kind == "b" else f"{_KINDS.get(kind, kind)}{8 * size_bytes}"


def _adapt_cuda_interface(x: object, interface: dict[str, Any], what: str, is_target: bool) -> Memory:
    typestr, (address, is_read_only) = interface["typestr"], interface["data"]
    if interface.get("mask") is not None:
        raise _refuse_mask(what, "Give the values and the mask as two arrays")
    if is_target and is_read_only:
        raise invalid("out is read-only")
    if typestr[0] == ">" or typestr[1] not in _KINDS:
        raise invalid(f"{what} holds {typestr!r}. Convert it to plain numbers on its GPU")
    size_bytes, strides = int(typestr[2:]), interface.get("strides")
    if strides is None and type(x).__module__.startswith("numba"):  # it calls a broadcast array dense
        strides = getattr(x, "strides", None)
    if strides is not None:
        if any(stride % size_bytes for stride in strides):
            raise invalid(f"{what} has strides that are no whole elements. Give a dense copy of it")
        strides = tuple(stride // size_bytes for stride in strides)
    dtype = _name_by_kind(typestr[1], size_bytes)
    return Memory(x, address or 0, dtype, tuple(interface["shape"]), strides, True, interface.get("stream"))


def _adapt_buffer(view: memoryview, what: str, is_target: bool) -> Adapted:
    """Python 3.10's stable interface lacks the buffer protocol, and ctypes finds only dense, writable memory."""
    code = view.format.lstrip("@=<>!")
    if code not in _FORMAT_KINDS:
        raise invalid(f"{what} has the buffer format {view.format!r}. Give plain numbers")
    dtype, shape = _name_by_kind(_FORMAT_KINDS[code], view.itemsize), tuple(view.shape or ())
    is_swapped = view.format[0] in ">!" and view.itemsize > 1
    if view.c_contiguous and not view.readonly and not is_swapped:
        held = (ctypes.c_char * view.nbytes).from_buffer(view)
        if ctypes.addressof(held) % min(view.itemsize, 8) == 0:
            return Memory(held, ctypes.addressof(held), dtype, shape), None
    if is_target:
        raise invalid(
            "out is read-only" if view.readonly else "out is no plain, dense buffer. Give numpy.asarray(out)"
        )
    part_bytes = view.itemsize // len(code)
    copy = typed_array.array(
        next(code for code in "BHIQ" if struct.calcsize(code) == part_bytes), view.tobytes()
    )
    if is_swapped:
        copy.byteswap()
    return Memory(copy, copy.buffer_info()[0], dtype, shape), None
