from functools import partial


class Check:
    promise = ""

    def __init__(self, fleet, truth):
        self.fleet = fleet
        self.world = fleet.world
        self.scenario = fleet.scenario
        self.truth = truth
        self.begin()

    def watch_clusters(self, resource, on_change):
        for cluster in self.fleet.clusters.values():
            cluster.watch(resource, partial(on_change, cluster))

    def fail(self, message):
        self.world.fail(self.promise, message)
