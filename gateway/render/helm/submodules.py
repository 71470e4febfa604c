"""Describes a layer that is not read because it is in a git submodule."""

import posixpath

from gateway.render.batch_files import BatchFileReader, FileTree
from gateway.render.helm.results import IncompleteReason
from gateway.sources.git import InSubmodule


def submodule_reason(reader: BatchFileReader, tree: FileTree, path: str, error: InSubmodule) -> IncompleteReason:
    """Explain why `path` is not read. The submodule's commit is its identity, so that deploys can still be compared."""
    if not f"{path}/".startswith(f"{error.submodule}/"):
        # The path only leads to the submodule, as a symlink does, and may lead elsewhere at another commit.
        return IncompleteReason(str(error))
    folder, name = posixpath.split(error.submodule)
    listing = reader.paths_under(tree, folder)
    commit = listing.submodules.get(name) if listing is not None else None
    return IncompleteReason(str(error), commit and (error.submodule, commit, path))
