"""PodTemplates that the requests of several jobs refer to.

No withdrawal deletes one. It is collected as an orphan, once its time is up and no request is left.
"""

import re
from collections.abc import Container, Mapping

import orjson

from cluster_adapters import names
from cluster_adapters.kube.objects import Key, Obj, annotations_of, labels_of
from cluster_adapters.ownership import Owner
from cluster_adapters.pods.spec import containers_of

# For a request that was on its way when the time ran out, and for clocks that differ.
MARGIN_SECONDS = 15.0

_SHARED_UNTIL = re.compile(r"-\d+s(\d+)$")
_NOT_FOR_SCHEDULING = ("command", "args", "env", "envFrom", "workingDir")


def shareable(pods: Obj, owner: Owner) -> Obj | None:
    """Without what tells the members of a sweep apart. None if their placement depends on that."""
    own, spec = [*owner.labels, names.INDEX_LABEL], orjson.loads(orjson.dumps(pods["spec"]))
    for container in containers_of(spec):
        for field in _NOT_FOR_SCHEDULING:
            container.pop(field, None)
    if any(label.encode() in orjson.dumps(spec) for label in own):
        return None
    labels = {key: value for key, value in labels_of(pods).items() if key not in own}
    notes = {k: v for k, v in annotations_of(pods).items() if not k.startswith(f"{names.GROUP}/")}
    return {"metadata": {"labels": labels, "annotations": notes}, "spec": spec}


def shared_name(own_name: str, until: float) -> str:
    """It says until when further requests may be made to refer to it."""
    return f"{own_name}s{until:.0f}"


def shared_until(template: str) -> float | None:
    found = _SHARED_UNTIL.search(template)
    return float(found[1]) if found else None


def is_in_use(template: Key, referred_to: Container[Key], now: float) -> bool:
    """Never true of a template that is not shared, which goes with its own request."""
    until = shared_until(template[1])
    return until is not None and (now < until + MARGIN_SECONDS or template in referred_to)


def templates_of(request: Obj) -> list[str]:
    return [pods["podTemplateRef"]["name"] for pods in request["spec"]["podSets"]]


def with_templates(request: Obj, renamed: Mapping[str, str]) -> Obj:
    pod_sets = [
        pods | {"podTemplateRef": {"name": renamed.get(name, name)}}
        for pods, name in zip(request["spec"]["podSets"], templates_of(request), strict=True)
    ]
    return request | {"spec": request["spec"] | {"podSets": pod_sets}}
