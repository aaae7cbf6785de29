"""A running service is scaled and edited in place. The test plays its cluster's controller."""

import pytest

from cluster_adapters import names
from cluster_adapters.kinds.registry import kind_of_part
from cluster_adapters.kube.errors import api_error
from cluster_adapters.kube.objects import key_of
from cluster_adapters.kube.resources import DEPLOYMENTS, PODS, PROVISIONING_REQUESTS
from cluster_adapters.pods.references import resolve
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import WorkloadPriorityClass
from dispatcher.core.history.timeline import steps_of
from dispatcher.core.history.usage import allocations_of
from dispatcher.local.samples import GPU
from tests.support.serving_samples import leader_worker_set
from tests.support.unit.rig import NAMESPACE, failing
from tests.support.unit.service_rig import ServiceRig
from tests.support.unit.stored import merged
from workers.protocol.steps import StepType

CLAIMS = resolve("PersistentVolumeClaim/data")[0]
FAILED = [("Failed", "True", "InternalError")]


def full(replicas=2):
    """A batch job has all the quota that the service does not."""
    rig = ServiceRig().serve(replicas)
    return rig.submit(spec={"parallelism": 1}, pod=rig.pods(gpus=16 - replicas)).answer()


def test_quota_comes_first_then_room_then_replicas():
    rig = ServiceRig().serve()
    template = rig.copy["spec"]["template"]
    assert rig.scale(5).state == (5, 2, "v1", "Updating")
    assert rig.requested() == [3]
    assert rig.answer().state == (5, 5, "v1", "Updating")
    assert rig.settles().state == (5, 5, "v1", "PodsReady")
    assert (rig.copy["spec"]["template"], rig.requested()) == (template, [])
    assert rig.workload("web").status.attempt == 1


def test_quota_returns_only_after_the_replicas_and_a_service_comes_back_from_none():
    rig = ServiceRig().serve(4)
    assert rig.scale(1).state[:2] == (4, 1)
    assert rig.settles().state[:2] == (1, 1)
    assert rig.scale(0).settles().wait(3600).state == (0, 0, "v1", "PodsReady")
    assert rig.scale(3).answer().settles().state == (3, 3, "v1", "PodsReady")


def test_a_service_that_was_submitted_without_replicas_grows():
    assert ServiceRig().serve(0).scale(2).answer().settles().state == (2, 2, "v1", "PodsReady")


def test_a_scale_up_preempts():
    rig = ServiceRig(spec={"preemption": {"withinClusterQueue": "LowerPriority"}})
    rig.add(WorkloadPriorityClass.resource, {"metadata": {"name": "high"}, "value": 10})
    rig.serve(labels={names.PRIORITY_CLASS_LABEL: "high"})
    rig.submit(pod=rig.pods(gpus=7)).run().scale(5).wait(5).wait(5)
    assert rig.workload().status.last_eviction.reason == "Preempted"
    assert rig.answer().settles().state == (5, 5, "v1", "PodsReady")


@pytest.mark.parametrize(
    ("gpus", "strategy", "peak", "further_pods"),
    [(1, {}, 5, [1]), (2, {}, 10, [1]), (2, {"type": "Recreate"}, 8, [])],
)
def test_a_rollout_holds_its_surge_at_the_larger_size(gpus, strategy, peak, further_pods):
    rig = ServiceRig().serve(4, strategy=strategy).roll("v2", gpus=gpus)
    assert (rig.state[0], rig.requested()) == (peak, further_pods)
    assert rig.answer().state[:3] == (peak, 4, "v2")
    assert rig.settles().state == (4 * gpus, 4, "v2", "PodsReady")


def test_smaller_pods_are_charged_as_the_old_until_those_have_gone_and_only_then_multiply():
    rig = ServiceRig().serve(2, gpus=4).roll("v2", gpus=1, replicas=3).answer()
    assert rig.state == (12, 2, "v2", "UpdateWaiting")
    assert rig.settles().answer().settles().state == (3, 3, "v2", "PodsReady")


def test_a_scale_down_does_not_wait_behind_a_rollout_nor_bring_its_template():
    rig = full(4).roll("v2", gpus=2)
    assert rig.state == (4, 4, "v1", "UpdateWaiting")
    assert rig.scale(3).settles().state == (3, 3, "v1", "UpdateWaiting")
    assert rig.scale(1).settles().answer().settles().state == (2, 1, "v2", "PodsReady")


def test_an_edit_does_not_wait_behind_a_scale_up():
    rig = full().edit(DEPLOYMENTS, "web", spec={"strategy": {"type": "Recreate"}}).scale(5)
    assert rig.roll("v2").settles().state == (2, 2, "v2", "UpdateWaiting")


def test_a_stuck_rollout_is_never_evicted_and_is_undone_in_a_full_queue():
    rig = ServiceRig().serve().roll("bad").answer()
    rig.shows(replicas=3, updatedReplicas=1, readyReplicas=0)
    rig.submit(spec={"parallelism": 1}, pod=rig.pods(gpus=13)).run()
    assert rig.wait(3600).wait(3600).wait(60).state == (3, 2, "bad", "Updating")
    assert rig.roll("v1").state[:3] == (3, 2, "v1")
    assert rig.settles().state == (2, 2, "v1", "PodsReady")


def test_a_scale_down_returns_quota_during_a_stuck_rollout():
    rig = ServiceRig().serve(8).roll("bad").answer()
    pod = merged(rig.copy["spec"]["template"], {"metadata": {"namespace": NAMESPACE}})
    east = rig.clusters["east"]
    pods = [east.create(PODS, merged(pod, {"metadata": {"name": f"p{n}"}})) for n in range(10)]
    assert rig.scale(2).shows(replicas=3, updatedReplicas=1).wait(120).state[:2] == (10, 2)
    for each in pods[3:]:
        east.delete(PODS, each)
    assert rig.wait(120).state[:2] == (3, 2)


def test_a_terminating_pod_keeps_its_quota_beside_a_replica_that_is_yet_to_be_made():
    rig = ServiceRig().serve(2)
    east, stopping = rig.clusters["east"], {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    metadata = {"namespace": NAMESPACE, "name": "old"} | stopping
    pod = east.create(PODS, merged(rig.copy["spec"]["template"], {"metadata": metadata}))
    assert rig.scale(0).settles().state[:2] == (2, 0)
    assert rig.scale(1).settles().wait(120).state[:2] == (2, 1)
    east.delete(PODS, pod)
    assert rig.wait(120).settles().state[:2] == (1, 1)


def test_a_terminating_pod_keeps_its_quota_beside_a_surge_that_is_yet_to_be_made():
    rig = ServiceRig().serve(3).roll("v2").answer()
    east, stopping = rig.clusters["east"], {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    metadata = {"namespace": NAMESPACE, "name": "old"} | stopping
    pod = east.create(PODS, merged(rig.copy["spec"]["template"], {"metadata": metadata}))
    assert rig.scale(1).shows(replicas=1, updatedReplicas=0).wait(120).state[:2] == (4, 1)
    east.delete(PODS, pod)
    assert rig.wait(120).state[:2] == (2, 1)


def test_failed_provisioning_returns_the_quota_and_is_tried_again():
    rig = ServiceRig().serve().scale(5).answer(FAILED)
    assert (rig.state, rig.requested()) == ((2, 2, "v1", "UpdateWaiting"), [])
    assert rig.wait(600).answer().state[:2] == (5, 5)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"gpus": 9}, "can never fit"),
        ({"nodeSelector": {"agentpool": "other"}}, "No flavor suits"),
        ({"priorityClassName": "system-node-critical"}, "priorityClassName"),
        ({"terminationGracePeriodSeconds": 10**7}, "maxGraceSeconds"),
    ],
)
def test_an_edit_that_cannot_be_made_in_place_leaves_it_running(edit, said):
    rig = ServiceRig().serve().roll("v2", **edit).wait(3600)
    assert rig.state == (2, 2, "v1", "UpdateRefused")
    assert said in rig.workload("web").status.message
    assert rig.scale(1).settles().state[:3] == (1, 1, "v1")
    assert rig.roll("v1").wait(5).state == (1, 1, "v1", "PodsReady")


def test_a_change_that_the_cluster_refuses_is_told():
    rig = ServiceRig().serve(strategy={"type": "Recreate"})
    failing(rig.clusters["east"], "patch", "Deployment", api_error(422, "no such registry"))
    assert rig.roll("v2").wait(5).state == (2, 2, "v1", "UpdateRefused")
    assert "no such registry" in rig.workload("web").status.message


def test_a_manifest_that_was_never_delivered_is_neither_replaced_by_a_newer_nor_forgotten():
    rig = full(4).edit(DEPLOYMENTS, "web", spec={"strategy": {"type": "Recreate"}}).settles()
    rig.workers_up = False
    rig.roll("v2").roll("v3", gpus=4).orders.clear()
    rig.workers_up = True
    assert rig.new_leader().wait(5).wait(2).state == (4, 4, "v1", "UpdateWaiting")
    assert rig.scale(3).settles().state[1:3] == (3, "v1")
    assert rig.roll("v2").settles().state == (3, 3, "v2", "PodsReady")


def test_a_new_leader_drops_a_growth_whose_manifest_has_gone():
    rig = ServiceRig().serve().roll("v2")
    rig.orders.clear()
    rig.new_leader().roll("v3", gpus=2)
    assert rig.state[:3] == (6, 2, "v1")
    assert rig.new_leader().answer().new_leader().settles().state == (4, 2, "v3", "PodsReady")


def test_a_rollout_keeps_the_overrides_that_the_service_started_with():
    def mirror(to):
        return {"overrides": {"images": [{"from": "registry.example/", "to": to}]}}

    rig = ServiceRig().edit(WorkerCluster.resource, "east", spec=mirror("one.example/")).serve()
    rig.edit(WorkerCluster.resource, "east", spec=mirror("two.example/")).roll("v2").answer()
    assert rig.copy["spec"]["template"]["spec"]["containers"][0]["image"] == "one.example/web:v2"


def test_it_is_not_stateless_while_pods_that_write_to_a_claim_may_run():
    rig = ServiceRig().serve(strategy={"type": "Recreate"})
    rig.clusters["east"].create(CLAIMS, {"metadata": {"namespace": NAMESPACE, "name": "data"}})
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    mounting = rig.pods("v2")["containers"][0] | {
        "volumeMounts": [{"name": "data", "mountPath": "/d"}]
    }
    assert (
        not rig.roll("v2", volumes=claim, containers=[mounting])
        .settles()
        .workload("web")
        .spec.stateless
    )
    assert not rig.roll("v3").workload("web").spec.stateless
    assert rig.workload("web").status.written_claims
    assert rig.settles().workload("web").spec.stateless
    assert rig.workload("web").status.written_claims is None


def test_groups_grow_in_all_their_pod_sets_and_smaller_ones_surge_on_top_of_the_old():
    rig = ServiceRig()
    pods = {"spec": rig.pods() | {"restartPolicy": "Always"}}
    group = {"size": 3, "leaderTemplate": pods, "workerTemplate": pods}
    job = leader_worker_set("web", rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 1}})
    job = merged(job, {"metadata": {"labels": {names.QUEUE_LABEL: "gpu"}}})
    job["spec"]["leaderWorkerTemplate"] = group
    rig.resource = kind_of_part(job).resource

    def held():
        return [each.count for each in rig.workload("web").status.admission.pod_set_assignments]

    rig.create(job).answer().settles().scale(3)
    assert (held(), rig.requested()) == ([3, 6], [1, 2])
    assert rig.answer().settles().copy["spec"]["replicas"] == 3
    rig.edit(rig.resource, "web", spec={"leaderWorkerTemplate": {"size": 2}}).wait(2)
    assert (held(), rig.requested()) == ([4, 7], [1, 1])
    assert rig.answer().settles().copy["spec"]["leaderWorkerTemplate"]["size"] == 2
    assert (held(), rig.requested()) == ([3, 3], [])


def test_an_edit_during_the_race_queues_it_again():
    rig = ServiceRig().create_service().scale(3).wait(5)
    assert rig.workload("web").status.last_eviction.reason == "JobChanged"
    assert rig.answer().settles().state == (3, 3, "v1", "PodsReady")


def test_only_having_no_ready_replica_evicts():
    rig = ServiceRig(podsReadyTimeout="5m").serve().shows(readyReplicas=1)
    assert rig.wait(3600).wait(3600).state == (2, 2, "v1", "ReplicasNotReady")
    assert rig.shows(readyReplicas=0).wait(60).wait(200).state[3] == "ReplicasNotReady"
    assert rig.wait(60).workload("web").status.last_eviction.reason == "PodsReadyTimeout"


def test_neither_rest_nor_a_short_gap_costs_a_write():
    rig = ServiceRig().serve().scale(3).answer().settles().wait(60).wait(60)
    written = rig.manager.version
    for _ in range(5):
        rig.shows(readyReplicas=2).wait(8).shows(readyReplicas=3).wait(600)
    assert rig.manager.version == written


def test_usage_follows_its_size_and_many_rollouts_leave_its_status_bounded(monkeypatch):
    monkeypatch.setattr("dispatcher.core.history.usage.MAX_USAGE_LINES", 8)
    monkeypatch.setattr("dispatcher.core.history.timeline.MAX_STEPS", 12)
    rig = ServiceRig().serve()
    start = rig.manager.wall_clock()
    for number in range(10):
        rig.roll(f"v{number + 2}").wait(360).answer().wait(3600).settles()
    workload, now = rig.workload("web"), rig.manager.wall_clock()
    assert max(len(workload.status.usage), len(workload.status.steps)) <= 12
    assert StepType.RACE in {step.act for step in steps_of(workload.status.steps)}
    own = [each for each in allocations_of(workload) if each.resource == GPU]
    hours = sum(each.hours(0, now) for each in own)
    assert hours == pytest.approx(2 * (now - start) / 3600 + 10, abs=0.05)
    assert not rig.clusters["east"].list(PROVISIONING_REQUESTS)


def test_placeholders_find_the_room_for_a_rollout():
    rig = ServiceRig().edit(
        WorkerCluster.resource, "east", spec={"capacityProvider": "Placeholders"}
    )
    east = rig.clusters["east"]

    def place():
        pending = [pod for pod in east.list(PODS) if not pod["spec"].get("nodeName")]
        for pod in pending:
            east.patch(PODS, *key_of(pod), {"spec": {"nodeName": "n1"}})
        rig.wait(5).wait(5)
        return len(pending)

    rig.create_service().wait(5)
    assert place() == 2
    assert rig.settles().roll("v2").state[:3] == (3, 2, "v1")
    assert place() == 1
    assert rig.settles().state == (2, 2, "v2", "PodsReady")
    assert east.list(PODS) == []
