"""A submitted group, and how far it has come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from cluster_adapters.kinds.registry import KINDS
from cluster_adapters.kube.objects import Obj, labels_of
from cluster_adapters.kube.resources import JOBS
from cluster_adapters.names import GROUP_LABEL
from dispatcher.api.errors import InvalidInputError
from dispatcher.client.control.job import progress
from dispatcher.client.control.targets import wait_for
from dispatcher.client.errors import public
from dispatcher.client.jobs import NamedJob
from dispatcher.client.run.ending import Ending
from dispatcher.client.run.following import Run


@public
@dataclass(frozen=True, repr=False)
class Group(Run):
    """What `run` returns for an array or a sweep. Its `job` is the first member."""

    jobs: Sequence[Obj]

    @property
    def name(self) -> str:
        return labels_of(self.job)[GROUP_LABEL]

    def __repr__(self) -> str:
        return f"<Group {self.namespace}/{self.name} of {len(self.jobs)}>"

    def members(self) -> list[NamedJob]:
        """As they were submitted, so that one that is deleted since still counts."""
        return [NamedJob(KINDS[JOBS.full_name], job, None) for job in self.jobs]

    def wait(self, timeout: float | None = None) -> Ending:
        """Until each member's last run is over or held. The exit code is 1 unless all succeeded."""
        jobs = wait_for(self.manager, self.namespace, [self.name], None, timeout, None)
        if all(job.succeeded for job in jobs):
            return Ending(0, "Succeeded", progress(jobs))
        return Ending(1, "Failed", progress(jobs))

    def events(self, logs: object) -> NoReturn:
        raise InvalidInputError(
            f"{self.name} is a group. Ask for the logs of a member, such as "
            f"{self.job['metadata']['name']}."
        )
