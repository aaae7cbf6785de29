"""What is kept of each Workload: enough for lists, positions and figures, in about a kilobyte."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from cluster_adapters.kube.objects import Obj
from cluster_adapters.names import GROUP_LABEL
from cluster_adapters.quantity import parse_quantity
from dispatcher.api.base import Metadata
from dispatcher.api.queues import GlobalQueueSpec, LocalQueue, LocalQueueSpec
from dispatcher.api.race_figures import OUT_OF_STOCK
from dispatcher.api.starts import StartEstimate
from dispatcher.api.workload import Phase, ServingStatus, Workload, WorkloadSpec, WorkloadStatus
from dispatcher.client.workload_list import Summary
from dispatcher.core.explain.positions import is_admissible, positions
from dispatcher.core.explain.why import brief_code, obstacle
from dispatcher.core.history.cost.entries import Entry, entries_of
from dispatcher.core.history.timeline import race_outcome, steps_of
from dispatcher.core.jobs.dependencies import ORDINARY_WAITS
from dispatcher.core.scheduler.quota.requests import Rank
from dispatcher.core.scheduler.quota.usage import Usage, usage_of
from dispatcher.core.scheduler.reservations import rank_of
from dispatcher.core.state.phases import STARTED
from workers.protocol.steps import StepType

_SKIPPED = "skipped"
_CALM = ("", "Starting", "WaitingForPods", "PodsReady", "Growing", "Updating", "ClusterReturned")
_LONGEST_MESSAGE = 400
_ANY_LOCAL_QUEUE = LocalQueue(
    metadata=Metadata(name="any"), spec=LocalQueueSpec(cluster_queue="any")
)
_AGE_RULES = (None, "Creation", "Eviction")
_RULED_QUEUES = [GlobalQueueSpec.model_validate({"requeuingTimestamp": r}) for r in _AGE_RULES]


class Relation(StrEnum):
    """What an unfinished job has to do with a cluster. A figure and its list both go by this."""

    RUNNING = "running"
    RACING = "racing"
    SKIPPING = "skipping"
    WAITING = "waiting"


class RaceRow(NamedTuple):
    """One cluster's part in one attempt's race."""

    cluster: str
    attempt: int
    start: float
    end: float | None
    outcome: str
    """Until it has ended, how it stands."""
    reason: str
    message: str
    """Only of a stock-out, and only while the Workload has it."""


class Size(NamedTuple):
    gpus: float
    cpus: float
    pods: int


@dataclass(frozen=True, slots=True)
class Row:
    namespace: str
    name: str
    workload: str
    uid: str
    kind: str
    queue: str
    priority: int
    size: Size | None
    """None until its Workload has been read."""
    phase: Phase
    reason: str
    cluster: str
    attempt: int
    submitted_at: float
    submit_order: int
    troubled: bool = False
    """Something holds it up that its phase does not show."""
    finished_at: float | None = None
    waiting_for_cluster_since: float | None = None
    race_rows: tuple[RaceRow, ...] = ()
    idle_nodes: tuple[Entry, ...] = ()
    holds_in: str = ""
    """The GlobalQueue whose quota it holds, if any."""
    holds: Usage = ()
    ranks: tuple[Rank, ...] = ()
    """Under each of a queue's rules for age. Empty unless it is in line, from `in_line_from`."""
    in_line_from: float = 0.0
    start_estimate: StartEstimate | None = None
    group: str = ""
    serving: ServingStatus | None = None

    def rank(self, queue: GlobalQueueSpec | None) -> Rank:
        return self.ranks[_AGE_RULES.index(queue.requeuing_timestamp if queue else None)]

    def relations(self) -> Iterator[tuple[str, Relation]]:
        if self.waiting_for_cluster_since:
            yield self.cluster, Relation.WAITING
        if self.serving and self.serving.cluster_name != self.cluster:
            yield self.serving.cluster_name, Relation.RUNNING
        if self.phase in STARTED:
            yield self.cluster, Relation.RUNNING
        elif self.phase is not Phase.RACING:
            return
        for race_row in self.race_rows:
            if race_row.attempt == self.attempt and race_row.outcome == _SKIPPED:
                yield race_row.cluster, Relation.SKIPPING
            elif race_row.end is None:
                yield race_row.cluster, Relation.RACING

    def to_json(self) -> Obj:
        return {
            "namespace": self.namespace,
            "name": self.name,
            "uid": self.uid,
            "kind": self.kind,
            "group": self.group,
            "queue": self.queue,
            "priority": self.priority,
            "size": size_in_words(self.size),
            "phase": self.phase,
            "reason": self.reason,
            "troubled": self.troubled,
            "cluster": self.serving.cluster_name if self.serving else self.cluster,
            "attempt": self.attempt,
            "submittedAt": self.submitted_at,
            "finishedAt": self.finished_at,
        } | ({"serving": self.serving.to_json()} if self.serving else {})


def row_of(workload: Workload) -> Row:
    spec, status = workload.spec, workload.status
    admission = None if workload.closed else status.admission
    return Row(
        namespace=intern(workload.metadata.namespace),
        name=spec.job_ref.name,
        workload=workload.name,
        uid=workload.uid,
        kind=intern(spec.job_ref.kind),
        queue=intern(spec.queue_name),
        priority=spec.priority,
        size=_size(spec),
        phase=status.phase,
        reason=intern(brief_code(status)),
        troubled=_is_troubled(status),
        cluster=intern(status.cluster_name or ""),
        attempt=status.attempt,
        submitted_at=spec.submitted_at,
        submit_order=spec.submit_order,
        finished_at=status.result.finished_at if status.result else None,
        waiting_for_cluster_since=status.waiting_for_cluster_since,
        race_rows=tuple(_race_rows(workload)),
        idle_nodes=entries_of(status.idle_nodes),
        holds_in=intern(admission.global_queue) if admission else "",
        holds=_shared(usage_of(admission.pod_set_assignments)) if admission else (),
        ranks=_ranks(workload),
        in_line_from=status.requeue_at or 0.0,
        start_estimate=status.start_estimate,
        group=intern(workload.metadata.labels.get(GROUP_LABEL, "")),
        serving=status.serving,
    )


def outline_of(summary: Summary) -> Row:
    """What its columns tell. It has no size, no place in line, no races and no cost."""
    return Row(
        namespace=summary.namespace,
        name=summary.job,
        workload=summary.name,
        uid=summary.uid,
        kind=summary.kind,
        queue=summary.queue,
        priority=summary.priority,
        size=None,
        phase=Phase(summary.phase),
        reason=summary.reason,
        cluster=summary.cluster,
        attempt=summary.attempt,
        submitted_at=summary.submitted,
        submit_order=summary.order,
        group=summary.group,
    )


def _race_rows(workload: Workload) -> Iterator[RaceRow]:
    status = workload.status
    for step in steps_of(status.steps):
        if step.act is not StepType.RACE:
            continue
        outcome, reason, message = step.outcome, step.reason, ""
        if (lane := status.lane(step.cluster)) and lane.attempt == step.attempt:
            if step.end is None:
                outcome, reason = race_outcome(lane) or lane.state.lower(), lane.reason or ""
            if outcome == OUT_OF_STOCK:
                message = lane.message[:_LONGEST_MESSAGE]
        words = intern(outcome), intern(reason), intern(message)
        yield RaceRow(intern(step.cluster), step.attempt, step.start, step.end, *words)


def _ranks(workload: Workload) -> tuple[Rank, ...]:
    """The queue and the time may change while the row does not, so neither is decided here."""
    local_queue = workload.metadata.namespace, workload.spec.queue_name
    if not positions([workload], {local_queue: _ANY_LOCAL_QUEUE}, {}, math.inf):
        return ()
    ranks = [rank_of(workload, queue) for queue in _RULED_QUEUES]
    return tuple(ranks[ranks.index(rank)] for rank in ranks)


def _is_troubled(status: WorkloadStatus) -> bool:
    if status.phase is Phase.PENDING:
        return not (is_admissible(status) or status.reason in ORDINARY_WAITS)
    if status.phase in STARTED:
        return brief_code(status) not in _CALM
    return obstacle(status) is not None


def _size(spec: WorkloadSpec) -> Size:
    amounts: Counter[str] = Counter()
    for pods in spec.pod_sets:
        for resource, amount in pods.requests.items():
            amounts[resource.rpartition("/")[2]] += parse_quantity(amount) * pods.count
    gpus, cpus = (amounts[name] / parse_quantity("1") for name in ("gpu", "cpu"))
    return Size(gpus, cpus, sum(pods.count for pods in spec.pod_sets))


@lru_cache(maxsize=256)
def size_in_words(size: Size | None) -> str:
    """Such as `2 pods · 16 GPUs`."""
    if size is None:
        return ""
    parts = [(size.pods, "pod"), (size.gpus, "GPU") if size.gpus else (size.cpus, "CPU")]
    shown = ((count, unit) for count, unit in parts if count or unit == "pod")
    return " · ".join(f"{count:,.12g} {unit}{'' if count == 1 else 's'}" for count, unit in shown)


@lru_cache(maxsize=256)
def _shared(usage: Usage) -> Usage:
    """One object for the many rows that hold the same."""
    return usage
