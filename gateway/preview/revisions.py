"""Says at which commit each source is read, before and after a merge."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from gateway.app_sets import Pin
from gateway.formats.git_hosts import repository_key
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.sources import PinnedSource, PinnedSources, Source


class Revisions:
    """Holds one branch of one repository at a commit, however its URL is spelt. Without a `pin`, it holds none."""

    def __init__(self, pin: Pin | None = None) -> None:
        self._pin = pin
        wanted = pin and repository_key(pin.repo_url)
        self.is_repository = cache(lambda url: repository_key(url) == wanted)

    def follows(self, source: Source) -> bool:
        pin = self._pin
        if pin is None or (source.target_revision or "") not in pin.revisions:
            return False
        return source.is_git and self.is_repository(source.repo_url)

    def holds(self, sources: PinnedSources) -> bool:
        """Tell whether each source that follows the branch is at its commit."""
        commit = self._pin and self._pin.commit
        for pinned in sources:  # noqa: SIM110 - twice as quick, and it runs for every app
            if pinned.revision != commit and self.follows(pinned.source):
                return False
        return True

    def sources(self, app: App, in_use: App | None) -> PinnedSources:
        """Pin an app's sources. One that does not follow the branch stays where Argo CD has it, or has no revision."""
        known = {_target(each.source): each.revision for each in _compared(in_use)} if in_use else {}
        commit = self._pin and self._pin.commit
        return tuple(
            PinnedSource(source, commit if self.follows(source) else known.get(_target(source)))
            for source in edited_sources(app)
        )

    def pins(self, app_set: AppSet) -> list[Pin]:
        """Return the pin under each spelling of the repository that the set may use."""
        if self._pin is None:
            return []
        urls = dict.fromkeys((self._pin.repo_url, *filter(self.is_repository, written_urls(app_set))))
        return [self._pin._replace(repo_url=url) for url in urls]


def edited_sources(app: App) -> list[Source]:
    """Return the sources that people edit, which for a hydrated app is its dry source."""
    return [app.hydrator.dry_source] if app.hydrator else [pinned.source for pinned in app.sources]


def _compared(app: App) -> PinnedSources:
    return (PinnedSource(app.hydrator.dry_source, app.hydrator.dry_revision),) if app.hydrator else app.compared


def _target(source: Source) -> tuple[str | None, ...]:
    return source.repo_url, source.chart, source.target_revision, source.tag_prefix


def written_urls(app_set: AppSet, *, of_generators: bool = False) -> list[str]:
    """List each `repoURL` in a set's spec, or in its git generators alone. Some may be templates."""
    spec = msgspec.json.decode(app_set.spec_without_credentials)
    if of_generators:
        urls = [each.get("repoURL") for each in _values_of("git", spec.get("generators")) if type(each) is dict]
    else:
        urls = list(_values_of("repoURL", spec))
    return list(dict.fromkeys(url for url in urls if type(url) is str))


def _values_of(key: str, value: Any) -> Iterator[Any]:
    if type(value) is dict:
        yield from [value[key]] if key in value else ()
        value = list(value.values())
    for item in value if type(value) is list else ():
        yield from _values_of(key, item)
