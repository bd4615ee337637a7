"""Names, waiting, buffers, listing, errors and the installed package."""

import importlib.metadata
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpuferry
import numpy as np
import pytest
from support import Placed, assert_same, python, run, values


def test_the_package_is_typed_and_carries_the_command():
    site = Path(gpuferry.__file__).parent.parent
    assert (site / "gpuferry" / "py.typed").exists()
    assert gpuferry.__version__ == importlib.metadata.version("gpuferry")
    gpuferry.export_array(values((2, 3)), "für alle")
    assert "für alle" in run(site / "bin" / "gpuferry", "ls").stdout
    assert gpuferry.__version__ in run(sys.executable, "-m", "gpuferry", "--version").stdout


def test_an_export_outlives_its_process_unless_told_otherwise():
    python("gpuferry.export_array(np.zeros(1), 'brief', lifetime='process')")
    ticket = python("print(gpuferry.export_array(np.arange(4.0)))")
    assert_same(gpuferry.import_array(ticket), np.arange(4.0))
    assert [entry.ticket for entry in gpuferry.list_exports()] == [ticket]


def test_without_a_gpu_a_gpus_export_arrives_on_the_host():
    gpuferry.export_array(Placed(np.arange(3), "cuda"), "x")
    code = "x = gpuferry.import_array('x'); print(x.device, np.from_dlpack(x))"
    assert python(code, CUDA_VISIBLE_DEVICES="") == "cpu [0 1 2]"


def test_a_name_points_to_its_newest_export():
    first = gpuferry.export_array(np.zeros(2), "x")
    assert type(first) is str and gpuferry.import_array("x").ticket == first
    with pytest.raises(gpuferry.TimedOutError, match=r"no newer export .* within 0.25 s"):
        gpuferry.import_array("x", after=first, timeout=0.25)
    with pytest.raises(gpuferry.Error) as refusal:
        gpuferry.export_array(np.ones(2), "x", replace=False)
    assert refusal.value.status == "EXISTS"
    second = gpuferry.export_array(np.ones(2), "x")
    assert gpuferry.describe("x", after=first) == (second, (2,), "float64", "C", False)
    for copy in (True, False):
        assert gpuferry.import_array("x", after=first, copy=copy).ticket == second
    with pytest.raises(gpuferry.NotFoundError, match="released or replaced"):
        gpuferry.import_array(first)


def test_readers_follow_a_name_whose_shape_keeps_changing():
    def repoint():
        for length in range(300):
            gpuferry.export_array(np.full(length % 3 + 1, length % 3 + 1), "x")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(repoint)
        while True:
            for result in (
                gpuferry.sum("x", timeout=30),
                gpuferry.import_array("x"),
                gpuferry.import_array("x", copy=False),
            ):
                assert_same(result, np.full(result.shape, result.shape[0]))
            if writer.done():
                break
        writer.result()


@pytest.mark.parametrize("read", [gpuferry.import_array, gpuferry.sum, gpuferry.concat])
def test_a_reader_keeps_what_it_found_when_the_name_is_repointed_each_time(read, monkeypatch):
    allocate = np.empty

    def repoint_and_allocate(shape, *rest):
        gpuferry.export_array(np.zeros(shape[0] + 1), "x")
        return allocate(shape, *rest)

    gpuferry.export_array(np.ones(2), "x")
    with monkeypatch.context() as patch:
        patch.setattr(np, "empty", repoint_and_allocate)
        result = read("x", to="numpy")
    assert_same(result, np.ones(2))
    assert gpuferry.describe("x").shape == (3,)


def test_a_wait_lets_other_threads_run():
    timer = threading.Timer(0.3, gpuferry.export_array, [np.ones(2), "late"])
    timer.start()
    assert_same(gpuferry.sum(["late", "late"], timeout=None), np.full(2, 2.0))
    timer.join()


@pytest.mark.parametrize(
    "wait",
    ["gpuferry.sum(['x', 'never'], release=True", "gpuferry.collect('total', 2", "buffer.reclaim("],
)
def test_ctrl_c_ends_a_wait_and_loses_nothing(wait):
    gpuferry.export_array(np.ones(2), "x")
    gpuferry.accumulate(gpuferry.new_total("sum", "total"), np.ones(2))
    code = f"""
import gpuferry, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
buffer = gpuferry.allocate(1, 'int8', 'cpu')
buffer.publish('started')
{wait}{"" if wait.endswith("(") else ","} timeout=None)
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as child:
        try:
            gpuferry.describe("started", timeout=30)
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.15)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
    assert_same(gpuferry.import_array("x"), np.ones(2))
    assert_same(gpuferry.collect("total", 1), np.ones(2))


@pytest.mark.parametrize("order", "CF")
def test_a_buffer_is_published_round_after_round(device, order):
    with gpuferry.allocate((3, 4), np.float32, device, order=order) as buffer:
        assert repr(buffer) == f"<gpuferry.Buffer float32 (3, 4) on {device}>"
        for _ in range(3):
            x = values((3, 4))
            gpuferry.release("part")
            buffer.reclaim()
            key = gpuferry.export_array(x)
            gpuferry.import_array(key, out=buffer)
            buffer.publish("part")
            with pytest.raises(gpuferry.ArgumentError, match="Reclaim it first"):
                gpuferry.import_array(key, out=buffer)
            assert_same(gpuferry.import_array("part"), x)
    with pytest.raises(gpuferry.ArgumentError, match="the Buffer is closed"):
        buffer.publish()
    assert_same(gpuferry.import_array("part"), x)


def test_a_listing_shows_exports_and_totals():
    ticket = gpuferry.export_array(values((2, 3)), "run/x")
    gpuferry.accumulate(gpuferry.new_total("max", "run/t", lifetime="space"), np.int8([1]))
    gpuferry.export_array(values((1,)))
    array, total = gpuferry.list_exports("run/")
    assert array[:6] == (ticket, "run/x", (2, 3), "float32", 24, "host")
    assert (array.lifetime, array.exporter_pid, array.op) == ("kept", os.getpid(), None)
    assert (total.lifetime, total.op, total.additions, total.dtype) == ("space", "max", 1, "int8")
    assert [entry.name for entry in gpuferry.list_exports()] == ["run/x", "run/t", None]


def test_clear_releases_a_prefix_or_everything():
    for name in ("run/x", "run*", "runs", None):
        gpuferry.export_array(np.ones(1), name)
    gpuferry.new_total("sum", "run/t")
    for unset, kind in [("", gpuferry.ArgumentError), (None, TypeError)]:
        with pytest.raises(kind, match="prefix"):
            gpuferry.clear(unset)
    assert (gpuferry.clear("run/"), gpuferry.clear("run*"), gpuferry.clear("run/")) == (2, 1, 0)
    assert [entry.name for entry in gpuferry.list_exports()] == ["runs", None]
    assert (gpuferry.clear(), gpuferry.list_exports()) == (2, [])


def test_spaces_are_apart_and_a_foreign_ticket_stops_no_release():
    other = os.environ["GPUFERRY_SPACE"] + "-other"
    foreign = gpuferry.export_array(np.ones(1), "x", lifetime="process", space=other)
    assert gpuferry.describe("x", space=other).ticket == foreign
    with pytest.raises(gpuferry.NotFoundError, match="space"):
        gpuferry.release([foreign, gpuferry.export_array(np.ones(1))])
    assert gpuferry.list_exports() == []


def overlapping():
    return np.lib.stride_tricks.as_strided(np.zeros(9), (2, 3), (8, 8))


REFUSALS = [
    (TypeError, "a set has none", lambda: gpuferry.export_array({1, 2})),
    (TypeError, "must be a str, not bytes", lambda: gpuferry.sum([b"x"])),
    (TypeError, "relese", lambda: gpuferry.sum("x", relese=True)),
    (TypeError, "CUDA stream", lambda: gpuferry.export_array(np.ones(1), "x", stream="side")),
    (gpuferry.ArgumentError, "NUL", lambda: gpuferry.release("x\0y")),
    (gpuferry.ArgumentError, "UTF-8", lambda: gpuferry.export_array(np.ones(1), "\udc80")),
    (gpuferry.ArgumentError, "33 dimensions", lambda: gpuferry.export_array(np.ones((1,) * 33), "x")),
    (gpuferry.ArgumentError, "33 dimensions", lambda: gpuferry.allocate((1,) * 33, "int8", "cpu")),
    (gpuferry.ArgumentError, "key", lambda: gpuferry.sum([])),
    (gpuferry.ArgumentError, "none of sum, prod", lambda: gpuferry.reduce("median", "x", release=True)),
    (gpuferry.ArgumentError, "axis is -3", lambda: gpuferry.concat("x", -3, release=True)),
    (gpuferry.ArgumentError, "axis is 4294967296", lambda: gpuferry.concat("x", 1 << 32, release=True)),
    (gpuferry.ArgumentError, "timeout is nan", lambda: gpuferry.sum("x", timeout=np.nan)),
    (gpuferry.ArgumentError, "device is 'mps'", lambda: gpuferry.sum("x", device="mps", release=True)),
    (gpuferry.ArgumentError, "dtype is 'object'", lambda: gpuferry.allocate(1, object, "cpu")),
    (gpuferry.ArgumentError, "count is 0", lambda: gpuferry.collect("x", 0)),
    (gpuferry.ArgumentError, "own device", lambda: gpuferry.sum("x", out=np.zeros((2, 3)), device=0)),
    (gpuferry.ArgumentError, "neither out", lambda: gpuferry.import_array("x", copy=False, order="F")),
    (gpuferry.ArgumentError, "may overlap", lambda: gpuferry.sum("x", out=overlapping(), release=True)),
    (
        gpuferry.MismatchError,
        "target is float64 3x2",
        lambda: gpuferry.sum("x", out=np.zeros((3, 4))[:, ::2], release=True),
    ),
    (gpuferry.MismatchError, "not a total", lambda: gpuferry.collect("x", release=True)),
    (gpuferry.NotFoundError, "give a timeout", lambda: gpuferry.sum(["x", "y"], release=True)),
    (gpuferry.OutOfMemoryError, "alloc", lambda: gpuferry.allocate(1 << 46, "int8", "cpu")),
    (gpuferry.Error, "GPU 99", lambda: gpuferry.import_array("x", device=99, release=True)),
]


@pytest.mark.parametrize(("kind", "words", "call"), REFUSALS, ids=[words for _, words, _ in REFUSALS])
def test_a_refusal_names_its_cause_and_loses_nothing(kind, words, call):
    ticket = gpuferry.export_array(np.ones((2, 3)), "x")
    with pytest.raises(kind, match=words):
        call()
    assert gpuferry.describe("x").ticket == ticket


def test_an_error_names_the_users_call_and_numpys_types():
    gpuferry.export_array(np.ones(2, "float16"), "a double 2")
    gpuferry.accumulate(gpuferry.new_total("sum", "t"), np.ones(2, bool))
    for call, message in [
        (
            lambda: gpuferry.import_array("a double 2", out=np.ones(2, "c8")),
            'import_array: key "a double 2" is float16 2, but the target is complex64 2',
        ),
        (
            lambda: gpuferry.accumulate("t", np.float32(1)),
            'accumulate: key "t": this addition is float32 scalar, but the total\'s first addition is bool 2',
        ),
        (lambda: gpuferry.reduce("max", "y"), 'reduce: key "y" has no export'),
        (lambda: gpuferry.import_array("y", copy=False), 'import_array: key "y" has no export'),
        (lambda: gpuferry.list_exports(1), "list_exports: the prefix must be a str, not int"),
        (lambda: gpuferry.describe("y", after="z"), 'describe: after: "z" is not a ticket'),
        (lambda: gpuferry.sum("y", space=""), "sum: the space's name is empty"),
    ]:
        with pytest.raises((gpuferry.Error, TypeError)) as refusal:
            call()
        assert str(refusal.value).startswith(message)


def test_an_error_crosses_processes_and_is_a_builtin_one_too():
    with pytest.raises(TimeoutError) as refusal:
        gpuferry.describe("never", timeout=0.001)
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (type(copy), copy.status, str(copy)) == (gpuferry.TimedOutError, "TIMEOUT", str(refusal.value))
