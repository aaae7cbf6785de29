"""The drills by name. Light to import, so that the command line can check a name at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Drill:
    name: str
    fault: str
    live: bool = False
    """Whether it can be staged on a real fleet."""
    uses_policy: bool = False


DRILLS = {
    drill.name: drill
    for drill in (
        Drill("cluster-loss", "A cluster's nodes and control plane die", True, uses_policy=True),
        Drill("partition", "A cluster is cut off while its pods run on", uses_policy=True),
        Drill("stockout", "A cluster has no GPUs to give", live=True),
        Drill("spot-eviction", "A running job loses a node for good"),
        Drill("dispatcher-crash", "The leading dispatcher is killed"),
        Drill("worker-crash", "The worker that observes the clusters is killed"),
        Drill("redis-loss", "Redis is killed, comes back rolled back, and is flushed"),
        Drill("manager-outage", "The manager's API server is away for longer than the Lease"),
    )
}
