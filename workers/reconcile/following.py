"""The one path from an order to its report, which production and the simulation share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.api import KubeApi
from workers.capacity.surveys import Surveyor
from workers.protocol.assignment import Assignment
from workers.protocol.messages import ObservedState, Order, Report, Verb
from workers.protocol.obstacles import ObstacleError
from workers.protocol.registry import Registration
from workers.protocol.spans import DONE, step_for
from workers.reconcile.alternatives import with_alternatives
from workers.reconcile.companions import SecretSource
from workers.reconcile.namespaces import with_namespace
from workers.reconcile.order_validation import validate
from workers.reconcile.reconciler import reconcile_order

_SETBACKS = {ObservedState.ERROR: "failed", ObservedState.BLOCKED: "blocked"}


def follow(
    assignment: Assignment,
    cluster: Registration,
    connect: Callable[[], KubeApi],
    clock: Callable[[], float],
    secrets: SecretSource | None = None,
    surveyor: Surveyor | None = None,
) -> Report:
    """Carries out the order, and goes on to prepare the copy if the order allows that."""
    once = partial(_follow_once, cluster, connect, clock, secrets, surveyor)
    order, answer = assignment.instruction, assignment.answer
    if not (isinstance(order, Order) and order.may_prepare and order.manifest):
        return once(assignment)
    if answer and answer.step_before:
        # The order is repeated. Its copy is looked at again, and neither step is a new one.
        again = once(replace(assignment, instruction=_as_prepare(order)))
        if again.finding is ObservedState.PREPARED:
            return again.model_copy(update={"step_before": answer.step_before})
    # Preparing reads the requests again, so an earlier report that they are provisioned will do.
    known = answer if answer and answer.finding is ObservedState.PROVISIONED else None
    report = known or once(assignment)
    if report.finding is not ObservedState.PROVISIONED:
        return report
    prepared = once(replace(assignment, instruction=_as_prepare(order), previous=report))
    if prepared.finding is not ObservedState.PREPARED:
        # The order Prepare follows, and the dispatcher knows what to make of its setbacks.
        return once(assignment) if known else report
    return prepared.model_copy(update={"step_before": report.step})


def _as_prepare(order: Order) -> Order:
    return order.model_copy(update={"verb": Verb.PREPARE})


def _follow_once(
    cluster: Registration,
    connect: Callable[[], KubeApi],
    clock: Callable[[], float],
    secrets: SecretSource | None,
    surveyor: Surveyor | None,
    assignment: Assignment,
) -> Report:
    """Validates the order, carries it out, and adds the step of the trace that this was."""
    order, began = assignment.instruction, clock()
    assignment = replace(assignment, now=began)
    try:
        if order.cluster_uid != cluster.cluster_uid:
            raise ExplainedError("the order is for another cluster of this name")
        if isinstance(order, Order):
            validate(order, cluster)
        api = connect()
        reconcile = partial(reconcile_order, cluster=api, secrets=secrets, surveyor=surveyor)
        if isinstance(order, Order):
            carry_out = partial(with_alternatives, assignment, order, api, reconcile)
            creates = cluster.creates_namespaces
            report = with_namespace(order, api, carry_out) if creates else carry_out()
        else:
            report = reconcile(assignment)
    except ObstacleError as obstacle:
        report = assignment.report(ObservedState.BLOCKED, str(obstacle), reason=obstacle.reason)
    except ExplainedError as error:
        report = assignment.report(ObservedState.ERROR, str(error))
    if not isinstance(order, Order):
        return report
    step = step_for(order, cluster.name)
    last = assignment.previous.step if assignment.previous else None
    setback = _SETBACKS.get(report.finding)
    same_task = step and last and (last.act, last.serial) == (step.act, step.serial)
    # Checking a finished order again, or failing again, is not a new step.
    if step is None or (same_task and last and (last.outcome == DONE or setback)):
        return report.model_copy(update={"step": last})
    ending = (setback, report.reason) if setback else (DONE, "")
    return report.model_copy(update={"step": replace(step, start=began).ended(clock(), *ending)})
