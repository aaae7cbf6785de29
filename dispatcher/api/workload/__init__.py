"""The record of one job's way through Roadstead."""

from typing import ClassVar

from pydantic import Field

from cluster_adapters.names import FINALIZER
from dispatcher.api.base import ApiObject, Column, own_resource, rule
from dispatcher.api.workload.admission import (
    Admission,
    Growth,
    GrowthStage,
    PodSetAssignment,
    Preemption,
    PreemptionReason,
    Preemptor,
    ServingAdmission,
    Victim,
)
from dispatcher.api.workload.lanes import Alternative, Lane, LaneState, Lease
from dispatcher.api.workload.spec import (
    MAX_POD_SETS,
    MAX_PREFERRED_FLAVORS,
    MAX_USER_NAME,
    JobRef,
    PodSet,
    Serving,
    WorkloadSpec,
)
from dispatcher.api.workload.status import (
    MAX_ALTERNATIVES,
    MAX_IDLE_ENTRIES,
    MAX_STEPS,
    MAX_USAGE_LINES,
    Move,
    Phase,
    Result,
    ServingStatus,
    WorkloadStatus,
    WrittenClaims,
)

__all__ = [
    "MAX_ALTERNATIVES",
    "MAX_IDLE_ENTRIES",
    "MAX_JOB_NAME",
    "MAX_POD_SETS",
    "MAX_PREFERRED_FLAVORS",
    "MAX_STEPS",
    "MAX_USAGE_LINES",
    "MAX_USER_NAME",
    "Admission",
    "Alternative",
    "Growth",
    "GrowthStage",
    "JobRef",
    "Lane",
    "LaneState",
    "Lease",
    "Move",
    "Phase",
    "PodSet",
    "PodSetAssignment",
    "Preemption",
    "PreemptionReason",
    "Preemptor",
    "Result",
    "Serving",
    "ServingAdmission",
    "ServingStatus",
    "Victim",
    "Workload",
    "WorkloadSpec",
    "WorkloadStatus",
    "WrittenClaims",
    "workload_name",
]

MAX_JOB_NAME = 200


class Workload(ApiObject):
    """One job's queueing, race and result. Deleting it cancels the job."""

    resource = own_resource("Workload", "workloads", namespaced=True)
    short_names: ClassVar = ["rwl"]
    selectable_fields: ClassVar = [".status.attempt", ".status.phase"]
    columns: ClassVar = [
        Column(name="Job", json_path=".spec.jobRef.name"),
        Column(name="Queue", json_path=".spec.queueName"),
        Column(name="Phase", json_path=".status.phase"),
        Column(name="Cluster", json_path=".status.clusterName"),
        Column(name="Attempt", json_path=".status.attempt", type="integer"),
        Column(name="Reason", json_path=".status.reason"),
        Column(name="Ready", json_path=".status.serving.readyReplicas", type="integer"),
        Column(name="Address", json_path=".status.serving.address"),
        Column(name="Priority", json_path=".spec.priority", type="integer", priority=1),
        # With these, the columns are enough to sort, filter and page a long list.
        Column(name="Kind", json_path=".spec.jobRef.kind", priority=1),
        Column(name="Group", json_path=r".metadata.labels.roadstead\.io/group", priority=1),
        Column(name="User", json_path=".spec.submittedBy", priority=1),
        Column(name="Submitted", json_path=".spec.submittedAt", priority=1),
        Column(name="Order", json_path=".spec.submitOrder", type="integer", priority=1),
        Column(name="Namespace", json_path=".metadata.namespace", priority=1),
        Column(name="UID", json_path=".metadata.uid", priority=1),
        Column(name="Message", json_path=".status.message", priority=1),
    ]

    spec: WorkloadSpec = Field(
        json_schema_extra=rule(
            "has(self.submittedBy) ? has(oldSelf.submittedBy) && "
            "self.submittedBy == oldSelf.submittedBy : !has(oldSelf.submittedBy)",
            "submittedBy is immutable",
        )
    )
    status: WorkloadStatus = Field(default_factory=WorkloadStatus)

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def submission(self) -> tuple[float, int]:
        """Sorts jobs in the order in which they were submitted."""
        return self.spec.submitted_at, self.spec.submit_order

    @property
    def closed(self) -> bool:
        """Over, with every cluster clean. The finalizer's removal is the record of that."""
        over = self.status.result is not None or self.deleting
        return over and FINALIZER not in self.metadata.finalizers

    @property
    def waits_for_history(self) -> bool:
        """Over and clean, but not closed. That lasts only while its record cannot be stored."""
        clean = all(lane.order is None for lane in self.status.clusters)
        return self.status.result is not None and clean and not self.closed


def workload_name(job_name: str, job_uid: str) -> str:
    return f"{job_name[:MAX_JOB_NAME].rstrip('.-')}-{job_uid}"
