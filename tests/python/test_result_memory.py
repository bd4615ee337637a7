"""The memory of results on a GPU: when it is reused, and when it is freed."""

import ctypes
import textwrap
from ctypes import byref, c_size_t, c_void_p

import gpuferry
import numpy as np
import pytest
from support import Placed, address_of, assert_same, calls, cuda, python, round_trip, simulated

IS_LEGACY_IPC_CAPABLE = 10

# A GPU of 64 MiB caches 4.
SMALL_GPU = """
from support import Placed, address_of, assert_same, calls, cuda, round_trip
import pytest
def result(mib):
    return round_trip(np.ones(int(mib * 2**20), "u1"), device=0)
"""


@pytest.fixture(autouse=True)
def empty_cache():
    gpuferry.empty_cache()


def on_a_small_gpu(code, tmp_path):
    python(SMALL_GPU + textwrap.dedent(code), GPUFERRY_SIM_MEMORY_MIB="64", GPUFERRY_SIM_DIR=str(tmp_path))


def test_a_result_is_ordinary_device_memory():
    result, answer = round_trip(np.ones(1 << 20), device=0), ctypes.c_uint64()
    cuda("cuPointerGetAttribute", byref(answer), IS_LEGACY_IPC_CAPABLE, c_void_p(address_of(result)))
    assert answer.value == 1


@simulated
def test_a_loop_allocates_twice_and_dropping_calls_nothing():
    key = gpuferry.export_array(np.ones(1000))
    result = gpuferry.import_array(key, device=0)
    before = calls("cuMemAlloc_v2"), calls("cuMemFree_v2")
    for _ in range(10):
        result = gpuferry.import_array(key, device=0)
    assert (calls("cuMemAlloc_v2"), calls("cuMemFree_v2")) == (before[0] + 1, before[1])

    closed, capsule = gpuferry.import_array(key, device=0), gpuferry.import_array(key, device=0).__dlpack__()
    before = calls("*")
    closed.close()
    del result, capsule
    assert calls("*") == before


@simulated
@pytest.mark.parametrize("then", ["reuse", "reuse on a stream", "free"])
def test_work_that_is_queued_on_a_dropped_result_sees_its_values(then):
    """The simulated driver runs a stream's work only when something waits for it."""
    seen, side, named = Placed(np.zeros(1000), "cuda"), c_void_p(), c_void_p()
    twos, result = gpuferry.export_array(np.full(1000, 2.0)), round_trip(np.ones(1000), device=0)
    address = address_of(result)
    cuda("cuStreamCreate", byref(side), 1)
    cuda("cuStreamCreate", byref(named), 1)
    for _ in range(20):
        cuda("cuMemcpyAsync", seen.address, c_void_p(address), c_size_t(8000), side)
    del result
    if then == "free":
        gpuferry.empty_cache()
    else:
        later = gpuferry.import_array(twos, device=0, stream=None if then == "reuse" else named.value)
        assert (address_of(later) == address) == (then == "reuse")
        assert_same(later, np.full(1000, 2.0))
    cuda("cuStreamSynchronize", side)
    assert_same(seen.download(), np.ones(1000))


@simulated
def test_the_next_call_brings_the_cache_within_its_bound(tmp_path):
    code = """
        source = np.ones(1)
        for sizes, kept in [([1] * 7, 4), ([5], 0), ([0.001] * 100, 64)]:
            results = [result(mib) for mib in sizes]
            before = calls("cuMemFree_v2")
            del results
            gpuferry.release(gpuferry.export_array(source))
            assert calls("cuMemFree_v2") - before == len(sizes) - kept
            gpuferry.empty_cache()
            assert calls("cuMemFree_v2") - before == len(sizes)
        key, before = gpuferry.export_array(np.ones(5 << 20, "u1")), calls("cuMemAlloc_v2")
        for _ in range(3):
            gpuferry.import_array(key, device=0)
        assert calls("cuMemAlloc_v2") - before == 1, "a loop reuses even what is over the bound"
        gpuferry.release(key)
    """
    on_a_small_gpu(code, tmp_path)


@simulated
@pytest.mark.parametrize("need", ["result(20)", "gpuferry.allocate(20 << 20, 'int8', 0)"])
def test_the_cache_is_freed_before_memory_runs_out(need, tmp_path):
    code = f"""
        large = result(50)
        with pytest.raises(gpuferry.OutOfMemoryError):
            {need}
        del large
        {need}
    """
    on_a_small_gpu(code, tmp_path)


def test_a_reset_empties_the_cache_and_ends_a_result():
    python("""
        import pytest
        from support import assert_same, cuda, round_trip
        kept, dropped = (round_trip(np.ones(9), device=0) for _ in range(2))
        del dropped
        cuda("cuDevicePrimaryCtxReset_v2", 0)
        with pytest.raises(gpuferry.Error, match="was reset") as refusal:
            np.asarray(kept)
        assert refusal.value.status == "DEVICE_RESET"
        later = [round_trip(np.full(9, k), device=0) for k in range(3)]
        del kept, refusal
        round_trip(np.full(9, -1), device=0)
        gpuferry.empty_cache()
        assert_same(later, np.arange(3).repeat(9).reshape(3, 9))
    """)
