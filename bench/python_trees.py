"""Hands a model's tensors to another process's model, in several ways in turns. bench/run runs this file."""

from __future__ import annotations

import argparse
import contextlib
import math
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import gpuferry
import torch
import torch.multiprocessing as mp
from figures import emit

NAME = "model"
PATIENCE_S, START_PATIENCE_S = 20, 90
WARM_UP_ROUNDS = 3

Shapes = list[tuple[int, ...]]


def vision_shapes() -> Shapes:
    """The parameters of ResNet-50."""
    layers, inputs = [(64, 3, 7)], 64
    for width, block_count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(block_count):
            layers += [(width, inputs, 1), (width, width, 3), (4 * width, width, 1)]
            layers += [(4 * width, inputs, 1)] if block == 0 else []
            inputs = 4 * width
    shapes: Shapes = []
    for rows, columns, side in layers:
        shapes += [(rows, columns, side, side), (rows,), (rows,)]
    return [*shapes, (1000, inputs), (1000,)]


def language_shapes() -> Shapes:
    """A transformer of 28 layers."""
    width, heads, inner = 1024, 256, 5760
    layer: Shapes = [(width, width), (width,), (heads, width), (heads,), (heads, width), (heads,)]
    layer += [(width, width), (inner, width), (inner, width), (width, inner), (width,), (width,)]
    return [(151_936, width), (width,), *28 * layer]


def shrunk(shapes: Shapes) -> Shapes:
    return [tuple(min(extent, 2) for extent in shape) for shape in shapes]


# Each model's shapes, and how many rounds a turn times.
MODELS: dict[str, tuple[Shapes, int]] = {
    "tiny": (shrunk(vision_shapes()), 10),
    "vision": (vision_shapes(), 10),
    "language": (language_shapes(), 4),
}


class Model:
    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self.tensors = tensors
        self.state = {f"layers.{index // 3}.part{index % 3}.weight": own for index, own in enumerate(tensors)}

    def fill(self, seed: int) -> None:
        generator = torch.Generator(self.tensors[0].device).manual_seed(seed)
        for tensor in self.tensors:
            tensor.uniform_(generator=generator)
        self.synchronize()

    def check(self, seed: int) -> None:
        generator = torch.Generator(self.tensors[0].device).manual_seed(seed)
        wrong = [(own != torch.empty_like(own).uniform_(generator=generator)).any() for own in self.tensors]
        if torch.stack(wrong).any():
            raise RuntimeError("the result is wrong")

    def synchronize(self) -> None:
        if self.tensors[0].is_cuda:
            torch.cuda.synchronize()


class Way:
    """Each process makes one, and calls the methods of its own side. What `send` gives goes through a pipe."""

    waits_by_name = False

    def __init__(self, model: Model, queue: Any, is_sender: bool) -> None:
        self.model, self.queue = model, queue

    def send(self) -> object:
        return gpuferry.export_array(self.model.state)

    def receive(self, message: Any) -> None:
        gpuferry.import_array(message, out=self.model.state, release=True, timeout=PATIENCE_S)

    def end_round(self) -> None:
        """Untimed, in both."""


class ByName(Way):
    """The receiver is already waiting in its call."""

    waits_by_name = True

    def send(self) -> object:
        return gpuferry.export_array(self.model.state, NAME, lifetime="process")


class OneArray(Way):
    """No model, but as many bytes in one tensor. So it shows what the leaves cost."""

    def __init__(self, model: Model, queue: Any, is_sender: bool) -> None:
        count = sum(tensor.numel() for tensor in model.tensors)
        super().__init__(Model([model.tensors[0].new_empty(count)]), queue, is_sender)

    def send(self) -> object:
        return gpuferry.export_array(self.model.tensors[0])

    def receive(self, message: Any) -> None:
        gpuferry.import_array(message, out=self.model.tensors[0], release=True)


class Published(Way):
    """The sender's model lives in a buffer."""

    def __init__(self, model: Model, queue: Any, is_sender: bool) -> None:
        self.buffer = gpuferry.allocate(model.state) if is_sender else None
        own = (
            Model(list(map(torch.from_dlpack, self.buffer.tree.values())))
            if self.buffer is not None
            else model
        )
        super().__init__(own, queue, is_sender)

    def send(self) -> object:
        assert self.buffer is not None
        return self.buffer.publish()

    def end_round(self) -> None:
        if self.buffer is not None:
            self.buffer.reclaim(timeout=PATIENCE_S)


class Flat(Way):
    """One buffer, shared once, with a view for each tensor."""

    def __init__(self, model: Model, queue: Any, is_sender: bool) -> None:
        super().__init__(model, queue, is_sender)
        counts = [tensor.numel() for tensor in model.tensors]
        flat = model.tensors[0].new_empty(sum(counts)) if is_sender else queue.get(timeout=PATIENCE_S)
        if is_sender:
            queue.put(flat.share_memory_())
        self.views = [part.view_as(own) for part, own in zip(flat.split(counts), model.tensors, strict=True)]

    def send(self) -> object:
        torch._foreach_copy_(self.views, self.model.tensors)
        self.model.synchronize()
        return None

    def receive(self, message: Any) -> None:
        torch._foreach_copy_(self.model.tensors, self.views)
        self.model.synchronize()


class Queue(Way):
    """As PyTorch's manual shows. The tensors' mappings are closed after the clock has stopped."""

    def send(self) -> object:
        self.queue.put(self.model.state)
        return None

    def receive(self, message: Any) -> None:
        self.received = self.queue.get(timeout=PATIENCE_S)
        torch._foreach_copy_(self.model.tensors, list(self.received.values()))
        self.model.synchronize()

    def end_round(self) -> None:
        self.received = None


WAYS: dict[str, type[Way]] = {
    "flat": Flat,
    "tree": Way,
    "tree_by_name": ByName,
    "tree_published": Published,
    "one_array": OneArray,
    "queue": Queue,
}


def make_ways(name: str, queue: Any, is_sender: bool, rehearsal: bool) -> dict[str, Way]:
    shapes, device = (shrunk(MODELS[name][0]), "cpu") if rehearsal else (MODELS[name][0], "cuda")
    model = Model([torch.empty(shape, device=device) for shape in shapes])
    return {way: kind(model, queue, is_sender) for way, kind in WAYS.items()}


def serve(link: Connection, queue: Any, rehearsal: bool) -> None:
    """The sender is given a model's name, then a way and a seed for each round, and at last None."""
    torch.set_num_threads(1)
    ways: dict[str, Way] = {}
    while order := link.recv():
        if isinstance(order, str):
            ways.clear()
            ways = make_ways(order, queue, True, rehearsal)
            link.send(None)
            continue
        way = ways[order[0]]
        way.model.fill(order[1])
        start_ns = time.monotonic_ns()
        message = way.send()
        link.send((message, start_ns, time.monotonic_ns()))
        link.recv()  # the clock has stopped
        way.end_round()


def hear(link: Connection, patience_s: float = PATIENCE_S) -> Any:
    if not link.poll(patience_s):
        raise RuntimeError("the sender is stuck")
    return link.recv()


def time_round(link: Connection, name: str, way: Way, seed: int) -> dict[str, float]:
    link.send((name, seed))
    if way.waits_by_name:
        way.receive(NAME)
        end_ns = time.monotonic_ns()
        _, start_ns, sent_ns = hear(link)
        woken_ns = sent_ns
    else:
        message, start_ns, sent_ns = hear(link)
        woken_ns = time.monotonic_ns()
        way.receive(message)
        end_ns = time.monotonic_ns()
    way.end_round()
    link.send(None)
    way.model.check(seed)
    spans = {"total_us": end_ns - start_ns, "send_us": sent_ns - start_ns}
    spans |= {"pipe_us": woken_ns - sent_ns, "receive_us": end_ns - woken_ns}
    return {key: span_ns / 1e3 for key, span_ns in spans.items()}


def time_refusal(call: Callable[[], object]) -> list[float]:
    """A call that is refused once it has walked the tree."""
    times_us = []
    for _ in range(30):
        start_ns = time.monotonic_ns()
        with contextlib.suppress(TypeError):
            call()
        times_us.append((time.monotonic_ns() - start_ns) / 1e3)
    return times_us


def time_model(link: Connection, queue: Any, name: str, rehearsal: bool) -> None:
    link.send(name)
    hear(link, START_PATIENCE_S)
    ways, seed = make_ways(name, queue, False, rehearsal), 0
    samples: dict[str, list[dict[str, float]]] = {way: [] for way in ways}
    for turn in range(2 if rehearsal else 5):
        for way in list(ways)[turn:] + list(ways)[:turn]:
            warm_up, timed = (1, 1) if rehearsal else (WARM_UP_ROUNDS, MODELS[name][1])
            rounds = [time_round(link, way, ways[way], seed + at) for at in range(warm_up + timed)]
            samples[way] += rounds[warm_up:]
            seed += len(rounds)
    state, bad_name = ways["tree"].model.state, 0
    facts = {"model": name, "leaves": len(state), "size_bytes": 4 * sum(map(math.prod, MODELS[name][0]))}
    for way, rounds in samples.items():
        emit(name=way, **facts, **{key: [each[key] for each in rounds] for key in rounds[0]})
    export: Any = gpuferry.export_array
    emit(name="walk", **facts, total_us=time_refusal(lambda: export(state, bad_name)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use small tensors on the CPU")
    rehearsal = parser.parse_args().rehearse
    torch.set_num_threads(1)
    emit(name="machine", torch=torch.__version__)
    context = mp.get_context("spawn")
    (ours, theirs), queue = context.Pipe(), context.Queue()
    sender = context.Process(target=serve, args=(theirs, queue, rehearsal), daemon=True)
    sender.start()
    theirs.close()
    try:
        for name in MODELS:
            time_model(ours, queue, name, rehearsal)
        ours.send(None)
        sender.join(5)
    finally:
        sender.kill()
        sender.join()


if __name__ == "__main__":
    main()
