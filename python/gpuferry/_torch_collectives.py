"""For the `torch.distributed` backend: a process group on a `Group`. PyTorch fixes the names of its methods."""

from __future__ import annotations

import platform
import secrets
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from ._errors import invalid
from ._groups import ANY
from ._native import Group
from ._torch_messages import Messages, Transfer
from ._torch_tensors import Tensor, Work, current_stream, dist, flat, refusal_of, torch, write_back
from ._types import GroupOptions, Operation

NAME = "gpuferry"
_OPERATIONS: dict[str, Operation] = {
    "SUM": "sum",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "AVG": "mean",
}
_ON_BOOLS: dict[str, Operation] = {"SUM": "max", "PRODUCT": "min", "MIN": "min", "MAX": "max"}


def _agree_on_name(store: Any, rank: int) -> str:
    """The store may outlive a group, and serve the next under the same prefix."""
    key = f"{NAME}/name/{store.add(f'{NAME}/joins/{rank}', 1)}"
    if rank == 0:
        store.set(key, f"torch-{secrets.token_hex(16)} {platform.node()}")
    name, _, machine = store.get(key).decode().partition(" ")
    if machine != platform.node():
        raise invalid(
            f"{NAME} joins ranks of one machine, but rank 0 is on {machine} and rank {rank} on {platform.node()}"
        )
    return str(name)


def _flat_for_root(tensors: Sequence[Sequence[Tensor]]) -> list[Tensor] | None:
    """Another rank has no list."""
    return [flat(tensor) for tensor in tensors[0]] if tensors else None


def _with_short_forms(method: Callable[..., Work]) -> Callable[..., Any]:
    """Such as `group.allreduce(tensor, op)`. PyTorch's own method takes them, and calls ours with the full form."""

    def dispatch(self: ProcessGroup, *arguments: Any, **keywords: Any) -> Any:
        is_full = arguments and type(arguments[-1]).__name__.endswith("Options")
        return (method if is_full else getattr(dist.ProcessGroup, method.__name__))(
            self, *arguments, **keywords
        )

    return dispatch


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc]
    """A collective is queued behind the current stream's work, and returns once every rank has made it."""

    supports_splitting = supports_coalescing = False

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._group = Group(_agree_on_name(store, rank), rank, size, timeout=timeout)
        self._messages = Messages(self._group, timeout.total_seconds())
        self._name = self._description = ""

    # PyTorch would ask a backend for these, and a group that is written in Python has none.
    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _get_backend(self, _device: object) -> ProcessGroup:
        return self

    def shutdown(self) -> None:
        self._group.close()

    abort = shutdown

    def _begin(self, call: str, tensors: Sequence[Tensor], opts: Any) -> tuple[Any, GroupOptions]:
        """Gives the stream, and the keywords of the group's call."""
        if reason := refusal_of(tensors):
            self._group._refuse(call, reason)
        stream = current_stream(tensors)
        keywords: GroupOptions = {} if stream is None else {"stream": stream.cuda_stream}
        if opts is not None and opts.timeout > timedelta(0):
            keywords["timeout"] = opts.timeout
        return stream, keywords

    def _fold(
        self, call: str, source: Tensor, out: Tensor, root: int | None, opts: Any, keywords: GroupOptions
    ) -> None:
        """The result keeps its type, so bools add as `or`, and a mean of integers is rounded towards 0."""
        name = "SUM" if opts is None else opts.reduceOp.op.name
        known = _ON_BOOLS if source.dtype is torch.bool else _OPERATIONS
        if name not in known:
            self._group._refuse(
                call, f"ReduceOp.{name} isn't supported. {source.dtype} has {', '.join(known)}"
            )
        divides = name == "AVG" and not (source.is_floating_point() or source.is_complex())
        op, keywords = "sum" if divides else known[name], {**keywords, "out": out}
        if root is None:
            result = self._group.all_reduce(source, op, **keywords)
        else:
            result = self._group.reduce(source, op, root, **keywords)
        if divides and result is not None:
            out.div_(self._group.size, rounding_mode="trunc")

    def _fold_in_place(self, call: str, tensors: list[Tensor], root: int | None, opts: Any) -> Work:
        stream, keywords = self._begin(call, tensors, opts)
        for tensor in tensors:
            values = flat(tensor)
            self._fold(call, values, values, root, opts, keywords)
            write_back(tensor, values)
        return Work(tensors, stream)

    @_with_short_forms
    def allreduce(self, tensors: list[Tensor], opts: Any = None) -> Work:
        return self._fold_in_place("all_reduce", tensors, None, opts)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        return self._fold_in_place("all_reduce", tensors, None, opts)

    def reduce(self, tensors: list[Tensor], opts: Any = None) -> Work:
        return self._fold_in_place("reduce", tensors, opts.rootRank if opts else 0, opts)

    @_with_short_forms
    def broadcast(self, tensors: list[Tensor], opts: Any = None) -> Work:
        stream, keywords = self._begin("broadcast", tensors, opts)
        for tensor in tensors:
            keywords["out"] = values = flat(tensor)
            self._group.broadcast(values, opts.rootRank if opts else 0, **keywords)
            write_back(tensor, values)
        return Work(tensors, stream)

    def _gather(
        self, call: str, outputs: list[list[Tensor]], inputs: list[Tensor], root: int | None, opts: Any
    ) -> Work:
        wanted = outputs[0] if outputs else []
        stream, keywords = self._begin(call, [*inputs, *wanted], opts)
        keywords["out"] = filled = _flat_for_root(outputs)
        if root is None:
            self._group.all_gather(flat(inputs[0]), **keywords)
        else:
            self._group.gather(flat(inputs[0]), root, **keywords)
        for tensor, values in zip(wanted, filled or [], strict=True):
            write_back(tensor, values)
        return Work(wanted, stream)

    @_with_short_forms
    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        return self._gather("all_gather", outputs, inputs, None, opts)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        return self._gather("gather", outputs, inputs, opts.rootRank if opts else 0, opts)

    def allgather_into_tensor_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> Work:
        stream, keywords = self._begin("all_gather_into_tensor", [*inputs, *outputs], opts)
        for output, source in zip(outputs, inputs, strict=True):
            keywords["out"] = values = flat(output)
            self._group.all_gather(flat(source), 0, **keywords)
            write_back(output, values)
        return Work(outputs, stream)

    def _allgather_base(self, output: Tensor, source: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [source], opts)

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        stream, keywords = self._begin("scatter", [*outputs, *(inputs[0] if inputs else [])], opts)
        keywords["out"] = values = flat(outputs[0])
        self._group.scatter(_flat_for_root(inputs), opts.rootRank if opts else 0, **keywords)
        write_back(outputs[0], values)
        return Work(outputs, stream)

    def _fold_and_keep(
        self, output: Tensor, whole: Tensor, sizes: list[int], opts: Any, keywords: GroupOptions
    ) -> None:
        """Every rank gets all of the result, and keeps its own piece."""
        rank, size, call = self._group.rank, self._group.size, "reduce_scatter"
        if len(sizes) != size or sum(sizes) != whole.numel() or sizes[rank] != output.numel():
            reason = f"the input's {whole.numel()} elements aren't {size} pieces, with {output.numel()} for this rank"
            self._group._refuse(call, reason)
        if whole.dtype != output.dtype:
            self._group._refuse(call, f"the input is {whole.dtype}, but the output {output.dtype}")
        result = torch.empty_like(whole)
        self._fold(call, whole, result, None, opts, keywords)
        output.data.copy_(result.narrow(0, sum(sizes[:rank]), sizes[rank]).view(output.shape))

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        stream, keywords = self._begin("reduce_scatter", [*outputs, *inputs[0]], opts)
        whole = torch.cat([flat(piece) for piece in inputs[0]])
        self._fold_and_keep(outputs[0], whole, [piece.numel() for piece in inputs[0]], opts, keywords)
        return Work(outputs, stream)

    def reduce_scatter_tensor_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> Work:
        stream, keywords = self._begin("reduce_scatter", [*outputs, *inputs], opts)
        for output, source in zip(outputs, inputs, strict=True):
            self._fold_and_keep(output, flat(source), [output.numel()] * self._group.size, opts, keywords)
        return Work(outputs, stream)

    def _reduce_scatter_base(self, output: Tensor, source: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [source], opts)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        """Every rank scatters in turn, so that a failure is every rank's, as in any collective."""
        stream, keywords = self._begin("all_to_all", [*outputs, *inputs], opts)
        if not len(inputs) == len(outputs) == self._group.size:
            reason = f"there are {len(inputs)} inputs and {len(outputs)} outputs for {self._group.size} ranks"
            self._group._refuse("all_to_all", reason)
        sources = [flat(source) for source in inputs]
        # An earlier rank's piece could overwrite one that is still to be sent.
        written = {output.untyped_storage().data_ptr() for output in outputs}
        sources = [each.clone() if each.untyped_storage().data_ptr() in written else each for each in sources]
        for root, output in enumerate(outputs):
            keywords["out"] = values = flat(output)
            self._group.scatter(sources if root == self._group.rank else None, root, **keywords)
            write_back(output, values)
        return Work(outputs, stream)

    def alltoall_base(
        self,
        output: Tensor,
        source: Tensor,
        output_sizes: list[int],
        input_sizes: list[int],
        opts: Any = None,
    ) -> Work:
        stream, _ = self._begin("all_to_all", [output, source], opts)
        self.alltoall(self._split(output, output_sizes), self._split(source, input_sizes), opts)
        return Work([output], stream)

    def _split(self, tensor: Tensor, sizes: list[int]) -> list[Tensor]:
        size, rows = self._group.size, tensor.size(0) if tensor.dim() else -1
        pieces = list(sizes) or [rows // size] * size
        if sum(pieces) != rows or min(pieces) < 0:
            into = f"pieces of {pieces} rows" if sizes else f"{size} equal pieces"
            self._group._refuse(
                "all_to_all", f"a tensor of shape {tuple(tensor.shape)} can't be split into {into}"
            )
        return list(tensor.data.split(pieces))

    def barrier(self, opts: Any = None) -> Work:
        _, keywords = self._begin("barrier", [], opts)
        self._group.barrier(timeout=keywords.get("timeout", self._messages.timeout_s))
        return Work([], None)

    def send(self, tensors: list[Tensor], to: int, tag: int = 0) -> Transfer:
        return self._messages.send(tensors[0], to, tag)

    def recv(self, tensors: list[Tensor], source: int, tag: int = 0) -> Transfer:
        return self._messages.receive(tensors[0], source, tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Transfer:
        return self._messages.receive(tensors[0], ANY, tag)
