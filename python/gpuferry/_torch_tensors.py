"""For the `torch.distributed` backend: tensors as a group takes them, and the work that a call returns."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeAlias

# The package is checked, and installed, without PyTorch.
torch: Any = importlib.import_module("torch")
dist: Any = importlib.import_module("torch.distributed")
Tensor: TypeAlias = Any


def flat(tensor: Tensor) -> Tensor:
    """Its elements in C's order, in place if they lie so. PyTorch lets ranks differ in shape, and autograd is not told."""
    return tensor.data.resolve_conj().resolve_neg().contiguous().view(-1)


def write_back(tensor: Tensor, filled: Tensor) -> None:
    """`filled` is what `flat` gave."""
    if filled.data_ptr() != tensor.data_ptr():
        tensor.data.copy_(filled.view(tensor.shape))


def refusal_of(tensors: Sequence[Tensor]) -> str | None:
    for tensor in tensors:
        if tensor.layout is not torch.strided:
            return f"sparse tensors aren't supported, and one has the layout {tensor.layout}. Give its to_dense()"
    return None


def current_stream(tensors: Sequence[Tensor]) -> Any:
    """None unless one is on a GPU."""
    return next((torch.cuda.current_stream(tensor.device) for tensor in tensors if tensor.is_cuda), None)


class Work(dist.Work):  # type: ignore[misc]
    """A collective that is over for every rank. Its last copy may still be running, ahead of later work on `stream`."""

    def __init__(self, tensors: list[Tensor], stream: Any) -> None:
        super().__init__()
        self.tensors, self.stream = tensors, stream

    def wait(self, timeout: timedelta | None = None) -> bool:
        if self.stream is not None:
            current = torch.cuda.current_stream(self.stream.device)
            if current != self.stream:
                current.wait_stream(self.stream)
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        """If so, any stream can use the result."""
        return self.stream is None or bool(self.stream.query())

    def is_success(self) -> bool:
        return True

    def exception(self) -> BaseException | None:
        return None

    def result(self) -> list[Tensor]:
        self.wait()
        return self.tensors

    def get_future(self) -> Any:
        future = torch.futures.Future()
        future.set_result(self.result())
        return future
