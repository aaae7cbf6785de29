"""The kinds of job that Roadstead dispatches."""

from cluster_adapters.kinds.base import JobKind
from cluster_adapters.kinds.batch_job import BatchJob

KINDS: dict[str, JobKind] = {kind.resource.full_name: kind for kind in [BatchJob()]}


def kind_for(api_version: str, kind: str) -> JobKind | None:
    for candidate in KINDS.values():
        if (candidate.resource.api_version, candidate.resource.kind) == (api_version, kind):
            return candidate
    return None
