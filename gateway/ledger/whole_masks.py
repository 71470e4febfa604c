"""Masks an app's stored settings and messages whole, where they cannot be masked value by value."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from gateway.ledger.redaction import TOOLS, RedactedSource, Remasker
from gateway.ledger.stored import Detail, LastKnownState, StoredChange, StoredResource, StoredSource
from gateway.values.masking import MASK

_MASKED_SETTINGS = {
    "helm": f'{{"values":"{MASK}"}}',
    "kustomize": f'{{"patches":[{{"patch":"{MASK}"}}]}}',
    "directory": f'{{"include":"{MASK}"}}',
    "plugin": f'{{"env":[{{"name":"{MASK}","value":"{MASK}"}}]}}',
}


class WholeRemasker(Remasker):
    def source(self, stored: StoredSource) -> RedactedSource:
        tools = [tool for tool in TOOLS if getattr(stored, tool)]
        settings = {tool: _MASKED_SETTINGS[tool] for tool in tools}
        masked = replace(stored, repo_url=self._redactor.text(stored.repo_url) or "", value_files=(), **settings)
        return RedactedSource(masked, {(tool,): getattr(stored, tool) for tool in tools})

    def resources(self, stored: Iterable[StoredResource]) -> list[StoredResource]:
        return [replace(each, message=each.message and MASK) for each in stored]

    def last_known(self, stored: LastKnownState) -> LastKnownState:
        """Drop the spec, so that the next observation is compared with none."""
        return replace(stored, spec=None, partial_apply=stored.partial_apply and (stored.partial_apply[0], MASK))

    def details(self, newest_first: Iterable[Detail], spec: dict[str, Any] | None) -> Iterator[Detail]:
        for detail in newest_first:
            operation = detail.operation and replace(detail.operation, message=detail.operation.message and MASK)
            yield replace(detail, operation=operation, changes=list(map(_masked_change, detail.changes)))


def _masked_change(change: StoredChange) -> StoredChange:
    if not change.path.startswith("spec"):
        return change
    return replace(change, before=change.before and MASK, after=change.after and MASK)
