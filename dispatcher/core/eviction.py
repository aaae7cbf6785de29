"""Ending an attempt: stop what runs, then return the quota."""

from cluster_adapters.backoff import doubling
from cluster_adapters.duration import format_duration
from dispatcher.api.base import Cause
from dispatcher.api.workload import Lane, LaneState, Phase
from dispatcher.core.draft import Draft
from dispatcher.core.preempting import PREEMPTED, preempted
from workers.contract import Verb

MAX_FAILED_STARTS = 5

CANCELLED = Cause(reason="Cancelled", message="The job was cancelled.")
DEACTIVATED = Cause(
    reason="Deactivated", message="Held on request; `roadstead release` resumes it."
)

_STILL_IN_THE_RACE = (LaneState.REQUESTED, LaneState.PROVISIONING, LaneState.PROVISIONED)


def reason_to_stop(draft: Draft) -> Cause | None:
    """What ends an attempt whatever the clusters say."""
    workload, admission = draft.workload, draft.status.admission
    if workload.deleting:
        return CANCELLED
    if not workload.spec.active:
        return DEACTIVATED
    if draft.facts.unfit:
        return draft.facts.unfit
    # An elastic job can change its size only once it has started.
    too_early = workload.spec.elastic and workload.status.phase is Phase.RACING
    if admission and (
        admission.job_digest != workload.spec.job_digest
        or (too_early and admission.size != workload.spec.size)
    ):
        return Cause(reason="JobChanged", message="The job's pods changed, so it queues again.")
    if preemptor := draft.facts.preempted_by:
        return preempted(preemptor)
    return out_of_time(draft) or draft.facts.queue_stopped


def out_of_time(draft: Draft) -> Cause | None:
    spec, status = draft.workload.spec, draft.status
    if (allowed := spec.maximum_execution_time_seconds) is None:
        return None
    left = allowed - (status.accumulated_past_execution_time_seconds or 0)
    if left > 0 and (status.started_at is None or not draft.due(status.started_at + left)):
        return None
    return Cause(
        reason="MaximumExecutionTimeExceeded",
        message=f"It has run for its maximum execution time of {format_duration(allowed)}. "
        f"`roadstead release {spec.job_ref.name}` gives it that long again.",
    )


def evict(draft: Draft, cause: Cause, *, failed_start: bool = False, pause: bool = True) -> None:
    """With `pause` the job waits a while, then rejoins the queue at the back."""
    status, requeue = draft.status, draft.dispatch.requeue
    status.failed_starts += failed_start
    status.pods_ready_deadline, status.evicted_at = None, draft.now
    status.preempted_by = draft.facts.preempted_by if cause.reason == PREEMPTED else None
    if pause:
        wait = doubling(requeue.backoff_base, requeue.backoff_max, status.failed_starts)
        status.requeue_at = draft.now + wait
    for lane in status.clusters:
        if lane.order is not Verb.WATCH:
            leave(draft, lane, LaneState.WITHDRAWN)
    draft.move(Phase.EVICTING, cause)
    # Now, since the eviction may be over within this decision, and its cluster forgotten.
    draft.note_steps()
    status.last_eviction = Cause(reason=status.reason, message=status.message)


def leave(draft: Draft, lane: Lane, state: LaneState) -> None:
    """Withdraws from a cluster. A lane that says why it fell behind goes on saying so."""
    draft.withdraw(lane)
    lane.retry_at = lane.ask_at = None
    if lane.state in (*_STILL_IN_THE_RACE, LaneState.RETRYING, LaneState.WON):
        draft.show(lane, state)
