"""Reads files as hashed leaves, with which the packages above the gate compare versions without seeing a value."""

from collections.abc import Sequence

from gateway.errors import GatewayError
from gateway.runtime.budget import Budget, OverBudget
from gateway.sources.git import File, Remote
from gateway.sources.git.store import GitStore
from gateway.values.leaves import Leaves, file_leaves


async def read_leaves(git: GitStore, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[Leaves]:
    """Return the leaves for each commit and path. A missing file has none. Raises if any file cannot be read."""
    files = await git.read_files(remote, wanted)
    for file in files:
        if isinstance(file, GatewayError):
            raise type(file)(*file.args)
    distinct = {
        file.blob: (path, file) for (_, path), file in zip(wanted, files, strict=True) if isinstance(file, File)
    }
    budget = Budget()

    def parse() -> dict[str, Leaves]:
        return {blob: file_leaves(path, file.content, budget) for blob, (path, file) in distinct.items()}

    try:
        by_blob = await budget.run_in_thread(parse)
    except OverBudget as over:
        raise over.error from None
    return [by_blob[file.blob] if isinstance(file, File) else {} for file in files]
