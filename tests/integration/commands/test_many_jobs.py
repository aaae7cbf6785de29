"""Of many Workloads only the columns are read. Here four are many, and must give what few do."""

import json

import pytest

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.kubeconfig import find_kubeconfig
from cluster_adapters.names import GROUP_LABEL
from dispatcher.cli.options import Format
from dispatcher.cli.render import workloads
from dispatcher.client import Client, workload_list
from dispatcher.client.control.listing import Filter
from dispatcher.client.manager import Manager
from dispatcher.client.queues import read_positions
from dispatcher.client.workload_list import Summary, WorkloadList
from dispatcher.server.dashboard import watch_cache
from dispatcher.server.dashboard.pages.jobs import JobsQuery, jobs_page
from dispatcher.server.dashboard.service import Dashboard
from tests.support.dashboard import Tenant
from tests.support.integration.team import EAST, until

WAITING = ("first", "member-0", "member-1", "last")


def make_many(monkeypatch):
    for module in (workload_list, workloads, watch_cache):
        monkeypatch.setattr(module, "MANY", 3)


@pytest.fixture
def line(team):
    """One job runs, one has lost its quota and waits again, and four have never had any."""
    client = Client(team.namespace, manager=team.manager)
    team.queue(gpus=16, by_hand=True, clusters=[EAST])
    team.submit(team.job("again"))
    team.wait("again", phase="Racing")
    client.hold("again")
    team.wait("again", phase="Held")
    team.run_on(EAST, "holder")
    client.release("again")
    for name in WAITING:
        job = team.job(name)
        job["metadata"]["labels"] |= {GROUP_LABEL: "member"} if "-" in name else {}
        team.submit(job)
    for name in ("again", *WAITING):
        team.wait(name, reason="WaitingForQuota")

    def cache_is_current():
        listed = WorkloadList(team.client, team.namespace)
        return sorted(listed.columns()) == sorted(Summary.of(each) for each, _ in listed.whole)

    until(cache_is_current, "the columns to say what the Workloads do")
    return client


def test_positions_and_holders_are_the_same_also_for_a_tenant(team, line, monkeypatch, tmp_path):
    tenant = KubeClient(find_kubeconfig(Tenant(team, tmp_path, verbs=["list"]).kubeconfig))

    def told():
        shown = [team.workload(name) for name in ("again", "last")]
        managers = team.manager, Manager(tenant, team.manager.settings)
        places = [
            read_positions(m, shown, WorkloadList(m.client, team.namespace)) for m in managers
        ]
        return [list(map(each.get, (w.uid for w in shown))) for each in places], line.why(
            "last"
        ).queue

    places, standing = told()
    make_many(monkeypatch)

    assert told() == (places, standing)
    assert places == [
        [{"localQueue": 1, "globalQueue": 1}, {"localQueue": 5, "globalQueue": 5}],
        [{"localQueue": 1}, {"localQueue": 5}],
    ]
    assert [each.job for each in standing.holders] == [f"{team.namespace}/holder"]
    assert standing.ahead == [f"{team.namespace}/{name}" for name in ("again", *WAITING[:-1])]


def test_a_table_is_paged_from_the_newest_and_json_is_whole(team, line, monkeypatch, capsys):
    make_many(monkeypatch)
    monkeypatch.setattr(workloads, "PAGE_SIZE", 2)

    def get(output=Format.TABLE, wanted=None, **paging):
        listed = WorkloadList(team.client, team.namespace)
        workloads.print_workloads(team.manager, listed, wanted or Filter(), output, **paging)
        return capsys.readouterr()

    def names(**options):
        return [row.split()[0] for row in get(**options).out.splitlines()[1:]]

    assert [names(), names(page_number=2), names(page_number=3)] == [
        ["member", "last"],
        ["holder", "first"],
        ["again"],
    ]
    assert "2 on the manager: 2 pending." in get().out
    assert "page 1 of 3, with 2 of 5 rows. --page 2 shows older" in get().err
    assert get(page_number=4) == ("", "There is no page 4. The last is 3.\n")
    assert names(limit=0) == ["again", "holder", "first", "member", "last"]
    assert names(wanted=Filter(phase="Running")) == ["holder"]
    assert len(json.loads(get(Format.JSON).out)["items"]) == 6
    (newest,) = json.loads(get(Format.JSON, limit=1).out)["items"]
    assert (newest["spec"]["jobRef"]["name"], newest["position"]["localQueue"]) == ("last", 5)


def test_the_dashboard_lists_them_before_it_has_read_them(team, line, monkeypatch):
    make_many(monkeypatch)
    monkeypatch.setattr(watch_cache, "_FIRST_PAGE_SECONDS", 60)
    dashboard = Dashboard(team.manager, [team.namespace], idle_seconds=5)
    until(lambda: dashboard.start().can_answer, "the outlines")

    def answer(allows=lambda _: True):
        return dashboard.answer(allows, lambda visible: jobs_page(visible, JobsQuery()))

    early = answer()
    whole = until(lambda: not (later := answer())["loading"] and later, "every Workload")

    assert (early["outlined"], whole["outlined"]) == (True, False)
    assert (early["limited"], early["page"]["phases"]) == (
        whole["limited"],
        whole["page"]["phases"],
    )
    for outline, job in zip(early["page"]["jobs"], whole["page"]["jobs"], strict=True):
        assert outline == job | {"size": "", "position": None, "starts": ""}
