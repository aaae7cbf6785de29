"""Reconciles one Workload. `WorkloadController._advance` has the five steps.

It gathers the inputs, admits the Workload (the only step that takes quota), lets the core decide,
records the new status, and only then sends orders. The write in `_record` is a compare-and-swap,
and it is what makes a race's winner final.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Protocol

from cluster_adapters import names
from cluster_adapters.kinds.base import JobKind
from cluster_adapters.kinds.registry import kind_for
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import ForbiddenError, RejectedError
from cluster_adapters.kube.objects import Key, Obj, is_deleting
from dispatcher.api.base import Cause
from dispatcher.api.workload import Admission, Phase, Workload, WorkloadStatus
from dispatcher.bus.outbox import Outbox
from dispatcher.cache.caches import Caches
from dispatcher.cache.workload_cache import CachedWorkload
from dispatcher.controllers.groups import Groups, depends_on_others
from dispatcher.controllers.jobs import Announce, Jobs
from dispatcher.controllers.learner import Learner
from dispatcher.controllers.pacer import Pacer
from dispatcher.controllers.pod_security import RETRY_SECONDS, PodSecurity
from dispatcher.controllers.starts.writes import EstimateWrites
from dispatcher.core.clusters import fault_injection
from dispatcher.core.explain.events import Event
from dispatcher.core.explain.positions import ADMISSIBLE_REASONS
from dispatcher.core.history.trace import new_lines
from dispatcher.core.jobs import intake, override_checks, pod_security, recharging, validation
from dispatcher.core.jobs.groups import INCOMPLETE
from dispatcher.core.scheduler.updates import UPDATE_REFUSED
from dispatcher.core.state.decision_input import DecisionInput
from dispatcher.core.state.phases import STARTED, waits_in_queue
from dispatcher.core.workload import orders
from dispatcher.core.workload.lifecycle import decide
from dispatcher.core.workload.mirror import UnusableStatusError, reflect, with_bare_result
from workers.protocol.messages import Order

StatusListener = Callable[[Workload, WorkloadStatus], None]
"""Called with the old Workload and its newly recorded status. It must not block."""

_SOON = 1.0
_POLLED = (pod_security.REFUSED, pod_security.NO_VERDICT, INCOMPLETE.reason, UPDATE_REFUSED)


class QuotaSource(Protocol):
    """Where Workloads get their quota. `Admissions` is the one for Roadstead's own queues."""

    @property
    def open(self) -> bool:
        """False while a new leader does not yet know every pending job."""

    def reconciling(self, key: Key) -> AbstractContextManager[None]:
        """Surrounds each reconcile, also one that fails or finds no Workload."""

    def admit(self, workload: Workload, inputs: DecisionInput) -> DecisionInput:
        """Requests quota or confirms what is held, and adds the answer to the inputs."""

    def release(self, uid: str) -> None:
        """Frees the Workload's quota, and withdraws its request."""


class History(Protocol):
    """Where Workloads are kept after they have gone. No method may block."""

    def note(self, workload: Workload, job: Obj | None) -> None: ...

    def has_final(self, workload: Workload, last: WorkloadStatus, job: Obj | None) -> bool:
        """Whether it is stored with this last status, so that it may be closed."""

    def note_gone(self, workload: Workload) -> None: ...


class WriteDebouncer:
    """Delays a minor change for a while, so that it can share an API write with a later one."""

    def __init__(self) -> None:
        self._since: dict[Key, float] = {}

    def due_at(self, key: Key, max_write_delay: float, now: float) -> float:
        due = self._since.setdefault(key, now) + max_write_delay
        if not now < due < math.inf:
            self.forget(key)
        return due

    def forget(self, key: Key) -> None:
        self._since.pop(key, None)


class WorkloadController:
    def __init__(
        self,
        manager: KubeApi,
        caches: Caches,
        quota: QuotaSource,
        groups: Groups,
        outbox: Outbox,
        learner: Learner,
        pacer: Pacer,
        estimates: EstimateWrites,
        installation: str,
        clock: Callable[[], float],
        listeners: Sequence[StatusListener],
        announce: Announce,
        history: History | None,
    ) -> None:
        self._history = history
        self._announce = announce
        self._listeners = listeners
        self._manager = manager
        self._caches = caches
        self._quota = quota
        self._groups = groups
        self._outbox = outbox
        self._learner = learner
        self._pacer = pacer
        self._estimates = estimates
        self._installation = installation
        self._clock = clock
        self._jobs = Jobs(manager, caches, announce)
        self._pod_security = PodSecurity(manager, caches, clock)
        self._uids: dict[Key, str] = {}
        self._unwritten_status = WriteDebouncer()
        self._unwritten_mirror = WriteDebouncer()

    def inherit(self, recorded: Sequence[CachedWorkload]) -> None:
        """Notes the open Workloads, so that one deleted before a reconcile frees its quota."""
        self._uids.update({each.key: each.uid for each in recorded if not each.like.closed})
        self._pacer.inherit(each.like for each in recorded if not each.packed)

    def reconcile(self, key: Key) -> float:
        if (served := self._caches.served) is not None and key not in served:
            # The caches may lack its job or its Workload.
            return self._clock() + _SOON
        with self._quota.reconciling(key):
            return self._reconcile(key)

    def _reconcile(self, key: Key) -> float:
        workload, found = self._caches.workloads.get(*key), self._caches.jobs.job_of(key)
        if workload and found and found[0].resource.kind != workload.spec.job_ref.kind:
            # A pod group can give itself another job's id.
            found = None
        job = found[1] if found and not is_deleting(found[1]) else None
        open_uid = workload.uid if workload and not workload.closed else None
        if self._uids.get(key, open_uid) != open_uid and not self._forget(key):
            return self._clock() + _SOON
        if workload is None and found:
            workload = self._jobs.create_workload(key, *found)
        if workload is None or workload.closed:
            self._groups.stand_aside(key)
        if workload is None:
            return math.inf
        if self._history:
            self._history.note(workload, found[1] if found else None)
        if not workload.closed:
            self._uids[key] = workload.uid
        kind = kind_for(workload.spec.job_ref.api_version, workload.spec.job_ref.kind)
        if kind is None:
            self._leave_alone(workload)
            return math.inf
        if job is None and not workload.deleting:
            self._jobs.delete_workload_if_job_is_gone(workload, kind)
            return math.inf
        if workload.closed:
            return math.inf
        job = job and self._caches.with_runtime(kind, job, workload)
        if job and not workload.deleting and not workload.status.result:
            if kind.read(job).outcome and not validation.invalidity(kind, job):
                self._jobs.delete_workload_of_finished_job(workload)
                return math.inf
            try:
                workload = self._jobs.refresh_workload(workload, kind, job)
            except ForbiddenError:
                raise
            except RejectedError as error:
                # Otherwise such an edit would put the job beyond preemption.
                return self._advance(workload, kind, job, validation.unrecordable(str(error)))
        return self._advance(workload, kind, job)

    def _leave_alone(self, workload: Workload) -> None:
        """Reports an unknown kind and changes nothing else, since the job cannot be read."""
        status, cause = workload.status, validation.unknown_kind(workload.spec.job_ref)
        if status.admission is None:
            self._quota.release(workload.uid)
            self._groups.stand_aside(workload.key)
        self._pacer.forget(workload.key)
        if workload.closed or status.result or status.reason == cause.reason:
            return
        self._record(workload, status.model_copy(update=dict(cause)))
        # The change of reason is an Event already in these two.
        if status.phase not in (Phase.PENDING, Phase.HELD):
            self._announce(workload, Event(cause.reason, cause.message))

    def _advance(
        self, workload: Workload, kind: JobKind, job: Obj | None, invalidity: Cause | None = None
    ) -> float:
        if workload.status.phase in STARTED and (admission := self._recharged(workload)):
            # As when a quota is lowered: the job goes on, and the queue admits that much less.
            status = workload.status.model_copy(update={"admission": admission})
            workload = self._record(workload, status)
        inputs = self._gather(workload, kind, job, invalidity)
        inputs = self._admit(workload, kind, job, inputs)
        inputs = override_checks.with_problems(inputs, workload, kind, job)
        inputs = fault_injection.as_staged(workload, inputs)
        inputs = self._pacer.with_turns(workload, inputs)
        decision = decide(workload, inputs)
        if not self._pacer.take_turns(workload, decision.status, inputs):
            return inputs.now
        if (
            decision.close
            and decision.max_write_delay > 0
            and (not self._history or self._history.has_final(workload, decision.status, job))
        ):
            return self._close(workload, decision.status)
        write_at = self._unwritten_status.due_at(workload.key, decision.max_write_delay, inputs.now)
        undecided = not (self._quota.open or workload.status.admission or workload.status.result)
        if write_at <= inputs.now and decision.max_write_delay > 0 and undecided:
            # Whether it must wait is unknown until every job has been reconciled once.
            write_at = inputs.now + _SOON
        if write_at <= inputs.now:
            status = self._estimates.with_estimate(workload, decision.status)
            before, workload = workload, self._record(workload, status)
            self._learner.learn(before, workload.status, inputs)
            self._pacer.recorded(before.status, workload.status)
        elif write_at == math.inf and self._estimates.is_due(workload):
            status = self._estimates.with_estimate(workload, workload.status)
            workload = self._record(workload, status)
        if decision.deactivate:
            workload = self._jobs.patch_workload(workload, {}, {"active": False})
        # Neither the bus nor the job may hold the other up.
        try:
            repeat_at = self._send_orders(workload, kind, job, inputs, decision.status)
        finally:
            mirror_at = self._mirror(workload, kind, job, inputs)
        staged_at = fault_injection.next_check_at(workload, inputs)
        # No event tells when the manager's admission has changed its mind, or a client has died.
        retry_at = inputs.now + RETRY_SECONDS if decision.status.reason in _POLLED else math.inf
        return min(decision.wake_at, write_at, repeat_at, mirror_at, staged_at, retry_at)

    def _gather(
        self, workload: Workload, kind: JobKind, job: Obj | None, invalidity: Cause | None
    ) -> DecisionInput:
        now, refused = self._clock(), None
        if job and workload.spec.serving and workload.status.phase in STARTED:
            refused = invalidity or self._reason_not_to_update(workload, kind, job)
            invalidity = None
        invalidity = invalidity or (validation.invalidity(kind, job) if job else None)
        return DecisionInput(
            now=now,
            clusters=self._caches.views,
            received=self._outbox.received(workload.uid),
            listening_since=self._outbox.listening_since(now),
            invalidity=invalidity,
            edit_refused=refused,
            job_shows_result=job is None or bool(invalidity or kind.read(job).outcome),
            track_records=self._learner.records,
            idle_nodes=self._learner.idle_nodes,
            flavors=self._caches.config.flavors,
        )

    def _admit(
        self, workload: Workload, kind: JobKind, job: Obj | None, inputs: DecisionInput
    ) -> DecisionInput:
        """Requests, keeps or releases the Workload's quota, and adds the outcome to the inputs."""
        if workload.status.admission:
            inputs = self._quota.admit(workload, inputs)
            if not self._groups.within_limit(workload):
                return replace(inputs, over_quota=True)
            if job and workload.status.phase is Phase.RACING and not inputs.queue_stopped:
                return replace(inputs, queue_stopped=self._reason_to_end_race(workload, kind, job))
            return inputs
        waits = job and not inputs.invalidity and waits_in_queue(workload, inputs.now)
        verdict = self._reason_not_to_queue(workload, kind, job) if job and waits else None
        if not job or not waits or verdict:
            self._groups.stand_aside(workload.key)
        elif (
            self._caches.served is not None
            and depends_on_others(job)
            and not workload.status.attempt
        ):
            # Those others may be in the backlog that has yet to be read.
            pass
        elif (verdict := self._groups.obstacle(workload, job)) is None:
            return self._quota.admit(workload, inputs)
        self._quota.release(workload.uid)
        return replace(inputs, verdict=verdict)

    def _reason_not_to_queue(self, workload: Workload, kind: JobKind, job: Obj) -> Cause | None:
        spec, status = workload.spec, workload.status
        # For a job that has queued before, an unknown name is that of a removed cluster.
        is_new = not status.attempt and (
            not status.reason or status.reason not in ADMISSIBLE_REASONS
        )
        return (
            intake.refusal(kind, job, self._caches.defaults(workload.key[0], spec.queue_name))
            or validation.unknown_cluster(spec.clusters if is_new else None, self._caches.views)
            or self._pod_security.objection(kind, job)
            or validation.gated(kind, job)
        )

    def _reason_not_to_update(self, workload: Workload, kind: JobKind, job: Obj) -> Cause | None:
        """An edit of a running service has to pass what a new one would."""
        assert workload.status.admission is not None
        if workload.status.admission.job_digest == workload.spec.job_digest:
            return validation.invalid(kind, job)
        return self._reason_not_to_queue(workload, kind, job)

    def _reason_to_end_race(self, workload: Workload, kind: JobKind, job: Obj) -> Cause | None:
        """Why a race must end early. No pod exists yet, so that loses no work."""
        assert workload.status.admission is not None
        if workload.status.admission.job_digest != workload.spec.job_digest:
            return None
        if self._recharged(workload):
            return recharging.PODS_GREW
        cause = self._pod_security.objection(kind, job)
        return cause if cause and cause.reason == pod_security.REFUSED else None

    def _recharged(self, workload: Workload) -> Admission | None:
        admission = workload.status.admission
        queue = self._caches.config.queues.get(admission.global_queue) if admission else None
        return recharging.recharged(workload, queue)

    def _record(self, workload: Workload, status: WorkloadStatus) -> Workload:
        """Writes the status, unless the Workload has changed since it was read."""
        body = workload.with_status(status)
        recorded = self._jobs.remember(self._manager.replace(Workload.resource, body, "status"))
        self._notify(workload, recorded.status)
        return recorded

    def _notify(self, before: Workload, after: WorkloadStatus) -> None:
        for listener in self._listeners:
            listener(before, after)

    def _send_orders(
        self,
        workload: Workload,
        kind: JobKind,
        job: Obj | None,
        inputs: DecisionInput,
        decided: WorkloadStatus,
    ) -> float:
        namespace = workload.key[0]

        def build(directive: orders.Directive) -> Order | None:
            brought = self._jobs.companions(
                namespace, orders.companions_to_read(workload, directive)
            )
            defaults = self._caches.defaults(namespace, workload.spec.queue_name)
            has_successor = job is None and self._caches.jobs.has_successor(workload)
            labels = self._caches.namespace_labels(namespace)
            source = orders.Source(kind, job, defaults, brought, has_successor, labels)
            return orders.build_order(workload, directive, self._installation, source)

        directives = orders.directives(workload, inputs, decided)
        version = job["metadata"].get("resourceVersion", "") if job else ""
        return self._outbox.deliver(
            workload.key, workload.uid, directives, build, inputs.now, version
        )

    def _mirror(
        self, workload: Workload, kind: JobKind, job: Obj | None, inputs: DecisionInput
    ) -> float:
        if job is None or inputs.job_shows_result:
            return math.inf
        try:
            mirrored = reflect(workload, kind, job, inputs)
        except UnusableStatusError as error:
            return self._give_up_job_status(workload, error)
        job = self._jobs.set_running(workload, kind, job, mirrored.running)
        changed = mirrored.status not in (None, job.get("status"))
        max_write_delay = mirrored.max_write_delay if changed else math.inf
        due_at = self._unwritten_mirror.due_at(workload.key, max_write_delay, inputs.now)
        if due_at <= inputs.now:
            try:
                self._jobs.write_status(kind, job, mirrored.status)
            except ForbiddenError:
                raise
            except RejectedError as error:
                return self._give_up_job_status(workload, error)
        self._jobs.note_end(workload, kind, job)
        return due_at if due_at > inputs.now else math.inf

    def _give_up_job_status(self, workload: Workload, error: Exception) -> float:
        """Drops a final job status that the manager rejects, so that the job can still finish."""
        bare = with_bare_result(workload.status, str(error))
        if bare is None:
            raise error
        body = workload.with_status(bare)
        self._jobs.remember(self._manager.replace(Workload.resource, body, "status"))
        return self._clock()

    def _close(self, workload: Workload, last: WorkloadStatus) -> float:
        others = [name for name in workload.metadata.finalizers if name != names.FINALIZER]
        metadata: Obj = {"finalizers": others}
        if lines := new_lines(workload.status, last):
            # This write cannot change the status, so the last steps go in an annotation.
            metadata["annotations"] = {names.LAST_STEPS_ANNOTATION: "\n".join(lines)}
        self._jobs.patch_workload(workload, metadata, {})
        self._notify(workload, last)
        return math.inf

    def _forget(self, key: Key) -> bool:
        uid = self._uids[key]
        self._quota.release(uid)
        self._jobs.forget(key)
        self._learner.forget(key)
        self._pacer.forget(key)
        self._unwritten_status.forget(key)
        self._unwritten_mirror.forget(key)
        if recalled := self._outbox.recall(uid):
            del self._uids[key]
        return recalled
