"""Bounds each autoscaler's unanswered requests, and keeps the jobs that wait to ask it in order.

All of it follows from the Workloads' statuses, so a new leader rebuilds it.
"""

import bisect
from dataclasses import dataclass, field

from cluster_adapters.kube.objects import Key
from cluster_adapters.names import ATOMIC_SCALE_UP_CLASS, CHECK_CAPACITY_CLASS
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.workload import Lane, LaneState, Phase, Workload, WorkloadStatus
from dispatcher.core.state.alternatives import with_quota
from dispatcher.core.state.decision_input import DecisionInput
from dispatcher.core.state.turns import BACKLOG, MOST_UNANSWERED, WINDOW, Turn
from workers.protocol.messages import Verb

_SECONDS_PER_ANSWER = 0.4
"""As observed of cluster-autoscaler, for requests that need no nodes."""
_LATE = 5.0
_STALLED = 10.0

_Controller = tuple[str, ...]
_Place = tuple[int, float, int, Key]


@dataclass
class _Line:
    """One cluster's unanswered requests to one controller, and the jobs that wait to add one."""

    moved_at: float
    asked_at: dict[Key, float] = field(default_factory=dict)
    """The oldest first."""
    confirmed_at: dict[Key, float] = field(default_factory=dict)
    waiting: list[_Place] = field(default_factory=list)
    unrecorded: set[Key] = field(default_factory=set)
    """Those that wait without having said so."""

    def turn(self, place: _Place, now: float) -> Turn:
        ahead = bisect.bisect_left(self.waiting, place)
        unanswered = len(self.asked_at) - (place[-1] in self.asked_at)
        if (over := unanswered + ahead - WINDOW + 1) <= 0:
            return Turn(unanswered, ahead)
        times = list(self.asked_at.values()) or [now]
        pace = max((now - times[len(times) // 2]) / WINDOW, _SECONDS_PER_ANSWER)
        return Turn(unanswered, ahead, over * pace, self.is_slow(now))

    def is_slow(self, now: float) -> bool:
        """False while the requests mostly wait for our own workers, and those make headway."""
        late = sum(now - moment > _LATE for moment in self.confirmed_at.values())
        return late >= WINDOW // 5 or now - self.moved_at > _STALLED

    def due(self) -> list[Key]:
        return [place[-1] for place in self.waiting[: max(WINDOW - len(self.asked_at), 0)]]


@dataclass(frozen=True)
class _Entry:
    controller: _Controller
    place: _Place
    asks: frozenset[str]
    waits: frozenset[str]


class RequestLines:
    def __init__(self) -> None:
        self._lines: dict[_Controller, dict[str, _Line]] = {}
        self._entries: dict[Key, _Entry] = {}

    def turns(self, workload: Workload, dispatch: Dispatch, now: float) -> dict[str, Turn]:
        place, lines = _place(workload), self._lines.get(_controller(workload, dispatch), {})
        return {cluster: line.turn(place, now) for cluster, line in lines.items()}

    def has_room(self, workload: Workload, status: WorkloadStatus, inputs: DecisionInput) -> bool:
        """Whether the new requests of this status keep the bounds. Another job may have asked."""
        if (entry := _entry(workload, status)) is None or not entry.asks:
            return True
        lines, recorded = self._lines.get(entry.controller, {}), _entry(workload, workload.status)
        new = (entry.asks - recorded.asks if recorded else entry.asks) & lines.keys()
        # An earlier request also turns unanswered, when its cluster goes away.
        new &= {name for name, *_ in _requests(status) - _requests(workload.status)}
        out_of_turn = {name for name, turn in inputs.turns.items() if turn.comes_in}
        return all(
            workload.key in lines[name].asked_at
            or len(lines[name].asked_at) < (MOST_UNANSWERED if name in out_of_turn else WINDOW)
            for name in new
        )

    def follow(
        self, workload: Workload, status: WorkloadStatus, inputs: DecisionInput
    ) -> list[Key]:
        """Takes in the Workload's next status. Returns the jobs whose turn has come by it."""
        key, entry = workload.key, _entry(workload, status)
        due = self._replace(key, entry, inputs.now)
        if entry:
            lines = self._lines[entry.controller]
            for name in entry.asks & inputs.received.keys():
                lines[name].confirmed_at.setdefault(key, inputs.received[name].since)
            for name in entry.waits if workload.status.phase is Phase.PENDING else ():
                lines[name].unrecorded.add(key)
        return due

    def forget(self, key: Key, now: float) -> list[Key]:
        return self._replace(key, None, now)

    def waiting_for(self, cluster: str) -> list[Key]:
        lines = (each[cluster] for each in self._lines.values() if cluster in each)
        return [place[-1] for line in lines for place in line.waiting]

    def take_unrecorded(self, now: float) -> list[Key]:
        """The jobs that should now say why they wait."""
        keys: list[Key] = []
        for line in (line for lines in self._lines.values() for line in lines.values()):
            if line.unrecorded and line.is_slow(now):
                keys += [place[-1] for place in line.waiting if place[-1] in line.unrecorded]
                line.unrecorded.clear()
        return keys

    def _replace(self, key: Key, new: _Entry | None, now: float) -> list[Key]:
        old = self._entries.get(key)
        if old == new:
            return []
        left = [self._lines[old.controller][n] for n in sorted(old.asks | old.waits)] if old else []
        were_due = [set(line.due()) for line in left]
        if old:
            del self._entries[key]
            kept = new.asks if new and new.controller == old.controller else frozenset()
            self._leave(key, old, kept, now)
        if new:
            self._entries[key] = new
            self._join(key, new, now)
        if old:
            self._drop_empty_lines(old)
        # Its own turn may have come while it was being decided.
        joined = [self._lines[new.controller][name] for name in new.waits] if new else []
        return [key for line in joined if key in line.due()] + [
            other
            for line, known in zip(left, were_due, strict=True)
            for other in line.due()
            if other not in known
        ]

    def _leave(self, key: Key, old: _Entry, kept: frozenset[str], now: float) -> None:
        lines = self._lines[old.controller]
        for line in (lines[name] for name in old.asks - kept):
            del line.asked_at[key]
            line.confirmed_at.pop(key, None)
            line.moved_at = now
        for line in (lines[name] for name in old.waits):
            del line.waiting[bisect.bisect_left(line.waiting, old.place)]
            line.unrecorded.discard(key)

    def _join(self, key: Key, new: _Entry, now: float) -> None:
        lines = self._lines.setdefault(new.controller, {})
        for name in sorted(new.asks):
            lines.setdefault(name, _Line(now)).asked_at.setdefault(key, now)
        for name in sorted(new.waits):
            bisect.insort(lines.setdefault(name, _Line(now)).waiting, new.place)

    def _drop_empty_lines(self, old: _Entry) -> None:
        lines = self._lines[old.controller]
        for name in old.asks | old.waits:
            if not (lines[name].asked_at or lines[name].waiting):
                del lines[name]
        if not lines:
            del self._lines[old.controller]


def _place(workload: Workload) -> _Place:
    spec = workload.spec
    return -spec.priority, spec.submitted_at, spec.submit_order, workload.key


def _controller(workload: Workload, dispatch: Dispatch) -> _Controller:
    """Who answers the job's requests. One that is absent must hold up no other's."""
    asked, pod_sets = dispatch.provisioning, workload.spec.pod_sets
    managed = asked.managed_resources
    if managed and all(pods.requests.keys().isdisjoint(managed) for pods in pod_sets):
        return ()
    if asked.class_name not in (ATOMIC_SCALE_UP_CLASS, CHECK_CAPACITY_CLASS):
        # Its controller need not serve every namespace.
        return asked.class_name, workload.metadata.namespace
    instance = (asked.parameters or {}).get("processorInstance")
    return (instance,) if instance and asked.class_name == CHECK_CAPACITY_CLASS else ()


def _entry(workload: Workload, status: WorkloadStatus) -> _Entry | None:
    if status.phase is not Phase.RACING or status.dispatch is None:
        return None
    carriers = {lane.name for lane in status.clusters if lane.state is LaneState.OUT_OF_STOCK}
    further = [
        own
        for each in with_quota(status)
        for own in each.clusters
        if own.order or own.name in carriers
    ]
    lanes = [lane for lane in (*status.clusters, *further) if lane.attempt == status.attempt]
    asks = frozenset(lane.name for lane in lanes if _is_unanswered(lane))
    waits = frozenset(lane.name for lane in lanes if lane.reason == BACKLOG)
    if not (asks or waits):
        return None
    return _Entry(_controller(workload, status.dispatch), _place(workload), asks, waits)


def _requests(status: WorkloadStatus) -> set[tuple[str, int, int, int]]:
    by_flavor = [status.clusters, *(each.clusters for each in status.alternatives or ())]
    return {
        (lane.name, lane.attempt, flavor, lane.serial)
        for flavor, lanes in enumerate(by_flavor)
        for lane in lanes
    }


def _is_unanswered(lane: Lane) -> bool:
    """A request that has not yet reached a cluster which is away counts, since it will."""
    away = lane.state is LaneState.UNREACHABLE and lane.reason is not None
    silent = lane.state in (LaneState.REQUESTED, LaneState.NO_WORKER)
    return lane.order is Verb.PROVISION and lane.provider.makes_requests and (silent or away)
