"""Conjugate gradients, where each process has some rows of the matrix.

The same code runs on CuPy's or PyTorch's arrays, since a group gives back what it is given.
"""

import os
from multiprocessing import get_context

import gpuferry
import numpy as np

UNKNOWNS, PROCESSES = 200, 3


def make_problem() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    factor = random.standard_normal((UNKNOWNS, UNKNOWNS))
    return factor @ factor.T + UNKNOWNS * np.eye(UNKNOWNS), random.standard_normal(UNKNOWNS)


def solve(name: str, rank: int) -> np.ndarray:
    rows, b = (np.array_split(whole, PROCESSES)[rank] for whole in make_problem())
    with gpuferry.Group(name, rank, PROCESSES, timeout=60) as group:
        x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
        squared = group.all_reduce(residual @ residual)
        while squared > 1e-24:  # every rank has the same bits, so all stop together
            product = rows @ group.all_gather(direction, axis=0)
            step = squared / group.all_reduce(direction @ product)
            x += step * direction
            residual -= step * product
            squared, before = group.all_reduce(residual @ residual), squared
            direction = residual + squared / before * direction
        return group.all_gather(x, axis=0)


if __name__ == "__main__":
    with get_context("spawn").Pool(PROCESSES) as pool:
        solutions = pool.starmap(solve, [(f"cg-{os.getpid()}", rank) for rank in range(PROCESSES)])
    for solution in solutions:
        np.testing.assert_allclose(solution, np.linalg.solve(*make_problem()), atol=1e-12)
    print("The solution agrees with that of one process.")
