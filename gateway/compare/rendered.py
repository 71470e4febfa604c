"""Compares what two states render, allowing for the objects that could not be rendered."""

from gateway.compare.objects import ObjectChange, OwnNamespaces, object_changes
from gateway.compare.results import Compared, Doubts, failed
from gateway.errors import GatewayError
from gateway.render.manifests.records import Manifests
from gateway.sources.git import Difference

Rendered = Manifests | GatewayError | None


def rendered_changes(earlier: Rendered, later: Rendered, namespaces: OwnNamespaces) -> Compared[list[ObjectChange]]:
    if isinstance(earlier, GatewayError) or isinstance(later, GatewayError):
        return failed(*(each for each in (later, earlier) if isinstance(each, GatewayError)))
    if earlier is None and later is None:
        return Compared()
    if earlier is None or later is None:
        state = "later" if earlier else "earlier"
        return Compared(None, (f"objects are not compared: the {state} state has no source",))
    lack_the_same = earlier.reasons == later.reasons
    old, new = earlier.unpack(), later.unpack()
    changes = object_changes(
        old.unmasked, new.unmasked, old.masked, new.masked, namespaces, finds_renames=lack_the_same
    )
    if not lack_the_same:
        # An object that seems to be absent from an incomplete state may be among those that were left out.
        is_certain = {Difference.ADDED: earlier.complete, Difference.REMOVED: later.complete, Difference.MODIFIED: True}
        changes = [change for change in changes if is_certain[change.difference]]
    return Doubts([*later.reasons, *earlier.reasons]).about_list(changes)
