"""Refuses a schema that uses a Strawberry feature which the executor would ignore or get wrong."""

from collections.abc import Iterator

import graphql
import strawberry
from strawberry.types.field import StrawberryField


class UnsupportedSchema(TypeError):
    """The message has one line for each place in the schema, and says what to write there instead."""


def strawberry_field_of(definition: graphql.GraphQLField) -> StrawberryField | None:
    """Return the Strawberry field behind a graphql-core field. Introspection's fields have none."""
    field: StrawberryField | None = definition.extensions.get("strawberry-definition")
    return field


def check_supported(schema: strawberry.Schema) -> None:
    """Raise UnsupportedSchema unless the executor can serve the schema as Strawberry would."""
    if errors := list(_schema_errors(schema)):
        raise UnsupportedSchema("\n".join(errors))


def _schema_errors(schema: strawberry.Schema) -> Iterator[str]:
    if schema.extensions or schema.directives:
        yield "The executor runs no schema extension or query directive. Put that work in gateway/graph/engine.py."
    for name, type_ in schema._schema.type_map.items():
        if graphql.is_abstract_type(type_) and name != "_Entity":
            yield (
                f"{name}: the executor serves no interface or union, because a record does not name its GraphQL type. "
                "Use one object type with a `kind` field, or share fields through a plain base class."
            )
        if isinstance(type_, graphql.GraphQLObjectType):
            for field_name, definition in type_.fields.items():
                if field := strawberry_field_of(definition):
                    yield from _field_errors(f"{name}.{field_name}", field)


def _field_errors(place: str, field: StrawberryField) -> Iterator[str]:
    if field.extensions:  # Strawberry turns permission_classes into one of these.
        yield (
            f"{place}: the executor runs no permission_classes or field extensions. "
            "Do the check or the work in the resolver; `info.context.view` has the caller's rights."
        )
    if resolver := field.base_resolver:
        parent = resolver.root_parameter or resolver.self_parameter or resolver.parent_parameter
        first = next(iter(resolver.signature.parameters), None)
        if parent and (parent.name != first or first not in ("root", "self")):
            yield f"{place}: the executor passes the parent record first. Make it the first parameter, named `root`."
