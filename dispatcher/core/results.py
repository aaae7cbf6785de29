"""Recording how a job ended."""

from dispatcher.api.base import Cause
from dispatcher.api.workload import Lane, LaneState, Phase, Result, WorkloadStatus
from dispatcher.core.draft import Draft
from dispatcher.core.eviction import CANCELLED, leave
from workers.contract import Verb


def wants_result(status: WorkloadStatus, lane: Lane) -> bool:
    """A committed copy's result counts until there is one, or a successor has been started."""
    return bool(lane.copy_uid) and not status.result and status.cluster_name in (None, lane.name)


def record_reported_result(draft: Draft) -> None:
    for lane in draft.status.clusters:
        heard = draft.heard(lane)
        copy = heard.report.copy_state if heard else None
        if not copy or not copy.outcome or copy.uid != lane.copy_uid:
            continue
        if wants_result(draft.status, lane):
            outcome = copy.outcome
            result = Result(
                succeeded=outcome.succeeded, finished_at=draft.now, job_status=copy.status
            )
            _finish(draft, result, Cause(reason=outcome.reason, message=outcome.message), lane)
        elif lane.order is Verb.WITHDRAW:
            # The order was built while the result was still wanted; its next revision is not.
            draft.order(lane, Verb.WITHDRAW)


def record_cancellation(draft: Draft) -> None:
    _finish(draft, Result(succeeded=False, finished_at=draft.now), CANCELLED, None)


def _finish(draft: Draft, result: Result, cause: Cause, ran_on: Lane | None) -> None:
    status = draft.status
    status.result = result
    status.admission = status.pods_ready_deadline = status.requeue_at = None
    status.cluster_name = ran_on.name if ran_on else None
    for lane in status.clusters:
        if lane is not ran_on:
            leave(draft, lane, LaneState.WITHDRAWN)
    if ran_on:
        status.attempt = ran_on.attempt
        ran_on.written_off = ran_on.may_be_running = None
        draft.show(ran_on, LaneState.WON)
        if ran_on.order is not Verb.START:
            # For a finished copy this only means: keep it, and let its requests go.
            draft.order(ran_on, Verb.START)
    draft.move(Phase.SUCCEEDED if result.succeeded else Phase.FAILED, cause)
