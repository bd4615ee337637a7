"""What torchrun runs for test_distributed.py: the same calls on gpuferry and on Gloo, in the same processes.

Gloo gets CPU tensors, since it lacks many calls for others. Rank 0 prints each check that all ranks have passed.
"""

import copy
import sys
from datetime import timedelta
from functools import partial

import gpuferry
import gpuferry.torch
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import ReduceOp

CHECKS = []
DTYPES = [torch.int32, torch.int64, torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64]


def check(function, devices=("cpu", "cuda")):
    CHECKS.extend((function, device) for device in devices)
    return function


def values(device, shape=(6, 4), dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(100 * seed + RANK)
    return (1 + 5 * torch.rand(shape, generator=generator)).to(device, dtype)


def as_gloo(device, call):
    """`call` takes a group and a device, and gives its results."""
    for ours, theirs in zip(call(None, device), call(GLOO, "cpu"), strict=True):
        assert ours.device.type == device
        # Integers must be equal. Gloo adds in another order.
        tolerance = {"rtol": 4 * torch.finfo(ours.dtype).eps, "atol": 0} if ours.is_floating_point() else {}
        torch.testing.assert_close(ours.cpu(), theirs, **tolerance)


@check
def reductions(device):
    def call(group, device):
        for dtype in DTYPES:
            for op in (ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX):
                x, y = values(device, dtype=dtype), values(device, dtype=dtype)
                dist.all_reduce(x, op, group)
                dist.reduce(y, 1, op, group)
                yield from [x, y] if RANK == 1 else [x]
        for x in (values(device, (), torch.complex64), values(device, (0, 3)), values(device).T):
            dist.all_reduce(x, group=group, async_op=True).get_future().wait()
            yield x
        x = values(device) > 5
        dist.all_reduce(x, ReduceOp.MAX, group)
        yield x
        x, y, own = values(device), values(device), group or dist.group.WORLD
        assert own.allreduce(x, ReduceOp.MIN).wait() and own.broadcast(y, 1).wait()
        yield from [x, y]

    as_gloo(device, call)


@check
def results_keep_their_type(device):
    truth, count = torch.tensor([RANK == 0, False], device=device), torch.tensor([-(RANK**2)], device=device)
    mean = torch.tensor([float(RANK)], device=device, requires_grad=True) * 2
    dist.all_reduce(truth)
    dist.all_reduce(count, ReduceOp.AVG)
    dist.all_reduce(mean, ReduceOp.AVG)
    assert (truth.view(torch.uint8).tolist(), count.item(), mean.item()) == ([1, 0], -1, 2)
    whole = torch.zeros(4, 4, device=device)
    whole[:, 1] = RANK
    dist.all_reduce(whole[:, 1])
    assert whole.tolist() == [[0, 3, 0, 0]] * 4


@check
def broadcasts_gathers_and_scatters(device):
    def call(group, device):
        x, y, z = values(device), values(device), values(device)
        dist.broadcast(y, 2, group)
        every, rooted = [[torch.zeros_like(x) for _ in range(SIZE)] for _ in range(2)]
        dist.all_gather(every, x, group)
        dist.gather(x, rooted if RANK == 1 else None, 1, group)
        joined = x.new_zeros(6 * SIZE, 4)
        dist.all_gather_into_tensor(joined, x, group)
        dist.scatter(z, [values(device, seed=k) for k in range(SIZE)] if RANK == 2 else None, 2, group)
        return [y, z, joined, *every, *rooted]

    as_gloo(device, call)
    stacked, objects = torch.zeros(SIZE, 2, device=device), [None] * SIZE
    dist.all_gather_into_tensor(stacked, stacked[RANK].fill_(RANK))
    dist.all_gather_object(objects, {"rank": RANK})
    assert stacked.tolist() == [[k, k] for k in range(SIZE)] and objects == [{"rank": k} for k in range(SIZE)]


@check
def reduce_scatter_and_all_to_all(device):
    def call(group, device):
        x = values(device, dtype=torch.int64)
        piece, even, uneven = x.new_zeros(2, 4), torch.zeros_like(x), x.new_zeros(SIZE * (RANK + 1), 4)
        dist.reduce_scatter_tensor(piece, x, group=group)
        dist.all_to_all_single(even, x, group=group)
        dist.all_to_all_single(uneven, x, [RANK + 1] * SIZE, [1, 2, 3], group=group)
        return [piece, even, uneven]

    as_gloo(device, call)
    piece, even, _ = call(None, device)
    x, from_list = values(device, dtype=torch.int64), torch.zeros_like(piece)
    dist.reduce_scatter(from_list, list(x.chunk(SIZE)))
    dist.all_to_all(list(x.chunk(SIZE)), list(x.chunk(SIZE)))
    assert torch.equal(from_list, piece) and torch.equal(x, even)


@check
def messages(device):
    after, before = (RANK + 1) % SIZE, (RANK - 1) % SIZE

    def call(group, device):
        first, second, third = (torch.zeros(6, 4, device=device) for _ in range(3))
        requests = [dist.irecv(each, before, group, tag=3) for each in (first, second)]
        dist.barrier(group)
        requests += [dist.isend(values(device, seed=seed), after, group, tag=3) for seed in (1, 2)]
        for request in requests if group else reversed(requests):
            request.wait()
        sending = dist.isend(values(device), after, group)
        assert dist.recv(third, group=group) == before
        sending.wait()
        return [first, second, third]

    as_gloo(device, call)
    x, y = torch.full((2,), RANK, device=device), torch.zeros(2, 2, dtype=torch.int64, device=device)
    ring = [dist.P2POp(dist.irecv, y[:, 0], before), dist.P2POp(dist.isend, x, after)]
    assert all(request.wait() for request in dist.batch_isend_irecv(ring))
    assert y.tolist() == [[before, 0]] * 2

    given_up = dist.irecv(x, before, tag=9)
    assert not given_up.is_completed()
    with pytest.raises(TimeoutError, match=f"the receive from rank {before} with tag 9"):
        given_up.wait(timedelta(milliseconds=10))
    dist.barrier()
    dist.send(x, after, tag=9)
    assert dist.irecv(y[1], before, tag=9).get_future().wait()[0].tolist() == [before] * 2


@partial(check, devices=["cpu"])
def isend_never_blocks(_device):
    """A group holds 1,024 messages of a rank."""
    numbers = torch.arange(1100) if RANK == 0 else torch.zeros(1100, dtype=torch.int64)
    requests = [dist.isend(number, 1) for number in numbers] if RANK == 0 else []
    dist.barrier()
    requests += [dist.irecv(number, 0) for number in numbers] if RANK == 1 else []
    for request in requests if RANK == 0 else []:
        request.wait()
    dist.barrier()  # rank 1 waits for none of them until rank 0 is done
    assert all(request.wait() for request in requests)
    assert RANK == 2 or torch.equal(numbers, torch.arange(1100))


@check
def new_groups(device):
    pair, x = dist.new_group([0, 2]), torch.tensor([RANK + 1], device=device)
    if RANK != 1:
        assert (dist.get_backend(pair), pair.name(), dist.get_rank(pair)) == (
            "gpuferry",
            "gpuferry",
            RANK // 2,
        )
        assert pair.group_name != dist.group.WORLD.group_name
        dist.all_reduce(x, group=pair)
        dist.destroy_process_group(pair)
    assert x.item() == [4, 2, 4][RANK]


@check
def refusals_name_the_cause_on_every_rank(device):
    x = torch.ones(3, dtype=torch.int32, device=device)
    for op in ("BAND", "BOR", "BXOR"):
        with pytest.raises(gpuferry.ArgumentError, match=f"ReduceOp.{op} isn't supported"):
            dist.all_reduce(x, getattr(ReduceOp, op))
    with pytest.raises(gpuferry.ArgumentError, match="rank 1: sparse tensors"):
        dist.all_reduce(x.to_sparse() if RANK == 1 else x)
    with pytest.raises(gpuferry.ArgumentError, match="sparse tensors"):
        dist.isend(x.to_sparse(), (RANK + 1) % SIZE)
    with pytest.raises(gpuferry.ArgumentError, match="can't be split into 3 equal pieces"):
        dist.all_to_all_single(x[:2], x[:2])
    dist.all_reduce(x)
    assert x.tolist() == [SIZE] * 3


@partial(check, devices=["cuda"])
def calls_follow_the_current_stream(device):
    x, side = torch.zeros(1 << 20, device=device), torch.cuda.Stream()
    for turn in range(5):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(10_000_000)
            work = dist.all_reduce(x.fill_(turn + RANK), async_op=True)
            same_stream = x.clone()
        work.wait()
        assert (x == SIZE * turn + 3).all() and (same_stream == SIZE * turn + 3).all()


@check
def ddp_gives_the_same_loss(device):
    torch.manual_seed(RANK)  # DDP gives every rank the first one's model
    layers = [nn.Linear(8, 64), nn.BatchNorm1d(64), nn.Tanh(), nn.Linear(64, 1)]
    first = nn.Sequential(*layers).to(device)

    def losses(group, **keywords):
        model = nn.parallel.DistributedDataParallel(copy.deepcopy(first), process_group=group, **keywords)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        x = values(device, (16, 8))
        for _ in range(6):
            loss = nn.functional.mse_loss(model(x), x.mean(1, keepdim=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    expected = list(losses(GLOO))
    assert expected[-1] < expected[0]
    for keywords in (
        {},
        {"bucket_cap_mb": 1e-4, "gradient_as_bucket_view": True, "find_unused_parameters": True},
    ):
        assert list(losses(None, **keywords)) == pytest.approx(expected, rel=1e-4)


if __name__ == "__main__":
    dist.init_process_group("gpuferry", timeout=timedelta(seconds=40))
    RANK, SIZE, GLOO = dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo")
    for each, device in CHECKS:
        if device in sys.argv[1:]:
            each(device)
            dist.barrier()
            if RANK == 0:
                print(f"passed {each.__name__} {device}", flush=True)
    dist.destroy_process_group()

    # The store still has the first group's name.
    dist.init_process_group("gpuferry", timeout=timedelta(seconds=40))
    dist.barrier()
    dist.destroy_process_group()
