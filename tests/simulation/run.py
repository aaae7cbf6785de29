"""One seed, from start to verdict."""

import contextlib
import logging
import traceback
from collections import Counter
from dataclasses import dataclass

import structlog

from tests.simulation.checks import CHECKS
from tests.simulation.model.fleet import Fleet
from tests.simulation.model.observer import observers_in
from tests.simulation.model.world import World
from tests.simulation.progress import await_rest
from tests.simulation.races import burst_for, window_for
from tests.simulation.scenario import generate, generate_sharing, with_flavors, with_rivals
from tests.simulation.serving.rest import Services
from tests.simulation.serving.scenario import with_services
from tests.simulation.storm import Storm
from tests.simulation.truth import Truth

CRASH = "no crash"
_SERVING_SHARE = 0.1

_SILENT = structlog.make_filtering_bound_logger(logging.CRITICAL)


@dataclass(frozen=True)
class Verdict:
    seed: int
    job_count: int | None
    promise: str | None
    """The one that was broken."""
    message: str
    seen: Counter
    sharing: bool
    flavors: bool
    rivals: bool
    serving: bool

    def __str__(self):
        jobs = f" --jobs {self.job_count}" if self.job_count else ""
        jobs += " --sharing" if self.sharing else ""
        jobs += " --flavors" if self.flavors else ""
        jobs += " --rivals" if self.rivals else ""
        jobs += " --serving" if self.serving else ""
        return (
            f"seed {self.seed} broke '{self.promise}': {self.message}\n"
            f"replay: python -m tests.simulation --seeds {self.seed}:{self.seed + 1}{jobs} --trace"
        )


def draw(random, job_count=None, sharing=False, flavors=False, rivals=False, serving=False):
    scenario = (generate_sharing if sharing else generate)(random, job_count)
    scenario = with_rivals(scenario, random) if rivals else scenario
    scenario = with_flavors(scenario, random) if flavors else scenario
    by_chance = not (job_count or sharing or flavors or rivals) and random.random() < _SERVING_SHARE
    return with_services(scenario, random) if serving or by_chance else scenario


def simulate(
    seed, job_count=None, trace=None, sharing=False, flavors=False, rivals=False, serving=False
):
    world = World(seed, trace)
    scenario = draw(world.random, job_count, sharing, flavors, rivals, serving)
    world.log("scenario", scenario)
    world.seen[f"policy {scenario.policy}"] += 1
    world.seen[f"strategy {scenario.strategy.get('strategy', 'by default')}"] += 1
    fleet = Fleet(world, scenario)
    truth = Truth(fleet)
    for check in CHECKS:
        check(fleet, truth)
    Storm(fleet)
    with _without_logs(), observers_in(world), window_for(seed), burst_for(seed):
        try:
            fleet.start()
            await_rest(fleet, Services(fleet, truth))
            world.run()
        except Exception:
            world.fail(CRASH, traceback.format_exc())
        finally:
            world.trace = None
            world.close()
    promise, message = world.failure or (None, "")
    return Verdict(seed, job_count, promise, message, world.seen, sharing, flavors, rivals, serving)


@contextlib.contextmanager
def _without_logs():
    before = structlog.get_config()["wrapper_class"]
    structlog.configure(wrapper_class=_SILENT)
    try:
        yield
    finally:
        structlog.configure(wrapper_class=before)
