"""Crossplane's provider-palette resources.

Only the fields declared here are decoded. Kubeconfigs and pack values hold secrets, and so are left undeclared.
"""

from typing import Any

import msgspec

from gateway.model.metadata import (
    Condition,
    RawCondition,
    RawMetadata,
    Record,
    WireStruct,
    intern_or_none,
    object_id,
    read_conditions,
)

APPLICATION_ANNOTATION = "gitops-gateway/application"
_EXTERNAL_NAME = "crossplane.io/external-name"


class Limits(Record, frozen=True):
    cpu: float | None
    memory_mi_b: float | None
    storage_gi_b: float | None


class Reference(Record, frozen=True):
    """A Crossplane Ref and Selector for one field. The public fields show the Ref's where both have one."""

    name: str | None
    namespace: str | None
    match_labels: dict[str, str] | None
    match_controller_ref: bool | None
    resolution: str | None
    resolve: str | None
    has_selector: bool
    selector_namespace: str | None
    always: bool


class PaletteSettings(Record, frozen=True):
    name: str | None
    tags: tuple[str, ...]
    profile_uid: str | None
    cluster_context: str | None
    cluster_name: str | None
    cluster_uid: str | None
    cluster_group_uid: str | None
    limits: Limits | None
    profile_ref: Reference | None
    cluster_ref: Reference | None
    cluster_group_ref: Reference | None


class PaletteApp(Record, frozen=True, kw_only=True):
    id: str
    plane: str
    group: str
    namespace: str | None
    name: str
    uid: str | None
    ready: bool | None
    synced: bool | None
    paused: bool
    deleting: bool
    conditions: tuple[Condition, ...]
    management_policies: tuple[str, ...]
    connection_secret: str | None
    provider_config: str
    controller_uid: str | None
    declared: PaletteSettings  # forProvider alone
    desired: PaletteSettings
    initial: PaletteSettings | None
    observed: PaletteSettings | None
    annotated_app: str | None
    tracked_by: str | None  # the Argo CD instance name in a tracking id that names this very object

    @property
    def sort_key(self) -> str:
        return f"{self.plane}\0{self.namespace or ''}\0{self.name}"


class PaletteTarget(Record, frozen=True):
    """A profile, cluster group or virtual cluster that a Palette Application can refer to."""

    namespace: str | None
    object_name: str
    name: str
    uid: str | None
    external_name: str | None
    version: str | None
    tags: tuple[str, ...]
    labels: dict[str, str]
    controller_uid: str | None
    observed_version: str | None
    ready: bool | None
    synced: bool | None
    conditions: tuple[Condition, ...]

    @property
    def sort_key(self) -> str:
        return f"{self.namespace or ''}\0{self.object_name}"


class _RawPolicy(WireStruct):
    resolution: str | None = None
    resolve: str | None = None


class _RawRef(WireStruct):
    name: str | None = None
    namespace: str | None = None
    match_labels: dict[str, str] | None = None
    match_controller_ref: bool | None = None
    policy: _RawPolicy | None = None


class _RawLimits(WireStruct):
    cpu: float | None = None
    memory: float | None = None
    storage: float | None = None


class _RawConfig(WireStruct):
    cluster_context: str | None = None
    cluster_name: str | None = None
    cluster_uid: str | None = None
    cluster_uid_ref: _RawRef | None = None
    cluster_uid_selector: _RawRef | None = None
    cluster_group_uid: str | None = None
    cluster_group_uid_ref: _RawRef | None = None
    cluster_group_uid_selector: _RawRef | None = None
    limits: list[_RawLimits] | None = None


class _RawParameters(WireStruct):
    id: str | None = None
    name: str | None = None
    version: str | None = None
    tags: list[str] | None = None
    application_profile_uid: str | None = None
    application_profile_uid_ref: _RawRef | None = None
    application_profile_uid_selector: _RawRef | None = None


class _RawAppParameters(_RawParameters):
    config: list[_RawConfig] | None = None


class _RawSpec(WireStruct):
    for_provider: _RawAppParameters | None = None
    init_provider: _RawAppParameters | None = None
    management_policies: tuple[str, ...] | None = None
    provider_config_ref: _RawRef | None = None
    write_connection_secret_to_ref: _RawRef | None = None


class _RawStatus(WireStruct):
    at_provider: _RawAppParameters | None = None
    conditions: list[RawCondition] | None = None


class _RawResource(WireStruct):
    api_version: str
    metadata: RawMetadata
    spec: _RawSpec | None = None
    status: _RawStatus | None = None

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def namespace(self) -> str | None:
        return intern_or_none(self.metadata.namespace) if ".m." in self.group else None


def _reference(ref: _RawRef | None, selector: _RawRef | None) -> Reference | None:
    deciding = selector or ref
    if deciding is None:
        return None
    policy = deciding.policy or _RawPolicy()
    shown = (ref and ref.policy) or policy
    return Reference(
        name=intern_or_none(ref.name) if ref else None,
        namespace=(ref and ref.namespace) or deciding.namespace,
        match_labels=selector.match_labels if selector else None,
        match_controller_ref=selector.match_controller_ref if selector else None,
        resolution=policy.resolution or shown.resolution,
        resolve=policy.resolve or shown.resolve,
        has_selector=selector is not None,
        selector_namespace=selector.namespace if selector else None,
        always=policy.resolve == "Always",
    )


def _settings(raw: _RawAppParameters) -> PaletteSettings:
    # The provider reads only the first item of each list.
    config = raw.config[0] if raw.config else _RawConfig()
    limits = config.limits[0] if config.limits else None
    return PaletteSettings(
        name=raw.name or None,
        tags=tuple(raw.tags or ()),
        profile_uid=intern_or_none(raw.application_profile_uid),
        cluster_context=intern_or_none(config.cluster_context),
        cluster_name=intern_or_none(config.cluster_name),
        cluster_uid=intern_or_none(config.cluster_uid),
        cluster_group_uid=intern_or_none(config.cluster_group_uid),
        limits=Limits(limits.cpu, limits.memory, limits.storage) if limits else None,
        profile_ref=_reference(raw.application_profile_uid_ref, raw.application_profile_uid_selector),
        cluster_ref=_reference(config.cluster_uid_ref, config.cluster_uid_selector),
        cluster_group_ref=_reference(config.cluster_group_uid_ref, config.cluster_group_uid_selector),
    )


def _filled(value: Any, initial: Any) -> Any:
    """Fill what forProvider leaves unset from initProvider. Lists merge by position and never grow."""
    if value is None or value == []:
        return initial
    if isinstance(value, list) and initial:
        return [_filled(item, initial[n]) if n < len(initial) else item for n, item in enumerate(value)]
    if isinstance(value, WireStruct) and not isinstance(value, _RawRef) and initial:
        return type(value)(*map(_filled, msgspec.structs.astuple(value), msgspec.structs.astuple(initial)))
    return value


def _tracked_by(raw: _RawResource) -> str | None:
    for key, value in (raw.metadata.annotations or {}).items():
        if key.endswith("/tracking-id") and value.count(":") == 2:
            instance, kind, place = value.split(":")
            namespace, _, name = place.partition("/")
            # An id that names another object is a copy. A cluster-scoped object's namespace part means nothing.
            if (kind, name) == (f"{raw.group}/Application", raw.metadata.name) and raw.namespace in (None, namespace):
                return instance
    return None


def find_condition(conditions: tuple[Condition, ...], type: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type), None)


def _truth(conditions: tuple[Condition, ...], type: str) -> bool | None:
    condition = find_condition(conditions, type)
    return {"True": True, "False": False}.get(condition.status or "") if condition else None


def decode_palette_app(data: bytes | msgspec.Raw, plane: str) -> PaletteApp:
    raw = msgspec.json.decode(data, type=_RawResource)
    meta, spec, status = raw.metadata, raw.spec or _RawSpec(), raw.status or _RawStatus()
    annotations, conditions = meta.annotations or {}, read_conditions(status.conditions)
    policies = ("*",) if spec.management_policies is None else spec.management_policies
    for_provider = spec.for_provider or _RawAppParameters()
    declared = _settings(for_provider)
    return PaletteApp(
        id=object_id("PaletteApp", plane, raw.namespace, meta.name),
        plane=plane,
        group=raw.group,
        namespace=raw.namespace,
        name=meta.name,
        uid=(status.at_provider and status.at_provider.id) or annotations.get(_EXTERNAL_NAME) or None,
        ready=_truth(conditions, "Ready"),
        synced=_truth(conditions, "Synced"),
        paused=annotations.get("crossplane.io/paused") == "true" or not policies,
        deleting=meta.deletion_timestamp is not None,
        conditions=conditions,
        management_policies=policies,
        connection_secret=spec.write_connection_secret_to_ref.name if spec.write_connection_secret_to_ref else None,
        provider_config=(spec.provider_config_ref and spec.provider_config_ref.name) or "default",
        controller_uid=meta.controller.uid if meta.controller else None,
        declared=declared,
        desired=_settings(_filled(for_provider, spec.init_provider)) if spec.init_provider else declared,
        initial=_given(spec.init_provider),
        observed=_given(status.at_provider),
        annotated_app=annotations.get(APPLICATION_ANNOTATION) or None,
        tracked_by=_tracked_by(raw),
    )


def _given(raw: _RawAppParameters | None) -> PaletteSettings | None:
    # Crossplane writes `{}` where nothing is set or observed yet.
    return _settings(raw) if raw and raw != _RawAppParameters() else None


def decode_palette_target(data: bytes | msgspec.Raw, plane: str) -> PaletteTarget:
    raw = msgspec.json.decode(data, type=_RawResource)
    meta, spec = raw.metadata, raw.spec or _RawSpec()
    observed = (raw.status and raw.status.at_provider) or _RawAppParameters()
    known: _RawAppParameters = _filled(_filled(spec.for_provider, spec.init_provider), observed)
    declared_version = spec.for_provider.version if spec.for_provider else None
    external_name = (meta.annotations or {}).get(_EXTERNAL_NAME) or None
    conditions = read_conditions(raw.status.conditions if raw.status else None)
    return PaletteTarget(
        namespace=raw.namespace,
        object_name=meta.name,
        name=known.name or meta.name,
        uid=(observed.id or external_name or "").partition(":")[0] or None,  # a group's id may be uid:context
        external_name=external_name,
        version=declared_version or observed.version or known.version,  # initProvider applies only at creation.
        tags=tuple(known.tags or ()),
        labels=meta.labels or {},
        controller_uid=meta.controller.uid if meta.controller else None,
        observed_version=observed.version or None,
        ready=_truth(conditions, "Ready"),
        synced=_truth(conditions, "Synced"),
        conditions=conditions,
    )
