"""How a queue's jobs are raced: `spec.dispatch` of a GlobalQueue."""

from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from cluster_adapters.names import ATOMIC_SCALE_UP_CLASS
from dispatcher.api.base import Amount, Duration, LabelSelector, Model, Name, rules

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
    """className and parameters apply only to pods that ask for one of these. The others get a
    request of the default class. Default: all pods."""
    timeout: Duration = 30 * 60.0
    """After this long without a winner the job returns its quota and queues again."""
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

    policy: FailoverPolicy = FailoverPolicy.WAIT
    """Wait: stay until the cluster returns or is fenced. Lease: race again once the lost cluster
    must have stopped the job. Restart: race again, at the risk of two copies running at once."""
    lost_after: Duration = 15 * 60.0
    """How long a cluster's probes must fail before it counts as lost."""
    lease_margin: Duration = 30.0
    """Extra wait after a lease ends. It must cover the clock skew between the clusters."""


class StrategyName(StrEnum):
    ALL_AT_ONCE = "AllAtOnce"
    INCREMENTAL = "Incremental"
    ADAPTIVE = "Adaptive"


class Incremental(Model):
    """For the strategy of that name."""

    step_size: int = Field(default=1, ge=1, le=MAX_CLUSTERS)
    """How many clusters each round adds."""
    delay: Duration = 3 * 60.0
    """The length of a round."""


class Adaptive(Model):
    """For the strategy of that name."""

    wait_cost: Amount = Decimal(34)
    """How many idle node-minutes are as bad as one minute of a job's waiting. With prices, those
    are minutes of the cheapest cluster's nodes."""


_ONE_WAY = "set clusters or clusterSelector, not both"
_NEEDS_STRATEGY = "{0} applies only with strategy: {1}; set that, or remove {0}"
_SETTINGS_OF = {"incremental": StrategyName.INCREMENTAL, "adaptive": StrategyName.ADAPTIVE}


class Dispatch(Model):
    """Where and how jobs race. An attempt keeps its settings, unless Restart is given up."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            {"!(has(self.clusters) && has(self.clusterSelector))": _ONE_WAY}
            | {
                f"!has(self.{field}) || (has(self.strategy) && self.strategy == '{name}')": (
                    _NEEDS_STRATEGY.format(field, name)
                )
                for field, name in _SETTINGS_OF.items()
            }
        )
    )

    clusters: list[Name] | None = Field(default=None, min_length=1, max_length=MAX_CLUSTERS)
    """The WorkerClusters that race. Default: every cluster."""
    cluster_selector: LabelSelector | None = None
    """Chooses the WorkerClusters by label instead."""
    strategy: StrategyName = StrategyName.ADAPTIVE
    """Adaptive learns which cluster to ask first, and when one more is worth its idle nodes.
    AllAtOnce asks them all together. Incremental asks them in order, more after each delay."""
    incremental: Incremental | None = None
    adaptive: Adaptive | None = None
    preferred_head_start: Duration = 5 * 60.0
    """For how long only the clusters that a job prefers are asked, while one of them can deliver.
    At most half of provisioning.timeout counts."""
    provisioning: Provisioning = Provisioning()
    pods_ready_timeout: Duration = 20 * 60.0
    """Pods that are not all ready for this long send the job back to the race."""
    retain_finished: Duration = 10 * 60.0
    """How long a finished copy stays on its cluster, so that its pods can be looked at."""
    requeue: Requeue = Requeue()
    failover: Failover = Failover()

    @property
    def head_start(self) -> float:
        return min(self.preferred_head_start, self.provisioning.timeout / 2)

    @model_validator(mode="after")
    def _has_no_contradiction(self) -> Self:
        if self.clusters and self.cluster_selector:
            raise ValueError(_ONE_WAY)
        for field, name in _SETTINGS_OF.items():
            if getattr(self, field) and self.strategy is not name:
                raise ValueError(_NEEDS_STRATEGY.format(field, name))
        return self
