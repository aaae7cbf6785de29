"""Finds the jobs whose reconcile can wait, after a change of leader or of the quotas."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cluster_adapters.kube.objects import Key
from dispatcher.api.workload import Phase, Workload
from dispatcher.cache.caches import Caches
from dispatcher.cache.job_cache import CachedJob
from dispatcher.cache.workload_cache import CachedWorkload
from dispatcher.controllers.admissions import Admissions, Queued
from dispatcher.controllers.groups import Groups
from dispatcher.core.jobs import intake
from dispatcher.core.scheduler.quota.requests import QuotaRequest
from dispatcher.core.scheduler.reservations import request_like
from dispatcher.core.state.phases import waits_in_queue


class Settled(NamedTuple):
    keys: set[Key]
    queued: Queued
    """The requests of those that wait for quota, in the order of their ranks."""


def settled(
    recorded: Sequence[CachedWorkload],
    jobs: Mapping[Key, CachedJob],
    caches: Caches,
    admissions: Admissions,
    groups: Groups,
    now: float,
) -> Settled:
    """Those that would ask for no quota, or for just what their Workloads record."""

    def judge(workload: Workload, cached: CachedJob, *, backlog: bool) -> QuotaRequest | bool:
        waits, spec = waits_in_queue(workload, now), workload.spec
        if not (waits or backlog):
            return False
        job = cached.read()
        if not intake.is_unedited(job) or caches.queue_name(job) != spec.queue_name:
            return False
        if not waits:
            return workload.status.phase is Phase.HELD and not spec.active
        defaults = caches.defaults(workload.key[0], spec.queue_name)
        as_recorded = intake.is_queued_as_recorded(workload, cached.kind, job, defaults)
        request = admissions.request_for(workload, now)
        if isinstance(request, QuotaRequest):
            return as_recorded and not workload.status.preemption and request
        return as_recorded or backlog

    keys, queued = set(), []
    verdicts: dict[tuple[int, str], QuotaRequest | bool] = {}
    for each in recorded:
        if (job := jobs.get(each.key)) and not each.like.closed:
            alike = id(each.like), job.likeness
            if (verdict := verdicts.get(alike)) is None:
                verdict = verdicts[alike] = judge(each.like, job, backlog=each.in_backlog)
        else:
            verdict = each.like.closed
        if job and job.in_group and each.in_backlog and groups.awaits_turn(each.key):
            verdict = True
        if verdict:
            keys.add(each.key)
        if isinstance(verdict, QuotaRequest):
            rank = each.rank(caches.config.tree.queue(verdict.queue).settings)
            queued.append((each.key, request_like(verdict, rank, each.job_name)))
    return Settled(keys, sorted(queued, key=lambda each: each[1].rank))


def unaffected(caches: Caches, admissions: Admissions, now: float) -> set[Key]:
    """The backlog's jobs that would ask for just what they have asked for, under new quotas."""

    def terms(request: QuotaRequest) -> object:
        length = request.length
        return request.queue, request.shape, request.local_queue, length.limit, length.race

    keys = set()
    for alike in caches.workloads.alike():
        new = admissions.request_for(alike[0].like, now) if alike[0].in_backlog else None
        if isinstance(new, QuotaRequest):
            held = ((each.key, admissions.submitted(each.uid)) for each in alike)
            keys |= {key for key, old in held if old and terms(old) == terms(new)}
    return keys
