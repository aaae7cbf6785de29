"""A process that provisions every request and completes every started Job, each at once."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import NotFoundError
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.kubeconfig import find_kubeconfig
from cluster_adapters.kube.objects import format_time
from cluster_adapters.kube.resources import JOBS, PROVISIONING_REQUESTS


def conditions(*kinds):
    now = format_time(time.time())
    return [
        {"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now}
        for kind in kinds
    ]


def provisioned():
    return {"conditions": conditions("Accepted", "Provisioned")}


def complete():
    now = format_time(time.time())
    times = {"startTime": now, "completionTime": now}
    return times | {"succeeded": 2, "conditions": conditions("SuccessCriteriaMet", "Complete")}


def play(client, resource, is_due, status):
    writers = ThreadPoolExecutor(2)

    def write(key):
        try:
            client.patch(resource, *key, {"status": status()}, "status")
        except NotFoundError:
            pass
        except Exception as error:
            print(error, flush=True)

    def changed(key, was_due, due):
        if due and not was_due:
            writers.submit(write, key)

    Informer(client, resource, is_due, changed).start()


if __name__ == "__main__":
    for kubeconfig in sys.argv[1:]:
        cluster = KubeClient(find_kubeconfig(kubeconfig), timeout=60)
        play(cluster, PROVISIONING_REQUESTS, lambda request: True, provisioned)
        play(cluster, JOBS, lambda job: not job["spec"].get("suspend"), complete)
    threading.Event().wait()
