"""One cluster's part in a race: when it is asked, and what follows from its reports."""

from cluster_adapters.backoff import doubling
from cluster_adapters.capacity.autoscaler_activity import BUSY
from cluster_adapters.capacity.bookings import NO_ROOM
from cluster_adapters.capacity.partial_gangs import PARTIAL_GANG
from cluster_adapters.capacity.providers import REQUESTS
from dispatcher.api.dispatch import StrategyName
from dispatcher.api.overrides import INVALID_OVERRIDE
from dispatcher.api.workload import Lane, LaneState
from dispatcher.core.clusters import stock
from dispatcher.core.jobs import override_checks
from dispatcher.core.state.alternatives import is_undecided
from dispatcher.core.state.decision_input import ClusterView
from dispatcher.core.workload.racing import asking_again, turns
from dispatcher.core.workload.racing.strategy import lanes_to_ask
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import ObservedState, Report, Verb

ASKING = (Verb.PROVISION, Verb.PREPARE)
_STOCK_OUT_REASONS = ("CapacityIsNotFound", "Expired", PARTIAL_GANG)
# These say nothing about the cluster's capacity, so a fresh request may follow almost at once.
_TRANSIENT_REASONS = ("FailedToCreatePods", "FailedToBookCapacity", "RequestDeleted")

# Under a backlog an autoscaler has been seen to take 46 s to accept a request.
_AUTOSCALER_WAIT_SECONDS = 60.0
WORKER_WAIT_SECONDS = 10.0
PREPARE_WAIT_SECONDS = 30.0
ROUTINE_WRITE_DELAY = 5.0

_NO_AUTOSCALER = (
    "no autoscaler has accepted the request; check that it runs with provisioning requests "
    "enabled and knows the class"
)
_NO_SCALE_UP = "no autoscaler has answered its placeholder pods; Karpenter needs a NodePool"
_BUSY = "its autoscaler is at work on other requests, and takes one at a time"
_NO_WORKER = "no worker has answered; check `roadstead worker` and Redis"


def update_lane(builder: StatusBuilder, lane: Lane, cluster: ClusterView) -> None:
    if lane.state is LaneState.FAILED:
        return
    if cluster.closed:
        builder.withdraw(lane)
        builder.show(lane, LaneState.SAT_OUT, cluster.closed, reason=cluster.obstacle_reason)
    elif lane.order in ASKING and lane.overrides_digest != builder.overrides(lane).digest:
        # Its requests were made for other pods than its copy would now have.
        builder.withdraw(lane)
        builder.show(lane, LaneState.RETRYING, "its overrides have changed")
    elif cluster.obstacle:
        state = LaneState.UNREACHABLE if cluster.down_for else LaneState.SAT_OUT
        builder.show(lane, state, cluster.obstacle, reason=cluster.obstacle_reason)
    elif lane.order is None and (problem := _override_problem(builder, lane)):
        builder.show(lane, LaneState.SAT_OUT, problem, reason=INVALID_OVERRIDE)
    elif lane.order is None and lane.first_asked_at is None and is_staggered(builder):
        builder.show(lane, LaneState.NOT_ASKED, within=PREPARE_WAIT_SECONDS)
    elif lane.order is None and (
        _is_needed_early(builder, lane) or builder.due(lane.retry_at or 0)
    ):
        if not asking_again.is_under_way(builder, lane):
            lane.warm_by = None
        _ask_in_turn(builder, lane)
    elif lane.order is Verb.PROVISION and lane.provider is not cluster.provider:
        builder.withdraw(lane)
        builder.show(lane, LaneState.RETRYING, "it has been registered anew")
    elif lane.order in ASKING:
        if received := builder.received(lane):
            _follow_report(builder, lane, received.report)
        elif cluster.ready is None and builder.due((lane.ordered_at or 0) + WORKER_WAIT_SECONDS):
            builder.show(lane, LaneState.NO_WORKER, _NO_WORKER)


def _override_problem(builder: StatusBuilder, lane: Lane) -> str | None:
    overrides, admission = builder.overrides(lane), builder.status.admission
    if overrides.digest is None or admission is None:
        return None
    return builder.inputs.spoilt_by_overrides.get(lane.name) or override_checks.placement_problem(
        overrides, builder.workload.spec, admission.pod_set_assignments
    )


def _is_needed_early(builder: StatusBuilder, lane: Lane) -> bool:
    """A further flavor's order travels inside the lane's, and does not wait for its retry."""
    return lane.state is LaneState.OUT_OF_STOCK and is_undecided(builder.status, lane.name)


def _ask_in_turn(builder: StatusBuilder, lane: Lane) -> None:
    lanes = builder.status.clusters
    if lane.state is LaneState.NOT_ASKED and (
        is_preparing(builder, lanes) or any(_is_about_to_prepare(builder, each) for each in lanes)
    ):
        builder.show(lane, LaneState.NOT_ASKED, within=PREPARE_WAIT_SECONDS)
    elif turns.turn_of(builder, lane).comes_in:
        turns.wait_in_line(builder, lane)
    else:
        _ask(builder, lane)


def _is_about_to_prepare(builder: StatusBuilder, lane: Lane) -> bool:
    """By its report, since its order Prepare may be unwritten and its state not yet updated."""
    cluster, finding = builder.cluster(lane), builder.finding(lane)
    healthy = cluster is not None and not cluster.obstacle
    return lane.may_prepare and healthy and finding is not None and _has_room(lane, finding)


def ask_along(builder: StatusBuilder, lanes: list[Lane]) -> None:
    for lane in turns.to_ask_along(builder, lanes):
        _ask(builder, lane)


def is_preparing(builder: StatusBuilder, lanes: list[Lane]) -> bool:
    """Whether a copy is on its way, and not late."""
    return any(
        lane.order is Verb.PREPARE
        and lane.state is LaneState.PROVISIONED
        and not builder.due((lane.ordered_at or 0) + PREPARE_WAIT_SECONDS)
        for lane in lanes
    )


def _ask(builder: StatusBuilder, lane: Lane) -> None:
    lane.serial, lane.retry_at = lane.serial + 1, None
    lane.renewals = lane.overdue = lane.by_free_room = None
    lane.pod_sets = len(builder.workload.spec.pod_sets)
    provider = builder.inputs.clusters[lane.name].provider
    lane.capacity_provider = None if provider is REQUESTS else provider.name
    lane.overrides_digest, lane.overrides = builder.overrides(lane).digest, None
    lane.companions = builder.workload.spec.companions
    builder.order(lane, Verb.PROVISION)
    builder.show(lane, LaneState.REQUESTED)


def is_staggered(builder: StatusBuilder) -> bool:
    """Whether clusters may be asked at different times, so that the strategy is consulted."""
    all_at_once = builder.dispatch.strategy is StrategyName.ALL_AT_ONCE
    prefers = builder.workload.spec.preferred_cluster_selector
    return not all_at_once or bool(builder.status.unplaced or prefers)


def follow_strategy(builder: StatusBuilder, lanes: list[Lane]) -> None:
    """Asks the clusters that are due. After an outage of ours, it first waits for reports."""
    since = builder.inputs.listening_since
    unreported = any(
        lane.order in ASKING and (lane.ordered_at or 0) < since and not builder.received(lane)
        for lane in lanes
    )
    if not unreported or builder.due(since + WORKER_WAIT_SECONDS):
        for lane in lanes_to_ask(builder, lanes):
            _ask_in_turn(builder, lane)


def _follow_report(builder: StatusBuilder, lane: Lane, report: Report) -> None:
    preparing = lane.order is Verb.PREPARE
    if expired := [str(index) for index in range(lane.pod_sets) if index in report.expired]:
        renewals = lane.renewals or {}
        lane.renewals = renewals | {index: renewals.get(index, 0) + 1 for index in expired}
        amend_order(builder, lane)
    only_refused = report.reason in _STOCK_OUT_REASONS and not preparing
    match report.finding:
        case ObservedState.REQUEST_FAILED if only_refused and is_undecided(
            builder.status, lane.name
        ):
            # A retry would withdraw the further flavors too, so it waits for their answers.
            _show_refusal(builder, lane, report, report.message)
        case ObservedState.REQUEST_FAILED:
            _retry(builder, lane, report)
        case ObservedState.BLOCKED if preparing:
            _retry(builder, lane, report)
        case ObservedState.BLOCKED:
            said = override_checks.with_overrides_named(report.message, builder.overrides(lane))
            builder.show(lane, LaneState.SAT_OUT, said, reason=report.reason)
        case ObservedState.ERROR:
            builder.show(lane, LaneState.UNREACHABLE, report.message)
        case ObservedState.PROVISIONED | ObservedState.PREPARED:
            builder.show(lane, LaneState.PROVISIONED, within=PREPARE_WAIT_SECONDS)
        case _ if preparing:
            builder.order(lane, Verb.PROVISION)
        case ObservedState.OUT_OF_STOCK if report.reason == NO_ROOM:
            # The count moves with every pod there, and is not worth a write.
            if lane.reason != NO_ROOM:
                builder.show(lane, LaneState.OUT_OF_STOCK, report.message, reason=NO_ROOM)
        case ObservedState.OUT_OF_STOCK:
            _show_refusal(builder, lane, report, report.message)
        case ObservedState.ACCEPTED:
            builder.show(lane, LaneState.PROVISIONING, within=ROUTINE_WRITE_DELAY)
        case _:
            _show_silence(builder, lane, report)


def amend_order(builder: StatusBuilder, lane: Lane) -> None:
    """Sends a new revision of the order, without restarting the wait for the cluster."""
    asked_at = lane.ordered_at
    builder.order(lane, Verb.PROVISION)
    lane.ordered_at = asked_at


def _show_silence(builder: StatusBuilder, lane: Lane, report: Report) -> None:
    wait_seconds = min(_AUTOSCALER_WAIT_SECONDS, builder.dispatch.provisioning.timeout / 2)
    if report.reason == BUSY:
        builder.show(lane, LaneState.REQUESTED, _BUSY, reason=BUSY)
    elif lane.overdue:
        message = _NO_AUTOSCALER if lane.provider.makes_requests else _NO_SCALE_UP
        builder.show(lane, LaneState.NO_AUTOSCALER, message)
    else:
        builder.show(lane, LaneState.REQUESTED)
        if builder.due((lane.ordered_at or 0) + wait_seconds):
            lane.overdue = True
            amend_order(builder, lane)


def _show_refusal(builder: StatusBuilder, lane: Lane, report: Report, said: str) -> None:
    cluster, spec = builder.cluster(lane), builder.workload.spec
    named = set(report.pools) or stock.pools_named(spec, builder.status, builder.overrides(lane))
    cause = stock.as_reported(lane, report.reason, report.message)
    cause = cause or stock.diagnose(lane, cluster.pools if cluster else (), named, said)
    # The autoscaler's wording varies from retry to retry.
    if (lane.state, lane.reason) != (LaneState.OUT_OF_STOCK, cause.reason):
        builder.show(lane, LaneState.OUT_OF_STOCK, cause.message, reason=cause.reason)


def _retry(builder: StatusBuilder, lane: Lane, report: Report) -> None:
    """Withdraws a request that is over. Its successor gets a new serial, so a new name."""
    strategy = builder.dispatch.provisioning.retry_strategy
    base, most = max(strategy.backoff_base_seconds, 1), max(strategy.backoff_max_seconds, 1)
    message = f"{report.reason}: {report.message}" if report.message else report.reason
    builder.withdraw(lane)
    if report.reason in _STOCK_OUT_REASONS:
        raced_for = builder.now - (builder.status.raced_at or builder.now)
        lane.retry_at = builder.now + min(max(base, raced_for), most)
        _show_refusal(builder, lane, report, message)
        return
    lane.failures += 1
    if lane.failures > strategy.backoff_limit_count:
        builder.show(lane, LaneState.FAILED, message)
        return
    first = 1 if report.reason in _TRANSIENT_REASONS else base
    lane.retry_at = builder.now + doubling(first, most, lane.failures)
    builder.show(lane, LaneState.RETRYING, message)


def first_provisioned(builder: StatusBuilder, lanes: list[Lane]) -> Lane | None:
    ready = [
        (received.since, position)
        for position, lane in enumerate(lanes)
        if lane.state is LaneState.PROVISIONED
        and (received := builder.received(lane))
        and _has_room(lane, received.report.finding)
    ]
    return lanes[min(ready)[1]] if ready else None


def _has_room(lane: Lane, finding: ObservedState) -> bool:
    prepared_unasked = lane.may_prepare and finding is ObservedState.PREPARED
    return prepared_unasked or finding is ObservedState.PROVISIONED
