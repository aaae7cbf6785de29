"""Tables and JSON of the manager's queues and clusters."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import Obj, key_of, labels_of
from cluster_adapters.preflight import Check
from dispatcher.admin import clusters, labels
from dispatcher.api.cluster import AksCluster, WorkerCluster
from dispatcher.api.queues import Cohort, GlobalQueue, LocalQueue, ResourceUsage
from dispatcher.api.time_range import utc
from dispatcher.cli.options import Format
from dispatcher.cli.render.budgets import print_budgets
from dispatcher.cli.render.output import (
    age,
    note,
    plain,
    print_json,
    print_list,
    print_records,
    print_table,
    say,
    state,
)
from dispatcher.cli.render.recent_usage import print_recent_usage, usage_as_json
from dispatcher.client.manager import Manager
from dispatcher.client.queues import free_quota
from dispatcher.client.workload_list import UNDER_WAY, WorkloadList
from dispatcher.core.clusters.health import HealthState
from dispatcher.core.clusters.provider_fit import misfit
from dispatcher.core.jobs.selectors import unmet
from dispatcher.core.scheduler.recent_usage.standings import standings
from dispatcher.core.state.phases import hosts


def print_queues(manager: Manager, name: str | None, namespace: str, output: Format) -> None:
    manager.require_installed()
    local_queues = manager.client.list(LocalQueue.resource, namespace)
    try:
        queues, cohorts = manager.client.list(GlobalQueue.resource), _read_cohorts(manager)
    except ForbiddenError:
        note("You may not list GlobalQueues, so quota is left out.", "yellow")
        queues, cohorts = [], []
    free = free_quota(list(map(GlobalQueue.model_validate, queues)), cohorts)
    if name:
        local_queues = [q for q in local_queues if name in (key_of(q)[1], _target(q))]
    if name or namespace:
        wanted = {name, *map(_target, local_queues)}
        queues = [queue for queue in queues if queue["metadata"]["name"] in wanted]
    if name and not (queues or local_queues):
        raise ExplainedError(f"There is no queue {name}. See `roadstead get queues`.")
    parsed = [GlobalQueue.model_validate(queue) for queue in queues]
    feeding = [LocalQueue.model_validate(queue) for queue in local_queues]
    usage = standings(feeding, {queue.name: queue for queue in parsed}, time.time())
    if output is Format.JSON:
        local_queues = [q | usage_as_json(usage.get(key_of(q))) for q in local_queues]
        print_list([*(q | {"free": free[q["metadata"]["name"]]} for q in queues), *local_queues])
        return
    if not (queues or local_queues):
        note("No queues. Create some with `roadstead apply -f FILE`, as in examples/queue.yaml.")
        return
    headers = ("GLOBAL QUEUE", "PENDING", "ADMITTED", "FLAVOR", "RESOURCE", "USED", "QUOTA")
    rows = (row for queue in parsed for row in _quota_rows(queue, free[queue.name]))
    if queues:
        print_table((*headers, "BORROWED", "FREE", "COHORT"), rows)
        say("")
    targets = ((*key_of(queue), _target(queue)) for queue in local_queues)
    print_table(("NAMESPACE", "LOCAL QUEUE", "GLOBAL QUEUE"), targets)
    print_recent_usage(usage)
    both: list[GlobalQueue | LocalQueue] = [*parsed, *feeding]
    print_budgets(both)
    conditions = [c for queue in both for c in queue.status.conditions]
    if not (name or namespace):
        conditions += [c for cohort in cohorts for c in cohort.status.conditions]
    for message in dict.fromkeys(c.message for c in conditions if c.message):
        note(message, "yellow")


def print_clusters(manager: Manager, name: str | None, output: Format, selector: str = "") -> None:
    manager.require_installed()
    registered = manager.client.list(WorkerCluster.resource)
    objects = [obj for obj in registered if not unmet(selector, labels_of(obj))]
    if name:
        clusters.find(manager, name)
        objects = [obj for obj in objects if obj["metadata"]["name"] == name]
    if output is Format.JSON:
        print_list(objects)
        return
    if not objects:
        advice = "No clusters. `roadstead cluster add --help` shows how to register one."
        note("No cluster's labels match." if registered else advice)
        return
    under_way = WorkloadList(manager.client).at_least(UNDER_WAY)
    jobs = Counter(host for each in under_way for host in hosts(each.status))
    fleet = [WorkerCluster.model_validate(obj) for obj in objects]
    hidden = [] if any(cluster.spec.aks for cluster in fleet) else ["REGION"]
    hidden += [] if any(cluster.spec.agent for cluster in fleet) else ["WORKER"]
    hidden += [] if any(cluster.metadata.labels for cluster in fleet) else ["LABELS"]
    hidden += [] if any(cluster.spec.drain_at for cluster in fleet) else ["DRAIN AT"]
    print_records([_cluster_row(cluster, jobs) for cluster in fleet], hidden)
    for each in fleet:
        if found := misfit(each.name, each.spec.provider.name, each.status.detected_provider):
            note(f"{each.name}: {found.message}. {found.remedy}", "yellow")
    if name and (aks := fleet[0].spec.aks):
        print_aks(aks)
    if problem := manager.service_problem():
        note(f"This may be out of date. {problem}", "yellow")


def print_aks(aks: AksCluster) -> None:
    rows = []
    for pool in aks.pools:
        nodes = f"{pool.min_nodes} to {pool.max_nodes}" if pool.autoscaled else pool.max_nodes
        priority = "Spot" if pool.spot else "Regular"
        rows.append((pool.name, aks.region, pool.vm_size, nodes, priority))
    say("")
    print_table(("POOL", "REGION", "VM SIZE", "NODES", "PRIORITY"), rows)


def print_checks(results: Mapping[str, list[Check]], output: Format) -> None:
    if output is Format.JSON:
        items = [
            {"cluster": name, "ok": all(c.ok for c in checks), "checks": list(map(asdict, checks))}
            for name, checks in results.items()
        ]
        print_json({"ok": all(item["ok"] for item in items), "items": items})
        return
    print_table(
        ("CLUSTER", "CHECK", "RESULT", "DETAIL"),
        (
            (name, check.name, state("ok" if check.ok else "Failed"), check.detail)
            for name, checks in results.items()
            for check in checks
        ),
    )


def _read_cohorts(manager: Manager) -> list[Cohort]:
    try:
        return manager.read_all(Cohort)
    except ForbiddenError:
        note("You may not list Cohorts, so free quota leaves out their pools and limits.", "yellow")
        return []


def _quota_rows(queue: GlobalQueue, free: Mapping[str, Obj]) -> list[tuple[object, ...]]:
    status, rows = queue.status, list[tuple[object, ...]]()
    shown = {(f.name, r.name): r for f in status.flavors_reservation for r in f.resources}
    head: tuple[object, ...] = (queue.name, status.pending_workloads, status.reserving_workloads)
    for flavor in (flavor for group in queue.spec.resource_groups for flavor in group.flavors):
        for quota in flavor.resources:
            used = shown.get((flavor.name, quota.name)) or ResourceUsage(name=quota.name, total="0")
            amounts = used.total, quota.nominal_quota, used.borrowed, free[flavor.name][quota.name]
            first, cohort = (("", "", ""), "") if rows else (head, queue.spec.cohort_name)
            rows.append((*first, flavor.name, quota.name, *amounts, cohort))
    return rows or [head]


def _cluster_row(cluster: WorkerCluster, jobs: Counter[str]) -> Obj:
    spec, health = cluster.spec, HealthState.recorded(cluster.status, 0)
    modes = {
        "Removing": cluster.deleting,
        "Fenced": spec.fenced,
        "Draining": spec.draining and jobs[cluster.name] > 0,
        "Drained": spec.draining,
        "Cordoned": spec.cordoned,
    }
    down_for = f"For {age(health.down_for)}: " if health.down_for else ""
    return {
        "NAME": cluster.name,
        "WORKER": "Agent" if spec.agent else "Push",
        "HEALTH": plain(health.cause.reason, "green" if health.ready else "red"),
        "SCHEDULING": state(next((mode for mode, holds in modes.items() if holds), "Open")),
        "DRAIN AT": spec.drain_at and f"{utc(spec.drain_at)} UTC",
        "JOBS": jobs[cluster.name],
        "RACES BY": spec.provider.name,
        "VERSION": cluster.status.version,
        "AGE": age(time.time() - (cluster.metadata.creation_timestamp or 0)),
        "REGION": spec.aks and spec.aks.region,
        "LABELS": labels.in_words(cluster.metadata.labels),
        "MESSAGE": down_for + health.cause.message,
    }


def _target(local_queue: Obj) -> str:
    return LocalQueue.model_validate(local_queue).spec.target
