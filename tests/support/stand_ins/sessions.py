"""A dispatcher's route, a real Redis and an agent's sessions, around the model's API servers."""

import contextlib
import math
import threading
import time
from types import SimpleNamespace

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from cluster_adapters.kube.kubeconfig import Kubeconfig
from cluster_adapters.kube.resources import EVENTS, JOBS, PODS
from cluster_adapters.sandbox.host.ports import LOOPBACK
from dispatcher.api.cluster import WorkerCluster
from dispatcher.bus.agent_gateway import Gateway
from dispatcher.bus.sessions import SessionBus
from dispatcher.client.addresses import KEY_PATH
from dispatcher.client.dispatcher_client import DispatcherClient
from dispatcher.client.manager import Manager
from dispatcher.client.sealing import KeyPair
from dispatcher.client.sessions import Session
from dispatcher.server.app import make_app
from dispatcher.server.auth import User
from dispatcher.server.keys import Unsealing
from dispatcher.server.sessions.access import Access
from dispatcher.server.sessions.audit import Audit
from dispatcher.server.sessions.routes import session_routes
from tests.simulation.model.api_server import merged
from tests.support.busy_fleet import serving
from tests.support.stand_ins.lone_redis import accounts
from tests.support.unit.rig import NAMESPACE, Rig
from workers.protocol.wire import cluster_key
from workers.sessions import bus
from workers.sessions.sessions import Sessions

_PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"]


class Stage:
    """The job `train` runs on `east`, and whatever is run in its pod acts like `cat`, but `yes`.

    Ctrl-D ends a command with the code 4. Port 7 echoes, and the others refuse.
    """

    def __init__(self, redis, exits):
        self.redis, self.denied, self.commands = redis, set(), []
        self.wrote_at = math.inf
        self.rig = rig = Rig().edit(WorkerCluster.resource, "east", spec={"allowExec": True})
        rig.submit().run()
        self.add_pod("train-0")
        Gateway(redis.settings()).keep_accounts(accounts("east"))
        redis.client().set(cluster_key("east", "observer"), "here")

        pod = serve(self._cat, LOOPBACK, 0, subprotocols=_PROTOCOLS, compression=None)
        threading.Thread(target=exits.enter_context(pod).serve_forever, daemon=True).start()
        east = rig.clusters["east"]
        east.config = Kubeconfig(
            "", {"server": f"http://{LOOPBACK}:{pod.socket.getsockname()[1]}"}, {}
        )
        east.connection_details = lambda: ([], None, None)
        self.worker_bus = bus.SessionBus(redis.settings("east"))
        self.worker = Sessions(lambda _: east, self.worker_bus)

        self.at_rest = threading.RLock()
        """Held by a test while it changes the model, which has no locks of its own."""
        for server in (rig.manager, east):
            for method in ("get", "list", "create"):
                setattr(server, method, self._locked(getattr(server, method)))
        rig.manager.pages = lambda *what: [{"items": rig.manager.list(*what)}]
        authorizer = SimpleNamespace(identify=self._identify, require=self._require)
        access, own = (
            Access(Manager(rig.manager, None), authorizer, "ours"),
            SessionBus(redis.settings()),
        )
        own._send_task = lambda _, cluster, session: self.worker.open(cluster, session)
        app, keys = make_app("ours", [LOOPBACK]), KeyPair()
        app.include_router(session_routes(access, Audit(rig.manager, access.find), own))
        app.add_api_route(KEY_PATH, lambda: keys.public)
        self.url = exits.enter_context(serving(Unsealing(app, keys)))

    def add_pod(self, name, **metadata):
        east = self.rig.clusters["east"]
        copy = east.get(JOBS, NAMESPACE, "train")
        owner = {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "name": "train",
            "uid": copy["metadata"]["uid"],
        }
        metadata = {"namespace": NAMESPACE, "name": name, "ownerReferences": [owner]} | metadata
        pod = merged(copy["spec"]["template"], {"metadata": metadata})
        running = {"name": pod["spec"]["containers"][0]["name"], "state": {"running": {}}}
        east.create(PODS, pod | {"status": {"phase": "Running", "containerStatuses": [running]}})

    def session(self, user="ada", **options):
        options = {"command": ["cat"], "stdin": True} | options
        return Session(
            DispatcherClient(self.url, "ours", user, bool), NAMESPACE, "train", **options
        )

    def events(self):
        return [(event["reason"], event["message"]) for event in self.rig.manager.list(EVENTS)]

    def _locked(self, method):
        def call(*arguments, **options):
            with self.at_rest:
                return method(*arguments, **options)

        return call

    def _identify(self, authorization):
        return User(authorization.partition(" ")[2][:8], "", (), ())

    def _require(self, user, right):
        if user.name in self.denied:
            raise right.denied(user.name)

    def _cat(self, socket):
        self.commands.append(socket.request.path)
        with contextlib.suppress(ConnectionClosed):
            if port := socket.request.path.partition("portforward?ports=")[2]:
                for channel in (b"\0", b"\1"):
                    socket.send(channel + int(port).to_bytes(2, "little"))
                while port == "7":
                    socket.send(socket.recv())
                socket.send(b"\1dial tcp4 127.0.0.1: connect: connection refused")
                return
            while "command=yes" in socket.request.path:
                socket.send(b"\1" + b"y" * 2**16)
                self.wrote_at = time.monotonic()
            while (message := socket.recv()) != b"\xff\0":
                if message == b"\0\4":
                    cause = b'{"reason": "ExitCode", "message": "4"}'
                    socket.send(b'\3{"status": "Failure", "details": {"causes": [%s]}}' % cause)
                    return
                socket.send(b"\1" + message[1:])
            socket.send(b'\3{"status": "Success"}')
