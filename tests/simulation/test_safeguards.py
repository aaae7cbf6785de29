"""The simulation notices each safeguard being taken out."""

import pytest

from tests.simulation import removals
from tests.simulation.run import simulate
from tests.simulation.search import incident, only, verdicts_where
from tests.simulation.serving import removals as of_services

pytestmark = pytest.mark.slow


def soft_spot(*writes):
    return lambda scenario: scenario.soft_spot in writes


def has_an_agent(scenario):
    return any(plan.agents for plan in scenario.clusters)


def has_pods_in_turn(scenario):
    return any(plan.completions > plan.parallelism and plan.seconds < 15 for plan in scenario.jobs)


def needs_a_further_flavor_back(scenario):
    """The first job has had time to take it, and the second can use no other."""
    first, second, *_ = scenario.jobs
    return (
        len(scenario.flavors) == 2
        and all(plan.provider != "FreeRoom" for plan in scenario.clusters)
        and not first.preferred_flavor
        and second.only_flavor
        and second.submit_at > first.submit_at + 10
        and first.parallelism + second.parallelism > scenario.quota
    )


def delays_reports(scenario):
    return scenario.message_fault_rate > 0.1


def is_stateless(scenario):
    return all(plan.stateless for plan in scenario.services)


def is_stateful(scenario):
    return not any(plan.stateless for plan in scenario.services)


def case(remove, promises, *conditions, **options):
    return pytest.param(remove, promises, conditions, options, id=remove.__name__)


REQUESTS, FREE_ROOM = only("ProvisioningRequests"), only("FreeRoom")
PLACEHOLDERS = only("Placeholders")
ROOM, FIRST, QUOTA = {"room is kept"}, {"provision first"}, {"quota holds"}
SERVES, RESTARTS = {"services keep serving"}, {"no needless restart"}
CASES = [
    case(
        removals.compare_and_swap_of_the_commit,
        {"one winner", "nothing lost"},
        soft_spot("replace Workload Admitted"),
    ),
    case(
        removals.handing_on_of_progress,
        {"finished stays finished", *FIRST},
        has_pods_in_turn,
        incident("hold", "drain"),
    ),
    case(
        removals.epoch_check,
        {"request names", "nothing left"},
        REQUESTS,
        incident("redis rollback"),
    ),
    case(removals.uid_check_on_start, {"one winner"}, incident("copy restored from backup")),
    case(removals.stale_report_check, {"no needless eviction", "one winner"}, delays_reports),
    case(removals.waiting_for_pods_to_stop, {"one winner", *QUOTA}, incident("hold", "drain")),
    case(removals.waiting_for_the_history, {"nothing forgotten"}, incident("database outage")),
    case(
        removals.backfill_reservations,
        {"backfill delays nobody"},
        lambda scenario: scenario.queueing_strategy == "Backfill" and len(scenario.jobs) == 3,
    ),
    case(removals.waiting_for_victims, QUOTA, REQUESTS, sharing=True),
    case(removals.provisioning_of_growth, FIRST, REQUESTS, sharing=True),
    case(removals.revoking_of_further_flavors, QUOTA, needs_a_further_flavor_back, flavors=True),
    case(
        removals.waiting_for_a_flavor_to_be_given_up,
        QUOTA,
        needs_a_further_flavor_back,
        lambda scenario: scenario.latency < 0.01,
        flavors=True,
    ),
    case(removals.counting_of_free_room, FIRST, FREE_ROOM, flavors=True),
    case(removals.counting_after_booking, ROOM, FREE_ROOM, rivals=True),
    case(removals.waiting_for_every_placeholder, FIRST, PLACEHOLDERS),
    case(removals.deleting_placeholders_before_the_start, ROOM, PLACEHOLDERS),
    case(removals.anti_affinity_of_holds, ROOM, PLACEHOLDERS, rivals=True),
    case(
        removals.collection_of_placeholders, {"nothing left"}, PLACEHOLDERS, soft_spot("create Pod")
    ),
    case(removals.collection_of_shared_templates, {"nothing left"}, REQUESTS),
    case(
        removals.restoring_of_agents_users,
        {"no needless eviction", "progress"},
        has_an_agent,
        incident("redis restart"),
    ),
    *(
        case(remove, promises, *conditions, serving=True)
        for remove, promises, *conditions in (
            (of_services.counting_of_the_surge, QUOTA, is_stateless, incident("rollout")),
            (of_services.counting_of_terminating_pods, QUOTA, is_stateless, incident("rollout")),
            (removals.provisioning_of_growth, FIRST, REQUESTS, incident("scale")),
            (of_services.leaving_the_template_alone, RESTARTS, incident("scale")),
            (of_services.bearing_with_unready_replicas, SERVES, incident("unready replica")),
            (of_services.serving_through_a_drain, SERVES, is_stateless, incident("maintenance")),
            (of_services.waiting_for_the_successor, SERVES, is_stateless, incident("maintenance")),
            (
                of_services.failing_over_without_a_fence,
                {"services fail over"},
                incident("unfenced loss"),
            ),
            (
                of_services.waiting_for_the_fence,
                {"one winner", *SERVES},
                is_stateful,
                incident("unfenced loss"),
            ),
            (of_services.leaving_a_ready_service_alone, {"no writes at rest"}, lambda s: s.lingers),
            (
                of_services.returning_the_surge,
                {"services settle"},
                is_stateless,
                incident("rollout"),
            ),
        )
    ),
]


@pytest.mark.parametrize(("remove", "promises", "conditions", "options"), CASES)
def test_its_removal_breaks_a_promise(remove, promises, conditions, options):
    with pytest.MonkeyPatch.context() as patch:
        remove(patch)
        verdicts = verdicts_where(conditions, **options)
        caught = next((verdict for verdict in verdicts if verdict.promise in promises), None)

    assert caught, "no seed noticed"
    assert not simulate(caught.seed, **options).promise, "it fails with the safeguard in place too"
