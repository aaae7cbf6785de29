"""A job's pod templates, and what they gain on their way to a worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import orjson

from cluster_adapters import names
from cluster_adapters.kube.objects import Obj, annotations_of, labels_of
from cluster_adapters.pods.overrides import PodOverrides
from cluster_adapters.pods.references import account_of
from cluster_adapters.pods.spec import effective_requests, tolerating
from cluster_adapters.quantity import parse_quantity

# With one of these, something on the worker would queue the copy a second time.
_QUEUE_LABELS = (names.QUEUE_LABEL, names.KUEUE_QUEUE_LABEL)
# Workers go by these, so only Roadstead may set them.
_NOT_COPIED = (*_QUEUE_LABELS, names.COMPANION_LABEL, names.COPY_LABEL)


@dataclass(frozen=True)
class Pods:
    """Identical pods that must run at the same time."""

    name: str
    count: int
    template: Obj
    at_start: int | None = None
    """How many there are at first, if an autoscaler of the job's own may make it `count`."""
    comes_later: bool = False
    """Some may be created when the booking is long gone, so none may be tied to it."""
    injected: Sequence[Obj] = ()
    """Containers that the operator adds to the template."""
    volumes: Sequence[Obj] = ()
    """Volumes that it adds."""
    injected_init: Sequence[Obj] = ()
    """Init containers that it adds."""
    amend: Callable[[Obj], Obj] | None = None
    """Gives the template whatever else it sets."""

    @property
    def first_count(self) -> int:
        """How many there are when the job starts."""
        return self.count if self.at_start is None else self.at_start

    @property
    def as_run(self) -> Obj:
        """The template with what the operator adds."""
        spec = self.template["spec"]
        added = {
            "containers": self.injected,
            "initContainers": self.injected_init,
            "volumes": self.volumes,
        }
        whole = {name: [*(spec.get(name) or []), *more] for name, more in added.items() if more}
        template = self.template | {"spec": spec | whole}
        return self.amend(template) if self.amend else template


@dataclass(frozen=True)
class PodChanges:
    node_labels: Mapping[str, str] = field(default_factory=dict)
    tolerations: Sequence[Obj] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    pod_affinity: Mapping[str, Sequence[Obj]] = field(default_factory=dict)
    avoided_labels: Mapping[str, str] = field(default_factory=dict)
    """The pods keep off nodes that have one of these."""
    overrides: PodOverrides = field(default_factory=PodOverrides)
    """The cluster's. They must be applied only once."""

    def applied_to(self, template: Obj) -> Obj:
        spec = tolerating(orjson.loads(orjson.dumps(template["spec"])), self.tolerations)
        identity = self.overrides.labels_for(account_of(spec))
        if self.overrides:
            self.overrides.change_pod(spec)
        if self.node_labels:
            spec["nodeSelector"] = {**(spec.get("nodeSelector") or {}), **self.node_labels}
        for strength, terms in self.pod_affinity.items():
            affinity = spec.setdefault("affinity", {}).setdefault("podAffinity", {})
            affinity[strength] = [*(affinity.get(strength) or []), *terms]
        if self.avoided_labels:
            _avoid(spec, self.avoided_labels)
        metadata = {
            "labels": {**without_queue_labels(template), **identity, **self.labels},
            "annotations": {**annotations_of(template), **self.annotations},
        }
        return {"metadata": metadata, "spec": spec}


def _avoid(spec: Obj, labels: Mapping[str, str]) -> None:
    """A node may match any one of the terms, so each gets the rules."""
    rules = [{"key": key, "operator": "NotIn", "values": [value]} for key, value in labels.items()]
    required = spec
    for name in ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"):
        required[name] = required.get(name) or {}
        required = required[name]
    required["nodeSelectorTerms"] = [
        term | {"matchExpressions": [*(term.get("matchExpressions") or []), *rules]}
        for term in required.get("nodeSelectorTerms") or [{}]
    ]


def without_queue_labels(obj: Obj) -> dict[str, str]:
    return {key: value for key, value in labels_of(obj).items() if key not in _NOT_COPIED}


def at_least(template: Obj, name: str, requests: Mapping[str, str]) -> list[Obj]:
    """An init container that raises the pod's requests to these; none if they are no lower.

    A resource that the pod does not name stays out, since its queue need not cover that.
    """
    asked, first = effective_requests(template["spec"]), template["spec"]["containers"][0]
    more = {k: v for k, v in requests.items() if 0 < asked.get(k, 0) < parse_quantity(v)}
    like_first = {key: first[key] for key in ("image", "securityContext") if key in first}
    return [like_first | {"name": name, "resources": {"requests": more}}] if more else []
