"""What the parts whose processes are all ranks share. They meet through Gloo, outside the timed work."""

from __future__ import annotations

import datetime
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist
from figures import emit

PATIENCE_S = 60
# So PyTorch is imported once. The parent never starts CUDA.
CONTEXT = multiprocessing.get_context("fork")

Item = TypeVar("Item")


def run_ranks(size: int, work: Callable[[int, Path], None]) -> int:
    """Each process is given its rank, and a folder that all share. Gives the exit status."""

    def live(rank: int, folder: Path) -> None:
        torch.set_num_threads(1)
        store, timeout = dist.FileStore(str(folder / "store"), size), datetime.timedelta(seconds=PATIENCE_S)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timeout)
        work(rank, folder)
        dist.barrier()
        dist.destroy_process_group()

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    emit(name="machine", torch=torch.__version__)
    with tempfile.TemporaryDirectory() as folder:
        ranks = [CONTEXT.Process(target=live, args=(rank, Path(folder))) for rank in range(size)]
        for process in ranks:
            process.start()
        while not any(each.exitcode for each in ranks) and (
            left := [it.sentinel for it in ranks if it.is_alive()]
        ):
            wait(left)
        for process in ranks:
            process.kill()
            process.join()
    return int(any(process.exitcode for process in ranks))


def in_turns(ways: list[Item], turn_count: int) -> Iterator[tuple[int, Item]]:
    """Each turn starts with another way."""
    for turn in range(turn_count):
        first = turn % len(ways)
        yield from ((turn, way) for way in ways[first:] + ways[:first])


def of_all_ranks(own: list[float]) -> torch.Tensor:
    """A row for each rank."""
    rows = [torch.empty(len(own), dtype=torch.float64) for _ in range(dist.get_world_size())]
    dist.all_gather(rows, torch.tensor(own, dtype=torch.float64))
    return torch.stack(rows)
