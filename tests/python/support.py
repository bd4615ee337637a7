"""Arrays on the host or a GPU with any strides, made with NumPy and the driver alone, and other processes."""

import ctypes
import functools
import importlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p

import gpuferry
import numpy as np
import pytest

ON_REAL_GPU = os.environ["GPUFERRY_TEST_BACKEND"] == "gpu"
DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT8 = [
    f"float8_{name}"
    for name in ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
]

simulated = pytest.mark.skipif(ON_REAL_GPU, reason="needs the simulated driver")
random = np.random.default_rng(7)

# Where fields lie in a DLPack tensor, and where that lies in a versioned capsule.
DATA, DEVICE_TYPE, TYPE_CODE, STRIDES, BYTE_OFFSET, VERSIONED_TENSOR = 0, 8, 20, 32, 40, 32


def values(shape, dtype="float32", order="C"):
    real, imaginary = random.uniform(0, 100, (2, *shape))
    kind = np.dtype(dtype).kind
    return np.array(
        real > 50 if kind == "b" else real + 1j * imaginary if kind == "c" else real, dtype, order=order
    )


def digits():
    """Element (i,j,k) has the digits ijk, counted from 1."""
    return np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k + 111, (2, 3, 4), dtype="float32")


def assert_same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def round_trip(x, **keywords):
    return gpuferry.import_array(gpuferry.export_array(x, lifetime="process"), release=True, **keywords)


def framework(name):
    """On a real GPU, a missing one is a failure."""
    return importlib.import_module(name) if ON_REAL_GPU else pytest.importorskip(name)


def run(*command, **env):
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def python(code, **env):
    """Runs code in a new process, which must print no complaint. Returns what it printed."""
    done = run(sys.executable, "-c", "import gpuferry, numpy as np\n" + textwrap.dedent(code), **env)
    assert done.stderr == "", done.stderr
    return done.stdout.strip()


@contextmanager
def interrupted():
    """Presses Ctrl-C after 0.2 s."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def capsule_address(capsule, name=b"dltensor_versioned"):
    get = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return get(capsule, name)


def address_of(result):
    capsule = result.__dlpack__(max_version=(1, 0))
    return c_void_p.from_address(capsule_address(capsule) + VERSIONED_TENSOR + DATA).value


class Altered:
    """A NumPy array whose versioned capsules are changed by `alter`, which is given their address."""

    def __init__(self, array, alter):
        self.array, self.alter = array, alter

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__(max_version=(1, 0))
        self.alter(capsule_address(capsule))
        return capsule


@functools.cache
def driver():
    library, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    assert library.cuInit(0) == 0 and library.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert library.cuCtxSetCurrent(context) == 0
    return library


def cuda(function, *arguments):
    assert getattr(driver(), function)(*arguments) == 0, function


def calls(name):
    """How often this process has called a function of the simulated driver, or with "*" any."""
    return ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)(("gpuferry_sim_calls", driver()))(name.encode())


class Placed:
    """`view` of a copy of the dense array `whole`, on `device`."""

    def __init__(self, whole, device, view=lambda whole: whole):
        self.whole = whole.copy(order="K")
        self.view, self.on_gpu, self.streams = view(self.whole), device != "cpu", []
        self.host, self.size = c_void_p(self.whole.ctypes.data), c_size_t(self.whole.nbytes)
        self.address = c_void_p()
        if self.on_gpu and whole.size:
            cuda("cuMemAlloc_v2", byref(self.address), self.size)
            cuda("cuMemcpy", self.address, self.host, self.size)

    def __del__(self):
        if self.address:
            driver().cuMemFree_v2(self.address)

    def __dlpack_device__(self):
        return (2 if self.on_gpu else 1, 0)

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.view.__dlpack__(max_version=max_version)
        if self.on_gpu:
            tensor = capsule_address(capsule) + VERSIONED_TENSOR
            c_void_p.from_address(tensor + DATA).value = self.address.value
            ctypes.c_int32.from_address(tensor + DEVICE_TYPE).value = 2
            if self.address:
                c_size_t.from_address(tensor + BYTE_OFFSET).value = self.view.ctypes.data - self.host.value
        return capsule

    def download(self):
        """Brings `whole` and `view` up to date, and returns the view."""
        if self.address:
            cuda("cuMemcpy", self.host, self.address, self.size)
        return self.view


class Interface:
    """A `Placed` array on a GPU with nothing but `__cuda_array_interface__`, as Numba's have."""

    def __init__(self, placed, **changes):
        self.placed, view = placed, placed.view
        address = placed.address.value + view.ctypes.data - placed.host.value if view.size else 0
        own = {name: view.__array_interface__[name] for name in ("shape", "typestr", "strides")}
        self.__cuda_array_interface__ = own | {"version": 3, "data": (address, False)} | changes
