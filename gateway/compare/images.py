"""Lists the images that differ between two states."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

from gateway.formats.images import parse_image
from gateway.model.metadata import Record


class ImageChange(Record, frozen=True):
    repository: str  # as the later reference writes it, or else the earlier
    before: str | None
    after: str | None


def image_changes(before: Iterable[str], after: Iterable[str]) -> list[ImageChange]:
    """Pair the references that only one side has, by repository. Another spelling of a reference is no change."""
    old, new = _by_repository(before), _by_repository(after)
    changes = []
    for repository in old.keys() | new.keys():
        removed = sorted(text for canonical, text in old[repository].items() if canonical not in new[repository])
        added = sorted(text for canonical, text in new[repository].items() if canonical not in old[repository])
        for was, now in zip_longest(removed, added):
            changes.append(ImageChange(parse_image(now or was).name, was, now))
    return sorted(changes, key=lambda change: change.repository)


def _by_repository(images: Iterable[str]) -> defaultdict[str, dict[str, str]]:
    """Arrange the references as written by repository, and then by their canonical form."""
    found = defaultdict[str, dict[str, str]](dict)
    for text in filter(None, images):
        image = parse_image(text)
        found[image.repository][image.canonical] = text
    return found
