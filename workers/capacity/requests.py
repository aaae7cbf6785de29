"""One order's ProvisioningRequests and their templates."""

import time
from collections.abc import Callable

from cluster_adapters.capacity import autoscaler_activity
from cluster_adapters.capacity.autoscaler_status import pools_of, read_written_at
from cluster_adapters.capacity.provisioning import (
    BOOKING_EXPIRED,
    REQUEST_DELETED,
    Answer,
    Progress,
    leading_index,
    read_answer,
    request_name,
    template_as_admitted,
)
from cluster_adapters.capacity.shared_templates import templates_of, with_templates
from cluster_adapters.kube.errors import ConflictError, NotFoundError
from cluster_adapters.kube.objects import Obj, is_deleting, key_of
from cluster_adapters.kube.resources import POD_TEMPLATES, PROVISIONING_REQUESTS, Resource
from cluster_adapters.ownership import Owner
from workers.capacity.base import NEVER_MADE, Capacity, uid_key
from workers.capacity.dry_run import admit
from workers.protocol.assignment import Watched
from workers.protocol.obstacles import ObstacleError, unclaimed_or_own


class Requests(Capacity):
    def ensure(self, check_job_can_land: Callable[[], None]) -> Answer:
        wanted = {request["metadata"]["name"]: request for request in self._order.requests}
        # If they are there after all, creating them is a conflict, and the next try reads them.
        unread, self._likely_absent = self._likely_absent, False
        held = {
            name: None if unread else self._read(PROVISIONING_REQUESTS, name) for name in wanted
        }
        held = {name: self._renew(wanted[name], request) for name, request in held.items()}
        present = [request for request in held.values() if request]
        if len(present) < len(wanted) and self._requested:
            # Made again under the same name, it could inherit the old one's answer.
            return REQUEST_DELETED
        if len(present) < len(wanted) or not wanted:
            check_job_can_land()
            admitted = admit(self._order.pods, self._owner, self._cluster, self._surveyor.passes)
            names = {
                key_of(each)[1]: self._shared_or_own(template_as_admitted(each, admitted))
                for each in self._order.templates
            }
            missing = (with_templates(wanted[name], names) for name in held if not held[name])
            present += map(self._create_request, missing)
        self._requested = True
        return self._answer(present)

    def seen_provisioned(self, watched: Watched) -> Answer | None:
        keys = map(key_of, self._order.requests)
        seen = [
            watched(key, self._uids.get(uid_key(PROVISIONING_REQUESTS, key[1]), "")) for key in keys
        ]
        provisioned = [each for each in seen if each and each.progress is Progress.PROVISIONED]
        return min(provisioned) if seen and len(provisioned) == len(seen) else None

    def ensure_growth(self, *, requested: bool) -> Answer:
        wanted = self._order.requests
        found = [self._cluster.get(PROVISIONING_REQUESTS, *key_of(each)) for each in wanted]
        present = [request for request in found if request]
        if not all(map(self._owner.owns, present)):
            return Answer(Progress.FAILED, "NameInUse")
        if missing := [each for each, there in zip(wanted, found, strict=True) if not there]:
            if requested:
                return REQUEST_DELETED
            admitted = admit(self._order.pods, self._owner, self._cluster, self._surveyor.passes)
            for template in self._order.templates:
                self._ensure_template(template_as_admitted(template, admitted))
            present += [self._cluster.create(PROVISIONING_REQUESTS, each) for each in missing]
        return min(map(read_answer, present), default=Answer(Progress.PROVISIONED))

    def is_booked(self) -> bool:
        return any(read_answer(each).progress is Progress.PROVISIONED for each in self._listed())

    def _listed(self) -> list[Obj]:
        return self._cluster.list(
            PROVISIONING_REQUESTS, self._owner.namespace, self._owner.selector
        )

    def _renew(self, wanted: Obj, held: Obj | None) -> Obj | None:
        """A renewal is made only while its predecessor is there, and so only once."""
        first_template = templates_of(wanted)[0]
        renewals = self._order.renewals.get(str(leading_index(first_template)), 0)
        if not renewals:
            return held
        predecessor = request_name(first_template, renewals - 1)
        if expired := self._read(PROVISIONING_REQUESTS, predecessor):
            names = dict(zip(templates_of(wanted), templates_of(expired), strict=False))
            held = held or self._create_request(with_templates(wanted, names))
            self._delete(PROVISIONING_REQUESTS, predecessor)
        return held

    def _answer(self, requests: list[Obj]) -> Answer:
        """The worst of them. A booking that has expired spoils none of the others."""
        answers = [(read_answer(request), request) for request in requests]
        lasting = [(answer, each) for answer, each in answers if answer.reason != BOOKING_EXPIRED]
        worst = min((a for a, _ in lasting or answers), default=Answer(Progress.PROVISIONED))
        refused = [each for answer, each in lasting if answer.progress <= Progress.OUT_OF_STOCK]
        self._pools = sorted({pool for each in refused for pool in self._pools_of(each)})
        if worst.progress is not Progress.FAILED and len(lasting) < len(answers):
            names = (key_of(each)[1] for a, each in answers if a.reason == BOOKING_EXPIRED)
            self._expired = [index for index in map(leading_index, names) if index is not None]
            worst = min(worst, Answer(Progress.ACCEPTED))
        if worst.progress is not Progress.UNANSWERED:
            return worst
        unanswered = [each for answer, each in lasting if answer.progress is Progress.UNANSWERED]
        answered = {_class_of(each) for _, each in answers if each not in unanswered}
        if answered.issuperset(map(_class_of, unanswered)):
            # The autoscaler is at work on this job, and takes one request after the other.
            return Answer(Progress.ACCEPTED)
        if self._order.overdue and all(map(self._is_queued_behind_another, unanswered)):
            return Answer(Progress.UNANSWERED, autoscaler_activity.BUSY)
        return worst

    def _is_queued_behind_another(self, request: Obj) -> bool:
        if self._surveyor.activity(self._cluster).explains(request):
            return True
        written_at = read_written_at(self._cluster)
        return autoscaler_activity.is_held_up(request, written_at, time.time())

    def _pools_of(self, request: Obj) -> set[str]:
        ordered = (each for each in self._order.requests if key_of(each) == key_of(request))
        names = {name for each in ordered for name in templates_of(each)}
        templates = (each for each in self._order.templates if key_of(each)[1] in names)
        return {pool for each in templates for pool in pools_of(each["template"]["spec"])}

    def _release(self, resource: Resource) -> None:
        if resource is not PROVISIONING_REQUESTS or not self._order.renewals:
            super()._release(resource)
            return
        # Any renewal may be the one that is there. A growth's request stays.
        for request in self._listed():
            own = leading_index(key_of(request)[1]) in range(self._order.pod_sets)
            if own and not is_deleting(request):
                self._cluster.delete(PROVISIONING_REQUESTS, request)

    def _shared_or_own(self, template: Obj) -> str:
        """Returns the name of the one to refer to, which then exists."""
        own, recent = key_of(template)[1], self._surveyor.templates
        if shared := recent.name_for(template, self._owner, self._now, self._ensure_template):
            self._uids.setdefault(uid_key(POD_TEMPLATES, own), NEVER_MADE)
            return shared
        self._note(POD_TEMPLATES, self._ensure_template(template))
        return own

    def _ensure_template(self, template: Obj) -> Obj:
        try:
            return self._cluster.create(POD_TEMPLATES, template)
        except ConflictError:
            found = self._cluster.get(POD_TEMPLATES, *key_of(template))
            if own := unclaimed_or_own(found, Owner.of(template) or self._owner):
                return own
            # It has gone since, and a request without its template fails.
            raise

    def _create_request(self, request: Obj) -> Obj:
        try:
            created = self._cluster.create(PROVISIONING_REQUESTS, request)
        except NotFoundError:
            raise ObstacleError(
                "MissingCRD", "it has no ProvisioningRequest CRD; install it there"
            ) from None
        self._note(PROVISIONING_REQUESTS, created)
        return created

    def _read(self, resource: Resource, name: str) -> Obj | None:
        found = self._cluster.get(resource, self._owner.namespace, name)
        if own := unclaimed_or_own(found, self._owner):
            self._note(resource, own)
        return own

    def _note(self, resource: Resource, own: Obj) -> None:
        self._uids[uid_key(resource, own["metadata"]["name"])] = own["metadata"]["uid"]


def _class_of(request: Obj) -> str:
    return str(request["spec"]["provisioningClassName"])
