"""Queues, flavors and priorities. Fields that Kueue has keep its names and meanings."""

from enum import StrEnum
from typing import Annotated, ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from dispatcher.api.base import (
    ApiObject,
    Column,
    Conditions,
    LabelSelector,
    LabelValue,
    Model,
    Name,
    Quantity,
    Taint,
    Toleration,
    first_repeated,
    keyed_by,
    own_resource,
    rule,
)
from dispatcher.api.dispatch import Dispatch

ResourceName = Annotated[str, Field(min_length=1, max_length=317)]

_ACTIVE = Column(name="Active", json_path='.status.conditions[?(@.type=="Active")].status')
_PENDING = Column(name="Pending", json_path=".status.pendingWorkloads", type="integer")
_RESERVING = Column(name="Reserving", json_path=".status.reservingWorkloads", type="integer")


class ResourceFlavorSpec(Model):
    node_labels: dict[str, LabelValue] = Field(default_factory=dict, max_length=8)
    """Added to the nodeSelector of pods that take this flavor."""
    node_taints: list[Taint] = Field(default_factory=list, max_length=8)
    """Only pods that tolerate these may take this flavor."""
    tolerations: list[Toleration] = Field(default_factory=list, max_length=8)
    """Added to pods that take this flavor."""


class ResourceFlavor(ApiObject):
    """A kind of node, the same on every worker cluster."""

    resource = own_resource("ResourceFlavor", "resourceflavors", namespaced=False)
    columns: ClassVar = [Column(name="Node labels", json_path=".spec.nodeLabels")]

    spec: ResourceFlavorSpec = ResourceFlavorSpec()


class ResourceQuota(Model):
    name: ResourceName
    nominal_quota: Quantity
    """How much the queue's jobs may hold at once, over the whole fleet."""


class FlavorQuotas(Model):
    name: Name
    resources: Annotated[list[ResourceQuota], keyed_by("name", min_length=1, max_length=64)]


class ResourceGroup(Model):
    """Resources that a pod must take from one and the same flavor."""

    model_config = ConfigDict(
        json_schema_extra=rule(
            "self.flavors.all(f, size(f.resources) == size(self.coveredResources))",
            "each flavor must give a quota for exactly the coveredResources",
        )
    )

    covered_resources: list[ResourceName] = Field(min_length=1, max_length=64)
    flavors: Annotated[list[FlavorQuotas], keyed_by("name", min_length=1, max_length=64)]
    """Tried in this order."""


class QueueingStrategy(StrEnum):
    STRICT_FIFO = "StrictFIFO"
    BEST_EFFORT_FIFO = "BestEffortFIFO"


class GlobalQueueSpec(Model):
    namespace_selector: LabelSelector | None = None
    """The namespaces that may use the queue: {} is all of them, and unset is none."""
    queueing_strategy: QueueingStrategy = QueueingStrategy.BEST_EFFORT_FIFO
    """Under StrictFIFO a job that does not fit yet holds back those behind it."""
    resource_groups: list[ResourceGroup] = Field(default_factory=list, max_length=16)
    dispatch: Dispatch = Dispatch()

    def contradiction(self) -> str | None:
        """What the CRD's schema cannot rule out."""
        covered = [name for group in self.resource_groups for name in group.covered_resources]
        flavors = [flavor.name for group in self.resource_groups for flavor in group.flavors]
        if repeated := first_repeated(covered) or first_repeated(flavors):
            return f"resourceGroups name {repeated} twice; keep it in one group"
        for group in self.resource_groups:
            for flavor in group.flavors:
                if sorted(quota.name for quota in flavor.resources) != sorted(
                    group.covered_resources
                ):
                    return (
                        f"flavor {flavor.name} must give a quota for exactly its group's "
                        f"coveredResources ({', '.join(group.covered_resources)})"
                    )
        return None


class ResourceUsage(Model):
    name: str
    total: Quantity


class FlavorUsage(Model):
    name: str
    resources: list[ResourceUsage]


class GlobalQueueStatus(Model):
    pending_workloads: int = 0
    reserving_workloads: int = 0
    """Jobs that hold quota, racing or running."""
    flavors_reservation: list[FlavorUsage] = Field(default_factory=list)
    conditions: Conditions = Field(default_factory=list)


class GlobalQueue(ApiObject):
    """Quota over the whole fleet, and how its jobs race."""

    resource = own_resource("GlobalQueue", "globalqueues", namespaced=False)
    short_names: ClassVar = ["gq"]
    columns: ClassVar = [
        _ACTIVE,
        _PENDING,
        _RESERVING,
        Column(name="Strategy", json_path=".spec.dispatch.strategy"),
        Column(name="Clusters", json_path=".spec.dispatch.clusters", priority=1),
    ]

    spec: GlobalQueueSpec
    status: GlobalQueueStatus = GlobalQueueStatus()


class LocalQueueSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rule(
            "has(self.clusterQueue) != has(self.globalQueue)",
            "name the GlobalQueue in clusterQueue or in globalQueue, not both",
        )
    )

    cluster_queue: Name | None = None
    """The GlobalQueue that this queue feeds, under Kueue's name for the field."""
    global_queue: Name | None = None
    """Another spelling of clusterQueue."""

    @model_validator(mode="after")
    def _names_one_queue(self) -> Self:
        if (self.cluster_queue is None) == (self.global_queue is None):
            raise ValueError("name the GlobalQueue in clusterQueue or in globalQueue, not both")
        return self

    @property
    def target(self) -> str:
        return self.cluster_queue or self.global_queue or ""


class LocalQueue(ApiObject):
    """A namespace's door to a GlobalQueue. Jobs name it in their queue label."""

    resource = own_resource("LocalQueue", "localqueues", namespaced=True)
    columns: ClassVar = [Column(name="Global queue", json_path=".spec.*")]

    spec: LocalQueueSpec


class WorkloadPriorityClass(ApiObject):
    """A priority for queueing, named in a job's kueue.x-k8s.io/priority-class label."""

    resource = own_resource("WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
    columns: ClassVar = [Column(name="Value", json_path=".value", type="integer")]

    value: int = Field(ge=-(2**31), lt=2**31)
    """Higher goes first."""
    description: str | None = None
