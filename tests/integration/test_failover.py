"""Clusters that are cut off, hang or return, with real Job controllers behind a faulty network."""

import signal

import pytest

from cluster_adapters.kube.objects import parse_time, true_condition
from cluster_adapters.kube.resources import JOBS, PODS, SECRETS
from cluster_adapters.pods import is_live
from dispatcher.api.cluster import WorkerCluster
from tests.support.team import EAST, NORTH, WEST, until

pytestmark = pytest.mark.alone


def overlap(status):
    return next((c for c in status.conditions if c.type == "Overlap"), None)


@pytest.fixture
def cut_off(team, proxied):
    """Runs a job on eastus, then cuts Roadstead off from it while the pods keep running."""

    def run_and_cut(policy, *, lost_after="1s", clusters=(EAST, WEST), before_cut=None, **job):
        proxy = proxied(EAST)
        failover = {"policy": policy, "lostAfter": lost_after, "leaseMargin": "1s"}
        team.queue(by_hand=True, clusters=list(clusters), failover=failover)
        team.run_on(EAST, **job)
        team.wait_clean([WEST])
        if before_cut:
            before_cut()
        proxy.cut()
        return proxy

    return run_and_cut


def finish_on_west(team):
    team.answer(WEST)
    team.wait(phase="Running", cluster_name=WEST, attempt=2)
    team.end_pods(WEST)
    team.wait_job()


def test_restart_finishes_elsewhere_reports_the_overlap_and_sweeps_on_return(team, cut_off):
    proxy = cut_off("Restart")
    assert team.wait(phase="Racing", attempt=2).last_eviction.reason == "ClusterLost"
    job = until(
        lambda: (
            (j := team.manager_job())["spec"]["suspend"]
            and true_condition(j["status"], "Suspended")
            and j
        ),
        "suspension",
    )
    assert (job["status"].get("active", 0), job["status"]["ready"]) == (0, 0)
    finish_on_west(team)

    assert len(team.live_pods(EAST)) == 2
    assert EAST in overlap(team.workload().status).message
    proxy.heal()
    team.wait_clean()
    team.wait(where=lambda status: overlap(status).reason == "EarlierCopyRemoved")
    until(lambda: team.workload().closed, "the Workload to close")


def test_lease_is_renewed_in_contact_and_then_stops_the_pods_before_the_job_moves(team, cut_off):
    history = team.history

    def outlive_the_first_lease():
        until(lambda: team.copy(EAST)["spec"]["activeDeadlineSeconds"] >= 12, "two renewals")
        assert len(team.live_pods(EAST)) == 2

    proxy = cut_off("Lease", lost_after="5s", before_cut=outlive_the_first_lease)
    finish_on_west(team)

    assert true_condition(team.copy(EAST)["status"], "Failed")["reason"] == "DeadlineExceeded"
    ended = {}
    for change in history.changes:
        if (change.cluster, change.kind) == (EAST, "Pod") and not is_live(change.obj):
            ended.setdefault(change.obj["metadata"]["uid"], change.revision)
    assert len(ended) == len(history.created(PODS, EAST)) == 2
    assert max(ended.values()) < history.created(PODS, WEST)[0].revision
    assert overlap(team.workload().status) is None
    proxy.heal()
    team.wait_clean()


def test_wait_moves_only_after_the_cluster_is_fenced(team, cut_off):
    proxy = cut_off("Wait")
    assert f"roadstead cluster fence {EAST}" in team.wait(reason="WaitingForCluster").message
    until(
        lambda: team.manager.read(WorkerCluster, EAST).status.unreachable_seconds >= 3, "more time"
    )
    team.wait(phase="Running", cluster_name=EAST, attempt=1)
    assert team.leftovers([WEST]) == []

    team.workers[EAST].client.delete(JOBS, team.copy(EAST))
    assert team.cli("cluster", "fence", EAST).returncode == 0
    finish_on_west(team)
    proxy.heal()
    team.wait_clean()


def test_the_only_cluster_keeps_its_job_when_it_returns(team, cut_off):
    history = team.history
    proxy = cut_off("Restart", clusters=[EAST])
    team.wait(phase="Pending", reason="NoClusters")
    team.wait_quota(0)
    proxy.heal()

    team.wait(phase="Running", cluster_name=EAST, attempt=1)
    team.wait_quota(16)
    team.end_pods(EAST)
    team.wait_job()
    assert len(history.created(PODS)) == 2


def test_a_result_that_a_lost_cluster_brings_back_ends_the_next_race(team, cut_off):
    history = team.history
    proxy = cut_off("Restart")
    team.request(WEST)
    team.end_pods(EAST)
    until(lambda: true_condition(team.copy(EAST)["status"], "Complete"), "the copy to finish")
    proxy.heal()

    team.wait_job()
    team.wait(phase="Succeeded", cluster_name=EAST)
    team.wait_clean()
    assert history.started("train") == [EAST]


def test_counters_and_start_time_stay_valid_when_a_half_done_job_moves(team, cut_off):
    def shows(**counters):
        return lambda: counters.items() <= team.manager_job()["status"].items()

    def three_succeed_and_one_fails():
        pods = team.live_pods(EAST)
        team.end_pods(EAST, pods=pods[:3])
        team.end_pods(EAST, pods=pods[3:4], exit_code=1)
        until(shows(succeeded=3, failed=1), "the counters")

    proxy = cut_off("Restart", pods=5, gpus=1, before_cut=three_succeed_and_one_fails)
    began = team.manager_job()["status"]["startTime"]
    team.answer(WEST)
    until(shows(active=5, succeeded=3, failed=1), "the second attempt's pods")
    team.end_pods(WEST)
    team.wait_job()

    status = team.manager_job()["status"]
    assert (status["succeeded"], status["failed"], status["startTime"]) == (5, 1, began)
    assert parse_time(status["completionTime"]) >= parse_time(began)
    assert team.refused_writes(422) == []
    proxy.heal()


def test_restarts_of_the_dispatcher_do_not_reset_the_time_that_a_cluster_is_down(team, cut_off):
    def down_for():
        return team.manager.read(WorkerCluster, EAST).status.unreachable_seconds

    proxy = cut_off("Restart", lost_after="4s")
    for seconds in (1, 2, 3):
        until(lambda seconds=seconds: down_for() >= seconds, "more failed probes")
        team.deployment.sandbox.processes.restart("dispatcher")
        assert down_for() >= seconds

    team.wait(phase="Racing", attempt=2)
    assert down_for() >= 4
    proxy.heal()


def test_a_cluster_that_loses_its_secret_says_so_and_its_job_moves_on(team):
    team.queue(by_hand=True, clusters=[EAST, WEST], failover={"lostAfter": "2s"})
    team.run_on(EAST)
    team.client.delete(SECRETS, team.client.get(SECRETS, "roadstead-system", f"cluster-{EAST}"))
    try:
        assert "roadstead cluster add" in team.wait_health(EAST, "BadKubeconfig").cause.message
        assert f"Secret cluster-{EAST} is missing" in team.wait(attempt=2).last_eviction.message
    finally:
        team.deployment.register(EAST)


def test_a_cluster_that_never_answers_delays_no_other(team, proxied):
    proxy = proxied(EAST)
    team.queue(gpus=16 * 12)
    proxy.stall()
    team.submit(*(team.job(f"job-{number}") for number in range(12)))

    for number in range(12):
        team.wait_job(name=f"job-{number}")
    assert team.leftovers([EAST]) == []
    team.wait_health(EAST, "Unreachable")
    proxy.heal()
    team.wait_clean()


def test_dropped_watches_are_listed_again_and_evict_nothing(team):
    team.queue(by_hand=True)
    team.run_on(NORTH)
    # A new API server knows none of the old watch's versions.
    team.deployment.sandbox.processes.kill(f"{NORTH}-apiserver")
    team.deployment.sandbox.processes.restart(f"{NORTH}-apiserver")
    team.workers[NORTH].wait_ready()
    team.wait_health(NORTH, "Ready")

    team.workers[NORTH].client.delete(JOBS, team.copy(NORTH))
    status = team.wait(attempt=2, seconds=30)
    assert status.last_eviction.reason == "CopyLost"


def test_a_paused_leader_is_replaced_and_does_no_harm_when_it_wakes(team):
    deployment, processes = team.deployment, team.deployment.sandbox.processes
    team.queue(gpus=16, by_hand=True, clusters=[EAST])
    history = team.history
    deployment.start_service("dispatcher-2")
    team.submit(team.job("first", run_seconds="forever"), team.job("second"))
    request = team.request(EAST)
    processes.signal("dispatcher", signal.SIGSTOP)
    try:
        team.answer(EAST, request=request)
        team.wait("first", phase="Running")
    finally:
        processes.signal("dispatcher", signal.SIGCONT)

    until(
        lambda: "no longer leading" in processes.log_path("dispatcher").read_text(),
        "it to step down",
    )
    team.wait("second", phase="Pending")
    team.end_pods(EAST)
    team.answer(EAST, request=team.request(EAST, other_than=request))
    team.wait_job(name="second")
    assert history.started() == {"first": [EAST], "second": [EAST]}
