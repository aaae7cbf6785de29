"""A connection to the manager cluster, with the settings that go with it."""

import contextlib
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from cluster_adapters.errors import ExplainedError
from cluster_adapters.identity import cluster_uid, installation_id
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.kubeconfig import find_kubeconfig
from cluster_adapters.kube.objects import Obj, annotations_of, parse_time
from cluster_adapters.kube.resources import LEASES, Resource
from cluster_adapters.names import (
    BUS_PROBLEM_ANNOTATION,
    DATABASE_PROBLEM_ANNOTATION,
    LEADER_PROBLEM_ANNOTATION,
    LEASE_NAME,
)
from dispatcher.api.base import API_VERSION, ApiObject
from workers.runtime.settings import Settings, load_settings

A = TypeVar("A", bound=ApiObject)

# Generous, since the Lease's time comes from another machine's clock.
_LEASE_SLACK = 20.0


@dataclass
class Manager:
    client: KubeClient
    settings: Settings

    @classmethod
    def connect(
        cls, kubeconfig: str | Path | None, context: str | None, agent: str = "roadstead"
    ) -> "Manager":
        settings = load_settings()
        return cls(KubeClient(find_kubeconfig(kubeconfig, context), agent=agent), settings)

    @cached_property
    def uid(self) -> str:
        return cluster_uid(self.client)

    @property
    def installation(self) -> str:
        return installation_id(self.uid, self.settings.namespace)

    def require_installed(self) -> None:
        # Not at the top: a worker needs none of these types.
        from dispatcher.api.crds import API_TYPES

        self.require_served(*(api_type.resource for api_type in API_TYPES))

    def require_served(self, *resources: Resource) -> None:
        served = self.client.discover(API_VERSION)
        if any(resource not in served for resource in resources):
            raise ExplainedError(
                f"Roadstead's CRDs are not on {self.client.config.server}. "
                "Run `roadstead install`, or choose the manager with --kubeconfig or --context."
            )

    def read(self, api_type: type[A], name: str, namespace: str = "") -> A | None:
        found = self.client.get(api_type.resource, namespace, name)
        return api_type.model_validate(found) if found else None

    def read_all(self, api_type: type[A], namespace: str = "") -> list[A]:
        return [api_type.model_validate(o) for o in self.client.list(api_type.resource, namespace)]

    def read_widest(self, api_type: type[A], namespace: str) -> tuple[list[A], bool]:
        """Lists all namespaces if the user may, and else this one. The flag is True for all."""
        for scope in ("", namespace):
            with contextlib.suppress(ForbiddenError):
                return self.read_all(api_type, scope), not scope
        return [], False

    def lease(self) -> Obj:
        """The dispatchers' Lease, or an empty object if there is none."""
        return self.client.get(LEASES, self.settings.namespace, LEASE_NAME) or {}

    def database_problem(self) -> str | None:
        """Why the leader cannot store the history just now, as far as the user may read."""
        with contextlib.suppress(ForbiddenError):
            return annotations_of(self.lease()).get(DATABASE_PROBLEM_ANNOTATION) or None
        return None

    def service_problem(self) -> str | None:
        """Why nothing would be dispatched just now, as far as the Lease tells."""
        now, lease = time.time(), self.lease()
        spec, notes = lease.get("spec", {}), annotations_of(lease)
        if spec.get("holderIdentity"):
            expiry = parse_time(spec["renewTime"]) + spec["leaseDurationSeconds"]
            if now < expiry + _LEASE_SLACK:
                problem = notes.get(BUS_PROBLEM_ANNOTATION) or notes.get(LEADER_PROBLEM_ANNOTATION)
                return problem or None
        return "No dispatcher is running. Start one with `roadstead dispatcher`."
