"""Tells when Argo CD runs an object as a hook, from its own annotation or from Helm's."""

from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

_ARGO_CD = "argocd.argoproj.io/hook"
_HELM = "helm.sh/hook"
_SKIP = "Skip"
_SYNC_TYPES = ("PreSync", "Sync", "PostSync", "SyncFail", _SKIP)
_DELETE_TYPES = ("PreDelete", "PostDelete")
_HELM_TYPES = {
    "pre-install": "PreSync",
    "pre-upgrade": "PreSync",
    "post-install": "PostSync",
    "post-upgrade": "PostSync",
    "pre-delete": "PreDelete",
    "post-delete": "PostDelete",
}


def hook_type(item: Values) -> str | None:
    """Return the object's types of hook, joined by commas in the order in which they run, or None if it is no hook."""
    annotations = nested_value_at(item, ("metadata", "annotations"))
    if type(annotations) is not dict:
        return None
    if _ARGO_CD not in annotations and annotations.get(_HELM, "crd-install") == "crd-install":
        return None  # Helm 2 marked a CRD as a hook, and Argo CD applies it as an ordinary object.
    own = _words(annotations.get(_ARGO_CD))
    from_helm = {_HELM_TYPES[word] for word in _words(annotations.get(_HELM)) if word in _HELM_TYPES}
    in_sync = [name for name in _SYNC_TYPES if name in own] or [name for name in _SYNC_TYPES if name in from_helm]
    in_deletion = [name for name in _DELETE_TYPES if name in own | from_helm]
    # Argo CD never applies a hook of a type that it does not know, such as Helm's `test`. Beside another
    # type of its own, `Skip` has no effect.
    return ",".join(name for name in (*in_sync, *in_deletion) if name != _SKIP) or _SKIP


def _words(annotation: object) -> set[str]:
    return {word.strip() for word in annotation.split(",")} if type(annotation) is str else set()
