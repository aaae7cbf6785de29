"""What `roadstead why -o json` prints. It is worked out on demand, and stored nowhere."""

from pydantic import Field

from dispatcher.api.base import Cause, Model, Time
from dispatcher.api.workload import LaneState, Phase


class Diagnosis(Model):
    code: str
    message: str = ""
    remedy: str = ""


class ClusterDiagnosis(Diagnosis):
    name: str
    state: LaneState
    choice: Cause | None = None
    """Why the strategy has asked it, or has not."""


class Shortage(Model):
    flavor: str
    resource: str
    needed: str
    short: str


class Holder(Model):
    job: str
    """Its namespace and name."""
    global_queue: str
    phase: Phase
    priority: int
    holds: str


class QueueStanding(Model):
    local_queue: str
    global_queue: str | None = None
    local_position: int | None = None
    global_position: int | None = None
    """Unset for a reader who may not list every namespace's Workloads."""
    shortages: list[Shortage] = Field(default_factory=list)
    holders: list[Holder] = Field(default_factory=list)
    """The largest, of those that the reader may see."""
    more_holders: int = 0


class Deadline(Model):
    at: Time
    then: str


class Explanation(Diagnosis):
    namespace: str
    name: str
    kind: str
    workload: str | None = None
    phase: Phase = Phase.PENDING
    attempt: int = 0
    cluster_name: str | None = None
    queue: QueueStanding | None = None
    clusters: list[ClusterDiagnosis] = Field(default_factory=list)
    next_deadline: Deadline | None = None
    last_eviction: Cause | None = None
