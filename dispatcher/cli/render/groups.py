"""A group as one row, and as a list of its members."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import Key, Obj, key_of, labels_of, parse_time
from cluster_adapters.names import GROUP_LABEL
from dispatcher.api.workload import Phase, Workload
from dispatcher.cache.job_cache import workload_key
from dispatcher.cli.options import Format
from dispatcher.cli.render.output import age, note, print_json, print_table, say, state
from dispatcher.client.control.job import Job, job_of, progress
from dispatcher.client.jobs import NamedJob
from dispatcher.client.manager import Manager
from dispatcher.client.selection import Found, last_runs, list_jobs
from dispatcher.client.workload_list import Summary
from dispatcher.core.jobs.groups import State, member_of

# A group shows the first of these that any member has.
_PHASES = [Phase.RUNNING, Phase.ADMITTED, Phase.RACING, Phase.EVICTING, Phase.PENDING, Phase.HELD]
_PHASES += [Phase.FAILED, Phase.SUCCEEDED]


def group_rows(manager: Manager, namespace: str, workloads: Sequence[Workload]) -> dict[Key, Obj]:
    """By each member's Workload, the row of its group."""
    if not any(GROUP_LABEL in each.metadata.labels for each in workloads):
        return {}
    by_key, groups = {each.key: each for each in workloads}, defaultdict[Key, list[Found]](list)
    with contextlib.suppress(ForbiddenError):
        for kind, job in list_jobs(manager, namespace, GROUP_LABEL):
            groups[key_of(job)[0], labels_of(job)[GROUP_LABEL]].append((kind, job))
    rows: dict[Key, Obj] = {}
    for (home, name), found in groups.items():
        named = (NamedJob(k, job, by_key.get(workload_key(job))) for k, job in last_runs(found))
        jobs = [job_of(each) for each in named]
        row = {
            "NAMESPACE": home,
            "NAME": name,
            "QUEUE": ",".join(sorted({job.queue for job in jobs})),
            "PHASE": state(min((job.phase for job in jobs), key=_PHASES.index)),
            "AGE": age(time.time() - parse_time(found[0][1]["metadata"]["creationTimestamp"])),
            "MESSAGE": progress(jobs, _size(jobs)),
        }
        rows |= {workload_key(job): row for _, job in found}
    return rows


def counted_row(members: Sequence[Summary]) -> Obj:
    """Among many Workloads, no group's jobs are read. So this counts reruns, and no deleted job."""
    counts = Counter(each.phase for each in members)
    phases = [phase for phase in _PHASES if counts[phase]]
    told = ", ".join(f"{counts[phase]:,} {phase.lower()}" for phase in phases)
    return {
        "NAMESPACE": members[0].namespace,
        "NAME": members[0].group,
        "QUEUE": ",".join(sorted({each.queue for each in members})),
        "PHASE": state(phases[0]),
        "AGE": age(time.time() - members[0].submitted),
        "MESSAGE": f"{len(members):,} on the manager: {told}.",
    }


def print_members(jobs: Sequence[Job], output: Format, *, whole: bool) -> None:
    if output is Format.JSON:
        print_json({"items": [job.to_json() for job in jobs]})
        return
    names = list(dict.fromkeys(name for job in jobs for name in job.parameters))
    rows = (
        (j.name, j.index, *map(j.parameters.get, names), state(j.phase), j.cluster, j.message)
        for j in jobs
    )
    print_table(["NAME", "INDEX", *names, "PHASE", "CLUSTER", "MESSAGE"], rows)
    say(f"\n{progress(jobs, _size(jobs) if whole else 0)}")


def _size(jobs: Sequence[Job]) -> int:
    job = jobs[0].manifest
    return (member_of(job, State.UNFINISHED).size or 0) if job else 0


def print_rerun(name: str, jobs: Sequence[Job], output: Format) -> None:
    if output is Format.JSON:
        print_members(jobs, output, whole=False)
        return
    if not jobs:
        say(f"Nothing of {name} has failed, so nothing was submitted.")
        return
    first, group = jobs[0], jobs[0].labels.get(GROUP_LABEL)
    if group == name:
        say(f"{len(jobs)} member(s) of {first.namespace}/{name} submitted again.")
    else:
        say(f"{first.kind} {first.namespace}/{first.name} submitted to queue {first.queue}.")
    target = name if group == name else first.name
    note(f"`roadstead wait {target} -n {first.namespace}` waits for the result.")
