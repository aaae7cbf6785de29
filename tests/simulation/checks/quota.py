"""Pods, and requests that are still wanted, never add up to more than the quota."""

from collections import Counter

from cluster_adapters.kube.resources import PODS, PROVISIONING_REQUESTS
from cluster_adapters.ownership import Owner
from dispatcher.api.workload import Workload
from tests.simulation.checks.base import Check


class QuotaHolds(Check):
    promise = "quota holds"

    def begin(self):
        self.watch_clusters(PODS, self._changed)
        self.watch_clusters(PROVISIONING_REQUESTS, self._changed)

    def _changed(self, cluster, old, new):
        if old is not None:
            return
        taken = self._in_pods() | self._in_requests()
        if taken.total() > self.scenario.quota:
            self.fail(f"{dict(taken)} exceed the quota of {self.scenario.quota}")

    def _in_pods(self):
        taken = Counter()
        for copy in self.truth.copies.values():
            # Its quota was written off, and may have gone to another job before it came back.
            if copy.pods and not (copy.ever_written_off and self.scenario.policy == "Restart"):
                taken[copy.job.plan.name] += len(copy.pods)
        return taken

    def _in_requests(self):
        """A job counts once however many clusters it asks. A withdrawn request counts no more."""
        taken, workloads = Counter(), self.fleet.manager.stored(Workload.resource)
        for cluster in self.fleet.clusters.values():
            for request in cluster.stored(PROVISIONING_REQUESTS).values():
                owner = Owner.of(request)
                workload = workloads.get((owner.namespace, owner.workload_name), {})
                if any(
                    (lane["name"], lane["serial"]) == (cluster.name, owner.serial)
                    and lane.get("order") in ("Provision", "Prepare")
                    and workload["metadata"]["uid"] == owner.workload_uid
                    for lane in workload.get("status", {}).get("clusters", [])
                ):
                    count = sum(pods["count"] for pods in request["spec"]["podSets"])
                    taken |= Counter({workload["spec"]["jobRef"]["name"]: count})
        return taken
