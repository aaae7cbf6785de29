"""Many jobs at once, and what must be true when they are through."""

from cluster_adapters.capacity.shared_templates import shared_until
from cluster_adapters.kube.objects import true_condition
from cluster_adapters.kube.resources import JOBS, PODS
from dispatcher.api.workload import Workload
from tests.support.integration.team import until
from tests.support.integration.writes import WriteCounter

MOST_WRITES_PER_JOB = 30


def await_all_closed(team, count, seconds):
    def closed():
        workloads = team.client.list(Workload.resource, team.namespace)
        return len(workloads) == count and not any("finalizers" in w["metadata"] for w in workloads)

    # One small read while most of them flow, so that waiting does not load the manager.
    team.wait_job(name=f"job-{count - 1}", seconds=seconds)
    until(closed, "every Workload to close", seconds)


def assert_each_ran_once(team, history, count):
    jobs = team.client.list(JOBS, team.namespace)
    assert sum(bool(true_condition(job["status"], "Complete")) for job in jobs) == count
    assert [len(starts) for starts in history.started().values()] == [1] * count
    assert len(history.created(PODS)) == 2 * count
    assert history.pods_before_capacity() == []


def run_burst(team, count):
    """Submits them at once to three clusters that answer at once. Returns the writes per job."""
    team.queue(gpus=16 * count)
    history, writes = team.history, WriteCounter(team.deployment.sandbox)
    team.submit(*(team.job(f"job-{number}", run_seconds=1) for number in range(count)))
    await_all_closed(team, count, 240)

    per_job = {what: total / count for what, total in sorted(writes.by_kind().items())}
    assert_each_ran_once(team, history, count)
    assert [left for left in team.leftovers() if not shared_until(left[2])] == []
    team.wait_clean()
    assert 13 < sum(per_job.values()) <= MOST_WRITES_PER_JOB, per_job
    return per_job
