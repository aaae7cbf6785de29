"""What a worker knows when it takes up an order."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cluster_adapters.capacity.provisioning import Answer
from cluster_adapters.kube.objects import Key, Obj
from cluster_adapters.pods.pod_trouble import PodEnd
from workers.protocol.messages import (
    MAX_MESSAGE_LENGTH,
    GarbageCollection,
    ObservedState,
    Order,
    Report,
)

_REMEMBERED = (
    "requested",
    "released",
    "uids",
    "growths_requested",
    "failed_container",
    "disruptions",
    "alternatives",
)

Watched = Callable[[Key, str], Answer | None]
"""The answer that a watch last showed on the request of this name and UID."""


class LogCapture(Protocol):
    """No method waits. After False, the order of this key is taken up again in due course."""

    def are_captured(
        self, key: str, occasion: Hashable, pods: Sequence[Obj], *, preempted: bool = False
    ) -> bool:
        """Whether the pods may be deleted: their logs are read or followed, or time is up.

        All waits on one `occasion` share that time. For a preemption it is never more than the
        pods' grace period.
        """

    def are_archived(self, key: str, pods: Sequence[Obj]) -> bool:
        """Whether the log of each container that has ended is archived, or is unreadable."""

    def are_delivered(self, key: str, occasion: Hashable) -> bool:
        """Whether what was captured on this `occasion` is archived, or time is up."""


@dataclass(frozen=True)
class Assignment:
    """An order as read from the bus."""

    instruction: Order | GarbageCollection
    previous: Report | None
    sequence: int
    epoch: str
    watched: Watched | None = None
    is_free: Callable[[Key, float], bool] = lambda job, now: False
    """Whether watches can vouch that no Job has this name."""
    pod_ends: Sequence[PodEnd] = ()
    logs: LogCapture | None = None
    now: float = 0.0
    """When the worker began to follow it."""

    @property
    def answer(self) -> Report | None:
        """The last report, if it is on this very order."""
        previous, order = self.previous, self.instruction
        current = isinstance(order, Order) and previous and previous.revision == order.revision
        return previous if current else None

    @property
    def answered_for_good(self) -> bool:
        """Then a watch event is only the echo of our own deletions."""
        return bool(self.answer and self.answer.final)

    def report(self, finding: ObservedState, message: str = "", **fields: Any) -> Report:
        """Keeps what the last report on the same serial knew, unless `fields` says otherwise."""
        instruction, previous = self.instruction, self.previous
        owner = instruction.owner if isinstance(instruction, Order) else None
        if owner and previous and previous.serial == owner.serial:
            fields = {name: getattr(previous, name) for name in _REMEMBERED} | fields
        return Report(
            key=instruction.key,
            attempt=owner.attempt if owner else 0,
            serial=owner.serial if owner else 0,
            revision=instruction.revision,
            sequence=self.sequence,
            finding=finding,
            message=message[:MAX_MESSAGE_LENGTH],
            **fields,
        )
