"""What a group's calls need of Python: `ANY`, and results of the kind of the caller's own value."""

from __future__ import annotations

import enum
import functools
import importlib
from collections.abc import Callable
from typing import Any

from . import _frameworks
from ._inputs import _is


class AnyRank(enum.Enum):
    """It is no number, so that `rank - 1` at an edge can't mean it."""

    ANY = "ANY"

    def __repr__(self) -> str:
        return "gpuferry.ANY"


ANY = AnyRank.ANY
"""As the source of a message: the oldest from any rank."""

Plan = tuple[object, tuple[int, ...], str, str, str]
"""The caller's own array, and the shape, dtype, order and device of a result that is to be like it."""


def make_like(plans: list[Plan | None]) -> tuple[list[Any], list[int]]:
    """Gives for each an array to fill, or else for each a function that takes an `Array`. A number has None.

    Also the positions of those that are to become NumPy's scalars.
    """
    names = [plan and _framework(plan[0], plan[4]) for plan in plans]
    make = _converter if "" in names or "jax" in names else _empty
    made = [plan and make(str(name), *plan[1:]) for name, plan in zip(names, plans, strict=True)]
    scalars = [
        at
        for at, plan in enumerate(plans)
        if plan and not plan[1] and names[at] and _is(plan[0], "numpy", "generic")
    ]
    return made, scalars


def _framework(own: Any, device: str) -> str:
    """Empty if it is none that has arrays on that device."""
    if _is(own, "numpy", "ndarray") or _is(own, "numpy", "generic"):
        return "numpy" if device == "cpu" else ""
    if _is(own, "torch", "Tensor"):
        return "torch"
    if _is(own, "cupy", "ndarray"):
        return "cupy" if device != "cpu" else ""
    return "jax" if _is(own, "jax", "Array") else ""


@functools.cache
def _maker(name: str, device: str) -> _frameworks.Maker:
    return _frameworks.choose(name, device, None, 0)[0]


def _empty(name: str, shape: tuple[int, ...], dtype: str, order: str, device: str) -> Any:
    return _maker(name, device)(shape, dtype, order, device)


def _converter(name: str, shape: tuple[int, ...], dtype: str, order: str, device: str) -> Any:
    if name == "jax":
        return _maker(name, device)(shape, dtype, order, device)
    if not name:
        return lambda result: result
    module = importlib.import_module(name)
    convert: Callable[[Any], Any] = module.asarray if name == "numpy" else module.from_dlpack
    return convert
