"""What the job on the manager should show."""

from dataclasses import dataclass

from cluster_adapters.kinds.base import JobKind, Outcome
from cluster_adapters.kube.objects import Obj
from dispatcher.api.workload import Phase, Workload
from dispatcher.core.draft import Draft
from dispatcher.core.facts import Facts
from dispatcher.core.phases import STARTED

# Counters move with every pod; a write may wait this long for the next change.
_PROGRESS_NEWS = 2.0
# A job that is admitted quickly need not be marked as waiting first.
_QUEUED_NEWS = 5.0
_RACING_NEWS = 60.0


@dataclass(frozen=True)
class Reflection:
    running: bool
    status: Obj | None
    """None while nothing is known that the job does not show already."""
    patience: float = 0.0


def reflect(workload: Workload, kind: JobKind, job: Obj, facts: Facts) -> Reflection:
    status = workload.status
    if result := status.result:
        outcome = Outcome(result.succeeded, status.reason, status.message)
        final = kind.mirror(job, result.job_status, outcome, facts.now)
        return Reflection(running=status.cluster_name is not None, status=final)
    if status.phase in STARTED:
        draft = Draft(workload, facts)
        heard = draft.heard(draft.winner) if draft.winner else None
        copy = heard.report.copy_state if heard else None
        if copy is None or not copy.status or copy.lease_expired:
            return Reflection(running=True, status=None)
        return Reflection(True, kind.mirror(job, copy.status, None, facts.now), _PROGRESS_NEWS)
    waiting = _RACING_NEWS if status.phase is Phase.RACING else _QUEUED_NEWS
    has_run = kind.has_run(job)
    return Reflection(False, kind.mirror(job, None, None, facts.now), 0.0 if has_run else waiting)
