"""Why a pod is not ready, as far as its status says."""

from collections.abc import Iterable
from typing import NamedTuple

from cluster_adapters.kube.objects import Obj, find_condition

_WAITING = {
    "ErrImagePull": "ImagePullFailed",
    "ImagePullBackOff": "ImagePullFailed",
    "ErrImageNeverPull": "ImagePullFailed",
    "InvalidImageName": "ImagePullFailed",
    "CreateContainerConfigError": "ContainerCannotStart",
    "CreateContainerError": "ContainerCannotStart",
    "RunContainerError": "ContainerCannotStart",
    "CrashLoopBackOff": "ContainerCrashing",
}


class Trouble(NamedTuple):
    reason: str
    message: str


def first_trouble(pods: Iterable[Obj]) -> Trouble | None:
    return min(filter(None, map(trouble_of, pods)), default=None)


def trouble_of(pod: Obj) -> Trouble | None:
    status, name = pod.get("status") or {}, pod["metadata"]["name"]
    scheduled = find_condition(status, "PodScheduled")
    if scheduled and scheduled.get("reason") == "Unschedulable":
        return Trouble("PodsUnschedulable", f"pod {name}: {scheduled.get('message', '')}")
    for field in ("initContainerStatuses", "containerStatuses"):
        for container in status.get(field) or []:
            waiting = (container.get("state") or {}).get("waiting") or {}
            if reason := _WAITING.get(waiting.get("reason", "")):
                said = waiting.get("message") or waiting["reason"]
                return Trouble(reason, f"pod {name}, container {container['name']}: {said}")
    return None
