"""Plain Pods that Kueue's labels make a gang. The job is no API object, but is made of its pods."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import orjson

from cluster_adapters import names
from cluster_adapters.kinds.base import CopyState, InvalidJobError, JobKind, Outcome, enough_ready
from cluster_adapters.kinds.pod import Pod, group_name, template_of
from cluster_adapters.kinds.pod_group_members import (
    current_members,
    group_id,
    is_retriable,
    phase_of,
    recorded_outcome,
    total_of,
)
from cluster_adapters.kinds.templates import PodChanges, Pods
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.objects import (
    Obj,
    annotations_of,
    is_deleting,
    key_of,
    labels_of,
    with_annotations,
    with_condition,
)
from cluster_adapters.kube.resources import PODS, Resource
from cluster_adapters.ownership import Owner
from cluster_adapters.pods import effective_requests, is_live

_POD = Pod()
_PLACEMENT = ("nodeSelector", "tolerations", "affinity", "runtimeClassName", "schedulerName")


class IncompleteGroupError(InvalidJobError):
    reason = "IncompleteGroup"


class PodGroup(JobKind):
    resource = Resource(names.GROUP, "v1alpha1", "podgroups", "PodGroup")

    @property
    def stored_as(self) -> Resource:
        return PODS

    def job_name(self, part: Obj) -> str | None:
        return group_name(part)

    def find(self, api: KubeApi, namespace: str, name: str) -> Obj | None:
        if not names.is_label_value(name):
            return None
        pods = api.list(PODS, namespace, f"{names.POD_GROUP_LABEL}={name}")
        return self.assemble(pods) if pods else None

    def assemble(self, parts: Sequence[Obj]) -> Obj:
        members = current_members(parts)
        first = members[0]["metadata"]
        metadata = {
            name: first[name]
            for name in ("namespace", "creationTimestamp", "resourceVersion")
            if name in first
        }
        metadata |= {"name": group_name(members[0]), "uid": group_id(members)}
        for field, read in (("labels", labels_of), ("annotations", annotations_of)):
            merged = (item for pod in reversed(members) for item in read(pod).items())
            metadata[field] = dict(merged)
        if names.COPY_LABEL in metadata["labels"]:
            # A copy is ours only if every pod is.
            shared = set.intersection(*(set(labels_of(pod).items()) for pod in members))
            metadata["labels"] = dict(shared)
        if all(map(is_deleting, members)):
            metadata["deletionTimestamp"] = first["deletionTimestamp"]
        return {
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": metadata,
            "spec": {"members": members},
            "status": {key_of(pod)[1]: pod.get("status") or {} for pod in members},
        }

    def parts(self, job: Obj) -> list[Obj]:
        shown = job.get("status") or {}
        return [
            pod | {"status": shown[name]} if (name := key_of(pod)[1]) in shown else pod
            for pod in job["spec"]["members"]
        ]

    def pod_sets(self, job: Obj) -> list[Pods]:
        roles: dict[str, Pods] = {}
        for pod in self.parts(job):
            role = roles.setdefault(_role(pod), Pods(_role(pod), 0, template_of(pod)))
            roles[role.name] = replace(role, count=role.count + is_live(pod))
        return list(roles.values())

    def templates(self, job: Obj) -> list[Obj]:
        return [template_of(pod) for pod in self.parts(job) if is_live(pod)]

    def shape(self, job: Obj) -> object:
        members = self.parts(job)
        return sorted(pod["metadata"]["uid"] for pod in members), any(map(is_live, members))

    def check(self, job: Obj) -> None:
        super().check(job)
        members = self.parts(job)
        totals = set(map(total_of, members))
        if len(totals) > 1 or (total := totals.pop()) is None:
            raise InvalidJobError(
                f"Every pod of the group needs the annotation {names.POD_GROUP_SIZE_ANNOTATION}, "
                "with one and the same whole number above zero."
            )
        failed = sum(phase_of(pod) == "Failed" for pod in members)
        if missing := total - len(members) + (failed if is_retriable(members) else 0):
            replace_them = f" {failed} failed, and nothing has replaced them." if failed else ""
            raise IncompleteGroupError(
                f"{missing} of its {total} pods ({names.POD_GROUP_SIZE_ANNOTATION}) "
                f"{'is' if missing == 1 else 'are'} missing.{replace_them} Submit the rest."
            )

    def claim(self, job: Obj) -> Obj:
        return _POD.claim(job)

    def is_claimed(self, job: Obj) -> bool:
        return any(map(_POD.is_claimed, self.parts(job)))

    def lacks(self, job: Obj) -> str | None:
        return next(filter(None, map(_POD.lacks, self.parts(job))), None)

    def has_run(self, job: Obj) -> bool:
        return any(is_live(pod) and _POD.has_run(pod) for pod in self.parts(job))

    def make_copy(self, job: Obj, owner: Owner, changes: Mapping[str, PodChanges]) -> Obj:
        members = self.parts(job)
        waiting = [pod for pod in members if is_live(pod)]
        notes = {
            names.POD_GROUP_SIZE_ANNOTATION: str(len(waiting)),
            names.RETRIABLE_ANNOTATION: str(is_retriable(members)).lower(),
        }
        copies = [_POD.make_copy(pod, owner, {"main": changes[_role(pod)]}) for pod in waiting]
        return {"spec": {"members": [with_annotations(pod, notes) for pod in copies]}}

    def run_patch(self, part: Obj, *, running: bool) -> Obj | None:
        return _POD.run_patch(part, running=running)

    def read(self, job: Obj) -> CopyState:
        members = self.parts(job)
        states = {key_of(pod)[1]: _POD.read(pod) for pod in members}
        state = CopyState(
            uid=job["metadata"]["uid"],
            started=all(state.started for state in states.values()),
            pods_ready=enough_ready(job, sum(s.pods_ready for s in states.values()), len(states)),
            status={name: state.status for name, state in states.items()},
        )
        if names.COPY_LABEL not in labels_of(job):
            return replace(state, outcome=recorded_outcome(members))
        leaving = any(is_deleting(pod) and is_live(pod) for pod in members)
        if leaving or len(members) != total_of(members[0]) or any(s.lost for s in states.values()):
            return replace(state, lost=True, status={})
        if any(map(is_live, members)):
            return state
        failed = [name for name, s in states.items() if s.outcome and not s.outcome.succeeded]
        if not failed:
            return replace(state, outcome=Outcome(True, "Succeeded", ""))
        final = Outcome(False, "PodsFailed", f"These pods failed: {', '.join(failed)}.")
        return replace(state, outcome=None if is_retriable(members) else final)

    def mirror(
        self, job: Obj, status: Obj | None, outcome: Outcome | None, now: float
    ) -> Obj | None:
        mirrored = {}
        for pod in self.parts(job):
            name = key_of(pod)[1]
            shown = _POD.mirror(pod, (status or {}).get(name), outcome, now) or {}
            if outcome:
                # Without this, a group that is over would look like one that awaits replacements.
                kind, reason = names.ENDED_CONDITION, outcome.reason
                shown = with_condition(shown, kind, "True", reason, outcome.message, now)
            mirrored[name] = shown
        return mirrored


def _role(pod: Obj) -> str:
    """Pods that need the same of a node share a pod set."""
    spec = template_of(pod)["spec"]
    topology = {k: v for k, v in annotations_of(pod).items() if "/podset-" in k}
    needs = [effective_requests(spec), topology, *(spec.get(field) for field in _PLACEMENT)]
    return hashlib.sha256(orjson.dumps(needs, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
