"""Every field of GitOpsAppFilter, and of the inputs nested in it, changes which apps match."""

import graphql
import pytest

from gateway.graph.context import Context
from gateway.graph.schema import schema
from gateway.search import filters
from tests.graph.executors import ours

FILTER = schema._schema.type_map["GitOpsAppFilter"]
QUERY = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { id } } }"
# For each scalar, values of which at least one should leave out some app.
PROBES = {
    "String": ["absent"],
    "ID": ["GitOpsApp:files/argocd/absent"],
    "JSON": ["absent"],
    "Boolean": [True, False],
    "Int": [0, 10**9],
    "DateTime": ["1970-01-01T00:00:00Z", "2999-01-01T00:00:00Z"],
}
# For each nested input that has required fields, a value that matches some app.
MATCHING = {
    "GitOpsAnnotationFilter": {"key": "owner"},
    "GitOpsValueFilter": {"path": "replicas"},
    "GitOpsPathFilter": {"repoUrl": "https://git.example.test/universe.git", "paths": ["charts"]},
    "GitOpsVersionFilter": {"name": "app"},
}


def probes(type_, field_name):
    type_ = graphql.get_nullable_type(type_)
    if isinstance(type_, graphql.GraphQLList):
        return [[]]  # An empty list matches nothing.
    if isinstance(type_, graphql.GraphQLEnumType):
        return list(type_.values)
    if isinstance(type_, graphql.GraphQLInputObjectType):
        return [matching_value(type_, field_name)]
    if field_name == "repoUrl":
        return ["https://git.example.test/absent.git"]
    return PROBES[type_.name]


def matching_value(type_, field_name):
    """An image and a chart share an input type, and need different names."""
    return {"name": "svc-00000"} if field_name == "usesImage" else MATCHING.get(type_.name, {})


def cases(type_, path=(), wrap=lambda value: value):
    """Yields each field's path, a filter without the field, and filters that differ from it in that field alone."""
    base = matching_value(type_, path[-1] if path else None)
    for name, field in type_.fields.items():
        yield ".".join((*path, name)), wrap(base), [wrap(base | {name: value}) for value in probes(field.type, name)]
        nested = graphql.get_named_type(field.type)
        if isinstance(nested, graphql.GraphQLInputObjectType) and nested not in (FILTER, type_):
            yield from cases(nested, (*path, name), lambda value, name=name: wrap(base | {name: value}))


async def ignored_fields(services):
    async def matches(where):
        data, errors = await ours(schema, QUERY, Context(services, None), {"where": where})
        assert not errors, where
        return data

    ignored = []
    for path, without, variants in cases(FILTER):
        if {await matches(where) for where in variants} == {await matches(without)}:
            ignored.append(path)
    return ignored


async def test_no_filter_field_is_ignored(services):
    assert await ignored_fields(services) == [], "implement these in gateway/search/filters.py"


@pytest.mark.parametrize(
    ("term", "replacement", "expected"),
    [
        ("search", lambda text: lambda app: True, ["search"]),
        (
            "resource",
            lambda wanted: lambda app: app.managed_resources and not wanted.get("kind"),
            ["resource.group", "resource.namespace", "resource.name"],
        ),
    ],
)
async def test_an_ignored_field_is_found(services, monkeypatch, term, replacement, expected):
    monkeypatch.setitem(filters._RECORD_TERMS, term, replacement)
    assert await ignored_fields(services) == expected
