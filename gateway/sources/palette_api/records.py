"""Decodes Palette's replies. Only the fields declared here are read, so pack values, which hold secrets, never are."""

import msgspec

from gateway.formats.semver import highest_tag, is_version
from gateway.formats.times import Timestamp, read_timestamp
from gateway.model.metadata import Record, WireStruct, intern_or_none, read_message

_BARE_TAG = "spectro__tag"  # the label value that stands for a tag without one
_PAUSED_BY_STATUS = {"Pausing": True, "Paused": True, "Resuming": False, "Running": False}
_ANY_VERSION = ">=0.0.0-0"  # with pre-releases
ANY_PROJECT = "*"


class DeploymentKey(Record, frozen=True):
    project: str | None  # a name, a UID or ANY_PROJECT; None is the tenant's scope
    uid: str


class Deployment(Record, frozen=True):
    key: DeploymentKey
    state: str | None
    cluster_health: str | None
    name: str | None
    profile_uid: str | None
    cluster_uid: str | None
    tags: tuple[str, ...] | None  # sorted, written as Crossplane writes them; None if Palette sent no labels
    profile_version: str | None


class Tier(Record, frozen=True):
    name: str
    ready: bool | None
    message: str | None
    type: str | None = None
    version: str | None = None
    reason: str | None = None
    changed_at: Timestamp | None = None


class Details(Record, frozen=True):
    """What only a single read of a deployment tells."""

    tiers: tuple[Tier, ...]
    paused: bool | None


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


class _ProfileRef(_Ref):
    version: str | None = None


class _Profile(WireStruct):
    metadata: _ProfileRef | None = None


class _Spec(WireStruct):
    config: _Config | None = None
    profile: _Profile | None = None


class _Health(WireStruct):
    state: str | None = None


class _Cluster(WireStruct):
    health: _Health | None = None


class _Condition(WireStruct):
    """The OpenAPI file requires a type and a status, but Palette's own models write null for an unset one."""

    type: str | None = None
    status: str | None = None
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class _RawTier(WireStruct):
    name: str | None = None
    type: str | None = None
    version: str | None = None
    condition: _Condition | None = None


class _Lifecycle(WireStruct):
    status: str | None = None


class _Status(WireStruct):
    state: str | None = None
    cluster: _Cluster | None = None  # in the list only
    app_tiers: list[_RawTier] | None = None  # in a single read only
    lifecycle_status: _Lifecycle | None = None  # in a single read only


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


class _ProfileSpec(WireStruct):
    version: str | None = None
    versions: list[_ProfileRef] | None = None


class RawProfile(WireStruct):
    metadata: _Metadata
    spec: _ProfileSpec | None = None


class RawProfilePage(WireStruct):
    app_profiles: list[RawProfile] | None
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
        profile_version=intern_or_none(profile.version) if profile else None,
    )


def read_details(raw: RawDeployment) -> Details:
    status = raw.status or _Status()
    lifecycle = status.lifecycle_status or _Lifecycle()
    return Details(tuple(map(_tier, status.app_tiers or ())), _PAUSED_BY_STATUS.get(lifecycle.status or ""))


def _tier(raw: _RawTier) -> Tier:
    condition = raw.condition or _Condition()
    # A tier has one condition, its latest. Any other than Ready, such as Error, means that it is not ready.
    is_known = bool(condition.type) and condition.status in ("True", "False")
    is_unset_time = (condition.last_transition_time or "").startswith("0001-")  # Go's zero time
    return Tier(
        name=raw.name or "",
        ready=(condition.type, condition.status) == ("Ready", "True") if is_known else None,
        message=read_message(condition.message),
        type=intern_or_none(raw.type),
        version=raw.version or None,
        reason=read_message(condition.reason),
        changed_at=None if is_unset_time else read_timestamp(condition.last_transition_time),
    )


def read_latest_versions(raw: RawProfile) -> dict[str, str | None]:
    """Return the profile's highest version under the UID of each of its versions, or None if they have no order."""
    spec = raw.spec or _ProfileSpec()
    listed = [_ProfileRef(raw.metadata.uid, spec.version), *(spec.versions or ())]
    versions = {each.version for each in listed if each.version}
    latest = highest_tag(_ANY_VERSION, sorted(versions)) if all(map(is_version, versions)) else None
    return {each.uid: latest for each in listed if each.uid}
