"""Finds the files of a build that are in Git LFS. Git has only a pointer for each, and Argo CD renders the content."""

from gateway.render.batch_files import BatchFileReader, RepoAtCommit
from gateway.render.manifests.plans import Build
from gateway.sources.git import InLfs


def lfs_reasons(reader: BatchFileReader, build: Build) -> list[str]:
    """Name each such file. Planning otherwise reads no content, so only repositories that may use LFS are read."""
    locations = [file.location for file in build.files.values()]
    trees = {tree for tree, _ in locations if isinstance(tree, RepoAtCommit) and _may_have_pointers(reader, tree)}

    def reason(location: tuple[RepoAtCommit, str]) -> str | None:
        try:
            reader.file(*location)
        except InLfs as error:
            return str(error)
        return None

    return list(filter(None, reader.map_prefetching(reason, [each for each in locations if each.tree in trees])))


def _may_have_pointers(reader: BatchFileReader, tree: RepoAtCommit) -> bool:
    if tree.enables_lfs is not None:
        return tree.enables_lfs
    attributes = reader.file(tree, ".gitattributes")
    return attributes is not None and b"filter=lfs" in attributes.content
