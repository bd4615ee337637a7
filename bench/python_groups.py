"""All-reduce among 8 ranks in Python, in turns with C and Gloo in the same processes. bench/run runs this file."""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int32, c_size_t, c_uint, c_void_p
from functools import partial
from pathlib import Path

import gpuferry
import gpuferry.torch
import torch
import torch.distributed as dist
from beside_python import Native, require
from figures import GIB, KIB, MIB, differences, emit
from python_ranks import PATIENCE_S, in_turns, of_all_ranks, run_ranks

SIZE = 8


class Ways:
    """One rank's part in a group of each kind."""

    def __init__(self, library_path: Path, rank: int, size: int, backend: object) -> None:
        self.library = library = ctypes.CDLL(str(library_path.resolve()))
        library.bench_join.argtypes, library.bench_join.restype = (
            [c_char_p, c_char_p, c_int32, c_int32],
            c_void_p,
        )
        library.bench_all_reduce.argtypes = [c_void_p, c_void_p, c_size_t, c_bool, c_void_p, c_uint, c_void_p]
        library.bench_all_reduce.restype = c_bool
        self.in_c = library.bench_join(os.environ["GPUFERRY_SPACE"].encode(), b"c%d" % size, rank, size)
        require(bool(self.in_c))
        self.group = group = gpuferry.Group(f"python{size}", rank, size, timeout=PATIENCE_S)
        self.calls: dict[str, Callable[[torch.Tensor], object]] = {
            "python": lambda x: group.all_reduce(x, out=x),
            "backend": partial(dist.all_reduce, group=backend),
            "gloo": dist.all_reduce,
        }

    def rounds_in_c(self, arrays: list[torch.Tensor], seeds: list[int] | None) -> list[float]:
        count, first = len(arrays), arrays[0]
        addresses, total_us = (c_void_p * count)(*(x.data_ptr() for x in arrays)), (ctypes.c_double * count)()
        c_seeds = (c_uint * count)(*seeds) if seeds else None
        require(
            self.library.bench_all_reduce(
                self.in_c, addresses, first.nbytes, first.is_cuda, c_seeds, count, total_us
            )
        )
        return list(total_us)


def emit_ways(case: str, size_bytes: int, figures: dict[str, list[float]]) -> None:
    for way, total_us in figures.items() if dist.get_rank() == 0 else ():
        over_c = (
            {"over_c_us": differences(total_us, figures["c"])}
            if way in ("python", "backend") and "c" in figures
            else {}
        )
        emit(name=way, case=case, size_bytes=size_bytes, total_us=total_us, **over_c)


def loop_in_python(
    native: Native, ways: Ways, way: str, arrays: list[torch.Tensor], seeds: list[int]
) -> list[float]:
    call, compute, size_bytes, total_us = ways.calls.get(way), native.compute, arrays[0].nbytes, []
    for round_number, (x, address, seed) in enumerate(
        [(x, x.data_ptr(), seed) for x, seed in zip(arrays, seeds, strict=True)]
    ):
        start_ns = time.monotonic_ns()
        require(compute(0, address, size_bytes, seed))
        if call:
            call(x)
        else:
            require(native.finish_alone() and native.await_workers(round_number))
        total_us.append((time.monotonic_ns() - start_ns) / 1e3)
    return total_us


def time_loop(native: Native, ways: Ways, device: str, rehearsal: bool) -> None:
    """Each round has a tensor of its own, up to 1 GiB of them, which are checked once the clock has stopped."""
    rank, next_seed = ways.group.rank, 0
    for size_bytes in [4 * KIB] if rehearsal else [4 * KIB, MIB, 16 * MIB, 256 * MIB]:
        own = [torch.empty(size_bytes // 4, device=device) for _ in range(min(44, GIB // size_bytes))]
        figures = defaultdict(list)
        for turn, way in in_turns(["alone", "c", "python", "backend", "gloo"], 1 if rehearsal else 5):
            warm_up, timed = 4, 16 if size_bytes > 16 * MIB else 40
            if rehearsal or (way == "gloo" and size_bytes > MIB):
                warm_up, timed = 1, 2
            if way == "gloo" and turn > (0 if size_bytes > 16 * MIB else 2):
                continue
            first_seeds = range(next_seed, next_seed + SIZE * (warm_up + timed), SIZE)
            next_seed = first_seeds.stop
            arrays, seeds = (
                [own[k % len(own)] for k in range(len(first_seeds))],
                [s + rank for s in first_seeds],
            )
            if rank == 0:
                require(native.begin_run() and native.start_round())  # no round waits for another start
            dist.barrier()
            total_us = (
                ways.rounds_in_c(arrays, seeds)
                if way == "c"
                else loop_in_python(native, ways, way, arrays, seeds)
            )
            if device == "cuda":
                torch.cuda.synchronize()
            figures[way].append(of_all_ranks(total_us[warm_up:]).mean().item())
            for x, seed in list(zip(arrays, first_seeds, strict=True))[-len(own) :] if way != "alone" else ():
                require(native.check(x.data_ptr(), size_bytes, seed, SIZE))
            dist.barrier()
        emit_ways("loop", size_bytes, figures)


def time_calls(ways: Ways, device: str, rehearsal: bool) -> None:
    """A group of one has no turns to hide a call's cost, or to add noise."""
    figures, count = defaultdict(list), 3 if rehearsal else 200
    for turn, way in in_turns(["c", "python", "backend"], 1 if rehearsal else 15):
        x = torch.full((KIB,), float(turn), device=device)
        total_us = (
            ways.rounds_in_c([x] * count, None)
            if way == "c"
            else [time_call(ways.calls[way], x) for _ in range(count)]
        )
        figures[way].append(statistics.median(total_us))
        require(bool((x == turn).all()))
    emit_ways(f"one_rank_{device}", 4 * KIB, figures)


def time_call(call: Callable[[torch.Tensor], object], x: torch.Tensor) -> float:
    start_ns = time.monotonic_ns()
    call(x)
    return (time.monotonic_ns() - start_ns) / 1e3


def time_host(ways: Ways, rehearsal: bool) -> None:
    """A call is timed from the last rank's start to the last one's return."""
    for size_bytes in [4 * KIB] if rehearsal else [4 * KIB, 64 * KIB, MIB, 16 * MIB]:
        pattern, figures = (torch.arange(size_bytes // 4) % 1000).float(), defaultdict(list)
        x, warm_up, count = (
            torch.empty_like(pattern),
            *((1, 2) if rehearsal else (3, 8 if size_bytes > MIB else 40)),
        )
        for turn, way in in_turns(list(ways.calls), 1 if rehearsal else 3):
            starts, ends = [], []
            for offset in range(turn, turn + count):
                torch.add(pattern, offset + ways.group.rank, out=x)
                ways.group.barrier()
                starts.append(time.monotonic_ns() / 1e3)
                ways.calls[way](x)
                ends.append(time.monotonic_ns() / 1e3)
                ways.group.barrier()
                if not torch.equal(x, SIZE * (pattern + offset) + sum(range(SIZE))):
                    raise RuntimeError(f"a sum by {way} is wrong")
            total_us = of_all_ranks(ends).amax(0) - of_all_ranks(starts).amax(0)
            figures[way].append(total_us[warm_up:].median().item())
        emit_ways("host", size_bytes, figures)


def work(arguments: argparse.Namespace, rank: int, folder: Path) -> None:
    rehearsal, native = arguments.rehearse, Native(arguments.library, folder / "counters")
    ways = Ways(arguments.library, rank, SIZE, dist.new_group(backend="gpuferry"))
    time_host(ways, rehearsal)
    if not rehearsal:
        torch.cuda.synchronize()  # so that PyTorch makes the context
        require(
            native.use_gpu(bytes(arguments.ptx), torch.cuda.current_stream().cuda_stream, 1000 * PATIENCE_S)
        )
    backend_of_one = dist.new_group([0], backend="gpuferry")
    dist.barrier()
    if rank == 0:
        alone = Ways(arguments.library, 0, 1, backend_of_one)
        for device in ["cpu"] if rehearsal else ["cpu", "cuda"]:
            time_calls(alone, device, rehearsal)
    time_loop(native, ways, "cpu" if rehearsal else "cuda", rehearsal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="gpuferry_bench.so, which lies beside gpuferry_bench")
    parser.add_argument("ptx", type=Path, help="the kernels, which lie there too")
    parser.add_argument("--rehearse", action="store_true", help="use small tensors on the CPU")
    sys.exit(run_ranks(SIZE, partial(work, parser.parse_args())))
