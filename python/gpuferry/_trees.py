"""The nodes of a tree that the native walk doesn't know by their exact class."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import operator
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, MutableMapping
from itertools import islice
from typing import Any, NamedTuple

from . import _sparse
from ._errors import invalid
from ._inputs import _is
from ._types import Description

_ARRAY_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array__", "__array_interface__")
_NUMPYS_NUMBERS = "?bhilqpBHILQPfdFD"  # that Python has too
_PAST_THE_LIMIT = 100_001  # items, of which a lazy mapping may have any number


class Node(NamedTuple):
    form: str
    """One of "map", "list", "sparse" and "scalar"."""
    kind: str = ""
    """The class that it is to arrive as."""
    items: Any = None
    """A scalar itself, a list's items, or else pairs of a key and a value."""
    shape: tuple[int, ...] = ()


def open_node(x: Any, is_target: bool, is_root: bool) -> Node | None:
    """None for an array, and for what can't travel."""
    if _sparse.is_sparse(x):
        if is_target:
            raise invalid("out has a sparse array, which can't be filled in place. Import it with no out")
        kind, indices, values = _sparse.take_apart(x)
        return Node("sparse", kind, [("indices", indices), ("values", values)], tuple(x.shape))
    if _is(x, "numpy", "generic"):
        is_replaced = is_target and not is_root and x.dtype.char in _NUMPYS_NUMBERS
        return Node("scalar", items=x.item()) if is_replaced or isinstance(x, str) else None
    if isinstance(x, (str, int, float, complex)):
        return None if _is_array(x) else Node("scalar", items=x)
    if not is_container(x):
        return None
    if isinstance(x, Mapping):
        kind = "OrderedDict" if isinstance(x, OrderedDict) else ""
        return Node("map", kind, list(islice(x.items(), _PAST_THE_LIMIT)))
    if isinstance(x, (list, tuple)):
        return Node("list", "tuple" if isinstance(x, tuple) else "", list(islice(x, _PAST_THE_LIMIT)))
    return Node("map", "", [(field.name, getattr(x, field.name)) for field in dataclasses.fields(x)])


def is_container(x: object) -> bool:
    is_record = dataclasses.is_dataclass(type(x))
    return (is_record or isinstance(x, (list, tuple, Mapping))) and not _is_array(x)


def _is_array(x: object) -> bool:
    # A mapping may have an attribute for each key, and make one up for any other name.
    look_up: Callable[[object, str, None], object] = _get_plainly if isinstance(x, Mapping) else getattr
    with contextlib.suppress(LookupError):
        if any(look_up(x, name, None) is not None for name in _ARRAY_PROTOCOLS):
            return True
    try:
        memoryview(x).release()  # type: ignore[arg-type]
    except TypeError:
        return False
    return True


def _get_plainly(x: object, name: str, default: None) -> object:
    try:
        return object.__getattribute__(x, name)
    except AttributeError:
        return default


def can_update(containers: list[Any]) -> bool:
    """Whether an item of the first can be replaced. Each is an item of the next."""
    for container in containers:
        if isinstance(container, Mapping):
            return isinstance(container, MutableMapping)
        if not isinstance(container, tuple) and not _is_frozen(container):
            return True
    return False


def update(container: Any, changes: list[tuple[Any, Any]]) -> Any:
    """Gives the container itself, or a new one if it can't change."""
    if isinstance(container, tuple):
        items = update(list(container), changes)
        return getattr(type(container), "_make", type(container))(items)
    assign: Callable[[Any, Any, Any], None] = setattr
    if isinstance(container, (list, Mapping)):
        assign = operator.setitem
    elif _is_frozen(container):
        container, assign = copy.copy(container), object.__setattr__
    for key, value in changes:
        assign(container, key, value)
    return container


def as_numpys(old: object, number: object, dtype: str) -> object:
    """A number that is to replace a NumPy scalar becomes one."""
    return sys.modules["numpy"].dtype(dtype).type(number) if _is(old, "numpy", "generic") else number


def _is_frozen(x: object) -> bool:
    return bool(getattr(getattr(type(x), "__dataclass_params__", None), "frozen", False))


def to_allocate(x: Any, dtype: object, device: object, is_root: bool) -> tuple[object, object, object] | None:
    """The shape, dtype and device of the array that `x` stands for, if it stands for one."""
    if _sparse.is_sparse(x):
        raise invalid("a sparse array can't be allocated, since its size depends on its values")
    if _is_shape(x, is_root) and (is_root or dtype is not None or (x and isinstance(x, tuple))):
        if dtype is not None and device is not None:
            return x, dtype, device
        if not hasattr(x, "dtype"):
            raise TypeError("a shape needs a dtype and a device")
    if isinstance(x, Description):
        if x.tree is not None:
            raise invalid("the Description is that of a tree. Give its .tree")
        own_device = "cuda" if x.came_from_gpu else "cpu"
    elif not isinstance(x, str) and not is_container(x) and hasattr(x, "shape") and hasattr(x, "dtype"):
        own_device = getattr(x, "device", "cpu")
    else:
        return None
    return x.shape, x.dtype if dtype is None else dtype, own_device if device is None else device


def _is_shape(x: Any, is_root: bool) -> bool:
    """Within a tree only an int or a tuple of them is. At the root, so is all else that has no nodes in it."""
    if not is_root:
        return type(x) is int or (isinstance(x, tuple) and all(_is_extent(item) for item in x))
    if isinstance(x, (list, tuple)) and not isinstance(x, Description):
        return not any(is_container(item) or getattr(item, "ndim", 0) for item in x)
    return not is_container(x) and getattr(x, "ndim", 0) < 2


def _is_extent(x: object) -> bool:
    return hasattr(type(x), "__index__") and not getattr(x, "ndim", 0)
