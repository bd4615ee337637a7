"""Frames flow from acquisition through two filters into one reconstruction, each in a process of its own.

The queues' capacity holds back a stage that is too fast. They lie in a temporary space, so Ctrl-C leaves nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from multiprocessing import get_context
from typing import Any

import gpuferry
import numpy as np

FRAMES, SIDE = 40, 64

Frame = dict[str, Any]


def frames() -> Iterator[Frame]:
    """A bright square, which drifts by a pixel in each frame, with noise."""
    scene, random = np.pad(np.ones((SIDE // 2, SIDE // 2)), SIDE // 4), np.random.default_rng(0)
    for drift in range(FRAMES):
        yield {"drift": drift, "pixels": np.roll(scene, drift, 1) + random.normal(10, 1, scene.shape)}


def remove_background(frame: Frame) -> Frame:
    return frame | {"pixels": frame["pixels"] - np.median(frame["pixels"])}


def smooth(frame: Frame) -> Frame:
    return frame | {"pixels": sum(np.roll(frame["pixels"], shift, 0) for shift in (-1, 0, 1)) / 3}


def reconstruct(filtered: Iterable[Frame]) -> np.ndarray:
    return sum(np.roll(frame["pixels"], -frame["drift"], 1) for frame in filtered) / FRAMES


def acquire(space: str, target: str) -> None:
    for frame in frames():
        gpuferry.put(target, frame, space=space)
    gpuferry.close_queue(target, space=space)


def apply(space: str, function: Callable[[Frame], Frame], source: str, target: str) -> None:
    for frame in gpuferry.drain(source, to="numpy", space=space):
        gpuferry.put(target, function(frame), space=space)
    gpuferry.close_queue(target, space=space)


if __name__ == "__main__":
    with gpuferry.temporary_space() as space, get_context("spawn").Pool(3) as pool:
        raw, level, smoothed = (gpuferry.new_queue(capacity=4, space=space) for _ in range(3))
        pool.apply_async(acquire, (space, raw), error_callback=print)
        pool.apply_async(apply, (space, remove_background, raw, level), error_callback=print)
        pool.apply_async(apply, (space, smooth, level, smoothed), error_callback=print)
        image = reconstruct(gpuferry.drain(smoothed, timeout=60, to="numpy", space=space))
    np.testing.assert_array_equal(image, reconstruct(smooth(remove_background(frame)) for frame in frames()))
    print("The image agrees with that of one process, bit for bit.")
