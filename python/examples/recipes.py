"""Short examples, each of which checks its result. Run one by its name: `python recipes.py average_dicts`."""

import signal
import sys

import gpuferry
import numpy as np


def get_tensors() -> None:
    """`to` makes a new tensor, and `out` fills one of yours."""
    import torch

    x = torch.rand(300, 200, device="cuda" if torch.cuda.is_available() else "cpu")
    keys = [gpuferry.export_array(x), gpuferry.export_array(2 * x)]

    stack = gpuferry.concat(keys, 2, to="torch")  # a new tensor, 300x200x2
    total = gpuferry.sum(keys, out=torch.empty_like(x), release=True)
    assert torch.equal(total, stack.sum(2))


def average_dicts() -> None:
    """Containers and text come back as they went."""
    keys = [  # from any processes
        gpuferry.export_array({"grad": [np.full(3, k), np.ones((2, 2))], "loss": k / 2, "unit": "nats"})
        for k in (1.0, 3.0)
    ]
    mean = gpuferry.reduce("mean", keys, to="numpy", release=True)
    assert (mean["grad"][0].tolist(), mean["loss"], mean["unit"]) == ([2, 2, 2], 1.0, "nats")


def average_models_in_place() -> None:
    """Each model has its own weight."""
    import torch

    models = [torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)) for _ in range(3)]
    keys = [gpuferry.export_array(model.state_dict()) for model in models[1:]]
    gpuferry.reduce("mean", keys, weights=[100, 300], out=models[0].state_dict(), release=True)
    assert torch.allclose(models[0][0].bias, (models[1][0].bias + 3 * models[2][0].bias) / 4, atol=1e-6)


def choose_operations_and_tiles() -> None:
    """An operation for each branch, and overlapping tiles in a wider type."""
    keys = [gpuferry.export_array({"grad": np.float32([k, np.nan]), "worst": k}) for k in (1, 5)]
    step = gpuferry.reduce({"grad": "nansum", "worst": "max"}, keys, weights=[1, 2], to="numpy", release=True)
    assert (step["grad"].tolist(), step["worst"]) == ([11, 0], 5)

    tiles = [gpuferry.export_array(np.full((2, 3), 200, "uint8")) for _ in range(2)]
    image = gpuferry.sum(tiles, at=[(0, 0), (0, 2)], shape=(2, 5), dtype="int32", to="numpy", release=True)
    assert image[0].tolist() == [200, 200, 400, 200, 200]


def read_a_branch_or_a_box() -> None:
    """Only what you ask for is copied."""
    x = np.arange(120).reshape(6, 4, 5)
    key = gpuferry.export_array({"net": {"w": x}, "step": 7})
    assert gpuferry.import_array(key, path="step") == 7
    box = gpuferry.import_array(key, path=("net", "w"), part=np.s_[2:5, :, 3], release=True)
    assert (box == x[2:5, :, 3]).all()


def share_with_no_copy() -> None:
    """A producer computes into a buffer, and a reader maps it. Never write to the mapping."""
    with gpuferry.allocate((4, 3), "float32", "cpu") as buffer:  # or "cuda", with torch.from_dlpack
        x = np.from_dlpack(buffer)
        for step in range(3):
            buffer.reclaim(timeout=60)  # waits until the last round is released and its readers are done
            x[:] = step
            buffer.publish("part")

            # In another process:
            seen = np.from_dlpack(gpuferry.import_array("part", copy=False, release=True, timeout=60))
            assert (seen == step).all()
            del seen  # while it lives, the producer can't reclaim


def share_a_model_with_no_copy() -> None:
    """The model's parameters move into shared memory."""
    import torch

    model = torch.nn.Linear(3, 2)
    with gpuferry.allocate(model.state_dict()) as buffer:
        shared = {name: torch.from_dlpack(leaf) for name, leaf in buffer.tree.items()}
        model.load_state_dict(
            {name: shared[name].copy_(x) for name, x in model.state_dict().items()}, assign=True
        )
        buffer.publish("model")

        # In another process:
        seen = gpuferry.import_array("model", copy=False, release=True)
        assert torch.equal(torch.from_dlpack(seen["weight"]), model.weight)
        del seen


def keep_a_running_maximum() -> None:
    """A total takes any operation."""
    total = gpuferry.new_total("max")
    for k in range(5):  # in any processes
        gpuferry.accumulate(total, np.array([k, -k]))
    assert gpuferry.collect(total, 5, release=True, timeout=60, to="numpy").tolist() == [4, 0]


def mix_orders() -> None:
    """Elements keep their indices."""
    x = np.arange(24.0).reshape(2, 3, 4)
    y = np.asfortranarray(x)  # lies as MATLAB's arrays do
    keys = [gpuferry.export_array(x), gpuferry.export_array(y)]
    assert (gpuferry.sum(keys, release=True) == 2 * x).all()


def reduce_across_machines() -> None:
    """One process on each machine does this. It needs a GPU and NCCL."""
    cluster_id = gpuferry.new_cluster_id()  # rank 0 makes it and passes it on, as by mpi4py's bcast
    keys = [gpuferry.export_array(np.ones(3)) for _ in range(4)]  # from this machine's workers
    with gpuferry.Cluster(cluster_id, rank=0, size=1, device=0, timeout=60) as cluster:
        total = cluster.reduce("sum", keys, release=True, timeout=60)
    assert np.asarray(total).tolist() == [4, 4, 4]


def stop_cleanly_on_ctrl_c() -> None:
    """The handler only takes note, so `added` is always right."""
    interrupts = []
    former = signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
    total, added = gpuferry.new_total(), 0
    while added < 5 and not interrupts:
        gpuferry.accumulate(total, np.ones(3))
        added += 1
    signal.signal(signal.SIGINT, former)
    assert gpuferry.collect(total, added, release=True, to="numpy").tolist() == [added] * 3


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
