"""What the real observer and its watches need in place of threads, a clock and a client."""

import contextlib
import threading
from types import SimpleNamespace
from unittest.mock import patch

from cluster_adapters.capacity.provider_name import ProviderName
from cluster_adapters.kube.objects import labels_of
from cluster_adapters.kube.resources import NODE_POOLS, PROVISIONING_REQUESTS
from tests.simulation.model.api_server import parse_selector, selects
from tests.simulation.model.cache import LaggingCache
from tests.simulation.model.network import KubeConnection
from tests.simulation.model.world import WALL_CLOCK_AT_START
from workers.capacity import room_watch
from workers.clusters import observer, watches
from workers.clusters.connection import PROBE_TIMEOUT

PROBE_INTERVAL = 8.0
MOST_A_PROBE_COVERS = PROBE_INTERVAL + 2 * PROBE_TIMEOUT

_SERVED = {
    ProviderName.PROVISIONING_REQUESTS: [PROVISIONING_REQUESTS],
    ProviderName.PLACEHOLDERS: [NODE_POOLS],
}


@contextlib.contextmanager
def observers_in(world):
    no_threads = SimpleNamespace(
        Event=threading.Event, Thread=lambda **_: SimpleNamespace(start=lambda: None)
    )
    clock = SimpleNamespace(
        monotonic=lambda: world.now, time=lambda: WALL_CLOCK_AT_START + world.now
    )
    with (
        patch.multiple(observer, threading=no_threads, time=clock),
        patch.object(watches, "Informer", Informer),
        patch.object(room_watch, "Informer", Informer),
    ):
        yield


class ProbedConnection:
    """A probe has no faults of its own, so that it fails only while the cluster is really away."""

    def __init__(self, process, cluster, scenario, registration):
        self.process, self.peer, self.scenario = process, cluster, scenario
        self._connection = KubeConnection(process, cluster, scenario)
        self.registration = registration

    def client(self, *, probe):
        self._connection.call(0, dict)
        return self

    def call(self, method, path, timeout):
        return {}

    def get(self, resource, namespace, name):
        return self.peer.get(resource, namespace, name)

    def list(self, resource, namespace="", selector=""):
        return self.peer.list(resource, namespace, selector)

    def discover(self, api_version):
        return _SERVED.get(self.registration.provider.name, [])


class Informer(LaggingCache):
    failure = None
    synced = SimpleNamespace(is_set=lambda: True)

    def __init__(self, client, resource, parse, on_change=None, *, selector="", **_):
        wanted = parse_selector(selector)
        super().__init__(
            client.process,
            client.peer,
            client.scenario.watch_stall_rate / 4,
            resource,
            parse,
            lambda _, *change: on_change and on_change(*change),
        )
        self.resource = resource
        self._selects = lambda obj: selects(wanted, labels_of(obj))

    def start(self):
        self._watching = True
        self.list_and_watch()
