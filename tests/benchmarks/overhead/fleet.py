"""Roadstead on a bare sandbox, with a manager that is filled with many jobs."""

import sys
import time
from pathlib import Path

import urllib3

from cluster_adapters.kinds.batch_job.kind import BatchJob
from cluster_adapters.kube.errors import KubeError
from cluster_adapters.kube.objects import format_time, key_of
from cluster_adapters.kube.resources import JOBS, PROVISIONING_REQUESTS
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import GlobalQueue
from dispatcher.api.workload import Workload
from dispatcher.cache.job_cache import workload_key
from dispatcher.client.submission.apply import apply
from dispatcher.client.submission.manifests import Manifest
from dispatcher.local import samples
from dispatcher.local.deployment import Deployment
from tests.benchmarks.overhead import copies, players, stage, stand_ins
from tests.benchmarks.overhead.stage import NAMESPACE, QUEUE
from tests.support.integration.team import CLUSTERS, until

PATIENCE = 900


class Fleet(Deployment):
    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.client, self._began = sandbox.manager.client, time.monotonic()

    def arguments_of(self, service):
        own = [f"--cluster={name}" for name in CLUSTERS] if service == "worker" else []
        return [service, *own]

    def set_up(self, quota, others=()):
        self.sandbox.processes.stop("players")
        for worker in self.sandbox.workers.values():
            players.play(worker.client, PROVISIONING_REQUESTS, lambda _: True, players.provisioned)
        self.start()
        for name in others:
            self.client.create(WorkerCluster.resource, stand_ins.registration(name))
        argv = [sys.executable, "-m", stand_ins.__name__, *others]
        root = {"PYTHONPATH": str(Path(__file__).parents[3])}
        self.sandbox.processes.start("stand-ins", argv, self.env | root)
        queue = samples.gpu_queue(QUEUE, NAMESPACE, gpus=quota, dispatch={"retainFinished": "0s"})
        apply(self.manager, [Manifest("the benchmark", obj) for obj in queue], None)
        until(lambda: all(map(self.is_ready, others)), "the stand-ins to be Ready", PATIENCE)

    def say(self, text):
        print(f"{time.monotonic() - self._began:5.0f} s  {text}", flush=True)

    def submit(self, name, pods=1, gpus=1):
        job = samples.gpu_job(name, NAMESPACE, QUEUE, pods=pods, gpus=gpus)
        return self.client.create(JOBS, BatchJob().claim(job))

    def workload(self, job):
        return self.manager.read(Workload, workload_key(job)[1], NAMESPACE)

    def keep_running(self, job):
        """Does the work of the Job controller and the kubelet, once the copy has started."""
        started = self._await(job, lambda status: status.phase == "Admitted")
        cluster, pods = (
            self.sandbox.workers[started.status.cluster_name],
            job["spec"]["parallelism"],
        )
        key = NAMESPACE, job["metadata"]["name"]
        until(lambda: not cluster.client.get(JOBS, *key)["spec"]["suspend"], "its start", PATIENCE)
        now = format_time(time.time())
        status = {"active": pods, "ready": pods, "startTime": now}
        cluster.client.patch(JOBS, *key, {"status": status}, "status")
        self._await(job, lambda status: status.phase == "Running")

        def finish():
            ended = players.complete() | {"startTime": now, "succeeded": pods}
            cluster.client.patch(
                JOBS, *key, {"status": ended | {"active": 0, "ready": 0}}, "status"
            )

        return finish

    def keep_waiting(self, number, pods):
        job = self.submit(copies.name_of(number), pods=pods, gpus=2)
        self._await(job, lambda status: status.reason)
        until(lambda: self.client.get(JOBS, *key_of(job))["status"], "a status", PATIENCE)
        return job

    def fill(self, jobs, count):
        """Stops the dispatcher, and copies the jobs."""
        stage.await_quiet(self.sandbox, 2)
        self.sandbox.processes.stop("dispatcher")
        copies.multiply(self.sandbox, list(map(self.workload, jobs)), count)
        for resource in (JOBS, Workload.resource):
            until(lambda r=resource: self._is_cached(r), "the API server's cache", PATIENCE)

    def pending(self):
        return self.client.get(GlobalQueue.resource, "", QUEUE)["status"]["pendingWorkloads"]

    def await_backlog(self, service="dispatcher"):
        """A leader counts jobs in its metrics only once it has read them all."""
        url = f"http://127.0.0.1:{self.health_ports[service]}/metrics"

        def counts_jobs():
            time.sleep(0.5)
            try:
                return b"roadstead_jobs{" in urllib3.request("GET", url, retries=False).data
            except urllib3.exceptions.HTTPError:
                return False

        until(counts_jobs, "the backlog to be read", PATIENCE)

    def share_of_a_core(self, seconds):
        before = stage.cpu_seconds(self.sandbox, ["dispatcher"])
        time.sleep(seconds)
        return (stage.cpu_seconds(self.sandbox, ["dispatcher"]) - before) / seconds

    def peak(self, service="dispatcher"):
        return stage.peak_mebibytes(self.sandbox, [service])

    def _await(self, job, holds):
        until(lambda: (w := self.workload(job)) and holds(w.status), "a Workload", PATIENCE)
        return self.workload(job)

    def _is_cached(self, resource):
        first = self.client.call("GET", resource.path(), params={"limit": 1})
        version = first["metadata"]["resourceVersion"]
        query = {"limit": 1, "resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
        try:
            return self.client.call("GET", resource.path(), params=query)
        except KubeError:
            return None
