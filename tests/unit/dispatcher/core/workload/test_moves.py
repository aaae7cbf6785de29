"""A service leaves a drained or lost cluster."""

from types import SimpleNamespace

import pytest

from cluster_adapters import names
from cluster_adapters.kube.objects import format_time
from cluster_adapters.kube.resources import (
    DEPLOYMENTS,
    PROVISIONING_REQUESTS,
    SERVICES,
    STATEFUL_SETS,
)
from cluster_adapters.quantity import parse_quantity
from dispatcher.admin.clusters import jobs_on
from dispatcher.admin.displaced import awaited_by
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import GlobalQueue, WorkloadPriorityClass
from dispatcher.api.workload import Phase, Workload
from dispatcher.cli.commands import maintenance
from dispatcher.client import waiting
from dispatcher.client.manager import Manager
from dispatcher.core.history.record import attempts_of
from dispatcher.core.history.usage import allocations_of
from dispatcher.local.samples import FLAVOR, GPU
from tests.support.serving_samples import all_ready, deployment, stateful_set
from tests.support.unit.clients import client_of
from tests.support.unit.rig import NAMESPACE, Rig
from tests.support.unit.stored import merged
from workers.protocol.messages import Health

CLUSTER = WorkerCluster.resource
LOST_AFTER = 900
BY_PRIORITY = {"preemption": {"withinClusterQueue": "LowerOrNewerEqualPriority"}}
BALANCER = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"namespace": NAMESPACE, "name": "web"},
    "spec": {"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80}]},
}


class Fleet(Rig):
    """A service of two replicas, with 2 GPUs each by default, serves on east. The quota is 16."""

    def __init__(self, make=deployment, gpus=2, annotations=None, **options):
        super().__init__(("east", "west"), **options)
        self.resource = DEPLOYMENTS if make is deployment else STATEFUL_SETS
        metadata = {"labels": {names.QUEUE_LABEL: "gpu"}, "annotations": annotations or {}}
        if names.COMPANIONS_ANNOTATION in metadata["annotations"]:
            self.manager.create(SERVICES, BALANCER)
        self.create(merged(make("web", 2, {GPU: str(gpus)}), {"metadata": metadata}))
        self.answer().ready_on("east")
        assert self.status.phase is Phase.RUNNING
        self.events.clear()

    @property
    def status(self):
        return self.workload("web").status

    @property
    def place(self):
        return self.status.phase, self.status.cluster_name

    @property
    def gpus(self):
        usage, _ = self.controllers.admissions.usage("gpu")
        return sum(amount for _, amount in usage) // parse_quantity("1")

    @property
    def copies(self):
        return [name for name, server in self.clusters.items() if server.list(self.resource)]

    def ready_on(self, cluster, replicas=2):
        copy = self.clusters[cluster].get(self.resource, NAMESPACE, "web")
        status = all_ready(2, copy["metadata"].get("generation", 1)) | {"readyReplicas": replicas}
        self.clusters[cluster].set_status(self.resource, copy, status)
        return self.wait(0).wait(3)

    def address_on(self, cluster, ip):
        server = self.clusters[cluster]
        status = {"loadBalancer": {"ingress": [{"ip": ip}]}}
        server.set_status(SERVICES, server.get(SERVICES, NAMESPACE, "web"), status)
        return self.wait(0).wait(3)

    def drain(self, cluster="east", on=True):
        return self.edit(CLUSTER, cluster, spec={"cordoned": on, "draining": on}).wait(2)

    def with_successor(self):
        return self.drain().answer(cluster="west")

    def lose(self, cluster):
        return self.probe(Health.UNREACHABLE, cluster).wait(LOST_AFTER).wait(2)

    def with_quota(self, gpus):
        quota = {"name": FLAVOR, "resources": [{"name": GPU, "nominalQuota": gpus}]}
        groups = [{"coveredResources": [GPU], "flavors": [quota]}]
        return self.edit(GlobalQueue.resource, "gpu", spec={"resourceGroups": groups})

    def restart(self):
        self.orders.clear()
        self.reports.clear()
        return self.new_leader().wait(0)

    def drain_waits(self):
        return bool(jobs_on(Manager(self.manager, None), "east"))


@pytest.mark.parametrize("between", [lambda fleet: fleet, Fleet.restart])
def test_the_old_copy_serves_and_is_charged_until_every_new_replica_is_ready(between):
    fleet = Fleet()
    started_at = fleet.status.started_at
    steps = [fleet.drain, lambda: fleet.answer(cluster="west"), lambda: fleet.ready_on("west", 1)]
    for step in steps:
        between(step())
        assert ("east" in fleet.copies, fleet.gpus, fleet.drain_waits()) == (True, 8, True)
        assert (fleet.status.serving.cluster_name, fleet.status.serving.ready_replicas) == (
            "east",
            2,
        )
        assert [c.status for c in fleet.status.conditions if c.type == "Admitted"] == ["True"]
    assert {each.name: each.code for each in fleet.why("web").clusters}["east"] == "Serving"
    assert "starting on west" in awaited_by(fleet.workload("web"))

    between(fleet.ready_on("west"))
    assert (fleet.place, fleet.copies, fleet.gpus) == ((Phase.RUNNING, "west"), ["west"], 4)
    assert not fleet.drain_waits()
    status = fleet.status
    assert (status.started_at, status.last_eviction, status.move) == (started_at, None, None)
    assert [event.reason for event in fleet.events] == ["Moving", "Dispatched"]


def test_usage_and_the_trace_have_both_copies_for_as_long_as_each_lived():
    fleet = Fleet().wait(100).drain().wait(50).answer(cluster="west").wait(200).ready_on("west")
    old, new = allocations_of(fleet.wait(60).workload("web"))
    assert (old.cluster, old.amount, new.cluster, new.amount, new.end) == (
        "east",
        4,
        "west",
        4,
        None,
    )
    assert 150 <= new.start - old.start < 170
    assert 200 <= old.end - new.start < 220
    first, second = attempts_of(fleet.workload("web"))
    assert (first.outcome, second.outcome, second.cluster) == ("Moved", "", "west")
    runs = [line.split("|")[1:3] for line in fleet.status.steps if line.startswith("run|")]
    assert runs == [["1", "east"], ["2", "west"]]


def test_the_old_copy_keeps_its_quota_until_it_is_confirmed_gone_or_is_lost():
    fleet = Fleet().with_successor().probe(Health.UNREACHABLE).ready_on("west")
    assert (fleet.status.serving.cluster_name, fleet.gpus, fleet.drain_waits()) == ("west", 8, True)
    assert fleet.lose("east").gpus == 4


FAILURES = {
    "no capacity": lambda fleet: fleet.drain().wait(fleet.status.dispatch.provisioning.timeout),
    "never ready": lambda f: f.with_successor().wait(f.status.dispatch.pods_ready_timeout).wait(1),
    "drained too": lambda fleet: fleet.with_successor().ready_on("west", 1).drain("west"),
    "fenced": lambda fleet: fleet.with_successor().edit(CLUSTER, "west", spec={"fenced": True}),
    "lost": lambda fleet: fleet.with_successor().lose("west"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_successor_that_fails_leaves_the_old_copy_serving(failure):
    fleet = Fleet()
    uid = fleet.status.lane("east").copy_uid
    FAILURES[failure](fleet).wait(1)
    assert (fleet.place, fleet.status.attempt, fleet.gpus) == ((Phase.RUNNING, "east"), 1, 4)
    assert fleet.clusters["east"].get(DEPLOYMENTS, NAMESPACE, "web")["metadata"]["uid"] == uid
    assert (fleet.why("web").code, fleet.status.failed_starts) == ("MoveFailed", 0)
    warnings = [event.reason for event in fleet.events if event.warning]
    assert (warnings, fleet.status.last_eviction) == (["MoveFailed"], None)
    assert attempts_of(fleet.workload("web"))[0].ended_at is None

    fleet.edit(CLUSTER, "west", spec={"cordoned": False, "draining": False, "fenced": False})
    fleet.probe(cluster="west").wait(60).wait(60).answer(cluster="west").ready_on("west")
    assert (fleet.place, fleet.copies, fleet.gpus) == ((Phase.RUNNING, "west"), ["west"], 4)


def test_a_failed_successor_is_charged_until_it_is_gone():
    fleet = Fleet().with_successor().probe(Health.UNREACHABLE, "west").drain("west")
    assert (fleet.place, fleet.restart().gpus) == ((Phase.RUNNING, "east"), 8)
    assert (fleet.probe(cluster="west").wait(5).gpus, fleet.copies) == (4, ["east"])


@pytest.mark.parametrize("gets_one", [True, False])
def test_the_old_copy_and_its_service_stay_until_the_successor_has_an_address(gets_one):
    fleet = Fleet(annotations={names.COMPANIONS_ANNOTATION: "Service/web"})
    fleet.address_on("east", "203.0.113.1").with_successor().ready_on("west")
    assert fleet.clusters["east"].list(SERVICES)
    assert fleet.status.serving.address == "http://203.0.113.1"
    if gets_one:
        assert fleet.address_on("west", "203.0.113.2").copies == ["west"]
        assert fleet.status.serving.address == "http://203.0.113.2"
    else:
        assert fleet.wait(fleet.status.dispatch.pods_ready_timeout).copies == ["east"]
        assert "got no address on west" in fleet.why("web").message


def test_undoing_the_drain_ends_the_race():
    fleet = Fleet().drain().drain(on=False)
    assert (fleet.place, fleet.gpus, fleet.status.move) == ((Phase.RUNNING, "east"), 4, None)
    assert fleet.clusters["west"].list(PROVISIONING_REQUESTS) == []
    assert fleet.why("web").code == "PodsReady"


def test_an_edit_during_the_race_begins_it_again_and_stops_nothing():
    fleet = Fleet().drain().edit(DEPLOYMENTS, "web", spec={"replicas": 3}).wait(2).wait(2)
    assert (fleet.status.phase, fleet.copies, fleet.gpus) == (Phase.RACING, ["east"], 10)
    assert fleet.status.move.failures == 0


def test_a_queue_that_admits_nothing_ends_only_the_race():
    fleet = Fleet().drain().edit(GlobalQueue.resource, "gpu", spec={"stopPolicy": "Hold"})
    fleet.wait(2).wait(60)
    assert (fleet.place, fleet.copies, fleet.gpus) == ((Phase.RUNNING, "east"), ["east"], 4)


@pytest.mark.parametrize("stage", [Fleet.drain, Fleet.with_successor])
def test_holding_it_stops_both_copies(stage):
    fleet = stage(Fleet())
    fleet.edit(Workload.resource, fleet.workload("web").name, spec={"active": False}).wait(5)
    assert (fleet.status.phase, fleet.copies, fleet.gpus) == (Phase.HELD, [], 0)
    assert "MoveFailed" not in [event.reason for event in fleet.events]
    assert all(each.end for each in allocations_of(fleet.workload("web")))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Fleet(gpus=5, spec=BY_PRIORITY), "Both copies need quota"),
        (lambda: Fleet().submit(spec={"parallelism": 1}).with_quota(12), "more nvidia.com/gpu"),
        (lambda: Fleet().edit(CLUSTER, "west", spec={"cordoned": True}), "No cluster can take it"),
    ],
)
def test_without_quota_or_a_cluster_it_serves_on_and_says_why(make, said):
    fleet = make().drain().wait(60)
    why = fleet.why("web")
    assert (fleet.place, why.code, said in why.message) == (
        (Phase.RUNNING, "east"),
        "MoveWaiting",
        True,
    )
    assert "roadstead hold" in awaited_by(fleet.workload("web"))


def test_the_drain_command_says_what_each_service_waits_for(monkeypatch, capsys):
    fleet = Fleet().edit(CLUSTER, "west", spec={"cordoned": True})
    steps = [
        lambda: fleet.wait(2).wait(2),
        lambda: fleet.drain("west", on=False),
        lambda: fleet.answer(cluster="west"),
        lambda: fleet.ready_on("west"),
    ]

    def eventually(is_drained, seconds):
        assert [bool(step() and is_drained()) for step in steps] == [False, False, False, True]
        return True

    monkeypatch.setattr(
        maintenance, "TARGET", SimpleNamespace(connect=lambda: client_of(fleet).manager)
    )
    monkeypatch.setattr(waiting, "eventually", eventually)
    maintenance.drain("east", yes=True)
    said = capsys.readouterr().err
    for words in ("go on serving on east", "No cluster can", "is racing", "is starting on west"):
        assert words in said


def test_a_successor_preempts_a_lesser_job_and_never_its_own_service():
    fleet = Fleet(spec=BY_PRIORITY).wait(5).with_quota(12).submit(spec={"parallelism": 1})
    fleet.drain().wait(5)
    assert fleet.workload().status.last_eviction.reason == "Preempted"
    assert (fleet.status.phase, fleet.status.last_eviction, fleet.gpus) == (Phase.RACING, None, 8)


def test_a_preemptor_waits_for_both_copies():
    fleet = Fleet(spec=BY_PRIORITY).with_successor().probe(Health.READY)
    fleet.add(WorkloadPriorityClass.resource, {"metadata": {"name": "high"}, "value": 10})
    fleet.submit(metadata={"labels": {names.PRIORITY_CLASS_LABEL: "high"}}).wait(5)
    assert (fleet.status.last_eviction.reason, fleet.copies) == ("Preempted", [])
    assert fleet.workload().status.phase is Phase.RACING


def test_a_new_leader_takes_back_only_the_successors_quota():
    fleet = Fleet().drain().with_quota(4).restart().wait(2)
    assert (fleet.place, fleet.copies, fleet.gpus) == ((Phase.RUNNING, "east"), ["east"], 4)


def test_a_service_with_no_ready_replica_does_not_hold_the_drain_up():
    fleet = Fleet().ready_on("east", 0).drain()
    assert (fleet.status.last_eviction.reason, fleet.copies) == ("ClusterDrained", [])


def test_an_old_report_of_no_ready_replica_does_not_let_a_drain_stop_it():
    fleet = Fleet().ready_on("east", 0).wait(10)
    fleet.workers_up = False
    fleet.ready_on("east").drain()
    fleet.workers_up = True
    assert fleet.wait(2).status.last_eviction is None
    assert "east" in fleet.copies


def test_a_predecessor_whose_cluster_is_fenced_is_written_off():
    fleet = Fleet().drain().probe(Health.UNREACHABLE).edit(CLUSTER, "east", spec={"fenced": True})
    assert (fleet.status.phase, fleet.gpus, fleet.status.started_at) == (Phase.RACING, 4, None)
    assert "FailedOver" in [event.reason for event in fleet.events]
    assert allocations_of(fleet.workload("web"))[0].end is not None
    assert fleet.answer(cluster="west").ready_on("west").place == (Phase.RUNNING, "west")


def test_a_stateful_set_stops_before_it_moves():
    fleet = Fleet(stateful_set).drain()
    assert (fleet.status.last_eviction.reason, fleet.copies, fleet.gpus) == (
        "ClusterDrained",
        [],
        4,
    )


@pytest.mark.parametrize(
    ("make", "own", "policy", "moves"),
    [
        (deployment, None, "Wait", True),
        (deployment, None, "Lease", True),
        (deployment, "Wait", "Restart", False),
        (stateful_set, None, "Restart", False),
        (stateful_set, "Restart", "Wait", True),
    ],
)
def test_only_a_stateless_service_leaves_a_lost_cluster_unasked(make, own, policy, moves):
    notes = {names.FAILOVER_ANNOTATION: own} if own else {}
    fleet = Fleet(make, annotations=notes, failover={"policy": policy}).lose("east")
    assert fleet.status.phase is (Phase.RACING if moves else Phase.RUNNING)


def test_a_copy_that_returns_serves_until_its_successor_is_ready():
    fleet = Fleet().lose("east").answer(cluster="west")
    assert (fleet.place, fleet.gpus) == ((Phase.ADMITTED, "west"), 4)
    fleet.probe().wait(5).wait(5)
    assert (fleet.status.serving.cluster_name, fleet.copies, fleet.gpus) == (
        "east",
        ["east", "west"],
        8,
    )
    assert (fleet.ready_on("west").copies, fleet.gpus) == (["west"], 4)


def test_a_copy_that_returns_is_kept_if_its_successor_fails():
    fleet = Fleet().lose("east").answer(cluster="west").probe().wait(5).wait(5).drain("west")
    assert (fleet.place, fleet.copies, fleet.gpus) == ((Phase.RUNNING, "east"), ["east"], 4)


def test_a_forced_removal_during_the_race_leaves_an_ordinary_race():
    fleet = Fleet().remove(CLUSTER, "east").wait(2)
    assert (fleet.status.phase, fleet.copies, fleet.gpus) == (Phase.RACING, ["east"], 8)
    fleet.edit(CLUSTER, "east", metadata={"finalizers": []})
    assert (fleet.gpus, fleet.status.last_eviction.reason) == (4, "ClusterRemoved")
    assert fleet.answer(cluster="west").ready_on("west").place == (Phase.RUNNING, "west")


@pytest.mark.parametrize("drained_too", [False, True])
def test_the_only_ready_replica_is_not_given_up_for_a_copy_that_is_out_of_contact(drained_too):
    fleet = Fleet(podsReadyTimeout="2m").with_successor().ready_on("west", 1)
    fleet.probe(Health.UNREACHABLE).drain("west", on=drained_too).wait(200).wait(5)
    assert (fleet.place, "west" in fleet.copies) == ((Phase.ADMITTED, "west"), True)
    assert fleet.probe().wait(5).wait(5).place == (Phase.RUNNING, "east")


def test_a_successor_with_a_ready_replica_takes_over_from_a_lost_copy():
    fleet = Fleet(podsReadyTimeout="2m").with_successor().ready_on("west", 1)
    fleet.lose("east").wait(3600).wait(60)
    assert (fleet.place, fleet.gpus) == ((Phase.RUNNING, "west"), 4)
    assert fleet.why("web").code == "ReplicasNotReady"


def test_a_copy_that_returns_with_an_unready_replica_is_not_evicted_for_it():
    fleet = Fleet().ready_on("east", 1).lose("east").probe().wait(5).wait(5).wait(3600).wait(60)
    assert (fleet.place, fleet.status.attempt) == ((Phase.RUNNING, "east"), 1)


@pytest.mark.parametrize("drained", [False, True])
def test_a_copy_that_returns_is_not_starting_whatever_its_first_report_says(drained):
    fleet = Fleet().ready_on("east", 1 if drained else 0).lose("east").drain("west")
    fleet.drain("east", on=drained).probe().wait(5).wait(5).ready_on("east", 1).wait(3600).wait(60)
    assert (fleet.place, fleet.status.attempt) == ((Phase.RUNNING, "east"), 1)


def test_a_scheduled_drain_moves_it_when_its_time_has_come():
    fleet = Fleet()
    at = format_time(fleet.manager.wall_clock() + 3600)
    fleet.edit(CLUSTER, "east", spec={"drainAt": at}).wait(3500)
    assert (fleet.place, fleet.gpus) == ((Phase.RUNNING, "east"), 4)
    assert fleet.wait(110).wait(2).answer(cluster="west").copies == ["east", "west"]
    assert (fleet.ready_on("west").copies, fleet.status.last_eviction) == (["west"], None)


def test_an_edit_reaches_the_successor_and_the_old_copy_if_that_is_kept():
    fleet = Fleet().with_successor()
    fleet.edit(DEPLOYMENTS, "web", spec={"replicas": 1}).wait(2).wait(2)

    def replicas(cluster):
        return fleet.clusters[cluster].get(DEPLOYMENTS, NAMESPACE, "web")["spec"]["replicas"]

    assert (replicas("east"), replicas("west")) == (2, 1)
    assert fleet.drain("west").wait(2).wait(2).copies == ["east"]
    assert replicas("east") == 1
