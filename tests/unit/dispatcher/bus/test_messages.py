"""What each end of the bus makes of a message that it cannot trust."""

import json
import uuid

import pytest

from cluster_adapters.kinds.base import CopyState, Outcome
from cluster_adapters.kinds.pod.kind import Pod
from cluster_adapters.sandbox.host.certificates import write_certificates
from dispatcher.admin.agents import AUTHORITY_ANNOTATION, REDIS_ANNOTATION, advertisement
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.workload import Lane
from dispatcher.bus.agent_validation import MAX_ORPHAN_OWNERS, validated
from tests.support.unit.counted import Counted
from tests.support.unit.rig import NAMESPACE, Rig
from workers.protocol import wire
from workers.protocol.messages import (
    MAX_MESSAGE_LENGTH,
    AgentConfig,
    Companion,
    ObservedState,
    Report,
    Verb,
)
from workers.protocol.obstacles import ObstacleError
from workers.protocol.registry import Registration
from workers.reconcile.order_validation import validate
from workers.runtime.settings import Settings

COPY = {"uid": "u", "started": True, "pods_ready": True}
STEP = {"act": "start copy", "start": 1, "end": 2}
REPORT = {"type": "report", "key": str(uuid.uuid4()), "finding": "PodsReady", "copy_state": COPY}
REPORT |= {"attempt": 1, "revision": 1, "sequence": 1, "step": STEP}
PROBE = {"type": "probe", "health": "Ready", "covers": 3}


@pytest.fixture(scope="module")
def order():
    """To prepare a copy."""
    rig, sent = Counted(old_worker=True).submit(), []
    send = rig.send
    rig.send = lambda *order, **options: (sent.append(order[2]), send(*order, **options))
    rig.answer()
    return next(order for order in sent if order.verb is Verb.PREPARE)


def test_a_message_without_a_version_or_with_more_fields_is_read(order):
    assert validated(json.dumps(REPORT | {"later": 1, "copy_state": COPY | {"later": 1}})).step
    assert validated(json.dumps(PROBE | {"version": 1})).health == "Ready"
    written = order.model_dump(mode="json", exclude={"version"}) | {"later": 1}
    assert wire.read_instruction(order.key, json.dumps(written), 1) == order
    assert wire.read_previous(json.dumps(REPORT | {"version": 2})) is None


@pytest.mark.parametrize(
    "body",
    [
        *("", "null", "[]", "{", "\udcff", "[" * 5000, '{"type": "other"}'),
        json.dumps(REPORT | {"message": "x" * wire.MAX_REPORT_BYTES}),
        *(
            json.dumps(REPORT | change)
            for change in (
                {"version": 2},
                {"version": "9" * 999},
                {"key": ":epoch"},
                {"finding": "Prepared", "copy_state": None},
                {"pods_requested": -1},
                {"attempt": 10**30},
                {"step": STEP | {"act": "failover"}},
                {"step": STEP | {"end": "inf"}},
                {"copy_state": COPY | {"uid": ""}},
                {"copy_state": COPY | {"pods_needed": -8}},
                {"copy_state": COPY | {"lease_until": 1e300}},
                {"copy_state": COPY | {"lease_until": "nan"}},
                {"copy_state": COPY | {"status": {"active": float("nan")}}},
            )
        ),
        *(
            json.dumps(PROBE | change)
            for change in (
                {"covers": "nan"},
                {"cluster_uid": "../x"},
                {"pools": [{"name": "a", "size": 0, "max_size": 2**63}]},
            )
        ),
    ],
    ids=lambda body: ascii(body[-40:]),
)
def test_what_no_honest_agent_writes_is_dropped(body):
    with pytest.raises(wire.UnreadableError):
        validated(body)


def test_what_will_be_recorded_is_cut_to_size():
    long = "x" * 50_000
    outcome = {"succeeded": False, "reason": long, "message": long}
    report = REPORT | {"reason": long, "message": long, "copy_state": COPY | {"outcome": outcome}}
    probe = PROBE | {"message": long, "server_version": long, "topology_schedulers": [long] * 9}
    probe["pools"] = [{"name": long, "size": 0, "max_size": 1, "error": long}]
    for message in (report, probe):
        assert (
            "x" * (MAX_MESSAGE_LENGTH + 1) not in validated(json.dumps(message)).model_dump_json()
        )


def test_a_reported_address_never_reaches_a_pod_on_the_manager():
    said = {"phase": "Running", "podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}
    said["conditions"] = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    assert Pod().mirror({"status": {"phase": "Pending"}}, said, None, 0) == {"phase": "Running"}


def test_orphans_cost_the_manager_few_reads():
    owner = {"installation": "i", "namespace": "a", "workload_uid": "u", "attempt": 1, "serial": 1}
    names = ["..", *(f"job-{number}" for number in range(99))]
    orphans = [
        {"kind": "k", "name": "n", "uid": "u", "owner": owner | {"workload_name": name}}
        for name in names
    ]
    kept = validated(json.dumps({"type": "strays", "strays": orphans})).orphans
    assert [orphan.owner.workload_name for orphan in kept] == names[1 : MAX_ORPHAN_OWNERS + 1]


def test_a_result_arrives_even_if_its_status_is_too_large():
    outcome, status = Outcome(True, "Complete", ""), {"text": "x" * wire.MAX_REPORT_BYTES}
    copy = CopyState("u", started=True, pods_ready=False, outcome=outcome, status=status)
    report = Report(
        key="k", attempt=1, revision=1, sequence=1, finding=ObservedState.FINISHED, copy_state=copy
    )
    assert wire.read_upstream(wire.write_upstream(report)).copy_state.outcome == outcome


@pytest.mark.parametrize("value", ["<" * 200_000, [1e20] * 60_000], ids=["escapes", "numbers"])
def test_a_status_that_would_outgrow_its_workload_is_left_out(value):
    outcome = {"succeeded": True, "reason": "Complete", "message": ""}
    body = json.dumps(REPORT | {"copy_state": COPY | {"outcome": outcome, "status": {"a": value}}})
    copy = validated(body).copy_state
    assert (copy.status, copy.outcome.succeeded) == ({}, True)


@pytest.mark.parametrize("field", ["manifest", "booking", "templates", "requests", "companions"])
def test_a_worker_creates_nothing_outside_the_jobs_namespace(order, field):
    obj = {"metadata": {"namespace": "kube-system", "name": "x"}}
    lists = {"templates": [obj], "requests": [obj]}
    value = (lists | {"companions": [Companion(reference="ConfigMap/x", manifest=obj)]}).get(field)
    validate(order, Registration("east", "uid"))
    with pytest.raises(ObstacleError, match=f"outside namespace {NAMESPACE}"):
        validate(order.model_copy(update={field: value or obj}), Registration("east", "uid"))


def test_a_worker_begins_nothing_in_a_namespace_that_is_not_accepted(order):
    cluster = Registration("east", "uid", namespaces=("other",))
    for verb in (Verb.PROVISION, Verb.PREPARE):
        with pytest.raises(ObstacleError, match="takes no job"):
            validate(order.model_copy(update={"verb": verb}), cluster)
    validate(order.model_copy(update={"verb": Verb.WITHDRAW}), cluster)


def test_the_lease_tells_agents_of_redis_without_any_secret(tmp_path):
    files = write_certificates(tmp_path)
    (both := tmp_path / "both.pem").write_text(files.key.read_text() + files.authority.read_text())
    settings = Settings(agent_redis_url="rediss://me:hunter2@redis:6380?a=b", redis_ca_file=both)
    assert advertisement(settings) == {
        REDIS_ANNOTATION: "rediss://redis:6380/0",
        AUTHORITY_ANNOTATION: files.authority.read_text(),
    }


@pytest.mark.parametrize(("flag", "name"), [(False, "ProvisioningRequests"), (True, "FreeRoom")])
def test_the_first_release_named_the_provider_by_a_flag(order, flag, name):
    written = order.model_dump(mode="json", exclude={"capacity_provider"}) | {"by_free_room": flag}
    spec = {"kubeconfigSecretRef": {"name": "a"}, "clusterUID": "u"}
    spec["provisioningRequests"] = not flag
    cluster = {"metadata": {"name": "east"}, "spec": spec}
    stored = [
        wire.read_instruction(order.key, json.dumps(written), 1),
        AgentConfig.model_validate({"provisioning_requests": not flag}),
        Lane.model_validate({"name": "east", "byFreeRoom": flag or None}),
        WorkerCluster.model_validate(cluster).spec,
        Registration.of(cluster),
    ]
    assert {each.provider.name for each in stored} == {name}


@pytest.mark.parametrize(
    ("name", "version", "flag"),
    [("ProvisioningRequests", 1, False), ("FreeRoom", 1, True), ("Placeholders", 2, False)],
)
def test_a_worker_of_the_first_release_reads_only_the_orders_of_its_providers(name, version, flag):
    rig, sent = Rig(), []
    rig.send = lambda *order, **options: sent.append(order[2])
    for cluster in rig.clusters:
        rig.edit(WorkerCluster.resource, cluster, spec={"capacityProvider": name})
    rig.submit()
    assert {(o.provider.name, o.version, o.by_free_room) for o in sent} == {(name, version, flag)}
