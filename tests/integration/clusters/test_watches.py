"""The watch cache against a real API server, behind a network that misbehaves."""

import contextlib

import pytest

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.kubeconfig import find_kubeconfig
from cluster_adapters.kube.resources import CONFIG_MAPS, JOBS, PROVISIONING_REQUESTS
from cluster_adapters.names import INSTALLATION_LABEL
from cluster_adapters.sandbox.proxy import FaultProxy
from dispatcher.local import samples
from tests.support.integration.team import EAST, until
from workers.capacity.recent_templates import BURST, GOOD_FOR
from workers.clusters import watches
from workers.clusters.observer import watch_health


class Watched:
    def __init__(self, team, cleanup):
        self._team, self._cluster = team, team.workers[EAST]
        self.proxy = cleanup.enter_context(FaultProxy(self._cluster.port))
        config = find_kubeconfig(self._cluster.kubeconfig_for("admin", self.proxy.port))
        self.client = KubeClient(config, timeout=1)
        self.informer = Informer(
            self.client,
            CONFIG_MAPS,
            lambda obj: obj["data"]["v"],
            namespace=team.namespace,
            watch_seconds=2,
        )
        cleanup.callback(self.informer.start().stop)

    def add(self, name, data=None):
        metadata = {"namespace": self._team.namespace, "name": name}
        return self._cluster.client.create(
            CONFIG_MAPS, {"metadata": metadata, "data": data or {"v": name}}
        )

    def wait_for(self, *values):
        until(lambda: sorted(self.informer.values()) == list(values), f"the cache to hold {values}")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


def test_a_watch_that_dies_silently_is_noticed_and_what_it_missed_is_listed(team, cleanup):
    watched = Watched(team, cleanup)
    gone = watched.add("gone")
    watched.add("unreadable", {"other": "key"})
    watched.wait_for("gone")
    watched.proxy.stall()
    watched.add("new")
    team.workers[EAST].client.delete(CONFIG_MAPS, gone)

    assert "timed out" in str(until(lambda: watched.informer.failure, "the silence to be noticed"))
    watched.proxy.heal()
    watched.wait_for("new")
    until(lambda: watched.informer.failure is None, "the failure to clear")


def test_a_version_that_is_too_old_means_a_list_and_no_failure(team, cleanup):
    class FarBehind(KubeClient):
        lists = 0

        def pages(self, *scope):
            self.lists += 1
            return super().pages(*scope)

        def watch(self, resource, namespace, selector, version, seconds):
            return super().watch(
                resource, namespace, selector, "1" if self.lists == 1 else version, seconds
            )

    # This kind came after the cluster's first revision, so the server answers that one with 410.
    client = FarBehind(team.workers[EAST].client.config)
    informer = Informer(client, PROVISIONING_REQUESTS, dict, namespace=team.namespace)
    cleanup.callback(informer.start().stop)
    until(lambda: client.lists > 1, "a second list")
    assert informer.failure is None
    team.queue(by_hand=True)
    team.submit()
    until(informer.values, "the watch to go on")


def test_a_cluster_whose_watches_never_open_is_not_healthy_though_its_probes_pass(team, cleanup):
    proxy = cleanup.enter_context(FaultProxy(team.workers[EAST].port))
    proxy.stall()
    stalled = KubeClient(
        find_kubeconfig(team.workers[EAST].kubeconfig_for("admin", proxy.port)), timeout=0.5
    )
    client = KubeClient(team.workers[EAST].client.config)
    client.watch = stalled.watch
    observed = watches.Watches(client, "nobody", lambda key: None)
    cleanup.callback(observed.stop)

    resource, error = until(observed.failure, "opening a watch to time out")
    assert watch_health(resource, error)[0] == "WatchStalled"


def test_only_in_a_burst_do_watches_vouch_for_a_name_and_only_if_no_job_has_it(team, cleanup):
    client, owner = team.workers[EAST].client, team.manager.installation
    team.queue(by_hand=True)
    team.run_on(EAST, "ours")
    for name, labels in (("strangers", {}), ("theirs", {INSTALLATION_LABEL: "another"})):
        job = samples.gpu_job(name, team.namespace, "none")
        job["metadata"]["labels"], job["spec"]["suspend"] = labels, True
        cleanup.callback(client.delete, JOBS, client.create(JOBS, job))
    observed = watches.Watches(client, owner, lambda key: None)
    cleanup.callback(observed.stop)

    def is_free(name, now=0):
        return observed.job_names.is_free((team.namespace, name), now)

    assert not any(is_free("new") for _ in range(BURST - 1))
    until(lambda: is_free("new"), "the watches to be current")
    assert not any(map(is_free, ("ours", "strangers", "theirs")))
    assert not is_free("new", now=GOOD_FOR)
