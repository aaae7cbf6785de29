"""A rig that lists its calls, and whose workers remember what real ones do."""

from dataclasses import replace
from functools import partial

from cluster_adapters.capacity.provisioning import read_answer
from cluster_adapters.kube.resources import PROVISIONING_REQUESTS
from tests.support.unit.rig import Rig
from workers.capacity.surveys import Surveyor
from workers.protocol.assignment import Assignment
from workers.protocol.registry import Registration
from workers.reconcile.following import follow

_VERBS = ("get", "list", "create", "replace", "patch", "delete")
_JOBS_OWN = ("Job", "Workload", "Pod", "PodTemplate", "ProvisioningRequest", "ResourceQuota")


class Counted(Rig):
    """Its workers act as real ones do: on an order that is sent, and on another's change."""

    def __init__(self, clusters=("east",), *, old_worker=False, **dispatch):
        self.calls, self.verbs, self._counting = [], [], False
        self._old_worker, self._sent, self._seen = old_worker, set(), {}
        self.is_free = lambda job, now: False
        super().__init__(clusters, **dispatch)
        self._surveyors = {name: Surveyor(self.manager.wall_clock) for name in clusters}
        for server in (self.manager, *self.clusters.values()):
            for verb in _VERBS:
                setattr(server, verb, partial(self._call, server.name, verb, getattr(server, verb)))

    def send(self, epoch, cluster, instruction, *, repeat):
        if self._old_worker:
            instruction = instruction.model_copy(update={"may_prepare": False})
        super().send(epoch, cluster, instruction, repeat=repeat)
        self._sent.add((cluster, instruction.key))
        self.verbs += [] if repeat else [instruction.verb]

    def dry_runs(self):
        return [call for call in self.calls if "dry run" in call]

    def _call(self, server, verb, real, resource, *arguments, **options):
        if self._counting and resource.kind in _JOBS_OWN:
            last = (arguments[-1] if arguments else None) or ""
            verb = "dry run" if verb == "create" and "dryRun" in last else verb
            self.calls.append(f"{server}: {verb} {resource.kind}{' status' * (last == 'status')}")
        return real(resource, *arguments, **options)

    def _turn(self):
        self._counting = True
        super()._turn()
        self._counting = False

    def _follow(self, cluster, key, order):
        server, lane = self.clusters[cluster], (cluster, key)
        previous = self.reports.get(lane)
        assignment = Assignment(order, previous, previous.sequence + 1 if previous else 0, "")
        if lane not in self._sent:
            if self._seen.get(lane) == server.version or assignment.answered_for_good:
                return
            requests = server.stored(PROVISIONING_REQUESTS)
            assignment = replace(assignment, watched=lambda key, uid: read_answer(requests[key]))
        self.reports[lane] = follow(
            replace(assignment, is_free=self.is_free),
            Registration(cluster, order.cluster_uid),
            lambda: server,
            self.manager.wall_clock,
            surveyor=self._surveyors[cluster],
        )
        self._sent.discard(lane)
        self._seen[lane] = server.version
        self.controllers.received(cluster, self.reports[lane])


def provision(rig, cluster="east"):
    """Without the time that `answer` lets pass, in which minor changes would be written."""
    server = rig.clusters[cluster]
    for request in server.list(PROVISIONING_REQUESTS):
        provisioned = {"type": "Provisioned", "status": "True", "reason": "So", "message": ""}
        server.set_status(PROVISIONING_REQUESTS, request, {"conditions": [provisioned]})
    return rig.wait(0)
