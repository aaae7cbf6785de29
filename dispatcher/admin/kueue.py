"""Reads Kueue's queue set-up, v1beta1 and v1beta2 alike, as Roadstead's."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cluster_adapters.kube.objects import Obj
from dispatcher.admin.manifests import Manifest
from dispatcher.api.base import API_VERSION

GROUP = "kueue.x-k8s.io"

_VERSIONS = (f"{GROUP}/v1beta1", f"{GROUP}/v1beta2")
_KINDS = {
    "ResourceFlavor": "ResourceFlavor",
    "ClusterQueue": "GlobalQueue",
    "LocalQueue": "LocalQueue",
    "WorkloadPriorityClass": "WorkloadPriorityClass",
}
_CHECK_KINDS = ("AdmissionCheck", "ProvisioningRequestConfig", "MultiKueueConfig")

# Kueue's fields that have no counterpart. Any other unknown field is taken for a typo.
_UNSUPPORTED = {
    "ResourceFlavor": ("topologyName",),
    "ClusterQueue": (
        "cohort",
        "cohortName",
        "preemption",
        "flavorFungibility",
        "fairSharing",
        "admissionScope",
        "stopPolicy",
        "resourceGroups.*.flavors.*.resources.*.borrowingLimit",
        "resourceGroups.*.flavors.*.resources.*.lendingLimit",
    ),
    "LocalQueue": ("stopPolicy", "fairSharing"),
    "ProvisioningRequestConfig": ("podSetUpdates", "podSetMergePolicy"),
}


@dataclass
class Translation:
    origin: Manifest
    result: Manifest | None = None
    notes: list[str] = field(default_factory=list)


def translate(manifests: Sequence[Manifest]) -> list[Translation]:
    """One for each manifest. Objects that are not Kueue's are their own result."""
    translations = [Translation(m, None if m.group == GROUP else m) for m in manifests]
    kueue = [translation for translation in translations if translation.result is None]
    checks = {(t.origin.kind, t.origin.name): t for t in kueue if t.origin.kind in _CHECK_KINDS}
    for translation in kueue:
        origin = translation.origin
        if origin.obj["apiVersion"] not in _VERSIONS:
            raise origin.error(f"apiVersion must be {' or '.join(_VERSIONS)}.")
        if origin.kind in _KINDS:
            try:
                _translate(translation, checks)
            except (AttributeError, TypeError, KeyError, ValueError):
                raise origin.error(
                    "it, or an admission check that it names, is not in the shape of Kueue's API. "
                    "Check the indentation and the field names under spec."
                ) from None
        elif origin.kind == "MultiKueueCluster":
            translation.notes.append("skipped: register it with `roadstead cluster add`")
        elif origin.kind not in _CHECK_KINDS:
            translation.notes.append("skipped: Roadstead has no such kind")
    for translation in checks.values():
        if not translation.notes:
            translation.notes.append("skipped: no ClusterQueue in this input uses it")
    return translations


def _translate(translation: Translation, checks: dict[tuple[str, str], Translation]) -> None:
    origin = translation.origin
    obj: Obj = origin.obj | {"apiVersion": API_VERSION, "kind": _KINDS[origin.kind]}
    obj["metadata"] = {k: v for k, v in obj["metadata"].items() if k != "finalizers"}
    if origin.kind != "WorkloadPriorityClass":
        obj["spec"] = _supported_spec(translation)
    if origin.kind == "ClusterQueue":
        _fold_in_checks(translation, obj["spec"], checks)
    translation.result = Manifest(origin.source, obj)


def _supported_spec(translation: Translation) -> Obj:
    spec: Obj = copy.deepcopy(translation.origin.obj.get("spec") or {})
    paths = _UNSUPPORTED.get(translation.origin.kind, ())
    dropped = [path.split(".")[-1] for path in paths if list(_drop(spec, path.split(".")))]
    note = f"ignored, as Roadstead does not have them: {', '.join(dropped)}"
    if dropped and note not in translation.notes:
        translation.notes.append(note)
    return spec


def _drop(node: Any, path: list[str]) -> Iterator[Any]:
    if path[0] == "*":
        for item in node:
            yield from _drop(item, path[1:])
    elif len(path) > 1:
        yield from _drop(node.get(path[0]) or [], path[1:])
    elif path[0] in node:
        yield node.pop(path[0])


def _fold_in_checks(
    queue: Translation, spec: Obj, checks: dict[tuple[str, str], Translation]
) -> None:
    def referenced(kind: str, name: str) -> Translation:
        if (kind, name) not in checks:
            raise queue.origin.error(
                f"it depends on {kind} {name}, which is not in this input. Roadstead folds checks "
                "into their queue, so give both files to one `roadstead apply`."
            )
        checks[kind, name].notes.append(f"folded into GlobalQueue {queue.origin.name}")
        return checks[kind, name]

    rules = (spec.pop("admissionChecksStrategy", None) or {}).get("admissionChecks") or []
    if any(rule.get("onFlavors") for rule in rules):
        queue.notes.append("onFlavors is ignored: the checks apply to every flavor")
    for name in dict.fromkeys(
        [*(spec.pop("admissionChecks", None) or []), *(r["name"] for r in rules)]
    ):
        check = referenced("AdmissionCheck", name).origin
        controller, dispatch = check.obj["spec"]["controllerName"], spec.setdefault("dispatch", {})
        if controller == f"{GROUP}/provisioning-request":
            if "provisioning" in dispatch:
                raise queue.origin.error("it has two provisioning checks. Keep one.")
            config = referenced(
                "ProvisioningRequestConfig", check.obj["spec"]["parameters"]["name"]
            )
            dispatch["provisioning"] = provisioning = _supported_spec(config)
            provisioning["className"] = provisioning.pop("provisioningClassName")
        elif controller == f"{GROUP}/multikueue":
            config = referenced("MultiKueueConfig", check.obj["spec"]["parameters"]["name"])
            dispatch["clusters"] = config.origin.obj["spec"]["clusters"]
        else:
            raise check.error(
                f"Roadstead cannot ask controller {controller}, and will not let jobs past it "
                f"unasked. Take the check off ClusterQueue {queue.origin.name}."
            )
