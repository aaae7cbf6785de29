"""Decides a Workload's next status from its recorded status and a `DecisionInput`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from cluster_adapters.kube.objects import format_time
from dispatcher.api.base import Cause
from dispatcher.api.workload import Lane, LaneState, Phase, Workload, WorkloadStatus
from dispatcher.core.history import usage_recording
from dispatcher.core.jobs.dependencies import NEVER_STARTS
from dispatcher.core.jobs.run_time import OUT_OF_TIME
from dispatcher.core.state.decision_input import DecisionInput, Grant
from dispatcher.core.workload import claims, disruptions, failover, progress, race, results, running
from dispatcher.core.workload.companions import unaccepted_change
from dispatcher.core.workload.eviction import DEACTIVATED, out_of_time, reason_to_deactivate
from dispatcher.core.workload.orders import retained_until
from dispatcher.core.workload.preempting import after_preemption, record_preemption
from dispatcher.core.workload.racing.turns import put_off_recording
from dispatcher.core.workload.serving import moves
from dispatcher.core.workload.serving.companions import follow_companions
from dispatcher.core.workload.serving.status import record_serving
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import ObservedState, Verb

# That a losing cluster is clean is rarely worth a write of its own.
_CLEAN_WRITE_DELAY = 30.0


@dataclass(frozen=True)
class Decision:
    status: WorkloadStatus
    max_write_delay: float
    """How long the status may stay unwritten; infinite when nothing worth a write has changed."""
    wake_at: float
    deactivate: bool
    close: bool
    """The job is over and every cluster is clean, so the finalizer may go."""


def decide(workload: Workload, inputs: DecisionInput) -> Decision:
    builder = StatusBuilder(workload, inputs)
    for lane in builder.status.clusters:
        if results.wants_result(builder.status, lane):
            disruptions.record_disruptions(builder, lane)
            progress.record_progress(builder, lane)
    claims.note_late_start(builder)
    results.record_reported_result(builder)
    failover.note_end_of_wait(builder)
    moves.follow_other_copies(builder)
    for lane in builder.status.clusters:
        _note_if_clean(builder, lane)
    seen: set[Phase] = set()
    while builder.status.phase not in seen and builder.status.result is None:
        seen.add(builder.status.phase)
        _STEPS[builder.status.phase](builder)
    follow_companions(builder)
    record_serving(builder)
    put_off_recording(builder)

    clean = all(lane.order is None for lane in builder.status.clusters)
    close = workload.status.result is not None and clean and inputs.job_shows_result
    repriced = inputs.traced and usage_recording.is_outdated(workload, inputs)
    if repriced:
        builder.write_within(0)
    changed = builder.max_write_delay < math.inf and builder.status != workload.status
    if inputs.traced and (close or repriced or changed):
        builder.note_steps()
        usage_recording.bring_up_to_date(workload, builder.status, inputs)
    max_write_delay = math.inf if builder.status == workload.status else builder.max_write_delay
    return Decision(builder.status, max_write_delay, builder.wake_at, builder.deactivate, close)


def _note_if_clean(builder: StatusBuilder, lane: Lane) -> None:
    if lane.order is None:
        return
    status, cluster = builder.status, builder.cluster(lane)
    within = 0.0 if cluster is None or cluster.removing else _CLEAN_WRITE_DELAY
    if status.result and lane.order is not Verb.WITHDRAW:
        _note_if_retained_copy_is_gone(builder, lane)
    elif lane.order is Verb.WITHDRAW and builder.finding(lane) is ObservedState.CLEAN:
        failover.note_overlap_ended(builder, lane)
        builder.clear(lane, within)
    holds_quota = lane is builder.winner and status.result is None
    # Waiting for a lost cluster would keep a deleted job's namespace for days.
    abandoned = cluster is None or (builder.workload.deleting and failover.is_lost(builder, lane))
    if lane.order and abandoned and not holds_quota:
        builder.clear(lane, within)


def _note_if_retained_copy_is_gone(builder: StatusBuilder, lane: Lane) -> None:
    builder.due(retained_until(builder.status))
    received = builder.inputs.received.get(lane.name)
    clean = received and received.report.finding is ObservedState.CLEAN
    if received and clean and received.report.revision == lane.revision + 1:
        lane.revision += 1
        builder.clear(lane, _CLEAN_WRITE_DELAY)


def _wait(builder: StatusBuilder) -> None:
    status, verdict = builder.status, builder.inputs.verdict
    record_preemption(builder, builder.inputs.preemption if verdict else None)
    if builder.workload.deleting:
        results.record_cancellation(builder)
    elif cause := _reason_to_hold(builder):
        _hold(builder, cause)
    elif failover.take_back_returned_copy(builder):
        return
    elif status.requeue_at and status.last_eviction and not builder.due(status.requeue_at):
        last = status.last_eviction
        message = f"{last.message} It rejoins the queue at {format_time(status.requeue_at)}."
        builder.explain(Cause(reason=last.reason, message=message))
    elif isinstance(verdict, Grant):
        race.begin(builder, failover.with_own_lease(verdict, builder.workload.spec))
    elif verdict and verdict.reason in NEVER_STARTS:
        results.record_failure(builder, verdict)
    elif verdict and verdict.reason == OUT_OF_TIME:
        # The hold, and the release from it, go by the limits on record.
        status.run_time, builder.deactivate = builder.inputs.run_time, True
        builder.explain(verdict)
        builder.write_within(0)
    elif verdict:
        builder.explain(after_preemption(verdict, status.preempted_by))
        builder.wake_before_drains(builder.inputs.run_time)


def _run(builder: StatusBuilder) -> None:
    if not moves.has_just_fallen_back(builder):
        running.follow_copy(builder)
    if not moves.has_just_fallen_back(builder):
        moves.leave_draining_cluster(builder)


def _finish_evicting(builder: StatusBuilder) -> None:
    status, lane = builder.status, builder.winner
    cause = status.last_eviction or Cause(reason="Evicted")
    if lane and not _stopped(lane):
        waiting = failover.give_up_if_lost(builder, lane)
        if not _stopped(lane):
            detail = waiting.message if waiting else f"Waiting for its pods on {lane.name} to stop."
            builder.explain(Cause(reason=cause.reason, message=f"{cause.message} {detail}"))
            return
    if other := next((each for each in status.clusters if each.predecessor), None):
        message = f"{cause.message} Waiting for its pods on {other.name} to stop."
        builder.explain(Cause(reason=cause.reason, message=message))
    elif builder.workload.deleting:
        results.record_cancellation(builder)
    elif builder.workload.spec.active and reason_to_deactivate(builder):
        # Recorded first, so that the reason survives a crash between the two writes.
        builder.deactivate = builder.workload.status.phase is Phase.EVICTING
    else:
        status.admission = status.cluster_name = None
        if hold := _reason_to_hold(builder):
            _hold(builder, hold)
        else:
            builder.move(Phase.PENDING, cause)


def _stopped(lane: Lane) -> bool:
    return lane.order is None or lane.state is LaneState.STRANDED


def _stay_held(builder: StatusBuilder) -> None:
    if builder.workload.deleting:
        results.record_cancellation(builder)
    elif cause := _reason_to_hold(builder):
        builder.explain(cause)
    else:
        if out_of_time(builder):
            builder.status.accumulated_past_execution_time_seconds = None
        if unaccepted_change(builder.status):
            builder.status.last_eviction = None
        builder.status.failed_starts, builder.status.requeue_at = 0, None
        builder.status.pods_evicted = builder.status.unplaced = None
        builder.move(Phase.PENDING, Cause(reason="Released"))


def _reason_to_hold(builder: StatusBuilder) -> Cause | None:
    if builder.inputs.invalidity or builder.workload.spec.active:
        return builder.inputs.invalidity
    return reason_to_deactivate(builder) or DEACTIVATED


def _hold(builder: StatusBuilder, cause: Cause) -> None:
    for lane in builder.status.clusters:
        builder.withdraw(lane)
    builder.move(Phase.HELD, cause)


_STEPS: dict[Phase, Callable[[StatusBuilder], None]] = {
    Phase.PENDING: _wait,
    Phase.RACING: race.race,
    Phase.ADMITTED: _run,
    Phase.RUNNING: _run,
    Phase.EVICTING: _finish_evicting,
    Phase.HELD: _stay_held,
}
