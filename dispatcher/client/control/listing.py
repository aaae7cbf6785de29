"""Which jobs `get` shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dispatcher.api.errors import InvalidInputError, NotFoundError
from dispatcher.api.history import BadQueryError, StoredWorkload
from dispatcher.api.workload import Phase
from dispatcher.cache.job_cache import workload_key
from dispatcher.client.access import own_name
from dispatcher.client.control.job import Job, job_of
from dispatcher.client.groups.known import present_members
from dispatcher.client.history import live_or_stored
from dispatcher.client.jobs import NamedJob
from dispatcher.client.manager import Manager
from dispatcher.client.selection import check_selector, list_jobs, select, with_workloads
from dispatcher.client.workload_list import Summary, WorkloadList


@dataclass(frozen=True)
class Filter:
    selector: str | None = None
    phase: str | Sequence[str] = ()
    queue: str | None = None
    mine: bool = False

    @property
    def narrows(self) -> bool:
        return bool(self.selector is not None or self.phase or self.queue or self.mine)

    def test(self, manager: Manager) -> Callable[[str, str, str | None], bool]:
        """Of a job's phase, queue and submitter."""
        check_selector(self.selector)
        given = [self.phase] if isinstance(self.phase, str) else self.phase
        phases = {_phase(word) for each in given for word in each.split(",")}
        me = own_name(manager.client) if self.mine else None
        return lambda phase, queue, user: (
            (not phases or phase in phases) and self.queue in (None, queue) and me in (None, user)
        )


def matching_workloads(manager: Manager, listed: WorkloadList, wanted: Filter) -> list[Summary]:
    """By namespace, and then by submission."""
    passes = wanted.test(manager)
    found = [each for each in listed.summaries if passes(each.phase, each.queue, each.user)]
    if wanted.selector:
        jobs = list_jobs(manager, listed.namespace, wanted.selector)
        labelled = {workload_key(job) for _, job in jobs}
        found = [each for each in found if each.key in labelled]
    return sorted(found)


def matching_jobs(manager: Manager, namespace: str, group: str | None, wanted: Filter) -> list[Job]:
    """With those that were cancelled, which have no Workload any more."""
    passes = wanted.test(manager)
    if group is None:
        manager.require_installed()
        present = list_jobs(manager, namespace, wanted.selector)
        found = with_workloads(manager, namespace, present, seconds=0)
    else:
        found = select(manager, namespace, [group], wanted.selector)
    return [job for job in map(job_of, found) if passes(job.phase, job.queue, job.user)]


def one_job(manager: Manager, namespace: str, name: str) -> NamedJob | StoredWorkload:
    try:
        return live_or_stored(manager, namespace, name)
    except NotFoundError:
        if members := present_members(manager, namespace, name):
            raise InvalidInputError(
                f"{name} is a group. Name a member, such as {members[0].member.name}. `roadstead "
                f"get workloads {name} -n {namespace}` lists them, as does get(group={name!r})."
            ) from None
        raise


def _phase(word: str) -> Phase:
    clean = word.strip().capitalize()
    # As Slurm and kubectl say it.
    clean = {"Completed": "Succeeded", "Complete": "Succeeded"}.get(clean, clean)
    if clean not in list(Phase):
        raise BadQueryError(f"The phase {word[:60]!r} is not one of {', '.join(Phase)}.")
    return Phase(clean)
