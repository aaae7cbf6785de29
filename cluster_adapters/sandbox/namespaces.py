"""Gives workers the manager's namespaces, as fleet tooling would."""

from collections.abc import Mapping

import structlog

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ConflictError, RejectedError
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.objects import Key, Obj, annotations_of, is_deleting, labels_of
from cluster_adapters.kube.resources import NAMESPACES
from cluster_adapters.sandbox.loop import Loop

CLUSTERS = "sandbox.roadstead.io/clusters"

log = structlog.get_logger()

_RECHECK_SECONDS = 1.0


def belongs_on(namespace: Obj, cluster: str) -> bool:
    name = namespace["metadata"]["name"]
    if (
        name.startswith("kube-")
        or name in ("default", "roadstead-system")
        or is_deleting(namespace)
    ):
        return False
    listed = annotations_of(namespace).get(CLUSTERS, cluster)
    return cluster in (entry.strip() for entry in listed.split(","))


class NamespaceCopier:
    """One loop for each worker, so that one that does not answer delays no other."""

    def __init__(self, manager: KubeClient, workers: Mapping[str, KubeClient]) -> None:
        self._source: Informer[Obj] = Informer(manager, NAMESPACES, lambda obj: obj, self._wake)
        self._loops = [
            Loop(f"{name}-namespaces", _Target(name, client, self._source).step)
            for name, client in workers.items()
        ]

    def start(self) -> None:
        self._source.start()
        for loop in self._loops:
            loop.start()

    def _wake(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        for loop in self._loops:
            loop.wake()


class _Target:
    def __init__(self, name: str, client: KubeClient, source: Informer[Obj]) -> None:
        self._name = name
        self._client = client
        self._source = source
        self._done: set[str] = set()

    def step(self) -> float:
        namespaces = {obj["metadata"]["uid"]: obj for obj in self._source.values()}
        self._done &= namespaces.keys()
        for uid, namespace in namespaces.items():
            if (
                uid not in self._done
                and belongs_on(namespace, self._name)
                and self._copy(namespace)
            ):
                self._done.add(uid)
        return _RECHECK_SECONDS

    def _copy(self, namespace: Obj) -> bool:
        """False while an earlier namespace of that name is still on its way out."""
        name = namespace["metadata"]["name"]
        try:
            metadata = {"name": name, "labels": labels_of(namespace)}
            self._client.create(NAMESPACES, {"metadata": metadata})
        except ConflictError:
            existing = self._client.get(NAMESPACES, "", name)
            return existing is not None and not is_deleting(existing)
        except RejectedError as error:
            log.warning("a namespace was refused", cluster=self._name, error=str(error))
        return True
