"""What carrying out an order involves, whatever its verb."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

from cluster_adapters.kinds.base import CopyState
from cluster_adapters.kinds.registry import KINDS
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import (
    ConflictError,
    KubeError,
    RejectedError,
)
from cluster_adapters.kube.objects import Obj, is_deleting, key_of
from cluster_adapters.kube.resources import PODS
from cluster_adapters.pods.pod_trouble import Trouble
from workers.capacity.providers import CAPACITIES
from workers.capacity.surveys import Surveyor
from workers.protocol.assignment import Assignment
from workers.protocol.messages import ObservedState, Order, Report, Verb
from workers.protocol.obstacles import (
    ObstacleError,
)
from workers.reconcile.companions import Companions, SecretSource
from workers.reconcile.copy_pods import CopyPods

_CONFLICT_TRIES = 3
KEEPING_LOGS = "KeepingLogs"


class OrderReconciler(ABC):
    def __init__(
        self,
        assignment: Assignment,
        order: Order,
        cluster: KubeApi,
        secrets: SecretSource | None,
        surveyor: Surveyor,
    ) -> None:
        self._assignment = assignment
        self._order = order
        self._owner = order.owner
        self._kind = KINDS[order.kind]
        self._cluster, self._passes = cluster, surveyor.passes
        previous = assignment.previous
        self._previous = previous if previous and previous.serial == order.owner.serial else None
        capacity = CAPACITIES[order.provider]
        self._capacity = capacity(order, cluster, self._previous, surveyor, assignment.now)
        self._released = bool(self._previous and self._previous.released)
        self._ran_while_stopping = bool(assignment.answer and assignment.answer.ran_while_stopping)
        self._companions = Companions(order, cluster, secrets)
        self._pods = self._fresh_pods()
        self._may_have_pods = False
        self._no_room: Trouble | None = None

    def run(self) -> Report:
        try:
            for _ in range(_CONFLICT_TRIES - 1):
                with contextlib.suppress(ConflictError):
                    return self._step()
                self._pods = self._fresh_pods()
            return self._step()
        except ObstacleError as obstacle:
            return self._found(ObservedState.BLOCKED, str(obstacle), reason=obstacle.reason)
        except RejectedError as error:
            return self._found(ObservedState.BLOCKED, str(error), reason="Refused")
        except KubeError as error:
            return self._found(ObservedState.ERROR, str(error))

    @abstractmethod
    def _step(self) -> Report:
        """It is taken again after a conflict."""

    def _fresh_pods(self) -> CopyPods:
        watched = self._assignment.pod_ends
        return CopyPods(self._owner, self._kind, self._cluster, self._previous, watched)

    def _logs_are_captured(self, occasion: Hashable, pods: CopyPods) -> bool:
        logs, order = self._assignment.logs, self._order
        return logs is None or logs.are_captured(
            order.key, occasion, pods.listed, preempted=order.preempted
        )

    def _once_stopped(self, copy: Obj, state: CopyState) -> Report:
        """A result returns the quota, so it waits for pods that outlive it: a Ray cluster, say."""
        live = self._stop_pods() if state.outcome and self._kind.leaves_pods else 0
        return self._stopping(live) if live else self._observed(copy, state)

    def _stopping(self, live: int) -> Report:
        return self._found(ObservedState.STOPPING, f"{live} of its pods have yet to stop")

    def _delete_requests(self) -> None:
        self._capacity.release()
        # A withdrawal looks every time, since a slow worker may still be creating.
        self._released = self._order.verb is Verb.START

    def _patch(self, part: Obj, patch: Obj | None, *guards: str) -> Obj:
        if patch is None:
            return part
        metadata = patch.get("metadata", {}) | {field: part["metadata"][field] for field in guards}
        subresource = "status" if "status" in patch else ""
        return self._cluster.patch(
            self._kind.stored_as, *key_of(part), patch | {"metadata": metadata}, subresource
        )

    def _stop_pods(self) -> int:
        """How many pods still live. Those that no garbage collector has taken are deleted."""
        earlier = self._assignment.answer
        repeated = earlier.finding if earlier else None
        if repeated is ObservedState.CLEAN:
            return 0
        # Asked first: the operator's last pod has ended by the time that it is done.
        if self._kind.is_cleaning_up(self._cluster, self._owner):
            return 1
        pods = self._fresh_pods()
        self._ran_while_stopping |= pods.any_runs
        overdue = repeated is ObservedState.STOPPING and earlier and earlier.reason != KEEPING_LOGS
        left = [pod for pod in pods.live if overdue and not is_deleting(pod)]
        if left and self._logs_are_captured(self._owner, pods):
            for pod in left:
                self._cluster.delete(PODS, pod)
        return len(pods.live)

    def _committed_copy(self) -> Obj | Report:
        """Or the report that it is lost."""
        copy = self._own_copy()
        if copy is None or copy["metadata"]["uid"] != self._order.copy_uid:
            return self._found(ObservedState.COPY_LOST)
        state = self._kind.read(copy)
        if state.lost or (is_deleting(copy) and not state.outcome):
            reason, message = state.lost_to or ("", "")
            return self._found(ObservedState.COPY_LOST, message, reason=reason)
        return copy

    def _find_copy(self) -> Obj | None:
        return self._kind.find(self._cluster, self._owner.namespace, self._order.job_name)

    def _own_copy(self) -> Obj | None:
        copy = self._find_copy()
        return copy if copy and self._owner.owns(copy) else None

    def _observed(self, copy: Obj, state: CopyState) -> Report:
        if state.outcome:
            finding = ObservedState.FINISHED
        elif state.lease_expired:
            finding = ObservedState.LEASE_EXPIRED
        else:
            finding = ObservedState.PODS_READY if state.pods_ready else ObservedState.PODS_NOT_READY
        trouble, lacks_pods = self._pods.remark, finding is ObservedState.PODS_NOT_READY
        if lacks_pods and self._may_have_pods:
            with contextlib.suppress(KubeError):
                trouble = self._no_room or self._pods.trouble(copy, state)
                lacks_pods = self._pods.lacks_pods(copy, state)
        reason, message = trouble or ("", "")
        return self._found(finding, message, reason=reason, copy_state=state, lacks_pods=lacks_pods)

    def _found(self, finding: ObservedState, message: str = "", **fields: Any) -> Report:
        known = self._capacity.report_fields() | self._pods.endings()
        known |= {"released": self._released, "ran_while_stopping": self._ran_while_stopping}
        return self._assignment.report(finding, message, **known | fields)
