"""100,000 pending jobs and 100 clusters: the real controllers, on a modelled manager.

No network and no API server takes part, so the figures are the dispatcher's own share.
"""

import os
import sys
import time

import orjson

from cluster_adapters.kube.resources import JOBS
from cluster_adapters.names import CLUSTERS_ANNOTATION
from dispatcher.api.workload import Workload, workload_name
from dispatcher.controllers.queues import ALL_QUEUES
from dispatcher.leader.wiring import Enqueuers
from tests.benchmarks.meters import mebibytes
from tests.benchmarks.overhead.targets import silence_logs
from tests.support.unit.rig import NAMESPACE, Rig
from workers.protocol.messages import Health, Probe
from workers.runtime.footprint import freeze_imports, prepare_command

CLUSTERS = tuple(f"cluster-{number}" for number in range(100))
FIRST = CLUSTERS[0]
SHAPES = 8
PROBE_SECONDS = 3
REST_SECONDS = 600


def backlog(rig, count):
    """Copies of a few jobs that really waited, as text: the Jobs, and their Workloads."""
    originals = []
    for pods in range(1, SHAPES + 1):
        container = {"name": "main", "resources": {"limits": {"nvidia.com/gpu": 2}}}
        size = {"parallelism": pods, "completions": pods}
        rig.submit(name := f"shape-{pods}", pod={"containers": [container]}, spec=size).wait(
            5
        ).wait(5)
        workload = rig.manager.get(Workload.resource, *rig.workload(name).key)
        originals.append(orjson.dumps([rig.manager.get(JOBS, NAMESPACE, name), workload]))

    def copy(number):
        job, workload = orjson.loads(originals[number % SHAPES])
        identity = {"name": f"job-{number}", "uid": f"{number:08x}-0000-4000-8000-{0:012}"}
        job["metadata"] |= identity
        workload["spec"]["jobRef"] |= identity
        uid = identity["uid"].replace("-8000-", "-9000-")
        workload["metadata"] |= {"name": workload_name(*identity.values()), "uid": uid}
        return orjson.dumps(job).decode(), orjson.dumps(workload).decode()

    return list(zip(*map(copy, range(count)), strict=True))


def main(count=100_000):
    silence_logs()
    prepare_command()
    freeze_imports()
    rig = Rig(CLUSTERS).submit("holder", metadata={"annotations": {CLUSTERS_ANNOTATION: FIRST}})
    jobs, workloads = backlog(rig.run(FIRST, "holder").wait(60), count)
    before = mebibytes(os.getpid())

    woken, low_priority, began = {}, {}, time.process_time()
    enqueuers = Enqueuers(
        woken.setdefault,
        lambda _: None,
        lambda _: None,
        low_priority_workload=low_priority.setdefault,
    )
    more = {JOBS: map(orjson.loads, jobs), Workload.resource: map(orjson.loads, workloads)}
    rig.new_leader(enqueuers, more)
    controllers, version = rig.controllers, rig.manager.version

    def work():
        while woken:
            keys = list(woken)
            woken.clear()
            for key in keys:
                controllers.workloads.reconcile(key)
        controllers.queues.reconcile(ALL_QUEUES)

    work()
    granting = time.process_time() - began
    woken.update(low_priority)
    work()
    recovery = time.process_time() - began
    waiting = controllers.caches.workloads.where(lambda w: w.status.reason == "WaitingForQuota")
    assert sum(1 for _ in waiting) == count + SHAPES
    print(f"{count} pending jobs, {len(CLUSTERS)} clusters")
    print(f"{granting:8.1f} s of CPU after a restart until it grants quota again")
    print(f"{recovery:8.1f} s until every job has had its turn")
    print(f"{rig.manager.version - version:8} writes meanwhile")
    print(
        f"{mebibytes(os.getpid()) - before:8.0f} MiB for the jobs, their Workloads and the ledger"
    )

    def probe_all():
        rig.world.now += PROBE_SECONDS
        for cluster in CLUSTERS:
            controllers.received(cluster, Probe(health=Health.READY, covers=PROBE_SECONDS))
            controllers.clusters.reconcile(("", cluster))

    probe_all()
    work()
    began, version = time.process_time(), rig.manager.version
    for _ in range(REST_SECONDS // PROBE_SECONDS):
        probe_all()
        assert not woken
    print(f"{(time.process_time() - began) / REST_SECONDS:8.2%} of a core at rest, for the probes")
    print(f"{rig.manager.version - version:8} writes at rest")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
