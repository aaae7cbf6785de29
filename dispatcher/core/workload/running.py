"""From the commit to the end: follow the one copy that may run."""

from cluster_adapters.duration import format_duration
from cluster_adapters.pods.pod_trouble import CONTAINER_FAILED, DISRUPTIONS
from dispatcher.api.base import Cause
from dispatcher.api.dispatch import MAX_CLUSTERS
from dispatcher.api.workload import Lane, LaneState, Phase
from dispatcher.core.state.decision_input import ReceivedReport
from dispatcher.core.workload import claims, disruptions, failover, resizing, stuck_pods
from dispatcher.core.workload.eviction import COPY_LOST, evict, reason_to_stop
from dispatcher.core.workload.serving import moves, readiness, updates
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import ObservedState

# Pods come and go all the time; only a lasting gap is worth a write.
_UNREADY_WRITE_DELAY = 30.0
_TROUBLE_WRITE_DELAY = 5.0


def follow_copy(builder: StatusBuilder) -> None:
    lane = builder.winner
    assert lane is not None
    claims.record_claims(builder, lane)
    if cause := reason_to_stop(builder):
        evict(builder, cause, pause=False)
        return
    waiting = failover.give_up_if_lost(builder, lane)
    cluster = builder.cluster(lane)
    if cluster is None or not builder.runs_on(lane):
        return
    updates.drop_outdated_growth(builder, lane)
    if cluster.draining and not moves.keeps_serving(builder, lane):
        message = f"Cluster {lane.name} is being {'removed' if cluster.removing else 'drained'}."
        evict(builder, Cause(reason="ClusterDrained", message=message), pause=False)
    elif waiting:
        builder.explain(waiting)
    elif received := builder.received(lane):
        _follow_report(builder, lane, received)


def _follow_report(builder: StatusBuilder, lane: Lane, received: ReceivedReport) -> None:
    if lane.served and received.report.copy_state:
        _note_running(builder, lane)
    starting = builder.status.phase is Phase.ADMITTED
    match received.report.finding:
        case ObservedState.COPY_LOST:
            message = f"The job's copy has vanished from {lane.name}."
            told = Cause(reason=received.report.reason, message=received.report.message)
            if disruption := told if told.reason in DISRUPTIONS else disruptions.outstanding(lane):
                evict(builder, disruption, pause=False)
            else:
                evict(builder, Cause(reason=COPY_LOST, message=message), failed_start=starting)
        case ObservedState.LEASE_EXPIRED:
            message = f"The job's lease ran out on {lane.name} before it could be renewed."
            evict(builder, Cause(reason="LeaseExpired", message=message), pause=False)
        case ObservedState.PODS_READY:
            _pods_are_ready(builder, lane)
        case ObservedState.PODS_NOT_READY if builder.workload.spec.serving and not starting:
            if cause := readiness.await_replicas(builder, lane, received):
                _give_up(builder, lane, cause, failed_start=False, pause=True)
        case ObservedState.PODS_NOT_READY if not resizing.awaits_new_pods(builder):
            _await_pods(builder, lane, received)
        case ObservedState.BLOCKED if starting:
            _await_pods(builder, lane, received)
    if builder.runs_on(lane) and builder.workload.spec.serving:
        _follow_service(builder, lane, received)
    elif builder.runs_on(lane):
        resizing.follow_size(builder, lane, received)
        if builder.status.pods_ready_deadline is None and received.report.copy_state:
            builder.explain(
                _failure_cause(lane, received)
                or resizing.growth_cause(builder, lane)
                or _running_on(lane)
            )
        failover.keep_lease(builder, lane)


def _follow_service(builder: StatusBuilder, lane: Lane, received: ReceivedReport) -> None:
    updates.follow_update(builder, lane, received)
    status, cluster = builder.status, builder.cluster(lane)
    # A start and a move explain themselves.
    starting = status.phase is Phase.ADMITTED
    if starting or received.report.copy_state is None or (cluster and cluster.draining):
        return
    unready = received.report.finding is ObservedState.PODS_NOT_READY
    # New pods are unready for a while as a matter of course.
    troubled = unready and (lane.reason or status.pods_ready_deadline)
    cause = updates.obstacle(builder, lane, received)
    cause = cause or (None if troubled else updates.progress(builder, lane))
    if cause or not unready:
        builder.explain(cause or _running_on(lane))
    else:
        builder.explain(readiness.unready(lane), readiness.WRITE_DELAY)


def _failure_cause(lane: Lane, received: ReceivedReport) -> Cause | None:
    report = received.report
    if report.copy_state and report.copy_state.failing and not report.copy_state.outcome:
        cause = lost.message if (lost := disruptions.outstanding(lane)) else report.failed_container
        message = f"Its copy on {lane.name} is failing, and waits for its pods to stop. {cause}"
        return Cause(reason="Failing", message=message.strip())
    if report.reason == CONTAINER_FAILED:
        message = f"{report.message} The pod's other containers run on, on {lane.name}."
        return Cause(reason=CONTAINER_FAILED, message=message)
    return None


def _running_on(lane: Lane) -> Cause:
    return Cause(reason="PodsReady", message=f"Running on {lane.name}.")


def _pods_are_ready(builder: StatusBuilder, lane: Lane) -> None:
    status = builder.status
    builder.show(lane, LaneState.WON)
    lane.troubled_since = None
    if status.pods_ready_deadline is not None:
        status.pods_ready_deadline = status.pods_done = None
        builder.write_within(1.0)
    _note_running(builder, lane)


def _note_running(builder: StatusBuilder, lane: Lane) -> None:
    if builder.status.phase is Phase.ADMITTED:
        builder.status.failed_starts, builder.status.unplaced = 0, None
        builder.move(Phase.RUNNING, _running_on(lane))


def _await_pods(builder: StatusBuilder, lane: Lane, received: ReceivedReport) -> None:
    status, timeout = builder.status, builder.dispatch.pods_ready_timeout
    within, trouble = min(_UNREADY_WRITE_DELAY, timeout / 4), received.report.reason
    # A scheduler's or kubelet's wording varies from try to try.
    if trouble != (lane.reason or ""):
        builder.show(
            lane, LaneState.WON, received.report.message, min(within, _TROUBLE_WRITE_DELAY), trouble
        )
        lane.troubled_since = received.changed_at if trouble else None
    detail = f" ({lane.message})" if lane.message else ""
    copy = received.report.copy_state
    done = copy.done if copy else 0
    if copy and copy.all_have_run:
        _note_running(builder, lane)
    if status.pods_ready_deadline is None:
        status.pods_ready_deadline, status.pods_done = received.since + timeout, done
        builder.write_within(within)
    if builder.now >= status.pods_ready_deadline and done > (status.pods_done or 0):
        # A job of many short pods always has some that are just starting.
        status.pods_ready_deadline, status.pods_done = builder.now + timeout, done
        builder.write_within(0)
    lost = f"{disruption.message} " if (disruption := disruptions.outstanding(lane)) else ""
    message = f"{lost}Not all pods are ready on {lane.name}{detail}."
    builder.explain(Cause(reason="WaitingForPods", message=message), within)
    if moves.serves_alone(builder, lane):
        return
    starting, stuck = status.phase is Phase.ADMITTED, stuck_pods.stuck(builder, lane)
    since = lane.troubled_since
    if stuck and since and builder.overdue(lane, since + stuck.wait_seconds):
        _give_up(builder, lane, stuck.cause, failed_start=stuck.failed_start, pause=False)
    elif builder.overdue(lane, status.pods_ready_deadline):
        message = f"Pods were not ready on {lane.name} within {format_duration(timeout)}{detail}."
        cause = Cause(reason="PodsReadyTimeout", message=lost + message)
        _give_up(builder, lane, cause, failed_start=starting, pause=True)


def _give_up(
    builder: StatusBuilder, lane: Lane, cause: Cause, *, failed_start: bool, pause: bool
) -> None:
    claims.forget_unwritten_claims(builder, lane)
    others = [name for name in builder.status.unplaced or [] if name != lane.name]
    builder.status.unplaced = [*others, lane.name][-MAX_CLUSTERS:]
    evict(builder, cause, failed_start=failed_start, pause=pause)
