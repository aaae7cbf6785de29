"""What cluster-autoscaler's status ConfigMap says about each node pool."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.resources import CONFIG_MAPS

POOL_LABELS = ("kubernetes.azure.com/agentpool", "agentpool")
MAX_POOLS = 128

_MAX_ERROR_LENGTH = 500
_SCALE_SET = re.compile(r"aks-(.+)-\d+-vmss")


@dataclass(frozen=True)
class Pool:
    name: str
    size: int
    max_size: int
    error: str | None = None
    """The cloud's words, while the pool rests after a failed resize."""


def read_pools(cluster: KubeApi) -> list[Pool]:
    """Empty where the ConfigMap is absent, forbidden, or in the prose of old versions."""
    try:
        found = cluster.get(CONFIG_MAPS, "kube-system", "cluster-autoscaler-status")
    except ForbiddenError:
        return []
    return parse_pools(((found or {}).get("data") or {}).get("status", ""))


def parse_pools(text: str) -> list[Pool]:
    try:
        groups = yaml.safe_load(text)["nodeGroups"][:MAX_POOLS]
        return sorted(map(_pool, groups), key=lambda pool: pool.name)
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return []


def _pool(group: Any) -> Pool:
    name, health, scale_up = str(group["name"]), group["health"], group.get("scaleUp") or {}
    error = None
    if scale_up.get("status") == "Backoff":
        backoff = scale_up.get("backoffInfo") or {}
        words = backoff.get("errorMessage") or backoff.get("errorCode") or "no reason given"
        error = " ".join(str(words).split())[:_MAX_ERROR_LENGTH]
    named = _SCALE_SET.fullmatch(name)
    return Pool(
        name=(named[1] if named else name)[:253],
        size=int(health.get("cloudProviderTarget", 0)),
        max_size=int(health.get("maxSize", 0)),
        error=error,
    )
