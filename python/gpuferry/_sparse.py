"""SciPy's and PyTorch's sparse arrays, which travel as indices and values."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from ._errors import invalid
from ._inputs import _is

# A class comes from another process, so only these are looked up.
_OF_SCIPY = re.compile(r"scipy:((?:bsr|coo|csc|csr|dia|dok|lil)_(?:array|matrix))")
_OF_TORCH = re.compile(r"torch:(sparse_(?:coo|csr|csc|bsr|bsc))(?: (\d+)x(\d+))?")


def is_sparse(x: Any) -> bool:
    if _is(x, "torch", "Tensor"):
        return str(x.layout).startswith("torch.sparse") and not _is(x, "torch.masked", "MaskedTensor")
    return _is(x, "scipy.sparse", "sparray") or _is(x, "scipy.sparse", "spmatrix")


def take_apart(x: Any) -> tuple[str, Any, Any]:
    """Its class, its indices with a row for each axis, and its values. No entry is given twice."""
    if not hasattr(x, "tocoo"):
        kind, x = f"torch:{str(x.layout).removeprefix('torch.')}", x.detach()
        if kind.startswith("torch:sparse_bs"):
            kind += " {}x{}".format(*x.values().shape[x.ndim - x.dense_dim() - 1 :])
        entries = x.to_sparse_coo().coalesce()
        return kind, entries.indices(), entries.values()
    entries = x.tocoo()
    if not getattr(x, "has_canonical_format", False):
        entries = entries.copy()
        entries.sum_duplicates()
    coordinates = getattr(entries, "coords", None) or (entries.row, entries.col)
    flavour = "matrix" if _is(x, "scipy.sparse", "spmatrix") else "array"
    return f"scipy:{x.format}_{flavour}", sys.modules["numpy"].array(coordinates, "int64"), entries.data


def build(parts: dict[str, Any], kind: str, to: str | None) -> Any:
    """From its shape, and two arrays of this package or of the framework that it is for."""
    shape, indices, values = parts["shape"], parts["indices"], parts["values"]
    entries_shape = (indices.shape[1], *shape[indices.shape[0] :])  # MATLAB's values are a column
    if to == "torch" or (to is None and _OF_TORCH.fullmatch(kind)):
        torch = _require("torch", "PyTorch", "to='numpy'")
        if to is None:  # they may be mapped, and read-only
            indices, values = (torch.from_dlpack(part).clone() for part in (indices, values))
        entries = torch.sparse_coo_tensor(
            indices.to(values.device), values.reshape(entries_shape), shape, check_invariants=True
        ).coalesce()
        known = _OF_TORCH.fullmatch(kind)
        if not known or known[1] == "sparse_coo":
            return entries
        blocks = {"blocksize": (int(known[2]), int(known[3]))} if known[2] else {}
        return entries.to_sparse(layout=getattr(torch, known[1]), **blocks)
    if len(entries_shape) > 1:
        raise invalid("the sparse array has dense dimensions, which SciPy lacks. Use to='torch'")
    scipy, numpy = _require("scipy.sparse", "SciPy", "to='torch'"), sys.modules["numpy"]
    data = numpy.asarray(values).reshape(entries_shape)
    entries = scipy.coo_array((data, tuple(numpy.asarray(indices))), shape, copy=True)
    known = _OF_SCIPY.fullmatch(kind)
    return getattr(scipy, known[1] if known else "csc_array" if len(shape) == 2 else "coo_array")(entries)


def _require(module: str, name: str, other_way: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise invalid(f"the sparse array needs {name}. Install it, or use {other_way}") from None
