"""Safeguards, each as the change to production code that takes it out."""

import dataclasses
from types import SimpleNamespace

from cluster_adapters.capacity import node_holds, placeholders
from cluster_adapters.capacity.bookings import Survey
from cluster_adapters.capacity.provisioning import Answer, Progress
from cluster_adapters.capacity.shared_templates import shared_until
from cluster_adapters.kinds.batch_job.kind import BatchJob
from dispatcher.api.workload import Workload
from dispatcher.controllers.agents import AgentController
from dispatcher.controllers.recorder import Recorder
from dispatcher.core.scheduler import reservations
from dispatcher.core.scheduler.backfill.reservation import BackfillReservation
from dispatcher.core.scheduler.spare_quota import SpareQuota
from dispatcher.core.workload.status_builder import StatusBuilder
from tests.simulation.model.api_server import merged
from workers.bus.base import Epoch
from workers.capacity.placeholders import Placeholders
from workers.capacity.requests import Requests
from workers.capacity.surveys import Surveyor
from workers.clusters import watches
from workers.protocol.messages import ObservedState
from workers.reconcile.base import OrderReconciler

_ROOM_FOR_ALL = SimpleNamespace(pods_without_room=lambda booking: 0)


def compare_and_swap_of_the_commit(patch):
    guarded = Workload.with_status

    def with_status(workload, status):
        body = guarded(workload, status)
        committed = {lane.copy_uid for lane in workload.status.clusters}
        if any(lane.copy_uid and lane.copy_uid not in committed for lane in status.clusters):
            del body["metadata"]["resourceVersion"]
        return body

    patch.setattr(Workload, "with_status", with_status)


def epoch_check(patch):
    """The bus compares epochs as text, so with one text for all it can tell none apart."""
    patch.setattr(Epoch, "__str__", lambda epoch: f"{epoch.installation}:0:any:")


def uid_check_on_start(patch):
    def any_copy(self):
        return self._own_copy() or self._found(ObservedState.COPY_LOST)

    patch.setattr(OrderReconciler, "_committed_copy", any_copy)


def handing_on_of_progress(patch):
    patch.setattr(BatchJob, "status_to_resume", lambda self, copy, progress: None)


def stale_report_check(patch):
    patch.setattr(
        StatusBuilder,
        "received",
        lambda builder, lane: lane.order and builder.inputs.received.get(lane.name),
    )


def waiting_for_pods_to_stop(patch):
    stop_pods = OrderReconciler._stop_pods
    patch.setattr(OrderReconciler, "_stop_pods", lambda self: stop_pods(self) * 0)


def waiting_for_victims(patch):
    reservation_of = reservations.reservation_of

    def nothing_while_leaving(workload, *inputs):
        holding = reservation_of(workload, *inputs)
        return dataclasses.replace(holding, usage=()) if workload.status.preempted_by else holding

    patch.setattr(reservations, "reservation_of", nothing_while_leaving)


def backfill_reservations(patch):
    patch.setattr(BackfillReservation, "is_delayed_by", lambda self, queue, usage, until: False)


def revoking_of_further_flavors(patch):
    patch.setattr(SpareQuota, "_revoke", lambda self: [])


def waiting_for_a_flavor_to_be_given_up(patch):
    patch.setattr(SpareQuota, "withholds", lambda self, uid: False)


def provisioning_of_growth(patch):
    patch.setattr(Requests, "ensure_growth", lambda self, requested: Answer(Progress.PROVISIONED))


def counting_after_booking(patch):
    """Two jobs that have both seen the room free then both book it."""
    patch.setattr(Surveyor, "fresh", lambda self, cluster: _ROOM_FOR_ALL)


def counting_of_free_room(patch):
    patch.setattr(Survey, "pods_without_room", lambda self, booking: 0)


def waiting_for_every_placeholder(patch):
    patch.setattr(Placeholders, "_answer", lambda self, gang: Answer(Progress.PROVISIONED))
    patch.setattr(Placeholders, "hand_over", lambda self: None)


def deleting_placeholders_before_the_start(patch):
    patch.setattr(Placeholders, "hand_over", lambda self: None)


def anti_affinity_of_holds(patch):
    hold_for, without = node_holds.hold_for, {"spec": {"affinity": {"podAntiAffinity": None}}}
    patch.setattr(node_holds, "hold_for", lambda *args: merged(hold_for(*args), without))


def collection_of_placeholders(patch):
    patch.setattr(watches, "placeholders", SimpleNamespace(**vars(placeholders)))
    patch.setattr(watches.placeholders, "owner_of", lambda pod: None)


def collection_of_shared_templates(patch):
    patch.setattr(watches, "is_in_use", lambda template, *_: bool(shared_until(template[1])))


def restoring_of_agents_users(patch):
    """A Redis that restarts has forgotten them."""
    keep = AgentController._keep_accounts

    def keep_until_pinned(self, epoch, now):
        if not (self._kept and all(each.terms.cluster_uid for each in self._kept[1].values())):
            keep(self, epoch, now)

    patch.setattr(AgentController, "_keep_accounts", keep_until_pinned)


def waiting_for_the_history(patch):
    has_final = Recorder.has_final
    patch.setattr(
        Recorder, "has_final", lambda self, *args: has_final(self, *args) or bool(self.problem)
    )
