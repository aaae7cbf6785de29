"""Lets the jobs of a burst share a PodTemplate, which saves two writes for each."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import orjson

from cluster_adapters.capacity.shared_templates import shareable, shared_name
from cluster_adapters.kube.objects import Obj, key_of
from cluster_adapters.ownership import Owner

GOOD_FOR = 5.0
BURST = 8
"""With fewer of one shape in that time, each job has its own, which goes as soon as it does."""
_MAX_KEPT = 256


@dataclass
class _Shape:
    until: float
    in_burst: bool
    count: int = 0
    name: str = ""


class RecentTemplates:
    """Of one cluster. If two threads race, a template is only made twice."""

    def __init__(self) -> None:
        self._shapes: dict[bytes, _Shape] = {}

    def name_for(
        self, template: Obj, owner: Owner, now: float, create: Callable[[Obj], object]
    ) -> str | None:
        """Of a shared one to use in its place, which is created if need be."""
        if (pods := shareable(template["template"], owner)) is None:
            return None
        text = orjson.dumps([owner.installation, owner.namespace, pods])
        shape = self._shape(hashlib.sha256(text).digest(), now)
        shape.count += 1
        if not shape.name and (shape.in_burst or shape.count >= BURST):
            name = shared_name(key_of(template)[1], shape.until)
            # No order has that serial, so the template need not wait for this job's end.
            nobody = replace(owner, serial=0)
            create(template | {"metadata": nobody.metadata(name), "template": pods})
            shape.name = name
        return shape.name or None

    def _shape(self, digest: bytes, now: float) -> _Shape:
        if (last := self._shapes.get(digest)) and now < last.until:
            return last
        kept = {key: each for key, each in self._shapes.items() if now < each.until + GOOD_FOR}
        shape = _Shape(now + GOOD_FOR, in_burst=digest in kept and kept[digest].count >= BURST)
        self._shapes = (kept if len(kept) < _MAX_KEPT else {}) | {digest: shape}
        return shape
