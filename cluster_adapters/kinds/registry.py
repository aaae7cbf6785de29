"""The kinds of job that Roadstead dispatches: its own, and those that other packages add."""

from collections.abc import Iterator
from importlib.metadata import entry_points

from cluster_adapters.kinds.base import JobKind
from cluster_adapters.kinds.batch_job.kind import BatchJob
from cluster_adapters.kinds.jobset import JobSet
from cluster_adapters.kinds.kubeflow import KUBEFLOW_KINDS
from cluster_adapters.kinds.pod.group import PodGroup
from cluster_adapters.kinds.pod.kind import Pod
from cluster_adapters.kinds.ray.kind import RayCluster, RayJob
from cluster_adapters.kinds.serving.deployment import Deployment
from cluster_adapters.kinds.serving.inference_service import InferenceService
from cluster_adapters.kinds.serving.leader_worker_set import LeaderWorkerSet
from cluster_adapters.kinds.serving.stateful_set import StatefulSet
from cluster_adapters.kinds.spark.kind import SparkApplication
from cluster_adapters.kinds.trainjob.kind import TrainJob
from cluster_adapters.kinds.volcano import VolcanoJob
from cluster_adapters.kube.objects import Obj

ENTRY_POINTS = "roadstead.kinds"


def _added_by_packages() -> Iterator[JobKind]:
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            kind = entry.load()()
            if not isinstance(kind, JobKind) or not kind.resource.namespaced:
                raise TypeError("it is not a JobKind with a namespaced resource")
        except Exception as error:
            # Every command loads this module, and few need the logger, which is slow to load.
            import structlog

            log = structlog.get_logger()
            log.warning("ignoring a kind that does not load", entry=entry.value, error=str(error))
        else:
            yield kind


KINDS: dict[str, JobKind] = {
    kind.resource.full_name: kind
    for kind in (
        BatchJob(),
        JobSet(),
        *KUBEFLOW_KINDS,
        TrainJob(),
        RayJob(),
        RayCluster(),
        SparkApplication(),
        VolcanoJob(),
        Deployment(),
        StatefulSet(),
        LeaderWorkerSet(),
        InferenceService(),
        Pod(),
        PodGroup(),
        *_added_by_packages(),
    )
}
_BY_TYPE = {(kind.resource.api_version, kind.resource.kind): kind for kind in KINDS.values()}


def kind_for(api_version: str, kind: str) -> JobKind | None:
    return _BY_TYPE.get((api_version, kind))


def kind_of_part(obj: Obj) -> JobKind | None:
    """The kind of the job that an API object is, or is a part of."""
    for kind in KINDS.values():
        stored = (kind.stored_as.api_version, kind.stored_as.kind)
        if stored == (obj["apiVersion"], obj["kind"]) and kind.job_name(obj) is not None:
            return kind
    return None
