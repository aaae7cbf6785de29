"""Sets off a scenario's incidents, many of them at the moments when they hurt most."""

from dispatcher.api.workload import Workload
from tests.simulation.incidents import INCIDENTS


class Storm:
    def __init__(self, fleet):
        self._fleet = fleet
        self._world = world = fleet.world
        self._waiting = [plan for plan in fleet.scenario.incidents if plan.cue]
        for plan in fleet.scenario.incidents:
            if plan.cue is None:
                world.after(plan.delay, self._strike, plan, None, None)
        fleet.manager.watch(Workload.resource, self._workload_changed)
        world.after(fleet.scenario.storm_seconds, self._end)

    def _workload_changed(self, old, new):
        if not (self._waiting and old and new):
            return
        before, job = _cues(old), new["spec"]["jobRef"]["name"]
        for cue, cluster in _cues(new).items():
            for plan in [plan for plan in self._waiting if plan.cue == cue and cue not in before]:
                # Not all at the first chance, so that later attempts get their share.
                if self._world.random.random() < 0.7:
                    self._waiting.remove(plan)
                    self._world.after(plan.delay, self._strike, plan, job, cluster)

    def _strike(self, plan, job, cluster):
        world, fleet = self._world, self._fleet
        if not world.stormy:
            return
        job = job or world.random.choice(fleet.scenario.jobs).name
        cluster = cluster or world.random.choice(fleet.scenario.clusters)
        world.log("storm", f"{plan.name} ({job}, {cluster})")
        if INCIDENTS[plan.name][1](fleet, job, fleet.clusters[cluster]) is not False:
            world.seen[plan.name] += 1

    def _end(self):
        self._world.stormy = False
        self._world.log("storm", "no new faults from here on")


def _cues(workload):
    status = workload.get("status", {})
    orders = {lane.get("order"): lane["name"] for lane in status.get("clusters", [])}
    return orders | {status.get("phase"): status.get("clusterName")}
