"""Helpers for Kubernetes objects held as plain JSON."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

Obj = dict[str, Any]
Key = tuple[str, str]
"""Namespace and name; the namespace is empty for a cluster-scoped object."""


def key_of(obj: Obj) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def labels_of(obj: Obj) -> dict[str, str]:
    return (obj.get("metadata") or {}).get("labels") or {}


def annotations_of(obj: Obj) -> dict[str, str]:
    return (obj.get("metadata") or {}).get("annotations") or {}


def with_annotations(obj: Obj, annotations: Mapping[str, str]) -> Obj:
    return obj | {
        "metadata": obj["metadata"] | {"annotations": {**annotations_of(obj), **annotations}}
    }


def status_writers(obj: Obj) -> list[str]:
    entries = obj["metadata"].get("managedFields") or []
    return [entry.get("manager", "") for entry in entries if entry.get("subresource") == "status"]


def is_deleting(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def find_condition(status: Obj | None, kind: str) -> Obj | None:
    conditions: list[Obj] = (status or {}).get("conditions") or []
    return next((condition for condition in conditions if condition["type"] == kind), None)


def true_condition(status: Obj | None, kind: str) -> Obj | None:
    condition = find_condition(status, kind)
    return condition if condition and condition["status"] == "True" else None


def with_condition(
    status: Obj, kind: str, value: str, reason: str, message: str, now: float
) -> Obj:
    """A new status. A condition that has this value already stays as it is."""
    old = find_condition(status, kind)
    if old and old["status"] == value:
        return dict(status)
    others = [other for other in status.get("conditions") or [] if other is not old]
    condition = {"type": kind, "status": value, "reason": reason, "message": message}
    return status | {"conditions": [*others, condition | {"lastTransitionTime": format_time(now)}]}


def label_selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def format_micro_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
