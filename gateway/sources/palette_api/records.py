"""Decodes Palette's replies. Only the fields declared here are read, so pack values, which hold secrets, never are."""

import msgspec

from gateway.model.metadata import RawCondition, Record, WireStruct, intern_or_none, read_message

_BARE_TAG = "spectro__tag"  # the label value that stands for a tag without one


class DeploymentKey(Record, frozen=True):
    project: str | None  # a name or a UID; None is the tenant's scope
    uid: str


class Deployment(Record, frozen=True):
    key: DeploymentKey
    state: str | None
    cluster_health: str | None
    name: str | None
    profile_uid: str | None
    cluster_uid: str | None
    tags: tuple[str, ...] | None  # sorted, written as Crossplane writes them; None if Palette sent no labels


class Tier(Record, frozen=True):
    name: str
    ready: bool | None
    message: str | None


class _Metadata(WireStruct):
    uid: str
    name: str | None = None
    labels: dict[str, str] | None = None


class _Ref(WireStruct):
    uid: str | None = None


class _Target(WireStruct):
    cluster_ref: _Ref | None = None


class _Config(WireStruct):
    target: _Target | None = None


class _Profile(WireStruct):
    metadata: _Ref | None = None


class _Spec(WireStruct):
    config: _Config | None = None
    profile: _Profile | None = None


class _Health(WireStruct):
    state: str | None = None


class _Cluster(WireStruct):
    health: _Health | None = None


class _RawTier(WireStruct):
    name: str = ""
    condition: RawCondition | None = None


class _Status(WireStruct):
    state: str | None = None
    cluster: _Cluster | None = None  # in the list only
    app_tiers: list[_RawTier] | None = None  # in a single read only


class RawDeployment(WireStruct):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class _ListMeta(WireStruct):
    next_page: str | None = msgspec.field(default=None, name="continue")
    count: int | None = None


class RawPage(WireStruct):
    app_deployments: list[RawDeployment] | None  # required, or any JSON object would read as an empty list
    listmeta: _ListMeta | None = None


class _RawProject(WireStruct):
    metadata: _Metadata


class RawProjects(WireStruct):
    items: list[_RawProject] | None


class RawError(WireStruct):
    code: str


def read_deployment(raw: RawDeployment, project: str | None) -> Deployment:
    meta, spec, status = raw.metadata, raw.spec or _Spec(), raw.status or _Status()
    health = status.cluster.health if status.cluster else None
    profile = spec.profile.metadata if spec.profile else None
    cluster = spec.config.target.cluster_ref if spec.config and spec.config.target else None
    tags = (key if value == _BARE_TAG else f"{key}:{value}" for key, value in (meta.labels or {}).items())
    return Deployment(
        key=DeploymentKey(project, meta.uid),
        state=intern_or_none(status.state),
        cluster_health=intern_or_none(health.state) if health else None,
        name=meta.name or None,
        profile_uid=intern_or_none(profile.uid) if profile else None,
        cluster_uid=intern_or_none(cluster.uid) if cluster else None,
        tags=None if meta.labels is None else tuple(sorted(tags)),
    )


def read_tiers(raw: RawDeployment) -> tuple[Tier, ...]:
    tiers = raw.status.app_tiers if raw.status else None
    return tuple(_tier(tier.name, tier.condition) for tier in tiers or ())


def _tier(name: str, condition: RawCondition | None) -> Tier:
    if condition is None:
        return Tier(name, None, None)
    # A tier has one condition, its latest. Any other than Ready, such as Error, means that it is not ready.
    known = condition.status in ("True", "False")
    ready = (condition.type, condition.status) == ("Ready", "True") if known else None
    return Tier(name, ready, read_message(condition.message))
