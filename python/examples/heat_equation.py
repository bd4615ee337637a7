"""Heat spreading in a plate. Each process has a strip of it, and swaps edge rows with its neighbours."""

import os
from multiprocessing import get_context

import gpuferry
import numpy as np

ROWS, COLUMNS, STEPS, PROCESSES = 50, 40, 100, 3


def first_temperatures() -> np.ndarray:
    return np.random.default_rng(0).uniform(0, 100, (ROWS, COLUMNS))


def advance(u: np.ndarray) -> None:
    """Its outer rows and columns stay as they are."""
    u[1:-1, 1:-1] += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])


def simulate(name: str, rank: int) -> np.ndarray | None:
    above, below = rank - 1 if rank > 0 else None, rank + 1 if rank < PROCESSES - 1 else None
    with gpuferry.Group(name, rank, PROCESSES, timeout=60) as group:
        strips = np.array_split(first_temperatures(), PROCESSES) if rank == 0 else None
        u = np.pad(group.scatter(strips, to="numpy"), 1)  # with a halo, which is 0 at the plate's edge
        for _ in range(STEPS):
            group.exchange(u[1], to=above, source=below, out=u[-1])
            group.exchange(u[-2], to=below, source=above, out=u[0])
            advance(u)
        return group.gather(u[1:-1, 1:-1], axis=0)


if __name__ == "__main__":
    with get_context("spawn").Pool(PROCESSES) as pool:
        plate, *_ = pool.starmap(simulate, [(f"heat-{os.getpid()}", rank) for rank in range(PROCESSES)])
    alone = np.pad(first_temperatures(), 1)
    for _ in range(STEPS):
        advance(alone)
    np.testing.assert_array_equal(plate, alone[1:-1, 1:-1])
    print("The plate agrees with that of one process, bit for bit.")
