"""Groups. Three processes, which are started once, run a test's body as its ranks."""

import os
import pickle
import secrets
import subprocess
import sys
import time
import weakref
from collections import OrderedDict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from ctypes import byref, c_void_p
from multiprocessing import get_context
from pathlib import Path

import gpuferry
import numpy as np
import pytest
from support import ON_REAL_GPU, Placed, assert_same, cuda, framework, interrupted, run
from trees import assert_same_tree

SIZE, NON_BLOCKING = 3, 1
BODIES = {}


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(SIZE, get_context("spawn")) as pool:
        yield pool


def be_a_rank(test, name, rank, device):
    with gpuferry.Group(name, rank, SIZE, timeout=30) as group:
        BODIES[test](group, device)


def on_every_rank(body):
    BODIES[body.__name__] = body

    def test(pool, device):
        name = secrets.token_hex(8)
        ranks = [pool.submit(be_a_rank, body.__name__, name, rank, device) for rank in range(SIZE)]
        # One rank's failure makes the others lose it.
        failures = sorted(filter(None, (rank.exception() for rank in ranks)), key=is_loss)
        if failures:
            raise failures[0]

    return test


def is_loss(failure):
    return isinstance(failure, gpuferry.LostError)


def part(rank, shape=(5, 7), dtype="float32"):
    return np.random.default_rng(rank).uniform(1, 100, shape).astype(dtype)


def left_fold(fold, terms):
    return fold(fold(terms[0], terms[1]), terms[2])


PARTS = [part(rank) for rank in range(SIZE)]


@on_every_rank
def test_all_reduce_gives_every_rank_the_left_fold(g, device):
    x = Placed(PARTS[g.rank], device)
    for op, fold in {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}.items():
        result = g.all_reduce(x, op)
        assert isinstance(result, gpuferry.Array) and result.device == device
        assert_same(result, left_fold(fold, PARTS))
    assert_same(g.all_reduce(x, dtype="float64"), left_fold(np.add, [each.astype("f8") for each in PARTS]))
    assert_same(g.all_reduce(Placed(np.int8([100]), device), saturate=True), np.int8([127]))
    assert_same(g.all_reduce(x, to="numpy"), left_fold(np.add, PARTS))


@on_every_rank
def test_all_reduce_in_place_is_right_round_after_round(g, device):
    x, expected = Placed(np.full((64, 6), g.rank + 1), device, lambda whole: whole[:, ::2]), 6
    dense = Placed(np.full(1000, g.rank + 1), device)
    for _ in range(20):
        assert g.all_reduce(x, out=x) is x and g.all_reduce(dense, out=dense) is dense
        assert (x.download() == expected).all() and (dense.download() == expected).all()
        expected *= SIZE
    assert (x.whole[:, 1::2] == g.rank + 1).all()


@on_every_rank
def test_a_named_stream_sees_the_result_and_any_stream_a_new_array(g, device):
    stream = c_void_p()
    cuda("cuStreamCreate", byref(stream), NON_BLOCKING)
    for own, op in [(PARTS[g.rank], "max"), (PARTS[g.rank] > 50, "max"), (np.zeros((0, 3)), "sum")]:
        x = Placed(own, device)
        cuda("cuCtxSynchronize")
        new = g.all_reduce(x, op, stream=stream.value)
        assert_same(np.array(new), np.max(g.all_gather(own), 0))
        g.all_reduce(x, op, out=x, stream=stream.value)
        cuda("cuStreamSynchronize", stream)
        assert_same(x.download(), np.asarray(new))
    g.barrier()
    cuda("cuStreamDestroy_v2", stream)


@on_every_rank
def test_a_mean_of_numbers_and_an_array_is_an_array(g, device):
    """`w` is large enough to be folded in slices."""
    for array_rank in range(SIZE):
        kind = np.array if g.rank == array_rank else lambda number: number
        tree = {
            "w": Placed(np.full(50_000, 3.0 * g.rank), device),
            "n": kind(2**g.rank),
            "won": kind(g.rank > 0),
        }
        mean = g.all_reduce(tree, "mean", to="numpy")
        assert_same_tree(mean, {"w": np.full(50_000, 3.0), "n": np.array(2), "won": np.array(True)})


@on_every_rank
def test_a_weighted_mean_of_a_tree_works_in_place(g, device):
    w = Placed(np.full(4, 2.0**g.rank), device)
    tree = {"w": w, "loss": float(g.rank), "name": "net", "steps": np.array([4 * g.rank])}
    assert g.all_reduce(tree, "mean", weight=[1, 1, 2][g.rank], out=tree) is tree
    assert tree["w"] is w and (w.download() == 2.75).all()
    assert (tree["loss"], tree["name"], tree["steps"].tolist()) == (1.25, "net", [5])
    by_branch = g.all_reduce({"n": 1, "worst": g.rank}, {"n": "sum", "worst": "max"})
    assert by_branch == {"n": 3, "worst": 2}
    assert g.all_reduce({"won": g.rank == 0, "steps": 2**g.rank}, "mean") == {"won": 1 / 3, "steps": 7 / 3}


@on_every_rank
def test_a_result_is_of_the_kind_of_the_callers_own_value(g, device):
    for own, expected in [(1, 3), (0.5, 1.5), (np.float32(2), np.float32(6)), (np.array(2), np.array(6))]:
        found = g.all_reduce(own)
        assert type(found) is type(expected) and found == expected
    found = g.all_reduce(OrderedDict(a=(np.ones(2), np.int16(1)), b=[1, None]))
    assert type(found) is OrderedDict and found["b"] == [3, None]
    assert [type(leaf) for leaf in (found["a"], *found["a"])] == [tuple, np.ndarray, np.int16]
    assert (found["a"][0].tolist(), found["a"][1]) == ([3, 3], 3)

    mixed = g.all_reduce({"own": np.ones(2), "foreign": Placed(np.ones(2), device), "n": np.int8(1)})
    assert [type(leaf) for leaf in mixed.values()] == [np.ndarray, gpuferry.Array, np.int8]
    assert mixed["foreign"].device == device and (mixed["foreign"] == 3).all()

    # Whatever the others have.
    found = g.all_reduce(np.ones(3) if g.rank == 1 else Placed(np.ones(3), device))
    assert type(found) is np.ndarray if g.rank == 1 else found.device == device
    assert_same(found, np.full(3, 3.0))


@on_every_rank
def test_only_the_root_gets_a_reduction_or_a_gather(g, device):
    x, out = Placed(PARTS[g.rank], device), np.zeros((5, 7), "f4")
    results = [g.reduce(x, root=1), g.reduce(x, "max", 1, out=out), g.gather(x, 1), g.gather(x, 1, axis=-1)]
    if g.rank != 1:
        assert results == [None] * 4 and not out.any()
        return
    assert_same(results[0], left_fold(np.add, PARTS))
    assert results[1] is out
    assert_same(out, left_fold(np.maximum, PARTS))
    assert_same(results[2], np.stack(PARTS))
    assert_same(results[3], np.concatenate(PARTS, -1))


@on_every_rank
def test_a_broadcast_needs_no_shape_and_leaves_the_root_its_value(g, device):
    value = {"x": Placed(PARTS[2], device), "label": "run 7"} if g.rank == 2 else None
    found = g.broadcast(value, root=2)
    if g.rank == 2:
        assert found is value
    else:
        assert found["label"] == "run 7" and found["x"].device == device
        assert_same(found["x"], PARTS[2])
    assert_same(g.broadcast(np.arange(g.rank + 2)), np.arange(2))
    assert type(g.broadcast(np.arange(g.rank + 2))) is np.ndarray
    x = Placed(PARTS[g.rank], device)
    assert g.broadcast(x, 1, out=x) is x
    assert_same(x.download(), PARTS[1])


@on_every_rank
def test_gathered_values_may_differ_in_size(g, device):
    parts = [part(rank, (rank, 2)) for rank in range(SIZE)]
    x, outs = Placed(parts[g.rank], device), [Placed(0 * each, device) for each in parts]
    assert g.all_gather(x, out=outs) is outs
    for found, out, expected in zip(g.all_gather(x), outs, parts, strict=True):
        assert_same(found, expected)
        assert_same(out.download(), expected)
    assert_same(g.all_gather(x, 0), np.concatenate(parts))
    assert g.all_gather([None, "b", {"c": 1.5}][g.rank]) == [None, "b", {"c": 1.5}]


@on_every_rank
def test_a_scatter_gives_each_rank_its_item(g, device):
    assert_same(g.scatter([Placed(each, device) for each in PARTS] if g.rank == 0 else None), PARTS[g.rank])
    row = g.scatter(np.stack(PARTS) * (g.rank == 2), root=2)
    assert type(row) is np.ndarray
    assert_same(row, PARTS[g.rank])


@on_every_rank
def test_messages_arrive_in_order_and_say_who_sent_them(g, device):
    if g.rank:
        for k in range(4):
            g.send({"k": k, "x": Placed(PARTS[g.rank], device)}, 0, tag=k % 2)
    g.barrier()
    if g.rank == 0:
        with pytest.raises(gpuferry.TimedOutError):
            g.receive(tag=2, timeout=0.01)
        with pytest.raises(gpuferry.MismatchError):
            g.receive(2, tag=1, out=np.zeros(1))
        assert [g.receive(2, tag=1)["k"] for _ in range(2)] == [1, 3]
        found = [g.receive(gpuferry.ANY, with_source=True, to="numpy") for _ in range(4)]
        assert [[value["k"] for value, sender in found if sender == rank] for rank in (1, 2)] == [[0, 2]] * 2
        assert all((value["x"] == PARTS[sender]).all() for value, sender in found)
    g.barrier()


@on_every_rank
def test_an_exchange_has_none_at_an_edge(g, device):
    left, right = g.rank - 1 if g.rank else None, g.rank + 1 if g.rank < SIZE - 1 else None
    found, out = g.exchange(PARTS[g.rank], right, left), Placed(np.zeros((5, 7), "f4"), device)
    assert found is None if left is None else type(found) is np.ndarray and (found == PARTS[left]).all()
    g.exchange(Placed(PARTS[g.rank], device), left, right, out=out)
    assert (out.download() == (0 if right is None else PARTS[right])).all()
    with pytest.raises(gpuferry.ArgumentError, match="source is -1"):
        g.exchange(1, None, -1)


@on_every_rank
def test_one_ranks_bad_argument_fails_on_all_and_the_group_goes_on(g, device):
    x, read_only = Placed(PARTS[0], device), np.broadcast_to(np.float32(0), (5, 7))
    for call, good, bad, words in [
        (g.all_reduce, {}, {"op": "add"}, "op is 'add'"),
        (g.all_reduce, {}, {"x": {"a": [object()]}}, "an object has none"),
        (g.all_reduce, {}, {"out": read_only}, "read-only"),
        (g.all_reduce, {"weight": 1}, {"weight": "1"}, "a weight must be"),
        (g.all_reduce, {}, {"timeout": -1}, "timeout is -1"),
        (g.all_reduce, {}, {"space": "other"}, "unexpected keyword argument 'space'"),
        (g.reduce, {}, {"root": -1}, "root is -1"),
        (g.broadcast, {}, {"to": "matlab"}, "to is 'matlab'"),
        (g.all_gather, {}, {"axis": 0.5}, "axis must be"),
        (g.all_gather, {}, {"out": [x]}, "out has 1 items for 3 ranks"),
    ]:
        with pytest.raises(gpuferry.ArgumentError, match=f"^Group.{call.__name__}: rank 1: .*{words}"):
            call(**{"x": x, **good, **(bad if g.rank == 1 else {})})
        assert g.all_reduce(1) == SIZE
    with pytest.raises(gpuferry.ArgumentError, match="rank 0: xs has 2 items for 3 ranks"):
        g.scatter([1, 2])
    for keywords in ({"x": np.zeros(g.rank + 2)}, {"x": x, "out": np.zeros(3) if g.rank else None}):
        with pytest.raises(gpuferry.MismatchError):
            g.all_reduce(**keywords)
    assert g.all_reduce(1) == SIZE


@on_every_rank
def test_an_out_on_a_gpu_is_kept_until_the_next_call(g, device):
    for finish in (g.barrier, g.close):
        tree = {"x": Placed(PARTS[0], device)}
        leaf = weakref.ref(tree["x"])
        g.all_reduce(tree, out=tree).clear()
        assert (leaf() is None) == (device == "cpu")
        finish()
        assert leaf() is None


@on_every_rank
def test_ctrl_c_ends_a_collective_and_all_can_shrink(g, _device):
    if g.rank == 0:
        with interrupted(), pytest.raises(KeyboardInterrupt):
            g.all_reduce(1)
    else:
        with pytest.raises(gpuferry.LostError, match="rank 0"):
            g.receive(0)
    with g.shrink() as again:
        assert again.all_gather(again.rank) == [0, 1, 2]


def test_the_survivors_of_a_killed_rank_shrink_and_keep_its_message():
    code = (
        "import gpuferry, os; g = gpuferry.Group('killed', 0, 2); g.send('last', 1); os.kill(os.getpid(), 9)"
    )
    with subprocess.Popen([sys.executable, "-c", code]), gpuferry.Group("killed", 1, 2, timeout=30) as g:
        with pytest.raises(gpuferry.LostError, match="rank 0"):
            g.all_reduce(1)
        assert g.receive() == "last"
        with g.shrink() as alone:
            assert (alone.rank, alone.size, alone.all_reduce(4)) == (0, 1, 4)


def test_a_join_times_out_and_ctrl_c_in_a_receive_harms_nothing():
    with pytest.raises(gpuferry.TimedOutError, match=r"^Group: .*rank 1"):
        gpuferry.Group("late", 0, 2, timeout=0.05)
    with gpuferry.Group("alone", 0, 1) as g:
        g.send(1, 0, tag=5)
        assert (g.all_reduce(2), g.receive(tag=5)) == (2, 1)
    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(gpuferry.Group, "pair", 1, 2)
        with gpuferry.Group("pair", 0, 2) as g, other.result() as peer:
            with interrupted(), pytest.raises(KeyboardInterrupt):
                g.receive()
            peer.send("late", 0)
            assert g.receive() == "late"


def test_closing_ends_another_threads_wait_and_later_calls():
    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(gpuferry.Group, "closed", 1, 2)
        with gpuferry.Group("closed", 0, 2) as g, other.result():
            waiting = thread.submit(g.receive)
            time.sleep(0.05)
            g.close()
            assert "the group is closed" in str(waiting.exception(30))
    with pytest.raises(gpuferry.ArgumentError, match="the group is closed"):
        g.all_reduce(1)
    with pytest.raises(TypeError, match="join in each process"):
        pickle.dumps(g)
    assert repr(g) == '<gpuferry.Group "closed": rank 0 of 2, closed>'


def test_a_forked_child_neither_uses_nor_ends_the_group():
    with gpuferry.Group("forked", 0, 1) as g:
        if (child := os.fork()) == 0:
            try:
                g.barrier()
            except gpuferry.Error as cause:
                g.close()
                os._exit(cause.status != "FORKED")
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0 and g.all_reduce(2) == 2


@pytest.mark.parametrize("name", ["torch", "jax", "cupy"])
def test_a_frameworks_array_comes_back_as_one_on_its_device(name):
    module, ones = framework(name), np.ones((2, 3), "f4")
    own = (module.numpy if name == "jax" else module).asarray(ones)
    own = own.cuda() if name == "torch" and ON_REAL_GPU else own
    with gpuferry.Group("kinds", 0, 1) as g:
        tree = g.all_reduce({"own": own, "numpy": ones, "n": 1})
        for found in (g.all_reduce(own), g.all_gather(own)[0], g.exchange(own, 0, 0), tree["own"]):
            assert type(found) is type(own) and found.device == own.device and found.tolist() == ones.tolist()
    assert type(tree["numpy"]) is np.ndarray and tree["n"] == 1


@pytest.mark.parametrize("example", ["conjugate_gradients", "heat_equation"])
def test_an_example_agrees_with_one_process(example):
    assert "agrees" in run(sys.executable, Path(__file__).with_name("examples") / f"{example}.py").stdout
