"""A worker process: the real convergence, observer and watches, around a model of its backlog."""

from collections import deque
from dataclasses import replace

from greenlet import getcurrent

from tests.simulation import manifests
from tests.simulation.model.bus import BusConnection
from tests.simulation.model.key_queue import KeyQueue
from tests.simulation.model.network import KubeConnection
from tests.simulation.model.observer import PROBE_INTERVAL, ProbedConnection
from workers.capacity.surveys import Surveyor
from workers.clusters.observer import Observer
from workers.protocol.messages import Order
from workers.protocol.registry import Registration
from workers.reconcile.following import follow


class Worker:
    def __init__(self, process, fleet):
        self.process = process
        bus = BusConnection(process, fleet.redis, fleet.scenario)
        self.served = {
            name: ServedCluster(fleet, cluster, bus, Registration.of(manifest))
            for name, cluster in fleet.clusters.items()
            if not cluster.plan.agents and (manifest := manifests.worker_cluster(cluster.plan))
        }


class ServedCluster:
    def __init__(self, fleet, cluster, bus, registration):
        process, world = bus.process, fleet.world
        self._process = process
        self._scenario = fleet.scenario
        self._cluster = cluster
        self._bus = bus
        self._registration = registration
        self._insisted = set()
        self._backlog = KeyQueue(process, self._follow_order)
        self._surveyor = Surveyor(process.wall_clock)
        self._surveyor._lock = _Lock(process)
        probed = ProbedConnection(process, cluster, fleet.scenario, registration)
        self._observer = Observer(
            cluster.name,
            lambda: probed,
            bus,
            self._backlog.add,
            self.enqueue,
            room_came_free=self._surveyor.room_came_free,
            worker_id=process.name,
            interval=PROBE_INTERVAL,
        )
        process.spawn(self._observe, fleet, delay=world.between(0, 2))

    def enqueue(self, key):
        self._insisted.add(key)
        self._backlog.add(key)

    def _observe(self, fleet):
        """A standby looks no more often than the observer probes, to save events."""
        while fleet.is_registered(self._cluster):
            self._observer._step()
            self._process.sleep(PROBE_INTERVAL)
        self._observer._unwatch()

    def _follow_order(self, key):
        name = self._cluster.name
        delivery = self._bus.delivery(name, key)
        insisted = key in self._insisted
        if delivery and (insisted or not delivery.assignment.answered_for_good):
            order = delivery.assignment.instruction
            assignment = replace(
                delivery.assignment,
                watched=None if insisted else self._observer.answer_to,
                is_free=self._observer.is_free,
                pod_ends=self._observer.pod_ends(order.owner) if isinstance(order, Order) else (),
            )
            connection = KubeConnection(self._process, self._cluster, self._scenario, delivery)
            report = follow(
                assignment,
                self._registration,
                lambda: connection,
                self._process.wall_clock,
                surveyor=self._surveyor,
            )
            self._bus.publish(name, assignment.epoch, report)
        self._insisted.discard(key)


class _Lock:
    """A real one would block every simulated thread."""

    def __init__(self, process):
        self._process = process
        self._threads = deque()

    def __enter__(self):
        self._threads.append(getcurrent())
        if len(self._threads) > 1:
            self._process.world.scheduler.switch()

    def __exit__(self, *_):
        self._threads.popleft()
        if self._threads:
            self._process.after(0, self._threads[0].switch)
