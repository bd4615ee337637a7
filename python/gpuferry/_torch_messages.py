"""For the `torch.distributed` backend: sends and receives that never block until they are waited for."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ._errors import TimedOutError, error, invalid
from ._groups import ANY, AnyRank
from ._native import Group
from ._torch_tensors import Tensor, current_stream, dist, flat, refusal_of, torch, write_back

_POLL_S = 0.01  # for transfers that nobody is waiting for
_SLICE_S = 0.1

Attempt = Callable[[float, Any], int | None]
"""Makes a transfer within so many seconds, on a stream, and gives its sender. After a timeout it has had no effect."""


class Lane:
    """The unfinished transfers in one direction with one peer and tag, oldest first."""

    def __init__(self) -> None:
        self.transfers: deque[Transfer] = deque()
        self.turn = threading.Lock()

    def advance(self, last: Transfer, timeout_s: float) -> None:
        """Makes them up to `last`, until one takes longer than the timeout."""
        while not last.has_ended and self.turn.acquire(timeout=timeout_s):
            try:
                if last.has_ended or not (first := self.transfers[0]).try_once(timeout_s):
                    return
                self.transfers.popleft()
            finally:
                self.turn.release()
            first.announce()

    def cancel(self, transfer: Transfer, cause: Exception) -> None:
        with self.turn:
            if transfer.has_ended:
                return
            transfer.failure, transfer.has_ended = cause, True
            self.transfers.remove(transfer)
        transfer.announce()


class Transfer(dist.Work):  # type: ignore[misc]
    """A send or a receive. Once it has ended, so has its copy."""

    def __init__(self, what: str, tensor: Tensor, attempt: Attempt, lane: Lane, timeout_s: float) -> None:
        super().__init__()
        self.what, self.tensor, self.attempt, self.lane, self.timeout_s = (
            what,
            tensor,
            attempt,
            lane,
            timeout_s,
        )
        self.stream, self.future = current_stream([tensor]), torch.futures.Future()
        self.has_ended = False
        self.failure: Exception | None = None
        self.sender: int | None = None

    def try_once(self, timeout_s: float) -> bool:
        try:
            if self.stream is None:
                self.sender = self.attempt(timeout_s, None)
            else:
                with torch.cuda.stream(self.stream):  # this may be another thread
                    self.sender = self.attempt(timeout_s, self.stream.cuda_stream)
        except TimedOutError:
            return False
        except Exception as cause:  # noqa: BLE001 - whoever waits gets it
            self.failure = cause
        self.has_ended = True
        return True

    def announce(self) -> None:
        if self.failure is None:
            self.future.set_result([self.tensor])
        else:
            self.future.set_exception(self.failure)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """One that is given up is cancelled, so that it takes no later message."""
        timeout_s = timeout.total_seconds() if timeout else self.timeout_s
        deadline = time.monotonic() + timeout_s
        try:
            while not self.has_ended and (left_s := deadline - time.monotonic()) > 0:
                self.lane.advance(self, min(left_s, _SLICE_S))
        except BaseException:
            self.lane.cancel(self, invalid(f"{self.what} was interrupted"))
            raise
        if not self.has_ended:
            self.lane.cancel(self, error("TIMEOUT", f"{self.what} didn't end within {timeout_s:g} s"))
        if self.failure is not None:
            raise self.failure
        return True

    def is_completed(self) -> bool:
        self.lane.advance(self, 0)
        return self.has_ended

    def is_success(self) -> bool:
        return self.failure is None

    def exception(self) -> BaseException | None:
        return self.failure

    def source_rank(self) -> int | None:
        return self.sender

    _source_rank = source_rank

    def result(self) -> list[Tensor]:
        self.wait()
        return [self.tensor]

    def get_future(self) -> Any:
        return self.future


class Messages:
    """A transfer is tried at once, and then by whoever waits for it. A thread looks after the others, while there are any."""

    def __init__(self, group: Group, timeout_s: float) -> None:
        self.group, self.timeout_s = group, timeout_s
        self.lanes: dict[str, Lane] = {}
        self.lock = threading.Lock()
        self.is_polled = False

    def send(self, tensor: Tensor, to: int, tag: int) -> Transfer:
        def attempt(timeout_s: float, stream: Any) -> None:
            self.group.send(flat(tensor), to, tag, timeout=timeout_s, stream=stream)

        return self._begin(f"the send to rank {to} with tag {tag}", tensor, attempt)

    def receive(self, tensor: Tensor, source: int | AnyRank, tag: int) -> Transfer:
        def attempt(timeout_s: float, stream: Any) -> int:
            out = flat(tensor)
            _, sender = self.group.receive(
                source, tag, with_source=True, out=out, timeout=timeout_s, stream=stream
            )
            write_back(tensor, out)
            if stream is not None and out.data_ptr() != tensor.data_ptr():
                torch.cuda.current_stream().synchronize()
            return int(sender)

        peer = "any rank" if source is ANY else f"rank {source}"
        return self._begin(f"the receive from {peer} with tag {tag}", tensor, attempt)

    def _begin(self, what: str, tensor: Tensor, attempt: Attempt) -> Transfer:
        if reason := refusal_of([tensor]):
            raise invalid(f"{what}: {reason}")
        with self.lock:
            lane = self.lanes.setdefault(what, Lane())
            transfer = Transfer(what, tensor, attempt, lane, self.timeout_s)
            lane.transfers.append(transfer)
        lane.advance(transfer, 0)
        with self.lock:
            if not lane.transfers and self.lanes.get(what) is lane:
                del self.lanes[what]
            elif not self.is_polled:
                self.is_polled = True
                threading.Thread(target=self._poll, name="gpuferry messages", daemon=True).start()
        return transfer

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_S)
            with self.lock:
                left = [
                    (what, lane, last)
                    for what, lane in self.lanes.items()
                    for last in list(lane.transfers)[-1:]
                ]
                self.lanes = {what: lane for what, lane, _ in left}
                self.is_polled = bool(left)
            if not left:
                return
            for _, lane, last in left:
                lane.advance(last, 0)
