"""When a cluster is lost: giving up on a copy, the lease, and taking the copy back."""

import math
from dataclasses import replace

from cluster_adapters.duration import format_duration
from cluster_adapters.kube.objects import format_time
from dispatcher.api.base import Cause, with_condition
from dispatcher.api.dispatch import Failover, FailoverPolicy
from dispatcher.api.workload import Lane, LaneState, Lease, Phase, WorkloadSpec
from dispatcher.core.jobs.eligibility import binding
from dispatcher.core.state.decision_input import ClusterView, Grant
from dispatcher.core.workload.eviction import evict, leave
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import ObservedState, Verb

OVERLAP = "Overlap"
WAITING_FOR_CLUSTER = "WaitingForCluster"

_ALIVE = (ObservedState.PODS_READY, ObservedState.PODS_NOT_READY)
# A cluster that has answered gets this long to pass its probes too.
_RETURN_WAIT_SECONDS = 30.0


def lease_seconds(failover: Failover) -> int | None:
    """The lease's length. It is renewed with `lostAfter` left, so a shorter outage is harmless."""
    if failover.policy is not FailoverPolicy.LEASE:
        return None
    return max(math.ceil(failover.lost_after * 1.5), 2)


def with_own_lease(grant: Grant, spec: WorkloadSpec) -> Grant:
    """Applies the job's own failover policy, since a lease is fixed when the attempt begins."""
    failover = grant.dispatch.failover
    if spec.failover is None or FailoverPolicy.LEASE not in (spec.failover, failover.policy):
        return grant
    own = failover.model_copy(update={"policy": spec.failover})
    return replace(grant, dispatch=grant.dispatch.model_copy(update={"failover": own}))


def _may_restart(builder: StatusBuilder) -> bool:
    """A queue's change to a safer policy holds for the attempts that are under way, too."""
    spec = builder.workload.spec
    if spec.failover or spec.serving:
        return spec.stateless or spec.failover is FailoverPolicy.RESTART
    return (
        builder.dispatch.failover.policy is FailoverPolicy.RESTART and builder.inputs.queue_restarts
    )


def is_lost(builder: StatusBuilder, lane: Lane) -> bool:
    cluster = builder.cluster(lane)
    if cluster is None or cluster.fenced:
        return True
    return cluster.down_for > 0 and cluster.down_for >= builder.dispatch.failover.lost_after


def loss_of(builder: StatusBuilder, lane: Lane) -> Cause:
    cluster = builder.cluster(lane)
    if cluster is None or cluster.fenced:
        reason, fate = ("ClusterFenced", "fenced") if cluster else ("ClusterRemoved", "removed")
        return Cause(reason=reason, message=f"Cluster {lane.name} was {fate}.")
    message = f"{_out_of_contact(cluster)}, and was given up on."
    return Cause(reason="ClusterLost", message=message)


def _out_of_contact(cluster: ClusterView) -> str:
    return f"Cluster {cluster.name} is out of contact ({cluster.trouble.rstrip('.')})"


def give_up_if_lost(builder: StatusBuilder, lane: Lane) -> Cause | None:
    """Strands the winner's copy if the policy allows it. Otherwise says what the job waits for."""
    cluster, failover = builder.cluster(lane), builder.dispatch.failover
    if cluster is None or cluster.fenced:
        _strand(builder, lane, loss_of(builder, lane))
        builder.withdraw(lane)
        return None
    if not cluster.down_for:
        return None
    trouble = _out_of_contact(cluster)
    if not is_lost(builder, lane):
        message = f"{trouble}; it counts as lost after {format_duration(failover.lost_after)}."
        return Cause(reason="ClusterUnreachable", message=message)

    if _may_restart(builder) and not lane.lease:
        lane.may_be_running = True
    elif lane.lease and lane.lease.confirmed:
        stopped_by = (
            lane.lease.expires_at + builder.workload.spec.grace_seconds + failover.lease_margin
        )
        if not builder.due(stopped_by):
            does = "returns its quota" if binding(builder.workload) else "moves"
            message = f"{trouble}. The job {does} at {format_time(stopped_by)}, after its lease."
            return Cause(reason="WaitingForLease", message=message)
    else:
        return _wait_for_cluster(builder, lane, cluster.trouble, cluster.down_for)
    _strand(builder, lane, loss_of(builder, lane))
    return None


def _wait_for_cluster(builder: StatusBuilder, lane: Lane, trouble: str, down_for: float) -> Cause:
    status = builder.status
    if status.waiting_for_cluster_since is None:
        status.waiting_for_cluster_since = math.floor(builder.now - down_for)
        builder.write_within(0)
    does = "returns its quota" if binding(builder.workload) else "moves it"
    return Cause(
        reason=WAITING_FOR_CLUSTER,
        message=f"Cluster {lane.name} has been out of contact since "
        f"{format_time(status.waiting_for_cluster_since)} ({trouble.rstrip('.')}). The job may "
        "still run there, so it waits. Once you are sure that nothing runs there, "
        f"`roadstead cluster fence {lane.name}` {does}.",
    )


def note_end_of_wait(builder: StatusBuilder) -> None:
    status, lane = builder.status, builder.winner
    if status.waiting_for_cluster_since and (
        status.result or not (lane and is_lost(builder, lane))
    ):
        status.waiting_for_cluster_since = None
        builder.write_within(0)


def _strand(builder: StatusBuilder, lane: Lane, cause: Cause) -> None:
    builder.status.waiting_for_cluster_since = None
    if builder.status.phase is not Phase.EVICTING:
        builder.order(lane, Verb.WATCH)
        lane.written_off = builder.status.admission
        if builder.workload.spec.serving and builder.status.phase is Phase.RUNNING:
            lane.served = True
        evict(builder, cause, pause=False)
    builder.show(lane, LaneState.STRANDED, cause.message, within=0)


def keep_lease(builder: StatusBuilder, lane: Lane) -> None:
    """Renews the lease. An expiry is recorded before it is sent, and one at a time."""
    copy, cluster = builder.copy_state(lane), builder.cluster(lane)
    until = copy.lease_until if copy else None
    if lane.lease is None or until is None or cluster is None:
        return
    if not lane.lease.confirmed or until > lane.lease.expires_at:
        lane.lease = Lease(expires_at=max(until, lane.lease.expires_at), confirmed=True)
        builder.write_within(0)
    lost_after = max(builder.dispatch.failover.lost_after, 1.0)
    if not cluster.down_for and builder.due(lane.lease.expires_at - lost_after):
        lane.lease = Lease(expires_at=builder.now + lost_after * 1.5, confirmed=True)
        builder.order(lane, Verb.START)


def take_back_returned_copy(builder: StatusBuilder) -> bool:
    """A cluster that returns before a successor has been started keeps the job."""
    for lane in _watched(builder):
        cluster, finding = builder.cluster(lane), builder.finding(lane)
        gone = finding in (ObservedState.COPY_LOST, ObservedState.LEASE_EXPIRED)
        # A service that serves there is moved, which stops nothing.
        drained = cluster and cluster.draining and not builder.workload.spec.stateless
        if gone or cluster is None or cluster.fenced or drained:
            builder.withdraw(lane)
        elif finding in _ALIVE and not is_lost(builder, lane):
            _reinstate(builder, lane)
            return True
    return False


def copy_may_return(builder: StatusBuilder) -> bool:
    """Whether a stranded copy's cluster shows signs of life, so that a successor should wait."""
    for lane in _watched(builder):
        received = builder.received(lane)
        answered = received is not None and received.report.finding in _ALIVE
        if not is_lost(builder, lane) or (
            received and answered and not builder.due(received.since + _RETURN_WAIT_SECONDS)
        ):
            return True
    return False


def note_overlap(builder: StatusBuilder, successor: Lane) -> None:
    if stranded := [lane.name for lane in builder.status.clusters if lane.may_be_running]:
        message = (
            f"Attempt {successor.attempt} started on {successor.name} while an earlier copy may "
            f"still run on {', '.join(stranded)}."
        )
        _set_overlap(builder, Cause(reason="EarlierCopyUnconfirmed", message=message))


def note_overlap_ended(builder: StatusBuilder, lane: Lane) -> None:
    began = next(
        (c.last_transition_time for c in builder.status.conditions if c.type == OVERLAP), None
    )
    others = any(other.may_be_running for other in builder.status.clusters if other is not lane)
    if began is not None and lane.may_be_running and not others:
        message = (
            f"The earlier copy on {lane.name} is gone. It may have run beside its successor "
            f"for up to {format_duration(math.ceil(builder.now - began))}."
        )
        _set_overlap(builder, Cause(reason="EarlierCopyRemoved", message=message))


def _set_overlap(builder: StatusBuilder, cause: Cause) -> None:
    builder.status.conditions = with_condition(
        builder.status.conditions, OVERLAP, True, cause, builder.now
    )
    builder.write_within(0)


def _watched(builder: StatusBuilder) -> list[Lane]:
    return [
        lane for lane in builder.status.clusters if lane.order is Verb.WATCH and lane.written_off
    ]


def _reinstate(builder: StatusBuilder, lane: Lane) -> None:
    status = builder.status
    for other in status.clusters:
        if other is not lane:
            leave(builder, other, LaneState.WITHDRAWN)
    status.admission, lane.written_off, lane.may_be_running = lane.written_off, None, None
    status.cluster_name, status.attempt = lane.name, lane.attempt
    builder.show(lane, LaneState.WON)
    builder.order(lane, Verb.START)
    message = f"Cluster {lane.name} returned with the job, and keeps it."
    builder.move(Phase.ADMITTED, Cause(reason="ClusterReturned", message=message))
