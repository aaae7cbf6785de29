"""Each cluster's part in a Workload's races."""

from enum import StrEnum

from pydantic import Field

from cluster_adapters.capacity.provider_name import ProviderName
from cluster_adapters.capacity.providers import Provider, provider_for
from dispatcher.api.base import (
    Cause,
    Model,
    Opaque,
    Time,
)
from dispatcher.api.workload.admission import (
    Admission,
    PodSetAssignment,
)
from workers.protocol.messages import Verb


class LaneState(StrEnum):
    NOT_ASKED = "NotAsked"
    REQUESTED = "Requested"
    PROVISIONING = "Provisioning"
    OUT_OF_STOCK = "OutOfStock"
    NO_AUTOSCALER = "NoAutoscaler"
    NO_WORKER = "NoWorker"
    UNREACHABLE = "Unreachable"
    SAT_OUT = "SatOut"
    RETRYING = "Retrying"
    FAILED = "Failed"
    PROVISIONED = "Provisioned"
    WON = "Won"
    SERVING = "Serving"
    LOST = "Lost"
    WITHDRAWN = "Withdrawn"
    STRANDED = "Stranded"


class Lease(Model):
    expires_at: Time
    """The latest moment that the copy's deadline may name."""
    confirmed: bool = False
    """Whether the copy's start time is known. Until then the expiry is not."""


class Lane(Model):
    """One cluster's part in the job's races."""

    name: str
    state: LaneState = LaneState.REQUESTED
    reason: str | None = None
    """A stable code, where the state does not say it all."""
    message: str = ""
    troubled_since: Time | None = None
    """Since when the winner's pods have been held up for that reason."""
    order: Verb | None = None
    """The last order recorded for the cluster; unset once it was confirmed clean."""
    ordered_at: Time | None = None
    revision: int = 0
    """Rises with every order. Only a report of this revision counts."""
    attempt: int = 0
    serial: int = 0
    """Rises with every request on this cluster, so that no name is used twice."""
    pod_sets: int = 0
    first_index: int | None = None
    """The number in the name of its first pod set's template, if that is not 0."""
    alternative: int | None = None
    """Its copy is for this one of `status.alternatives`, counted from 0."""
    capacity_provider: ProviderName | None = None
    """How it was asked for room, unless that was by ProvisioningRequests."""
    by_free_room: bool | None = None
    """Release 0.1.0 wrote this for the provider FreeRoom."""
    overrides_digest: str | None = None
    """Of the cluster's overrides for this job, when it was asked. One serial has no others."""
    overrides: Opaque | None = None
    """Those that an elastic job or a service started with, which its further pods have too."""
    renewals: dict[str, int] | None = None
    """How often each request of this serial was renewed, by the pod set that leads it."""
    overdue: bool | None = None
    """A request of this serial has gone unanswered for long."""
    companions: list[str] | None = None
    growths: int | None = None
    """Rises with every pod set of a request for more pods, so that no name is used twice."""
    failures: int = 0
    """Requests that failed in this attempt."""
    retry_at: Time | None = None
    prepared_serial: int | None = None
    """The last serial that was ordered or allowed to prepare a copy."""
    choice: Cause | None = None
    """Why the strategy has asked it in this attempt, or has not. AllAtOnce makes no choice."""
    ask_at: Time | None = None
    """When the strategy means to ask it."""
    first_asked_at: Time | None = None
    """When the strategy did."""
    warm_by: Time | None = None
    """By when it should deliver, if it had idle nodes for the job."""
    copy_uid: str | None = Field(default=None, alias="copyUID")
    """The committed copy. No other is ever started."""
    copy_started_at: Time | None = None
    """By its cluster's clock, against which its end is measured."""
    copy_is_over: bool | None = None
    """Nothing more that it reports counts, so it may go."""
    stop_overdue: bool | None = None
    """Its controller has not stopped it, so it goes with the progress that is on record."""
    disrupted_pods: list[str] | None = None
    """The UIDs of its pods that the cluster has stopped."""
    disruption: Cause | None = None
    """The last of those."""
    disrupted_at: Time | None = None
    """When that was, until the job has got over it."""
    lease: Lease | None = None
    may_be_running: bool | None = None
    """Set on a stranded copy that nothing is known to have stopped."""
    written_off: Admission | None = None
    """The quota that a stranded copy takes back if its cluster returns in time."""
    served: bool | None = None
    """Set on a service's copy that was running when it was stranded. Its return is no start."""
    predecessor: Admission | None = None
    """The quota of a service's other copy, which serves here during a move or is being stopped."""

    @property
    def provider(self) -> Provider:
        return provider_for(self.capacity_provider, by_free_room=self.by_free_room)

    @property
    def may_prepare(self) -> bool:
        """It is asked for room, and needs no further order to create its stopped copy."""
        return self.order is Verb.PROVISION and self.prepared_serial == self.serial


class WithLanes(Model):
    clusters: list[Lane]

    def lane(self, cluster: str | None) -> Lane | None:
        return next((lane for lane in self.clusters if lane.name == cluster), None)


class Alternative(WithLanes):
    """Further flavors that a race has asked for, since every cluster was out of the earlier."""

    pod_set_assignments: list[PodSetAssignment]
    """The quota that it holds while the race lasts. If it wins, this becomes the admission's."""
    raced_at: Time
    """When it took that quota."""
    given_up: bool | None = None
    """It holds no quota, since another job needed it."""
    clusters: list[Lane] = Field(default_factory=list)
    """Each cluster's answer for these flavors."""
