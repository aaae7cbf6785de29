"""Sends each order until its report arrives, and keeps the latest reports."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import orjson

from cluster_adapters.backoff import doubling
from cluster_adapters.kube.objects import Key
from dispatcher.core.state.decision_input import ReceivedReport
from dispatcher.core.workload.orders import Directive
from workers.bus.base import Epoch
from workers.protocol.messages import Instruction, ObservedState, Order, Report, Verb

_FIRST_REPEAT = 2.0
_LONGEST_REPEAT = 30.0
# Even a settled order is repeated now and then, in case a later report was lost.
_RESYNC = 120.0
_BULKY_BYTES = 16 * 2**10


class OrderBus(Protocol):
    def send(
        self, epoch: Epoch, cluster: str, instruction: Instruction, *, repeat: bool
    ) -> None: ...

    def drop(self, epoch: Epoch, cluster: str, key: str) -> None: ...


@dataclass
class _Delivery:
    workload: Key
    only_asked: bool
    """Every order of this race has gone through here, and none has let the cluster make a copy."""
    revision: int = 0
    sent_at: float = -math.inf
    tries: int = 0
    received: ReceivedReport | None = None
    unanswered_since: float | None = None
    bulky: bool = False
    """Redis holds the order with large companions."""
    job_version: str = ""
    """Of the job, if the worker may make the copy from this order at any later time."""

    @property
    def answer(self) -> Report | None:
        report = self.received.report if self.received else None
        return report if report and report.revision == self.revision else None

    def due_at(self) -> float:
        report = self.answer
        if self.bulky and _has_started(report):
            return self.sent_at
        if report and report.settled and self.tries:
            return self.sent_at + _RESYNC
        return self.sent_at + doubling(_FIRST_REPEAT, _LONGEST_REPEAT, self.tries)

    def as_sent(self, order: Order) -> Order:
        """Without its companions once the copy has started. The members of a sweep each bring
        the same code, and together they would fill Redis. A service goes on needing its own."""
        if self.only_asked and order.verb is Verb.WITHDRAW:
            return order.model_copy(update={"may_have_copy": False})
        if any(each.read_at is not None for each in order.companions):
            return order
        if _has_started(self.answer):
            bare = [each.model_copy(update={"manifest": None}) for each in order.companions]
            return order.model_copy(update={"companions": bare}) if bare else order
        self.bulky = any(len(orjson.dumps(c.manifest)) > _BULKY_BYTES for c in order.companions)
        return order


def _has_started(report: Report | None) -> bool:
    return bool(report and report.copy_state and report.copy_state.started)


class Outbox:
    """Its state can be rebuilt: a new epoch clears it, and all orders are sent again."""

    def __init__(self, bus: OrderBus) -> None:
        self.bus = bus
        self.epoch: Epoch | None = None
        self.on_answer: Callable[[str, float], None] = lambda cluster, seconds: None
        """Is told how long each order has waited for a report."""
        self._listening_since = math.inf
        self._deliveries: dict[str, dict[str, _Delivery]] = {}
        self._lock = threading.Lock()

    def connect(self, epoch: Epoch, now: float) -> bool:
        """Notes that the bus works. True if it did not before, so every Workload is reconciled."""
        with self._lock:
            if epoch != self.epoch:
                self.epoch, self._deliveries = epoch, {}
            elif self.connected:
                return False
            self._listening_since = now
            return True

    def disconnect(self) -> None:
        self._listening_since = math.inf

    @property
    def connected(self) -> bool:
        return math.isfinite(self._listening_since)

    def unanswered(self) -> dict[str, list[float]]:
        """By cluster, when each order that waits for a report was sent."""
        times: dict[str, list[float]] = {}
        with self._lock:
            for deliveries in self._deliveries.values():
                for cluster, delivery in deliveries.items():
                    if delivery.unanswered_since is not None:
                        times.setdefault(cluster, []).append(delivery.unanswered_since)
        return times

    def listening_since(self, now: float) -> float:
        return min(self._listening_since, now)

    def received(self, uid: str) -> dict[str, ReceivedReport]:
        with self._lock:
            deliveries = self._deliveries.get(uid, {})
            return {cluster: one.received for cluster, one in deliveries.items() if one.received}

    def receive(self, cluster: str, report: Report, now: float) -> Key | None:
        """Keeps the report. Returns the Workload to reconcile, if anything has changed."""
        with self._lock:
            delivery = self._deliveries.get(report.key, {}).get(cluster)
            if delivery is None:
                return None
            if delivery.only_asked and report.finding is ObservedState.PREPARED:
                # Otherwise an agent could win with a copy that nobody ordered.
                return None
            old = delivery.received.report if delivery.received else None
            if old and (report.revision, report.sequence) <= (old.revision, old.sequence):
                return None
            if delivery.unanswered_since is not None and report.revision >= delivery.revision:
                self.on_answer(cluster, now - delivery.unanswered_since)
                delivery.unanswered_since = None
            same = old and (old.revision, old.finding) == (report.revision, report.finding)
            unchanged = old == report.model_copy(update={"sequence": old.sequence if old else 0})
            before = delivery.received or ReceivedReport(report, now, now)
            since, changed_at = (
                before.since if same else now,
                before.changed_at if unchanged else now,
            )
            started_at = before.started_at if _has_started(old) and _has_started(report) else now
            delivery.received = ReceivedReport(report, since, changed_at, started_at)
            return None if unchanged else delivery.workload

    def drop_if_unknown(self, cluster: str, key: str) -> None:
        """A send that timed out can still arrive, even after its order has been dropped."""
        with self._lock:
            epoch, known = self.epoch, cluster in self._deliveries.get(key, {})
        if epoch and not known:
            self.bus.drop(epoch, cluster, key)

    def hurry(self, cluster: str) -> None:
        """The cluster is back, so its orders need not sit out their backoff."""
        with self._lock:
            for deliveries in self._deliveries.values():
                if delivery := deliveries.get(cluster):
                    delivery.sent_at, delivery.tries = -math.inf, 0

    def deliver(
        self,
        workload: Key,
        uid: str,
        directives: Sequence[Directive],
        build: Callable[[Directive], Order | None],
        now: float,
        job_version: str = "",
    ) -> float:
        """Sends what is new or overdue, and returns when something will be overdue next."""
        with self._lock:
            epoch = self.epoch
            if epoch is None or not self.connected:
                return math.inf
            deliveries = self._deliveries.setdefault(uid, {})
            for directive in directives:
                asks = directive.verb is Verb.PROVISION and not directive.may_prepare
                first = _Delivery(workload, asks and directive.begins_race)
                delivery = deliveries.setdefault(directive.cluster.name, first)
                delivery.only_asked &= asks or directive.verb is Verb.WITHDRAW
                version = job_version if directive.may_prepare else ""
                if directive.revision > delivery.revision or version != delivery.job_version:
                    delivery.revision = max(delivery.revision, directive.revision)
                    delivery.job_version = version
                    delivery.sent_at, delivery.tries = -math.inf, 0
        # The winner's order goes first.
        for directive in sorted(directives, key=lambda directive: not directive.lane.copy_uid):
            delivery = deliveries[directive.cluster.name]
            if now >= delivery.due_at():
                delivery.bulky = False
                if order := build(directive):
                    order = delivery.as_sent(order)
                    # Before the send, which the report can overtake.
                    if delivery.unanswered_since is None:
                        delivery.unanswered_since = now
                    self.bus.send(epoch, directive.cluster.name, order, repeat=delivery.tries > 0)
                delivery.sent_at, delivery.tries = now, delivery.tries + 1
        for cluster in sorted(
            deliveries.keys() - {directive.cluster.name for directive in directives}
        ):
            self.bus.drop(epoch, cluster, uid)
            with self._lock:
                del deliveries[cluster]
        with self._lock:
            if not deliveries:
                self._deliveries.pop(uid, None)
            return min((delivery.due_at() for delivery in deliveries.values()), default=math.inf)

    def recall(self, uid: str) -> bool:
        """Drops a Workload's orders. False if that has to wait for the bus."""
        self.deliver(("", ""), uid, [], lambda _: None, 0.0)
        return uid not in self._deliveries
