"""A service's copy is stopped only for a true cause, or once its successor is ready."""

from cluster_adapters.kube.objects import is_deleting
from tests.simulation.checks.evictions import EvictionsHaveCauses
from tests.simulation.manifests import PODS_READY_TIMEOUT, SERVICE_KINDS, image_of, is_broken

_ONLY_WHILE_STARTING = ("RoomTaken", "NodeLost", "PodDisrupted")
_NEWS_SECONDS = 10.0


class ServicesKeepServing(EvictionsHaveCauses):
    promise = "services keep serving"

    def begin(self):
        if not self.scenario.services:
            return
        super().begin()
        self._has_served = set()
        """The copies that their Workload has shown as Running."""
        self._none_ready = {}
        """When a copy that has served first had no ready replica, and when it last had none."""
        self._none_ready_at = {}
        self._some_ready_at = {}
        self._drained_at = {}
        for resource in SERVICE_KINDS:
            self.watch_clusters(resource, self._service_copy_changed)

    def _registration_changed(self, old, new):
        super()._registration_changed(old, new)
        if ((name := (new or old)["metadata"]["name"]), "draining") in self._flagged:
            self._drained_at.setdefault(name, self.world.now)

    def _copy_changed(self, cluster, old, new):
        """Jobs have a check of their own."""

    def _service_copy_changed(self, cluster, old, new):
        copy = old and self.truth.copies.get(old["metadata"]["uid"])
        if not copy:
            return
        now = self.world.now
        if _ready(old) < old["spec"]["replicas"]:
            self._unready_until[copy] = now
        (self._some_ready_at if _ready(old) else self._none_ready_at)[copy] = now
        if copy in self._has_served and new and not (_ready(old) and _ready(new)):
            self._none_ready[copy] = self._none_ready.get(copy, (now,))[0], now
        if new is None and cluster.caller and copy.pods and copy not in self._evicted:
            self.fail(f"the running copy of {copy.job.plan.name} was deleted, but not evicted")

    def _workload_changed(self, old, new):
        before, after = ((each or {}).get("status", {}) for each in (old, new))
        for victim in after.get("preemption", {}).get("victims", []):
            self._claims.setdefault((victim["uid"], victim["attempt"]), []).append(new)
        if new is None or "serving" not in new["spec"]:
            return
        kept = self._kept(after)
        if after.get("phase") == "Running":
            winner = self._winner(after)
            if winner in self._some_ready_at and not _ready(winner.latest):
                # Its last ready replica can go just before it is shown as Running.
                self._none_ready.setdefault(winner, (self._some_ready_at[winner], self.world.now))
            self._has_served.add(winner)
        for copy in self._kept(before):
            if copy not in kept:
                self._evicted.add(copy)
                self._judge(copy, kept, before, new)

    def _kept(self, status):
        return [
            self.truth.copies[lane["copyUID"]]
            for lane in status.get("clusters", [])
            if lane.get("order") in ("Start", "Watch")
            and lane["state"] != "Stranded"
            and lane.get("copyUID") in self.truth.copies
        ]

    def _judge(self, copy, kept, before, workload):
        status, name = workload["status"], copy.job.plan.name
        evicted = status.get("evictedAt") != before.get("evictedAt")
        reason = status.get("lastEviction", {}).get("reason") if evicted else None
        if kept and self._is_replaced(copy, kept[0]):
            self.world.note("service moved", name)
        elif kept and copy.committed_at > kept[0].committed_at:
            self.world.note("successor given up", name)
        elif reason and self._really_happened(reason, copy, workload):
            self.world.note(f"service evicted: {reason}", name)
        elif not (is_deleting(workload) or self._is_gone(copy)):
            self.fail(f"{name} left {copy.cluster.name} with {copy.ready} ready, for {reason}")

    def _is_replaced(self, copy, successor):
        """It may have been scaled meanwhile, and a replica may have failed since the report."""
        later = successor.committed_at > copy.committed_at
        return later and (successor.most_ready or not successor.latest["spec"]["replicas"])

    def _is_gone(self, copy):
        """During a move, the earlier copy can be lost without an eviction."""
        causes = ("CopyLost", "ClusterLost", "ClusterFenced", "ClusterRemoved")
        gone = any(self._really_happened(cause, copy, None) for cause in causes)
        return gone and copy.job.plan.stateless and (copy.written_off or not copy.exists)

    def _really_happened(self, reason, copy, workload):
        has_served = copy in self._has_served
        if reason == "JobChanged" or (has_served and reason in _ONLY_WHILE_STARTING):
            return False
        if reason == "ClusterDrained" and copy.job.plan.stateless and copy.ready:
            # It had nothing to keep, as far as anybody could know.
            drained_at = self._drained_at.get(copy.cluster.name, self.world.now)
            was_unready = self._none_ready_at.get(copy, 0.0) >= drained_at - _NEWS_SECONDS
            if _ready(copy.latest) and not was_unready:
                return False
        return super()._really_happened(reason, copy, workload)

    def _may_be_given_up(self, copy):
        return copy.job.plan.stateless

    def _was_unready_late(self, copy):
        latest, now = copy.latest, self.world.now
        patience = PODS_READY_TIMEOUT - 2 * self.scenario.max_skew
        if copy not in self._has_served:
            still = copy.exists and _ready(latest) < max(latest["spec"]["replicas"], 1)
            until = now if still else self._unready_until.get(copy, 0.0)
            return until >= copy.committed_at + patience
        image = image_of(latest["spec"]["template"])
        if is_broken(image) and image != image_of(copy.first["spec"]["template"]):
            return False
        first, last = self._none_ready.get(copy, (now, now))
        return (last if _ready(latest) else now) - first >= patience


def _ready(copy):
    return copy.get("status", {}).get("readyReplicas", 0)
