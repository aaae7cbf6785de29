"""Puts the CRDs and the namespace on the manager."""

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.resources import CRDS, NAMESPACES
from dispatcher.admin.apply import Applied, apply_object
from dispatcher.admin.manager import Manager
from dispatcher.admin.waiting import eventually
from dispatcher.api.base import API_VERSION
from dispatcher.api.crds import API_TYPES, definitions

_SERVED_SECONDS = 60.0


def install(manager: Manager) -> list[Applied]:
    client = manager.client
    namespace = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": manager.settings.namespace},
    }
    applied = [apply_object(client, NAMESPACES, namespace)]
    applied += [apply_object(client, CRDS, definition) for definition in definitions()]
    wanted = {api_type.resource for api_type in API_TYPES}
    if not eventually(lambda: wanted <= set(client.discover(API_VERSION)), _SERVED_SECONDS):
        raise ExplainedError(
            "The API server took the CRDs but does not serve them. "
            "See `kubectl describe crd workloads.roadstead.io`."
        )
    return applied
