"""Applies an app's Kustomize settings to its kustomization, with the effect of the `kustomize edit` that Argo CD runs.

The edits are made here because `kubectl kustomize` has no `edit`, and so that no setting ever becomes an argument.
Patches and components can name files, so the graph adds those.
"""

import re
from collections.abc import Callable

import msgspec

from gateway.errors import InvalidSourceData
from gateway.model.metadata import WireStruct
from gateway.render.kustomize.references import field
from gateway.values.parsing import Values

_IMAGE = re.compile(r"((?:[^/]+/)?[^:@]*)(?::([^@]*))?(?:@(.*))?", re.DOTALL)
_KEEP = "*"  # in place of a new name, tag or digest: keep the one in the file


class _Replicas(WireStruct):
    name: str
    count: int


class KustomizeSettings(WireStruct):
    name_prefix: str | None = None
    name_suffix: str | None = None
    namespace: str | None = None
    images: list[str] | None = None
    replicas: list[_Replicas] | None = None
    common_labels: dict[str, str] | None = None
    force_common_labels: bool | None = None
    label_without_selector: bool | None = None
    label_include_templates: bool | None = None
    common_annotations: dict[str, str] | None = None
    force_common_annotations: bool | None = None
    common_annotations_envsubst: bool | None = None
    version: str | None = None
    kube_version: str | None = None
    api_versions: list[str] | None = None


def read_settings(settings: Values) -> KustomizeSettings:
    try:
        return msgspec.convert(settings, KustomizeSettings, strict=False)  # A count of replicas may be text.
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"the Kustomize settings: {error}") from None


def apply_overrides(kustomization: Values, settings: KustomizeSettings, expand: Callable[[str], str]) -> Values:
    """Return an edited copy of a kustomization, whose top field names are in lower case."""
    replaced = {"nameprefix": settings.name_prefix, "namesuffix": settings.name_suffix, "namespace": settings.namespace}
    edited = kustomization | {name: value for name, value in replaced.items() if value}
    if settings.images:
        existing = [*field(edited, "images"), *field(edited.pop("imagetags", None))]
        edited["images"] = _set_images(existing, [_image(expand(image)) for image in settings.images])
    if settings.replicas:
        wanted = {each.name: msgspec.structs.asdict(each) for each in settings.replicas}
        edited["replicas"] = _sorted(_by_name(field(edited, "replicas")) | wanted)
    if settings.common_labels:
        labels = {name: expand(value) for name, value in settings.common_labels.items()}
        edited |= _add_labels(edited, labels, settings)
    if annotations := settings.common_annotations:
        if settings.common_annotations_envsubst:
            annotations = {name: expand(value) for name, value in annotations.items()}
        existing_annotations = edited.get("commonannotations")
        edited["commonannotations"] = _add(existing_annotations, annotations, settings.force_common_annotations)
    return edited


def _image(argument: str) -> Values:
    """Read `name=new-name:tag@digest`, in which any one of the three last parts is enough."""
    name, has_new_name, reference = argument.rpartition("=")
    parts = _IMAGE.fullmatch(reference)
    if parts is None or "=" in name or not (has_new_name or parts[2] or parts[3]):
        raise InvalidSourceData(f"kustomize.images: {argument[:200]!r} sets no new name, tag or digest")
    names = {"name": name, "newName": parts[1]} if has_new_name else {"name": parts[1]}
    return names | {"newTag": parts[2], "digest": parts[3]}


def _set_images(existing: list[object], wanted: list[Values]) -> list[Values]:
    images = _by_name(existing)
    for name, image in {each["name"]: each for each in wanted}.items():
        old = images.get(name, {})
        images[name] = {
            key: old.get(key) if value == _KEEP and key != "name" else value for key, value in image.items()
        }
    return _sorted(images)


def _by_name(entries: list[object]) -> dict[str, Values]:
    """Index entries by name. Of several with one name, kustomize keeps the first."""
    return {str(entry.get("name")): entry for entry in reversed(entries) if type(entry) is dict}


def _sorted(by_name: dict[str, Values]) -> list[Values]:
    return [by_name[name] for name in sorted(by_name)]


def _add_labels(kustomization: Values, labels: dict[str, str], settings: KustomizeSettings) -> Values:
    """Return the field of the kustomization that changes."""
    force, in_templates = settings.force_common_labels, bool(settings.label_include_templates)
    if not settings.label_without_selector:
        if in_templates:
            raise InvalidSourceData("kustomize.labelIncludeTemplates needs labelWithoutSelector")
        return {"commonlabels": _add(kustomization.get("commonlabels"), labels, force)}
    groups = [dict(group) for group in field(kustomization, "labels") if type(group) is dict]
    for name, value in labels.items():
        alike = [
            group
            for group in groups
            if not group.get("includeSelectors") and bool(group.get("includeTemplates")) == in_templates
        ]
        if not alike:
            alike.append({"includeTemplates": in_templates})
            groups += alike
        holding = (group for group in alike if type(group.get("pairs")) is dict and name in group["pairs"])
        chosen = next(holding, alike[0])
        chosen["pairs"] = _add(chosen.get("pairs"), {name: value}, force)
    return {"labels": groups}


def _add(existing: object, added: dict[str, str], force: bool | None) -> Values:
    pairs = dict(existing) if type(existing) is dict else {}
    for name, value in added.items():
        if name in pairs and not force:
            raise InvalidSourceData(
                f"{name[:200]!r} is already in the kustomization; set forceCommonLabels or forceCommonAnnotations"
            )
        is_quoted = len(value) > 1 and value[0] == value[-1] == '"'
        pairs[name] = value[1:-1] if is_quoted else value
    return pairs
