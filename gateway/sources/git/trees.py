"""Parses git's tree objects."""

import re
from typing import NamedTuple

FOLDER_MODE, LINK_MODE, SUBMODULE_MODE = b"40000", b"120000", b"160000"
TREE_ENTRY = re.compile(rb"([0-7]+) ([^\0]*)\0(.{20})", re.DOTALL)
_WHOLE_ENTRIES = re.compile(rb"(?:[^\0]++\0.{20})*+", re.DOTALL)
_MAX_SEARCHED_NAMES = 16  # for more, parsing the whole tree is faster than searching it for each


class TreeEntry(NamedTuple):
    mode: bytes
    id: bytes


def tree_entries(tree: bytes, names: set[bytes] | None) -> dict[bytes, TreeEntry]:
    """Return a tree's entries with these names, or all of them."""
    if names is None or len(names) > _MAX_SEARCHED_NAMES:
        found = TREE_ENTRY.findall(tree)
        return {name: TreeEntry(mode.lstrip(b"0"), id) for mode, name, id in found if names is None or name in names}
    entries = {}
    for name in names:
        position = -1
        while (position := tree.find(b" %s\0" % name, position + 1)) >= 0:
            # The bytes could also be the end of a longer name, or part of an id. So find the entry that holds them.
            before = _WHOLE_ENTRIES.match(tree, 0, position)
            entry = TREE_ENTRY.match(tree, before.end() if before else 0)
            if entry and entry[2] == name:
                entries[name] = TreeEntry(entry[1].lstrip(b"0"), entry[3])
                break
    return entries
