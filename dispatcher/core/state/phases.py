"""The one table of a Workload's phases."""

import math

from dispatcher.api.base import Cause, with_condition
from dispatcher.api.workload import Phase, Workload, WorkloadStatus

_ENDS = {Phase.SUCCEEDED, Phase.FAILED}

# Any phase may end, and a waiting job may be admitted again without a race: a cluster that was
# given up on can return with the job finished, or still running. A service races while it runs,
# for a successor, and runs on if that race fails.
TRANSITIONS: dict[Phase, set[Phase]] = {
    Phase.PENDING: {Phase.RACING, Phase.HELD, Phase.ADMITTED, *_ENDS},
    Phase.RACING: {Phase.ADMITTED, Phase.RUNNING, Phase.EVICTING, *_ENDS},
    Phase.ADMITTED: {Phase.RUNNING, Phase.RACING, Phase.EVICTING, *_ENDS},
    Phase.RUNNING: {Phase.RACING, Phase.EVICTING, *_ENDS},
    Phase.EVICTING: {Phase.PENDING, Phase.HELD, *_ENDS},
    Phase.HELD: {Phase.PENDING, *_ENDS},
    Phase.SUCCEEDED: set(),
    Phase.FAILED: set(),
}

STARTED = frozenset({Phase.ADMITTED, Phase.RUNNING})

# For `kubectl wait`.
_CONDITIONS = {
    "QuotaReserved": {Phase.RACING, Phase.EVICTING, *STARTED},
    "Admitted": STARTED,
    "Finished": _ENDS,
}


class IllegalTransitionError(Exception):
    """A bug: the table does not allow this move."""


def move(status: WorkloadStatus, phase: Phase, cause: Cause, now: float) -> None:
    if phase not in TRANSITIONS[status.phase]:
        raise IllegalTransitionError(f"{status.phase} to {phase}")
    status.preemption = None
    if phase is Phase.ADMITTED:
        status.started_at, status.flavors_out_of_stock = status.started_at or now, None
    elif phase not in STARTED and not status.predecessor:
        end_run(status, now)
    status.phase, status.reason, status.message = phase, cause.reason, cause.message
    shown = {condition.type: condition.status == "True" for condition in status.conditions}
    for kind, phases in _CONDITIONS.items():
        holds = phase in phases or (kind == "Admitted" and status.predecessor is not None)
        # A job that ran to its end stays Admitted, so that a slow waiter still sees it.
        kept = kind == "Admitted" and phase in _ENDS
        if holds != shown.get(kind, False) and not kept:
            why = Cause(reason=cause.reason)
            status.conditions = with_condition(status.conditions, kind, holds, why, now)


def end_run(status: WorkloadStatus, now: float) -> None:
    if status.started_at is not None:
        before = status.accumulated_past_execution_time_seconds or 0
        ran_for = max(math.ceil(now - status.started_at), 0)
        status.accumulated_past_execution_time_seconds = before + ran_for
        status.started_at = status.growth = status.move = None


def hosts(status: WorkloadStatus) -> list[str]:
    """The clusters where it holds quota for pods. A service that moves has two."""
    others = [lane.name for lane in status.clusters if lane.predecessor]
    return [status.cluster_name, *others] if status.cluster_name and not status.result else others


def waits_in_queue(workload: Workload, now: float) -> bool:
    status = workload.status
    wanted = workload.spec.active and not workload.deleting
    return wanted and status.phase is Phase.PENDING and now >= (status.requeue_at or 0)
