"""The autoscaler refuses every request in the same words. Its pools' states tell why."""

import re
from collections.abc import Iterable, Sequence

from cluster_adapters.autoscaler_status import POOL_LABELS, Pool
from dispatcher.api.base import Cause
from dispatcher.api.cluster import PoolStatus
from dispatcher.api.workload import Lane, WorkloadSpec, WorkloadStatus

UNEXPLAINED = "NoCapacity"
AT_MAXIMUM = "PoolAtMaximum"

# Azure names the error in the text. Its quota errors have the general code OperationNotAllowed.
_CLOUD_ERRORS = {
    "CloudQuotaExceeded": re.compile("quota", re.IGNORECASE),
    "OutOfStock": re.compile(
        "AllocationFailed|AllocationRequest|SkuNotAvailable|OutOfResource|OUT_OF_RESOURCES"
        "|(in|not have )sufficient.?(instance)?.?capacity",
        re.IGNORECASE,
    ),
}
_OTHER_CLOUD_ERROR = "ScaleUpFailed"


def pool_statuses(pools: Iterable[Pool], before: Sequence[PoolStatus]) -> list[PoolStatus]:
    """Without what changes at every resize or retry, since each change is a write."""
    known = {(pool.name, pool.obstacle.reason): pool.obstacle for pool in before if pool.obstacle}

    def obstacle(pool: Pool) -> Cause | None:
        cause = _obstacle(pool)
        return cause if not (cause and pool.error) else known.get((pool.name, cause.reason), cause)

    return [PoolStatus(name=p.name, max_size=p.max_size, obstacle=obstacle(p)) for p in pools]


def _obstacle(pool: Pool) -> Cause | None:
    if pool.error is not None:
        reasons = (reason for reason, words in _CLOUD_ERRORS.items() if words.search(pool.error))
        return Cause(
            reason=next(reasons, _OTHER_CLOUD_ERROR), message=f"pool {pool.name}: {pool.error}"
        )
    if pool.size >= pool.max_size:
        message = f"pool {pool.name} is at its maximum size, {pool.max_size}"
        return Cause(reason=AT_MAXIMUM, message=message)
    return None


def pools_named(spec: WorkloadSpec, status: WorkloadStatus) -> set[str]:
    """By the pods that room is asked for."""
    managed = status.dispatch.provisioning.managed_resources if status.dispatch else None
    asked = {
        pods.name: pods
        for pods in spec.pod_sets
        if not (managed and pods.requests.keys().isdisjoint(managed))
    }
    assigned = status.admission.pod_set_assignments if status.admission else ()
    selectors = [
        *(pods.placement.get("nodeSelector") or {} for pods in asked.values()),
        *(each.node_labels for each in assigned if each.name in asked),
    ]
    return {selector[label] for selector in selectors for label in POOL_LABELS if label in selector}


def diagnose(lane: Lane, pools: Sequence[PoolStatus], named: set[str], said: str) -> Cause:
    """A job that names no pool may use any, so all must agree."""
    obstacles = [pool.obstacle for pool in pools if pool.name in named or not named]
    found = [obstacle for obstacle in obstacles if obstacle]
    agreed = len(found) == len(obstacles) and len({cause.reason for cause in found}) == 1
    errors = [cause for cause in found if cause.reason != AT_MAXIMUM]
    if agreed or (named and errors):
        return (errors or found)[0]
    if lane.reason in (*_CLOUD_ERRORS, _OTHER_CLOUD_ERROR):
        # A pool leaves its backoff for each new try, and that is no news.
        return Cause(reason=lane.reason, message=lane.message)
    return found[0] if named and found else Cause(reason=UNEXPLAINED, message=said)
