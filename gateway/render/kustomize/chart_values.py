"""Merges a `helmCharts` entry's `valuesInline` with its values file, by kustomize's rules, which are not Helm's."""

from typing import Any

import yaml

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_first_document
from gateway.runtime.budget import Budget
from gateway.values.parsing import Values

_BOOLEANS = ("true", "false")


def merged_values(values_file: bytes, inline: Values, how: str, budget: Budget) -> Values:
    """Return the values that Helm is given. `how` is the entry's `valuesMerge`."""
    if how == "replace":
        return inline
    line, parsed = read_first_document(values_file, "the values file of a chart", budget)
    if parsed is None:
        parsed = {}
    if type(parsed) is not dict:
        raise InvalidSourceData(f"the values file of a chart, line {line}: is not a map")
    try:
        node = next(iter(yaml.compose_all(values_file, yaml.CSafeLoader)), None)
    except yaml.YAMLError:
        node = None  # It defines an anchor twice, which only PyYAML minds.
    from_file = _as_kustomize_reads(parsed, node, keeps_blanks=how == "merge")
    merged: Values = _merge(from_file, inline) if how == "merge" else _merge(inline, from_file)
    return merged


def _as_kustomize_reads(value: Any, node: yaml.Node | None, *, keeps_blanks: bool) -> Any:
    """Correct a value by its spelling: kustomize reads `yes` as text, and drops a key with nothing after it."""
    if type(value) is bool and isinstance(node, yaml.ScalarNode) and node.value.lower() not in _BOOLEANS:
        return node.value
    if type(value) is list and isinstance(node, yaml.SequenceNode):
        return [_as_kustomize_reads(*pair, keeps_blanks=True) for pair in zip(value, node.value, strict=False)]
    if type(value) is dict and isinstance(node, yaml.MappingNode):
        nodes = {key.value: item for key, item in node.value if isinstance(key, yaml.ScalarNode)}
        blanks = () if keeps_blanks else {key for key, item in nodes.items() if item.value == ""}
        return {
            key: _as_kustomize_reads(item, nodes.get(key), keeps_blanks=keeps_blanks)
            for key, item in value.items()
            if item is not None or key not in blanks
        }
    return value


def _merge(stronger: Any, weaker: Any) -> Any:
    """Merge maps by key. A stronger null removes its key, so Helm never sees it and the chart's default returns."""
    if weaker is not None and _kind(stronger) is not _kind(weaker):
        raise InvalidSourceData("a chart's valuesInline and values file have different kinds of value under one key")
    if type(stronger) is not dict:
        return stronger
    merged = dict(weaker or {})
    for key, value in stronger.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(value, merged.get(key))
    return merged


def _kind(value: Any) -> type | None:
    return type(value) if type(value) in (dict, list) else None
