"""PyTorch, CuPy, JAX and Numba: on the GPU if it is real, and else on the CPU where they are installed."""

import multiprocessing.reduction
import subprocess
import sys

import gpuferry
import numpy as np
import pytest
from support import DTYPES, ON_REAL_GPU, assert_same, digits, framework, python, round_trip, values

DEVICE = "cuda:0" if ON_REAL_GPU else "cpu"
SLOW_CYCLES = 300_000_000  # some 0.15 s

real_gpu = pytest.mark.skipif(not ON_REAL_GPU, reason="needs a GPU")


@pytest.fixture
def torch():
    return framework("torch")


@pytest.fixture
def cupy():
    return framework("cupy")


@pytest.fixture
def jax():
    return framework("jax")


def test_pytorch_types_and_views_arrive(torch):
    for name in [*(name for name in DTYPES if name not in ("uint16", "uint32", "uint64")), "bfloat16"]:
        whole = torch.from_numpy(values((6, 7, 10), "float32" if name == "bfloat16" else name))
        whole = whole.to(getattr(torch, name)).to(DEVICE)
        for x in (
            whole,
            whole.permute(2, 0, 1),
            whole[1::2, 3],
            whole[:1].expand(4, 7, 10),
            whole[1, 2, 3],
            whole[:0],
        ):
            found = torch.from_dlpack(gpuferry.import_array(gpuferry.export_array(x), release=True))
            assert (found.dtype, found.device) == (x.dtype, x.device)
            assert torch.equal(found, x), (name, x.shape, x.stride())


def test_pytorch_takes_a_sum_in_out(torch):
    a, b, out = torch.rand(3, 900, 900, device=DEVICE)
    gpuferry.sum([gpuferry.export_array(a), gpuferry.export_array(b.T)], out=out)
    assert torch.equal(out, a + b.T)


def test_pytorch_fills_a_buffer_and_keeps_a_mapping(torch):
    with gpuferry.allocate((1000, 700), torch.float32, torch.device(DEVICE)) as buffer:
        expected = torch.from_dlpack(buffer).uniform_().clone()
        mapped = torch.from_dlpack(gpuferry.import_array(buffer.publish(), copy=False, release=True))
        with pytest.raises(gpuferry.TimedOutError):
            buffer.reclaim()
        assert torch.equal(mapped, expected)
        del mapped
        buffer.reclaim()


def test_pytorch_says_why_it_gives_no_capsule(torch):
    with pytest.raises((BufferError, RuntimeError), match="conjugate"):
        gpuferry.export_array(torch.ones(2, dtype=torch.complex64).conj())
    with pytest.raises((BufferError, RuntimeError), match="layout"):
        gpuferry.export_array(torch.eye(2).to_mkldnn())


def test_pytorch_tensors_may_require_a_gradient(torch):
    weights = torch.nn.Parameter(torch.rand(3, 4, device=DEVICE))
    for x in (weights, 2 * weights.T, weights.sum()):
        assert torch.equal(round_trip(x, to="torch"), x)
        assert torch.equal(round_trip(x, out=torch.nn.Parameter(torch.empty_like(x))), x)
    with pytest.raises(gpuferry.ArgumentError, match="detach"):
        round_trip(weights, out=2 * weights)


def test_pytorch_autograd_hears_that_out_changed(torch):
    for view in (lambda x: x, lambda x: x[:1], lambda x: x.detach()):
        x = torch.ones(2, device=DEVICE, requires_grad=True)
        loss = (x * x).sum()
        with pytest.raises(gpuferry.TimedOutError):
            gpuferry.import_array("absent", out=view(x), timeout=0.001)
        loss.backward(retain_graph=True)
        round_trip(torch.zeros_like(view(x)), out=view(x))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert round_trip(torch.ones(1), out=torch.zeros(1, device=DEVICE)) == 1


def test_pytorch_tensors_are_compared_element_by_element(torch):
    result, x = round_trip(np.ones(2)), torch.ones(2)
    assert [found.tolist() for found in (result == x, result != x, x != result, result < x)] == [
        [True] * 2
    ] + [[False] * 2] * 3


@real_gpu
def test_pytorch_takes_a_mapping_by_its_address(torch):
    x = torch.rand(1 << 20, device=DEVICE)
    assert torch.equal(torch.as_tensor(round_trip(x, copy=False), device=DEVICE), x)


def test_pytorch_is_asked_through_its_c_table(torch, monkeypatch):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has none")
    monkeypatch.delattr(torch.Tensor, "__dlpack__")
    monkeypatch.delattr(torch.utils.dlpack, "to_dlpack")
    x, out = torch.rand(2, 5, device=DEVICE)
    references = x._use_count()
    assert torch.equal(round_trip(x, out=out, stream=torch.cuda.current_stream() if ON_REAL_GPU else None), x)
    assert x._use_count() == references


@pytest.mark.parametrize("order", "CF")
def test_pytorch_makes_its_own_result(torch, order):
    for dtype in (torch.float32, torch.bool, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        for shape in ((3, 4, 2), (), (0, 2)):
            x = torch.rand(shape, device=DEVICE).round().to(dtype)
            found = round_trip(x, to="torch", order=order)
            assert (type(found), found.dtype, found.device, found._base, found._version) == (
                torch.Tensor,
                dtype,
                x.device,
                None,
                0,
            )
            assert (found if order == "C" else found.permute(tuple(reversed(range(x.ndim))))).is_contiguous()
            assert torch.equal(found.float(), x.float())
            assert torch.equal(torch.from_dlpack(round_trip(x)).float(), x.float())
    found = round_trip(torch.ones(2, device=DEVICE), to="torch")
    assert found.resize_(100)[:2].tolist() == [1, 1]


@real_gpu
def test_pytorchs_queues_take_its_own_result(torch):
    framework("torch.multiprocessing")
    before = torch.cuda.memory_allocated()
    found = round_trip(np.ones(1 << 20, "float32"), to="torch", device=0)
    assert torch.cuda.memory_allocated() >= before + (4 << 20)
    receive = "import pickle, sys; print(pickle.load(sys.stdin.buffer).sum().item())"
    message = bytes(multiprocessing.reduction.ForkingPickler.dumps(found))
    assert float(subprocess.check_output([sys.executable, "-c", receive], input=message)) == 1 << 20
    # PyTorch can crash at exit if a tensor is still shared.
    del found
    torch.cuda.ipc_collect()


@pytest.mark.filterwarnings("ignore:The PyTorch API of")
def test_pytorchs_mask_is_not_dropped(torch):
    with pytest.raises(gpuferry.ArgumentError, match="mask would be lost"):
        gpuferry.export_array(torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])))


@real_gpu
def test_pytorchs_graph_capture_survives_a_dropped_result(torch):
    result, x = torch.from_dlpack(round_trip(np.ones(9), device=0)), torch.zeros(9, device=DEVICE)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        del result
    graph.replay()
    assert x.tolist() == [1] * 9


def test_pytorch_loses_no_sign(torch):
    x = torch.from_numpy(values((5,), "complex64")).conj().imag
    with pytest.raises(gpuferry.ArgumentError, match="resolve_neg"):
        gpuferry.export_array(x)
    ticket = gpuferry.export_array(x.resolve_neg())
    assert torch.equal(torch.from_dlpack(gpuferry.import_array(ticket)), x)
    with pytest.raises(gpuferry.ArgumentError, match="resolve_neg"):
        gpuferry.import_array(ticket, out=x)


@real_gpu
def test_pytorch_pinned_memory_is_host_memory(torch):
    x = torch.rand(5, 6).pin_memory()[:, ::2]
    result = gpuferry.import_array(gpuferry.export_array(x))
    assert result.device == "cpu" and torch.equal(torch.from_dlpack(result), x)


@real_gpu
@pytest.mark.parametrize("how", ["inside", "after", "named"])
def test_an_export_waits_for_a_slow_pytorch_kernel_on_a_side_stream(torch, how):
    x, side = torch.empty(1 << 20, device=DEVICE).fill_(0), torch.cuda.Stream()
    gpuferry.release(gpuferry.export_array(x))  # a first export makes a block, which might wait by itself
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(7)
        assert not side.query()
        if how == "inside":
            gpuferry.export_array(x, "x")
    if how != "inside":
        gpuferry.export_array(x, "x", stream=side if how == "named" else None)
    assert_same(gpuferry.import_array("x"), np.full(1 << 20, 7, "float32"))


@real_gpu
def test_a_dropped_result_is_not_reused_under_a_queued_kernel(torch):
    ones, twos = (gpuferry.export_array(np.full(1 << 20, value, "float32")) for value in (1, 2))
    result, side = torch.from_dlpack(gpuferry.import_array(ones, device=DEVICE)), torch.cuda.Stream()
    copy = torch.empty_like(result)
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        copy.copy_(result)
    del result
    gpuferry.import_array(twos, device=DEVICE, stream=0)
    side.synchronize()
    assert_same(copy.cpu(), np.ones(1 << 20, "float32"))


@real_gpu
def test_cupy_views_arrive_and_take_results(cupy):
    for dtype in ("bool", "float32", "complex128"):
        host = values((6, 7, 10), dtype)
        for view in (lambda x: x, lambda x: x.T, lambda x: x[::2, 1:], lambda x: x[:, ::-1]):
            ticket, out = gpuferry.export_array(view(cupy.asarray(host))), cupy.empty(view(host).shape, dtype)
            for how in ({"device": out.device}, {"copy": False}):
                found = cupy.from_dlpack(gpuferry.import_array(ticket, **how))
                assert_same(found.get(order="A"), view(host))  # another order would compile a kernel
            assert_same(gpuferry.import_array(ticket, out=out).get(), view(host))


@real_gpu
@pytest.mark.parametrize("is_named", [False, True])
def test_an_export_waits_for_a_slow_cupy_kernel_on_a_side_stream(cupy, is_named):
    code = """extern "C" __global__ void slow(float *x, long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
        x[threadIdx.x] = 7;
    }"""
    x, side = cupy.zeros(32, "float32"), cupy.cuda.Stream(non_blocking=True)
    slow = cupy.RawKernel(code, "slow")
    gpuferry.release(gpuferry.export_array(x))
    with side:
        slow((1,), (32,), (x, np.int64(SLOW_CYCLES)))
    assert not side.done
    ticket = gpuferry.export_array(x, stream=side if is_named else None)
    assert_same(gpuferry.import_array(ticket), np.full(32, 7, "float32"))


@real_gpu
@pytest.mark.parametrize("order", "CF")
def test_cupy_makes_its_own_result_or_takes_ours_by_its_address(cupy, order):
    x, pool = values((30, 40), order=order), cupy.get_default_memory_pool()
    before = pool.used_bytes()
    found = round_trip(x, to="cupy")
    assert pool.used_bytes() > before and found.base is None
    viewed = cupy.asarray(round_trip(x, device=0))
    round_trip(np.zeros_like(x), device=0)
    for array in (found, viewed):
        assert_same(array.get(order="A"), x)


@real_gpu
@pytest.mark.parametrize("order", "CF")
def test_numba_arrays_go_out_and_come_back(order):
    cuda = framework("numba.cuda")
    x, stream = values((300, 400), order=order), cuda.stream()
    key, out = gpuferry.export_array(cuda.to_device(x, stream)), cuda.device_array_like(x)
    assert_same(gpuferry.sum([key, key], out=out).copy_to_host(), x + x)
    assert_same(round_trip(out[::2, 1:]), (x + x)[::2, 1:])
    assert_same(cuda.as_cuda_array(gpuferry.import_array(key)).copy_to_host(), x)


def test_jax_arrays_go_out_and_come_back(jax):
    for dtype in (np.dtype("bool"), np.dtype("complex64"), np.dtype(jax.numpy.bfloat16)):
        x = jax.device_put(digits().astype(dtype))
        ticket = gpuferry.export_array(x)
        for copy in (True, False):
            result = gpuferry.import_array(ticket, copy=copy)
            assert (result.device, result.dtype) == (DEVICE, dtype.name)
            found = jax.dlpack.from_dlpack(result)
            assert found.dtype == dtype
            assert_same(np.asarray(found).astype("complex64"), digits().astype(dtype).astype("complex64"))
    with pytest.raises(gpuferry.ArgumentError, match="JAX array"):
        gpuferry.import_array(ticket, out=x)


def test_jax_takes_a_column_major_export_in_its_own_order(jax):
    ticket = gpuferry.export_array(np.asfortranarray(digits()))
    assert_same(
        jax.dlpack.from_dlpack(gpuferry.import_array(ticket, device=jax.devices()[0], order="C")), digits()
    )


@pytest.mark.parametrize("order", "CF")
def test_jax_makes_its_own_result(jax, order, device):
    x = np.array(digits(), order=order)
    key = gpuferry.export_array(round_trip(x, device=device))
    for take in (
        lambda: gpuferry.import_array(key, to="jax"),
        lambda: jax.numpy.asarray(gpuferry.import_array(key)),
    ):
        found = take()
        round_trip(np.zeros_like(x), device=device)
        assert isinstance(found, jax.Array)
        assert found.device == jax.devices()[0]
        assert_same(jax.jit(lambda x: x + 1, donate_argnums=0)(found), x + 1)
    assert gpuferry.import_array(key, to="jax", device="cpu").device.platform == "cpu"
    result = gpuferry.import_array(key)
    assert_same(jax.jit(lambda y: y + jax.numpy.asarray(result))(x), x + x)
    float8 = jax.numpy.ones(2, jax.numpy.float8_e4m3fn)
    assert_same(round_trip(float8, to="jax"), np.asarray(float8))


def test_jax_narrows_nothing_unasked(jax):
    key = gpuferry.export_array(np.int64([2**40]))
    with pytest.raises(gpuferry.ArgumentError, match="jax_enable_x64"):
        gpuferry.import_array(key, to="jax", release=True)
    with jax.enable_x64():
        assert_same(gpuferry.import_array(key, to="jax"), np.int64([2**40]))


def test_jax_says_what_has_no_plain_values(jax):
    with pytest.raises(gpuferry.ArgumentError, match="key_data"):
        gpuferry.export_array(jax.random.key(0))
    with pytest.raises(gpuferry.ArgumentError, match=r"outside jax\.jit"):
        jax.jit(gpuferry.export_array)(1.0)


@pytest.mark.usefixtures("jax")
def test_jax_arrays_may_be_sharded():
    code = """
        import jax
        from support import assert_same, digits, round_trip
        mesh = jax.sharding.Mesh(jax.devices(), "d")
        for spec in (["d"], [None, None, "d"], []):
            x = jax.device_put(digits(), jax.NamedSharding(mesh, jax.P(*spec)))
            assert len(x.devices()) == 2
            assert_same(round_trip(x), digits())
    """
    python(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


def test_an_export_waits_for_slow_jax_work(jax):
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 20_000, lambda _, x: x + 1, x))
    ticket = gpuferry.export_array(count(jax.device_put(np.zeros(1 << 14, "float32"))))
    assert_same(gpuferry.import_array(ticket), np.full(1 << 14, 20_000, "float32"))
