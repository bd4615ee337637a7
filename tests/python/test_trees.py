"""Trees of Python's own containers and NumPy's arrays: what travels, what fills `out`, and what is refused."""

import collections
import dataclasses
import enum
import pickle
import signal
import sys
import time
import types

import gpuferry
import numpy as np
import pytest
from support import Interface, Placed, assert_same, framework, python, round_trip, values
from trees import assert_same_tree

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Result:
    w: object
    loss: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    w: object
    loss: object


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Level(enum.IntEnum):
    HIGH = 3


def reordered():
    items = collections.OrderedDict(a=1, b=2)
    items.move_to_end("a")
    return items


W = values((2, 3))
THEMSELVES = [
    *(0, -(2**63), 2**64 - 1, -0.0, float("nan"), 1 - 2j, True, None, "", "größe\0%s{}"),
    *({}, [], (), collections.OrderedDict(), reordered(), [[[]], ((),)]),
    {"state": {0: {"step": 3}, -1: W}, "0": [W, (0.9, 0.999)], "": None, "a.b": "text"},
]
CONVERTED = [
    (Result(W, 0.5), {"w": W, "loss": 0.5}),
    (Pair(W, "x"), (W, "x")),
    (collections.defaultdict(list, a=[1]), {"a": [1]}),
    (types.MappingProxyType({"a": W}), {"a": W}),
    (Attributes(shape=1, dtype=2), {"shape": 1, "dtype": 2}),
    (type("Own", (collections.OrderedDict,), {})(a=1), collections.OrderedDict(a=1)),
    ({np.int8(1): Level.HIGH, np.str_("k"): np.str_("v")}, {1: 3, "k": "v"}),
    ([np.float64(2), np.True_, b"ab"], [np.array(2.0), np.array(True), np.uint8([97, 98])]),
    ([W.astype(">f4"), W.T, np.broadcast_to(W[0], (2, 3))], [W, W.T, W[[0, 0]]]),
]


@pytest.mark.parametrize("case", [(x, x) for x in THEMSELVES] + CONVERTED)
def test_a_value_arrives_as_the_manual_says(case):
    given, expected = case
    for keywords in ({}, {"to": "numpy"}, {"copy": False}, {"device": 0}):
        assert_same_tree(round_trip(given, **keywords), expected)
    assert gpuferry.list_exports() == []


def test_a_container_that_is_an_array_stays_one():
    as_array = {"__array__": lambda self, dtype=None, copy=None: W}
    record = dataclasses.make_dataclass("Record", ["unused"], namespace=as_array)(1)
    for x in (*(type("Own", (base,), as_array)() for base in (dict, list, tuple)), record):
        assert_same(round_trip(x), W)
    forwarding = {"__getattr__": lambda self, name: getattr(self.inner, name)}
    assert_same(round_trip(dataclasses.make_dataclass("Own", ["inner"], namespace=forwarding)(W)), W)
    on_gpu = Result(Interface(Placed(W, "cuda")), 0)
    on_gpu.__cuda_array_interface__ = on_gpu.w.__cuda_array_interface__
    assert_same(round_trip(on_gpu), W)


def test_each_leaf_comes_back_where_it_lay():
    tree = {"gpu": Placed(W, "cuda"), "host": W, "number": 1}
    for copy in (True, False):
        found = round_trip(tree, copy=copy)
        assert (found["gpu"].device, found["host"].device, found["number"]) == ("cuda:0", "cpu", 1)
        leaf = found.pop("gpu")
        del found
        assert_same(leaf, W)


def test_numbers_and_text_need_no_numpy():
    code = """
        import sys
        sys.modules["numpy"] = None
        key = gpuferry.export_array({"n": 2, "unit": "m"})
        print(gpuferry.sum([key, key], release=True))
    """
    assert python(code) == "{'n': 4, 'unit': 'm'}"


@pytest.mark.parametrize(
    "kind",
    [
        f"{form}_{flavour}"
        for form in ("csr", "csc", "coo", "dok", "lil", "dia", "bsr")
        for flavour in ("array", "matrix")
    ],
)
def test_scipys_sparse_arrays_keep_their_class(kind):
    kind = getattr(framework("scipy.sparse"), kind)
    for x in (kind(np.triu(values((3, 4), "complex128"))), kind((5, 2), dtype=bool)):
        for found in (round_trip(x), round_trip([x], to="numpy")[0], round_trip({"x": x}, copy=False)["x"]):
            assert type(found) is kind
            assert_same(found.toarray(), x.toarray())


def test_a_sparse_array_has_its_duplicates_added_and_is_not_folded():
    x = framework("scipy.sparse").coo_array(([1.0, 2.0], ([1, 1], [2**40, 2**40])), (2, 2**41))
    key = gpuferry.export_array({"m": x})
    found = gpuferry.import_array(key)["m"]
    assert (found.shape, found.col.tolist(), found.data.tolist(), x.nnz) == (x.shape, [2**40], [3], 2)
    assert gpuferry.describe(key).tree["m"]["shape"] == x.shape
    with pytest.raises(gpuferry.ArgumentError, match=r"at \.m: sparse.*Import them"):
        gpuferry.sum([key, key])
    with pytest.raises(gpuferry.ArgumentError, match=r"at \.m: out has a sparse array"):
        gpuferry.import_array(key, out={"m": x})


@pytest.mark.parametrize("copy", [True, False])
def test_a_sparse_array_that_cant_be_built_is_not_released(copy, monkeypatch):
    key = gpuferry.export_array([framework("scipy.sparse").eye_array(2)])
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(gpuferry.ArgumentError, match=r"at \[0\]: .*needs SciPy"):
        gpuferry.import_array(key, copy=copy, release=True)
    assert len(gpuferry.list_exports()) == 1


def test_out_is_filled_by_path_and_tied_arrays_once(device):
    tied, swapped = Placed(np.zeros((2, 6), "float32"), device, lambda x: x[:, ::2]), np.zeros(2, ">i2")
    out = {"b": (tied, swapped), "a": tied}
    assert round_trip({"a": Placed(W, device), "b": [W, np.int16([1, 2])]}, out=out) is out
    assert_same(tied.download(), W)
    assert swapped.tolist() == [1, 2] and out["b"][0] is tied


def test_out_has_its_numbers_and_text_replaced():
    w, kept = np.zeros_like(W), ("same", None)
    out = {"r": Result(w, 0), "f": Frozen(w, None), "p": [Pair(1, (2, "old"))], "k": kept, "s": np.float32(0)}
    new = {"r": Result(W, 0.5), "f": Frozen(W, True), "p": [[None, [np.int8(7), "new"]]], "k": kept}
    round_trip(new | {"s": np.float32(3)}, out=out)
    assert_same(w, W)
    assert (out["r"].loss, type(out["f"]), out["f"].loss, out["f"].w is w) == (0.5, Frozen, True, True)
    assert (repr(out["p"]), repr(out["s"])) == (repr([Pair(None, (7, "new"))]), repr(np.float32(3)))
    assert out["k"] is kept


def test_a_branch_and_a_box_are_read_alone(device):
    x = values((6, 4, 5))
    key = gpuferry.export_array({"net": [None, {"a.b": Placed(x, device), 7: "seven"}]})
    assert gpuferry.import_array(key, path=["net", 1, 7]) == "seven"
    assert list(gpuferry.import_array(key, path="net")[1]) == ["a.b", 7]
    for part in (np.s_[2:5, :, 3], -1, np.s_[..., None, ::-2], np.s_[9:], np.s_[: 10**30, np.int8(1)], ()):
        for keywords in ({}, {"copy": False}, {"out": np.zeros_like(x[part])}):
            assert_same(gpuferry.import_array(key, path=("net", 1, "a.b"), part=part, **keywords), x[part])


def test_a_mean_rounds_arrays_of_integers_but_not_numbers():
    parts = [{"steps": k, "won": k == 1, "count": np.array([k])} for k in (1, 2)]
    expected = {"steps": 1.5, "won": 0.5, "count": np.array([2])}
    keys, total = list(map(gpuferry.export_array, parts)), gpuferry.new_total("mean")
    for part in parts:
        gpuferry.accumulate(total, part)
    assert_same_tree(gpuferry.reduce("mean", keys), expected)
    assert_same_tree(gpuferry.collect(total, 2), expected)
    assert_same_tree(gpuferry.reduce("mean", keys, out=parts[0]), expected)


def test_each_branch_has_its_operation_in_a_reduction_and_a_total():
    parts = [
        {"grad": {"w": np.float32([k, np.nan if k == 2 else 1])}, "worst": k, "unit": "m"} for k in (1, 2, 4)
    ]
    operations, weights = {"grad": "nanmean", "worst": "max"}, np.array([1, 1, 2])
    expected = {"grad": {"w": np.array([2.75, 1])}, "worst": 4.0, "unit": "m"}
    keys, total = list(map(gpuferry.export_array, parts)), gpuferry.new_total(operations, dtype=float)
    for part, weight in zip(parts, weights, strict=True):
        gpuferry.accumulate(total, part, weight=weight)
    assert gpuferry.list_exports()[-1].op == "by branch"
    for found in (gpuferry.reduce(operations, keys, weights=weights, dtype="f8"), gpuferry.collect(total, 3)):
        assert_same_tree(found, expected | {"worst": found["worst"]})
        assert found["worst"] == 4


def test_plain_arrays_take_the_options_of_a_fold(device):
    keys = [gpuferry.export_array(Placed(np.uint8(row), device)) for row in ([[200, 100, 3]], [[100, 7, 5]])]
    assert_same(gpuferry.sum(keys, dtype=np.int32), np.int32([[300, 107, 8]]))
    assert_same(gpuferry.sum(keys, weights=(weight for weight in (0.5, 2))), np.array([[300, 64, 11.5]]))
    tiled = gpuferry.reduce("mean", keys, at=np.array([(0, 0), (0, 2)]), shape=(2, 5))
    assert_same(tiled, np.array([[200, 100, 51.5, 7, 5], [0] * 5]))
    assert_same(gpuferry.sum(keys, at=[1, 0]), np.uint8([[100, 7, 5], [200, 100, 3]]))


def test_trees_concatenate_and_their_numbers_become_vectors():
    keys = [gpuferry.export_array({"x": np.full((k, 2), k), "loss": k / 2, "unit": "m"}) for k in (1, 2)]
    expected = {"x": np.array([[1, 1], [2, 2], [2, 2]]), "loss": np.array([0.5, 1]), "unit": "m"}
    assert_same_tree(gpuferry.concat(keys, release=True), expected)


def test_a_tree_is_described_and_listed():
    ticket = gpuferry.export_array({"w": Placed(W, "cuda"), "more": (1, "text", None)})
    found, (entry,) = pickle.loads(pickle.dumps(gpuferry.describe(ticket))), gpuferry.list_exports()
    assert found[:3] == (ticket, (32,), "uint8") and len(found) == 5
    assert found.tree == {
        "w": (ticket, (2, 3), "float32", "C", True),
        "more": ((ticket, (), "int64", "C", False), "text", None),
    }
    assert (entry.leaves, len(entry)) == (4, 12)
    assert gpuferry.describe(gpuferry.export_array(W)).tree is gpuferry.list_exports()[1].leaves is None


def test_an_allocated_tree_is_published_round_after_round(device):
    with gpuferry.allocate({"w": W, "more": [7, "text"]}, device=device) as buffer:
        leaf = buffer.tree["w"]
        assert (leaf.device, leaf.dtype, int(buffer.tree["more"][0])) == (device, "float32", 7)
        for step in range(2):
            buffer.reclaim()
            round_trip({"w": W + step, "more": [np.array(step), "text"]}, out=buffer)
            expected = {"w": W + step, "more": [step, "text"]}
            assert_same_tree(gpuferry.import_array(buffer.publish(), copy=False, release=True), expected)
    assert_same(leaf, W + 1)
    with pytest.raises(gpuferry.ArgumentError, match="Buffer is closed"):
        gpuferry.export_array(buffer)


def test_allocate_takes_shapes_arrays_and_descriptions():
    def made(*arguments):
        return [(leaf.shape, leaf.dtype, leaf.device) for leaf in gpuferry.allocate(*arguments).tree]

    assert made([(2, 3), 4, (), W], "int8", 0) == [
        (shape, "int8", "cuda:0") for shape in ((2, 3), (4,), (), (2, 3))
    ]
    described = gpuferry.describe(gpuferry.export_array((Placed(W, "cuda"), W[0]))).tree
    assert made(described) == [((2, 3), "float32", "cuda:0"), ((3,), "float32", "cpu")]
    for shape in ([2, 3], np.array([2, 3]), iter((np.int8(2), 3))):
        buffer = gpuferry.allocate(shape, "int8", "cpu")
        assert (buffer.shape, buffer.tree) == ((2, 3), None)
    assert gpuferry.allocate(W).shape == (2, 3)


def nested(depth, width=1):
    tree = 0
    for _ in range(depth):
        tree = [tree] * width
    return tree


def cyclic():
    tree = {"a": [0] * 5000}
    tree["a"].append(Result(0, tree))
    return tree


def export(x):
    return lambda: gpuferry.export_array(x() if callable(x) else x, "x")


def fill(**changes):
    out = {"w": np.zeros_like(W), "n": [0, "text"]} | changes
    return lambda: gpuferry.import_array("x", out=out, release=True)


def fold(op="sum", **keywords):
    return lambda: gpuferry.reduce(op, ["x", "x"], release=True, **keywords)


def read(**keywords):
    return lambda: gpuferry.import_array("x", release=True, **keywords)


Argument, Mismatch = gpuferry.ArgumentError, gpuferry.MismatchError
REFUSALS = [
    (TypeError, r'^export_array: at \.a\[1\]\["x y"\]: .*a set has none', export({"a": [0, {"x y": {1}}]})),
    (TypeError, "Give its state_dict", export(type("Model", (), {"state_dict": dict})())),
    (TypeError, r"a generator has none.*list\(\)", export(x for x in [W])),
    (TypeError, r"at \[0\]: a key must be a str or an int, not tuple", export([{(1, 2): 0}])),
    (Argument, r"a key is 9223372036854775808, which is out of range", export({2**63: 0})),
    (Argument, r"at \.n: the int doesn't fit in 64 bits", export({"n": 2**64})),
    (Argument, r"at \(3\): the text has a lone surrogate", export({3: "\udc80"})),
    (Argument, r"at \.m: the array has missing values", export({"m": np.ma.masked_equal([1, 2], 1)})),
    (Argument, r"at \.a\[5000\]\.loss: the value contains itself", export(cyclic)),
    (Argument, "over 64 levels", export(nested(65))),
    (Argument, "over 100000 leaves", export(lambda: nested(60, 2))),
    (Argument, "over 64 MiB", export(lambda: ["x" * (1 << 20)] * 10_000)),
    (Mismatch, r"at \.w: .*float32 2x3, but the target is float64 2x3", fill(w=np.zeros((2, 3)))),
    (Mismatch, r"at \.w: the target is nothing", fill(w=None)),
    (Mismatch, r"the target has \.extra", fill(extra=0)),
    (Argument, r"at \.w: out is read-only", fill(w=np.broadcast_to(W, (2, 3)))),
    (Argument, r"at \.n\.k: out's int can't be changed", fill(n=types.MappingProxyType({"k": 0}))),
    (
        Argument,
        r"at \.n\[1\]: out's str can't be changed",
        read(out=types.MappingProxyType({"w": W.copy(), "n": (np.array(0), "other")})),
    ),
    (Argument, r"out's int can't be changed", read(out=0)),
    (Mismatch, "the target is float32 2x3", read(out=W.copy())),
    (Mismatch, r"there is no \.v", read(path="v")),
    (TypeError, "a step of path must be a str or an int, not float", read(path=("n", 1.0))),
    (TypeError, "an index in part must be", read(path="w", part=np.s_[[0, 1], :])),
    (Argument, "lies outside", read(path="w", part=2)),
    (Argument, r"at \.n\[0\]: no operation", fold({"w": "sum"})),
    (Argument, r"at \.w: .*median", fold({"w": "median", "n": "sum"})),
    (Argument, "3 weights were given for 2", fold(weights=[1, 2, 3])),
    (Argument, "weight 2 of 2 is -1", fold(weights=[1, -1])),
    (TypeError, "weights must be a sequence", fold(weights={0: 1, 1: 2})),
    (TypeError, "a weight must be a real number", fold(weights=["1", "2"])),
    (Argument, "at has 1 positions for 2 keys", fold(at=[(0, 0)])),
    (Argument, "differ in length", fold(at=[(0,), (0, 0, 0)])),
    (Argument, "give at with it", fold(shape=(4, 4))),
    (Mismatch, "tiles must be arrays", fold(at=[0, 1])),
    (TypeError, "a shape needs a dtype and a device", lambda: gpuferry.allocate((2, 3))),
    (
        TypeError,
        r"at \.w: a shape needs a dtype and a device",
        lambda: gpuferry.allocate({"w": (2, 3)}, "int8"),
    ),
    (TypeError, r"at \.w: a shape needs a dtype and a device", lambda: gpuferry.allocate({"w": (2, 3)})),
]


@pytest.mark.parametrize(("kind", "words", "call"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_names_its_path_and_loses_nothing(kind, words, call):
    ticket = gpuferry.export_array({"w": W, "n": [1, "text"]}, "x")
    with pytest.raises(kind, match=words):
        call()
    assert [entry.ticket for entry in gpuferry.list_exports()] == [ticket]


def test_a_forked_child_is_refused_the_leaves_of_a_mapping():
    code = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside the library's thread
        leaf = gpuferry.import_array(gpuferry.export_array([np.ones(3)]), copy=False, release=True)[0]
        if os.fork() == 0:
            try:
                np.asarray(leaf)
            except gpuferry.Error as refusal:
                print(refusal.status, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code) == "FORKED"


def test_a_tree_that_nearly_repeats_the_last_travels_as_it_is():
    def base(**changes):
        return {"w": values((2, 3)), "items": [1, "text", None, (2.5,)], "b": values((4,))} | changes

    variants = [
        base(w=values((2, 3)) + 1),
        base(w=values((3, 2))),
        base(w=values((2, 3), "float64")),
        base(w=values((2, 3), order="F")),
        base(items=(1, "text", None, (2.5,))),
        base(items=[1, "other", None, (2.5,)]),
        base(items=[np.array(1), "text", None, (2.5,)]),
        base(items=[1, "text", None, (), 2.5]),
        base(items=[1, "text", None]),
        base(more=1),
        dict(list(base().items())[:-1]),
        dict(reversed(base().items())),
        {key.upper(): item for key, item in base().items()},
        collections.OrderedDict(base()),
    ]
    for variant in variants:
        for tree in (base(), variant, variant):
            assert_same_tree(round_trip(tree), tree)


def test_an_out_that_repeats_the_last_is_filled_where_it_lies_now():
    ticket = gpuferry.export_array(
        {"w": np.float32([1, 2, 3]), "inner": {"b": np.float32([4, 5])}}, lifetime="process"
    )
    outs = [{"w": np.zeros(3, "float32"), "inner": {"b": np.zeros(2, "float32")}} for _ in range(3)]
    for out in outs[:2]:
        gpuferry.import_array(ticket, out=out)
        assert_same(out["inner"]["b"], np.float32([4, 5]))
    outs[2]["inner"]["b"].flags.writeable = False
    with pytest.raises(gpuferry.Error, match=r"at \.inner\.b: out is read-only"):
        gpuferry.import_array(ticket, out=outs[2], release=True)
    assert not outs[2]["w"].any()
    gpuferry.release(ticket)


def test_a_wide_out_that_is_refused_in_mid_walk_loses_nothing():
    model = {f"layer{at}": np.full(3, at) for at in range(64)}
    out = {key: np.zeros(3, int) for key in model}
    for _ in range(3):
        ticket = gpuferry.export_array(model, "model")
        with pytest.raises(TypeError, match="last"):
            gpuferry.export_array({**model, "last": object()}, "model")
        with pytest.raises(TypeError, match="last"):
            gpuferry.import_array(ticket, out={**out, "last": object()}, release=True)
        gpuferry.sum([ticket, "model"], out=out, release=True)
        assert all((out[key] == 2 * model[key]).all() for key in model)
        assert gpuferry.list_exports() == []


def test_each_leaf_of_one_gpu_allocation_is_checked():
    whole = Placed(np.zeros(12, "float32"), "cuda")

    def leaves(*spans):
        return [Interface(whole, data=(whole.address.value + 4 * at, False), shape=(n,)) for at, n in spans]

    ticket = gpuferry.export_array(list(np.arange(12, dtype="float32").reshape(3, 4)))
    with pytest.raises(gpuferry.Error, match=r"at \[2\]: .* its allocation ends"):
        gpuferry.export_array(leaves((0, 4), (4, 4), (8, 1 << 22)))
    with pytest.raises(gpuferry.Error, match=r"at \[1\] and \[2\] overlap"):
        gpuferry.import_array(ticket, out=leaves((0, 4), (4, 4), (7, 4)))
    assert not whole.download().any()
    gpuferry.import_array(ticket, out=leaves((8, 4), (0, 4), (4, 4)))
    assert_same(whole.download(), np.roll(np.arange(12, dtype="float32"), -4))


def test_the_largest_trees_travel():
    for tree in (nested(64), [None] * 99_999 + [1]):
        assert round_trip(tree) == tree


def test_ctrl_c_before_the_commit_releases_no_tree():
    class Interrupted(dict):
        def __setitem__(self, key, value):
            signal.raise_signal(signal.SIGINT)
            time.sleep(1)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    total = gpuferry.new_total()
    gpuferry.accumulate(total, {"n": 2.5})
    with pytest.raises(KeyboardInterrupt):
        gpuferry.collect(total, out=Interrupted(n=0), release=True)
    assert gpuferry.collect(total, 1) == {"n": 2.5}
