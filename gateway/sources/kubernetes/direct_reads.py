"""Remembers objects that were read directly after a write, until the watch has reached the same version.

Without this, an older event that is still on its way would undo the write in the gateway's copy. Kubernetes
guarantees that the versions of one resource compare as integers.
"""

from gateway.model.kinds import Key
from gateway.sources.kubernetes.list_watch import WatchEvent


class DirectReads:
    def __init__(self) -> None:
        self._reads: dict[Key, WatchEvent] = {}

    def add(self, key: Key, read: WatchEvent, watched_version: str) -> bool:
        """Remember a read if it is newer than both the watch and any earlier read, and say whether it is."""
        if int(read.version) <= int(watched_version) or self.supersedes(key, read.version):
            return False
        self._reads[key] = read
        return True

    def supersedes(self, key: Key, version: str) -> bool:
        """Say whether the object has been read at this version or a later one."""
        return key in self._reads and int(self._reads[key].version) >= int(version)

    def drop_through(self, version: str) -> None:
        """Forget the reads that a list or a watch at this version has caught up with."""
        if self._reads:
            self._reads = {key: read for key, read in self._reads.items() if int(read.version) > int(version)}

    def apply_to(self, records: dict[Key, object]) -> None:
        """Overwrite a list's records with the reads, which are newer."""
        for key, read in self._reads.items():
            if read.record is None:
                records.pop(key, None)
            else:
                records[key] = read.record
