"""Describes each field of a schema by the docstring under it.

Pydantic could read those as it defines a model, but that adds a fifth of a second to every command.
"""

import ast
import functools
import inspect
import itertools
import textwrap

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import DataclassSchema, ModelSchema

from cluster_adapters.kube.objects import Obj


class WithDocstrings(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> Obj:
        aliases = {name: field.alias for name, field in schema["cls"].model_fields.items()}
        return _described(super().model_schema(schema), schema["cls"], aliases)

    def dataclass_schema(self, schema: DataclassSchema) -> Obj:
        return _described(super().dataclass_schema(schema), schema["cls"], {})


def _described(schema: Obj, model: type, aliases: dict[str, str | None]) -> Obj:
    for declaring in (each for each in model.__mro__ if each not in BaseModel.__mro__):
        for name, text in _docstrings(declaring).items():
            field = schema["properties"].get(aliases.get(name) or to_camel(name), {})
            field.setdefault("description", text)
    return schema


@functools.cache
def _docstrings(model: type) -> dict[str, str]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
