"""Which cluster is this, and whose are the objects on it?"""

import hashlib

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.resources import NAMESPACES


def cluster_uid(client: KubeClient, timeout: float | None = None) -> str:
    """The UID of kube-system, which lives as long as the cluster does."""
    namespace = client.call("GET", NAMESPACES.path(name="kube-system"), timeout=timeout)
    return str(namespace["metadata"]["uid"])


def installation_id(manager_uid: str, namespace: str) -> str:
    """Derived, not stored, so that installing again still finds the old objects."""
    return hashlib.sha256(f"{manager_uid}/{namespace}".encode()).hexdigest()[:16]
