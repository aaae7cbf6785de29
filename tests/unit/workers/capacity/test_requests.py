"""What a cluster is asked for, and how its silence and its expired bookings are taken."""

import time
from datetime import UTC, datetime

import pytest

from cluster_adapters import names
from cluster_adapters.capacity.shared_templates import shared_until, templates_of
from cluster_adapters.kube.errors import api_error
from cluster_adapters.kube.resources import (
    CONFIG_MAPS,
    JOBS,
    PROVISIONING_REQUESTS,
    RUNTIME_CLASSES,
)
from dispatcher.api.queues import ResourceFlavor
from dispatcher.api.workload import Workload
from tests.support.integration.team import OUT_OF_STOCK, PROVISIONED
from tests.support.kind_samples import GPU, pod
from tests.support.unit.requests import answer, asked_for, requests
from tests.support.unit.rig import NAMESPACE, Rig, failing
from tests.support.unit.stored import merged
from workers.capacity import recent_templates

ACCEPTED = PROVISIONED[:1]
EXPIRED = [*PROVISIONED, ("BookingExpired", "True", "CapacityReservationTimeExpired")]
FOR_GPUS = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
SANDBOXED = {"key": "sandboxed", "operator": "Exists"}
HEAD, WORKERS = 0, 1
ONE_POD = {"parallelism": 1}


def copied(rig):
    return rig.answer().clusters["east"].get(JOBS, NAMESPACE, "train")["spec"]["template"]["spec"]


def lane(rig, name="train"):
    return rig.wait(5).workload(name).status.lane("east")


def test_no_request_is_made_without_its_template():
    rig = Rig()
    failing(rig.clusters["east"], "create", "PodTemplate", api_error(409, "it exists"))
    assert requests(rig.submit()) == []

    del rig.clusters["east"].create
    rig.wait(60)
    assert (len(asked_for(rig)), len(requests(rig))) == (1, 1)


def test_an_ephemeral_volume_is_an_empty_dir_in_the_request_alone():
    claim = {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}
    main = {"name": "main", "volumeDevices": [{"name": "scratch", "devicePath": "/dev/x"}]}
    rig = Rig().submit(pod={"volumes": [scratch], "containers": [main]})

    (asked,) = asked_for(rig)
    assert asked["volumes"] == [{"name": "scratch", "emptyDir": {}}]
    assert "volumeDevices" not in asked["containers"][0]
    assert (copied(rig)["volumes"], copied(rig)["containers"]) == ([scratch], [main])


def with_runtime_class(**selector):
    scheduling = {"nodeSelector": selector, "tolerations": [SANDBOXED]}
    return Rig().add(RUNTIME_CLASSES, {"metadata": {"name": "kata"}, "scheduling": scheduling})


def test_request_and_copy_have_the_placement_that_admission_gives():
    rig = with_runtime_class(runtime="kata").submit(pod={"runtimeClassName": "kata"})
    for spec in (*asked_for(rig), copied(rig)):
        assert spec["nodeSelector"] == {"runtime": "kata", "agentpool": "gpu"}
        assert spec["tolerations"].count(SANDBOXED) == spec["tolerations"].count(FOR_GPUS) == 1


def test_a_runtime_class_rules_out_a_flavor_or_the_jobs_own_selector():
    rig = with_runtime_class(agentpool="cpu", runtime="kata")
    rig.submit(pod={"runtimeClassName": "kata"}).wait(5)
    assert rig.workload().status.reason == "NoMatchingFlavor"
    rig.submit("torn", pod={"runtimeClassName": "kata", "nodeSelector": {"runtime": "runc"}})
    assert "RuntimeClass kata asks for kata" in rig.wait(5).workload("torn").status.message


def test_a_devices_taint_keeps_out_neither_flavor_nor_free_room():
    taints = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
    rig = Rig().with_fixed_nodes(2, spec={"taints": taints})
    rig.edit(ResourceFlavor.resource, "a100", spec={"nodeTaints": taints}).submit()
    assert rig.wait(5).workload().status.cluster_name == "east"


def head_and_workers(**dispatch):
    rig = Rig(**dispatch)
    for member in (pod("a", {}, group="train", of=2), pod("b", {GPU: "1"}, group="train", of=2)):
        rig.create(merged(member, {"metadata": {"labels": {names.QUEUE_LABEL: "gpu"}}}))
    return rig


def test_pods_outside_managed_resources_need_room_too_and_get_the_default_class():
    provisioning = {"managedResources": [GPU], "className": "own", "parameters": {"a": "b"}}
    rig = head_and_workers(provisioning=provisioning)
    terms = [
        (r["spec"]["provisioningClassName"], r["spec"].get("parameters")) for r in requests(rig)
    ]
    assert terms == [(names.ATOMIC_SCALE_UP_CLASS, None), ("own", {"a": "b"})]
    assert answer(rig, WORKERS, PROVISIONED).workload().status.cluster_name is None
    assert answer(rig, HEAD, PROVISIONED).workload().status.cluster_name == "east"


def test_a_job_without_a_managed_resource_runs_where_there_is_room():
    rig = Rig(("east", "west"), provisioning={"managedResources": [GPU]})
    rig.submit(pod={"containers": [{"name": "main"}]}).answer(OUT_OF_STOCK)
    assert rig.answer(cluster="west").workload().status.cluster_name == "west"


def names_of(rig):
    return [request["metadata"]["name"] for request in requests(rig)]


def test_an_expired_booking_is_renewed_alone_while_the_gpus_are_awaited():
    rig = answer(head_and_workers(provisioning={"timeout": "2h"}), WORKERS, OUT_OF_STOCK)
    (head, workers), used = names_of(rig), set()
    for _ in range(5):
        used.add(head)
        answer(answer(rig, HEAD, PROVISIONED).wait(600), HEAD, EXPIRED)
        head, still = names_of(rig)
        assert (head in used, still) == (False, workers)
        assert (lane(rig).state, lane(rig).failures) == ("OutOfStock", 0)

    assert answer(rig, WORKERS, PROVISIONED).workload().status.cluster_name is None
    assert answer(rig, HEAD, PROVISIONED).workload().status.cluster_name == "east"
    assert requests(rig.edit(Workload.resource, rig.workload().name, spec={"active": False})) == []


def test_a_renewal_refers_to_the_shared_template_of_its_predecessor(monkeypatch):
    monkeypatch.setattr(recent_templates, "BURST", 1)
    rig = answer(head_and_workers(), WORKERS, OUT_OF_STOCK)
    first = requests(rig)[HEAD]

    renewed = requests(answer(rig, HEAD, EXPIRED))[HEAD]

    assert renewed["metadata"]["name"] != first["metadata"]["name"]
    assert templates_of(renewed) == templates_of(first)
    assert shared_until(templates_of(renewed)[0])


def test_delivered_gpus_are_kept_while_the_other_booking_is_renewed():
    rig = head_and_workers()
    workers = names_of(rig)[WORKERS]
    rig.workers_up = False
    answer(answer(rig, HEAD, EXPIRED), WORKERS, PROVISIONED).workers_up = True
    assert (lane(rig).state, names_of(rig)[WORKERS]) == ("Provisioning", workers)
    assert answer(rig, HEAD, PROVISIONED).workload().status.cluster_name == "east"


def test_a_renewal_that_somebody_deletes_is_not_made_again_under_its_name():
    rig = answer(answer(head_and_workers(), WORKERS, OUT_OF_STOCK), HEAD, EXPIRED)
    renewed = requests(rig)[HEAD]
    rig.clusters["east"].delete(PROVISIONING_REQUESTS, renewed)
    forgotten = {"uids": {}, "requested": False}
    rig.reports = {key: each.model_copy(update=forgotten) for key, each in rig.reports.items()}
    assert lane(rig).failures == 1
    assert renewed["metadata"]["name"] not in names_of(rig.wait(5))


def behind(conditions, seconds=0):
    rig = answer(Rig().submit("first", spec=ONE_POD), 0, conditions)
    return rig.wait(seconds).submit(spec=ONE_POD).wait(60)


@pytest.mark.parametrize("conditions", [ACCEPTED, OUT_OF_STOCK])
def test_an_autoscaler_that_works_on_another_request_is_busy_and_not_absent(conditions):
    rig = behind(conditions)
    assert (lane(rig).state, lane(rig).reason) == ("Requested", "AutoscalerBusy")
    assert answer(rig, 1, PROVISIONED).workload().status.cluster_name == "east"


def test_an_old_answer_is_no_sign_of_an_autoscaler():
    assert lane(behind(OUT_OF_STOCK, 600)).state == "NoAutoscaler"


@pytest.mark.parametrize(
    ("age", "state"), [(5, "NoAutoscaler"), (300, "Requested"), (86400, "NoAutoscaler")]
)
def test_a_resize_for_a_withdrawn_request_shows_in_the_age_of_the_status(age, state):
    written = datetime.fromtimestamp(time.time() - age, UTC)
    metadata = {
        "namespace": "kube-system",
        "name": "cluster-autoscaler-status",
        "annotations": {
            "cluster-autoscaler.kubernetes.io/last-updated": f"{written:%F %T.%f}123 +0000 UTC"
        },
    }
    rig = Rig()
    rig.clusters["east"].create(CONFIG_MAPS, {"metadata": metadata})
    assert lane(rig.submit().wait(60)).state == state
