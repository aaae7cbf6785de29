"""The public Client, on a rig's manager."""

from types import SimpleNamespace

from dispatcher.api.crds import API_TYPES
from dispatcher.client.manager import Manager
from roadstead import Client
from tests.support.unit.rig import NAMESPACE
from workers.runtime.settings import Settings


def client_of(rig, namespace=None):
    rig.manager.discover = lambda _: [api_type.resource for api_type in API_TYPES]
    rig.manager.count = lambda *scope: len(rig.manager.list(*scope))
    rig.manager.token = lambda: None
    rig.manager.config = SimpleNamespace(namespace=NAMESPACE)
    return Client(namespace, manager=Manager(rig.manager, Settings()))
