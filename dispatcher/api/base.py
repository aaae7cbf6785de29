"""What every API type is made of."""

import re
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from cluster_adapters import duration, quantity
from cluster_adapters.kube.objects import Key, Obj, format_micro_time, parse_time
from cluster_adapters.kube.resources import Resource
from cluster_adapters.names import GROUP
from cluster_adapters.pods.spec import satisfies

VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DECIMAL = r"^[0-9]{1,9}(\.[0-9]{1,9})?$"


def _quantity(value: Any) -> str:
    quantity.parse_quantity(value)
    return str(value).strip()


def _decimal(value: Any) -> Decimal:
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    if not re.fullmatch(_DECIMAL, text):
        raise ValueError(f'{value!r} is not an amount; write it like "3.67", with no sign or unit')
    return Decimal(text)


def _seconds(value: Any) -> float:
    # Floats come from code. A bare 30 in a file is refused: seconds or minutes?
    return value if isinstance(value, float) else duration.parse_duration(str(value))


Name = Annotated[str, Field(pattern=rf"^{DNS_LABEL}(\.{DNS_LABEL})*$", max_length=253)]
LabelValue = Annotated[str, Field(pattern=rf"^({_LABEL_WORD})?$")]
Quantity = Annotated[
    str,
    BeforeValidator(_quantity),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": quantity.PATTERN,
            "minimum": 0,
            "maxLength": 64,
        }
    ),
]
Amount = Annotated[
    Decimal,
    BeforeValidator(_decimal),
    PlainSerializer(lambda amount: f"{amount:f}"),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": _DECIMAL,
            "minimum": 0,
            "maximum": 10**9 - 1,
        }
    ),
]
"""An exact decimal. Kubernetes has no such number, so a fraction is written in quotes."""
Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    PlainSerializer(duration.format_duration),
    WithJsonSchema({"type": "string", "pattern": duration.PATTERN}),
]
Time = Annotated[
    float,
    BeforeValidator(lambda value: parse_time(value) if isinstance(value, str) else value),
    PlainSerializer(format_micro_time),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Opaque = Annotated[
    Obj, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]


def keyed_by(field: str, **constraints: Any) -> Any:
    """A list whose items the API server keeps unique by one field."""
    hints: Obj = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [field]}
    return Field(json_schema_extra=hints, **constraints)


def rule(expression: str, message: str) -> Obj:
    return rules({expression: message})


def rules(messages: dict[str, str]) -> Obj:
    return {"x-kubernetes-validations": [{"rule": r, "message": m} for r, m in messages.items()]}


def own_resource(kind: str, plural: str, *, namespaced: bool) -> Resource:
    return Resource(GROUP, VERSION, plural, kind, namespaced)


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    def to_json(self) -> Obj:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class QueryModel(Model):
    """A route's parameters. FastAPI must build it at once, or Pydantic warns on first use."""

    model_config = ConfigDict(defer_build=False)


class Metadata(Model):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] | None = None
    finalizers: list[str] = Field(default_factory=list)


class Column(Model):
    name: str
    json_path: str
    type: str = "string"
    priority: int = 0


class ApiObject(Model):
    resource: ClassVar[Resource]
    columns: ClassVar[list[Column]] = []
    short_names: ClassVar[list[str]] = []
    selectable_fields: ClassVar[list[str]] = []

    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> Key:
        return self.metadata.namespace, self.metadata.name

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def with_status(self, status: Model) -> Obj:
        """The body of a compare-and-swap on the status subresource."""
        return {
            "apiVersion": API_VERSION,
            "kind": self.resource.kind,
            "metadata": {"namespace": self.metadata.namespace, "name": self.name, **self.guard()},
            "status": status.to_json(),
        }

    def guard(self) -> Obj:
        """Metadata that makes a write fail unless the object is still as it was read."""
        return {"uid": self.metadata.uid, "resourceVersion": self.metadata.resource_version}


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""
    last_transition_time: Time


Conditions = Annotated[list[Condition], keyed_by("type")]


def with_condition(
    conditions: list[Condition], kind: str, holds: bool | None, cause: "Cause", now: float
) -> list[Condition]:
    """The conditions with one set; its time moves only when its status does."""
    status: Literal["True", "False", "Unknown"]
    status = "Unknown" if holds is None else "True" if holds else "False"
    by_type = {condition.type: condition for condition in conditions}
    old = by_type.get(kind)
    by_type[kind] = Condition(
        type=kind,
        status=status,
        reason=cause.reason,
        message=cause.message,
        last_transition_time=old.last_transition_time if old and old.status == status else now,
    )
    return list(by_type.values())


class Cause(Model):
    model_config = ConfigDict(frozen=True)

    reason: str
    """A stable code."""
    message: str = ""
    """The same in plain words, with the remedy where there is one."""


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"


class Requirement(Model):
    key: str
    operator: Operator
    values: list[str] | None = None


class LabelSelector(Model):
    # As in Kubernetes: applying a selector replaces it, whoever has set the old one.
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    match_labels: dict[str, str] | None = None
    match_expressions: list[Requirement] | None = None

    def matches(self, labels: dict[str, str]) -> bool:
        return (self.match_labels or {}).items() <= labels.items() and all(
            satisfies(labels, requirement.to_json()) for requirement in self.match_expressions or []
        )


TaintEffect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class Taint(Model):
    key: str
    value: LabelValue | None = None
    effect: TaintEffect


class Toleration(Model):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: LabelValue | None = None
    effect: Literal[TaintEffect, ""] | None = None
    toleration_seconds: int | None = None


def first_repeated(names: list[str]) -> str | None:
    return next((name for index, name in enumerate(names) if name in names[:index]), None)
