"""The simulators against real API servers, controllers and schedulers."""

import json
import signal
import uuid

import pytest
import redis
import yaml

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ForbiddenError, RejectedError, UnreachableError
from cluster_adapters.kube.kubeconfig import find_kubeconfig
from cluster_adapters.kube.objects import annotations_of, find_condition, true_condition
from cluster_adapters.kube.resources import (
    CONFIG_MAPS,
    JOBS,
    NAMESPACES,
    NODES,
    POD_TEMPLATES,
    PODS,
    PROVISIONING_REQUESTS,
)
from cluster_adapters.sandbox import config_map
from cluster_adapters.sandbox.autoscaler.model import ATOMIC
from cluster_adapters.sandbox.proxy import FaultProxy
from cluster_adapters.sandbox.specs import DEFAULT_AUTOSCALER
from cluster_adapters.sandbox.waiting import wait_until

pytestmark = pytest.mark.alone

QUICK = DEFAULT_AUTOSCALER.with_pools(provision_seconds=0, boot_seconds=0)
GPU_POD = {
    "restartPolicy": "Never",
    "tolerations": [{"key": "sku", "operator": "Exists"}],
    "containers": [{"name": "main", "image": "x", "resources": {"limits": {"nvidia.com/gpu": 8}}}],
}


class Tenant:
    """A namespace of its own on one worker."""

    def __init__(self, cluster):
        self.cluster, self.client = cluster, cluster.client
        self.name = f"sandbox-{uuid.uuid4().hex[:8]}"
        self.client.create(NAMESPACES, {"metadata": {"name": self.name}})

    def create(self, resource, name, client=None, **fields):
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        metadata = {"namespace": self.name, "name": name}
        return (client or self.client).create(resource, {**head, "metadata": metadata, **fields})

    def request(self, name, count=2):
        self.create(POD_TEMPLATES, name, template={"spec": GPU_POD})
        pod_sets = [{"podTemplateRef": {"name": name}, "count": count}]
        spec = {"provisioningClassName": ATOMIC, "podSets": pod_sets}
        self.create(PROVISIONING_REQUESTS, name, spec=spec)

    def job(self, name, annotations, **spec):
        own = {f"sandbox.roadstead.io/{key}": value for key, value in annotations.items()}
        template = {"metadata": {"annotations": own}, "spec": GPU_POD}
        spec = {"parallelism": 2, "completions": 2, "backoffLimit": 0, "template": template} | spec
        self.create(JOBS, name, spec=spec)

    def status(self, resource, name):
        return self.client.get(resource, self.name, name).get("status", {})

    def await_condition(self, resource, name, kind):
        wait_until(lambda: true_condition(self.status(resource, name), kind), f"{name} {kind}")
        return true_condition(self.status(resource, name), kind)

    def gpu_nodes(self):
        return self.client.list(NODES, selector="agentpool=gpu")


@pytest.fixture
def tenant(sandbox):
    cluster = sandbox.workers["northeurope"]
    before = cluster.autoscaler()
    cluster.reset(QUICK)
    tenant = Tenant(cluster)
    yield tenant
    for resource in (JOBS, PROVISIONING_REQUESTS):
        for obj in cluster.client.list(resource, tenant.name):
            cluster.client.delete(resource, obj)
    cluster.reset(before)


def test_a_request_brings_nodes_that_run_a_job_and_then_go(tenant):
    tenant.request("gang")
    answer = tenant.await_condition(PROVISIONING_REQUESTS, "gang", "Provisioned")
    assert answer["reason"] == "CapacityIsProvisioned"

    tenant.job("train", {"run-seconds": "0.2"})
    tenant.await_condition(JOBS, "train", "Complete")
    used = {pod["spec"]["nodeName"] for pod in tenant.client.list(PODS, tenant.name)}
    assert len(used) == 2
    assert used == {node["metadata"]["name"] for node in tenant.gpu_nodes()}

    tenant.cluster.configure(QUICK.changed(booking_seconds=0, scale_down_seconds=0))
    tenant.await_condition(PROVISIONING_REQUESTS, "gang", "BookingExpired")
    wait_until(lambda: not tenant.gpu_nodes(), "the scale-down")


def test_a_stock_out_stays_false_until_stock_returns(tenant):
    tenant.cluster.configure(QUICK.with_pools(out_of_stock=True).changed(retry_seconds=0.5))
    tenant.request("gang")
    answers = {}

    def was_retried():
        if answer := find_condition(tenant.status(PROVISIONING_REQUESTS, "gang"), "Provisioned"):
            answers[answer["lastTransitionTime"]] = (answer["status"], answer["reason"])
        return len(answers) > 1

    def shows_backoff():
        report = tenant.client.get(CONFIG_MAPS, "kube-system", "cluster-autoscaler-status")
        groups = yaml.safe_load(report["data"]["status"])["nodeGroups"]
        states = {group["name"].split("-")[1]: group["scaleUp"]["status"] for group in groups}
        return (states["gpu"], states["scalepool"]) == ("Backoff", "NoActivity")

    wait_until(was_retried, "a retry")
    wait_until(shows_backoff, "the pool's backoff")
    assert set(answers.values()) == {("False", "CapacityIsNotFound")}
    assert tenant.gpu_nodes() == []

    tenant.cluster.configure(QUICK)
    tenant.await_condition(PROVISIONING_REQUESTS, "gang", "Provisioned")


def test_the_job_controller_sees_exit_codes_and_enforces_deadlines(tenant):
    tenant.job("crash", {"run-seconds": "0", "exit-code": "3"})
    tenant.job("slow", {"run-seconds": "forever"}, activeDeadlineSeconds=3)
    assert tenant.await_condition(JOBS, "crash", "Failed")["reason"] == "BackoffLimitExceeded"
    assert tenant.await_condition(JOBS, "slow", "Failed")["reason"] == "DeadlineExceeded"
    wait_until(lambda: not tenant.client.list(PODS, tenant.name, "job-name=slow"), "pods to go")


def test_pods_fail_with_their_nodes(tenant):
    tenant.job("train", {"run-seconds": "forever"})
    wait_until(lambda: tenant.status(JOBS, "train").get("ready") == 2, "ready pods")
    assert len(tenant.cluster.remove_nodes("gpu")) == 2
    wait_until(lambda: not tenant.client.list(PODS, tenant.name), "pods to go", seconds=15)
    assert tenant.await_condition(JOBS, "train", "Failed")["reason"] == "BackoffLimitExceeded"


def test_a_request_is_immutable(tenant):
    tenant.request("gang")
    patch = {"spec": {"provisioningClassName": "other"}}
    with pytest.raises(RejectedError, match="immutable"):
        tenant.client.patch(PROVISIONING_REQUESTS, tenant.name, "gang", patch)


def test_a_bad_configuration_is_explained_and_the_last_one_kept(tenant):
    key = (CONFIG_MAPS, config_map.NAMESPACE, config_map.NAME)
    tenant.client.patch(*key, {"data": {"spec": "booking_seconds: soon"}})
    wait_until(lambda: config_map.ERROR in annotations_of(tenant.client.get(*key)), "the error")
    assert "booking_seconds" in annotations_of(tenant.client.get(*key))[config_map.ERROR]
    tenant.request("gang")
    tenant.await_condition(PROVISIONING_REQUESTS, "gang", "Provisioned")


def test_namespaces_reach_the_workers_that_they_name(sandbox):
    narrow, wide = (f"{prefix}-{uuid.uuid4().hex[:8]}" for prefix in ("narrow", "wide"))
    only_westus3 = {"sandbox.roadstead.io/clusters": "westus3"}
    for metadata in ({"name": narrow, "annotations": only_westus3}, {"name": wide}):
        sandbox.manager.client.create(NAMESPACES, {"metadata": metadata})

    def holders(name):
        return {w.name for w in sandbox.workers.values() if w.client.get(NAMESPACES, "", name)}

    wait_until(lambda: holders(wide) == set(sandbox.workers), "the copies")
    assert holders(narrow) == {"westus3"}


def test_a_frozen_cluster_stalls_no_other(sandbox, tenant):
    sandbox.processes.signal("eastus-apiserver", signal.SIGSTOP)
    try:
        name = f"{tenant.name}-copied"
        sandbox.manager.client.create(NAMESPACES, {"metadata": {"name": name}})
        wait_until(lambda: tenant.client.get(NAMESPACES, "", name), "the copy", seconds=10)
        tenant.request("gang")
        wait_until(lambda: len(tenant.gpu_nodes()) == 2, "nodes", seconds=10)
        assert true_condition(tenant.status(PROVISIONING_REQUESTS, "gang"), "Provisioned")
    finally:
        sandbox.processes.signal("eastus-apiserver", signal.SIGCONT)


def test_only_roadsteads_writes_are_audited_even_when_the_reply_is_lost(tenant):
    def audited():
        events = map(json.loads, tenant.cluster.audit_log.read_text().splitlines())
        mine = [e for e in events if e.get("objectRef", {}).get("namespace") == tenant.name]
        return [(event["verb"], event["objectRef"]["name"]) for event in mine]

    tenant.create(CONFIG_MAPS, "by-admin")
    with FaultProxy(tenant.cluster.port) as proxy:
        kubeconfig = tenant.cluster.kubeconfig_for("roadstead", proxy.port)
        client = KubeClient(find_kubeconfig(kubeconfig), timeout=1)
        assert client.get(CONFIG_MAPS, tenant.name, "by-admin")
        proxy.drop_replies()
        for name in ("old-connection", "new-connection"):
            with pytest.raises(UnreachableError):
                tenant.create(CONFIG_MAPS, name, client)
    wait_until(lambda: len(audited()) >= 2, "the audit log")
    assert audited() == [("create", "old-connection"), ("create", "new-connection")]


def test_nobody_has_no_rights(sandbox):
    client = KubeClient(find_kubeconfig(sandbox.manager.kubeconfig_for("nobody")))
    with pytest.raises(ForbiddenError):
        client.list(JOBS)


def test_redis_wants_its_password(sandbox):
    with redis.Redis.from_url(sandbox.redis_url, socket_timeout=5) as client:
        assert client.ping()
    anonymous = "redis://" + sandbox.redis_url.partition("@")[2]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(anonymous, socket_timeout=5).ping()
