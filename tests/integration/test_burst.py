from cluster_adapters.kube.objects import true_condition
from cluster_adapters.kube.resources import JOBS, PODS
from dispatcher.api.workload import Workload
from tests.support.team import until
from tests.support.writes import WriteCounter

JOB_COUNT = 200
MOST_WRITES_PER_JOB = 30


def test_a_burst_on_three_equally_quick_clusters_runs_each_job_once(team):
    team.queue(gpus=16 * JOB_COUNT)
    history, writes = team.history, WriteCounter(team.deployment.sandbox)
    team.submit(*(team.job(f"job-{number}", run_seconds=1) for number in range(JOB_COUNT)))

    def all_closed():
        workloads = team.client.list(Workload.resource, team.namespace)
        return len(workloads) == JOB_COUNT and not any(
            "finalizers" in w["metadata"] for w in workloads
        )

    team.wait(f"job-{JOB_COUNT - 1}", seconds=200, phase="Succeeded")
    until(all_closed, "every Workload to close", 90)
    counted = writes.by_kind()
    print(*(f"{n / JOB_COUNT:6.2f}  {what}" for what, n in sorted(counted.items())), sep="\n")
    print(f"{counted.total() / JOB_COUNT:6.2f}  writes per job")

    jobs = team.client.list(JOBS, team.namespace)
    assert sum(bool(true_condition(job["status"], "Complete")) for job in jobs) == JOB_COUNT
    assert {len(starts) for starts in history.started().values()} == {1}
    assert len(history.created(PODS)) == 2 * JOB_COUNT
    assert history.pods_before_capacity() == []
    assert team.leftovers() == []
    assert 15 < counted.total() / JOB_COUNT <= MOST_WRITES_PER_JOB
