"""How a queue's jobs are raced: `spec.dispatch` of a GlobalQueue."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from cluster_adapters.names import ATOMIC_SCALE_UP_CLASS
from dispatcher.api.base import Duration, LabelSelector, Model, Name, rule

MAX_CLUSTERS = 256


class RetryStrategy(Model):
    """Fresh requests on a cluster whose request failed or whose booking expired."""

    backoff_limit_count: int = Field(default=3, ge=0)
    """Retries on one cluster in one attempt."""
    backoff_base_seconds: int = Field(default=10, ge=0)
    """The pause before the first retry; it doubles."""
    backoff_max_seconds: int = Field(default=600, ge=0)


class Provisioning(Model):
    """What is asked of each cluster's autoscaler."""

    class_name: Name = ATOMIC_SCALE_UP_CLASS
    parameters: dict[str, Annotated[str, Field(max_length=255)]] | None = Field(
        default=None, max_length=100
    )
    """Passed on in each ProvisioningRequest."""
    managed_resources: list[str] | None = Field(default=None, max_length=100)
    """Only pods that ask for one of these are provisioned for. Default: all pods."""
    timeout: Duration = 30 * 60.0
    """After this long without a winner the job returns its quota and waits its turn again."""
    retry_strategy: RetryStrategy = RetryStrategy()


class Requeue(Model):
    """The pause before a job that was sent back may race again."""

    backoff_base: Duration = 10.0
    """Doubles with each failed start in a row."""
    backoff_max: Duration = 10 * 60.0


class FailoverPolicy(StrEnum):
    RESTART = "Restart"
    LEASE = "Lease"
    WAIT = "Wait"


class Failover(Model):
    """What happens to a job whose cluster is lost."""

    policy: FailoverPolicy = FailoverPolicy.RESTART
    """Restart: race again, at the risk of an overlap. Lease: race again once the lost cluster
    must have stopped the job. Wait: stay until the cluster returns or is fenced."""
    lost_after: Duration = 15 * 60.0
    """How long a cluster's probes must fail before it counts as lost."""
    lease_margin: Duration = 30.0
    """Extra wait after a lease ends. It must cover the clock skew between the clusters."""


class Dispatch(Model):
    """Where and how jobs race. An attempt keeps the settings that it was admitted with."""

    model_config = ConfigDict(
        json_schema_extra=rule(
            "!(has(self.clusters) && has(self.clusterSelector))",
            "set clusters or clusterSelector, not both",
        )
    )

    clusters: list[Name] | None = Field(default=None, min_length=1, max_length=MAX_CLUSTERS)
    """The WorkerClusters that race. Default: every cluster."""
    cluster_selector: LabelSelector | None = None
    """Chooses the WorkerClusters by label instead."""
    strategy: Literal["AllAtOnce"] = "AllAtOnce"
    provisioning: Provisioning = Provisioning()
    pods_ready_timeout: Duration = 20 * 60.0
    """Pods that are not all ready for this long send the job back to the race."""
    retain_finished: Duration = 10 * 60.0
    """How long a finished copy stays on its cluster, so that its logs can be read."""
    requeue: Requeue = Requeue()
    failover: Failover = Failover()

    @model_validator(mode="after")
    def _one_way_to_choose_clusters(self) -> Self:
        if self.clusters and self.cluster_selector:
            raise ValueError("set clusters or clusterSelector, not both")
        return self
