"""Four producers that compute, and one taker: gpuferry's queue beside PyTorch's and Python's. bench/run runs this file."""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gpuferry
import torch
import torch.distributed as dist
import torch.multiprocessing
from figures import KIB, MIB, emit
from python_ranks import CONTEXT, PATIENCE_S, in_turns, of_all_ranks, run_ranks
from torch_kernels import GpuKernels

TAKER = PRODUCER_COUNT = 4
CAPACITY, LEAVES, COMPUTE_NS = 8, 20, 200_000


class HostKernels:
    """Keeps a core busy for 200 microseconds, and then fills the array."""

    device = "cpu"

    def start_computing(self, array: torch.Tensor, seed: int) -> None:
        end_ns = time.monotonic_ns() + COMPUTE_NS
        while time.monotonic_ns() < end_ns:
            pass
        array.fill_(seed)

    def is_sum(self, array: torch.Tensor, first_seed: int, _seed_count: int) -> bool:
        return bool(array[0] == first_seed and (array == first_seed).all())

    def synchronize(self) -> None:
        """CPU tensors are complete at once."""


@dataclass
class Case:
    kernels: GpuKernels | HostKernels
    is_numpy: bool
    size_bytes: int
    leaves: int
    count: int  # of each producer's values in a run
    peer: Any  # a queue of multiprocessing's, which PyTorch has taught to share its tensors

    def empty(self) -> torch.Tensor:
        return torch.empty(self.size_bytes // 4, device=self.kernels.device)

    def value_of(self, whole: torch.Tensor) -> Any:
        """The leaves are pieces of what one launch computes."""
        pieces = whole.chunk(self.leaves) if self.leaves > 1 else [whole]
        leaves = [piece.numpy() for piece in pieces] if self.is_numpy else pieces
        return dict(enumerate(leaves)) if self.leaves > 1 else leaves[0]

    def produce(self, way: str, seeds: range) -> float:
        """Gives the seconds that it spent in putting."""
        dist.barrier()
        put_s = 0.0
        for seed in seeds:
            whole = self.empty()
            self.kernels.start_computing(whole, seed)
            value, start = self.value_of(whole), time.monotonic()
            if way == "alone":
                self.kernels.synchronize()
            elif way == "peer":
                self.peer.put(value, timeout=PATIENCE_S)
            else:
                gpuferry.put("values", value, PATIENCE_S)
            put_s += time.monotonic() - start
        return put_s

    def take(self, way: str, wholes: list[torch.Tensor]) -> float:
        """Each value ends complete in the taker's own memory, as the next step of a pipeline needs it."""
        outs = [self.value_of(whole) for whole in wholes]
        dist.barrier()
        start = time.monotonic()
        for out in outs:
            if way == "gpuferry":
                gpuferry.take("values", PATIENCE_S, out=out)
                continue
            value = self.peer.get(timeout=PATIENCE_S)
            targets, sources = ([*it.values()] if self.leaves > 1 else [it] for it in (out, value))
            if self.is_numpy:
                for target, source in zip(targets, sources, strict=True):
                    target[:] = source
            else:
                torch._foreach_copy_(targets, sources)
                self.kernels.synchronize()  # its producer may reuse the memory once it is dropped
        return time.monotonic() - start

    def check(self, wholes: list[torch.Tensor], seeds: list[range]) -> None:
        """Each must be some producer's next."""
        left = [list(each) for each in seeds]
        for whole in wholes:
            own = next((each for each in left if each and self.kernels.is_sum(whole, each[0], 1)), None)
            if own is None:
                raise RuntimeError(f"a value of {self.size_bytes} bytes is wrong, repeated or out of order")
            own.pop(0)

    def time_ways(self, rank: int, turn_count: int) -> None:
        """The first turn warms up."""
        figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        total = PRODUCER_COUNT * self.count
        wholes = [self.empty() for _ in range(total if rank == TAKER else 0)]
        for run, (turn, way) in enumerate(in_turns(["alone", "gpuferry", "peer"], 1 + turn_count)):
            seeds = [range(run * total + k, (run + 1) * total, PRODUCER_COUNT) for k in range(PRODUCER_COUNT)]
            dist.barrier()
            start = time.monotonic()
            if rank == TAKER:
                busy_s = self.take(way, wholes if way != "alone" else [])
            else:
                busy_s = self.produce(way, seeds[rank])
            starts, ends, busy = of_all_ranks([start, time.monotonic(), busy_s]).T
            run_s = busy[TAKER] if way != "alone" else ends.max() - starts.max()
            if turn:
                figures[way]["per_s"].append(total / run_s.item())
                figures[way]["put_us"].append(1e6 * busy[:TAKER].sum().item() / total)
            if rank == TAKER and way != "alone":
                self.check(wholes, seeds)
        for way, columns in figures.items() if rank == TAKER else ():
            kind = "numpy" if self.is_numpy else "torch"
            emit(name=way, kind=kind, size_bytes=self.size_bytes, leaves=self.leaves, **columns)


def work(arguments: argparse.Namespace, peer: Any, rank: int, _folder: Path) -> None:
    if rank == TAKER:
        gpuferry.new_queue(CAPACITY, "values", lifetime="process")
    on_gpu = HostKernels() if arguments.rehearse else GpuKernels(arguments.ptx)
    # Sizes rise, or a small tensor could be shared as part of a large one's cached block.
    sizes = [
        (4 * KIB, 1, 60),
        (LEAVES * 4 * KIB, LEAVES, 30),
        (MIB, 1, 60),
        (LEAVES * MIB, LEAVES, 20),
        (64 * MIB, 1, 20),
    ]
    for kernels, is_numpy in ((on_gpu, False), (HostKernels(), True)):
        for size_bytes, leaves, count in sizes[:2] if arguments.rehearse else sizes:
            is_slow = arguments.rehearse or (is_numpy and size_bytes > MIB)
            case = Case(kernels, is_numpy, size_bytes, leaves, 3 if is_slow else count, peer)
            case.time_ways(rank, 1 if is_slow else 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptx", type=Path, help="the kernels, which lie beside gpuferry_bench")
    parser.add_argument("--rehearse", action="store_true", help="use small tensors on the CPU")
    sys.exit(run_ranks(PRODUCER_COUNT + 1, partial(work, parser.parse_args(), CONTEXT.Queue(CAPACITY))))
