"""Capsules in both directions: versions, flags, streams, and who keeps memory alive."""

import ctypes
import pickle
import sys
from ctypes import byref, c_void_p

import gpuferry
import numpy as np
import pytest
from support import (
    DEVICE_TYPE,
    STRIDES,
    TYPE_CODE,
    VERSIONED_TENSOR,
    Altered,
    Placed,
    assert_same,
    capsule_address,
    cuda,
    python,
    simulated,
    values,
)

FLAGS, READ_ONLY, IS_COPIED = 24, 1, 2


def setting(offset, value):
    return lambda address: setattr(ctypes.c_uint8.from_address(address + offset), "value", value)


def flags_of(capsule):
    return ctypes.c_uint64.from_address(capsule_address(capsule) + FLAGS).value


class Legacy:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_legacy_producers_and_consumers_work():
    x, out = values((3, 4)), np.zeros((3, 4), "float32")
    ticket = gpuferry.export_array(Legacy(x))
    gpuferry.import_array(ticket, out=Legacy(out))
    assert_same(out, x)
    for copy in (True, False):
        assert_same(np.from_dlpack(Legacy(gpuferry.import_array(ticket, copy=copy))), x)


def test_no_reference_to_the_callers_array_is_kept():
    x = values((3, 4))
    before = sys.getrefcount(x)
    gpuferry.import_array(gpuferry.export_array(x), out=x)
    assert sys.getrefcount(x) == before


def test_bfloat16_sums_in_float32():
    def bfloat16(*numbers):
        bits = (np.float32(numbers).view("uint32") >> 16).astype("uint16")
        return Altered(bits, setting(VERSIONED_TENSOR + TYPE_CODE, 4))

    keys, out = (
        [gpuferry.export_array(bfloat16(*part)) for part in ([256, 1], [1, 2], [1, 3])],
        bfloat16(0, 0),
    )
    assert gpuferry.sum(keys).dtype == "bfloat16"
    assert_same(gpuferry.sum(keys, out=out).array, bfloat16(258, 6).array)


@pytest.mark.parametrize(
    ("offset", "value", "words"),
    [
        (0, 2, "DLPack 2"),
        (FLAGS, READ_ONLY, "out is read-only"),
        (FLAGS, IS_COPIED, "only a copy"),
        (VERSIONED_TENSOR + DEVICE_TYPE, 10, "device type 10"),
        (VERSIONED_TENSOR + TYPE_CODE, 10, "code 10, 32 bits"),
    ],
)
def test_an_unusable_capsule_is_refused(offset, value, words):
    ticket = gpuferry.export_array(values((3,)))
    with pytest.raises(gpuferry.ArgumentError, match=words):
        gpuferry.import_array(ticket, out=Altered(values((3,)), setting(offset, value)), release=True)
    assert len(gpuferry.list_exports()) == 1


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_negative_strides_may_come_wrapped(dtype):
    """CuPy has divided byte strides as unsigned numbers."""

    def unsigned(x):
        def alter(address):
            strides = c_void_p.from_address(address + VERSIONED_TENSOR + STRIDES).value
            (ctypes.c_uint64 * 2).from_address(strides)[:] = [n % 2**64 // x.itemsize for n in x.strides]

        return Altered(x, alter)

    x, out = values((3, 4), dtype)[:, ::-1], np.zeros((3, 4), dtype)[::-1]
    gpuferry.import_array(gpuferry.export_array(unsigned(x)), out=unsigned(out))
    assert_same(out, x)


def test_a_view_whose_capsule_would_lose_its_sign_is_refused():
    class Negated(Legacy):
        def is_neg(self):
            return True

    with pytest.raises(gpuferry.ArgumentError, match="resolve_neg"):
        gpuferry.export_array(Negated(values((3,))))


def test_an_import_is_private_and_writable():
    x = values((5,))
    ticket = gpuferry.export_array(x)
    np.from_dlpack(gpuferry.import_array(ticket))[:] = 0
    assert_same(gpuferry.import_array(ticket), x)


def test_a_mapped_import_is_read_only(device):
    ticket = gpuferry.export_array(Placed(values((1 << 20,)), device))
    mapped = gpuferry.import_array(ticket, copy=False)
    assert gpuferry.last_routes() == {"host" if device == "cpu" else "mapped"}
    assert flags_of(mapped.__dlpack__(max_version=(1, 0))) == READ_ONLY
    assert flags_of(mapped.__dlpack__(max_version=(1, 3), copy=True)) == IS_COPIED
    with pytest.raises(gpuferry.ArgumentError, match="read-only"):
        gpuferry.import_array(ticket, out=mapped)


def test_a_result_leaves_its_gpu_only_by_a_copy():
    x = values((3, 4))
    result = gpuferry.import_array(gpuferry.export_array(x), device=np.int64(0))
    assert result.__dlpack_device__() == (2, 0)
    assert_same(np.from_dlpack(result, device="cpu"), x)
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(result, device="cpu", copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(result, copy=False)


@pytest.mark.parametrize("copy", [True, False])
def test_a_tensor_keeps_its_memory(copy):
    x = values((1000,))
    with gpuferry.import_array(gpuferry.export_array(x), copy=copy, release=True) as result:
        tensor = np.from_dlpack(result)
    with pytest.raises(gpuferry.ArgumentError, match="closed"):
        np.from_dlpack(result)
    del result
    for _ in range(20):
        gpuferry.import_array(gpuferry.export_array(values((1000,))), release=True)
    assert_same(tensor, x)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_hold_ends_with_the_last_capsule(device, max_version):
    with gpuferry.allocate(10, "int8", device) as buffer:
        capsule = gpuferry.import_array(buffer.publish(), copy=False, release=True).__dlpack__(
            max_version=max_version
        )
        with pytest.raises(gpuferry.TimedOutError, match="1 reader"):
            buffer.reclaim()
        del capsule
        buffer.reclaim()


def test_a_deleter_needs_no_gil_and_no_python():
    """A thread that Python has never seen calls one deleter, and C's exit handlers call another."""
    python("""
        import ctypes
        from ctypes import byref, c_void_p
        from support import capsule_address

        def consume(ticket):
            capsule = gpuferry.import_array(ticket, copy=False, release=True).__dlpack__(max_version=(1, 0))
            address = capsule_address(capsule)
            ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), None)
            return c_void_p.from_address(address + 16), c_void_p(address)

        libc, thread = ctypes.PyDLL(None), c_void_p()  # these calls keep the GIL
        buffer = gpuferry.allocate(10, "int8", "cpu")
        assert libc.pthread_create(byref(thread), None, *consume(buffer.publish())) == 0
        assert libc.pthread_join(thread, None) == 0
        buffer.reclaim()
        assert getattr(libc, "__cxa_atexit")(*consume(buffer.publish()), None) == 0
    """)


def test_arrays_may_be_left_to_the_end_of_the_process(device):
    python(f"""
        ticket = gpuferry.export_array(np.ones(9), lifetime="process")
        kept = [gpuferry.import_array(ticket, device="{device}", copy=copy) for copy in (True, False)]
        kept += [array.__dlpack__() for array in kept] + [kept]
    """)


@pytest.mark.parametrize("work", ["gpuferry.sum(slowly(key))", "np.array(gpuferry.import_array(key))"])
def test_a_daemon_thread_may_be_in_a_call_when_python_exits(work):
    python(f"""
        import threading, time
        key = gpuferry.export_array(np.ones(1 << 18), lifetime="process")

        def slowly(key):
            time.sleep(0.01)
            yield key

        def work():
            while True:
                {work}

        # On Windows, time.sleep fails this late.
        held = threading.Lock()
        held.acquire()

        class Slow:
            def __del__(self, wait=held.acquire):
                wait(timeout=0.1)

        np.slow = Slow()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """)


def test_a_forked_child_has_its_own_results_and_drops_its_parents_buffers():
    python("""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside the library's thread
        buffer = gpuferry.allocate(9, "float64", "cpu")
        np.from_dlpack(buffer)[:] = 1
        ticket = buffer.publish(lifetime="process")
        private, mapped = np.from_dlpack(gpuferry.import_array(ticket)), gpuferry.import_array(ticket, copy=False)
        tensor = np.from_dlpack(mapped)
        if os.fork() == 0:
            private[:] = 2
            try:
                np.from_dlpack(mapped)
            except gpuferry.Error as refusal:
                del mapped, tensor, buffer
                os._exit(refusal.status != "FORKED" or int(np.sum(gpuferry.sum([ticket] * 2))) - 18)
            os._exit(1)
        assert os.wait()[1] == 0 and private.sum() == tensor.sum() == 9
        gpuferry.release(ticket)
        try:
            buffer.reclaim()
        except gpuferry.TimedOutError:
            raise SystemExit(0)
        raise SystemExit("the child ended its parent's hold")
    """)


def test_an_array_is_not_pickled():
    with pytest.raises(TypeError, match="pass the ticket"):
        pickle.dumps(gpuferry.allocate(1, "int8", "cpu"))


@simulated
@pytest.mark.parametrize("is_named", [False, True])
def test_an_export_waits_for_queued_work(is_named):
    """The simulated driver runs a stream's work only when something waits for it."""
    old, new, stream = Placed(values((9,)), "cuda"), Placed(values((9,)), "cuda"), c_void_p()
    cuda("cuCtxSynchronize")
    cuda("cuStreamCreate", byref(stream), 1)
    cuda("cuMemcpyAsync", old.address, new.address, old.size, stream)
    named = stream.value if is_named else None
    assert_same(gpuferry.import_array(gpuferry.export_array(old, stream=named)), new.view)
    assert old.streams == [named]


def test_the_default_stream_is_passed_as_dlpack_numbers_it(device):
    class Stream:
        def __cuda_stream__(self):
            return 0, 0

    source = Placed(values((9,)), device)
    gpuferry.export_array(source, stream=Stream())
    assert source.streams == [None if device == "cpu" else 1]
