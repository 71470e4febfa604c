"""A field that the executor could not serve is caught when the schema is built, or here."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import graphql
import pytest
import strawberry
from strawberry.extensions import FieldExtension, MaskErrors

from gateway.fleet.plane import Plane
from gateway.graph.execution.supported import UnsupportedSchema, check_supported
from gateway.graph.loaders import Answer
from gateway.graph.schema import schema
from gateway.graph.types.fields import async_field, attribute, sync_field
from tests.graph.record_types import RecordCheck


def test_every_field_fits_its_record_or_resolver():
    check = RecordCheck(schema)
    assert not check.errors, "\n".join(check.errors)
    types = schema._schema.type_map
    objects = {name for name in types if graphql.is_object_type(types[name]) and not name.startswith("__")}
    assert {name for name, _ in check.checked} == objects


def test_every_type_field_and_enum_value_has_a_description():
    described = {}
    for name, named in schema._schema.type_map.items():
        if not name.startswith(("_", "link__")):  # Introspection and federation define these.
            members = getattr(named, "fields", None) or getattr(named, "values", {})
            described[name] = named
            described |= {f"{name}.{key}": member for key, member in members.items() if not key.startswith("_")}
    assert "GitOpsApp.name" in described
    assert [name for name, each in described.items() if not each.description] == []


def test_no_resolver_is_given_a_plane():
    assert Plane not in {record for _, record in RecordCheck(schema).checked}


@strawberry.enum
class Colour(Enum):
    RED = "RED"


@dataclass
class Record:
    name: str
    note: str | None
    tags: tuple[str | None, ...]
    parent: "Record | None"


def schema_with(annotation, declaration, **options):
    thing = strawberry.type(type("Thing", (), {"__annotations__": {"field": annotation}, "field": declaration}))

    def record() -> Record: ...

    query = strawberry.type(type("Query", (), {"__annotations__": {"thing": thing}, "thing": sync_field(record)}))
    return strawberry.Schema(query, **options)


def loaded(root: Record) -> Answer[str]: ...
def untyped(root: Record) -> Any: ...
def of_another_record(root: int) -> str: ...


@pytest.mark.parametrize(
    ("annotation", "declaration", "advice"),
    [
        (str, attribute(), "Record declares no attribute `field`"),
        (str, attribute(of="nmae"), "Record declares no attribute `nmae`"),
        (str, attribute(of="note"), "Make the field nullable"),
        (list[str], attribute(of="tags"), "Make the field nullable"),
        (str | None, attribute(of="parent.name"), "passes through a value that may be None"),
        (int, attribute(of="name"), "is no Int"),
        (Colour, attribute(of="name"), "is no Colour"),
        (list[str], attribute(of="name"), "is no [String!]"),
        (str | None, sync_field(loaded), "Declare the field with async_field"),
        (str, async_field(loaded), "Make the field nullable"),
        (str, sync_field(untyped), "Give it its real type"),
        (str, sync_field(of_another_record), "the resolver is given a Record"),
    ],
)
def test_a_field_that_does_not_fit_is_named_with_its_remedy(annotation, declaration, advice):
    (error,) = RecordCheck(schema_with(annotation, declaration)).errors
    assert error.startswith("Thing.field: ")
    assert advice in error


class Nobody(strawberry.BasePermission):
    def has_permission(self, source, info, **arguments):
        return False


class Upper(FieldExtension):
    def resolve(self, next_, source, info, **arguments):
        return next_(source, info, **arguments).upper()


@strawberry.interface
class Named:
    name: str


@strawberry.type
class Left:
    name: str


@strawberry.type
class Right:
    name: str


def root_second(info: strawberry.Info, root: Record) -> str: ...
def annotated_parent(record: strawberry.Parent[Record]) -> str: ...


@pytest.mark.parametrize(
    ("annotation", "declaration", "message"),
    [
        (str, strawberry.field(permission_classes=[Nobody]), "Thing.field: .* permission_classes"),
        (str, strawberry.field(extensions=[Upper()]), "Thing.field: .* field extensions"),
        (Named, attribute(), "Named: .* interface"),
        (Left | Right, attribute(), "LeftRight: .* union"),
        (str, sync_field(root_second), "Thing.field: .* first parameter"),
        (str, sync_field(annotated_parent), "Thing.field: .* named `root`"),
    ],
)
def test_a_feature_that_the_executor_lacks_is_refused(annotation, declaration, message):
    with pytest.raises(UnsupportedSchema, match=message):
        check_supported(schema_with(annotation, declaration))


def test_a_schema_extension_is_refused():
    with pytest.raises(UnsupportedSchema, match="schema extension"):
        check_supported(schema_with(str, attribute(), extensions=[MaskErrors]))
