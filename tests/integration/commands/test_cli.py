"""The commands as people type them, with good input and bad."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from cluster_adapters.kube.errors import RejectedError
from cluster_adapters.kube.resources import JOBS, NAMESPACES, POD_TEMPLATES, PROVISIONING_REQUESTS
from cluster_adapters.sandbox.host.ports import free_ports
from dispatcher.api.queues import GlobalQueue, LocalQueue, ResourceFlavor
from dispatcher.local.samples import own_object
from tests.support.integration.history import History
from tests.support.integration.team import CLUSTERS, EAST, refused, until

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.xdist_group("namespace-ray")
def test_the_aks_example_runs_unchanged(team, upstream):
    history = History(team.workers, "ray")
    for name in ("00-namespace.yaml", "40-autoscale-queue.yaml"):
        applied = team.cli("apply", "-f", upstream / "aks" / name)
        assert applied.returncode == 0, applied.stderr
    assert applied.stdout.splitlines() == [
        "ResourceFlavor scalepool: created, from Kueue's ResourceFlavor",
        "AdmissionCheck cas-provisioning: folded into GlobalQueue autoscale-queue",
        "ProvisioningRequestConfig cas-provreq-config: folded into GlobalQueue autoscale-queue",
        "GlobalQueue autoscale-queue: created, from Kueue's ClusterQueue",
        "LocalQueue ray/autoscale: created, from Kueue's LocalQueue",
    ]
    queue = team.manager.read(GlobalQueue, "autoscale-queue")
    assert queue.spec.dispatch.provisioning.managed_resources == ["cpu"]

    done = team.cli("submit", "--wait", "-f", upstream / "aks" / "cas-batch-job.yaml")
    history.stop()
    assert done.returncode == 0, done
    (winner,) = history.started("kueue-cas-job")
    assert f"kueue-cas-job is Complete. It ran on {winner}." in done.stdout
    assert team.client.get(JOBS, "ray", "kueue-cas-job")["status"]["succeeded"] == 3
    assert history.pods_before_capacity() == []
    for worker in team.workers.values():
        assert worker.client.list(PROVISIONING_REQUESTS, "ray") == []
        assert worker.client.list(POD_TEMPLATES, "ray") == []
    team.client.delete(JOBS, team.client.get(JOBS, "ray", "kueue-cas-job"))


def test_the_readmes_examples_are_valid_and_repeatable(team):
    assert team.cli("apply", "-f", EXAMPLES / "queue.yaml").returncode == 0
    assert team.cli("apply", "-f", EXAMPLES / "queue.yaml").stdout.count(": unchanged") == 3
    assert team.cli("apply", "--dry-run", "-f", EXAMPLES / "budget.yaml").returncode == 0
    assert "created" not in team.cli("install").stdout
    checked = team.cli("submit", "--dry-run", "-f", EXAMPLES / "train.yaml")
    assert checked.stdout.startswith("Job default/train would be submitted to queue gpu.\n")
    assert team.client.get(JOBS, "default", "train") is None


def test_wait_exits_with_the_jobs_result_and_get_shows_it(team):
    team.queue(clusters=[EAST])
    job = team.job(pods=1, exit_code=1, spec={"backoffLimit": 0})
    done = team.cli("submit", "--wait", "-f", "-", stdin=json.dumps(job))

    assert done.returncode == 1
    assert f"{EAST}: Won" in done.stdout
    assert f"train Failed on {EAST}: BackoffLimitExceeded" in done.stdout
    (item,) = team.cli_json("get", "workloads", "-n", team.namespace)["items"]
    assert "main" in item["status"]["message"]
    assert item["status"]["message"] in done.stdout.splitlines()[-1]
    assert (item["status"]["phase"], item["status"]["clusterName"]) == ("Failed", EAST)
    row = team.cli("get", "workloads", "-n", team.namespace).stdout.splitlines()[1].split()
    assert row[:5] == ["train", team.namespace, "Failed", EAST, "1"]
    assert "nvidia.com/gpu" in team.cli("get", "queues", team.namespace).stdout
    assert {c["metadata"]["name"] for c in team.cli_json("get", "clusters")["items"]} == set(
        CLUSTERS
    )

    sandbox = team.deployment.sandbox
    get = [
        "--kubeconfig",
        sandbox.manager.kubeconfig,
        "get",
        "workloads.roadstead.io",
        "-n",
        team.namespace,
    ]
    shown = subprocess.run([sandbox.programs.kubectl, *get], capture_output=True, text=True)
    assert shown.stdout.splitlines()[1].split()[1:7] == [*row[:5], "BackoffLimitExceeded"]


def with_cpu(job):
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = {"cpu": 1}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda job: job["metadata"].update(labels={"roadstead.io/queue": "nope"}),
            "no LocalQueue nope",
        ),
        (lambda job: job["metadata"].update(labels={}), "Pass --queue"),
        (lambda job: job["metadata"].update(namespace="nowhere"), "no namespace nowhere"),
        (lambda job: job["spec"].update(parallelism=9, completions=9), "can never fit"),
        (with_cpu, "asks for cpu, which GlobalQueue"),
        (lambda job: job["spec"].update(paralelism=2), 'unknown field "spec.paralelism"'),
        (lambda job: job["spec"].update(template="text"), "spec.template is missing"),
        (lambda job: job.update(kind="CronJob"), "label in spec.jobTemplate"),
        (lambda job: job.update(kind="Task"), "submit takes only Job"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_that_could_not_run_is_refused_and_takes_its_file_with_it(
    team, tmp_path, spoil, message
):
    team.queue()
    bad = team.job("bad")
    spoil(bad)
    path = tmp_path / "jobs.yaml"
    path.write_text(yaml.safe_dump_all([team.job("good"), bad]))

    error = refused(team.cli("submit", "-f", path))
    assert f"{path}: " in error
    assert " bad: " in error
    assert message in error
    assert team.client.list(JOBS, team.namespace) == []


def test_apply_writes_nothing_unless_everything_is_valid(team, tmp_path):
    name = f"{team.namespace}-new"
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
        own_object("ResourceFlavor", {"name": name}, {}),
        own_object("LocalQueue", {"name": "q", "namespace": name}, {"clusterQueue": "q"}),
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "Not_Valid", "namespace": name},
        },
    ]
    path = tmp_path / "set-up.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    assert "ConfigMap Not_Valid" in refused(team.cli("apply", "-f", path))
    assert team.client.get(NAMESPACES, "", name) is None
    assert team.manager.read(ResourceFlavor, name) is None

    path.write_text(yaml.safe_dump_all(reversed(objects[:3])), encoding="utf-16")
    assert team.cli("apply", "-f", path).stdout.count(": created") == 3
    assert team.manager.read(LocalQueue, "q", name).spec.target == "q"


@pytest.mark.parametrize(
    "spec",
    [
        {"dispatch": {"podsReadyTimeout": "soon"}},
        {"dispatch": {"strategy": "Fastest"}},
        {"dispatch": {"clusters": ["a"], "clusterSelector": {}}},
        {
            "resourceGroups": [
                {
                    "coveredResources": ["cpu"],
                    "flavors": [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": -1}]}],
                }
            ]
        },
    ],
)
def test_the_crds_refuse_nonsense_that_bypasses_the_command(team, spec):
    with pytest.raises(RejectedError):
        team.client.create(GlobalQueue.resource, own_object("GlobalQueue", {"name": "bad"}, spec))


def test_text_from_a_cluster_cannot_steer_the_terminal(team):
    team.queue(by_hand=True, clusters=[EAST])
    team.submit()
    request = team.request(EAST)
    condition = {"type": "Provisioned", "status": "False", "reason": "CapacityIsNotFound"}
    condition |= {"message": "[bold]\x1b[2Jgone", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    team.workers[EAST].client.replace(
        PROVISIONING_REQUESTS, request | {"status": {"conditions": [condition]}}, "status"
    )
    until(lambda: "gone" in team.workload().status.message, "the message")

    shown = team.cli("get", "workloads", "train", "-n", team.namespace).stdout
    assert "[bold]\\x1b[2Jgone" in shown
    assert "\x1b" not in shown


def test_a_manager_that_is_down_or_not_set_up_is_named(team):
    dead = team.deployment.sandbox.manager.kubeconfig_for("admin", *free_ports(1))
    assert "The manager is unreachable" in refused(team.cli("get", "queues", "--kubeconfig", dead))
    worker = team.workers[EAST].kubeconfig
    for command in (["cluster", "list"], ["dispatcher"], ["worker"]):
        assert "roadstead install" in refused(team.cli("--kubeconfig", worker, *command))
