"""A Workload's next status while it is being decided."""

import contextlib
import copy
import math
from collections.abc import Iterator

from cluster_adapters.kinds.base import CopyState
from dispatcher.api.base import Cause
from dispatcher.api.budgets import RunTime
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.workload import Alternative, Lane, LaneState, Phase, Workload
from dispatcher.core.history import timeline
from dispatcher.core.history.cost.recording import note_withdrawal
from dispatcher.core.jobs.eligibility import clusters_for, next_closing
from dispatcher.core.state import alternatives, phases
from dispatcher.core.state.decision_input import ClusterView, DecisionInput, ReceivedReport
from dispatcher.core.state.overrides import JobOverrides
from workers.protocol.messages import ObservedState, Verb

_MAX_MESSAGE_LENGTH = 2000


class StatusBuilder:
    def __init__(self, workload: Workload, inputs: DecisionInput) -> None:
        self.workload = workload
        self.inputs = inputs
        self.now = inputs.now
        lanes = [lane.model_copy() for lane in workload.status.clusters]
        self.status = workload.status.model_copy(update={"clusters": lanes})
        if further := self.status.alternatives:
            self.status.alternatives = [
                each.model_copy(update={"clusters": [own.model_copy() for own in each.clusters]})
                for each in further
            ]
        self.wake_at = math.inf
        self.max_write_delay = math.inf
        """How long the changes so far may wait to share a write with a more important one."""
        self.deactivate = False

    @property
    def dispatch(self) -> Dispatch:
        return self.status.dispatch or Dispatch()

    @property
    def winner(self) -> Lane | None:
        return self.status.lane(self.status.cluster_name)

    def runs_on(self, lane: Lane) -> bool:
        """False once this decision has ended the lane's attempt."""
        return self.status.phase in phases.STARTED and self.winner is lane

    @contextlib.contextmanager
    def in_flavors_of(self, alternative: Alternative) -> Iterator["StatusBuilder"]:
        """A builder for the alternative's own lanes."""
        inner = copy.copy(self)
        inner.status = alternatives.status_in(self.status, alternative)
        inner.inputs = alternatives.inputs_in(self.inputs, self.status, alternative)
        yield inner
        self.wake_at = min(self.wake_at, inner.wake_at)
        self.write_within(inner.max_write_delay)
        self.status.idle_nodes = inner.status.idle_nodes

    def cluster(self, lane: Lane) -> ClusterView | None:
        return self.inputs.clusters.get(lane.name)

    def overrides(self, lane: Lane) -> JobOverrides:
        """The cluster's present ones."""
        return self.inputs.clusters[lane.name].overrides_for(self.workload.metadata.namespace)

    def eligible_clusters(self) -> list[ClusterView]:
        """For the race that is under way."""
        clusters, limits = self.inputs.clusters, self.status.run_time
        return clusters_for(self.workload, self.dispatch, clusters, limits, self.now)

    def wake_before_drains(self, limits: RunTime | None) -> None:
        """No event tells when it has become too late to start in a cluster."""
        self.due(next_closing(self.workload, self.inputs.clusters.values(), limits, self.now))

    def received(self, lane: Lane) -> ReceivedReport | None:
        """The cluster's report on its current order. Reports on earlier orders are ignored."""
        received = self.inputs.received.get(lane.name)
        if received is None or lane.order is None:
            return None
        report = received.report
        current = (report.attempt, report.revision) == (lane.attempt, lane.revision)
        return received if current else None

    def copy_state(self, lane: Lane | None) -> CopyState | None:
        received = self.received(lane) if lane else None
        return received.report.copy_state if received else None

    def finding(self, lane: Lane) -> ObservedState | None:
        received = self.received(lane)
        return received.report.finding if received else None

    def due(self, moment: float) -> bool:
        """Whether the moment has come. If not, the Workload is reconciled again then."""
        if self.now < moment:
            self.wake_at = min(self.wake_at, moment)
        return self.now >= moment

    def overdue(self, lane: Lane, deadline: float) -> bool:
        """Whether a started copy missed a deadline. It orders and awaits a fresh report."""
        if not self.due(deadline):
            return False
        if (lane.ordered_at or 0) < deadline:
            self.order(lane, Verb.START)
        return self.received(lane) is not None

    def write_within(self, seconds: float) -> None:
        self.max_write_delay = min(self.max_write_delay, seconds)

    def move(self, phase: Phase, cause: Cause) -> None:
        self.note_steps()
        phases.move(self.status, phase, _bounded(cause), self.now)
        self.write_within(0)

    def note_steps(self) -> None:
        if self.inputs.traced:
            timeline.bring_up_to_date(self.status, self.inputs, self.workload.spec.submitted_at)

    def explain(self, cause: Cause, within: float = 1.0) -> None:
        cause = _bounded(cause)
        if (self.status.reason, self.status.message) != (cause.reason, cause.message):
            self.status.reason, self.status.message = cause.reason, cause.message
            self.write_within(within)

    def show(
        self, lane: Lane, state: LaneState, message: str = "", within: float = 2.0, reason: str = ""
    ) -> None:
        if (lane.state, lane.message, lane.reason or "") != (state, message, reason):
            lane.state, lane.message, lane.reason = state, message, reason or None
            self.write_within(within)

    def order(self, lane: Lane, verb: Verb, within: float = 0.0) -> None:
        lane.order, lane.ordered_at = verb, self.now
        lane.revision += 1
        if verb is Verb.PREPARE:
            lane.prepared_serial = lane.serial
        self.write_within(within)

    def withdraw(self, lane: Lane) -> None:
        lane.written_off = None
        if lane.order not in (None, Verb.WITHDRAW):
            for alternative, own in alternatives.requests_on(self.status, lane.name):
                self.withdraw_alternative(alternative, own)
            race = alternatives.status_on(self.status, lane)
            note_withdrawal(race, lane, self.inputs)
            self.status.idle_nodes = race.idle_nodes
            self.order(lane, Verb.WITHDRAW)

    def withdraw_alternative(self, alternative: Alternative, own: Lane) -> None:
        """It takes effect with the cluster's next order."""
        with self.in_flavors_of(alternative) as inner:
            inner.withdraw(own)
        own.order = None
        if own.state in alternatives.UNDER_WAY:
            self.show(own, LaneState.WITHDRAWN)

    def clear(self, lane: Lane, within: float) -> None:
        """Forgets a cluster that is clean, or that is left to garbage collection."""
        if lane.predecessor:
            lane.predecessor, within = None, 0
        lane.order = lane.ordered_at = lane.copy_uid = lane.copy_started_at = None
        lane.first_index = lane.alternative = lane.overrides = None
        lane.lease = lane.written_off = lane.may_be_running = lane.served = None
        lane.copy_is_over = lane.stop_overdue = lane.troubled_since = None
        lane.disrupted_pods = lane.disruption = lane.disrupted_at = None
        self.write_within(within)


def _bounded(cause: Cause) -> Cause:
    if len(cause.message) <= _MAX_MESSAGE_LENGTH:
        return cause
    return Cause(reason=cause.reason, message=cause.message[: _MAX_MESSAGE_LENGTH - 1] + "…")
