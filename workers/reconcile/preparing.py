"""Before the commit: asks for room, and creates the copy stopped."""

import contextlib
from functools import partial

from cluster_adapters.capacity.provisioning import Answer, Progress
from cluster_adapters.kube.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    RejectedError,
)
from cluster_adapters.kube.objects import Obj, key_of
from cluster_adapters.kube.resources import JOBS
from workers.protocol.messages import ObservedState, Report, Verb
from workers.protocol.obstacles import (
    ObstacleError,
    check_job_can_land,
    check_namespace,
    check_runtime,
    unclaimed_or_own,
)
from workers.reconcile.base import OrderReconciler
from workers.reconcile.copies import create_stopped, dry_run, require_stopped

_STILL_WAITING = (ObservedState.REQUESTED, ObservedState.ACCEPTED)
_OBSERVED = {
    Progress.FAILED: ObservedState.REQUEST_FAILED,
    Progress.OUT_OF_STOCK: ObservedState.OUT_OF_STOCK,
    Progress.UNANSWERED: ObservedState.REQUESTED,
    Progress.ACCEPTED: ObservedState.ACCEPTED,
    Progress.PROVISIONED: ObservedState.PROVISIONED,
}


class Preparing(OrderReconciler):
    _has_tried_creating = False

    def _step(self) -> Report:
        return self._provision() if self._order.verb is Verb.PROVISION else self._prepare()

    def _provision(self) -> Report:
        watched, previous = self._assignment.watched, self._previous
        # Here a watch's word will do: it only brings the order to prepare, which reads them.
        waiting = previous and previous.finding in _STILL_WAITING
        seen = self._capacity.seen_provisioned(watched) if watched and waiting else None
        return self._answered(seen or self._ensure_requests())

    def _prepare(self) -> Report:
        answer = self._ensure_requests()
        if answer.progress is not Progress.PROVISIONED:
            return self._answered(answer)
        if self._order.manifest:
            check_runtime(self._kind, self._order.manifest, self._cluster)
        copy = self._ensure_copy()
        for part in self._kind.parts(copy):
            require_stopped(self._kind, part)
        progress = self._order.progress
        if progress and (status := self._kind.status_to_resume(copy, progress)):
            copy = self._patch(copy, {"status": status}, "uid", "resourceVersion")
        return self._found(
            ObservedState.PREPARED, reason=answer.reason, copy_state=self._kind.read(copy)
        )

    def _ensure_copy(self) -> Obj:
        provisioned = self._previous and self._previous.finding is ObservedState.PROVISIONED
        if provisioned and not (self._order.parts or self._has_tried_creating):
            self._has_tried_creating = True
            # If it is there after all, a ResourceQuota that it fills answers before the conflict.
            with contextlib.suppress(ConflictError, RejectedError):
                return self._create_copy([])
        copy = unclaimed_or_own(self._find_copy(), self._owner)
        if copy is None or self._kind.read(copy).lost:
            return self._create_copy(self._kind.parts(copy) if copy else [])
        return copy

    def _create_copy(self, present: list[Obj]) -> Obj:
        assert self._order.manifest is not None
        names = set(map(key_of, present))
        missing = [p for p in self._kind.parts(self._order.manifest) if key_of(p) not in names]
        made = [create_stopped(self._cluster, self._kind, part) for part in missing]
        return self._kind.assemble([*present, *made])

    def _ensure_requests(self) -> Answer:
        try:
            return self._capacity.ensure(self._check_job_can_land)
        except (ObstacleError, NotFoundError, ForbiddenError):
            # Only now, since a namespace that is missing makes something else fail too.
            check_namespace(self._owner.namespace, self._cluster)
            raise

    def _check_job_can_land(self) -> None:
        if not self._order.templates:
            check_namespace(self._owner.namespace, self._cluster)
        job, now = (self._owner.namespace, self._order.job_name), self._assignment.now
        is_free = self._kind.resource is JOBS and self._assignment.is_free(job, now)
        check_job_can_land(self._order, self._kind, self._cluster, name_is_free=is_free)
        self._companions.check()
        if self._order.manifest and self._order.verb is Verb.PROVISION:
            for part in self._kind.parts(self._order.manifest):
                trial = partial(dry_run, self._cluster, self._kind, part)
                self._passes.answer(part, self._owner, self._cluster, trial)

    def _answered(self, answer: Answer) -> Report:
        return self._found(_OBSERVED[answer.progress], answer.message, reason=answer.reason)
