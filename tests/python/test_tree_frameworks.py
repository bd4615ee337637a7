"""Trees of PyTorch's, CuPy's and JAX's arrays: on the GPU if it is real, and else on the CPU where they are installed."""

import sys
from pathlib import Path

import gpuferry
import numpy as np
import pytest
from support import ON_REAL_GPU, assert_same, framework, round_trip, run

DEVICE = "cuda:0" if ON_REAL_GPU else "cpu"


@pytest.fixture
def torch():
    return framework("torch")


def trained(torch):
    """A model with batch norm and tied weights, and its optimizer, after a few steps."""
    nn = torch.nn
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)).to(DEVICE)
    model[2].weight = model[0].weight
    optimizer = torch.optim.Adam(
        model.parameters(), lr=torch.rand(()).item(), betas=(torch.rand(()).item(), 0.9)
    )
    for _ in range(3):
        model(torch.rand(8, 4, device=DEVICE)).square().sum().backward()
        optimizer.step()
    return model, optimizer


def test_a_pytorch_model_and_its_optimizer_arrive_and_are_filled_in_place(torch):
    def assert_equal(found, expected):
        assert found[1]["param_groups"] == expected[1]["param_groups"]
        torch.testing.assert_close(
            [found[0], found[1]["state"]], [expected[0], expected[1]["state"]], rtol=0, atol=0
        )

    sent, (model, optimizer) = [part.state_dict() for part in trained(torch)], trained(torch)
    found = round_trip(sent, to="torch")
    assert_equal(found, sent)
    assert type(found[0]) is type(sent[0]) and found[0]["0.weight"].resize_(100).numel() == 100
    filled = round_trip(sent, out=[model.state_dict(), optimizer.state_dict()])
    assert_equal(filled, sent)
    assert torch.equal(model[2].weight, sent[0]["0.weight"]) and model[2].weight is model[0].weight


def test_pytorchs_autograd_hears_of_each_leaf_that_changed(torch):
    model, _ = trained(torch)
    for out in (model.state_dict(), dict(model.named_parameters())):
        versions = [leaf._version for leaf in out.values()]
        with pytest.raises(gpuferry.MismatchError):
            round_trip({}, out=out)
        assert versions == [leaf._version for leaf in out.values()]
        round_trip(out, out=out)
        assert all(leaf._version > old for leaf, old in zip(out.values(), versions, strict=True))
    with pytest.raises(gpuferry.ArgumentError, match=r"at \[0\]: .*detach"):
        round_trip([model[0].bias], out=[2 * model[0].bias])


def test_pytorchs_parameters_are_asked_through_its_c_table(torch, monkeypatch):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has none")
    parameters = list(trained(torch)[0].parameters())
    monkeypatch.delattr(torch.Tensor, "__dlpack__")
    monkeypatch.delattr(torch.utils.dlpack, "to_dlpack")
    found = round_trip(parameters, to="torch", stream=torch.cuda.current_stream() if ON_REAL_GPU else None)
    assert all(map(torch.equal, found, parameters))


def test_a_leaf_that_pytorch_would_change_is_named(torch):
    x = torch.ones(2, dtype=torch.complex64, device=DEVICE)
    with pytest.raises((BufferError, RuntimeError), match=r"at \.z: .*conjugate"):
        gpuferry.export_array({"x": x, "z": x.conj()})
    with pytest.raises(gpuferry.ArgumentError, match=r"at \[1\]: .*resolve_neg"):
        gpuferry.export_array([x, x.conj().imag])


@pytest.mark.filterwarnings("ignore:Sparse")
def test_pytorchs_sparse_tensors_keep_their_layout(torch):
    dense = torch.rand(4, 6, device=DEVICE).triu()
    twice = torch.sparse_coo_tensor([[1, 1]], [1.0, 2.0], (3,), device=DEVICE, requires_grad=True)
    all_kinds = [dense.to_sparse(), dense.to_sparse(1), dense.to_sparse_csr(), dense.to_sparse_csc(), twice]
    all_kinds += [dense.to_sparse_bsr((2, 3)), (0 * dense).to_sparse()]
    for keywords in ({}, {"to": "torch"}, {"copy": False}):
        for found, x in zip(round_trip(all_kinds, **keywords), all_kinds, strict=True):
            assert (found.layout, found.device) == (x.layout, x.device)
            assert torch.equal(found.to_dense(), x.to_dense())
    of_scipy = round_trip(dense.to_sparse_csr(), to="numpy")
    assert_same(of_scipy.toarray(), dense.cpu().numpy())
    assert torch.equal(round_trip(of_scipy, to="torch").to_dense(), dense.cpu())


def test_a_pytorch_model_lives_in_a_buffer(torch):
    with torch.device("meta"):
        model = torch.nn.Linear(3, 2)
    with gpuferry.allocate(model.state_dict(), device=DEVICE) as buffer:
        model.load_state_dict(
            {key: torch.from_dlpack(leaf) for key, leaf in buffer.tree.items()}, assign=True
        )
        model.reset_parameters()
        found = gpuferry.import_array(buffer.publish(), to="torch", release=True)
        torch.testing.assert_close(found, model.state_dict(), rtol=0, atol=0)


def test_the_example_of_federated_averaging_in_pytorch_learns(torch):
    printed = run(sys.executable, Path(__file__).with_name("examples") / "federated_averaging.py").stdout
    assert printed.count("loss") == 8 and gpuferry.list_exports() == []


def test_a_tree_of_cupy_arrays_arrives_and_is_filled():
    cupy = framework("cupy")
    tree, out = {"x": cupy.arange(6.0).reshape(2, 3).T, "n": 2}, {"n": 0, "x": cupy.zeros((3, 2))}
    for found in (round_trip(tree, to="cupy"), round_trip(tree, out=out)):
        assert (found["x"].tolist(), found["n"]) == (tree["x"].tolist(), 2)


def test_a_tree_of_jax_arrays_arrives():
    jax, scipy = framework("jax"), framework("scipy.sparse")
    found = round_trip({"x": (jax.numpy.arange(3.0),), "n": 2**40, "s": scipy.eye_array(2)}, to="jax")
    assert isinstance(found["x"][0], jax.Array)
    assert (found["x"][0].tolist(), found["n"], found["s"].trace()) == ([0, 1, 2], 2**40, 2)
    with pytest.raises(gpuferry.ArgumentError, match=r"at \.wide: .*narrow"):
        round_trip({"wide": np.ones(1)}, to="jax")
