"""A Kubernetes API server: versions, preconditions, finalizers and the status subresource."""

from collections import defaultdict

import orjson

from cluster_adapters.kube.errors import api_error
from cluster_adapters.kube.objects import (
    annotations_of,
    format_time,
    is_deleting,
    key_of,
    labels_of,
)
from tests.simulation.model.describe import describe_change
from tests.simulation.model.world import Machine

_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")


def clone(obj):
    return orjson.loads(orjson.dumps(obj))


def merged(target, patch):
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value) if isinstance(value, dict) else value
    return result


def parse_selector(text):
    terms = [term.partition("=") for term in text.split(",") if term]
    return {
        "matchLabels": {key: value for key, equals, value in terms if equals and "!" not in key},
        "matchExpressions": [
            {"key": key.rstrip("!"), "operator": "NotIn", "values": [value]}
            if equals
            else {"key": key.lstrip("!"), "operator": "DoesNotExist" if "!" in key else "Exists"}
            for key, equals, value in terms
            if "!" in key or not equals
        ],
    }


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        _holds(each, labels) for each in selector.get("matchExpressions", ())
    )


def _holds(expression, labels):
    key, operator = expression["key"], expression["operator"]
    found = labels.get(key) in expression["values"] if "values" in expression else key in labels
    return found == (operator in ("In", "Exists"))


class ApiServer(Machine):
    """Stored objects are never changed in place, so models and checks may hold on to them."""

    def __init__(self, world, name, max_skew):
        super().__init__(world, name, max_skew)
        self.version = 0
        self.caller = None
        """The connection of the Roadstead process whose write is being made."""
        self._objects = defaultdict(dict)
        self._watchers = defaultdict(list)

    def watch(self, resource, on_change):
        """Calls `on_change(old, new)` at the instant of every change."""
        self._watchers[resource.group, resource.plural].append(on_change)

    def unwatch(self, resource, on_change):
        self._watchers[resource.group, resource.plural].remove(on_change)

    def stored(self, resource):
        return self._objects[resource.group, resource.plural]

    def current(self, resource, obj):
        """The latest version of this very object, if it still exists."""
        found = self.stored(resource).get(key_of(obj))
        return found if found and found["metadata"]["uid"] == obj["metadata"]["uid"] else None

    def get(self, resource, namespace, name):
        obj = self.stored(resource).get((namespace, name))
        return obj and clone(obj)

    def list(self, resource, namespace="", selector=""):
        wanted = parse_selector(selector)
        return [
            clone(obj)
            for key, obj in self.stored(resource).items()
            if (namespace in ("", key[0]) or not resource.namespaced)
            and selects(wanted, labels_of(obj))
        ]

    def create(self, resource, obj, params=None):
        if key_of(obj) in self.stored(resource):
            raise api_error(409, "it exists already")
        obj = {"kind": resource.kind} | clone(obj)
        if resource.kind == "Pod":
            obj.setdefault("status", {"phase": "Pending"})
        obj["metadata"] |= {
            "uid": self.world.new_uid(),
            "generation": 1,
            "creationTimestamp": format_time(self.wall_clock()),
        }
        if (params or {}).get("dryRun"):
            return obj
        return clone(self.commit(resource, None, obj))

    def replace(self, resource, obj, subresource=""):
        old = self._existing(resource, key_of(obj))
        self._require(old, obj["metadata"], "uid", "resourceVersion")
        return self._update(resource, old, clone(obj), subresource)

    def patch(self, resource, namespace, name, patch, subresource=""):
        old = self._existing(resource, (namespace, name))
        new = merged(old, clone(patch))
        self._require(old, new["metadata"], "resourceVersion")
        if new["metadata"]["uid"] != old["metadata"]["uid"]:
            raise api_error(422, "metadata.uid is immutable")
        return self._update(resource, old, new, subresource)

    def delete(self, resource, obj, unchanged=False):
        old = self.stored(resource).get(key_of(obj))
        if old is None:
            return
        self._require(old, obj["metadata"], "uid", *["resourceVersion"] * unchanged)
        if not old["metadata"].get("finalizers"):
            self.erase(resource, old)
        elif not is_deleting(old):
            deleting = {"metadata": {"deletionTimestamp": format_time(self.wall_clock())}}
            self.commit(resource, old, merged(old, deleting))

    def set_status(self, resource, old, status):
        if status != old.get("status"):
            self.commit(resource, old, old | {"status": status})

    def erase(self, resource, old):
        self.commit(resource, old, None)

    def _existing(self, resource, key):
        if key not in self.stored(resource):
            raise api_error(404, "it does not exist")
        return self.stored(resource)[key]

    def _require(self, old, metadata, *fields):
        for field in fields:
            if metadata.get(field) not in (None, old["metadata"][field]):
                raise api_error(409, f"its {field} has changed")

    def _update(self, resource, old, sent, subresource):
        if subresource:
            new = old | {"status": sent["status"]}
        else:
            kept = {name: old["metadata"].get(name) for name in _SET_BY_SERVER}
            edited = sent.get("spec") != old.get("spec")
            if resource.kind == "Deployment":
                edited |= annotations_of(sent) != annotations_of(old)
            kept["generation"] = old["metadata"].get("generation", 1) + edited
            new = merged(sent, {"metadata": kept, "status": None})
            if "status" in old:
                new["status"] = old["status"]
        if is_deleting(new) and not new["metadata"].get("finalizers"):
            self.erase(resource, old)
            # As the real server does, it answers with the object as it was last stored.
            return clone(old)
        return clone(old if new == old else self.commit(resource, old, new))

    def commit(self, resource, old, new):
        self.version += 1
        if new is None:
            del self.stored(resource)[key_of(old)]
        else:
            new["metadata"] = new["metadata"] | {"resourceVersion": str(self.version)}
            self.stored(resource)[key_of(new)] = new
        if self.world.trace and not _is_renewal(resource, old, new):
            by = f"  <- {self.caller.process.name}" if self.caller else ""
            self.world.log(self.name, describe_change(resource, old, new).rstrip() + by)
        self.notify(resource, old, new)
        return new

    def notify(self, resource, old, new):
        for on_change in self._watchers[resource.group, resource.plural]:
            on_change(old, new)


def _is_renewal(resource, old, new):
    if resource.kind != "Lease" or not old:
        return False
    return old["spec"]["holderIdentity"] == new["spec"]["holderIdentity"]
