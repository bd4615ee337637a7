"""A transformer's training step in 4 processes on one GPU, with DDP on gpuferry and on Gloo. bench/run runs this file."""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import gpuferry
import gpuferry.torch
import torch
import torch.distributed as dist
from figures import emit
from python_ranks import PATIENCE_S, in_turns, of_all_ranks, run_ranks
from torch import nn

SIZE = 4
# Sequences in a batch. The gradients are as large with either, so the lighter step shows more of their cost.
BATCH_SIZES = (8, 16)
# The keywords of DDP, for the ways that use it.
WAYS: dict[str, dict[str, Any] | None] = {
    "alone": None,
    "gpuferry": {},
    "gloo": {},
    "silent": {},
    "one_bucket": {"bucket_cap_mb": 1000},
    "bucket_views": {"gradient_as_bucket_view": True},
    "tree": None,
}
UNSHARED = ("alone", "silent")


def share_nothing(_state: object, bucket):  # type: ignore[no-untyped-def]  # DDP refuses annotations that are text
    future = torch.futures.Future()
    future.set_result(bucket.buffer())
    return future


class Trainer:
    """One way's model. All start alike, and see the same batches."""

    def __init__(self, way: str, batch_size: int, ours: Any, group: gpuferry.Group, rehearsal: bool) -> None:
        self.device, width = ("cpu", 16) if rehearsal else ("cuda", 512)
        self.batch_shape = (batch_size, 4 if rehearsal else 128, width)
        torch.manual_seed(0)
        layer = partial(
            nn.TransformerEncoderLayer, width, 8, 4 * width, 0.0, batch_first=True, device=self.device
        )
        self.model: nn.Module = nn.Sequential(*(layer() for _ in range(6)))
        if (keywords := WAYS[way]) is not None:
            process_group = None if way == "gloo" else ours
            self.model = nn.parallel.DistributedDataParallel(
                self.model, process_group=process_group, **keywords
            )
        if way == "silent":
            self.model.register_comm_hook(None, share_nothing)
        self.parameters = list(self.model.parameters())
        self.optimizer = torch.optim.SGD(self.parameters, lr=0.05)
        self.generator = torch.Generator(self.device).manual_seed(group.rank)
        self.group = group if way == "tree" else None

    def step(self) -> torch.Tensor:
        batch = torch.randn(self.batch_shape, generator=self.generator, device=self.device)
        loss = nn.functional.mse_loss(self.model(batch), batch.flip(-1))
        self.optimizer.zero_grad()
        loss.backward()
        if self.group:
            gradients = [parameter.grad for parameter in self.parameters]
            self.group.all_reduce(gradients, "mean", out=gradients)
        self.optimizer.step()
        return loss.detach()

    def meet(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()
        dist.barrier()


def watch_calls(kind: Any) -> list[float]:
    """Gives a list that gets the seconds of each all-reduce that DDP makes on this kind of group."""
    seconds, allreduce = [], kind.allreduce

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        work = allreduce(*arguments)
        seconds.append(time.perf_counter() - start)
        return work

    kind.allreduce = timed
    return seconds


def work(rehearsal: bool, rank: int, _folder: Path) -> None:
    ours, group = dist.new_group(backend="gpuferry"), gpuferry.Group("tree", rank, SIZE, timeout=PATIENCE_S)
    calls_s = watch_calls(type(ours))
    for batch_size in BATCH_SIZES:
        trainers = {way: Trainer(way, batch_size, ours, group, rehearsal) for way in WAYS}
        time_ways(trainers, calls_s, rehearsal, rank)


def time_ways(trainers: dict[str, Trainer], calls_s: list[float], rehearsal: bool, rank: int) -> None:
    turn_count, warm_up_steps, step_count = (1, 2, 1) if rehearsal else (3, 4, 15)
    figures: dict[str, dict[str, list[float]]] = {way: defaultdict(list) for way in WAYS}
    losses = {}
    for _, way in in_turns(list(WAYS), turn_count):
        trainer = trainers[way]
        for _ in range(warm_up_steps):
            trainer.step()
        trainer.meet()
        calls_s.clear()
        start = time.perf_counter()
        loss = [trainer.step() for _ in range(step_count)][-1]
        launched = time.perf_counter()
        trainer.meet()
        own = {"total_us": time.perf_counter() - start, "in_python_us": launched - start}
        if calls_s:
            buckets = len(calls_s) // step_count
            own |= {f"bucket_{k}_us": sum(calls_s[k::buckets]) for k in range(buckets)}
        for key, seconds in zip(own, of_all_ranks(list(own.values())).mean(0).tolist(), strict=True):
            figures[way][key].append(1e6 * seconds / step_count)
        losses[way] = loss.item()

    for way, trainer in trainers.items():
        if rank == 0:
            size_bytes = sum(parameter.nbytes for parameter in trainer.parameters)
            batch = "{} x {}".format(*trainer.batch_shape)
            emit(name=way, batch=batch, size_bytes=size_bytes, loss=losses[way], **figures[way])
    for way in WAYS.keys() - UNSHARED:
        if not math.isclose(losses[way], losses["gloo"], rel_tol=1e-4):
            raise RuntimeError(f"the loss of {way} is {losses[way]}, but Gloo's {losses['gloo']}")
    # The loss changes slowly, but ranks that missed a gradient would have other weights.
    for way in sorted(WAYS.keys() - UNSHARED):
        sums = of_all_ranks([parameter.double().sum().item() for parameter in trainers[way].parameters])
        if not (sums == sums[0]).all():
            raise RuntimeError(f"with {way}, the ranks' weights differ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use a small model on the CPU")
    sys.exit(run_ranks(SIZE, partial(work, parser.parse_args().rehearse)))
