"""What travels on the bus: orders down, reports up."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from cluster_adapters.capacity import placeholders
from cluster_adapters.capacity.autoscaler_status import MAX_POOLS, Pool
from cluster_adapters.capacity.bookings import NO_ROOM
from cluster_adapters.capacity.idle_nodes import MAX_GROUPS, IdleNodes
from cluster_adapters.capacity.provider_name import ProviderName
from cluster_adapters.capacity.providers import Provider, provider_for
from cluster_adapters.capacity.provisioning import Answer
from cluster_adapters.kinds.base import CopyState, Size
from cluster_adapters.kinds.progress import JobProgress
from cluster_adapters.kube.objects import Obj
from cluster_adapters.ownership import Owner
from cluster_adapters.pods.pod_trouble import UNSCHEDULABLE, Trouble
from workers.protocol.steps import Step

MAX_MESSAGE_LENGTH = 600
MAX_DISRUPTIONS = 64
GC_KEY = "sweep"


class Message(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        hide_input_in_errors=True,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    version: Literal[1] = 1


class Verb(StrEnum):
    PROVISION = "Provision"
    """Hold ProvisioningRequests and their templates."""
    PREPARE = "Prepare"
    """Also hold the job's copy, stopped."""
    START = "Start"
    """Run the committed copy. Never creates anything."""
    WATCH = "Watch"
    """Only report on the committed copy."""
    WITHDRAW = "Withdraw"
    """Hold nothing."""


class Resize(BaseModel):
    """For an elastic copy that has been resized, or has asked for more pods."""

    size: Size | None = None
    number: int = 0
    """Rises with every size, so that a late worker cannot bring back an earlier one."""
    growths: int = 0
    """How often more pods have been asked for. Each time has a request of its own."""
    latest: Literal["Provision", "Keep", "Delete"] = "Delete"
    """What to do about the last of those requests."""
    requested: bool = False
    """That request is known to have existed, so it may not be created again."""
    width: int = 1
    """How many of `growths` the latest takes: a service may grow in several pod sets at once."""
    replicas: int | None = None
    """A service's new count, if that is all that changes. Otherwise the order has a manifest."""


class Companion(BaseModel):
    reference: str
    digest: str | None = None
    """Of the manager's object, if there is one. Never set for a Secret."""
    manifest: Obj | None = None
    """Only for the winner, and never for a Secret."""
    pinned: str | None = None
    """The fingerprint of the object that the job was submitted with."""
    read_at: float | None = None
    """For a service, which follows the manager's object: when that was read."""
    dropped: bool = False
    """The service no longer names it, so it goes once no pod needs it."""


class OrderedPods(BaseModel):
    """Identical pods, as the cluster's admission will meet them."""

    name: str
    """That of their PodTemplate, if they have one."""
    count: int
    """How many must exist together."""
    charged: dict[str, int]
    """What the quota was charged for each, in thousandths."""
    template: Obj


class Order(Message):
    """The state that one cluster should be in for one Workload."""

    version: Literal[1, 2] = 1  # type: ignore[assignment]
    """2 is for Placeholders, so that a worker which lacks that provider refuses the order."""
    type: Literal["order"] = "order"
    verb: Verb
    revision: int
    owner: Owner
    cluster_uid: str
    kind: str
    job_name: str
    pod_sets: int
    templates: list[Obj] = Field(default_factory=list)
    requests: list[Obj] = Field(default_factory=list)
    alternatives: dict[int, "Order"] = Field(default_factory=dict)
    """Orders to provision further flavors, by the index in the name of their first template."""
    unwanted: list[int] = Field(default_factory=list)
    """The indexes of templates and requests to delete, since their flavor has left the race."""
    pods: list[OrderedPods] = Field(default_factory=list)
    """To try in a dry run, before anything is provisioned for them."""
    renewals: dict[str, int] = Field(default_factory=dict)
    """How often a request has been renewed, by the index of the pod set that leads it."""
    overdue: bool = False
    """The requests are long unanswered, so the worker looks for signs of an autoscaler."""
    capacity_provider: ProviderName | None = None
    by_free_room: bool = False
    """How release 0.1.0 names the provider."""
    booking: Obj | None = None
    placeholder_image: str = placeholders.IMAGE
    placeholder_seconds: int = 3600
    """After this the kubelet ends a placeholder pod, even while Roadstead is down."""
    manifest: Obj | None = None
    """The copy to prepare."""
    requested: bool = False
    """The requests are known to have existed, so they may not be created again."""
    copy_uid: str | None = None
    may_have_copy: bool = True
    """False if this serial was never ordered to prepare one."""
    may_prepare: bool = False
    """Provision goes on as Prepare once the room is there. An older worker waits for that order."""
    keep_result: bool = False
    """A withdrawal reports the committed copy's result, if it has one, instead of deleting it."""
    await_logs: bool = False
    """A withdrawal deletes the copy only once its logs are archived. No quota waits for that."""
    preempted: bool = False
    """Another job waits for this withdrawal."""
    progress: JobProgress | None = None
    """What is on record. A new copy goes on from it, and a withdrawal reports the committed copy's
    progress, if that has more, instead of deleting it."""
    lease_until: float | None = None
    resize: Resize | None = None
    companions: list[Companion] = Field(default_factory=list)
    needs: list[str] = Field(default_factory=list)
    """What the job's pods refer to and the job does not bring."""
    namespace_labels: dict[str, str] | None = None
    """If set, the job's namespace is created with these where it is missing."""
    parts: list[str] = Field(default_factory=list)
    """The names of the copy's objects, if it has several."""
    traced: bool = True
    """False for the removal of a finished copy, long after its trace has ended."""

    @property
    def key(self) -> str:
        return self.owner.workload_uid

    @property
    def provider(self) -> Provider:
        return provider_for(self.capacity_provider, by_free_room=self.by_free_room)


class Orphan(BaseModel):
    """An object of ours that no current order accounts for."""

    kind: str
    name: str
    uid: str
    owner: Owner


class GarbageCollection(Message):
    """The order to delete orphans that the dispatcher has found unwanted."""

    type: Literal["sweep"] = "sweep"
    revision: int = 0
    """Collections need no order among themselves: what is unwanted once stays so."""
    cluster_uid: str
    orphans: list[Orphan] = Field(alias="strays")

    @property
    def key(self) -> str:
        return GC_KEY


class ObservedState(StrEnum):
    REQUESTED = "Requested"
    ACCEPTED = "Accepted"
    OUT_OF_STOCK = "OutOfStock"
    PROVISIONED = "Provisioned"
    REQUEST_FAILED = "RequestFailed"
    BLOCKED = "Blocked"
    """The cluster cannot take this job for now: no namespace, a name in use, a refusal."""
    PREPARED = "Prepared"
    PODS_NOT_READY = "PodsNotReady"
    PODS_READY = "PodsReady"
    FINISHED = "Finished"
    COPY_LOST = "CopyLost"
    LEASE_EXPIRED = "LeaseExpired"
    STOPPING = "Stopping"
    CLEAN = "Clean"
    ERROR = "Error"
    """Nothing could be learnt."""


class Report(Message):
    """What uncached reads showed, made after the order was read. PROVISIONED may be a watch's."""

    type: Literal["report"] = "report"
    key: str
    attempt: int
    revision: int
    sequence: int
    """Taken when the order was read, so the highest began last and saw the most."""
    finding: ObservedState
    reason: str = ""
    message: str = ""
    copy_state: CopyState | None = None
    serial: int = 0
    requested: bool = False
    """The requests of this serial have existed."""
    pods_requested: int | None = None
    """For how many pods the order's requests ask."""
    pods_placed: int = 0
    """How many of their placeholders have a node."""
    look_again: bool = False
    """The provider waits for something that no watch shows."""
    expired: list[int] = Field(default_factory=list)
    """The requests to renew, each by the index of the pod set that leads it."""
    pools: list[str] = Field(default_factory=list)
    """The node pools that the refused requests name."""
    alternatives: dict[int, "Report"] = Field(default_factory=dict)
    """On the order's alternatives. An older worker ignores those, and reports none."""
    released: bool = False
    """The winner's requests have been deleted."""
    uids: dict[str, str] = Field(default_factory=dict)
    """Of the requests and templates, so that deleting them takes no read."""
    growth: Answer | None = None
    """The autoscaler's answer to a request for more pods."""
    companions_released: list[str] = Field(default_factory=list)
    """Those that a service has dropped, and no longer has there."""
    growths_requested: int = 0
    """The last growth whose request has existed."""
    disruptions: dict[str, Trouble] = Field(default_factory=dict, max_length=MAX_DISRUPTIONS)
    """The copy's pods that the cluster has stopped, by UID. They do not stay to be read again."""
    failed_container: str = ""
    """A sentence on the last one that was seen."""
    lacks_pods: bool = False
    """Some of the copy's pods may not exist yet."""
    containers_started: bool | None = None
    """Whether any of the copy's has ever been seen to. None if its pods were not read."""
    ran_while_stopping: bool = False
    """One of its containers was seen to run during this withdrawal."""
    step: Step | None = None
    """The worker's latest step. Later reports repeat it, since any may be lost."""
    step_before: Step | None = None
    """That of asking for room, if the same order went on to prepare the copy."""

    @property
    def steps(self) -> list[Step]:
        return [step for step in (self.step_before, self.step) if step]

    @property
    def final(self) -> bool:
        """Whether nothing that a watch could show would change it."""
        over = self.finding is ObservedState.FINISHED and self.released and not self.cause_unknown
        return over or self.finding is ObservedState.CLEAN

    @property
    def cause_unknown(self) -> bool:
        """The copy has failed for its pods, and the watch of those may be a moment behind."""
        outcome = self.copy_state.outcome if self.copy_state else None
        counted = outcome is not None and outcome.reason == "BackoffLimitExceeded"
        return counted and not (self.disruptions or self.failed_container)

    @property
    def settled(self) -> bool:
        """Whether the order needs no further try; any later change will come from a watch."""
        if self.look_again or not all(each.settled for each in self.alternatives.values()):
            return False
        if NO_ROOM in (self.reason, self.growth and self.growth.reason):
            # It may rest on a survey from just before the watch's last event.
            return False
        if self.lacks_pods or self.reason == UNSCHEDULABLE:
            # No watch shows a pod that is refused, or a node that comes.
            return False
        if self.finding in (ObservedState.PODS_READY, ObservedState.FINISHED):
            return self.released
        return self.finding not in (
            ObservedState.BLOCKED,
            ObservedState.STOPPING,
            ObservedState.ERROR,
        )


class Orphans(Message):
    type: Literal["strays"] = "strays"
    orphans: list[Orphan] = Field(alias="strays")


class Health(StrEnum):
    READY = "Ready"
    UNREACHABLE = "Unreachable"
    UNAUTHORIZED = "Unauthorized"
    BAD_KUBECONFIG = "BadKubeconfig"
    WRONG_CLUSTER = "WrongCluster"
    MISSING_CRD = "MissingCRD"
    MISSING_RIGHTS = "MissingRights"
    WATCH_STALLED = "WatchStalled"
    THROTTLED = "Throttled"
    # The dispatcher's own verdicts, where it hears no probe that it can use.
    AWAITING_AGENT = "AwaitingAgent"
    AGENT_SILENT = "AgentSilent"
    NO_REDIS_USER = "NoRedisUser"
    UNKNOWN_VERSION = "UnknownVersion"


class Probe(Message):
    type: Literal["probe"] = "probe"
    health: Health
    message: str = ""
    covers: float
    """The seconds since this observer's last probe."""
    server_version: str | None = None
    topology_schedulers: list[str] | None = None
    detected_provider: ProviderName | None = None
    pools: list[Pool] | None = Field(default=None, max_length=MAX_POOLS)
    """None if they were not read this time."""
    idle_nodes: list[IdleNodes] | None = Field(default=None, max_length=MAX_GROUPS)
    """None if the cluster's nodes cannot be read."""
    objects: int | None = None
    """How many objects of ours the cluster holds, when its watches are current."""
    cluster_uid: str | None = None
    """From an agent whose cluster is not pinned yet."""
    deleted_in_azure: str | None = None
    """The resource id of a cluster that does not answer, if Azure says that it is gone."""


class AgentConfig(Message):
    """What an agent needs to know of its WorkerCluster, which it cannot read."""

    cluster_uid: str | None = None
    """None until the dispatcher has accepted the cluster that the agent runs in."""
    capacity_provider: ProviderName | None = None
    """None if the agent is to detect it."""
    provisioning_requests: bool = True
    """How release 0.1.0 names the provider."""
    namespaces: tuple[str, ...] | None = None

    @property
    def provider(self) -> Provider:
        return provider_for(self.capacity_provider, by_free_room=not self.provisioning_requests)


Instruction = Order | GarbageCollection
Upstream = Report | Orphans | Probe

_WHEN_USED = ConfigDict(defer_build=True)
INSTRUCTION: TypeAdapter[Instruction] = TypeAdapter(
    Annotated[Instruction, Field(discriminator="type")], config=_WHEN_USED
)
UPSTREAM: TypeAdapter[Upstream] = TypeAdapter(
    Annotated[Upstream, Field(discriminator="type")], config=_WHEN_USED
)
