"""Calls during a graph capture, in a stand-in for each framework and on a real GPU in the framework itself."""

import contextlib
import ctypes
import sys
from ctypes import byref, c_void_p
from types import SimpleNamespace

import gpuferry
import numpy as np
import pytest
from support import ON_REAL_GPU, Placed, assert_same, cuda, framework, round_trip

ONES = np.ones(1 << 19)


class BareCapture:
    """On a stream of its own, which `ptr` gives as CuPy's streams do."""

    def __init__(self):
        self.handle = c_void_p()
        cuda("cuStreamCreate", byref(self.handle), 1)
        self.ptr = self.handle.value

    def is_capturing(self):
        status = ctypes.c_int()
        cuda("cuStreamIsCapturing", self.handle, byref(status))
        return status.value != 0

    def __enter__(self):
        cuda("cuStreamBeginCapture_v2", self.handle, 0)

    def __exit__(self, *_):
        cuda("cuStreamEndCapture", self.handle, byref(c_void_p()))  # it fails if the capture was harmed


@contextlib.contextmanager
def in_pytorch():
    torch = framework("torch")
    x, graph = torch.zeros(9, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        yield
        x += 1
    graph.replay()
    assert x.tolist() == [2] * 9


@contextlib.contextmanager
def in_cupy():
    cupy = framework("cupy")
    x = cupy.zeros(9)
    x += 1
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        x += 1
        yield
        stream.end_capture().launch(stream)
        assert x.tolist() == [2] * 9


@pytest.fixture(params=["torch", "cupy"])
def capture(request, monkeypatch):
    if ON_REAL_GPU:
        return {"torch": in_pytorch, "cupy": in_cupy}[request.param]()
    stream = BareCapture()
    cuda_module = SimpleNamespace(
        is_initialized=lambda: True,
        is_current_stream_capturing=stream.is_capturing,
        get_current_stream=lambda: stream,
    )
    monkeypatch.setitem(sys.modules, request.param, SimpleNamespace(cuda=cuda_module))
    return stream


def test_calls_that_need_the_gpu_are_refused_without_harm(capture):
    x, out, other = Placed(ONES, "cuda"), Placed(ONES * 0, "cuda"), BareCapture()
    key, total, result = gpuferry.export_array(x), gpuferry.new_total(), round_trip(ONES, device=0)
    buffer = gpuferry.allocate(9, "float32", 0)
    gpuferry.accumulate(total, x)
    x.streams.clear()
    refused = [
        lambda: gpuferry.export_array(x),
        lambda: gpuferry.export_array(x, stream=other),
        lambda: gpuferry.accumulate(total, x),
        lambda: gpuferry.import_array(key, release=True),
        lambda: gpuferry.import_array(key, copy=False, release=True),
        lambda: gpuferry.sum([key, key], out=out, release=True),
        lambda: gpuferry.import_array(key, out=[out], release=True),
        lambda: gpuferry.concat([key, key]),
        lambda: gpuferry.collect(total),
        lambda: gpuferry.allocate(9, "float32", 0),
        buffer.publish,
        lambda: np.asarray(result),
    ]
    with capture:
        for call in refused:
            with pytest.raises(gpuferry.ArgumentError, match="current stream is capturing"):
                call()
    assert other.ptr not in x.streams
    assert [entry.ticket for entry in gpuferry.list_exports()] == [key, total]
    assert_same(gpuferry.collect(total, 1), ONES)
    assert_same(gpuferry.import_array(key), ONES)


def test_calls_that_need_no_gpu_go_on(capture):
    on_gpu = gpuferry.export_array(Placed(ONES, "cuda"))
    results = [round_trip(np.ones(9), device=0) for _ in range(100)]  # more than the cache keeps
    with capture:
        results[0].__dlpack__()
        del results
        gpuferry.empty_cache()
        assert_same(round_trip(np.arange(9)), np.arange(9))
        assert_same(gpuferry.import_array(on_gpu, device="cpu", release=True), ONES)


def test_buffers_that_are_dropped_are_closed_by_the_next_call(capture):
    owner = gpuferry.allocate(9, "float32", 0)
    view = gpuferry.import_array(owner.publish(), copy=False, release=True)
    capsule, closed = gpuferry.allocate(9, "float32", 0).__dlpack__(), gpuferry.allocate(9, "float32", 0)
    with capture:
        closed.close()
        del view, capsule
        with pytest.raises(gpuferry.TimedOutError):
            owner.reclaim()
    owner.reclaim()


def test_a_named_stream_is_seen_with_no_framework():
    x, capture = Placed(ONES, "cuda"), BareCapture()
    cuda("cuCtxSynchronize")
    with capture, pytest.raises(gpuferry.ArgumentError, match="the stream is capturing"):
        gpuferry.export_array(x, stream=capture)
    assert x.streams == []
    assert_same(gpuferry.import_array(gpuferry.export_array(x, stream=capture)), ONES)


def test_a_buffer_that_is_dropped_keeps_the_exception_under_way():
    with pytest.raises(ZeroDivisionError):
        print(gpuferry.allocate(9, "float32", 0).__dlpack__(), 1 / 0)
