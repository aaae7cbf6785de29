"""What three jobs at most would never bring about: a favourite, a full autoscaler and a burst."""

import contextlib
from unittest.mock import patch

from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.track_record import TrackRecord
from tests.support.unit.races import narrow
from workers.capacity import recent_templates


def window_for(seed):
    """In every fifth seed an autoscaler is sent one job's requests at a time."""
    return contextlib.nullcontext() if seed % 5 else narrow(1)


def burst_for(seed):
    """In every third seed even one job is a burst, with a shared template and an unread name."""
    return contextlib.nullcontext() if seed % 3 else patch.object(recent_templates, "BURST", 1)


def give_track_records(fleet):
    """Most fleets on the default strategy have raced before."""
    random, manager = fleet.world.random, fleet.manager
    if fleet.scenario.strategy or random.random() < 0.25:
        return
    now = manager.wall_clock()
    for cluster in manager.list(WorkerCluster.resource):
        records = [
            TrackRecord(
                flavor=flavor,
                requests=50,
                median_seconds=random.choice((2, 10, 60)),
                doubt=0.1,
                out_of_stock=random.random() < 0.2,
                **dict.fromkeys(("updated_at", "timed_at", "stock_seen_at"), now),
            ).to_json()
            for flavor in fleet.scenario.flavors
        ]
        manager.set_status(WorkerCluster.resource, cluster, {"trackRecords": records})
