"""Removes what an order has made, once its result, progress and logs are safe."""

from cluster_adapters.kinds.base import CopyState
from cluster_adapters.kube.objects import Obj, is_deleting
from workers.protocol.messages import ObservedState, Report
from workers.reconcile.base import KEEPING_LOGS, OrderReconciler


class Withdrawing(OrderReconciler):
    _has_looked = False

    def _step(self) -> Report:
        copy, state = self._copy()
        if copy and state:
            keep_result = self._order.keep_result and state.uid == self._order.copy_uid
            if keep_result and state.outcome:
                return self._once_stopped(copy, self._pods.judged(copy, state))
            if keep_result and state.ending:
                return self._found(ObservedState.STOPPING, "the copy is about to finish")
            if state.uid == self._order.copy_uid and (waiting := self._wait_for_logs()):
                return waiting
            at_work = keep_result and state.started and not is_deleting(copy)
            if at_work and (unrecorded := self._stop_for_its_progress(copy)):
                return unrecorded
            for part in self._kind.parts(copy):
                if not is_deleting(part):
                    self._cluster.delete(self._kind.stored_as, part, unchanged=keep_result)
        if not self._released:
            self._delete_requests()
        if self._order.resize:
            self._capacity.release_growths(self._order.resize.growths)
        if self._order.copy_uid:
            succeeded = state and state.outcome and state.outcome.succeeded
            podless = succeeded and not self._kind.leaves_pods
            if not podless and (live := self._stop_pods()):
                return self._stopping(live)
            self._companions.release()
            # Otherwise a job could be gone while its last words are only in memory or in Redis.
            logs = self._assignment.logs
            if logs and not logs.are_delivered(self._order.key, self._owner):
                return self._keeping_logs()
        return self._found(ObservedState.CLEAN)

    def _copy(self) -> tuple[Obj | None, CopyState | None]:
        """One whose result is on record is not read again: its deletion names its UID."""
        order, previous = self._order, self._previous
        known = previous.copy_state if previous and not self._has_looked else None
        self._has_looked = True
        recorded = known and known.outcome and known.uid == order.copy_uid and not order.keep_result
        if recorded and self._kind.stored_as is self._kind.resource:
            name = {"namespace": self._owner.namespace, "name": order.job_name}
            return {"metadata": name | {"uid": order.copy_uid}}, known
        copy = self._own_copy() if order.may_have_copy else None
        return copy, self._kind.read(copy) if copy else None

    def _wait_for_logs(self) -> Report | None:
        logs, order = self._assignment.logs, self._order
        if logs and order.await_logs and not logs.are_archived(order.key, self._pods.listed):
            if not self._released:
                self._delete_requests()
        elif self._logs_are_captured(self._owner, self._pods):
            return None
        return self._keeping_logs()

    def _keeping_logs(self) -> Report:
        return self._found(ObservedState.STOPPING, "its logs are being kept", reason=KEEPING_LOGS)

    def _stop_for_its_progress(self, copy: Obj) -> Report | None:
        """None once the copy has stopped, and all that it has finished is on record."""
        if (recorded := self._order.progress) is None:
            return None
        self._ran_while_stopping |= self._pods.any_runs
        patch = self._kind.stop_patch(copy, self._pods.listed)
        copy = self._patch(copy, patch, "uid")
        state = self._pods.with_progress(copy, self._kind.read(copy))
        if not patch and self._kind.has_stopped(copy) and recorded.covers(state.progress):
            return None
        return self._found(ObservedState.STOPPING, "its pods are being stopped", copy_state=state)
