"""KubeRay's RayCluster: a head and groups of workers, which never end by themselves."""

from cluster_adapters.kube.objects import Obj, labels_of
from cluster_adapters.kube.resources import Resource
from cluster_adapters.pods import is_live
from cluster_adapters.sandbox.operators.children import (
    count,
    endless,
    indexes,
    phase,
    pod,
    with_spec,
)
from cluster_adapters.sandbox.operators.model import (
    Operator,
    Plan,
    Seen,
    nonzero,
    with_condition,
    without,
)

ORIGIN_LABEL = "ray.io/originated-from-crd"

_AUTOSCALER_SIZE = {"cpu": "500m", "memory": "512Mi"}


def with_sidecar(template: Obj, name: str, resources: Obj) -> Obj:
    containers = template["spec"]["containers"]
    sidecar = {"name": name, "image": containers[0]["image"], "resources": resources}
    return with_spec(template, containers=[*containers, sidecar])


def _decide(seen: Seen) -> Plan:
    present = seen.present("Pod")
    if labels_of(seen.parent).get(ORIGIN_LABEL) == "RayJob" and count(present.values(), "Failed"):
        return Plan(seen.status | {"state": "failed"}, seen.children)
    head, workers = _head(seen), _workers(seen)
    suspended = bool(seen.spec.get("suspend"))
    wanted = [] if suspended else [head, *workers]
    head_ready = phase(present.get(head["metadata"]["name"])) == "Running"
    running = count((present.get(worker["metadata"]["name"]) for worker in workers), "Running")
    ready = not suspended and head_ready and running == len(workers)

    status = without(
        seen.status, "desiredWorkerReplicas", "readyWorkerReplicas", "availableWorkerReplicas"
    ) | nonzero(
        desiredWorkerReplicas=len(workers),
        readyWorkerReplicas=running,
        availableWorkerReplicas=running,
        observedGeneration=seen.parent["metadata"].get("generation", 0),
    )
    emptied = suspended and not seen.children
    conditions = {
        "HeadPodReady": head_ready,
        "RayClusterSuspending": suspended and not emptied,
        "RayClusterSuspended": emptied,
    }
    # As in KubeRay, neither this condition nor the state is withdrawn when a pod goes missing.
    if ready or emptied:
        conditions["RayClusterProvisioned"] = ready
        status["state"] = "ready" if ready else "suspended"
    for kind, holds in conditions.items():
        status = with_condition(status, kind, holds, kind, seen.time)
    ended = {name for name, found in present.items() if not is_live(found)}
    return Plan(status, [one for one in wanted if one["metadata"]["name"] not in ended])


def _head(seen: Seen) -> Obj:
    template = seen.spec["headGroupSpec"]["template"]
    if seen.spec.get("enableInTreeAutoscaling"):
        resources = (seen.spec.get("autoscalerOptions") or {}).get("resources")
        default = {"requests": _AUTOSCALER_SIZE, "limits": _AUTOSCALER_SIZE}
        template = with_sidecar(template, "autoscaler", resources or default)
    return pod(f"{seen.name}-head", endless(template), _labels(seen, "head", "headgroup"))


def _workers(seen: Seen) -> list[Obj]:
    return [
        pod(
            f"{seen.name}-{group['groupName'].lower()}-worker-{index}",
            endless(group["template"]),
            _labels(seen, "worker", group["groupName"]),
        )
        for group in seen.spec.get("workerGroupSpecs") or []
        for index in indexes(_size(group))
    ]


def _size(group: Obj) -> int:
    replicas = max(group.get("replicas", 0), group.get("minReplicas", 0))
    replicas = min(replicas, group.get("maxReplicas", replicas))
    return 0 if group.get("suspend") else int(replicas * group.get("numOfHosts", 1))


def _labels(seen: Seen, node_type: str, group: str) -> dict[str, str]:
    return {"ray.io/cluster": seen.name, "ray.io/node-type": node_type, "ray.io/group": group}


RAY_CLUSTER = Operator(
    Resource("ray.io", "v1", "rayclusters", "RayCluster"), _decide, "ray.io/kuberay-operator"
)
