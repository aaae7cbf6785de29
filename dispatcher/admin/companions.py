"""The Services, ConfigMaps and Secrets in a file that is submitted."""

from collections.abc import Sequence

from cluster_adapters.companions import COMPANION_RESOURCES, companions_of, secret_refusal
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ApiError
from cluster_adapters.kube.objects import Obj, with_annotations
from cluster_adapters.kube.resources import SECRETS
from cluster_adapters.names import COMPANIONS_ANNOTATION
from dispatcher.admin.apply import DRY_RUN, STRICT, refusal
from dispatcher.admin.manager import Manager
from dispatcher.admin.manifests import Manifest

_RESOURCES = {(resource.api_version, resource.kind): resource for resource in COMPANION_RESOURCES}


def is_companion(manifest: Manifest) -> bool:
    return (manifest.obj["apiVersion"], manifest.kind) in _RESOURCES


def brought_by(job: Manifest, companions: Sequence[Manifest]) -> list[Manifest]:
    return [each for each in companions if _place(each) == _place(job)]


def refuse_unaccompanied(companions: Sequence[Manifest], jobs: Sequence[Manifest]) -> None:
    places = set(map(_place, jobs))
    for companion in companions:
        if not companion.obj["metadata"].get("name"):
            raise companion.error("it needs metadata.name, not generateName.")
        if _place(companion) not in places:
            raise companion.error(
                f"its file has no job in namespace {_place(companion)[1]} for it to travel with. "
                "Put it in the job's file and namespace, or use `roadstead apply` and name it in "
                f"the job's {COMPANIONS_ANNOTATION} annotation."
            )


def named_in(job: Obj, companions: Sequence[Manifest]) -> Obj:
    if not companions:
        return job
    references = {*companions_of(job), *(f"{each.kind}/{each.name}" for each in companions)}
    return with_annotations(job, {COMPANIONS_ANNOTATION: ",".join(sorted(references))})


def check(manager: Manager, companions: Sequence[Manifest], consequence: str) -> None:
    for companion in companions:
        is_secret = companion.kind == SECRETS.kind
        if is_secret and (why := secret_refusal(companion.obj, (), manager.settings.namespace)):
            raise companion.error(f"{why}. Take it out of the file.")
        try:
            manager.client.apply(_RESOURCES["v1", companion.kind], companion.obj, DRY_RUN)
        except ApiError as error:
            raise refusal(manager.client, companion, error, consequence) from None


def put(client: KubeClient, companion: Manifest) -> None:
    client.apply(_RESOURCES["v1", companion.kind], companion.obj, STRICT)


def _place(manifest: Manifest) -> tuple[str, str]:
    return manifest.source, manifest.obj["metadata"]["namespace"]
