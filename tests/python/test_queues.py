"""Queues, temporary spaces, and additions with an id."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpuferry
import numpy as np
import pytest
from support import Placed, assert_same, interrupted, python, run, values


def test_a_queue_gives_any_values_oldest_first(device):
    queue, x, out = gpuferry.new_queue(), values((3, 4)), Placed(np.zeros((3, 4), "f4"), device)
    for value in (Placed(x, device), Placed(x, device), {"x": Placed(x, device), "k": 1}, None, "text"):
        gpuferry.put(queue, value)
    first = gpuferry.take(queue)
    assert first.device == device and gpuferry.take(queue, out=out) is out
    tree = gpuferry.take(queue, to="numpy")
    for found in (first, out.download(), tree["x"]):
        assert_same(found, x)
    gpuferry.close_queue(queue)
    assert tree["k"] == 1 and list(gpuferry.drain(queue)) == [None, "text"]


def test_a_closed_queue_refuses_puts_and_ends_takes():
    gpuferry.new_queue(2, "jobs")
    gpuferry.put("jobs", np.zeros(100))
    (entry,) = gpuferry.list_exports()
    assert (entry.depth, entry.capacity, entry.is_closed, entry.size_bytes) == (1, 2, False, 800)
    gpuferry.close_queue("jobs")
    with pytest.raises(gpuferry.ClosedError, match=r"^put: "):
        gpuferry.put("jobs", 1)
    gpuferry.take("jobs")
    with pytest.raises(EOFError, match=r"^take: "):
        gpuferry.take("jobs")
    gpuferry.export_array(1)
    assert [(entry.depth, entry.is_closed) for entry in gpuferry.list_exports()] == [(0, True), (None, False)]


def test_a_full_or_empty_queue_waits_for_its_timeout():
    queue = gpuferry.new_queue(capacity=1)
    with pytest.raises(gpuferry.TimedOutError):
        next(gpuferry.drain(queue, 0.01))
    gpuferry.put(queue, 1)
    with pytest.raises(gpuferry.TimedOutError):
        gpuferry.put(queue, 2, timeout=0)
    assert gpuferry.take(queue, timeout=0) == 1
    for capacity in (0, -1):
        with pytest.raises(gpuferry.ArgumentError, match="capacity"):
            gpuferry.new_queue(capacity)


def test_a_take_that_fails_or_is_interrupted_loses_nothing():
    queue = gpuferry.new_queue()
    with interrupted(), pytest.raises(KeyboardInterrupt):
        gpuferry.take(queue)
    for k in range(2):
        gpuferry.put(queue, {"k": k})
    for out in (np.zeros(3), {"other": 0}):
        with pytest.raises(gpuferry.MismatchError):
            gpuferry.take(queue, out=out)
    assert [gpuferry.take(queue, 0) for _ in range(2)] == [{"k": 0}, {"k": 1}]


def test_each_value_reaches_exactly_one_taker():
    queue = gpuferry.new_queue(4)
    with ThreadPoolExecutor(4) as threads:
        takers = [threads.submit(list, gpuferry.drain(queue)) for _ in range(2)]
        list(threads.map(lambda k: gpuferry.put(queue, k), range(200)))
        gpuferry.close_queue(queue)
        assert sorted(k for taker in takers for k in taker.result()) == list(range(200))


def test_a_temporary_space_ends_with_its_block():
    with pytest.raises(KeyboardInterrupt), gpuferry.temporary_space() as space:
        python(f"gpuferry.export_array(7, 'x', space={space!r})")
        assert gpuferry.import_array("x", space=space) == 7 and gpuferry.list_exports() == []
        raise KeyboardInterrupt
    with pytest.raises(gpuferry.LostError, match="has ended"):
        gpuferry.import_array("x", space=space)
    gpuferry.release("x", space=space)


def open_count():
    return len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))


def test_a_worker_drops_its_handles_on_spaces_that_have_ended():
    gpuferry.list_exports()
    before = open_count()
    for _ in range(10):
        maker = gpuferry._native.TemporarySpace()
        gpuferry.export_array(np.ones(3), space=maker.name)
        del maker  # as if it were another process's
    deadline = time.monotonic() + 20
    while open_count() > before and time.monotonic() < deadline:
        time.sleep(0.02)
        gpuferry.list_exports()
    assert open_count() <= before


def test_an_addition_with_an_id_is_counted_once(device):
    total = gpuferry.new_total()
    for k in (0, -(2**63), 0, np.int64(5), 5):
        gpuferry.accumulate(total, Placed(np.ones(2), device), id=k)
    for bad, refusal in ((1.5, TypeError), (2**63, gpuferry.ArgumentError)):
        with pytest.raises(refusal, match="id "):
            gpuferry.accumulate(total, np.ones(2), id=bad)
    assert_same(gpuferry.collect(total, 3), np.full(2, 3.0))


def test_the_example_of_a_pipeline_agrees_with_one_process():
    assert "agrees" in run(sys.executable, Path(__file__).with_name("examples") / "pipeline.py").stdout
