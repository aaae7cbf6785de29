"""A job that has started with a writable claim returns to that cluster."""

import pytest

from cluster_adapters import names
from cluster_adapters.kube.resources import JOBS, PODS, PROVISIONING_REQUESTS, VOLUME_CLAIMS
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.workload import Workload
from dispatcher.core.jobs import intake, validation
from tests.support.kind_samples import SAMPLES, pod
from tests.support.trainjob_samples import TORCH, trainjob
from tests.support.unit import stored
from tests.support.unit.rig import NAMESPACE, Rig
from tests.support.unit.stored import merged
from workers.protocol.messages import Health

CLUSTER = WorkerCluster.resource
VOLUME = {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
MOVABLE = {"annotations": {names.MOVABLE_ANNOTATION: "true"}}


def submitted(**dispatch):
    rig = Rig(("east", "west"), **dispatch)
    for server in rig.clusters.values():
        server.create(
            VOLUME_CLAIMS, {"metadata": {"namespace": NAMESPACE, "name": "data"}, "spec": {}}
        )
    return rig.submit(pod={"volumes": [VOLUME]})


def asked(rig):
    return [name for name, server in rig.clusters.items() if server.list(PROVISIONING_REQUESTS)]


def held_and_released(rig):
    for active in (False, True):
        rig.edit(Workload.resource, rig.workload().name, spec={"active": active}).wait(31)
    return rig


def claims(sample, job=None):
    return validation.claims_of(sample.kind, job or sample.objects[0])


@pytest.mark.parametrize(
    ("volume", "mounts", "writable"),
    [
        (VOLUME, [False], True),
        (VOLUME, [True, False], True),
        (VOLUME, [], True),
        (VOLUME, [True, True], False),
        (merged(VOLUME, {"persistentVolumeClaim": {"readOnly": True}}), [False], False),
        ({"name": "v", "ephemeral": {"volumeClaimTemplate": {}}}, [False], False),
    ],
)
def test_only_a_claim_that_can_be_written_and_outlives_the_pod_counts(volume, mounts, writable):
    sample = next(each for each in SAMPLES.values() if each.kind_name == "pods")
    init = [{"name": "c", "volumeMounts": [{"name": "v", "readOnly": mode}]} for mode in mounts]
    job = merged(sample.objects[0], {"spec": {"volumes": [volume], "initContainers": init}})
    assert claims(sample, job) == (["data"] if writable else [])


def with_volume(node):
    if isinstance(node, list):
        return [with_volume(each) for each in node]
    if not isinstance(node, dict):
        return node
    return (
        node | {"volumes": [VOLUME]}
        if "containers" in node
        else {k: with_volume(v) for k, v in node.items()}
    )


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=str)
def test_the_claims_of_every_kind_are_found(sample):
    parts = [merged(part, {"metadata": {"namespace": "n", "uid": "u"}}) for part in sample.objects]
    assert claims(sample, sample.kind.assemble(parts)) == []
    if sample.name == "trainjob":
        parts = [trainjob(with_volume(TORCH))]
    if sample.name == "spark":
        added = {"volumes": [VOLUME], "driver": {"volumeMounts": [{"name": "v"}]}}
        parts = [merged(parts[0], {"spec": added})]
    assert claims(sample, sample.kind.assemble(with_volume(parts))) == ["data"]


def mounting(*modes):
    return {"volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": m} for m in modes]}


def in_conf(role, read_only):
    prefix = f"spark.kubernetes.{role}.volumes.persistentVolumeClaim.v"
    return {f"{prefix}.options.claimName": "data", f"{prefix}.mount.readOnly": read_only}


@pytest.mark.parametrize(
    ("spec", "writable"),
    [
        ({"driver": mounting(True), "executor": mounting(True)}, False),
        ({"driver": mounting(True), "executor": mounting(False)}, True),
        ({"driver": mounting(False) | {"sidecars": [{"name": "s"} | mounting(True)]}}, True),
        ({"driver": mounting(True) | {"sidecars": [{"name": "s"} | mounting(False)]}}, True),
        ({"sparkConf": in_conf("driver", "true") | in_conf("executor", "True")}, False),
        ({"sparkConf": in_conf("driver", "true") | in_conf("executor", "false")}, True),
    ],
)
def test_spark_says_on_its_mounts_whether_it_writes(spec, writable):
    sample = next(each for each in SAMPLES.values() if each.name == "spark")
    job = merged(sample.objects[0], {"spec": {"volumes": [VOLUME]} | spec})
    assert claims(sample, job) == (["data"] if writable else [])


@pytest.mark.parametrize(("when_deleted", "count"), [("Retain", 1), ("Delete", 0)])
def test_a_jobsets_own_claims_count_if_it_retains_them(when_deleted, count):
    sample = next(each for each in SAMPLES.values() if each.kind.resource.kind == "JobSet")
    policy = {
        "templates": [{"metadata": {"name": "shared"}}],
        "retentionPolicy": {"whenDeleted": when_deleted},
    }
    job = merged(sample.objects[0], {"spec": {"volumeClaimPolicies": [policy]}})
    assert claims(sample, job) == [f"shared-{sample.name}"] * count


def test_it_returns_after_a_hold_unless_it_is_movable_and_then_stays_where_it_went():
    rig = held_and_released(submitted().run())
    assert asked(rig) == ["east"]
    assert [line.code for line in rig.why().clusters] == ["Requested", "ClaimsElsewhere"]
    rig.edit(JOBS, "train", metadata=MOVABLE).run("west")
    rig.edit(JOBS, "train", metadata={"annotations": None})
    assert asked(held_and_released(rig)) == ["west"]


@pytest.mark.parametrize("flag", ["draining", "fenced"])
def test_it_waits_without_quota_for_a_closed_cluster_and_says_how_to_move_it(flag):
    rig = submitted().run().edit(CLUSTER, "east", spec={flag: True}).wait(31)
    why = rig.why()
    assert (why.code, rig.workload().status.admission, asked(rig)) == ("BoundToCluster", None, [])
    assert "PersistentVolumeClaim data on east" in why.message
    assert f"jobs.batch/train -n team {names.MOVABLE_ANNOTATION}=true" in why.remedy
    assert asked(rig.edit(CLUSTER, "east", spec={flag: False}).wait(1)) == ["east"]


def test_another_cluster_under_the_same_name_does_not_have_its_disk():
    rig = submitted().run()
    rig.manager.erase(CLUSTER, rig.manager.get(CLUSTER, "", "east"))
    assert "it has been removed." in rig.wait(1).why().message
    rig.register("east", "rebuilt")
    assert "another cluster has its name" in rig.wait(5).wait(1).why().message
    assert asked(rig) == []


def test_restart_returns_its_quota_and_the_cluster_that_comes_back_keeps_it():
    rig = submitted(failover={"policy": "Restart"}).run().probe(Health.UNREACHABLE).wait(900)
    assert (rig.wait(1).why().code, rig.workload().status.admission) == ("BoundToCluster", None)
    status = rig.probe().wait(3).workload().status
    assert (status.phase, status.cluster_name, status.attempt) == ("Running", "east", 1)


@pytest.mark.parametrize(
    ("init", "clusters"),
    [({"waiting": {}}, ["east", "west"]), ({"terminated": {"exitCode": 0}}, ["east"])],
)
def test_a_failed_start_binds_it_only_if_a_container_ran(init, clusters):
    shown = {"phase": "Pending", "initContainerStatuses": [{"name": "fetch", "state": init}]}
    rig = submitted().answer().add_pod(shown).wait(20 * 60)
    assert rig.workload().status.last_eviction.reason == "PodsReadyTimeout"
    assert asked(rig.wait(60).wait(60).wait(5)) == clusters


@pytest.mark.parametrize(
    ("phase", "clusters"), [("Failed", ["east", "west"]), ("Running", ["east"])]
)
def test_a_container_that_starts_while_the_job_is_given_up_binds_it(phase, clusters):
    rig = submitted().answer().add_pod({"phase": "Pending"})
    east = rig.clusters["east"]
    east.patch(PODS, NAMESPACE, "train-0", {"metadata": {"finalizers": ["example.com/slow"]}})
    status = rig.wait(20 * 60).workload().status
    assert (status.phase, status.written_claims) == ("Evicting", None)
    late = east.get(PODS, NAMESPACE, "train-0")
    east.set_status(PODS, late, {"phase": phase})
    rig.wait(1)
    east.erase(PODS, late)
    assert asked(rig.wait(60).wait(60).wait(5)) == clusters


def test_so_does_one_that_starts_while_its_controller_has_yet_to_stop_it(monkeypatch):
    monkeypatch.setattr("tests.support.unit.rig._stop_pods", lambda *change: None)
    rig = submitted().answer().copy_shows(active=1).add_pod({"phase": "Pending"}).wait(20 * 60)
    east = rig.clusters["east"]
    assert east.get(JOBS, NAMESPACE, "train")["spec"]["parallelism"] == 0
    late = east.get(PODS, NAMESPACE, "train-0")
    east.set_status(PODS, late, {"phase": "Running"})
    rig.wait(2)
    east.erase(PODS, late)
    assert asked(rig.copy_shows(active=0).wait(60).wait(60).wait(5)) == ["east"]


def test_annotating_a_pod_does_not_change_what_it_is_admitted_for():
    kind, plain = stored.submitted(pod("train"))
    edited = merged(plain, {"metadata": MOVABLE})
    before, after = (intake.spec_for(kind, j, "gpu", intake.Defaults()) for j in (plain, edited))
    assert (after.movable, after.job_digest) == (True, before.job_digest)
