"""Names and Node objects in the style of an AKS scale set."""

import zlib

from cluster_adapters.kube.objects import Obj, format_time
from cluster_adapters.sandbox.autoscaler.model import POOL_LABEL
from cluster_adapters.sandbox.specs import PoolSpec

_POD_SLOTS = 1000


def group_name(region: str, pool: str) -> str:
    return f"aks-{pool}-{zlib.crc32(f'{region}/{pool}'.encode()) % 10**8:08d}-vmss"


def node_name(region: str, pool: str, serial: int) -> str:
    return f"{group_name(region, pool)}{serial % 16**8:08x}"


def node_object(region: str, pool: PoolSpec, name: str, now: float) -> Obj:
    resources = {
        "cpu": pool.cpu,
        "memory": pool.memory,
        "ephemeral-storage": "1Ti",
        "pods": str(_POD_SLOTS),
    }
    if pool.gpus:
        resources["nvidia.com/gpu"] = str(pool.gpus)
    labels = {
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": region,
        **pool.labels,
        POOL_LABEL: pool.name,
    }
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "KubeletReady",
        "message": "kubelet is posting ready status",
        "lastHeartbeatTime": format_time(now),
        "lastTransitionTime": format_time(now),
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [taint.model_dump() for taint in pool.taints]},
        "status": {"capacity": resources, "allocatable": resources, "conditions": [ready]},
    }
