"""A process that answers for clusters that have no API server, as their worker would.

Each is Ready, and follows its orders on the simulation's model of an API server. No autoscaler
answers there, so none ever wins.
"""

import contextlib
import sys
import time

from dispatcher.api.cluster import WorkerCluster
from tests.simulation.model.api_server import ApiServer
from tests.simulation.model.world import World
from workers.bus.worker_bus import WorkerBus
from workers.protocol.errors import BusError
from workers.protocol.messages import Health, Probe
from workers.protocol.registry import Registration
from workers.reconcile.following import follow
from workers.runtime.settings import Settings

_POLL_SECONDS = 1.0


def registration(name):
    spec = {"kubeconfigSecretRef": {"name": name}, "clusterUID": name}
    return WorkerCluster.resource.manifest({"name": name}, spec=spec)


def follow_orders(bus, name, server):
    for key in bus.order_keys(name):
        given = bus.assignment(name, key)
        revision = given and getattr(given.instruction, "revision", None)
        if given and not (given.previous and given.previous.revision == revision):
            cluster = Registration(name, name, creates_namespaces=True)
            bus.publish(name, given.epoch, follow(given, cluster, lambda: server, time.time, None))


def main(names):
    settings, world = Settings(), World(0)
    bus, servers = WorkerBus(settings), {name: ApiServer(world, name, 0) for name in names}
    probe, probed_at = Probe(health=Health.READY, covers=settings.probe_seconds), 0.0
    while True:
        time.sleep(_POLL_SECONDS)
        with contextlib.suppress(BusError):
            epoch = bus.live_epoch()
            if epoch and time.monotonic() - probed_at >= settings.probe_seconds:
                probed_at = time.monotonic()
                for name in names:
                    bus.publish(name, str(epoch), probe)
            for name in names if epoch else ():
                follow_orders(bus, name, servers[name])


if __name__ == "__main__":
    main(sys.argv[1:])
