"""The race: ask the clusters, prepare a copy on the first that delivers, commit it."""

from cluster_adapters.duration import format_duration
from cluster_adapters.kinds.base import AdjustableKind
from cluster_adapters.kinds.registry import kind_for
from cluster_adapters.kube.resources import PODS
from dispatcher.api.base import Cause
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.workload import Lane, LaneState, Lease, Phase, WorkloadStatus
from dispatcher.core.history.cost.recording import note_win
from dispatcher.core.history.timeline import unasked_crowd
from dispatcher.core.jobs import eligibility
from dispatcher.core.scheduler.quota.usage import flavors_of
from dispatcher.core.scheduler.reservations import next_attempt
from dispatcher.core.state import alternatives
from dispatcher.core.state.decision_input import ClusterView, Grant
from dispatcher.core.workload import failover
from dispatcher.core.workload.eviction import evict, leave, reason_to_stop
from dispatcher.core.workload.orders import copy_could_change, prepares_alone
from dispatcher.core.workload.racing import flavors
from dispatcher.core.workload.racing.lanes import (
    ASKING,
    PREPARE_WAIT_SECONDS,
    ROUTINE_WRITE_DELAY,
    WORKER_WAIT_SECONDS,
    ask_along,
    first_provisioned,
    follow_strategy,
    is_preparing,
    is_staggered,
    update_lane,
)
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import ObservedState, Verb

_EMPTY_RACE_WAIT_SECONDS = 120.0
_MOST_UNASKED_NAMED = 4
_PREPARE_WRITE_DELAY = 2.0


def begin(builder: StatusBuilder, grant: Grant) -> None:
    status = builder.status
    status.admission, status.dispatch = grant.admission, grant.dispatch
    status.run_time, status.alternatives = builder.inputs.run_time, None
    status.raced_at, status.attempt = builder.now, next_attempt(status)
    builder.move(Phase.RACING, Cause(reason="Provisioning"))


def race(builder: StatusBuilder) -> None:
    if cause := reason_to_stop(builder):
        evict(builder, cause, pause=False)
        return
    if failover.take_back_returned_copy(builder):
        return
    if builder.inputs.over_quota:
        message = "After a change of leader its quota was no longer there."
        evict(builder, Cause(reason="QuotaConflict", message=message), pause=False)
        return
    flavors.follow_quota(builder)
    serving = builder.status.predecessor
    clusters = [c for c in builder.eligible_clusters() if not (serving and c.name == serving.name)]
    lanes = _update_lanes(builder, clusters)
    if cause := _shut_out(builder, clusters):
        evict(builder, cause, pause=False)
        return
    builder.wake_before_drains(builder.status.run_time)
    preparing = filter(_may_win, lanes)
    prepared = next(
        (lane for lane in preparing if builder.finding(lane) is ObservedState.PREPARED), None
    )
    if prepared and not failover.copy_may_return(builder):
        commit_winner(builder, prepared)
        return
    flavors.follow_lanes(builder, lanes)
    if not _prepare_first_provisioned(builder, lanes):
        (follow_strategy if is_staggered(builder) else ask_along)(builder, lanes)
    _allow_copies(builder, lanes)
    taking_part = {lane.state for lane in lanes} - {LaneState.SAT_OUT}
    if len(lanes) == len(clusters) and taking_part == {LaneState.FAILED}:
        message = f"Every cluster in the race failed. {_summary(lanes)}"
        evict(builder, Cause(reason="ProvisioningFailed", message=message), failed_start=True)
    elif builder.due(_deadline(builder, lanes)):
        _time_out(builder, lanes)
    else:
        message = (
            _summary_of_all(builder.status, lanes) or "Waiting for a cluster to become available."
        )
        builder.explain(Cause(reason="Provisioning", message=message), within=ROUTINE_WRITE_DELAY)


def _may_win(lane: Lane) -> bool:
    """A cluster cannot win by claiming a copy that it was not allowed to make.

    One that needed no order must be in the state that would bring it: an unhealthy one is not.
    """
    return lane.order is Verb.PREPARE or (lane.may_prepare and lane.state is LaneState.PROVISIONED)


def _shut_out(builder: StatusBuilder, clusters: list[ClusterView]) -> Cause | None:
    """A job that its own selector, claims or length keep from every cluster returns its quota."""
    if not all(cluster.closed for cluster in clusters):
        return None
    cause = eligibility.no_cluster(builder.workload, clusters, builder.inputs.clusters)
    if cause and (
        builder.workload.spec.cluster_selector or cause.reason != eligibility.NO_CLUSTERS
    ):
        return Cause(reason=eligibility.NO_CLUSTERS, message=cause.message)
    return None


def _update_lanes(builder: StatusBuilder, clusters: list[ClusterView]) -> list[Lane]:
    """This attempt's lanes. A cluster joins once its earlier objects are confirmed gone."""
    status, names = builder.status, {cluster.name for cluster in clusters}
    for lane in status.clusters:
        deferred = lane.state is LaneState.NOT_ASKED and lane.attempt == status.attempt
        if (lane.order in ASKING or deferred) and lane.name not in names:
            builder.withdraw(lane)
            builder.show(
                lane, LaneState.SAT_OUT, "the job may no longer run there", reason="NotPermitted"
            )
    lanes = []
    for cluster in clusters:
        known = status.lane(cluster.name)
        lane = known or Lane(name=cluster.name)
        if known is None:
            status.clusters.append(lane)
        if lane.order is None and lane.attempt != status.attempt:
            lane.attempt, lane.failures, lane.retry_at = status.attempt, 0, None
            lane.state, lane.message, lane.reason = LaneState.REQUESTED, "", None
            if lane.choice:
                lane.choice = lane.ask_at = lane.first_asked_at = lane.warm_by = None
        if lane.attempt == status.attempt:
            update_lane(builder, lane, cluster)
            lanes.append(lane)
    return lanes


def _prepare_first_provisioned(builder: StatusBuilder, lanes: list[Lane]) -> bool:
    """Orders a stopped copy on the first cluster with capacity. True while one is on its way.

    Only one is prepared at a time, unless its cluster is late. A second stopped copy does no harm.
    """
    if is_preparing(builder, lanes):
        return True
    first = first_provisioned(builder, lanes)
    ready = (first, None) if first else flavors.first_provisioned(builder)
    if ready:
        status, lane = builder.status, ready[0]
        # Its present order then carries the word, and the commit usually overtakes this write.
        allowed = lane.may_prepare and not (prepares_alone(status) or copy_could_change(status))
        flavors.choose(builder, *ready)
        builder.order(lane, Verb.PREPARE, within=_PREPARE_WRITE_DELAY if allowed else 0)
    return bool(ready)


def _allow_copies(builder: StatusBuilder, lanes: list[Lane]) -> None:
    """The clusters that a race begins with need no further write to prepare a copy.

    Their serials then keep one flavor, so this is only for a job that can have no other.
    """
    grant, job = builder.inputs.verdict, builder.workload.spec.job_ref
    begins = builder.workload.status.phase is Phase.PENDING
    if not (begins and isinstance(grant, Grant) and grant.only_choice):
        return
    # A request for plain Pods goes without their manifests.
    if (kind := kind_for(job.api_version, job.kind)) and kind.stored_as is not PODS:
        for lane in lanes:
            if lane.order is Verb.PROVISION:
                lane.prepared_serial = lane.serial


def commit_winner(builder: StatusBuilder, winner: Lane) -> None:
    """Chooses the one copy that may start, and withdraws from every other cluster.

    The choice is final once the controller has written this status. Only then is Start sent.
    """
    copy = builder.copy_state(winner)
    assert copy is not None
    winner.copy_uid = copy.uid
    if builder.workload.spec.elastic or builder.workload.spec.serving:
        winner.overrides = builder.overrides(winner).spec.to_json() or None
    job, seconds = builder.workload.spec.job_ref, failover.lease_seconds(builder.dispatch.failover)
    if seconds and isinstance(kind_for(job.api_version, job.kind), AdjustableKind):
        winner.lease = Lease(expires_at=builder.now + seconds)
    for lane in builder.status.clusters:
        may_serve = lane.order is Verb.WATCH and builder.workload.spec.stateless
        if lane is not winner and not may_serve:
            leave(builder, lane, LaneState.LOST)
    message = f"{winner.name} provisioned first."
    builder.status.admission = won = alternatives.status_on(builder.status, winner).admission
    if won and builder.status.alternatives:
        message = (
            f"{winner.name} provisioned first, in flavor {flavors_of(won.pod_set_assignments)}."
        )
    note_win(builder.status, winner, builder.inputs)
    builder.order(winner, Verb.START)
    builder.show(winner, LaneState.WON)
    builder.status.cluster_name = winner.name
    failover.note_overlap(builder, winner)
    builder.move(Phase.ADMITTED, Cause(reason="Starting", message=message))
    if not builder.status.alternatives and (crowd := unasked_crowd(builder.status)):
        builder.status.clusters = [e for e in builder.status.clusters if e.name not in crowd]


def _deadline(builder: StatusBuilder, lanes: list[Lane]) -> float:
    """When the race times out: not before reports could arrive, nor while a copy is prepared."""
    timeout = (builder.status.raced_at or 0) + timeout_of(builder.dispatch, lanes)
    preparing = any(lane.order is Verb.PREPARE for lane in lanes)
    unreported = any(lane.order in ASKING and not builder.received(lane) for lane in lanes)
    earliest = builder.inputs.listening_since + WORKER_WAIT_SECONDS if unreported else 0
    return max(timeout, earliest) + (PREPARE_WAIT_SECONDS if preparing else 0)


def timeout_of(dispatch: Dispatch, lanes: list[Lane]) -> float:
    """The race's timeout. It is short if no cluster takes part, so as not to tie up quota."""
    timeout = dispatch.provisioning.timeout
    empty = {lane.state for lane in lanes} == {LaneState.SAT_OUT}
    return min(timeout, _EMPTY_RACE_WAIT_SECONDS) if empty else timeout


def _time_out(builder: StatusBuilder, lanes: list[Lane]) -> None:
    unanswered = bool(lanes) and all(lane.state is LaneState.NO_AUTOSCALER for lane in lanes)
    _note_stock_out(builder, lanes)
    timeout = format_duration(timeout_of(builder.dispatch, lanes))
    message = (
        f"No cluster provisioned within {timeout}. {_summary_of_all(builder.status, lanes)}".strip()
    )
    reason = "NoAutoscaler" if unanswered else "ProvisioningTimeout"
    evict(builder, Cause(reason=reason, message=message))


def _note_stock_out(builder: StatusBuilder, lanes: list[Lane]) -> None:
    """Records flavors that every cluster was out of, so that the next attempt prefers others."""
    status = builder.status
    for name, own in _by_flavor(status, lanes):
        answers = {lane.state for lane in own} - {LaneState.SAT_OUT, LaneState.UNREACHABLE}
        if answers == {LaneState.OUT_OF_STOCK}:
            earlier = [each for each in status.flavors_out_of_stock or [] if each != name]
            status.flavors_out_of_stock = [*earlier, name]


def _by_flavor(status: WorkloadStatus, lanes: list[Lane]) -> list[tuple[str, list[Lane]]]:
    assert status.admission is not None
    further = alternatives.with_quota(status)
    return [
        (flavors_of(status.admission.pod_set_assignments), lanes),
        *((flavors_of(each.pod_set_assignments), each.clusters) for each in further),
    ]


def _summary_of_all(status: WorkloadStatus, lanes: list[Lane]) -> str:
    if not alternatives.with_quota(status):
        return _summary(lanes)
    return " ".join(
        f"Flavor {name} on {_summary(own)}" for name, own in _by_flavor(status, lanes) if own
    )


def _summary(lanes: list[Lane]) -> str:
    named = [lane for lane in lanes if lane.state is not LaneState.NOT_ASKED or lane.message]
    unasked = len(lanes) - len(named)
    parts = [
        f"{lane.name}: {lane.state}" + (f" ({lane.message.rstrip('.')})." if lane.message else ".")
        for lane in (named if unasked > _MOST_UNASKED_NAMED else lanes)
    ]
    if unasked > _MOST_UNASKED_NAMED:
        parts.append(f"{unasked} clusters: {LaneState.NOT_ASKED}.")
    return " ".join(parts)
