"""Says which version an app runs, as a person would: by the tag of its own image, and not a sidecar's."""

import re
from collections.abc import Iterable

from gateway.formats.images import ImageReference, parse_image
from gateway.model.application import App
from gateway.model.image_reports import last_reports

_HASH = re.compile(r"(?:sha256:)?([0-9a-f]{40}|[0-9a-f]{64})")
_SEPARATORS = re.compile(r"[-_./:]+")
_MOST_IMAGES = 3  # that one version names
# Images that commonly run beside a service's own, by the end of their repository.
_SIDECAR = re.compile(
    r"(?:^|/)(?:istio/[^/]+|proxyv2|linkerd/[^/]+|daprd|envoy[^/]*|aws-appmesh-[^/]+|consul-dataplane|kuma-dp"
    r"|cloud-?sql-proxy|gce-proxy|oauth2-proxy|kube-rbac-proxy|pgbouncer|vault|git-sync|k8s-sidecar|[^/]*-reloader"
    r"|configmap-reload|fluent-?bit|fluentd|filebeat|promtail|vector|datadog(?:hq)?/[^/]+|jaeger-agent|aws-xray-daemon"
    r"|opentelemetry-collector[^/]*|autoinstrumentation-[^/]+|[^/]*[-_]exporter|busybox|alpine|kubectl|curl|pause)$"
)


def versions_of(app: App, service: str) -> list[str]:
    """List the versions that the app runs. There are several during a rollout, and none if nothing tells."""
    references = app.images or _reported_images(app)
    images = _own_images([parse_image(text) for text in references], (service, app.name))
    versions = {(image.repository, version) for image in images if (version := _version(image))}
    if not versions:
        return [_shortened(app.applied_revision)] if app.applied_revision else []
    tags = sorted({version for _, version in versions})
    if len(tags) == 1 or len({repository for repository, _ in versions}) == 1:
        return tags
    named = sorted(f"{repository.rpartition('/')[2]}:{version}" for repository, version in versions)
    rest = [f"{len(named) - _MOST_IMAGES} more"] if len(named) > _MOST_IMAGES else []
    return ["+".join(named[:_MOST_IMAGES] + rest)]


def _reported_images(app: App) -> list[str]:
    return [image for report in last_reports(app).values() if not report.hook_type for image in report.images]


def _own_images(images: list[ImageReference], names: Iterable[str]) -> list[ImageReference]:
    """Choose the images that are named after the service or the app, or else all but the well-known sidecars."""
    words = [_words(name) for name in names]
    named = [image for image in images if any(_words(image.name).endswith(name) for name in words)]
    others = [image for image in images if not _SIDECAR.search(image.name)] or images
    partly_named = [image for image in others if any(_words(image.name.rpartition("/")[2]) in name for name in words)]
    return named or partly_named or others


def _words(name: str) -> str:
    """Put a space around each word, so that `shop/checkout` equals `shop-checkout`, and only whole words match."""
    return f" {_SEPARATORS.sub(' ', name.lower())} "


def _version(image: ImageReference) -> str | None:
    if image.tag and image.tag != "latest":
        return image.tag
    return _shortened(image.digest) if image.digest else None


def _shortened(revision: str) -> str:
    """Shorten a commit id or a digest, and leave a chart's version whole."""
    found = _HASH.fullmatch(revision)
    return found[1][:7] if found else revision
