"""Parses container image references, with the defaults that container runtimes apply."""

from typing import NamedTuple

_DEFAULT_REGISTRY = "docker.io"
_DOCKER_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io", "registry.hub.docker.com")


class ImageReference(NamedTuple):
    name: str  # as written, without tag and digest
    tag: str | None
    digest: str | None

    @property
    def repository(self) -> str:
        """The name in full, so that `nginx` and `docker.io/library/nginx` are equal."""
        registry, slash, path = self.name.partition("/")
        is_host = "." in registry or ":" in registry or registry == "localhost" or registry != registry.lower()
        if not slash or not is_host:
            registry, path = _DEFAULT_REGISTRY, self.name
        if registry in _DOCKER_HUB_ALIASES:
            registry = _DEFAULT_REGISTRY
        if registry == _DEFAULT_REGISTRY and "/" not in path:
            path = f"library/{path}"
        return f"{registry.lower()}/{path}"

    @property
    def canonical(self) -> str:
        """The whole reference in full. One with neither tag nor digest means `latest`."""
        tag = self.tag or (None if self.digest else "latest")
        return self.repository + (f":{tag}" if tag else "") + (f"@{self.digest}" if self.digest else "")


def parse_image(text: str) -> ImageReference:
    """Split a reference into its parts. Nothing is refused, since manifests also hold placeholders for images."""
    name, _, digest = text.strip().partition("@")
    before_colon, colon, tag = name.rpartition(":")
    if not colon or "/" in tag:  # There is no tag, though there may be a registry's port.
        return ImageReference(name, None, digest or None)
    return ImageReference(before_colon, tag or None, digest or None)
