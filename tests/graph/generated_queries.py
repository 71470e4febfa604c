"""Random valid queries over the whole schema: aliases, fragments, directives, variables and bad arguments."""

import graphql

FILTERS = [
    {},
    {"project": ["org-00"]},
    {"not": {"health": ["healthy"]}},
    {"anyOf": [{"search": "001"}, {"automated": False}]},
    {"value": {"path": "replicas", "equals": 2}},
    {"finding": ["OUT_OF_SYNC"]},
    {"name": []},
    {"labelSelector": "not a selector"},
]
IDS = [
    "GitOpsApp:files/argocd/org-00-svc-00000",
    "CdApp:files/argocd/org-01-svc-00001",
    "GitOpsAppSet:files/argocd/fleet",
    "PaletteApp:files/org-00/svc-00000",
    "GitOpsApp:files/argocd/absent",
]
ENTITIES = [{"__typename": id.partition(":")[0], "id": id} for id in IDS] + [{"__typename": "Unknown"}]
ARGUMENTS = {
    "where": FILTERS,
    "id": IDS,
    "name": ["org-00-svc-00002", "fleet"],
    "first": [0, 1, 3, -1],
    "after": [None, None, None, "junk"],
    "path": ["image.tag", "env[0]", "absent", "env["],
    "orderBy": [{"field": "HEALTH", "descending": True}, {"field": "DEPLOYED_AT"}],
    "by": ["PROJECT", "PLANE"],
    "commit": ["0123abc"],
    "repoUrl": ["https://git.example.test/absent.git"],
    "revision": ["absent"],
    "from": IDS,
    "to": IDS,
    "label": ["team"],
    "time": ["2026-11-02T00:00:00Z"],
    "matched": [True, False],
    "since": ["2026-11-02T01:00:00+01:00"],
    "manifests": [""],
    "deployId": [0],
    "representations": [ENTITIES, ENTITIES[::-1], []],
}


def fitting(argument, type_):
    """The ledger's `where` takes fewer terms than that of the apps."""
    return [value for value in ARGUMENTS[argument] if graphql.value_to_literal(value, type_)]


class QueryWriter:
    def __init__(self, schema, random):
        self._schema, self._random = schema, random
        self._declarations, self._fragments = [], []
        self.variables = {}

    def query(self):
        return self._document("query", self._selections(self._schema.query_type, depth=self._random.randint(3, 5)))

    def mutation(self):
        return self._document("mutation", self._selections(self._schema.mutation_type, depth=2))

    def subscription(self):
        """Asks for the first snapshot. `eventType` tells the reader when that has ended."""
        selections = self._selections(self._schema.type_map["GitOpsAppEvent"], depth=4)
        return self._document(
            "subscription", f"{{ gitOpsAppChanged(initial: true) {{ eventType: type ... {selections} }} }}"
        )

    def _document(self, operation, body):
        declared = f"({', '.join(self._declarations)})" if self._declarations else ""
        return "\n".join([f"{operation} Generated{declared} {body}", *self._fragments])

    def _variable(self, type_, value):
        name = f"v{len(self.variables)}"
        self.variables[name] = value
        self._declarations.append(f"${name}: {type_}")
        return f"${name}"

    def _value(self, type_, value):
        if self._random.random() < 0.5:
            return self._variable(type_, value)
        return graphql.print_ast(graphql.value_to_literal(value, type_))

    def _directive(self):
        if self._random.random() > 0.15:
            return ""
        condition = self._value(graphql.GraphQLNonNull(graphql.GraphQLBoolean), self._random.random() < 0.5)
        return f" @{self._random.choice(['skip', 'include'])}(if: {condition})"

    def _selections(self, type_, depth):
        if isinstance(type_, graphql.GraphQLUnionType):
            members = self._random.sample(type_.types, 3)
            return f"{{ __typename {' '.join(self._fragment(member, depth) for member in members)} }}"
        return f"{{ {' '.join(self._selection(type_, depth) for _ in range(self._random.randint(1, 4)))} }}"

    def _fragment(self, type_, depth):
        body = self._selections(type_, depth - 1)
        if self._random.random() < 0.5:
            return f"... on {type_}{self._directive()} {body}"
        self._fragments.append(f"fragment F{len(self._fragments)} on {type_} {body}")
        return f"...F{len(self._fragments) - 1}{self._directive()}"

    def _selection(self, type_, depth):
        random = self._random
        if depth > 0 and random.random() < 0.12:
            return self._fragment(type_, depth + 1)
        leaves = [
            name for name, field in type_.fields.items() if graphql.is_leaf_type(graphql.get_named_type(field.type))
        ]
        branches = [name for name in type_.fields if name not in leaves]
        name = random.choice(branches if depth > 0 and branches and random.random() < 0.7 else [*leaves, "__typename"])
        if name == "__typename":
            return name
        field = type_.fields[name]
        given = [
            f"{argument}: {self._value(definition.type, random.choice(fitting(argument, definition.type)))}"
            for argument, definition in field.args.items()
            if argument in ARGUMENTS and (graphql.is_required_argument(definition) or random.random() < 0.5)
        ]
        # Fields with no alias merge, which is allowed only if their arguments and types agree.
        may_clash = field.args or name in ("namespace", "conditions")
        alias = f"a{random.getrandbits(32)}: " if may_clash or random.random() < 0.2 else ""
        inner = "" if name in leaves else self._selections(graphql.get_named_type(field.type), depth - 1)
        return f"{alias}{name}{f'''({', '.join(given)})''' if given else ''}{self._directive()} {inner}"
