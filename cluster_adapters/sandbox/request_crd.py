"""A minimal ProvisioningRequest CRD that accepts and refuses what the autoscaler's own does."""

from cluster_adapters.kube.objects import Obj
from cluster_adapters.kube.resources import CRDS, PROVISIONING_REQUESTS

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = {"type": "string", "maxLength": 253, "pattern": rf"^{_LABEL}(\.{_LABEL})*$"}
_TEXT = {"type": "string"}
_IMMUTABLE = {
    "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "Value is immutable"}]
}


def _object(required: Obj, optional: Obj | None = None) -> Obj:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


def _strings(most: int, longest: int) -> Obj:
    values = _TEXT | {"maxLength": longest}
    return {"type": "object", "maxProperties": most, "additionalProperties": values}


def _column(condition: str) -> Obj:
    path = f'.status.conditions[?(@.type=="{condition}")].status'
    return {"name": condition, "type": "string", "jsonPath": path}


_POD_SET = _object(
    {
        "podTemplateRef": _object({"name": _NAME}),
        "count": {"type": "integer", "format": "int32", "minimum": 1},
    }
)
_SPEC = _object(
    {
        "provisioningClassName": _NAME | _IMMUTABLE,
        "podSets": {"type": "array", "items": _POD_SET, "minItems": 1, "maxItems": 32} | _IMMUTABLE,
    },
    {"parameters": _strings(100, 255) | _IMMUTABLE},
)
_CONDITION = _object(
    {
        "type": _TEXT,
        "status": _TEXT | {"enum": ["True", "False", "Unknown"]},
        "reason": _TEXT | {"minLength": 1},
        "message": _TEXT,
        "lastTransitionTime": _TEXT | {"format": "date-time"},
    },
    {"observedGeneration": {"type": "integer", "format": "int64", "minimum": 0}},
)
_STATUS = _object(
    {},
    {
        "conditions": {
            "type": "array",
            "items": _CONDITION,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
        "provisioningClassDetails": _strings(64, 32768),
    },
)

REQUEST_CRD: Obj = {
    "apiVersion": CRDS.api_version,
    "kind": CRDS.kind,
    "metadata": {
        "name": PROVISIONING_REQUESTS.full_name,
        # The API server wants this annotation on every CRD in a *.k8s.io group.
        "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for the sandbox"},
    },
    "spec": {
        "group": PROVISIONING_REQUESTS.group,
        "scope": "Namespaced",
        "names": {
            "kind": PROVISIONING_REQUESTS.kind,
            "plural": PROVISIONING_REQUESTS.plural,
            "shortNames": ["provreq", "provreqs"],
        },
        "versions": [
            {
                "name": PROVISIONING_REQUESTS.version,
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": _object({"spec": _SPEC}, {"status": _STATUS})},
                "additionalPrinterColumns": [
                    *map(_column, ("Accepted", "Provisioned", "Failed")),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
            }
        ],
    },
}
