"""Whatever array a user passes arrives with its values, or is refused with advice."""

import array
import ctypes
import datetime
import mmap
import sys

import gpuferry
import numpy as np
import pytest
from support import FLOAT8, Interface, Placed, assert_same, framework, python, round_trip, values

RECORDS = np.array([(1, 2.5, 1j, 0), (3, 4.5, 2j, 0)], "u1,f8,c8,u2")
ALIGNED_RECORDS = np.array([(1, 1j), (2, 2j)], np.dtype("f4,c8", align=True))


def unaligned(x):
    shifted = np.frombuffer(bytearray(x.nbytes + 1), x.dtype, offset=1).reshape(x.shape)
    shifted[...] = x
    return shifted


def assert_arrives_and_adds(x, expected):
    assert_same(round_trip(x), expected)
    total = gpuferry.new_total("max" if expected.dtype.kind != "c" else "sum")
    gpuferry.accumulate(total, x)
    assert_same(gpuferry.collect(total, 1), expected)


class Wrapper:
    """As xarray's and h5py's arrays."""

    def __array__(self, dtype=None, copy=None):
        return np.arange(3.0)


NUMPY = {
    "scalar": (np.float32(3), np.array(3, "f4")),
    "float64 scalar": (np.ones(3).sum(), np.array(3.0)),
    "bool scalar": (np.True_, np.array(True)),
    "big-endian": (np.array([[1, 2], [3, 4]], ">i2").T, np.array([[1, 3], [2, 4]], "i2")),
    "big-endian complex": (np.array([1 + 2j], ">c16"), np.array([1 + 2j])),
    "said to be little-endian": (np.ones(2, np.dtype("f4").newbyteorder("<")), np.ones(2, "f4")),
    "unaligned": (unaligned(np.arange(6.0).reshape(2, 3)), np.arange(6.0).reshape(2, 3)),
    "field": (RECORDS["f1"], np.array([2.5, 4.5])),
    "complex field": (ALIGNED_RECORDS["f1"], np.array([1j, 2j], "c8")),
    "field of one record": (ALIGNED_RECORDS["f1"][:1], np.array([1j], "c8")),
    "read-only": (np.broadcast_to(np.int8(2), (2, 2)), np.full((2, 2), 2, "i1")),
    "broadcast": (np.broadcast_arrays(np.ones(1), np.ones(2))[0], np.ones(2)),
    "nothing masked": (np.ma.array([1.0, 2.0], mask=[0, 0]), np.array([1.0, 2.0])),
    "no unit": (np.ones(1).view(type("Column", (np.ndarray,), {"unit": None})), np.ones(1)),
    "__array__": (Wrapper(), np.arange(3.0)),
}
BUFFERS = {
    "bytes": (b"ab", np.uint8([97, 98])),
    "no bytes": (b"", np.uint8([])),
    "bytearray": (bytearray(b"ab"), np.uint8([97, 98])),
    "empty bytearray": (bytearray(), np.uint8([])),
    "array": (array.array("d", [1, 2]), np.array([1.0, 2.0])),
    "stepped": (memoryview(array.array("h", [1, 2, 3]))[::-2], np.int16([3, 1])),
    "unaligned": (memoryview(unaligned(np.arange(2.0))), np.arange(2.0)),
    "Fortran": (
        memoryview(np.arange(6, dtype="c8").reshape(2, 3).T),
        np.arange(6, dtype="c8").reshape(2, 3).T,
    ),
    "ctypes": ((ctypes.c_int32 * 2 * 2)((1, 2), (3, 4)), np.int32([[1, 2], [3, 4]])),
    "ctypes scalar": (ctypes.c_double(2), np.array(2.0)),
    "big-endian": ((ctypes.c_float.__ctype_be__ * 2)(1, 2), np.float32([1, 2])),
    "big-endian complex": (memoryview(np.array([1 + 2j], ">c8")), np.array([1 + 2j], "c8")),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", NUMPY)
def test_numpys_odd_arrays_arrive(case):
    assert_arrives_and_adds(*NUMPY[case])


@pytest.mark.parametrize("case", BUFFERS)
def test_buffers_arrive(case):
    assert_arrives_and_adds(*BUFFERS[case])


def test_buffers_need_no_numpy():
    code = """
        import array, sys
        sys.modules["numpy"] = None
        out = array.array("f", [0, 0])
        key = gpuferry.export_array(array.array("f", [1, 2]))
        print(gpuferry.sum([key, key], out=out, release=True).tolist())
    """
    assert python(code) == "[2.0, 4.0]"


def test_a_buffer_is_filled_and_let_go():
    with mmap.mmap(-1, 2) as out:  # closing fails while a view is held
        assert gpuferry.import_array(gpuferry.export_array(b"ab"), out=out)[:] == b"ab"


@pytest.mark.parametrize("make", [lambda x: x.astype(">f8"), unaligned, lambda _: RECORDS.copy()["f1"]])
def test_an_odd_out_is_filled_before_anything_is_released(make):
    key, out = gpuferry.export_array(np.array([1.0, 2.0])), make(np.zeros(2))
    assert gpuferry.sum([key, key], out=out, release=True) is out
    assert (out.tolist(), gpuferry.list_exports()) == ([2, 4], [])


@pytest.mark.parametrize("name", ["bfloat16", *FLOAT8])
def test_ml_dtypes_travel(name, device):
    dtype = getattr(framework("ml_dtypes"), name)
    x = np.array([[1, 2, 4], [8, 0.5, 0.25]], dtype)[:, ::-1]
    key = gpuferry.export_array(x)
    assert gpuferry.describe(key).dtype == name
    for found in (
        gpuferry.import_array(key, device=device, order="F"),
        gpuferry.import_array(gpuferry.export_array(gpuferry.import_array(key, device=device))),
        gpuferry.import_array(key, to="numpy"),
        gpuferry.import_array(key, out=np.zeros((2, 3), dtype)),
    ):
        assert_same(found, x)
    assert_same(gpuferry.concat([key, key], -1, device=device), np.hstack([x, x]))
    assert_same(round_trip(dtype(2)), np.array(2, dtype))
    assert gpuferry.allocate(1, dtype, device).dtype == name


def test_float8_is_not_reduced():
    key = gpuferry.export_array(np.ones(2, framework("ml_dtypes").float8_e4m3fn))
    with pytest.raises(gpuferry.ArgumentError, match=r"^sum: float8_e4m3fn .* wider"):
        gpuferry.sum([key, key], release=True)
    assert len(gpuferry.list_exports()) == 1


def test_pandas_gives_its_values():
    pd = framework("pandas")
    for x, expected in [
        (pd.Series([1.0, np.nan], index=["units", "nnz"]), np.array([1.0, np.nan])),
        (pd.Series([2**60, 2], dtype="Int64"), np.int64([2**60, 2])),
        (pd.Series([True], dtype="boolean"), np.array([True])),
        (pd.Series([3, 5, 3], dtype="category"), np.int64([3, 5, 3])),
        (pd.Index([4, 5]), np.int64([4, 5])),
        (pd.array([1, 2], "UInt8"), np.uint8([1, 2])),
        (
            pd.DataFrame({"unit": [1, 2], "nnz": [0.5, 1.5], "is_neg": [True, False]}),
            np.array([[1, 0.5, 1], [2, 1.5, 0]]),
        ),
        (pd.DataFrame(np.float32([[1, 2]])), np.float32([[1, 2]])),
    ]:
        assert_same(round_trip(x), expected)
    for x, words in [
        (pd.Series([1, None], dtype="Int64"), "mask would be lost.*fillna"),
        (type("Own", (pd.Series,), {})([2**60 + 1, None], dtype="Int64"), "mask would be lost"),
        (pd.Series(pd.Categorical([2**60 + 1, None])), "mask would be lost"),
        (pd.date_range("2020", periods=1), "holds datetime64"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), "column 'b' of the array holds"),
        (pd.DataFrame({"id": [2**53 + 1], "x": [0.5]}), "column 'id' .* rounded"),
        (pd.Series(pd.to_datetime(["2020-01-01"])), "holds datetime64"),
    ]:
        with pytest.raises(gpuferry.ArgumentError, match=words):
            gpuferry.export_array(x)
    with pytest.raises(gpuferry.ArgumentError, match="only a copy"):
        gpuferry.import_array(gpuferry.export_array(np.ones(1)), out=pd.Series([0.0]))


@pytest.mark.parametrize(("name", "maker"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_other_frames_follow_the_same_rules(name, maker):
    frame = getattr(pytest.importorskip(name), maker)
    assert_same(round_trip(frame({"a": [1, 2], "b": [0.5, 1.5]})), np.array([[1, 0.5], [2, 1.5]]))
    for x, words in [
        (frame({"a": [1, None]}), "mask"),
        (frame({"a": [1, None]})["a"], "mask"),
        (frame({"a": [2**60 + 1], "b": [1.0]}), "rounded"),
        (frame({"a": [datetime.date(2020, 1, 1)], "b": [1.0]}), "not numbers"),
    ]:
        with pytest.raises(gpuferry.ArgumentError, match=words):
            gpuferry.export_array(x)


class Quantity(np.ndarray):
    """As Astropy's."""

    unit = "km"


class Nullable(Wrapper):
    """As Arrow's."""

    null_count = 1


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.ma.array([1.0, -999.0], mask=[0, 1]), "mask would be lost. Give its filled"),
        (np.ma.masked, "mask would be lost"),
        (np.ones(2).view(Quantity), "units"),
        (Nullable(), "mask would be lost"),
        (RECORDS, r"one at a time, as x\['f0'\]"),
        (np.array(["2020"], "M8[D]"), "unit would be lost"),
        (np.array([None]), "objects"),
        (np.array(["a"]), "text"),
        (memoryview(RECORDS), "buffer format"),
        *([(np.ones(1, np.longdouble), "float128")] if sys.platform == "linux" else []),
    ],
)
def test_what_would_lose_meaning_is_refused(x, words):
    with pytest.raises(gpuferry.ArgumentError, match=f"^export_array: .*{words}"):
        gpuferry.export_array(x)


def test_a_sparse_array_of_another_library_is_refused():
    with pytest.raises(gpuferry.ArgumentError, match="toarray"):
        gpuferry.export_array(type("Sparse", (), {"nnz": 2, "__array__": None})())


@pytest.mark.parametrize("out", [np.float64(0), b"12345678", np.broadcast_to(np.array(0, ">f8"), ())])
def test_an_out_that_cannot_change_is_refused(out):
    with pytest.raises(gpuferry.ArgumentError, match=r"read-only|can't change"):
        gpuferry.import_array(gpuferry.export_array(np.array(1.0)), out=out, release=True)
    assert len(gpuferry.list_exports()) == 1


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[1:, ::-2], lambda x: x[:0]])
def test_the_cuda_array_interface_gives_sources_and_targets(view):
    source, out = (Placed(values((4, 6), "complex64"), "cuda", view) for _ in range(2))
    key = gpuferry.export_array(Interface(source))
    assert gpuferry.describe(key).came_from_gpu
    gpuferry.import_array(key, out=Interface(out))
    assert_same(out.download(), source.view)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mask": object()}, "mask"),
        ({"typestr": ">f4"}, ">f4"),
        ({"strides": (6,)}, "whole"),
        ({"data": (1, True)}, "read-only"),
    ],
)
def test_an_unusable_interface_is_refused(change, words):
    with pytest.raises(gpuferry.ArgumentError, match=words):
        gpuferry.sum(
            gpuferry.export_array(values((2,))), out=Interface(Placed(values((2,)), "cuda"), **change)
        )


def test_other_arguments_are_taken_as_users_write_them():
    for dtype, name in [
        (float, "float64"),
        (int, "int64"),
        (complex, "complex128"),
        (bool, "bool"),
        ("f4", "float32"),
        (np.double, "float64"),
        (np.bool_, "bool"),
        (np.dtype("u2"), "uint16"),
    ]:
        assert gpuferry.allocate(np.int64(1), dtype, "cpu").dtype == name
    assert gpuferry.allocate(np.array([2, 3]), "int8", "cpu:0").shape == (2, 3)
    keys = np.array([gpuferry.export_array(np.ones((2, 1))) for _ in range(2)])
    assert gpuferry.concat(
        keys, np.int8(-1), timeout=datetime.timedelta(seconds=1), release=np.False_
    ).shape == (2, 2)
    gpuferry.release([None, *keys])
    gpuferry.release(None)
    assert gpuferry.list_exports() == []


@pytest.mark.parametrize("paste", [repr, str.upper, "\ufeff{}\r\n".format, '"{}"'.format])
def test_a_pasted_ticket_is_that_ticket(paste):
    ticket = gpuferry.export_array(np.ones(1), "x")
    assert gpuferry.import_array(paste(ticket)).ticket == ticket
    with pytest.raises(gpuferry.NotFoundError, match="newer"):
        gpuferry.describe("x", after=paste(ticket))
    gpuferry.release(paste(ticket))
    assert gpuferry.list_exports() == []
