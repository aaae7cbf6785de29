"""One worker at a time watches and probes each cluster, and reports orphans."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

import structlog

from cluster_adapters.capacity.autoscaler_status import Pool, read_pools
from cluster_adapters.capacity.detection import detect_provider
from cluster_adapters.capacity.provider_name import ProviderName
from cluster_adapters.capacity.provisioning import Answer
from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import (
    ApiError,
    ForbiddenError,
    KubeError,
    NotFoundError,
    UnauthorizedError,
)
from cluster_adapters.kube.objects import Key, Obj
from cluster_adapters.kube.resources import PROVISIONING_REQUESTS, Resource
from cluster_adapters.ownership import Owner
from cluster_adapters.pods.pod_trouble import PodEnd
from cluster_adapters.pods.topology import KAI_SCHEDULER, KAI_TOPOLOGIES
from workers.bus.base import Epoch
from workers.bus.worker_bus import WorkerBus
from workers.clusters.connection import (
    PROBE_TIMEOUT,
    BadKubeconfigError,
    LapsedTokenError,
    WrongClusterError,
)
from workers.clusters.watches import Watches
from workers.protocol.errors import BusError
from workers.protocol.messages import MAX_MESSAGE_LENGTH, Health, Order, Orphans, Probe
from workers.protocol.registry import Registration
from workers.runtime.loops import run_loop

log = structlog.get_logger()

MAX_ORPHANS = 500
CATCH_UP_SECONDS = 600.0
_PROBES_PER_DISCOVERY = 20
_STANDBY_SECONDS = 0.5


class Connection(Protocol):
    registration: Registration

    def client(self, *, probe: bool = False) -> KubeClient: ...

    def close(self) -> None: ...


class Observer:
    def __init__(
        self,
        cluster: str,
        connection: Callable[[], Connection],
        bus: WorkerBus,
        enqueue: Callable[[str], None],
        resync: Callable[[str], None],
        *,
        room_came_free: Callable[[], None],
        completed: Callable[[Probe], Probe] = lambda probe: probe,
        see_pod: Callable[[Obj], None] = lambda pod: None,
        worker_id: str,
        interval: float,
    ) -> None:
        self._cluster = cluster
        self._connection = connection
        self._bus = bus
        self._enqueue = enqueue
        self._resync = resync
        """Asks for a report even if the last one was final."""
        self._room_came_free = room_came_free
        self._completed = completed
        """Adds what others know of the cluster."""
        self._see_pod = see_pod
        self._worker_id = worker_id
        self._interval = interval
        self._watches: Watches | None = None
        self._caught_up_at = -math.inf
        self._probed_at: float | None = None
        self._version: str | None = None
        self._topology_schedulers: list[str] | None = None
        self._detected: ProviderName | None = None
        self._discovered_at = -math.inf
        self._pools_read_at = -math.inf
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name=f"observe-{cluster}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        with contextlib.suppress(BusError):
            self._bus.resign_observer(self._cluster, self._worker_id)

    def is_watching(self) -> bool:
        return self._watches is not None

    def answer_to(self, request: Key, uid: str) -> Answer | None:
        return watches.answer_to(request, uid) if (watches := self._watches) else None

    def is_free(self, job: Key, now: float) -> bool:
        return watches.job_names.is_free(job, now) if (watches := self._watches) else False

    def pod_ends(self, owner: Owner) -> list[PodEnd]:
        return watches.pod_ends.of(owner) if (watches := self._watches) else []

    def _run(self) -> None:
        run_loop(f"observe-{self._cluster}", self._step, self._stopped)
        self._unwatch()

    def _step(self) -> float:
        try:
            return self._tick()
        except BusError:
            self._probed_at = None
            return self._interval

    def _tick(self) -> float:
        """Returns the seconds until the next one."""
        seat_seconds = 2 * self._interval + PROBE_TIMEOUT
        if not self._bus.claim_observer(self._cluster, self._worker_id, seat_seconds):
            self._probed_at = None
            self._unwatch()
            return min(self._interval, _STANDBY_SECONDS)
        epoch = self._bus.live_epoch()
        if epoch is None:
            self._probed_at = None
            return min(self._interval, _STANDBY_SECONDS)
        self._bus.publish(self._cluster, str(epoch), self._completed(self._probe(epoch)))
        if self._watches and self._watches.synced():
            self._catch_up()
            self._report_orphans(self._watches, epoch)
            self._offer_room(self._watches)
        return self._interval

    def _probe(self, epoch: Epoch) -> Probe:
        since = self._probed_at or time.monotonic()
        # A worker that was paused has observed nothing meanwhile.
        most_covered = self._interval + 2 * PROBE_TIMEOUT
        health, message, objects, pools, idle = Health.READY, "", None, None, None
        try:
            watches = self._watch(self._connection(), epoch)
            if failure := watches.failure():
                health, message = watch_health(*failure)
            elif watches.synced():
                objects, pools = watches.count(), self._read_pools(watches)
                idle = watches.room.idle_nodes()
        except ExplainedError as error:
            health, message = _health_of(error), str(error)
            if health in (Health.BAD_KUBECONFIG, Health.WRONG_CLUSTER):
                self._unwatch()
            if isinstance(error, LapsedTokenError):
                most_covered = 0
        self._probed_at = time.monotonic()
        return Probe(
            health=health,
            message=message[:MAX_MESSAGE_LENGTH],
            covers=min(self._probed_at - since, most_covered),
            server_version=self._version,
            topology_schedulers=self._topology_schedulers,
            detected_provider=self._detected,
            pools=pools,
            idle_nodes=idle,
            objects=objects,
        )

    def _read_pools(self, watches: Watches) -> list[Pool] | None:
        """Seldom, unless a refusal or a pod without a node waits for its explanation."""
        stale = time.monotonic() - self._pools_read_at > _PROBES_PER_DISCOVERY * self._interval
        if stale or watches.any_request_refused() or watches.any_pod_unschedulable():
            self._pools_read_at = time.monotonic()
            with contextlib.suppress(KubeError):
                return read_pools(watches.client)
        return None

    def _watch(self, connection: Connection, epoch: Epoch) -> Watches:
        client, watches = connection.client(probe=True), self._watches
        if not watches or (watches.client, watches.installation) != (client, epoch.installation):
            self._unwatch()
            self._discovered_at = -math.inf
            provider = connection.registration.provider
            watches = self._watches = Watches(
                client, epoch.installation, self._enqueue, provider, self._see_pod
            )
        if time.monotonic() - self._discovered_at > _PROBES_PER_DISCOVERY * self._interval:
            self._version = client.call("GET", "/version", timeout=PROBE_TIMEOUT).get("gitVersion")
            has_kai = KAI_TOPOLOGIES in client.discover(KAI_TOPOLOGIES.api_version)
            self._topology_schedulers = [KAI_SCHEDULER] if has_kai else []
            with contextlib.suppress(KubeError):
                self._detected = detect_provider(client)
            self._discovered_at = time.monotonic()
        return watches

    def _unwatch(self) -> None:
        if self._watches:
            self._watches.stop()
        self._watches, self._caught_up_at = None, -math.inf

    def _catch_up(self) -> None:
        """Whatever was deleted while nobody watched has left no event.

        It is repeated for an order that the dispatcher has forgotten, and drops on its next report.
        """
        if time.monotonic() - self._caught_up_at > CATCH_UP_SECONDS:
            for key in self._bus.order_keys(self._cluster):
                self._resync(key)
            self._caught_up_at = time.monotonic()

    def _offer_room(self, watches: Watches) -> None:
        """Once a probe at most, however many pods end."""
        if not (watches.room.needed and watches.room.came_free()):
            return
        self._room_came_free()
        for key in self._bus.order_keys(self._cluster):
            held = self._bus.assignment(self._cluster, key)
            if held and isinstance(held.instruction, Order) and held.instruction.booking:
                self._enqueue(key)

    def _report_orphans(self, watches: Watches, epoch: Epoch) -> None:
        objects = watches.undeleted(time.time())
        uids = sorted({obj.owner.workload_uid for obj in objects})
        ordered = self._bus.ordered_serials(self._cluster, str(epoch), uids)
        orphans = [
            obj for obj in objects if ordered.get(obj.owner.workload_uid) != obj.owner.serial
        ]
        if orphans and not watches.failure():
            self._bus.publish(self._cluster, str(epoch), Orphans(orphans=orphans[:MAX_ORPHANS]))


def _health_of(error: ExplainedError) -> Health:
    if isinstance(error, BadKubeconfigError):
        return Health.BAD_KUBECONFIG
    if isinstance(error, WrongClusterError):
        return Health.WRONG_CLUSTER
    if isinstance(error, UnauthorizedError | ForbiddenError):
        return Health.UNAUTHORIZED
    if isinstance(error, ApiError) and error.code == 429:
        return Health.THROTTLED
    return Health.UNREACHABLE


def watch_health(resource: Resource, error: ExplainedError) -> tuple[Health, str]:
    if isinstance(error, NotFoundError) and resource is PROVISIONING_REQUESTS:
        return Health.MISSING_CRD, (
            "it has no ProvisioningRequest CRD; install it there, or choose another "
            "capacity provider"
        )
    if _health_of(error) is Health.THROTTLED:
        return Health.THROTTLED, str(error)
    if isinstance(error, ForbiddenError):
        return Health.MISSING_RIGHTS, str(error)
    return Health.WATCH_STALLED, f"probes pass, but the watch of {resource.plural} fails: {error}"
