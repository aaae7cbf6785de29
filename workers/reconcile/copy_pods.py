"""What a started copy's pods show that its own status does not."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cluster_adapters.capacity import allocatable
from cluster_adapters.kinds.base import CopyState, JobKind, enough_ready
from cluster_adapters.kinds.custom import CustomKind
from cluster_adapters.kinds.serving.base import ServingKind
from cluster_adapters.kinds.serving.operated import OperatedKind
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import KubeError
from cluster_adapters.kube.objects import Obj, is_deleting
from cluster_adapters.kube.resources import NODES, PODS
from cluster_adapters.ownership import Owner
from cluster_adapters.pods import pod_trouble
from cluster_adapters.pods.pod_trouble import PodEnd, Trouble
from cluster_adapters.pods.spec import is_live
from workers.capacity.dry_run import pods_refused
from workers.protocol.messages import MAX_DISRUPTIONS, MAX_MESSAGE_LENGTH, Report


def _has_run(pod: Obj) -> bool:
    status = pod.get("status") or {}
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return status.get("phase", "Pending") != "Pending" or any(
        each.get("lastState") or "waiting" not in each.get("state", {}) for each in containers
    )


class CopyPods:
    """For one reconcile, in which the pods are listed once at most."""

    def __init__(
        self,
        owner: Owner,
        kind: JobKind,
        cluster: KubeApi,
        previous: Report | None,
        watched: Sequence[PodEnd],
    ) -> None:
        self._owner, self._kind, self._cluster = owner, kind, cluster
        self._previous = previous
        self._ends = {end.uid: end for end in watched}
        self.remark: Trouble | None = None
        """What has gone wrong in pods that run on all the same."""

    @cached_property
    def listed(self) -> list[Obj]:
        pods = self._cluster.list(PODS, self._owner.namespace, self._owner.selector)
        self._note_ends(pods)
        return pods

    @property
    def live(self) -> list[Obj]:
        return [pod for pod in self.listed if is_live(pod)]

    @property
    def any_runs(self) -> bool:
        """Ended pods say nothing: one that is deleted before its start is Failed too."""
        return any(map(_has_run, self.live))

    def endings(self) -> dict[str, Any]:
        """The fields of a report that tell of pods which have stopped."""
        ends, previous = self._ends.values(), self._previous
        failed = pod_trouble.failed_container(ends) or (previous and previous.failed_container)
        return {
            "disruptions": self._disruptions(),
            "failed_container": failed or "",
            "containers_started": self._containers_started(),
        }

    def judged(self, copy: Obj, state: CopyState) -> CopyState:
        """With its progress, and with readiness as its pods show it."""
        if isinstance(self._kind, ServingKind):
            return self._counted(self._kind, copy, state) if state.started else state
        if state.failing or (state.outcome and not state.outcome.succeeded):
            # A failure is not reported without its cause.
            self._note_ends(self.listed, job_failed=True)
        state = self.with_progress(copy, state)
        if state.started and not (state.pods_ready or state.outcome):
            with contextlib.suppress(KubeError):
                return replace(state, pods_ready=self._run_beside_finished_containers(copy, state))
        return state

    def with_progress(self, copy: Obj, state: CopyState) -> CopyState:
        """The pods that the cluster has stopped are no failures of the job's."""
        succeeded = state.outcome and state.outcome.succeeded
        progress = None if succeeded else self._kind.progress_of(self._cluster, copy)
        if progress and (disrupted := len(self._disruptions())):
            progress = progress.without_failures(disrupted)
        return replace(state, progress=progress)

    def lacks_pods(self, copy: Obj, state: CopyState) -> bool:
        return len(self.live) < self._wanted(copy, state)

    def trouble(self, copy: Obj, state: CopyState) -> Trouble | None:
        """Why the pods are not ready."""
        found = min(filter(None, map(pod_trouble.trouble_of, self.live)), default=None)
        if found and found.reason == pod_trouble.UNSCHEDULABLE:
            with contextlib.suppress(KubeError):
                return self._exceeding_a_node() or found
        if isinstance(self._kind, OperatedKind) and (said := self._kind.refusal(copy)):
            return Trouble(pod_trouble.REFUSED, said[:MAX_MESSAGE_LENGTH])
        by_operator = isinstance(self._kind, CustomKind | OperatedKind)
        if by_operator and not (self.listed or copy.get("status")):
            message = f"no operator has picked up its {self._kind.resource.kind}"
            return Trouble(pod_trouble.NO_OPERATOR, message)
        return found or self._refusal(copy, state)

    def _counted(self, kind: ServingKind, copy: Obj, state: CopyState) -> CopyState:
        """A controller does not count the pods that are terminating, but they hold their room."""
        if isinstance(kind, OperatedKind):
            state = kind.observe(self._cluster, copy, state)
        if not (state.serving and state.serving.seen):
            return state
        steady = sum(pods.count for pods in kind.pod_sets(copy))
        # Nor does it wait for them before it makes the pods that it lacks.
        pods = None if any(map(is_deleting, self.live)) else max(len(self.live), steady)
        rolled_out = state.serving.rolled_out and pods == steady
        return replace(state, serving=replace(state.serving, rolled_out=rolled_out, pods=pods))

    def _containers_started(self) -> bool | None:
        if self._ends or (self._previous and self._previous.containers_started):
            return True
        return any(map(_has_run, self.listed)) if "listed" in vars(self) else None

    def _refusal(self, copy: Obj, state: CopyState) -> Trouble | None:
        lacking = self.lacks_pods(copy, state)
        return pods_refused(self._kind, copy, self.live, self._cluster) if lacking else None

    def _note_ends(self, pods: list[Obj], *, job_failed: bool = False) -> None:
        ends = (pod_trouble.end_of(pod, job_failed=job_failed) for pod in pods)
        disrupted = {uid: end for uid, end in self._ends.items() if end.disruption}
        self._ends |= {end.uid: end for end in ends if end} | disrupted

    def _disruptions(self) -> dict[str, Trouble]:
        seen = {
            uid: Trouble(end.disruption.reason, end.disruption.message[:MAX_MESSAGE_LENGTH])
            for uid, end in self._ends.items()
            if end.disruption
        }
        known = self._previous.disruptions if self._previous else {}
        return dict(list((known | seen | known).items())[:MAX_DISRUPTIONS])

    def _wanted(self, copy: Obj, state: CopyState) -> int:
        if state.pods_needed is not None:
            return state.pods_needed
        sets = self._kind.pod_sets(copy)
        first = {pods.name: pods.first_count for pods in sets}
        left = self._kind.pods_left(copy, state.progress) if state.progress else {}
        done = sum(pod["status"].get("phase") == "Succeeded" for pod in self.listed)
        return min(sum(first.values()) - done, sum((first | dict(left)).values()))

    def _run_beside_finished_containers(self, copy: Obj, state: CopyState) -> bool:
        staying = [pod for pod in self.live if not is_deleting(pod)]
        beside = list(filter(pod_trouble.runs_beside_finished_container, staying))
        if not beside:
            return False
        if failed := pod_trouble.failed_container(filter(None, map(pod_trouble.end_of, beside))):
            self.remark = Trouble(pod_trouble.CONTAINER_FAILED, failed)
        healthy = sum(map(pod_trouble.is_healthy, staying))
        if not enough_ready(copy, healthy, max(state.pods_needed or 0, len(staying))):
            return False
        # An operator may be holding some pods back on purpose, until these have done their part.
        return state.pods_needed is not None or not self._refusal(copy, state)

    def _exceeding_a_node(self) -> Trouble | None:
        pod = next(filter(pod_trouble.lacks_cpu_or_memory, self.live), None)
        if pod is None:
            return None
        nodes = self._cluster.list(NODES)
        excess = allocatable.excess(pod, nodes, lambda: self._cluster.list(PODS))
        message = f"pod {pod['metadata']['name']}: {excess}"
        return Trouble(pod_trouble.EXCEEDS_NODE, message) if excess else None
