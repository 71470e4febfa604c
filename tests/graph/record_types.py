"""Checks every field of a schema against the Python types that serve it.

A GraphQL type does not declare its record class. The check starts at the root resolvers and follows their return
annotations, so it finds every record class that can reach a type, and checks the type's fields against each.
"""

import inspect
from collections.abc import AsyncIterable, Awaitable, Collection, Mapping
from enum import Enum
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Literal, NewType, TypeVar, Union, get_args, get_origin, get_type_hints

import graphql

from gateway.graph.execution.supported import strawberry_field_of
from gateway.graph.types.fields import ATTRIBUTE, WAITS

SCALARS = {"String": str, "ID": str, "DateTime": str, "Boolean": bool, "Int": int, "Float": int | float, "JSON": object}


class Mismatch(Exception):
    pass


def class_of(annotation):
    return get_origin(annotation) or annotation


def is_a(annotation, base):
    return isinstance(class_of(annotation), type) and issubclass(class_of(annotation), base)


def alternatives(annotation):
    """Lists the types that a value may have. Errors are left out, since the executor reports them."""
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    if get_origin(annotation) is Literal:
        return [type(value) for value in get_args(annotation)]
    if isinstance(annotation, NewType):
        return alternatives(annotation.__supertype__)
    return [] if is_a(annotation, Exception) else [annotation]


def return_type(function):
    hints = get_type_hints(function)
    if "return" not in hints:
        raise Mismatch(f"give {function.__name__} a return annotation")
    return hints["return"]


def attribute_type(record, name):
    """Returns the annotation of an attribute or a property, with the record's type parameters filled in."""
    cls = class_of(record)
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, property | cached_property):
        annotation = return_type(member.fget if isinstance(member, property) else member.func)
    elif name in get_type_hints(cls):
        annotation = get_type_hints(cls)[name]
    else:
        raise Mismatch(
            f"{cls.__name__} declares no attribute `{name}`. Add it to that class with an annotation, "
            "name another with attribute(of=...), or give the field a resolver"
        )
    bound = dict(zip(getattr(cls, "__parameters__", ()), get_args(record), strict=False))
    if isinstance(annotation, TypeVar):
        return bound.get(annotation, Any)
    if get_origin(annotation) and (parameters := annotation.__parameters__):
        return annotation[tuple(bound.get(parameter, Any) for parameter in parameters)]
    return annotation


def attribute_types(record, path):
    found = [record]
    for name in path.split("."):
        if NoneType in found:
            raise Mismatch(f"`{path}` passes through a value that may be None. Use a property or a resolver")
        found = [each for parent in found for each in alternatives(attribute_type(parent, name))]
    return found


def resolved_types(record, field):
    resolver = field.base_resolver
    if resolver.root_parameter and record is not NoneType:
        accepted = alternatives(get_type_hints(resolver.wrapped_func)["root"])
        if not is_a(record, tuple(map(class_of, accepted))):
            raise Mismatch(f"the resolver is given a {class_of(record).__name__}. Annotate `root` to accept that")
    found = []
    for annotation in alternatives(return_type(resolver.wrapped_func)):
        if is_a(annotation, Awaitable) and WAITS not in field.metadata:
            raise Mismatch("the resolver may return an awaitable. Declare the field with async_field")
        if is_a(annotation, Awaitable) or (field.is_subscription and is_a(annotation, AsyncIterable)):
            found += alternatives(get_args(annotation)[0])
        else:
            found.append(annotation)
    return found


class RecordCheck:
    def __init__(self, schema):
        self.errors = []
        self.checked = set()  # pairs of a GraphQL type's name and a record class
        core = schema._schema
        for root in filter(None, (core.query_type, core.mutation_type, core.subscription_type)):
            self._check_object(root, NoneType)

    def _check_object(self, type_, record):
        if (type_.name, record) in self.checked:
            return
        self.checked.add((type_.name, record))
        for name, definition in type_.fields.items():
            field = strawberry_field_of(definition)
            try:
                if field.base_resolver is None or ATTRIBUTE in field.metadata:
                    found = attribute_types(record, field.metadata.get(ATTRIBUTE, field.python_name))
                else:
                    found = resolved_types(record, field)
                for annotation in found:
                    self._check_value(definition.type, annotation)
            except Mismatch as error:
                self.errors.append(f"{type_.name}.{name}: {error}.")

    def _check_value(self, declared, annotation):
        type_ = graphql.get_nullable_type(declared)
        if annotation is NoneType:
            if type_ is not declared:
                raise Mismatch(f"the value may be None where the schema says {declared}. Make the field nullable")
        elif annotation is Any and str(type_) != "JSON":
            raise Mismatch("the value is annotated as Any. Give it its real type")
        elif not self._fits(type_, annotation):
            raise Mismatch(f"a value of {annotation} is no {type_}. Change the field's type or convert the value")

    def _fits(self, type_, annotation):
        if isinstance(type_, graphql.GraphQLList):
            if not is_a(annotation, Collection) or is_a(annotation, Mapping) or not get_args(annotation):
                return False
            for item in alternatives(get_args(annotation)[0]):
                self._check_value(type_.of_type, item)
            return True
        if isinstance(type_, graphql.GraphQLEnumType):
            return is_a(annotation, Enum) and annotation is type_.extensions["strawberry-definition"].wrapped_cls
        if isinstance(type_, graphql.GraphQLScalarType):
            return is_a(annotation, SCALARS[type_.name])
        if isinstance(type_, graphql.GraphQLObjectType):
            self._check_object(type_, annotation)
        return True
