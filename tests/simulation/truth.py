"""What has really happened to each job, gathered from the API servers as they change."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import or_

from cluster_adapters.kube.objects import annotations_of, is_deleting, true_condition
from cluster_adapters.kube.resources import JOBS
from cluster_adapters.names import LEASED_ANNOTATION
from dispatcher.api.workload import Workload
from tests.simulation.asks import Asks
from tests.simulation.manifests import JOB_ANNOTATION, SERVICE_KINDS, requests_of
from tests.simulation.model.apps.base import is_available
from tests.simulation.model.kubelet import (
    JOB_PODS,
    SERVICE_PODS,
    has_ended,
    job_uid_of,
    service_uid_of,
)


@dataclass(eq=False)
class Copy:
    uid: str
    cluster: object
    job: "JobHistory"
    first: dict
    latest: dict
    exists: bool = True
    pods: dict = field(default_factory=dict)
    """Those that have not ended."""
    committed_at: float | None = None
    written_off: bool = False
    """Roadstead has given up on it without confirmation, and has not taken it back."""
    ever_written_off: bool = False
    lost_a_node: bool = False

    @property
    def counted(self):
        """The quota that its pods need. If it was written off, that may have gone to others."""
        written_off = self.ever_written_off and self.job.may_restart
        return _requests(() if written_off else self.pods.values())

    def note_pod(self, name, pod):
        if pod:
            self.pods[name] = pod
        else:
            self.pods.pop(name, None)

    @property
    def gang(self):
        """The pods that it needs at once. What an elastic copy gains later is not among them."""
        spec = (self.first if self.job.plan.elastic else self.latest)["spec"]
        done = self.latest.get("status", {}).get("succeeded", 0)
        return min(spec["parallelism"], spec["completions"] - done)

    @property
    def is_wanted(self):
        lanes = (self.job.workload or {}).get("status", {}).get("clusters", [])
        return any(
            (each.get("copyUID"), each.get("order")) == (self.uid, "Start") for each in lanes
        )

    def condition(self, kind):
        return true_condition(self.latest.get("status"), kind)

    @property
    def finished(self):
        """With a result of the job's own. A lease that ran out is none."""
        return bool(self.condition("Complete") or (self.condition("Failed") and not self.expired))

    @property
    def expired(self):
        target = self.condition("FailureTarget")
        deadline = self.latest["spec"].get("activeDeadlineSeconds")
        timed_out = target is not None and target["reason"] == "DeadlineExceeded"
        return timed_out and deadline != self.deadline

    @property
    def deadline(self):
        """What was left of the job's own when this copy was made."""
        own = annotations_of(self.first).get(LEASED_ANNOTATION)
        if own is None:
            return self.first["spec"].get("activeDeadlineSeconds")
        return int(own) if own.isdecimal() else None


@dataclass(eq=False)
class ServiceCopy(Copy):
    has_had_pods: bool = False
    is_left_behind: bool = False
    most_ready: int = 0
    """The most that it had at a time when it had all that it wanted. That is 0 if it never had."""
    most_staying: dict = field(default_factory=dict)
    """By terminating pod, the most that the staying pods have taken since it was one of them."""

    @property
    def staying(self):
        return _requests(pod for pod in self.pods.values() if not is_deleting(pod))

    @property
    def ready(self):
        return sum(map(is_available, self.pods.values()))

    @property
    def counted(self):
        """A terminating pod counts until it has ended, or its controller has made one in its place.

        Kubernetes does that at once, whatever `maxSurge` says, so no quota can be held for both.
        """
        return super().counted & reduce(or_, self.most_staying.values(), self.staying)

    def note_lane(self, lane):
        """The copy that a move has left behind is given up on if its cluster is lost meanwhile."""
        was, self.is_left_behind = self.is_left_behind, "predecessor" in lane
        if was and not self.is_left_behind and lane.get("order") in ("Withdraw", None):
            self.ever_written_off |= self.cluster.was_lost()

    def note_pod(self, name, pod):
        before = self.staying
        super().note_pod(name, pod)
        self.has_had_pods = True
        self.most_staying = {
            name: self.most_staying.get(name, before) | self.staying
            for name, pod in self.pods.items()
            if is_deleting(pod)
        }
        if self.ready >= self.latest["spec"]["replicas"]:
            self.most_ready = max(self.most_ready, self.ready)


def _requests(pods):
    return sum(map(requests_of, pods), Counter())


def quota_held(workload):
    """By its copy, and by an earlier one that it is about to replace."""
    status = (workload or {}).get("status", {})
    earlier = (lane.get("predecessor", {}) for lane in status.get("clusters", []))
    usages = (
        Counter({name: int(amount) for name, amount in each.get("resourceUsage", {}).items()})
        for admission in (status.get("admission", {}), *earlier)
        for each in admission.get("podSetAssignments", [])
    )
    return sum(usages, Counter())


@dataclass(eq=False)
class JobHistory:
    plan: object
    may_restart: bool
    """Whether a copy that was given up on may run beside its successor."""
    copies: list = field(default_factory=list)
    workload: dict | None = None
    result: dict | None = None
    overlap_reported: bool = False


class Truth:
    """Watches first, so that every check sees it up to date."""

    def __init__(self, fleet):
        scenario = fleet.scenario
        self.jobs = {p.name: JobHistory(p, scenario.policy == "Restart") for p in scenario.jobs}
        self.jobs |= {plan.name: JobHistory(plan, plan.stateless) for plan in scenario.services}
        self.copies = {}
        self.asks = {name: Asks(cluster) for name, cluster in fleet.clusters.items()}
        self._world = fleet.world
        fleet.manager.watch(Workload.resource, self._workload_changed)
        for cluster in fleet.clusters.values():
            cluster.watch(JOBS, partial(self._copy_changed, Copy, cluster))
            for resource in SERVICE_KINDS:
                cluster.watch(resource, partial(self._copy_changed, ServiceCopy, cluster))
            cluster.watch(SERVICE_PODS, self._pod_changed)
            cluster.watch(JOB_PODS, self._pod_changed)

    def job_of(self, workload):
        return self.jobs[workload["spec"]["jobRef"]["name"]]

    def copy_of(self, pod):
        return self.copies[job_uid_of(pod) or service_uid_of(pod)]

    def _copy_changed(self, kind, cluster, old, new):
        obj = new or old
        uid, template = obj["metadata"]["uid"], obj["spec"].get("template")
        if template and old is None:
            job = self.jobs[annotations_of(template)[JOB_ANNOTATION]]
            self.copies[uid] = kind(uid, cluster, job, obj, obj)
            job.copies.append(self.copies[uid])
        elif template:
            self.copies[uid].latest, self.copies[uid].exists = obj, new is not None

    def _pod_changed(self, old, new):
        copy, name = self.copy_of(new or old), (new or old)["metadata"]["name"]
        if new and true_condition(new["status"], "DisruptionTarget"):
            copy.lost_a_node = True
        copy.note_pod(name, new if new and not has_ended(new) else None)

    def _workload_changed(self, old, new):
        job = self.job_of(new or old)
        job.workload, status = new, (new or {}).get("status", {})
        job.result = job.result or status.get("result")
        job.overlap_reported |= bool(true_condition(status, "Overlap"))
        for lane in status.get("clusters", []):
            if copy := self.copies.get(lane.get("copyUID")):
                copy.committed_at = copy.committed_at or self._world.now
                if lane["state"] in ("Stranded", "Won"):
                    copy.written_off = lane["state"] == "Stranded"
                    copy.ever_written_off |= copy.written_off
        lanes = {lane.get("copyUID"): lane for lane in status.get("clusters", [])}
        for copy in job.copies:
            if isinstance(copy, ServiceCopy):
                copy.note_lane(lanes.get(copy.uid, {}))
