"""CustomResourceDefinitions, generated from the models."""

from typing import Any

from cluster_adapters.duration import format_duration
from cluster_adapters.kube.objects import Obj
from dispatcher.api.base import ApiObject, Column
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.descriptions import WithDocstrings
from dispatcher.api.queues import (
    Cohort,
    GlobalQueue,
    LocalQueue,
    ResourceFlavor,
    WorkloadPriorityClass,
)
from dispatcher.api.workload import Workload

API_TYPES: tuple[type[ApiObject], ...] = (
    WorkerCluster,
    Cohort,
    GlobalQueue,
    LocalQueue,
    ResourceFlavor,
    WorkloadPriorityClass,
    Workload,
)

_AGE = Column(name="Age", json_path=".metadata.creationTimestamp", type="date")
# Only the dispatcher writes these, from its models. Checking them again is about a third of what
# an API server spends on each write of a Workload.
_UNCHECKED_STATUS = ("admission", "clusters", "dispatch")


def definitions(*, every_field: bool = False) -> list[Obj]:
    """With `every_field`, they also describe what the API server is not asked to check."""
    return [_definition(api_type, every_field) for api_type in API_TYPES]


def _definition(api_type: type[ApiObject], every_field: bool) -> Obj:
    resource, schema = api_type.resource, _root_schema(api_type)
    if api_type is Workload and not every_field:
        fields = schema["properties"]["status"]["properties"]
        fields |= {name: _unchecked(fields[name]) for name in _UNCHECKED_STATUS}
    version: Obj = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [column.to_json() for column in [*api_type.columns, _AGE]],
        "schema": {"openAPIV3Schema": schema},
    }
    if "status" in api_type.model_fields:
        version["subresources"] = {"status": {}}
    if api_type.selectable_fields:
        version["selectableFields"] = [{"jsonPath": path} for path in api_type.selectable_fields]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": resource.full_name},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {
                "kind": resource.kind,
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": api_type.short_names,
                "categories": ["roadstead"],
            },
            "versions": [version],
        },
    }


def _unchecked(schema: Obj) -> Obj:
    kept = {key: schema[key] for key in ("type", "description") if key in schema}
    if "items" in schema:
        return kept | {"items": _unchecked(schema["items"])}
    return kept | {"x-kubernetes-preserve-unknown-fields": True}


def _root_schema(api_type: type[ApiObject]) -> Obj:
    generated = api_type.model_json_schema(
        by_alias=True, mode="serialization", schema_generator=WithDocstrings
    )
    known = generated.pop("$defs")
    status = generated["properties"].pop("status", None)
    schema = _structural(generated, known, defaults=True)
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    if status:
        schema["properties"]["status"] = _structural(status, known, defaults=False)
    if api_type is Workload:
        # Only the dispatcher writes it. Owners for each field would double the object's size.
        schema["properties"]["status"]["x-kubernetes-map-type"] = "atomic"
    schema["required"].remove("metadata")
    if api_type is WorkerCluster:
        # The name becomes part of Redis keys and of comma-separated lists.
        name = {"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
        schema["properties"]["metadata"]["properties"] = {"name": name}
    return schema


def _structural(schema: Obj, known: Obj, *, defaults: bool) -> Obj:
    """JSON Schema as Kubernetes takes it: no references, no null, no titles."""
    node = {key: value for key, value in schema.items() if key != "title"}
    if "anyOf" in node:
        (only,) = [option for option in node.pop("anyOf") if option.get("type") != "null"]
        return _structural(only | node, known, defaults=defaults)
    if "$ref" in node:
        target = known[node.pop("$ref").rpartition("/")[2]]
        return _structural(target | node, known, defaults=defaults)

    default: Any = node.pop("default", None)
    if defaults and default is not None:
        node["default"] = _default(default, node)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "exclusiveMaximum" in node:
        node["maximum"] = node.pop("exclusiveMaximum") - 1
    if "properties" in node:
        node["properties"] = {
            name: _structural(child, known, defaults=defaults)
            for name, child in node["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = _structural(node[key], known, defaults=defaults)
    return node


def _default(value: Any, node: Obj) -> Any:
    if isinstance(value, dict):
        return {}
    if isinstance(value, float) and node["type"] == "string":
        return format_duration(value)
    return value
