"""What lost races have cost."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.objects import Obj, format_time
from dispatcher.api.usage import COST_PATH, CostQuery, CostReport, IdleTotal
from dispatcher.api.workload import Workload
from dispatcher.client.dispatcher_client import NoEndpointError
from dispatcher.client.history import ask, checked
from dispatcher.client.manager import Manager
from dispatcher.core.history.cost.bill import Bill, Total
from dispatcher.core.history.cost.entries import Move, entries_of


class JobName(NamedTuple):
    namespace: str
    name: str


K = TypeVar("K", str, JobName)


@dataclass
class Cost:
    """The idle nodes that jobs have left: in total, and in lists with the dearest first."""

    since: float
    queues: list[tuple[str, Total]]
    clusters: list[tuple[str, Total]]
    jobs: list[tuple[JobName, Total]]
    more_jobs: int = 0
    """How many cheaper ones `jobs` leaves out."""
    without_history: str = ""
    """Why only the jobs that are still on the manager were counted, if so."""

    @property
    def total(self) -> Total:
        return Total.of([total for _, total in self.queues])

    def to_json(self) -> Obj:
        return {
            "since": format_time(self.since),
            "estimate": self.total.to_json(),
            "queues": [{"name": name} | total.to_json() for name, total in self.queues],
            "clusters": [{"name": name} | total.to_json() for name, total in self.clusters],
            "jobs": [job._asdict() | total.to_json() for job, total in self.jobs],
            "moreJobs": self.more_jobs,
            "includesDeletedJobs": not self.without_history,
        }


def cost_since(manager: Manager, namespace: str, since: float) -> Cost:
    """A user with no token, or no way to the dispatcher, still gets what the manager holds."""
    try:
        return _stored(manager, checked(CostQuery, namespace=namespace, since=since))
    except NoEndpointError as error:
        cost = _from_workloads(manager, manager.read_all(Workload, namespace), namespace, since)
        cost.without_history = str(error)
        return cost


def cost_of(manager: Manager, workload: Workload) -> Cost:
    """The Workload has its own charges. The history adds the credit from jobs that have gone."""
    namespace = workload.metadata.namespace
    cost, stored = _from_workloads(manager, [workload], "", 0.0), None
    if cost.jobs:
        with contextlib.suppress(ExplainedError):
            stored = _stored(manager, CostQuery(namespace=namespace, id=workload.uid))
        # The history may be a moment behind.
        is_current = stored and stored.total.charged > cost.total.charged - 0.001
        cost = (
            stored if stored and is_current else _from_workloads(manager, [workload], namespace, 0)
        )
    cost.since = workload.spec.submitted_at
    return cost


def _stored(manager: Manager, query: CostQuery) -> Cost:
    def total(each: IdleTotal) -> Total:
        return Total(each.charged, each.reused, each.unpriced, each.costs)

    report = ask(manager, COST_PATH, query, CostReport)
    return Cost(
        query.since,
        _dearest_first((each.name, total(each)) for each in report.queues),
        _dearest_first((each.name, total(each)) for each in report.clusters),
        _dearest_first((JobName(j.namespace or "", j.name), total(j)) for j in report.jobs),
        report.more_jobs,
    )


def _from_workloads(manager: Manager, billed: list[Workload], namespace: str, since: float) -> Cost:
    """`billed` are of that namespace. Any job that the user may list can earn them a credit."""
    known = by_uid = {workload.uid: workload for workload in billed}
    entries = (entry for workload in billed for entry in entries_of(workload.status.idle_nodes))
    if namespace and any(entry.move is Move.LEFT for entry in entries):
        known = {w.uid: w for w in manager.read_widest(Workload, namespace)[0]} | by_uid
    records = ((uid, entries_of(w.status.idle_nodes)) for uid, w in known.items())
    bill = Bill(records, since, only=set(by_uid))
    names = {uid: JobName(w.metadata.namespace, w.spec.job_ref.name) for uid, w in by_uid.items()}
    return Cost(
        since,
        _dearest_first(bill.by_queue.items()),
        _dearest_first(bill.by_cluster.items()),
        _dearest_first((names[uid], total) for uid, total in bill.by_job.items()),
    )


def _dearest_first(totals: Iterable[tuple[K, Total]]) -> list[tuple[K, Total]]:
    return sorted(totals, key=lambda item: (-item[1].idle, item[0]))
