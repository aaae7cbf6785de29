"""Reads what an explanation needs. Whatever the user may not read is left out of it."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import key_of
from dispatcher.api.explanation import Explanation
from dispatcher.api.history import ID_LENGTH, StoredWorkload
from dispatcher.api.queues import LocalQueue
from dispatcher.api.workload import Phase, Workload
from dispatcher.client.control.listing import one_job
from dispatcher.client.jobs import NamedJob, wait_for_history
from dispatcher.client.manager import Manager
from dispatcher.client.queues import read_line
from dispatcher.client.snapshot import Snapshot
from dispatcher.client.workload_list import UNDER_WAY, WorkloadList
from dispatcher.core.clusters.health import cluster_views
from dispatcher.core.explain.positions import Waiting
from dispatcher.core.explain.remedies import remedy_for
from dispatcher.core.explain.why import explain
from dispatcher.core.explain.why_queued import Surroundings, queue_standing, way_ahead
from dispatcher.core.scheduler.shortfall import WAITING_FOR_QUOTA


def explain_named(manager: Manager, namespace: str, name: str) -> Explanation:
    found = one_job(manager, namespace, name)
    if isinstance(found, StoredWorkload):
        return explain_stored(found.workload)
    return _explain_job(manager, found)


def _explain_job(manager: Manager, found: NamedJob) -> Explanation:
    if (workload := found.workload) is None:
        return _without_workload(found, _outage(manager))
    now, namespace = time.time(), workload.metadata.namespace
    with ThreadPoolExecutor(1) as pool:
        # The API server takes longer over a long line than over all the rest.
        pending = workload.status.phase is Phase.PENDING
        line = pool.submit(_read_line, manager, workload) if pending else None
        snapshot = Snapshot(manager.client, namespace)
        clusters = cluster_views(snapshot.clusters.values())
        explanation = explain(workload, clusters, now, _outage(manager))
        if waiting := wait_for_history(manager, workload):
            explanation.message = f"{explanation.message} {waiting}"
    if line:
        workloads, unread, sees_all = line.result()
        local_queues, sees_all_queues = manager.read_widest(LocalQueue, namespace)
        around = Surroundings(
            snapshot.queue_context(namespace, workload.spec.queue_name),
            workloads,
            sees_all and sees_all_queues,
            {local_queue.key: local_queue for local_queue in local_queues},
            snapshot.config.queues,
            unread,
        )
        explanation.queue = queue_standing(workload, around, now)
        if explanation.code == WAITING_FOR_QUOTA:
            classes = snapshot.config.workload_priorities
            explanation.remedy += way_ahead(workload, classes, around.context.local_queue)
    return explanation


def _outage(manager: Manager) -> str | None:
    with contextlib.suppress(ForbiddenError):
        return manager.service_problem()
    return None


def _read_line(manager: Manager, workload: Workload) -> tuple[list[Workload], list[Waiting], bool]:
    """With those that hold quota, and whether that covers every namespace."""
    listed = WorkloadList(manager.client, workload.metadata.namespace).widest()
    with contextlib.suppress(ForbiddenError):
        return *read_line(listed, [workload], UNDER_WAY), not listed.namespace
    return [], [], False


def explain_stored(workload: Workload) -> Explanation:
    """Its remedy gives the id, since the name may have passed to another job."""
    why = explain(workload, {}, time.time())
    why.remedy = why.remedy.replace(f"logs {why.name} ", f"logs {workload.uid[:ID_LENGTH]} ")
    return why


def _without_workload(found: NamedJob, outage: str | None) -> Explanation:
    namespace, name = key_of(found.job)
    phase, code = Phase.PENDING, "NoDispatcher" if outage else "NotQueuedYet"
    message = outage or "It has no Workload yet. Check that its label names a LocalQueue."
    if outcome := found.kind.read(found.job).outcome:
        phase = Phase.SUCCEEDED if outcome.succeeded else Phase.FAILED
        code = "Cancelled" if outcome.reason == "Cancelled" else phase.value
        message = outcome.message or f"It is over ({outcome.reason})."
    return Explanation(
        code=code,
        message=message,
        remedy=remedy_for(code, f"{name} -n {namespace}", None),
        namespace=namespace,
        name=name,
        kind=found.kind.resource.kind,
        phase=phase,
    )
