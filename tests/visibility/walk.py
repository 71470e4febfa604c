"""Requests that cover a schema, made from its introspection, so that new fields and arguments join by themselves."""

from collections import deque
from itertools import count, product
from typing import NamedTuple

import graphql

_BY_TYPE = {"Boolean": [True, False], "Int": [1], "Float": [1.0], "DateTime": ["2030-01-01T00:00:00Z"]}


class Probe(NamedTuple):
    root: str
    document: str
    variables: dict


class Walk:
    """`samples` gives values by the name of an argument or input field. Other optional text gets `samples["*"]`."""

    def __init__(self, schema, samples):
        self._schema, self._samples = schema, samples
        self.edges = set()  # the fields that lead to objects, as Type.field

    def probes(self):
        schema = self._schema
        roots = {"query": schema.query_type, "mutation": schema.mutation_type, "subscription": schema.subscription_type}
        seen = set(roots.values())
        paths = deque(
            (operation, [(name, field)]) for operation, type in roots.items() for name, field in type.fields.items()
        )
        while paths:
            operation, path = paths.popleft()
            yield from self._vary(operation, path)
            if len(path) == 1 and (self._required(path[0][1]) or "id" in path[0][1].args):
                continue  # the way to a nested argument starts at a list, which has rows without being told which
            for type in self._objects(path[-1][1].type):
                if type not in seen and len(self._objects(path[-1][1].type)) == 1:
                    seen.add(type)
                    paths.extend((operation, [*path, step]) for step in type.fields.items())

    def _vary(self, operation, path):
        """The last field of the path with its required arguments, then with each value of each other argument."""
        field, is_root = path[-1][1], len(path) == 1
        required = self._required(field)
        bases = [dict(zip(required, values, strict=True)) for values in product(*required.values())]
        for base in bases if is_root or required else ():
            yield self._probe(operation, path, base, deep=True)
        for name, argument in field.args.items():
            if name not in required and name != "initial":
                for value in self._values(name, argument.type):
                    yield self._probe(
                        operation, path, bases[0] | {name: value}, deep=is_root and name in ("id", "name")
                    )
                    if "name" in field.args and name not in ("id", "name"):
                        yield self._probe(operation, path, {"name": self._samples["name"][0], name: value}, deep=False)

    def _required(self, field):
        return {
            name: self._values(name, argument.type, required=True)
            for name, argument in field.args.items()
            if graphql.is_required_argument(argument)
        }

    def _values(self, name, type, *, required=False, within=()):
        type = graphql.get_nullable_type(type)
        if graphql.is_list_type(type):
            return [[value] for value in self._values(name, type.of_type, required=required, within=within)]
        if graphql.is_enum_type(type):
            return list(type.values)
        if graphql.is_input_object_type(type):
            return self._inputs(type, within)
        if required and name == "since":
            return ["2026-01-01T00:00:00Z"]  # so that the period holds something
        if found := _BY_TYPE.get(type.name) or self._samples.get(name):
            return found
        assert not required, f"the walk cannot fill the required {name}: {type}. Add samples for it"
        return self._samples["*"]

    def _inputs(self, type, within):
        if within.count(type) > 1:
            return []
        choices = {
            name: self._values(
                name, field.type, required=graphql.is_required_input_field(field), within=(*within, type)
            )
            for name, field in type.fields.items()
        }
        base = {name: choices[name][0] for name, field in type.fields.items() if graphql.is_required_input_field(field)}
        found = [base | {name: value} for name, values in choices.items() for value in values]
        return found[::10] if type in within else found  # a sample of a filter within a filter

    def _objects(self, type):
        type = graphql.get_named_type(type)
        if graphql.is_abstract_type(type):
            return self._schema.get_possible_types(type)
        return [type] if graphql.is_object_type(type) else []

    def _probe(self, operation, path, arguments, *, deep):
        variables, declared, numbers = {}, [], count()

        def call(name, field, given=None):
            if given is None:
                given = {key: values[0] for key, values in self._required(field).items()}
            written = []
            for key, value in (given | ({"initial": True} if "initial" in field.args else {})).items():
                variable = f"v{next(numbers)}"
                variables[variable] = value
                declared.append(f"${variable}: {field.args[key].type}")
                written.append(f"{key}: ${variable}")
            return f"{name}({', '.join(written)})" if written else name

        # Breadth first. Each join is followed once, to all the leaves of where it leads, so every way back is too.
        tree, expanded = {}, set()
        pending = deque([(tree, path[-1][1], 0)])
        while pending:
            selections, field, depth = pending.popleft()
            for type in self._objects(field.type):
                own = selections[f"... on {type.name}"] = {"__typename": {}}
                follows = (type not in expanded or depth == 0) and (deep or depth == 0)
                expanded.add(type)
                for name, child in type.fields.items():
                    alias = f"{type.name}__{name}: " if len(self._objects(field.type)) > 1 else ""  # or they clash
                    if not self._objects(child.type):
                        own[alias + call(name, child)] = {}
                    elif follows or name in ("nodes", "node"):
                        self.edges.add(f"{type.name}.{name}")
                        pending.append((own.setdefault(alias + call(name, child), {}), child, depth + 1))
        tree = {call(*path[-1], arguments): tree}
        for step in reversed(path[:-1]):
            tree = {call(*step): tree}
        body = _written(tree)
        return Probe(path[0][0], f"{operation}{f'({chr(32).join(declared)})' if declared else ''} {body}", variables)


def _written(tree):
    return f"{{ {' '.join(f'{key} {_written(inner)}' for key, inner in tree.items())} }}" if tree else ""
