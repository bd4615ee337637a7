"""Results as the frameworks' own arrays, and what the frameworks are doing."""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import error, invalid

if TYPE_CHECKING:
    from ._native import Array

Maker = Callable[[tuple[int, ...], str, str, str], Any]
"""From shape, dtype, order and device to an array to fill, or to a function that takes an `Array`."""


def choose(
    to: object, device: str | None, order: object, default_gpu: int
) -> tuple[Maker, str | None, object]:
    """Imports the framework. Gives the device and order too, where it has a say in them."""
    if not isinstance(to, str) or to not in _MAKERS:
        raise invalid(f"to is {to!r}, which is none of {', '.join(_MAKERS)}")
    module = importlib.import_module(to)
    if to == "jax" and device == "cpu" and _has_gpu(to, module):
        return functools.partial(_make_jax, host=module.local_devices(backend="cpu")[0]), device, "C"
    if to == "cupy":
        if device == "cpu":
            raise invalid("CuPy's arrays lie on a GPU, so device can't be 'cpu'")
        device = device or f"cuda:{default_gpu}"
    elif device != "cpu" and not _has_gpu(to, module):
        if device is not None:
            raise invalid(f"{to} has no GPU in this process, so device can't be {device!r}")
        device = "cpu"
    return _MAKERS[to], device, "C" if to == "jax" else order


def to_numpy(bits: Array, name: str, dtype: object, copy: bool | None) -> Any:
    """For a host array whose elements are of type `name`."""
    numpy = importlib.import_module("numpy")
    values = numpy.from_dlpack(bits).view(_numpy_type(name))
    if copy is False and dtype is not None and values.dtype != dtype:
        raise ValueError(f"the array is {name}, and can't be {dtype} without a copy")
    return (numpy.array if copy else numpy.asarray)(values, dtype)


def to_jax(result: Array, host: object = None) -> Any:
    """A copy. One from the host goes where a NumPy array would, unless `host` is a device."""
    jax = importlib.import_module("jax")
    if result.device == "cpu" or not _has_gpu("jax", jax):
        return jax.numpy.array(result.__array__(), device=host)
    with jax.ensure_compile_time_eval():  # a tracer would keep the result's memory, and copy it later
        if result.order == "C":
            return jax.dlpack.from_dlpack(result).copy().block_until_ready()
        ordinal = result.__dlpack_device__()[1]
        gpus = (gpu for gpu in jax.local_devices(backend="cuda") if gpu.local_hardware_id == ordinal)
        return jax.device_put(result.__array__(), next(gpus))


def compare(result: Array, other: Any, how: str) -> Any:
    """NumPy would leave some comparisons with a tensor to Python, which then compares identities."""
    numpy = importlib.import_module("numpy")
    return getattr(operator, how)(
        result.__array__(), numpy.asanyarray(other) if hasattr(other, "__array__") else other
    )


def is_capturing() -> bool:
    """Whether PyTorch's or CuPy's current stream is capturing a graph. To be asked only with a context current."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    try:
        if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return True
        return bool(cupy and (stream := cupy.cuda.get_current_stream()).ptr and stream.is_capturing())
    except (AttributeError, RuntimeError):  # it is half imported, or its context has failed
        return False


def _has_gpu(name: str, module: Any) -> bool:
    if name == "jax":
        return bool(module.default_backend() == "gpu")
    # Asking whether CUDA is available would start it, after which no forked child could.
    return name == "torch" and module.version.cuda is not None


def _numpy_type(name: str) -> Any:
    if not name.startswith(("bfloat", "float8")):
        return name
    try:
        return getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise TypeError(
            f"NumPy has {name} only through ml_dtypes. Install a recent one, or use to='torch'"
        ) from None


def _with_room(allocate: Callable[[], Any], shortage: type[BaseException]) -> Any:
    try:
        return allocate()
    except shortage:
        importlib.import_module("gpuferry").empty_cache()
    try:
        return allocate()
    except shortage as cause:
        if shortage.__name__ == "JaxRuntimeError" and "RESOURCE_EXHAUSTED" not in str(cause):
            raise
        raise error("OUT_OF_MEMORY", str(cause)) from cause


def make_numpy(shape: tuple[int, ...], dtype: str, order: str, _device: str) -> Any:
    numpy = importlib.import_module("numpy")
    return _with_room(lambda: numpy.empty(shape, _numpy_type(dtype), order), MemoryError)


def _make_torch(shape: tuple[int, ...], dtype: str, order: str, device: str) -> Any:
    torch = importlib.import_module("torch")
    if not hasattr(torch, dtype):
        raise TypeError(f"PyTorch has no {dtype}. Use to='numpy'")
    axes = range(len(shape)) if order == "C" else range(len(shape) - 1, -1, -1)
    return _with_room(
        lambda: torch.empty_permuted(shape, tuple(axes), dtype=getattr(torch, dtype), device=device),
        torch.cuda.OutOfMemoryError,
    )


def _make_cupy(shape: tuple[int, ...], dtype: str, order: str, device: str) -> Any:
    cupy = importlib.import_module("cupy")
    with cupy.cuda.Device(int(device.removeprefix("cuda:"))):
        return _with_room(lambda: cupy.empty(shape, _numpy_type(dtype), order), MemoryError)


def _make_jax(_shape: tuple[int, ...], dtype: str, _order: str, _device: str, host: object = None) -> Any:
    """JAX's arrays never change, so one can't be made first and filled."""
    jax = importlib.import_module("jax")
    if (narrowed := jax.dtypes.canonicalize_dtype(_numpy_type(dtype))).name != dtype:
        raise invalid(
            f"the result is {dtype}, which JAX would narrow to {narrowed}. Set jax_enable_x64, or use to='numpy'"
        )
    return lambda result: _with_room(
        lambda: jax.block_until_ready(to_jax(result, host)), jax.errors.JaxRuntimeError
    )


_MAKERS: dict[str, Maker] = {"numpy": make_numpy, "torch": _make_torch, "cupy": _make_cupy, "jax": _make_jax}
