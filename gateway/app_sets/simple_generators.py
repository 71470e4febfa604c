"""Runs the generators that need no I/O, list and clusters, and outlines those that only the controller can run."""

from collections import Counter

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.go_yaml import read_value
from gateway.app_sets.parameters import UNKNOWN, Parameters, StringMap, TypedList, as_partial, with_floats
from gateway.app_sets.rows import Row, pack, with_values
from gateway.app_sets.spec import ClustersSpec, ExternalSpec, ListSpec, selector_of
from gateway.app_sets.templates import Renderer, normalize
from gateway.errors import InvalidSourceData
from gateway.model.installation import Cluster, Installation
from gateway.model.releases import EMPTY_FLAT_LIST_IS_NULL, release_doubt

_LOCAL_SERVER = "https://kubernetes.default.svc"
_LOCAL_CLUSTER = {"name": "in-cluster", "nameNormalized": "in-cluster", "server": _LOCAL_SERVER, "project": ""}
_KNOWN_KEYS = {
    "pullRequest": "number title author branch branch_slug target_branch target_branch_slug head_sha head_short_sha "
    "head_short_sha_7",
    "scmProvider": "organization repository repository_id url branch branchNormalized sha short_sha short_sha_7 labels",
}


async def list_rows(spec: ListSpec, go: bool, budget: StepBudget) -> list[Row]:
    rows = []
    for element in spec.elements or ():
        await budget.yield_if_due()
        rows.append(Row(pack(with_floats(_as_map(element)) if go else _legacy_element(_as_map(element)))))
    if text := spec.elements_yaml:
        run = budget.run_long if len(text) > 8_000 else budget.run
        elements = await run(read_value, text.encode(), "elementsYaml", budget)
        if not isinstance(elements, list | None):
            raise InvalidSourceData("elementsYaml is not a list")
        for element in elements or ():
            await budget.yield_if_due()
            rows.append(Row(pack(_as_map(element))))
    return rows


def _as_map(element: object) -> Parameters:
    if not isinstance(element, dict | None):
        raise InvalidSourceData("an element of a list generator is not a map")
    return element or {}


def _legacy_element(element: Parameters) -> Parameters:
    flat = {key: value for key, value in element.items() if key != "values"}
    flat |= {f"values.{key}": value for key, value in _as_map(element.get("values")).items()}
    if not all(isinstance(value, str) or value is UNKNOWN for value in flat.values()):
        raise InvalidSourceData("without goTemplate, the elements of a list generator may hold only text")
    return flat


async def cluster_rows(
    spec: ClustersSpec, installation: Installation, renderer: Renderer, budget: StepBudget
) -> list[Row]:
    selector = selector_of(spec.selector)
    if installation.secrets_error:
        incomplete_reason = f"cluster Secrets cannot be read: {installation.secrets_error}"
        if spec.flat_list:
            return [Row(pack({"clusters": UNKNOWN}), incomplete_reason=incomplete_reason)]
        outline: Parameters = dict.fromkeys(_LOCAL_CLUSTER, UNKNOWN)
        rows = [
            Row(
                pack(outline | {"metadata": UNKNOWN} if renderer.go else as_partial(outline, "metadata.")),
                incomplete_reason=incomplete_reason,
            )
        ]
    else:
        clusters = sorted((one for one in installation.clusters if selector.matches(one.labels)), key=lambda c: c.name)
        uses = Counter(cluster.name for cluster in clusters)
        rows = []
        for cluster in clusters:
            await budget.yield_if_due()
            clash = (
                "several cluster Secrets share a name, and Argo CD takes any one" if uses[cluster.name] > 1 else None
            )
            rows.append(Row(pack(_cluster_parameters(cluster, renderer.go)), incomplete_reason=clash))
        if not selector.requirements and all(cluster.server != _LOCAL_SERVER for cluster in clusters):
            rows.append(Row(pack(_LOCAL_CLUSTER)))
    if spec.values:
        rows = [await budget.run(with_values, row, spec.values, renderer, budget) for row in rows]
    if not spec.flat_list:
        return rows
    is_null = not rows and installation.has(EMPTY_FLAT_LIST_IS_NULL)
    flat = Row(pack({"clusters": None if is_null else TypedList(row.unpack() for row in rows)}))
    if not rows and installation.may_be_older:
        flat = flat.with_doubt(release_doubt("a flatList without clusters", EMPTY_FLAT_LIST_IS_NULL))
    for row in rows:
        flat = flat.with_provenance_of(row)
    return [flat]


def _cluster_parameters(cluster: Cluster, go: bool) -> Parameters:
    parameters: Parameters = {
        "name": cluster.name,
        "nameNormalized": normalize(cluster.name),
        "server": cluster.server,
        "project": cluster.project,
    }
    metadata = {"annotations": cluster.annotations, "labels": cluster.labels}
    if go:
        return parameters | {"metadata": {part: StringMap(entries) for part, entries in metadata.items() if entries}}
    return parameters | {f"metadata.{part}.{key}": metadata[part][key] for part in metadata for key in metadata[part]}


def external_row(kind: str, spec: ExternalSpec, renderer: Renderer, budget: StepBudget) -> Row:
    """Build the row of what is known about a generator whose source only Argo CD reads."""
    parameters: Parameters = dict.fromkeys(_KNOWN_KEYS.get(kind, "").split(), UNKNOWN) or as_partial({})
    values = spec.values
    if kind == "pullRequest" and renderer.go:
        parameters["labels"] = UNKNOWN
    elif kind == "plugin":
        parameters["generator"] = {"input": {"parameters": with_floats((spec.input or {}).get("parameters"))}}
    elif kind == "clusterDecisionResource" and values:  # the only one whose values are not rendered
        parameters.update({"values": StringMap(values)} if renderer.go else {f"values.{k}": values[k] for k in values})
        values = None
    row = Row(
        pack(parameters),
        incomplete_reason=f"the {kind} generator's parameters come from a source that only Argo CD reads",
    )
    return with_values(row, values, renderer, budget) if values else row
