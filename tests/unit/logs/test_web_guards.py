import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.kubeconfig import Kubeconfig
from dispatcher.admin.manager import Manager
from dispatcher.web.client import DispatcherClient, NoEndpointError, connect, pool_for
from dispatcher.web.expiring import ExpiringCache
from dispatcher.web.hosts import is_ours
from workers.settings import Settings


@pytest.fixture
def server():
    """Says that it is installation `ours`, and records the credentials that it is sent."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"installation": "ours"}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}", seen
        running.shutdown()


def test_the_token_goes_only_to_the_installation_that_the_manager_names(server):
    url, seen = server
    with pytest.raises(NoEndpointError, match="not this manager's dispatcher"):
        DispatcherClient(url, "another", "secret")
    DispatcherClient(url, "ours", "secret").get("/anything")
    assert seen == [None, None, "Bearer secret"]


def test_a_user_without_a_token_has_no_endpoint(server):
    url, seen = server
    manager = Manager(KubeClient(Kubeconfig("test", {"server": url}, {})), Settings())
    with pytest.raises(NoEndpointError, match="this kubeconfig has none"):
        connect(manager)
    assert seen == []


@pytest.mark.parametrize(
    "url", ["http://a.invalid", "http://127.0.0.1.invalid", "http://localhost@a.invalid", "a", ""]
)
def test_plain_http_is_for_loopback_only(url):
    with pytest.raises(NoEndpointError, match="only to https or to this machine"):
        pool_for(url)


def test_only_addresses_and_our_own_names_pass_the_host_check():
    ours = [
        "localhost:80",
        "127.0.0.1",
        "[::1]:8080",
        "192.0.2.1:1",
        "Road.Example.",
        "road.example",
    ]
    others = ["", "other.example", "road.example.other", "localhost@x", "127.0.0.1.x", "[x]"]
    assert [host for host in ours + others if is_ours(host, {"road.example"})] == ours


def test_the_cache_forgets_by_age_and_by_size():
    now = [0]
    cache = ExpiringCache(size=2, seconds=10, clock=lambda: now[0])
    for key in "abc":
        cache.put(key, key)
        now[0] += 1
    assert [cache.get(key) for key in "abc"] == [None, "b", "c"]
    now[0] = 11
    assert [cache.get(key) for key in "abc"] == [None, None, "c"]
