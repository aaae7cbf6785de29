"""A stateless service leaves a draining cluster only once its successor is ready in another.

Its old lane is the predecessor meanwhile. Whatever ends the successor's attempt goes through
`evict`, which gives the service back to the predecessor.
"""

from cluster_adapters.duration import format_duration
from cluster_adapters.kube.objects import format_time
from dispatcher.api.base import Cause
from dispatcher.api.workload import Lane, LaneState, Move, Phase
from dispatcher.core.state import phases
from dispatcher.core.state.decision_input import Grant
from dispatcher.core.workload import failover, race
from dispatcher.core.workload.eviction import COPY_LOST, DRAIN_ENDED, MOVE_FAILED, evict, leave
from dispatcher.core.workload.preempting import record_preemption
from dispatcher.core.workload.serving import readiness
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import ObservedState, Verb

MOVE_WAITING = "MoveWaiting"
_FRESH_SECONDS = 5.0


def keeps_serving(builder: StatusBuilder, lane: Lane) -> bool:
    """Whether a drain must leave the winner's copy alone until it has a successor."""
    if not builder.workload.spec.stateless:
        return False
    if builder.status.predecessor:
        return serves_alone(builder, lane)
    # Without a report, as after a change of leader, it may well be serving.
    if _ready_replicas(builder, lane) != 0:
        return True
    # So it may with an old one, if its worker has been away since.
    return not builder.overdue(lane, builder.now - _FRESH_SECONDS)


def serves_alone(builder: StatusBuilder, successor: Lane) -> bool:
    """Whether giving the service back to its predecessor could stop its only ready replicas."""
    if (earlier := builder.status.predecessor) is None:
        return False
    cluster = builder.cluster(earlier)
    doubtful = cluster is None or cluster.down_for > 0 or _ready_replicas(builder, earlier) == 0
    return doubtful and _ready_replicas(builder, successor) != 0


def has_just_fallen_back(builder: StatusBuilder) -> bool:
    """The decision's inputs are then about the successor, so they must not end the predecessor."""
    was = builder.workload.status.predecessor
    return was is not None and was.name == builder.status.cluster_name


def leave_draining_cluster(builder: StatusBuilder) -> None:
    """Asks for the successor's quota, and begins its race."""
    status, lane = builder.status, builder.winner
    if lane is None or status.phase not in phases.STARTED or status.predecessor:
        return
    cluster = builder.cluster(lane)
    if not (cluster and cluster.draining):
        _set_move(builder, None)
        return
    move, verdict = status.move or Move(), builder.inputs.verdict
    if move.retry_at and builder.due(move.retry_at):
        move = move.model_copy(update={"retry_at": None})
    _set_move(builder, move)
    serves = f"It serves on {lane.name} until a successor is ready in another cluster."
    if move.retry_at:
        retry = f"The last one failed: {move.last_failure} The next is tried at"
        message = f"{serves} {retry} {format_time(move.retry_at)}."
        builder.explain(Cause(reason=MOVE_FAILED, message=message))
    elif isinstance(verdict, Grant):
        _begin(builder, lane, verdict)
    else:
        record_preemption(builder, builder.inputs.preemption)
        message = f"{serves} {verdict.message}" if verdict else serves
        builder.explain(Cause(reason=MOVE_WAITING, message=message))


def follow_other_copies(builder: StatusBuilder) -> None:
    """Those that are not the winner's: one that still serves, is stopping, or was given up on."""
    status = builder.status
    if not builder.workload.spec.serving:
        return
    for lane in status.clusters:
        if lane is status.predecessor:
            _follow_predecessor(builder, lane)
        elif lane.predecessor and failover.is_lost(builder, lane):
            lane.predecessor = None
            builder.write_within(0)
    if status.phase not in phases.STARTED or (winner := builder.winner) is None:
        return
    watched = [each for each in status.clusters if each.order is Verb.WATCH]
    if watched and _is_ready(builder, winner) and not _awaits_address(builder, winner):
        for lane in watched:
            leave(builder, lane, LaneState.WITHDRAWN)
        _set_move(builder, None)
        return
    for lane in watched:
        if lane.written_off:
            _follow_stranded(builder, lane)


def _begin(builder: StatusBuilder, lane: Lane, grant: Grant) -> None:
    status, limits = builder.status, builder.status.run_time
    for other in status.clusters:
        if other.order is Verb.WATCH:
            leave(builder, other, LaneState.WITHDRAWN)
    lane.predecessor = status.admission
    status.cluster_name = status.pods_ready_deadline = status.growth = None
    builder.order(lane, Verb.WATCH)
    builder.show(lane, LaneState.SERVING)
    race.begin(builder, grant)
    # The run goes on, so its limits do.
    status.run_time = limits


def _follow_predecessor(builder: StatusBuilder, lane: Lane) -> None:
    status, cluster = builder.status, builder.cluster(lane)
    if failover.is_lost(builder, lane):
        lane.written_off, lane.predecessor, lane.may_be_running = lane.predecessor, None, True
        lane.served = True
        cause = failover.loss_of(builder, lane)
        builder.show(lane, LaneState.STRANDED, cause.message, within=0)
        _go_on_alone(builder, cause)
    elif builder.finding(lane) is ObservedState.COPY_LOST:
        leave(builder, lane, LaneState.WITHDRAWN)
        message = f"The job's copy has vanished from {lane.name}."
        _go_on_alone(builder, Cause(reason=COPY_LOST, message=message))
    elif status.phase is Phase.RACING and cluster and not cluster.draining:
        evict(builder, DRAIN_ENDED)


def _go_on_alone(builder: StatusBuilder, cause: Cause) -> None:
    """The run is over, unless the successor has started. Its race goes on as any other."""
    status = builder.status
    _set_move(builder, None)
    if status.phase is Phase.RACING:
        phases.end_run(status, builder.now)
        status.last_eviction, status.evicted_at, status.preempted_by = cause, builder.now, None
    elif (
        status.phase is Phase.ADMITTED
        and (lane := builder.winner)
        and _ready_replicas(builder, lane)
    ):
        # Its ready replicas are all that the service has, so the others must not evict it.
        builder.move(Phase.RUNNING, readiness.unready(lane))


def _follow_stranded(builder: StatusBuilder, lane: Lane) -> None:
    """A copy that returns with ready replicas serves, and is charged, until the winner is ready."""
    cluster = builder.cluster(lane)
    if cluster is None or cluster.fenced or builder.finding(lane) is ObservedState.COPY_LOST:
        builder.withdraw(lane)
    elif not cluster.down_for and _ready_replicas(builder, lane) and not builder.status.predecessor:
        lane.predecessor, lane.written_off = lane.written_off, None
        builder.show(lane, LaneState.SERVING, within=0)


def _is_ready(builder: StatusBuilder, lane: Lane) -> bool:
    cluster, copy = builder.cluster(lane), builder.copy_state(lane)
    if not (cluster and copy and copy.serving) or cluster.down_for or cluster.fenced:
        return False
    ready = builder.finding(lane) is ObservedState.PODS_READY
    return ready and copy.serving.ready_replicas >= copy.serving.replicas


def _awaits_address(builder: StatusBuilder, lane: Lane) -> bool:
    """Ready replicas that nobody can reach are no successor, unless the earlier ones are alike."""
    own, earlier = builder.copy_state(lane), builder.copy_state(builder.status.predecessor)
    if not (builder.status.predecessor and own and own.serving and own.serving.awaits_address):
        return False
    if earlier and earlier.serving and earlier.serving.awaits_address:
        return False
    received, timeout = builder.received(lane), builder.dispatch.pods_ready_timeout
    if received and builder.due(received.since + timeout) and not serves_alone(builder, lane):
        message = f"Its Service got no address on {lane.name} within {format_duration(timeout)}."
        evict(builder, Cause(reason=MOVE_FAILED, message=message))
    return True


def _ready_replicas(builder: StatusBuilder, lane: Lane) -> int | None:
    if builder.finding(lane) is ObservedState.COPY_LOST:
        return 0
    copy = builder.copy_state(lane)
    return copy.serving.ready_replicas if copy and copy.serving else None


def _set_move(builder: StatusBuilder, move: Move | None) -> None:
    if builder.status.move != move:
        builder.status.move, builder.status.preemption = move, None
        builder.write_within(0)
