"""A fleet in every kind of trouble, made by the real controllers and served by the real routes."""

import contextlib
import socket
import threading
from types import SimpleNamespace

from cluster_adapters.errors import ExplainedError
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import Cohort, GlobalQueue, LocalQueue, WorkloadPriorityClass
from dispatcher.api.workload import Workload
from dispatcher.local.samples import FLAVOR, gpu_job, gpu_queue, own_object
from dispatcher.server.app import bare_app
from dispatcher.server.dashboard.rows import row_of
from dispatcher.server.dashboard.service import Dashboard
from dispatcher.server.dashboard.viewer_snapshot import ViewerSnapshot
from dispatcher.server.dashboard_routes import dashboard_routes
from dispatcher.server.listening import http_server
from dispatcher.server.viewers import Viewer
from tests.support.integration.team import OUT_OF_STOCK, PROVISIONED
from tests.support.unit.rig import NAMESPACE, Rig
from workers.protocol.messages import Health

WELL, DRY, CORDONED, LOST = CLUSTERS = (
    "eastus",
    "southcentralus-production-h100-reserved-02",
    "westus3",
    "northeurope",
)
LONG_JOB = "llama-3-405b-instruct-finetune-legal-corpus-lr3e-5-seed-1234567"
LONG_QUEUE = "foundation-models-pretraining-high-priority"
_STOCK_OUT = (
    "ZonalAllocationFailed: Allocation failed. We do not have sufficient capacity for the "
    "requested VM size Standard_ND96isr_H100_v5 in this zone. See https://aka.ms/allocation-guidance"
)


def busy_fleet():
    rig = Rig(CLUSTERS, strategy="AllAtOnce", spec={"cohortName": "research"})
    _add_queues(rig)

    def submit(name, queue=LONG_QUEUE, **size):
        return rig.create(gpu_job(name, NAMESPACE, queue, **size))

    def hold(name):
        rig.edit(Workload.resource, rig.workload(name).name, spec={"active": False})

    prices = {"prices": [{"flavor": FLAVOR, "perNodeHour": "98.32", "currency": "USD"}]}
    for name in CLUSTERS:
        rig.edit(WorkerCluster.resource, name, spec=prices)
        rig.probe(cluster=name, pools=[("gpu", 0, 40, _STOCK_OUT if name == DRY else None)])
    for name, ending in (("done", "Complete"), ("broken", "Failed")):
        submit(name).answer(OUT_OF_STOCK, DRY).answer(PROVISIONED[:1], CORDONED)
        rig.run(WELL, name).wait(90).finish(ending, WELL, name)
    submit("stuck").run(LOST, "stuck")
    submit("paused").run(WELL, "paused")
    hold("paused")
    rig.edit(WorkerCluster.resource, CORDONED, spec={"cordoned": True})
    rig.probe(Health.UNREACHABLE, LOST).wait(500).wait(500)
    submit(LONG_JOB).answer(OUT_OF_STOCK, DRY).run(WELL, LONG_JOB)
    submit("starting").answer(cluster=WELL)
    submit("dry").answer(OUT_OF_STOCK, DRY).answer(OUT_OF_STOCK, WELL)
    submit("racing", "gpu")
    for name in ("first", "second", "third"):
        submit(name, pods=8).wait(2)
    return submit("huge", pods=512).wait(5).wait(5)


def _add_queues(rig):
    _, queue, local_queue = gpu_queue(LONG_QUEUE, NAMESPACE, gpus=64)
    (group,) = queue["spec"]["resourceGroups"]
    group["coveredResources"] += ["cpu", "memory"]
    group["flavors"][0]["resources"] += [
        {"name": "cpu", "nominalQuota": 12288},
        {"name": "memory", "nominalQuota": "243200Gi"},
    ]
    queue["spec"] |= {"cohortName": "research", "dispatch": {"strategy": "AllAtOnce"}}
    rig.manager.create(
        Cohort.resource, own_object("Cohort", {"name": "research"}, {"parentName": "company"})
    )
    rig.manager.create(GlobalQueue.resource, queue)
    rig.manager.create(LocalQueue.resource, local_queue)
    rig.add(WorkloadPriorityClass.resource, {"metadata": {"name": "high"}, "value": 100})


def snapshot_of(rig, workloads=None, **changes):
    """What a viewer with every right sees of it."""
    caches = rig.controllers.caches
    rows = map(row_of, caches.workloads.values() if workloads is None else workloads)
    seen = {
        "now": rig.manager.wall_clock(),
        "rows": sorted(rows, key=lambda row: (-row.submitted_at, -row.submit_order)),
        "clusters": caches.clusters.values(),
        "queues": {each.name: each for each in _all(rig, GlobalQueue)},
        "cohorts": _all(rig, Cohort),
        "local_queues": {each.key: each for each in _all(rig, LocalQueue)},
        "flavors": caches.config.flavors,
        "priorities": caches.config.workload_priorities,
    }
    return ViewerSnapshot(**seen | changes)


def _all(rig, kind):
    return [kind.model_validate(each) for each in rig.manager.list(kind.resource)]


class StillDashboard(Dashboard):
    """Shows `visible`, which a test may replace, in place of what watches would find."""

    def __init__(self, visible, workloads):
        super().__init__(manager=None)
        self.visible, self._workloads = visible, {each.uid: each for each in workloads}
        self.answering = threading.Lock()
        """A test holds it to delay the answers."""

    def visit(self):
        with self.answering:
            return SimpleNamespace(loading=[], failure=None, visible=lambda _: self.visible)

    def read(self, row):
        return self._workloads[row.uid]


def _no_history(viewer, hours):
    raise ExplainedError("The history is away.")


def served(dashboard):
    """Gives the URL of its pages, which ask for no token."""
    app, viewer = bare_app(["127.0.0.1"]), Viewer(None, lambda _: True)
    viewers = SimpleNamespace(identify=lambda _: viewer)
    app.include_router(dashboard_routes(dashboard, viewers, _no_history))
    return serving(app)


@contextlib.contextmanager
def serving(app):
    server = http_server(app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
