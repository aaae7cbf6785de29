"""The default strategy and the pace of requests, on real API servers."""

import contextlib
import signal

import pytest

from cluster_adapters.kube.kubeconfig import Kubeconfig
from cluster_adapters.kube.objects import key_of
from cluster_adapters.kube.resources import JOBS, NODES, PROVISIONING_REQUESTS
from dispatcher.admin import adding
from dispatcher.api.queues import GlobalQueue
from dispatcher.core.state.turns import WINDOW
from tests.support.integration.team import EAST, PROVISIONED, WEST, until
from tests.support.stand_ins.relay import Relay


def choices(status):
    return {lane.name: lane.choice.reason for lane in status.clusters if lane.first_asked_at}


def favour_east(team):
    """No hedge pays at this cost, and the flavor has no nodes that could be idle."""
    team.queue(
        by_hand=True, pool="none", clusters=[EAST, WEST], strategy=None, adaptive={"waitCost": 0}
    )
    assert team.manager.read(GlobalQueue, team.namespace).spec.dispatch.strategy == "Adaptive"
    team.submit(team.job("first"))
    assert choices(team.wait("first", phase="Racing")).keys() == {EAST, WEST}
    team.request(WEST)
    team.answer(EAST)
    team.wait("first", cluster_name=EAST)
    team.wait_clean([WEST])


@contextlib.contextmanager
def frozen(team):
    processes = team.deployment.sandbox.processes
    try:
        yield lambda: processes.signal(f"{EAST}-apiserver", signal.SIGSTOP)
    finally:
        processes.signal(f"{EAST}-apiserver", signal.SIGCONT)


@contextlib.contextmanager
def throttled(team):
    deployment, east = team.deployment, team.workers[EAST]
    log = deployment.sandbox.processes.log_path("worker")
    taken = log.read_text().count("took new credentials")
    with Relay(east) as relay:
        config = Kubeconfig("the test", relay.cluster, east.client.config.user)
        adding.add(deployment.manager, EAST, config, provider=None, allow_exec=True)
        try:
            until(lambda: log.read_text().count("took new credentials") > taken, "the relay")
            yield lambda: setattr(relay, "retry_after", 1)
        finally:
            relay.retry_after = None
            deployment.register(EAST)
            until(lambda: log.read_text().count("took new credentials") > taken + 1, "the way back")


@pytest.mark.alone
@pytest.mark.parametrize("fault", [frozen, throttled])
def test_a_sick_favourite_gives_way_before_its_health_changes(team, fault):
    with fault(team) as strike:
        favour_east(team)
        strike()
        team.submit(team.job("second"))
        status = team.wait("second", where=lambda status: WEST in choices(status))
        east, west = status.lane(EAST), status.lane(WEST)
        assert choices(status) == {EAST: "Likeliest", WEST: "Replacement"}
        assert east.reason == "Unresponsive"
        print(f"{WEST} was asked {west.first_asked_at - east.first_asked_at:.2f}s after {EAST}")
        team.answer(WEST)
        team.wait("second", cluster_name=WEST)

        team.submit(team.job("third"))
        assert choices(team.wait("third", phase="Racing")).keys() == {WEST}


def test_a_job_goes_to_idle_nodes_that_no_job_of_ours_has_left(team):
    favour_east(team)
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": team.namespace, "labels": {"agentpool": "none"}},
        "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]},
    }
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    room = {"allocatable": {"nvidia.com/gpu": "8"}, "capacity": {"nvidia.com/gpu": "8"}}
    client = team.workers[WEST].client
    node = client.create(NODES, node)
    try:
        client.patch(NODES, *key_of(node), {"status": ready | room}, "status")
        # The API server has added the taint not-ready.
        client.patch(NODES, *key_of(node), {"spec": {"taints": node["spec"]["taints"][:1]}})
        names = (f"try-{number}" for number in range(1000))

        def draws_a_job():
            team.submit(team.job(name := next(names), pods=1))
            chosen = choices(team.wait(name, phase="Racing"))
            team.client.delete(JOBS, team.manager_job(name))
            return chosen.get(WEST) == "WarmNodes"

        until(draws_a_job, "a probe to show the node")
    finally:
        client.delete(NODES, node)


@pytest.mark.slow
def test_an_autoscaler_gets_another_request_for_each_that_it_answers(team):
    names = [f"job-{number}" for number in range(WINDOW + 2)]
    team.queue(gpus=16 * len(names), by_hand=True, clusters=[EAST], strategy=None)
    team.submit(*map(team.job, names))

    def requests():
        return len(team.remote(PROVISIONING_REQUESTS, EAST))

    # Jobs that arrive together are decided side by side, so any of them may be too late.
    lanes = {name: team.wait(name, where=lambda s: s.clusters).lane(EAST) for name in names}
    next_in_line, last = (name for name in names if lanes[name].order is None)
    why = team.cli_json("why", last, "-n", team.namespace)
    assert [cluster["code"] for cluster in why["clusters"]] == ["AutoscalerBacklog"]
    assert until(lambda: requests() >= WINDOW and requests(), "the window to fill") == WINDOW

    team.answer(EAST, PROVISIONED[:1])
    team.wait_lane(EAST, "Requested", next_in_line)
    assert team.workload(last).status.lane(EAST).order is None
